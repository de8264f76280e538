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
    track::millis,
};

/// Versions are ticks, and zero is none.
struct Cursor {
    block: BlockId,
    acknowledged: u64,
    sent: u64,
    /// In milliseconds.
    sent_at: u64,
    /// The last version that was too large for a packet, and went reliably.
    sent_reliably: u64,
    listed: bool,
}

#[derive(Default)]
pub(crate) struct Feed {
    /// Sorted by block. With many clients a tick finds them out of cache, where a map is far slower.
    cursors: Vec<Cursor>,
    unacknowledged: Vec<BlockId>,
}

/// Blocks mostly come in order, so this looks after the last one that it found first.
fn find<'a>(
    cursors: &'a mut [Cursor],
    next: &mut usize,
    block: BlockId,
) -> Result<&'a mut Cursor, usize> {
    let at = match cursors.get(*next) {
        Some(cursor) if cursor.block == block => *next,
        _ => cursors.binary_search_by_key(&block, |cursor| cursor.block)?,
    };
    *next = at + 1;
    Ok(&mut cursors[at])
}

impl Feed {
    pub(super) fn is_busy(&self) -> bool {
        !self.unacknowledged.is_empty()
    }

    pub(super) fn acknowledge(&mut self, reader: &mut Reader) -> Result<(), Malformed> {
        let mut next = 0;
        while !reader.is_empty() {
            let (block, version): (_, u64) = (BlockId(reader.varint()?), reader.varint()?);
            match find(&mut self.cursors, &mut next, block).ok() {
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
        packer: &mut Packer,
        link: &mut Link,
        now: Duration,
        resend_time: Duration,
    ) {
        if blocks.any_ended {
            self.cursors.retain(|cursor| blocks.get_mut(cursor.block).is_some());
        }
        let mut next = 0;
        for block in stream.subscriptions.iter().flat_map(|(group, _)| blocks.fresh_in(group)) {
            match find(&mut self.cursors, &mut next, block) {
                Ok(cursor) if cursor.listed => continue,
                Ok(cursor) => cursor.listed = true,
                Err(at) => self.cursors.insert(
                    at,
                    Cursor {
                        block,
                        acknowledged: 0,
                        sent: 0,
                        sent_at: 0,
                        sent_reliably: 0,
                        listed: true,
                    },
                ),
            }
            self.unacknowledged.push(block);
        }
        let (now, resend_time) = (millis(now), millis(resend_time));
        next = 0;
        self.unacknowledged.retain(|&id| {
            let Some((cursor, block)) =
                find(&mut self.cursors, &mut next, id).ok().zip(blocks.get_mut(id))
            else {
                return false;
            };
            let version = block.version();
            // What changed up to the tick of subscribing comes with the entities.
            let wanted = stream
                .subscriptions
                .iter()
                .any(|(group, since)| group == block.group && since < version);
            cursor.listed = wanted && cursor.acknowledged < version;
            if !cursor.listed || cursor.sent == version && now < cursor.sent_at + resend_time {
                return cursor.listed;
            }
            let bytes = block.encode(id, cursor.acknowledged);
            if bytes.len() < MAX_PIECE {
                packer.add(bytes, link);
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
        packer.finish(link);
    }
}

/// Packs blocks into messages for one client after another. Most have the same bases, and then
/// share the message.
#[derive(Default)]
pub(super) struct Packer {
    open: Vec<u8>,
    /// The addresses of its blocks' encodings, which stay put for the tick.
    contents: Vec<usize>,
    made: HashMap<Vec<usize>, Bytes>,
}

impl Packer {
    fn add(&mut self, block: &Bytes, link: &mut Link) {
        if self.open.len() + block.len() > MAX_PIECE {
            self.finish(link);
        }
        if self.open.is_empty() {
            self.open.push(Kind::Motion as u8);
        }
        self.open.extend_from_slice(block);
        self.contents.push(block.as_ptr().addr());
    }

    fn finish(&mut self, link: &mut Link) {
        if !self.open.is_empty() {
            let message = self
                .made
                .entry_ref(self.contents.as_slice())
                .or_insert_with(|| Bytes::copy_from_slice(&self.open));
            link.send_unreliable(message.clone());
            self.open.clear();
            self.contents.clear();
        }
    }
}
