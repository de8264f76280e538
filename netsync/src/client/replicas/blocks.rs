//! The motion lane's blocks as received, whether or not their entities are known yet.

use std::collections::VecDeque;

use bevy_platform::collections::HashMap;

use super::Replica;
use crate::{
    base::malformed::Malformed,
    wire::{
        Reader, Writer,
        block::{BlockHead, BlockId, BlockValues, Shape},
        motion_meta::Slot,
    },
};

/// More than the server keeps, so that any base which it uses is here.
const MAX_VERSIONS: usize = 64;

#[derive(Default)]
pub(crate) struct Block {
    table: usize,
    /// Oldest first.
    versions: VecDeque<(u64, BlockValues)>,
    /// Whom each slot was last given to, and its row. It may have gone since.
    pub(crate) tenants: Vec<Option<(Replica, usize)>>,
}

impl Block {
    /// The latest version and the one before it, if they are of this table.
    pub(crate) fn latest(&self, table: usize) -> [Option<&(u64, BlockValues)>; 2] {
        let mut versions = self.versions.iter().rev().filter(|_| self.table == table);
        [versions.next(), versions.next()]
    }

    fn version(&self) -> u64 {
        self.versions.back().map_or(0, |(version, _)| *version)
    }
}

#[derive(Default)]
pub(crate) struct ReceivedBlocks {
    pub(crate) blocks: HashMap<BlockId, Block>,
    /// For the next flush: on the motion lane, and on the state lane for what came that way.
    pub(crate) acknowledgements: [Vec<(BlockId, u64)>; 2],
}

impl ReceivedBlocks {
    pub(crate) fn bind(&mut self, slot: Slot, replica: Replica, table: usize, row: usize) {
        let block =
            self.blocks.entry(slot.block).or_insert_with(|| Block { table, ..Block::default() });
        let tenants = &mut block.tenants;
        if tenants.len() <= slot.index {
            tenants.resize(slot.index + 1, None);
        }
        tenants[slot.index] = (block.table == table).then_some((replica, row));
    }

    /// Returns whether it is a new latest version.
    pub(crate) fn receive(
        &mut self,
        head: &BlockHead,
        shape: Shape,
        body: &[u8],
        reliable: bool,
    ) -> Result<bool, Malformed> {
        let block = self
            .blocks
            .entry(head.block)
            .or_insert_with(|| Block { table: head.table, ..Block::default() });
        if block.table != head.table {
            return Err(Malformed::new("a block changed its component"));
        }
        let acknowledgements = &mut self.acknowledgements[usize::from(reliable)];
        let is_new = head.version > block.version();
        if is_new {
            // The server's bases only move forward.
            let is_past = |(version, _): &mut (u64, BlockValues)| {
                head.base.is_some_and(|base| *version < base)
            };
            let spare = std::iter::from_fn(|| block.versions.pop_front_if(is_past)).last();
            let mut base = spare.map_or_else(|| BlockValues::new(shape), |(_, values)| values);
            match (head.base, block.versions.front()) {
                (None, _) => {}
                (Some(wanted), Some((version, values))) if wanted == *version => {
                    base.copy_from(values)
                }
                (Some(_), _) => {
                    acknowledgements.push((head.block, 0));
                    return Ok(false);
                }
            }
            block.versions.push_back((head.version, base.read(&mut Reader::new(body), |_, _| {})?));
            block.versions.drain(..block.versions.len().saturating_sub(MAX_VERSIONS));
        }
        acknowledgements.push((head.block, block.version()));
        Ok(is_new)
    }

    /// Drops the blocks with no tenant, unless one that is older than them may yet arrive.
    pub(crate) fn drop_unused(
        &mut self,
        frame_tick: u64,
        lives_in: impl Fn(Replica, BlockId) -> bool,
    ) {
        self.blocks.retain(|&id, block| {
            block.version() > frame_tick
                || block.tenants.iter().flatten().any(|&(tenant, _)| lives_in(tenant, id))
        });
    }
}

pub(crate) fn write_acknowledgements(blocks: &[(BlockId, u64)], out: &mut Vec<u8>) {
    for &(block, version) in blocks {
        out.varint(block.0);
        out.varint(version);
    }
}
