//! A synced field, as the derive describes it.

use std::{marker::PhantomData, sync::Arc, time::Duration};

use bevy_ecs::{prelude::*, system::BoxedSystem};

use super::{
    access::{Access, AnyAccess},
    bounds::{Hook, Validate, Value},
    column::{Column, TypedColumn},
    format::Format,
    hook::FieldChange,
    quantize::Quantizer,
    short_name,
};
use crate::{
    OwnerWrite, Verdict,
    authority::{self, Validator},
    transport::endpoint::Side,
};

#[derive(Clone, Copy, Default)]
pub(crate) struct FieldOptions {
    pub(crate) interval: Option<Duration>,
    pub(crate) unreliable: bool,
    pub(crate) interpolate: bool,
    pub(crate) from_owner: bool,
}

/// A `T` inside a `C`, with its options.
pub struct Field<C, T: 'static> {
    name: &'static str,
    layout: Vec<String>,
    access: Access<C, T>,
    options: FieldOptions,
    /// The options again, as the hello compares them.
    written: Vec<String>,
    hooks: Vec<(Side, BoxedSystem<FieldChange<'static, T>>)>,
    validator: Option<BoxedSystem<OwnerWrite<'static, T>, Verdict<T>>>,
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
            access: Access { get, get_mut, clone: value.clone, format: value.format, mix: None },
            options: FieldOptions::default(),
            written: Vec::new(),
            hooks: Vec::new(),
            validator: None,
        }
    }

    /// Records an option that both sides must share.
    pub fn option(mut self, option: &str) -> Self {
        self.written.push(option.into());
        self
    }

    /// `interval = seconds`.
    pub fn interval(mut self, seconds: f64) -> Self {
        self.options.interval = Some(Duration::from_secs_f64(seconds));
        self.option(&format!("interval = {seconds}"))
    }

    /// `precision` or `angle`.
    pub fn quantized(mut self, quantizer: Quantizer<T>) -> Self {
        self.access.format = Format::Quantized(quantizer);
        self
    }

    /// `unreliable`.
    pub fn unreliable(mut self) -> Self {
        self.options.unreliable = true;
        self.option("unreliable")
    }

    /// `interpolate`.
    pub fn interpolate(mut self, mix: fn(&T, &T, f32) -> T) -> Self {
        self.access.mix = Some(mix);
        (self.options.interpolate, self.options.unreliable) = (true, true);
        self.option("interpolate")
    }

    /// `from_owner`.
    pub fn from_owner(mut self) -> Self {
        self.options.from_owner = true;
        self.option("from_owner")
    }

    /// `validate = system`.
    pub fn validate<M>(mut self, system: impl Validate<T, M>) -> Self {
        self.validator = Some(system.boxed());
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

    pub(crate) fn register(mut self, world: &mut World, component: &str) -> FieldType {
        let (label, subject) = match self.name {
            WHOLE => (component.to_owned(), component),
            name => (format!("{component}.{name}"), name),
        };
        let codes = match &mut self.access.format {
            Format::Quantized(quantizer) => quantizer.len,
            Format::Serde { codec, .. } => {
                // NaN would spread through interpolation, and an owner's through the server's game.
                codec.finite_only = self.options.interpolate || self.options.from_owner;
                0
            }
        };
        let mut column = TypedColumn::new(self.access, &label);
        for (side, system) in self.hooks {
            column.add_hook(side, world.register_boxed_system(system));
        }
        let validator = self.validator.map(|system| {
            authority::validator(
                world.register_boxed_system(system),
                label.clone(),
                |all| all,
                |_, all| all,
            )
        });
        let options = self.written.iter().map(|option| format!("{option} on {subject}"));
        FieldType {
            name: self.name,
            parts: self.layout.into_iter().chain(options).collect(),
            label,
            options: self.options,
            codes,
            access: Arc::new(self.access),
            validators: validator.into_iter().collect(),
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
#[derive(Clone)]
pub(crate) struct FieldType {
    pub(crate) name: &'static str,
    /// Such as `Door.open`, for messages.
    pub(crate) label: String,
    pub(crate) options: FieldOptions,
    /// How many numbers it is quantized to, if it is.
    pub(crate) codes: usize,
    pub(crate) parts: Vec<String>,
    pub(crate) access: Arc<dyn AnyAccess>,
    pub(crate) validators: Vec<Validator>,
    /// Empty; each session copies it.
    pub(crate) column: Box<dyn Column>,
}

impl Clone for Box<dyn Column> {
    fn clone(&self) -> Self {
        self.empty_copy(None)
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
