//! Writes the smoothed values of interpolated fields into the world.
//!
//! Each interpolated component has a [`Playback`] of its samples, which is shown at the time of its
//! [`timeline`]. A host's game must simulate with accepted values alone, so there a smoothed value
//! is only *lent* to the world for rendering, and taken back afterwards.

mod playback;
pub(crate) mod time;
pub(crate) mod timeline;

use std::{any::Any, time::Duration};

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_platform::collections::HashSet;
use smallvec::SmallVec;

use self::{
    playback::{Keyframe, Playback, SampleValues},
    time::FloatMillis,
    timeline::{Sampler, Source, Timelines},
};
use super::{Client, replicas::ComponentKey};
use crate::{
    base::{
        index::{FieldIndex, TableIndex},
        running::Running,
        time::Millis,
    },
    schema::{Schema, access::Boxed, component::ComponentType},
    wire::motion_meta::Timing,
    world::transform,
};

/// How far past the clock a time from the server is believed.
const MAX_AHEAD: FloatMillis = FloatMillis(1000.0);

/// A field of a host's world that holds a smoothed value until the end of the frame.
struct LentField {
    component: ComponentKey,
    field: FieldIndex,
    /// The value that the game simulates with.
    accepted: Boxed,
    /// The smoothed value, as the field holds it.
    shown: Boxed,
}

/// The playback of one of an entity's components.
struct TablePlayback {
    table: TableIndex,
    playback: Playback,
}

/// The state of interpolation for all of a player's entities.
pub(crate) struct Smoothing {
    pub(crate) timelines: Timelines,
    playbacks: EntityHashMap<SmallVec<[TablePlayback; 1]>>,
    /// The components that are written each frame. On a client those are the ones that have not
    /// settled. On a host they are all, since its world moves before their samples come.
    active: HashSet<ComponentKey>,
    /// Whether every component had settled when it was last shown.
    settled: bool,
    lent: Vec<LentField>,
}

impl Smoothing {
    pub(crate) fn new(tick_interval: Duration) -> Self {
        Self {
            timelines: Timelines::new(tick_interval),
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

    /// Limits a time from the server to the near future, so that it keeps nothing waiting for good.
    pub(crate) fn plausible_time(&self, time: Millis) -> FloatMillis {
        FloatMillis::from(time).min(self.timelines.now() + MAX_AHEAD)
    }

    /// Adds a sample of a component, and starts its playback if that is the first.
    pub(crate) fn add_sample(
        &mut self,
        component: ComponentKey,
        ty: &ComponentType,
        sampler: Sampler,
        timing: Timing,
        values: SampleValues,
    ) {
        let ComponentKey { entity, table } = component;
        let source = Source { sampler, interval: timing.interval };
        let keyframe = Keyframe { time: self.plausible_time(timing.time), values };
        let playbacks = self.playbacks.entry(entity).or_default();
        if let Some(playback) = find_playback(playbacks, table) {
            playback.source = source;
            let seen = self.timelines.playhead(source).seen;
            if let Some(needed_at) = playback.push(ty, timing, keyframe, seen) {
                self.timelines.note_arrival(source, needed_at);
            }
        } else {
            let playback = Playback::new(source, timing, keyframe);
            playbacks.push(TablePlayback { table, playback });
        }
        self.active.insert(component);
    }

    /// Has a component's smoothed values written again, as is needed after it was inserted.
    pub(crate) fn wake(&mut self, component: ComponentKey) {
        self.active.insert(component);
    }

    /// Whether the component's interpolated fields are still written in every frame.
    pub(crate) fn is_active(&self, component: ComponentKey) -> bool {
        self.active.contains(&component)
    }

    /// Shows the entity's latest teleport at once.
    pub(crate) fn skip_to_jump(&mut self, entity: Entity) {
        if let Some(playbacks) = self.playbacks.get_mut(&entity) {
            for entry in playbacks {
                entry.playback.skip_to_jump();
            }
        }
    }

    /// Stops interpolating a component, and drops its samples.
    pub(crate) fn stop(&mut self, component: ComponentKey) {
        let Some(playbacks) = self.playbacks.get_mut(&component.entity) else { return };
        playbacks.retain(|entry| entry.table != component.table);
        if playbacks.is_empty() {
            self.playbacks.remove(&component.entity);
        }
    }

    /// The slowest source among the entity's components, if it is interpolated on this machine.
    pub(crate) fn source(&self, entity: Entity) -> Option<Source> {
        let sources = self.playbacks.get(&entity)?.iter().map(|entry| entry.playback.source);
        sources.max_by_key(|source| source.interval)
    }

    pub(crate) fn drop_unused_timelines(&mut self) {
        let used: HashSet<_> =
            self.playbacks.values().flatten().map(|entry| entry.playback.source).collect();
        self.timelines.retain(|source| used.contains(&source));
    }

    fn show(&mut self, world: &mut World, schema: &Schema, on_host: bool) {
        self.settled = true;
        self.active.retain(|&component| {
            let ComponentKey { entity, table } = component;
            let Some(playbacks) = self.playbacks.get_mut(&entity) else { return false };
            let Some(playback) = find_playback(playbacks, table) else { return false };
            let ty = &schema.components[table];
            let shown = playback.show(ty, self.timelines.playhead(playback.source).shown);
            if shown.in_motion {
                self.timelines.note_motion(playback.source);
            }
            self.settled &= shown.settled;
            if shown.jumped {
                transform::note_jump(world, entity);
            }
            if !on_host {
                write_values(world, entity, ty, &shown.values);
            } else if !shown.settled || differs_from(world, entity, ty, &shown.values) {
                lend_values(world, component, ty, &shown.values, &mut self.lent);
            }
            on_host || !shown.settled
        });
    }
}

fn find_playback(playbacks: &mut [TablePlayback], table: TableIndex) -> Option<&mut Playback> {
    playbacks.iter_mut().find(|entry| entry.table == table).map(|entry| &mut entry.playback)
}

/// Whether the entity has the component, with other values in its interpolated fields.
fn differs_from(world: &World, entity: Entity, ty: &ComponentType, values: &[Boxed]) -> bool {
    let differs = |live: &dyn Any| {
        ty.roles.interpolated.iter().zip(values).any(|(field, value)| {
            let access = &ty.fields[field].access;
            !access.same(access.get(live), &**value)
        })
    };
    ty.read(world, entity, differs).unwrap_or(false)
}

/// Copies the interpolated fields out of the world.
fn read_values(world: &World, entity: Entity, ty: &ComponentType) -> Option<Vec<Boxed>> {
    ty.read(world, entity, |live| {
        let accesses = ty.roles.interpolated.iter().map(|field| &ty.fields[field].access);
        accesses.map(|access| access.boxed(access.get(live))).collect()
    })
}

/// Sets the interpolated fields in the world.
fn write_values(world: &mut World, entity: Entity, ty: &ComponentType, values: &[Boxed]) {
    ty.write(world, entity, |live| {
        for (field, value) in ty.roles.interpolated.iter().zip(values) {
            ty.fields[field].access.set(live, &**value);
        }
    });
}

/// Sets the interpolated fields in a host's world, and notes in `lent` how to take that back.
fn lend_values(
    world: &mut World,
    component: ComponentKey,
    ty: &ComponentType,
    values: &[Boxed],
    lent: &mut Vec<LentField>,
) {
    let accepted = read_values(world, component.entity, ty);
    write_values(world, component.entity, ty, values);
    let Some(accepted) = accepted else { return };
    // The values are read back, since a stand-in need not store exactly what it is given.
    let Some(shown) = read_values(world, component.entity, ty) else { return };
    for (field, (accepted, shown)) in
        ty.roles.interpolated.iter().zip(accepted.into_iter().zip(shown))
    {
        lent.push(LentField { component, field, accepted, shown });
    }
}

/// Writes this frame's smoothed values into the world.
pub(crate) fn show(world: &mut World) {
    Running::<Client>::with(world, |client, world| {
        client.replicas.smoothing.show(world, &client.schema, client.replicas.on_host);
    });
}

/// Gives a host's game its accepted values again, except in fields that it has written since.
pub(crate) fn take_back(world: &mut World) {
    Running::<Client>::with(world, |client, world| {
        for lent in client.replicas.smoothing.lent.drain(..) {
            let ty = &client.schema.components[lent.component.table];
            let access = &ty.fields[lent.field].access;
            ty.write(world, lent.component.entity, |live| {
                if access.same(access.get(live), &*lent.shown) {
                    access.set(live, &*lent.accepted);
                }
            });
        }
    });
}
