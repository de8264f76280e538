//! One app of a [`TestNet`](super::TestNet), with its own frame rate and its own clock.

use std::time::Duration;

use bevy_app::App;
use bevy_time::TimeUpdateStrategy;

use crate::{base::running::Running, client::Client};

pub(super) struct Machine {
    pub(super) app: App,
    pub(super) frozen: bool,
    /// The time that its frames take, if that is not the time of a step.
    pub(super) frame_time: Option<Duration>,
    /// By what share its clock is fast.
    pub(super) drift: f64,
    pub(super) forces_replays: bool,
    /// The time that counts towards its next frame.
    owed: Duration,
    /// The time that has passed since its last frame, all of which the next one takes.
    missed: Duration,
}

impl Machine {
    pub(super) fn new(app: App) -> Self {
        let (owed, missed) = Default::default();
        Self {
            app,
            frozen: false,
            frame_time: None,
            drift: 0.0,
            forces_replays: false,
            owed,
            missed,
        }
    }

    pub(super) fn update(&mut self, step: Duration) {
        let elapsed = if self.drift == 0.0 { step } else { step.mul_f64(1.0 + self.drift) };
        self.missed += elapsed;
        self.owed += elapsed;
        let frame_time = self.frame_time.unwrap_or(elapsed);
        if self.owed < frame_time {
            return;
        }
        self.owed = (self.owed - frame_time).min(frame_time);
        if self.frozen {
            return;
        }
        let elapsed = std::mem::take(&mut self.missed);
        self.app.insert_resource(TimeUpdateStrategy::ManualDuration(elapsed));
        self.app.world_mut().flush();
        if let Some(client) = Running::<Client>::get_mut(self.app.world_mut()) {
            client.prediction.forces_replays = self.forces_replays;
        }
        self.app.update();
    }
}
