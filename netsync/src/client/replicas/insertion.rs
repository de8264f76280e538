//! Puts whole components from the received copy into the world, an entity at a time.

use std::any::Any;

use bevy_ecs::{component::ComponentId, entity::EntityHashSet, prelude::*, world::CommandQueue};
use smallvec::SmallVec;
use typed_index_collections::TiVec;

use super::{ComponentKey, Replica, Replicas};
use crate::{
    base::{index::TableIndex, running::Running, stripped},
    client::Client,
    schema::{
        Schema,
        access::Boxed,
        bundle::{Inserter, Part, Parts},
        component::ComponentType,
        description::Values,
        relation::Relation,
        store::Store,
    },
    wire::{entity_order, mask::Mask},
};

/// A component that is to be put into the world whole.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Insertion {
    pub(crate) replica: Replica,
    /// The table of either its public or its private half.
    pub(crate) table: TableIndex,
}

/// The synced values of one component, ready to be put into the world.
pub(super) struct WholeComponent {
    /// The main table of its type, and then the private half if there is one.
    pub(super) tables: SmallVec<[TableIndex; 2]>,
    /// The values of all its synced fields, in the order in which they are declared.
    pub(super) values: Vec<Boxed>,
    /// The game's own resource of this type, if that was removed while the server had none.
    pub(super) shelved: Option<Part>,
    /// Whether the player predicts the entity. Its confirmations then decide on the `predict` fields.
    pub(super) is_predicted: bool,
    /// Whether the steps have inserted or removed it ahead of the lanes.
    pub(super) is_toggled: bool,
}

impl WholeComponent {
    /// Writes the values into the component that the entity has, which thus keeps its local fields.
    /// If it has none, the component is built and added to `parts`.
    pub(super) fn put(self, world: &mut World, entity: Entity, schema: &Schema, parts: &mut Parts) {
        let ty = &schema.components[self.tables[0]];
        if let Some(shelved) = self.shelved {
            shelved.insert(world, entity);
        }
        let kept = |&table: &TableIndex| {
            if self.is_predicted {
                schema.components[table].predicted_on(world, entity)
            } else {
                Mask::NONE
            }
        };
        let kept: SmallVec<[_; 2]> = self.tables.iter().map(kept).collect();
        let mut is_written = false;
        let mut write = |live: &mut dyn Any| {
            for (&table, &kept) in self.tables.iter().zip(&kept) {
                let ty = &schema.components[table];
                for field in ty.all_fields().without(kept).iter().map(|field| &ty.fields[field]) {
                    field.access.set(live, &*self.values[field.declared]);
                }
            }
            is_written = true;
        };
        let is_there = world.get_entity(entity).is_ok_and(|entity| entity.contains_id(ty.id));
        // A relationship is always built, so that its target is checked.
        if is_there && ty.relation.is_none() && !ty.write(world, entity, &mut write) {
            (ty.storage.modify)(&mut world.entity_mut(entity), &mut write);
        }
        let has_predicted_fields = kept.iter().any(|kept| !kept.is_empty());
        if is_written || (has_predicted_fields && self.is_toggled) {
            return;
        }
        (ty.storage.build)(Values::new(self.values), parts);
        // This tick's hooks and RPCs need the component, whichever step it belongs to.
        if has_predicted_fields && let Some(client) = Running::<Client>::get_mut(world) {
            client.replicas.predicted.is_out_of_step = true;
        }
    }
}

/// All that one step puts on one entity.
struct EntityInsertion {
    entity: Entity,
    components: SmallVec<[WholeComponent; 2]>,
    /// The synced components that those require, and that the server's entity lacks.
    unwanted: Vec<ComponentId>,
}

/// An entity that gets a relationship, or a new rank among the sources of its target.
struct MovedSource {
    source: Entity,
    table: TableIndex,
    relation: Relation,
}

/// The insertions of one step.
#[derive(Default)]
struct Batch {
    entities: Vec<EntityInsertion>,
    moved: Vec<MovedSource>,
}

impl Batch {
    fn apply(mut self, world: &mut World, schema: &Schema) {
        let mut inserter = Inserter::default();
        for EntityInsertion { entity, components, unwanted } in self.entities {
            let mut parts = Parts::new();
            for component in components {
                component.put(world, entity, schema, &mut parts);
            }
            inserter.insert(world, entity, parts);
            if !unwanted.is_empty()
                && let Ok(mut entity) = world.get_entity_mut(entity)
            {
                entity.remove_by_ids(&unwanted);
            }
            world.flush();
        }
        for &MovedSource { source, relation, .. } in &self.moved {
            // Bevy allows no relationship with a target that the game has despawned. The repair
            // of the source waits until there is one again.
            if (relation.target)(world, source).is_none() {
                stripped::note(&mut world.into(), source);
            }
        }
        self.moved.sort_by_key(|moved| moved.table);
        sort_sources(world, &self.moved);
    }
}

/// For each table, the main tables of the synced components that its component requires.
pub(super) fn required_tables(
    world: &World,
    schema: &Schema,
    store: &Store,
) -> TiVec<TableIndex, Vec<TableIndex>> {
    let required_by = |ty: &ComponentType| {
        let required = world.get_required_components_by_id(ty.id);
        let is_required =
            |id| required.is_some_and(|required| required.iter_ids().any(|other| other == id));
        let main_tables =
            schema.components.keys().filter(|&table| store.tables[table].main == table);
        main_tables.filter(|&table| is_required(schema.components[table].id)).collect()
    };
    schema.components.iter().map(required_by).collect()
}

impl Replicas {
    /// Queues all components of the `arrivals`, in that order, and then each of the `insertions` on
    /// other entities once, in the server's order of entities.
    pub(crate) fn queue_insertions(
        &mut self,
        arrivals: &[Entity],
        mut insertions: Vec<Insertion>,
        queue: &mut CommandQueue,
    ) {
        let mut batch = Batch::default();
        for &entity in arrivals {
            let tables = self.store.rows(entity).map(|(table, _)| table);
            let mains: SmallVec<[_; 8]> =
                tables.filter(|&table| self.store.tables[table].main == table).collect();
            self.add_to_batch(entity, mains.into_iter(), &mut batch);
        }

        if !insertions.is_empty() {
            let arrivals: EntityHashSet = arrivals.iter().copied().collect();
            insertions.retain(|insertion| !arrivals.contains(&insertion.replica.local));
        }
        for insertion in &mut insertions {
            insertion.table = self.store.tables[insertion.table].main;
        }
        insertions.sort_unstable_by_key(|insertion| {
            (entity_order(insertion.replica.server), insertion.table)
        });
        insertions.dedup();
        for same_entity in insertions.chunk_by(|a, b| a.replica == b.replica) {
            let tables = same_entity.iter().map(|insertion| insertion.table);
            self.add_to_batch(same_entity[0].replica.local, tables, &mut batch);
        }

        if !batch.entities.is_empty() {
            let schema = self.schema.clone();
            queue.push(move |world: &mut World| batch.apply(world, &schema));
        }
    }

    /// Whether the component is in the received copy, and belongs on this entity.
    pub(super) fn can_insert(&self, entity: Entity, main: TableIndex) -> bool {
        let ty = &self.schema.components[main];
        // A resource has one entity, which must not be despawned with a parent.
        self.store.row(entity, main).is_some()
            && ty.resource.is_none_or(|home| home == entity)
            && !(ty.relation.is_some() && self.borrowed.is_resource(entity))
    }

    fn add_to_batch(
        &mut self,
        entity: Entity,
        mains: impl Iterator<Item = TableIndex>,
        batch: &mut Batch,
    ) {
        let mut insertion =
            EntityInsertion { entity, components: SmallVec::new(), unwanted: Vec::new() };
        for main in mains {
            if !self.can_insert(entity, main) {
                continue;
            }
            insertion.components.push(self.whole_component(entity, main));
            for &required in &self.required[main] {
                let id = self.schema.components[required].id;
                if self.store.row(entity, required).is_none() && !insertion.unwanted.contains(&id) {
                    insertion.unwanted.push(id);
                }
            }
            let ty = &self.schema.components[main];
            if let Some(relation) = ty.relation.or(ty.orders) {
                batch.moved.push(MovedSource { source: entity, table: main, relation });
            }
        }
        batch.entities.push(insertion);
    }

    fn whole_component(&mut self, entity: Entity, main: TableIndex) -> WholeComponent {
        let tables: SmallVec<[_; 2]> = self.store.halves(main).collect();
        for &table in &tables {
            if !self.schema.components[table].roles.interpolated.is_empty() {
                self.smoothing.wake(ComponentKey { entity, table });
            }
        }
        let is_resource = self.schema.components[main].resource.is_some();
        let shelved = if is_resource { self.borrowed.unshelve(entity) } else { None };
        WholeComponent {
            tables,
            values: self.store.values(&self.schema, entity, main, ..),
            shelved,
            is_predicted: self.predicted.contains(entity),
            is_toggled: self.predicted.toggled.contains(&ComponentKey { entity, table: main }),
        }
    }
}

/// Puts the sources of each affected target in the server's order. `moved` is sorted by table.
fn sort_sources(world: &mut World, moved: &[MovedSource]) {
    for same_table in moved.chunk_by(|a, b| a.table == b.table) {
        let relation = same_table[0].relation;
        let targets: EntityHashSet =
            same_table.iter().filter_map(|moved| (relation.target)(world, moved.source)).collect();
        for target in targets {
            (relation.sort)(world, target);
        }
    }
}
