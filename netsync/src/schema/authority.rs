//! What a game sees of an owner's write to a `from_owner` field.

use std::{any::Any, sync::Arc, time::Duration};

use bevy_ecs::{prelude::*, system::SystemId};

use super::{
    access::{Boxed, typed},
    hook,
};

/// The first parameter of a validator: an owner's write, before the server accepts it.
///
/// ```
/// # use bevy_ecs_0_19::{self as bevy_ecs, prelude::*};
/// # use netsync::prelude::*;
/// #[derive(Component, NetSync)]
/// struct Turret {
///     #[sync(from_owner, validate = limit_pitch)]
///     pitch: f32,
/// }
///
/// fn limit_pitch(write: OwnerWrite<f32>) -> Verdict<f32> {
///     if write.new.abs() <= 1.0 { Verdict::Accept } else { Verdict::Correct(write.new.signum()) }
/// }
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct OwnerWrite<'a, T> {
    /// The entity that holds the field.
    pub entity: Entity,
    /// The entity of the client that wrote it.
    pub client: Entity,
    /// The server's value.
    pub old: &'a T,
    /// The owner's value. It holds no NaN and no infinity.
    pub new: &'a T,
    /// How long the change took, as the owner reports it. Network jitter doesn't distort it.
    ///
    /// These times never add up to more than the time that has really passed, but an owner who
    /// stood still can report all of that time in one write. Cap it when you check a speed.
    pub elapsed: Duration,
}

impl<T: 'static> SystemInput for OwnerWrite<'_, T> {
    type Param<'i> = OwnerWrite<'i, T>;
    type Inner<'i> = OwnerWrite<'i, T>;

    fn wrap(this: Self::Inner<'_>) -> Self::Param<'_> {
        this
    }
}

/// A validator's answer. If the validator fails or is skipped, the write is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict<T> {
    /// Take the owner's value.
    Accept,
    /// Take this value instead, and set the owner to it.
    Correct(T),
    /// Keep the old value, and set the owner back to it.
    Refuse,
}

impl<T> Verdict<T> {
    pub(crate) fn map<U>(self, convert: impl FnOnce(T) -> U) -> Verdict<U> {
        match self {
            Self::Accept => Verdict::Accept,
            Self::Correct(value) => Verdict::Correct(convert(value)),
            Self::Refuse => Verdict::Refuse,
        }
    }
}

/// An [`OwnerWrite`] with its type erased.
#[derive(Clone, Copy)]
pub(crate) struct Proposal<'a> {
    pub(crate) entity: Entity,
    pub(crate) client: Entity,
    pub(crate) old: &'a dyn Any,
    pub(crate) new: &'a dyn Any,
    pub(crate) elapsed: Duration,
}

/// Runs a game's validator on a write to one field.
pub(crate) type Validator = Arc<dyn Fn(&mut World, Proposal) -> Verdict<Boxed> + Send + Sync>;

/// Wraps a system that validates a `T`.
pub(crate) fn validator<T: Send + Sync + 'static>(
    system: SystemId<OwnerWrite<'static, T>, Verdict<T>>,
    label: String,
) -> Validator {
    Arc::new(move |world, Proposal { entity, client, old, new, elapsed }| {
        let write = OwnerWrite { entity, client, old: typed(old), new: typed(new), elapsed };
        let verdict = hook::run(world, system, write, format_args!("the validator of `{label}`"));
        verdict.unwrap_or(Verdict::Refuse).map(|value| Box::new(value) as Boxed)
    })
}
