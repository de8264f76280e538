//! A frame: one tick for one client, as the ticks and milliseconds since its last, and then
//! sections.
//!
//! Most sections are lists of entities in index order, written as gaps and ended by a zero. Only
//! an arrival gives an entity's generation. Bevy may reuse an index within a tick, so a frame puts
//! everything about known entities before its arrivals.

use bevy_ecs::entity::Entity;

use super::{Reader, Writer, entity_from_parts, message::tags};
use crate::base::malformed::Malformed;

tags! {
    enum Section {
        /// A component type, and the entities that lost it.
        Remove,
        /// A component type, and for each entity its [`MotionMeta`](super::track::MotionMeta) and all its fields.
        Insert,
        /// A component type, and for each entity a [`Mask`] and those fields.
        Update,
        /// As `Insert`, of a private type that may be new only to this client.
        Reveal,
        /// A component type, and for each entity that changed groups its track and unreliable fields.
        Resettle,
        /// Entities whose private types the client loses, but for those that this frame sends again.
        Conceal,
        /// Entities that no longer exist.
        Despawn,
        /// Entities that the client may no longer see.
        Leave,
        /// New entities, with all the fields of all their components.
        Spawn,
        /// Entities that are only new to this client, written as in `Spawn`.
        Enter,
        /// One RPC.
        Call,
        /// The answer to a request: its number, an [`Outcome`](super::message::Outcome), and bytes.
        Answer,
        /// All that the client holds is stale until it enters again.
        Reset,
        /// How many entities of the snapshot are still to come.
        Remaining,
        /// The snapshot is complete, so whatever is still stale is gone.
        CaughtUp,
        /// A room that the client is to load, and the number of this join.
        LoadRoom,
        /// A room whose contents the client now has, and the number of this join.
        RoomReady,
    }
}

bitflags::bitflags! {
    /// What follows an arrival's gap, before its fields.
    #[derive(Clone, Copy)]
    struct Arrival: u64 {
        /// Its generation, which is otherwise zero.
        const GENERATION = 1;
        /// Its component types, which are otherwise those of the arrival before.
        const TABLES = 2;
    }
}

impl Arrival {
    const BITS: u32 = Self::all().bits().count_ones();
}

/// Appends list sections, and starts a new one whenever the kind changes.
#[derive(Default)]
pub(crate) struct Lists {
    bytes: Vec<u8>,
    open: Option<(Section, Option<usize>)>,
    previous: u32,
    /// Those of the previous arrival.
    tables: Vec<usize>,
}

impl Lists {
    /// Starts an entry and returns the buffer for the rest of it.
    pub(crate) fn entry(
        &mut self,
        section: Section,
        table: Option<usize>,
        entity: Entity,
    ) -> &mut Vec<u8> {
        let gap = self.gap(section, table, entity);
        self.bytes.varint(gap + 1);
        &mut self.bytes
    }

    /// Starts a whole entity and returns the buffer for the fields of `tables`.
    pub(crate) fn arrival(
        &mut self,
        section: Section,
        entity: Entity,
        tables: impl Iterator<Item = usize> + Clone,
    ) -> &mut Vec<u8> {
        let gap = self.gap(section, None, entity);
        let generation = entity.generation().to_bits();
        let mut flags = Arrival::empty();
        flags.set(Arrival::GENERATION, generation != 0);
        flags.set(Arrival::TABLES, !tables.clone().eq(self.tables.iter().copied()));
        self.bytes.varint((gap << Arrival::BITS | flags.bits()) + 1);
        if flags.contains(Arrival::GENERATION) {
            self.bytes.varint(generation.into());
        }
        if flags.contains(Arrival::TABLES) {
            self.tables.clear();
            self.tables.extend(tables);
            self.bytes.varint(self.tables.len() as u64);
            self.tables.iter().for_each(|&table| self.bytes.varint(table as u64));
        }
        &mut self.bytes
    }

    fn gap(&mut self, section: Section, table: Option<usize>, entity: Entity) -> u64 {
        let index = entity.index_u32();
        if self.open != Some((section, table)) || index < self.previous {
            self.close();
            self.bytes.push(section as u8);
            if let Some(table) = table {
                self.bytes.varint(table as u64);
            }
            (self.open, self.previous) = (Some((section, table)), 0);
            self.tables.clear();
        }
        (index - std::mem::replace(&mut self.previous, index)).into()
    }

    pub(crate) fn close(&mut self) {
        if self.open.take().is_some() {
            self.bytes.push(0);
        }
    }

    pub(crate) fn move_to(&mut self, frame: &mut Vec<u8>) {
        if !self.bytes.is_empty() {
            self.close();
            frame.extend_from_slice(&self.bytes);
            self.clear();
        }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn clear(&mut self) {
        /// One huge tick must not hold its memory for good.
        const KEEP: usize = 64 << 10;
        self.open = None;
        self.bytes.clear();
        self.bytes.shrink_to(KEEP);
    }
}

/// Reads the entities of one list section.
#[derive(Default)]
pub(crate) struct ListReader {
    previous: u32,
    /// The component types of the latest arrival.
    pub(crate) tables: Vec<usize>,
}

impl ListReader {
    const BAD_ID: Malformed = Malformed::new("an entity id is out of range");

    fn advance(&mut self, gap: u64) -> Result<u32, Malformed> {
        let index = u32::try_from(gap).ok().and_then(|gap| self.previous.checked_add(gap));
        self.previous = index.ok_or(Self::BAD_ID)?;
        Ok(self.previous)
    }

    pub(crate) fn index(&mut self, reader: &mut Reader) -> Result<Option<u32>, Malformed> {
        reader.varint::<u64>()?.checked_sub(1).map(|gap| self.advance(gap)).transpose()
    }

    pub(crate) fn arrival(&mut self, reader: &mut Reader) -> Result<Option<Entity>, Malformed> {
        let Some(head) = reader.varint::<u64>()?.checked_sub(1) else { return Ok(None) };
        let flags = Arrival::from_bits_truncate(head);
        let generation = if flags.contains(Arrival::GENERATION) { reader.varint()? } else { 0 };
        if flags.contains(Arrival::TABLES) {
            self.tables.clear();
            for _ in 0..reader.varint::<u16>()? {
                self.tables.push(reader.varint()?);
            }
        }
        let index = self.advance(head >> Arrival::BITS)?;
        entity_from_parts(index, generation).map(Some).ok_or(Self::BAD_ID)
    }
}

/// A set of a component's fields.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Mask(u128);

impl Mask {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const BITS: usize = u128::BITS as usize;

    pub(crate) fn all(fields: usize) -> Self {
        Self(u128::MAX.checked_shr(128 - fields as u32).unwrap_or(0))
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub(crate) fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(crate) fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub(crate) fn contains(self, field: usize) -> bool {
        self.0 >> field & 1 == 1
    }

    pub(crate) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub(crate) fn insert(&mut self, field: usize) {
        self.0 |= 1 << field;
    }

    pub(crate) fn iter(mut self) -> impl Iterator<Item = usize> {
        std::iter::from_fn(move || {
            let field = self.0.trailing_zeros() as usize;
            self.0 &= self.0.checked_sub(1)?;
            Some(field)
        })
    }

    /// Nothing for a lone field, one byte up to eight. Beyond, one byte names a single changed
    /// field, or says that the bits follow.
    pub(crate) fn write(self, fields: usize, out: &mut Vec<u8>) {
        match fields {
            ..=1 => {}
            2..=8 => out.push(self.0 as u8),
            _ if self.0.is_power_of_two() => out.push(self.0.trailing_zeros() as u8),
            _ => {
                out.push(u8::MAX);
                out.extend_from_slice(&self.0.to_le_bytes()[..fields.div_ceil(8)]);
            }
        }
    }

    pub(crate) fn read(fields: usize, reader: &mut Reader) -> Result<Self, Malformed> {
        let bits = match fields {
            ..=1 => 1,
            2..=8 => reader.byte()?.into(),
            _ => match reader.byte()? {
                field @ ..128 => 1 << field,
                _ => {
                    let bytes = reader.take(fields.div_ceil(8))?;
                    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte))
                }
            },
        };
        match Self(bits).without(Self::all(fields)).is_empty() {
            true => Ok(Self(bits)),
            false => Err(Malformed::new("a mask names a field that doesn't exist")),
        }
    }
}

impl FromIterator<usize> for Mask {
    fn from_iter<I: IntoIterator<Item = usize>>(fields: I) -> Self {
        Self(fields.into_iter().fold(0, |bits, field| bits | 1 << field))
    }
}
