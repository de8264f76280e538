//! Holds owners to the max speed of their entities.
//!
//! An entity earns distance by the server's clock, and each accepted write spends some. Nothing that
//! the owner says about time has a part in that, and neither has the number of its writes.

use std::time::Duration;

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_math::Vec3;

use super::trails::{Trails, shortest_way};
use crate::{
    base::{filters::including_disabled, report, running::Running},
    schema::storage::{Scanner, scan},
    server::{Server, clock::ServerClock},
    world::transform::{
        SyncTransform, basis,
        max_speed::{self, MaxSpeed},
        pose::Pose,
        riding::Rideable,
    },
};

/// An entity can save up the distance of this time, or of this many intervals if that is more. It
/// makes up for writes that are lost or come late.
const SAVED_TIME: Duration = Duration::from_millis(500);
const SAVED_INTERVALS: u32 = 5;

/// Distance beyond what an entity earns.
struct Grant {
    distance: f64,
    until: Duration,
}

/// How far one entity may go.
#[derive(Default)]
struct Allowance {
    /// The max speed as of the last tick.
    speed: f32,
    /// The distance that was left after the latest write, and the time of that.
    saved: Option<(f64, Duration)>,
    /// The part of the way so far that has not been paid for. It is never longer than rounding can
    /// make a way, so that rounding neither costs an owner distance nor gives it any.
    unpaid: Vec3,
    /// The one that ends first is first.
    grants: Vec<Grant>,
    /// The owner's round trip at its latest write.
    round_trip: Duration,
}

impl Allowance {
    /// Adds a grant that the owner has `time` to use, once it has heard of it.
    fn grant(&mut self, distance: f32, time: Duration, now: Duration) {
        let until = (now + self.round_trip + SAVED_TIME).saturating_add(time);
        let at = self.grants.partition_point(|grant| grant.until <= until);
        self.grants.insert(at, Grant { distance: distance.into(), until });
    }

    /// The distance that the entity has by now, if it may save up `most` time.
    fn earned(&self, most: Duration, now: Duration) -> f64 {
        let speed = f64::from(self.speed);
        let most = speed * most.as_secs_f64();
        self.saved.map_or(most, |(saved, at)| most.min(saved + speed * (now - at).as_secs_f64()))
    }
}

/// An owner's write of a pose.
pub(super) struct Move<'a> {
    pub(super) entity: Entity,
    pub(super) from: &'a Pose,
    pub(super) to: &'a Pose,
    pub(super) interval: Duration,
    /// For how long nothing was heard from the owner lately.
    pub(super) silence: Duration,
    pub(super) round_trip: Duration,
}

/// What an allowed move costs.
pub(super) struct Charge {
    entity: Entity,
    earned: f64,
    distance: f64,
    unpaid: Vec3,
}

/// The move is longer than the entity has distance for.
pub(super) struct TooFast;

/// The allowances of all entities that have a max speed.
pub(crate) struct SpeedChecks {
    allowances: EntityHashMap<Allowance>,
    /// The latest tick in which no entity had a max speed.
    pub(crate) last_unused: Duration,
    pub(crate) trails: Trails,
    changed_settings: Scanner,
    limited: QueryState<(Entity, &'static MaxSpeed)>,
    platforms: QueryState<Entity, With<Rideable>>,
}

impl SpeedChecks {
    pub(crate) fn new(world: &mut World) -> Self {
        Self {
            allowances: EntityHashMap::default(),
            last_unused: Duration::ZERO,
            trails: Trails::default(),
            changed_settings: scan::<Changed<SyncTransform>>(world),
            limited: including_disabled(world, World::query),
            platforms: including_disabled(world, World::query_filtered),
        }
    }

    pub(crate) fn is_in_use(&self) -> bool {
        !self.allowances.is_empty()
    }

    /// Queues the changes of [`MaxSpeed`] that the game has asked for.
    pub(crate) fn refresh_limits(&mut self, world: &World, commands: &mut Commands) {
        let mut changed = Vec::new();
        (self.changed_settings)(world, &mut changed);
        for entity in changed {
            max_speed::refresh(world, entity, commands);
        }
    }

    /// Brings the allowances in line with the limits. The server calls this in each tick.
    pub(crate) fn update(&mut self, world: &World, clock: &ServerClock) {
        let now = clock.now;
        self.allowances.retain(|&entity, _| world.get::<MaxSpeed>(entity).is_some());
        if !self.is_in_use() {
            self.last_unused = now;
        }
        for (entity, limit) in self.limited.iter(world) {
            let allowance = self.allowances.entry(entity).or_default();
            // An owner's game may run as fast as the server's, but need not pause with it.
            let speed = limit.speed * clock.game_pace.speed.max(1.0);
            // It earns nothing for the time before it had a limit.
            allowance.saved.get_or_insert((f64::from(speed) * SAVED_TIME.as_secs_f64(), now));
            for ended in allowance.grants.extract_if(.., |grant| grant.until < now) {
                // What is left of it makes up for the earned distance that was spent in its place.
                if let Some((saved, _)) = &mut allowance.saved {
                    *saved += ended.distance;
                }
            }
            if speed < allowance.speed {
                // The owner keeps its old speed until it hears of the new one.
                let time = allowance.round_trip + SAVED_TIME;
                allowance.grant(
                    (allowance.speed - speed) * time.as_secs_f32(),
                    Duration::ZERO,
                    now,
                );
            }
            allowance.speed = speed;
        }
        self.trails.drop_old(now);
        if self.is_in_use() {
            for platform in self.platforms.iter(world) {
                self.trails.note(world, platform, now);
            }
        }
    }

    /// Returns what the move costs, or `None` if its entity has no max speed.
    pub(super) fn check(
        &mut self,
        world: &World,
        step: Move,
        now: Duration,
    ) -> Result<Option<Charge>, TooFast> {
        let entity = step.entity;
        let Some(limit) = world.get::<MaxSpeed>(entity) else { return Ok(None) };
        let from = basis::mount(world, entity, step.from.basis).ok_or(TooFast)?;
        let to = basis::mount(world, entity, step.to.basis).ok_or(TooFast)?;
        let (start, end) = (step.from.transform.translation, step.to.transform.translation);
        let place = to.place(world);
        let way = if step.from.basis == step.to.basis {
            limit.counted(place.rotation * (place.scale * (end - start)))
        } else {
            let trail = |mount, point| -> Vec<_> {
                let points = self.trails.of(world, mount, point, now);
                points.into_iter().map(|point| limit.counted(point)).collect()
            };
            shortest_way(&trail(from, start), &trail(to, end))
        };

        let Some(allowance) = self.allowances.get_mut(&entity) else { return Ok(None) };
        allowance.round_trip = step.round_trip;
        let way = allowance.unpaid + way;
        let rounding = step.from.precision.translation * place.scale.abs().max_element();
        let unpaid = way.clamp_length_max(rounding);
        let distance = f64::from((way - unpaid).length());

        let most = SAVED_TIME.max(step.interval * SAVED_INTERVALS) + step.silence;
        let earned = allowance.earned(most, now);
        let granted: f64 = allowance.grants.iter().map(|grant| grant.distance).sum();
        if distance <= earned + granted {
            Ok(Some(Charge { entity, earned, distance, unpaid }))
        } else {
            let left = earned + granted;
            let problem = format_args!(
                "the owner of {entity} is set back: it moved {distance:.2}, and its max speed left it {left:.2}"
            );
            report::warn(world, (), problem);
            Err(TooFast)
        }
    }

    /// Spends the distance of a move that has been accepted.
    pub(super) fn pay(&mut self, charge: Charge, now: Duration) {
        let Some(allowance) = self.allowances.get_mut(&charge.entity) else { return };
        // Walking is paid from what was earned, so that a grant is still whole when it is needed.
        allowance.saved = Some(((charge.earned - charge.distance).max(0.0), now));
        allowance.unpaid = charge.unpaid;
        let mut owed = (charge.distance - charge.earned).max(0.0);
        for grant in &mut allowance.grants {
            let taken = owed.min(grant.distance);
            grant.distance -= taken;
            owed -= taken;
        }
    }
}

/// Lets the entity's owner go `distance` further than its max speed allows, within `time`.
pub(crate) fn grant(world: &mut World, entity: Entity, distance: f32, time: Duration) {
    let problem = match Running::<Server>::get_mut(world) {
        Some(server) if distance >= 0.0 => {
            let now = server.clock.now;
            server.speed_checks.allowances.entry(entity).or_default().grant(distance, time, now);
            return;
        }
        Some(_) => "the distance must be zero or more",
        None => "no server is running here",
    };
    report::error(
        world,
        (),
        format_args!("can't grant {entity} a distance of {distance}: {problem}"),
    );
}
