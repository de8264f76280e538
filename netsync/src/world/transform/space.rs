//! The arithmetic of transforms that count from one another.
//!
//! It works on translation, rotation and scale apart. Unlike a detour through a matrix, that leaves
//! a flipped or a scaled entity with the numbers that its game gave it.

use bevy_ecs::prelude::*;
use bevy_transform::components::Transform;

/// Where `inner` is, if it counts from `outer`.
pub(crate) fn compose(outer: Transform, inner: Transform) -> Transform {
    if outer == Transform::IDENTITY {
        return inner;
    }
    let composed = outer * inner;
    composed.with_rotation(composed.rotation.normalize())
}

/// What `pose` is if it has to count from `origin`. This undoes [`compose`].
pub(crate) fn relative(origin: Transform, pose: Transform) -> Transform {
    if origin == Transform::IDENTITY {
        return pose;
    }
    let back = origin.rotation.conjugate();
    Transform {
        translation: back * (pose.translation - origin.translation) / origin.scale,
        rotation: (back * pose.rotation).normalize(),
        scale: pose.scale / origin.scale,
    }
}

pub(crate) fn parent_of(world: &World, entity: Entity) -> Option<Entity> {
    world.get(entity).map(ChildOf::parent)
}

/// Where the entity is in the world. Unlike its `GlobalTransform`, this is never a frame old.
pub(crate) fn world_pose(world: &World, entity: Entity) -> Option<Transform> {
    let mut pose = *world.get::<Transform>(entity)?;
    let ancestors =
        std::iter::successors(parent_of(world, entity), |&child| parent_of(world, child));
    // The limit ends the walk even if the ancestors form a ring.
    for ancestor in ancestors.take(world.entities().len() as usize) {
        // Bevy doesn't propagate through an entity that has no `Transform`.
        let Some(&outer) = world.get::<Transform>(ancestor) else { break };
        pose = compose(outer, pose);
    }
    Some(pose)
}

/// The place in the world from which the entity's `Transform` counts.
pub(crate) fn parent_pose(world: &World, entity: Entity) -> Transform {
    parent_of(world, entity).and_then(|parent| world_pose(world, parent)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use bevy_math::{Quat, vec3};

    use super::*;

    #[test]
    fn relative_undoes_compose_and_keeps_a_flip_on_its_axis() {
        let outer = Transform::from_xyz(1.0, 2.0, 3.0)
            .with_rotation(Quat::from_rotation_y(0.7))
            .with_scale(vec3(2.0, 0.5, 4.0));
        let inner = Transform::from_xyz(-4.0, 0.0, 9.0)
            .with_rotation(Quat::from_rotation_x(2.0))
            .with_scale(vec3(1.0, -1.0, 1.0));
        let back = relative(outer, compose(outer, inner));
        assert!(back.translation.abs_diff_eq(inner.translation, 1e-5), "{back:?}");
        assert!(back.rotation.abs_diff_eq(inner.rotation, 1e-6), "{back:?}");
        assert_eq!(back.scale, inner.scale);
    }
}
