//! Takes values from the motion lane's blocks to the components that occupy their slots.
//!
//! This is the client's hot path, since it runs for every moving component in every tick.

use smallvec::SmallVec;

use super::{
    Decoder, Liveness,
    values::{ComponentUpdate, StoredComponent},
};
use crate::{
    base::{index::TableIndex, malformed::Malformed, time::Tick},
    client::replicas::{
        Replica,
        blocks::{Occupant, ReceivedBlock, ReceivedVersion},
    },
    link::lane::Lane,
    schema::column::ReceivedRow,
    wire::{
        Reader,
        block::{BlockId, BlockValues, MAX_SLOTS, SlotValues},
        mask::Mask,
        message::{BlockUpdate, Motion},
        motion_meta::Slot,
        slot::{SlotField, SlotLayout, SlotPosition},
    },
};

impl Decoder<'_> {
    /// Reads a motion message that came on `lane`, and returns the latest tick that it brought.
    pub(crate) fn read_motion(
        &mut self,
        mut message: Motion,
        lane: Lane,
    ) -> Result<Tick, Malformed> {
        let mut latest = Tick::NEVER;
        while let Some(update) = message.next_update()? {
            self.check_table(update.table)?;
            let shape = self.replicas.schema.components[update.table].slot_layout.shape();
            let is_new = self.replicas.blocks.receive(&update, shape, lane)?;
            if is_new {
                self.with_block(update.block, |decoder, block| {
                    decoder.update_occupants(&update, block)
                })?;
                latest = latest.max(update.version);
            }
        }
        Ok(latest)
    }

    /// Gives a component that has just got `slot` the values there, if they are later than its own.
    pub(super) fn catch_up_with_block(
        &mut self,
        component: StoredComponent,
        slot: Slot,
    ) -> Result<(), Malformed> {
        let schema = self.replicas.schema.clone();
        let layout = &schema.components[component.table].slot_layout;
        self.with_block(slot.block, |decoder, block| match block.latest(component.table) {
            Some(latest) => decoder.read_slot(component, layout, slot, latest, None),
            None => Ok(()),
        })
    }

    /// Takes a block out of the map while `work` runs, so that `work` can have the whole decoder.
    fn with_block(
        &mut self,
        id: BlockId,
        work: impl FnOnce(&mut Self, &ReceivedBlock) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        let Some(block) = self.replicas.blocks.by_id.remove(&id) else { return Ok(()) };
        let result = work(self, &block);
        self.replicas.blocks.by_id.insert(id, block);
        result
    }

    /// Gives each occupant of a block its values from the version that `update` has just made.
    fn update_occupants(
        &mut self,
        update: &BlockUpdate,
        block: &ReceivedBlock,
    ) -> Result<(), Malformed> {
        let table = update.table;
        let Some(latest) = block.latest(table) else { return Ok(()) };
        let previous = block.previous();
        let schema = self.replicas.schema.clone();
        let ty = &schema.components[table];
        let shape = ty.slot_layout.shape();
        // Most of what moves needs nothing but its values stored, which is done a column at a time.
        let is_plain = shape.blobs == 0
            && ty.roles.interpolated.or(ty.roles.from_owner).is_empty()
            && !self.replicas.store.tables[table].has_hooks;
        let mut plain_rows = SmallVec::<[_; MAX_SLOTS]>::new();
        let mut plain_replicas = SmallVec::<[_; MAX_SLOTS]>::new();

        for (index, &occupant) in block.occupants.iter().enumerate() {
            let Some(Occupant { replica, row }) = occupant else { continue };
            let Some(meta) = self.replicas.metas[table].get_mut(row) else { continue };
            // An unchanged slot is skipped, unless the reliable lane has brought the component
            // since the previous version. Then it may hold other values than that version's.
            let known = previous
                .filter(|previous| meta.tick <= previous.tick)
                .map(|previous| previous.values.slot(index));
            let is_unchanged = known.is_some_and(|known| !latest.values.slot(index).differs(known));
            let Some(slot) = meta.motion.slot else { continue };
            let is_still_here = slot.block == update.block && slot.index == index;
            if is_unchanged || !is_still_here {
                continue;
            }
            if !is_plain {
                self.read_slot(
                    StoredComponent { replica, table, row },
                    &ty.slot_layout,
                    slot,
                    latest,
                    known,
                )?;
            } else if SlotLayout::generation(latest.values.slot(index)) == Some(slot.generation)
                && latest.tick > meta.tick
            {
                meta.tick = latest.tick;
                plain_rows.push(ReceivedRow {
                    row,
                    start: index * shape.numbers,
                    changed: Mask::NONE,
                });
                plain_replicas.push(replica);
            }
        }
        if is_plain {
            self.store_columns(table, &latest.values, &mut plain_rows, &plain_replicas);
        }
        Ok(())
    }

    /// The fast path: stores the quantized fields of many rows, and writes those that changed to
    /// the world. `replicas` has the entity of each of `rows`.
    #[inline]
    fn store_columns(
        &mut self,
        table: TableIndex,
        values: &BlockValues,
        rows: &mut [ReceivedRow],
        replicas: &[Replica],
    ) {
        let layout = &self.replicas.schema.components[table].slot_layout;
        for SlotField { field, position } in layout.fields() {
            if let SlotPosition::Numbers(range) = position {
                let column = &mut self.replicas.store.tables[table].columns[*field];
                column.set_many(rows, *field, values.numbers(), range.start);
            }
        }
        for (&ReceivedRow { row, changed, .. }, &replica) in rows.iter().zip(replicas) {
            if !changed.is_empty() {
                self.write_to_world(StoredComponent { replica, table, row }, changed);
            }
        }
    }

    /// The general path: reads one component from its slot, with its hooks and interpolation. It
    /// does nothing if the values are another occupant's, or no later than the component's own.
    /// `known` are values of the slot that have been read already.
    fn read_slot(
        &mut self,
        component: StoredComponent,
        layout: &SlotLayout,
        slot: Slot,
        version: &ReceivedVersion,
        known: Option<SlotValues>,
    ) -> Result<(), Malformed> {
        let StoredComponent { table, row, .. } = component;
        let values = version.values.slot(slot.index);
        let meta = &mut self.replicas.metas[table][row];
        if SlotLayout::generation(values) != Some(slot.generation) || version.tick <= meta.tick {
            return Ok(());
        }
        meta.tick = version.tick;
        let mut update = ComponentUpdate::default();
        if let Some(timing) = layout.timing(values) {
            update.sampled = meta.motion.timing != timing;
            meta.motion.timing = timing;
        }

        let known = known.filter(|&known| SlotLayout::generation(known) == Some(slot.generation));
        let occasion = self.occasion(component, Liveness::Live);
        for &SlotField { field, ref position } in layout.fields() {
            let changed = match position {
                SlotPosition::Blob(at)
                    if known.is_some_and(|known| known.blobs[*at] == values.blobs[*at]) =>
                {
                    false
                }
                SlotPosition::Blob(at) => {
                    let mut reader = Reader::new(&values.blobs[*at]);
                    self.read_field(component, field, occasion, &mut reader)?
                }
                SlotPosition::Numbers(range) => {
                    let column = &mut self.replicas.store.tables[table].columns[field];
                    let stored = column.set_codes(row, &values.numbers[range.clone()], occasion);
                    self.queue_hooks(component, field, stored, occasion)
                }
            };
            if changed {
                update.changed.insert(field);
            }
        }
        self.deliver(component, update);
        Ok(())
    }
}
