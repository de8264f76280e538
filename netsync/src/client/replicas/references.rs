//! Which received fields refer to which entities.
//!
//! An entity that a field names is its *target*, and the field is one of that entity's *referrers*.
//! An entity that is out of scope keeps its local id for as long as it has a referrer.

use bevy_ecs::entity::{Entity, EntityHashMap};
use bevy_platform::collections::{HashMap, HashSet};

use crate::{base::index::TableIndex, schema::hook::FieldKey, wire::mask::Mask};

/// The references in the received copy, in both directions and by local entity.
#[derive(Default)]
pub(crate) struct References {
    targets: HashMap<FieldKey, Vec<Entity>>,
    referrers: EntityHashMap<HashSet<FieldKey>>,
    /// Entities that may have no referrer, which is checked at the end of the step.
    pub(crate) maybe_unused: Vec<Entity>,
}

impl References {
    /// Replaces the targets of a field.
    pub(crate) fn set(&mut self, field: FieldKey, targets: &[Entity]) {
        // Most games have few references, and most fields none.
        if !self.targets.is_empty() {
            self.clear(field);
        }
        if !targets.is_empty() {
            for &target in targets {
                self.referrers.entry(target).or_default().insert(field);
            }
            self.targets.insert(field, targets.to_vec());
        }
    }

    fn clear(&mut self, field: FieldKey) {
        let Some(targets) = self.targets.remove(&field) else { return };
        for target in targets {
            let Some(referrers) = self.referrers.get_mut(&target) else { continue };
            if referrers.remove(&field) && referrers.is_empty() {
                self.referrers.remove(&target);
                self.maybe_unused.push(target);
            }
        }
    }

    pub(crate) fn referrers(&self, target: Entity) -> impl Iterator<Item = FieldKey> {
        self.referrers.get(&target).map(HashSet::iter).unwrap_or_default().copied()
    }

    /// The first entity that any field of a component names. For a relationship that is its target.
    pub(crate) fn first_target(
        &self,
        entity: Entity,
        table: TableIndex,
        fields: Mask,
    ) -> Option<Entity> {
        fields.iter().find_map(|field| {
            self.targets.get(&FieldKey { entity, table, field })?.first().copied()
        })
    }

    pub(crate) fn has_targets(&self, field: FieldKey) -> bool {
        self.targets.contains_key(&field)
    }

    pub(crate) fn is_referred_to(&self, target: Entity) -> bool {
        self.referrers.contains_key(&target)
    }
}
