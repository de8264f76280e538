//! Shows an entity on its way from one basis to another.
//!
//! Two samples in different bases are joined in the world, by where each basis was at its sample's
//! time. The entity may also have to run slower or faster until it is in step with its new leader.
//! For as long as either lasts it is *in transit*: its place is worked out wholly for its own time,
//! and not from where its basis is shown.
//!
//! A basis without samples, such as a lift that a `Tween` moves, is shown at the present time. The
//! distance that it has gained on the entity that way is spread over [`FADE_TIME`].

use std::cell::Cell;

use bevy_ecs::prelude::*;
use bevy_math::Vec3;
use bevy_transform::components::Transform;

use super::{
    Smoothing,
    fade::FADE_TIME,
    playback::{Keyframe, Playback},
    time::FloatMillis,
    timeline::{DELAY_PER_INTERVAL, Sampler},
};
use crate::{
    base::{interpolate::Interpolate, time::Millis},
    client::replicas::riders::ClientMachine,
    schema::access::typed,
    world::transform::{
        SyncTransform,
        basis::{self, Basis},
        placing::{self, MAX_CHAIN},
        pose::Pose,
        riding::{self, Machine},
        space::{compose, parent_of, relative},
    },
};

/// A drift is not measured over less time than this, which would make much of any rounding.
const SHORTEST_MEASUREMENT: FloatMillis = FloatMillis(30.0);

/// The state of an entity whose samples have changed their basis lately.
#[derive(Default)]
pub(super) struct Transit {
    /// Whether its place was last worked out for its own time.
    is_exact: bool,
    crossings: Vec<Crossing>,
    /// What is added to its place in the world, and the time in which that is to reach zero.
    offset: Vec3,
    time_left: FloatMillis,
}

/// The stretch between two samples in different bases, from when it is known until it has been shown.
struct Crossing {
    ends_at: FloatMillis,
    /// The way from the first sample to the second as it was first seen, and the time of that.
    first_way: Vec3,
    first_seen_at: FloatMillis,
    /// The part of that way which is due to a basis that is shown at the present time.
    drift: Vec3,
}

impl Transit {
    fn add_offset(&mut self, offset: Vec3) {
        // An offset that is not finite would never fade.
        if (self.offset + offset).is_finite() {
            self.offset += offset;
            self.time_left = FADE_TIME;
        }
    }

    fn fade(&mut self, elapsed: FloatMillis) {
        let time_left = (self.time_left - elapsed).max(FloatMillis::ZERO);
        self.offset *=
            if time_left.0 > 0.0 { (time_left.0 / self.time_left.0) as f32 } else { 0.0 };
        self.time_left = time_left;
    }

    /// Follows the crossings that are yet to end, and returns how much of their drift has been shown
    /// by `time`.
    fn follow_crossings(
        &mut self,
        bridges: &[Bridge],
        time: FloatMillis,
        now: FloatMillis,
    ) -> Vec3 {
        let is_past = |crossing: &mut Crossing| {
            bridges.iter().all(|bridge| bridge.ends_at != crossing.ends_at)
        };
        let past = self.crossings.extract_if(.., is_past).map(|crossing| crossing.drift);
        if let Some(drift) = past.reduce(|sum, drift| sum + drift) {
            self.add_offset(-drift);
        }
        bridges.iter().map(|bridge| self.follow_crossing(bridge, time, now)).sum()
    }

    fn follow_crossing(&mut self, bridge: &Bridge, time: FloatMillis, now: FloatMillis) -> Vec3 {
        let &Bridge { starts_at, ends_at, way, lead } = bridge;
        let known = self.crossings.iter_mut().find(|crossing| crossing.ends_at == ends_at);
        let Some(crossing) = known else {
            let drift = Vec3::ZERO;
            self.crossings.push(Crossing { ends_at, first_way: way, first_seen_at: now, drift });
            return drift;
        };
        // Each end is placed for a fixed time, so it moves only if its basis is shown at the present.
        let measured_for = (now - crossing.first_seen_at).max(SHORTEST_MEASUREMENT);
        let drift = (way - crossing.first_way) * (lead.0 / measured_for.0) as f32;
        crossing.drift = drift.clamp_length_max(way.length());
        crossing.drift * time.fraction_between(starts_at, ends_at).max(0.0) as f32
    }
}

/// Two neighbouring samples in different bases, with no teleport between them.
struct Bridge {
    starts_at: FloatMillis,
    ends_at: FloatMillis,
    /// The way in the world from the first to the second.
    way: Vec3,
    /// How far a basis that is shown at the present time is ahead of where the samples had it.
    lead: FloatMillis,
}

fn pose_of(keyframe: &Keyframe) -> &Pose {
    typed(&*keyframe.values[0])
}

/// Tells where entities were at a time of one playback.
struct Past<'a> {
    smoothing: &'a Smoothing,
    world: &'a World,
    machine: &'a ClientMachine<'a>,
    sampler: Sampler,
    /// How many more entities may be looked at, since a server could send a ring of them.
    budget: Cell<usize>,
}

impl Past<'_> {
    fn place(&self, entity: Entity, time: FloatMillis) -> Option<Transform> {
        self.budget.set(self.budget.get().checked_sub(1)?);
        let transform = *self.world.get::<Transform>(entity)?;
        // An owner has moved its entity by where it saw the others, and not by where they were.
        let is_on_same_clock = |playback: &&Playback| {
            self.sampler == Sampler::Server || playback.source.sampler == self.sampler
        };
        let playback = self.smoothing.playbacks.get(self.smoothing.pose_key(entity));
        let Some(playback) = playback.filter(is_on_same_clock) else {
            let parent = parent_of(self.world, entity).and_then(|parent| self.place(parent, time));
            return Some(compose(parent.unwrap_or_default(), transform));
        };

        let segment = playback.segment_at(time);
        let (from, to) = (pose_of(segment.from), pose_of(segment.to));
        let fraction = segment.fraction();
        if from.basis == to.basis || fraction >= 1.0 {
            return Some(self.in_world(entity, &from.interpolate(to, fraction), time)?.transform);
        }
        let from = self.in_world(entity, from, segment.from.time)?;
        let to = self.in_world(entity, to, segment.to.time)?;
        Some(from.interpolate(&to, fraction).transform)
    }

    fn in_world(&self, entity: Entity, pose: &Pose, time: FloatMillis) -> Option<Pose> {
        let mount = basis::mount(self.world, entity, pose.basis)?;
        let transform = compose(mount.place_by(|base| self.place(base, time)), pose.transform);
        Some(Pose { transform, basis: Basis::WORLD, ..*pose })
    }

    /// The changes of basis after `time`, up to the first that is a teleport.
    fn bridges(&self, entity: Entity, playback: &Playback, time: FloatMillis) -> Vec<Bridge> {
        let keyframes = playback.keyframes_from(time);
        let pairs = keyframes.clone().zip(keyframes.skip(1));
        pairs
            .filter(|((from, _), (to, _))| pose_of(from).basis != pose_of(to).basis)
            .take_while(|((_, from_jumps), (_, to_jumps))| from_jumps == to_jumps)
            .map_while(|((from, _), (to, _))| self.bridge(entity, from, to, time))
            .collect()
    }

    fn bridge(
        &self,
        entity: Entity,
        from: &Keyframe,
        to: &Keyframe,
        time: FloatMillis,
    ) -> Option<Bridge> {
        let place =
            |keyframe| Some(self.in_world(entity, pose_of(keyframe), keyframe.time)?.transform);
        let way = place(to)?.translation - place(from)?.translation;
        let delay = self.smoothing.timelines.now() - time;
        let lead = match self.interval_seen_by_owner(entity, [from, to]) {
            // An owner sees what this machine moves about as late as this machine sees that owner,
            // apart from the difference that their intervals make.
            Some(interval) => {
                let own = self.smoothing.source(self.smoothing.pose_key(entity))?.interval;
                let difference = FloatMillis::from(interval) - FloatMillis::from(own);
                delay + (delay + difference * DELAY_PER_INTERVAL).max(FloatMillis::ZERO)
            }
            None => delay,
        };
        Some(Bridge { starts_at: from.time, ends_at: to.time, way, lead })
    }

    /// If an owner took these samples in a basis that goes with something which this machine is moving:
    /// the longest interval of any such thing.
    fn interval_seen_by_owner(&self, entity: Entity, ends: [&Keyframe; 2]) -> Option<Millis> {
        if self.sampler == Sampler::Server {
            return None;
        }
        let base_of = |end| basis::mount(self.world, entity, pose_of(end).basis)?.entity;
        let bases = ends.into_iter().filter_map(base_of);
        let supports =
            bases.flat_map(|base| [base].into_iter().chain(placing::supports(self.world, base)));
        let moved_here = supports.filter(|&support| self.is_moved_here(support));
        moved_here.filter_map(|support| self.machine.pose_interval(support)).max()
    }

    /// Whether the entity has a `SyncTransform` that this machine is moving.
    fn is_moved_here(&self, entity: Entity) -> bool {
        let is_moving = |sync: &SyncTransform| {
            sync.velocity() != Vec3::ZERO || sync.angular_velocity() != Vec3::ZERO
        };
        self.smoothing.source(self.smoothing.pose_key(entity)).is_none()
            && self.world.get(entity).is_some_and(is_moving)
    }
}

impl Smoothing {
    /// Returns the pose to show of an entity in transit, in place of the `plain` one of its playback.
    /// Whatever it stands on must have been written already.
    pub(super) fn pose_in_transit(
        &mut self,
        world: &mut World,
        machine: &ClientMachine,
        entity: Entity,
        plain: Pose,
    ) -> Pose {
        let Some(mut transit) = self.transits.remove(&entity) else { return plain };
        let is_crossing = self.prepare_bases(world, machine, entity);
        let pose = self.work_out(world, machine, entity, plain, is_crossing, &mut transit);
        if is_crossing || (pose.is_some() && (transit.is_exact || transit.offset != Vec3::ZERO)) {
            self.transits.insert(entity, transit);
        }
        pose.filter(|pose| pose.transform.is_finite()).unwrap_or(plain)
    }

    /// Finds the bases of the samples that are yet to be shown, and has them keep their own samples.
    /// Returns whether there is more than one.
    fn prepare_bases(&mut self, world: &mut World, machine: &dyn Machine, entity: Entity) -> bool {
        let Some(playback) = self.playbacks.get(self.pose_key(entity)) else { return false };
        let keyframes = playback.keyframes_from(playback.clock.playhead.shown);
        let mut bases: Vec<_> =
            keyframes.map(|(keyframe, _)| (pose_of(keyframe).basis, keyframe.time)).collect();
        bases.dedup_by_key(|(basis, _)| *basis);
        for &(basis, needed_from) in &bases {
            riding::find_mount(world, entity, basis, machine);
            let Some(base) = basis::mount(world, entity, basis).and_then(|mount| mount.entity)
            else {
                continue;
            };
            for support in [base].into_iter().chain(placing::supports(world, base)) {
                if let Some(playback) = self.playbacks.get_mut(self.pose_key(support)) {
                    playback.needed_from = playback.needed_from.min(needed_from);
                }
            }
        }
        bases.len() > 1
    }

    /// Returns `None` if a basis can't be found.
    fn work_out(
        &self,
        world: &World,
        machine: &ClientMachine,
        entity: Entity,
        plain: Pose,
        is_crossing: bool,
        transit: &mut Transit,
    ) -> Option<Pose> {
        let playback = self.playbacks.get(self.pose_key(entity))?;
        let time = playback.clock.playhead.shown;
        let budget = Cell::new(8 * MAX_CHAIN);
        let past =
            Past { smoothing: self, world, machine, sampler: playback.source.sampler, budget };
        let origin = basis::mount(world, entity, plain.basis)?.place(world);
        let as_shown = compose(origin, plain.transform);
        let exact = past.place(entity, time)?;
        let bridges = past.bridges(entity, playback, time);
        // Two entities that swap roles can each count from the other for a moment, which puts them nowhere.
        if past.budget.get() == 0 {
            return None;
        }

        transit.fade(self.timelines.elapsed);
        let drift = transit.follow_crossings(&bridges, time, self.timelines.now());
        let is_exact = is_crossing || !playback.clock.is_in_step;
        let (place, other) = if is_exact { (exact, as_shown) } else { (as_shown, exact) };
        // In a crossing the plain pose is only that of the first sample, so there is nothing to keep.
        let segment = playback.segment_at(time);
        let is_comparable = pose_of(segment.from).basis == pose_of(segment.to).basis;
        if std::mem::replace(&mut transit.is_exact, is_exact) != is_exact && is_comparable {
            transit.add_offset(other.translation - place.translation);
        }
        let place = place.with_translation(place.translation + transit.offset - drift);
        let is_plain = !is_exact && transit.offset == Vec3::ZERO;
        Some(if is_plain { plain } else { Pose { transform: relative(origin, place), ..plain } })
    }

    /// Drops what is left to fade of an entity that has teleported.
    pub(super) fn drop_offset(&mut self, entity: Entity) {
        if let Some(transit) = self.transits.get_mut(&entity) {
            *transit = Transit { is_exact: transit.is_exact, ..Transit::default() };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_fades_out_even_after_one_that_is_not_finite() {
        let mut transit = Transit::default();
        for offset in [Vec3::X, Vec3::INFINITY, Vec3::NAN] {
            transit.add_offset(offset);
        }
        assert_eq!(transit.offset, Vec3::X);
        transit.fade(FADE_TIME);
        assert_eq!(transit.offset, Vec3::ZERO);
    }
}
