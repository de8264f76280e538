//! What waits for the interpolated time: timed RPCs, and the spawns and despawns of interpolated
//! entities.

use bevy_ecs::entity::EntityHashSet;

use super::{Decoder, Liveness};
use crate::{
    base::{index::CallIndex, time::Millis},
    client::{
        replicas::{
            Replica,
            departure::{Departure, DepartureCause},
        },
        smoothing::time::FloatMillis,
    },
};

/// Something that is to happen at an interpolated time.
pub(super) enum Action {
    Appear(Replica),
    Call { index: CallIndex, target: Option<Replica>, payload: Vec<u8> },
    Vanish(Replica),
}

impl Action {
    /// The entity on whose timeline it happens.
    fn subject(&self) -> Option<Replica> {
        match *self {
            Self::Appear(replica) | Self::Vanish(replica) => Some(replica),
            Self::Call { target, .. } => target,
        }
    }
}

/// An action and its time on the server's clock.
struct Planned {
    time: FloatMillis,
    action: Action,
}

/// The actions that are waiting, in the order of their arrival.
#[derive(Default)]
pub(crate) struct Schedule(Vec<Planned>);

impl Schedule {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The server's ids of the entities that wait for their despawn.
    pub(super) fn vanishing(&self) -> EntityHashSet {
        let mut vanishing = EntityHashSet::default();
        for planned in &self.0 {
            if let Action::Vanish(replica) = planned.action {
                vanishing.insert(replica.server);
            }
        }
        vanishing
    }
}

impl Decoder<'_> {
    pub(super) fn plan(&mut self, time: Millis, action: Action) {
        let time = self.replicas.smoothing.plausible_time(time);
        self.schedule.0.push(Planned { time, action });
    }

    /// Carries out what the interpolated time has reached.
    pub(crate) fn play_due(&mut self) {
        let common = self.replicas.smoothing.timelines.common();
        let is_due = |planned: &mut Planned| {
            let subject = planned.action.subject();
            let source = subject.and_then(|subject| self.replicas.timeline(subject.local));
            let playhead = self.replicas.smoothing.timelines.playhead(source.unwrap_or(common));
            match planned.action {
                Action::Appear(_) => planned.time <= playhead.shown,
                // The player is to see the entity get there first.
                Action::Call { .. } | Action::Vanish(_) => planned.time <= playhead.seen,
            }
        };
        let due: Vec<_> = self.schedule.0.extract_if(.., is_due).collect();
        for planned in due {
            self.carry_out(planned.action);
        }
    }

    /// Plays the RPCs early that are planned for entities which depart in this step, so that none
    /// is lost. Whatever else is planned for those entities is dropped.
    pub(super) fn play_last_calls(&mut self) {
        if self.schedule.is_empty() || self.effects.departures.is_empty() {
            return;
        }
        let departures = self.effects.departures.iter().map(|departure| departure.server);
        let going: EntityHashSet =
            departures.filter(|&server| !self.replicas.is_current(server)).collect();
        let is_going = |planned: &mut Planned| {
            planned.action.subject().is_some_and(|subject| going.contains(&subject.server))
        };
        let last: Vec<_> = self.schedule.0.extract_if(.., is_going).collect();
        for planned in last {
            if matches!(planned.action, Action::Call { .. }) {
                self.carry_out(planned.action);
            }
        }
    }

    fn carry_out(&mut self, action: Action) {
        match action {
            Action::Appear(replica) => self.unveil(replica, Liveness::Live),
            Action::Call { index, target, payload } => self.play_rpc(index, target, &payload),
            Action::Vanish(Replica { server, .. }) => {
                let departure = Departure { server, cause: DepartureCause::Despawned };
                self.effects.departures.push(departure);
            }
        }
    }
}
