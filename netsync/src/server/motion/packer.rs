//! Packs encoded blocks into messages that each fit a packet.

use bevy_platform::collections::HashMap;
use bytes::Bytes;

use super::encodings::{Encoded, EncodingId, Encodings};
use crate::{
    base::{limits::MAX_PIECE, time::Tick},
    wire::message::{Message, Motion},
};

/// Packs one tick's messages, for one client after another. Most clients have the same bases, and
/// then share the message.
#[derive(Default)]
pub(super) struct Packer {
    /// The encodings in the message that is being filled, their tick, and how many bytes they take.
    open: Vec<EncodingId>,
    open_tick: Tick,
    open_bytes: usize,
    /// The messages so far, by the encodings in them.
    messages: HashMap<Vec<EncodingId>, Bytes>,
}

impl Packer {
    /// Adds the encoding to the open message. If it doesn't fit, that message is sent first.
    pub(super) fn add(
        &mut self,
        encoded: Encoded,
        encodings: &Encodings,
        send: impl FnOnce(Bytes),
    ) {
        let Encoded { id, tick, bytes } = encoded;
        if tick != self.open_tick || Motion::OVERHEAD + self.open_bytes + bytes.len() > MAX_PIECE {
            self.finish(encodings, send);
        }
        self.open.push(id);
        self.open_tick = tick;
        self.open_bytes += bytes.len();
    }

    /// Sends the open message, if there is one.
    pub(super) fn finish(&mut self, encodings: &Encodings, send: impl FnOnce(Bytes)) {
        if self.open.is_empty() {
            return;
        }
        let message = self.messages.entry_ref(self.open.as_slice()).or_insert_with(|| {
            let mut message = Vec::with_capacity(Motion::OVERHEAD + self.open_bytes);
            Motion { tick: self.open_tick, updates: &[] }.append_to(&mut message);
            for encoded in self.open.iter().filter_map(|&id| encodings.encoded(id)) {
                message.extend_from_slice(encoded.bytes);
            }
            message.into()
        });
        send(message.clone());
        self.open.clear();
        self.open_bytes = 0;
    }
}
