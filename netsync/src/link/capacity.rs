//! How much each direction of a link may carry.

/// The limits of one direction of a link, in bytes.
#[derive(Clone, Copy)]
pub(super) struct Capacity {
    /// The most new reliable data in one flush.
    pub(super) per_flush: usize,
    /// The longest reliable message.
    pub(super) max_message: usize,
    /// How much the receiver keeps behind a lost packet. It must cover many resends.
    pub(super) max_waiting: usize,
}

impl Capacity {
    pub(super) const TO_CLIENT: Self =
        Self { per_flush: 60_000, max_message: 256 << 20, max_waiting: 32 << 20 };

    /// A host's own player has no network to wait for.
    pub(super) const IN_PROCESS: Self = Self { per_flush: 16 << 20, ..Self::TO_CLIENT };

    /// From a client to a server that takes commands of up to `command_size` bytes.
    pub(super) fn to_server(command_size: usize) -> Self {
        /// The room for what a message holds beside its command.
        const OVERHEAD: usize = 1024;
        Self { per_flush: 16_000, max_message: OVERHEAD + command_size, max_waiting: 4 << 20 }
    }

    /// The most reliable data that may be sent and not yet acknowledged.
    pub(super) fn max_in_flight(self) -> usize {
        const FLUSHES_IN_FLIGHT: usize = 8;
        (FLUSHES_IN_FLIGHT * self.per_flush).min(self.max_waiting / 2)
    }

    /// How much unreliable data a sender is offered for one flush.
    pub(super) fn unreliable_room(self) -> usize {
        2 * self.per_flush
    }

    /// Once a flush has this much unreliable data, further messages are dropped.
    pub(super) fn max_unreliable(self) -> usize {
        3 * self.per_flush
    }
}
