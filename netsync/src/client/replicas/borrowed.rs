//! Entities that are the game's own, and only borrowed as replicas: resources and level objects.

use bevy_ecs::{
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
};

use super::insertion::put;
use crate::{
    base::{index::TableIndex, markers::InScope},
    schema::{Schema, access::Boxed, store::Store},
    world::components::{LocallyOwned, Owner},
};

#[derive(Default)]
pub(crate) struct Borrowed {
    level_objects: EntityHashSet,
    /// Each resource's table.
    resources: EntityHashMap<TableIndex>,
    /// What a resource held before the server's came, if it was there.
    put_aside: EntityHashMap<Option<Vec<Boxed>>>,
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

    pub(crate) fn forget(&mut self, entity: Entity) {
        self.level_objects.remove(&entity);
    }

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

    /// When the connection ends.
    pub(crate) fn give_back(self, world: &mut World, schema: &Schema, store: &Store) {
        for (entity, values) in self.put_aside {
            let main = self.resources[&entity];
            match values {
                Some(values) => {
                    put(world, entity, schema, store.halves(main).collect(), values, true)
                }
                None => world
                    .get_entity_mut(entity)
                    .into_iter()
                    .for_each(|mut entity| _ = entity.remove_by_id(schema.components[main].id)),
            }
        }
        for entity in self.resources.into_keys().chain(self.level_objects) {
            if let Ok(mut entity) = world.get_entity_mut(entity) {
                entity.remove::<(InScope, LocallyOwned, Owner)>();
            }
        }
    }
}
