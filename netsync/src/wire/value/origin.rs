//! What the name of a Rust type, or the place of a call, says about a value. serde itself passes on
//! neither, and each test here errs on the safe side if a compiler should word a name differently.

use std::{any::type_name, panic::Location, sync::LazyLock};

use bevy_ecs::entity::Entity;
use serde::{
    Serialize, Serializer,
    de::value::Error,
    ser::{self, Impossible},
};

/// Whether every type that `name` mentions is a primitive, or lies in one of `modules`.
fn is_made_in(name: &str, modules: &[&str]) -> bool {
    paths(name)
        .all(|path| !path.contains("::") || modules.iter().any(|module| path.starts_with(module)))
}

/// The paths in the name of a type, those of its arguments included.
fn paths(name: &str) -> impl Iterator<Item = &str> {
    name.split(|letter: char| !letter.is_alphanumeric() && letter != '_' && letter != ':')
}

/// Whether a `T` that `W` serializes is known to read back as it was written.
pub(super) fn always_reads_back<T, W>() -> bool {
    const MODULES: &[&str] = &[
        "alloc::",
        "bevy_ecs::",
        "bevy_platform::",
        "bevy_transform::",
        "core::",
        "glam::",
        "netsync::",
        "std::",
    ];
    is_made_in(type_name::<T>(), MODULES) && is_made_in(type_name::<W>(), MODULES)
}

/// Whether `==` is known to hold for exactly those values of `T` that `W` encodes alike. For floats
/// it doesn't, because of NaN and -0.0, nor for Bevy's ordered sets and maps, whose `==` ignores the order.
pub(super) fn has_exact_equality<T, W>() -> bool {
    const MODULES: &[&str] = &[
        "alloc::",
        "bevy_ecs::entity::",
        "bevy_platform::",
        "core::",
        "std::collections::",
        "std::hash::",
    ];
    let is_inexact = |path: &str| path == "f32" || path == "f64" || path.contains("EntityIndex");
    is_made_in(type_name::<W>(), &["netsync::"])
        && is_made_in(type_name::<T>(), MODULES)
        && !paths(type_name::<T>()).any(is_inexact)
}

/// Whether `C` is a hash map or a hash set, whose order means nothing, or a reference to one.
pub(super) fn is_hashed<C>() -> bool {
    let outermost = paths(type_name::<C>()).find(|path| path.contains("::"));
    outermost.is_some_and(|path| path.ends_with("::HashMap") || path.ends_with("::HashSet"))
}

/// Whether a `u64` that is being serialized is an entity.
///
/// `Entity` serializes as a bare number, and a wrapper such as `#[serde(transparent)]` hides its
/// type. What no wrapper hides is that the `caller` of `serialize_u64` is Bevy's own impl. The name
/// of the value's type serves in a build that has been stripped of such locations.
#[inline]
pub(super) fn is_entity(name: &str, caller: &Location) -> bool {
    static IN_ENTITY: LazyLock<Option<&Location>> = LazyLock::new(|| {
        let in_entity = Entity::PLACEHOLDER.serialize(CallerFinder).ok();
        in_entity.filter(|_| in_entity != 0_u64.serialize(CallerFinder).ok())
    });
    match *IN_ENTITY {
        Some(in_entity) => caller == in_entity,
        None => paths(name).filter(|path| !path.is_empty()).last() == Some(type_name::<Entity>()),
    }
}

/// Whether a number of 64 bits that is being serialized is a `usize` or an `isize`, which is found out
/// as for an entity.
pub(super) fn is_pointer_sized(name: &str, caller: &Location) -> bool {
    let impls = [0_usize.serialize(CallerFinder).ok(), 0_isize.serialize(CallerFinder).ok()];
    if impls[0] == 0_u64.serialize(CallerFinder).ok() {
        return matches!(
            paths(name).filter(|path| !path.is_empty()).last(),
            Some("usize" | "isize")
        );
    }
    impls.contains(&Some(caller))
}

/// A serializer that only tells from where it is given a number of 64 bits.
struct CallerFinder;

/// Implements the methods that are never called.
macro_rules! unused {
    ($($method:ident $(<$value:ident>)? ($($ty:ty),*) -> $output:ident;)*) => {$(
        fn $method $(<$value: Serialize + ?Sized>)? (self $(, _: $ty)*) -> Result<Self::$output, Error> {
            Err(ser::Error::custom("only a number of 64 bits is expected"))
        }
    )*};
}

type Name = &'static str;

impl Serializer for CallerFinder {
    type Ok = &'static Location<'static>;
    type Error = Error;
    type SerializeSeq = Impossible<Self::Ok, Error>;
    type SerializeTuple = Self::SerializeSeq;
    type SerializeTupleStruct = Self::SerializeSeq;
    type SerializeTupleVariant = Self::SerializeSeq;
    type SerializeMap = Self::SerializeSeq;
    type SerializeStruct = Self::SerializeSeq;
    type SerializeStructVariant = Self::SerializeSeq;

    #[track_caller]
    fn serialize_u64(self, _: u64) -> Result<Self::Ok, Error> {
        Ok(Location::caller())
    }

    #[track_caller]
    fn serialize_i64(self, _: i64) -> Result<Self::Ok, Error> {
        Ok(Location::caller())
    }

    unused! {
        serialize_bool(bool) -> Ok; serialize_char(char) -> Ok; serialize_str(&str) -> Ok;
        serialize_i8(i8) -> Ok; serialize_i16(i16) -> Ok; serialize_i32(i32) -> Ok;
        serialize_u8(u8) -> Ok; serialize_u16(u16) -> Ok; serialize_u32(u32) -> Ok;
        serialize_f32(f32) -> Ok; serialize_f64(f64) -> Ok; serialize_bytes(&[u8]) -> Ok;
        serialize_none() -> Ok; serialize_some<T>(&T) -> Ok;
        serialize_unit() -> Ok; serialize_unit_struct(Name) -> Ok;
        serialize_unit_variant(Name, u32, Name) -> Ok;
        serialize_newtype_struct<T>(Name, &T) -> Ok;
        serialize_newtype_variant<T>(Name, u32, Name, &T) -> Ok;
        serialize_seq(Option<usize>) -> SerializeSeq;
        serialize_tuple(usize) -> SerializeTuple;
        serialize_tuple_struct(Name, usize) -> SerializeTupleStruct;
        serialize_tuple_variant(Name, u32, Name, usize) -> SerializeTupleVariant;
        serialize_map(Option<usize>) -> SerializeMap;
        serialize_struct(Name, usize) -> SerializeStruct;
        serialize_struct_variant(Name, u32, Name, usize) -> SerializeStructVariant;
    }
}
