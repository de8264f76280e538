//! Gives each input its value for a step. A *seat* is one input of one entity.

use bevy_ecs::prelude::*;
use bevy_platform::collections::HashMap;
use typed_index_collections::TiVec;

use crate::{
    base::index::InputIndex,
    schema::{Schema, input::InputType},
    server::connections::peers::Peers,
    world::{
        components::{LocallyOwned, OwnedBy},
        simulation::latch::Latch,
    },
};

/// Who gives an input.
#[derive(Clone, Copy, PartialEq)]
enum Driver {
    /// The entity has no owner, so the server's game does.
    Bot,
    HostPlayer,
    Remote(Entity),
}

struct Seat {
    driver: Driver,
    latch: Latch,
    /// Whether the latest look has found it.
    is_there: bool,
}

/// The step that is about to run.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    pub(super) number: u64,
    /// For how many steps an input outlasts its client's last word.
    pub(super) patience: u64,
    /// Whether it is the first of its frame.
    pub(super) is_first: bool,
}

pub(super) struct Seats {
    /// For each input, what finds the entities that have it.
    holders: TiVec<InputIndex, QueryState<Entity>>,
    seats: HashMap<(Entity, InputIndex), Seat>,
    found: Vec<Entity>,
}

impl Seats {
    pub(super) fn new(world: &mut World, schema: &Schema) -> Self {
        let holders = schema
            .inputs
            .iter()
            .map(|ty| QueryBuilder::<Entity>::new(world).with_id(ty.id).build());
        Self { holders: holders.collect(), seats: HashMap::new(), found: Vec::new() }
    }

    /// Finds who gives each input in this frame, and takes what this machine's game has written.
    pub(super) fn collect(&mut self, world: &mut World, schema: &Schema, is_paused: bool) {
        for (input, ty) in schema.inputs.iter_enumerated() {
            self.found.extend(self.holders[input].iter(world));
            for entity in self.found.drain(..) {
                let driver = match world.get::<OwnedBy>(entity) {
                    None => Driver::Bot,
                    Some(_) if world.get::<LocallyOwned>(entity).is_some() => Driver::HostPlayer,
                    Some(&OwnedBy(owner)) => Driver::Remote(owner),
                };
                let new = || Seat { driver, latch: Latch::new(ty), is_there: true };
                let seat = self.seats.entry((entity, input)).or_insert_with(new);
                if seat.driver != driver {
                    *seat = new();
                    let_go(world, entity, ty);
                }
                seat.is_there = true;
                if !matches!(driver, Driver::Remote(_)) {
                    seat.latch.collect(world, entity, ty, is_paused);
                }
            }
        }
        self.seats.retain(|_, seat| std::mem::take(&mut seat.is_there));
    }

    pub(super) fn begin_step(
        &mut self,
        world: &mut World,
        schema: &Schema,
        peers: &mut Peers,
        turn: Turn,
    ) {
        for (&(entity, input), seat) in &mut self.seats {
            let ty = &schema.inputs[input];
            let press = match seat.driver {
                Driver::Remote(owner) => {
                    let predictor = peers.get_mut(owner).and_then(|peer| peer.predictor.as_mut());
                    let Some((held, press)) =
                        predictor.and_then(|predictor| predictor.input(entity, input, ty, turn))
                    else {
                        let_go(world, entity, ty);
                        continue;
                    };
                    ty.held.write(world, entity, &held);
                    press
                }
                Driver::Bot | Driver::HostPlayer => {
                    // A bot's own systems may have written it in the step before.
                    if turn.is_first {
                        ty.held.write(world, entity, &seat.latch.held);
                    }
                    seat.latch.press.take()
                }
            };
            if let Some(press) = press {
                ty.press.write(world, entity, &press);
            }
        }
    }

    /// Clears the presses. After the last step of a frame, the game has its own values again.
    pub(super) fn end_step(&self, world: &mut World, schema: &Schema, is_last: bool) {
        for (&(entity, input), Seat { driver, latch, .. }) in &self.seats {
            let ty = &schema.inputs[input];
            ty.press.write(world, entity, &ty.press.defaults);
            if is_last && !matches!(driver, Driver::Remote(_)) {
                latch.give_back(world, entity, ty, &latch.held);
            }
        }
    }
}

/// Puts an input at rest that nobody gives.
fn let_go(world: &mut World, entity: Entity, ty: &InputType) {
    if let Some(held) = ty.held.read_if_other(world, entity, &ty.held.defaults) {
        ty.held.write(world, entity, &ty.held.at_rest(&held));
    }
    ty.press.write(world, entity, &ty.press.defaults);
}
