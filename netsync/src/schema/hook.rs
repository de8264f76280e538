//! Hooks: what they receive, and how they are run.

use std::{borrow::Borrow, fmt::Display, sync::Arc};

use bevy_ecs::{
    prelude::*,
    system::{BoxedSystem, RegisteredSystemError, SystemId, SystemInput},
};

use super::{
    access::Boxed,
    diff::{Differ, Edits},
};
use crate::{
    base::{
        index::{FieldIndex, TableIndex},
        report,
        session::Deferred,
        side::Side,
    },
    wire::entity_order,
};

/// The first parameter of a hook: one published change of one field.
///
/// ```
/// # use bevy_ecs_0_19::{self as bevy_ecs, prelude::*};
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
    pub(crate) table: TableIndex,
    pub(crate) field: FieldIndex,
}

/// The circumstances of a change, apart from its values.
#[derive(Clone, Copy)]
pub(crate) struct Occasion {
    pub(crate) entity: Entity,
    pub(crate) live: bool,
}

/// A hook of either kind, before it is registered.
pub enum AnyHook<T: 'static> {
    /// It takes a `FieldChange`.
    Change(BoxedSystem<FieldChange<'static, T>>),
    /// It takes `Edits`.
    Edits(BoxedSystem<Edits<'static, T>>, Differ<T>),
}

impl<T> AnyHook<T> {
    pub(crate) fn register(self, world: &mut World) -> HookId<T> {
        match self {
            Self::Change(system) => HookId::Change(world.register_boxed_system(system)),
            Self::Edits(system, differ) => {
                HookId::Edits(world.register_boxed_system(system), differ)
            }
        }
    }
}

pub(crate) enum HookId<T: 'static> {
    Change(SystemId<FieldChange<'static, T>>),
    Edits(SystemId<Edits<'static, T>>, Differ<T>),
}

impl<T> Clone for HookId<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for HookId<T> {}

/// Where a hook comes among those of its entity: by table, and then as declared. That of a nested
/// struct follows those of its last field.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Turn {
    pub(crate) table: TableIndex,
    pub(crate) declared: usize,
    pub(crate) nested: usize,
}

/// Boxed, as most changes have none and pass it along all the same.
pub(crate) struct HookCall(Box<(Turn, Deferred)>);

/// The hooks of one field.
pub(crate) struct Hooks<T: 'static> {
    label: Arc<str>,
    turn: Turn,
    systems: Arc<[(Side, HookId<T>)]>,
}

impl<T: Send + Sync + 'static> Hooks<T> {
    pub(crate) fn new(label: &str) -> Self {
        Self { label: label.into(), turn: Turn::default(), systems: Arc::new([]) }
    }

    pub(crate) fn label(&self) -> &str {
        &self.label
    }

    pub(crate) fn add(&mut self, side: Side, id: HookId<T>) {
        self.systems = self.systems.iter().copied().chain([(side, id)]).collect();
    }

    /// Those of one side, or of both.
    pub(crate) fn copy(&self, side: Option<Side>, turn: Turn) -> Self {
        let systems = self.systems.iter().filter(|(of, _)| side.is_none_or(|side| side == *of));
        Self { label: self.label.clone(), turn, systems: systems.copied().collect() }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.systems.is_empty()
    }

    /// Whether any takes a [`FieldChange`].
    pub(crate) fn need_values(&self) -> bool {
        self.systems.iter().any(|(_, id)| matches!(id, HookId::Change(_)))
    }

    /// Present if any takes [`Edits`].
    pub(crate) fn differ(&self) -> Option<Differ<T>> {
        self.systems.iter().find_map(|&(_, id)| match id {
            HookId::Edits(_, differ) => Some(differ),
            HookId::Change(_) => None,
        })
    }

    /// `values` are the old and the new, and `edits` come with whether they are the first.
    pub(crate) fn call<V: Borrow<T> + Send + Sync + 'static>(
        &self,
        occasion: Occasion,
        values: Option<(Option<V>, V)>,
        edits: Option<(Boxed, bool)>,
    ) -> HookCall {
        let (systems, label) = (self.systems.clone(), self.label.clone());
        let call = move |world: &mut World| {
            let what = format_args!("the hook of `{label}`");
            for &(_, id) in systems.iter() {
                match (id, &values, &edits) {
                    (HookId::Change(system), Some((old, new)), _) => {
                        let Occasion { entity, live } = occasion;
                        let (old, new) = (old.as_ref().map(V::borrow), new.borrow());
                        run(world, system, FieldChange { entity, old, new, live }, what);
                    }
                    (HookId::Edits(system, _), _, Some((edits, first))) => {
                        run(world, system, Edits::new(occasion, *first, &**edits), what);
                    }
                    _ => {}
                }
            }
        };
        HookCall(Box::new((self.turn, Box::new(call))))
    }
}

/// The hook calls of one tick.
#[derive(Default)]
pub(crate) struct HookQueue(Vec<((u64, Turn), bool, Deferred)>);

impl HookQueue {
    /// `entity` is the server's, so that every peer sorts alike.
    #[inline]
    pub(crate) fn push(&mut self, entity: Entity, call: Option<HookCall>) {
        self.add(entity, false, call);
    }

    /// As `push`, but dropped if the field has another call.
    pub(crate) fn push_unless_called(&mut self, entity: Entity, call: Option<HookCall>) {
        self.add(entity, true, call);
    }

    #[inline]
    fn add(&mut self, entity: Entity, spare: bool, call: Option<HookCall>) {
        if let Some((turn, call)) = call.map(|call| *call.0) {
            self.0.push(((entity_order(entity), turn), spare, call));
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
