//! Reads what the server sent into the received copy, and lists what the game is to see of it.
//!
//! The work is done in *steps*. In each, a [`Decoder`] reads a frame or some motion, while no game
//! code may run. It collects [`Effects`], which [`apply`] then shows to the game together.

mod adoption;
pub(crate) mod apply;
mod calls;
mod delivery;
mod healing;
mod motion;
mod predicted;
mod schedule;
mod structure;
mod timed_fields;
mod values;

use std::collections::BTreeSet;

use bevy_ecs::{entity::EntityHashSet, prelude::*, world::CommandQueue};

pub(super) use self::schedule::Schedule;
use self::structure::Arrival;
use super::{
    Client,
    connection::{game_clock::GameClock, pending::PendingRequests},
    replicas::{
        ComponentKey, Presence, Replicas,
        departure::{Departure, DepartureCause},
        insertion::Insertion,
    },
    smoothing::timeline::Source,
};
use crate::{
    base::{clock::GamePace, index::TableIndex, malformed::Malformed, session::Deferred},
    link::lane::Lane,
    schema::{
        hook::{FieldKey, HookQueue, Occasion},
        nested::NestedChanges,
    },
    wire::{
        frame::{ArrivalKind, Entry, Notice, RoomNotice, RoomStage, SectionReader, Stamp},
        mask::Mask,
    },
    world::{hierarchy::footing::Unplaced, lifecycle::JoinProgress},
};

/// What a hook is told about a change, through `FieldChange::is_live`.
#[derive(Clone, Copy, PartialEq)]
enum Liveness {
    /// It has just happened.
    Live,
    /// The player is catching up on what was already there.
    CatchUp,
}

impl Liveness {
    fn occasion(self, entity: Entity) -> Occasion {
        Occasion { entity, live: self == Self::Live, correction: false }
    }
}

/// Game code that a call from the server has to run.
enum ReceivedCall {
    /// The handler of an RPC, which is dropped if the session ends first.
    Rpc(Deferred),
    /// The ending of a request, which runs even then.
    Answer(Deferred),
}

/// A `LoadRoom` or `RoomReady` that is to be triggered.
struct RoomEvent {
    stage: RoomStage,
    /// The local entity.
    room: Entity,
}

/// What one step does to the game, in the order in which it is to happen.
#[derive(Default)]
struct Effects {
    /// The local entities that may have to be enabled.
    enabled: Vec<Entity>,
    /// The removals and insertions of components.
    structure: CommandQueue,
    /// The local entities that come into scope, each after its parent.
    entered: Vec<Entity>,
    /// Those that are in scope, and whose markers the game has removed.
    unmarked: Vec<Entity>,
    /// The local entities whose `Owner` has changed or gone.
    new_owners: Vec<Entity>,
    /// Whether a pose has been written that may not count from its entity's parent.
    has_new_bases: bool,
    hooks: HookQueue,
    /// Whether a snapshot has been completed.
    caught_up: bool,
    calls: Vec<ReceivedCall>,
    /// The local entities that may have to be disabled.
    disabled: Vec<Entity>,
    /// An entity that has arrived again by the end of the step stays.
    departures: Vec<Departure>,
    rooms: Vec<RoomEvent>,
}

/// The state of one step. Its methods are spread over the files of this folder, by subject.
pub(super) struct Decoder<'a> {
    replicas: &'a mut Replicas,
    schedule: &'a mut Schedule,
    pending: &'a mut PendingRequests,
    /// Counts the reliable RPCs and answers.
    calls_received: &'a mut u64,
    world: &'a mut World,
    /// The stamp of the latest frame.
    frame: Stamp,
    effects: Effects,
    /// The local entities in the value that was read last.
    named: Vec<Entity>,
    /// The server's ids of the entities that this frame takes away, now or at their interpolated
    /// time. The frame's RPCs still reach them.
    departing: EntityHashSet,
    /// The entities that are to be matched and unveiled once the frame's state has been read.
    arrivals: Vec<Arrival>,
    /// The private tables that go unless the frame has them again, by the server's id.
    concealed: BTreeSet<ComponentKey>,
    /// These are made at the end, when both halves of a type are known.
    insertions: Vec<Insertion>,
    /// The main tables of the components that are to be removed, together for each entity.
    removals: Vec<ComponentKey>,
    nested: NestedChanges,
    /// The local entities whose parent has changed, and those that have been enabled. Neither is
    /// delayed, so a teleport that goes with it is not either.
    reparented: Vec<Entity>,
    reused: Vec<Entity>,
    /// The slowest source that can be shared among those of the entities which this frame despawns.
    cause: Option<Source>,
    game_clock: &'a mut GameClock,
    /// Whether the frame has reached its part of a snapshot.
    in_snapshot: bool,
}

impl<'a> Decoder<'a> {
    fn new(client: &'a mut Client, world: &'a mut World) -> Self {
        Self {
            replicas: &mut client.replicas,
            schedule: &mut client.schedule,
            pending: &mut client.pending,
            calls_received: &mut client.connection.calls_received,
            world,
            frame: client.frame,
            effects: Effects::default(),
            named: Vec::new(),
            departing: EntityHashSet::default(),
            arrivals: Vec::new(),
            concealed: BTreeSet::new(),
            insertions: Vec::new(),
            removals: Vec::new(),
            nested: NestedChanges::default(),
            reparented: Vec::new(),
            reused: Vec::new(),
            cause: None,
            game_clock: &mut client.game_clock,
            in_snapshot: false,
        }
    }

    /// Reads the sections of a frame, or the one section of an unreliable RPC.
    fn read_sections(&mut self, bytes: &[u8], lane: Lane) -> Result<(), Malformed> {
        let mut sections = SectionReader::new(bytes);
        while let Some(entry) = sections.next_entry()? {
            match entry {
                Entry::Removal { entity, table } => {
                    self.check_table(table)?;
                    if let Some(&replica) = self.replicas.current.get(&entity) {
                        self.remove_component(replica, table)?;
                    }
                }
                Entry::Component { entity, table, part, is_revealed } => {
                    self.check_table(table)?;
                    let Some(&replica) = self.replicas.current.get(&entity) else {
                        // The snapshot has yet to bring this entity.
                        self.skip_component(table, part, sections.values())?;
                        continue;
                    };
                    let was_hidden =
                        is_revealed && self.replicas.store.row(replica.local, table).is_none();
                    let liveness = if was_hidden { Liveness::CatchUp } else { Liveness::Live };
                    self.read_component(replica, table, part, liveness, sections.values())?;
                }
                Entry::Conceal(entity) => self.note_concealment(entity),
                Entry::Despawn(entity) => self.note_departure(entity, DepartureCause::Despawned),
                Entry::Leave(entity) => self.note_departure(entity, DepartureCause::Hidden),
                Entry::Arrival { entity, kind } => {
                    let (tables, values) = sections.arrival_values();
                    let arrival = Arrival { server: entity, kind };
                    if kind == ArrivalKind::Remains {
                        self.read_remains(arrival, tables, values)?;
                    } else {
                        self.read_arrival(arrival, tables, values)?;
                    }
                }
                Entry::Notice(notice) => {
                    if lane == Lane::Reliable
                        && matches!(notice, Notice::Rpc(_) | Notice::Answer(_))
                    {
                        *self.calls_received += 1;
                    }
                    self.handle_notice(notice)?;
                }
            }
        }
        if let Some(cause) = self.cause.take() {
            self.schedule.note_cause(self.frame.tick, cause);
        }
        self.complete_state()
    }

    fn handle_notice(&mut self, notice: Notice) -> Result<(), Malformed> {
        // Calls and notices about rooms follow the state that was sent before them.
        if matches!(notice, Notice::Rpc(_) | Notice::Answer(_) | Notice::Room(_)) {
            self.complete_state()?;
        }
        match notice {
            Notice::Rpc(rpc) => self.handle_rpc(rpc)?,
            Notice::Answer(answer) => self.handle_answer(answer),
            Notice::Reset => {
                self.replicas.current.clear();
                self.replicas.has_stale = true;
                self.game_clock.pace = GamePace::REAL;
                *self.progress() = JoinProgress::default();
            }
            Notice::Remaining(remaining) => {
                let progress = self.progress();
                let received = if progress.complete { 0 } else { progress.received };
                *progress = JoinProgress { received, remaining, complete: false };
                self.in_snapshot = true;
            }
            Notice::CaughtUp => {
                let progress = self.progress();
                progress.remaining = 0;
                progress.complete = true;
                self.effects.caught_up = true;
            }
            Notice::Room(notice) => self.handle_room(notice),
            Notice::GamePace(pace) => {
                self.game_clock.set_pace(pace, &mut self.world.resource_mut())
            }
        }
        Ok(())
    }

    fn handle_room(&mut self, notice: RoomNotice) {
        let Some(room) = self.replicas.ids.received(notice.room) else { return };
        self.unveil(room, Liveness::CatchUp);
        let is_repeated = self.replicas.announced.insert(room.local, notice) == Some(notice);
        if is_repeated {
            // The server repeats a notice after a resume if it has not heard the answer.
            if notice.stage == RoomStage::Load && !self.replicas.loading.contains_key(&room.local) {
                self.replicas.loaded_already.push(notice.join);
            }
            return;
        }
        match notice.stage {
            RoomStage::Load => self.replicas.loading.insert(room.local, notice.join),
            RoomStage::Ready => self.replicas.loading.remove(&room.local),
        };
        self.effects.rooms.push(RoomEvent { stage: notice.stage, room: room.local });
    }

    /// Does what the departures of a step call for.
    fn complete_departures(&mut self) -> Result<(), Malformed> {
        if self.effects.caught_up && self.replicas.has_stale {
            self.drop_stale();
        }
        self.play_last_calls()
    }

    /// Ends a step that went well.
    fn finish(mut self) -> Effects {
        let insertions = std::mem::take(&mut self.insertions);
        self.queue_removals();
        let arrivals = if self.replicas.on_host { &[][..] } else { &self.effects.entered };
        self.replicas.queue_insertions(arrivals, insertions, &mut self.effects.structure);
        self.queue_referrer_hooks();
        self.nested.call(&self.replicas.schema, &mut self.replicas.store, &mut self.effects.hooks);
        self.effects
    }

    /// Takes away the entities that a complete snapshot has not brought again.
    fn drop_stale(&mut self) {
        self.replicas.has_stale = false;
        // An entity that waits for its time to vanish is not stale.
        let vanishing = self.schedule.vanishing();
        for server in self.replicas.ids.all_received() {
            if !self.replicas.is_current(server) && !vanishing.contains(&server) {
                self.effects.departures.push(Departure { server, cause: DepartureCause::Hidden });
            }
        }
    }

    /// Queues the hooks of the fields that refer to an entity which has just come into scope.
    fn queue_referrer_hooks(&mut self) {
        let Replicas { schema, store, ids, references, .. } = &*self.replicas;
        for &target in &self.effects.entered {
            for FieldKey { entity, table, field } in references.referrers(target) {
                if let Some(row) = store.row(entity, table)
                    && let Some(server) = ids.server_id(entity)
                    && ids.presence(entity) == Presence::InScope
                    && !self.replicas.withholds_hooks(FieldKey { entity, table, field })
                {
                    if !self.replicas.on_host && schema.components[table].is::<ChildOf>() {
                        // The child may have been on a stand-in until now.
                        self.world.resource_mut::<Unplaced>().0.push(entity);
                    }
                    let occasion = Liveness::CatchUp.occasion(entity);
                    let call = store.tables[table].columns[field].announce(row, false, occasion);
                    self.effects.hooks.push_unless_called(server, call);
                    self.nested.note(schema, store, server, table, Mask::only(field), occasion);
                }
            }
        }
    }

    /// Ends a step after an error. Only the answered requests are still owed their ending.
    fn abandon(self) -> Effects {
        let mut calls = self.effects.calls;
        calls.retain(|call| matches!(call, ReceivedCall::Answer(_)));
        Effects { calls, ..Effects::default() }
    }

    fn progress(&mut self) -> &mut JoinProgress {
        self.world.resource_mut::<JoinProgress>().into_inner()
    }

    /// A table that the server names must pass this check before it is used as an index.
    fn check_table(&self, table: TableIndex) -> Result<(), Malformed> {
        match self.replicas.store.tables.get(table) {
            Some(_) => Ok(()),
            None => Err(Malformed::new("an unknown component")),
        }
    }
}
