//! What travels beside the fields of a component that moves, or that an owner writes.

use super::{Reader, Writer, block::BlockId, mask::Mask, slot::SlotGeneration};
use crate::base::{ids::ClientId, malformed::Malformed, time::Millis};

/// The fields of a table that need more than their value sent.
#[derive(Clone, Copy, Default)]
pub(crate) struct Roles {
    pub(crate) unreliable: Mask,
    /// These are unreliable too, and either an owner writes all of them or none.
    pub(crate) interpolated: Mask,
    pub(crate) from_owner: Mask,
    /// These are reliable, and are shown at the interpolated time.
    pub(crate) timed: Mask,
}

impl Roles {
    /// Whether the component has a [`MotionMeta`].
    pub(crate) fn has_meta(self) -> bool {
        !self.unreliable.or(self.from_owner).is_empty()
    }

    /// Whether an owner takes the samples of the interpolated fields.
    pub(crate) fn owner_moves_it(self) -> bool {
        self.interpolated.meets(self.from_owner)
    }
}

/// When a sample of interpolated fields was taken, and what came before it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Timing {
    pub(crate) time: Millis,
    /// When the component last stood still. For a sample at rest this is `time`, which tells the
    /// receiver that it has stopped and that no packet is late.
    pub(crate) still_until: Millis,
    /// The usual time between samples.
    pub(crate) interval: Millis,
    /// Counts teleports. Two samples with different counts are not interpolated.
    pub(crate) jumps: u64,
}

impl Timing {
    /// How many of a slot's numbers it takes.
    pub(super) const NUMBERS: usize = 4;

    pub(crate) fn is_at_rest(self) -> bool {
        self.still_until >= self.time
    }

    /// Takes a sample at rest.
    pub(crate) fn rest(&mut self, now: Millis) {
        self.time = now.max(self.time + Millis::ONE);
        self.still_until = self.time;
    }

    /// Takes a sample of a value that has changed since `unchanged_at`.
    pub(crate) fn moved(&mut self, now: Millis, unchanged_at: Millis) {
        let time = now.max(self.time + Millis::ONE);
        if self.is_at_rest() {
            self.still_until = unchanged_at.clamp(self.time, time - Millis::ONE);
        }
        self.time = time;
    }

    /// Looks at an unchanged value, and returns whether that makes a sample at rest. A look within
    /// half an interval of the last sample is too early to tell.
    pub(crate) fn stayed(&mut self, now: Millis) -> bool {
        let stops = !self.is_at_rest() && now > self.time + Millis(self.interval.0 / 2);
        if stops {
            self.rest(now);
        }
        stops
    }

    pub(super) fn to_numbers(self) -> [i64; Self::NUMBERS] {
        [self.time.0, self.still_until.0, self.interval.0, self.jumps].map(|number| number as i64)
    }

    /// Clamps the numbers, so that no arithmetic on what a peer sent can overflow.
    pub(super) fn from_numbers(numbers: [i64; Self::NUMBERS]) -> Self {
        let [time, still_until, interval, jumps] =
            numbers.map(|number| number.clamp(0, Millis::MAX.0 as i64) as u64);
        Self {
            time: Millis(time),
            still_until: Millis(still_until),
            interval: Millis(interval),
            jumps,
        }
    }

    pub(super) fn write(self, out: &mut Vec<u8>) {
        for number in self.to_numbers() {
            out.varint(number as u64);
        }
    }

    pub(super) fn read(reader: &mut Reader) -> Result<Self, Malformed> {
        let mut numbers = [0; Self::NUMBERS];
        for number in &mut numbers {
            *number = reader.varint()?;
        }
        Ok(Self::from_numbers(numbers))
    }
}

/// Stands for the block of a component that has no slot. Blocks count from 1.
const NO_BLOCK: u64 = 0;

/// A component's place in the motion lane.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Slot {
    pub(crate) block: BlockId,
    /// Which of the block's slots it is.
    pub(crate) index: usize,
    pub(crate) generation: SlotGeneration,
}

/// Precedes the fields whenever a component is sent whole, as far as its [`Roles`] need it.
#[derive(Clone, Copy, Default)]
pub(crate) struct MotionMeta {
    /// The remote client that writes the `from_owner` fields, or `None` if the server does.
    pub(crate) writer: Option<ClientId>,
    /// Changes when the server takes over, which voids the writes in flight.
    pub(crate) epoch: u64,
    pub(crate) slot: Option<Slot>,
    pub(crate) timing: Timing,
}

impl MotionMeta {
    pub(super) fn write(&self, roles: Roles, out: &mut Vec<u8>) {
        if !roles.from_owner.is_empty() {
            out.varint(self.writer.map_or(0, ClientId::get));
            out.varint(self.epoch);
        }
        if !roles.unreliable.is_empty() {
            out.varint(self.slot.map_or(NO_BLOCK, |slot| slot.block.0));
            if let Some(slot) = self.slot {
                out.varint(slot.index as u64);
                out.varint(slot.generation.0 as u64);
            }
        }
        if !roles.interpolated.is_empty() {
            self.timing.write(out);
        }
    }

    pub(super) fn read(roles: Roles, reader: &mut Reader) -> Result<Self, Malformed> {
        let mut meta = Self::default();
        if !roles.from_owner.is_empty() {
            meta.writer = match reader.varint()? {
                0 => None,
                id => Some(ClientId(id)),
            };
            meta.epoch = reader.varint()?;
        }
        if !roles.unreliable.is_empty()
            && let block = reader.varint()?
            && block != NO_BLOCK
        {
            meta.slot = Some(Slot {
                block: BlockId(block),
                index: reader.varint::<u8>()?.into(),
                generation: SlotGeneration(reader.varint()?),
            });
        }
        if !roles.interpolated.is_empty() {
            meta.timing = Timing::read(reader)?;
        }
        Ok(meta)
    }
}
