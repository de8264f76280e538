//! The motion lane's blocks. Each holds one component of up to 64 entities of one group, and is
//! encoded once for each version that some client has as its base.

use std::{collections::BTreeSet, ops::Range};

use bevy_platform::collections::HashMap;
use bytes::Bytes;

use super::history::History;
use crate::{
    base::{index::TableIndex, time::Tick},
    server::groups::GroupId,
    wire::{
        block::{BlockId, MAX_SLOTS, Shape},
        message::BlockUpdate,
        motion_meta::Slot,
        slot::SlotGeneration,
    },
};

/// What a block should take when every slot is sent absolutely, so that it fits a packet.
const BLOCK_BYTES: usize = 1000;

struct Block {
    group: GroupId,
    table: TableIndex,
    history: History,
    capacity: usize,
    free: Vec<usize>,
    /// The generation of the slot that was occupied last.
    generation: SlotGeneration,
    dirty: bool,
    /// The last of its encodings, if that is of this tick.
    encoded: usize,
}

/// A block's latest version against one base, which is zero for none.
struct Encoding {
    block: BlockId,
    base: Tick,
    bytes: Range<usize>,
    /// Another of the same block.
    previous: Option<usize>,
}

#[derive(Default)]
pub(crate) struct Blocks {
    blocks: HashMap<BlockId, Block>,
    made: u64,
    with_room: BTreeSet<(GroupId, TableIndex, BlockId)>,
    dirty: Vec<BlockId>,
    /// This tick's.
    encodings: Vec<Encoding>,
    bytes: Vec<u8>,
    scratch: Vec<u8>,
    /// This tick's new versions, sorted.
    fresh: Vec<(GroupId, BlockId)>,
    /// Those that lost their last tenant since the last tick; sorted once it is sealed.
    pub(crate) ended: Vec<BlockId>,
}

impl Blocks {
    pub(crate) fn new(made: u64) -> Self {
        Self { made, ..Self::default() }
    }

    /// The latest version for a client that has `acknowledged`, as a number for [`encoded`](Self::encoded).
    pub(crate) fn encode(&mut self, id: BlockId, acknowledged: Tick) -> Option<usize> {
        let Self { blocks, encodings, bytes, scratch, .. } = self;
        let block = blocks.get_mut(&id)?;
        let previous =
            Some(block.encoded).filter(|&at| encodings.get(at).is_some_and(|of| of.block == id));
        let known = |base| {
            std::iter::successors(previous, |&at| encodings[at].previous)
                .find(|&at| encodings[at].base == base)
        };
        if let Some(at) = known(acknowledged) {
            return Some(at);
        }
        let found = block.history.find(acknowledged);
        if let Some(at) = known(Tick::NEVER).filter(|_| found.is_none()) {
            return Some(at);
        }
        let (start, base) = (bytes.len(), found.map(|_| acknowledged));
        scratch.clear();
        block.history.write(found, scratch);
        BlockUpdate {
            block: id,
            table: block.table,
            version: block.history.latest(),
            base,
            difference: scratch,
        }
        .write(bytes);
        block.encoded = encodings.len();
        encodings.push(Encoding {
            block: id,
            base: base.unwrap_or(Tick::NEVER),
            bytes: start..bytes.len(),
            previous,
        });
        Some(block.encoded)
    }

    pub(crate) fn encoded(&self, encoding: usize) -> &[u8] {
        &self.bytes[self.encodings[encoding].bytes.clone()]
    }

    /// In a large world the blocks are out of cache. Touching many in a tight loop has the
    /// processor fetch them side by side, and not each in turn as it is edited.
    pub(crate) fn warm(&self, slots: impl Iterator<Item = Slot>) {
        const FEW: usize = 256;
        if self.blocks.len() > FEW {
            let touch = |slot: Slot| {
                self.blocks
                    .get(&slot.block)
                    .map_or(0, |of| of.history.peek(slot.index) ^ i64::from(of.dirty))
            };
            std::hint::black_box(slots.fold(0, |all, slot| all ^ touch(slot)));
        }
    }

    pub(crate) fn has_news(&self) -> bool {
        !self.fresh.is_empty() || !self.ended.is_empty()
    }

    pub(crate) fn fresh_in(&self, group: GroupId) -> impl Iterator<Item = BlockId> {
        let start = self.fresh.partition_point(|&(of, _)| of < group);
        self.fresh[start..].iter().take_while(move |&&(of, _)| of == group).map(|&(_, id)| id)
    }

    /// `bytes` is about what the slot takes, absolutely.
    pub(crate) fn occupy(
        &mut self,
        group: GroupId,
        table: TableIndex,
        shape: Shape,
        bytes: impl FnOnce() -> usize,
    ) -> Slot {
        let open = self
            .with_room
            .range((group, table, BlockId(0))..=(group, table, BlockId(u64::MAX)))
            .next();
        let id = open.map(|&(.., id)| id).unwrap_or_else(|| {
            self.made += 1;
            self.with_room.insert((group, table, BlockId(self.made)));
            BlockId(self.made)
        });
        let block = self.blocks.entry(id).or_insert_with(|| {
            let capacity = (BLOCK_BYTES / bytes().max(1)).clamp(1, MAX_SLOTS);
            Block {
                group,
                table,
                history: History::new(shape),
                capacity,
                free: (0..capacity).rev().collect(),
                generation: SlotGeneration(0),
                dirty: false,
                encoded: 0,
            }
        });
        let index = block.free.pop().expect("a full block is not listed as having room");
        if block.free.is_empty() {
            self.with_room.remove(&(group, table, id));
        }
        block.generation.0 += 1;
        block.history.grow_to(index + 1);
        Slot { block: id, index, generation: block.generation }
    }

    pub(crate) fn vacate(&mut self, slot: Slot) {
        let Some(block) = self.blocks.get_mut(&slot.block) else { return };
        // A later joiner must not find what stood here.
        let (numbers, blobs) = block.history.edit(slot.index);
        numbers.fill(0);
        blobs.fill(Bytes::new());
        block.free.push(slot.index);
        let key = (block.group, block.table, slot.block);
        if block.free.len() < block.capacity {
            self.with_room.insert(key);
        } else {
            self.with_room.remove(&key);
            self.blocks.remove(&slot.block);
            self.ended.push(slot.block);
        }
    }

    /// The slot's numbers and blobs, to fill. Without `send`, they go with the next version.
    #[inline]
    pub(crate) fn edit(&mut self, slot: Slot, send: bool) -> Option<(&mut [i64], &mut [Bytes])> {
        let block = self.blocks.get_mut(&slot.block)?;
        if send && !std::mem::replace(&mut block.dirty, true) {
            self.dirty.push(slot.block);
        }
        Some(block.history.edit(slot.index))
    }

    /// Makes a version of each changed block that somebody watches.
    pub(crate) fn seal(&mut self, tick: Tick, is_watched: impl Fn(GroupId) -> bool) {
        self.fresh.clear();
        self.encodings.clear();
        self.bytes.clear();
        for id in self.dirty.drain(..) {
            let Some(block) = self.blocks.get_mut(&id) else { continue };
            block.dirty = false;

            if is_watched(block.group) {
                block.history.seal(tick);
                self.fresh.push((block.group, id));
            } else {
                block.history.forget();
            }
        }
        self.fresh.sort_unstable();
        self.ended.sort_unstable();
    }
}
