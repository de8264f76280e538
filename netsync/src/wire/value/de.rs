//! The deserializing adapter. It stands between bincode and a type's `Deserialize`, and wraps all
//! that they hand each other, so that it sees every level, element and entity.

use std::fmt;

use serde::{
    Deserializer,
    de::{DeserializeSeed, EnumAccess, Error, MapAccess, SeqAccess, VariantAccess, Visitor},
};

use super::walk::Position;
use crate::wire::entity_from_parts;

/// A seed, a deserializer or an enum's access, seen through the adapter.
pub(super) struct Checked<'w, 'm, T> {
    pub(super) inner: T,
    pub(super) position: Position<'w, 'm>,
}

/// A visitor or the elements that it visits, seen through the adapter.
struct Visiting<'w, 'm, T> {
    inner: T,
    position: Position<'w, 'm>,
    /// Whether the elements count towards the bound. They do if the peer chose the length, as it
    /// does for a `Vec` and not for a tuple.
    counted: bool,
}

/// Wraps the deserializer of a nested value, if the bounds allow another level.
fn deeper<'w, 'm, D, E: Error>(
    inner: D,
    position: Position<'w, 'm>,
) -> Result<Checked<'w, 'm, D>, E> {
    Ok(Checked { inner, position: position.deeper().map_err(E::custom)? })
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Checked<'_, '_, S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<S::Value, D::Error> {
        self.inner.deserialize(deeper(deserializer, self.position)?)
    }
}

/// Implements methods for values that hold no other, which pass straight through.
macro_rules! forward {
    ($($method:ident($($arg:ident: $ty:ty),*);)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $($arg: $ty,)* visitor: V) -> Result<V::Value, D::Error> {
            self.inner.$method($($arg,)* visitor)
        }
    )*};
}

/// Implements methods for values that hold others, whose visitor is wrapped.
macro_rules! forward_visiting {
    (counted: $counted:literal; $($method:ident($($arg:ident: $ty:ty),*);)*) => {$(
        fn $method<V: Visitor<'de>>(self, $($arg: $ty,)* inner: V) -> Result<V::Value, D::Error> {
            self.inner.$method($($arg,)* Visiting { inner, position: self.position, counted: $counted })
        }
    )*};
}

type Name = &'static str;

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Checked<'_, '_, D> {
    type Error = D::Error;

    forward! {
        deserialize_bool(); deserialize_char(); deserialize_str(); deserialize_bytes();
        deserialize_i8(); deserialize_i16(); deserialize_i32(); deserialize_i64();
        deserialize_u8(); deserialize_u16(); deserialize_u32();
        deserialize_i128(); deserialize_u128(); deserialize_f32(); deserialize_f64();
        deserialize_unit(); deserialize_unit_struct(name: Name);
        deserialize_any(); deserialize_identifier(); deserialize_ignored_any();
    }

    forward_visiting! { counted: true; deserialize_seq(); deserialize_map(); }

    forward_visiting! {
        counted: false;
        deserialize_option();
        deserialize_newtype_struct(name: Name);
        deserialize_tuple(len: usize);
        deserialize_tuple_struct(name: Name, len: usize);
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: Name,
        fields: &'static [Name],
        inner: V,
    ) -> Result<V::Value, D::Error> {
        self.position.walk.note_list(fields);
        self.inner.deserialize_struct(
            name,
            fields,
            Visiting { inner, position: self.position, counted: false },
        )
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: Name,
        variants: &'static [Name],
        inner: V,
    ) -> Result<V::Value, D::Error> {
        self.position.walk.note_list(variants);
        self.inner.deserialize_enum(
            name,
            variants,
            Visiting { inner, position: self.position, counted: false },
        )
    }

    // The borrowing forms check the claimed length before anything is allocated.
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_str(visitor)
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_bytes(visitor)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        let value = self.inner.deserialize_tuple(2, U64OrEntity { position: self.position })?;
        visitor.visit_u64(value)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Visiting<'_, '_, V> {
    type Value = V::Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.inner.expecting(formatter)
    }

    fn visit_none<E: Error>(self) -> Result<V::Value, E> {
        self.inner.visit_none()
    }

    fn visit_some<D: Deserializer<'de>>(self, inner: D) -> Result<V::Value, D::Error> {
        self.inner.visit_some(deeper(inner, self.position)?)
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<V::Value, D::Error> {
        self.inner.visit_newtype_struct(deeper(inner, self.position)?)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, inner: A) -> Result<V::Value, A::Error> {
        self.inner.visit_seq(Visiting { inner, position: self.position, counted: self.counted })
    }

    fn visit_map<A: MapAccess<'de>>(self, inner: A) -> Result<V::Value, A::Error> {
        self.inner.visit_map(Visiting { inner, position: self.position, counted: self.counted })
    }

    fn visit_enum<A: EnumAccess<'de>>(self, access: A) -> Result<V::Value, A::Error> {
        self.inner.visit_enum(Checked { inner: access, position: self.position })
    }
}

impl<A> Visiting<'_, '_, A> {
    /// Passes on an element that has been read, and counts it if the peer chose the length.
    fn count<T, E: Error>(&self, element: Option<T>) -> Result<Option<T>, E> {
        if self.counted && element.is_some() {
            self.position.count_element().map_err(E::custom)?;
        }
        Ok(element)
    }

    /// Caps a size hint, as a length that the peer claims must not decide how much is allocated.
    fn capped_hint(&self, hint: Option<usize>) -> Option<usize> {
        hint.map(|len| len.min(self.position.walk.elements_left.get()))
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Visiting<'_, '_, A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        let element =
            self.inner.next_element_seed(Checked { inner: seed, position: self.position })?;
        self.count(element)
    }

    fn size_hint(&self) -> Option<usize> {
        self.capped_hint(self.inner.size_hint())
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Visiting<'_, '_, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        let key = self.inner.next_key_seed(Checked { inner: seed, position: self.position })?;
        self.count(key)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.inner.next_value_seed(Checked { inner: seed, position: self.position })
    }

    fn size_hint(&self) -> Option<usize> {
        self.capped_hint(self.inner.size_hint())
    }
}

impl<'de, 'w, 'm, A: EnumAccess<'de>> EnumAccess<'de> for Checked<'w, 'm, A> {
    type Error = A::Error;
    type Variant = Checked<'w, 'm, A::Variant>;

    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Self::Variant), A::Error> {
        let (tag, variant) = self.inner.variant_seed(seed)?;
        Ok((tag, Checked { inner: variant, position: self.position }))
    }
}

impl<'de, A: VariantAccess<'de>> VariantAccess<'de> for Checked<'_, '_, A> {
    type Error = A::Error;

    fn unit_variant(self) -> Result<(), A::Error> {
        self.inner.unit_variant()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        self.inner.newtype_variant_seed(Checked { inner: seed, position: self.position })
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, inner: V) -> Result<V::Value, A::Error> {
        self.inner.tuple_variant(len, Visiting { inner, position: self.position, counted: false })
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [Name],
        inner: V,
    ) -> Result<V::Value, A::Error> {
        self.position.walk.note_list(fields);
        self.inner
            .struct_variant(fields, Visiting { inner, position: self.position, counted: false })
    }
}

/// Reads a `u64` or an entity, as the serializing adapter wrote it.
struct U64OrEntity<'w, 'm> {
    position: Position<'w, 'm>,
}

impl<'de> Visitor<'de> for U64OrEntity<'_, '_> {
    type Value = u64;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a u64 or an entity")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut parts: A) -> Result<u64, A::Error> {
        let invalid = || A::Error::custom("it holds an invalid u64 or entity");
        // This is zero before an entity, and otherwise one more than a plain number.
        let head = parts.next_element::<u128>()?.ok_or_else(invalid)?;
        if let Some(plain) = head.checked_sub(1) {
            return u64::try_from(plain).map_err(|_| invalid());
        }
        let (index, generation) = parts.next_element()?.ok_or_else(invalid)?;
        let entity = entity_from_parts(index, generation).ok_or_else(invalid)?;
        Ok(self.position.map_entity(entity).map_err(A::Error::custom)?.to_bits())
    }
}
