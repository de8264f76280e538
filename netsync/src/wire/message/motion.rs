//! The motion lane's messages: new versions of blocks, and their acknowledgements.

use smallvec::SmallVec;

use super::{Kind, Message};
use crate::{
    base::{index::TableIndex, malformed::Malformed, time::Tick},
    wire::{Reader, Writer, block::BlockId},
};

/// New versions of some blocks.
pub(crate) struct Motion<'a> {
    /// One encoded [`BlockUpdate`] after another. The server encodes each once for many clients.
    pub(crate) updates: &'a [u8],
}

impl<'a> Motion<'a> {
    /// The bytes that the message takes besides its updates.
    pub(crate) const OVERHEAD: usize = 1;

    /// Reads the next update, or returns `None` after the last.
    pub(crate) fn next_update(&mut self) -> Result<Option<BlockUpdate<'a>>, Malformed> {
        if self.updates.is_empty() {
            return Ok(None);
        }
        let mut reader = Reader::new(self.updates);
        let update = BlockUpdate::read(&mut reader)?;
        self.updates = reader.rest();
        Ok(Some(update))
    }
}

impl<'a> Message<'a> for Motion<'a> {
    const KIND: Kind = Kind::Motion;

    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.updates);
    }

    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        Ok(Self { updates: reader.take_rest() })
    }
}

/// One version of a block. A version is named by the tick at which it was made.
pub(crate) struct BlockUpdate<'a> {
    pub(crate) block: BlockId,
    pub(crate) table: TableIndex,
    pub(crate) version: Tick,
    /// The version that the difference is from, or `None` if it is from all zeros.
    pub(crate) base: Option<Tick>,
    /// What [`write_difference`](crate::wire::block::write_difference) wrote.
    pub(crate) difference: &'a [u8],
}

impl<'a> BlockUpdate<'a> {
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        out.varint(self.block.0);
        out.varint(self.table.0.into());
        out.varint(self.version.0);
        out.varint(self.base.map_or(0, |base| self.version.0 - base.0));
        out.sized(self.difference);
    }

    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let block = BlockId(reader.varint()?);
        let table = TableIndex(reader.varint()?);
        let version = Tick(reader.varint()?);
        let base = match reader.varint()? {
            0 => None,
            age => version.0.checked_sub(age).map(Tick),
        };
        Ok(Self { block, table, version, base, difference: reader.sized()? })
    }
}

/// Tells the server which version of a block a client holds.
#[derive(Clone, Copy)]
pub(crate) struct BlockAck {
    pub(crate) block: BlockId,
    /// This is [`Tick::NEVER`] if the client lacks the base of the latest update.
    pub(crate) version: Tick,
}

/// A client's acknowledgements of the blocks that it has received since it last sent any.
pub(crate) struct MotionAcks(pub(crate) SmallVec<[BlockAck; 64]>);

impl MotionAcks {
    /// This many fit a packet, however large their numbers are. They need no allocation.
    pub(crate) const PER_MESSAGE: usize = 58;
}

impl Message<'_> for MotionAcks {
    const KIND: Kind = Kind::Motion;

    fn write(&self, out: &mut Vec<u8>) {
        for ack in &self.0 {
            out.varint(ack.block.0);
            out.varint(ack.version.0);
        }
    }

    #[inline]
    fn read(reader: &mut Reader) -> Result<Self, Malformed> {
        let mut acks = SmallVec::new();
        while !reader.is_empty() {
            acks.push(BlockAck {
                block: BlockId(reader.varint()?),
                version: Tick(reader.varint()?),
            });
        }
        Ok(Self(acks))
    }
}
