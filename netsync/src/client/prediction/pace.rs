//! Decides in each frame up to which game time a remote client runs its steps.

use std::time::Duration;

use bevy_ecs::prelude::*;
use bevy_time::{Real, Time};

use super::{Totals, clock::Frame, lead::Offsets};
use crate::{client::Client, wire::confirmation::LAST_STEP};

/// Until the server has reported a trip, the lead allows for this many steps more than the clocks suggest.
const SPARE_FIRST_STEPS: u32 = 1;
/// The clock of a client that predicts nothing jumps only if it is this far behind.
const IDLE_LEEWAY_SECS: f64 = 0.25;

impl Client {
    /// Takes the game's inputs, and returns the game time up to which to step, unless no step is to run.
    pub(super) fn begin_frame(&mut self, world: &mut World) -> Option<Duration> {
        let was_idle = self.prediction.is_idle;
        self.prediction.is_idle = self.prediction.entities.is_empty();
        let game_time = if self.prediction.is_idle {
            self.pace_idly(world)
        } else {
            self.pace_ahead(world, was_idle)
        }?;
        self.prediction.follow_roll_backs(world);
        Some(game_time)
    }

    /// What the clocks suggest for a trip to the server.
    fn guess_trip_secs(&mut self) -> Option<f64> {
        // Until a ping has been answered, the estimate of the server's clock lags by half a round trip.
        let ahead = match self.clock.round_trip() {
            Duration::ZERO => self.connection.admitted_link()?.round_trip(),
            round_trip => round_trip / 2,
        };
        let arrival = self.clock.now() + ahead + self.settings.step.0 * SPARE_FIRST_STEPS;
        Some(arrival.as_secs_f64() - self.clock.local().as_secs_f64())
    }

    fn advance_steps_clock(&mut self, world: &World, offsets: Offsets, last_step: u64) -> Duration {
        let interval = self.settings.step;
        self.prediction.clock.advance(&Frame {
            local_time: self.clock.local(),
            elapsed: world.resource::<Time<Real>>().delta(),
            offsets,
            pace: self.game_clock.pace,
            interval,
            limit: interval.time_of(last_step + 1) - Duration::from_nanos(1),
        })
    }

    /// While nothing is predicted, the steps keep about the lead that they will need for that.
    fn pace_idly(&mut self, world: &World) -> Option<Duration> {
        if !(self.prediction.steps_always && self.was_ready) {
            self.prediction.clock.game_time = None;
            return None;
        }
        let lead_secs = self.guess_trip_secs()? + self.settings.step.0.as_secs_f64();
        let offsets = Offsets { lead_secs, arrival_secs: lead_secs - IDLE_LEEWAY_SECS };
        let game_time = self.advance_steps_clock(world, offsets, LAST_STEP);
        // No server waits for these steps, so those of a long stall are left out.
        let most = self.settings.step.patience(self.game_clock.pace.speed);
        let skipped = self.settings.step.last_due(game_time).saturating_sub(most);
        if self.prediction.last_step < skipped {
            self.prediction.restart_from(skipped);
        }
        Some(game_time)
    }

    fn pace_ahead(&mut self, world: &mut World, was_idle: bool) -> Option<Duration> {
        let confirmed = self.prediction.confirmations.head?.step;
        let (local_time, pace) = (self.clock.local(), self.game_clock.pace);
        let farthest = confirmed + self.settings.step.horizon(pace.speed);
        if was_idle && self.prediction.last_step > farthest {
            self.prediction.restart_from(confirmed);
        }
        let is_starting = was_idle || self.prediction.clock.game_time.is_none();
        if is_starting && self.prediction.lead.is_unknown(local_time) {
            let trip_secs = self.guess_trip_secs()?;
            let frame = world.resource::<Time<Real>>().delta().min(self.settings.send_interval);
            self.prediction.lead.add(local_time, trip_secs, frame);
        }
        let game_time = self.advance_steps_clock(world, self.prediction.lead.offsets, farthest);
        let ahead = pace.when(game_time).unwrap_or_default();
        self.prediction.totals.get_or_insert_with(Totals::default).lead =
            ahead.saturating_sub(self.clock.now());
        self.collect_inputs(world, pace.speed == 0.0 || self.prediction.last_step == farthest);
        Some(game_time)
    }
}
