//! The profiler: once a second, what the messages of that second were for.

mod diagnostics;
mod meter;
pub(crate) mod report;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bevy_diagnostic::DiagnosticsStore;
use bevy_ecs::prelude::*;
use bevy_time::{Real, Time};

use self::meter::{Meter, Tally};
pub use self::report::{ConnectionStats, NetProfile, PerSecond, Usage, UsageKind};
use crate::{
    base::{
        ids::ClientId, limits::Bounds, running::Running, settings::Settings, traffic::NetTraffic,
    },
    client::Client,
    link::reading::Reading,
    schema::Schema,
    server::Server,
};

const PERIOD: Duration = Duration::from_secs(1);
/// How much of the past periods' packets still counts towards the loss. One holds too few.
const MEMORY: f64 = 0.8;

/// The period that is being measured, in one session.
#[derive(Default)]
pub(crate) struct Period {
    schema: Arc<Schema>,
    elapsed: Duration,
    tally: Tally,
    /// As of its start.
    traffic: NetTraffic,
    /// For each connection: its arrivals then, and its recent packets as sent and as arrived.
    losses: BTreeMap<ClientId, ([u64; 2], [f64; 2])>,
}

/// The time, the totals, and the profile while it is on.
type Inputs<'w> = (Res<'w, Time<Real>>, Res<'w, NetTraffic>, Option<ResMut<'w, NetProfile>>);

pub(crate) fn update(
    (time, traffic, profile): Inputs,
    settings: Res<Settings>,
    (mut server, mut client): (ResMut<Running<Server>>, ResMut<Running<Client>>),
    store: Option<ResMut<DiagnosticsStore>>,
    mut current: Local<Option<Period>>,
) {
    let (mut server, mut client) = (server.inner(), client.inner());
    let is_server = server.is_some();
    // What a client sends, it has checked itself.
    let bounds = if is_server { settings.limits.shared.value } else { Bounds::WIDEST };
    let running = (server.as_mut().map(|server| (&mut server.endpoint, &server.schema)))
        .or(client.as_mut().map(|client| client.endpoint_and_schema()));
    let Some(mut profile) = profile else {
        *current = None;
        return running.into_iter().for_each(|(endpoint, _)| endpoint.tap(false, drop));
    };
    let Some((endpoint, schema)) = running else {
        return current.take().into_iter().for_each(|_| *profile = NetProfile::default());
    };

    // Another session may have begun within the frame.
    let is_current = |period: &Period| {
        Arc::ptr_eq(&period.schema, schema) && period.traffic.sent.bytes <= traffic.sent.bytes
    };
    let period = match &mut *current {
        Some(period) if is_current(period) => {
            period.elapsed += time.delta();
            period
        }
        _ => current.insert(Period {
            schema: schema.clone(),
            traffic: *traffic,
            ..Period::default()
        }),
    };
    endpoint.tap(true, |copies| {
        for (messages, is_received) in [(copies.sent, false), (copies.received, true)] {
            let client_bounds = (is_server == is_received).then_some(bounds);
            let mut meter = Meter { schema, tally: &mut period.tally, is_received, client_bounds };
            // What is malformed has been dealt with where it was received.
            messages.iter().for_each(|message| _ = meter.message(message));
        }
    });

    if period.elapsed >= PERIOD {
        let readings = server.map_or_else(
            || client.and_then(Client::reading).into_iter().collect(),
            Server::readings,
        );
        *profile = period.close(*traffic, readings);
        store.into_iter().for_each(|mut store| diagnostics::feed(&mut store, &profile));
    }
}

impl Period {
    fn close(&mut self, traffic: NetTraffic, readings: Vec<Reading>) -> NetProfile {
        let (seconds, before) = (
            std::mem::take(&mut self.elapsed).as_secs_f64(),
            std::mem::replace(&mut self.traffic, traffic),
        );
        let totals = [(traffic.sent, before.sent), (traffic.received, before.received)].map(
            |(now, then)| PerSecond {
                bytes: now.bytes.saturating_sub(then.bytes) as f64 / seconds,
                count: now.packets.saturating_sub(then.packets) as f64 / seconds,
            },
        );

        let mut usages = std::mem::take(&mut self.tally).into_usages(&self.schema, seconds);
        // A message that has to queue is counted before its packets are.
        let rest = |total: PerSecond, part: fn(&Usage) -> f64| PerSecond {
            bytes: (total.bytes - usages.iter().map(part).sum::<f64>()).max(0.0),
            ..total
        };
        let (sent, received) =
            (rest(totals[0], |of| of.sent.bytes), rest(totals[1], |of| of.received.bytes));
        usages.push(Usage { name: "overhead".into(), kind: UsageKind::Overhead, sent, received });
        let bytes = |usage: &Usage| usage.sent.bytes + usage.received.bytes;
        usages.sort_by(|a, b| bytes(b).total_cmp(&bytes(a)));

        let past = std::mem::take(&mut self.losses);
        let with_loss = readings.into_iter().map(|reading| {
            let Reading { id, delays, backlog, delivered } = reading;
            let arrivals = [delivered.newest, delivered.count];
            // A resumed connection counts anew, and until its first report not at all.
            let known = past.get(&id).filter(|(before, _)| (1..=arrivals[1]).contains(&before[1]));
            let (before, recent) = known.copied().unwrap_or((arrivals, [0.0; 2]));
            let recent @ [sent, arrived] = [0, 1]
                .map(|at| MEMORY * recent[at] + arrivals[at].saturating_sub(before[at]) as f64);
            self.losses.insert(id, (arrivals, recent));
            let loss = (sent - arrived).max(0.0) / sent.max(1.0);
            ConnectionStats {
                id,
                round_trip: delays.round_trip,
                loss,
                backlog,
                interpolation_delay: delays.interpolation,
            }
        });
        let mut connections: Vec<_> = with_loss.collect();
        connections.sort_by_key(|stats| stats.id);
        NetProfile { usages, sent: totals[0], received: totals[1], connections }
    }
}
