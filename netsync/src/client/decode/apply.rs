//! Shows a frame to the game as one step: state, then hooks, then RPCs, then despawns.

use bevy_ecs::{prelude::*, resource::IsResource};

use super::{Decoder, Effects};
use crate::{
    base::{
        malformed::Malformed,
        markers::InScope,
        running::Running,
        session,
        session::{ConnectionState, Current},
    },
    client::{Client, replicas::departure},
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

pub(crate) fn frame(world: &mut World, frame: Frame, current: Current) -> Result<(), Malformed> {
    if !current.holds(world) {
        return Ok(());
    }
    if let Some(client) = Running::<Client>::get_mut(world) {
        client.frame = frame.stamp(client.frame);
    }
    step(world, current, |decoder| decoder.sections(frame.sections))
}

/// Runs the unreliable RPCs whose frame has been shown already.
pub(crate) fn due_rpcs(world: &mut World, current: Current) -> Result<(), Malformed> {
    let waiting = Running::<Client>::get(world).is_some_and(|client| !client.early_rpcs.is_empty());
    if waiting { step(world, current, |_| Ok(())) } else { Ok(()) }
}

/// Deals with the level objects that have been loaded or despawned since the last frame, and the
/// relationships that have been cut.
pub(crate) fn mend(world: &mut World, current: Current) -> Result<(), Malformed> {
    level::settle(world);
    let level = world.resource::<Level>();
    match level.unchecked.is_empty()
        && level.unloaded.is_empty()
        && world.resource::<Detached>().0.is_empty()
    {
        true => Ok(()),
        false => step(world, current, |decoder| decoder.check_level().map(|()| decoder.reattach())),
    }
}

/// Decodes, and shows the game the result.
pub(crate) fn step(
    world: &mut World,
    current: Current,
    decode: impl FnOnce(&mut Decoder) -> Result<(), Malformed>,
) -> Result<(), Malformed> {
    if !current.holds(world) {
        return Ok(());
    }
    let decoded = Running::<Client>::with(world, |client, world| {
        let tick = client.frame.tick;
        let rpcs: Vec<_> = client.early_rpcs.extract_if(.., |(after, _)| *after <= tick).collect();
        let mut decoder = Decoder::new(client, world);
        let result = decode(&mut decoder).and_then(|()| {
            rpcs.iter().try_for_each(|(_, rpc)| decoder.sections(rpc))?;
            decoder.revive_targets()
        });
        match result {
            Ok(()) => (decoder.finish(), Ok(())),
            Err(error) => (decoder.abandon(), Err(error)),
        }
    });
    decoded.map_or(Ok(()), |(effects, result)| {
        show(world, effects, current);
        result
    })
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
    current.run(world, [departure::drop_missing_objects]);
    current.run(world, effects.caught_up.then_some(announce_world));
    for (call, ends_request) in effects.calls {
        match ends_request {
            true => session::run_all(world, [call]),
            false => current.run(world, [call]),
        }
    }
    let depart = |world: &mut World| {
        let queue = Running::<Client>::with(world, |client, world| {
            client.replicas.depart(world, &effects.departures)
        });
        queue.into_iter().for_each(|mut queue| queue.apply(world));
        departure::drop_missing_objects(world);
    };
    current.run(world, [depart]);
    current.run(
        world,
        effects.rooms.into_iter().map(|(stage, room)| {
            move |world: &mut World| match stage {
                RoomStage::Load => world.trigger(LoadRoom { room }),
                RoomStage::Ready => world.trigger(RoomReady { room }),
            }
        }),
    );
}

/// Both markers go in at once, so that an observer of either finds the other.
fn enter(world: &mut World, id: Entity) {
    let mine = is_locally_owned(world, id);
    match world.get_entity_mut(id) {
        Ok(entity) if entity.contains::<IsResource>() => refresh_locally_owned(world, id),
        Ok(mut entity) if mine => _ = entity.insert_if_new((InScope, LocallyOwned)),
        Ok(mut entity) => _ = entity.insert(InScope),
        Err(_) => {}
    }
}

fn announce_world(world: &mut World) {
    if world.resource_mut::<ConnectionState>().set_if_neq(ConnectionState::Online) {
        let was_ready = Running::<Client>::get_mut(world)
            .map(|client| std::mem::replace(&mut client.was_ready, true));
        if was_ready == Some(true) { world.trigger(Resumed) } else { world.trigger(WorldReady) }
    }
}
