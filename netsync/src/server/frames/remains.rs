//! What is left of a despawned entity, for the calls that name it.
//!
//! A call can outlive its entity before a client has had that entity: a grenade explodes in the
//! tick of its spawn, or a client catches up after a stall. The entity is then encoded as it is
//! despawned, and sent with the call.

use std::sync::{Arc, OnceLock, Weak};

use bevy_ecs::{entity::EntityHashMap, prelude::*};

use crate::{
    server::{Server, groups::audience::Audience, motion::meta::Force, published::Viewer},
    wire::frame::{Lists, Section},
    world::{hierarchy, sight::view::View},
};

/// An entity that a call names. All such calls share it, and it goes with the last of them.
pub(crate) struct NamedEntity {
    pub(super) entity: Entity,
    /// Who saw the entity as it was despawned.
    last_audience: OnceLock<Audience>,
    remains: OnceLock<Remains>,
}

/// A despawned entity as a section of a frame.
struct Remains {
    for_outsiders: Vec<u8>,
    insiders: Vec<Entity>,
    for_insiders: Vec<u8>,
}

impl NamedEntity {
    /// The size of its remains, if it has any yet.
    pub(super) fn size(&self) -> usize {
        self.remains
            .get()
            .map_or(0, |remains| remains.for_outsiders.len() + remains.for_insiders.len())
    }

    /// The section that brings the entity to this client, if it is despawned and was in sight.
    pub(super) fn remains_for(&self, client: Entity, view: &View) -> Option<&[u8]> {
        let remains = self.remains.get()?;
        let section = if remains.insiders.contains(&client) {
            &remains.for_insiders
        } else {
            &remains.for_outsiders
        };
        self.last_audience.get()?.includes(client, view).then_some(section)
    }
}

/// The entities that are named by calls which some client has yet to get.
#[derive(Default)]
pub(crate) struct NamedEntities {
    by_entity: EntityHashMap<Weak<NamedEntity>>,
    /// The number of entries at which those that no call holds any more are next removed.
    sweep_at: usize,
    /// The entities that have been despawned in this tick.
    despawned: Vec<Entity>,
}

impl NamedEntities {
    pub(super) fn name(&mut self, entity: Entity) -> Arc<NamedEntity> {
        if let Some(named) = self.get(entity) {
            return named;
        }
        if self.by_entity.len() >= self.sweep_at {
            self.sweep();
        }
        let named = Arc::new(NamedEntity {
            entity,
            last_audience: OnceLock::new(),
            remains: OnceLock::new(),
        });
        self.by_entity.insert(entity, Arc::downgrade(&named));
        named
    }

    fn get(&self, entity: Entity) -> Option<Arc<NamedEntity>> {
        self.by_entity.get(&entity)?.upgrade()
    }

    /// Forgets the despawned entities, so that a later call which names one doesn't bring it back.
    pub(crate) fn end_tick(&mut self) {
        for entity in self.despawned.drain(..) {
            self.by_entity.remove(&entity);
        }
    }

    fn sweep(&mut self) {
        const SPARE: usize = 16;
        self.by_entity.retain(|_, named| named.strong_count() > 0);
        self.sweep_at = 2 * self.by_entity.len() + SPARE;
    }

    /// Notes who sees an entity that is about to be despawned. Its descendants are noted too, since
    /// their audience can't be worked out once it is gone.
    pub(crate) fn note_audiences(&self, world: &World, entity: Entity) {
        if self.by_entity.is_empty() {
            return;
        }
        let mut family = vec![entity];
        hierarchy::append_descendants(world, &mut family);
        for entity in family {
            if let Some(named) = self.get(entity)
                && let Some(audience) = Audience::of(world, entity)
            {
                named.last_audience.get_or_init(|| audience);
            }
        }
    }
}

impl Server {
    /// Encodes an entity that is being despawned, if a call that names it is still to be delivered.
    pub(crate) fn keep_remains(&mut self, world: &World, entity: Entity) {
        let Some(named) = self.named_entities.get(entity) else { return };
        let Some(audience) = named.last_audience.get() else { return };
        self.named_entities.despawned.push(entity);
        self.published.force(entity, Force::Despawn);
        self.published.capture_entity(world, &self.clock, entity);

        let encode = |viewer| {
            let mut lists = Lists::default();
            self.published.write_entity(Section::Remains, entity, viewer, &mut lists);
            lists.close();
            lists.bytes().to_vec()
        };
        let mut remains = Remains {
            for_outsiders: encode(Viewer::Outsider),
            insiders: Vec::new(),
            for_insiders: Vec::new(),
        };
        if self.published.has_private_tables(entity) {
            remains.insiders = self.peers.entities();
            remains.insiders.retain(|&client| audience.is_insider(world, entity, client));
            remains.for_insiders = encode(Viewer::Insider);
        }
        named.remains.get_or_init(|| remains);

        // No tick takes an entity out of the copy that no tick has put in.
        if self.groups.group_of(entity).is_none() {
            self.published.forget(entity);
        }
    }
}
