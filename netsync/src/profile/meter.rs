//! Reads copies of messages to find what their bytes are for. Sending and receiving thus need to
//! know nothing of profiling.

use std::collections::BTreeMap;

use super::{PerSecond, Usage, UsageKind};
use crate::{
    base::{limits::Bounds, malformed::Malformed},
    schema::{Schema, component::ComponentType},
    wire::{
        Reader,
        block::{BlockHead, BlockValues},
        frame::{ListReader, Mask, Section},
        message::{CallMessage, Kind, Outcome},
        motion_meta::{MotionMeta, WriteHead},
    },
};

const UNKNOWN: Malformed = Malformed::new("an unknown type");

/// By its place in the schema.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Item {
    Field(usize, usize),
    Command(usize),
    Rpc(usize),
    Replies,
}

/// Totals that are not divided by their time yet: of what was sent, and of what was received.
#[derive(Default)]
pub(super) struct Tally(BTreeMap<Item, [PerSecond; 2]>);

impl Tally {
    pub(super) fn into_usages(self, schema: &Schema, seconds: f64) -> Vec<Usage> {
        let usages = self.0.into_iter().map(|(item, totals)| {
            let (name, kind) = match item {
                Item::Field(table, field) => {
                    (&*schema.components[table].fields[field].label, UsageKind::Field)
                }
                Item::Command(at) => (&*schema.commands[at].identity.name, UsageKind::Command),
                Item::Rpc(at) => (&*schema.rpcs[at].identity.name, UsageKind::Rpc),
                Item::Replies => ("replies", UsageKind::Replies),
            };
            let [sent, received] =
                totals.map(|of| PerSecond { bytes: of.bytes / seconds, count: of.count / seconds });
            Usage { name: name.replace("netsync::", ""), kind, sent, received }
        });
        usages.collect()
    }
}

pub(super) struct Meter<'a> {
    pub(super) schema: &'a Schema,
    pub(super) tally: &'a mut Tally,
    pub(super) is_received: bool,
    /// The limits of the client that sent the messages, or `None` if the server did.
    pub(super) client_bounds: Option<Bounds>,
}

impl<'a> Meter<'a> {
    pub(super) fn message(&mut self, message: &[u8]) -> Result<(), Malformed> {
        let reader = &mut Reader::new(message);
        match (Kind::read(reader)?, self.client_bounds.is_none()) {
            (Kind::Frame, true) => {
                let _ticks_and_time: [u64; 2] = [reader.varint()?, reader.varint()?];
                self.sections(reader)
            }
            (Kind::Call, true) => reader.varint::<u64>().and_then(|_tick| self.sections(reader)),
            (Kind::Motion, true) => self.blocks(reader),
            (Kind::Call, false) => {
                let CallMessage { index, .. } = CallMessage::read(reader)?;
                self.schema.commands.get(index).ok_or(UNKNOWN)?;
                self.add(Item::Command(index), message.len() as f64, 1);
                Ok(())
            }
            (Kind::Write, false) => {
                let table = WriteHead::read(reader)?.table;
                let ty = self.ty(table)?;
                let fields = Mask::read(ty.fields.len(), reader)?;
                // The game's code for the server's fields never gets a client's bytes.
                if !fields.without(ty.roles.from_owner).is_empty() {
                    return Err(Malformed::new("a write to the server's field"));
                }
                self.values(table, fields, false, reader)
            }
            _ => Ok(()),
        }
    }

    fn add(&mut self, item: Item, bytes: f64, count: usize) {
        let total = &mut self.tally.0.entry(item).or_default()[usize::from(self.is_received)];
        (total.bytes, total.count) = (total.bytes + bytes, total.count + count as f64);
    }

    fn ty(&self, table: usize) -> Result<&'a ComponentType, Malformed> {
        self.schema.components.get(table).ok_or(UNKNOWN)
    }

    fn sections(&mut self, reader: &mut Reader) -> Result<(), Malformed> {
        while !reader.is_empty() {
            let (before, section, mut list) =
                (reader.rest().len(), Section::read(reader)?, ListReader::default());
            match section {
                Section::Remove
                | Section::Insert
                | Section::Update
                | Section::Reveal
                | Section::Resettle => {
                    let table = reader.varint()?;
                    while list.index(reader)?.is_some() {
                        self.component(section, table, reader)?;
                    }
                }
                Section::Conceal | Section::Despawn | Section::Leave => {
                    while list.index(reader)?.is_some() {}
                }
                Section::Spawn | Section::Enter => {
                    while list.arrival(reader)?.is_some() {
                        list.tables
                            .iter()
                            .try_for_each(|&table| self.component(section, table, reader))?;
                    }
                }
                Section::Call => {
                    let CallMessage { index, .. } = CallMessage::read(reader)?;
                    self.schema.rpcs.get(index).ok_or(UNKNOWN)?;
                    self.add(Item::Rpc(index), (before - reader.rest().len()) as f64, 1);
                }
                Section::Answer => {
                    let _: (u64, _, _) =
                        (reader.varint()?, Outcome::read(reader)?, reader.sized()?);
                    self.add(Item::Replies, (before - reader.rest().len()) as f64, 1);
                }
                Section::Remaining => _ = reader.varint::<u64>()?,
                Section::LoadRoom | Section::RoomReady => {
                    _ = (reader.entity()?, reader.varint::<u64>()?)
                }
                Section::Reset | Section::CaughtUp => {}
            }
        }
        Ok(())
    }

    fn component(
        &mut self,
        section: Section,
        table: usize,
        reader: &mut Reader,
    ) -> Result<(), Malformed> {
        let ty = self.ty(table)?;
        let fields = match section {
            Section::Remove => Mask::NONE,
            Section::Update => Mask::read(ty.fields.len(), reader)?,
            Section::Resettle => MotionMeta::read(ty.roles, reader).map(|_| ty.roles.unreliable)?,
            _ => MotionMeta::read(ty.roles, reader).map(|_| ty.all_fields())?,
        };
        self.values(table, fields, section == Section::Update, reader)
    }

    fn values(
        &mut self,
        table: usize,
        fields: Mask,
        may_be_edits: bool,
        reader: &mut Reader,
    ) -> Result<(), Malformed> {
        for field in fields.iter() {
            let (before, of) = (reader.rest().len(), &self.ty(table)?.fields[field]);
            if !(may_be_edits && of.options.diff) || reader.sized()?.is_empty() {
                let limited = self.client_bounds.map(|bounds| of.access.within(bounds));
                limited.as_deref().unwrap_or(&*of.access).decode(reader, &mut Some)?;
            }
            self.add(Item::Field(table, field), (before - reader.rest().len()) as f64, 1);
        }
        Ok(())
    }

    fn blocks(&mut self, reader: &mut Reader) -> Result<(), Malformed> {
        while !reader.is_empty() {
            let (table, body) = (BlockHead::read(reader)?.table, reader.sized()?);
            let ty = self.ty(table)?;
            let (shape, mut blob) = (ty.slot_shape(), 0);
            let mut bits = vec![0; shape.numbers];
            // On no base, it holds the differences themselves.
            let sheet = BlockValues::new(shape)
                .read(&mut Reader::new(body), |lane, taken| bits[lane] = taken)?;
            let slots = || (0..sheet.len()).map(|slot| sheet.slot(slot));
            let mut lane = shape.numbers
                - ty.roles.unreliable.iter().map(|field| ty.fields[field].codes).sum::<usize>();
            for field in ty.roles.unreliable.iter() {
                let lanes = lane..lane + ty.fields[field].codes;
                lane = lanes.end;
                let (bits, count) = if lanes.is_empty() {
                    blob += 1;
                    let lens =
                        slots().map(|slot| slot.blobs[blob - 1].len()).filter(|&len| len > 0);
                    (8 * lens.clone().sum::<usize>(), lens.count())
                } else {
                    let changed = slots()
                        .filter(|slot| slot.numbers[lanes.clone()].iter().any(|&step| step != 0));
                    (bits[lanes.clone()].iter().sum(), changed.count())
                };
                if count > 0 {
                    self.add(Item::Field(table, field), bits as f64 / 8.0, count);
                }
            }
        }
        Ok(())
    }
}
