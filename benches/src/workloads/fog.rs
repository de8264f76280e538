//! Movers that each have their own list of who may see them.

use bevy::prelude::*;
use bevy_replicon::{prelude::Replicated, server::visibility::client_visibility::ClientVisibility};
use fastrand::Rng;
use netsync::prelude::{ClientId, Networked, OnlyVisibleTo};

use super::{
    Game, Turn, movers,
    world::{Key, RangeBit, keyed_movers},
};
use crate::libraries::{Library, replicon::Connection};

/// A client comes to see an entity, or stops.
#[derive(Clone, Copy)]
pub(crate) struct Sight {
    pub(crate) key: usize,
    pub(crate) seat: usize,
    pub(crate) is_visible: bool,
}

fn mover(key: usize) -> impl Bundle {
    (Key(key as u32), Transform::from_translation(movers::start(key)))
}

pub(super) fn game(library: Library) -> Game {
    let spawn: fn(&mut World, usize) -> Entity = match library {
        Library::Replicon | Library::RepliconTuned => |world, key| {
            world.init_resource::<RangeBit>();
            world.spawn((Replicated, mover(key))).id()
        },
        _ => |world, key| world.spawn((Networked, mover(key))).id(),
    };
    Game { spawn, ..keyed_movers(library) }
}

/// Tells the server's library of each change. `entities` is by key.
pub(crate) fn apply(world: &mut World, entities: &[Entity], sights: &[Sight]) {
    let mut clients: Vec<_> = world
        .query::<(&ClientId, Entity)>()
        .iter(world)
        .map(|(id, client)| (id.get() as usize, client))
        .collect();
    clients.extend(
        world
            .query::<(&Connection, Entity)>()
            .iter(world)
            .map(|(connection, client)| (connection.number, client)),
    );
    clients.sort_unstable();
    for &Sight { key, seat, is_visible } in sights {
        let (entity, client) = (entities[key], clients[seat].1);
        if let Some(&RangeBit(bit)) = world.get_resource() {
            world.get_mut::<ClientVisibility>(client).unwrap().set(entity, bit, is_visible);
        } else {
            let mut entity = world.entity_mut(entity);
            let mut list = entity.entry::<OnlyVisibleTo>().or_default().into_mut();
            list.0.retain(|&listed| listed != client);
            list.0.extend(is_visible.then_some(client));
        }
    }
}

/// Each client sees a random half of the movers. In each tick, a twentieth of them gain or lose one viewer.
pub(super) fn script(entities: usize, clients: usize) -> impl FnMut() -> Turn {
    let mut walk = movers::script(entities);
    let mut rng = Rng::with_seed(1);
    let mut all: Vec<_> = (0..entities * clients)
        .map(|index| Sight { key: index / clients, seat: index % clients, is_visible: rng.bool() })
        .collect();
    let mut first = Some(all.clone());
    move || {
        let sights = first.take().unwrap_or_else(|| {
            let keys = rng.choose_multiple(0..entities, entities / 20);
            let flip = |key| {
                let sight: &mut Sight = &mut all[key * clients + rng.usize(..clients)];
                sight.is_visible = !sight.is_visible;
                *sight
            };
            keys.into_iter().map(flip).collect()
        });
        Turn { writes: walk(), sights, ..default() }
    }
}
