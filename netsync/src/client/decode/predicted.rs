//! Where prediction meets the lanes: a predicted spawn becomes a replica, and a replica that is no
//! longer predicted follows the received copy again.

use bevy_ecs::prelude::*;

use super::{
    Decoder, Liveness,
    structure::Arrival,
    values::{ComponentUpdate, StoredComponent},
};
use crate::{
    base::{index::FieldIndex, malformed::Malformed},
    client::replicas::{
        ComponentKey, Presence, Replica,
        departure::{Departure, DepartureCause},
        insertion::Insertion,
        predicted::Unadopted,
    },
    schema::access::typed,
    wire::frame::ArrivalKind,
    world::simulation::spawning::SpawnKey,
};

impl Decoder<'_> {
    /// Makes a predicted spawn the replica of an entity that has just arrived, if that has its key.
    pub(super) fn match_predicted_spawn(
        &mut self,
        Arrival { server, kind }: Arrival,
    ) -> Result<(), Malformed> {
        let Some((arrived, spawn)) = self.take_spawn_for(server) else { return Ok(()) };
        let store = &self.replicas.store;
        if spawn.tables.iter().any(|&table| store.row(arrived.local, table).is_none()) {
            // The server has spawned something else.
            self.replicas.superseded.push(spawn.entity);
            return Ok(());
        }
        self.replicas.superseded.push(arrived.local);
        let current = self.replicas.current.get(&server.index()).copied();
        self.move_replica(arrived, spawn.entity)?;
        self.unveil(Replica { server, local: spawn.entity }, Liveness::Live);
        if kind == ArrivalKind::Remains {
            self.replicas.current.remove(&server.index());
            self.replicas.current.extend(current.map(|other| (server.index(), other)));
            self.effects.departures.push(Departure { server, cause: DepartureCause::Despawned });
        }
        Ok(())
    }

    fn take_spawn_for(&mut self, server: Entity) -> Option<(Replica, Unadopted)> {
        if self.replicas.predicted.unadopted.is_empty() {
            return None;
        }
        let ids = &self.replicas.ids;
        let arrived = ids
            .received(server)
            .filter(|replica| ids.presence(replica.local) == Presence::Veiled)?;
        let table = self.replicas.schema.built_in::<SpawnKey>();
        let row = self.replicas.store.row(arrived.local, table)?;
        let key = typed::<u32>(self.replicas.store.tables[table].columns[FieldIndex(0)].get(row));
        let spawn = self.replicas.predicted.unadopted.remove(key)?;
        self.world.get_entity(spawn.entity).is_ok().then_some((arrived, spawn))
    }

    /// Shows the server's entity now, as the player is to predict it.
    pub(crate) fn unveil_for_prediction(&mut self, server: Entity) {
        if let Some(replica) = self.replicas.ids.received(server) {
            self.unveil(replica, Liveness::Live);
        }
    }

    /// Has the lanes decide on the private fields of a replica that the player goes on predicting.
    pub(crate) fn stop_predicting_private_fields(&mut self, local: Entity) {
        let Some(server) = self.replicas.ids.server_id(local).filter(|_| self.game_has(local))
        else {
            return;
        };
        let schema = self.replicas.schema.clone();
        for (table, _) in schema.predicted().filter(|(_, ty)| ty.is_private()) {
            let main = self.replicas.store.tables[table].main;
            if self.replicas.store.row(local, main).is_some() {
                self.insertions.push(Insertion { replica: Replica { server, local }, table: main });
            } else if main == table {
                self.removals.push(ComponentKey { entity: local, table });
            }
        }
    }

    /// Has the lanes decide on all of a replica again. What was shown ahead fades into its playback.
    pub(crate) fn stop_predicting(&mut self, local: Entity) {
        self.replicas.stop_predicting(local, &mut self.effects.hooks);
        let Some(server) = self.replicas.ids.server_id(local).filter(|_| self.game_has(local))
        else {
            return;
        };
        let replica = Replica { server, local };
        let schema = self.replicas.schema.clone();
        self.effects.has_new_bases = true;
        for (table, ty) in schema.predicted() {
            let Some(row) = self.replicas.store.row(local, table) else {
                let main = self.replicas.store.tables[table].main;
                if self.replicas.store.row(local, main).is_none() {
                    self.removals.push(ComponentKey { entity: local, table: main });
                } else {
                    self.insertions.push(Insertion { replica, table: main });
                }
                continue;
            };
            let predicted = ty.predicted_on(self.world, local);
            if predicted.is_empty() {
                continue;
            }
            self.insertions.push(Insertion { replica, table });
            if predicted.meets(ty.roles.interpolated) {
                let component = StoredComponent { replica, table, row };
                let shown = self.replicas.smoothing.last_shown(self.world, component.key(), ty);
                self.route(component, &ComponentUpdate { sampled: true, ..Default::default() });
                let columns = &self.replicas.store.tables[table].columns;
                let received = ty.roles.interpolated.iter().map(|field| columns[field].boxed(row));
                if let Some(shown) = shown {
                    self.replicas.smoothing.fade(component.key(), ty, shown, received.collect());
                }
            }
        }
    }
}
