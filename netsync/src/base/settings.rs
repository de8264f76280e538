//! The plugin's settings, which every layer reads.

use std::time::Duration;

use bevy_ecs::prelude::*;

use super::{
    bandwidth::Bandwidth, grid::InterestGrid, limits::Limits, pace::FLUSH_INTERVAL,
    step::StepInterval,
};

/// What the game gave `NetSyncPlugin`, whose methods describe each field.
#[derive(Resource, Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) send_interval: Duration,
    pub(crate) step: StepInterval,
    pub(crate) correction_time: Duration,
    pub(crate) version: String,
    pub(crate) timeout: Duration,
    pub(crate) connect_timeout: Duration,
    pub(crate) request_timeout: Duration,
    pub(crate) resend_time: Duration,
    pub(crate) repeats: bool,
    pub(crate) max_backlog: usize,
    pub(crate) bandwidth: Bandwidth,
    pub(crate) limits: Limits,
    pub(crate) grace_period: Duration,
    /// How long a server has run when it starts, which only a test makes more than zero.
    pub(crate) uptime: Duration,
    pub(crate) grid: Option<InterestGrid>,
}

impl Settings {
    /// Where the counters of ticks, packets, ids and writes start: at zero, or about where they
    /// would be after `uptime`.
    pub(crate) fn first_count(&self) -> u64 {
        self.uptime.div_duration_f64(FLUSH_INTERVAL) as u64
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            send_interval: FLUSH_INTERVAL,
            step: StepInterval::default(),
            correction_time: Duration::from_millis(100),
            version: String::new(),
            timeout: Duration::from_secs(10),
            connect_timeout: Duration::from_secs(5),
            request_timeout: Duration::from_secs(10),
            resend_time: Duration::from_millis(150),
            repeats: true,
            max_backlog: 4 << 20,
            bandwidth: Bandwidth::bytes_per_second(2_000_000),
            limits: Limits::default(),
            grace_period: Duration::ZERO,
            uptime: Duration::ZERO,
            grid: None,
        }
    }
}
