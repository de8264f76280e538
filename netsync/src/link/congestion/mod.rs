//! Finds out how much a link carries, from what its receiver reports.
//!
//! When loss or delay rises above what is *usual* for the link, the sender *cuts* its limit to less
//! than what arrived. But loss and delay need not come from sending too much: Wi-Fi loses packets
//! at any rate, and routes change. So a cut is a *trial*. If it helps, the link was congested, and
//! the limit grows back slowly. If not, the cut is undone, and that loss or delay is usual now.
mod delay;
mod loss;
#[cfg(test)]
mod tests;

use std::time::Duration;

use self::{delay::DelayWatch, loss::LossWatch};
use super::report::Report;
use crate::base::bandwidth::Bandwidth;

/// So much loss is blamed on the sender whatever a trial shows.
const UNBEARABLE_LOSS: f64 = 0.6;

/// A report, and when the newest datagram in it was sent.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    pub(super) report: Report,
    pub(super) sent_at: Duration,
}

impl Mark {
    fn delay_seconds(self) -> f64 {
        self.report.newest_at.as_f64() / 1000.0 - self.sent_at.as_secs_f64()
    }
}

/// What the link did between two reports.
#[derive(Clone, Copy)]
struct Sample {
    start: Mark,
    end: Mark,
}

impl Sample {
    /// How long it lasted at the receiver.
    fn seconds(self) -> f64 {
        self.end.report.newest_at.saturating_sub(self.start.report.newest_at).as_f64() / 1000.0
    }

    /// How long it lasted at the sender.
    fn sending_seconds(self) -> f64 {
        (self.end.sent_at - self.start.sent_at).as_secs_f64()
    }

    fn bytes(self) -> u64 {
        self.end.report.bytes.saturating_sub(self.start.report.bytes)
    }

    /// Whether it is long enough that one datagram more or less hardly changes its rate.
    fn is_complete(self) -> bool {
        self.seconds() >= 0.6 || (self.seconds() >= 0.15 && self.bytes() >= 6000)
    }

    /// How many bytes a second arrived.
    fn rate(self) -> f64 {
        self.bytes() as f64 / self.seconds().max(0.001)
    }
}

/// A sign of congestion.
#[derive(Clone, Copy)]
enum Symptom {
    Queue { seconds: f64 },
    Loss { share: f64 },
}

impl Symptom {
    /// The share of the arriving rate that a cut keeps. A queue needs room to drain.
    fn kept_share(self) -> f64 {
        const DRAIN_SECONDS: f64 = 1.0;
        match self {
            Self::Queue { seconds } => (1.0 - seconds / DRAIN_SECONDS).clamp(0.5, 0.8),
            Self::Loss { .. } => 0.8,
        }
    }

    /// Whether the sender is to blame even though it sends next to nothing.
    fn is_severe(self) -> bool {
        match self {
            Self::Queue { seconds } => seconds > 0.5,
            Self::Loss { share } => share > UNBEARABLE_LOSS,
        }
    }
}

/// A cut whose effect is not known yet.
#[derive(Clone, Copy)]
struct Trial {
    symptom: Symptom,
    /// The rate that arrived, which is all that the link carries if it is congested.
    rate: f64,
    limit_before: f64,
    /// The first datagram that was sent after the cut.
    first_datagram: u64,
    /// The first report that has settled all datagrams before that one.
    start: Option<Mark>,
}

/// What a trial has shown so far.
enum Verdict {
    Open,
    Cured,
    /// The link is congested, and still is.
    Lasting(Symptom),
    Futile,
}

/// The state of the sender when a report arrives.
#[derive(Clone, Copy)]
pub(super) struct SenderState {
    pub(super) next_datagram: u64,
    pub(super) round_trip: Duration,
}

/// The sender's estimate of what a link carries. Rates are in bytes a second.
pub(super) struct Congestion {
    /// The most that should be sent. It is infinite until the first cut.
    limit: f64,
    /// Where the present sample began.
    sample_start: Option<Mark>,
    delay: DelayWatch,
    loss: LossWatch,
    trial: Option<Trial>,
    /// For how many rounds of feedback the limit has been used up without congestion.
    calm_rounds: f64,
    /// Whether a trial has found congestion since [`take_finding`](Self::take_finding).
    has_finding: bool,
}

impl Congestion {
    pub(super) fn new() -> Self {
        Self {
            limit: f64::INFINITY,
            sample_start: None,
            delay: DelayWatch::new(),
            loss: LossWatch::default(),
            trial: None,
            calm_rounds: 0.0,
            has_finding: false,
        }
    }

    /// The most bytes a second that should be sent.
    pub(super) fn limit(&self) -> f64 {
        self.limit
    }

    /// Whether the link has proved to be congested since the last call.
    pub(super) fn take_finding(&mut self) -> bool {
        std::mem::take(&mut self.has_finding)
    }

    /// Learns from a report, which must be newer than those before it.
    pub(super) fn note_report(&mut self, mark: Mark, sender: SenderState) {
        /// A longer sample holds a stall of the receiver or an outage, and tells nothing.
        const STALL_SECONDS: f64 = 3.0;

        self.delay.note(mark, self.trial.is_some());
        let sample = self.sample_start.map(|start| Sample { start, end: mark });
        let Some(sample) = sample.filter(|sample| sample.seconds() < STALL_SECONDS) else {
            self.sample_start = Some(mark);
            self.loss.restart(mark.report.losses);
            if let Some(trial) = &mut self.trial {
                trial.start = None;
            }
            return;
        };
        if !sample.is_complete() {
            return;
        }
        self.sample_start = Some(mark);
        match self.trial {
            Some(trial) => self.follow_trial(trial, sample, sender),
            None => self.watch(sample, sender),
        }
    }

    /// The queue that stood at both ends of the sample, if it counts as congestion.
    fn queue_in(&self, sample: Sample) -> Option<Symptom> {
        let seconds =
            self.delay.queue_seconds(sample.start).min(self.delay.queue_seconds(sample.end));
        (seconds > self.delay.threshold_seconds()).then_some(Symptom::Queue { seconds })
    }

    fn watch(&mut self, sample: Sample, sender: SenderState) {
        const TRICKLE_RATE: f64 = 6000.0;

        let loss = self.loss.note(sample.end.report.losses).map(|share| Symptom::Loss { share });
        match self.queue_in(sample).or(loss) {
            Some(symptom) if sample.rate() >= TRICKLE_RATE || symptom.is_severe() => {
                self.cut(symptom, sample.rate(), sender);
            }
            // A queue may be building up, which the next sample will confirm.
            _ if self.delay.queue_seconds(sample.end) > self.delay.threshold_seconds() / 2.0 => {}
            _ => self.grow(sample, sender.round_trip),
        }
    }

    /// Raises the limit: ever faster while it is used up, and otherwise slowly, since then nothing
    /// shows that the link carries more.
    fn grow(&mut self, sample: Sample, round_trip: Duration) {
        /// A queue is noticed this long after it builds up, beyond a round trip.
        const DETECTION_SECONDS: f64 = 0.4;
        const FIRST_GROWTH: f64 = 0.05;
        const MAX_GROWTH: f64 = 1.0;
        const IDLE_GROWTH_PER_SECOND: f64 = 0.05;
        const USED_UP: f64 = 0.6;

        if sample.rate() < USED_UP * self.limit * (1.0 - self.loss.usual()) {
            self.limit *= (1.0 + IDLE_GROWTH_PER_SECOND).powf(sample.seconds());
            return;
        }
        let rounds = sample.seconds() / (round_trip.as_secs_f64() + DETECTION_SECONDS);
        let growth = MAX_GROWTH.min(FIRST_GROWTH * self.calm_rounds.exp2());
        self.limit *= (1.0 + growth).powf(rounds);
        self.calm_rounds += rounds;
    }

    fn cut(&mut self, symptom: Symptom, rate: f64, sender: SenderState) {
        let first_datagram = sender.next_datagram;
        self.try_rate(Trial {
            symptom,
            rate,
            limit_before: self.limit,
            first_datagram,
            start: None,
        });
    }

    fn try_rate(&mut self, trial: Trial) {
        self.set_limit(trial.rate * trial.symptom.kept_share());
        self.trial = Some(trial);
    }

    fn set_limit(&mut self, limit: f64) {
        self.limit = limit.max(Bandwidth::MIN.get().into());
    }

    fn follow_trial(&mut self, trial: Trial, sample: Sample, sender: SenderState) {
        let Some(start) = trial.start else {
            if sample.end.report.losses.settled >= trial.first_datagram {
                self.trial = Some(Trial { start: Some(sample.end), ..trial });
            } else if let Some(symptom) = self.queue_in(sample) {
                // What was sent before the cut is still arriving, and shows how long the queue got.
                self.try_rate(Trial { symptom, rate: sample.rate(), ..trial });
            }
            return;
        };
        let since_cut = Sample { start, end: sample.end };
        let verdict = match trial.symptom {
            Symptom::Queue { .. } => self.judge_queue(trial, since_cut),
            Symptom::Loss { share } => self.judge_loss(share, since_cut),
        };
        match verdict {
            Verdict::Open => return,
            Verdict::Futile => {
                self.trial = None;
                self.limit = trial.limit_before;
            }
            Verdict::Cured => {
                const HEADROOM: f64 = 0.05;
                self.note_congestion();
                self.set_limit((1.0 - HEADROOM) * trial.rate);
            }
            Verdict::Lasting(symptom) => {
                self.note_congestion();
                // If the next cut is futile, the limit returns to this, and not to what congested.
                self.set_limit(since_cut.rate());
                self.cut(symptom, since_cut.rate(), sender);
            }
        }
        self.loss.restart(sample.end.report.losses);
    }

    fn note_congestion(&mut self) {
        self.trial = None;
        self.calm_rounds = 0.0;
        self.has_finding = true;
    }

    /// A queue that is the sender's own shrinks by what the cut leaves unused.
    fn judge_queue(&mut self, trial: Trial, since_cut: Sample) -> Verdict {
        const TRIAL_SECONDS: f64 = 0.8;

        let seconds = self.delay.queue_seconds(since_cut.end);
        let threshold = self.delay.threshold_seconds();
        if seconds < threshold / 2.0 {
            return Verdict::Cured;
        }
        if since_cut.sending_seconds() < TRIAL_SECONDS {
            return Verdict::Open;
        }
        let fall = since_cut.start.delay_seconds() - since_cut.end.delay_seconds();
        let expected_fall = since_cut.sending_seconds() * (1.0 - trial.symptom.kept_share());
        if fall > expected_fall / 3.0 || -fall > threshold {
            return Verdict::Lasting(Symptom::Queue { seconds });
        }
        self.delay.accept(since_cut.end);
        Verdict::Futile
    }

    /// Loss that is the sender's own falls back to the usual after a cut.
    fn judge_loss(&mut self, share_before: f64, since_cut: Sample) -> Verdict {
        const TRIAL_DATAGRAMS: f64 = 60.0;
        const TRIAL_SECONDS: f64 = 2.0;
        /// A cure has to last this many times as long. Chance often spares a few dozen datagrams,
        /// and a wrong finding keeps the limit low and the repeats off.
        const CONFIRMATION: f64 = 2.5;

        let losses = since_cut.end.report.losses.since(since_cut.start.report.losses);
        let trials = (losses.settled as f64 / TRIAL_DATAGRAMS)
            .max(since_cut.sending_seconds() / TRIAL_SECONDS);
        if trials < 1.0 {
            return Verdict::Open;
        }
        let share = losses.share();
        if share > UNBEARABLE_LOSS {
            return Verdict::Lasting(Symptom::Loss { share });
        }
        let usual = self.loss.usual();
        if share < usual + loss::MARGIN.min((share_before - usual) / 3.0) {
            return if trials < CONFIRMATION { Verdict::Open } else { Verdict::Cured };
        }
        self.loss.accept(share);
        Verdict::Futile
    }
}
