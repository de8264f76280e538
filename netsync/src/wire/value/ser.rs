//! The serializing adapter. It stands between a value and bincode, and wraps each nested value in
//! turn, so that it sees every level, element, float and entity.

use std::{any::type_name, panic::Location};

use bevy_ecs::entity::Entity;
use serde::{Serialize, Serializer, ser, ser::Error};

use super::{ValueError, append, origin, walk::Position};

/// A value or a serializer's compound state, seen through the adapter.
struct Checked<'w, 'm, T> {
    inner: T,
    position: Position<'w, 'm>,
}

/// The serializer for one value.
struct Adapter<'w, 'm, S> {
    inner: S,
    position: Position<'w, 'm>,
    /// The name of the value's Rust type.
    type_name: Name,
}

/// A value and the name of its Rust type. Serializing it runs the value through the adapter.
pub(super) struct Typed<'w, 'm, T> {
    pub(super) value: T,
    pub(super) position: Position<'w, 'm>,
    pub(super) type_name: Name,
}

impl<T: Serialize> Serialize for Typed<'_, '_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let position = self.position.deeper().map_err(S::Error::custom)?;
        self.value.serialize(Adapter { inner: serializer, position, type_name: self.type_name })
    }
}

impl<T: Serialize + ?Sized> Serialize for Checked<'_, '_, &T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Typed { value: self.inner, position: self.position, type_name: type_name::<T>() }
            .serialize(serializer)
    }
}

impl<S: Serializer> Adapter<'_, '_, S> {
    /// Writes a collection's elements or pairs in the order of their bytes.
    fn sorted<T: Serialize>(self, entries: impl Iterator<Item = T>) -> Result<S::Ok, S::Error> {
        let mut encoded = Vec::new();
        for entry in entries {
            let mut bytes = Vec::new();
            append(Checked { inner: &entry, position: self.position }, &mut bytes)
                .map_err(S::Error::custom)?;
            encoded.push(bytes);
        }
        encoded.sort_unstable();
        encoded.serialize(self.inner)
    }

    /// Refuses a number at or past the limits of 32 bits if it is a `usize` or an `isize`, and a peer may
    /// be a browser. At the limits, one side would take it for `MAX` or `MIN`, and the other would not.
    /// Bytes that serve only for comparing are never sent.
    fn check_wide(&self, value: i128, caller: &Location) -> Result<(), S::Error> {
        let may_reach_browser = cfg!(feature = "__web") && !self.position.walk.sorts_entries;
        if may_reach_browser && origin::is_pointer_sized(self.type_name, caller) {
            return Err(S::Error::custom(ValueError::TooWide(value)));
        }
        Ok(())
    }

    /// Whether the entries of a collection of type `C` are to be [`sorted`](Self::sorted).
    fn sorts<C>(&self) -> bool {
        self.position.walk.sorts_entries && origin::is_hashed::<C>()
    }
}

/// The length of a collection, if its iterator knows it.
fn exact_len(entries: &impl Iterator) -> Option<usize> {
    let (least, most) = entries.size_hint();
    most.filter(|&most| most == least)
}

/// Implements methods for values that hold no other, which pass straight through.
macro_rules! forward {
    ($($method:ident($($arg:ident: $ty:ty),*);)*) => {$(
        #[inline]
        fn $method(self $(, $arg: $ty)*) -> Result<S::Ok, S::Error> {
            self.inner.$method($($arg),*)
        }
    )*};
}

/// Implements methods for values that hold one other, which is wrapped in turn.
macro_rules! forward_wrapper {
    ($($method:ident($($arg:ident: $ty:ty),*);)*) => {$(
        fn $method<T: Serialize + ?Sized>(self, $($arg: $ty,)* value: &T) -> Result<S::Ok, S::Error> {
            self.inner.$method($($arg,)* &Checked { inner: value, position: self.position })
        }
    )*};
}

/// Implements methods that begin a value of many parts, whose state is wrapped.
macro_rules! forward_compound {
    ($($method:ident($($arg:ident: $ty:ty),*) -> $state:ident $(, noting $name:ident)?;)*) => {$(
        type $state = Checked<'w, 'm, S::$state>;

        fn $method(self $(, $arg: $ty)*) -> Result<Self::$state, S::Error> {
            $(self.position.walk.note_names(&[$name]);)?
            Ok(Checked { inner: self.inner.$method($($arg),*)?, position: self.position })
        }
    )*};
}

type Name = &'static str;

impl<'w, 'm, S: Serializer> Serializer for Adapter<'w, 'm, S> {
    type Ok = S::Ok;
    type Error = S::Error;

    forward! {
        serialize_bool(v: bool); serialize_char(v: char); serialize_str(v: &str);
        serialize_i8(v: i8); serialize_i16(v: i16); serialize_i32(v: i32);
        serialize_u8(v: u8); serialize_u16(v: u16); serialize_u32(v: u32);
        serialize_i128(v: i128); serialize_u128(v: u128);
        serialize_bytes(v: &[u8]);
        serialize_none(); serialize_unit(); serialize_unit_struct(name: Name);
    }

    forward_wrapper! {
        serialize_some();
        serialize_newtype_struct(name: Name);
    }

    forward_compound! {
        serialize_seq(len: Option<usize>) -> SerializeSeq;
        serialize_map(len: Option<usize>) -> SerializeMap;
        serialize_tuple(len: usize) -> SerializeTuple;
        serialize_struct(name: Name, len: usize) -> SerializeStruct;
        serialize_tuple_struct(name: Name, len: usize) -> SerializeTupleStruct;
        serialize_tuple_variant(name: Name, i: u32, variant: Name, len: usize) -> SerializeTupleVariant, noting variant;
        serialize_struct_variant(name: Name, i: u32, variant: Name, len: usize) -> SerializeStructVariant, noting variant;
    }

    fn serialize_unit_variant(
        self,
        name: Name,
        index: u32,
        variant: Name,
    ) -> Result<S::Ok, S::Error> {
        self.position.walk.note_names(&[variant]);
        self.inner.serialize_unit_variant(name, index, variant)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: Name,
        index: u32,
        variant: Name,
        value: &T,
    ) -> Result<S::Ok, S::Error> {
        self.position.walk.note_names(&[variant]);
        let value = Checked { inner: value, position: self.position };
        self.inner.serialize_newtype_variant(name, index, variant, &value)
    }

    fn collect_seq<C: IntoIterator<Item: Serialize>>(
        self,
        collection: C,
    ) -> Result<S::Ok, S::Error> {
        let elements = collection.into_iter();
        if self.sorts::<C>() {
            return self.sorted(elements);
        }
        let mut sequence = self.serialize_seq(exact_len(&elements))?;
        for element in elements {
            ser::SerializeSeq::serialize_element(&mut sequence, &element)?;
        }
        ser::SerializeSeq::end(sequence)
    }

    fn collect_map<K: Serialize, V: Serialize, C: IntoIterator<Item = (K, V)>>(
        self,
        collection: C,
    ) -> Result<S::Ok, S::Error> {
        let pairs = collection.into_iter();
        if self.sorts::<C>() {
            return self.sorted(pairs);
        }
        let mut map = self.serialize_map(exact_len(&pairs))?;
        for (key, value) in pairs {
            ser::SerializeMap::serialize_entry(&mut map, &key, &value)?;
        }
        ser::SerializeMap::end(map)
    }

    fn serialize_f32(self, value: f32) -> Result<S::Ok, S::Error> {
        self.position.walk.is_finite.update(|finite| finite && value.is_finite());
        self.inner.serialize_f32(value)
    }

    fn serialize_f64(self, value: f64) -> Result<S::Ok, S::Error> {
        self.position.walk.is_finite.update(|finite| finite && value.is_finite());
        self.inner.serialize_f64(value)
    }

    #[track_caller]
    fn serialize_i64(self, value: i64) -> Result<S::Ok, S::Error> {
        if value <= i32::MIN.into() || value >= i32::MAX.into() {
            self.check_wide(value.into(), Location::caller())?;
        }
        self.inner.serialize_i64(value)
    }

    // The reader can't see a type through a newtype, so a zero tells it that an entity follows.
    // A plain number is written as one more than it is.
    #[track_caller]
    fn serialize_u64(self, value: u64) -> Result<S::Ok, S::Error> {
        if !origin::is_entity(self.type_name, Location::caller()) {
            if value >= u32::MAX.into() {
                self.check_wide(value.into(), Location::caller())?;
            }
            return self.inner.serialize_u128(u128::from(value) + 1);
        }
        let entity = Entity::try_from_bits(value).unwrap_or(Entity::PLACEHOLDER);
        let entity = self.position.map_entity(entity).map_err(S::Error::custom)?;
        (0_u8, entity.index_u32(), entity.generation().to_bits()).serialize(self.inner)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// Implements one of serde's traits for the parts of a value. A method that is followed by
/// `count_element` counts towards the bound on elements.
macro_rules! compound {
    ($state:ident { $($method:ident($($key:ident)?) $($count:ident)?;)* } $($extra:item)?) => {
        impl<S: ser::$state> ser::$state for Checked<'_, '_, S> {
            type Ok = S::Ok;
            type Error = S::Error;

            $(fn $method<T: Serialize + ?Sized>(
                &mut self,
                $($key: Name,)?
                value: &T,
            ) -> Result<(), S::Error> {
                $(self.position.walk.note_names(&[$key]);)?
                $(self.position.$count().map_err(S::Error::custom)?;)?
                self.inner.$method($($key,)? &Checked { inner: value, position: self.position })
            })*

            $($extra)?

            fn end(self) -> Result<S::Ok, S::Error> {
                self.inner.end()
            }
        }
    };
    ($state:ident with named fields) => {
        compound! {
            $state { serialize_field(key); }
            // The reader can't tell that a field is missing, and would take the next for it.
            fn skip_field(&mut self, key: Name) -> Result<(), S::Error> {
                self.position.walk.skipped_member.set(Some(key));
                    Err(S::Error::custom(key))
            }
        }
    };
}

compound!(SerializeSeq { serialize_element() count_element; });
compound!(SerializeMap { serialize_key() count_element; serialize_value(); });
compound!(SerializeTuple { serialize_element(); });
compound!(SerializeTupleStruct { serialize_field(); });
compound!(SerializeTupleVariant { serialize_field(); });
compound!(SerializeStruct with named fields);
compound!(SerializeStructVariant with named fields);
