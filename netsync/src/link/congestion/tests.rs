//! Drives a [`Reporter`] and a [`Congestion`] through a simulated link.

use std::collections::VecDeque;

use super::*;
use crate::{
    base::time::Millis,
    link::{
        departures::Departures,
        report::{Losses, Reporter},
    },
};

const STEP: Duration = Duration::from_millis(20);
const DATAGRAM_LEN: usize = 500;
/// The bytes a second that the sender would like to send.
const DEMAND: f64 = 200_000.0;
/// The two clocks have nothing in common.
const RECEIVER_AHEAD: Duration = Duration::from_secs(1000);

struct InTransit {
    number: u64,
    arrives_at: Duration,
}

/// A sender that keeps to its limit, a bottleneck with a queue, and a receiver that reports.
struct SimulatedLink {
    congestion: Congestion,
    departures: Departures,
    reporter: Reporter,
    bytes_arrived: usize,
    rng: fastrand::Rng,
    /// The bytes a second that pass the bottleneck.
    bottleneck: f64,
    loss: f64,
    latency: Duration,
    now: Duration,
    /// When the bottleneck will have passed all that it holds.
    busy_until: Duration,
    credit: f64,
    next_datagram: u64,
    in_transit: VecDeque<InTransit>,
}

/// What a link did during a run.
struct Outcome {
    /// The bytes a second that arrived.
    rate: f64,
    lowest_limit: f64,
    longest_queue: Duration,
}

impl SimulatedLink {
    fn clean(seed: u64) -> Self {
        let mut reporter = Reporter::new();
        reporter.advance(RECEIVER_AHEAD);
        Self {
            congestion: Congestion::new(),
            departures: Departures::default(),
            reporter,
            bytes_arrived: 0,
            rng: fastrand::Rng::with_seed(seed),
            bottleneck: f64::INFINITY,
            loss: 0.0,
            latency: Duration::from_millis(40),
            now: Duration::ZERO,
            busy_until: Duration::ZERO,
            credit: 0.0,
            next_datagram: 1,
            in_transit: VecDeque::new(),
        }
    }

    fn queue(&self) -> Duration {
        self.busy_until.saturating_sub(self.now)
    }

    fn send(&mut self) {
        const LONGEST_QUEUE: Duration = Duration::from_secs(2);
        self.credit += DEMAND.min(self.congestion.limit()) * STEP.as_secs_f64();
        let first = self.next_datagram;
        while self.credit > 0.0 {
            self.credit -= DATAGRAM_LEN as f64;
            if self.rng.f64() >= self.loss && self.queue() < LONGEST_QUEUE {
                let passing = Duration::from_secs_f64(DATAGRAM_LEN as f64 / self.bottleneck);
                self.busy_until = self.busy_until.max(self.now) + passing;
                let arrives_at = self.busy_until + self.latency;
                self.in_transit.push_back(InTransit { number: self.next_datagram, arrives_at });
            }
            self.next_datagram += 1;
        }
        if self.next_datagram > first {
            self.departures.note_flush(self.next_datagram - 1, 0, self.now);
        }
    }

    fn receive(&mut self) {
        self.reporter.advance(STEP);
        while let Some(next) = self.in_transit.pop_front_if(|next| next.arrives_at <= self.now) {
            self.reporter.note_datagram(next.number, DATAGRAM_LEN);
            self.bytes_arrived += DATAGRAM_LEN;
        }
        if let Some(report) = self.reporter.take_due()
            && let Some(sent_at) = self.departures.take(report.newest)
        {
            let sender =
                SenderState { next_datagram: self.next_datagram, round_trip: self.now - sent_at };
            self.congestion.note_report(Mark { report, sent_at }, sender);
        }
    }

    fn run(&mut self, seconds: u32) -> Outcome {
        let end = self.now + Duration::from_secs(seconds.into());
        let bytes_before = self.bytes_arrived;
        let mut lowest_limit = f64::INFINITY;
        let mut longest_queue = Duration::ZERO;
        while self.now < end {
            self.now += STEP;
            self.send();
            self.receive();
            lowest_limit = lowest_limit.min(self.congestion.limit());
            longest_queue = longest_queue.max(self.queue());
        }
        let rate = (self.bytes_arrived - bytes_before) as f64 / f64::from(seconds);
        Outcome { rate, lowest_limit, longest_queue }
    }
}

#[test]
fn a_clean_link_is_never_limited() {
    assert_eq!(SimulatedLink::clean(0).run(60).lowest_limit, f64::INFINITY);
}

#[test]
fn a_bottleneck_is_found_and_its_queue_kept_short() {
    for bottleneck in [20_000.0, 50_000.0, 120_000.0] {
        let mut link = SimulatedLink { bottleneck, ..SimulatedLink::clean(0) };
        link.run(15);
        let Outcome { rate, longest_queue, .. } = link.run(60);
        assert!(rate > 0.75 * bottleneck, "{rate} of {bottleneck}");
        assert!(longest_queue < Duration::from_millis(500), "{longest_queue:?} at {bottleneck}");
    }
}

#[test]
fn the_limit_recovers_when_a_bottleneck_goes() {
    let mut link = SimulatedLink { bottleneck: 20_000.0, ..SimulatedLink::clean(0) };
    assert!(link.run(15).lowest_limit < 20_000.0);
    link.bottleneck = f64::INFINITY;
    link.run(10);
    assert!(link.congestion.limit() > DEMAND);
}

#[test]
fn loss_that_cuts_do_not_help_becomes_usual() {
    for seed in 0..8 {
        let mut link = SimulatedLink { loss: 0.25, ..SimulatedLink::clean(seed) };
        assert!(link.run(30).lowest_limit < DEMAND, "seed {seed} never tried a cut");
        let possible = (1.0 - link.loss) * DEMAND;
        let rate = link.run(90).rate;
        assert!(rate > 0.95 * possible, "seed {seed}: {rate} of {possible}");
        let usual = link.congestion.loss.usual();
        assert!((0.2..0.3).contains(&usual), "seed {seed}: {usual}");
    }
}

#[test]
fn a_dropout_costs_no_rate() {
    let mut link = SimulatedLink::clean(0);
    link.run(5);
    link.loss = 1.0;
    link.run(1);
    link.loss = 0.0;
    assert_eq!(link.run(10).lowest_limit, f64::INFINITY);
}

#[test]
fn a_longer_route_becomes_usual() {
    let mut link = SimulatedLink::clean(0);
    link.run(5);
    link.latency += Duration::from_millis(300);
    assert!(link.run(15).lowest_limit < DEMAND);
    assert!(link.run(15).lowest_limit > DEMAND);
}

#[test]
fn the_limit_stops_at_the_least_bandwidth() {
    let mut link = SimulatedLink { bottleneck: 1000.0, ..SimulatedLink::clean(0) };
    assert_eq!(link.run(60).lowest_limit, f64::from(Bandwidth::MIN.get()));
}

#[test]
fn forged_reports_leave_a_usable_limit() {
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        // Most steps are plausible, or else every report would be set aside unread.
        let mut forge = |last: u64, step: u64| match rng.u8(..60) {
            0 => u64::MAX,
            1 => rng.u64(..),
            2 => 0,
            _ => last.saturating_add(rng.u64(..step)),
        };
        let mut congestion = Congestion::new();
        let mut report = Report::default();
        for flush in 1..100 {
            report = Report {
                newest: forge(report.newest, 100),
                newest_at: Millis(forge(report.newest_at.0, 1600)),
                frame: Millis(forge(0, 50)),
                losses: Losses {
                    settled: forge(report.losses.settled, 100),
                    lost: forge(report.losses.lost, 50),
                },
                bytes: forge(report.bytes, 8000),
            };
            let sender = SenderState { next_datagram: u64::from(flush) * 50, round_trip: STEP };
            congestion.note_report(Mark { report, sent_at: 20 * STEP * flush }, sender);
            let limit = congestion.limit();
            assert!(limit >= f64::from(Bandwidth::MIN.get()), "seed {seed}: {limit}");
        }
    }
}
