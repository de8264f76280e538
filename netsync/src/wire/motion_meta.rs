//! What travels beside the fields of a component that moves, or that an owner writes.

use std::time::Duration;

use bevy_ecs::entity::Entity;

use super::{Reader, Writer, block::BlockId, frame::Mask};
use crate::base::malformed::Malformed;

/// Far beyond any uptime, and far from overflowing.
const LATEST: u64 = 1 << 52;

/// Times on the wire are milliseconds of the server's clock.
pub(crate) fn millis(time: Duration) -> u64 {
    time.as_millis().min(LATEST.into()) as u64
}

/// The fields of a component that need more than their value sent.
#[derive(Clone, Copy, Default)]
pub(crate) struct Roles {
    pub(crate) unreliable: Mask,
    /// Also unreliable, and either all owner-written or none.
    pub(crate) interpolated: Mask,
    pub(crate) from_owner: Mask,
}

impl Roles {
    pub(crate) fn has_meta(self) -> bool {
        !self.unreliable.or(self.from_owner).is_empty()
    }

    pub(crate) fn owner_moves_it(self) -> bool {
        !self.interpolated.and(self.from_owner).is_empty()
    }
}

/// When a sample was taken, and what came before it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Timing {
    pub(crate) time: u64,
    /// When it last stood still. That is now for a sample at rest, which says that it has stopped
    /// and so tells a stop from a late packet.
    pub(crate) still_until: u64,
    /// The usual time between samples.
    pub(crate) interval: u64,
    /// Samples with different counts have a teleport between them.
    pub(crate) jumps: u64,
}

impl Timing {
    pub(crate) const NUMBERS: usize = 4;

    pub(crate) fn is_at_rest(self) -> bool {
        self.still_until >= self.time
    }

    pub(crate) fn rest(&mut self, now: u64) {
        self.time = now.max(self.time + 1);
        self.still_until = self.time;
    }

    /// Takes a sample of a value that has changed since `unchanged_at`.
    pub(crate) fn moved(&mut self, now: u64, unchanged_at: u64) {
        let time = now.max(self.time + 1);
        if self.is_at_rest() {
            self.still_until = unchanged_at.clamp(self.time, time - 1);
        }
        self.time = time;
    }

    /// Looks at an unchanged value, and returns whether that makes a sample at rest. A look soon
    /// after the last sample says nothing.
    pub(crate) fn stayed(&mut self, now: u64) -> bool {
        let stops = !self.is_at_rest() && now > self.time + self.interval / 2;
        if stops {
            self.rest(now);
        }
        stops
    }

    pub(crate) fn to_numbers(self) -> [i64; Self::NUMBERS] {
        [self.time, self.still_until, self.interval, self.jumps].map(|number| number as i64)
    }

    pub(crate) fn from_numbers(numbers: [i64; Self::NUMBERS]) -> Self {
        let [time, still_until, interval, jumps] =
            numbers.map(|number| number.clamp(0, LATEST as i64) as u64);
        Self { time, still_until, interval, jumps }
    }

    fn write(self, out: &mut Vec<u8>) {
        self.to_numbers().into_iter().for_each(|number| out.varint(number as u64));
    }

    fn read(reader: &mut Reader) -> Result<Self, Malformed> {
        Ok(Self::from_numbers([
            reader.varint()?,
            reader.varint()?,
            reader.varint()?,
            reader.varint()?,
        ]))
    }
}

/// A component's place in the motion lane.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Slot {
    pub(crate) block: BlockId,
    pub(crate) index: usize,
    /// Also the slot's first number, so that values which overtake a change of tenant are not
    /// given to the old one. Never zero.
    pub(crate) tenant: i64,
}

/// Precedes the fields whenever a component is sent whole, as far as its [`Roles`] need it.
#[derive(Clone, Copy, Default)]
pub(crate) struct MotionMeta {
    /// The id of the remote client that writes the `from_owner` fields, or zero for the server.
    pub(crate) writer: u64,
    /// Changes when the server takes over, which voids the writes in flight.
    pub(crate) epoch: u64,
    pub(crate) slot: Option<Slot>,
    pub(crate) timing: Timing,
}

impl MotionMeta {
    pub(crate) fn write(&self, roles: Roles, out: &mut Vec<u8>) {
        if !roles.from_owner.is_empty() {
            out.varint(self.writer);
            out.varint(self.epoch);
        }
        if !roles.unreliable.is_empty() {
            let Slot { block, index, tenant } =
                self.slot.expect("a component is placed before it is sent");
            [block.0, index as u64, tenant as u64]
                .into_iter()
                .for_each(|number| out.varint(number));
        }
        if !roles.interpolated.is_empty() {
            self.timing.write(out);
        }
    }

    pub(crate) fn read(roles: Roles, reader: &mut Reader) -> Result<Self, Malformed> {
        let mut track = Self::default();
        if !roles.from_owner.is_empty() {
            (track.writer, track.epoch) = (reader.varint()?, reader.varint()?);
        }
        if !roles.unreliable.is_empty() {
            let (block, index) = (BlockId(reader.varint()?), reader.varint::<u8>()?.into());
            track.slot = Some(Slot { block, index, tenant: reader.varint()? });
        }
        if !roles.interpolated.is_empty() {
            track.timing = Timing::read(reader)?;
        }
        Ok(track)
    }
}

/// Precedes the mask and the values of an owner's write.
#[derive(Clone, Copy)]
pub(crate) struct WriteHead {
    pub(crate) entity: Entity,
    pub(crate) table: usize,
    pub(crate) epoch: u64,
    /// Counts the client's writes, as those of unreliable fields may come in any order.
    pub(crate) sequence: u64,
    pub(crate) timing: Timing,
}

impl WriteHead {
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        out.entity(self.entity);
        [self.table as u64, self.epoch, self.sequence]
            .into_iter()
            .for_each(|number| out.varint(number));
        self.timing.write(out);
    }

    pub(crate) fn read(reader: &mut Reader) -> Result<Self, Malformed> {
        Ok(Self {
            entity: reader.entity()?,
            table: reader.varint()?,
            epoch: reader.varint()?,
            sequence: reader.varint()?,
            timing: Timing::read(reader)?,
        })
    }
}
