//! Decides what the player is shown of interpolated fields.
//!
//! Each interpolated component that another machine moves has a [`Playback`] of its samples. That is
//! shown at about the time of its [`timeline`], as [`pacing`] decides, and [`show`] writes the result
//! into the world.

mod curves;
mod fade;
mod loans;
mod pacing;
mod playback;
mod playbacks;
pub(crate) mod show;
pub(crate) mod time;
pub(crate) mod timeline;
mod transit;

use std::{cmp::Reverse, time::Duration};

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_platform::collections::{HashMap, HashSet};
use smallvec::SmallVec;

use self::{
    fade::{FADE_TIME, Fade},
    loans::Loans,
    playback::{Keyframe, Playback, SampleValues},
    playbacks::Playbacks,
    time::FloatMillis,
    timeline::{Playhead, Sampler, Source, Timelines},
    transit::Transit,
};
use super::replicas::ComponentKey;
use crate::{
    base::{index::TableIndex, time::Millis},
    schema::{Schema, access::Boxed, component::ComponentType},
    wire::motion_meta::Timing,
    world::transform::{basis::Basis, synced, synced_velocity::SyncVelocity},
};

/// How far past the clock a time from the server is believed.
const MAX_AHEAD: FloatMillis = FloatMillis(1000.0);

/// The state of interpolation for all of a player's entities.
pub(crate) struct Smoothing {
    pub(crate) timelines: Timelines,
    /// The table of `SyncTransform`.
    pub(crate) pose_table: TableIndex,
    /// That of `SyncVelocity`, and whether any entity has had one.
    pub(crate) velocity_table: TableIndex,
    has_velocities: bool,
    /// How many seconds of the server's game time pass in a second.
    pub(crate) game_speed: f32,
    playbacks: Playbacks,
    /// The components that are written each frame. On a client those are the ones that have not
    /// settled. On a host they are all, since its world moves before their samples come.
    active: HashSet<ComponentKey>,
    /// Whether every component had settled when it was last shown.
    settled: bool,
    fades: HashMap<ComponentKey, Fade>,
    transits: EntityHashMap<Transit>,
    loans: Loans,
}

impl Smoothing {
    pub(crate) fn new(schema: &Schema, tick_interval: Duration) -> Self {
        Self {
            timelines: Timelines::new(tick_interval),
            pose_table: synced::table(schema),
            velocity_table: schema.built_in::<SyncVelocity>(),
            has_velocities: false,
            game_speed: 1.0,
            playbacks: Playbacks::default(),
            active: HashSet::default(),
            settled: true,
            fades: HashMap::default(),
            transits: EntityHashMap::default(),
            loans: Loans::default(),
        }
    }

    #[cfg(feature = "testing")]
    pub(crate) fn is_busy(&self) -> bool {
        !self.settled || !self.fades.is_empty() || !self.transits.is_empty()
    }

    /// Limits a time from the server to the near future, so that it keeps nothing waiting for good.
    pub(crate) fn plausible_time(&self, time: Millis) -> FloatMillis {
        FloatMillis::from(time).min(self.timelines.now() + MAX_AHEAD)
    }

    pub(crate) fn pose_key(&self, entity: Entity) -> ComponentKey {
        ComponentKey { entity, table: self.pose_table }
    }

    /// Adds a sample of a component, and starts its playback if that is the first.
    pub(crate) fn add_sample(
        &mut self,
        component: ComponentKey,
        ty: &ComponentType,
        sampler: Sampler,
        timing: Timing,
        values: SampleValues,
    ) {
        let source = Source { sampler, interval: timing.interval };
        let keyframe = Keyframe { time: self.plausible_time(timing.time), values };
        self.active.insert(component);
        self.playhead(component);
        let Some(playback) = self.playbacks.get_mut(component) else {
            self.has_velocities |= component.table == self.velocity_table;
            self.timelines.join(source);
            self.playbacks.insert(component, Playback::new(source, timing, keyframe));
            self.put_fade_on_playback_time(component);
            return;
        };
        if playback.newest().basis() != keyframe.basis() {
            if playback.sets_aside(timing, &keyframe) {
                return;
            }
            self.transits.entry(component.entity).or_default();
        }
        let old_source = std::mem::replace(&mut playback.source, source);
        let needed_at = playback.push(ty, timing, keyframe);
        if source != old_source {
            // The gap before this sample says nothing about its new timeline.
            self.timelines.leave(old_source);
            self.timelines.join(source);
        } else if let Some(needed_at) = needed_at {
            self.timelines.note_arrival(source, needed_at);
        }
    }

    /// The basis of the latest sample of the entity's pose, if that has a playback.
    pub(crate) fn newest_basis(&self, entity: Entity) -> Option<Basis> {
        self.playbacks.get(self.pose_key(entity))?.newest().basis()
    }

    /// Keeps the progress of a fade whose component has just got a playback, and so an earlier time.
    fn put_fade_on_playback_time(&mut self, component: ComponentKey) {
        if self.fades.contains_key(&component)
            && let Some(playhead) = self.playhead(component)
            && let Some(fade) = self.fades.get_mut(&component)
        {
            fade.starts_at += playhead.seen - self.timelines.now();
        }
    }

    /// Names the entity at whose time the pose of this one is shown, at the earliest.
    pub(crate) fn set_leader(&mut self, entity: Entity, leader: Option<Entity>) {
        if let Some(playback) = self.playbacks.get_mut(self.pose_key(entity)) {
            playback.leader = leader;
        }
    }

    /// The values that the player was last shown of a component, with what was left of its fade.
    pub(crate) fn last_shown(
        &mut self,
        world: &World,
        component: ComponentKey,
        ty: &ComponentType,
    ) -> Option<Vec<Boxed>> {
        let (values, time) = match self.playhead(component) {
            Some(Playhead { seen, .. }) => {
                let straight = self.playbacks.get(component)?.values_at(ty, seen);
                (ty.copy_sample(&self.curved(world, component, seen, straight)), seen)
            }
            None => (ty.read_interpolated(world, component.entity)?, self.timelines.now()),
        };
        Some(self.with_fade(world, component, ty, values, time))
    }

    /// Adds to a component's `values` what is left of its fade at `time`.
    fn with_fade(
        &mut self,
        world: &World,
        component: ComponentKey,
        ty: &ComponentType,
        values: Vec<Boxed>,
        time: FloatMillis,
    ) -> Vec<Boxed> {
        let fade = self.fades.get_mut(&component);
        fade.and_then(|fade| fade.apply(world, component.entity, ty, &values, time))
            .unwrap_or(values)
    }

    /// Has a component that was `shown` with other values than its `actual` ones come round to those.
    pub(crate) fn fade(
        &mut self,
        component: ComponentKey,
        ty: &ComponentType,
        shown: Vec<Boxed>,
        actual: Vec<Boxed>,
    ) {
        let playhead = self.playhead(component);
        let fade = match playhead.zip(self.playbacks.get_mut(component)) {
            Some((playhead, playback)) => {
                // Its first sample is due only after the delay, and it must not stand still until then.
                // The player was about as far ahead of that sample as the delay takes it back.
                let earlier: Vec<_> = ty.mix(&shown, &actual, 2.0);
                playback.lead_in(Keyframe { time: playhead.seen, values: earlier.into() });
                let actual = ty.copy_sample(&playback.values_at(ty, playhead.seen));
                // Any faster, and the fade would cancel the motion.
                Fade { shown, actual, starts_at: playhead.seen, duration: FADE_TIME * 2.0 }
            }
            None => Fade { shown, actual, starts_at: self.timelines.now(), duration: FADE_TIME },
        };
        self.fades.insert(component, fade);
    }

    /// Goes on showing a predicted component as it was `before` a correction, and fades that out.
    pub(crate) fn correct(
        &mut self,
        world: &World,
        component: ComponentKey,
        ty: &ComponentType,
        before: Vec<Boxed>,
        duration: Duration,
    ) {
        let now = self.timelines.now();
        let Some(actual) = ty.read_interpolated(world, component.entity) else { return };
        let mut pairs = ty.interpolated().zip(before.iter().zip(&actual));
        if duration.is_zero() || pairs.all(|(access, (old, new))| access.is_near(&**old, &**new)) {
            return;
        }
        let shown = self.with_fade(world, component, ty, before, now);
        self.fades
            .insert(component, Fade { shown, actual, starts_at: now, duration: duration.into() });
    }

    /// The time at which most of those entities are shown that move, if any of them is interpolated.
    pub(crate) fn usual_time_of(&mut self, entities: &[Entity]) -> Option<Duration> {
        let mut counts = SmallVec::<[(Source, usize); 2]>::new();
        for component in entities.iter().filter_map(|&entity| self.leading_component(entity)) {
            let (source, moving) =
                (self.source(component)?, usize::from(self.is_active(component)));
            match counts.iter_mut().find(|(other, _)| *other == source) {
                Some((_, count)) => *count += moving,
                None => counts.push((source, moving)),
            }
        }
        let (source, _) =
            counts.into_iter().max_by_key(|&(source, count)| (count, Reverse(source.interval)))?;
        Some(self.timelines.playhead(source).shown.to_duration())
    }

    /// Has a component's smoothed values written again, as is needed after it was inserted.
    pub(crate) fn wake(&mut self, component: ComponentKey) {
        self.active.insert(component);
    }

    /// Whether the component's interpolated fields are still written in every frame.
    pub(crate) fn is_active(&self, component: ComponentKey) -> bool {
        self.active.contains(&component)
    }

    /// Shows the latest teleport of the entity's components at once. A pose can wait for its time if
    /// it only has to count from somewhere else, and is skipped only `with_pose`.
    pub(crate) fn skip_to_jump(&mut self, entity: Entity, with_pose: bool) {
        for entry in self.playbacks.of_mut(entity) {
            if with_pose || entry.table != self.pose_table {
                entry.playback.skip_to_jump();
            }
        }
    }

    /// Stops interpolating a component, and drops its samples.
    pub(crate) fn stop(&mut self, component: ComponentKey) {
        let Some(playback) = self.playbacks.remove(component) else { return };
        self.timelines.leave(playback.source);
        self.fades.remove(&component);
        if component.table == self.pose_table {
            self.transits.remove(&component.entity);
        }
    }

    /// Drops what is left to fade of a component that jumps.
    pub(crate) fn drop_fade(&mut self, component: ComponentKey) {
        self.fades.remove(&component);
    }

    pub(crate) fn source(&self, component: ComponentKey) -> Option<Source> {
        self.playbacks.get(component).map(|playback| playback.source)
    }

    /// The component that sets the entity's time, if it is interpolated on this machine: its pose, or
    /// else its slowest.
    pub(crate) fn leading_component(&self, entity: Entity) -> Option<ComponentKey> {
        let entries = self.playbacks.of(entity).iter();
        let leading = entries
            .max_by_key(|entry| (entry.table == self.pose_table, entry.playback.source.interval));
        Some(ComponentKey { entity, table: leading?.table })
    }
}
