//! How much each direction of a link may carry.

/// The limits of one direction of a link, in bytes.
#[derive(Clone, Copy)]
pub(super) struct Capacity {
    /// The most reliable data that may be sent and not yet acknowledged.
    pub(super) max_in_flight: usize,
    /// The longest reliable message.
    pub(super) max_message: usize,
    /// How much the receiver keeps behind a lost packet. It must cover many resends.
    pub(super) max_waiting: usize,
    /// How much unreliable data a sender is offered for one flush.
    pub(super) unreliable_room: usize,
}

impl Capacity {
    pub(super) const TO_CLIENT: Self = Self {
        max_in_flight: 1 << 20,
        max_message: 256 << 20,
        max_waiting: 32 << 20,
        unreliable_room: 120_000,
    };
    /// A host's own player has no network to wait for.
    pub(super) const IN_PROCESS: Self =
        Self { max_in_flight: 16 << 20, unreliable_room: 32 << 20, ..Self::TO_CLIENT };

    /// From a client to a server that takes commands of up to `command_size` bytes.
    pub(super) fn to_server(command_size: usize) -> Self {
        /// The room for what a message holds beside its command.
        const OVERHEAD: usize = 1024;
        Self {
            max_in_flight: 512 << 10,
            max_message: OVERHEAD + command_size,
            max_waiting: 4 << 20,
            unreliable_room: 32_000,
        }
    }

    /// Once a flush has this much unreliable data, further messages are dropped.
    pub(super) fn max_unreliable(self) -> usize {
        self.unreliable_room * 3 / 2
    }
}
