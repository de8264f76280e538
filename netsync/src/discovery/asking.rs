//! Runs the game's [`ServerQuery`]s.

use std::collections::BTreeMap;

use bevy_ecs::{entity::EntityHashMap, prelude::*, system::SystemParam};
use bevy_time::{Real, Time};

use super::info::{NoAnswer, ServerInfo, ServerQuery};
use crate::{
    base::{reason::DisconnectReason, settings::Settings},
    schema::Registry,
    transport::{
        failure,
        udp::prober::{Place, ProbeId, Prober},
    },
    wire::status::{Status, build_of},
};

/// Turns a prober's answers into what the game sees.
#[derive(SystemParam)]
pub(super) struct AnswerReader<'w, 's> {
    pub(super) time: Res<'w, Time<Real>>,
    settings: Res<'w, Settings>,
    registry: Res<'w, Registry>,
    /// This is slow to work out, and the same for as long as the app runs.
    own_build: Local<'s, Option<u64>>,
}

impl AnswerReader<'_, '_> {
    pub(super) fn poll(
        &mut self,
        prober: &mut Prober,
    ) -> Vec<(ProbeId, Result<ServerInfo, DisconnectReason>)> {
        let mut news = Vec::new();
        for (id, answer) in prober.poll(self.time.delta()) {
            let info = answer.and_then(|answer| {
                let work_out = || build_of(&self.settings.version, self.registry.0.fingerprint());
                let own_build = *self.own_build.get_or_insert_with(work_out);
                let status = Status::read(&answer.status)?;
                Ok(ServerInfo::new(&status, answer.from, answer.round_trip, own_build))
            });
            news.push((id, info));
        }
        news
    }
}

#[derive(Default)]
pub(super) struct Asking {
    prober: Prober,
    probes: EntityHashMap<ProbeId>,
    entities: BTreeMap<ProbeId, Entity>,
}

impl Asking {
    fn stop(&mut self, entity: Entity) {
        if let Some(id) = self.probes.remove(&entity) {
            self.prober.remove(id);
            self.entities.remove(&id);
        }
    }
}

pub(super) fn ask(
    queries: Query<(Entity, Ref<ServerQuery>)>,
    mut asking: Local<Asking>,
    mut answers: AnswerReader,
    mut commands: Commands,
) {
    let ended: Vec<_> =
        asking.probes.keys().filter(|&&entity| !queries.contains(entity)).copied().collect();
    for entity in ended {
        asking.stop(entity);
    }
    for (entity, query) in &queries {
        let address = &query.0.0;
        // An entity that was disabled for a while has no probe, and its query has not changed.
        let is_new = address.as_url().is_none() && !asking.probes.contains_key(&entity);
        if !query.is_changed() && !is_new {
            continue;
        }
        asking.stop(entity);
        commands.entity(entity).try_remove::<(ServerInfo, NoAnswer)>();
        if address.as_url().is_some() {
            let reason = failure("a server can be asked only over UDP, at its host:port");
            commands.entity(entity).try_insert(NoAnswer { reason });
        } else {
            let id = asking.prober.add(Place::Named(address.as_dialled()));
            asking.probes.insert(entity, id);
            asking.entities.insert(id, entity);
        }
    }
    for (id, info) in answers.poll(&mut asking.prober) {
        let Some(&entity) = asking.entities.get(&id) else { continue };
        let mut entity = commands.entity(entity);
        match info {
            Ok(info) => entity.try_remove::<NoAnswer>().try_insert(info),
            Err(reason) => entity.try_remove::<ServerInfo>().try_insert(NoAnswer { reason }),
        };
    }
}
