//! Shows a frame to the game as one step: state, then hooks, then RPCs, then despawns.

use bevy_ecs::prelude::*;

use super::{
    Client,
    decode::{Decoder, Effects},
};
use crate::{
    ConnectionState, InScope, LoadRoom, LocallyOwned, RoomReady, WorldReady,
    components::{is_locally_owned, refresh_locally_owned},
    session::Current,
    slot::Slot,
    wire::{Malformed, Reader, frame::Section},
};

pub(super) fn frame(
    world: &mut World,
    mut reader: Reader,
    current: Current,
) -> Result<(), Malformed> {
    let ticks = reader.varint()?;
    decode_and_show(world, ticks, reader, current)
}

/// Runs the unreliable RPCs whose frame has been shown already.
pub(super) fn due_rpcs(world: &mut World, current: Current) -> Result<(), Malformed> {
    match Slot::<Client>::get(world) {
        Some(client) if !client.early_rpcs.is_empty() => {
            decode_and_show(world, 0, Reader::new(&[]), current)
        }
        _ => Ok(()),
    }
}

fn decode_and_show(
    world: &mut World,
    ticks: u64,
    mut sections: Reader,
    current: Current,
) -> Result<(), Malformed> {
    let effects = Slot::<Client>::with(world, |client, world| {
        client.tick = client.tick.saturating_add(ticks);
        let mut decoder = Decoder::new(&mut client.replicas, world);
        decoder.sections(&mut sections)?;
        for (after, rpc) in std::mem::take(&mut client.early_rpcs) {
            if after <= client.tick {
                decoder.sections(&mut Reader::new(&rpc))?;
            } else {
                client.early_rpcs.push_back((after, rpc));
            }
        }
        Ok(decoder.finish())
    });
    effects.transpose().map(|effects| effects.into_iter().for_each(|e| show(world, e, current)))
}

fn show(world: &mut World, mut effects: Effects, current: Current) {
    effects.structure.apply(world);
    let entered =
        effects.entered.into_iter().map(|entity| move |world: &mut World| enter(world, entity));
    current.run(world, entered);
    let new_owners = effects.new_owners.into_iter();
    current.run(
        world,
        new_owners.map(|entity| move |world: &mut World| refresh_locally_owned(world, entity)),
    );
    current.run(world, effects.hooks.into_calls());
    current.run(world, effects.caught_up.then_some(announce_world));
    current.run(world, effects.calls);
    let depart = |world: &mut World| {
        if let Some(client) = Slot::<Client>::get_mut(world) {
            client.replicas.depart(&effects.departures).apply(world);
        }
    };
    current.run(world, [depart]);
    current.run(
        world,
        effects.rooms.into_iter().map(|(section, room)| {
            move |world: &mut World| match section {
                Section::LoadRoom => world.trigger(LoadRoom { room }),
                _ => world.trigger(RoomReady { room }),
            }
        }),
    );
}

/// Both markers go in at once, so that an observer of either finds the other.
fn enter(world: &mut World, entity: Entity) {
    let mine = is_locally_owned(world, entity);
    match world.get_entity_mut(entity) {
        Ok(mut entity) if mine => _ = entity.insert_if_new((InScope, LocallyOwned)),
        Ok(mut entity) => _ = entity.insert(InScope),
        Err(_) => {}
    }
}

fn announce_world(world: &mut World) {
    if world.resource_mut::<ConnectionState>().set_if_neq(ConnectionState::Online) {
        world.trigger(WorldReady);
    }
}
