//! What happens to a client's level objects while they are not in scope.

use std::any::TypeId;

use bevy_ecs::prelude::*;

use super::{Presence, Replicas, departure::spare_descendants, disabling};
use crate::{
    base::{index::FieldIndex, running::Running},
    client::Client,
    schema::{access::typed, calls::FromServer},
    world::{
        hierarchy, level,
        level::{Home, Level, Spot, Unshown, VacatedSpots},
    },
};

impl Replicas {
    /// The object of this client's level that has the same `Home` as a replica.
    pub(crate) fn level_object(&self, world: &World, replica: Entity) -> Option<Entity> {
        /// The only synced field of `Home`.
        const SPOT: FieldIndex = FieldIndex(0);

        let level = world.resource::<Level>();
        if self.on_host || level.is_empty() {
            return None;
        }
        let table = self.schema.components.index_of(TypeId::of::<Home>())?;
        let row = self.store.row(replica, table)?;
        level.object(typed::<Spot>(self.store.tables[table].columns[SPOT].get(row)))
    }
}

/// What a remote client has of one of its entities. On a host it returns `None`.
fn presence(world: &World, object: Entity) -> Option<Presence> {
    let replicas = &Running::<Client>::get(world)?.replicas;
    (!replicas.on_host).then(|| replicas.ids.presence(object))
}

/// Disables the objects that the server has not shown since they were loaded.
///
/// This waits for the frame after the one that finds them, since a system that looks for added
/// components would otherwise never see theirs.
pub(crate) fn disable_unshown(world: &mut World) {
    for object in std::mem::take(&mut world.resource_mut::<Level>().awaited) {
        if presence(world, object).is_some_and(|presence| presence != Presence::InScope) {
            await_server(world, object);
        }
    }
}

/// Disables an object until the server shows it.
pub(super) fn await_server(world: &mut World, object: Entity) {
    if let Ok(mut object) = world.get_entity_mut(object) {
        object.insert(Unshown);
    }
    disabling::disable(world, object);
}

/// The handler of [`VacatedSpots`].
pub(crate) fn note_vacated(spots: FromServer<VacatedSpots>, mut level: ResMut<Level>) {
    for spot in &spots.0 {
        if let Some(object) = level.object(spot) {
            level.vacated.push(object);
        }
    }
}

/// Despawns the objects out of scope whose spots are vacated. One that the server has never shown
/// stays as it is, since the server may yet load it.
pub(crate) fn despawn_vacated(world: &mut World) {
    let vacated = std::mem::take(&mut world.resource_mut::<Level>().vacated);
    if !vacated.is_empty() {
        disable_unshown(world);
    }
    for object in vacated {
        let is_unshown = world.get::<Unshown>(object).is_some();
        if presence(world, object) == Some(Presence::Absent) && !is_unshown {
            despawn(world, object);
        }
    }
}

/// Despawns the objects out of scope that have no place to stay in.
pub(crate) fn despawn_placeless(world: &mut World) {
    for object in std::mem::take(&mut world.resource_mut::<Level>().unchecked) {
        if presence(world, object) != Some(Presence::Absent) {
            continue;
        }
        if level::stray_of(world, object).is_some() {
            // Its replica arrived first, and the next check of the level matches the two.
            world.resource_mut::<Level>().unchecked.push(object);
        } else if level::has_lost_its_place(world, object) {
            despawn(world, object);
        }
    }
}

fn despawn(world: &mut World, object: Entity) {
    spare_descendants(world, object);
    hierarchy::despawn(world, object);
}
