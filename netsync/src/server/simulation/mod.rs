//! The server's side of prediction. It runs each step of `Simulate` once, when its game time says so.
//!
//! - Each remote client that predicts has a [`predictor`], which sends it the [`states`] of its entities.
//! - Its [`inputs`] wait in [`streams`] for their steps, and its [`views`] tell what it saw in each.
//! - [`seats`] gives each input its value for a step, whoever it comes from.
//! - [`rewinding`] keeps the past that clients have been sent.

pub(crate) mod inputs;
pub(crate) mod predictor;
mod rewinding;
mod seats;
mod states;
mod streams;
mod views;

use std::{collections::VecDeque, time::Duration};

use bevy_ecs::prelude::*;
use bevy_time::{Time, Virtual};

use self::{rewinding::Rewinding, seats::Seats, states::SharedStates};
use super::{Server, motion::bases};
use crate::{
    base::{markers::Networked, running::Running, session::Current, time::Tick},
    world::{
        components::OwnedBy,
        sight::rooms::InRoom,
        simulation::{
            self, Predicted, PredictedByAll, StepRun,
            spawning::{self, SpawnKey, Tally},
        },
        steps::Moment,
    },
};

/// All that a server keeps for its steps, apart from what belongs to one connection.
pub(crate) struct Simulation {
    last_step: u64,
    seats: Seats,
    pub(crate) rewinding: Rewinding,
    /// Finds the entities that their owners are to predict.
    owned: QueryState<(Entity, &'static OwnedBy), (With<Predicted>, With<Networked>)>,
    /// Finds those that the other players are to predict too.
    by_all: QueryState<Entity, (With<PredictedByAll>, With<Predicted>, With<Networked>)>,
    shared: SharedStates,
    /// The ticks within the limit of a rewind, and the time of each.
    ticks: VecDeque<(Tick, Duration)>,
    scratch: Vec<u8>,
}

/// Runs the steps that are due.
pub(crate) fn run(world: &mut World) {
    let Some(server) = Running::<Server>::get(world) else { return };
    if server.simulation.is_none()
        && server.schema.inputs.is_empty()
        && !simulation::has_systems(world)
    {
        return;
    }
    let (clock, interval) = (server.clock, server.settings.step);
    let game = *world.resource::<Time<Virtual>>();
    let speed = game.effective_speed_f64();
    let last_due = interval.last_due(clock.game_time);
    let current = Current::of(world);
    let first = Running::<Server>::with(world, |server, world| {
        let simulation = server.simulation.get_or_insert_with(|| {
            Box::new(Simulation {
                last_step: interval.last_due(clock.game_time.saturating_sub(game.delta())),
                seats: Seats::new(world, &server.schema),
                rewinding: Rewinding::new(world),
                owned: world.query_filtered(),
                by_all: world.query_filtered(),
                shared: SharedStates::default(),
                ticks: VecDeque::new(),
                scratch: Vec::new(),
            })
        });
        simulation.seats.collect(world, &server.schema, speed == 0.0);
        simulation.last_step + 1
    });
    let Some(first) = first else { return };
    simulation::set_fraction(world, interval.fraction_after(last_due, clock.game_time));
    for number in first..=last_due {
        let overstep = clock.game_time - interval.time_of(number);
        let moment = Moment::of_step(clock.now, overstep, interval.0, speed);
        Running::<Server>::with(world, |server, world| {
            server.begin_step(world, number, moment, number == first);
        });
        let moved = |_: &World| Vec::new();
        StepRun {
            number,
            is_replay: false,
            replays_from: number,
            interval,
            moment,
            moved,
            place: bases::place,
        }
        .run(world);
        if !current.holds(world) {
            return;
        }
        Running::<Server>::with(world, |Server { simulation, schema, .. }, world| {
            if let Some(simulation) = simulation {
                simulation.seats.end_step(world, schema, number == last_due);
            }
        });
    }
}

impl Server {
    fn begin_step(&mut self, world: &mut World, number: u64, moment: Moment, is_first: bool) {
        let Some(simulation) = &mut self.simulation else { return };
        simulation.last_step = number;
        let patience = self.settings.step.patience(self.clock.game_pace.speed);
        let turn = seats::Turn { number, patience, is_first };
        simulation.seats.begin_step(world, &self.schema, &mut self.peers, turn);
        simulation.rewinding.keep_present(world, &self.schema);
        simulation.rewinding.follow_carriers(world);
        if !simulation.rewinding.pasts.is_empty() {
            for peer in self.peers.iter_mut() {
                if let Some(predictor) = &mut peer.predictor {
                    predictor.views.advance(number, moment, self.settings.limits.rewind);
                    predictor.views.follow_delay(peer.delays.interpolation, moment);
                }
            }
        }
    }

    /// Ends a tick: keeps its samples for rewinding, and sends the confirmations.
    pub(super) fn publish_steps(&mut self, world: &World) {
        let Some(simulation) = &mut self.simulation else { return };
        let (tick, now) = (self.clock.tick, self.clock.now);
        let keep_from = now.saturating_sub(self.settings.limits.rewind + LONGEST_FRAME);
        simulation.ticks.push_back((tick, now));
        while simulation.ticks.pop_front_if(|&mut (_, time)| time < keep_from).is_some() {}
        simulation.rewinding.keep_published(
            world,
            &self.schema,
            &mut self.published,
            now,
            keep_from,
        );
        simulation.rewinding.keep_audiences(world, &self.groups, now, keep_from);

        for (entity, &OwnedBy(owner)) in simulation.owned.iter(world) {
            if let Some(peer) = self.peers.get_mut(owner)
                && !self.endpoint.is_in_process(peer.link)
                && peer.frames.sees(&self.groups, entity)
            {
                let predictor = peer.predictor.get_or_insert_default();
                predictor.keep(world, &self.schema, entity, tick, &mut simulation.scratch);
            }
        }
        for entity in simulation.by_all.iter(world) {
            let found = world.entity(entity);
            let has_changed =
                simulation.shared.take(world, &self.schema, found, tick, &mut simulation.scratch);
            for peer in self.peers.iter_mut() {
                if found.get() != Some(&OwnedBy(peer.client))
                    && !self.endpoint.is_in_process(peer.link)
                    && peer.frames.sees(&self.groups, entity)
                    // It would acknowledge no ending, and those would pile up.
                    && !self.endpoint.link(peer.link).is_some_and(|link| link.is_peer_hidden)
                {
                    peer.predictor.get_or_insert_default().keep_shared(entity, tick, has_changed);
                }
            }
        }
        simulation.shared.drop_untaken(tick);
        for peer in self.peers.iter_mut() {
            if let Some(predictor) = &mut peer.predictor
                && let Some(link) = self.endpoint.link(peer.link)
            {
                predictor.end_unkept(world, tick, peer.frames.last_frame.tick);
                let latest = (tick, simulation.last_step);
                predictor.send(link, &simulation.shared, latest, &mut simulation.scratch);
            }
        }
    }
}

/// A step may be due this long before the frame that runs it, which is Bevy's default limit.
const LONGEST_FRAME: Duration = Duration::from_millis(250);

/// Spawns what `spawner` has asked for, with its owner and in its room.
pub(crate) fn spawn(world: &mut World, spawner: Entity, bundle: impl Bundle) {
    let Ok(found) = world.get_entity(spawner) else {
        return spawning::report_despawned(world, spawner);
    };
    let (owner, room) = (found.get::<OwnedBy>().copied(), found.get::<InRoom>().copied());
    let counts = spawning::count_spawn(world, spawner);
    // An observer of the game's own components is to find the owner and the room in place.
    let mut entity = world.spawn(Tally(counts));
    if let Some(room) = room {
        entity.insert(room);
    }
    if let Some(owner) = owner.filter(|_| !entity.is_despawned()) {
        entity.insert((owner, SpawnKey(counts.key)));
    }
    if !entity.is_despawned() {
        entity.insert(bundle);
    }
    if !entity.is_despawned() {
        entity.insert_if_new((Networked, Predicted));
    }
}
