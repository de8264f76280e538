//! From the motion lane's blocks to their occupants.

use smallvec::SmallVec;

use super::{
    Decoder,
    values::{ComponentUpdate, StoredComponent},
};
use crate::{
    base::{malformed::Malformed, time::Tick},
    client::replicas::blocks::Block,
    schema::column::Fresh,
    wire::{
        Reader,
        block::{BlockId, BlockValues, MAX_SLOTS},
        mask::Mask,
        message::{BlockUpdate, Motion},
        motion_meta::Slot,
        slot::{SlotField, SlotLayout, SlotPosition},
    },
};

impl Decoder<'_> {
    /// Returns the latest tick in the message.
    pub(crate) fn motion(
        &mut self,
        mut message: Motion,
        reliable: bool,
    ) -> Result<Tick, Malformed> {
        let mut latest = Tick::NEVER;
        while let Some(update) = message.next_update()? {
            self.check_table(update.table)?;
            let shape = self.replicas.schema.components[update.table].slot_layout.shape();
            if self.replicas.blocks.receive(&update, shape, reliable)? {
                self.with_block(update.block, |decoder, block| decoder.spread(&update, block))?;
                latest = latest.max(update.version);
            }
        }
        Ok(latest)
    }

    /// For a component that has just been given this slot.
    pub(super) fn catch_up_with_block(
        &mut self,
        place: StoredComponent,
        slot: Slot,
    ) -> Result<(), Malformed> {
        self.with_block(slot.block, |decoder, block| match block.latest(place.table) {
            [Some((version, values)), _] => decoder.take_slot(place, slot, *version, values),
            _ => Ok(()),
        })
    }

    fn with_block(
        &mut self,
        id: BlockId,
        work: impl FnOnce(&mut Self, &Block) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        let Some(block) = self.replicas.blocks.blocks.remove(&id) else { return Ok(()) };
        let result = work(self, &block);
        self.replicas.blocks.blocks.insert(id, block);
        result
    }

    fn spread(&mut self, update: &BlockUpdate, block: &Block) -> Result<(), Malformed> {
        let (table, [Some((version, values)), previous]) =
            (update.table, block.latest(update.table))
        else {
            return Ok(());
        };
        let ty = &self.replicas.schema.components[table];
        let shape = ty.slot_layout.shape();
        // Most of what moves needs nothing but its values stored, which is done a column at a time.
        let is_plain = shape.blobs == 0
            && ty.roles.interpolated.or(ty.roles.from_owner).is_empty()
            && !self.replicas.store.tables[table].has_hooks;
        let (mut rows, mut replicas) =
            (SmallVec::<[_; MAX_SLOTS]>::new(), SmallVec::<[_; MAX_SLOTS]>::new());
        for (index, (replica, row)) in
            block.occupants.iter().enumerate().filter_map(|(at, occupant)| Some((at, (*occupant)?)))
        {
            let Some(meta) = self.replicas.metas[table].get_mut(row) else { continue };
            // If the state lane brought it after the version before, that is not what it holds.
            let is_known = previous.is_some_and(|(before, old)| {
                meta.tick <= *before && !values.slot(index).differs(old.slot(index))
            });
            let Some(slot) = meta
                .shared
                .slot
                .filter(|slot| (slot.block, slot.index) == (update.block, index) && !is_known)
            else {
                continue;
            };
            let start = index * shape.numbers;
            if !is_plain {
                self.take_slot(StoredComponent { replica, table, row }, slot, *version, values)?;
            } else if SlotLayout::generation(values.slot(index)) == Some(slot.generation)
                && *version > meta.tick
            {
                meta.tick = *version;
                rows.push(Fresh { row, start, changed: Mask::NONE });
                replicas.push(replica);
            }
        }
        for SlotField { field, position } in
            self.replicas.schema.components[table].slot_layout.fields()
        {
            if is_plain && let SlotPosition::Numbers(range) = position {
                let column = &mut self.replicas.store.tables[table].columns[*field];
                column.set_many(&mut rows, *field, values.numbers(), range.start);
            }
        }
        for (&Fresh { row, changed, .. }, &replica) in
            rows.iter().zip(&replicas).filter(|(of, _)| !of.changed.is_empty())
        {
            self.write(StoredComponent { replica, table, row }, changed);
        }
        Ok(())
    }

    fn take_slot(
        &mut self,
        place: StoredComponent,
        slot: Slot,
        version: Tick,
        values: &BlockValues,
    ) -> Result<(), Malformed> {
        let StoredComponent { table, row, .. } = place;
        let values = values.slot(slot.index);
        let meta = &mut self.replicas.metas[table][row];
        if SlotLayout::generation(values) != Some(slot.generation) || version <= meta.tick {
            return Ok(());
        }
        meta.tick = version;
        let schema = self.replicas.schema.clone();
        let layout = &schema.components[table].slot_layout;
        let mut news = ComponentUpdate::default();
        if let Some(timing) = layout.timing(values) {
            news.sampled = meta.shared.timing != timing;
            meta.shared.timing = timing;
        }

        let occasion = self.occasion(place, true);
        for &SlotField { field, ref position } in layout.fields() {
            let changed = match position {
                SlotPosition::Blob(at) => {
                    self.field(place, field, occasion, &mut Reader::new(&values.blobs[*at]))?
                }
                SlotPosition::Numbers(range) => {
                    let column = &mut self.replicas.store.tables[table].columns[field];
                    let stored = column.set_codes(row, &values.numbers[range.clone()], occasion);
                    self.note(place, field, stored, occasion)
                }
            };
            if changed {
                news.changed.insert(field);
            }
        }
        self.show(place, news);
        Ok(())
    }
}
