//! What a game reads of the profiler.

use std::{fmt, time::Duration};

use bevy_ecs::prelude::*;
use bevy_reflect::Reflect;

use crate::base::ids::ClientId;

/// Where this machine's bytes go, and how its connections fare. netsync profiles while this
/// resource exists, and renews it every second. It prints as a table.
///
/// ```
/// # use bevy_app_0_19::prelude::*;
/// # use bevy_ecs_0_19::{self as bevy_ecs, prelude::*};
/// # use netsync::prelude::*;
/// fn print(profile: Res<NetProfile>) {
///     println!("{}", *profile);
/// }
///
/// App::new()
///     .init_resource::<NetProfile>()
///     .add_systems(Update, print.run_if(resource_exists_and_changed::<NetProfile>));
/// ```
///
/// A host's own player uses no network, and is left out.
#[derive(Resource, Clone, Debug, Default, PartialEq, Reflect)]
#[reflect(Resource, Debug)]
#[non_exhaustive]
#[type_path = "netsync::profile::report"]
pub struct NetProfile {
    /// All that took bytes in the last second, the heaviest first.
    pub usages: Vec<Usage>,
    /// The packets to all peers, as [`NetTraffic`](crate::NetTraffic) counts them.
    pub sent: PerSecond,
    /// The packets from all peers.
    pub received: PerSecond,
    /// On a server one for each connected client, and on a client its own.
    pub connections: Vec<ConnectionStats>,
}

impl NetProfile {
    /// The one of this [name](Usage::name), if it took any bytes; of two kinds, the heavier.
    pub fn usage(&self, name: &str) -> Option<&Usage> {
        self.usages.iter().find(|usage| usage.name == name)
    }
}

/// What one field or call takes, summed over all entities and peers.
#[derive(Clone, Debug, PartialEq, Reflect)]
#[non_exhaustive]
#[type_path = "netsync::profile::report"]
pub struct Usage {
    /// Such as `Door.open` or `Fire`.
    pub name: String,
    /// What that names.
    pub kind: UsageKind,
    /// By this machine.
    pub sent: PerSecond,
    /// By this machine.
    pub received: PerSecond,
}

/// What a [`Usage`] is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Reflect)]
#[non_exhaustive]
#[type_path = "netsync::profile::report"]
pub enum UsageKind {
    /// A field's values: its changes, its owners' writes, and its part of spawns and snapshots.
    Field,
    /// A command or a request.
    Command,
    /// An RPC.
    Rpc,
    /// The answers to all requests, under the name `replies`.
    Replies,
    /// The rest, under the name `overhead`: ids, masks, times, acknowledgements and resends.
    Overhead,
}

/// An amount for each second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Reflect)]
#[non_exhaustive]
#[type_path = "netsync::profile::report"]
pub struct PerSecond {
    /// Bytes a second.
    pub bytes: f64,
    /// Values, calls or packets a second.
    pub count: f64,
}

/// How one connection fares. A server has all but the backlog on its client's word.
#[derive(Clone, Copy, Debug, PartialEq, Reflect)]
#[non_exhaustive]
#[type_path = "netsync::profile::report"]
pub struct ConnectionStats {
    /// The client.
    pub id: ClientId,
    /// The time that a packet takes there and back.
    pub round_trip: Duration,
    /// The share of the server's packets that were lost in about the last five seconds, from 0 to 1.
    pub loss: f64,
    /// This machine's reliable bytes that are unsent or not acknowledged.
    pub backlog: usize,
    /// How far behind the server's clock the client shows what the server moves.
    pub interpolation_delay: Duration,
}

impl fmt::Display for NetProfile {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let rows = self.usages.iter().map(|of| (of.name.as_str(), [of.sent, of.received]));
        let width = rows.clone().map(|(name, _)| name.chars().count()).fold(10, usize::max);
        write!(
            out,
            "{:width$} {:>9} {:>7} {:>9} {:>7}",
            "a second", "bytes out", "sends", "bytes in", "sends"
        )?;
        for (name, rates) in rows.chain([("in all", [self.sent, self.received])]) {
            write!(out, "\n{name:width$}")?;
            rates.iter().try_for_each(|PerSecond { bytes, count }| {
                write!(out, " {bytes:9.0} {count:7.0}")
            })?;
        }
        if !self.connections.is_empty() {
            write!(
                out,
                "\n\n{:width$} {:>9} {:>7} {:>9} {:>7}",
                "client", "trip ms", "loss %", "backlog", "lag ms"
            )?;
        }
        for of in &self.connections {
            let (trip, loss, delay) =
                (of.round_trip.as_millis(), 100.0 * of.loss, of.interpolation_delay.as_millis());
            write!(out, "\n{:<width$} {trip:9} {loss:7.1} {:9} {delay:7}", of.id, of.backlog)?;
        }
        Ok(())
    }
}
