//! The motion lane's blocks. Each holds one component of up to 64 entities of one group, and is
//! encoded once for each version that some client has as its base.

use std::{
    collections::{BTreeSet, VecDeque},
    time::Duration,
};

use bevy_platform::collections::HashMap;
use bytes::Bytes;

use super::groups::GroupId;
use crate::wire::{
    Writer,
    sheet::{BlockHead, BlockId, MAX_SLOTS, Shape, Sheet},
    track::Slot,
};

/// A client whose base is older than either of these gets absolute values.
const HISTORY: Duration = Duration::from_millis(1500);
const MAX_VERSIONS: usize = 48;
/// What a block should take when every slot is sent absolutely, so that it fits a packet.
const BLOCK_BYTES: usize = 1000;

struct Version {
    tick: u64,
    made: Duration,
    sheet: Sheet,
}

pub(super) struct Block {
    pub(super) group: GroupId,
    table: usize,
    shape: Shape,
    sheet: Sheet,
    capacity: usize,
    free: Vec<usize>,
    tenants: i64,
    dirty: bool,
    versions: VecDeque<Version>,
    /// The latest version against each base that was asked for.
    encoded: Vec<(Option<u64>, Bytes)>,
}

impl Block {
    pub(super) fn version(&self) -> u64 {
        self.versions.back().map_or(0, |version| version.tick)
    }

    /// The latest version, for a client that has `acknowledged`.
    pub(super) fn encode(&mut self, id: BlockId, acknowledged: u64) -> &Bytes {
        let base = self.versions.iter().rev().find(|version| version.tick == acknowledged);
        let base_tick = base.map(|base| base.tick);
        let at = self.encoded.iter().position(|(of, _)| *of == base_tick).unwrap_or_else(|| {
            let (mut out, mut body) = (Vec::new(), Vec::with_capacity(BLOCK_BYTES));
            if let Some(latest) = self.versions.back() {
                latest
                    .sheet
                    .write(base.map_or(&Sheet::new(self.shape), |base| &base.sheet), &mut body);
                BlockHead { block: id, table: self.table, version: latest.tick, base: base_tick }
                    .write(&mut out);
                out.sized(&body);
            }
            self.encoded.push((base_tick, out.into()));
            self.encoded.len() - 1
        });
        &self.encoded[at].1
    }
}

#[derive(Default)]
pub(crate) struct Blocks {
    blocks: HashMap<BlockId, Block>,
    made: u64,
    with_room: BTreeSet<(GroupId, usize, BlockId)>,
    dirty: Vec<BlockId>,
    /// Those with more than one version.
    aging: BTreeSet<BlockId>,
    /// This tick's new versions, sorted.
    fresh: Vec<(GroupId, BlockId)>,
    /// Whether any lost its last tenant since the last tick.
    pub(super) any_ended: bool,
}

impl Blocks {
    pub(super) fn get_mut(&mut self, id: BlockId) -> Option<&mut Block> {
        self.blocks.get_mut(&id)
    }

    pub(super) fn has_news(&self) -> bool {
        !self.fresh.is_empty() || self.any_ended
    }

    pub(super) fn fresh_in(&self, group: GroupId) -> impl Iterator<Item = BlockId> {
        let start = self.fresh.partition_point(|&(of, _)| of < group);
        self.fresh[start..].iter().take_while(move |&&(of, _)| of == group).map(|&(_, id)| id)
    }

    /// `bytes` is about what the slot takes, absolutely.
    pub(super) fn occupy(
        &mut self,
        group: GroupId,
        table: usize,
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
                shape,
                sheet: Sheet::new(shape),
                capacity,
                free: (0..capacity).rev().collect(),
                tenants: 0,
                dirty: false,
                versions: VecDeque::new(),
                encoded: Vec::new(),
            }
        });
        let index = block.free.pop().expect("a full block is not listed as having room");
        if block.free.is_empty() {
            self.with_room.remove(&(group, table, id));
        }
        block.tenants += 1;
        block.sheet.grow_to(index + 1);
        Slot { block: id, index, tenant: block.tenants }
    }

    pub(super) fn vacate(&mut self, slot: Slot) {
        let Some(block) = self.blocks.get_mut(&slot.block) else { return };
        // A later joiner must not find what stood here.
        let (numbers, blobs) = block.sheet.slot_mut(slot.index);
        numbers.fill(0);
        blobs.fill(Bytes::new());
        block.free.push(slot.index);
        let key = (block.group, block.table, slot.block);
        if block.free.len() < block.capacity {
            self.with_room.insert(key);
        } else {
            self.with_room.remove(&key);
            self.blocks.remove(&slot.block);
            self.any_ended = true;
        }
    }

    /// The slot's numbers and blobs, to fill. Without `send`, they go with the next version.
    #[inline]
    pub(super) fn edit(&mut self, slot: Slot, send: bool) -> Option<(&mut [i64], &mut [Bytes])> {
        let block = self.blocks.get_mut(&slot.block)?;
        if send && !std::mem::replace(&mut block.dirty, true) {
            self.dirty.push(slot.block);
        }
        Some(block.sheet.slot_mut(slot.index))
    }

    /// Makes a version of each changed block that somebody watches.
    pub(super) fn seal(&mut self, tick: u64, now: Duration, is_watched: impl Fn(GroupId) -> bool) {
        self.fresh.clear();
        for id in self.dirty.drain(..) {
            let Some(block) = self.blocks.get_mut(&id) else { continue };
            block.dirty = false;
            if is_watched(block.group) {
                block.versions.push_back(Version { tick, made: now, sheet: block.sheet.clone() });
                block.encoded.clear();
                self.fresh.push((block.group, id));
                self.aging.insert(id);
            }
        }
        self.fresh.sort_unstable();
        self.aging.retain(|id| {
            let Some(Block { versions, .. }) = self.blocks.get_mut(id) else { return false };
            // A version ages from when the next was made, as only then is it used as a base.
            while versions.len() > MAX_VERSIONS
                || versions.get(1).is_some_and(|next| next.made + HISTORY < now)
            {
                versions.pop_front();
            }
            versions.len() > 1
        });
    }
}
