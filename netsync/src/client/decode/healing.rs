//! Repairs replicas from the received copy. Nothing is asked of the server, so a game that keeps
//! damaging its replicas causes no traffic.

use std::time::Duration;

use bevy_ecs::prelude::*;

use super::{Decoder, Liveness, values::StoredComponent};
use crate::{
    base::{
        index::{FieldIndex, TableIndex},
        malformed::Malformed,
    },
    client::{
        Client,
        replicas::{
            ComponentKey, Replica,
            damage::{Delays, Fault, Repair},
            insertion::Insertion,
        },
    },
    schema::field::FieldType,
    wire::mask::Mask,
    world::hierarchy::footing::Unplaced,
};

impl Client {
    /// Lets time pass for the damage to the replicas, and returns the repairs that are due.
    pub(super) fn due_repairs(
        &mut self,
        world: &World,
        stripped: Vec<Entity>,
        elapsed: Duration,
    ) -> Vec<Repair> {
        let Some(damage) = &mut self.damage else { return Vec::new() };
        // During an outage, the server can't confirm a guess.
        let elapsed = if self.connection.is_admitted() { elapsed } else { Duration::ZERO };
        let delays =
            Delays { round_trip: self.clock.round_trip(), tick: self.settings.send_interval };
        let repairs = damage.update(world, &self.replicas, stripped, elapsed, delays);
        if let Some(mistakes) = &mut self.mistakes {
            for repair in repairs.iter().copied().chain(damage.long_lasting()) {
                mistakes.note_repair(&self.schema, repair);
            }
        }
        repairs
    }
}

impl Decoder<'_> {
    pub(super) fn repair_all(&mut self, repairs: &[Repair]) -> Result<(), Malformed> {
        let despawned = repairs.iter().filter(|repair| repair.fault == Fault::Despawned);
        let despawned: Vec<_> =
            despawned.filter_map(|repair| self.replicas.current_replica(repair.entity)).collect();
        for &repair in repairs {
            self.repair(repair)?;
        }
        // They appear only when all have been replaced, so that a parent can come first.
        for Replica { server, .. } in despawned {
            if let Some(replica) = self.replicas.ids.received(server) {
                self.unveil(replica, Liveness::CatchUp);
            }
        }
        Ok(())
    }

    /// Brings the server's entity back at once if the game has despawned its replica.
    pub(super) fn ensure_alive(&mut self, server: Entity) -> Result<(), Malformed> {
        match self.replicas.ids.received(server) {
            Some(Replica { local, .. })
                if !self.replicas.on_host && self.world.get_entity(local).is_err() =>
            {
                self.repair_all(&[Repair { entity: local, fault: Fault::Despawned }])
            }
            _ => Ok(()),
        }
    }

    fn repair(&mut self, Repair { entity, fault }: Repair) -> Result<(), Malformed> {
        let Some(replica) = self.replicas.current_replica(entity) else { return Ok(()) };
        match fault {
            Fault::Despawned => self.respawn(replica)?,
            Fault::Unmarked => self.effects.unmarked.push(entity),
            Fault::Enabled => self.effects.disabled.push(entity),
            Fault::Misplaced => self.world.resource_mut::<Unplaced>().0.push(entity),
            Fault::Disordered(table) => {
                if let Some(relation) = self.replicas.schema.components[table].relation {
                    self.effects
                        .structure
                        .push(move |world: &mut World| (relation.sort)(world, entity));
                }
            }
            Fault::Missing(table) => {
                self.insertions.push(Insertion { replica, table });
                self.effects.new_owners.push(entity);
                self.effects.disabled.push(entity);
            }
            Fault::Extra(table) => self.removals.push(ComponentKey { entity, table }),
            Fault::Field { table, field } => self.restore(replica, table, field),
        }
        Ok(())
    }

    /// Puts a new, veiled entity in place of one that the game has despawned.
    fn respawn(&mut self, despawned: Replica) -> Result<(), Malformed> {
        let Replica { server, local } = despawned;
        if self.replicas.borrowed.contains(local) {
            self.replicas.borrowed.forget(local);
            self.replicas.borrowed.unloaded.insert(server);
        }
        self.match_level_object(server)?;
        if self.replicas.ids.local(server) == Some(local) {
            let empty = self.world.spawn_empty().id();
            self.move_replica(despawned, empty)?;
        }
        Ok(())
    }

    /// Sets a field back without its hooks, which were never told of the game's value.
    fn restore(&mut self, replica: Replica, table: TableIndex, field: FieldIndex) {
        if let Some(row) = self.replicas.store.row(replica.local, table) {
            self.write_to_world(StoredComponent { replica, table, row }, Mask::only(field));
            return;
        }
        let ty = &self.replicas.schema.components[table];
        let FieldType { access, initial: Some(initial), .. } = &ty.fields[field] else { return };
        if !ty.write(self.world, replica.local, |live| access.set(live, &*initial())) {
            self.insertions.push(Insertion { replica, table });
        }
    }
}
