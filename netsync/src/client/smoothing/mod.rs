//! Writes the smoothed values of interpolated fields into the world.

pub(crate) mod playback;
pub(crate) mod timeline;

use std::time::Duration;

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_platform::collections::HashSet;
use smallvec::SmallVec;

use self::{
    playback::{Playback, SampleValues},
    timeline::{Source, Timelines},
};
use super::Client;
use crate::{
    base::{
        ids::ClientId,
        index::{FieldIndex, TableIndex},
        running::Running,
        time::Millis,
    },
    schema::{Schema, access::Boxed, component::ComponentType},
    wire::motion_meta::Timing,
    world::transform,
};

/// How far past the clock a sample's time is believed, in milliseconds.
const MAX_AHEAD: f64 = 1000.0;

/// A field of a host's world that holds a smoothed value until the end of the frame.
struct Lent {
    entity: Entity,
    table: TableIndex,
    field: FieldIndex,
    real: Boxed,
    shown: Boxed,
}

pub(crate) struct Smoothing {
    pub(crate) timelines: Timelines,
    playbacks: EntityHashMap<SmallVec<[(TableIndex, Playback); 1]>>,
    /// Those that are not settled; on a host all, as its world moves before their samples come.
    active: HashSet<(Entity, TableIndex)>,
    settled: bool,
    lent: Vec<Lent>,
}

impl Smoothing {
    pub(crate) fn new(tick: Duration) -> Self {
        Self {
            timelines: Timelines::new(tick),
            playbacks: EntityHashMap::default(),
            active: HashSet::default(),
            settled: true,
            lent: Vec::new(),
        }
    }

    #[cfg(feature = "testing")]
    pub(crate) fn is_busy(&self) -> bool {
        !self.settled
    }

    /// A time from the server, which must not keep anything waiting for good.
    pub(crate) fn believe(&self, time: Millis) -> f64 {
        time.as_f64().min(self.timelines.now() + MAX_AHEAD)
    }

    pub(crate) fn add_sample(
        &mut self,
        (entity, table): (Entity, TableIndex),
        ty: &ComponentType,
        writer: Option<ClientId>,
        timing: Timing,
        values: SampleValues,
    ) {
        let (source, time) =
            (Source { writer, interval: timing.interval }, self.believe(timing.time));
        let playbacks = self.playbacks.entry(entity).or_default();
        match playbacks.iter_mut().find(|(of, _)| *of == table) {
            Some((_, playback)) => {
                playback.source = source;
                if let Some(needed_at) =
                    playback.push(ty, timing, time, values, self.timelines.times(source).1)
                {
                    self.timelines.note_arrival(source, needed_at);
                }
            }
            None => playbacks.push((table, Playback::new(source, timing, time, values))),
        }
        self.active.insert((entity, table));
    }

    /// Has it written again, as after its component was inserted.
    pub(crate) fn wake(&mut self, entity: Entity, table: TableIndex) {
        self.active.insert((entity, table));
    }

    pub(crate) fn skip_to_jump(&mut self, entity: Entity) {
        self.playbacks
            .get_mut(&entity)
            .into_iter()
            .flatten()
            .for_each(|(_, playback)| playback.skip_to_jump());
    }

    pub(crate) fn stop(&mut self, entity: Entity, table: TableIndex) {
        let emptied = self.playbacks.get_mut(&entity).is_some_and(|playbacks| {
            playbacks.retain(|(of, _)| *of != table);
            playbacks.is_empty()
        });
        if emptied {
            self.playbacks.remove(&entity);
        }
    }

    /// The timeline that the entity is shown on, if it is interpolated here.
    pub(crate) fn source(&self, entity: Entity) -> Option<Source> {
        let sources = self.playbacks.get(&entity)?.iter().map(|(_, playback)| playback.source);
        sources.max_by_key(|source| source.interval)
    }

    pub(crate) fn drop_unused_timelines(&mut self) {
        let used: HashSet<_> =
            self.playbacks.values().flatten().map(|(_, playback)| playback.source).collect();
        self.timelines.retain(|source| used.contains(&source));
    }

    fn show(&mut self, world: &mut World, schema: &Schema, on_host: bool) {
        self.settled = true;
        self.active.retain(|&(entity, table)| {
            let mut playbacks = self.playbacks.get_mut(&entity).into_iter().flatten();
            let Some((_, playback)) = playbacks.find(|(of, _)| *of == table) else { return false };
            let ty = &schema.components[table];
            let shown = playback.show(ty, self.timelines.times(playback.source).0);
            if shown.in_motion {
                self.timelines.note_motion(playback.source);
            }
            self.settled &= shown.settled;
            if shown.jumped {
                transform::note_jump(world, entity);
            }
            let fields = || ty.roles.interpolated.iter().zip(shown.values.iter());
            let is_shown = |live: &dyn std::any::Any| {
                fields().all(|(field, value)| {
                    ty.fields[field].access.same(ty.fields[field].access.get(live), &**value)
                })
            };
            if on_host && shown.settled && ty.read(world, entity, is_shown) != Some(false) {
                return true;
            }
            let copy = |world: &World| -> Option<Vec<_>> {
                let access = |field: FieldIndex| &ty.fields[field].access;
                ty.read(world, entity, |live| {
                    fields().map(|(f, _)| (f, access(f).boxed(access(f).get(live)))).collect()
                })
            };
            let real = on_host.then(|| copy(world)).flatten();
            ty.write(world, entity, |live| {
                fields().for_each(|(field, value)| ty.fields[field].access.set(live, &**value))
            });
            // Read back, as a stand-in need not store exactly what it is given.
            if let Some((real, shown)) = real.and_then(|real| Some((real, copy(world)?))) {
                let lent = real.into_iter().zip(shown);
                self.lent.extend(lent.map(|((field, real), (_, shown))| Lent {
                    entity,
                    table,
                    field,
                    real,
                    shown,
                }));
            }
            on_host || !shown.settled
        });
    }
}

pub(crate) fn show(world: &mut World) {
    Running::<Client>::with(world, |client, world| {
        client.replicas.smoothing.show(world, &client.schema, client.replicas.on_host);
    });
}

/// Gives a host's game its accepted values again, but for those that it has written since.
pub(crate) fn take_back(world: &mut World) {
    Running::<Client>::with(world, |client, world| {
        for Lent { entity, table, field, real, shown } in client.replicas.smoothing.lent.drain(..) {
            let ty = &client.schema.components[table];
            let access = &ty.fields[field].access;
            ty.write(world, entity, |component| {
                if access.same(access.get(component), &*shown) {
                    access.set(component, &*real);
                }
            });
        }
    });
}
