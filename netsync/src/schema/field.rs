//! A synced field, as the derive describes it.

use std::{any::Any, marker::PhantomData, sync::Arc, time::Duration};

use bevy_ecs::{prelude::*, system::BoxedSystem};

use super::{
    access::{Access, AnyAccess, Boxed, Lens, Step},
    authority,
    authority::{OwnerWrite, Validator, Verdict},
    bounds::{Hook, Validate, Value},
    column::{Column, TypedColumn},
    diff::Differ,
    format::Format,
    hook::{AnyHook, Hooks, Turn},
    quantize::Quantizer,
};
use crate::base::{name::short_name, side::Side};

#[derive(Clone, Copy, Default)]
pub(crate) struct FieldOptions {
    pub(crate) interval: Option<Duration>,
    pub(crate) unreliable: bool,
    pub(crate) interpolate: bool,
    pub(crate) from_owner: bool,
    pub(crate) diff: bool,
}

/// Makes the value of a private field for those who don't receive it.
pub(crate) type Initial = Arc<dyn Fn() -> Boxed + Send + Sync>;

/// What nesting a field can change about it.
#[derive(Default)]
pub(super) struct Spec {
    /// Empty for the one field of a type that is sent whole.
    pub(super) name: String,
    pub(super) path: Vec<Arc<dyn Step>>,
    pub(super) options: FieldOptions,
    pub(super) initial: Option<Initial>,
    /// Its type, or the variants and fields of an enum.
    layout: Vec<String>,
    /// The options that only the hello needs to know of.
    written: Vec<String>,
}

impl Spec {
    /// What both sides must agree on.
    fn parts(&self, component: &str) -> Vec<String> {
        let FieldOptions { interval, unreliable, interpolate, from_owner, diff } = self.options;
        let flags = [
            ("unreliable", unreliable && !interpolate),
            ("interpolate", interpolate),
            ("from_owner", from_owner),
            ("diff", diff),
            ("private", self.initial.is_some()),
        ];
        let options = (interval.iter().map(|of| format!("interval = {}", of.as_secs_f64())))
            .chain(self.written.iter().cloned())
            .chain(flags.iter().filter(|(_, set)| *set).map(|(flag, _)| flag.to_string()));
        let (prefix, subject) = match self.name.as_str() {
            "" => (String::new(), component),
            name => (format!("{name}: "), name),
        };
        let layout = self.layout.iter().map(|part| format!("{prefix}{part}"));
        layout.chain(options.map(|option| format!("{option} on {subject}"))).collect()
    }
}

/// A [`Field`] of any types.
pub(super) struct Leaf {
    pub(super) spec: Spec,
    /// Clones the value out of the struct that declares it.
    extract: Arc<dyn Fn(&dyn Any) -> Boxed + Send + Sync>,
    register: Box<dyn FnOnce(&mut World, Spec, &str, usize) -> FieldType>,
}

impl Leaf {
    /// `outer` makes what the others hold of the struct where the path starts.
    pub(super) fn make_private(&mut self, outer: impl Fn() -> Boxed + Send + Sync + 'static) {
        let (path, extract) = (self.spec.path.clone(), self.extract.clone());
        self.spec.initial = Some(Arc::new(move || {
            extract(path.iter().fold(&*outer() as &dyn Any, |outer, step| step.get(outer)))
        }));
    }

    pub(super) fn register(self, world: &mut World, component: &str, declared: usize) -> FieldType {
        (self.register)(world, self.spec, component, declared)
    }
}

/// A `T` inside a `C`, with its options.
pub struct Field<C, T: 'static> {
    spec: Spec,
    access: Access<C, T>,
    differ: Option<Differ<T>>,
    hooks: Vec<(Side, AnyHook<T>)>,
    validator: Option<BoxedSystem<OwnerWrite<'static, T>, Verdict<T>>>,
}

impl<C: 'static, T: Send + Sync + 'static> Field<C, T> {
    /// A struct's field.
    pub fn new(
        name: &'static str,
        get: fn(&C) -> &T,
        get_mut: fn(&mut C) -> &mut T,
        Value { clone, format }: Value<T>,
    ) -> Self {
        Self {
            spec: Spec { name: name.into(), layout: vec![short_name::<T>()], ..Spec::default() },
            access: Access {
                path: Vec::new(),
                lens: Lens { get, get_mut },
                clone,
                format,
                mix: None,
            },
            differ: None,
            hooks: Vec::new(),
            validator: None,
        }
    }

    /// Records an option that both sides must share.
    pub fn option(mut self, option: &str) -> Self {
        self.spec.written.push(option.into());
        self
    }

    /// `interval = seconds`.
    pub fn interval(mut self, seconds: f64) -> Self {
        self.spec.options.interval = Some(Duration::from_secs_f64(seconds));
        self
    }

    /// `precision` or `angle`.
    pub fn quantized(mut self, quantizer: Quantizer<T>) -> Self {
        self.access.format = Format::Quantized(quantizer);
        self
    }

    /// `unreliable`.
    pub fn unreliable(mut self) -> Self {
        self.spec.options.unreliable = true;
        self
    }

    /// `interpolate`.
    pub fn interpolate(mut self, mix: fn(&T, &T, f32) -> T) -> Self {
        (self.access.mix, self.spec.options.interpolate) = (Some(mix), true);
        self.unreliable()
    }

    /// `from_owner`.
    pub fn from_owner(mut self) -> Self {
        self.spec.options.from_owner = true;
        self
    }

    /// `diff`.
    pub fn diff(mut self, differ: Differ<T>) -> Self {
        (self.differ, self.spec.options.diff) = (Some(differ), true);
        self
    }

    /// `private`, with what the others hold.
    pub fn private(mut self, initial: fn() -> T) -> Self {
        self.spec.initial = Some(Arc::new(move || Box::new(initial())));
        self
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

    pub(super) fn into_leaf(mut self) -> Leaf {
        let access = self.access.clone();
        Leaf {
            spec: std::mem::take(&mut self.spec),
            extract: Arc::new(move |holder| access.boxed(access.live(holder))),
            register: Box::new(move |world, spec, component, declared| {
                Self { spec, ..self }.register(world, component, declared)
            }),
        }
    }

    fn register(mut self, world: &mut World, component: &str, declared: usize) -> FieldType {
        let parts = self.spec.parts(component);
        let Spec { name, path, options, initial, .. } = self.spec;
        let label = if name.is_empty() { component.into() } else { format!("{component}.{name}") };
        self.access.path = path;
        let codes = match &mut self.access.format {
            Format::Quantized(quantizer) => quantizer.len,
            Format::Serde { codec, .. } => {
                // NaN would spread through interpolation, and an owner's through the server's game.
                codec.finite_only = options.interpolate || options.from_owner;
                0
            }
        };
        let mut hooks = Hooks::new(&label);
        self.hooks.into_iter().for_each(|(side, hook)| hooks.add(side, hook.register(world)));
        let validator = self.validator.map(|system| {
            let system = world.register_boxed_system(system);
            authority::validator(system, label.clone(), |all| all, |_, all| all)
        });
        FieldType {
            name,
            label,
            declared,
            options,
            initial,
            codes,
            parts,
            access: Arc::new(self.access.clone()),
            validators: validator.into_iter().collect(),
            column: Box::new(TypedColumn::new(self.access, self.differ, hooks)),
        }
    }
}

impl<C: Send + Sync + 'static> Field<C, C> {
    /// An enum, or another type that is sent whole.
    pub fn whole(layout: Vec<String>, value: Value<C>) -> Self {
        let mut field = Self::new("", |whole| whole, |whole| whole, value);
        field.spec.layout = layout;
        field
    }
}

/// A registered field.
#[derive(Clone)]
pub(crate) struct FieldType {
    pub(crate) name: String,
    /// Such as `Door.open`, for messages.
    pub(crate) label: String,
    /// Its place among the public and the private fields of its type.
    pub(crate) declared: usize,
    pub(crate) options: FieldOptions,
    /// Present if it is private.
    pub(crate) initial: Option<Initial>,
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
        self.empty_copy(None, Turn::default())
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
