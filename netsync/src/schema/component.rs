//! A synced component, and what netsync does with one without knowing its type.

use std::{
    any::{Any, TypeId},
    sync::Arc,
};

use bevy_ecs::{
    component::ComponentId, entity_disabling::Disabled, prelude::*, query::Allow,
    system::SystemState, world::CommandQueue,
};

use super::{
    Identity, Registered,
    bounds::InPlace,
    column::Column,
    field::{Field, FieldType},
};
use crate::{InScope, Networked, transport::endpoint::Side, wire::frame::Mask};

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
        let mut value: Option<T> = None;
        Column::clone_into(self.columns[field].as_ref(), self.row, &mut value);
        value.expect("the derive asks for each field by its own type")
    }
}

/// Appends the entities whose component was written since the last call.
pub(crate) type Scanner = Box<dyn FnMut(&World, &mut Vec<Entity>) + Send + Sync>;

#[derive(Clone)]
pub(crate) struct ComponentType {
    pub(crate) identity: Identity,
    pub(crate) id: ComponentId,
    pub(crate) fields: Vec<FieldType>,
    pub(crate) get: fn(&World, Entity) -> Option<&dyn Any>,
    /// Marks the component as changed. Runs no game code, and so does nothing for an immutable one.
    pub(crate) get_mut: fn(&mut World, Entity) -> Option<&mut dyn Any>,
    pub(crate) queue_insert: Arc<dyn Fn(Row, Entity, &mut CommandQueue) + Send + Sync>,
    pub(crate) scanner: fn(&mut World, Side) -> Scanner,
}

impl ComponentType {
    pub(crate) fn register<C: Component<Mutability: InPlace<C>> + NetSync>(
        world: &mut World,
    ) -> Self {
        let Description { name, construct, fields } = C::describe();
        Self {
            id: world.register_component::<C>(),
            fields: fields.into_iter().map(|register| register(world, &name)).collect(),
            identity: Identity::of::<C>(name),
            get: |world, entity| Some(world.get::<C>(entity)?),
            get_mut: |world, entity| Some(C::Mutability::get_mut(world, entity)?.into_inner()),
            queue_insert: Arc::new(move |row, entity, queue| {
                let component = construct(row);
                queue.push(move |world: &mut World| {
                    if let Ok(mut entity) = world.get_entity_mut(entity) {
                        entity.insert(component);
                    }
                });
            }),
            scanner: |world, side| match side {
                Side::Server => scanner::<C, Networked>(world),
                Side::Client => scanner::<C, InScope>(world),
            },
        }
    }

    pub(crate) fn all_fields(&self) -> Mask {
        Mask::all(self.fields.len())
    }

    pub(crate) fn is<C: 'static>(&self) -> bool {
        self.identity.type_id == TypeId::of::<C>()
    }
}

fn scanner<C: Component, Marker: Component>(world: &mut World) -> Scanner {
    // Without `Allow`, a write to a disabled entity would be missed for good.
    let mut state =
        SystemState::<Query<Entity, (Changed<C>, With<Marker>, Allow<Disabled>)>>::new(world);
    Box::new(move |world, out| {
        if let Ok(changed) = state.get(world) {
            changed.iter().for_each(|entity| out.push(entity));
        }
    })
}

impl Registered for ComponentType {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn parts(&self) -> Vec<String> {
        self.fields.iter().flat_map(|field| field.parts.clone()).collect()
    }
}
