//! One client's motion lane: each block is sent until its last change is acknowledged.

use std::time::Duration;

use bevy_platform::collections::HashMap;
use bytes::Bytes;

use super::{blocks::Blocks, stream::Stream};
use crate::wire::{
    Malformed, Reader,
    link::{Link, MAX_PIECE},
    message::Kind,
    sheet::BlockId,
};

/// Versions are ticks, and zero is none.
#[derive(Default)]
struct Cursor {
    acknowledged: u64,
    sent: u64,
    sent_at: Duration,
    /// The last version that was too large for a packet, and went reliably.
    sent_reliably: u64,
    listed: bool,
}

#[derive(Default)]
pub(crate) struct Feed {
    cursors: HashMap<BlockId, Cursor>,
    unacknowledged: Vec<BlockId>,
}

impl Feed {
    pub(super) fn is_busy(&self) -> bool {
        !self.unacknowledged.is_empty()
    }

    pub(super) fn acknowledge(&mut self, reader: &mut Reader) -> Result<(), Malformed> {
        while !reader.is_empty() {
            let (block, version): (_, u64) = (BlockId(reader.varint()?), reader.varint()?);
            match self.cursors.get_mut(&block) {
                Some(cursor) if version == 0 => {
                    (cursor.acknowledged, cursor.sent, cursor.sent_reliably) = (0, 0, 0)
                }
                Some(cursor) => cursor.acknowledged = cursor.acknowledged.max(version),
                None => {}
            }
        }
        Ok(())
    }

    pub(super) fn send(
        &mut self,
        stream: &Stream,
        blocks: &mut Blocks,
        link: &mut Link,
        now: Duration,
        resend_time: Duration,
    ) {
        if !self.cursors.is_empty() {
            blocks.ended.iter().for_each(|id| _ = self.cursors.remove(id));
        }
        for id in stream.groups().flat_map(|(group, _)| blocks.fresh_in(group)) {
            if !std::mem::replace(&mut self.cursors.entry(id).or_default().listed, true) {
                self.unacknowledged.push(id);
            }
        }
        let mut message = Vec::new();
        self.unacknowledged.retain(|&id| {
            let Some((cursor, block)) = self.cursors.get_mut(&id).zip(blocks.get_mut(id)) else {
                return false;
            };
            let version = block.version();
            // What changed up to the tick of subscribing comes with the entities.
            let wanted =
                stream.groups().any(|(group, since)| group == block.group && since < version);
            cursor.listed = wanted && cursor.acknowledged < version;
            if !cursor.listed || cursor.sent == version && now < cursor.sent_at + resend_time {
                return cursor.listed;
            }
            let bytes = block.encode(id, cursor.acknowledged);
            if bytes.len() < MAX_PIECE {
                if message.len() + bytes.len() > MAX_PIECE {
                    link.send_unreliable(Bytes::from(std::mem::take(&mut message)));
                }
                if message.is_empty() {
                    message.reserve_exact(MAX_PIECE);
                    message.push(Kind::Motion as u8);
                }
                message.extend_from_slice(bytes);
            } else if cursor.sent_reliably <= cursor.acknowledged {
                // One at a time, so that they can't pile up.
                cursor.sent_reliably = version;
                link.send(&[&[Kind::Motion as u8][..], bytes].concat());
            } else {
                return true;
            }
            (cursor.sent, cursor.sent_at) = (version, now);
            true
        });
        if !message.is_empty() {
            link.send_unreliable(message.into());
        }
    }
}
