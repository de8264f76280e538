//! One client's motion lane: each block is sent until its last change is acknowledged.

use std::time::Duration;

use bevy_platform::collections::HashMap;
use bytes::Bytes;

use super::blocks::Blocks;
use crate::{
    base::{limits::MAX_PIECE, malformed::Malformed},
    link::lanes::Lanes,
    server::{
        frames::sender::FrameSender,
        groups::{GroupId, Index},
    },
    wire::{Reader, block::BlockId, message::Kind, motion_meta::millis},
};

/// In seconds: how long a block that is too large for a packet may have to wait on the state lane.
const MAX_WAIT: f64 = 0.05;

/// Versions are ticks, and zero is none.
struct Cursor {
    block: BlockId,
    group: GroupId,
    /// The first that it could be sent. An earlier base would give away what the block held then.
    first: u64,
    latest: u64,
    acknowledged: u64,
    sent: u64,
    /// In milliseconds.
    sent_at: u64,
    /// The last version that was too large for a packet, and went reliably.
    sent_reliably: u64,
}

#[derive(Default)]
pub(crate) struct MotionSender {
    /// Sorted by block. With many clients a tick finds them out of cache, where a map is far slower.
    cursors: Vec<Cursor>,
    /// Whether any is not acknowledged.
    is_busy: bool,
    /// Whether the last tick left any for want of bandwidth.
    is_short: bool,
}

/// Blocks mostly come in order, so this looks after the last one that it found first.
#[inline]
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

impl MotionSender {
    pub(crate) fn is_busy(&self) -> bool {
        self.is_busy
    }

    pub(crate) fn is_short(&self) -> bool {
        self.is_short
    }

    pub(crate) fn acknowledge(&mut self, reader: &mut Reader) -> Result<(), Malformed> {
        let mut next = 0;
        while !reader.is_empty() {
            let (block, version): (_, u64) = (BlockId(reader.varint()?), reader.varint()?);
            match find(&mut self.cursors, &mut next, block).ok() {
                Some(cursor) if version == 0 => {
                    (cursor.acknowledged, cursor.sent, cursor.sent_reliably) = (0, 0, 0);
                    self.is_busy = true;
                }
                Some(cursor) if (cursor.first..=cursor.latest).contains(&version) => {
                    cursor.acknowledged = cursor.acknowledged.max(version)
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Takes note of this tick's versions, and forgets the blocks that the client has no more.
    pub(crate) fn follow(
        &mut self,
        frames: &mut FrameSender,
        blocks: &Blocks,
        tick: u64,
        now: Duration,
    ) {
        let subscriptions = &mut frames.subscriptions;
        if std::mem::take(&mut subscriptions.any_dropped) {
            self.cursors.retain(|cursor| subscriptions.contains(cursor.group));
        }
        if !blocks.ended.is_empty() {
            self.cursors.retain(|cursor| blocks.ended.binary_search(&cursor.block).is_err());
        }
        let mut next = 0;
        // What changed up to the tick of subscribing comes with the entities.
        for (group, _) in subscriptions.iter().filter(|&(_, since)| since < tick) {
            for block in blocks.fresh_in(group) {
                self.is_busy = true;
                match find(&mut self.cursors, &mut next, block) {
                    Ok(cursor) => cursor.latest = tick,
                    Err(at) => self.cursors.insert(
                        at,
                        Cursor {
                            block,
                            group,
                            first: tick,
                            latest: tick,
                            acknowledged: 0,
                            sent: 0,
                            sent_at: millis(now),
                            sent_reliably: 0,
                        },
                    ),
                }
            }
        }
    }

    pub(crate) fn send(
        &mut self,
        frames: &FrameSender,
        link: &mut Lanes,
        tick: &mut MotionContext,
    ) {
        let MotionContext { now, resend_time, .. } = *tick;
        let mut due = std::mem::take(&mut tick.packer.due);
        self.is_busy = false;
        for (at, cursor) in
            self.cursors.iter().enumerate().filter(|(_, of)| of.acknowledged < of.latest)
        {
            self.is_busy = true;
            if cursor.sent != cursor.latest || now >= cursor.sent_at + resend_time {
                due.push((0.0, at));
            }
        }
        if self.is_short {
            // Whatever its weight, each gets its turn in the end.
            for (urgency, at) in &mut due {
                let Cursor { group, sent_at, .. } = self.cursors[*at];
                let weight =
                    tick.groups.get(group).map_or(0.0, |group| group.audience.weight(&frames.view));
                *urgency = weight * (now - sent_at + 1) as f32;
            }
            due.sort_by(|a, b| b.0.total_cmp(&a.0));
        }
        let mut room = link.unreliable_room();
        self.is_short = false;
        for (_, at) in due.drain(..) {
            let cursor = &mut self.cursors[at];
            self.is_short |= room == 0;
            let encoding =
                (room > 0).then(|| tick.blocks.encode(cursor.block, cursor.acknowledged));
            let Some(encoding) = encoding.flatten() else { continue };
            let bytes = tick.blocks.encoded(encoding);
            let len = bytes.len();
            if len < MAX_PIECE {
                tick.packer.add(encoding, tick.blocks, link);
            } else if link.rate().is_some_and(|rate| link.unsent() as f64 > rate * MAX_WAIT) {
                self.is_short = true;
                continue;
            } else if cursor.sent_reliably <= cursor.acknowledged {
                // One at a time, so that they can't pile up.
                cursor.sent_reliably = cursor.latest;
                link.send(&[&[Kind::Motion as u8][..], bytes].concat());
            } else {
                continue;
            }
            (cursor.sent, cursor.sent_at, room) = (cursor.latest, now, room.saturating_sub(len));
        }
        tick.packer.finish(tick.blocks, link);
        tick.packer.due = due;
    }
}

/// What all feeds share in one tick. Times are in milliseconds.
pub(crate) struct MotionContext<'a> {
    pub(crate) groups: &'a Index,
    pub(crate) blocks: &'a mut Blocks,
    pub(crate) packer: Packer,
    pub(crate) now: u64,
    pub(crate) resend_time: u64,
}

/// Packs blocks into messages for one client after another. Most have the same bases, and then
/// share the message.
#[derive(Default)]
pub(crate) struct Packer {
    /// The encodings in the open message.
    open: Vec<usize>,
    len: usize,
    made: HashMap<Vec<usize>, Bytes>,
    due: Vec<(f32, usize)>,
}

impl Packer {
    fn add(&mut self, encoding: usize, blocks: &Blocks, link: &mut Lanes) {
        let len = blocks.encoded(encoding).len();
        if 1 + self.len + len > MAX_PIECE {
            self.finish(blocks, link);
        }
        self.open.push(encoding);

        self.len += len;
    }

    fn finish(&mut self, blocks: &Blocks, link: &mut Lanes) {
        if self.open.is_empty() {
            return;
        }
        let message = self.made.entry_ref(self.open.as_slice()).or_insert_with(|| {
            let mut message = Vec::with_capacity(1 + self.len);
            message.push(Kind::Motion as u8);
            self.open
                .iter()
                .for_each(|&encoding| message.extend_from_slice(blocks.encoded(encoding)));
            message.into()
        });
        link.send_unreliable(message.clone());
        self.open.clear();

        self.len = 0;
    }
}
