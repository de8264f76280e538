//! Bends the way between two samples of a pose by the velocities at both ends.

use std::{f32::consts::PI, sync::Arc};

use bevy_ecs::prelude::*;
use bevy_math::{Quat, Vec3};

use super::{Smoothing, playback::SampleValues, time::FloatMillis};
use crate::{
    base::interpolate::Interpolate,
    client::replicas::ComponentKey,
    schema::access::{Boxed, typed},
    world::{
        simulation::pasts::Rewindable,
        transform::{basis::Basis, pose::Pose, synced_velocity::Velocities},
    },
};

impl Smoothing {
    /// The values of a component at `time` in place of its `straight` ones.
    pub(super) fn curved(
        &self,
        world: &World,
        component: ComponentKey,
        time: FloatMillis,
        straight: SampleValues,
    ) -> SampleValues {
        if !self.has_velocities || component.table != self.pose_table {
            return straight;
        }
        match self.curved_pose(world, component.entity, time, typed(&*straight[0])) {
            Some(pose) => Arc::new([Box::new(pose) as Boxed]),
            None => straight,
        }
    }

    fn curved_pose(
        &self,
        world: &World,
        entity: Entity,
        time: FloatMillis,
        straight: &Pose,
    ) -> Option<Pose> {
        let velocities = self.playbacks.get(ComponentKey { entity, table: self.velocity_table })?;
        let poses = self.playbacks.get(self.pose_key(entity))?;
        // The server rewinds along straight lines.
        if velocities.source != poses.source || world.get::<Rewindable>(entity).is_some() {
            return None;
        }
        let segment = poses.segment_at(time);
        let t = Some(segment.fraction()).filter(|&t| 0.0 < t && t < 1.0)?;
        let (from, to) =
            (typed::<Pose>(&*segment.from.values[0]), typed::<Pose>(&*segment.to.values[0]));
        if from.basis != Basis::WORLD || to.basis != Basis::WORLD {
            return None;
        }
        let [start, end] = [segment.from.time, segment.to.time].map(|time| {
            let segment = velocities.segment_at(time);
            let (from, to) = (&segment.from.values[0], &segment.to.values[0]);
            typed::<Velocities>(&**from).interpolate(typed(&**to), segment.fraction())
        });
        let seconds = (segment.to.time - segment.from.time).as_secs() as f32 * self.game_speed;

        let way = to.transform.translation - from.transform.translation;
        let mut transform = straight.transform;
        transform.translation += bend(start.linear * seconds - way, way - end.linear * seconds, t);
        let turn = start.angular.midpoint(end.angular) * seconds;
        if let Some(rotation) = spin(from.transform.rotation, to.transform.rotation, turn, t) {
            transform.rotation = rotation;
        }
        transform.is_finite().then_some(Pose { transform, ..*straight })
    }
}

/// How far a curve is from the straight line at `t`. It leaves that line at the slope `out`, and comes back
/// at the slope `back`.
///
/// This is exact for a parabola. Unlike a cubic it stays within both tangents, so a ball that bounces between
/// two samples doesn't swing past them.
fn bend(out: Vec3, back: Vec3, t: f32) -> Vec3 {
    let product = out * back;
    Vec3::select(product.cmpgt(Vec3::ZERO), t * (1.0 - t) * product / back.lerp(out, t), Vec3::ZERO)
}

/// The rotation at `t` of what makes about this `turn`, if that leads nearer to `to` than no turn does.
fn spin(from: Quat, to: Quat, turn: Vec3, t: f32) -> Option<Quat> {
    let expected = Quat::from_scaled_axis(turn) * from;
    if !expected.is_finite() || expected.dot(to).abs() < from.dot(to).abs() && turn.length() < PI {
        return None;
    }
    let missing = (to * expected.conjugate()).normalize();
    Some((Quat::IDENTITY.slerp(missing, t) * Quat::from_scaled_axis(turn * t) * from).normalize())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_throw_is_followed_exactly_and_a_wrong_velocity_not_at_all() {
        // From 0 up to 1 and back, at a speed of 4.
        let height = |t| bend(Vec3::Y * 4.0, Vec3::Y * 4.0, t).y;
        assert_eq!([0.25, 0.5, 0.75].map(height), [0.75, 1.0, 0.75]);
        // A way of 1, with both velocities at zero.
        assert_eq!(bend(Vec3::NEG_X, Vec3::X, 0.3), Vec3::ZERO);
    }

    #[test]
    fn a_spin_goes_the_long_way_round_if_the_velocity_says_so() {
        let turned = Quat::from_rotation_z;
        let halfway = spin(turned(0.0), turned(5.0), Vec3::Z * 4.8, 0.5).unwrap();
        assert!(halfway.dot(turned(2.5)).abs() > 0.9999, "{halfway}");
        assert_eq!(spin(turned(0.0), turned(0.1), Vec3::Z * -1.0, 0.5), None);
    }
}
