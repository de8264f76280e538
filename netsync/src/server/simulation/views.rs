//! The time that one client was shown in each step, as far as the server believes it.
//!
//! A client could claim whichever past suits each shot. So its *view* never goes back, and soon has to
//! move on at half speed or more.

use std::{collections::VecDeque, time::Duration};

use crate::world::steps::Moment;

/// A view may stand still for twice this long, as it does for the steps of one slow frame.
const LEEWAY: Duration = Duration::from_millis(50);

/// A client's word on its delay of interpolation is taken up to this,
const LONGEST_DELAY: Duration = Duration::from_millis(400);
/// and is followed by at most this share of the time that passes.
const DELAY_PACE: f32 = 0.06;

#[derive(Default)]
pub(crate) struct Views {
    /// The views that the client has stated for steps which are yet to run, oldest first.
    claims: VecDeque<(u64, Duration)>,
    /// The latest one whose step has run.
    last_claim: Option<(u64, Duration)>,
    /// The view of the latest step, which is `None` until the client has stated one.
    view: Option<Duration>,
    /// No view may be before this.
    floor: Duration,
    /// The client's delay of interpolation, once it has stated one.
    pub(crate) delay: Option<Duration>,
}

impl Views {
    /// The time that the client is taken to have been shown in the latest step.
    pub(crate) fn current(&self) -> Option<Duration> {
        self.view
    }

    /// The steps must rise from call to call. `last_step` is the latest that has run.
    pub(super) fn claim(&mut self, step: u64, view: Duration, last_step: u64) {
        self.claims.push_back((step, view));
        self.pass(last_step);
    }

    /// Moves the delay towards the one that the client states, for the step of this `moment`.
    pub(super) fn follow_delay(&mut self, stated: Duration, moment: Moment) {
        let (stated, most) = (stated.min(LONGEST_DELAY), moment.step_length().mul_f32(DELAY_PACE));
        self.delay = match self.delay {
            Some(delay) => {
                Some(stated.clamp(delay.saturating_sub(most), delay.saturating_add(most)))
            }
            None => Some(stated).filter(|stated| !stated.is_zero()),
        };
    }

    fn pass(&mut self, step: u64) {
        while let Some(claim) = self.claims.pop_front_if(|(claimed_for, _)| *claimed_for <= step) {
            self.last_claim = Some(claim);
        }
    }

    /// Moves on to a step. `limit` is how far before that step's `moment` a view may be.
    pub(super) fn advance(&mut self, step: u64, moment: Moment, limit: Duration) {
        self.pass(step);
        let Some((claimed_for, claim)) = self.last_claim else { return };
        let (now, length) = (moment.exact_time(), moment.step_length());
        let steps_since = (step - claimed_for).try_into().unwrap_or(u32::MAX);
        let claim = claim.saturating_add(length.saturating_mul(steps_since));
        self.floor = self.floor.saturating_add(length / 2);
        let earliest = self.floor.max(self.view.unwrap_or_default()).max(now.saturating_sub(limit));
        let view = claim.max(earliest).min(now);
        self.floor = self.floor.clamp(view.saturating_sub(LEEWAY), view);
        self.view = Some(view);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEP: u64 = 20;

    /// The views of the steps from 100 on, in which the client claims these delays.
    fn believed_delays(claimed: impl IntoIterator<Item = i64>) -> Vec<u64> {
        let mut views = Views::default();
        let millis = Duration::from_millis;
        let believe = |(step, delay): (u64, i64)| {
            let now = step * STEP;
            views.claim(step, millis(now.saturating_add_signed(-delay)), step - 1);
            let moment = Moment::at(millis(now), Some(millis(STEP)));
            views.advance(step, moment, millis(400));
            now - views.current().unwrap().as_millis() as u64
        };
        (100..).zip(claimed).map(believe).collect()
    }

    #[test]
    fn a_view_goes_neither_back_nor_past_the_limit_or_the_present() {
        assert_eq!(believed_delays([100, 400, 100, 10_000, -500]), [100, 120, 100, 120, 0]);
        assert_eq!(believed_delays([10_000, 10_000]), [400, 400]);
    }

    #[test]
    fn a_stated_delay_cant_jump() {
        let mut views = Views::default();
        let moment = Moment::at(Duration::ZERO, Some(Duration::from_millis(STEP)));
        let delays = [0, 100, 9000, 0].map(|stated| {
            views.follow_delay(Duration::from_millis(stated), moment);
            views.delay.map(|delay| delay.as_millis())
        });
        assert_eq!(delays, [None, Some(100), Some(101), Some(100)]);
    }

    #[test]
    fn a_view_that_stands_still_is_soon_moved_on_at_half_speed() {
        let delays = believed_delays((0..9).map(|step| 100 + step * STEP as i64));
        assert_eq!(delays, [100, 120, 140, 160, 180, 200, 210, 220, 230]);
    }
}
