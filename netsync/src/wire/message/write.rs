//! An owner's write to `from_owner` fields.

use bevy_ecs::entity::Entity;

use super::{Kind, Message};
use crate::{
    base::{index::TableIndex, malformed::Malformed},
    wire::{Reader, Writer, motion_meta::Timing},
};

/// The beginning of an owner's write. A component follows it, in the form
/// [`Part::OwnerWrite`](crate::wire::component::Part::OwnerWrite).
#[derive(Clone, Copy)]
pub(crate) struct WriteHead {
    pub(crate) entity: Entity,
    pub(crate) table: TableIndex,
    /// The component's epoch as the owner knows it. A write of an earlier epoch is void.
    pub(crate) epoch: u64,
    /// Counts the client's writes, as those of unreliable fields may arrive in any order.
    pub(crate) sequence: u64,
    pub(crate) timing: Timing,
}

impl Message<'_> for WriteHead {
    const KIND: Kind = Kind::Write;

    fn write(&self, out: &mut Vec<u8>) {
        out.entity(self.entity);
        out.varint(self.table.0.into());
        out.varint(self.epoch);
        out.varint(self.sequence);
        self.timing.write(out);
    }

    fn read(reader: &mut Reader) -> Result<Self, Malformed> {
        Ok(Self {
            entity: reader.entity()?,
            table: TableIndex(reader.varint()?),
            epoch: reader.varint()?,
            sequence: reader.varint()?,
            timing: Timing::read(reader)?,
        })
    }
}
