//! A synced field, as the derive describes it.

use std::{marker::PhantomData, time::Duration};

use bevy_ecs::{prelude::*, system::BoxedSystem};

use super::{
    bounds::{Hook, Value},
    column::{Access, Column, TypedColumn},
    hook::FieldChange,
    short_name,
};
use crate::transport::endpoint::Side;

/// A `T` inside a `C`, with its options.
pub struct Field<C, T: 'static> {
    name: &'static str,
    layout: Vec<String>,
    access: Access<C, T>,
    interval: Option<Duration>,
    with: Option<&'static str>,
    hooks: Vec<(Side, BoxedSystem<FieldChange<'static, T>>)>,
}

/// The name of the one field of a type that is sent whole.
const WHOLE: &str = "";

impl<C: 'static, T: Send + Sync + 'static> Field<C, T> {
    /// A struct's field.
    pub fn new(
        name: &'static str,
        get: fn(&C) -> &T,
        get_mut: fn(&mut C) -> &mut T,
        value: Value<T>,
    ) -> Self {
        Self {
            name,
            layout: vec![format!("{name}: {}", short_name::<T>())],
            access: Access { get, get_mut, value },
            interval: None,
            with: None,
            hooks: Vec::new(),
        }
    }

    /// `interval = seconds`.
    pub fn interval(mut self, seconds: f64) -> Self {
        self.interval = Some(Duration::from_secs_f64(seconds));
        self
    }

    /// `with = module`.
    pub fn with(mut self, module: &'static str) -> Self {
        self.with = Some(module);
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

    pub(crate) fn register(self, world: &mut World, component: &str) -> FieldType {
        let label = match self.name {
            WHOLE => component.to_owned(),
            name => format!("{component}.{name}"),
        };
        let mut column = TypedColumn::new(self.access, &label);
        for (side, system) in self.hooks {
            column.add_hook(side, world.register_boxed_system(system));
        }
        let options = [
            self.interval.map(|interval| format!("interval = {}", interval.as_secs_f64())),
            self.with.map(|module| format!("with = {module}")),
        ];
        let subject = if self.name == WHOLE { component } else { self.name };
        let options = options.into_iter().flatten().map(|option| format!("{option} on {subject}"));
        FieldType {
            name: self.name,
            parts: self.layout.into_iter().chain(options).collect(),
            label,
            interval: self.interval,
            column: Box::new(column),
        }
    }
}

impl<C: Send + Sync + 'static> Field<C, C> {
    /// An enum.
    pub fn whole(layout: Vec<String>, value: Value<C>) -> Self {
        Self { layout, ..Self::new(WHOLE, |whole| whole, |whole| whole, value) }
    }
}

/// A registered field.
pub(crate) struct FieldType {
    pub(crate) name: &'static str,
    /// Such as `Door.open`, for messages.
    pub(crate) label: String,
    pub(crate) interval: Option<Duration>,
    pub(crate) parts: Vec<String>,
    /// Empty; each session copies it.
    pub(crate) column: Box<dyn Column>,
}

impl Clone for FieldType {
    fn clone(&self) -> Self {
        Self {
            label: self.label.clone(),
            parts: self.parts.clone(),
            column: self.column.empty_copy(None),
            ..*self
        }
    }
}

/// Names the synced field of a `C` that holds a `T`. Make one with [`field!`](crate::field!).
pub struct FieldRef<C, T> {
    pub(crate) name: &'static str,
    types: PhantomData<fn(C) -> T>,
}

/// What [`field!`](crate::field!) expands to. The accessor has the compiler check the name.
pub fn field_ref<C, T>(name: &'static str, _: fn(&C) -> &T) -> FieldRef<C, T> {
    FieldRef { name, types: PhantomData }
}

/// Names a synced field for [`add_hook`](crate::NetSyncAppExt::add_hook): `field!(Door, open)`,
/// `field!(Score, 0)`, or `field!(Phase)` for an enum.
#[macro_export]
macro_rules! field {
    ($component:ty, $field:tt) => {
        $crate::__private::field_ref::<$component, _>(stringify!($field), |c| &c.$field)
    };
    ($component:ty) => {
        $crate::__private::field_ref::<$component, _>("", |c| c)
    };
}
