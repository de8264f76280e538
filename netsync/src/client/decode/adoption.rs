//! Changes which local entity stands for one of the server's.
//!
//! To *adopt* a level object is to make it the replica, in place of the entity that netsync had
//! spawned. An empty entity in turn replaces a local one that the game has despawned.

use bevy_ecs::prelude::*;

use super::{Decoder, Liveness, RoomEvent, values::StoredComponent};
use crate::{
    base::{
        index::{FieldIndex, RowIndex, TableIndex},
        malformed::Malformed,
    },
    client::replicas::{ComponentKey, Presence, Replica, Replicas, insertion::Insertion},
    schema::hook::FieldKey,
    wire::{
        Reader,
        component::{ComponentHead, Part},
        frame::RoomStage,
        mask::Mask,
    },
    world::{
        hierarchy::Detached,
        level,
        level::{Level, LevelKey},
    },
};

/// A field that refers to an entity which is being replaced.
struct Referrer {
    component: StoredComponent,
    field: FieldIndex,
    /// Its value, encoded with the server's ids.
    bytes: Vec<u8>,
}

impl Decoder<'_> {
    /// Adopts the level object for an entity that has just arrived, if the game has loaded one.
    pub(super) fn match_level_object(&mut self, server: Entity) -> Result<(), Malformed> {
        let replica = self.replicas.ids.received(server);
        match replica.and_then(|replica| self.replicas.level_object(self.world, replica.local)) {
            Some(object) => self.adopt(server, object),
            None => Ok(()),
        }
    }

    /// Replaces the level objects that have gone while out of sight, and adopts those that were
    /// loaded after their replicas came.
    pub(super) fn check_level(&mut self) -> Result<(), Malformed> {
        for object in std::mem::take(&mut self.world.resource_mut::<Level>().unloaded) {
            let is_hidden = self.replicas.borrowed.contains(object)
                && self.replicas.ids.presence(object) == Presence::Absent;
            if is_hidden && let Some(server) = self.replicas.ids.server_id(object) {
                self.replace_with_empty(server)?;
            }
        }
        for object in self.world.resource::<Level>().unchecked.clone() {
            if let Some(stray) = level::stray_of(self.world, object)
                && let Some(Replica { server, .. }) = self.replicas.current_replica(stray)
            {
                self.adopt(server, object)?;
                self.unveil(Replica { server, local: object }, Liveness::CatchUp);
            }
        }
        Ok(())
    }

    /// Inserts the relationships again that Bevy has removed.
    pub(super) fn reattach(&mut self) {
        // What a stale entity points at is known only once it has come again.
        if self.replicas.has_stale {
            return;
        }
        for local in std::mem::take(&mut self.world.resource_mut::<Detached>().0) {
            let Some(replica) = self.replicas.current_replica(local) else { continue };
            let Ok(entity) = self.world.get_entity(local) else { continue };
            for (table, _) in self.replicas.store.rows(local) {
                let ty = &self.replicas.schema.components[table];
                if ty.relation.is_some() && !entity.contains_id(ty.id) {
                    self.insertions.push(Insertion { replica, table });
                }
            }
        }
    }

    /// Replaces the dead targets of the relationships that are about to be inserted. Bevy allows no
    /// relationship with a dead entity, which a hidden level object can become.
    pub(super) fn revive_targets(&mut self) -> Result<(), Malformed> {
        // Replacing a target may append insertions, so the list can't be borrowed.
        for at in 0..self.insertions.len() {
            let Insertion { replica, table } = self.insertions[at];
            let Replicas { schema, references, ids, .. } = &*self.replicas;
            if schema.components[table].relation.is_some()
                && let Some(target) = references.first_target(
                    replica.local,
                    table,
                    schema.components[table].all_fields(),
                )
                && self.world.get_entity(target).is_err()
                && ids.presence(target) == Presence::Absent
                && let Some(server) = ids.server_id(target)
            {
                self.replace_with_empty(server)?;
            }
        }
        Ok(())
    }

    /// Makes `object` the replica of the server's entity, unless either has been matched already.
    fn adopt(&mut self, server: Entity, object: Entity) -> Result<(), Malformed> {
        if let Some(local) = self.replicas.ids.local(server)
            && self.replicas.borrowed.contains(local)
        {
            return Ok(());
        }
        if let Some(earlier) = self.replicas.ids.server_id(object) {
            if self.replicas.is_current(earlier) {
                return Ok(());
            }
            // The server has put a new entity in the earlier one's place.
            self.replace_with_empty(earlier)?;
            self.effects.hooks.put_before(earlier, server);
        }
        self.replicas.borrowed.add_level_object(object);
        let Some(superseded) = self.replicas.ids.local(server) else { return Ok(()) };

        self.replicas.superseded.push(superseded);
        self.move_replica(Replica { server, local: superseded }, object)
    }

    /// Makes `local` the replica in place of `old`. It is veiled afterwards.
    pub(super) fn move_replica(&mut self, old: Replica, local: Entity) -> Result<(), Malformed> {
        // All that is kept about an entity goes by its local id, so it is simply received again.
        let mut components = Vec::new();
        for (table, row) in self.replicas.store.rows(old.local) {
            let tick = self.replicas.metas[table].get(row).map(|meta| meta.tick);
            components.push((table, self.encode_component(table, row)?, tick));
        }
        let grants = self.replicas.owner_writes.take(old.local);
        self.move_room_state(old.local, local);
        self.rebind(old.server, local)?;
        let (replica, _) = self.replicas.enter(self.world, old.server);
        for (table, bytes, tick) in components {
            let mut reader = Reader::new(&bytes);
            self.read_component(replica, table, Part::Whole, Liveness::CatchUp, &mut reader)?;
            // The motion lane may be ahead of the last frame, or behind it.
            if let Some(tick) = tick
                && let Some(row) = self.replicas.store.row(local, table)
                && let Some(meta) = self.replicas.metas[table].get_mut(row)
            {
                meta.tick = tick;
            }
        }
        self.replicas.owner_writes.carry_on(replica, grants);
        Ok(())
    }

    /// If the entity is a room that the game was loading, the game is asked again for the new one.
    fn move_room_state(&mut self, old: Entity, new: Entity) {
        if let Some(notice) = self.replicas.announced.remove(&old) {
            self.replicas.announced.insert(new, notice);
        }
        if let Some(join) = self.replicas.loading.remove(&old) {
            self.replicas.loading.insert(new, join);
            self.effects.rooms.push(RoomEvent { stage: RoomStage::Load, room: new });
        }
    }

    /// Encodes a stored component as the server would send it whole.
    fn encode_component(&self, table: TableIndex, row: RowIndex) -> Result<Vec<u8>, Malformed> {
        let ty = &self.replicas.schema.components[table];
        let mut bytes = Vec::new();
        if let Some(meta) = self.replicas.metas[table].get(row) {
            ComponentHead::write_meta(ty.layout(), &meta.motion, &mut bytes);
        }
        for field in ty.all_fields().iter() {
            self.encode_field(table, row, field, &mut bytes)?;
        }
        Ok(bytes)
    }

    /// Encodes a stored value as the server would send it.
    fn encode_field(
        &self,
        table: TableIndex,
        row: RowIndex,
        field: FieldIndex,
        out: &mut Vec<u8>,
    ) -> Result<(), Malformed> {
        let Replicas { schema, store, ids, .. } = &*self.replicas;
        let value = store.tables[table].columns[field].get(row);
        let mut to_server = |local| Some(ids.server_id(local).unwrap_or(Entity::PLACEHOLDER));
        Ok(schema.components[table].fields[field].access.encode_again(
            value,
            out,
            &mut to_server,
        )?)
    }

    /// Has a new, empty entity stand for the server's.
    pub(super) fn replace_with_empty(&mut self, server: Entity) -> Result<(), Malformed> {
        let empty = self.world.spawn_empty().id();
        self.replicas.references.maybe_unused.push(empty);
        self.rebind(server, empty)
    }

    /// Has `local`, with no values yet, stand for the server's entity from now on, in other
    /// entities' fields too.
    fn rebind(&mut self, server: Entity, local: Entity) -> Result<(), Malformed> {
        let Some(old) = self.replicas.ids.local(server) else { return Ok(()) };
        let Replicas { schema, store, .. } = &mut *self.replicas;
        self.nested.call_for(server, schema, store, &mut self.effects.hooks);
        self.replicas.drop_values(old);
        // The fields are encoded under the old binding, and decoded again under the new one.
        let referrers = self.encode_referrers(old)?;
        self.replicas.ids.forget(old);
        self.replicas.borrowed.forget(old);
        self.replicas.ids.bind(Replica { server, local });
        for Referrer { component, field, bytes } in referrers {
            let occasion = self.occasion(component, Liveness::CatchUp);
            self.read_field(component, field, occasion, &mut Reader::new(&bytes))?;
            self.write_to_world(component, Mask::only(field));
        }
        Ok(())
    }

    fn encode_referrers(&self, target: Entity) -> Result<Vec<Referrer>, Malformed> {
        let Replicas { store, ids, references, .. } = &*self.replicas;
        let mut referrers = Vec::new();
        for FieldKey { entity: local, table, field } in references.referrers(target) {
            let Some(server) = ids.server_id(local) else { continue };
            let Some(row) = store.row(local, table) else { continue };
            let mut bytes = Vec::new();
            self.encode_field(table, row, field, &mut bytes)?;
            let component = StoredComponent { replica: Replica { server, local }, table, row };
            referrers.push(Referrer { component, field, bytes });
        }
        Ok(referrers)
    }

    /// Removes the synced components that the game gave a borrowed entity and the server's lacks.
    pub(super) fn take_over(&mut self, entity: Entity) {
        let Replicas { schema, store, ids, borrowed, .. } = &mut *self.replicas;
        borrowed.put_aside(self.world, schema, store, entity);
        for (table, ty) in schema.components.iter_enumerated() {
            // A parent that only groups the level is this machine's own business, and stays.
            let target = ty.relation.and_then(|relation| (relation.target)(self.world, entity));
            let is_local = |target| {
                ids.server_id(target).is_none() && self.world.get::<LevelKey>(target).is_none()
            };
            let is_main = store.tables[table].main == table;
            if is_main && store.row(entity, table).is_none() && !target.is_some_and(is_local) {
                self.removals.push(ComponentKey { entity, table });
            }
        }
    }
}
