//! Hooks: what they receive, and how they are run.

use std::{borrow::Borrow, fmt::Display, sync::Arc};

use bevy_ecs::{
    prelude::*,
    system::{BoxedSystem, RegisteredSystemError, SystemId, SystemInput},
};

use super::{
    access::Boxed,
    diff::{Differ, Edits},
    nested::NestedIndex,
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
    correction: bool,
}

impl<T> FieldChange<'_, T> {
    /// Whether this happened just now, and so deserves a sound or an animation.
    ///
    /// It is `false` while the player catches up on what was already there: on joining, on entering
    /// a room, after a stall, and when an entity that the value refers to comes into scope.
    pub fn is_live(&self) -> bool {
        self.live
    }

    /// Whether the server has caused this change of a `predict` field, against what this machine had
    /// predicted. A game may then take back an effect. It is never `true` on a host.
    pub fn is_correction(&self) -> bool {
        self.correction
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
    /// See [`FieldChange::is_live`].
    pub(crate) live: bool,
    /// See [`FieldChange::is_correction`].
    pub(crate) correction: bool,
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

/// A hook that is registered as a system of the world.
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

/// A hook's position in the order in which one entity's hooks run: by table, and then as the fields
/// are declared. The hooks of a nested struct follow those of its last field.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct HookOrder {
    pub(crate) table: TableIndex,
    /// The field's position among the synced fields of its type.
    pub(crate) declared: usize,
    /// The nested struct that the hook belongs to. A field's hook has `None`, which sorts first.
    pub(super) nested: Option<NestedIndex>,
}

/// A call of one field's hooks that has not run yet. It is boxed, because most changes have no
/// hooks and pass an `Option` of it along all the same.
pub(crate) struct HookCall(Box<PendingCall>);

struct PendingCall {
    order: HookOrder,
    run: Deferred,
}

/// What a hook that takes a [`FieldChange`] is given. A `V` is the value or a pointer to it.
pub(super) struct HookValues<V> {
    pub(super) old: Option<V>,
    pub(super) new: V,
}

/// What a hook that takes [`Edits`] is given.
pub(super) struct HookEdits {
    pub(super) edits: Boxed,
    /// Whether the edits make the field's first value.
    pub(super) is_first: bool,
}

/// The hooks of one field or nested struct.
pub(crate) struct Hooks<T: 'static> {
    /// The field's name for messages, such as `Door.open`.
    label: Arc<str>,
    order: HookOrder,
    /// Each hook, with the side that it runs on.
    systems: Arc<[(Side, HookId<T>)]>,
}

impl<T: Send + Sync + 'static> Hooks<T> {
    pub(crate) fn new(label: &str) -> Self {
        Self { label: label.into(), order: HookOrder::default(), systems: Arc::new([]) }
    }

    pub(crate) fn label(&self) -> &str {
        &self.label
    }

    pub(crate) fn add(&mut self, side: Side, id: HookId<T>) {
        self.systems = self.systems.iter().copied().chain([(side, id)]).collect();
    }

    /// Registers the systems that the derive found, as the hooks of the field `label`.
    pub(super) fn register(
        world: &mut World,
        label: &str,
        systems: Vec<(Side, AnyHook<T>)>,
    ) -> Self {
        let mut hooks = Self::new(label);
        for (side, system) in systems {
            hooks.add(side, system.register(world));
        }
        hooks
    }

    /// Copies the hooks of one side, or of both for `None`, and gives them their order.
    pub(crate) fn copy(&self, side: Option<Side>, order: HookOrder) -> Self {
        let is_wanted = |hook_side| side.is_none_or(|side| side == hook_side);
        let systems = self.systems.iter().copied().filter(|&(hook_side, _)| is_wanted(hook_side));
        Self { label: self.label.clone(), order, systems: systems.collect() }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.systems.is_empty()
    }

    /// Whether any hook takes a [`FieldChange`].
    pub(crate) fn need_values(&self) -> bool {
        self.systems.iter().any(|(_, id)| matches!(id, HookId::Change(_)))
    }

    /// Returns the means to find edits, if any hook takes [`Edits`].
    pub(crate) fn differ(&self) -> Option<Differ<T>> {
        self.systems.iter().find_map(|&(_, id)| match id {
            HookId::Edits(_, differ) => Some(differ),
            HookId::Change(_) => None,
        })
    }

    /// Prepares a call of every hook. One is skipped if what it takes is `None`.
    pub(super) fn call<V: Borrow<T> + Send + Sync + 'static>(
        &self,
        occasion: Occasion,
        values: Option<HookValues<V>>,
        edits: Option<HookEdits>,
    ) -> HookCall {
        let systems = self.systems.clone();
        let label = self.label.clone();
        let run_all = move |world: &mut World| {
            let what = format_args!("the hook of `{label}`");
            for &(_, id) in systems.iter() {
                match id {
                    HookId::Change(system) => {
                        let Some(HookValues { old, new }) = &values else { continue };
                        let change = FieldChange {
                            entity: occasion.entity,
                            old: old.as_ref().map(V::borrow),
                            new: new.borrow(),
                            live: occasion.live,
                            correction: occasion.correction,
                        };
                        run(world, system, change, what);
                    }
                    HookId::Edits(system, _) => {
                        let Some(HookEdits { edits, is_first }) = &edits else { continue };
                        run(world, system, Edits::new(occasion, *is_first, &**edits), what);
                    }
                }
            }
        };
        HookCall(Box::new(PendingCall { order: self.order, run: Box::new(run_all) }))
    }
}

/// The hook calls of one tick.
#[derive(Default)]
pub(crate) struct HookQueue(Vec<QueuedCall>);

struct QueuedCall {
    entity_order: u64,
    order: HookOrder,
    need: Need,
    run: Deferred,
}

/// Whether a queued call must run. Among one field's calls, those that must run sort first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Always,
    /// The call is dropped if its field has another one.
    UnlessCalled,
}

impl HookQueue {
    /// Queues the call, if there is one. `entity` is the server's, so that every peer sorts alike.
    #[inline]
    pub(crate) fn push(&mut self, entity: Entity, call: Option<HookCall>) {
        self.add(entity, Need::Always, call);
    }

    /// Like `push`, but the call is dropped if the field has another call.
    pub(crate) fn push_unless_called(&mut self, entity: Entity, call: Option<HookCall>) {
        self.add(entity, Need::UnlessCalled, call);
    }

    #[inline]
    fn add(&mut self, entity: Entity, need: Need, call: Option<HookCall>) {
        if let Some(call) = call {
            let PendingCall { order, run } = *call.0;
            self.0.push(QueuedCall { entity_order: entity_order(entity), order, need, run });
        }
    }

    /// Has the calls so far for one of the server's entities run before those to come for its `successor`.
    pub(crate) fn put_before(&mut self, entity: Entity, successor: Entity) {
        for call in self.0.iter_mut().filter(|call| call.entity_order == entity_order(entity)) {
            call.entity_order = entity_order(successor);
        }
    }

    /// Returns the calls entity by entity, and each entity's in declaration order.
    pub(crate) fn into_calls(mut self) -> impl Iterator<Item = Deferred> {
        self.0.sort_by_key(|call| (call.entity_order, call.order, call.need));
        self.0.dedup_by(|call, previous| {
            call.need == Need::UnlessCalled
                && call.entity_order == previous.entity_order
                && call.order == previous.order
        });
        self.0.into_iter().map(|call| call.run)
    }
}

/// Runs one of the game's systems, such as a hook or a handler. Returns `None` if it failed or was
/// skipped. A peer can provoke its errors, so they are only logged, with `what` as the system's
/// name.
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
