//! The conditions of one run.

use std::time::Duration;

pub(crate) use udp_relay::Bottleneck;
use udp_relay::Conditions;

/// The load of most cases: 100 changed numbers in each tick make about this many bytes a second.
pub(crate) const USUAL_LOAD: u32 = 19_000;

/// Something that happens as the measuring begins.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Incident {
    /// The link loses everything for this long.
    Dropout(Duration),
    /// The server spawns this many kilobytes in one frame.
    Burst(usize),
    /// The client's address changes. Only a real socket has one.
    NewAddress,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Case {
    pub(crate) round_trip: Duration,
    /// The most that is added to the delay in each direction.
    pub(crate) jitter: Duration,
    pub(crate) loss: f64,
    pub(crate) bottleneck: Option<Bottleneck>,
    /// What the server may send to each client, in bytes a second.
    pub(crate) budget: Option<u32>,
    pub(crate) server_fps: u32,
    pub(crate) client_fps: u32,
    pub(crate) clients: usize,
    /// The bytes a second of reliable changes, at 30 ticks a second.
    pub(crate) load: u32,
    /// The bytes a second of each client's commands.
    pub(crate) upload: u32,
    /// The kilobytes that a joiner is sent, beside the numbers.
    pub(crate) world_kilobytes: usize,
    pub(crate) incident: Option<Incident>,
    /// For how long it is measured.
    pub(crate) length: Duration,
}

pub(crate) fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

impl Case {
    /// One client at the usual load, on a clean link with this round trip in milliseconds.
    pub(crate) fn at(round_trip: u64) -> Self {
        Self {
            round_trip: millis(round_trip),
            jitter: Duration::ZERO,
            loss: 0.0,
            bottleneck: None,
            budget: None,
            server_fps: 60,
            client_fps: 60,
            clients: 1,
            load: USUAL_LOAD,
            upload: 0,
            world_kilobytes: 0,
            incident: None,
            length: Duration::from_secs(60),
        }
    }

    /// The same game and frame rates on a perfect link. The bytes of that are the case's load.
    pub(crate) fn undisturbed(self) -> Self {
        let Self { server_fps, client_fps, clients, load, .. } = self;
        let length = Duration::from_secs(10);
        Self { server_fps, client_fps, clients, load, length, ..Self::at(0) }
    }

    /// What happens to the datagrams of each direction.
    pub(crate) fn conditions(self) -> Conditions {
        let Self { round_trip, jitter, loss, bottleneck, .. } = self;
        Conditions { delay: round_trip / 2, jitter, loss, bottleneck }
    }
}
