//! A synced component, and what netsync does with one without knowing its type.

use std::{
    any::{Any, TypeId},
    sync::Arc,
    time::Duration,
};

use bevy_ecs::{
    component::{ComponentId, ComponentMutability},
    entity_disabling::Disabled,
    prelude::*,
    query::{Allow, QueryFilter},
    system::SystemState,
};

use super::{
    Identity, Registered,
    bounds::InPlace,
    column::Column,
    field::{Field, FieldType},
};
use crate::{
    InScope, Networked, SendInterval,
    session::pace::Span,
    transport::endpoint::Side,
    wire::{
        frame::Mask,
        sheet::Shape,
        track::{Roles, Timing},
    },
};

/// A type whose `#[sync]` fields reach every player. Derive it, and register the type with
/// [`sync_component`](crate::NetSyncAppExt::sync_component).
///
/// ```
/// # use bevy_ecs::prelude::*;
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
/// The manual's `docs/fields.md` lists every option.
#[diagnostic::on_unimplemented(note = "add `#[derive(NetSync)]` to `{Self}`")]
pub trait NetSync: Sized + Send + Sync + 'static {
    #[doc(hidden)]
    fn describe() -> Description<Self>;
}

type RegisterField = Box<dyn FnOnce(&mut World, &str) -> FieldType>;

/// A type as the derive describes it.
pub struct Description<C> {
    name: String,
    construct: fn(Row) -> C,
    fields: Vec<RegisterField>,
}

impl<C: 'static> Description<C> {
    /// A type with no fields yet.
    pub fn new(name: String, construct: fn(Row) -> C) -> Self {
        Self { name, construct, fields: Vec::new() }
    }

    /// Adds the next synced field.
    pub fn add<T: Send + Sync + 'static>(&mut self, field: Field<C, T>) {
        self.fields.push(Box::new(|world, component| field.register(world, component)));
    }
}

/// The stored values of one component.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub(crate) columns: &'a [Box<dyn Column>],
    pub(crate) row: usize,
}

impl Row<'_> {
    /// A clone of a field's value.
    pub fn get<T: 'static>(self, field: usize) -> T {
        let value = self.columns[field].boxed(self.row).downcast();
        *value.expect("the derive asks for each field by its own type")
    }
}

/// Appends the entities whose component was written since the last call.
pub(crate) type Scanner = Box<dyn FnMut(&World, &mut Vec<Entity>) + Send + Sync>;

pub(crate) type Insertion = Box<dyn FnOnce(EntityWorldMut) + Send>;

/// Options that an entity sets for itself.
pub(crate) struct Overrides {
    pub(crate) interval: Duration,
    pub(crate) from_owner: bool,
}

/// Where a synced type's values are in the world: in a component of that type, or in others that
/// it stands in for.
#[derive(Clone)]
pub(crate) struct Storage {
    pub(crate) read: fn(&World, Entity, &mut dyn FnMut(&dyn Any)),
    /// Runs no game code, and so does nothing for an immutable component.
    pub(crate) write: fn(&mut World, Entity, &mut dyn FnMut(&mut dyn Any)),
    pub(crate) bundle: Arc<dyn Fn(Row) -> Insertion + Send + Sync>,
    pub(crate) scanner: fn(&mut World, Side) -> Scanner,
    pub(crate) overrides: Option<fn(&World, Entity) -> Option<Overrides>>,
}

#[derive(Clone)]
pub(crate) struct ComponentType {
    pub(crate) identity: Identity,
    pub(crate) id: ComponentId,
    pub(crate) fields: Vec<FieldType>,
    pub(crate) roles: Roles,
    pub(crate) storage: Storage,
}

impl ComponentType {
    pub(crate) fn register<C: Component<Mutability: InPlace<C>> + NetSync>(
        world: &mut World,
    ) -> Self {
        let description = C::describe();
        let construct = description.construct;
        let storage = Storage {
            read: |world, entity, read| {
                world.get::<C>(entity).into_iter().for_each(|found| read(found))
            },
            write: |world, entity, write| {
                C::Mutability::get_mut(world, entity)
                    .into_iter()
                    .for_each(|found| write(found.into_inner()));
            },
            bundle: Arc::new(move |row| {
                let component = construct(row);
                Box::new(|mut entity| _ = entity.insert(component))
            }),
            scanner: scanner::<Changed<C>>,
            overrides: None,
        };
        let registered = Self::stand_in::<C, C>(world, description, storage);
        assert!(
            C::Mutability::MUTABLE
                || registered.roles.from_owner.or(registered.roles.interpolated).is_empty(),
            "`{}` has a `from_owner` or `interpolate` field; remove `#[component(immutable)]`",
            registered.identity.name,
        );
        registered
    }

    /// An `S` that is synced wherever there is a `C`.
    pub(crate) fn stand_in<C: Component, S>(
        world: &mut World,
        description: Description<S>,
        storage: Storage,
    ) -> Self {
        let Description { name, fields, .. } = description;
        let fields: Vec<_> = fields.into_iter().map(|register| register(world, &name)).collect();
        let those = |has: fn(&FieldType) -> bool| {
            (0..fields.len()).filter(|&at| has(&fields[at])).collect()
        };
        Self {
            id: world.register_component::<C>(),
            identity: Identity::of::<C>(name),
            roles: Roles {
                unreliable: those(|field| field.options.unreliable),
                interpolated: those(|field| field.options.interpolate),
                from_owner: those(|field| field.options.from_owner),
            },
            fields,
            storage,
        }
    }

    pub(crate) fn read<R>(
        &self,
        world: &World,
        entity: Entity,
        read: impl FnOnce(&dyn Any) -> R,
    ) -> Option<R> {
        let (mut read, mut result) = (Some(read), None);
        (self.storage.read)(world, entity, &mut |found| {
            result = read.take().map(|read| read(found))
        });
        result
    }

    /// Marks the component as changed. Returns whether it could be written.
    pub(crate) fn write(
        &self,
        world: &mut World,
        entity: Entity,
        mut write: impl FnMut(&mut dyn Any),
    ) -> bool {
        let mut written = false;
        (self.storage.write)(world, entity, &mut |found| {
            write(found);
            written = true;
        });
        written
    }

    /// Those of `fields` in which the component differs from its copy.
    pub(crate) fn differing(&self, fields: Mask, copy: Row, component: &dyn Any) -> Mask {
        let differs = |&field: &usize| {
            let access = &self.fields[field].access;
            !access.same(copy.columns[field].get(copy.row), access.get(component))
        };
        fields.iter().filter(differs).collect()
    }

    pub(crate) fn all_fields(&self) -> Mask {
        Mask::all(self.fields.len())
    }

    pub(crate) fn is<C: 'static>(&self) -> bool {
        self.identity.type_id == TypeId::of::<C>()
    }

    /// Whether any field may be slower than the tick, without a `SendInterval`.
    pub(crate) fn has_intervals(&self) -> bool {
        self.storage.overrides.is_some()
            || self.fields.iter().any(|field| field.options.interval.is_some())
    }

    /// The interval that the entity sets for all these fields.
    pub(crate) fn own_interval(&self, world: &World, entity: Entity) -> Option<Duration> {
        let overrides = || (self.storage.overrides?)(world, entity).map(|own| own.interval);
        world.get::<SendInterval>(entity).map(|interval| interval.0).or_else(overrides)
    }

    /// The fields that are due for an entity without an interval of its own.
    pub(crate) fn due_by_default(&self, span: Span) -> Mask {
        let is_due =
            |&field: &usize| span.is_due(self.fields[field].options.interval.unwrap_or_default());
        (0..self.fields.len()).filter(is_due).collect()
    }

    pub(crate) fn due(&self, world: &World, entity: Entity, span: Span, by_default: Mask) -> Mask {
        match self.own_interval(world, entity) {
            Some(interval) if span.is_due(interval) => self.all_fields(),
            Some(_) => Mask::NONE,
            None => by_default,
        }
    }

    /// The time between samples of `fields`, in milliseconds.
    pub(crate) fn sample_interval(
        &self,
        world: &World,
        entity: Entity,
        fields: Mask,
        tick: Duration,
    ) -> u64 {
        let declared =
            || fields.iter().map(|field| self.fields[field].options.interval).min().flatten();
        let interval = self.own_interval(world, entity).or_else(declared).unwrap_or_default();
        crate::wire::track::millis(interval.max(tick)).max(1)
    }

    /// The tenant, the timing if it is interpolated, and then its unreliable fields in order.
    pub(crate) fn slot_shape(&self) -> Shape {
        let codes = self.roles.unreliable.iter().map(|field| self.fields[field].codes);
        let head = 1 + if self.roles.interpolated.is_empty() { 0 } else { Timing::NUMBERS };
        let blobs = self.roles.unreliable.iter().filter(|&field| self.fields[field].codes == 0);
        Shape { numbers: head + codes.sum::<usize>(), blobs: blobs.count() }
    }
}

pub(crate) fn scanner<F: QueryFilter + 'static>(world: &mut World, side: Side) -> Scanner {
    fn of<F: QueryFilter + 'static>(world: &mut World) -> Scanner {
        // Without `Allow`, a write to a disabled entity would be missed for good.
        let mut state = SystemState::<Query<Entity, (F, Allow<Disabled>)>>::new(world);
        Box::new(move |world, out| {
            if let Ok(changed) = state.get(world) {
                changed.iter().for_each(|entity| out.push(entity));
            }
        })
    }
    match side {
        Side::Server => of::<(F, With<Networked>)>(world),
        Side::Client => of::<(F, With<InScope>)>(world),
    }
}

impl Registered for ComponentType {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn parts(&self) -> Vec<String> {
        self.fields.iter().flat_map(|field| field.parts.clone()).collect()
    }
}
