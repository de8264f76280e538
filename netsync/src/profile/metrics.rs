//! Gives a server's figures to the `metrics` crate, whose recorder the game installs.

use std::collections::BTreeMap;

use bevy_app::App;
use bevy_ecs::prelude::*;
use bevy_platform::time::Instant;
use bevy_time::{Real, Time};
use metrics::{
    Unit, counter, describe_counter, describe_gauge, describe_histogram, gauge, histogram,
};

use super::PERIOD;
use crate::{
    base::{
        clock::NetClock,
        ids::ClientId,
        moves::MoveOutcome,
        pace::Ticker,
        running::Running,
        session::Current,
        strike::{Offence, Strike},
        traffic::NetTraffic,
    },
    link::report::Losses,
    server::Server,
    session,
    world::moves::MoveEnded,
};

const PLAYERS: &str = "netsync_players";
const CAPACITY: &str = "netsync_capacity";
const TICK: &str = "netsync_tick_seconds";
const FRAME: &str = "netsync_frame_seconds";
const SENT: &str = "netsync_sent_bytes_total";
const RECEIVED: &str = "netsync_received_bytes_total";
const REPORTED: &str = "netsync_reported_packets_total";
const LOST: &str = "netsync_lost_packets_total";
const STRIKES: &str = "netsync_strikes_total";
const MOVES: &str = "netsync_moves_total";

const MALFORMED: &str = "malformed";
const NOT_THEIRS: &str = "not_theirs";
const FLOOD: &str = "flood";
const MOVED: &str = "moved";
const STAYED: &str = "stayed";
const IN_DOUBT: &str = "in_doubt";

pub(crate) fn plugin(app: &mut App) {
    app.add_observer(count_strike).add_observer(count_move);
}

fn count_strike(strike: On<Strike>) {
    let offence = match strike.offence {
        Offence::Malformed { .. } => MALFORMED,
        Offence::NotTheirs { .. } => NOT_THEIRS,
        Offence::Flood { .. } => FLOOD,
    };
    counter!(STRIKES, "offence" => offence).increment(1);
}

fn count_move(ended: On<MoveEnded>) {
    let outcome = match ended.outcome {
        MoveOutcome::Moved => MOVED,
        MoveOutcome::Stayed(_) => STAYED,
        MoveOutcome::InDoubt => IN_DOUBT,
    };
    counter!(MOVES, "outcome" => outcome).increment(1);
}

/// What has been counted of the running server.
pub(crate) struct Counted {
    session: Current,
    period: Ticker,
    traffic: NetTraffic,
    losses: BTreeMap<ClientId, Losses>,
}

/// Takes the place of the system that publishes, in order to time it.
pub(crate) fn measure_publishing(world: &mut World, mut counted: Local<Option<Counted>>) {
    let (tick, start) = (world.resource::<NetClock>().tick, Instant::now());
    session::update::publish(world);
    let work = start.elapsed();

    if counted.take_if(|counted| !counted.session.holds(world)).is_some() {
        gauge!(PLAYERS).set(0);
        gauge!(CAPACITY).set(0);
    }
    let session = Current::of(world);
    let has_ticked = world.resource::<NetClock>().tick != tick;
    let frame = world.resource::<Time<Real>>().delta();
    let Some(server) = Running::<Server>::get_mut(world) else { return };
    let counted = counted.get_or_insert_with(|| {
        describe();
        Counted {
            session,
            period: Ticker::new(PERIOD),
            traffic: NetTraffic::default(),
            losses: BTreeMap::new(),
        }
    });
    histogram!(FRAME).record(frame);
    if has_ticked {
        histogram!(TICK).record(work);
    }
    if counted.period.fires(frame) {
        counted.record(server);
    }
}

impl Counted {
    fn record(&mut self, server: &mut Server) {
        gauge!(PLAYERS).set(server.peers.seats_taken() as f64);
        gauge!(CAPACITY).set(server.max_clients as f64);
        let before = std::mem::replace(&mut self.traffic, server.endpoint.traffic);
        counter!(SENT).increment(self.traffic.sent.bytes - before.sent.bytes);
        counter!(RECEIVED).increment(self.traffic.received.bytes - before.received.bytes);

        let previous = std::mem::take(&mut self.losses);
        let mut period = Losses::default();
        for reading in server.readings() {
            // A connection's totals mean nothing until its first report.
            if let Some(&earlier) = previous.get(&reading.id).filter(|earlier| earlier.settled > 0)
            {
                let added = reading.losses.since(earlier);
                period.settled = period.settled.saturating_add(added.settled);
                period.lost = period.lost.saturating_add(added.lost);
            }
            self.losses.insert(reading.id, reading.losses);
        }
        counter!(REPORTED).increment(period.settled);
        counter!(LOST).increment(period.lost);
    }
}

/// Also starts the labelled counters at zero, without which their first step would not show as a rise.
fn describe() {
    describe_gauge!(PLAYERS, "The seats that are taken.");
    describe_gauge!(CAPACITY, "The seats that the server has.");
    describe_histogram!(TICK, Unit::Seconds, "The time that netsync takes to publish a tick.");
    describe_histogram!(
        FRAME,
        Unit::Seconds,
        "The time from one of the game's frames to the next."
    );
    describe_counter!(
        SENT,
        Unit::Bytes,
        "The bytes sent to clients, without the transport's headers."
    );
    describe_counter!(RECEIVED, Unit::Bytes, "The bytes received from clients.");
    describe_counter!(
        REPORTED,
        "The server's packets that clients have reported as arrived or lost."
    );
    describe_counter!(LOST, "Those of them that were lost.");
    describe_counter!(STRIKES, "The strikes that clients were given.");
    describe_counter!(MOVES, "The moves to other servers that have ended.");
    for offence in [MALFORMED, NOT_THEIRS, FLOOD] {
        counter!(STRIKES, "offence" => offence).increment(0);
    }
    for outcome in [MOVED, STAYED, IN_DOUBT] {
        counter!(MOVES, "outcome" => outcome).increment(0);
    }
}
