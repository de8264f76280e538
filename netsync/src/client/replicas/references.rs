//! Which received fields refer to which entities.

use bevy_ecs::entity::{Entity, EntityHashMap};
use bevy_platform::collections::{HashMap, HashSet};

use crate::{base::index::TableIndex, schema::hook::FieldKey, wire::mask::Mask};

#[derive(Default)]
pub(crate) struct References {
    targets: HashMap<FieldKey, Vec<Entity>>,
    referrers: EntityHashMap<HashSet<FieldKey>>,
    /// Entities that may have no referrer now.
    pub(crate) loose: Vec<Entity>,
}

impl References {
    pub(crate) fn set(&mut self, field: FieldKey, targets: &[Entity]) {
        // Most games have few references, and most fields none.
        if !self.targets.is_empty() {
            for old in self.targets.remove(&field).unwrap_or_default() {
                if self.referrers.get_mut(&old).is_some_and(|of| of.remove(&field) && of.is_empty())
                {
                    self.referrers.remove(&old);
                    self.loose.push(old);
                }
            }
        }
        if !targets.is_empty() {
            targets
                .iter()
                .for_each(|&target| _ = self.referrers.entry(target).or_default().insert(field));
            self.targets.insert(field, targets.to_vec());
        }
    }

    pub(crate) fn to(&self, target: Entity) -> impl Iterator<Item = FieldKey> {
        self.referrers.get(&target).into_iter().flatten().copied()
    }

    /// The target of a relationship, which is its first field that names one.
    pub(crate) fn first_in(&self, entity: Entity, table: TableIndex) -> Option<Entity> {
        let fields = Mask::all(Mask::BITS).iter().map(|field| FieldKey { entity, table, field });
        fields.into_iter().find_map(|key| self.targets.get(&key)?.first().copied())
    }

    pub(crate) fn has_any(&self, field: FieldKey) -> bool {
        self.targets.contains_key(&field)
    }

    pub(crate) fn is_referred_to(&self, target: Entity) -> bool {
        self.referrers.contains_key(&target)
    }
}
