//! The profiler's results, as a game reads them.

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
    /// Everything that took bytes in the last second, sorted with the most bytes first.
    pub usages: Vec<Usage>,
    /// The packets to all peers, as [`NetTraffic`](crate::NetTraffic) counts them.
    pub sent: PerSecond,
    /// The packets from all peers.
    pub received: PerSecond,
    /// A server has an entry for each connected client. A client has one, for its own connection.
    pub connections: Vec<ConnectionStats>,
    /// How prediction fares, on a remote client that has predicted anything.
    #[reflect(ignore)]
    pub prediction: Option<PredictionStats>,
}

/// How a client's predictions have fared since it connected.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct PredictionStats {
    /// How far ahead of the server's clock it runs its steps now.
    pub lead: Duration,
    /// How often it has gone back to a confirmed step, and run the later ones again.
    pub replays: u64,
    /// How many steps it has run again in all.
    pub replayed_steps: u64,
    /// What has been mispredicted, sorted with the most frequent first.
    pub mispredictions: Vec<Mispredictions>,
}

/// How often one field has been [mispredicted](crate::Mispredicted).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mispredictions {
    /// Its name, as in [`Mispredicted::field`](crate::Mispredicted::field).
    pub field: String,
    /// How often it has differed.
    pub count: u64,
    /// How many of those came with an input that reached the server too late.
    pub with_late_input: u64,
}

impl NetProfile {
    /// Returns the usage with this [name](Usage::name), if it took any bytes. If usages of two
    /// kinds share the name, this is the one that took more.
    pub fn usage(&self, name: &str) -> Option<&Usage> {
        self.usages.iter().find(|usage| usage.name == name)
    }
}

/// What one field or call takes, summed over all entities and peers.
#[derive(Clone, Debug, PartialEq, Reflect)]
#[non_exhaustive]
#[type_path = "netsync::profile::report"]
pub struct Usage {
    /// The name of the field or call, such as `Door.open` or `Fire`.
    pub name: String,
    /// Whether it is a field, a call or something else.
    pub kind: UsageKind,
    /// What this machine sent.
    pub sent: PerSecond,
    /// What this machine received.
    pub received: PerSecond,
}

impl Usage {
    /// The bytes a second in both directions together.
    pub(super) fn total_bytes(&self) -> f64 {
        self.sent.bytes + self.received.bytes
    }
}

/// The kind of thing that a [`Usage`] measures.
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
    /// The copies that this machine sent to hide losses, under the name `repeats`. See
    /// [`without_repeats`](crate::NetSyncPlugin::without_repeats).
    Repeats,
    /// The inputs of all predicted entities, under the name `inputs`.
    Inputs,
    /// The server's exact states of those, under the name `confirmations`.
    Confirmations,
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

/// The quality of one connection.
///
/// On a server, the round trip, the loss and the interpolation delay are reported by the client
/// and are not verified.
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
        /// The first column is this wide, unless a name is longer.
        const MIN_WIDTH: usize = 10;
        let name_widths = self.usages.iter().map(|usage| usage.name.chars().count());
        let width = name_widths.fold(MIN_WIDTH, usize::max);
        self.write_usages(out, width)?;
        if !self.connections.is_empty() {
            self.write_connections(out, width)?;
        }
        if let Some(prediction) = &self.prediction {
            prediction.write(out, width)?;
        }
        Ok(())
    }
}

impl PredictionStats {
    /// `width` is the least that the first column may have.
    fn write(&self, out: &mut fmt::Formatter, width: usize) -> fmt::Result {
        let Self { lead, replays, replayed_steps, mispredictions } = self;
        write!(
            out,
            "\n\nlead {} ms, {replays} replays of {replayed_steps} steps in all",
            lead.as_millis()
        )?;
        let heading = "mispredicted";
        let names = mispredictions.iter().map(|misses| misses.field.chars().count());
        let width = names.fold(width.max(heading.len()), usize::max);
        if !mispredictions.is_empty() {
            write!(out, "\n{heading:width$} {:>9} {:>17}", "times", "with late input")?;
        }
        for Mispredictions { field, count, with_late_input } in mispredictions {
            write!(out, "\n{field:width$} {count:9} {with_late_input:17}")?;
        }
        Ok(())
    }
}

impl NetProfile {
    /// `width` is that of the first column.
    fn write_usages(&self, out: &mut fmt::Formatter, width: usize) -> fmt::Result {
        write!(
            out,
            "{:width$} {:>9} {:>7} {:>9} {:>7}",
            "a second", "bytes out", "sends", "bytes in", "sends"
        )?;
        let mut write_row = |name: &str, sent: PerSecond, received: PerSecond| {
            write!(out, "\n{name:width$} {:9.0} {:7.0}", sent.bytes, sent.count)?;
            write!(out, " {:9.0} {:7.0}", received.bytes, received.count)
        };
        for usage in &self.usages {
            write_row(&usage.name, usage.sent, usage.received)?;
        }
        write_row("in all", self.sent, self.received)
    }

    fn write_connections(&self, out: &mut fmt::Formatter, width: usize) -> fmt::Result {
        write!(
            out,
            "\n\n{:width$} {:>9} {:>7} {:>9} {:>7}",
            "client", "trip ms", "loss %", "backlog", "lag ms"
        )?;
        for stats in &self.connections {
            write!(
                out,
                "\n{:<width$} {:9} {:7.1} {:9} {:7}",
                stats.id,
                stats.round_trip.as_millis(),
                100.0 * stats.loss,
                stats.backlog,
                stats.interpolation_delay.as_millis(),
            )?;
        }
        Ok(())
    }
}
