//! The profiler. It adds up what the bytes of each message were for, and at the end of each
//! *period*, which lasts a second, it renews the [`NetProfile`].

mod diagnostics;
mod loss;
mod meter;
#[cfg(feature = "metrics")]
pub(crate) mod metrics;
mod overload;
pub(crate) mod report;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bevy_diagnostic::DiagnosticsStore;
use bevy_ecs::prelude::*;
use bevy_time::{Real, Time};

pub use self::report::{
    ConnectionStats, Mispredictions, NetProfile, PerSecond, PredictionStats, Usage, UsageKind,
};
use self::{
    loss::LossEstimate,
    meter::{Direction, Meter, Tally},
};
use crate::{
    base::{
        ids::ClientId,
        limits::Bounds,
        running::Running,
        settings::Settings,
        traffic::{NetTraffic, Volume},
    },
    client::{Client, prediction::Totals},
    link::reading::{Reading, Tap},
    schema::Schema,
    server::Server,
};

const PERIOD: Duration = Duration::from_secs(1);

/// The period that is being measured, in one session.
#[derive(Default)]
pub(crate) struct Period {
    schema: Arc<Schema>,
    elapsed: Duration,
    tally: Tally,
    /// The session's traffic when the period began.
    traffic: NetTraffic,
    losses: BTreeMap<ClientId, LossEstimate>,
}

/// Counts this frame's messages, and renews the profile if that ends the period.
pub(crate) fn update(
    time: Res<Time<Real>>,
    traffic: Res<NetTraffic>,
    profile: Option<ResMut<NetProfile>>,
    settings: Res<Settings>,
    (mut server, mut client): (ResMut<Running<Server>>, ResMut<Running<Client>>),
    store: Option<ResMut<DiagnosticsStore>>,
    mut current: Local<Option<Period>>,
) {
    let mut server = server.inner();
    let mut client = client.inner();
    if let Some(server) = &mut server
        && let Some(overload) = server.overload.take_finding()
    {
        overload::warn(&server.schema, overload);
    }
    let server_bounds = server.is_some().then_some(settings.limits.shared.value);
    let running = match (&mut server, &mut client) {
        (Some(server), _) => Some((&mut server.endpoint, &server.schema)),
        (None, Some(client)) => Some(client.endpoint_and_schema()),
        (None, None) => None,
    };
    let Some(mut profile) = profile else {
        *current = None;
        if let Some((endpoint, _)) = running {
            endpoint.tap(false, drop);
        }
        return;
    };
    let Some((endpoint, schema)) = running else {
        if current.take().is_some() {
            *profile = NetProfile::default();
        }
        return;
    };

    let period = match &mut *current {
        Some(period) if period.is_of_session(schema, &traffic) => {
            period.elapsed += time.delta();
            period
        }
        _ => current.insert(Period {
            schema: schema.clone(),
            traffic: *traffic,
            ..Period::default()
        }),
    };
    endpoint.tap(true, |copies| period.count(copies, server_bounds));
    if period.elapsed < PERIOD {
        return;
    }

    let prediction =
        client.as_ref().and_then(|client| client.prediction.totals.as_ref()).map(prediction_stats);
    let readings = if let Some(server) = server {
        server.readings()
    } else if let Some(reading) = client.and_then(Client::reading) {
        vec![reading]
    } else {
        Vec::new()
    };
    *profile = NetProfile { prediction, ..period.close(*traffic, readings) };
    if let Some(mut store) = store {
        diagnostics::record(&mut store, &profile);
    }
}

impl Period {
    /// Whether the period belongs to the running session. Another may have begun within the frame.
    fn is_of_session(&self, schema: &Arc<Schema>, traffic: &NetTraffic) -> bool {
        Arc::ptr_eq(&self.schema, schema) && self.traffic.sent.bytes <= traffic.sent.bytes
    }

    /// Adds the messages of one connection. `server_bounds` are the limits that a server puts on
    /// its clients' values, and are `None` on a client.
    fn count(&mut self, copies: Tap, server_bounds: Option<Bounds>) {
        self.tally.add_repeats(copies.repeated);
        for (messages, direction) in
            [(copies.sent, Direction::Sent), (copies.received, Direction::Received)]
        {
            let client_bounds = match direction {
                Direction::Received => server_bounds,
                // A client has already checked what it sends.
                Direction::Sent if server_bounds.is_none() => Some(Bounds::WIDEST),
                Direction::Sent => None,
            };
            let mut meter =
                Meter { schema: &self.schema, tally: &mut self.tally, direction, client_bounds };
            for message in messages {
                // A malformed message has been dealt with where it was received.
                let _ = meter.message(&message);
            }
        }
    }

    /// Returns the profile of this period, and begins the next.
    fn close(&mut self, traffic: NetTraffic, readings: Vec<Reading>) -> NetProfile {
        let elapsed = std::mem::take(&mut self.elapsed);
        let before = std::mem::replace(&mut self.traffic, traffic);
        let sent = rate(before.sent, traffic.sent, elapsed);
        let received = rate(before.received, traffic.received, elapsed);

        let mut usages = std::mem::take(&mut self.tally).into_usages(&self.schema, elapsed);
        usages.push(overhead(sent, received, &usages));
        usages.sort_by(|a, b| b.total_bytes().total_cmp(&a.total_bytes()));
        NetProfile {
            usages,
            sent,
            received,
            connections: self.connection_stats(readings),
            prediction: None,
        }
    }

    /// Also updates the estimates of loss, and forgets those of connections that have ended.
    fn connection_stats(&mut self, readings: Vec<Reading>) -> Vec<ConnectionStats> {
        let previous = std::mem::take(&mut self.losses);
        let mut connections = Vec::with_capacity(readings.len());
        for Reading { id, delays, backlog, losses } in readings {
            let estimate = match previous.get(&id) {
                Some(estimate) => estimate.after_period(losses),
                None => LossEstimate::new(losses),
            };
            self.losses.insert(id, estimate);
            connections.push(ConnectionStats {
                id,
                round_trip: delays.round_trip,
                loss: estimate.loss(),
                backlog,
                interpolation_delay: delays.interpolation,
            });
        }
        connections.sort_by_key(|stats| stats.id);
        connections
    }
}

fn prediction_stats(
    &Totals { lead, replays, replayed_steps, ref misses }: &Totals,
) -> PredictionStats {
    let by_field = misses.iter().map(|(field, misses)| Mispredictions {
        field: field.clone(),
        count: misses.count,
        with_late_input: misses.with_late_input,
    });
    let mut mispredictions: Vec<_> = by_field.collect();
    mispredictions.sort_by_key(|misses| std::cmp::Reverse(misses.count));
    PredictionStats { lead, replays, replayed_steps, mispredictions }
}

/// How fast a total has grown from `before` to `after`.
fn rate(before: Volume, after: Volume, elapsed: Duration) -> PerSecond {
    let seconds = elapsed.as_secs_f64();
    PerSecond {
        bytes: after.bytes.saturating_sub(before.bytes) as f64 / seconds,
        count: after.packets.saturating_sub(before.packets) as f64 / seconds,
    }
}

/// The part of all that was `sent` and `received` that `usages` don't account for.
fn overhead(sent: PerSecond, received: PerSecond, usages: &[Usage]) -> Usage {
    // The rest could be negative, as a message that has to queue is counted before its packets are.
    let rest =
        |total: PerSecond, used: f64| PerSecond { bytes: (total.bytes - used).max(0.0), ..total };
    Usage {
        name: "overhead".into(),
        kind: UsageKind::Overhead,
        sent: rest(sent, usages.iter().map(|usage| usage.sent.bytes).sum()),
        received: rest(received, usages.iter().map(|usage| usage.received.bytes).sum()),
    }
}
