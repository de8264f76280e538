//! The playbacks of all entities.

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use smallvec::SmallVec;

use super::playback::Playback;
use crate::{base::index::TableIndex, client::replicas::ComponentKey};

/// The playback of one of an entity's components.
pub(super) struct TablePlayback {
    pub(super) table: TableIndex,
    pub(super) playback: Playback,
}

#[derive(Default)]
pub(super) struct Playbacks(EntityHashMap<SmallVec<[TablePlayback; 1]>>);

impl Playbacks {
    pub(super) fn get(&self, component: ComponentKey) -> Option<&Playback> {
        let entry =
            self.of(component.entity).iter().find(|entry| entry.table == component.table)?;
        Some(&entry.playback)
    }

    pub(super) fn get_mut(&mut self, component: ComponentKey) -> Option<&mut Playback> {
        let entry = self
            .of_mut(component.entity)
            .iter_mut()
            .find(|entry| entry.table == component.table)?;
        Some(&mut entry.playback)
    }

    pub(super) fn of(&self, entity: Entity) -> &[TablePlayback] {
        self.0.get(&entity).map_or(&[], |entries| entries)
    }

    pub(super) fn of_mut(&mut self, entity: Entity) -> &mut [TablePlayback] {
        self.0.get_mut(&entity).map_or(&mut [], |entries| entries)
    }

    pub(super) fn entities(&self) -> impl Iterator<Item = Entity> {
        self.0.keys().copied()
    }

    /// The component must have no playback yet.
    pub(super) fn insert(&mut self, component: ComponentKey, playback: Playback) {
        self.0
            .entry(component.entity)
            .or_default()
            .push(TablePlayback { table: component.table, playback });
    }

    pub(super) fn remove(&mut self, component: ComponentKey) -> Option<Playback> {
        let entries = self.0.get_mut(&component.entity)?;
        let removed =
            entries.remove(entries.iter().position(|entry| entry.table == component.table)?);
        if entries.is_empty() {
            self.0.remove(&component.entity);
        }
        Some(removed.playback)
    }
}
