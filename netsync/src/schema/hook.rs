//! Hooks: what they receive, and how they are run.

use std::fmt::Display;

use bevy_ecs::{
    prelude::*,
    system::{RegisteredSystemError, SystemId, SystemInput},
};

use super::Deferred;
use crate::{report, wire::entity_order};

/// The first parameter of a hook: one published change of one field.
///
/// ```
/// # use bevy_ecs::prelude::*;
/// # use netsync::prelude::*;
/// #[derive(Component, NetSync)]
/// struct Health {
///     #[sync(hook = flinch)]
///     hp: u32,
/// }
///
/// fn flinch(change: FieldChange<u32>) {
///     if change.is_live() && change.old.is_some_and(|old| change.new < old) {
///         println!("{} was hit", change.entity);
///     }
/// }
/// ```
#[derive(Debug)]
pub struct FieldChange<'a, T> {
    /// The entity that holds the field. On a server or host it may be despawned by now.
    pub entity: Entity,
    /// The value before, or `None` if this is the first.
    pub old: Option<&'a T>,
    /// The value now.
    pub new: &'a T,
    live: bool,
}

impl<T> FieldChange<'_, T> {
    /// Whether this happened just now, and so deserves a sound or an animation.
    ///
    /// It is `false` while the player catches up on what was already there: on joining, on
    /// entering a room, after a stall, and when an entity that the value refers to comes into scope.
    pub fn is_live(&self) -> bool {
        self.live
    }
}

impl<T: 'static> SystemInput for FieldChange<'_, T> {
    type Param<'i> = FieldChange<'i, T>;
    type Inner<'i> = FieldChange<'i, T>;

    fn wrap(this: Self::Inner<'_>) -> Self::Param<'_> {
        this
    }
}

/// A field of one component of one entity.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct FieldKey {
    pub(crate) entity: Entity,
    pub(crate) table: usize,
    pub(crate) field: usize,
}

/// The circumstances of a change, apart from its values.
#[derive(Clone, Copy)]
pub(crate) struct Occasion {
    pub(crate) entity: Entity,
    pub(crate) live: bool,
}

impl Occasion {
    pub(crate) fn change<'a, T>(self, old: Option<&'a T>, new: &'a T) -> FieldChange<'a, T> {
        FieldChange { entity: self.entity, old, new, live: self.live }
    }
}

/// The hook calls of one tick.
#[derive(Default)]
pub(crate) struct HookQueue(Vec<((u64, usize, usize), bool, Deferred)>);

impl HookQueue {
    /// `key` holds the server's entity, so that every peer sorts alike.
    #[inline]
    pub(crate) fn push(&mut self, key: FieldKey, call: Option<Deferred>) {
        self.add(key, false, call);
    }

    /// As `push`, but dropped if the field has another call.
    pub(crate) fn push_unless_called(&mut self, key: FieldKey, call: Option<Deferred>) {
        self.add(key, true, call);
    }

    #[inline]
    fn add(&mut self, key: FieldKey, spare: bool, call: Option<Deferred>) {
        if let Some(call) = call {
            self.0.push(((entity_order(key.entity), key.table, key.field), spare, call));
        }
    }

    /// In declaration order.
    pub(crate) fn into_calls(mut self) -> impl Iterator<Item = Deferred> {
        self.0.sort_by_key(|&(key, spare, _)| (key, spare));
        self.0.dedup_by(|(key, spare, _), (kept, ..)| *spare && key == kept);
        self.0.into_iter().map(|(.., call)| call)
    }
}

/// Runs a hook or a handler. A peer can provoke its errors, so they are only logged.
pub(crate) fn run<I: SystemInput + 'static, O: 'static>(
    world: &mut World,
    system: SystemId<I, O>,
    input: I::Inner<'_>,
    what: impl Display,
) -> Option<O> {
    let error = match world.run_system_with(system, input) {
        Ok(output) => return Some(output),
        Err(RegisteredSystemError::Skipped(_)) => return None,
        Err(RegisteredSystemError::Failed(error)) => error.to_string(),
        Err(other) => other.to_string(),
    };
    report::error(world, system.entity(), format_args!("{what} failed: {}", error.trim_end()));
    None
}
