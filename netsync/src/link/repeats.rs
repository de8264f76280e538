//! Decides when to send data more than once.
//!
//! A resend repairs a loss only after a round trip, and reliable data waits behind it. A *repeat*
//! is a copy that goes with the next flush, without waiting to hear of a loss. It hides most losses,
//! at the price of the same bytes again.
use std::time::Duration;

use super::report::Losses;

/// Repeats begin with a loss that comes within this time of the last, or of the link's start.
const BEGIN_WITHIN: Duration = Duration::from_secs(10);
/// They end after this long without a loss.
const END_AFTER: Duration = Duration::from_secs(15);
/// They pause for this long after congestion, which they would make worse.
const PAUSE: Duration = Duration::from_secs(30);
/// From this share of lost datagrams on, one copy is lost along with its original too often.
const HEAVY_LOSS: f64 = 0.1;
/// The number of copies on a link with heavy loss.
pub(crate) const MAX_COPIES: u8 = 2;
/// The share is taken over about this many datagrams.
const LOSS_MEMORY: f64 = 300.0;

/// What the recent losses of a link call for.
#[derive(Default)]
pub(super) struct Repeats {
    totals: Losses,
    loss: f64,
    last_loss_at: Duration,
    ends_at: Duration,
    paused_until: Duration,
}

impl Repeats {
    /// Learns from the totals of a report.
    pub(super) fn note_losses(&mut self, totals: Losses, now: Duration) {
        let news = totals.since(self.totals);
        let is_first = self.totals.settled == 0;
        self.totals = totals;
        if !is_first {
            let weight = news.settled as f64 / (news.settled as f64 + LOSS_MEMORY);
            self.loss += weight * (news.share() - self.loss);
        }
        if news.lost == 0 {
            return;
        }
        if now < self.ends_at || now - self.last_loss_at <= BEGIN_WITHIN {
            self.ends_at = now + END_AFTER;
        }
        self.last_loss_at = now;
    }

    pub(super) fn note_congestion(&mut self, now: Duration) {
        self.paused_until = now + PAUSE;
    }

    /// How many copies are to follow what is sent now.
    pub(super) fn copies(&self, now: Duration) -> u8 {
        if !(self.paused_until..self.ends_at).contains(&now) {
            0
        } else if self.loss < HEAVY_LOSS {
            1
        } else {
            MAX_COPIES
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The copies in each second, on a link that loses `lost(second)` of 100 datagrams.
    fn copies(lost: impl Fn(u64) -> u64, congested_at: Option<u64>) -> Vec<u8> {
        let mut repeats = Repeats::default();
        let mut totals = Losses::default();
        let mut each_second = |second| {
            let now = Duration::from_secs(second);
            totals = Losses { settled: totals.settled + 100, lost: totals.lost + lost(second) };
            repeats.note_losses(totals, now);
            if congested_at == Some(second) {
                repeats.note_congestion(now);
            }
            repeats.copies(now)
        };
        (0..60).map(&mut each_second).collect()
    }

    #[test]
    fn rare_losses_and_one_dropout_cause_no_repeats() {
        assert_eq!(copies(|second| u64::from(second > 0 && second % 11 == 0), None), [0; 60]);
        assert_eq!(copies(|second| if second == 15 { 50 } else { 0 }, None), [0; 60]);
    }

    #[test]
    fn repeats_last_from_the_second_loss_until_losses_have_long_stopped() {
        let copies = copies(|second| u64::from([13, 19, 32].contains(&second)), None);
        assert_eq!(copies, [&[0; 19][..], &[1; 28], &[0; 13]].concat());
    }

    #[test]
    fn one_loss_is_enough_on_a_link_that_has_not_yet_proved_clean() {
        let copies = copies(|second| u64::from(second == 3), None);
        assert_eq!(copies, [&[0; 3][..], &[1; 15], &[0; 42]].concat());
    }

    #[test]
    fn heavy_loss_gets_two_copies_but_none_after_congestion() {
        let copies = copies(|_| 30, Some(20));
        assert_eq!(copies[10..], [&[2; 10][..], &[0; 30], &[2; 10]].concat());
    }
}
