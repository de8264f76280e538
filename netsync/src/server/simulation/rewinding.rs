//! Keeps the samples of [`Rewindable`] entities as clients get them.

use std::{collections::VecDeque, time::Duration};

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_math::Vec3;
use bevy_transform::components::Transform;

use crate::{
    base::{index::TableIndex, report},
    schema::Schema,
    server::{
        groups::{Groups, audience::Audience},
        published::Published,
    },
    wire::motion_meta::Timing,
    world::{
        components::{LocallyOwned, OwnedBy},
        simulation::{
            Predicted, PredictedByAll,
            pasts::{PastSample, PastValues, Pasts, Rewindable},
        },
        steps,
        transform::{basis, placing, space},
    },
};

pub(crate) struct Rewinding {
    /// What remote clients have been sent.
    pub(crate) pasts: Pasts,
    /// The values as the latest step began, for a host's player and for bots.
    pub(crate) present: Pasts,
    rewindable: QueryState<Entity, With<Rewindable>>,
    local_viewers: QueryState<(), (With<Predicted>, Or<(Without<OwnedBy>, With<LocallyOwned>)>)>,
    /// Who has seen each entity, and from when on. The oldest is first.
    audiences: EntityHashMap<VecDeque<(Duration, Audience)>>,
    /// For each entity on a basis without samples: where that was in the last tick, and when.
    origins: EntityHashMap<(basis::Basis, Vec3, Duration)>,
    /// What all players predict and a rewindable entity has rested on, and where that was as the latest
    /// step began.
    pub(crate) carriers: EntityHashMap<Transform>,
}

impl Rewinding {
    pub(super) fn new(world: &mut World) -> Self {
        let (pasts, present, audiences, origins, carriers) = Default::default();
        let (rewindable, local_viewers) = (world.query_filtered(), world.query_filtered());
        Self { pasts, present, rewindable, local_viewers, audiences, origins, carriers }
    }

    /// Who saw the entity at this time.
    pub(crate) fn audience(&self, entity: Entity, time: Duration) -> Option<&Audience> {
        let audiences = self.audiences.get(&entity)?;
        let later = audiences.partition_point(|&(from, _)| from <= time);
        audiences.get(later.saturating_sub(1)).map(|(_, audience)| audience)
    }

    pub(super) fn keep_present(&mut self, world: &World, schema: &Schema) {
        if self.local_viewers.iter(world).next().is_none() {
            self.present = Pasts::default();
            return;
        }
        for entity in self.rewindable.iter(world) {
            self.present.push_live(world, schema, entity, (Duration::ZERO, Duration::ZERO));
        }
    }

    pub(super) fn follow_carriers(&mut self, world: &World) {
        self.carriers.retain(|&carrier, place| {
            *place = space::world_pose(world, carrier).unwrap_or_default();
            world.get::<PredictedByAll>(carrier).is_some()
        });
    }

    /// The nearest entity below this one that all players predict, and the `point` in the space of that.
    fn carrier(&mut self, world: &World, entity: Entity, point: Vec3) -> Option<(Entity, Vec3)> {
        let mut supports = placing::supports(world, entity);
        let carrier = supports.find(|&support| world.get::<PredictedByAll>(support).is_some())?;
        let place = space::world_pose(world, carrier)?;
        self.carriers.insert(carrier, place);
        Some((carrier, space::relative(place, Transform::from_translation(point)).translation))
    }

    /// Notes who sees each entity in this tick, whose time is `now`.
    pub(super) fn keep_audiences(
        &mut self,
        world: &World,
        groups: &Groups,
        now: Duration,
        keep_from: Duration,
    ) {
        self.audiences.retain(|&entity, _| world.get::<Rewindable>(entity).is_some());
        for entity in self.rewindable.iter(world) {
            let Some(audience) = groups.audience(entity) else { continue };
            let audiences = self.audiences.entry(entity).or_default();
            if audiences.back().is_none_or(|(_, latest)| latest != audience) {
                audiences.push_back((now, audience.clone()));
            }
            while audiences.get(1).is_some_and(|&(from, _)| from <= keep_from) {
                audiences.pop_front();
            }
        }
    }

    /// Adds the samples of this tick, whose time is `now`.
    pub(super) fn keep_published(
        &mut self,
        world: &World,
        schema: &Schema,
        published: &mut Published,
        now: Duration,
        keep_from: Duration,
    ) {
        self.pasts.drop_gone(world, schema);
        self.present.drop_gone(world, schema);
        self.origins.retain(|_, &mut (_, _, time)| time >= keep_from);
        let entities: Vec<_> = self.rewindable.iter(world).collect();
        published.under_rewindables.clear();
        for entity in entities {
            published.under_rewindables.extend(placing::supports(world, entity));
            for (table, _) in published.store.rows(entity) {
                if !schema.components[table].roles.interpolated.is_empty() {
                    self.keep_sample(world, schema, published, (entity, table), (now, keep_from));
                }
            }
        }
    }

    fn keep_sample(
        &mut self,
        world: &World,
        schema: &Schema,
        published: &Published,
        (entity, table): (Entity, TableIndex),
        (now, keep_from): (Duration, Duration),
    ) -> Option<()> {
        let ty = &schema.components[table];
        let meta = published.meta(entity, table)?.shared;
        if meta.writer.is_some() && ty.roles.owner_moves_it() {
            let name = ty.identity.name.trim_start_matches("netsync::");
            let problem = format_args!(
                "{entity} is `Rewindable`, but its owner writes its `{name}`, which `Rewind` therefore leaves out; \
                predict it in place of `from_owner`"
            );
            report::error(world, table, problem);
            *self.pasts.get_or_start(entity, table) = Default::default();
            return None;
        }
        let Timing { time, still_until, jumps, .. } = meta.timing;
        let (mut time, still_until) = (Duration::from(time), Duration::from(still_until));
        let support =
            placing::supports(world, entity).next().filter(|_| table == published.pose_table);
        // What rests on something else has no samples of its own, and still moves in the world.
        if let Some(support) = support.filter(|_| meta.timing.is_at_rest()) {
            time = time.max(steps::moment(world, (support, table), now).time().into());
        }
        let newest = self.pasts.get(entity, table).and_then(|past| past.newest());
        if newest.is_some_and(|newest| newest.time >= time) {
            return None;
        }
        let rest = newest.filter(|newest| {
            newest.time < still_until && still_until < time && newest.jumps == jumps
        });
        let rest = rest.map(|newest| PastSample { time: still_until, ..newest.clone() });

        let row = published.store.row(entity, table)?;
        let columns = &published.store.tables[table].columns;
        let fields = ty.roles.interpolated.iter();
        let values = fields.map(|field| ty.fields[field].access.rounded(columns[field].get(row)));
        let mut values = PastValues::new(world, entity, values.collect())?;
        if let PastValues::Place(place) = &mut values
            && support.is_some()
        {
            place.carried = self.carried(world, published, entity, now).unwrap_or_default();
            place.carrier = self.carrier(world, entity, place.world(Vec3::ZERO).translation);
        }
        let past = self.pasts.get_or_start(entity, table);
        for sample in rest.into_iter().chain([PastSample { time, jumps, values }]) {
            past.push(sample, keep_from);
        }
        Some(())
    }

    /// How fast the entity's basis moves, if nothing that it rests on has samples in motion.
    fn carried(
        &mut self,
        world: &World,
        published: &Published,
        entity: Entity,
        now: Duration,
    ) -> Option<Vec3> {
        let is_sampled = |support| {
            published.meta(support, published.pose_table).is_some_and(|meta| meta.has_moved)
        };
        if placing::supports(world, entity).any(is_sampled) {
            return None;
        }
        let basis = published.pose(entity)?.basis;
        let origin = basis::mount(world, entity, basis)?.place(world).translation;
        let (last_basis, last_origin, last_time) =
            self.origins.insert(entity, (basis, origin, now))?;
        (last_basis == basis && last_time < now)
            .then(|| (origin - last_origin) / (now - last_time).as_secs_f32())
    }
}
