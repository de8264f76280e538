//! The motion lane's blocks. Each holds one component of up to 64 entities, of one group or of
//! [several](super::shares). Clients that hold about the same versions of it get the same encoding.

use std::collections::BTreeSet;

use bevy_platform::collections::HashMap;

use super::{
    encodings::{EncodingId, Encodings},
    held::{Held, Versions},
    history::{History, MAX_DEPTH},
    shares::{Home, SharedIndex, Shares, Tenant},
    sight::{Sight, SlotSight},
};
use crate::{
    base::{index::TableIndex, time::Tick},
    server::groups::GroupId,
    wire::{
        block::{Blob, BlockId, MAX_SLOTS, Shape},
        message::BlockUpdate,
        motion_meta::Slot,
        slot::SlotGeneration,
    },
};

/// What a block should take when every slot is sent absolutely, so that it fits a packet.
const BLOCK_BYTES: usize = 1000;

struct Block {
    tenant: Tenant,
    shared: Option<SharedIndex>,
    table: TableIndex,
    history: History,
    /// How many slots it may have.
    capacity: usize,
    /// The slots without an occupant. The last of them is taken next.
    free: Vec<usize>,
    /// The generation of each slot that has ever been occupied.
    generations: Vec<SlotGeneration>,
    /// A bit for each slot with an edit that calls for a version. If it has any, it is in
    /// [`Blocks::dirty`].
    news: u64,
    /// The tick of the last version that such edits have caused.
    news_sealed_at: Tick,
    /// The slots of the edits that have caused that version.
    sealed_news: u64,
    last_encoding: Option<EncodingId>,
}

impl Block {
    /// `slot_bytes` is about what one slot takes when it is sent absolutely.
    fn new(tenant: Tenant, table: TableIndex, shape: Shape, slot_bytes: usize) -> Self {
        let capacity = (BLOCK_BYTES / slot_bytes.max(1)).clamp(1, MAX_SLOTS);
        let history = match tenant {
            Tenant::Group(_) => History::new(shape),
            Tenant::Shared(_) => History::deepest(shape),
        };
        Self {
            tenant,
            shared: None,
            table,
            history,
            capacity,
            free: (0..capacity).rev().collect(),
            generations: Vec::new(),
            news: 0,
            news_sealed_at: Tick::NEVER,
            sealed_news: 0,
            last_encoding: None,
        }
    }
}

/// A block that has a free slot. These sort by tenant and table first, to be found by those.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Vacancy {
    tenant: Tenant,
    table: TableIndex,
    block: BlockId,
}

/// A group's own block that has a new version. These sort by group first, to be found by that.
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
    tick: Tick,
    pub(super) encodings: Encodings,
    scratch: Vec<u8>,
    /// The groups' own blocks that got a version in this tick, sorted.
    sealed: Vec<SealedBlock>,
    pub(super) shares: Shares,
    /// The blocks that have lost their last occupant since the last tick. Sealing sorts them.
    pub(crate) ended: Vec<BlockId>,
}

impl Blocks {
    /// The ids of its blocks count on from `last_id`.
    pub(super) fn new(last_id: u64) -> Self {
        Self { last_id, ..Self::default() }
    }

    /// Encodes the block's latest version for one client, or finds an encoding that another client got.
    /// `sight` is for a shared block. Returns `None` if the block has ended.
    pub(super) fn encode(
        &mut self,
        id: BlockId,
        mut held: Held,
        sight: Option<&Sight>,
    ) -> Option<EncodingId> {
        /// Clients that each see other slots can share nothing, and must not try each other's for long.
        const MAX_TRIED: usize = 64;

        let Self { by_id, tick, encodings, scratch, .. } = self;
        let Block { history, table, last_encoding, .. } = by_id.get_mut(&id)?;
        // Which versions a shared block has, and still keeps, would tell of its hidden slots. So the
        // version is always this tick's, and the base one that is kept whatever has changed.
        if sight.is_some() {
            if history.latest() != *tick {
                history.seal(*tick);
            }
            held.first = held.first.max(Tick(tick.0.saturating_sub(MAX_DEPTH as u64 - 1)));
        }
        let version = history.latest();
        let sight_from = |from| sight.map_or(SlotSight::ALL, |sight| sight.of(from));
        let visible = sight.map_or(SlotSight::ALL.visible, Sight::visible);
        let in_same_sight = || {
            encodings.back_from(*last_encoding).take(MAX_TRIED).filter(|encoding| {
                encoding.sight.visible == visible && encoding.sight == sight_from(encoding.from)
            })
        };

        let mut wanted = held.best_for(version);
        // The first number is the generation, which has no trend.
        wanted.older = wanted.older.filter(|_| history.shape().numbers > 1);
        let suits = |from| from == wanted || held.can_share(version, from);
        if let Some(encoding) = in_same_sight().find(|encoding| suits(encoding.from)) {
            return Some(encoding.id);
        }

        let base = wanted.base.and_then(|tick| history.find(tick));
        let older = base.and(wanted.older).and_then(|tick| history.find(tick));
        let kept = Versions { base: base.and(wanted.base), older: older.and(wanted.older) };
        // The history may have dropped those versions, and other clients' too.
        if kept != wanted
            && let Some(encoding) = in_same_sight().find(|encoding| encoding.from == kept)
        {
            return Some(encoding.id);
        }

        let sight = sight_from(kept);
        scratch.clear();
        history.write(base, older, sight, scratch);
        let Versions { base, older } = kept;
        let update =
            BlockUpdate { block: id, table: *table, version, base, older, difference: scratch };
        *last_encoding = Some(encodings.add(update, sight, *last_encoding));
        *last_encoding
    }

    /// A bit for each slot of the block that has changed in this tick.
    pub(super) fn news_in(&self, id: BlockId) -> u64 {
        let block = self.by_id.get(&id).filter(|block| block.news_sealed_at == self.tick);
        block.map_or(0, |block| block.sealed_news)
    }

    /// The groups of some slots of a shared block.
    pub(super) fn groups_in(&self, id: BlockId, slots: u64) -> impl Iterator<Item = GroupId> {
        let shared = self.by_id.get(&id).and_then(|block| block.shared);
        shared.into_iter().flat_map(move |shared| self.shares.groups_in(shared, slots))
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
                touched ^= block.history.touch(slot.index) ^ block.news as i64;
            }
        }
        std::hint::black_box(touched);
    }

    /// Whether this tick may concern a client that has acknowledged everything. What it sees of a shared
    /// block can change without a version.
    pub(crate) fn has_changes(&self) -> bool {
        !self.sealed.is_empty() || !self.ended.is_empty() || !self.shares.is_empty()
    }

    pub(super) fn has_sealed_own(&self) -> bool {
        !self.sealed.is_empty()
    }

    /// The group's own blocks that got a version in this tick, in order.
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
        home: Home,
        table: TableIndex,
        shape: Shape,
        slot_bytes: impl FnOnce() -> usize,
    ) -> Slot {
        let tenant = home.tenant;
        let vacancy = |block| Vacancy { tenant, table, block };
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
            self.by_id.entry(id).or_insert_with(|| Block::new(tenant, table, shape, slot_bytes()));
        let index = block.free.pop().expect("a full block is not listed as having room");
        if block.free.is_empty() {
            self.vacancies.remove(&vacancy(id));
        }
        if let Tenant::Shared(_) = tenant {
            let shared = *block.shared.get_or_insert_with(|| self.shares.open(id));
            self.shares.set(shared, index, Some(home.group));
        }
        block.generations.resize(block.generations.len().max(index + 1), SlotGeneration(0));
        block.generations[index].0 += 1;
        block.history.grow_to(index + 1);
        Slot { block: id, index, generation: block.generations[index] }
    }

    /// Passes a slot to its occupant's new group, if that may use the block. Returns whether it did.
    pub(super) fn try_pass(&mut self, slot: Slot, to: Home) -> bool {
        if let Some(block) = self.by_id.get(&slot.block)
            && let Some(shared) = block.shared
            && to.shared_tenant == Some(block.tenant)
        {
            self.shares.set(shared, slot.index, Some(to.group));
            return true;
        }
        false
    }

    /// Frees the slot, and ends its block if no other slot is occupied.
    pub(super) fn vacate(&mut self, slot: Slot) {
        let Some(block) = self.by_id.get_mut(&slot.block) else { return };
        // A later joiner must not find what stood here.
        let (numbers, blobs) = block.history.edit(slot.index);
        numbers.fill(0);
        blobs.fill(Blob::EMPTY);
        block.free.push(slot.index);
        if let Some(shared) = block.shared {
            // The next occupant's viewers are not to hear of this one's change.
            block.news &= !(1 << slot.index);
            self.shares.set(shared, slot.index, None);
        }
        let vacancy = Vacancy { tenant: block.tenant, table: block.table, block: slot.block };
        if block.free.len() < block.capacity {
            self.vacancies.insert(vacancy);
        } else {
            self.vacancies.remove(&vacancy);
            if let Some(shared) = block.shared {
                self.shares.close(shared);
            }
            self.by_id.remove(&slot.block);
            self.ended.push(slot.block);
        }
    }

    /// Returns the slot's numbers and blobs, for the caller to fill.
    #[inline]
    pub(super) fn edit(&mut self, slot: Slot, send: SendEdit) -> Option<(&mut [i64], &mut [Blob])> {
        let block = self.by_id.get_mut(&slot.block)?;
        if send == SendEdit::ThisTick {
            if block.news == 0 {
                self.dirty.push(slot.block);
            }
            block.news |= 1 << slot.index;
        }
        Some(block.history.edit(slot.index))
    }

    /// Makes a version of each changed block that somebody watches.
    pub(crate) fn seal(&mut self, tick: Tick, is_watched: impl Fn(GroupId) -> bool) {
        self.tick = tick;
        self.sealed.clear();
        self.encodings.begin_tick(tick);
        for id in self.dirty.drain(..) {
            let Some(block) = self.by_id.get_mut(&id) else { continue };
            if block.news == 0 {
                continue;
            }
            block.news_sealed_at = tick;
            block.sealed_news = std::mem::take(&mut block.news);
            match block.tenant {
                Tenant::Group(group) if !is_watched(group) => block.history.forget(),
                Tenant::Group(group) => {
                    block.history.seal(tick);
                    self.sealed.push(SealedBlock { group, block: id });
                }
                Tenant::Shared(_) => block.history.seal(tick),
            }
        }
        self.sealed.sort_unstable();
        self.ended.sort_unstable();
    }
}
