//! The predicted state of an entity after a step: as this machine had it, or as the server confirms it.

use std::collections::BTreeMap;

use bevy_ecs::{prelude::*, world::CommandQueue};
use smallvec::SmallVec;

use super::Prediction;
use crate::{
    base::{
        index::{FieldIndex, TableIndex},
        malformed::Malformed,
    },
    client::replicas::{ComponentKey, Replicas, queue_removal},
    schema::{
        Schema,
        access::Boxed,
        bundle::{Inserter, Parts},
        description::Values,
    },
    wire::{
        Reader,
        confirmation::{self, Counts, StateHead},
        value::EntityMap,
    },
    world::{
        simulation::{
            roll_back::{RollBacks, Saved},
            spawning::Tally,
        },
        transform::SyncTransform,
    },
};

/// What differs between two states.
#[derive(Clone, Copy)]
pub(super) enum Difference {
    Field(TableIndex, FieldIndex),
    /// Only one of them has the component.
    Component(TableIndex),
    Teleport,
    Spawn,
    Despawn,
}

impl Difference {
    /// What a game is told.
    pub(super) fn name(self, schema: &Schema) -> String {
        match self {
            Self::Field(table, field) => {
                schema.components[table].fields[field].label.replace("netsync::", "")
            }
            Self::Component(table) => {
                schema.components[table].identity.name.replace("netsync::", "")
            }
            Self::Teleport => "teleport".into(),
            Self::Spawn => "spawn_predicted".into(),
            Self::Despawn => "despawn_predicted".into(),
        }
    }
}

/// The part of a state that the server confirms.
pub(super) struct Confirmed {
    pub(super) counts: Counts,
    /// The values of each table's predicted fields.
    tables: SmallVec<[(TableIndex, SmallVec<[Boxed; 2]>); 2]>,
}

impl Confirmed {
    /// Copies it out of the world.
    pub(super) fn of(world: &World, schema: &Schema, entity: Entity) -> Self {
        let tables = schema.predicted().filter_map(|(table, ty)| {
            let fields =
                Some(ty.predicted_on(world, entity)).filter(|fields| !fields.is_empty())?;
            let accesses = fields.iter().map(|field| &ty.fields[field].access);
            let values = ty.read(world, entity, |live| {
                accesses.map(|access| access.boxed(access.get(live))).collect()
            });
            Some((table, values?))
        });
        let counts = world.get::<Tally>(entity).map(|tally| tally.0).unwrap_or_default();
        Self { counts, tables: tables.collect() }
    }

    pub(super) fn decode(
        head: &StateHead,
        reader: &mut Reader,
        schema: &Schema,
        map: EntityMap,
    ) -> Result<Self, Malformed> {
        let mut tables = SmallVec::new();
        for &table in &head.tables {
            let ty = &schema.components[table];
            let mut values = SmallVec::new();
            for field in ty.predicted.iter() {
                let value = ty.fields[field].access.decode_exactly(reader, map);
                values.push(value.map_err(|error| ty.unreadable(field, error))?);
                confirmation::skip_padding(reader)?;
            }
            tables.push((table, values));
        }
        Ok(Self { counts: head.counts, tables })
    }

    pub(super) fn values(&self, table: TableIndex) -> Option<&[Boxed]> {
        self.tables.iter().find(|(other, _)| *other == table).map(|(_, values)| &values[..])
    }

    /// Makes a confirmation agree with the lanes on whether the pose and the velocity are predicted.
    /// That follows `from_owner`, whose change may reach the one before the other. `own` is what the
    /// player has predicted for the confirmed step.
    pub(super) fn follow_lanes(
        &mut self,
        world: &World,
        replicas: &Replicas,
        entity: Entity,
        own: Option<&Self>,
    ) {
        let (schema, pose_table) = (&replicas.schema, replicas.smoothing.pose_table);
        let Some(sync) = world.get::<SyncTransform>(entity) else { return };
        if sync.is_from_owner() {
            self.tables.retain(|(table, _)| !schema.components[*table].follows_sync_transform());
        } else if self.values(pose_table).is_none()
            && replicas.store.row(entity, pose_table).is_some()
        {
            let present = Self::of(world, schema, entity);
            for (table, ty) in schema.predicted().filter(|(_, ty)| ty.follows_sync_transform()) {
                let values = own.and_then(|own| own.values(table)).or(present.values(table));
                if let Some(values) = values.filter(|_| self.values(table).is_none()) {
                    let fields = ty.predicted.iter().zip(values);
                    let copies =
                        fields.map(|(field, value)| ty.fields[field].access.boxed(&**value));
                    self.tables.push((table, copies.collect()));
                }
            }
        }
    }

    /// Notes the components that only one of two states of the entity has.
    pub(super) fn note_toggled(&self, other: &Self, entity: Entity, replicas: &mut Replicas) {
        for &(table, _) in self.tables.iter().chain(&other.tables) {
            if self.values(table).is_some() != other.values(table).is_some() {
                let table = replicas.store.tables[table].main;
                replicas.predicted.toggled.insert(ComponentKey { entity, table });
            }
        }
    }

    /// Lists what differs by more than half of its precision.
    pub(super) fn differences(&self, other: &Self, schema: &Schema) -> Vec<Difference> {
        let mut differences = Vec::new();
        for (table, ty) in schema.predicted() {
            match (self.values(table), other.values(table)) {
                (Some(ours), Some(theirs)) => {
                    for (field, (ours, theirs)) in ty.predicted.iter().zip(ours.iter().zip(theirs))
                    {
                        if !ty.fields[field].access.is_near(&**ours, &**theirs) {
                            differences.push(Difference::Field(table, field));
                        }
                    }
                }
                (None, None) => {}
                _ => differences.push(Difference::Component(table)),
            }
        }
        if self.counts.jumps != other.counts.jumps {
            differences.push(Difference::Teleport);
        }
        if self.counts.spawns != other.counts.spawns {
            differences.push(Difference::Spawn);
        }
        differences
    }

    /// Writes the values into the world, and queues the insertions and removals that they call for.
    pub(super) fn restore(
        &self,
        world: &mut World,
        replicas: &Replicas,
        entity: Entity,
        queue: &mut CommandQueue,
    ) {
        if let Some(mut tally) = world.get_mut::<Tally>(entity) {
            tally.0 = self.counts;
        }
        let mut missing = SmallVec::<[TableIndex; 2]>::new();
        for (table, ty) in replicas.schema.predicted() {
            let Some(values) = self.values(table) else {
                if !ty.predicted_on(world, entity).is_empty()
                    && ty.read(world, entity, |_| ()).is_some()
                {
                    queue_removal(queue, entity, ty.id);
                }
                continue;
            };
            let is_written = ty.write(world, entity, |live| {
                for (field, value) in ty.predicted.iter().zip(values) {
                    ty.fields[field].access.set(live, &**value);
                }
            });
            let main = replicas.store.tables[table].main;
            if !is_written && !missing.contains(&main) {
                missing.push(main);
            }
        }
        for main in missing {
            if let Some(values) = self.all_values(replicas, entity, main) {
                let build = replicas.schema.components[main].storage.build;
                queue.push(move |world: &mut World| {
                    let mut parts = Parts::new();
                    build(Values::new(values), &mut parts);
                    Inserter::default().insert(world, entity, parts);
                });
            }
        }
    }

    /// All synced fields of a component, unless the lanes have yet to bring a public one that is not predicted.
    fn all_values(
        &self,
        replicas: &Replicas,
        entity: Entity,
        main: TableIndex,
    ) -> Option<Vec<Boxed>> {
        let mut by_declaration = BTreeMap::new();
        for table in replicas.store.halves(main) {
            let ty = &replicas.schema.components[table];
            let mut confirmed = self.values(table).unwrap_or_default().iter();
            let row = replicas.store.row(entity, table);
            for (index, field) in ty.fields.iter_enumerated() {
                let confirmed = ty.predicted.contains(index).then(|| confirmed.next()).flatten();
                let value = match (confirmed, row) {
                    (Some(value), _) => field.access.boxed(&**value),
                    (None, Some(row)) => replicas.store.tables[table].columns[index].boxed(row),
                    (None, None) => field.initial.as_ref()?(),
                };
                by_declaration.insert(field.declared, value);
            }
        }
        Some(by_declaration.into_values().collect())
    }
}

/// An entity after one of this machine's steps.
pub(super) struct State {
    pub(super) synced: Confirmed,
    pub(super) is_despawned: bool,
    pub(super) local: Saved,
}

impl State {
    pub(super) fn of(world: &World, schema: &Schema, entity: Entity, is_despawned: bool) -> Self {
        Self {
            synced: Confirmed::of(world, schema, entity),
            is_despawned,
            local: world.resource::<RollBacks>().save(world, Some(entity)),
        }
    }
}

impl Prediction {
    /// Keeps a replay from undoing what the game has inserted or removed since the latest step.
    pub(super) fn follow_roll_backs(&mut self, world: &World) {
        let roll_backs = world.resource::<RollBacks>();
        roll_backs.follow(world, None, self.steps.iter_mut().map(|record| &mut record.resources));
        for (&entity, predicted) in &mut self.entities {
            let states = predicted.birth.iter_mut().chain(predicted.history.values_mut());
            roll_backs.follow(world, Some(entity), states.map(|state| &mut state.local));
        }
    }
}
