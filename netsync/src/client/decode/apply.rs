//! Runs a step of decoding, and shows it to the game: state, then hooks, then calls, then despawns.
//!
//! Any game code may end the session, so each part first checks that `current` still holds.

use std::time::Duration;

use bevy_ecs::{prelude::*, resource::IsResource};

use super::{Decoder, Effects, ReceivedCall, RoomEvent};
use crate::{
    base::{
        malformed::Malformed,
        markers::InScope,
        running::Running,
        session,
        session::{ConnectionState, Current},
        stripped::Stripped,
    },
    client::{
        Client,
        receive::EarlyRpc,
        replicas::{departure::Departure, disabling, level_objects, riders, stand_ins},
    },
    link::lane::Lane,
    wire::frame::{Frame, RoomStage},
    world::{
        components::{LocallyOwned, is_locally_owned, refresh_locally_owned},
        hierarchy::Detached,
        level,
        level::Level,
        lifecycle::{Resumed, WorldReady},
        sight::rooms::{LoadRoom, RoomReady},
    },
};

/// Decodes a frame and shows it to the game.
pub(crate) fn frame(world: &mut World, frame: Frame, current: Current) -> Result<(), Malformed> {
    if !current.holds(world) {
        return Ok(());
    }
    if let Some(client) = Running::<Client>::get_mut(world) {
        client.frame = frame.stamp(client.frame);
    }
    step(world, current, |decoder| decoder.read_sections(frame.sections, Lane::Reliable))
}

/// Runs the unreliable RPCs whose frame has been shown already.
pub(crate) fn due_rpcs(world: &mut World, current: Current) -> Result<(), Malformed> {
    if Running::<Client>::get(world).is_none_or(|client| client.early_rpcs.is_empty()) {
        return Ok(());
    }
    // Every step runs them, so an empty one will do.
    step(world, current, |_| Ok(()))
}

/// Deals with the level objects that the game has loaded or despawned since the last call, and with
/// the relationships that have been cut.
pub(crate) fn local_changes(world: &mut World, current: Current) -> Result<(), Malformed> {
    level::settle(world);
    stand_ins::place(world);
    let level = world.resource::<Level>();
    if level.unchecked.is_empty()
        && level.unloaded.is_empty()
        && world.resource::<Detached>().0.is_empty()
    {
        return Ok(());
    }
    step(world, current, |decoder| {
        decoder.check_level()?;
        decoder.reattach();
        Ok(())
    })
}

/// Undoes what the game has done to its replicas, as far as that is due.
pub(crate) fn heal(
    world: &mut World,
    elapsed: Duration,
    current: Current,
) -> Result<(), Malformed> {
    let stripped = Running::<Stripped>::get_mut(world).map(std::mem::take).unwrap_or_default();
    let repairs = Running::<Client>::with(world, |client, world| {
        client.due_repairs(world, stripped.0, elapsed)
    });
    let Some(repairs) = repairs.filter(|repairs| !repairs.is_empty()) else { return Ok(()) };
    step(world, current, |decoder| decoder.repair_all(&repairs))
}

/// Runs `decode` and then the unreliable RPCs that are due, and shows the game the result.
pub(in crate::client) fn step(
    world: &mut World,
    current: Current,
    decode: impl FnOnce(&mut Decoder) -> Result<(), Malformed>,
) -> Result<(), Malformed> {
    if !current.holds(world) {
        return Ok(());
    }
    let decoded = Running::<Client>::with(world, |client, world| {
        let tick = client.frame.tick;
        let rpcs: Vec<_> = client.early_rpcs.extract_if(.., |rpc| rpc.after <= tick).collect();
        let mut decoder = Decoder::new(client, world);
        let result = decode_with_rpcs(&mut decoder, decode, &rpcs);
        let effects = if result.is_ok() { decoder.finish() } else { decoder.abandon() };
        (effects, result)
    });
    let Some((effects, result)) = decoded else { return Ok(()) };
    show(world, effects, current);
    result
}

/// The part of a step that can fail.
fn decode_with_rpcs(
    decoder: &mut Decoder,
    decode: impl FnOnce(&mut Decoder) -> Result<(), Malformed>,
    rpcs: &[EarlyRpc],
) -> Result<(), Malformed> {
    decode(decoder)?;
    for rpc in rpcs {
        decoder.read_sections(&rpc.section, Lane::Unreliable)?;
    }
    decoder.complete_departures()?;
    decoder.revive_targets()
}

fn show(world: &mut World, mut effects: Effects, current: Current) {
    for entity in effects.enabled {
        disabling::enable(world, entity);
    }
    effects.structure.apply(world);
    stand_ins::place(world);
    if effects.has_new_bases {
        current.run(world, [riders::place]);
    }
    for &entity in effects.entered.iter().chain(&effects.unmarked) {
        current.run(world, [|world: &mut World| mark_in_scope(world, entity)]);
    }
    for entity in effects.new_owners {
        current.run(world, [|world: &mut World| refresh_locally_owned(world, entity)]);
    }
    current.run(world, effects.hooks.into_calls());
    current.run(world, [level_objects::despawn_placeless]);
    if effects.caught_up {
        current.run(world, [level_objects::disable_unshown, announce_world]);
    }
    for call in effects.calls {
        match call {
            ReceivedCall::Rpc(handler) => current.run(world, [handler]),
            ReceivedCall::Answer(ending) => session::run_all(world, [ending]),
        }
    }
    // This comes as late as a despawn, so that the game's queries have found the entity until now.
    for entity in effects.disabled {
        current.run(world, [|world: &mut World| disabling::follow_server(world, entity)]);
    }
    current.run(world, [|world: &mut World| depart(world, &effects.departures)]);
    for event in effects.rooms {
        current.run(world, [|world: &mut World| announce_room(world, event)]);
    }
}

/// `InScope` and `LocallyOwned` go in at once, so that an observer of either finds the other.
fn mark_in_scope(world: &mut World, id: Entity) {
    let is_owned = is_locally_owned(world, id);
    let Ok(mut entity) = world.get_entity_mut(id) else { return };
    if entity.contains::<IsResource>() {
        refresh_locally_owned(world, id);
    } else if is_owned {
        entity.insert_if_new((InScope, LocallyOwned));
    } else {
        entity.insert(InScope);
    }
}

/// Goes online after a snapshot, unless the player is online already.
fn announce_world(world: &mut World) {
    if !world.resource_mut::<ConnectionState>().set_if_neq(ConnectionState::Online) {
        return;
    }
    let mut is_resumed = false;
    if let Some(client) = Running::<Client>::get_mut(world) {
        is_resumed = client.was_ready;
        client.was_ready = true;
    }
    if is_resumed {
        world.trigger(Resumed);
    } else {
        world.trigger(WorldReady);
    }
}

fn depart(world: &mut World, departures: &[Departure]) {
    let queue =
        Running::<Client>::with(world, |client, world| client.replicas.depart(world, departures));
    if let Some(mut queue) = queue {
        queue.apply(world);
    }
    level_objects::despawn_vacated(world);
    level_objects::despawn_placeless(world);
    stand_ins::place(world);
}

fn announce_room(world: &mut World, RoomEvent { stage, room }: RoomEvent) {
    match stage {
        RoomStage::Load => world.trigger(LoadRoom { room }),
        RoomStage::Ready => {
            level_objects::disable_unshown(world);
            world.trigger(RoomReady { room });
        }
    }
}
