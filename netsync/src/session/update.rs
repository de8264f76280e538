//! Drives a session: the systems that run in every frame of the app, and around each fixed step.

use std::time::Duration;

use bevy_ecs::prelude::*;
use bevy_time::{Fixed, Real, Time, Virtual};

use super::{Session, end, start};
use crate::{
    base::{
        clock::NetClock,
        running::Running,
        session::{Current, SessionState, run_all},
        traffic::NetTraffic,
    },
    client,
    link::endpoint::Flush,
    server,
    server::Server,
    world::{
        steps::{Moment, Stepper, Steps},
        transform::blended,
    },
};

/// Added to the end of each tick's span. It keeps multiples of the tick away from the edges of a
/// span, where rounding would decide which tick they belong to.
const SPAN_OFFSET: Duration = Duration::from_micros(500);

/// Runs the work that waited for this frame, and then has both sides apply what has arrived.
pub(crate) fn receive(world: &mut World) {
    let elapsed = world.resource::<Time<Real>>().delta();
    world.resource_mut::<Session>().lingering.retain_mut(|old| old.endpoint.linger(elapsed));
    let deferred = std::mem::take(&mut world.resource_mut::<SessionState>().later);
    run_all(world, deferred);
    let serve = |world: &mut World| server::connections::receive::run(world, elapsed);
    if Running::<Server>::get(world).is_some()
        && let Err(reason) = blended::without(world, serve)
    {
        end::with_reason(world, reason);
    }
    match client::receive(world, elapsed) {
        Ok(None) => {}
        Ok(Some(courier)) => start::change_server(world, *courier),
        Err(reason) => end::with_reason(world, reason),
    }
    #[cfg(all(feature = "port_mapping", not(target_family = "wasm")))]
    super::port_mapping::update(world, elapsed);
}

/// Brings riders in line with their platforms, and all entities with their parents.
pub(crate) fn place(world: &mut World) {
    server::motion::bases::place(world);
    client::replicas::riders::place(world);
}

/// Runs the steps of `Simulate` that are due, and then the hooks of what the player predicts.
pub(crate) fn simulate(world: &mut World) {
    let current = Current::of(world);
    current.run(world, [server::simulation::run]);
    current.run(world, [client::prediction::simulate]);
}

pub(crate) fn before_step(world: &mut World) {
    if Running::<Steps>::get(world).is_none() {
        return;
    }
    let fixed = *world.resource::<Time<Fixed>>();
    let speed = world.resource::<Time<Virtual>>().effective_speed_f64();
    let now = world.resource::<NetClock>().now();
    let moment = Moment::of_step(now, fixed.overstep(), fixed.timestep(), speed);
    let overstep = client::in_servers_game_time(world, fixed.overstep());
    world.resource_mut::<NetClock>().overstep = overstep;
    let owned = client::owned_samples(world);
    Running::<Steps>::with(world, |steps, world| {
        steps.watch(Stepper::Fixed).begin(world, owned, moment)
    });
}

pub(crate) fn after_step(world: &mut World) {
    if Running::<Steps>::get(world).is_none() {
        return;
    }
    world.resource_mut::<NetClock>().overstep = Duration::ZERO;
    place(world);
    let owned = client::owned_samples(world);
    Running::<Steps>::with(world, |steps, world| steps.watch(Stepper::Fixed).end(world, owned));
}

/// Runs a tick if one is due, and then has both sides send.
///
/// Packets go out over a network only in a frame in which a flush is due. Those between a host and
/// its own player go out in every frame.
pub(crate) fn publish(world: &mut World) {
    place(world);
    let time = *world.resource::<Time<Real>>();
    let session = world.resource_mut::<Session>().into_inner();
    let is_tick_due = session.tick.fires(time.delta());
    let is_extra_flush_due =
        session.extra_flush.as_mut().is_some_and(|ticker| ticker.fires(time.delta()));
    let flush = if is_tick_due || is_extra_flush_due { Flush::All } else { Flush::InProcessOnly };

    if flush == Flush::All {
        for old in &mut session.lingering {
            old.endpoint.flush(flush);
        }
    }
    if is_tick_due {
        // Unlike the time of this frame, the time at which the tick was due has no jitter.
        let due_at = time.elapsed().saturating_sub(session.tick.lateness());
        let span = session.span.followed_until(due_at + SPAN_OFFSET);
        session.span = span;
        server::tick(world, span);
        client::tick(world, span);
    }
    if let Some(server) = Running::<Server>::get_mut(world) {
        server.flush(flush);
        *world.resource_mut::<NetTraffic>() = server.endpoint.traffic;
    }
    if let Err(reason) = client::flush(world, flush) {
        end::with_reason(world, reason);
    }
}
