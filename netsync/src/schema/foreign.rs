//! Syncing other crates' components, which can't take the derive. Such a component is either sent
//! whole, or through a *stand-in*: a struct of the game's that holds the fields to send.

use std::any::Any;

use bevy_ecs::prelude::*;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    bounds::{InPlace, Value},
    bundle::Part,
    component,
    description::{Description, NetSync},
    field::Field,
    format::Format,
    storage::{Storage, scanner},
};
use crate::{
    base::name::short_name,
    wire::{
        value,
        value::{Codec, Plain},
    },
};

/// A struct of your own whose `#[sync]` fields travel in place of the component `C`.
///
/// ```
/// # use bevy_ecs_0_19::{self as bevy_ecs, prelude::*};
/// # use bevy_math_0_19::Vec3;
/// # use netsync::prelude::*;
/// # mod physics { use bevy_ecs_0_19 as bevy_ecs; #[derive(bevy_ecs_0_19::component::Component, Default)] pub struct Body { pub velocity: bevy_math_0_19::Vec3, pub mass: f32 } }
/// use physics::Body;
///
/// #[derive(NetSync)]
/// struct NetBody {
///     #[sync(unreliable, precision = 0.01)]
///     velocity: Vec3,
/// }
///
/// impl StandIn<Body> for NetBody {
///     fn from_component(body: &Body) -> Self {
///         Self { velocity: body.velocity }
///     }
///
///     fn into_component(self) -> Body {
///         Body { velocity: self.velocity, ..Body::default() }
///     }
///
///     fn apply(self, body: &mut Body) {
///         body.velocity = self.velocity;
///     }
/// }
///
/// # let mut app = bevy_app_0_19::App::new();
/// app.sync_component_as::<Body, NetBody>();
/// ```
pub trait StandIn<C>: NetSync {
    /// Reads the component. This runs whenever it may have changed.
    fn from_component(component: &C) -> Self;

    /// Makes the component for an entity that has none yet.
    fn into_component(self) -> C;

    /// Updates the component. The default replaces it; write your own to keep the rest of it.
    fn apply(self, component: &mut C) {
        *component = self.into_component();
    }
}

/// Syncs the component `C` through its stand-in `S`.
pub(crate) fn register_stand_in<C: Component<Mutability: InPlace<C>>, S: StandIn<C>>(
    world: &mut World,
) {
    let storage = Storage {
        read: |world, entity, read| {
            if let Some(component) = world.get::<C>(entity) {
                read(&S::from_component(component));
            }
        },
        write: |world, entity, write| {
            if let Some(mut component) = C::Mutability::get_mut(world, entity) {
                edit_through::<C, S>(&mut component, write);
            }
        },
        modify: |entity, modify| {
            entity.modify_component(|component: &mut C| edit_through::<C, S>(component, modify));
        },
        build: |mut values, parts| {
            parts.push(Part::new(S::construct(&mut values).into_component()))
        },
        take: None,
        scanner: scanner::<Changed<C>>,
        overrides: None,
        exact: false,
    };
    component::register::<C, S>(world, S::describe(), storage);
}

fn edit_through<C, S: StandIn<C>>(component: &mut C, edit: &mut dyn FnMut(&mut dyn Any)) {
    let mut stand_in = S::from_component(component);
    edit(&mut stand_in);
    stand_in.apply(component);
}

/// Describes a type as one field, which is compared by its bytes as it may lack `PartialEq`.
pub(crate) fn whole<C: Serialize + DeserializeOwned + Clone + Send + Sync + 'static>()
-> Description<C> {
    let format = Format::Serde { same: value::same::<C, Plain, 0>, codec: Codec::plain() };
    let mut description = Description::new(short_name::<C>());
    description.add(Field::whole(Vec::new(), Value { clone: C::clone, format }));
    description
}

/// Syncs the component `C` as one value.
pub(crate) fn register_whole<C>(world: &mut World)
where
    C: Component<Mutability: InPlace<C>> + Serialize + DeserializeOwned + Clone,
{
    let storage =
        Storage::with_build::<C>(|mut values, parts| parts.push(Part::new(values.take::<C>())));
    component::register::<C, C>(world, whole(), storage);
}
