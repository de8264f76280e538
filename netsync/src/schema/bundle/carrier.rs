//! Inserts a set of components that is chosen at run time as one bundle, without `unsafe`.
//!
//! Bevy's own way to do that is unsafe. But the components that a component requires are inserted
//! along with it, and their list can be made at run time. So each set is given a *carrier*, an empty
//! marker that requires the set's components, and whose constructors hand over the real values.

use std::{any::Any, cell::RefCell};

use bevy_ecs::{
    component::{ComponentId, Immutable, RequiredComponentsRegistrator, StorageType},
    prelude::*,
};
use bevy_platform::collections::HashMap;

use super::Part;
use crate::base::report;

/// Makes a carrier require one type of component.
pub(super) type Requirement = fn(&mut RequiredComponentsRegistrator);

// Bevy passes no arguments to the functions that list and construct required components.
thread_local! {
    /// What a carrier is to require, if it is registered now.
    static REQUIREMENTS: RefCell<Vec<Requirement>> = const { RefCell::new(Vec::new()) };
    /// The components that are being inserted.
    static CARGO: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

/// The [`Requirement`] for `C`.
pub(super) fn require<C: Component>(registrator: &mut RequiredComponentsRegistrator) {
    registrator.register_required(|| {
        let component = CARGO.with_borrow_mut(|cargo| {
            let position = cargo.iter().position(|component| component.is::<C>())?;
            cargo.swap_remove(position).downcast::<C>().ok()
        });
        *component.expect("a carrier is inserted only with the set that it was registered for")
    });
}

/// Each carrier has to be a type of its own, so there is a fixed number of them.
struct Carrier<const ROW: u8, const COLUMN: u8>;

impl<const ROW: u8, const COLUMN: u8> Component for Carrier<ROW, COLUMN> {
    // Removing it again then moves no other component.
    const STORAGE_TYPE: StorageType = StorageType::SparseSet;
    type Mutability = Immutable;

    fn register_required_components(
        _: ComponentId,
        registrator: &mut RequiredComponentsRegistrator,
    ) {
        for require in REQUIREMENTS.take() {
            require(registrator);
        }
    }
}

/// Inserts one of the carriers, and returns its id.
type Insert = fn(&mut EntityWorldMut) -> ComponentId;

impl<const ROW: u8, const COLUMN: u8> Carrier<ROW, COLUMN> {
    fn insert(entity: &mut EntityWorldMut) -> ComponentId {
        let id = entity.world_scope(World::register_component::<Self>);
        entity.insert(Self);
        id
    }
}

macro_rules! carriers {
    ($($row:literal)*; $columns:tt) => { [$(carriers!($row, $columns)),*] };
    ($row:literal, [$($column:literal)*]) => { [$(Carrier::<$row, $column>::insert),*] };
}

static CARRIERS: [[Insert; 16]; 8] =
    carriers!(0 1 2 3 4 5 6 7; [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15]);

/// The carrier of each set that has been inserted in this world. A set's ids are sorted.
#[derive(Resource, Default)]
struct Carriers(HashMap<Vec<ComponentId>, Insert>);

impl Carriers {
    /// Returns `None` for a new set if all carriers are taken.
    fn of_set(&mut self, set: Vec<ComponentId>) -> Option<Insert> {
        if let Some(&known) = self.0.get(&set) {
            return Some(known);
        }
        let free = *CARRIERS.as_flattened().get(self.0.len())?;
        self.0.insert(set, free);
        Some(free)
    }
}

/// Inserts components that the entity lacks, each given with its id, as one bundle.
pub(super) fn insert_together(
    world: &mut World,
    entity: Entity,
    mut parts: Vec<(ComponentId, Part)>,
) {
    parts.sort_by_key(|&(id, _)| id);
    parts.dedup_by_key(|&mut (id, _)| id);
    if parts.len() > 1 {
        let set = parts.iter().map(|&(id, _)| id).collect();
        if let Some(insert) = world.get_resource_or_init::<Carriers>().of_set(set) {
            carry(world, entity, insert, parts);
            return;
        }
        let limit = CARRIERS.as_flattened().len();
        let problem = format_args!(
            "replicas have arrived with over {limit} different sets of components that hooks or observers \
             watch; the components of any further set are inserted one at a time"
        );
        report::warn(world, (), problem);
    }
    for (_, part) in parts {
        part.insert(world, entity);
    }
}

fn carry(world: &mut World, entity: Entity, insert: Insert, parts: Vec<(ComponentId, Part)>) {
    let Ok(mut found) = world.get_entity_mut(entity) else { return };
    REQUIREMENTS.set(parts.iter().map(|(_, part)| part.component.requirement()).collect());
    CARGO.set(parts.into_iter().map(|(_, part)| part.component as Box<dyn Any>).collect());
    let carrier = insert(&mut found);
    CARGO.take();
    // An observer may have despawned the entity.
    if !found.is_despawned() {
        found.remove_by_id(carrier);
    }
}
