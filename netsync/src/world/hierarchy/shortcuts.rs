//! Searches among the ancestors of many entities, in a time that is linear in the depth of their hierarchy.

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use smallvec::SmallVec;

use super::lineage;

/// A shorter walk is quicker to repeat than to remember.
const WORTH_REMEMBERING: usize = 8;

/// The results of one kind of search. They hold only while the world doesn't change.
#[derive(Default)]
pub(crate) struct Shortcuts(EntityHashMap<Option<Entity>>);

impl Shortcuts {
    /// The nearest of the entity's ancestors that is wanted.
    pub(crate) fn nearest(
        &mut self,
        world: &World,
        entity: Entity,
        is_wanted: impl Fn(Entity) -> bool,
    ) -> Option<Entity> {
        let mut passed = SmallVec::<[Entity; WORTH_REMEMBERING]>::new();
        let mut found = None;
        for ancestor in lineage(world, entity).skip(1) {
            found = self
                .0
                .get(&ancestor)
                .copied()
                .or_else(|| is_wanted(ancestor).then_some(Some(ancestor)));
            if found.is_some() {
                break;
            }
            passed.push(ancestor);
        }
        let found = found.flatten();
        if passed.len() >= WORTH_REMEMBERING {
            self.0.extend(passed.into_iter().map(|ancestor| (ancestor, found)));
        }
        found
    }

    /// The topmost of the entity and its ancestors that is wanted.
    pub(crate) fn topmost(
        &mut self,
        world: &World,
        entity: Entity,
        is_wanted: impl Fn(Entity) -> bool,
    ) -> Option<Entity> {
        let mut passed = SmallVec::<[Entity; WORTH_REMEMBERING]>::new();
        let mut found = None;
        for ancestor in lineage(world, entity) {
            if let Some(&known) = self.0.get(&ancestor) {
                found = known;
                break;
            }
            passed.push(ancestor);
        }
        for &ancestor in passed.iter().rev() {
            found = found.or_else(|| is_wanted(ancestor).then_some(ancestor));
            if passed.len() >= WORTH_REMEMBERING {
                self.0.insert(ancestor, found);
            }
        }
        found
    }
}
