//! Packs encoded blocks into messages that each fit a packet.

use bevy_platform::collections::HashMap;
use bytes::Bytes;

use super::blocks::{Blocks, EncodingIndex};
use crate::{
    base::limits::MAX_PIECE,
    wire::message::{Message, Motion},
};

/// Packs one tick's messages, for one client after another. Most clients have the same bases, and
/// then share the message.
#[derive(Default)]
pub(super) struct Packer {
    /// The encodings in the message that is being filled, and how many bytes they take.
    open: Vec<EncodingIndex>,
    open_bytes: usize,
    /// The messages so far, by the encodings in them.
    messages: HashMap<Vec<EncodingIndex>, Bytes>,
}

impl Packer {
    /// Adds the encoding to the open message. If it doesn't fit, that message is sent first.
    pub(super) fn add(
        &mut self,
        encoding: EncodingIndex,
        blocks: &Blocks,
        send: impl FnOnce(Bytes),
    ) {
        let len = blocks.encoded(encoding).len();
        if Motion::OVERHEAD + self.open_bytes + len > MAX_PIECE {
            self.finish(blocks, send);
        }
        self.open.push(encoding);
        self.open_bytes += len;
    }

    /// Sends the open message, if there is one.
    pub(super) fn finish(&mut self, blocks: &Blocks, send: impl FnOnce(Bytes)) {
        if self.open.is_empty() {
            return;
        }
        let message = self.messages.entry_ref(self.open.as_slice()).or_insert_with(|| {
            let mut message = Vec::with_capacity(Motion::OVERHEAD + self.open_bytes);
            Motion { tick: blocks.tick, updates: &[] }.append_to(&mut message);
            for &encoding in &self.open {
                message.extend_from_slice(blocks.encoded(encoding));
            }
            message.into()
        });
        send(message.clone());
        self.open.clear();
        self.open_bytes = 0;
    }
}
