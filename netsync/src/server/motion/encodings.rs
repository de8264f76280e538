//! The encodings of blocks that the latest ticks have made. Clients share those of the present tick,
//! and a [repeat](crate::link::repeats) sends an earlier one again.

use std::ops::Range;

use super::{held::Versions, sight::SlotSight};
use crate::{base::time::Tick, link::repeats::MAX_COPIES, wire::message::BlockUpdate};

/// Encodings are numbered as they are made.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct EncodingId(u64);

/// A version of a block, encoded against one base.
pub(super) struct Encoding {
    pub(super) id: EncodingId,
    pub(super) version: Tick,
    pub(super) from: Versions,
    pub(super) sight: SlotSight,
    /// Where it is in [`OfTick::bytes`].
    bytes: Range<usize>,
    /// The encoding of the same block that was made before this one.
    previous: Option<EncodingId>,
}

/// An encoding's bytes, which only a message of their tick can carry.
#[derive(Clone, Copy)]
pub(super) struct Encoded<'a> {
    pub(super) id: EncodingId,
    pub(super) tick: Tick,
    pub(super) bytes: &'a [u8],
}

#[derive(Default)]
struct OfTick {
    tick: Tick,
    first: EncodingId,
    list: Vec<Encoding>,
    bytes: Vec<u8>,
}

impl OfTick {
    #[inline]
    fn get(&self, id: EncodingId) -> Option<&Encoding> {
        self.list.get(id.0.checked_sub(self.first.0)? as usize)
    }

    fn next_id(&self) -> EncodingId {
        EncodingId(self.first.0 + self.list.len() as u64)
    }
}

#[derive(Default)]
pub(super) struct Encodings {
    /// The present tick comes first.
    ticks: [OfTick; 1 + MAX_COPIES as usize],
}

impl Encodings {
    /// Drops the encodings that no repeat can need any more.
    pub(super) fn begin_tick(&mut self, tick: Tick) {
        let first = self.ticks[0].next_id();
        self.ticks.rotate_right(1);
        let present = &mut self.ticks[0];
        present.tick = tick;
        present.first = first;
        present.list.clear();
        present.bytes.clear();
    }

    /// One block's encodings of the present tick, from its `last` one back.
    #[inline]
    pub(super) fn back_from(&self, last: Option<EncodingId>) -> impl Iterator<Item = &Encoding> {
        let get = |id: Option<EncodingId>| self.ticks[0].get(id?);
        std::iter::successors(get(last), move |encoding| get(encoding.previous))
    }

    /// `previous` is the last encoding of the same block.
    pub(super) fn add(
        &mut self,
        update: BlockUpdate,
        sight: SlotSight,
        previous: Option<EncodingId>,
    ) -> EncodingId {
        let present = &mut self.ticks[0];
        let id = present.next_id();
        let start = present.bytes.len();
        update.write(present.tick, &mut present.bytes);
        present.list.push(Encoding {
            id,
            version: update.version,
            from: Versions { base: update.base, older: update.older },
            sight,
            bytes: start..present.bytes.len(),
            previous,
        });
        id
    }

    /// Returns `None` unless the encoding is of the present tick.
    #[inline]
    pub(super) fn get(&self, id: EncodingId) -> Option<&Encoding> {
        self.ticks[0].get(id)
    }

    /// Returns `None` if the encoding has been dropped.
    #[inline]
    pub(super) fn encoded(&self, id: EncodingId) -> Option<Encoded<'_>> {
        self.ticks.iter().find_map(|of_tick| {
            let bytes = &of_tick.bytes[of_tick.get(id)?.bytes.clone()];
            Some(Encoded { id, tick: of_tick.tick, bytes })
        })
    }
}
