//! Ray and shape casts against what one player saw.

use bevy::{ecs::system::SystemParam, prelude::*};
use netsync::prelude::*;

use super::{
    Direction, Orientation,
    avian::{
        math::Vector,
        parry::query::{ShapeCastOptions, cast_shapes},
        prelude::*,
    },
    orientation, parry_pose,
    roles::Machine,
    to_avian,
};

/// A system parameter for `Simulate` that casts rays and shapes into the world as one player saw it.
///
/// It is to avian's `SpatialQuery` what [`Rewind`] is to a query. The colliders of a [`Rewindable`]
/// entity and of its descendants are where the viewer's owner saw them, and are missed if it didn't see
/// them. All other colliders are where they are now, and so are those that this player predicts. The
/// viewer's own colliders are never hit.
#[derive(SystemParam)]
pub struct RewindQuery<'w, 's> {
    present: SpatialQuery<'w, 's>,
    rewind: Rewind<'w, 's, GlobalTransform>,
    targets: Query<
        'w,
        's,
        Has<Predicted>,
        (With<Rewindable>, With<SyncTransform>, Without<PredictedByAll>),
    >,
    colliders:
        Query<'w, 's, (&'static Collider, &'static CollisionLayers), Without<ColliderDisabled>>,
    places: Query<'w, 's, &'static GlobalTransform>,
    parents: Query<'w, 's, &'static ChildOf>,
    children: Query<'w, 's, &'static Children>,
    owners: Query<'w, 's, &'static Owner>,
    machine: Machine<'w>,
}

/// A collider where a viewer saw it.
struct Seen<'a> {
    entity: Entity,
    collider: &'a Collider,
    position: Vector,
    rotation: Rotation,
}

impl RewindQuery<'_, '_> {
    /// The nearest hit of a ray. The arguments after `viewer` are those of `SpatialQuery::cast_ray`.
    pub fn cast_ray(
        &self,
        viewer: Entity,
        origin: Vector,
        direction: Direction,
        max_distance: f32,
        solid: bool,
        filter: &SpatialQueryFilter,
    ) -> Option<RayHitData> {
        let is_present = |collider| self.is_present(viewer, collider);
        let present = self.present.cast_ray_predicate(
            origin,
            direction,
            max_distance,
            solid,
            filter,
            &is_present,
        );
        let past = self.seen(viewer, filter).filter_map(
            |Seen { entity, collider, position, rotation }| {
                let (distance, normal) = collider.cast_ray(
                    position,
                    rotation,
                    origin,
                    *direction,
                    max_distance,
                    solid,
                )?;
                Some(RayHitData { entity, distance, normal })
            },
        );
        past.chain(present).min_by(|a, b| a.distance.total_cmp(&b.distance))
    }

    /// The nearest hit of a moving shape. The arguments after `viewer` are those of `SpatialQuery::cast_shape`.
    #[expect(clippy::too_many_arguments, reason = "they are avian's")]
    pub fn cast_shape(
        &self,
        viewer: Entity,
        shape: &Collider,
        origin: Vector,
        rotation: Orientation,
        direction: Direction,
        config: &ShapeCastConfig,
        filter: &SpatialQueryFilter,
    ) -> Option<ShapeHitData> {
        let is_present = |collider| self.is_present(viewer, collider);
        let present = self.present.cast_shape_predicate(
            shape,
            origin,
            rotation,
            direction,
            config,
            filter,
            &is_present,
        );
        let options = ShapeCastOptions {
            max_time_of_impact: config.max_distance,
            target_distance: config.target_distance,
            stop_at_penetration: !config.ignore_origin_penetration,
            compute_impact_geometry_on_penetration: config.compute_contact_on_penetration,
        };
        let start = parry_pose(origin, rotation);
        let past = self.seen(viewer, filter).filter_map(|seen| {
            let place = parry_pose(seen.position, orientation(seen.rotation));
            let (still, moving) = (&**seen.collider.shape_scaled(), &**shape.shape_scaled());
            let hit = cast_shapes(&place, Vector::ZERO, still, &start, *direction, moving, options)
                .ok()??;
            Some(ShapeHitData {
                entity: seen.entity,
                distance: hit.time_of_impact,
                point1: place * hit.witness1,
                point2: start * hit.witness2 + direction * hit.time_of_impact,
                normal1: place.rotation * hit.normal1,
                normal2: start.rotation * hit.normal2,
            })
        });
        past.chain(present).min_by(|a, b| a.distance.total_cmp(&b.distance))
    }

    /// The entity and its ancestors.
    fn lineage(&self, entity: Entity) -> impl Iterator<Item = Entity> {
        std::iter::once(entity).chain(self.parents.iter_ancestors(entity))
    }

    /// The rewindable entity that the collider goes back with.
    fn target_of(&self, collider: Entity) -> Option<Entity> {
        self.lineage(collider).find(|&entity| self.targets.contains(entity))
    }

    fn is_viewers(&self, viewer: Entity, collider: Entity) -> bool {
        self.lineage(collider).any(|entity| entity == viewer)
    }

    /// Whether the viewer's owner has the collider where it is now.
    fn is_present(&self, viewer: Entity, collider: Entity) -> bool {
        let is_predicted_by_viewer = |target| {
            let has_same_owner =
                self.owners.get(target).is_ok_and(|owner| self.owners.get(viewer) == Ok(owner));
            self.targets.get(target) == Ok(true) && (self.machine.is_remote() || has_same_owner)
        };
        !self.is_viewers(viewer, collider)
            && self.target_of(collider).is_none_or(is_predicted_by_viewer)
    }

    fn seen(&self, viewer: Entity, filter: &SpatialQueryFilter) -> impl Iterator<Item = Seen<'_>> {
        self.rewind.seen_by(viewer).flat_map(move |(target, then)| {
            let family = std::iter::once(target).chain(self.children.iter_descendants(target));
            family.filter_map(move |entity| {
                let (collider, &layers) = self.colliders.get(entity).ok()?;
                if !filter.test(entity, layers)
                    || self.target_of(entity) != Some(target)
                    || self.is_viewers(viewer, entity)
                {
                    return None;
                }
                let place = if entity == target {
                    then
                } else {
                    let [of_collider, of_target] = self.places.get_many([entity, target]).ok()?;
                    then * of_collider.reparented_to(of_target)
                };
                let Transform { translation, rotation, .. } = place.compute_transform();
                Some(Seen {
                    entity,
                    collider,
                    position: to_avian(translation),
                    rotation: rotation.into(),
                })
            })
        })
    }
}
