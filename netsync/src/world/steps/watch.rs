//! Tells what the steps of one stepper write from what the game writes between them.

use std::{any::Any, sync::Arc};

use bevy_ecs::prelude::*;
use bevy_platform::collections::HashMap;
use bevy_transform::components::Transform;

use super::{Key, Moment};
use crate::{
    base::{index::TableIndex, side::Side},
    schema::{Schema, access::Boxed, component::ComponentType, storage::Scanner},
    world::transform::{
        basis,
        placing::MAX_CHAIN,
        pose::Pose,
        space::{compose, parent_of, relative},
        synced,
    },
};

/// One run of the game's systems.
#[derive(Clone, Copy)]
struct Step {
    number: u64,
    moment: Moment,
    is_running: bool,
}

/// The rank of a part of a sample. Of the parts that change, the first decides how it is stamped.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Part {
    field: usize,
    within_pose: usize,
}

/// What was last seen of one component.
struct Record {
    /// The values before the latest step that wrote it.
    before: Vec<Boxed>,
    /// The values after that step, or before the latest step if something else has written since.
    latest: Vec<Boxed>,
    /// The number of that step, and the first part that it changed.
    step: u64,
    stepped: Option<Part>,
    /// The first part that was changed between the last two steps.
    between_steps: Option<Part>,
    /// Whether steps move the component, by what was seen up to the latest step.
    is_stepped: bool,
}

impl Record {
    fn new(ty: &ComponentType, live: &dyn Any, is_stepped: bool) -> Self {
        let (before, latest) = (ty.copy_interpolated(live), ty.copy_interpolated(live));
        Self { before, latest, step: 0, stepped: None, between_steps: None, is_stepped }
    }

    /// The first part in which the `live` component differs from the latest values.
    fn first_change(&self, ty: &ComponentType, live: &dyn Any) -> Option<Part> {
        ty.interpolated().zip(&self.latest).enumerate().find_map(|(field, (access, latest))| {
            let value = access.get(live);
            let within_pose = match (value.downcast_ref::<Pose>(), latest.downcast_ref::<Pose>()) {
                // A new basis changes every number, and says nothing about who moves the entity.
                (Some(new), Some(old)) if new.basis != old.basis => None,
                (Some(new), Some(old)) => new.first_difference(old),
                _ => (!access.same(value, &**latest)).then_some(0),
            };
            Some(Part { field, within_pose: within_pose? })
        })
    }

    fn keep(&mut self, ty: &ComponentType, live: &dyn Any) {
        for (access, latest) in ty.interpolated().zip(&mut self.latest) {
            access.copy(access.get(live), &mut **latest);
        }
    }

    /// Whether steps move the component, if something else has changed it in `other`. A tie goes
    /// against them, as that is how a game looks that smooths its steps by itself.
    fn steps_lead(&self, latest_step: u64, other: Option<Part>) -> bool {
        let stepped = self.stepped.filter(|_| self.step == latest_step);
        other.is_none_or(|other| stepped.is_some_and(|stepped| stepped < other))
    }
}

/// Watches one stepper.
pub(crate) struct StepWatch {
    schema: Arc<Schema>,
    /// On a server: what finds the written components of each table that has interpolated fields.
    scanners: Vec<(TableIndex, Scanner)>,
    /// Without a player, only what steps write needs a record.
    has_player: bool,
    records: HashMap<Key, Record>,
    /// How many records there may be before those of despawned entities are looked for.
    sweep_at: usize,
    latest: Option<Step>,
    /// The components that the latest scan found, which after a step are those that it wrote.
    written: Vec<Key>,
}

impl StepWatch {
    pub(super) fn new(
        world: &mut World,
        schema: Arc<Schema>,
        side: Side,
        has_player: bool,
    ) -> Self {
        let mut scanners = Vec::new();
        for (table, ty) in schema.components.iter_enumerated() {
            if side == Side::Server && !ty.roles.interpolated.is_empty() {
                scanners.push((table, (ty.storage.scanner)(world, side)));
            }
        }
        let records = HashMap::new();
        let written = Vec::new();
        Self { schema, scanners, has_player, records, sweep_at: 0, latest: None, written }
    }

    /// Lists what has been written since the last scan, and the components in `owned`.
    fn scan(&mut self, world: &World, owned: Vec<Key>) {
        self.written.clear();
        self.written.extend(owned);
        let mut entities = Vec::new();
        for (table, scanner) in &mut self.scanners {
            scanner(world, &mut entities);
            self.written.extend(entities.drain(..).map(|entity| (entity, *table)));
        }
    }

    /// Is called as a step begins. `owned` has the components that a remote client moves.
    pub(crate) fn begin(&mut self, world: &World, owned: Vec<Key>, moment: Moment) {
        let previous = self.latest.map_or(0, |step| step.number);
        self.latest = Some(Step { number: previous + 1, moment, is_running: true });
        self.scan(world, owned);
        if self.records.is_empty() && !self.has_player {
            return;
        }
        for &(entity, table) in &self.written {
            let ty = &self.schema.components[table];
            ty.read(world, entity, |live| {
                if let Some(record) = self.records.get_mut(&(entity, table)) {
                    record.between_steps = record.first_change(ty, live);
                    record.is_stepped &= record.steps_lead(previous, record.between_steps);
                    record.keep(ty, live);
                } else if self.has_player {
                    self.records.insert((entity, table), Record::new(ty, live, false));
                }
            });
        }
    }

    /// Is called as a step ends.
    pub(crate) fn end(&mut self, world: &World, owned: Vec<Key>) {
        let Some(step) = &mut self.latest else { return };
        step.is_running = false;
        let number = step.number;
        self.scan(world, owned);
        for &(entity, table) in &self.written {
            let ty = &self.schema.components[table];
            ty.read(world, entity, |live| {
                let record = self
                    .records
                    .entry((entity, table))
                    .or_insert_with(|| Record::new(ty, live, true));
                record.stepped = record.first_change(ty, live);
                record.step = number;
                let between_steps = record.between_steps.take();
                if record.stepped.is_some() {
                    record.is_stepped = record.steps_lead(number, between_steps);
                }
                std::mem::swap(&mut record.before, &mut record.latest);
                record.keep(ty, live);
            });
        }
        if self.records.len() > self.sweep_at {
            self.records.retain(|&(entity, _), _| world.get_entity(entity).is_ok());
            self.sweep_at = 2 * self.records.len();
        }
    }

    /// The moment of the step that is running, if one is.
    pub(super) fn running(&self) -> Option<Moment> {
        self.latest.filter(|step| step.is_running).map(|step| step.moment)
    }

    /// The moment of the latest step, if steps have given the component its present values.
    pub(super) fn moment(&self, world: &World, key: Key) -> Option<Moment> {
        let step = self.latest?;
        self.stepped(world, key).map(|_| step.moment)
    }

    pub(crate) fn forget(&mut self, entity: Entity) {
        if !self.records.is_empty() {
            for table in self.schema.components.keys() {
                self.records.remove(&(entity, table));
            }
        }
    }

    /// The component's record, if steps have given it its present values.
    fn stepped(&self, world: &World, key: Key) -> Option<&Record> {
        let record = self.records.get(&key).filter(|record| record.is_stepped)?;
        let ty = &self.schema.components[key.1];
        let since = ty.read(world, key.0, |live| record.first_change(ty, live))?;
        record.steps_lead(self.latest?.number, since).then_some(record)
    }

    /// The component's record, if the latest step has moved it.
    fn just_stepped(&self, world: &World, key: Key) -> Option<&Record> {
        self.stepped(world, key)
            .filter(|record| Some(record.step) == self.latest.map(|step| step.number))
    }

    /// The values to show of each component that the latest step has moved.
    pub(super) fn blends(&self, world: &World, fraction: f32) -> Vec<(Key, Vec<Boxed>)> {
        let blend = |&key: &Key| {
            let record = self.just_stepped(world, key)?;
            let ty = &self.schema.components[key.1];
            let live = ty.read_interpolated(world, key.0)?;
            if let Some(before) = self.rebased_before(world, key.0, record, &live) {
                return Some((key, ty.mix(&[Box::new(before?) as Boxed], &live, fraction)));
            }
            record.stepped?;
            let blended: Vec<_> = ty.mix(&record.before, &record.latest, fraction);
            // What the game has written since the step, such as the aim, is shown at once.
            Some((key, ty.shift(&live, &record.latest, &blended)))
        };
        self.written.iter().filter_map(blend).collect()
    }

    /// The pose from before the latest step in the basis of the `live` one, if the two differ in
    /// that. The inner option is `None` if a basis can't be found.
    fn rebased_before(
        &self,
        world: &World,
        entity: Entity,
        record: &Record,
        live: &[Boxed],
    ) -> Option<Option<Pose>> {
        let before = record.before.first()?.downcast_ref::<Pose>()?;
        let live = live.first()?.downcast_ref::<Pose>()?;
        let rebase = || {
            let mount = basis::mount(world, entity, live.basis)?;
            let origin = mount.place_by(|base| self.place_before(world, base, MAX_CHAIN));
            let transform = relative(origin, self.place_before(world, entity, MAX_CHAIN)?);
            Some(Pose { transform, ..*live })
        };
        (before.basis != live.basis).then(rebase)
    }

    /// Where the entity was in the world before the latest step.
    fn place_before(&self, world: &World, entity: Entity, depth_left: usize) -> Option<Transform> {
        let place_of = |base| self.place_before(world, base, depth_left.checked_sub(1)?);
        let record = self.just_stepped(world, (entity, synced::table(&self.schema)));
        if let Some(before) = record.and_then(|record| record.before[0].downcast_ref::<Pose>()) {
            let origin = basis::mount(world, entity, before.basis)?.place_by(place_of);
            return Some(compose(origin, before.transform));
        }
        let origin = parent_of(world, entity).and_then(place_of).unwrap_or_default();
        Some(compose(origin, *world.get(entity)?))
    }
}
