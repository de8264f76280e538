//! Ends a session: stops both sides, cleans up, and tells the game.

use bevy_ecs::prelude::*;

use super::{LOG_TARGET, Session};
use crate::{
    base::{
        clock::NetClock,
        ids::ResumeSecret,
        reason::DisconnectReason,
        running::Running,
        session::{ConnectionState, SessionState, run_all},
        side::Side,
    },
    client, server,
    transport::address::ListeningOn,
    world::{
        components::LocalClient,
        lifecycle::{Disconnected, JoinProgress, LocalServer},
        simulation::Step,
        steps::Steps,
        transform::basis,
    },
};

/// Ends the session at the game's own wish.
pub(crate) fn leave(world: &mut World) {
    with_reason(world, DisconnectReason::Left);
}

/// Ends the session as the app exits. No frame follows in which an endpoint could linger.
pub(crate) fn on_exit(world: &mut World) {
    leave(world);
    world.resource_mut::<Session>().lingering.clear();
}

/// Ends the session, if one is running.
pub(super) fn with_reason(world: &mut World, reason: DisconnectReason) {
    if clean_up(world, &reason) {
        announce(world, reason);
    }
}

/// Ends the session without telling the game. Returns whether one was running.
pub(super) fn clean_up(world: &mut World, reason: &DisconnectReason) -> bool {
    let is_running = world
        .get_resource::<ConnectionState>()
        .is_some_and(|state| *state != ConnectionState::Offline);
    if !is_running {
        return false;
    }
    let mut state = world.resource_mut::<SessionState>();
    // The observers that the clean-up triggers may call `disconnect` again.
    if state.is_ending {
        return false;
    }
    state.is_ending = true;
    state.generation += 1;

    // The session may end while a frame is being drawn.
    client::smoothing::show::take_back(world);
    let server_endpoint = server::stop(world);
    let player = client::stop(world, reason);
    Running::<Steps>::take(world);
    basis::forget_all(world);
    reset_resources(world, reason);
    world.resource_mut::<SessionState>().is_ending = false;

    let mut session = world.resource_mut::<Session>();
    if let Some(endpoint) = server_endpoint {
        session.linger_if_busy(Side::Server, endpoint);
    }
    if let Some(endpoint) = player.endpoint {
        session.linger_if_busy(Side::Client, endpoint);
    }
    run_all(world, player.request_endings);
    true
}

/// Puts the resources that a game can see back to how they are while offline.
fn reset_resources(world: &mut World, reason: &DisconnectReason) {
    world.remove_resource::<LocalServer>();
    world.remove_resource::<LocalClient>();
    // After a failure of the network the game may still resume with the secret.
    if !reason.is_outage() && !reason.is_unreachable() {
        world.remove_resource::<ResumeSecret>();
    }
    world.remove_resource::<ListeningOn>();
    #[cfg(all(feature = "port_mapping", not(target_family = "wasm")))]
    super::port_mapping::close(world);
    world.insert_resource(JoinProgress::default());
    world.insert_resource(NetClock::default());
    world.insert_resource(Step::default());
    world.insert_resource(ConnectionState::Offline);
}

/// Tells the game that the session has ended, or has failed to start.
pub(super) fn announce(world: &mut World, reason: DisconnectReason) {
    if reason != DisconnectReason::Left {
        log::warn!(target: LOG_TARGET, "{reason}");
    }
    world.trigger(Disconnected { reason });
    world.flush();
}
