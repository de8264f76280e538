//! Where platforms and parents have been lately.
//!
//! An owner sees them in the past. When its entity goes from one basis to another, the server thus
//! measures the way between the trails that the two places have left.

use std::{collections::VecDeque, time::Duration};

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_math::Vec3;
use bevy_transform::components::Transform;

use crate::world::transform::{basis::Mount, space::world_pose};

/// How far in the past an owner may see a basis.
const LENGTH: Duration = Duration::from_secs(2);
const SPACING: Duration = Duration::from_millis(100);

struct Mark {
    time: Duration,
    place: Transform,
}

/// Each entity's marks, oldest first.
#[derive(Default)]
pub(crate) struct Trails(EntityHashMap<VecDeque<Mark>>);

impl Trails {
    /// Adds to the entity's trail, if a mark is due.
    pub(super) fn note(&mut self, world: &World, entity: Entity, now: Duration) {
        let last = self.0.get(&entity).and_then(VecDeque::back);
        if last.is_none_or(|last| now - last.time >= SPACING)
            && let Some(place) = world_pose(world, entity)
        {
            self.0.entry(entity).or_default().push_back(Mark { time: now, place });
        }
    }

    /// Drops the trail of an entity that teleports, as it never was on the way.
    pub(crate) fn forget(&mut self, entity: Entity) {
        self.0.remove(&entity);
    }

    pub(super) fn drop_old(&mut self, now: Duration) {
        self.0.retain(|_, marks| {
            while marks.pop_front_if(|mark| now - mark.time > LENGTH).is_some() {}
            !marks.is_empty()
        });
    }

    /// Where a point of a basis has been in the world, up to the present.
    pub(super) fn of(&self, world: &World, mount: Mount, point: Vec3, now: Duration) -> Vec<Vec3> {
        let present = mount.place(world).transform_point(point);
        let Some(marks) = mount.entity.and_then(|entity| self.0.get(&entity)) else {
            return vec![present];
        };
        let at = |mark: &Mark| mount.place_by(|_| Some(mark.place)).transform_point(point);
        let mut points = Vec::new();
        // A trail that was begun only lately is taken to have come in a straight line.
        if let Some(oldest) = marks.front().filter(|oldest| oldest.time < now) {
            points.push(present.lerp(at(oldest), LENGTH.div_duration_f32(now - oldest.time)));
        }
        points.extend(marks.iter().map(at));
        points.push(present);
        points
    }
}

/// The shortest way from a point of one trail to the other trail, or the other way round.
pub(super) fn shortest_way(from: &[Vec3], to: &[Vec3]) -> Vec3 {
    let onwards = from.iter().flat_map(|&point| ways_to_trail(point, to));
    let backwards = to.iter().flat_map(|&point| ways_to_trail(point, from)).map(|way| -way);
    let ways = onwards.chain(backwards);
    ways.min_by(|a, b| a.length_squared().total_cmp(&b.length_squared())).unwrap_or(Vec3::NAN)
}

/// The shortest way from the point to each stretch of the trail.
fn ways_to_trail(point: Vec3, trail: &[Vec3]) -> impl Iterator<Item = Vec3> {
    let ends = trail.iter().skip(1).chain(trail.last());
    trail.iter().zip(ends).map(move |(&start, &end)| {
        let along = (point - start).dot(end - start) / (end - start).length_squared();
        let along = if along.is_finite() { along.clamp(0.0, 1.0) } else { 0.0 };
        start.lerp(end, along) - point
    })
}

#[cfg(test)]
mod tests {
    use bevy_math::vec3;

    use super::*;

    #[test]
    fn the_shortest_way_ends_anywhere_on_a_trail() {
        let trail = [Vec3::ZERO, vec3(0.0, 4.0, 0.0), vec3(0.0, 8.0, 0.0)];
        let beside = [vec3(1.0, 5.0, 0.0)];
        assert_eq!(shortest_way(&beside, &trail), Vec3::NEG_X);
        assert_eq!(shortest_way(&trail, &beside), Vec3::X);
        assert_eq!(shortest_way(&[vec3(0.0, 10.0, 0.0)], &trail), 2.0 * Vec3::NEG_Y);
        assert_eq!(shortest_way(&beside, &[Vec3::ZERO]), -beside[0]);
    }
}
