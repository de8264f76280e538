//! Makes an entity of the game's own, a level object or a resource, the replica of the server's.

use std::any::TypeId;

use bevy_ecs::prelude::*;

use super::{Decoder, values::StoredComponent};
use crate::{
    base::{
        index::{FieldIndex, RowIndex, TableIndex},
        malformed::Malformed,
    },
    client::replicas::{Presence, Replica, on_entity},
    schema::access::typed,
    wire::{
        Reader,
        component::{ComponentHead, Part},
        mask::Mask,
    },
    world::{
        hierarchy::Detached,
        level,
        level::{Home, Level, LevelKey, Spot},
    },
};

impl Decoder<'_> {
    /// For an entity that has just arrived.
    pub(super) fn match_level_object(&mut self, server: Entity) -> Result<(), Malformed> {
        let level = self.world.resource::<Level>();
        if self.replicas.on_host || level.is_empty() {
            return Ok(());
        }
        let object = self.replicas.ids.received(server).and_then(|replica| {
            let table = self.replicas.schema.components.index_of(TypeId::of::<Home>())?;
            let row = self.replicas.store.row(replica.local, table)?;
            level.object(typed::<Spot>(
                self.replicas.store.tables[table].columns[FieldIndex(0)].get(row),
            ))
        });
        object.map_or(Ok(()), |object| self.adopt(server, object))
    }

    /// For level objects that have gone while out of sight, and those that were loaded after their replicas came.
    pub(crate) fn check_level(&mut self) -> Result<(), Malformed> {
        for object in std::mem::take(&mut self.world.resource_mut::<Level>().unloaded) {
            let is_hidden = self.replicas.borrowed.contains(object)
                && self.replicas.ids.presence(object) == Presence::Absent;
            if let Some(server) = self.replicas.ids.server_id(object).filter(|_| is_hidden) {
                self.replace_with_empty(server)?;
            }
        }
        for object in self.world.resource::<Level>().unchecked.clone() {
            let stray = level::stray_of(self.world, object)
                .and_then(|stray| self.replicas.ids.server_id(stray));
            if let Some(server) = stray.filter(|&server| self.replicas.is_current(server)) {
                self.adopt(server, object)?;
                self.unveil(Replica { server, local: object }, false);
            }
        }
        Ok(())
    }

    /// Makes the relationships again that Bevy has removed.
    pub(crate) fn reattach(&mut self) {
        // What a stale entity points at is known once it has come again.
        if self.replicas.has_stale {
            return;
        }
        let schema = self.replicas.schema.clone();
        for local in std::mem::take(&mut self.world.resource_mut::<Detached>().0) {
            let Some(server) = self
                .replicas
                .ids
                .server_id(local)
                .filter(|&server| self.replicas.is_current(server))
            else {
                continue;
            };
            let is_lost = |&(table, _): &(TableIndex, RowIndex)| {
                let ty = &schema.components[table];
                ty.relation.is_some()
                    && self.world.get_entity(local).is_ok_and(|of| !of.contains_id(ty.id))
            };
            for (table, _) in self.replicas.store.rows(local).filter(is_lost).collect::<Vec<_>>() {
                self.insertions.push((Replica { server, local }, table));
            }
        }
    }

    /// Bevy allows no relationship with a dead entity, which a hidden level object can become.
    pub(crate) fn revive_targets(&mut self) -> Result<(), Malformed> {
        for at in 0..self.insertions.len() {
            let ((replica, table), replicas) = (self.insertions[at], &*self.replicas);
            let target = replicas.schema.components[table]
                .relation
                .and_then(|_| replicas.references.first_in(replica.local, table));
            let dead = target.filter(|&target| {
                self.world.get_entity(target).is_err()
                    && replicas.ids.presence(target) == Presence::Absent
            });
            dead.and_then(|dead| replicas.ids.server_id(dead))
                .map(|server| self.replace_with_empty(server))
                .transpose()?;
        }
        Ok(())
    }

    fn adopt(&mut self, server: Entity, object: Entity) -> Result<(), Malformed> {
        if self
            .replicas
            .ids
            .local(server)
            .is_some_and(|local| self.replicas.borrowed.contains(local))
        {
            return Ok(());
        }
        match self.replicas.ids.server_id(object) {
            Some(known) if self.replicas.is_current(known) => return Ok(()),
            // The server has put a new entity in the old one's place.
            Some(known) => self.replace_with_empty(known)?,
            None => {}
        }
        self.replicas.borrowed.add_level_object(object);
        let Some(stand_in) = self.replicas.ids.local(server) else { return Ok(()) };
        // All that is kept about an entity goes by its local id, so it is simply received again.
        let components = self.replicas.store.rows(stand_in).map(|(table, row)| {
            let (ty, mut bytes) = (&self.replicas.schema.components[table], Vec::new());
            self.replicas.metas[table]
                .get(row)
                .into_iter()
                .for_each(|meta| ComponentHead::write_meta(ty.layout(), &meta.shared, &mut bytes));
            ty.all_fields()
                .iter()
                .try_for_each(|field| self.as_received((table, row), field, &mut bytes))?;
            Ok((table, bytes))
        });
        let components = components.collect::<Result<Vec<_>, Malformed>>()?;
        self.rebind(server, object)?;
        let (replica, _) = self.replicas.enter(self.world, server);
        self.replicas.superseded.push(stand_in);
        components.into_iter().try_for_each(|(table, bytes)| {
            self.component(replica, table, Part::Whole, false, &mut Reader::new(&bytes))
        })
    }

    fn as_received(
        &self,
        (table, row): (TableIndex, RowIndex),
        field: FieldIndex,
        out: &mut Vec<u8>,
    ) -> Result<(), Malformed> {
        let value = self.replicas.store.tables[table].columns[field].get(row);
        let mut map =
            |local| Some(self.replicas.ids.server_id(local).unwrap_or(Entity::PLACEHOLDER));
        Ok(self.replicas.schema.components[table].fields[field]
            .access
            .encode(value, out, &mut map)?)
    }

    pub(super) fn replace_with_empty(&mut self, server: Entity) -> Result<(), Malformed> {
        let empty = self.world.spawn_empty().id();
        self.replicas.references.loose.push(empty);
        self.rebind(server, empty)
    }

    /// Has `local`, with no values yet, stand for the server's entity from now on, in other
    /// entities' fields too.
    fn rebind(&mut self, server: Entity, local: Entity) -> Result<(), Malformed> {
        let Some(old) = self.replicas.ids.local(server) else { return Ok(()) };
        self.replicas.drop_values(old);
        let mut referrers = Vec::new();
        for key in self.replicas.references.to(old) {
            let (ids, store, mut bytes) = (&self.replicas.ids, &self.replicas.store, Vec::new());
            if let Some((server, row)) =
                ids.server_id(key.entity).zip(store.row(key.entity, key.table))
            {
                self.as_received((key.table, row), key.field, &mut bytes)?;
                referrers.push((
                    StoredComponent {
                        replica: Replica { server, local: key.entity },
                        table: key.table,
                        row,
                    },
                    key.field,
                    bytes,
                ));
            }
        }
        self.replicas.ids.forget(old);
        self.replicas.borrowed.forget(old);
        self.replicas.ids.bind(Replica { server, local });
        for (place, field, bytes) in referrers {
            self.field(place, field, self.occasion(place, false), &mut Reader::new(&bytes))?;
            self.write(place, Mask::only(field));
        }
        Ok(())
    }

    /// Removes what the game gave its own entity and the server's doesn't have.
    pub(super) fn take_over(&mut self, entity: Entity) {
        let replicas = &mut *self.replicas;
        replicas.borrowed.put_aside(self.world, &replicas.schema, &replicas.store, entity);
        for (table, ty) in replicas.schema.components.iter_enumerated() {
            // A parent that only groups the level is this machine's business.
            let target = ty.relation.and_then(|relation| (relation.target)(self.world, entity));
            let is_local = |target| {
                replicas.ids.presence(target) == Presence::Absent
                    && self.world.get::<LevelKey>(target).is_none()
            };
            let is_main = replicas.store.tables[table].main == table;
            if is_main
                && replicas.store.row(entity, table).is_none()
                && !target.is_some_and(is_local)
            {
                let id = ty.id;
                on_entity(&mut self.effects.structure, entity, move |mut e| _ = e.remove_by_id(id));
            }
        }
    }
}
