//! Puts whole components from the received copy into the world.

use bevy_ecs::{entity::EntityHashSet, prelude::*, world::CommandQueue};
use smallvec::SmallVec;

use super::{ComponentKey, Replica, Replicas};
use crate::{
    base::index::TableIndex,
    schema::{Schema, access::Boxed, description::Values, relation::Relation},
    wire::entity_order,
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
    /// Whether a component that is there already is written to rather than replaced, so that it
    /// keeps its local fields.
    pub(super) in_place: bool,
}

impl WholeComponent {
    pub(super) fn put(self, world: &mut World, entity: Entity, schema: &Schema) {
        let ty = &schema.components[self.tables[0]];
        let is_written = self.in_place
            && ty.write(world, entity, |live| {
                for &table in &self.tables {
                    for field in &schema.components[table].fields {
                        field.access.set(live, &*self.values[field.declared]);
                    }
                }
            });
        if !is_written && let Ok(mut entity) = world.get_entity_mut(entity) {
            (ty.storage.insert)(&mut entity, Values::new(self.values));
        }
    }
}

/// An entity that gets a relationship, or a new rank among the sources of its target.
struct MovedSource {
    source: Entity,
    table: TableIndex,
    relation: Relation,
}

impl Replicas {
    /// Queues each component once, in the server's order of entities.
    pub(crate) fn queue_insertions(
        &mut self,
        mut insertions: Vec<Insertion>,
        queue: &mut CommandQueue,
    ) {
        for insertion in &mut insertions {
            insertion.table = self.store.tables[insertion.table].main;
        }
        insertions.sort_unstable_by_key(|insertion| {
            (entity_order(insertion.replica.server), insertion.table)
        });
        insertions.dedup();

        let mut moved = Vec::new();
        for Insertion { replica: Replica { local, .. }, table: main } in insertions {
            if !self.can_insert(local, main) {
                continue;
            }
            self.queue_insertion(local, main, queue);
            let ty = &self.schema.components[main];
            if let Some(relation) = ty.relation.or(ty.orders) {
                moved.push(MovedSource { source: local, table: main, relation });
            }
        }
        if !moved.is_empty() {
            moved.sort_by_key(|moved| moved.table);
            queue.push(move |world: &mut World| sort_sources(world, &moved));
        }
    }

    fn can_insert(&self, entity: Entity, main: TableIndex) -> bool {
        let ty = &self.schema.components[main];
        // A resource has one entity, which must not be despawned with a parent.
        self.store.row(entity, main).is_some()
            && ty.resource.is_none_or(|home| home == entity)
            && !(ty.relation.is_some() && self.borrowed.is_resource(entity))
    }

    fn queue_insertion(&mut self, entity: Entity, main: TableIndex, queue: &mut CommandQueue) {
        let tables: SmallVec<[_; 2]> = self.store.halves(main).collect();
        for &table in &tables {
            if !self.schema.components[table].roles.interpolated.is_empty() {
                self.smoothing.wake(ComponentKey { entity, table });
            }
        }
        let component = WholeComponent {
            tables,
            values: self.store.values(&self.schema, entity, main, ..),
            // The game's own entity may have local fields from its level.
            in_place: self.borrowed.contains(entity),
        };
        let schema = self.schema.clone();
        queue.push(move |world: &mut World| component.put(world, entity, &schema));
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
