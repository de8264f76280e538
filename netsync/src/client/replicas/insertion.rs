//! Puts whole components from the received copy into the world.

use bevy_ecs::{entity::EntityHashSet, prelude::*, world::CommandQueue};
use smallvec::SmallVec;

use super::{Replica, Replicas};
use crate::{
    base::index::TableIndex,
    schema::{Schema, access::Boxed, description::Values},
    wire::entity_order,
};

impl Replicas {
    /// Each is named by the table of either of its halves.
    pub(crate) fn queue_insertions(
        &mut self,
        mut all: Vec<(Replica, TableIndex)>,
        queue: &mut CommandQueue,
    ) {
        all.iter_mut().for_each(|(_, table)| *table = self.store.tables[*table].main);
        all.sort_unstable_by_key(|&(replica, table)| (entity_order(replica.server), table));
        all.dedup();
        let mut reordered = Vec::new();
        for (Replica { local, .. }, main) in all {
            let ty = &self.schema.components[main];
            // A resource has one entity, which must not go down with a parent.
            if self.store.row(local, main).is_none()
                || ty.resource.is_some_and(|home| home != local)
                || ty.relation.is_some() && self.borrowed.is_resource(local)
            {
                continue;
            }
            let tables: SmallVec<[_; 2]> = self.store.halves(main).collect();
            for &table in tables
                .iter()
                .filter(|&&of| !self.schema.components[of].roles.interpolated.is_empty())
            {
                self.smoothing.wake(local, table);
            }
            reordered.extend(ty.relation.or(ty.orders).map(|relation| (local, main, relation)));
            let (values, schema) =
                (self.store.values(&self.schema, local, main, ..), self.schema.clone());
            // The game's own may have local fields from its level.
            let in_place = self.borrowed.contains(local);
            queue.push(move |world: &mut World| {
                put(world, local, &schema, tables, values, in_place)
            });
        }
        if !reordered.is_empty() {
            reordered.sort_by_key(|&(_, table, _)| table);
            queue.push(move |world: &mut World| {
                for of_table in reordered.chunk_by(|a, b| a.1 == b.1) {
                    let relation = of_table[0].2;
                    let targets = of_table
                        .iter()
                        .filter_map(|&(source, ..)| (relation.target)(world, source));
                    targets
                        .collect::<EntityHashSet>()
                        .into_iter()
                        .for_each(|target| (relation.sort)(world, target));
                }
            });
        }
    }
}

/// `tables` are the halves of one type, and `values` those of all its fields.
pub(crate) fn put(
    world: &mut World,
    entity: Entity,
    schema: &Schema,
    tables: SmallVec<[TableIndex; 2]>,
    values: Vec<Boxed>,
    in_place: bool,
) {
    let ty = &schema.components[tables[0]];
    let written = in_place
        && ty.write(world, entity, |live| {
            let fields = tables.iter().flat_map(|&table| &schema.components[table].fields);
            fields.for_each(|field| field.access.set(live, &*values[field.declared]));
        });
    if !written && let Ok(mut entity) = world.get_entity_mut(entity) {
        (ty.storage.insert)(&mut entity, Values::new(values));
    }
}
