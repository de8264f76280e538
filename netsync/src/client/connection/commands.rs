//! The player's reliable commands, from when the game sends them until the server has them.

use std::collections::VecDeque;

/// The messages of the commands that may have to be sent, or sent again, after the next welcome.
#[derive(Default)]
pub(super) struct KeptCommands {
    messages: VecDeque<Vec<u8>>,
    bytes: usize,
    /// How many commands came before these.
    confirmed: u64,
}

impl KeptCommands {
    pub(super) fn push(&mut self, message: Vec<u8>) {
        self.bytes += message.len();
        self.messages.push_back(message);
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.messages.iter().map(Vec::as_slice)
    }

    /// Drops the commands that are among the first `received` of all.
    pub(super) fn confirm(&mut self, received: u64) {
        while let Some(message) = self.messages.pop_front_if(|_| self.confirmed < received) {
            self.bytes -= message.len();
            self.confirmed += 1;
        }
    }
}
