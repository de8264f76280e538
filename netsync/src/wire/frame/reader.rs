//! Walks through the sections of a frame, for the client's decoder and for the profiler alike.

use bevy_ecs::entity::{Entity, EntityIndex};

use super::{
    AnswerSection, ArrivalFlags, Notice, RoomNotice, RoomStage, Section, notice::read_game_pace,
};
use crate::{
    base::{index::TableIndex, malformed::Malformed},
    wire::{Reader, component::Part, entity_from_parts, message::RpcSection},
};

const BAD_ID: Malformed = Malformed::new("an entity id is out of range");

/// One entity of a list, or a section that is no list. An entity that the client has already is
/// named by its index on the server alone.
pub(crate) enum Entry<'a> {
    /// An entity lost a component.
    Removal {
        entity: EntityIndex,
        table: TableIndex,
    },
    /// One component follows in [`SectionReader::values`], in the form `part`.
    Component {
        entity: EntityIndex,
        table: TableIndex,
        part: Part,
        /// Whether the component is private, and may be new only to this client.
        is_revealed: bool,
    },
    /// The client loses the entity's private tables, except those that this frame sends again.
    Conceal(EntityIndex),
    Despawn(EntityIndex),
    /// The client may no longer see the entity.
    Leave(EntityIndex),
    /// The entity's components follow, as [`SectionReader::arrival_values`] gives them.
    Arrival {
        entity: Entity,
        kind: ArrivalKind,
    },
    Notice(Notice<'a>),
}

/// Why an entity is sent whole.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ArrivalKind {
    /// It is new on the server.
    Spawned,
    /// It is new only to this client.
    Entered,
    /// It has been despawned, and a call of this frame names it.
    Remains,
}

/// The kinds of list, each with what its entries share.
#[derive(Clone, Copy)]
enum List {
    Removals(TableIndex),
    Components { table: TableIndex, part: Part, is_revealed: bool },
    Concealed,
    Despawned,
    Left,
    Arrivals(ArrivalKind),
}

/// Yields the entries of some sections. It knows no schema, so it doesn't check their tables, and
/// the caller has to read an entry's components before it asks for the next.
pub(crate) struct SectionReader<'a> {
    reader: Reader<'a>,
    /// The list whose end has not been reached.
    list: Option<List>,
    /// The index of the previous entity in that list.
    previous: u32,
    /// The tables of the previous arrival in that list.
    tables: Vec<TableIndex>,
    /// How many bytes were left where the current section began.
    section_start: usize,
}

impl<'a> SectionReader<'a> {
    pub(crate) fn new(sections: &'a [u8]) -> Self {
        Self {
            reader: Reader::new(sections),
            list: None,
            previous: 0,
            tables: Vec::new(),
            section_start: sections.len(),
        }
    }

    /// The reader from which to take the components of the latest entry.
    pub(crate) fn values(&mut self) -> &mut Reader<'a> {
        &mut self.reader
    }

    /// The tables of the latest arrival, and the reader from which to take a whole component of each.
    pub(crate) fn arrival_values(&mut self) -> (&[TableIndex], &mut Reader<'a>) {
        (&self.tables, &mut self.reader)
    }

    /// How many bytes of the current section have been read.
    pub(crate) fn section_len(&self) -> usize {
        self.section_start - self.reader.rest().len()
    }

    /// Returns `None` after the last section.
    #[inline]
    pub(crate) fn next_entry(&mut self) -> Result<Option<Entry<'a>>, Malformed> {
        loop {
            if let Some(list) = self.list {
                match self.reader.varint::<u64>()?.checked_sub(1) {
                    Some(head) => return self.list_entry(list, head).map(Some),
                    None => self.list = None,
                }
            }
            if self.reader.is_empty() {
                return Ok(None);
            }
            if let Some(notice) = self.begin_section()? {
                return Ok(Some(Entry::Notice(notice)));
            }
        }
    }

    /// Returns the section if it is a notice, and otherwise opens its list.
    fn begin_section(&mut self) -> Result<Option<Notice<'a>>, Malformed> {
        self.section_start = self.reader.rest().len();
        let reader = &mut self.reader;
        let components = |part, is_revealed, reader: &mut Reader| {
            Ok::<_, Malformed>(List::Components {
                table: TableIndex(reader.varint()?),
                part,
                is_revealed,
            })
        };
        let notice = |notice| Ok(Some(notice));
        let list = match Section::read(reader)? {
            Section::Remove => List::Removals(TableIndex(reader.varint()?)),
            Section::Insert => components(Part::Whole, false, reader)?,
            Section::Update => components(Part::Update, false, reader)?,
            Section::Reveal => components(Part::Whole, true, reader)?,
            Section::Resettle => components(Part::Motion, false, reader)?,
            Section::Conceal => List::Concealed,
            Section::Despawn => List::Despawned,
            Section::Leave => List::Left,
            Section::Spawn => List::Arrivals(ArrivalKind::Spawned),
            Section::Enter => List::Arrivals(ArrivalKind::Entered),
            Section::Remains => List::Arrivals(ArrivalKind::Remains),
            Section::Call => return notice(Notice::Rpc(RpcSection::read(reader)?)),
            Section::Answer => return notice(Notice::Answer(AnswerSection::read(reader)?)),
            Section::Reset => return notice(Notice::Reset),
            Section::Remaining => return notice(Notice::Remaining(reader.varint()?)),
            Section::CaughtUp => return notice(Notice::CaughtUp),
            Section::GamePace => return notice(Notice::GamePace(read_game_pace(reader)?)),
            Section::LoadRoom => {
                return notice(Notice::Room(RoomNotice::read(RoomStage::Load, reader)?));
            }
            Section::RoomReady => {
                return notice(Notice::Room(RoomNotice::read(RoomStage::Ready, reader)?));
            }
        };
        self.list = Some(list);
        self.previous = 0;
        self.tables.clear();
        Ok(None)
    }

    /// `head` is the entry's gap, and in a list of arrivals also its flags.
    #[inline]
    fn list_entry(&mut self, list: List, head: u64) -> Result<Entry<'a>, Malformed> {
        Ok(match list {
            List::Removals(table) => Entry::Removal { entity: self.advance(head)?, table },
            List::Components { table, part, is_revealed } => {
                Entry::Component { entity: self.advance(head)?, table, part, is_revealed }
            }
            List::Concealed => Entry::Conceal(self.advance(head)?),
            List::Despawned => Entry::Despawn(self.advance(head)?),
            List::Left => Entry::Leave(self.advance(head)?),
            List::Arrivals(kind) => {
                let entity = self.arrival(head)?;
                Entry::Arrival { entity, kind }
            }
        })
    }

    fn arrival(&mut self, head: u64) -> Result<Entity, Malformed> {
        let flags = ArrivalFlags::from_bits_truncate(head);
        let generation =
            if flags.contains(ArrivalFlags::GENERATION) { self.reader.varint()? } else { 0 };
        if flags.contains(ArrivalFlags::TABLES) {
            self.tables.clear();
            for _ in 0..self.reader.varint::<u16>()? {
                self.tables.push(TableIndex(self.reader.varint()?));
            }
        }
        let index = self.advance(head >> ArrivalFlags::BITS)?;
        entity_from_parts(index.index(), generation).ok_or(BAD_ID)
    }

    #[inline]
    fn advance(&mut self, gap: u64) -> Result<EntityIndex, Malformed> {
        let index = u32::try_from(gap).ok().and_then(|gap| self.previous.checked_add(gap));
        self.previous = index.ok_or(BAD_ID)?;
        EntityIndex::from_raw_u32(self.previous).ok_or(BAD_ID)
    }
}
