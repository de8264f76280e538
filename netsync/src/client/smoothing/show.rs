//! Writes what the player is to see into the world.

use bevy_ecs::{entity::EntityHashMap, prelude::*};

use super::{Smoothing, loans, playback::SampleValues};
use crate::{
    base::running::Running,
    client::{
        Client,
        replicas::{ComponentKey, Replicas, riders::ClientMachine},
    },
    schema::{
        Schema,
        access::{Boxed, typed},
        component::ComponentType,
    },
    world::{
        steps::Steps,
        transform::{self, blended::Blended, placing},
    },
};

/// How smoothed values get into the world.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// They are the only values that a client's game has.
    Write,
    /// A host's game has the accepted ones again afterwards.
    Lend,
}

impl Smoothing {
    /// Shows each active playback.
    fn show_playbacks(
        &mut self,
        world: &mut World,
        schema: &Schema,
        machine: &ClientMachine,
        mode: Mode,
    ) {
        self.settled = true;
        let mut in_transit = EntityHashMap::default();
        let mut active = std::mem::take(&mut self.active);
        active.retain(|&component| {
            let ty = &schema.components[component.table];
            let Some((values, settled)) = self.values_to_show(world, component, ty) else {
                return false;
            };
            self.settled &= settled;
            if component.table == self.pose_table && self.transits.contains_key(&component.entity) {
                in_transit.insert(component.entity, values);
                return true;
            }
            let interpolated = ty.roles.interpolated;
            if mode == Mode::Write
                || !settled
                || loans::differs(world, component.entity, ty, interpolated, &values)
            {
                self.put(world, component, ty, &values, mode);
            }
            mode == Mode::Lend || !settled
        });
        self.active = active;
        if in_transit.is_empty() {
            return;
        }

        // These depend on where others are, so they come last, and from the top down.
        placing::place_all(world);
        let mut entities: Vec<_> = in_transit.keys().copied().collect();
        placing::sort_by_depth(world, &mut entities);
        let ty = &schema.components[self.pose_table];
        for entity in entities {
            let pose =
                self.pose_in_transit(world, machine, entity, *typed(&*in_transit[&entity][0]));
            self.put(world, self.pose_key(entity), ty, &[Box::new(pose)], mode);
            placing::place(world, entity);
        }
    }

    /// The values of a playback in this frame, and whether they will stay until another sample comes.
    fn values_to_show(
        &mut self,
        world: &mut World,
        component: ComponentKey,
        ty: &ComponentType,
    ) -> Option<(SampleValues, bool)> {
        let time = self.playhead(component)?.shown;
        let mut shown = self.playbacks.get_mut(component)?.show(ty);
        shown.values = self.curved(world, component, time, shown.values);
        if !shown.settled {
            self.watch(component, shown.in_motion);
        }
        if shown.jumped {
            transform::note_jump(world, component.entity);
            self.drop_fade(component);
            self.drop_offset(component.entity);
        }
        if !self.fades.is_empty()
            && let Some(fade) = self.fades.get_mut(&component)
        {
            match fade.apply(world, component.entity, ty, &shown.values, time) {
                Some(faded) => {
                    self.watch(component, true);
                    return Some((faded.into(), false));
                }
                None => self.drop_fade(component),
            }
        }
        Some((shown.values, shown.settled))
    }

    fn put(
        &mut self,
        world: &mut World,
        component: ComponentKey,
        ty: &ComponentType,
        values: &[Boxed],
        mode: Mode,
    ) {
        match mode {
            Mode::Write => ty.write_interpolated(world, component.entity, values),
            Mode::Lend => self.loans.lend(world, component, ty, ty.roles.interpolated, values),
        }
    }

    /// Lists the entities that this machine moves, and whose place may be lent.
    fn note_blended(&self, world: &mut World) {
        let lent = self.loans.entities(self.pose_table);
        let own = lent.filter(|&entity| self.playbacks.get(self.pose_key(entity)).is_none());
        world.resource_mut::<Blended>().0.extend(own);
    }

    /// Lends the components that this machine moves a blend of their steps, and their fades.
    fn lend_own(&mut self, world: &mut World, schema: &Schema) {
        let blends = Running::<Steps>::get(world).map(|steps| steps.blends(world));
        for ((entity, table), values) in blends.unwrap_or_default() {
            self.put(
                world,
                ComponentKey { entity, table },
                &schema.components[table],
                &values,
                Mode::Lend,
            );
        }
        let now = self.timelines.now();
        self.fades.retain(|&component, fade| {
            if self.playbacks.get(component).is_some() {
                return true;
            }
            let ty = &schema.components[component.table];
            let live = ty.read_interpolated(world, component.entity);
            let Some(faded) =
                live.and_then(|live| fade.apply(world, component.entity, ty, &live, now))
            else {
                return false;
            };
            self.loans.lend(world, component, ty, ty.roles.interpolated, &faded);
            true
        });
    }
}

impl Replicas {
    /// On a host: lends what remote owners move the `timed` fields that go with the shown motion.
    fn lend_timed_fields(&mut self, world: &mut World) {
        let Smoothing { playbacks, loans, .. } = &mut self.smoothing;
        for (table, ty) in self.schema.components.iter_enumerated() {
            let fields = ty.roles.timed.and(ty.roles.from_owner);
            if fields.is_empty() {
                continue;
            }
            for entity in playbacks.entities() {
                let Some(row) = self.store.row(entity, table) else { continue };
                let columns = &self.store.tables[table].columns;
                let values: Vec<_> = fields.iter().map(|field| columns[field].boxed(row)).collect();
                if loans::differs(world, entity, ty, fields, &values) {
                    loans.lend(world, ComponentKey { entity, table }, ty, fields, &values);
                }
            }
        }
    }

    fn show_playbacks(&mut self, world: &mut World, mode: Mode) {
        let (smoothing, schema, machine) = self.smoothing_and_machine();
        smoothing.show_playbacks(world, schema, &machine, mode);
    }
}

/// On a remote client: writes this frame's smoothed values, before its game runs.
pub(crate) fn write(world: &mut World) {
    Running::<Client>::with(world, |client, world| {
        client.replicas.show_playbacks(world, Mode::Write)
    });
}

/// Lends the world the values that are for the eye alone, once the game has run and published.
pub(crate) fn lend(world: &mut World) {
    Running::<Client>::with(world, |Client { replicas, schema, .. }, world| {
        replicas.smoothing.loans.begin(world);
        replicas.smoothing.lend_own(world, schema);
        if replicas.on_host {
            replicas.show_playbacks(world, Mode::Lend);
            replicas.lend_timed_fields(world);
        }
        placing::place_all(world);
        replicas.smoothing.note_blended(world);
    });
}

/// Undoes [`lend`].
pub(crate) fn take_back(world: &mut World) {
    Running::<Client>::with(world, |client, world| {
        client.replicas.smoothing.loans.take_back(world, &client.schema);
    });
}
