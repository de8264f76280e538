//! Which entities and components the game has: arrivals, insertions and removals.

use bevy_ecs::{entity::EntityIndex, prelude::*};
use smallvec::SmallVec;

use super::{Action, Decoder, values::StoredComponent};
use crate::{
    base::{index::TableIndex, malformed::Malformed},
    client::replicas::{Departure, Presence, Replica, on_entity},
    schema::hook::Occasion,
    wire::{Reader, component::Part},
    world::components::Owner,
};

impl Decoder<'_> {
    pub(super) fn departure(&mut self, entity: EntityIndex, how: Departure) {
        let Some(replica) = self.replicas.current.remove(&entity) else { return };
        self.departing.insert(replica.server);
        if how == Departure::Despawned && self.is_on_a_timeline(replica.local) {
            self.plan(self.frame.time, Some(replica), Action::Vanish);
        } else {
            self.effects.departures.push((replica.server, how));
        }
    }

    pub(super) fn concealment(&mut self, entity: EntityIndex) {
        let Some(&replica) = self.replicas.current.get(&entity) else { return };
        let store = &self.replicas.store;
        for (table, _) in store.rows(replica.local) {
            if store.tables[table].private {
                self.concealed.insert((replica.server, table));
            }
        }
    }

    pub(super) fn arrival(
        &mut self,
        server: Entity,
        tables: &[TableIndex],
        is_spawned: bool,
        reader: &mut Reader,
    ) -> Result<(), Malformed> {
        // The game may have despawned our entity for it.
        let local = self.replicas.ids.local(server).filter(|_| !self.replicas.on_host);
        if local.is_some_and(|local| self.world.get_entity(local).is_err()) {
            self.replace_with_empty(server)?;
        }
        let (replica, is_new) = self.replicas.enter(self.world, server);
        // For an entity that the player has already, this comes down to the differences.
        let mut unlisted: SmallVec<[_; 8]> = self.replicas.store.rows(replica.local).collect();
        for &table in tables {
            self.check_table(table)?;
            // An entity that merely changed groups was watched all along, so its changes are live.
            self.component(replica, table, Part::Whole, !self.in_snapshot, reader)?;
            unlisted.retain(|(of, _)| *of != table);
        }
        for (table, _) in unlisted {
            if self.replicas.store.tables[table].private {
                self.concealed.insert((server, table));
            } else {
                self.remove(replica.local, table);
            }
        }
        // The level of a stale entity may have been loaded meanwhile.
        if is_new || self.replicas.has_stale {
            self.arrived.push((server, is_spawned));
        }
        if self.in_snapshot && !self.replicas.borrowed.is_resource(replica.local) {
            self.progress().received += 1;
        }
        Ok(())
    }

    /// Deals with what had to wait for the rest of the frame's state.
    pub(super) fn end_state(&mut self) -> Result<(), Malformed> {
        while let Some((server, table)) = self.concealed.pop_first() {
            self.replicas
                .ids
                .received(server)
                .into_iter()
                .for_each(|replica| self.conceal(replica, table));
        }
        self.reparented.drain(..).for_each(|entity| self.replicas.smoothing.skip_to_jump(entity));
        let arrived = std::mem::take(&mut self.arrived);
        arrived.iter().try_for_each(|&(server, _)| self.match_level_object(server))?;
        for (server, live) in arrived {
            match self.replicas.ids.received(server) {
                Some(replica) if self.replicas.ids.presence(replica.local) != Presence::Veiled => {}
                Some(replica) if live && self.is_on_a_timeline(replica.local) => {
                    self.plan(self.frame.time, Some(replica), Action::Appear)
                }
                Some(replica) => self.unveil(replica, live),
                None => {}
            }
        }
        Ok(())
    }

    /// A host's world can't be made to wait.
    fn is_on_a_timeline(&self, entity: Entity) -> bool {
        !self.replicas.on_host && self.replicas.timeline(entity).is_some()
    }

    /// Shows the game an entity that has been veiled, with all it has by now.
    pub(super) fn unveil(&mut self, replica: Replica, live: bool) {
        if self.replicas.ids.presence(replica.local) != Presence::Veiled {
            return;
        }
        self.replicas.ids.set_presence(replica, Presence::InScope);
        self.effects.entered.push(replica.local);
        if !self.replicas.on_host && self.replicas.borrowed.contains(replica.local) {
            self.take_over(replica.local);
        }
        let occasion = Occasion { entity: replica.local, live };
        let (schema, store) = (&*self.replicas.schema, &self.replicas.store);
        for (table, row) in store.rows(replica.local) {
            if store.tables[table].has_hooks {
                for column in &store.tables[table].columns {
                    self.effects.hooks.push(replica.server, column.announce(row, true, occasion));
                }
                self.nested.note(
                    schema,
                    store,
                    replica.server,
                    table,
                    schema.components[table].all_fields(),
                    occasion,
                );
            }
            self.insertions.extend((!self.replicas.on_host).then_some((replica, table)));
        }
    }

    /// Takes away what the player may no longer have.
    fn conceal(&mut self, replica: Replica, table: TableIndex) {
        let Some(row) = self.replicas.store.row(replica.local, table) else { return };
        if self.replicas.store.tables[table].main == table {
            return self.remove(replica.local, table);
        }
        let (place, schema) =
            (StoredComponent { replica, table, row }, self.replicas.schema.clone());
        let (ty, occasion) = (&schema.components[table], self.occasion(place, false));
        let changed = ty.all_fields().iter().filter(|&field| {
            let Some(initial) = &ty.fields[field].initial else { return false };
            let stored =
                self.replicas.store.tables[table].columns[field].set(row, &*initial(), occasion);
            self.note(place, field, stored, occasion)
        });
        changed.for_each(drop);
        self.write(place, ty.all_fields());
        self.replicas.drop_component(replica.local, table);
    }

    pub(super) fn remove(&mut self, entity: Entity, table: TableIndex) {
        self.reparented
            .extend(self.replicas.schema.components[table].is::<ChildOf>().then_some(entity));
        let tables = &self.replicas.store.tables;
        let is_main = tables[table].main == table;
        tables[table]
            .private_half
            .into_iter()
            .for_each(|half| _ = self.replicas.drop_component(entity, half));
        if self.replicas.drop_component(entity, table) && is_main && !self.replicas.on_host {
            let component = &self.replicas.schema.components[table];
            let id = component.id;
            on_entity(&mut self.effects.structure, entity, move |mut e| _ = e.remove_by_id(id));
            if component.is::<Owner>() {
                self.effects.new_owners.push(entity);
            }
        }
    }
}
