//! One client's motion lane: each block is sent until its last change is acknowledged.

use std::time::Duration;

use super::{
    blocks::Blocks,
    encodings::{Encoded, EncodingId},
    held::{Held, Offered},
    packer::Packer,
    shares::SeenSlots,
    sight::Sight,
};
use crate::{
    base::{
        limits::MAX_PIECE,
        time::{Millis, Tick},
    },
    link::lanes::Lanes,
    server::{
        clock::ServerClock,
        frames::{sender::FrameSender, subscriptions::Subscriptions},
        groups::{GroupId, GroupRegistry},
    },
    wire::{
        block::BlockId,
        message::{BlockAck, Message, Motion, MotionAcks},
    },
    world::sight::view::View,
};

/// A block that is too large for a packet takes the reliable lane, unless it would have to wait
/// there for longer than this.
const MAX_WAIT: Duration = Duration::from_millis(50);

/// How much of a block a client sees.
enum Scope {
    /// The block is this group's own.
    Whole(GroupId),
    Shared(Box<Sight>),
}

/// How far one client has got with one block. A version is named by its tick, and
/// [`Tick::NEVER`] stands for none.
struct Cursor {
    block: BlockId,
    scope: Scope,
    held: Held,
    /// The last version with a change that the client sees.
    latest: Tick,
    /// For a shared block, the newest of these may be later than `latest`.
    offered: Offered,
    sent: Tick,
    sent_at: Millis,
    /// What was sent then, and how many more ticks are to repeat it unless a later version comes.
    sent_encoding: EncodingId,
    copies_left: u8,
    /// The last version that was too large for a packet, and went reliably.
    sent_reliably: Tick,
}

impl Cursor {
    /// A cursor for a block whose first version for this client is that of this tick.
    fn new(block: BlockId, scope: Scope, clock: &ServerClock) -> Self {
        Self {
            block,
            scope,
            held: Held::new(clock.tick),
            latest: clock.tick,
            offered: Offered::default(),
            sent: Tick::NEVER,
            sent_at: clock.millis(),
            sent_encoding: EncodingId::default(),
            copies_left: 0,
            sent_reliably: Tick::NEVER,
        }
    }

    /// Returns the encoding of the block's latest version that the client is to be sent.
    #[inline]
    fn encode(&mut self, blocks: &mut Blocks) -> Option<EncodingId> {
        let sight = match &self.scope {
            Scope::Whole(_) => None,
            Scope::Shared(sight) => Some(&**sight),
        };
        let id = blocks.encode(self.block, self.held, sight)?;
        let encoding = blocks.encodings.get(id)?;
        self.offered.add(encoding.version);
        if let Some(oldest) = encoding.from.oldest() {
            self.held.first = oldest;
        }
        Some(id)
    }
}

/// Looks up the cursors of several blocks. Blocks mostly come in order, so it tries the cursor
/// after the one that it found last before it searches.
#[derive(Default)]
struct CursorSearch {
    next: usize,
}

impl CursorSearch {
    /// As with `binary_search`, the error is where the missing cursor belongs.
    #[inline]
    fn find<'a>(
        &mut self,
        cursors: &'a mut [Cursor],
        block: BlockId,
    ) -> Result<&'a mut Cursor, usize> {
        let position = match cursors.get(self.next) {
            Some(cursor) if cursor.block == block => self.next,
            _ => cursors.binary_search_by_key(&block, |cursor| cursor.block)?,
        };
        self.next = position + 1;
        Ok(&mut cursors[position])
    }
}

/// A block that a client is to be sent in this tick.
struct DueBlock {
    /// Its position among the client's cursors.
    cursor: usize,
    /// When bandwidth is short, the more urgent blocks go first.
    urgency: f32,
}

/// What the motion senders of all clients share in one tick.
pub(crate) struct MotionContext<'a> {
    groups: &'a GroupRegistry,
    pub(crate) blocks: &'a mut Blocks,
    now: Millis,
    packer: Packer,
    /// Buffers that each client uses in turn.
    due: Vec<DueBlock>,
    repeats: Vec<EncodingId>,
}

impl<'a> MotionContext<'a> {
    pub(crate) fn new(groups: &'a GroupRegistry, blocks: &'a mut Blocks, now: Millis) -> Self {
        Self {
            groups,
            blocks,
            now,
            packer: Packer::default(),
            due: Vec::new(),
            repeats: Vec::new(),
        }
    }
}

/// Decides which blocks one client is sent, and against which bases.
#[derive(Default)]
pub(crate) struct MotionSender {
    /// Sorted by block. With many clients a tick finds them out of cache, where a map is far
    /// slower.
    cursors: Vec<Cursor>,
    is_busy: bool,
    is_short: bool,
}

impl MotionSender {
    /// Whether the latest version of any block is not acknowledged.
    pub(crate) fn is_busy(&self) -> bool {
        self.is_busy
    }

    /// Whether the last tick left any block unsent for want of bandwidth.
    pub(crate) fn is_short(&self) -> bool {
        self.is_short
    }

    pub(crate) fn acknowledge(&mut self, acks: &MotionAcks) {
        let mut search = CursorSearch::default();
        for &BlockAck { block, version } in &acks.0 {
            let Ok(cursor) = search.find(&mut self.cursors, block) else { continue };
            if version == Tick::NEVER {
                // The client lacks the base, so it starts over with absolute values.
                cursor.held = Held::new(cursor.held.first);
                cursor.sent = Tick::NEVER;
                cursor.sent_reliably = Tick::NEVER;
                self.is_busy = true;
            } else if cursor.offered.may_contain(version) {
                cursor.held.add(version);
            }
        }
    }

    /// Takes note of this tick's versions, and forgets the blocks that the client has no more.
    pub(crate) fn update_cursors(
        &mut self,
        subscriptions: &mut Subscriptions,
        blocks: &mut Blocks,
        clock: &ServerClock,
    ) {
        if std::mem::take(&mut subscriptions.any_dropped) {
            self.cursors.retain(|cursor| match cursor.scope {
                Scope::Whole(group) => subscriptions.has_lasted(group, cursor.held.first),
                Scope::Shared(_) => true,
            });
        }
        if !blocks.ended.is_empty() {
            self.cursors.retain(|cursor| blocks.ended.binary_search(&cursor.block).is_err());
        }
        if !blocks.shares.is_empty() {
            let seen = blocks.shares.seen_in(subscriptions.groups());
            self.update_shared(&seen, blocks, clock);
        }
        if !blocks.has_sealed_own() {
            return;
        }
        let mut search = CursorSearch::default();
        // What changed up to the tick of subscribing comes with the entities.
        for group in subscriptions.subscribed_before(clock.tick) {
            for block in blocks.sealed_in(group) {
                self.is_busy = true;
                match search.find(&mut self.cursors, block) {
                    Ok(cursor) => cursor.latest = clock.tick,
                    Err(position) => {
                        self.cursors
                            .insert(position, Cursor::new(block, Scope::Whole(group), clock));
                    }
                }
            }
        }
    }

    /// Does the same for the shared blocks, of which the client now sees `seen`.
    fn update_shared(&mut self, seen: &[SeenSlots], blocks: &Blocks, clock: &ServerClock) {
        self.cursors.retain(|cursor| {
            matches!(cursor.scope, Scope::Whole(_))
                || seen.binary_search_by_key(&cursor.block, |seen| seen.block).is_ok()
        });
        let mut search = CursorSearch::default();
        for &SeenSlots { block, slots, .. } in seen {
            let has_news = blocks.news_in(block) & slots != 0;
            self.is_busy |= has_news;
            match search.find(&mut self.cursors, block) {
                Ok(cursor) => {
                    if has_news {
                        cursor.latest = clock.tick;
                    }
                    if let Scope::Shared(sight) = &mut cursor.scope {
                        sight.update(slots, clock.tick);
                    }
                }
                Err(position) if has_news => {
                    let scope = Scope::Shared(Box::new(Sight::new(slots)));
                    self.cursors.insert(position, Cursor::new(block, scope, clock));
                }
                Err(_) => {}
            }
        }
    }

    /// Sends the blocks that are due, as far as the link has room for them.
    pub(crate) fn send(
        &mut self,
        frames: &FrameSender,
        link: &mut Lanes,
        context: &mut MotionContext,
    ) {
        self.list_due(link.unreliable_timeout().into(), context);
        if self.is_short {
            self.sort_by_urgency(&frames.view, context);
        }
        self.send_due(frames.is_stalled(), link, context);
        if !self.is_short && !context.repeats.is_empty() {
            send_repeats(link, context);
        }
        context.repeats.clear();
    }

    /// Lists the blocks whose latest version is unsent or has gone unacknowledged for `timeout`, and
    /// those that are to be repeated.
    fn list_due(&mut self, timeout: Millis, context: &mut MotionContext) {
        self.is_busy = false;
        for (position, cursor) in self.cursors.iter_mut().enumerate() {
            if cursor.held.newest < cursor.latest {
                self.is_busy = true;
                if cursor.sent != cursor.latest || context.now >= cursor.sent_at + timeout {
                    context.due.push(DueBlock { cursor: position, urgency: 0.0 });
                } else if cursor.copies_left > 0 {
                    cursor.copies_left -= 1;
                    context.repeats.push(cursor.sent_encoding);
                }
            }
        }
    }

    /// A block's urgency grows as it waits, so whatever its weight, it gets its turn in the end.
    fn sort_by_urgency(&self, view: &View, context: &mut MotionContext) {
        let weight_of =
            |id| context.groups.get(id).map_or(0.0, |group| group.audience.weight(view));
        for due in &mut context.due {
            let cursor = &self.cursors[due.cursor];
            let weight = match &cursor.scope {
                Scope::Whole(group) => weight_of(*group),
                Scope::Shared(sight) => {
                    let groups = context.blocks.groups_in(cursor.block, sight.visible());
                    groups.map(weight_of).fold(0.0, f32::max)
                }
            };
            let waited = context.now - cursor.sent_at + Millis::ONE;
            due.urgency = weight * waited.0 as f32;
        }
        context.due.sort_by(|a, b| b.urgency.total_cmp(&a.urgency));
    }

    fn send_due(&mut self, is_stalled: bool, link: &mut Lanes, context: &mut MotionContext) {
        let MotionContext { blocks, now, packer, due, .. } = context;
        let mut room = link.unreliable_room();
        let copies = link.copies();
        self.is_short = false;
        for due in due.drain(..) {
            if room == 0 {
                self.is_short = true;
                break;
            }
            let cursor = &mut self.cursors[due.cursor];
            let Some(id) = cursor.encode(blocks) else { continue };
            let Some(encoded) = blocks.encodings.encoded(id) else { continue };
            let Encoded { tick, bytes, .. } = encoded;
            if Motion::OVERHEAD + bytes.len() <= MAX_PIECE {
                packer.add(encoded, &blocks.encodings, |message| link.send_unreliable(message));
                cursor.sent_encoding = id;
                cursor.copies_left = copies;
            } else if is_stalled || reliable_lane_is_slow(link) {
                // A stall ends only when the reliable lane is empty.
                self.is_short = true;
                continue;
            } else if cursor.sent_reliably > cursor.held.newest {
                // Large versions go one at a time, so that they can't pile up.
                continue;
            } else {
                cursor.sent_reliably = cursor.offered.newest;
                cursor.copies_left = 0;
                link.send(&Motion { tick, updates: bytes }.to_bytes());
            }
            cursor.sent = cursor.latest;
            cursor.sent_at = *now;
            room = room.saturating_sub(bytes.len());
        }
        packer.finish(&blocks.encodings, |message| link.send_unreliable(message));
    }
}

fn send_repeats(link: &mut Lanes, context: &mut MotionContext) {
    let MotionContext { blocks, packer, repeats, .. } = context;
    let encodings = &blocks.encodings;
    // Those of one tick share messages, and keep the order of their blocks.
    repeats.sort_by_key(|&id| encodings.encoded(id).map(|encoded| encoded.tick));
    for encoded in repeats.iter().filter_map(|&id| encodings.encoded(id)) {
        packer.add(encoded, encodings, |message| link.send_repeat(message));
    }
    packer.finish(encodings, |message| link.send_repeat(message));
}

/// Whether a reliable message would wait for longer than [`MAX_WAIT`] before it is sent.
fn reliable_lane_is_slow(link: &Lanes) -> bool {
    link.rate().is_some_and(|rate| link.unsent() as f64 > rate * MAX_WAIT.as_secs_f64())
}
