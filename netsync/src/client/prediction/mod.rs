//! A remote player's side of prediction.
//!
//! The server's [`confirmations`] name the entities that the player is to predict, which [`grants`]
//! follows. In each frame the player [`replay`]s from the latest confirmation if its [`history`] differs
//! from that, and then runs the new [`steps`] that its [`clock`] has reached. That clock runs ahead by
//! the [`lead`] which gets its [`inputs`] to the server in time, and [`pace`] sets it in each frame.

mod clock;
mod confirmations;
pub(super) mod grants;
mod history;
mod inputs;
mod lead;
mod mistakes;
mod pace;
mod replay;
pub(crate) mod spawns;
mod steps;

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use bevy_ecs::prelude::*;
use bevy_platform::collections::HashSet;

use self::{
    clock::StepClock,
    confirmations::Confirmations,
    grants::Strays,
    history::{Confirmed, State},
    inputs::InputLog,
    lead::Lead,
    mistakes::StrayWrites,
    spawns::Spawn,
};
use super::{Client, replicas::Replicas};
use crate::{
    base::{
        clock::NetClock, index::InputIndex, markers::InScope, running::Running, session::Current,
        time::Tick,
    },
    schema::{hook::FieldKey, input::InputValues},
    wire::confirmation::Handle,
    world::{
        components::LocallyOwned,
        simulation::{
            OnEveryClient, Predicted, PredictedByAll, Step,
            pasts::{Pasts, Rewindable},
            roll_back::Saved,
        },
    },
};

/// Whether a predicted entity takes part in the steps. Unless it is alive, it is disabled.
#[derive(Clone, Copy, PartialEq)]
enum Life {
    Alive,
    /// A step has despawned it, and the server has yet to agree.
    Despawned,
    /// It is a predicted spawn that a replay has yet to spawn again.
    Unborn,
    /// The server doesn't have it. It is kept while the frame of this tick may still bring it.
    Gone(Tick),
}

/// An entity that the player predicts.
struct PredictedEntity {
    /// The server's id, once a confirmation has named the entity.
    server: Option<Entity>,
    handle: Option<Handle>,
    /// This is present if a step of this machine has spawned it.
    spawn: Option<Spawn>,
    /// Its state as that step first spawned it. A bundle doesn't reset the components that it requires.
    birth: Option<State>,
    life: Life,
    /// Whether the server has said that it is despawned.
    has_ended: bool,
    /// Whether the player owns it. If so, it gives these inputs.
    is_owner: bool,
    inputs: Vec<InputLog>,
    /// If not, these are the held values that the server has last used.
    others_inputs: Vec<(InputIndex, InputValues)>,
    /// The server's count of its late inputs, as of the last confirmation.
    late_inputs: u8,
    /// Its count of the changes of which inputs the entity has, likewise.
    input_changes: u8,
    /// Its state after each step, from that of the latest confirmation on.
    history: BTreeMap<u64, State>,
    /// Its state in that confirmation, until the two have been compared.
    confirmed: Option<Confirmed>,
}

impl PredictedEntity {
    fn new(spawn: Option<Spawn>) -> Self {
        Self {
            server: None,
            handle: None,
            spawn,
            birth: None,
            life: Life::Alive,
            has_ended: false,
            is_owner: true,
            inputs: Vec::new(),
            others_inputs: Vec::new(),
            late_inputs: 0,
            input_changes: 0,
            history: BTreeMap::new(),
            confirmed: None,
        }
    }
}

/// What is kept of a step, apart from its entities.
struct StepRecord {
    number: u64,
    /// The time that the player was shown in the frame which first ran it, and the length of that frame.
    view: Option<Duration>,
    frame_time: Duration,
    /// When its inputs were first sent, on the local clock.
    sent_at: Option<Duration>,
    resources: Saved,
}

/// How often one field has been mispredicted.
#[derive(Clone, Copy, Default)]
pub(crate) struct Misses {
    pub(crate) count: u64,
    pub(crate) with_late_input: u64,
}

/// What the profiler shows of a session's predictions.
#[derive(Default)]
pub(crate) struct Totals {
    pub(crate) lead: Duration,
    pub(crate) replays: u64,
    pub(crate) replayed_steps: u64,
    pub(crate) misses: BTreeMap<String, Misses>,
}

pub(crate) struct Prediction {
    confirmations: Confirmations,
    entities: BTreeMap<Entity, PredictedEntity>,
    lead: Lead,
    clock: StepClock,
    /// Whether the client runs steps while it predicts nothing, and whether it did so in the last frame.
    steps_always: bool,
    is_idle: bool,
    /// The latest step that has been run, and the latest whose inputs have been sent.
    last_step: u64,
    last_sent: u64,
    /// The latest steps, oldest first and without gaps.
    steps: VecDeque<StepRecord>,
    /// What the player was shown of the rewindable entities, and the view of the latest step to begin.
    pub(crate) pasts: Pasts,
    pub(crate) view: Option<Duration>,
    rewindable: QueryState<Entity, (With<Rewindable>, With<InScope>, Without<Predicted>)>,
    on_host: QueryState<
        Entity,
        (With<Predicted>, Or<(With<LocallyOwned>, With<PredictedByAll>)>, With<InScope>),
    >,
    strays: Strays,
    /// The entities that the player has just ceased to own, and still predicts.
    disowned: Vec<Entity>,
    /// Only a debug build has this, from its first step on.
    stray_writes: Option<StrayWrites>,
    /// The fields that this frame's replay has changed.
    corrected: HashSet<FieldKey>,
    /// Whether to replay at every confirmation, as a test can ask for.
    pub(crate) forces_replays: bool,
    pub(crate) totals: Option<Totals>,
}

impl Prediction {
    pub(super) fn new(world: &mut World) -> Self {
        Self {
            confirmations: Confirmations::default(),
            entities: BTreeMap::new(),
            lead: Lead::default(),
            clock: StepClock::default(),
            steps_always: world.contains_resource::<OnEveryClient>(),
            is_idle: false,
            last_step: 0,
            last_sent: 0,
            steps: VecDeque::new(),
            pasts: Pasts::default(),
            view: None,
            rewindable: world.query_filtered(),
            on_host: world.query_filtered(),
            strays: Strays::new(world),
            disowned: Vec::new(),
            stray_writes: None,
            corrected: HashSet::default(),
            forces_replays: false,
            totals: None,
        }
    }

    /// Forgets what belonged to a connection that has been lost. The entities stand still until the
    /// next one confirms them.
    pub(super) fn start_over(&mut self) {
        self.confirmations = self.confirmations.started_over();
        self.lead = Lead::default();
        self.clock = StepClock::default();
        for entity in self.entities.values_mut() {
            (entity.handle, entity.confirmed) = (None, None);
            for log in &mut entity.inputs {
                log.drop_presses();
            }
            if let Life::Gone(awaited) = &mut entity.life {
                *awaited = Tick::NEVER;
            }
        }
    }

    /// Whether the server has yet to speak on anything that the player has done.
    #[cfg(feature = "testing")]
    pub(super) fn is_busy(&self, pace: crate::base::clock::GamePace) -> bool {
        let Some(confirmed) = self.confirmations.head.filter(|_| pace.speed > 0.0) else {
            return false;
        };
        self.entities.values().any(|entity| {
            entity.life != Life::Alive
                || entity.server.is_none()
                || entity.inputs.iter().any(|log| log.changed_at > confirmed.step)
        })
    }

    /// Despawns the predicted spawns that are no replicas, for when the session ends.
    pub(super) fn clear_away(self, world: &mut World, replicas: &Replicas) {
        for (entity, predicted) in self.entities {
            if predicted.spawn.is_some() && replicas.ids.server_id(entity).is_none() {
                let _ = world.try_despawn(entity);
            }
        }
        self.strays.give_back(world, &replicas.schema);
    }

    /// Whether steps run whose inputs the server waits for.
    fn is_stepping(&self) -> bool {
        self.clock.game_time.is_some() && !self.is_idle
    }

    /// The earliest step that a replay may have to start from.
    fn base_step(&self, horizon: u64) -> u64 {
        if self.is_idle { self.last_step.saturating_sub(horizon) } else { self.confirmations.step }
    }

    /// Goes on as if this step had just been run, and none before it.
    fn restart_from(&mut self, step: u64) {
        self.last_step = step;
        self.steps.clear();
    }

    fn record(&self, step: u64) -> Option<&StepRecord> {
        self.steps.get(step.checked_sub(self.steps.front()?.number)?.try_into().ok()?)
    }
}

/// Runs this frame's steps on a remote client, and then the hooks of what the player predicts.
pub(crate) fn simulate(world: &mut World) {
    let Some(client) = Running::<Client>::get(world) else { return };
    let current = Current::of(world);
    if client.replicas.on_host {
        if world.resource::<Step>().number() == 0 {
            return;
        }
        Running::<Client>::with(world, Client::follow_hosts_entities);
    } else if client.prediction.confirmations.head.is_some()
        || (client.prediction.steps_always && client.prediction.entities.is_empty())
    {
        steps::run(world, current);
    } else if !client.prediction.entities.is_empty() {
        Running::<Client>::with(world, |client, world| client.collect_inputs(world, true));
    }
    if !current.holds(world)
        || Running::<Client>::get(world).is_none_or(|client| client.replicas.predicted.is_empty())
    {
        return;
    }
    let hooks = Running::<Client>::with(world, |Client { replicas, prediction, .. }, world| {
        replicas.predicted_hooks(world, &std::mem::take(&mut prediction.corrected))
    });
    current.run(world, hooks.unwrap_or_default().into_calls());
}

impl Client {
    /// A host has no history, so its player only gets its hooks early.
    fn follow_hosts_entities(&mut self, world: &mut World) {
        let owned: Vec<_> = self.prediction.on_host.iter(world).collect();
        let tick = Tick(world.resource::<NetClock>().tick());
        self.replicas.predict_on_host(&owned, tick, self.frame.tick);
    }
}
