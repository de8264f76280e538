//! Takes, corrects or refuses what an owner wrote to its `from_owner` fields.
//!
//! An accepted value enters the published copy at once. It is thus relayed with the next tick, not
//! after a second interval, and whatever differs from the copy later is the server's own doing.

use std::time::Duration;

use bevy_ecs::prelude::*;

use super::meta;
use crate::{
    base::{
        ids::ClientId,
        index::{FieldIndex, RowIndex},
        malformed::Malformed,
        report,
        running::Running,
        session::Current,
        strike::Offence,
        time::Millis,
    },
    schema::{
        access::{AnyAccess, Boxed},
        authority::{Proposal, Verdict},
        component::ComponentType,
        hook::HookQueue,
    },
    server::{Server, connections::conduct, networked_only},
    wire::{
        Reader,
        component::{ComponentHead, Part},
        message::{Message, WriteHead},
        motion_meta::Timing,
        value,
        value::ValueError,
    },
};

/// How far an owner's estimate of the clock may be ahead, and how old its writes.
const MAX_AHEAD: Millis = Millis(250);
const MAX_AGE: Millis = Millis(5000);

struct Write {
    head: WriteHead,
    /// It holds unreliable fields; then it holds no others.
    unreliable: bool,
    elapsed: Duration,
    /// For each field that differs, the server's value and the owner's.
    values: Vec<(FieldIndex, Boxed, Boxed)>,
}

pub(crate) fn receive(
    world: &mut World,
    client: Entity,
    id: ClientId,
    reader: Reader,
) -> Result<(), Malformed> {
    let mut offence = None;
    let examined = Running::<Server>::with(world, |server, world| {
        Ok::<_, Malformed>(
            server
                .examine(world, id, reader, &mut offence)?
                .map(|write| (write, server.schema.clone())),
        )
    });
    offence.into_iter().for_each(|offence| conduct::strike(world, client, offence));
    let Some((mut write, schema)) = examined.transpose()?.flatten() else { return Ok(()) };
    let (ty, entity, current) =
        (&schema.components[write.head.table], write.head.entity, Current::of(world));

    let mut overruled = false;
    write.values.retain_mut(|(field, old, new)| {
        ty.fields[*field].validators.iter().all(|validate| {
            match validate(
                world,
                Proposal { entity, client, old: &**old, new: &**new, elapsed: write.elapsed },
            ) {
                Verdict::Accept => return true,
                Verdict::Correct(value) => *new = value,
                Verdict::Refuse => *new = ty.fields[*field].access.boxed(&**old),
            }
            overruled = true;
            !ty.fields[*field].access.same(&**old, &**new)
        })
    });
    if current.holds(world)
        && let Some(hooks) = Running::<Server>::with(world, |server, world| {
            server.take(world, id, ty, write, overruled)
        })
    {
        current.run(world, hooks.into_calls());
    }
    Ok(())
}

impl Server {
    /// The row that a write is for, unless something has made it void on its way.
    fn claimed_row(&mut self, world: &World, id: ClientId, head: &WriteHead) -> Option<RowIndex> {
        let WriteHead { entity, table, epoch, .. } = *head;
        let ty = &self.schema.components[table];
        let row = self.published.store.row(entity, table)?;
        let meta = self.published.metas.get(table, row)?.shared;
        let published = &mut self.published;
        if (meta.epoch, meta.writer) != (epoch, Some(id))
            || published.forced.contains_key(&entity)
            || published.overruled.contains(&(entity, table))
        {
            return None;
        }
        let copy = published.store.tables[table].row(row);
        let edited = !ty
            .read(world, entity, |live| ty.differing(ty.roles.from_owner, copy, live))?
            .is_empty();
        // The server has stepped in since the last tick. Even if it undoes that, the owner must
        // hear that this write is lost.
        if edited || meta::writer(world, entity, ty) != Some(id) {
            published.overruled.insert((entity, table));
            return None;
        }
        Some(row)
    }

    fn examine(
        &mut self,
        world: &World,
        id: ClientId,
        mut reader: Reader,
        offence: &mut Option<Offence>,
    ) -> Result<Option<Write>, Malformed> {
        const NOT_WRITABLE: Malformed =
            Malformed::new("a write to a field that is not `from_owner`");
        let schema = self.schema.clone();
        let mut head = WriteHead::read(&mut reader)?;
        let ty = schema.components.get(head.table).ok_or(NOT_WRITABLE)?;
        let fields = ComponentHead::read(ty.layout(), Part::OwnerWrite, &mut reader)?.fields;
        let unreliable = fields.meets(ty.roles.unreliable);
        let lane = ty.roles.from_owner.and(ty.roles.unreliable);
        let lane = if unreliable { lane } else { ty.roles.from_owner.without(lane) };
        if fields.is_empty() || !fields.without(lane).is_empty() {
            return Err(NOT_WRITABLE);
        }
        let Some(row) = self.claimed_row(world, id, &head) else { return Ok(None) };
        let now = self.clock.millis();
        let meta = self.published.metas.get_mut(head.table, row);
        if unreliable && head.sequence <= meta.sequence {
            return Ok(None);
        }

        // The owner's times are kept, as far as they can be true.
        let previous = meta.written_at[usize::from(unreliable)];
        let Timing { time, still_until, .. } = head.timing;
        let believed = time.clamp(now.saturating_sub(MAX_AGE), now + MAX_AHEAD).max(previous);
        let still_until = if still_until >= time {
            believed
        } else {
            still_until.min(believed.saturating_sub(Millis::ONE))
        };
        head.timing = Timing { time: believed, still_until, ..meta.shared.timing };
        let began = if head.timing.is_at_rest() { previous } else { still_until.max(previous) };

        let mut values = Vec::new();
        for field in fields.iter() {
            let (access, label) = (&ty.fields[field].access, &ty.fields[field].label);
            match read_value(world, &*access.within(self.settings.limits.shared.value), &mut reader)
            {
                Ok(new) => {
                    let old = self.published.store.tables[head.table].columns[field].boxed(row);
                    values.extend((!access.same(&*old, &*new)).then_some((field, old, new)));
                }
                Err(error) => {
                    report::warn(
                        world,
                        label,
                        format_args!("refused `{label}` from client {id}: {error}"),
                    );
                    *offence = Some(Offence::Malformed { detail: format!("`{label}`: {error}") });
                    self.published.overruled.insert((head.entity, head.table));
                    return Ok(None);
                }
            }
        }
        Ok(Some(Write { head, unreliable, elapsed: (believed - began).into(), values }))
    }

    /// Returns the server hooks to run.
    fn take(
        &mut self,
        world: &mut World,
        id: ClientId,
        ty: &ComponentType,
        write: Write,
        overruled: bool,
    ) -> HookQueue {
        let Write { head, unreliable, values, .. } = write;
        let WriteHead { entity, table, .. } = head;
        // A validator is game code, and may have changed anything.
        let Some(row) = self.claimed_row(world, id, &head) else { return HookQueue::default() };
        if !values.is_empty() {
            ty.write(world, entity, |component| {
                values
                    .iter()
                    .for_each(|(field, _, new)| ty.fields[*field].access.set(component, &**new));
            });
        }
        self.published.metas.get_mut(table, row).written_at[usize::from(unreliable)] =
            head.timing.time;
        if overruled {
            self.published.overruled.insert((entity, table));
            return HookQueue::default();
        }

        let published = &mut self.published;
        published.call_nested_hooks();
        let others = published.take_hooks();
        let fields = values.iter().map(|(field, ..)| *field).collect();
        let changed = ty
            .read(world, entity, |live| published.copy(world, entity, (table, row), live, fields));
        let meta = published.metas.get_mut(table, row);
        if unreliable {
            meta.sequence = head.sequence;
            if ty.roles.owner_moves_it() {
                meta.shared.timing = head.timing;
            }
            published.metas.fill_slot(ty, table, published.store.tables[table].row(row), true);
        } else {
            published.note_update(entity, table, changed.unwrap_or_default());
        }
        published.call_nested_hooks();
        std::mem::replace(&mut published.hooks, others)
    }
}

fn read_value(
    world: &World,
    access: &dyn AnyAccess,
    reader: &mut Reader,
) -> Result<Boxed, ValueError> {
    let map = &mut |entity| Some(networked_only(world, entity));
    let value = access.decode(reader, map)?;
    // This finds NaN too.
    value::refuse_unmapped(map, |map| access.encode(&*value, &mut Vec::new(), map))?;
    Ok(value)
}
