//! Collections that are sent as edits, with `#[sync(diff)]`.
//!
//! A *patch* turns a collection's old contents into its new ones, and is what goes over the wire.
//! An [`Edit`] is one step of a patch as a hook sees it, with the old element filled in.

mod keyed;
mod sequence;

use std::{any::Any, fmt, marker::PhantomData};

use bevy_ecs::prelude::*;
use serde::{Serialize, de::DeserializeOwned};

use super::{access::Boxed, hook::Occasion};
use crate::wire::{
    Reader, value,
    value::{Codec, EntityMap, Plain, ValueError},
};

/// A collection that `#[sync(diff)]` can send as edits: `Vec`, `VecDeque`, and the maps and sets of
/// the standard library and of Bevy.
#[diagnostic::on_unimplemented(
    message = "`diff` needs a `Vec`, a `VecDeque`, a map or a set, and `{Self}` is none of them",
    note = "remove `diff`; for a struct, use `nested`"
)]
pub trait Diff: Sized + Send + Sync + 'static {
    /// What identifies an element: its index, its key, or in a set the element itself.
    type Key: Send + Sync + 'static;
    /// An element. In a set it is `()`.
    type Value: Send + Sync + 'static;

    #[doc(hidden)]
    fn differ() -> Differ<Self>;
}

/// One step from a collection's old contents to its new ones.
///
/// An index refers to the list as it is after the earlier edits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit<K, V> {
    /// An element is new.
    Added {
        /// Its index or key.
        key: K,
        /// The element.
        value: V,
    },
    /// An element has another value.
    Changed {
        /// Its index or key.
        key: K,
        /// The value before.
        old: V,
        /// The value now.
        new: V,
    },
    /// An element is gone.
    Removed {
        /// The index or key that it had.
        key: K,
        /// The element.
        value: V,
    },
}

/// The edits of a `T`. They are passed around boxed, as most code has no `Diff` bound on `T`.
type EditsOf<T> = Vec<Edit<<T as Diff>::Key, <T as Diff>::Value>>;

/// What one published change added to a collection, changed in it and removed from it. A hook can
/// take this as its first parameter instead of [`FieldChange`](crate::FieldChange). `T` is the
/// field's type.
///
/// ```
/// # use bevy_ecs_0_19::{self as bevy_ecs, prelude::*};
/// # use netsync::prelude::*;
/// #[derive(Component, NetSync)]
/// struct Bag {
///     #[sync(diff, hook = show_loot)]
///     items: Vec<String>,
/// }
///
/// fn show_loot(edits: Edits<Vec<String>>) {
///     for (index, item) in edits.added() {
///         println!("{item} is in slot {index}");
///     }
/// }
/// ```
///
/// The edits come from comparing contents, so they need not be the calls that the server made.
pub struct Edits<'a, T> {
    /// The entity that holds the field. On a server or host it may be despawned by now.
    pub entity: Entity,
    live: bool,
    first: bool,
    edits: &'a (dyn Any + Send + Sync),
    collection: PhantomData<fn() -> T>,
}

impl<'a, T> Edits<'a, T> {
    pub(crate) fn new(occasion: Occasion, first: bool, edits: &'a (dyn Any + Send + Sync)) -> Self {
        let Occasion { entity, live, .. } = occasion;
        Self { entity, live, first, edits, collection: PhantomData }
    }

    /// Whether this happened just now. See [`FieldChange::is_live`](crate::FieldChange::is_live).
    pub fn is_live(&self) -> bool {
        self.live
    }

    /// Whether this is the field's first value. If so, every element counts as added.
    pub fn is_first(&self) -> bool {
        self.first
    }
}

impl<'a, T: Diff> Edits<'a, T> {
    /// The edits, in order.
    pub fn iter(&self) -> std::slice::Iter<'a, Edit<T::Key, T::Value>> {
        super::access::typed::<EditsOf<T>>(self.edits).iter()
    }

    /// The new elements.
    pub fn added(&self) -> impl Iterator<Item = (&'a T::Key, &'a T::Value)> + use<'a, T> {
        self.iter().filter_map(|edit| match edit {
            Edit::Added { key, value } => Some((key, value)),
            _ => None,
        })
    }
}

impl<'a, T: Diff> IntoIterator for &Edits<'a, T> {
    type Item = &'a Edit<T::Key, T::Value>;
    type IntoIter = std::slice::Iter<'a, Edit<T::Key, T::Value>>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<T: Diff<Key: fmt::Debug, Value: fmt::Debug>> fmt::Debug for Edits<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_list().entries(self).finish()
    }
}

impl<T: 'static> SystemInput for Edits<'_, T> {
    type Param<'i> = Edits<'i, T>;
    type Inner<'i> = Edits<'i, T>;

    fn wrap(this: Self::Inner<'_>) -> Self::Param<'_> {
        this
    }
}

/// What a collection may hold.
pub trait Element:
    Serialize + DeserializeOwned + Clone + PartialEq + Send + Sync + 'static
{
}

impl<T: Serialize + DeserializeOwned + Clone + PartialEq + Send + Sync + 'static> Element for T {}

/// Returns the test of whether two elements would arrive as the same value.
fn comparison<T: Element>() -> fn(&T, &T) -> bool {
    value::comparison::<T, Plain, 0>()
}

/// What turns one `T` into another.
pub(crate) trait Patch<T>: Send {
    fn encode(&self, out: &mut Vec<u8>) -> Result<(), ValueError>;
    /// Whether the patch can be applied to `old`. Check it for a patch from a peer, because
    /// `describe` and `apply` may panic otherwise.
    fn fits(&self, old: &T) -> bool;
    /// Returns the [`EditsOf`] that applying the patch to `old` would make.
    fn describe(&self, old: &T) -> Boxed;
    fn apply(self: Box<Self>, old: &mut T);

    /// As `apply`, for the collection in a replica. Its elements may hold the client's own data in
    /// members that are not sent, so one that has not changed must not be replaced.
    fn merge(self: Box<Self>, old: &mut T) {
        self.apply(old);
    }
}

fn encode<P: Element>(patch: &P, out: &mut Vec<u8>) -> Result<(), ValueError> {
    Codec::plain().encode(patch, out, &mut Some)
}

fn decode<T, P: Patch<T> + Element>(
    reader: &mut Reader,
    map: EntityMap,
) -> Result<Box<dyn Patch<T>>, ValueError> {
    Ok(Box::new(Codec::<P>::plain().decode(reader, map)?))
}

/// The functions that find and read a collection's patches, for code that has no `Diff` bound.
pub struct Differ<T> {
    /// Returns the patch from the first collection to the second, or `None` if they are equal.
    pub(crate) find: fn(&T, &T) -> Option<Box<dyn Patch<T>>>,
    pub(crate) decode: fn(&mut Reader, EntityMap) -> Result<Box<dyn Patch<T>>, ValueError>,
    empty: fn() -> T,
    no_edits: fn() -> Boxed,
}

impl<T> Clone for Differ<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Differ<T> {}

impl<T> Differ<T> {
    fn new<P: Patch<T> + Element>(find: fn(&T, &T) -> Option<Box<dyn Patch<T>>>) -> Self
    where
        T: Diff + Default,
    {
        let no_edits = || Box::new(EditsOf::<T>::new()) as Boxed;
        Self { find, decode: decode::<T, P>, empty: T::default, no_edits }
    }

    /// Returns the [`EditsOf`] from `old` to `new`. A missing `old` counts as empty.
    pub(crate) fn describe(&self, old: Option<&T>, new: &T) -> Boxed {
        let empty = (self.empty)();
        let old = old.unwrap_or(&empty);
        match (self.find)(old, new) {
            Some(patch) => patch.describe(old),
            None => (self.no_edits)(),
        }
    }
}

/// Finds the patch from `old` to `new`, and returns it as a receiver would decode it.
#[cfg(test)]
fn find_and_send<T: Diff>(old: &T, new: &T) -> Option<Box<dyn Patch<T>>> {
    let differ = T::differ();
    let mut bytes = Vec::new();
    (differ.find)(old, new)?.encode(&mut bytes).unwrap();
    let patch = (differ.decode)(&mut Reader::new(&bytes), &mut Some).unwrap();
    assert!(patch.fits(old));
    Some(patch)
}
