//! The motion lane's messages: new versions of blocks, and their acknowledgements.

use smallvec::SmallVec;

use super::{Kind, Message};
use crate::{
    base::{index::TableIndex, malformed::Malformed, time::Tick},
    wire::{
        Reader, Writer,
        bits::{unzigzag, zigzag},
        block::BlockId,
    },
};

/// New versions of some blocks.
pub(crate) struct Motion<'a> {
    /// The tick in which the updates were written, from which their versions count back.
    pub(crate) tick: Tick,
    /// One encoded [`BlockUpdate`] after another. The server encodes each once for many clients.
    pub(crate) updates: &'a [u8],
}

impl<'a> Motion<'a> {
    /// The most bytes that the message takes besides its updates.
    pub(crate) const OVERHEAD: usize = 11;

    /// Reads the next update, or returns `None` after the last.
    pub(crate) fn next_update(&mut self) -> Result<Option<BlockUpdate<'a>>, Malformed> {
        if self.updates.is_empty() {
            return Ok(None);
        }
        let mut reader = Reader::new(self.updates);
        let update = BlockUpdate::read(&mut reader, self.tick)?;
        self.updates = reader.rest();
        Ok(Some(update))
    }
}

impl<'a> Message<'a> for Motion<'a> {
    const KIND: Kind = Kind::Motion;

    fn write(&self, out: &mut Vec<u8>) {
        out.varint(self.tick.0);
        out.extend_from_slice(self.updates);
    }

    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        Ok(Self { tick: Tick(reader.varint()?), updates: reader.take_rest() })
    }
}

/// One version of a block. A version is named by the tick at which it was made.
pub(crate) struct BlockUpdate<'a> {
    pub(crate) block: BlockId,
    pub(crate) table: TableIndex,
    pub(crate) version: Tick,
    /// The version that the difference is from, or `None` if it is from all zeros.
    pub(crate) base: Option<Tick>,
    /// The version before the base from which numbers are predicted.
    pub(crate) older: Option<Tick>,
    /// What [`write_difference`](crate::wire::block::write_difference) wrote.
    pub(crate) difference: &'a [u8],
}

impl<'a> BlockUpdate<'a> {
    /// Writes it for a message of this `tick`, which is mostly its version too.
    pub(crate) fn write(&self, tick: Tick, out: &mut Vec<u8>) {
        out.varint(self.block.0);
        out.varint(self.table.0.into());
        let base_age = self.base.map_or(0, |base| self.version.0 - base.0);
        let span = self.base.zip(self.older).map(|(base, older)| base.0 - older.0);
        out.varint(
            base_age << 2 | u64::from(span.is_some()) << 1 | u64::from(self.version != tick),
        );
        if self.version != tick {
            out.varint(tick.0 - self.version.0);
        }
        if let Some(span) = span {
            out.varint(span);
        }
        out.sized(self.difference);
    }

    fn read(reader: &mut Reader<'a>, tick: Tick) -> Result<Self, Malformed> {
        let block = BlockId(reader.varint()?);
        let table = TableIndex(reader.varint()?);
        let ages: u64 = reader.varint()?;
        let age = if ages & 1 == 1 { reader.varint()? } else { 0 };
        let version = Tick(tick.0.saturating_sub(age));
        let base = match ages >> 2 {
            0 => None,
            age => version.0.checked_sub(age).map(Tick),
        };
        let span: Option<u64> = (ages & 2 == 2).then(|| reader.varint()).transpose()?;
        let older = base.zip(span).map(|(base, span)| Tick(base.0.saturating_sub(span)));
        Ok(Self { block, table, version, base, older, difference: reader.sized()? })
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
    pub(crate) const PER_MESSAGE: usize = 54;
}

/// Blocks mostly have consecutive ids and the same version, so they are written in *runs* of such.
impl Message<'_> for MotionAcks {
    const KIND: Kind = Kind::Motion;

    fn write(&self, out: &mut Vec<u8>) {
        let goes_on = |a: &BlockAck, b: &BlockAck| {
            a.block.0.wrapping_add(1) == b.block.0 && a.version == b.version
        };
        let mut last = BlockAck { block: BlockId(0), version: Tick::NEVER };
        for run in self.0.chunk_by(goes_on) {
            out.varint(zigzag(run[0].block.0.wrapping_sub(last.block.0) as i64));
            out.varint(zigzag(run[0].version.0.wrapping_sub(last.version.0) as i64));
            out.varint(run.len() as u64);
            last = run[run.len() - 1];
        }
    }

    #[inline]
    fn read(reader: &mut Reader) -> Result<Self, Malformed> {
        let mut acks = SmallVec::new();
        let mut last = BlockAck { block: BlockId(0), version: Tick::NEVER };
        while !reader.is_empty() {
            let first = last.block.0.wrapping_add_signed(unzigzag(reader.varint()?));
            let version = Tick(last.version.0.wrapping_add_signed(unzigzag(reader.varint()?)));
            let len: usize = reader.varint()?;
            if len > Self::PER_MESSAGE - acks.len() {
                return Err(Malformed::new("a message acknowledges too many blocks"));
            }
            for offset in 0..len as u64 {
                last = BlockAck { block: BlockId(first.wrapping_add(offset)), version };
                acks.push(last);
            }
        }
        Ok(Self(acks))
    }
}
