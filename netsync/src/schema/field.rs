//! A synced field: as the derive describes it ([`Field`]), with its types erased ([`Leaf`]), and
//! once it is registered ([`FieldType`]).

use std::{any::Any, marker::PhantomData, sync::Arc, time::Duration};

use bevy_ecs::{prelude::*, system::BoxedSystem};

use super::{
    access::{Access, AnyAccess, AnyLens, Boxed, Lens},
    authority,
    authority::{OwnerWrite, Validator, Verdict},
    bounds::{Hook, Validate, Value},
    column::{Column, TypedColumn},
    diff::Differ,
    examine,
    format::Format,
    hook::{AnyHook, Hooks},
    quantize::Quantizer,
};
use crate::base::{name::short_name, side::Side};

/// The options in a field's `#[sync(...)]` that decide how it is sent.
#[derive(Clone, Copy, Default)]
pub(crate) struct FieldOptions {
    pub(crate) interval: Option<Duration>,
    pub(crate) unreliable: bool,
    pub(crate) interpolate: bool,
    pub(crate) from_owner: bool,
    pub(crate) unseen_entities: bool,
    pub(crate) diff: bool,
    pub(crate) timed: bool,
    pub(crate) predict: bool,
    pub(crate) once: bool,
    pub(crate) angle: bool,
    /// The field belongs to an input.
    pub(super) input: bool,
}

impl FieldOptions {
    /// Takes on the options of the `nested` field that holds this one. Its own interval wins.
    pub(super) fn inherit(&mut self, outer: Self) {
        self.interval = self.interval.or(outer.interval);
        self.unreliable |= outer.unreliable;
        self.from_owner |= outer.from_owner;
        self.unseen_entities |= outer.unseen_entities;
        self.timed |= outer.timed;
        self.predict |= outer.predict;
    }
}

/// Makes the value of a private field for the clients that don't receive it.
pub(crate) type Initial = Arc<dyn Fn() -> Boxed + Send + Sync>;

/// The part of a field's description that doesn't depend on its types, so that nesting can change
/// it.
#[derive(Default)]
pub(super) struct Spec {
    /// Empty for the one field of a type that is sent whole.
    pub(super) name: String,
    /// The lenses that lead from the component to the struct that declares the field.
    pub(super) path: Vec<Arc<dyn AnyLens>>,
    pub(super) options: FieldOptions,
    pub(super) initial: Option<Initial>,
    /// Its type, or the variants and fields of an enum.
    layout: Vec<String>,
    /// Other options as text. They are kept only so that the hello can compare them.
    extra_options: Vec<String>,
}

impl Spec {
    /// Everything about the field that both sides must agree on, as lines of text.
    fn parts(&self, component: &str) -> Vec<String> {
        let FieldOptions {
            interval,
            unreliable,
            interpolate,
            from_owner,
            unseen_entities,
            diff,
            timed,
            predict,
            once,
            angle: _,
            input: _,
        } = self.options;
        let flags = [
            ("unreliable", unreliable && !interpolate),
            ("interpolate", interpolate),
            ("from_owner", from_owner),
            ("unseen_entities", unseen_entities),
            ("diff", diff),
            ("timed", timed),
            ("predict", predict),
            ("once", once),
            ("private", self.initial.is_some()),
        ];
        let mut options = Vec::new();
        if let Some(interval) = interval {
            options.push(format!("interval = {}", interval.as_secs_f64()));
        }
        options.extend_from_slice(&self.extra_options);
        for (flag, is_set) in flags {
            if is_set {
                options.push(flag.to_string());
            }
        }

        let name = self.name.as_str();
        let prefix = if name.is_empty() { String::new() } else { format!("{name}: ") };
        let subject = if name.is_empty() { component } else { name };
        let layout = self.layout.iter().map(|part| format!("{prefix}{part}"));
        layout.chain(options.iter().map(|option| format!("{option} on {subject}"))).collect()
    }
}

/// A [`Field`] with its types erased.
pub(super) struct Leaf {
    pub(super) spec: Spec,
    /// Clones the value out of the struct that declares it.
    extract: Arc<dyn Fn(&dyn Any) -> Boxed + Send + Sync>,
    register: Box<dyn FnOnce(&mut World, Spec, &str, usize) -> FieldType>,
}

impl Leaf {
    /// Makes the field private because a struct that holds it is. `outer` makes the default of that
    /// struct, which is where the field's path starts.
    pub(super) fn make_private(&mut self, outer: impl Fn() -> Boxed + Send + Sync + 'static) {
        let path = self.spec.path.clone();
        let extract = self.extract.clone();
        self.spec.initial = Some(Arc::new(move || {
            let outer = outer();
            let holder = path.iter().fold(&*outer as &dyn Any, |outer, lens| lens.get(outer));
            extract(holder)
        }));
    }

    /// Registers the field's systems. `declared` is its position among the component's fields.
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
                exact: format,
                mix: None,
            },
            differ: None,
            hooks: Vec::new(),
            validator: None,
        }
    }

    /// Records an option that both sides must share.
    pub fn option(mut self, option: &str) -> Self {
        self.spec.extra_options.push(option.into());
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
        self.spec.options.angle = quantizer.is_for_angles();
        self
    }

    /// `unreliable`.
    pub fn unreliable(mut self) -> Self {
        self.spec.options.unreliable = true;
        self
    }

    /// `interpolate`.
    pub fn interpolate(mut self, mix: fn(&T, &T, f32) -> T) -> Self {
        self.access.mix = Some(mix);
        self.spec.options.interpolate = true;
        self.unreliable()
    }

    /// `from_owner`.
    pub fn from_owner(mut self) -> Self {
        self.spec.options.from_owner = true;
        self
    }

    /// `unseen_entities`.
    pub fn unseen_entities(mut self) -> Self {
        self.spec.options.unseen_entities = true;
        self
    }

    /// `timed`.
    pub fn timed(mut self) -> Self {
        self.spec.options.timed = true;
        self
    }

    /// `predict`.
    pub fn predict(mut self) -> Self {
        self.spec.options.predict = true;
        self
    }

    /// `once`.
    pub fn once(mut self) -> Self {
        self.spec.options.once = true;
        self
    }

    /// `diff`.
    pub fn diff(mut self, differ: Differ<T>) -> Self {
        self.differ = Some(differ);
        self.spec.options.diff = true;
        self
    }

    /// `private`. `initial` makes the value for the clients that may not see the field.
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
        let mut shape = Vec::new();
        let (codes, code_bytes) = match &mut self.access.format {
            Format::Quantized(quantizer) => (quantizer.len, quantizer.bytes),
            Format::Serde { codec, .. } => {
                // NaN would spread through interpolation, or from an owner into the server's game.
                codec.finite_only = options.interpolate || options.from_owner || options.input;
                shape = examine(codec, &label);
                (0, 0)
            }
        };
        let hooks = Hooks::register(world, &label, self.hooks);
        let mut validators = Vec::new();
        if let Some(system) = self.validator {
            let system = world.register_boxed_system(system);
            validators.push(authority::validator(system, label.clone()));
        }
        FieldType {
            name,
            label,
            declared,
            options,
            initial,
            codes,
            code_bytes,
            parts,
            shape,
            access: Arc::new(self.access.clone()),
            validators,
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
    /// Its path in the component, which is empty for a type that is sent whole.
    pub(crate) name: String,
    /// Its name for messages, such as `Door.open`.
    pub(crate) label: String,
    /// Its position among all the synced fields of its type, public and private.
    pub(crate) declared: usize,
    pub(crate) options: FieldOptions,
    /// Present if the field is private.
    pub(crate) initial: Option<Initial>,
    /// How many codes it is quantized to, which is zero if it is not quantized.
    pub(crate) codes: usize,
    /// About how many bytes those take.
    pub(crate) code_bytes: usize,
    /// Its type and options, which both sides must agree on.
    pub(crate) parts: Vec<String>,
    /// What its values consist of, unless it is quantized.
    pub(crate) shape: Vec<String>,
    pub(crate) access: Arc<dyn AnyAccess>,
    pub(crate) validators: Vec<Validator>,
    /// An empty column with the field's hooks, which each session copies.
    pub(crate) column: Box<dyn Column>,
}

/// Names the synced field of a `C` that holds a `T`. Make one with [`field!`](crate::field!).
pub struct FieldRef<C, T> {
    pub(crate) name: &'static str,
    types: PhantomData<fn(C) -> T>,
}

/// What [`field!`](crate::field!) expands to. The accessor makes the compiler check the name.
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
