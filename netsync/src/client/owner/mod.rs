//! The `from_owner` fields that this player writes.
//!
//! Unreliable fields go out unreliably while they change, and once more on the state lane when
//! they have stopped. That needs no acknowledgements, and tells everyone that it is a stop.

use std::{collections::BTreeMap, time::Duration};

use bevy_ecs::prelude::*;

use super::replicas::{Ids, Replica};
use crate::{
    base::{
        clock::NetClock,
        index::{FieldIndex, TableIndex},
        limits::{Bounds, MAX_PIECE},
        pace::Span,
        report,
        time::Millis,
    },
    link::lanes::Lanes,
    schema::{Schema, access::Boxed, component::ComponentType, store::Row},
    wire::{
        component::ComponentHead,
        mask::Mask,
        message::{Message, WriteHead},
        motion_meta::Timing,
        value::ValueError,
    },
};

struct OwnedComponent {
    server: Entity,
    epoch: u64,
    /// By field: what the server has, or is being sent.
    sent: BTreeMap<FieldIndex, Boxed>,
    /// Of the unreliable fields.
    timing: Timing,
    unchanged_at: Millis,
    /// The last of them went out unreliably.
    may_be_lost: bool,
}

pub(crate) struct OwnerWrites {
    components: BTreeMap<(Entity, TableIndex), OwnedComponent>,
    sequence: u64,
}

/// What a look at the claims needs.
pub(crate) struct Sender<'a> {
    pub(crate) schema: &'a Schema,
    pub(crate) ids: &'a Ids,
    pub(crate) link: &'a mut Lanes,
    pub(crate) tick_interval: Duration,
    pub(crate) bounds: Bounds,
    /// The tick's; or `None` to send everything now and reliably, ahead of a command.
    pub(crate) span: Option<Span>,
}

impl OwnerWrites {
    pub(crate) fn new(sequence: u64) -> Self {
        Self { components: BTreeMap::new(), sequence }
    }

    /// Starts over from the server's values.
    pub(crate) fn grant(
        &mut self,
        replica: Replica,
        (ty, table): (&ComponentType, TableIndex),
        epoch: u64,
        row: Row,
        now: Millis,
    ) {
        let sent = ty
            .roles
            .from_owner
            .iter()
            .map(|field| (field, row.columns[field].boxed(row.row)))
            .collect();
        let owned = OwnedComponent {
            server: replica.server,
            epoch,
            sent,
            timing: Timing::default(),
            unchanged_at: now,
            may_be_lost: false,
        };
        self.components.insert((replica.local, table), owned);
    }

    pub(crate) fn revoke(&mut self, entity: Entity, table: TableIndex) {
        self.components.remove(&(entity, table));
    }

    pub(crate) fn holds(&self, entity: Entity, table: TableIndex) -> bool {
        self.components.contains_key(&(entity, table))
    }

    #[cfg(feature = "testing")]
    pub(crate) fn is_busy(&self, world: &World, schema: &Schema) -> bool {
        self.components.iter().any(|(&(entity, table), owned)| {
            let ty = &schema.components[table];
            !owned.timing.is_at_rest()
                || !owned.changed(world, entity, ty, ty.roles.from_owner).is_empty()
        })
    }

    pub(crate) fn send(&mut self, world: &mut World, mut sender: Sender) {
        let now = Millis::from(world.resource::<NetClock>().now());
        for (&(entity, table), owned) in &mut self.components {
            let ty = &sender.schema.components[table];
            let due = sender.span.map_or(ty.all_fields(), |span| {
                ty.due(world, entity, span, ty.due_by_default(span))
            });
            let unreliable = ty.roles.from_owner.and(ty.roles.unreliable);
            self.sequence += 1;
            let timing = Timing { time: now, still_until: now, ..Timing::default() };
            let head = WriteHead {
                entity: owned.server,
                table,
                epoch: owned.epoch,
                sequence: self.sequence,
                timing,
            };

            let changed =
                owned.changed(world, entity, ty, ty.roles.from_owner.without(unreliable).and(due));
            if !changed.is_empty() {
                owned.send(world, entity, ty, head, (changed, true), &mut sender);
            }
            // At rest it is looked at every tick, to know when it sets out.
            if !due.meets(unreliable) && !owned.timing.is_at_rest() {
                continue;
            }
            let moved = !owned.changed(world, entity, ty, unreliable).is_empty();
            if !moved {
                owned.unchanged_at = now;
            }
            if !due.meets(unreliable) {
                continue;
            }
            let (ahead_of_command, tick) = (sender.span.is_none(), sender.tick_interval);
            owned.timing.interval = ty.sample_interval(world, entity, unreliable, tick);
            if moved {
                owned.timing.moved(now, owned.unchanged_at);
            }
            let stopped = !moved && owned.timing.stayed(now);
            if moved || stopped || ahead_of_command && owned.may_be_lost {
                owned.may_be_lost = moved && !ahead_of_command;
                let (head, reliably) =
                    (WriteHead { timing: owned.timing, ..head }, !owned.may_be_lost);
                owned.send(world, entity, ty, head, (unreliable, reliably), &mut sender);
            }
        }
    }
}

impl OwnedComponent {
    fn changed(&self, world: &World, entity: Entity, ty: &ComponentType, fields: Mask) -> Mask {
        let changed = ty.read(world, entity, |component| {
            let access = |field: FieldIndex| &ty.fields[field].access;
            fields
                .iter()
                .filter(|&f| !access(f).same(&*self.sent[&f], access(f).get(component)))
                .collect()
        });
        changed.unwrap_or_default()
    }

    fn send(
        &mut self,
        world: &mut World,
        entity: Entity,
        ty: &ComponentType,
        head: WriteHead,
        (fields, reliably): (Mask, bool),
        sender: &mut Sender,
    ) {
        let encode = |values: &BTreeMap<FieldIndex, Boxed>| {
            let mut message = head.to_bytes();
            ComponentHead::write_fields(ty.layout(), fields, &mut message);
            for field in fields.iter() {
                let mut map = |entity| sender.ids.server_id(entity);
                let encoded = ty.fields[field].access.within(sender.bounds).encode(
                    &*values[&field],
                    &mut message,
                    &mut map,
                );
                let (size, limit) = (message.len(), sender.bounds.size);
                let fits =
                    if size > limit { Err(ValueError::TooLarge { size, limit }) } else { Ok(()) };
                encoded.and(fits).map_err(|error| (&ty.fields[field].label, error))?;
            }
            Ok(message)
        };
        let access = |field: FieldIndex| &ty.fields[field].access;
        let written = ty.read(world, entity, |live| {
            fields.iter().map(|f| (f, access(f).boxed(access(f).get(live)))).collect()
        });
        let Some(written) = written else { return };
        let message = match encode(&written) {
            Ok(message) => {
                self.sent.extend(written);
                message
            }
            Err((label, error)) => {
                report::error(world, label, format_args!("`{label}` can't be sent: {error}"));
                // As if the server had refused it. The old values still end a move in progress.
                ty.write(world, entity, |live| {
                    fields.iter().for_each(|f| access(f).set(live, &*self.sent[&f]))
                });
                let Ok(message) = encode(&self.sent) else { return };
                message
            }
        };
        if reliably || message.len() > MAX_PIECE {
            sender.link.send(&message);
        } else {
            sender.link.send_unreliable(message.into());
        }
    }
}
