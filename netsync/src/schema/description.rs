//! A type that derives `NetSync`, as the derive describes it.
//!
//! Nested structs make the type a tree. Its *leaves* are the synced fields at any depth, and its
//! *branches* are the nested structs.

use std::{marker::PhantomData, ops::Range, sync::Arc, time::Duration};

use bevy_ecs::prelude::*;

use super::{
    access::{AnyLens, Boxed, Lens},
    bounds::Hook,
    field::{Field, FieldOptions, Leaf},
    hook::{AnyHook, Hooks},
    nested::{AnyNested, NestedHooks, NestedType},
    relation::Relation,
    storage::Build,
};
use crate::base::side::Side;

/// A type whose `#[sync]` fields reach every player. Derive it, and register the type with
/// [`sync_component`](crate::NetSyncAppExt::sync_component) or
/// [`sync_resource`](crate::NetSyncAppExt::sync_resource).
///
/// ```
/// # use bevy_ecs_0_19::{self as bevy_ecs, prelude::*};
/// # use netsync::prelude::*;
/// #[derive(Component, NetSync)]
/// struct Door {
///     #[sync(hook = swing)]
///     open: bool,
///     #[sync(interval = 0.5)]
///     health: u32,
///     creak_timer: f32, // stays local
/// }
///
/// fn swing(change: FieldChange<bool>) {
///     println!("{} is open: {}", change.entity, change.new);
/// }
/// ```
///
/// [Attributes](crate::manual::attributes) in the manual lists every option.
#[diagnostic::on_unimplemented(note = "add `#[derive(NetSync)]` to `{Self}`")]
pub trait NetSync: Sized + Send + Sync + 'static {
    #[doc(hidden)]
    fn describe() -> Description<Self>;

    #[doc(hidden)]
    fn construct(values: &mut Values) -> Self;
}

/// The values of a type's synced fields in declaration order. A nested struct's fields are listed
/// where that struct is declared.
pub struct Values(std::vec::IntoIter<Boxed>);

impl Values {
    pub(crate) fn new(values: Vec<Boxed>) -> Self {
        Self(values.into_iter())
    }

    /// Takes the value of the next field.
    pub fn take<T: 'static>(&mut self) -> T {
        let value = self.0.next().and_then(|value| value.downcast().ok());
        *value.expect("the derive asks for each field in turn, by its own type")
    }
}

/// Registers a nested struct's hooks, given its label for messages.
type RegisterHooks = Box<dyn FnOnce(&mut World, &str) -> Box<dyn AnyNested>>;

/// A nested struct that is not registered yet.
pub(super) struct Branch {
    name: String,
    /// The positions of its fields among the leaves.
    leaves: Range<usize>,
    register: RegisterHooks,
}

impl Branch {
    pub(super) fn register(self, world: &mut World, component: &str) -> NestedType {
        let hooks = (self.register)(world, &format!("{component}.{}", self.name));
        NestedType { name: self.name, leaves: self.leaves, hooks }
    }
}

/// A `C`'s synced fields. Those of a nested struct count as its own.
pub struct Description<C> {
    pub(crate) name: String,
    /// Whether the whole type is `private`.
    pub(crate) private: bool,
    /// Makes the default value, if the type is an `input`.
    pub(crate) input: Option<fn() -> C>,
    pub(crate) relation: Option<Relation>,
    /// Replaces the `build` function of the type's storage.
    pub(crate) build: Option<Build>,
    /// Whether it is likely a mistake if a server has it on an entity without `Networked`.
    pub(crate) expects_networked: bool,
    pub(super) leaves: Vec<Leaf>,
    pub(super) branches: Vec<Branch>,
    described: PhantomData<C>,
}

impl<C: 'static> Description<C> {
    /// A type with no fields yet.
    pub fn new(name: String) -> Self {
        Self {
            name,
            private: false,
            input: None,
            relation: None,
            build: None,
            expects_networked: false,
            leaves: Vec::new(),
            branches: Vec::new(),
            described: PhantomData,
        }
    }

    /// `private` on the type.
    pub fn private(&mut self) {
        self.private = true;
    }

    /// `input` on the type.
    pub fn input(&mut self, initial: fn() -> C) {
        self.input = Some(initial);
    }

    /// Adds the next synced field.
    pub fn add<T: Send + Sync + 'static>(&mut self, field: Field<C, T>) {
        self.leaves.push(field.into_leaf());
    }

    /// Adds the fields of a nested struct.
    pub fn nest<T: Send + Sync + 'static>(&mut self, nested: Nested<C, T>) {
        let Nested { name, lens, inner, construct, options, initial, hooks } = nested;
        assert!(
            !inner.private,
            "`{}.{name}` is nested, and its type is `private`; put `private` on the field instead",
            self.name,
        );
        assert!(inner.input.is_none(), "`{}.{name}` is an input, which can't be nested", self.name);
        let start = self.leaves.len();
        let lens: Arc<dyn AnyLens> = Arc::new(lens);
        for mut leaf in inner.leaves {
            // This comes first, as it needs the leaf's path to start at the nested struct.
            if let Some(initial) = initial {
                leaf.make_private(move || Box::new(initial()));
            }
            leaf.spec.name = nested_name(name, &leaf.spec.name);
            leaf.spec.path.insert(0, lens.clone());
            leaf.spec.options.inherit(options);
            self.leaves.push(leaf);
        }
        for branch in inner.branches {
            self.branches.push(Branch {
                name: nested_name(name, &branch.name),
                leaves: start + branch.leaves.start..start + branch.leaves.end,
                register: branch.register,
            });
        }
        self.branches.push(Branch {
            name: name.into(),
            leaves: start..self.leaves.len(),
            register: Box::new(move |world, label| {
                Box::new(NestedHooks { hooks: Hooks::register(world, label, hooks), construct })
            }),
        });
    }
}

/// The name of a field inside the nested field `outer`. The one field of a type that is sent whole
/// has no name of its own.
fn nested_name(outer: &str, inner: &str) -> String {
    if inner.is_empty() { outer.into() } else { format!("{outer}.{inner}") }
}

/// A `nested` `T` inside a `C`, with the options that its fields take on.
pub struct Nested<C, T: 'static> {
    name: &'static str,
    lens: Lens<C, T>,
    inner: Description<T>,
    construct: fn(&mut Values) -> T,
    options: FieldOptions,
    initial: Option<fn() -> T>,
    hooks: Vec<(Side, AnyHook<T>)>,
}

impl<C, T: 'static> Nested<C, T> {
    /// A struct's field.
    pub fn new(
        name: &'static str,
        get: fn(&C) -> &T,
        get_mut: fn(&mut C) -> &mut T,
        (inner, construct): (Description<T>, fn(&mut Values) -> T),
    ) -> Self {
        Self {
            name,
            lens: Lens { get, get_mut },
            inner,
            construct,
            options: FieldOptions::default(),
            initial: None,
            hooks: Vec::new(),
        }
    }

    /// `interval = seconds`.
    pub fn interval(mut self, seconds: f64) -> Self {
        self.options.interval = Some(Duration::from_secs_f64(seconds));
        self
    }

    /// `unreliable`.
    pub fn unreliable(mut self) -> Self {
        self.options.unreliable = true;
        self
    }

    /// `from_owner`.
    pub fn from_owner(mut self) -> Self {
        self.options.from_owner = true;
        self
    }

    /// `timed`.
    pub fn timed(mut self) -> Self {
        self.options.timed = true;
        self
    }

    /// `predict`.
    pub fn predict(mut self) -> Self {
        self.options.predict = true;
        self
    }

    /// `unseen_entities`.
    pub fn unseen_entities(mut self) -> Self {
        self.options.unseen_entities = true;
        self
    }

    /// `private`. `initial` makes the value for the clients that may not see the struct.
    pub fn private(mut self, initial: fn() -> T) -> Self {
        self.initial = Some(initial);
        self
    }

    /// `hook = system`.
    pub fn hook<M>(mut self, system: impl Hook<T, M>) -> Self {
        self.hooks.push((Side::Client, system.boxed()));
        self
    }

    /// `server_hook = system`.
    pub fn server_hook<M>(mut self, system: impl Hook<T, M>) -> Self {
        self.hooks.push((Side::Server, system.boxed()));
        self
    }
}
