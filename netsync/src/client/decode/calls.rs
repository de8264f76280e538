//! RPCs and answers, and all that waits for the interpolated time.

use bevy_ecs::{entity::EntityHashSet, prelude::*};

use super::Decoder;
use crate::{
    base::{index::CallIndex, limits::Bounds, malformed::Malformed, report, time::Millis},
    client::replicas::{Departure, Replica, Replicas},
    schema::{call_type::Envelope, requests::RequestEnd},
    wire::{frame::AnswerSection, message::RpcSection},
};

pub(super) enum Action {
    Appear,
    Call { index: CallIndex, payload: Vec<u8> },
    Vanish,
}

struct Planned {
    /// In milliseconds of the server's clock.
    time: f64,
    about: Option<Replica>,
    action: Action,
}

/// In order of arrival.
#[derive(Default)]
pub(crate) struct Schedule(Vec<Planned>);

impl Schedule {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn vanishing(&self) -> EntityHashSet {
        let vanishing = self.0.iter().filter(|planned| matches!(planned.action, Action::Vanish));
        vanishing.filter_map(|planned| Some(planned.about?.server)).collect()
    }
}

impl Decoder<'_> {
    pub(super) fn call(&mut self, rpc: RpcSection) -> Result<(), Malformed> {
        let RpcSection { index, target, time, payload } = rpc;
        let rpc = self.replicas.schema.rpcs.get(index);
        rpc.filter(|rpc| rpc.options.on.is_some() == target.is_some())
            .ok_or(Malformed::new("an unknown RPC"))?;
        let is_fresh =
            |&target: &Entity| self.replicas.is_current(target) || self.departing.contains(&target);
        let about = target.filter(is_fresh).and_then(|target| self.replicas.ids.received(target));
        // Its target may have gone while it waited.
        if target.is_some() && about.is_none() {
            return Ok(());
        }
        match time.filter(|_| self.is_delayed(about)) {
            Some(time) => self.plan(time, about, Action::Call { index, payload: payload.into() }),
            None => self.play(index, about, payload),
        }
        Ok(())
    }

    /// What a machine moves itself it shows at once: a host the server's, an owner its own.
    fn is_delayed(&self, about: Option<Replica>) -> bool {
        let Replicas { owner_writes, store, schema, on_host, .. } = &*self.replicas;
        let moves_it = |entity| {
            store.rows(entity).any(|(table, _)| {
                schema.components[table].roles.owner_moves_it() && owner_writes.holds(entity, table)
            })
        };
        let entity = about.map(|about| about.local);
        entity.is_some_and(|entity| self.replicas.timeline(entity).is_some())
            || !on_host && !entity.is_some_and(moves_it)
    }

    pub(super) fn plan(&mut self, time: Millis, about: Option<Replica>, action: Action) {
        self.schedule.0.push(Planned {
            time: self.replicas.smoothing.believe(time),
            about,
            action,
        });
    }

    /// Carries out what the interpolated time has reached.
    pub(crate) fn play_due(&mut self) {
        let common = self.replicas.smoothing.timelines.common();
        let is_due = |planned: &mut Planned| {
            let source = planned.about.and_then(|about| self.replicas.timeline(about.local));
            let (shown, seen) = self.replicas.smoothing.timelines.times(source.unwrap_or(common));
            // The player is to see the entity get there first.
            planned.time <= if matches!(planned.action, Action::Appear) { shown } else { seen }
        };
        let due: Vec<_> = self.schedule.0.extract_if(.., is_due).collect();
        due.into_iter().for_each(|planned| self.carry_out(planned));
    }

    /// An entity that goes before its time takes nothing with it that was planned for it.
    pub(super) fn play_last_calls(&mut self) {
        if self.schedule.is_empty() || self.effects.departures.is_empty() {
            return;
        }
        let going = self.effects.departures.iter().map(|&(server, _)| server);
        let going: EntityHashSet =
            going.filter(|&server| !self.replicas.is_current(server)).collect();
        let is_going = |planned: &mut Planned| {
            planned.about.is_some_and(|about| going.contains(&about.server))
        };
        let last: Vec<_> = self.schedule.0.extract_if(.., is_going).collect();
        for planned in
            last.into_iter().filter(|planned| matches!(planned.action, Action::Call { .. }))
        {
            self.carry_out(planned);
        }
    }

    fn carry_out(&mut self, Planned { about, action, .. }: Planned) {
        match (action, about) {
            (Action::Call { index, payload }, _) => self.play(index, about, &payload),
            (Action::Appear, Some(replica)) => self.unveil(replica, true),
            (Action::Vanish, Some(replica)) => {
                self.effects.departures.push((replica.server, Departure::Despawned))
            }
            (_, None) => {}
        }
    }

    fn play(&mut self, index: CallIndex, about: Option<Replica>, payload: &[u8]) {
        let schema = self.replicas.schema.clone();
        let (rpc, target) = (&schema.rpcs[index], about.map(|about| about.local));
        let Some(handler) = &rpc.handler else { return };
        about.into_iter().for_each(|about| self.unveil(about, true));
        let envelope = Envelope { sender: None, target, ticket: None, bounds: Bounds::WIDEST };
        match self.naming(|_, map| handler(payload, map, envelope)) {
            Ok(run) => self.effects.calls.push((run, false)),
            Err(error) => {
                let name = &rpc.identity.name;
                report::error(self.world, name, format_args!("can't read `{name}`: {error}"));
            }
        }
    }

    pub(super) fn answer(&mut self, answer: AnswerSection) {
        let AnswerSection { request, outcome, payload } = answer;
        let ending = self.naming(|pending, map| {
            pending.end(request, RequestEnd::Answered(outcome, payload, map))
        });
        self.effects.calls.extend(ending.map(|ending| (ending, true)));
    }

    /// Decodes a call. What it names appears now if it hasn't yet, since calls follow state.
    fn naming<R>(
        &mut self,
        decode: impl FnOnce(&mut super::Pending, &mut dyn FnMut(Entity) -> Option<Entity>) -> R,
    ) -> R {
        let (Replicas { ids, on_host, .. }, mut named) = (&mut *self.replicas, Vec::new());
        let result = decode(self.pending, &mut |server| {
            let local = ids.resolve(self.world, server, *on_host);
            named.push(Replica { server, local });
            Some(local)
        });
        for replica in named {
            self.replicas.references.loose.push(replica.local);
            self.unveil(replica, true);
        }
        result
    }
}
