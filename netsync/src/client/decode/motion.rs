//! From the motion lane's blocks to their tenants.

use smallvec::SmallVec;

use super::{
    Decoder,
    values::{ComponentUpdate, StoredComponent},
};
use crate::{
    base::malformed::Malformed,
    client::replicas::blocks::Block,
    schema::column::Fresh,
    wire::{
        Reader,
        block::{BlockHead, BlockId, BlockValues, MAX_SLOTS, SlotValues},
        frame::Mask,
        motion_meta::{Slot, Timing},
    },
};

impl Decoder<'_> {
    /// Returns the latest tick in the message.
    pub(crate) fn motion(&mut self, reader: &mut Reader, reliable: bool) -> Result<u64, Malformed> {
        let mut latest = 0;
        while !reader.is_empty() {
            let (head, body) = (BlockHead::read(reader)?, reader.sized()?);
            let shape = self.replicas.schema.components[self.table(head.table)?].slot_shape();
            if self.replicas.blocks.receive(&head, shape, body, reliable)? {
                self.with_block(head.block, |decoder, block| decoder.spread(&head, block))?;
                latest = latest.max(head.version);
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

    fn spread(&mut self, head: &BlockHead, block: &Block) -> Result<(), Malformed> {
        let (table, [Some((version, values)), previous]) = (head.table, block.latest(head.table))
        else {
            return Ok(());
        };
        let ty = &self.replicas.schema.components[table];
        let shape = ty.slot_shape();
        // Most of what moves needs nothing but its values stored, which is done a column at a time.
        let is_plain = shape.blobs == 0
            && ty.roles.interpolated.or(ty.roles.from_owner).is_empty()
            && !self.replicas.store.tables[table].has_hooks;
        let (mut rows, mut replicas) =
            (SmallVec::<[_; MAX_SLOTS]>::new(), SmallVec::<[_; MAX_SLOTS]>::new());
        for (index, (replica, row)) in
            block.tenants.iter().enumerate().filter_map(|(at, tenant)| Some((at, (*tenant)?)))
        {
            let Some(meta) = self.replicas.metas[table].get_mut(row) else { continue };
            // If the state lane brought it after the version before, that is not what it holds.
            let is_known = previous.is_some_and(|(before, old)| {
                meta.tick <= *before && !values.slot(index).differs(old.slot(index))
            });
            let Some(slot) = meta
                .shared
                .slot
                .filter(|slot| (slot.block, slot.index) == (head.block, index) && !is_known)
            else {
                continue;
            };
            let start = index * shape.numbers;
            if !is_plain {
                self.take_slot(StoredComponent { replica, table, row }, slot, *version, values)?;
            } else if values.numbers().get(start) == Some(&slot.tenant) && *version > meta.tick {
                meta.tick = *version;
                rows.push(Fresh { row, start, changed: Mask::NONE });
                replicas.push(replica);
            }
        }
        let (ty, mut offset) = (&self.replicas.schema.components[table], 1);
        for field in ty.roles.unreliable.iter().filter(|_| is_plain) {
            self.replicas.store.tables[table].columns[field].set_many(
                &mut rows,
                field,
                values.numbers(),
                offset,
            );
            offset += ty.fields[field].codes;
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
        version: u64,
        values: &BlockValues,
    ) -> Result<(), Malformed> {
        let StoredComponent { table, row, .. } = place;
        let SlotValues { numbers, blobs } = values.slot(slot.index);
        let meta = &mut self.replicas.metas[table][row];
        let Some((_, mut numbers)) = numbers
            .split_first()
            .filter(|(tenant, _)| **tenant == slot.tenant && version > meta.tick)
        else {
            return Ok(());
        };
        meta.tick = version;
        let roles = self.replicas.schema.components[table].roles;
        let mut news = ComponentUpdate::default();
        if let Some((timing, rest)) =
            numbers.split_first_chunk().filter(|_| !roles.interpolated.is_empty())
        {
            let timing = Timing::from_numbers(*timing);
            news.sampled = std::mem::replace(&mut meta.shared.timing, timing) != timing;
            numbers = rest;
        }

        let (occasion, mut blobs) = (self.occasion(place, true), blobs.iter());
        for field in roles.unreliable.iter() {
            let changed = match self.replicas.schema.components[table].fields[field].codes {
                0 => self.field(
                    place,
                    field,
                    occasion,
                    &mut Reader::new(blobs.next().map_or(&[], |blob| blob)),
                )?,
                len => {
                    let (codes, rest) = numbers.split_at(len);
                    numbers = rest;
                    let stored = self.replicas.store.tables[table].columns[field]
                        .set_codes(row, codes, occasion);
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
