//! Accepts, corrects or refuses what an owner wrote to its `from_owner` fields.
//!
//! An accepted value enters the published copy at once. It is thus relayed with the next tick, not
//! after a second interval, and whatever differs from the copy later is the server's own doing.

use std::{any::Any, cell::LazyCell, time::Duration};

use bevy_ecs::{entity::EntityHashSet, prelude::*};

use super::{
    bases,
    blocks::SendEdit,
    meta,
    speed::{Charge, Move},
};
use crate::{
    base::{
        ids::ClientId,
        index::{FieldIndex, RowIndex},
        limits::Bounds,
        malformed::Malformed,
        report,
        running::Running,
        session::Current,
        strike::Offence,
        time::Millis,
    },
    link::lane::Lane,
    schema::{
        access::{Boxed, typed},
        authority::{Proposal, Verdict},
        component::ComponentType,
        field::FieldType,
        hook::HookQueue,
    },
    server::{
        Server,
        connections::{conduct, naming::Naming},
    },
    wire::{
        Reader,
        component::{ComponentHead, Part},
        mask::Mask,
        message::{Message, WriteHead},
        motion_meta::{Roles, Timing},
        value,
        value::ValueError,
    },
    world::transform::{
        basis, max_speed::MaxSpeed, placing, pose::Pose, synced_velocity::Velocities,
    },
};

/// How far an owner's estimate of the clock may be ahead of the server's.
const MAX_AHEAD: Millis = Millis(250);
/// A write that says it is older than this counts as this old.
const MAX_AGE: Millis = Millis(5000);

const NOT_WRITABLE: Malformed = Malformed::new("a write to a field that is not `from_owner`");

/// A decoded write of an owner to one component.
struct Write {
    head: WriteHead,
    /// One write never mixes the fields of the two lanes.
    lane: Lane,
    /// How long the owner had for making this change, which validators are told.
    elapsed: Duration,
    /// The fields that differ from the published copy.
    fields: Vec<FieldWrite>,
    /// A field has been corrected or refused, so the owner is to be set back.
    is_overruled: bool,
    /// The timing as the owner stated it. That of `head` is what the server believes.
    stated: Timing,
    /// What the move costs, if the write is a pose whose speed is limited.
    charge: Option<Charge>,
}

struct FieldWrite {
    field: FieldIndex,
    /// The server's value.
    old: Boxed,
    /// The owner's value, or what validators have made of it.
    new: Boxed,
}

/// What a write turns out to be when it is decoded.
enum DecodedWrite {
    /// The write goes on to the validators.
    Write(Write),
    /// The write is out of date, which is no fault of the owner's.
    Void,
    /// The write holds a value that can't be accepted.
    Offence(Offence),
}

/// Handles a write from `client`, whose id is `id`.
pub(crate) fn receive(
    world: &mut World,
    client: Entity,
    id: ClientId,
    reader: Reader,
) -> Result<(), Malformed> {
    let Some((decoded, schema)) = Running::<Server>::with(world, |server, world| {
        // A command that came just before may have given the entity a new parent.
        server.judge_reparenting(world);
        let mut decoded = server.decode_write(world, client, id, reader);
        if let Ok(DecodedWrite::Write(write)) = &mut decoded
            && server.check_pose(world, client, write).is_none()
        {
            write.fields.clear();
            write.is_overruled = true;
        }
        (decoded, server.schema.clone())
    }) else {
        return Ok(());
    };
    let mut write = match decoded? {
        DecodedWrite::Write(write) => write,
        DecodedWrite::Void => return Ok(()),
        DecodedWrite::Offence(offence) => {
            conduct::strike(world, client, offence);
            return Ok(());
        }
    };
    let ty = &schema.components[write.head.table];
    let current = Current::of(world);
    validate(world, client, ty, &mut write);
    if current.holds(world)
        && let Some(hooks) =
            Running::<Server>::with(world, |server, world| server.apply_write(world, id, ty, write))
    {
        current.run(world, hooks.into_calls());
    }
    Ok(())
}

/// Runs the game's validators, and drops the fields that they set back to the server's value.
fn validate(world: &mut World, client: Entity, ty: &ComponentType, write: &mut Write) {
    let entity = write.head.entity;
    let elapsed = write.elapsed;
    write.fields.retain_mut(|FieldWrite { field, old, new }| {
        let field = &ty.fields[*field];
        for validator in &field.validators {
            let proposal = Proposal { entity, client, old: &**old, new: &**new, elapsed };
            *new = match validator(world, proposal) {
                Verdict::Accept => continue,
                Verdict::Correct(value) => value,
                Verdict::Refuse => field.access.boxed(&**old),
            };
            write.is_overruled = true;
            if field.access.same(&**old, &**new) {
                return false;
            }
        }
        true
    });
}

impl Server {
    /// The row that a write is for, unless something has made the write void on its way.
    fn writable_row(&mut self, world: &World, id: ClientId, head: &WriteHead) -> Option<RowIndex> {
        let WriteHead { entity, table, epoch, .. } = *head;
        let ty = &self.schema.components[table];
        let published = &mut self.published;
        let row = published.store.row(entity, table)?;
        let meta = published.metas.get(table, row)?.shared;
        if meta.epoch != epoch
            || meta.writer != Some(id)
            || published.forced.contains_key(&entity)
            || published.overruled.contains(&(entity, table))
        {
            return None;
        }
        let copy = published.store.tables[table].row(row);
        let edited =
            ty.read(world, entity, |live| ty.differing(ty.roles.from_owner, copy, live))?;
        // The server has stepped in since the last tick. Even if it undoes that, the owner must
        // hear that this write is lost.
        if !edited.is_empty() || meta::writer(world, entity, ty) != Some(id) {
            published.overruled.insert((entity, table));
            return None;
        }
        Some(row)
    }

    fn decode_write(
        &mut self,
        world: &World,
        client: Entity,
        id: ClientId,
        mut reader: Reader,
    ) -> Result<DecodedWrite, Malformed> {
        let schema = self.schema.clone();
        let mut head = WriteHead::read(&mut reader)?;
        let ty = schema.components.get(head.table).ok_or(NOT_WRITABLE)?;
        let written = ComponentHead::read(ty.layout(), Part::OwnerWrite, &mut reader)?.fields;
        let lane = lane_of(written, ty.roles)?;
        let Some(row) = self.writable_row(world, id, &head) else { return Ok(DecodedWrite::Void) };
        let meta = self.published.metas.get_mut(head.table, row);
        if lane == Lane::Unreliable && head.sequence <= meta.sequence {
            return Ok(DecodedWrite::Void);
        }

        let previous = *meta.written_at.get_mut(lane);
        let stated = head.timing;
        let is_sample = lane == Lane::Unreliable && ty.roles.owner_moves_it();
        let earliest = if is_sample { previous.max(meta.shared.timing.time) } else { previous };
        let timing = plausible_timing(stated, meta.shared.timing, earliest, self.clock.millis());
        let began = if timing.is_at_rest() { previous } else { timing.still_until.max(previous) };
        let elapsed = Duration::from(timing.time - began);
        head.timing = timing;

        let bounds = self.settings.limits.shared.value;
        let Some(peer) = self.peers.get(client) else { return Ok(DecodedWrite::Void) };
        let mut fields = Vec::new();
        let mut is_overruled = false;
        for field in written.iter() {
            let access = &ty.fields[field].access;
            let old = self.published.store.tables[head.table].columns[field].boxed(row);
            let mut naming = Naming::new(world, &self.groups, peer, &self.endpoint, self.clock.now);
            let mut new =
                match read_value(&ty.fields[field], &*old, bounds, &mut naming, &mut reader) {
                    Ok(ReadValue { value, has_placeholders }) => {
                        is_overruled |= has_placeholders;
                        naming.explain(&ty.fields[field].label, &mut self.unseen_warnings);
                        value
                    }
                    Err(error) => {
                        let label = &ty.fields[field].label;
                        report::warn(
                            world,
                            label,
                            format_args!("refused `{label}` from client {id}: {error}"),
                        );
                        self.published.overruled.insert((head.entity, head.table));
                        let detail = format!("`{label}`: {error}");
                        return Ok(DecodedWrite::Offence(Offence::Malformed { detail }));
                    }
                };
            // The owner isn't told, as a short burst of speed within its savings is no fault.
            if let Some(velocities) = new.downcast_mut::<Velocities>()
                && let Some(limit) = world.get::<MaxSpeed>(head.entity)
            {
                velocities.linear = limit.limited(velocities.linear);
            }
            if !access.same(&*old, &*new) {
                fields.push(FieldWrite { field, old, new });
            }
        }
        Ok(DecodedWrite::Write(Write {
            head,
            lane,
            elapsed,
            fields,
            is_overruled,
            stated,
            charge: None,
        }))
    }

    /// Checks the basis and the speed of a pose. Returns `None` if the write is refused.
    fn check_pose(&mut self, world: &mut World, client: Entity, write: &mut Write) -> Option<()> {
        let WriteHead { entity, table, .. } = write.head;
        let written = write.fields.first().filter(|_| table == self.published.pose_table);
        let Some(FieldWrite { old, new, .. }) = written else { return Some(()) };
        let (from, to) = (typed(&**old), typed(&**new));
        let peer = self.peers.get(client)?;
        let now = self.clock.now;

        let mut naming = Naming::new(world, &self.groups, peer, &self.endpoint, now);
        let mount = bases::admit(world, entity, to, &mut naming, &mut self.rings, now)?;
        if mount.basis.is_platform() {
            basis::remember(&mut *world.get_mut(entity)?, mount);
        }
        let step = Move {
            entity,
            from,
            to,
            interval: self.schema.components[table]
                .own_interval(world, entity)?
                .max(self.settings.send_interval),
            silence: peer.recent_silence(),
            round_trip: self.endpoint.link(peer.link)?.round_trip(),
        };
        write.charge = self.speed_checks.check(world, step, now).ok()?;
        Some(())
    }

    /// Puts a validated write into the world, and returns the server hooks to run.
    fn apply_write(
        &mut self,
        world: &mut World,
        id: ClientId,
        ty: &ComponentType,
        mut write: Write,
    ) -> HookQueue {
        let WriteHead { entity, table, timing, .. } = write.head;
        // A validator is game code, and may have changed anything.
        let Some(row) = self.writable_row(world, id, &write.head) else {
            return HookQueue::default();
        };
        if !write.fields.is_empty() {
            ty.write(world, entity, |component| {
                for FieldWrite { field, new, .. } in &write.fields {
                    ty.fields[*field].access.set(component, &**new);
                }
            });
            if table == self.published.pose_table {
                placing::place(world, entity);
            }
            if let Some(charge) = write.charge.take() {
                self.speed_checks.pay(charge, self.clock.now);
            }
        }
        *self.published.metas.get_mut(table, row).written_at.get_mut(write.lane) = timing.time;
        if write.is_overruled {
            // The next tick publishes the corrected values, as the server's own.
            self.published.overruled.insert((entity, table));
            return HookQueue::default();
        }
        self.publish_write(world, ty, row, &write)
    }

    /// Copies an accepted write into the published copy, and returns the server hooks to run.
    fn publish_write(
        &mut self,
        world: &World,
        ty: &ComponentType,
        row: RowIndex,
        write: &Write,
    ) -> HookQueue {
        let WriteHead { entity, table, sequence, timing, .. } = write.head;
        let published = &mut self.published;
        // The hooks of other changes are set aside, as they wait for the tick.
        published.queue_nested_hooks();
        let other_hooks = published.take_hooks();

        let fields = write.fields.iter().map(|written| written.field).collect();
        let changed = ty.read(world, entity, |live| {
            published.copy_fields(world, entity, table, row, live, fields)
        });
        match write.lane {
            Lane::Unreliable => {
                let meta = published.metas.get_mut(table, row);
                meta.sequence = sequence;
                if ty.roles.owner_moves_it() {
                    let interval = ty.sample_interval(
                        ty.own_interval(world, entity),
                        ty.roles.interpolated,
                        self.settings.send_interval,
                    );
                    meta.take_owners_sample(
                        Timing { interval, ..timing },
                        write.stated,
                        self.clock.millis(),
                    );
                }
                let copy = published.store.tables[table].row(row);
                published.metas.fill_slot(ty, table, copy, SendEdit::ThisTick);
            }
            Lane::Reliable => published.note_update(entity, table, changed.unwrap_or_default()),
        }
        published.queue_nested_hooks();
        std::mem::replace(&mut published.hooks, other_hooks)
    }
}

/// The lane of a write to `fields`. There must be some, all `from_owner` and all of one lane.
fn lane_of(fields: Mask, roles: Roles) -> Result<Lane, Malformed> {
    let lane = if fields.meets(roles.unreliable) { Lane::Unreliable } else { Lane::Reliable };
    let writable = match lane {
        Lane::Unreliable => roles.from_owner.and(roles.unreliable),
        Lane::Reliable => roles.from_owner.without(roles.unreliable),
    };
    if fields.is_empty() || !fields.without(writable).is_empty() {
        return Err(NOT_WRITABLE);
    }
    Ok(lane)
}

/// Keeps the times that the owner `stated`, as far as they can be true: near to `now`, and not
/// before `earliest`. The rest of the timing is the `published` one.
fn plausible_timing(stated: Timing, published: Timing, earliest: Millis, now: Millis) -> Timing {
    let time = stated.time.clamp(now.saturating_sub(MAX_AGE), now + MAX_AHEAD).max(earliest);
    let still_until = if stated.is_at_rest() {
        time
    } else {
        stated.still_until.min(time.saturating_sub(Millis::ONE))
    };
    Timing { time, still_until, ..published }
}

/// A value from an owner.
struct ReadValue {
    value: Boxed,
    /// Whether an entity in it was replaced, so that it differs from what the owner holds.
    has_placeholders: bool,
}

/// Decodes the value that is to replace `old`, and refuses one that the server could not send on.
fn read_value(
    field: &FieldType,
    old: &dyn Any,
    bounds: Bounds,
    naming: &mut Naming,
    reader: &mut Reader,
) -> Result<ReadValue, ValueError> {
    // An entity that the field holds already may stay, even if the owner has lost sight of it.
    let held = LazyCell::new(|| {
        let mut held = EntityHashSet::default();
        let _ = field.access.encode_again(old, &mut Vec::new(), &mut |entity| {
            held.insert(entity);
            Some(entity)
        });
        held
    });
    let mut has_placeholders = false;
    let map = &mut |entity| {
        if held.contains(&entity) {
            return Some(entity);
        }
        let image = naming.map(entity, field.options.unseen_entities);
        has_placeholders |= image != entity;
        Some(image)
    };
    let access = field.access.within(bounds);
    let mut value = access.decode(reader, map)?;
    // A pose states its own precision, and the checks of its speed and its reach allow for that.
    if let Some(pose) = value.downcast_mut::<Pose>() {
        *pose = pose.rounded_like(typed(old)).ok_or(ValueError::NotFinite)?;
    }
    // This finds NaN too.
    value::refuse_unmapped(map, |map| access.encode(&*value, &mut Vec::new(), map))?;
    Ok(ReadValue { value, has_placeholders })
}
