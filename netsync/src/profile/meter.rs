//! Reads copies of messages to find what their bytes are for. Sending and receiving thus need to
//! know nothing of profiling.

use std::{collections::BTreeMap, time::Duration};

use super::{PerSecond, Usage, UsageKind};
use crate::{
    base::{
        index::{CallIndex, FieldIndex, TableIndex},
        limits::Bounds,
        malformed::Malformed,
        traffic::Volume,
    },
    schema::{Schema, component::ComponentType},
    wire::{
        Reader,
        block::{BlockValues, ColumnSize},
        component::{ComponentHead, Part},
        frame::{Entry, Frame, Notice, SectionReader},
        message::{BlockUpdate, CommandMessage, Kind, Message, Motion, UnreliableRpc, WriteHead},
        slot::{SlotField, SlotPosition},
    },
};

const UNKNOWN: Malformed = Malformed::new("an unknown type");

/// Something that bytes are spent on, named by its index in the schema.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Item {
    Field(TableIndex, FieldIndex),
    Command(CallIndex),
    Rpc(CallIndex),
    Replies,
    Repeats,
    Inputs,
    Confirmations,
}

/// Whether this machine sent a message or received it.
#[derive(Clone, Copy)]
pub(super) enum Direction {
    Sent,
    Received,
}

/// What an item has taken in one direction.
#[derive(Clone, Copy, Default)]
struct Amount {
    /// This may have a fraction, as blocks are packed to the bit.
    bytes: f64,
    /// How many values or calls.
    count: usize,
}

impl Amount {
    fn per_second(self, elapsed: Duration) -> PerSecond {
        let seconds = elapsed.as_secs_f64();
        PerSecond { bytes: self.bytes / seconds, count: self.count as f64 / seconds }
    }
}

/// What an item has taken in both directions.
#[derive(Default)]
struct Totals {
    sent: Amount,
    received: Amount,
}

/// What each item has taken so far in a period.
#[derive(Default)]
pub(super) struct Tally(BTreeMap<Item, Totals>);

impl Tally {
    pub(super) fn add_repeats(&mut self, repeated: Volume) {
        if repeated.packets > 0 {
            let sent = &mut self.0.entry(Item::Repeats).or_default().sent;
            sent.bytes += repeated.bytes as f64;
            sent.count += repeated.packets as usize;
        }
    }

    /// Names each item, and divides its totals by the length of the period.
    pub(super) fn into_usages(self, schema: &Schema, elapsed: Duration) -> Vec<Usage> {
        let usages = self.0.into_iter().map(|(item, totals)| {
            let (name, kind) = match item {
                Item::Field(table, field) => {
                    (&*schema.components[table].fields[field].label, UsageKind::Field)
                }
                Item::Command(index) => {
                    (&*schema.commands[index].identity.name, UsageKind::Command)
                }
                Item::Rpc(index) => (&*schema.rpcs[index].identity.name, UsageKind::Rpc),
                Item::Replies => ("replies", UsageKind::Replies),
                Item::Repeats => ("repeats", UsageKind::Repeats),
                Item::Inputs => ("inputs", UsageKind::Inputs),
                Item::Confirmations => ("confirmations", UsageKind::Confirmations),
            };
            Usage {
                name: name.replace("netsync::", ""),
                kind,
                sent: totals.sent.per_second(elapsed),
                received: totals.received.per_second(elapsed),
            }
        });
        usages.collect()
    }
}

/// Adds the messages of one direction of a connection to a [`Tally`].
pub(super) struct Meter<'a> {
    pub(super) schema: &'a Schema,
    pub(super) tally: &'a mut Tally,
    pub(super) direction: Direction,
    /// The limits of the client that sent the messages, or `None` if the server did.
    pub(super) client_bounds: Option<Bounds>,
}

impl<'a> Meter<'a> {
    /// Adds the bytes of one message to what they are for.
    pub(super) fn message(&mut self, message: &[u8]) -> Result<(), Malformed> {
        let reader = &mut Reader::new(message);
        let kind = Kind::read(reader)?;
        let is_from_server = self.client_bounds.is_none();
        match kind {
            Kind::Frame if is_from_server => self.sections(Frame::read(reader)?.sections),
            Kind::Call if is_from_server => self.sections(UnreliableRpc::read(reader)?.section),
            Kind::Motion if is_from_server => {
                let mut motion = Motion::read(reader)?;
                while let Some(update) = motion.next_update()? {
                    self.block(&update)?;
                }
                Ok(())
            }
            Kind::Call => {
                let index = CommandMessage::read(reader)?.index;
                self.schema.commands.get(index).ok_or(UNKNOWN)?;
                self.add(Item::Command(index), message.len() as f64, 1);
                Ok(())
            }
            Kind::Prediction => {
                let item = if is_from_server { Item::Confirmations } else { Item::Inputs };
                self.add(item, message.len() as f64, 1);
                Ok(())
            }
            Kind::Write if !is_from_server => {
                let table = WriteHead::read(reader)?.table;
                self.component(table, Part::OwnerWrite, reader)
            }
            _ => Ok(()),
        }
    }

    fn add(&mut self, item: Item, bytes: f64, count: usize) {
        let totals = self.tally.0.entry(item).or_default();
        let amount = match self.direction {
            Direction::Sent => &mut totals.sent,
            Direction::Received => &mut totals.received,
        };
        amount.bytes += bytes;
        amount.count += count;
    }

    fn component_type(&self, table: TableIndex) -> Result<&'a ComponentType, Malformed> {
        self.schema.components.get(table).ok_or(UNKNOWN)
    }

    pub(super) fn sections(&mut self, bytes: &[u8]) -> Result<(), Malformed> {
        let mut sections = SectionReader::new(bytes);
        while let Some(entry) = sections.next_entry()? {
            match entry {
                Entry::Component { table, part, .. } => {
                    self.component(table, part, sections.values())?
                }
                Entry::Arrival { .. } => {
                    let (tables, values) = sections.arrival_values();
                    for &table in tables {
                        self.component(table, Part::Whole, values)?;
                    }
                }
                Entry::Notice(Notice::Rpc(rpc)) => {
                    self.schema.rpcs.get(rpc.index).ok_or(UNKNOWN)?;
                    self.add(Item::Rpc(rpc.index), sections.section_len() as f64, 1);
                }
                Entry::Notice(Notice::Answer(_)) => {
                    self.add(Item::Replies, sections.section_len() as f64, 1)
                }
                // The other entries hold no values, and count as overhead.
                _ => {}
            }
        }
        Ok(())
    }

    fn component(
        &mut self,
        table: TableIndex,
        part: Part,
        reader: &mut Reader,
    ) -> Result<(), Malformed> {
        let ty = self.component_type(table)?;
        let head = ComponentHead::read(ty.layout(), part, reader)?;
        // The game's code for the server's fields must never get a client's bytes.
        if part == Part::OwnerWrite && !head.fields.without(ty.roles.from_owner).is_empty() {
            return Err(Malformed::new("a write to the server's field"));
        }
        for field in head.fields.iter() {
            let before = reader.rest().len();
            ty.skip_field(&head, field, self.client_bounds, reader)?;
            self.add(Item::Field(table, field), (before - reader.rest().len()) as f64, 1);
        }
        Ok(())
    }

    fn block(&mut self, update: &BlockUpdate) -> Result<(), Malformed> {
        let layout = &self.component_type(update.table)?.slot_layout;
        let mut sizes = vec![ColumnSize::default(); layout.shape().numbers];
        // When it is read onto an empty base, the block holds the differences themselves.
        let differences = BlockValues::new(layout.shape()).read(
            None,
            &mut Reader::new(update.difference),
            |size| sizes[size.number] = size,
        )?;
        let slots = || (0..differences.len()).map(|slot| differences.slot(slot));
        for SlotField { field, position } in layout.fields() {
            let (bits, count) = match position {
                SlotPosition::Blob(blob) => {
                    let lens = slots().map(|slot| slot.blobs[*blob].len()).filter(|&len| len > 0);
                    (8 * lens.clone().sum::<usize>(), lens.count())
                }
                SlotPosition::Numbers(range) => {
                    let changed = slots()
                        .filter(|slot| slot.numbers[range.clone()].iter().any(|&step| step != 0));
                    // A value that is as predicted has no difference, and yet is sent.
                    let sizes = sizes[range.clone()].iter();
                    let count =
                        sizes.clone().map(|size| size.predicted).fold(changed.count(), usize::max);
                    (sizes.map(|size| size.bits).sum(), count)
                }
            };
            if count > 0 {
                self.add(Item::Field(update.table, *field), bits as f64 / 8.0, count);
            }
        }
        Ok(())
    }
}
