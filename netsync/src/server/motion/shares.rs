//! The blocks that several groups share.
//!
//! Where each entity has its own list of viewers, it is a group of its own. A block for each would be
//! mostly headers, and each change of a list would take a new slot. So small groups with rules share
//! blocks, as do entities whose rules have changed. Each client is sent only the slots of the groups
//! that it watches.
//!
//! They share across rooms and cells. Otherwise the slot that an entity gets would tell its viewers
//! how many hidden entities are near it.

use smallvec::SmallVec;

use crate::{
    base::bandwidth::SendPriority,
    server::groups::GroupId,
    wire::block::{BlockId, MAX_SLOTS},
};

/// Whose entities a block holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tenant {
    Group(GroupId),
    /// The groups with rules that have this priority.
    Shared(SendPriority),
}

/// A group, as far as it decides where its entities have their slots.
#[derive(Clone, Copy)]
pub(crate) struct Home {
    pub(super) group: GroupId,
    /// This exists if it may use shared blocks.
    pub(super) shared_tenant: Option<Tenant>,
    /// Where its next entity goes.
    pub(super) tenant: Tenant,
}

impl Home {
    /// `shares_at` is the priority of a group that has rules.
    pub(crate) fn new(group: GroupId, members: usize, shares_at: Option<SendPriority>) -> Self {
        /// A larger group fills blocks by itself.
        const SMALL: usize = 8;
        let shared_tenant = shares_at.map(Tenant::Shared);
        let tenant = shared_tenant.filter(|_| members <= SMALL).unwrap_or(Tenant::Group(group));
        Self { group, shared_tenant, tenant }
    }

    /// For an entity whose rules have just changed. They may well change again, and then it keeps a
    /// shared slot.
    pub(crate) fn for_changing_rules(self) -> Self {
        Self { tenant: self.shared_tenant.unwrap_or(self.tenant), ..self }
    }
}

/// The position of a block among the shared ones.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct SharedIndex(usize);

struct SharedBlock {
    id: BlockId,
    /// The group of each slot's occupant.
    groups: [Option<GroupId>; MAX_SLOTS],
}

/// The slots that one group has in one block.
struct Share {
    block: SharedIndex,
    slots: u64,
}

/// The slots that a client sees of one block.
pub(super) struct SeenSlots {
    index: SharedIndex,
    pub(super) block: BlockId,
    pub(super) slots: u64,
}

#[derive(Default)]
pub(super) struct Shares {
    blocks: Vec<SharedBlock>,
    /// The entries of `blocks` that have ended.
    free: Vec<SharedIndex>,
    /// By [`GroupId::position`].
    by_group: Vec<SmallVec<[Share; 1]>>,
    /// A mask for each of `blocks`, which is zero between calls.
    scratch: Vec<u64>,
}

impl Shares {
    pub(super) fn is_empty(&self) -> bool {
        self.blocks.len() == self.free.len()
    }

    pub(super) fn open(&mut self, id: BlockId) -> SharedIndex {
        let index = self.free.pop().unwrap_or_else(|| {
            self.blocks.push(SharedBlock { id, groups: [None; MAX_SLOTS] });
            self.scratch.push(0);
            SharedIndex(self.blocks.len() - 1)
        });
        self.blocks[index.0].id = id;
        index
    }

    /// Forgets a block, all of whose slots must be free.
    pub(super) fn close(&mut self, block: SharedIndex) {
        self.free.push(block);
    }

    /// Gives a slot to a group, or frees it.
    pub(super) fn set(&mut self, block: SharedIndex, slot: usize, group: Option<GroupId>) {
        let find = |shares: &[Share]| shares.iter().rposition(|share| share.block == block);
        if let Some(former) = std::mem::replace(&mut self.blocks[block.0].groups[slot], group) {
            let shares = &mut self.by_group[former.position()];
            if let Some(at) = find(shares) {
                shares[at].slots &= !(1 << slot);
                if shares[at].slots == 0 {
                    shares.swap_remove(at);
                }
            }
        }
        let Some(position) = group.map(GroupId::position) else { return };
        if self.by_group.len() <= position {
            self.by_group.resize_with(position + 1, SmallVec::new);
        }
        let shares = &mut self.by_group[position];
        match find(shares) {
            Some(at) => shares[at].slots |= 1 << slot,
            None => shares.push(Share { block, slots: 1 << slot }),
        }
    }

    pub(super) fn groups_in(
        &self,
        block: SharedIndex,
        slots: u64,
    ) -> impl Iterator<Item = GroupId> {
        let groups = self.blocks[block.0].groups.iter().enumerate();
        groups.filter_map(move |(slot, group)| group.filter(|_| slots >> slot & 1 == 1))
    }

    /// The slots of these groups, which must all exist, sorted by block.
    pub(super) fn seen_in(&mut self, groups: impl Iterator<Item = GroupId>) -> Vec<SeenSlots> {
        let mut seen = Vec::new();
        for group in groups {
            for &Share { block: index, slots } in
                self.by_group.get(group.position()).into_iter().flatten()
            {
                if self.scratch[index.0] == 0 {
                    seen.push(SeenSlots { index, block: self.blocks[index.0].id, slots });
                }
                self.scratch[index.0] |= slots;
            }
        }
        for seen in &mut seen {
            seen.slots = std::mem::take(&mut self.scratch[seen.index.0]);
        }
        seen.sort_unstable_by_key(|seen| seen.block);
        seen
    }
}
