//! The motion lane's blocks as received, whether or not their entities are known yet.

use std::collections::VecDeque;

use bevy_platform::collections::HashMap;

use super::Replica;
use crate::{
    base::{
        index::{RowIndex, TableIndex},
        malformed::Malformed,
        time::Tick,
    },
    wire::{
        Reader,
        block::{BlockId, BlockValues, Shape},
        message::{BlockAck, BlockUpdate},
        motion_meta::Slot,
    },
};

/// More than the server keeps, so that any base which it uses is here.
const MAX_VERSIONS: usize = 64;

#[derive(Default)]
pub(crate) struct Block {
    table: TableIndex,
    /// Oldest first.
    versions: VecDeque<(Tick, BlockValues)>,
    /// Whom each slot was last given to, and its row. It may have gone since.
    pub(crate) occupants: Vec<Option<(Replica, RowIndex)>>,
}

impl Block {
    /// The latest version and the one before it, if they are of this table.
    pub(crate) fn latest(&self, table: TableIndex) -> [Option<&(Tick, BlockValues)>; 2] {
        let mut versions = self.versions.iter().rev().filter(|_| self.table == table);
        [versions.next(), versions.next()]
    }

    fn version(&self) -> Tick {
        self.versions.back().map_or(Tick::NEVER, |(version, _)| *version)
    }
}

#[derive(Default)]
pub(crate) struct ReceivedBlocks {
    pub(crate) blocks: HashMap<BlockId, Block>,
    /// For the next flush: on the motion lane, and on the state lane for what came that way.
    pub(crate) acknowledgements: [Vec<BlockAck>; 2],
}

impl ReceivedBlocks {
    pub(crate) fn bind(&mut self, slot: Slot, replica: Replica, table: TableIndex, row: RowIndex) {
        let block =
            self.blocks.entry(slot.block).or_insert_with(|| Block { table, ..Block::default() });
        let occupants = &mut block.occupants;
        if occupants.len() <= slot.index {
            occupants.resize(slot.index + 1, None);
        }
        occupants[slot.index] = (block.table == table).then_some((replica, row));
    }

    /// Returns whether it is a new latest version.
    pub(crate) fn receive(
        &mut self,
        update: &BlockUpdate,
        shape: Shape,
        reliable: bool,
    ) -> Result<bool, Malformed> {
        let block = self
            .blocks
            .entry(update.block)
            .or_insert_with(|| Block { table: update.table, ..Block::default() });
        if block.table != update.table {
            return Err(Malformed::new("a block changed its component"));
        }
        let acknowledgements = &mut self.acknowledgements[usize::from(reliable)];
        let is_new = update.version > block.version();
        if is_new {
            // The server's bases only move forward.
            let is_past = |(version, _): &mut (Tick, BlockValues)| {
                update.base.is_some_and(|base| *version < base)
            };
            let spare = std::iter::from_fn(|| block.versions.pop_front_if(is_past)).last();
            let mut base = spare.map_or_else(|| BlockValues::new(shape), |(_, values)| values);
            match (update.base, block.versions.front()) {
                (None, _) => {}
                (Some(wanted), Some((version, values))) if wanted == *version => {
                    base.copy_from(values)
                }
                (Some(_), _) => {
                    acknowledgements.push(BlockAck { block: update.block, version: Tick::NEVER });
                    return Ok(false);
                }
            }
            block.versions.push_back((
                update.version,
                base.read(&mut Reader::new(update.difference), |_, _| {})?,
            ));
            block.versions.drain(..block.versions.len().saturating_sub(MAX_VERSIONS));
        }
        acknowledgements.push(BlockAck { block: update.block, version: block.version() });
        Ok(is_new)
    }

    /// Drops the blocks with no occupant, unless one that is older than them may yet arrive.
    pub(crate) fn drop_unused(
        &mut self,
        frame_tick: Tick,
        lives_in: impl Fn(Replica, BlockId) -> bool,
    ) {
        self.blocks.retain(|&id, block| {
            block.version() > frame_tick
                || block.occupants.iter().flatten().any(|&(occupant, _)| lives_in(occupant, id))
        });
    }
}
