//! What a step can do on a remote client beside writing fields: spawn, despawn and teleport.

use std::any::TypeId;

use bevy_ecs::{prelude::*, world::CommandQueue};

use super::{Life, PredictedEntity, history::State};
use crate::{
    base::{markers::InScope, report, running::Running},
    client::{
        Client,
        replicas::{ComponentKey, predicted::Unadopted},
    },
    world::{
        components::{LocallyOwned, Owner},
        hierarchy,
        simulation::{
            self, Predicted, Step,
            roll_back::RollBacks,
            spawning::{self, Tally},
        },
        transform,
    },
};

/// How a step has spawned an entity.
#[derive(Clone, Copy)]
pub(super) struct Spawn {
    pub(super) key: u32,
    pub(super) step: u64,
    bundle: TypeId,
}

/// Whether a step is running and the player predicts the entity. If not, this logs why `what` can't be done.
fn may_act(world: &World, entity: Entity, what: &str) -> bool {
    let is_predicted = Running::<Client>::get(world)
        .is_some_and(|client| client.replicas.predicted.contains(entity));
    let problem = match (simulation::is_running(world), is_predicted) {
        (true, true) => return true,
        (true, false) => "this client doesn't predict it; add `With<Predicted>` to the query",
        (false, _) => "only a server can, or a client in `Simulate`",
    };
    // A step may act twice on an entity that it has despawned itself.
    if world.get_entity(entity).is_ok() {
        report::error(world, what, format_args!("can't call `{what}` on {entity}: {problem}"));
    }
    false
}

/// Spawns what `spawner` has asked for, or takes up the entity that an earlier run of this step has spawned.
pub(crate) fn spawn<B: Bundle>(world: &mut World, spawner: Entity, bundle: B) {
    if !may_act(world, spawner, "spawn_predicted") {
        return;
    }
    let predicted =
        Running::<Client>::get(world).and_then(|client| client.prediction.entities.get(&spawner));
    if predicted.is_some_and(|predicted| predicted.life != Life::Alive) {
        return spawning::report_despawned(world, spawner);
    }
    let is_owner = predicted.is_some_and(|predicted| predicted.is_owner);
    let counts = spawning::count_spawn(world, spawner);
    if !is_owner {
        // The new entity is another player's, so it comes from the server.
        return;
    }
    let spawn = Spawn {
        key: counts.key,
        step: world.resource::<Step>().number(),
        bundle: TypeId::of::<B>(),
    };
    let mut queue = CommandQueue::default();
    let earlier =
        Running::<Client>::get_mut(world).and_then(|client| client.take_up(spawn, &mut queue));
    queue.apply(world);
    match earlier {
        Some(Earlier::Unborn(entity)) => respawn(world, entity, (bundle, Tally(counts))),
        Some(Earlier::Confirmed) => {}
        None => spawn_new(world, spawn, (bundle, Tally(counts))),
    }
}

fn spawn_new(world: &mut World, spawn: Spawn, bundle: impl Bundle) {
    let Some(player) = Running::<Client>::get(world).and_then(|client| client.replicas.player)
    else {
        return;
    };
    let entity = world.spawn_empty().id();
    let Some(client) = Running::<Client>::get_mut(world) else {
        world.despawn(entity);
        return;
    };
    client.prediction.entities.insert(entity, PredictedEntity::new(Some(spawn)));
    client.replicas.start_predicting(entity);
    client.replicas.predicted.unadopted.insert(spawn.key, Unadopted { entity, tables: Vec::new() });
    // Any of these may run an observer that despawns the entity.
    let mut commands = world.commands();
    commands.entity(entity).try_insert(Owner(player)).try_insert(bundle);
    commands.queue(move |world: &mut World| note_tables(world, spawn.key, entity));
    commands.entity(entity).try_insert_if_new((Predicted, InScope, LocallyOwned));
    commands.queue(move |world: &mut World| note_birth(world, entity));
    world.flush();
}

/// Notes the state of a new spawn, with what the game's observers have added.
fn note_birth(world: &mut World, entity: Entity) {
    Running::<Client>::with(world, |Client { schema, prediction, .. }, world| {
        if let Some(predicted) = prediction.entities.get_mut(&entity) {
            predicted.birth = Some(State::of(world, schema, entity, false));
        }
    });
}

/// Notes the synced components of a new spawn, which the server's entity must have too.
fn note_tables(world: &mut World, key: u32, entity: Entity) {
    Running::<Client>::with(world, |Client { replicas, schema, .. }, world| {
        let Some((spawn, found)) =
            replicas.predicted.unadopted.get_mut(&key).zip(world.get_entity(entity).ok())
        else {
            return;
        };
        let tables = schema.components.iter_enumerated();
        let present = tables
            .filter(|(_, ty)| found.contains_id(ty.id) && ty.relation.or(ty.orders).is_none());
        spawn.tables = present.map(|(table, _)| table).collect();
    });
}

/// Sets an entity to the bundle's values again. It keeps its children, so those of the bundle are not needed.
fn respawn(world: &mut World, entity: Entity, bundle: impl Bundle) {
    restore_birth(world, entity);
    let children = hierarchy::children(world, entity);
    transform::note_jump(world, entity);
    let Ok(mut found) = world.get_entity_mut(entity) else { return };
    found.insert(bundle);
    for child in
        hierarchy::children(world, entity).into_iter().filter(|child| !children.contains(child))
    {
        let _ = world.try_despawn(child);
    }
    if let Ok(mut found) = world.get_entity_mut(entity)
        && !children.is_empty()
    {
        // The bundle's list of children has replaced the entity's own.
        found.add_children(&children);
    }
}

fn restore_birth(world: &mut World, entity: Entity) {
    let mut queue = CommandQueue::default();
    let birth = Running::<Client>::with(world, |Client { replicas, prediction, .. }, world| {
        let birth = prediction.entities.get(&entity)?.birth.as_ref()?;
        birth.synced.restore(world, replicas, entity, &mut queue);
        Some(birth.local.clone())
    });
    queue.apply(world);
    if let Some(local) = birth.flatten() {
        world.resource::<RollBacks>().clone().restore(world, Some(entity), &local);
    }
}

/// An entity that has the key of a spawn already.
enum Earlier {
    Unborn(Entity),
    /// The server has spawned it sooner than this machine.
    Confirmed,
}

impl Client {
    /// Finds the entity that an earlier run has spawned with this key. One of another kind is despawned.
    fn take_up(&mut self, spawn: Spawn, queue: &mut CommandQueue) -> Option<Earlier> {
        let mut entities = self.prediction.entities.iter_mut();
        let (&entity, predicted) = entities.find(|(_, predicted)| {
            predicted.spawn.is_some_and(|earlier| earlier.key == spawn.key)
        })?;
        if predicted.server.is_some() {
            return Some(Earlier::Confirmed);
        }
        let is_replica = self.replicas.ids.server_id(entity).is_some();
        if is_replica || predicted.spawn.is_some_and(|earlier| earlier.bundle == spawn.bundle) {
            predicted.spawn = Some(spawn);
            predicted.set_life(entity, Life::Alive, queue);
            return Some(Earlier::Unborn(entity));
        }
        self.prediction.entities.remove(&entity);
        self.replicas.predicted.forget(entity);
        queue.push(move |world: &mut World| _ = world.try_despawn(entity));
        None
    }
}

/// Disables the entity until the server has spoken.
pub(crate) fn despawn(world: &mut World, entity: Entity) {
    let mut queue = CommandQueue::default();
    if may_act(world, entity, "despawn_predicted")
        && let Some(client) = Running::<Client>::get_mut(world)
        && let Some(predicted) = client.prediction.entities.get_mut(&entity)
        && predicted.life == Life::Alive
    {
        predicted.set_life(entity, Life::Despawned, &mut queue);
    }
    queue.apply(world);
}

/// Inserts the bundle as a teleport that the server is to make in this step too.
pub(in crate::client) fn teleport(world: &mut World, entity: Entity, bundle: impl Bundle) {
    if !may_act(world, entity, "teleport") {
        return;
    }
    let is_replay = world.resource::<Step>().is_replay();
    if let Some(Client { replicas, schema, .. }) = Running::get_mut(world).filter(|_| !is_replay) {
        for (table, _) in schema.predicted() {
            replicas.smoothing.drop_fade(ComponentKey { entity, table });
        }
    }
    spawning::count_jump(world, entity);
    transform::note_jump(world, entity);
    if let Ok(mut entity) = world.get_entity_mut(entity) {
        entity.insert(bundle);
    }
}
