//! Has the player predict exactly the entities that the latest confirmation names.

use bevy_ecs::{entity::EntityHashMap, prelude::*, world::CommandQueue};
use smallvec::SmallVec;

use super::{Life, PredictedEntity, Prediction, history::Confirmed, inputs::InputLog};
use crate::{
    base::{
        filters::including_disabled,
        index::InputIndex,
        malformed::Malformed,
        markers::{InScope, PredictedAsViewer},
        running::Running,
        session::Current,
    },
    client::{
        Client,
        decode::apply,
        replicas::{ComponentKey, Presence, disabling, queue_on_entity, queue_removal},
    },
    schema::{Schema, access::typed},
    wire::confirmation::Handle,
    world::{
        level::LevelKey,
        simulation::{Predicted, spawning::Tally},
        transform::{self, velocity},
    },
};

/// Brings the predicted entities in line with what has arrived in this frame.
pub(in crate::client) fn follow(world: &mut World, current: Current) -> Result<(), Malformed> {
    let Some(client) = Running::<Client>::get(world).filter(|_| current.holds(world)) else {
        return Ok(());
    };
    if client.replicas.on_host {
        return Ok(());
    }
    let veiled = client.veiled_grants();
    if !veiled.is_empty() {
        apply::step(world, current, |decoder| {
            for server in veiled {
                decoder.unveil_for_prediction(server);
            }
            Ok(())
        })?;
    }
    let mut queue = CommandQueue::default();
    let released = Running::<Client>::with(world, |client, world| {
        client.drop_departed(world, &mut queue);
        let released = client.match_grants(world, &mut queue)?;
        client.strip_strays(world, &mut queue);
        Ok::<_, Malformed>((released, std::mem::take(&mut client.prediction.disowned)))
    });
    queue.apply(world);
    match released.transpose()? {
        Some((released, disowned)) if !(released.is_empty() && disowned.is_empty()) => {
            apply::step(world, current, |decoder| {
                for entity in disowned {
                    decoder.stop_predicting_private_fields(entity);
                }
                for entity in released {
                    decoder.stop_predicting(entity);
                }
                Ok(())
            })
        }
        _ => Ok(()),
    }
}

impl Client {
    /// The server's ids of the granted entities that still wait for their interpolated time.
    fn veiled_grants(&self) -> Vec<Entity> {
        let ids = &self.replicas.ids;
        let granted = self.prediction.confirmations.grants.values().map(|grant| grant.head.entity);
        granted
            .filter(|&server| {
                ids.local(server).is_some_and(|local| ids.presence(local) == Presence::Veiled)
            })
            .collect()
    }

    /// Forgets the entities that have left the world or the player's scope, and despawns the predicted
    /// spawns that no frame can bring any more.
    pub(super) fn drop_departed(&mut self, world: &World, queue: &mut CommandQueue) {
        let Self { prediction, replicas, frame, .. } = self;
        prediction.entities.retain(|&entity, predicted| {
            let key = predicted.spawn.map(|spawn| spawn.key);
            let is_unadopted = key.is_some_and(|key| {
                replicas.predicted.unadopted.get(&key).is_some_and(|spawn| spawn.entity == entity)
            });
            let stays = match predicted.life {
                _ if world.get_entity(entity).is_err() => false,
                Life::Gone(awaited) if is_unadopted => frame.tick < awaited,
                _ => is_unadopted || replicas.ids.presence(entity) == Presence::InScope,
            };
            if stays {
                // A frame has brought the spawn to stay, and no grant has. So the lanes are to have it.
                if matches!(predicted.life, Life::Gone(awaited) if frame.tick >= awaited)
                    && predicted.server.is_none()
                    && replicas.is_staying(entity)
                {
                    predicted.server = replicas.ids.server_id(entity);
                    prediction.confirmations.is_unmatched |=
                        prediction.confirmations.head.is_some();
                }
                return true;
            }
            replicas.predicted.forget(entity);
            if let Some(key) = key.filter(|_| is_unadopted) {
                replicas.predicted.unadopted.remove(&key);
                queue_on_entity(queue, entity, |entity| entity.despawn());
            } else {
                queue_stripping(&replicas.schema, entity, queue);
            }
            false
        });
    }

    /// Finds the local entity of each grant, and decodes its state. Returns the replicas that have lost
    /// their grant.
    fn match_grants(
        &mut self,
        world: &mut World,
        queue: &mut CommandQueue,
    ) -> Result<Vec<Entity>, Malformed> {
        let confirmations = &mut self.prediction.confirmations;
        confirmations.is_unmatched |=
            self.replicas.predicted.is_out_of_step && confirmations.head.is_some();
        let confirmations = &self.prediction.confirmations;
        let grants = confirmations.grants.iter();
        // A grant may have come before its entity.
        if !confirmations.is_unmatched
            && grants.len()
                == self
                    .prediction
                    .entities
                    .values()
                    .filter(|entity| entity.handle.is_some())
                    .count()
        {
            return Ok(Vec::new());
        }
        let mut matches = EntityHashMap::default();
        for (&handle, grant) in grants {
            let spawn = || {
                self.replicas
                    .predicted
                    .unadopted
                    .get(&grant.head.counts.key)
                    .map(|spawn| spawn.entity)
            };
            let local = self.replicas.ids.in_scope(grant.head.entity).or_else(spawn);
            if let Some(local) = local.filter(|&local| world.get_entity(local).is_ok()) {
                matches.insert(grant.head.entity, (handle, local));
            }
        }
        let is_new = |&(handle, local): &(Handle, Entity)| {
            self.prediction.entities.get(&local).is_none_or(|known| known.handle != Some(handle))
        };
        if !confirmations.is_unmatched && !matches.values().any(is_new) {
            return Ok(Vec::new());
        }
        self.prediction.confirmations.is_unmatched = false;
        self.prediction.confirmations.is_unchecked = true;
        for entity in self.prediction.entities.values_mut() {
            entity.confirmed = None;
        }
        for &(handle, local) in matches.values() {
            self.keep_grant(world, handle, local, queue);
            let ids = &self.replicas.ids;
            let map = &mut |server| {
                let local =
                    matches.get(&server).map(|&(_, local)| local).or_else(|| ids.local(server));
                Some(local.unwrap_or(Entity::PLACEHOLDER))
            };
            let Prediction { confirmations, entities, .. } = &mut self.prediction;
            let Some(entity) = entities.get_mut(&local) else { continue };
            let grant = &confirmations.grants[&handle];
            let mut values = grant.values();
            let mut confirmed = Confirmed::decode(&grant.head, &mut values, &self.schema, map)?;
            let pose = confirmed.values(self.replicas.smoothing.pose_table);
            velocity::note_confirmed(world, local, pose.map(|values| typed(&*values[0])));
            let own = entity.history.get(&confirmations.step).map(|state| &state.synced);
            confirmed.follow_lanes(world, &self.replicas, local, own);
            entity.confirmed = Some(confirmed);
            if !grant.head.is_owner {
                confirmations.has_new_inputs |=
                    entity.take_others_inputs(&grant.head, &mut values, &self.schema, map)?;
            }
        }
        Ok(self.release_unmatched(world, queue))
    }

    /// Starts to predict the entity under this handle, unless the player does so already.
    fn keep_grant(
        &mut self,
        world: &mut World,
        handle: Handle,
        local: Entity,
        queue: &mut CommandQueue,
    ) {
        let head = &self.prediction.confirmations.grants[&handle].head;
        let is_known = self.prediction.entities.contains_key(&local);
        let entity = self.prediction.entities.entry(local).or_insert_with(|| {
            self.replicas.start_predicting(local);
            for (table, ty) in self.schema.predicted() {
                if ty.predicted_on(world, local).meets(ty.roles.interpolated) {
                    self.replicas.smoothing.stop(ComponentKey { entity: local, table });
                }
            }
            PredictedEntity::new(None)
        });
        let input_changes = std::mem::replace(&mut entity.input_changes, head.input_changes);
        let was_owner = std::mem::replace(&mut entity.is_owner, head.is_owner);
        let has_same_inputs = if head.is_owner {
            was_owner && input_changes == head.input_changes
        } else {
            !was_owner && entity.others_inputs.iter().map(|(input, _)| input).eq(&head.inputs)
        };
        if entity.handle.replace(handle) != Some(handle) {
            (entity.server, entity.has_ended, entity.late_inputs) =
                (Some(head.entity), false, head.late_inputs);
        } else if has_same_inputs {
            return;
        }
        if head.is_owner {
            entity.others_inputs.clear();
            queue_on_entity(queue, local, |mut entity| _ = entity.remove::<PredictedAsViewer>());
        } else {
            queue_on_entity(queue, local, |mut entity| _ = entity.insert_if_new(PredictedAsViewer));
        }
        if was_owner && !head.is_owner && is_known {
            self.prediction.disowned.push(local);
        }
        let next_step = self.prediction.last_step.max(self.prediction.confirmations.step) + 1;
        entity.inputs.retain(|log| head.is_owner && head.inputs.contains(&log.input));
        for (input, ty) in self.schema.inputs.iter_enumerated() {
            if !head.inputs.contains(&input) {
                queue_removal(queue, local, ty.id);
            } else if let Some(log) = entity.inputs.iter_mut().find(|log| log.input == input) {
                // The server may have begun it anew.
                log.changed_at = next_step;
            } else {
                if head.is_owner {
                    entity.inputs.push(InputLog::new(input, ty, next_step));
                }
                if !was_owner {
                    // It may still have the last owner's values.
                    ty.held.write(world, local, &ty.held.defaults);
                }
                let insert = ty.insert.clone();
                queue_on_entity(queue, local, move |mut entity| insert(&mut entity));
            }
        }
        queue_on_entity(queue, local, |mut entity| {
            entity.insert_if_new(Predicted);
        });
    }

    /// Stops predicting the entities that have lost their grant and were not despawned.
    fn release_unmatched(&mut self, world: &mut World, queue: &mut CommandQueue) -> Vec<Entity> {
        let despawned = std::mem::take(&mut self.prediction.confirmations.despawned);
        let mut released = Vec::new();
        self.prediction.entities.retain(|&local, entity| {
            let Some(server) = entity.server.filter(|_| entity.confirmed.is_none()) else {
                return true;
            };
            entity.handle = None;
            entity.has_ended |= despawned.contains(&server);
            if entity.has_ended {
                return true;
            }
            if self.replicas.ids.server_id(local).is_some() {
                if entity.life != Life::Alive {
                    queue.push(move |world: &mut World| disabling::enable(world, local));
                }
                transform::note_jump(world, local);
                queue_stripping(&self.schema, local, queue);
                released.push(local);
            } else {
                self.replicas.predicted.forget(local);
                self.replicas.predicted.unadopted.retain(|_, spawn| spawn.entity != local);
                queue_on_entity(queue, local, |entity| entity.despawn());
            }
            false
        });
        released
    }

    /// Takes inputs and `Predicted` off the replicas that have them only because a component requires them,
    /// or because the game has loaded them so.
    fn strip_strays(&mut self, world: &World, queue: &mut CommandQueue) {
        let Strays { marked, of_level } = &mut self.prediction.strays;
        for entity in marked.iter(world).filter(|&entity| !self.replicas.predicted.contains(entity))
        {
            if world.get::<LevelKey>(entity).is_some() {
                let inputs =
                    self.schema.inputs.iter_enumerated().filter(|(_, ty)| ty.is_on(world, entity));
                of_level.retain(|&object, _| world.get_entity(object).is_ok());
                of_level.insert(entity, inputs.map(|(input, _)| input).collect());
            }
            queue_stripping(&self.schema, entity, queue);
        }
    }
}

/// Queues the removal of all that only a predicted entity may have.
fn queue_stripping(schema: &Schema, entity: Entity, queue: &mut CommandQueue) {
    for ty in schema.inputs.iter() {
        queue_removal(queue, entity, ty.id);
    }
    queue_on_entity(queue, entity, |mut entity| {
        entity.remove::<(Predicted, PredictedAsViewer, Tally)>();
    });
    queue.push(move |world: &mut World| velocity::note_confirmed(world, entity, None));
}

/// The replicas that look predicted and are not.
pub(super) struct Strays {
    marked: QueryState<Entity, (With<Predicted>, With<InScope>)>,
    /// The inputs that have been taken from each level object.
    of_level: EntityHashMap<SmallVec<[InputIndex; 2]>>,
}

impl Strays {
    pub(super) fn new(world: &mut World) -> Self {
        Self {
            marked: including_disabled(world, World::query_filtered),
            of_level: EntityHashMap::default(),
        }
    }

    /// Makes the level objects as they were loaded, since this machine may serve them next.
    pub(super) fn give_back(self, world: &mut World, schema: &Schema) {
        for (object, inputs) in self.of_level {
            for input in inputs {
                if let Ok(mut object) = world.get_entity_mut(object) {
                    (schema.inputs[input].insert)(&mut object);
                }
            }
            if let Ok(mut object) = world.get_entity_mut(object) {
                object.insert_if_new(Predicted);
            }
        }
    }
}
