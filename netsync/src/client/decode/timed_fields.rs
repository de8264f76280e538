//! Fields with `timed`, whose changes wait for the interpolated time.
//!
//! A change is kept as it came, and is decoded when it is due. The received copy thus holds what the
//! game has been shown.

use bevy_ecs::prelude::*;

use super::{
    Decoder, Liveness,
    schedule::{Action, Guide},
    values::{ComponentUpdate, StoredComponent},
};
use crate::{
    base::{
        index::{FieldIndex, TableIndex},
        malformed::Malformed,
    },
    client::{replicas::Replica, smoothing::timeline::Sampler},
    wire::{Reader, component::ComponentHead, mask::Mask},
};

/// A change of one field that has yet to be decoded.
pub(super) struct DelayedChange {
    pub(super) replica: Replica,
    pub(super) table: TableIndex,
    field: FieldIndex,
    /// The head of the component that it came in, which tells how to read it.
    head: Box<ComponentHead>,
    bytes: Vec<u8>,
}

impl Decoder<'_> {
    /// Those of the fields after `head` that have to wait. Whoever writes a field has it at once.
    pub(super) fn fields_to_delay(&self, component: StoredComponent, head: &ComponentHead) -> Mask {
        let roles = self.replicas.schema.components[component.table].roles;
        let predicted =
            self.replicas.predicted_fields(self.world, component.replica.local, component.table);
        let timed = head.fields.and(roles.timed).without(predicted);
        if self.replicas.on_host {
            let goes_with_motion =
                head.written_at.is_some() && self.sampler(component.replica).is_some();
            if goes_with_motion { timed.and(roles.from_owner) } else { Mask::NONE }
        } else if self.replicas.owner_writes.is_granted(component.key()) {
            timed.without(roles.from_owner)
        } else {
            timed
        }
    }

    /// Who samples the motion at whose time the entity is shown.
    fn sampler(&self, replica: Replica) -> Option<Sampler> {
        Some(self.replicas.smoothing.source(self.replicas.timeline(replica.local)?)?.sampler)
    }

    /// Reads past the next field, and plans its change for the time at which it was made.
    pub(super) fn delay_field(
        &mut self,
        component: StoredComponent,
        head: &ComponentHead,
        field: FieldIndex,
        reader: &mut Reader,
    ) -> Result<(), Malformed> {
        let StoredComponent { replica, table, .. } = component;
        let ty = &self.replicas.schema.components[table];
        let unread = reader.rest();
        ty.skip_field(head, field, None, reader)?;
        let bytes = unread[..unread.len() - reader.rest().len()].to_vec();

        // A change goes with the motion that its own writer makes.
        let written_at = head.written_at.filter(|_| ty.roles.from_owner.contains(field));
        let guide = match (written_at, self.sampler(replica)) {
            (Some(_), Some(Sampler::Owner(_))) => Guide::Subject,
            (None, Some(Sampler::Server)) => Guide::CauseOrSubject,
            _ => Guide::CauseOrCommon,
        };
        let change = DelayedChange { replica, table, field, head: Box::new(*head), bytes };
        self.plan(written_at.unwrap_or(self.frame.time), guide, Action::Change(change));
        Ok(())
    }

    /// Shows the waiting changes of a component now, as something is about to overtake them.
    pub(super) fn catch_up_with_fields(
        &mut self,
        server: Entity,
        table: TableIndex,
    ) -> Result<(), Malformed> {
        for change in self.schedule.take_changes(server, table) {
            self.apply_change(change)?;
        }
        Ok(())
    }

    pub(super) fn apply_change(&mut self, change: DelayedChange) -> Result<(), Malformed> {
        let DelayedChange { replica, table, field, head, bytes } = change;
        // Another local entity may stand for the server's by now.
        let Some(replica) = self.replicas.ids.received(replica.server) else { return Ok(()) };
        let Some(row) = self.replicas.store.row(replica.local, table) else { return Ok(()) };
        let component = StoredComponent { replica, table, row };
        let occasion = self.occasion(component, Liveness::Live);
        if self.read_value_or_edits(component, &head, field, occasion, &mut Reader::new(&bytes))? {
            self.deliver(
                component,
                ComponentUpdate { changed: Mask::only(field), ..Default::default() },
            );
        }
        Ok(())
    }

    /// Whether the entity has a component with a `timed` field.
    pub(super) fn has_timed_fields(&self, entity: Entity) -> bool {
        let mut tables = self.replicas.store.rows(entity);
        tables.any(|(table, _)| !self.replicas.schema.components[table].roles.timed.is_empty())
    }
}
