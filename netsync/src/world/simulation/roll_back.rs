//! State that is never sent, but that a replay has to start from.

use std::{
    any::{Any, TypeId},
    sync::Arc,
};

use bevy_ecs::{component::ComponentId, prelude::*};

use crate::schema::{access::typed, bounds::InPlace};

/// A component or a resource that the game has given to `roll_back`.
#[derive(Clone, Copy)]
struct RollBack {
    type_id: TypeId,
    id: ComponentId,
    save: fn(&World, Entity) -> Option<Arc<dyn Any + Send + Sync>>,
    restore: fn(&mut World, Entity, Option<&dyn Any>),
}

/// All of those types.
#[derive(Resource, Clone, Default)]
pub(crate) struct RollBacks(Vec<RollBack>);

/// The value of each type on one entity, or of each that is a resource.
#[derive(Clone, Default)]
pub(crate) struct Saved(Vec<Option<Arc<dyn Any + Send + Sync>>>);

impl RollBacks {
    pub(crate) fn register<T: Component<Mutability: InPlace<T>> + Clone>(world: &mut World) {
        let roll_back = RollBack {
            type_id: TypeId::of::<T>(),
            id: world.register_component::<T>(),
            save: |world, entity| Some(Arc::new(world.get::<T>(entity)?.clone())),
            restore: restore::<T>,
        };
        let known = &mut world.get_resource_or_init::<Self>().into_inner().0;
        if known.iter().all(|other| other.type_id != roll_back.type_id) {
            known.push(roll_back);
        }
    }

    /// Saves the entity's components, or with `None` the resources.
    pub(crate) fn save(&self, world: &World, entity: Option<Entity>) -> Saved {
        Saved(self.0.iter().map(|ty| (ty.save)(world, ty.holder(world, entity)?)).collect())
    }

    /// Finds the types that have come or gone since the last of these `saves`, and has that be so in all.
    pub(crate) fn follow<'a>(
        &self,
        world: &World,
        entity: Option<Entity>,
        mut saves: impl DoubleEndedIterator<Item = &'a mut Saved>,
    ) {
        let Some(latest) = saves.next_back() else { return };
        let mut changes = Vec::new();
        for (at, (ty, saved)) in self.0.iter().zip(&latest.0).enumerate() {
            let holder = ty.holder(world, entity).and_then(|holder| world.get_entity(holder).ok());
            let holder = holder.filter(|holder| holder.contains_id(ty.id));
            if holder.is_some() != saved.is_some() {
                changes.push((at, holder.and_then(|holder| (ty.save)(world, holder.id()))));
            }
        }
        if changes.is_empty() {
            return;
        }
        for saved in saves.chain([latest]).filter(|saved| !saved.0.is_empty()) {
            for (at, value) in &changes {
                saved.0[*at].clone_from(value);
            }
        }
    }

    /// Puts back what [`save`](Self::save) has returned. This may run the game's observers.
    pub(crate) fn restore(&self, world: &mut World, entity: Option<Entity>, saved: &Saved) {
        for (ty, value) in self.0.iter().zip(&saved.0) {
            if let Some(holder) = ty.holder(world, entity) {
                (ty.restore)(world, holder, value.as_deref().map(|value| value as &dyn Any));
            }
        }
    }
}

impl RollBack {
    fn holder(&self, world: &World, entity: Option<Entity>) -> Option<Entity> {
        let home = world.resource_entities().get(self.id);
        if entity.is_some() { entity.filter(|_| home.is_none()) } else { home }
    }
}

fn restore<T: Component<Mutability: InPlace<T>> + Clone>(
    world: &mut World,
    entity: Entity,
    saved: Option<&dyn Any>,
) {
    let saved = saved.map(typed::<T>);
    if let Some((saved, mut live)) = saved.zip(T::Mutability::get_mut(world, entity)) {
        live.clone_from(saved);
    } else if let Ok(mut entity) = world.get_entity_mut(entity) {
        match saved {
            Some(saved) => entity.insert(saved.clone()),
            None => entity.remove::<T>(),
        };
    }
}
