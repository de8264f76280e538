//! The deserializer that makes values up, and tells the tracer what it was asked for.

use std::ops::Range;

use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, Error as _, IntoDeserializer, MapAccess, SeqAccess,
    VariantAccess, Visitor, value::Error,
};

use super::{Slot, Tracer, Visit, check_depth};
use crate::wire::value::{ValueError, shape::NodeIndex};

type Name = &'static str;

/// Makes up the value for one slot.
pub(super) struct Probe<'t> {
    tracer: &'t mut Tracer,
    slot: Slot,
    depth: u32,
}

impl<'t> Probe<'t> {
    pub(super) fn root(tracer: &'t mut Tracer) -> Self {
        Self { tracer, slot: Slot { node: 0, member: 0 }, depth: 0 }
    }

    /// Records what the visitor `V` has asked for.
    fn visit<V>(
        &mut self,
        kind: Name,
        steps: impl IntoIterator<Item = String>,
    ) -> Result<Visit, Error> {
        check_depth(self.depth)?;
        Ok(self.tracer.visit(self.slot, typeid::of::<V>(), kind, &mut steps.into_iter()))
    }

    /// The probe for a member of `node`.
    fn member(&mut self, node: NodeIndex, member: usize) -> Probe<'_> {
        Probe { tracer: self.tracer, slot: Slot { node, member }, depth: self.depth + 1 }
    }

    /// Hands out these members of `node`, one after another.
    fn members(&mut self, node: NodeIndex, remaining: Range<usize>) -> Members<'_, 't> {
        Members { parent: self, node, remaining }
    }

    /// Records a collection whose entry consists of the members `steps`, and chooses whether to
    /// give it one entry or none.
    fn collection<V>(&mut self, kind: Name, steps: &[Name]) -> Result<Members<'_, 't>, Error> {
        let visit = self.visit::<V>(kind, steps.iter().map(ToString::to_string))?;
        let entries = self.tracer.choose(visit, 2, 0);
        Ok(self.members(visit.node, 0..entries * steps.len()))
    }
}

/// Implements the methods for values that hold no other. They are 1, since zero is often refused.
macro_rules! leaves {
    ($($method:ident: $kind:literal, $visit:ident($($value:expr)?);)*) => {$(
        fn $method<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
            self.visit::<V>($kind, [])?;
            visitor.$visit($($value)?)
        }
    )*};
}

/// Implements the methods that ask the bytes what they hold, which bincode's can't tell.
macro_rules! self_describing {
    ($($method:ident),*) => {$(
        fn $method<V: Visitor<'de>>(mut self, _: V) -> Result<V::Value, Error> {
            self.visit::<V>("any", [])?;
            self.tracer.shape.flaw = Some(ValueError::SelfDescribing);
            Err(Error::custom("not self-describing"))
        }
    )*};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Error;

    leaves! {
        deserialize_bool: "bool", visit_bool(true);
        deserialize_char: "char", visit_char('1');
        deserialize_i8: "i8", visit_i8(1);
        deserialize_i16: "i16", visit_i16(1);
        deserialize_i32: "i32", visit_i32(1);
        deserialize_i64: "i64", visit_i64(1);
        deserialize_i128: "i128", visit_i128(1);
        deserialize_u8: "u8", visit_u8(1);
        deserialize_u16: "u16", visit_u16(1);
        deserialize_u32: "u32", visit_u32(1);
        deserialize_u128: "u128", visit_u128(1);
        deserialize_f32: "f32", visit_f32(1.0);
        deserialize_f64: "f64", visit_f64(1.0);
        deserialize_str: "string", visit_borrowed_str("1");
        deserialize_string: "string", visit_borrowed_str("1");
        // A UUID takes 16 bytes.
        deserialize_bytes: "bytes", visit_borrowed_bytes(&[1; 16]);
        deserialize_byte_buf: "bytes", visit_borrowed_bytes(&[1; 16]);
        deserialize_unit: "unit", visit_unit();
    }

    self_describing!(deserialize_any, deserialize_identifier, deserialize_ignored_any);

    /// An `Entity` asks for a `u64` too. It gives itself away by how it refuses a zero.
    fn deserialize_u64<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        let is_first = self.tracer.node_in(self.slot).is_some_and(|node| node.is_none());
        let visit = Visit { is_first, ..self.visit::<V>("u64", [])? };
        if self.tracer.choose(visit, 2, 0) == 0 {
            return visitor.visit_u64(1);
        }
        self.tracer.zeroed = Some(self.slot);
        visitor.visit_u64(0)
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        _: Name,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: Name,
        visitor: V,
    ) -> Result<V::Value, Error> {
        check_depth(self.depth)?;
        visitor.visit_newtype_struct(Self { depth: self.depth + 1, ..self })
    }

    fn deserialize_option<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        let visit = self.visit::<V>("option", ["::Some".into()])?;
        if self.tracer.choose(visit, 2, 0) == 0 {
            visitor.visit_none()
        } else {
            visitor.visit_some(self.member(visit.node, 0))
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(self.collection::<V>("sequence", &["[]"])?)
    }

    fn deserialize_map<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(self.collection::<V>("map", &["[key]", "[value]"])?)
    }

    fn deserialize_tuple<V: Visitor<'de>>(
        mut self,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let visit = self.visit::<V>("tuple", (0..len).map(|index| format!(".{index}")))?;
        visitor.visit_seq(self.members(visit.node, 0..len))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: Name,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_tuple(len, visitor)
    }

    /// A field that refuses its made-up value hides those after it. Each of them then gets a run
    /// in which the struct is given as a map of that field alone.
    fn deserialize_struct<V: Visitor<'de>>(
        mut self,
        _: Name,
        fields: &'static [Name],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let visit = self.visit::<V>("struct", fields.iter().map(|field| format!(".{field}")))?;
        let position = self.tracer.choices.len();
        let member = self.tracer.choose(visit, 1, 0);
        if member > 0
            && let Some(&name) = fields.get(member)
        {
            return visitor
                .visit_map(OneField { name: Some(name), probe: self.member(visit.node, member) });
        }

        let mut members = self.members(visit.node, 0..fields.len());
        let result = visitor.visit_seq(&mut members);
        let hidden = members.remaining;
        if result.is_err() && visit.is_first {
            self.tracer.plan(position, hidden);
        }
        result
    }

    fn deserialize_enum<V: Visitor<'de>>(
        mut self,
        _: Name,
        variants: &'static [Name],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let visit =
            self.visit::<V>("enum", variants.iter().map(|variant| format!("::{variant}")))?;
        let usual = self.tracer.usual_variant(visit.node, variants.len());
        let variant = self.tracer.choose(visit, variants.len(), usual);

        self.tracer.open_enums.push(visit.node);
        let result = visitor.visit_enum(self.member(visit.node, variant));
        self.tracer.open_enums.pop();
        if result.is_ok() {
            self.tracer.buildable.entry(visit.node).or_insert(variant);
        }
        result
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// The probe for a variant, whose slot says which one it is.
impl<'de> EnumAccess<'de> for Probe<'_> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Error> {
        let index = self.slot.member as u32;
        Ok((seed.deserialize(index.into_deserializer())?, self))
    }
}

impl<'de> VariantAccess<'de> for Probe<'_> {
    type Error = Error;

    fn unit_variant(mut self) -> Result<(), Error> {
        self.visit::<()>("unit", []).map(drop)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_tuple(len, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [Name],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_struct("", fields, visitor)
    }
}

/// The members of a node, as the elements of a sequence or as the key and the value of a map.
struct Members<'p, 't> {
    parent: &'p mut Probe<'t>,
    node: NodeIndex,
    remaining: Range<usize>,
}

impl<'de> SeqAccess<'de> for Members<'_, '_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some(member) = self.remaining.next() else { return Ok(None) };
        seed.deserialize(self.parent.member(self.node, member)).map(Some)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.remaining.len())
    }
}

impl<'de> MapAccess<'de> for Members<'_, '_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.next_element_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.next_element_seed(seed)?.ok_or_else(|| Error::custom("a value without a key"))
    }

    /// The value is traced even if the key refuses what is made up for it.
    fn next_entry_seed<K: DeserializeSeed<'de>, V: DeserializeSeed<'de>>(
        &mut self,
        key: K,
        value: V,
    ) -> Result<Option<(K::Value, V::Value)>, Error> {
        let Some(key) = self.next_key_seed(key).transpose() else { return Ok(None) };
        let value = self.next_value_seed(value)?;
        Ok(Some((key?, value)))
    }
}

/// A struct that is given as a map of one field.
struct OneField<'t> {
    /// This is `None` once the key has been read.
    name: Option<Name>,
    probe: Probe<'t>,
}

impl<'de> MapAccess<'de> for OneField<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.name.take().map(|name| seed.deserialize(name.into_deserializer())).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let Slot { node, member } = self.probe.slot;
        seed.deserialize(self.probe.member(node, member))
    }
}
