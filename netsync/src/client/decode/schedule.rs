//! What waits for the interpolated time: timed RPCs and fields, and the spawns and despawns of
//! interpolated entities.

use bevy_ecs::{entity::EntityHashSet, prelude::*};
use bevy_platform::collections::HashMap;

use super::{Decoder, Liveness, timed_fields::DelayedChange};
use crate::{
    base::{
        index::{CallIndex, TableIndex},
        malformed::Malformed,
        time::{Millis, Tick},
    },
    client::{
        replicas::{
            Replica, Replicas,
            departure::{Departure, DepartureCause},
        },
        smoothing::{
            time::FloatMillis,
            timeline::{Playhead, Source},
        },
    },
};

/// Something that is to happen at an interpolated time.
pub(super) enum Action {
    Appear(Replica),
    Change(DelayedChange),
    Call { index: CallIndex, target: Option<Replica>, payload: Vec<u8> },
    Vanish(Replica),
}

impl Action {
    /// The entity that it is about.
    fn subject(&self) -> Option<Replica> {
        match *self {
            Self::Appear(replica) | Self::Vanish(replica) => Some(replica),
            Self::Change(ref change) => Some(change.replica),
            Self::Call { target, .. } => target,
        }
    }
}

/// Whose interpolated time an action waits for.
///
/// The *cause* is an interpolated entity that is despawned in the same frame, as a rocket is with
/// the damage that it does.
#[derive(Clone, Copy)]
pub(super) enum Guide {
    /// That of the entity which it is about, or else the common one.
    Subject,
    CauseOrSubject,
    CauseOrCommon,
    Timeline(Source),
}

/// An action and its time on the server's clock.
struct Planned {
    time: FloatMillis,
    /// The tick of the frame that it came in.
    tick: Tick,
    guide: Guide,
    action: Action,
    is_due: bool,
}

impl Planned {
    fn playhead(&self, replicas: &mut Replicas) -> Playhead {
        let common = replicas.smoothing.timelines.common();
        let (subject, source) = match self.guide {
            Guide::Subject | Guide::CauseOrSubject => (self.action.subject(), common),
            Guide::CauseOrCommon => (None, common),
            Guide::Timeline(source) => (None, source),
        };
        let playback = subject.and_then(|subject| replicas.timeline(subject.local));
        let own = playback.and_then(|playback| replicas.smoothing.playhead(playback));
        own.unwrap_or_else(|| replicas.smoothing.timelines.playhead(source))
    }
}

/// The actions that are waiting.
#[derive(Default)]
pub(crate) struct Schedule {
    /// In the order of their arrival.
    planned: Vec<Planned>,
    /// How many of them are changes of each component, by the server's id.
    changes: HashMap<(Entity, TableIndex), usize>,
}

impl Schedule {
    pub(crate) fn is_empty(&self) -> bool {
        self.planned.is_empty()
    }

    /// The server's ids of the entities that wait for their despawn.
    pub(super) fn vanishing(&self) -> EntityHashSet {
        let mut vanishing = EntityHashSet::default();
        for planned in &self.planned {
            if let Action::Vanish(replica) = planned.action {
                vanishing.insert(replica.server);
            }
        }
        vanishing
    }

    /// Has what came in the frame of `tick` wait for the timeline of its cause.
    pub(super) fn note_cause(&mut self, tick: Tick, cause: Source) {
        for planned in self.planned.iter_mut().rev().take_while(|planned| planned.tick == tick) {
            if matches!(planned.guide, Guide::CauseOrSubject | Guide::CauseOrCommon) {
                planned.guide = Guide::Timeline(cause);
            }
        }
    }

    fn take(&mut self, is_taken: impl Fn(&Planned) -> bool) -> Vec<Action> {
        let taken = self.planned.extract_if(.., |planned| is_taken(planned));
        let actions: Vec<_> = taken.map(|planned| planned.action).collect();
        for action in &actions {
            if let Action::Change(change) = action
                && let key = (change.replica.server, change.table)
                && let Some(count) = self.changes.remove(&key).filter(|&count| count > 1)
            {
                self.changes.insert(key, count - 1);
            }
        }
        actions
    }

    /// Takes out the changes of one component.
    pub(super) fn take_changes(&mut self, server: Entity, table: TableIndex) -> Vec<DelayedChange> {
        if !self.changes.contains_key(&(server, table)) {
            return Vec::new();
        }
        let actions = self.take(|planned| {
            matches!(&planned.action, Action::Change(change) if change.replica.server == server && change.table == table)
        });
        let as_change =
            |action| if let Action::Change(change) = action { Some(change) } else { None };
        actions.into_iter().filter_map(as_change).collect()
    }
}

impl Decoder<'_> {
    pub(super) fn plan(&mut self, time: Millis, guide: Guide, action: Action) {
        if let Action::Change(change) = &action {
            *self.schedule.changes.entry((change.replica.server, change.table)).or_default() += 1;
        }
        let time = self.replicas.smoothing.plausible_time(time);
        self.schedule.planned.push(Planned {
            time,
            tick: self.frame.tick,
            guide,
            action,
            is_due: false,
        });
    }

    /// Carries out what the interpolated time has reached.
    pub(crate) fn play_due(&mut self) -> Result<(), Malformed> {
        // Calls follow state, and so do despawns and later changes. So whatever is due takes with it
        // the earlier changes of its entity, and a call about no entity those of its tick.
        let mut overtaken = EntityHashSet::default();
        let mut tick_of_call = None;
        let has_changes = !self.schedule.changes.is_empty();
        for planned in self.schedule.planned.iter_mut().rev() {
            let playhead = planned.playhead(self.replicas);
            let subject = planned.action.subject().map(|subject| subject.server);
            planned.is_due = match &planned.action {
                Action::Appear(_) => planned.time <= playhead.shown,
                Action::Change(change) => {
                    planned.time <= playhead.seen
                        || overtaken.contains(&change.replica.server)
                        || tick_of_call == Some(planned.tick)
                }
                // The player is to see the entity get there first.
                Action::Call { .. } | Action::Vanish(_) => planned.time <= playhead.seen,
            };
            if planned.is_due && has_changes && !matches!(planned.action, Action::Appear(_)) {
                overtaken.extend(subject);
                if subject.is_none() {
                    tick_of_call = Some(planned.tick);
                }
            }
        }
        for action in self.schedule.take(|planned| planned.is_due) {
            self.carry_out(action)?;
        }
        Ok(())
    }

    /// Plays the RPCs and changes early that are planned for entities which depart in this step, so
    /// that none is lost. Whatever else is planned for those entities is dropped.
    pub(super) fn play_last_calls(&mut self) -> Result<(), Malformed> {
        if self.schedule.is_empty() || self.effects.departures.is_empty() {
            return Ok(());
        }
        let departures = self.effects.departures.iter().map(|departure| departure.server);
        let going: EntityHashSet =
            departures.filter(|&server| !self.replicas.is_current(server)).collect();
        let is_going = |planned: &Planned| {
            planned.action.subject().is_some_and(|subject| going.contains(&subject.server))
        };
        for action in self.schedule.take(is_going) {
            if matches!(action, Action::Change(_) | Action::Call { .. }) {
                self.carry_out(action)?;
            }
        }
        Ok(())
    }

    fn carry_out(&mut self, action: Action) -> Result<(), Malformed> {
        match action {
            Action::Appear(replica) => self.unveil(replica, Liveness::Live),
            Action::Change(change) => self.apply_change(change)?,
            Action::Call { index, target, payload } => self.play_rpc(index, target, &payload),
            Action::Vanish(Replica { server, .. }) => {
                let departure = Departure { server, cause: DepartureCause::Despawned };
                self.effects.departures.push(departure);
            }
        }
        Ok(())
    }
}
