//! What the derives ask of users' types. Each trait exists for its error message.
//!
//! They have no supertraits, because the compiler would report each missing one separately.

use bevy_ecs::{
    component::{Immutable, Mutable},
    prelude::*,
    system::{BoxedSystem, IntoSystem},
};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    authority::{OwnerWrite, Verdict},
    call_type::Subject,
    description::{Description, NetSync, Values},
    diff::{Diff, Edits},
    format::Format,
    hook::{AnyHook, FieldChange},
};
use crate::{
    base::name::short_name,
    wire::{
        value,
        value::{Codec, Plain, With},
    },
};

/// The functions that clone, compare and encode a field's value.
pub struct Value<T> {
    pub(crate) clone: fn(&T) -> T,
    pub(crate) format: Format<T>,
}

impl<T: PartialEq> Value<T> {
    /// For a type of netsync's own whose equal values are known to arrive alike, which spares encoding them.
    pub(crate) fn with_exact_equality(mut self) -> Self {
        if let Format::Serde { same, .. } = &mut self.format {
            *same = T::eq;
        }
        self
    }
}

/// The type of a `#[sync]` field.
#[diagnostic::on_unimplemented(
    message = "`{Self}` can't be synced",
    label = "needs `Serialize`, `Deserialize`, `Clone` and `PartialEq`",
    note = "derive those four on it, use `#[sync(with = module)]` in place of the first two, or remove `#[sync]`"
)]
pub trait SyncedField: Sized {
    /// Returns the functions that handle a value of this type.
    fn value() -> Value<Self>;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + Clone + PartialEq> SyncedField for T {
    fn value() -> Value<Self> {
        <T as Comparable>::value::<Plain, 0>()
    }
}

/// The type of a `#[sync(with = ...)]` field.
#[diagnostic::on_unimplemented(
    message = "netsync can't tell when a `{Self}` changes",
    label = "needs `Clone` and `PartialEq`",
    note = "derive those two on it, or remove `#[sync]`"
)]
pub trait Comparable: Sized {
    /// Returns the functions that handle a value of this type.
    fn value<W: With<Self, N>, const N: usize>() -> Value<Self>;
}

#[diagnostic::do_not_recommend]
impl<T: Clone + PartialEq> Comparable for T {
    fn value<W: With<Self, N>, const N: usize>() -> Value<Self> {
        let format =
            Format::Serde { same: value::comparison::<T, W, N>(), codec: Codec::new::<W, N>() };
        Value { clone: T::clone, format }
    }
}

/// The type of a field without `#[sync]`.
#[diagnostic::on_unimplemented(
    message = "a field without `#[sync]` starts at its `Default` on clients, and `{Self}` has none",
    label = "needs `Default`",
    note = "implement `Default`, wrap it in an `Option`, or add `#[sync]`"
)]
pub trait LocalField {
    /// The value that the field starts with on a client.
    fn initial() -> Self;
}

#[diagnostic::do_not_recommend]
impl<T: Default> LocalField for T {
    fn initial() -> Self {
        T::default()
    }
}

/// The type of a `private` field.
#[diagnostic::on_unimplemented(
    message = "those who may not see a `private` field hold its `Default`, and `{Self}` has none",
    label = "needs `Default`",
    note = "implement `Default`, wrap it in an `Option`, or put `private` on the whole type"
)]
pub trait PrivateField {
    /// The value that a client holds if it may not see the field.
    fn initial() -> Self;
}

#[diagnostic::do_not_recommend]
impl<T: Default> PrivateField for T {
    fn initial() -> Self {
        T::default()
    }
}

/// A type with `input`.
#[diagnostic::on_unimplemented(
    message = "an input is at its `Default` while nobody gives it, and `{Self}` has none",
    label = "needs `Default`",
    note = "add `#[derive(Default)]`"
)]
pub trait Input {
    /// The input of a player who does nothing.
    fn initial() -> Self;
}

#[diagnostic::do_not_recommend]
impl<T: Default> Input for T {
    fn initial() -> Self {
        T::default()
    }
}

/// The type of a `nested` field.
#[diagnostic::on_unimplemented(
    message = "`{Self}` can't be `nested`",
    label = "needs `#[derive(NetSync)]`, and `#[sync]` on the fields to send",
    note = "or remove `nested` to send it whole"
)]
pub trait NestedField: Sized {
    /// Returns the type's description, and the function that builds it from its fields.
    fn describe() -> (Description<Self>, fn(&mut Values) -> Self);
    /// Builds the struct from the values of its synced fields.
    fn construct(values: &mut Values) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T: NetSync> NestedField for T {
    fn describe() -> (Description<Self>, fn(&mut Values) -> Self) {
        (<T as NetSync>::describe(), <T as NetSync>::construct)
    }

    fn construct(values: &mut Values) -> Self {
        <T as NetSync>::construct(values)
    }
}

/// A system that can be the hook of a `T` field.
#[diagnostic::on_unimplemented(
    message = "this can't be the hook of a `{T}` field",
    label = "its first parameter must be `FieldChange<{T}>`, or for a collection `Edits<{T}>`",
    note = "a hook is a system: `fn hook(change: FieldChange<{T}>, /* system parameters */)`, returning `()` or `Result`"
)]
pub trait Hook<T: 'static, M> {
    /// Boxes the system.
    fn boxed(self) -> AnyHook<T>;
}

#[diagnostic::do_not_recommend]
impl<T: 'static, M, S: IntoSystem<FieldChange<'static, T>, (), M>> Hook<T, (M,)> for S {
    fn boxed(self) -> AnyHook<T> {
        AnyHook::Change(Box::new(IntoSystem::into_system(self)))
    }
}

#[diagnostic::do_not_recommend]
impl<T: Diff, M, S: IntoSystem<Edits<'static, T>, (), M>> Hook<T, (M, ())> for S {
    fn boxed(self) -> AnyHook<T> {
        AnyHook::Edits(Box::new(IntoSystem::into_system(self)), T::differ())
    }
}

/// A system that can be the validator of a `T` field.
#[diagnostic::on_unimplemented(
    message = "this can't validate a `{T}` field",
    label = "it must take `OwnerWrite<{T}>` first, and return `Verdict<{T}>`",
    note = "a validator is a system: `fn check(write: OwnerWrite<{T}>, /* system parameters */) -> Verdict<{T}>`"
)]
pub trait Validate<T: 'static, M> {
    /// Boxes the system.
    fn boxed(self) -> BoxedSystem<OwnerWrite<'static, T>, Verdict<T>>;
}

#[diagnostic::do_not_recommend]
impl<T: 'static, M, S: IntoSystem<OwnerWrite<'static, T>, Verdict<T>, M>> Validate<T, M> for S {
    fn boxed(self) -> BoxedSystem<OwnerWrite<'static, T>, Verdict<T>> {
        Box::new(IntoSystem::into_system(self))
    }
}

/// A command, an RPC or an answer.
#[diagnostic::on_unimplemented(
    message = "`{Self}` can't be sent",
    label = "needs `Serialize` and `Deserialize`",
    note = "add `#[derive(serde::Serialize, serde::Deserialize)]`"
)]
pub trait Payload: Sized {
    /// Returns the type's encoding.
    fn codec() -> Codec<Self>;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned> Payload for T {
    fn codec() -> Codec<Self> {
        Codec::plain()
    }
}

/// The component that a call's `on = ...` names.
#[diagnostic::on_unimplemented(
    message = "`on` names a component that the target must have, and `{Self}` is not one",
    label = "needs `#[derive(Component)]`"
)]
pub trait CallSubject {
    /// Returns the check that a call's target has this component.
    fn subject() -> Subject;
}

#[diagnostic::do_not_recommend]
impl<T: Component> CallSubject for T {
    fn subject() -> Subject {
        Subject { name: short_name::<T>(), is_on: |world, entity| world.get::<T>(entity).is_some() }
    }
}

/// The target of a call without `on`.
pub enum NoEntity {}
/// The target of a call with `on`.
pub enum OnEntity {}
/// The target of a call whose derive failed. It meets both bounds, so that no more errors follow.
pub enum AnyTarget {}

/// Holds for the target of a call `C` that is about an entity.
#[diagnostic::on_unimplemented(
    message = "`{C}` is not about an entity",
    label = "this needs a call with `#[sync(on = MyComponent)]`",
    note = "add that to `{C}`, or send it through `commands` itself"
)]
pub trait WithEntity<C> {}

#[diagnostic::do_not_recommend]
impl<C> WithEntity<C> for OnEntity {}
#[diagnostic::do_not_recommend]
impl<C> WithEntity<C> for AnyTarget {}

/// Holds for the target of a call `C` that is about no entity.
#[diagnostic::on_unimplemented(
    message = "`{C}` is about an entity",
    label = "send it through `commands.entity(target)`",
    note = "or remove `on = ...` from `{C}`"
)]
pub trait WithoutEntity<C> {}

#[diagnostic::do_not_recommend]
impl<C> WithoutEntity<C> for NoEntity {}
#[diagnostic::do_not_recommend]
impl<C> WithoutEntity<C> for AnyTarget {}

/// Writes to a component `C` in place if it is mutable. Both kinds of mutability implement it.
pub trait InPlace<C> {
    /// Returns `None` if the entity has no `C`, or if `C` is immutable and so can change only by
    /// being inserted again.
    fn get_mut(world: &mut World, entity: Entity) -> Option<Mut<'_, C>>;
}

impl<C: Component<Mutability = Mutable>> InPlace<C> for Mutable {
    fn get_mut(world: &mut World, entity: Entity) -> Option<Mut<'_, C>> {
        world.get_mut(entity)
    }
}

impl<C> InPlace<C> for Immutable {
    fn get_mut(_: &mut World, _: Entity) -> Option<Mut<'_, C>> {
        None
    }
}
