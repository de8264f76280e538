//! Writes the sections that are lists of entities.

use bevy_ecs::entity::Entity;

use super::{ArrivalFlags, Section};
use crate::{base::index::TableIndex, wire::Writer};

/// What all entries of one list share.
#[derive(Clone, Copy, PartialEq)]
struct ListHead {
    section: Section,
    table: Option<TableIndex>,
}

/// A buffer of list sections. It starts a new one whenever an entry doesn't fit the last.
#[derive(Default)]
pub(crate) struct Lists {
    bytes: Vec<u8>,
    /// The list that has no end yet.
    open: Option<ListHead>,
    /// The index of the entity in the previous entry.
    previous: u32,
    /// The tables of the previous arrival.
    tables: Vec<TableIndex>,
}

impl Lists {
    /// Starts an entry and returns the buffer for the rest of it.
    pub(crate) fn entry(
        &mut self,
        section: Section,
        table: Option<TableIndex>,
        entity: Entity,
    ) -> &mut Vec<u8> {
        let gap = self.gap(ListHead { section, table }, entity);
        self.bytes.varint(gap + 1);
        &mut self.bytes
    }

    /// Starts a whole entity and returns the buffer for its components, in the order of `tables`.
    pub(crate) fn arrival(
        &mut self,
        section: Section,
        entity: Entity,
        tables: impl Iterator<Item = TableIndex> + Clone,
    ) -> &mut Vec<u8> {
        let gap = self.gap(ListHead { section, table: None }, entity);
        let generation = entity.generation().to_bits();
        let mut flags = ArrivalFlags::empty();
        flags.set(ArrivalFlags::GENERATION, generation != 0);
        flags.set(ArrivalFlags::TABLES, !tables.clone().eq(self.tables.iter().copied()));
        self.bytes.varint((gap << ArrivalFlags::BITS | flags.bits()) + 1);
        if flags.contains(ArrivalFlags::GENERATION) {
            self.bytes.varint(generation.into());
        }
        if flags.contains(ArrivalFlags::TABLES) {
            self.tables.clear();
            self.tables.extend(tables);
            self.bytes.varint(self.tables.len() as u64);
            for table in &self.tables {
                self.bytes.varint(table.0.into());
            }
        }
        &mut self.bytes
    }

    /// Opens a list if it has to, and returns how far the entity's index is from the one before.
    fn gap(&mut self, head: ListHead, entity: Entity) -> u64 {
        let index = entity.index_u32();
        if self.open != Some(head) || index < self.previous {
            self.close();
            head.section.write(&mut self.bytes);
            if let Some(table) = head.table {
                self.bytes.varint(table.0.into());
            }
            self.open = Some(head);
            self.previous = 0;
            self.tables.clear();
        }
        let gap = index - self.previous;
        self.previous = index;
        gap.into()
    }

    /// Ends the open list, which makes [`bytes`](Self::bytes) whole sections.
    pub(crate) fn close(&mut self) {
        if self.open.take().is_some() {
            self.bytes.push(0);
        }
    }

    /// Appends all the sections to `frame`, and is empty afterwards.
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
