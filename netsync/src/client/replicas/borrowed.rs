//! Entities that are the game's own, and only borrowed as replicas: resources and level objects.

use bevy_ecs::{
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
};

use super::insertion::WholeComponent;
use crate::{
    base::{index::TableIndex, markers::InScope},
    schema::{
        Schema,
        access::Boxed,
        bundle::{Inserter, Part, Parts},
        store::Store,
    },
    world::components::{LocallyOwned, Owner},
};

/// The borrowed entities. They are not despawned when they go out of view.
#[derive(Default)]
pub(crate) struct Borrowed {
    level_objects: EntityHashSet,
    /// The main table of each resource, by the entity that holds it.
    resources: EntityHashMap<TableIndex>,
    /// What each resource held before the server's values came, or `None` if it did not exist.
    put_aside: EntityHashMap<Option<Vec<Boxed>>>,
    /// The game's own resources that were removed since the server has none, with their local
    /// fields.
    shelved: EntityHashMap<Part>,
    /// The server's ids of the level objects that the game has despawned while they were in scope.
    /// It may be loading the level anew, ahead of the server.
    pub(crate) unloaded: EntityHashSet,
}

impl Borrowed {
    pub(crate) fn new(schema: &Schema) -> Self {
        Self {
            resources: schema.resources().map(|(table, entity)| (entity, table)).collect(),
            ..Self::default()
        }
    }

    pub(crate) fn contains(&self, entity: Entity) -> bool {
        self.is_resource(entity) || self.level_objects.contains(&entity)
    }

    pub(crate) fn is_resource(&self, entity: Entity) -> bool {
        self.resources.contains_key(&entity)
    }

    pub(crate) fn add_level_object(&mut self, entity: Entity) {
        self.level_objects.insert(entity);
    }

    /// Stops borrowing a level object. A resource is borrowed for the whole session.
    pub(crate) fn forget(&mut self, entity: Entity) {
        self.level_objects.remove(&entity);
    }

    /// If the entity holds a resource, saves the game's own values of it, the first time only.
    pub(crate) fn put_aside(
        &mut self,
        world: &World,
        schema: &Schema,
        store: &Store,
        entity: Entity,
    ) {
        let Some(&main) = self.resources.get(&entity) else { return };
        self.put_aside.entry(entity).or_insert_with(|| {
            schema.components[main].read(world, entity, |live| {
                let mut fields: Vec<_> =
                    store.halves(main).flat_map(|table| &schema.components[table].fields).collect();
                fields.sort_by_key(|field| field.declared);
                fields.into_iter().map(|field| field.access.boxed(field.access.get(live))).collect()
            })
        });
    }

    /// Keeps the first resource that is removed from this entity, which is the game's own if it
    /// had one.
    pub(crate) fn shelve(&mut self, entity: Entity, resource: Part) {
        self.shelved.entry(entity).or_insert(resource);
    }

    /// Takes the game's own resource off the shelf, for when the server has one at last.
    pub(super) fn unshelve(&mut self, entity: Entity) -> Option<Part> {
        let is_games_own = self.put_aside.get(&entity).is_some_and(Option::is_some);
        if is_games_own { self.shelved.remove(&entity) } else { None }
    }

    /// Restores the game's resources and removes netsync's markers, for when the session ends.
    pub(crate) fn give_back(mut self, world: &mut World, schema: &Schema, store: &Store) {
        for (entity, values) in self.put_aside {
            let main = self.resources[&entity];
            if let Some(values) = values {
                let tables = store.halves(main).collect();
                let shelved = self.shelved.remove(&entity);
                let mut parts = Parts::new();
                WholeComponent { tables, values, shelved, is_predicted: false, is_toggled: false }
                    .put(world, entity, schema, &mut parts);
                Inserter::default().insert(world, entity, parts);
            } else if let Ok(mut entity) = world.get_entity_mut(entity) {
                entity.remove_by_id(schema.components[main].id);
            }
        }
        for entity in self.resources.into_keys().chain(self.level_objects) {
            if let Ok(mut entity) = world.get_entity_mut(entity) {
                entity.remove::<(InScope, LocallyOwned, Owner)>();
            }
        }
    }
}
