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
    /// How many slots it may have.
    capacity: usize,
    /// The slots without an occupant. The last of them is taken next.
    free: Vec<usize>,
    /// The generation of the slot that was occupied last.
    generation: SlotGeneration,
    /// Whether it is listed in [`Blocks::dirty`].
    dirty: bool,
    /// Its most recent encoding. This is not reset between ticks, so it counts only if the encoding
    /// that it points at is of this block.
    last_encoding: EncodingIndex,
}

impl Block {
    /// `slot_bytes` is about what one slot takes when it is sent absolutely.
    fn new(group: GroupId, table: TableIndex, shape: Shape, slot_bytes: usize) -> Self {
        let capacity = (BLOCK_BYTES / slot_bytes.max(1)).clamp(1, MAX_SLOTS);
        Self {
            group,
            table,
            history: History::new(shape),
            capacity,
            free: (0..capacity).rev().collect(),
            generation: SlotGeneration(0),
            dirty: false,
            last_encoding: EncodingIndex(0),
        }
    }
}

/// One of this tick's encodings.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct EncodingIndex(usize);

/// A block's latest version, encoded against one base.
struct Encoding {
    block: BlockId,
    /// This is [`Tick::NEVER`] for absolute values.
    base: Tick,
    /// Where it is in [`Blocks::encoded_bytes`].
    bytes: Range<usize>,
    /// The encoding of the same block that was made before this one.
    previous: Option<EncodingIndex>,
}

/// A block that has a free slot. These sort by group and table first, to be found by those.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Vacancy {
    group: GroupId,
    table: TableIndex,
    block: BlockId,
}

/// A block that has a new version. These sort by group first, to be found by that.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct SealedBlock {
    group: GroupId,
    block: BlockId,
}

/// When an edit of a slot is sent.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SendEdit {
    /// The edit causes a new version of its block.
    ThisTick,
    /// The edit waits until another one causes a version.
    WithNextVersion,
}

/// All blocks, and what this tick has made of them.
#[derive(Default)]
pub(crate) struct Blocks {
    by_id: HashMap<BlockId, Block>,
    /// The number of the block that was created last.
    last_id: u64,
    vacancies: BTreeSet<Vacancy>,
    /// The blocks that get a new version at the next seal.
    dirty: Vec<BlockId>,
    /// The tick of the latest seal.
    pub(super) tick: Tick,
    /// This tick's encodings, and the bytes of them all.
    encodings: Vec<Encoding>,
    encoded_bytes: Vec<u8>,
    scratch: Vec<u8>,
    /// The blocks that got a version in this tick, sorted.
    sealed: Vec<SealedBlock>,
    /// The blocks that have lost their last occupant since the last tick. Sealing sorts them.
    pub(crate) ended: Vec<BlockId>,
}

impl Blocks {
    /// The ids of its blocks count on from `last_id`.
    pub(super) fn new(last_id: u64) -> Self {
        Self { last_id, ..Self::default() }
    }

    /// Encodes the block's latest version for a client that holds the version `acknowledged`, or
    /// finds the encoding that another client got. Returns `None` if the block has ended.
    pub(super) fn encode(&mut self, id: BlockId, acknowledged: Tick) -> Option<EncodingIndex> {
        let Self { by_id, tick, encodings, encoded_bytes, scratch, .. } = self;
        let block = by_id.get_mut(&id)?;
        let previous = match encodings.get(block.last_encoding.0) {
            Some(encoding) if encoding.block == id => Some(block.last_encoding),
            _ => None,
        };
        let encoded_against = |base| {
            std::iter::successors(previous, |index| encodings[index.0].previous)
                .find(|index| encodings[index.0].base == base)
        };
        if let Some(index) = encoded_against(acknowledged) {
            return Some(index);
        }
        let base = block.history.find(acknowledged);
        if base.is_none()
            && let Some(index) = encoded_against(Tick::NEVER)
        {
            return Some(index);
        }

        scratch.clear();
        block.history.write(base, scratch);
        let update = BlockUpdate {
            block: id,
            table: block.table,
            version: block.history.latest(),
            base: base.is_some().then_some(acknowledged),
            difference: scratch,
        };
        let start = encoded_bytes.len();
        update.write(*tick, encoded_bytes);
        block.last_encoding = EncodingIndex(encodings.len());
        encodings.push(Encoding {
            block: id,
            base: update.base.unwrap_or(Tick::NEVER),
            bytes: start..encoded_bytes.len(),
            previous,
        });
        Some(block.last_encoding)
    }

    pub(super) fn encoded(&self, encoding: EncodingIndex) -> &[u8] {
        &self.encoded_bytes[self.encodings[encoding.0].bytes.clone()]
    }

    /// In a large world the blocks are out of cache. Touching many in a tight loop has the
    /// processor fetch them side by side, and not each in turn as it is edited.
    pub(super) fn prefetch(&self, slots: impl Iterator<Item = Slot>) {
        /// Up to this many blocks are taken to be in the cache already.
        const FEW: usize = 256;
        if self.by_id.len() <= FEW {
            return;
        }
        let mut touched = 0;
        for slot in slots {
            if let Some(block) = self.by_id.get(&slot.block) {
                touched ^= block.history.touch(slot.index) ^ i64::from(block.dirty);
            }
        }
        std::hint::black_box(touched);
    }

    /// Whether any block got a version or ended in this tick.
    pub(crate) fn has_changes(&self) -> bool {
        !self.sealed.is_empty() || !self.ended.is_empty()
    }

    /// The group's blocks that got a version in this tick, in order.
    pub(super) fn sealed_in(&self, group: GroupId) -> impl Iterator<Item = BlockId> {
        let start = self.sealed.partition_point(|sealed| sealed.group < group);
        self.sealed[start..]
            .iter()
            .take_while(move |sealed| sealed.group == group)
            .map(|sealed| sealed.block)
    }

    /// Takes a free slot, in a new block if need be. `slot_bytes` tells about what the slot takes
    /// when it is sent absolutely, which decides the capacity of a new block.
    pub(super) fn occupy(
        &mut self,
        group: GroupId,
        table: TableIndex,
        shape: Shape,
        slot_bytes: impl FnOnce() -> usize,
    ) -> Slot {
        let vacancy = |block| Vacancy { group, table, block };
        let candidates = vacancy(BlockId(0))..=vacancy(BlockId(u64::MAX));
        let id = match self.vacancies.range(candidates).next() {
            Some(found) => found.block,
            None => {
                self.last_id += 1;
                let id = BlockId(self.last_id);
                self.vacancies.insert(vacancy(id));
                id
            }
        };
        let block =
            self.by_id.entry(id).or_insert_with(|| Block::new(group, table, shape, slot_bytes()));
        let index = block.free.pop().expect("a full block is not listed as having room");
        if block.free.is_empty() {
            self.vacancies.remove(&vacancy(id));
        }
        block.generation.0 += 1;
        block.history.grow_to(index + 1);
        Slot { block: id, index, generation: block.generation }
    }

    /// Frees the slot, and ends its block if no other slot is occupied.
    pub(super) fn vacate(&mut self, slot: Slot) {
        let Some(block) = self.by_id.get_mut(&slot.block) else { return };
        // A later joiner must not find what stood here.
        let (numbers, blobs) = block.history.edit(slot.index);
        numbers.fill(0);
        blobs.fill(Bytes::new());
        block.free.push(slot.index);
        let vacancy = Vacancy { group: block.group, table: block.table, block: slot.block };
        if block.free.len() < block.capacity {
            self.vacancies.insert(vacancy);
        } else {
            self.vacancies.remove(&vacancy);
            self.by_id.remove(&slot.block);
            self.ended.push(slot.block);
        }
    }

    /// Returns the slot's numbers and blobs, for the caller to fill.
    #[inline]
    pub(super) fn edit(
        &mut self,
        slot: Slot,
        send: SendEdit,
    ) -> Option<(&mut [i64], &mut [Bytes])> {
        let block = self.by_id.get_mut(&slot.block)?;
        if send == SendEdit::ThisTick && !block.dirty {
            block.dirty = true;
            self.dirty.push(slot.block);
        }
        Some(block.history.edit(slot.index))
    }

    /// Makes a version of each changed block that somebody watches.
    pub(crate) fn seal(&mut self, tick: Tick, is_watched: impl Fn(GroupId) -> bool) {
        self.tick = tick;
        self.sealed.clear();
        self.encodings.clear();
        self.encoded_bytes.clear();
        for id in self.dirty.drain(..) {
            let Some(block) = self.by_id.get_mut(&id) else { continue };
            block.dirty = false;
            if is_watched(block.group) {
                block.history.seal(tick);
                self.sealed.push(SealedBlock { group: block.group, block: id });
            } else {
                block.history.forget();
            }
        }
        self.sealed.sort_unstable();
        self.ended.sort_unstable();
    }
}
