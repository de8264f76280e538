//! One client's motion lane: each block is sent until its last change is acknowledged.

use bevy_platform::collections::HashMap;
use bytes::Bytes;

use super::blocks::Blocks;
use crate::{
    base::{
        limits::MAX_PIECE,
        time::{Millis, Tick},
    },
    link::lanes::Lanes,
    server::{
        clock::ServerClock,
        frames::sender::FrameSender,
        groups::{GroupId, Index},
    },
    wire::{
        block::BlockId,
        message::{BlockAck, Message, Motion, MotionAcks},
    },
};

/// In seconds: how long a block that is too large for a packet may have to wait on the state lane.
const MAX_WAIT: f64 = 0.05;

/// Versions are ticks, and zero is none.
struct Cursor {
    block: BlockId,
    group: GroupId,
    /// The first that it could be sent. An earlier base would give away what the block held then.
    first: Tick,
    latest: Tick,
    acknowledged: Tick,
    sent: Tick,
    sent_at: Millis,
    /// The last version that was too large for a packet, and went reliably.
    sent_reliably: Tick,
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

    pub(crate) fn acknowledge(&mut self, acks: &MotionAcks) {
        let mut next = 0;
        for &BlockAck { block, version } in &acks.0 {
            match find(&mut self.cursors, &mut next, block).ok() {
                Some(cursor) if version == Tick::NEVER => {
                    cursor.acknowledged = Tick::NEVER;
                    cursor.sent = Tick::NEVER;
                    cursor.sent_reliably = Tick::NEVER;
                    self.is_busy = true;
                }
                Some(cursor) if (cursor.first..=cursor.latest).contains(&version) => {
                    cursor.acknowledged = cursor.acknowledged.max(version)
                }
                _ => {}
            }
        }
    }

    /// Takes note of this tick's versions, and forgets the blocks that the client has no more.
    pub(crate) fn follow(
        &mut self,
        frames: &mut FrameSender,
        blocks: &Blocks,
        clock: &ServerClock,
    ) {
        let tick = clock.tick;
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
                            acknowledged: Tick::NEVER,
                            sent: Tick::NEVER,
                            sent_at: clock.millis(),
                            sent_reliably: Tick::NEVER,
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
                *urgency = weight * ((now - sent_at).0 + 1) as f32;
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
            if Motion::OVERHEAD + len <= MAX_PIECE {
                tick.packer.add(encoding, tick.blocks, link);
            } else if link.rate().is_some_and(|rate| link.unsent() as f64 > rate * MAX_WAIT) {
                self.is_short = true;
                continue;
            } else if cursor.sent_reliably <= cursor.acknowledged {
                // One at a time, so that they can't pile up.
                cursor.sent_reliably = cursor.latest;
                link.send(&Motion { updates: bytes }.to_bytes());
            } else {
                continue;
            }
            (cursor.sent, cursor.sent_at, room) = (cursor.latest, now, room.saturating_sub(len));
        }
        tick.packer.finish(tick.blocks, link);
        tick.packer.due = due;
    }
}

/// What all feeds share in one tick.
pub(crate) struct MotionContext<'a> {
    pub(crate) groups: &'a Index,
    pub(crate) blocks: &'a mut Blocks,
    pub(crate) packer: Packer,
    pub(crate) now: Millis,
    pub(crate) resend_time: Millis,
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
        if Motion::OVERHEAD + self.len + len > MAX_PIECE {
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
            let mut message = Vec::with_capacity(Motion::OVERHEAD + self.len);
            Motion { updates: &[] }.append_to(&mut message);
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
