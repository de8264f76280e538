//! The motion lane's blocks as received, whether or not their entities are known yet.
//!
//! The server sends each version of a block as the difference from a *base*, which is a version
//! that this client has acknowledged, and may predict it from an older one too. So the client keeps every
//! version that may still be either.

use std::collections::VecDeque;

use bevy_platform::collections::HashMap;

use super::Replica;
use crate::{
    base::{
        index::{RowIndex, TableIndex},
        malformed::Malformed,
        time::Tick,
    },
    link::lane::Lane,
    wire::{
        Reader,
        block::{BlockId, BlockValues, Reach, Shape},
        message::{BlockAck, BlockUpdate},
        motion_meta::Slot,
    },
};

/// This is more than the server keeps, so that any base which it uses is here.
const MAX_VERSIONS: usize = 64;

/// A block's values as of one tick.
pub(crate) struct ReceivedVersion {
    pub(crate) tick: Tick,
    pub(crate) values: BlockValues,
}

/// The component that a slot was given to.
#[derive(Clone, Copy)]
pub(crate) struct Occupant {
    pub(crate) replica: Replica,
    /// Its row in the block's table.
    pub(crate) row: RowIndex,
}

/// The unreliable fields of some components of one table.
pub(crate) struct ReceivedBlock {
    table: TableIndex,
    /// Oldest first.
    versions: VecDeque<ReceivedVersion>,
    /// The latest occupant of each slot, which may have gone since.
    pub(crate) occupants: Vec<Option<Occupant>>,
}

impl ReceivedBlock {
    fn new(table: TableIndex) -> Self {
        Self { table, versions: VecDeque::new(), occupants: Vec::new() }
    }

    /// The latest version, if the block is of this table.
    pub(crate) fn latest(&self, table: TableIndex) -> Option<&ReceivedVersion> {
        if self.table == table { self.versions.back() } else { None }
    }

    /// The version before the latest.
    pub(crate) fn previous(&self) -> Option<&ReceivedVersion> {
        self.versions.iter().nth_back(1)
    }

    fn latest_tick(&self) -> Tick {
        self.versions.back().map_or(Tick::NEVER, |version| version.tick)
    }

    /// The values of an update, or `None` if a version that it needs is not here.
    fn read(
        &mut self,
        update: &BlockUpdate,
        shape: Shape,
    ) -> Option<Result<BlockValues, Malformed>> {
        // The server never goes back to a version before those, so such go. One lends its memory.
        let oldest = update.older.or(update.base).unwrap_or(Tick::NEVER);
        let mut spare = None;
        while let Some(past) = self.versions.pop_front_if(|version| version.tick < oldest) {
            spare = Some(past.values);
        }
        let mut values = spare.unwrap_or_else(|| BlockValues::new(shape));
        let mut trend = None;
        if let Some(base) = update.base {
            values.copy_from(self.version(base)?);
            if let Some(older) = update.older {
                trend =
                    Some((self.version(older)?, Reach::of_versions(older, base, update.version)));
            }
        }
        Some(values.read(trend, &mut Reader::new(update.difference), |_| {}))
    }

    fn version(&self, tick: Tick) -> Option<&BlockValues> {
        Some(&self.versions.iter().find(|version| version.tick == tick)?.values)
    }
}

/// The acknowledgements for the next flush. Each goes on the lane that its update came on.
#[derive(Default)]
pub(crate) struct Acknowledgements {
    reliable: Vec<BlockAck>,
    unreliable: Vec<BlockAck>,
}

impl Acknowledgements {
    pub(crate) fn on(&mut self, lane: Lane) -> &mut Vec<BlockAck> {
        match lane {
            Lane::Reliable => &mut self.reliable,
            Lane::Unreliable => &mut self.unreliable,
        }
    }
}

/// All the blocks that this client knows of.
#[derive(Default)]
pub(crate) struct ReceivedBlocks {
    pub(crate) by_id: HashMap<BlockId, ReceivedBlock>,
    pub(crate) acknowledgements: Acknowledgements,
}

impl ReceivedBlocks {
    /// Gives a slot to a component of `table`. If the block is of another table, it is left empty.
    pub(crate) fn bind(&mut self, slot: Slot, table: TableIndex, occupant: Occupant) {
        let block = self.by_id.entry(slot.block).or_insert_with(|| ReceivedBlock::new(table));
        if block.occupants.len() <= slot.index {
            block.occupants.resize(slot.index + 1, None);
        }
        block.occupants[slot.index] = (block.table == table).then_some(occupant);
    }

    /// Stores and acknowledges an update. Returns whether it has become the latest version.
    pub(crate) fn receive(
        &mut self,
        update: &BlockUpdate,
        shape: Shape,
        lane: Lane,
    ) -> Result<bool, Malformed> {
        let block =
            self.by_id.entry(update.block).or_insert_with(|| ReceivedBlock::new(update.table));
        if block.table != update.table {
            return Err(Malformed::new("a block changed its component"));
        }
        let acknowledgements = self.acknowledgements.on(lane);
        let is_new = update.version > block.latest_tick();
        if is_new {
            let Some(values) = block.read(update, shape).transpose()? else {
                // This tells the server that the base is missing.
                acknowledgements.push(BlockAck { block: update.block, version: Tick::NEVER });
                return Ok(false);
            };
            block.versions.push_back(ReceivedVersion { tick: update.version, values });
            block.versions.drain(..block.versions.len().saturating_sub(MAX_VERSIONS));
        }
        acknowledgements.push(BlockAck { block: update.block, version: block.latest_tick() });
        Ok(is_new)
    }

    /// Drops the blocks that have no occupant left. A block that is newer than the latest frame
    /// stays, since the frame that brings its occupants may yet arrive.
    pub(crate) fn drop_unused(
        &mut self,
        frame_tick: Tick,
        has_slot_in: impl Fn(Replica, BlockId) -> bool,
    ) {
        self.by_id.retain(|&id, block| {
            block.latest_tick() > frame_tick
                || block
                    .occupants
                    .iter()
                    .flatten()
                    .any(|occupant| has_slot_in(occupant.replica, id))
        });
    }
}
