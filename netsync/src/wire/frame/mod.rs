//! A frame is what one tick brings one client on the reliable lane: a header, and then sections.
//!
//! Most sections are lists of entities in the order of their indices, which are written as gaps
//! and ended by a zero. Only an arrival gives an entity's generation. Bevy may reuse an index
//! within a tick, so a frame puts everything about known entities before its arrivals. The other
//! sections hold one [`Notice`] each.

mod lists;
mod notice;
mod reader;
#[cfg(test)]
mod tests;

pub(crate) use self::{
    lists::Lists,
    notice::{AnswerSection, Notice, Outcome, RoomNotice, RoomStage},
    reader::{ArrivalKind, Entry, SectionReader},
};
use super::{
    Reader, Writer,
    message::{Kind, Message},
    tags::tags,
};
use crate::base::{
    malformed::Malformed,
    time::{Millis, Tick},
};

tags! {
    /// The first byte of a section. Of the changes to one component, a frame lists those with an
    /// earlier variant first.
    enum Section {
        /// A table, and the entities that lost that component.
        Remove,
        /// A table, and for each entity that whole component.
        Insert,
        /// A table, and for each entity some fields of that component.
        Update,
        /// Like `Insert`, for a private table that may be new only to this client.
        Reveal,
        /// A table, and for each entity that changed groups its new slot and unreliable fields.
        Resettle,
        /// Entities whose private tables the client loses, except those that this frame sends again.
        Conceal,
        /// Entities that no longer exist.
        Despawn,
        /// Entities that the client may no longer see.
        Leave,
        /// New entities, with all their components.
        Spawn,
        /// Entities that are new only to this client, written as in `Spawn`.
        Enter,
        // Each of the next seven is a variant of `Notice`.
        Call,
        Answer,
        Reset,
        Remaining,
        CaughtUp,
        LoadRoom,
        RoomReady,
        /// Entities that are despawned already, written as in `Spawn`. The client has each only
        /// for the calls of this frame.
        Remains,
        /// A variant of `Notice`.
        GamePace,
    }
}

bitflags::bitflags! {
    /// What follows the gap of an entity that arrives, before its components.
    #[derive(Clone, Copy)]
    struct ArrivalFlags: u64 {
        /// Its generation follows, which is otherwise zero.
        const GENERATION = 1;
        /// Its tables follow, which are otherwise those of the arrival before.
        const TABLES = 2;
    }
}

impl ArrivalFlags {
    const BITS: u32 = Self::all().bits().count_ones();
}

/// The server's tick and clock as of a frame. Both are zero before a connection's first frame.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stamp {
    pub(crate) tick: Tick,
    pub(crate) time: Millis,
}

/// A frame. Its stamp is written as the difference from that of the frame before.
pub(crate) struct Frame<'a> {
    ticks: u64,
    elapsed: Millis,
    pub(crate) sections: &'a [u8],
}

impl Frame<'_> {
    /// A frame with no sections yet. The sender appends them to its bytes.
    pub(crate) fn header(previous: Stamp, stamp: Stamp) -> Self {
        Self {
            ticks: stamp.tick.0 - previous.tick.0,
            elapsed: stamp.time - previous.time,
            sections: &[],
        }
    }

    pub(crate) fn stamp(&self, previous: Stamp) -> Stamp {
        Stamp {
            tick: Tick(previous.tick.0.saturating_add(self.ticks)),
            time: Millis(previous.time.0.saturating_add(self.elapsed.0)),
        }
    }
}

impl<'a> Message<'a> for Frame<'a> {
    const KIND: Kind = Kind::Frame;

    fn write(&self, out: &mut Vec<u8>) {
        out.varint(self.ticks);
        out.varint(self.elapsed.0);
        out.extend_from_slice(self.sections);
    }

    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        Ok(Self {
            ticks: reader.varint()?,
            elapsed: Millis(reader.varint()?),
            sections: reader.take_rest(),
        })
    }
}
