//! The exchange from which a client estimates the server's clock.

use std::time::Duration;

use super::{Kind, Message};
use crate::{
    base::{malformed::Malformed, time::Millis},
    wire::{Reader, Writer},
};

/// A client asks the time. It also reports two figures for the server's profiler.
pub(crate) struct Ping {
    /// When it was sent, by the client's own clock.
    pub(crate) sent_at: Duration,
    pub(crate) round_trip: Duration,
    pub(crate) interpolation_delay: Duration,
}

impl Message<'_> for Ping {
    const KIND: Kind = Kind::Clock;

    fn write(&self, out: &mut Vec<u8>) {
        write_micros(self.sent_at, out);
        out.varint(Millis::from(self.round_trip).0);
        out.varint(Millis::from(self.interpolation_delay).0);
    }

    fn read(reader: &mut Reader) -> Result<Self, Malformed> {
        Ok(Self {
            sent_at: Duration::from_micros(reader.varint()?),
            round_trip: Duration::from_millis(reader.varint()?),
            interpolation_delay: Duration::from_millis(reader.varint()?),
        })
    }
}

/// The server's answer to a [`Ping`].
pub(crate) struct Pong {
    /// The ping's `sent_at`, repeated.
    pub(crate) ping_sent_at: Duration,
    /// How long the server had the ping before it answered.
    pub(crate) held: Duration,
    pub(crate) server_time: Duration,
}

impl Message<'_> for Pong {
    const KIND: Kind = Kind::Clock;

    fn write(&self, out: &mut Vec<u8>) {
        write_micros(self.ping_sent_at, out);
        write_micros(self.held, out);
        write_micros(self.server_time, out);
    }

    fn read(reader: &mut Reader) -> Result<Self, Malformed> {
        Ok(Self {
            ping_sent_at: Duration::from_micros(reader.varint()?),
            held: Duration::from_micros(reader.varint()?),
            server_time: Duration::from_micros(reader.varint()?),
        })
    }
}

fn write_micros(time: Duration, out: &mut Vec<u8>) {
    out.varint(time.as_micros() as u64);
}
