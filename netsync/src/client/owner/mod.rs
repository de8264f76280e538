//! Sends the `from_owner` fields that this player writes.
//!
//! Unreliable fields go out on the unreliable lane while they change, and once more on the reliable
//! lane when they have stopped. That needs no acknowledgements, and tells everyone that it is a
//! stop.

use std::{collections::BTreeMap, time::Duration};

use bevy_ecs::prelude::*;
use bytes::Bytes;

use super::replicas::{ComponentKey, Ids, Replica};
use crate::{
    base::{
        clock::NetClock,
        index::{FieldIndex, TableIndex},
        limits::{Bounds, MAX_PIECE},
        pace::Span,
        report,
        time::Millis,
    },
    link::{lane::Lane, lanes::Lanes},
    schema::{Schema, access::Boxed, component::ComponentType, store::Row},
    wire::{
        component::ComponentHead,
        mask::Mask,
        message::{Message, WriteHead},
        motion_meta::Timing,
        value::ValueError,
    },
    world::{
        steps::{self, Moment},
        transform::{max_speed::MaxSpeed, riding, synced::POSE},
    },
};

type FieldValues = BTreeMap<FieldIndex, Boxed>;

/// Why the player's writes are being sent.
#[derive(Clone, Copy)]
pub(crate) enum SendCause {
    /// A tick has come, which sends the fields that are due in its span.
    Tick(Span),
    /// A command or the goodbye must follow the writes, so all of them go now and reliably.
    BeforeMessage,
}

/// What is needed to send the player's writes.
pub(crate) struct Sender<'a> {
    pub(crate) schema: &'a Schema,
    pub(crate) ids: &'a Ids,
    pub(crate) link: &'a mut Lanes,
    pub(crate) tick_interval: Duration,
    /// The server's limits on a value.
    pub(crate) bounds: Bounds,
    pub(crate) cause: SendCause,
}

/// The components that the server lets this player write.
pub(crate) struct OwnerWrites {
    components: BTreeMap<ComponentKey, OwnedComponent>,
    /// Rises with each look at a component, so that the server can put the writes in order.
    sequence: u64,
    /// Whether the server checks the speed of any of them.
    pub(crate) has_max_speed: bool,
}

/// What this player has sent of the components of one entity.
#[derive(Default)]
pub(crate) struct Grants(Vec<(TableIndex, OwnedComponent)>);

impl OwnerWrites {
    pub(crate) fn new(sequence: u64) -> Self {
        Self { components: BTreeMap::new(), sequence, has_max_speed: false }
    }

    /// Lets the player write a component, starting over from the server's values in `received`. Any
    /// move away from those begins at `since`.
    pub(crate) fn grant(
        &mut self,
        replica: Replica,
        table: TableIndex,
        ty: &ComponentType,
        epoch: u64,
        received: Row,
        since: Millis,
    ) {
        let fields = ty.roles.from_owner.iter();
        let owned = OwnedComponent {
            replica,
            epoch,
            sent: fields
                .map(|field| (field, received.columns[field].boxed(received.row)))
                .collect(),
            timing: Timing::default(),
            unchanged_at: since,
            may_be_lost: false,
            has_jumped: false,
            repeat: None,
        };
        self.components.insert(ComponentKey { entity: replica.local, table }, owned);
    }

    pub(crate) fn revoke(&mut self, component: ComponentKey) {
        self.components.remove(&component);
    }

    /// Takes out an entity's grants, for another local entity to go on with.
    pub(crate) fn take(&mut self, entity: Entity) -> Grants {
        let key = |table| ComponentKey { entity, table: TableIndex(table) };
        let taken = self.components.extract_if(key(0)..=key(u32::MAX), |_, _| true);
        Grants(taken.map(|(key, owned)| (key.table, owned)).collect())
    }

    /// Has `replica` go on with those grants that it has been given again. Its values differ from
    /// those that were last sent if the server has yet to echo them, and so are sent in turn.
    pub(crate) fn carry_on(&mut self, replica: Replica, grants: Grants) {
        for (table, earlier) in grants.0 {
            let key = ComponentKey { entity: replica.local, table };
            if let Some(owned) = self.components.get_mut(&key)
                && owned.epoch == earlier.epoch
            {
                *owned = OwnedComponent { replica, ..earlier };
            }
        }
    }

    pub(crate) fn is_granted(&self, component: ComponentKey) -> bool {
        self.components.contains_key(&component)
    }

    pub(crate) fn granted(&self) -> impl Iterator<Item = ComponentKey> {
        self.components.keys().copied()
    }

    /// Has the component's next sample go out with the next tick, as a teleport.
    pub(crate) fn note_jump(&mut self, component: ComponentKey) {
        if let Some(owned) = self.components.get_mut(&component) {
            owned.has_jumped = true;
        }
    }

    /// Whether any write, or the end of any move, has yet to be sent.
    #[cfg(feature = "testing")]
    pub(crate) fn is_busy(&self, world: &World, schema: &Schema) -> bool {
        self.components.iter().any(|(component, owned)| {
            let ty = &schema.components[component.table];
            !owned.timing.is_at_rest() || !owned.changed(world, ty, ty.roles.from_owner).is_empty()
        })
    }

    /// Sends the fields that have changed and are due.
    pub(crate) fn send(&mut self, world: &mut World, mut sender: Sender) {
        let frame_time = world.resource::<NetClock>().now();
        let now = Millis::from(frame_time);
        self.has_max_speed = false;
        for (&ComponentKey { entity, table }, owned) in &mut self.components {
            self.has_max_speed |= world.get::<MaxSpeed>(entity).is_some();
            let ty = &sender.schema.components[table];
            let own_interval = ty.own_interval(world, entity);
            let due = match sender.cause {
                SendCause::Tick(span) => ty.due(own_interval, span, ty.due_by_default(span)),
                SendCause::BeforeMessage => ty.all_fields(),
            };
            self.sequence += 1;
            let head = WriteHead {
                entity: owned.replica.server,
                table,
                epoch: owned.epoch,
                sequence: self.sequence,
                timing: Timing { time: now, still_until: now, ..Timing::default() },
            };

            let unreliable = ty.roles.from_owner.and(ty.roles.unreliable);
            let reliable = ty.roles.from_owner.without(unreliable);
            let changed = owned.changed(world, ty, reliable.and(due));
            if !changed.is_empty() {
                owned.send(world, ty, head, changed, Lane::Reliable, &mut sender);
            }
            let moment = steps::moment(world, (entity, table), frame_time);
            let is_due = match sender.cause {
                SendCause::Tick(_) => {
                    let interval = moment.interval(ty.sample_interval(
                        own_interval,
                        unreliable,
                        sender.tick_interval,
                    ));
                    let is_due = due.meets(unreliable) || owned.has_news(world, interval);
                    owned.has_jumped || moment.calls_for_sample(owned.timing.time, interval, is_due)
                }
                SendCause::BeforeMessage => !unreliable.is_empty(),
            };
            if is_due {
                if let Some(lane) = owned.sample(world, ty, unreliable, moment, &sender) {
                    let head = WriteHead { timing: owned.timing, ..head };
                    owned.send(world, ty, head, unreliable, lane, &mut sender);
                }
            } else if let Some(repeat) = owned.repeat.take() {
                owned.repeat = repeat.send(sender.link);
            } else if owned.timing.is_at_rest() && owned.changed(world, ty, unreliable).is_empty() {
                // A component at rest is looked at every tick, to know when it sets out.
                owned.unchanged_at = now;
            }
        }
    }
}

/// One component that this player writes.
struct OwnedComponent {
    replica: Replica,
    /// The epoch in which the server granted it. The server ignores writes from an earlier one.
    epoch: u64,
    /// The values that the server has, or is being sent.
    sent: FieldValues,
    /// The timing of the latest sample of the unreliable fields.
    timing: Timing,
    /// When the unreliable fields were last found to be unchanged.
    unchanged_at: Millis,
    /// Whether their latest sample went out unreliably.
    may_be_lost: bool,
    /// Whether the game has teleported it since that sample.
    has_jumped: bool,
    repeat: Option<Repeat>,
}

/// A sample that is sent again in the ticks before the next, on a link that loses packets.
struct Repeat {
    message: Bytes,
    copies_left: u8,
}

impl Repeat {
    /// Sends a copy, and returns what is left to send.
    fn send(self, link: &mut Lanes) -> Option<Self> {
        link.send_repeat(self.message.clone());
        (self.copies_left > 1).then(|| Self { copies_left: self.copies_left - 1, ..self })
    }
}

impl OwnedComponent {
    /// Those of `fields` that differ from what was sent.
    fn changed(&self, world: &World, ty: &ComponentType, fields: Mask) -> Mask {
        let changed = ty.read(world, self.replica.local, |live| {
            let differs = |field: &FieldIndex| {
                let access = &ty.fields[*field].access;
                !access.same(&*self.sent[field], access.get(live))
            };
            fields.iter().filter(differs).collect()
        });
        changed.unwrap_or_default()
    }

    /// Whether the next sample should not wait, as it has a new interval or a new platform.
    fn has_news(&self, world: &World, interval: Millis) -> bool {
        let sent_pose = self.sent.get(&POSE).and_then(|sent| sent.downcast_ref());
        (interval != self.timing.interval && !self.timing.is_at_rest())
            || sent_pose
                .is_some_and(|sent| riding::has_changed_platform(world, self.replica.local, sent))
    }

    /// Takes a sample of the unreliable `fields`. Returns its lane if it has to be sent.
    fn sample(
        &mut self,
        world: &World,
        ty: &ComponentType,
        fields: Mask,
        moment: Moment,
        sender: &Sender,
    ) -> Option<Lane> {
        let is_before_message = matches!(sender.cause, SendCause::BeforeMessage);
        let moved = !self.changed(world, ty, fields).is_empty();
        let has_jumped = std::mem::take(&mut self.has_jumped);
        let own_interval = ty.own_interval(world, self.replica.local);
        let interval = ty.sample_interval(own_interval, fields, sender.tick_interval);
        self.timing.interval = moment.interval(interval);
        self.repeat = None;
        if moved {
            self.timing.jumps += u64::from(has_jumped);
            self.timing.moved(moment.time(), moment.as_of(self.unchanged_at));
        } else {
            self.unchanged_at = moment.time();
            let stopped = self.timing.stayed(moment.time());
            let must_repeat = is_before_message && self.may_be_lost;
            if !stopped && !must_repeat {
                return None;
            }
        }
        self.may_be_lost = moved && !is_before_message;
        Some(if self.may_be_lost { Lane::Unreliable } else { Lane::Reliable })
    }

    /// Sends the values that `fields` have in the world.
    fn send(
        &mut self,
        world: &mut World,
        ty: &ComponentType,
        head: WriteHead,
        fields: Mask,
        lane: Lane,
        sender: &mut Sender,
    ) {
        let entity = self.replica.local;
        let written: Option<FieldValues> = ty.read(world, entity, |live| {
            let copy = |field: FieldIndex| {
                let access = &ty.fields[field].access;
                (field, access.boxed(access.get(live)))
            };
            fields.iter().map(copy).collect()
        });
        // The game may have taken the component away, and a move in progress must still end.
        let written = written.unwrap_or_default();
        let values = if written.is_empty() { &self.sent } else { &written };
        let message = match sender.encode(ty, head, fields, values) {
            Ok(message) => {
                self.sent.extend(written);
                message
            }
            Err(Unsendable { field, error }) => {
                let label = &ty.fields[field].label;
                report::error(world, label, format_args!("`{label}` can't be sent: {error}"));
                // The write is undone, as if the server had refused it. The old values are still
                // sent, since they end a move in progress.
                ty.write(world, entity, |live| {
                    for field in fields.iter() {
                        ty.fields[field].access.set(live, &*self.sent[&field]);
                    }
                });
                let Ok(message) = sender.encode(ty, head, fields, &self.sent) else { return };
                message
            }
        };
        // Only the reliable lane can split a message into pieces.
        let lane = if message.len() > MAX_PIECE { Lane::Reliable } else { lane };
        let copies_left = sender.link.copies();
        if lane == Lane::Unreliable && copies_left > 0 {
            self.repeat = Some(Repeat { message: message.clone().into(), copies_left });
        }
        lane.send(sender.link, message);
    }
}

/// A field whose value can't be encoded within the server's limits.
struct Unsendable {
    field: FieldIndex,
    error: ValueError,
}

impl Sender<'_> {
    /// Makes the message for a write of `fields`.
    fn encode(
        &self,
        ty: &ComponentType,
        head: WriteHead,
        fields: Mask,
        values: &FieldValues,
    ) -> Result<Vec<u8>, Unsendable> {
        let mut to_server = |local| self.ids.server_id(local);
        let limit = self.bounds.size;
        let mut message = head.to_bytes();
        ComponentHead::write_fields(ty.layout(), fields, &mut message);
        for field in fields.iter() {
            let access = ty.fields[field].access.within(self.bounds);
            access
                .encode(&*values[&field], &mut message, &mut to_server)
                .map_err(|error| Unsendable { field, error })?;
            let size = message.len();
            if size > limit {
                return Err(Unsendable { field, error: ValueError::TooLarge { size, limit } });
            }
        }
        Ok(message)
    }
}
