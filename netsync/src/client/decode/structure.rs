//! Which entities and components the game has: arrivals, departures and removals.

use bevy_ecs::{entity::EntityIndex, prelude::*};
use smallvec::SmallVec;

use super::{
    Decoder, Liveness,
    schedule::{Action, Guide},
    values::StoredComponent,
};
use crate::{
    base::{index::TableIndex, malformed::Malformed, running::Running, stripped::Stripped},
    client::{
        Client,
        owner::Grants,
        replicas::{
            ComponentKey, Presence, Replica, Replicas,
            departure::{Departure, DepartureCause},
        },
    },
    schema::{bundle, component::ComponentType},
    wire::{Reader, component::Part, frame::ArrivalKind},
    world::{
        components::Owner,
        disabling::DisabledOnServer,
        hierarchy,
        hierarchy::footing::{Footing, Unplaced},
    },
};

/// An entity that a frame brings whole.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    pub(super) server: Entity,
    pub(super) kind: ArrivalKind,
}

impl Decoder<'_> {
    /// Has an entity depart: at its interpolated time if it was despawned, or else in this step.
    pub(super) fn note_departure(&mut self, entity: EntityIndex, cause: DepartureCause) {
        let Some(replica) = self.replicas.current.remove(&entity) else { return };
        self.departing.insert(replica.server);
        let may_wait = cause == DepartureCause::Despawned
            && !self.replicas.on_host
            && !self.replicas.predicted.contains(replica.local);
        if may_wait && let Some(playback) = self.replicas.timeline(replica.local) {
            let source =
                self.replicas.smoothing.source(playback).filter(|source| source.can_be_shared());
            self.cause = self.cause.into_iter().chain(source).max_by_key(|source| source.interval);
            self.plan(self.frame.time, Guide::Subject, Action::Vanish(replica));
        } else if may_wait && self.has_timed_fields(replica.local) {
            self.plan(self.frame.time, Guide::CauseOrCommon, Action::Vanish(replica));
        } else {
            self.effects.departures.push(Departure { server: replica.server, cause });
        }
    }

    /// Marks an entity's private tables to go, unless the frame sends them again.
    pub(super) fn note_concealment(&mut self, entity: EntityIndex) {
        let Some(&replica) = self.replicas.current.get(&entity) else { return };
        let store = &self.replicas.store;
        for (table, _) in store.rows(replica.local) {
            if store.tables[table].private {
                self.concealed.insert(ComponentKey { entity: replica.server, table });
            }
        }
    }

    /// Reads a whole entity, which has one component for each of `tables`. For an entity that the
    /// player has already, this comes down to the differences.
    pub(super) fn read_arrival(
        &mut self,
        arrival: Arrival,
        tables: &[TableIndex],
        reader: &mut Reader,
    ) -> Result<(), Malformed> {
        let server = arrival.server;
        // The game may have despawned the local entity.
        let mut grants = Grants::default();
        if !self.replicas.on_host
            && let Some(local) = self.replicas.ids.local(server)
            && self.world.get_entity(local).is_err()
        {
            grants = self.replicas.owner_writes.take(local);
            self.replace_with_empty(server)?;
        }
        let (replica, is_new) = self.replicas.enter(self.world, server);

        if is_new {
            // The entity may have left in this very step. What waits for its former replica is older.
            for &table in tables {
                self.schedule.take_changes(server, table);
            }
        }
        // An entity that merely changed groups was watched all along, so its changes are live.
        let liveness = if self.in_snapshot { Liveness::CatchUp } else { Liveness::Live };
        let mut unlisted: SmallVec<[TableIndex; 8]> =
            self.replicas.store.rows(replica.local).map(|(table, _)| table).collect();
        for &table in tables {
            self.check_table(table)?;
            self.read_component(replica, table, Part::Whole, liveness, reader)?;
            unlisted.retain(|other| *other != table);
        }
        self.replicas.owner_writes.carry_on(replica, grants);
        // A stand-in parent that the game moved while the replica was on its way out was not put back.
        if !self.replicas.on_host && self.world.get::<Footing>(replica.local).is_some() {
            self.world.resource_mut::<Unplaced>().0.push(replica.local);
        }
        for table in unlisted {
            if self.replicas.store.tables[table].private {
                self.concealed.insert(ComponentKey { entity: server, table });
            } else {
                self.remove_component(replica, table)?;
            }
        }

        // A stale entity is matched again, since its level may have been loaded meanwhile.
        if is_new || self.replicas.has_stale {
            self.arrivals.push(arrival);
        }
        if self.in_snapshot
            && arrival.kind != ArrivalKind::Remains
            && !self.replicas.borrowed.is_resource(replica.local)
        {
            self.progress().received += 1;
        }
        Ok(())
    }

    /// Reads an entity that has been despawned, and has it depart after the frame's calls.
    pub(super) fn read_remains(
        &mut self,
        arrival: Arrival,
        tables: &[TableIndex],
        reader: &mut Reader,
    ) -> Result<(), Malformed> {
        let index = arrival.server.index();
        // Bevy may have given the index to another entity by now.
        let successor =
            self.replicas.current.remove(&index).filter(|other| other.server != arrival.server);
        self.read_arrival(arrival, tables, reader)?;
        self.note_departure(index, DepartureCause::Despawned);
        if let Some(successor) = successor {
            self.replicas.current.insert(index, successor);
        }
        Ok(())
    }

    /// Does what had to wait until the rest of the frame's state was read.
    pub(super) fn complete_state(&mut self) -> Result<(), Malformed> {
        while let Some(ComponentKey { entity: server, table }) = self.concealed.pop_first() {
            if let Some(replica) = self.replicas.ids.received(server) {
                self.conceal(replica, table)?;
            }
        }
        let mut arrivals = std::mem::take(&mut self.arrivals);
        // A parent is unveiled along with its child, and must not seem new because the child is.
        arrivals.sort_by_key(|arrival| arrival.kind != ArrivalKind::Entered);
        for arrival in &arrivals {
            if arrival.kind != ArrivalKind::Remains {
                self.match_level_object(arrival.server)?;
            }
            self.match_predicted_spawn(*arrival)?;
        }
        for Arrival { server, kind } in arrivals {
            let liveness =
                if kind == ArrivalKind::Entered { Liveness::CatchUp } else { Liveness::Live };
            let Some(replica) = self.replicas.ids.received(server) else { continue };
            // Its parent may have come after it.
            self.replicas.find_leader(replica.local);
            if self.replicas.ids.presence(replica.local) != Presence::Veiled {
                continue;
            }
            if liveness == Liveness::Live && self.is_on_a_timeline(replica.local) {
                self.plan(self.frame.time, Guide::Subject, Action::Appear(replica));
            } else {
                self.unveil(replica, liveness);
            }
        }
        for entity in std::mem::take(&mut self.reparented) {
            self.replicas.smoothing.skip_to_jump(entity, false);
            self.replicas.find_leader(entity);
            if self.replicas.ids.presence(entity) == Presence::InScope
                && let Some(parent) = self.veiled_parent(entity)
            {
                self.unveil(parent, Liveness::Live);
            }
        }
        for entity in std::mem::take(&mut self.reused) {
            self.replicas.smoothing.skip_to_jump(entity, true);
        }
        Ok(())
    }

    /// Whether the entity appears and vanishes at the interpolated time. A host's world can't be
    /// made to wait.
    fn is_on_a_timeline(&self, entity: Entity) -> bool {
        !self.replicas.on_host && self.replicas.timeline(entity).is_some()
    }

    /// Shows the game an entity with all that it has by now, if it has been veiled. Its veiled
    /// ancestors are shown before it.
    pub(super) fn unveil(&mut self, replica: Replica, liveness: Liveness) {
        let mut lineage = SmallVec::<[Replica; 4]>::new();
        let mut next =
            (self.replicas.ids.presence(replica.local) == Presence::Veiled).then_some(replica);
        while let Some(replica) = next {
            self.replicas.ids.set_presence(replica, Presence::InScope);
            lineage.push(replica);
            next = self.veiled_parent(replica.local);
        }
        for replica in lineage.into_iter().rev() {
            self.bring_into_scope(replica, liveness);
        }
    }

    fn veiled_parent(&self, entity: Entity) -> Option<Replica> {
        let ids = &self.replicas.ids;
        let local = self
            .replicas
            .parents(entity)
            .find(|&parent| ids.presence(parent) == Presence::Veiled)?;
        Some(Replica { server: ids.server_id(local)?, local })
    }

    fn bring_into_scope(&mut self, replica: Replica, liveness: Liveness) {
        self.effects.entered.push(replica.local);
        self.effects.has_new_bases = true;
        if !self.replicas.on_host && self.replicas.borrowed.contains(replica.local) {
            self.effects.enabled.push(replica.local);
            self.take_over(replica.local);
            self.world.resource_mut::<Unplaced>().0.push(replica.local);
            // What the game has attached to the object was its own business only until now.
            let mut attached = Vec::new();
            hierarchy::append_sources(self.world, replica.local, &mut attached);
            if let Some(Stripped(suspects)) = Running::get_mut(self.world) {
                suspects.append(&mut attached);
            }
        }
        if self.replicas.on_host {
            // A host keeps the entity, and may still count it as predicted from before it left the scope.
            self.replicas.predicted.forget(replica.local);
        }
        let occasion = liveness.occasion(replica.local);
        let Replicas { schema, store, on_host, .. } = &*self.replicas;
        for (table, row) in store.rows(replica.local) {
            if store.tables[table].has_hooks {
                let predicted = self.replicas.predicted_fields(self.world, replica.local, table);
                let fields = schema.components[table].all_fields().without(predicted);
                for column in fields.iter().map(|field| &store.tables[table].columns[field]) {
                    self.effects.hooks.push(replica.server, column.announce(row, true, occasion));
                }
                self.nested.note(schema, store, replica.server, table, fields, occasion);
            }
            if !on_host && schema.components[table].is::<DisabledOnServer>() {
                self.effects.disabled.push(replica.local);
            }
        }
    }

    /// Takes away a private table. A wholly private component is removed, and the private fields of
    /// any other go back to their defaults.
    fn conceal(&mut self, replica: Replica, table: TableIndex) -> Result<(), Malformed> {
        let Some(row) = self.replicas.store.row(replica.local, table) else { return Ok(()) };
        if self.replicas.store.tables[table].main == table {
            return self.remove_component(replica, table);
        }
        self.catch_up_with_fields(replica.server, table)?;
        let component = StoredComponent { replica, table, row };
        let occasion = self.occasion(component, Liveness::CatchUp);
        let schema = self.replicas.schema.clone();
        let ty = &schema.components[table];
        for field in ty.all_fields().iter() {
            if let Some(initial) = &ty.fields[field].initial {
                let column = &mut self.replicas.store.tables[table].columns[field];
                let stored = column.set(row, &*initial(), occasion);
                self.queue_hooks(component, field, stored, occasion);
            }
        }
        self.write_to_world(component, ty.all_fields());
        self.replicas.drop_component(replica.local, table);
        Ok(())
    }

    /// Queues the step's removals, each entity's as one bundle.
    pub(super) fn queue_removals(&mut self) {
        self.removals.sort_unstable();
        self.removals.dedup();
        for same_entity in self.removals.chunk_by(|a, b| a.entity == b.entity) {
            let entity = same_entity[0].entity;
            let types =
                same_entity.iter().map(|removal| &self.replicas.schema.components[removal.table]);
            let take = types
                .clone()
                .filter(|ty| ty.resource == Some(entity))
                .find_map(|ty| ty.storage.take);
            let ids: Vec<_> = types.map(|ty| ty.id).collect();
            self.effects.structure.push(move |world: &mut World| {
                if let Some(take) = take {
                    shelve_resource(world, entity, take);
                }
                if let Ok(mut entity) = world.get_entity_mut(entity) {
                    entity.remove_by_ids(&ids);
                }
            });
        }
    }

    /// Removes a component, with its private half, from the received copy and a client's world.
    pub(super) fn remove_component(
        &mut self,
        replica: Replica,
        table: TableIndex,
    ) -> Result<(), Malformed> {
        let entity = replica.local;
        let ty = &self.replicas.schema.components[table];
        if sets_origin(ty) {
            self.reparented.push(entity);
        } else if ty.is::<DisabledOnServer>() {
            self.reused.push(entity);
        }
        self.catch_up_with_fields(replica.server, table)?;
        if let Some(half) = self.replicas.store.tables[table].private_half {
            self.catch_up_with_fields(replica.server, half)?;
            self.replicas.drop_component(entity, half);
        }
        let had_it = self.replicas.drop_component(entity, table);
        let is_main = self.replicas.store.tables[table].main == table;
        let is_predicted = self.replicas.predicts_presence(self.world, entity, table);
        if is_predicted {
            self.replicas.predicted.toggled.remove(&ComponentKey { entity, table });
        }
        if had_it && is_main && !self.replicas.on_host && !is_predicted {
            let ty = &self.replicas.schema.components[table];
            self.removals.push(ComponentKey { entity, table });
            if ty.is::<DisabledOnServer>() {
                self.effects.enabled.push(entity);
            }
            if ty.is::<Owner>() {
                self.effects.new_owners.push(entity);
            }
        }
        Ok(())
    }
}

/// Whether the component decides from where its entity's `Transform` counts.
pub(super) fn sets_origin(ty: &ComponentType) -> bool {
    ty.is::<ChildOf>() || ty.is::<Footing>()
}

/// Removes a resource, and keeps it for when the session ends.
fn shelve_resource(
    world: &mut World,
    entity: Entity,
    take: fn(&mut EntityWorldMut) -> Option<bundle::Part>,
) {
    if let Ok(mut found) = world.get_entity_mut(entity)
        && let Some(resource) = take(&mut found)
        && let Some(client) = Running::<Client>::get_mut(world)
    {
        client.replicas.borrowed.shelve(entity, resource);
    }
}
