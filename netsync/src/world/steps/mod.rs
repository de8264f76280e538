//! Finds the interpolated fields that the game moves in steps: those of Bevy's fixed timestep, or those
//! of `Simulate`.
//!
//! A value that a *step* wrote was true when that step was due, which is up to a step before the
//! frame that ran it. Its samples are stamped with that time. The player of the machine that moves
//! it is shown a blend of its last two steps, as a frame may hold any number of them.

mod platforms;
mod watch;

use std::{sync::Arc, time::Duration};

use bevy_ecs::prelude::*;
use bevy_time::{Fixed, Time, Virtual};

use self::{platforms::SteppedPlatforms, watch::StepWatch};
use crate::{
    base::{index::TableIndex, running::Running, side::Side, time::Millis},
    schema::{Schema, access::Boxed},
};

/// One table of one local entity.
pub(crate) type Key = (Entity, TableIndex);

/// When a component's present values were true.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    at: Duration,
    /// The real time from one step to the next, if steps move the component.
    step: Option<Duration>,
}

impl Moment {
    /// The moment of a step of this `length` that was due `overstep` ago. Both are in game time, which
    /// runs at `speed`.
    pub(crate) fn of_step(now: Duration, overstep: Duration, length: Duration, speed: f64) -> Self {
        let in_real_time =
            |game: Duration| Duration::try_from_secs_f64(game.as_secs_f64() / speed).ok();
        let overstep = in_real_time(overstep).unwrap_or_default();
        let step = in_real_time(length).filter(|step| !step.is_zero());
        Self::at(now.saturating_sub(overstep), step)
    }

    pub(crate) fn at(at: Duration, step: Option<Duration>) -> Self {
        Self { at, step }
    }

    /// The real time from one step to the next, or zero if no steps move the component.
    pub(crate) fn step_length(self) -> Duration {
        self.step.unwrap_or_default()
    }

    pub(crate) fn exact_time(self) -> Duration {
        self.at
    }

    pub(crate) fn time(self) -> Millis {
        self.at.into()
    }

    pub(crate) fn is_stepped(self) -> bool {
        self.step.is_some()
    }

    /// The time between samples that are wanted every `interval`. No step has two.
    pub(crate) fn interval(self, interval: Millis) -> Millis {
        interval.max(self.step.unwrap_or_default().into())
    }

    /// When the values were true that the component had at an `earlier` time.
    pub(crate) fn as_of(self, earlier: Millis) -> Millis {
        let Some(step) = self.step else { return earlier };
        // The earlier time has lost its fraction of a millisecond.
        let since = self.at.saturating_sub((earlier + Millis::ONE).into());
        let steps = since.div_duration_f64(step).ceil().max(1.0);
        self.at.saturating_sub(step.saturating_mul(steps as u32)).into()
    }

    /// Whether a component that was `last_sampled` then is to be sampled now. `is_due` tells whether
    /// its `interval` is over.
    pub(crate) fn calls_for_sample(
        self,
        last_sampled: Millis,
        interval: Millis,
        is_due: bool,
    ) -> bool {
        match self.step {
            // If every step is sent, none should wait for the interval.
            Some(step) => self.time() > last_sampled && (is_due || Millis::from(step) >= interval),
            None => is_due,
        }
    }
}

/// What runs the steps.
#[derive(Clone, Copy)]
pub(crate) enum Stepper {
    Fixed,
    Simulate,
    /// A remote client's first runs of `Simulate`, for what it writes as an owner. Replays leave that alone.
    Owner,
}

/// Watches the components that this machine moves. It is [`Running`] for as long as a session.
pub(crate) struct Steps {
    fixed: StepWatch,
    simulated: StepWatch,
    owner: StepWatch,
    pub(crate) platforms: SteppedPlatforms,
    /// How far this frame is on the way from the latest step of `Simulate` to the next.
    pub(crate) simulated_fraction: f32,
}

impl Steps {
    pub(crate) fn start(world: &mut World, schema: Arc<Schema>, side: Side, has_player: bool) {
        let fixed = StepWatch::new(world, schema.clone(), side, has_player);
        let simulated = StepWatch::new(world, schema.clone(), side, has_player);
        let owner = StepWatch::new(world, schema, Side::Client, has_player);
        let platforms = SteppedPlatforms::new(world);
        Running::put(
            world,
            Box::new(Self { fixed, simulated, owner, platforms, simulated_fraction: 0.0 }),
        );
    }

    pub(crate) fn watch(&mut self, stepper: Stepper) -> &mut StepWatch {
        match stepper {
            Stepper::Fixed => &mut self.fixed,
            Stepper::Simulate => &mut self.simulated,
            Stepper::Owner => &mut self.owner,
        }
    }

    /// The values to show of each component that the latest steps have moved.
    pub(crate) fn blends(&self, world: &World) -> Vec<(Key, Vec<Boxed>)> {
        let mut blends =
            self.fixed.blends(world, world.resource::<Time<Fixed>>().overstep_fraction());
        blends.extend(self.simulated.blends(world, self.simulated_fraction));
        blends.extend(self.owner.blends(world, self.simulated_fraction));
        blends
    }

    fn running(&self) -> Option<Moment> {
        self.simulated.running().or(self.fixed.running())
    }
}

/// When the component's interpolated fields were true, in the frame of `now`.
pub(crate) fn moment(world: &World, key: Key, now: Duration) -> Moment {
    let stepped = Running::<Steps>::get(world).and_then(|steps| {
        let watches = [&steps.simulated, &steps.owner, &steps.fixed];
        let latest = || watches.into_iter().find_map(|watch| watch.moment(world, key));
        steps.running().or_else(latest)
    });
    // No step follows in a pause, so the values are true from then on.
    let goes_on = |_: &Moment| world.resource::<Time<Virtual>>().effective_speed() > 0.0;
    stepped.filter(goes_on).unwrap_or(Moment::at(now, None))
}

/// The time of the step that is running, if one is.
pub(crate) fn time_of_running_step(world: &World) -> Option<Millis> {
    Running::<Steps>::get(world)?.running().map(Moment::time)
}

/// Keeps a jump of the entity from being blended.
pub(crate) fn note_jump(world: &mut World, entity: Entity) {
    if let Some(Steps { fixed, simulated, owner, .. }) = Running::get_mut(world) {
        fixed.forget(entity);
        simulated.forget(entity);
        owner.forget(entity);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEPPED: Moment =
        Moment { at: Duration::from_millis(1000), step: Some(Duration::from_millis(40)) };
    const FRAMED: Moment = Moment { step: None, ..STEPPED };

    #[test]
    fn an_earlier_value_is_as_old_as_the_step_before_it() {
        let as_of = [1000, 970, 960, 950, 920].map(|earlier| STEPPED.as_of(Millis(earlier)).0);
        assert_eq!(as_of, [960, 960, 960, 920, 920]);
        assert_eq!(FRAMED.as_of(Millis(970)), Millis(970));
    }

    #[test]
    fn no_step_is_sampled_twice_and_slow_steps_are_all_sampled() {
        let calls = |moment: Moment, last, interval| {
            [true, false]
                .map(|is_due| moment.calls_for_sample(Millis(last), Millis(interval), is_due))
        };
        assert_eq!(calls(STEPPED, 1000, 33), [false, false]);
        assert_eq!(calls(STEPPED, 960, 33), [true, true]);
        assert_eq!(calls(STEPPED, 960, 100), [true, false]);
        assert_eq!(calls(FRAMED, 1000, 33), [true, false]);
        assert_eq!([33, 100].map(|interval| STEPPED.interval(Millis(interval)).0), [40, 100]);
    }
}
