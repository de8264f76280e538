//! Inserts components whose types are erased, so that a game's observers find them all in place.
//!
//! A component that no hook and no observer watches is inserted on its own, since nobody can tell.
//! Those that are watched follow as one bundle.

mod carrier;

use std::any::Any;

use bevy_ecs::{
    component::ComponentId,
    lifecycle::{ADD, INSERT},
    prelude::*,
    relationship::Relationship,
};
use bevy_platform::collections::HashMap;
use smallvec::SmallVec;

use self::carrier::Requirement;

/// A component that is ready to be inserted.
pub(crate) struct Part {
    component: Box<dyn AnyComponent>,
    /// The entity that it points at, if it is a relationship.
    target: Option<Entity>,
}

/// The components for one entity.
pub(crate) type Parts = SmallVec<[Part; 4]>;

impl Part {
    pub(crate) fn new(component: impl Component) -> Self {
        Self { component: Box::new(component), target: None }
    }

    pub(crate) fn relationship(relationship: impl Relationship) -> Self {
        Self { target: Some(relationship.get()), component: Box::new(relationship) }
    }

    /// The component, if it is a `C`.
    pub(crate) fn into_component<C: Component>(self) -> Option<C> {
        let component: Box<dyn Any> = self.component;
        component.downcast().ok().map(|component| *component)
    }

    /// Inserts the component on its own, if the entity still exists.
    pub(crate) fn insert(self, world: &mut World, entity: Entity) {
        if self.fits(world, entity)
            && let Ok(mut entity) = world.get_entity_mut(entity)
        {
            self.component.insert(&mut entity);
        }
    }

    /// A relationship's target must be another entity that exists. Bevy warns of a despawned
    /// target, and panics on one that never existed, which a forged value can name.
    fn fits(&self, world: &World, entity: Entity) -> bool {
        self.target.is_none_or(|target| target != entity && world.get_entity(target).is_ok())
    }
}

trait AnyComponent: Any + Send + Sync {
    fn register(&self, world: &mut World) -> ComponentId;
    fn insert(self: Box<Self>, entity: &mut EntityWorldMut);
    fn requirement(&self) -> Requirement;
}

impl<C: Component> AnyComponent for C {
    fn register(&self, world: &mut World) -> ComponentId {
        world.register_component::<C>()
    }

    fn insert(self: Box<Self>, entity: &mut EntityWorldMut) {
        entity.insert(*self);
    }

    fn requirement(&self) -> Requirement {
        carrier::require::<C>
    }
}

/// Inserts the components of several entities. It remembers which types are watched, so it must not
/// be kept while the game could add observers.
#[derive(Default)]
pub(crate) struct Inserter {
    is_watched: HashMap<ComponentId, bool>,
}

impl Inserter {
    pub(crate) fn insert(&mut self, world: &mut World, entity: Entity, parts: Parts) {
        let has_own_observers = [ADD, INSERT].into_iter().any(|event| {
            let observers = world.observers().try_get_observers(event);
            observers.is_some_and(|observers| observers.entity_observers().contains_key(&entity))
        });
        let mut watched = Vec::new();
        for part in parts {
            let id = part.component.register(world);
            if !part.fits(world, entity) {
                // The earlier target is wrong too, and only a missing relationship is repaired.
                if let Ok(mut entity) = world.get_entity_mut(entity) {
                    entity.remove_by_id(id);
                }
                continue;
            }
            let is_watched = *self.is_watched.entry(id).or_insert_with(|| is_watched(world, id));
            let is_new = || world.get_entity(entity).is_ok_and(|entity| !entity.contains_id(id));
            if (is_watched || has_own_observers) && is_new() {
                watched.push((id, part));
            } else {
                part.insert(world, entity);
            }
        }
        watched.retain(|(_, part)| part.fits(world, entity));
        carrier::insert_together(world, entity, watched);
    }
}

/// Whether inserting the component runs any code, be it only for a component that it requires.
fn is_watched(world: &World, id: ComponentId) -> bool {
    let required = world.get_required_components_by_id(id);
    let mut ids = required.into_iter().flat_map(|required| required.iter_ids()).chain([id]);
    ids.any(|id| has_hooks(world, id) || has_observers(world, id))
}

fn has_hooks(world: &World, id: ComponentId) -> bool {
    let Some(info) = world.components().get_info(id) else { return false };
    // Bevy tells whether there is a hook only by refusing a second one.
    let mut hooks = info.hooks().clone();
    hooks.try_on_add(|_, _| {}).is_none() || hooks.try_on_insert(|_, _| {}).is_none()
}

fn has_observers(world: &World, id: ComponentId) -> bool {
    let mut observers =
        [ADD, INSERT].into_iter().filter_map(|event| world.observers().try_get_observers(event));
    observers.any(|observers| {
        !observers.global_observers().is_empty()
            || observers.component_observers().contains_key(&id)
    })
}
