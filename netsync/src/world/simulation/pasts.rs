//! The recent past of the entities that `Rewind` looks at.
//!
//! A server keeps the samples that it has published, and mixes them as a client does. A client keeps
//! what it has shown.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_math::Vec3;
use bevy_reflect::{Reflect, std_traits::ReflectDefault};
use bevy_transform::components::Transform;
use netsync_derive::NetSync;
use smallvec::SmallVec;

use crate::{
    base::{index::TableIndex, interpolate::Interpolate},
    schema::{Schema, access::Boxed, component::ComponentType},
    world::transform::{
        basis,
        pose::Pose,
        space::{compose, parent_pose, relative},
    },
};

/// Has the server keep the entity's recent past, for [`Rewind`](crate::Rewind) to look at.
///
/// Insert it on the server. The entity's interpolated fields are then sent in every tick, whatever their
/// interval. It can't go with [`SyncTransform::from_owner`](crate::SyncTransform::from_owner).
#[derive(Component, NetSync, Clone, Copy, Debug, Default, Reflect)]
#[reflect(Component, Debug, Default)]
#[sync(name = "netsync::Rewindable")]
#[type_path = "netsync::prediction"]
pub struct Rewindable;

/// Where an entity with a `SyncTransform` was.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    /// Relative to its parent, and in the world.
    local: Pose,
    world: Pose,
    /// Whether it stood on a platform, which a `Transform` doesn't count from.
    is_rider: bool,
    /// How fast it was carried by a basis that clients show at the present time, as a `Tween` is.
    pub(crate) carried: Vec3,
    /// What it rested on that all players predict, and its place in the space of that.
    pub(crate) carrier: Option<(Entity, Vec3)>,
}

impl Place {
    /// Where a pose of the entity is, as its basis stands now.
    pub(crate) fn of(world: &World, entity: Entity, pose: Pose) -> Option<Self> {
        let origin = basis::mount(world, entity, pose.basis)?.place(world);
        let parent = basis::parent_basis(world, world.get_entity(entity).ok()?);
        let in_world = compose(origin, pose.transform);
        let local = if pose.basis == parent {
            pose.transform
        } else {
            relative(parent_pose(world, entity), in_world)
        };
        Some(Self {
            local: Pose { transform: local, basis: parent, ..pose },
            world: Pose { transform: in_world, basis: basis::Basis::WORLD, ..pose },
            is_rider: pose.basis.is_platform(),
            carried: Vec3::ZERO,
            carrier: None,
        })
    }

    /// How far from here a client has shown it. That client has the present `delay` ahead of the samples,
    /// and predicts the `carriers` to be where they are now.
    pub(crate) fn shift(
        &self,
        delay: Duration,
        carriers: Option<&EntityHashMap<Transform>>,
    ) -> Vec3 {
        let on_carrier = self.carrier.and_then(|(carrier, point)| {
            Some(carriers?.get(&carrier)?.transform_point(point) - self.world.transform.translation)
        });
        on_carrier.unwrap_or(self.carried * delay.as_secs_f32())
    }

    /// Its `Transform`, after such a shift.
    pub(crate) fn local(&self, shift: Vec3) -> Transform {
        shifted(self.local.transform, if self.is_rider { shift } else { Vec3::ZERO })
    }

    /// As [`local`](Self::local), in the world.
    pub(crate) fn world(&self, shift: Vec3) -> Transform {
        shifted(self.world.transform, shift)
    }
}

fn shifted(transform: Transform, shift: Vec3) -> Transform {
    transform.with_translation(transform.translation + shift)
}

/// The interpolated fields of one component at one moment.
#[derive(Clone)]
pub(crate) enum PastValues {
    Fields(Arc<[Boxed]>),
    Place(Box<Place>),
}

impl PastValues {
    /// A pose becomes a place, and all other `values` stay as they are.
    pub(crate) fn new(world: &World, entity: Entity, values: Vec<Boxed>) -> Option<Self> {
        Some(match values.first()?.downcast_ref::<Pose>() {
            Some(&pose) => Self::Place(Box::new(Place::of(world, entity, pose)?)),
            None => Self::Fields(values.into()),
        })
    }

    fn mix(&self, to: &Self, t: f32, ty: &ComponentType) -> Self {
        match (self, to) {
            (Self::Fields(from), Self::Fields(to)) => Self::Fields(ty.mix(from, to, t)),
            (Self::Place(from), Self::Place(to)) => Self::Place(Box::new(Place {
                local: from.local.interpolate(&to.local, t),
                world: from.world.interpolate(&to.world, t),
                carried: from.carried.lerp(to.carried, t),
                carrier: match (from.carrier, to.carrier) {
                    (Some((carrier, start)), Some((next, end))) if next == carrier => {
                        Some((carrier, start.lerp(end, t)))
                    }
                    _ => from.carrier,
                },
                ..**from
            })),
            _ => self.clone(),
        }
    }
}

#[derive(Clone)]
pub(crate) struct PastSample {
    pub(crate) time: Duration,
    /// The count of teleports.
    pub(crate) jumps: u64,
    pub(crate) values: PastValues,
}

/// One component's samples, oldest first.
#[derive(Default)]
pub(crate) struct Past(VecDeque<PastSample>);

impl Past {
    pub(crate) fn newest(&self) -> Option<&PastSample> {
        self.0.back()
    }

    /// Adds a sample in place of any that are not earlier. Those that are no longer needed to tell the
    /// values from `keep_from` on are dropped.
    pub(crate) fn push(&mut self, sample: PastSample, keep_from: Duration) {
        while self.0.pop_back_if(|newest| newest.time >= sample.time).is_some() {}
        self.0.push_back(sample);
        while self.0.get(1).is_some_and(|second| second.time <= keep_from) {
            self.0.pop_front();
        }
    }

    /// The values at `time`, unless it had none yet or has teleported since.
    pub(crate) fn at(&self, time: Duration, ty: &ComponentType) -> Option<PastValues> {
        let next = self.0.partition_point(|sample| sample.time <= time);
        let jumps = self.newest()?.jumps;
        let from = self.0.get(next.checked_sub(1)?).filter(|from| from.jumps == jumps)?;
        Some(match self.0.get(next).filter(|_| from.time < time) {
            Some(to) => {
                let fraction = (time - from.time).div_duration_f32(to.time - from.time);
                from.values.mix(&to.values, fraction, ty)
            }
            None => from.values.clone(),
        })
    }
}

/// The past of each interpolated component of each [`Rewindable`] entity.
#[derive(Default)]
pub(crate) struct Pasts(EntityHashMap<SmallVec<[(TableIndex, Past); 1]>>);

impl Pasts {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn get(&self, entity: Entity, table: TableIndex) -> Option<&Past> {
        self.0.get(&entity)?.iter().find(|(other, _)| *other == table).map(|(_, past)| past)
    }

    pub(crate) fn get_or_start(&mut self, entity: Entity, table: TableIndex) -> &mut Past {
        let pasts = self.0.entry(entity).or_default();
        let at = pasts.iter().position(|(other, _)| *other == table).unwrap_or_else(|| {
            pasts.push((table, Past::default()));
            pasts.len() - 1
        });
        &mut pasts[at].1
    }

    /// Drops the pasts of the components that are gone, or whose entity is not rewindable any more.
    pub(crate) fn drop_gone(&mut self, world: &World, schema: &Schema) {
        self.0.retain(|&entity, pasts| {
            let Ok(found) = world.get_entity(entity) else { return false };
            pasts.retain(|(table, _)| found.contains_id(schema.components[*table].id));
            found.contains::<Rewindable>()
        });
    }

    /// Adds the values that the entity has in the world as those of `time`.
    pub(crate) fn push_live(
        &mut self,
        world: &World,
        schema: &Schema,
        entity: Entity,
        (time, keep_from): (Duration, Duration),
    ) {
        for (table, ty) in schema.components.iter_enumerated() {
            if !ty.roles.interpolated.is_empty()
                && let Some(values) = ty.read_interpolated(world, entity)
                && let Some(values) = PastValues::new(world, entity, values)
            {
                self.get_or_start(entity, table)
                    .push(PastSample { time, jumps: 0, values }, keep_from);
            }
        }
    }
}
