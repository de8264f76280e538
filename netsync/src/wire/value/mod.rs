//! Users' values as bytes. This is the only module that knows bincode.
//!
//! Both directions run through a serde adapter, which maps each `Entity` and bounds the nesting
//! and the element count. The sender applies the same bounds, so it hears of a bad value first.

mod de;
mod ser;

use std::{
    any::type_name,
    cell::{Cell, RefCell},
    marker::PhantomData,
};

use bevy_ecs::entity::Entity;
use bincode::{config, enc::write::Writer, error::EncodeError};
use serde::{
    Deserializer, Serialize, Serializer,
    de::{DeserializeOwned, DeserializeSeed},
};
use smallvec::SmallVec;

use super::Reader;
use crate::base::limits::{Bounds, MAX_VALUE};

/// How many more elements than bytes a value may hold. Only zero-sized ones need any.
const SPARE_ELEMENTS: usize = 4096;
/// bincode counts in-memory width, which is up to 16 bytes for one on the wire.
const DECODE_LIMIT: usize = 16 * MAX_VALUE;

/// Translates an entity for the other side; `None` refuses the value.
pub(crate) type EntityMap<'a> = &'a mut dyn FnMut(Entity) -> Option<Entity>;

/// Why a value could not be written or read.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ValueError {
    #[error("it takes {size} bytes, and the limit is {limit}")]
    TooLarge { size: usize, limit: usize },
    #[error("it holds over {SPARE_ELEMENTS} zero-sized elements")]
    TooManyEmpty,
    #[error("it claims more elements than it has bytes")]
    FalseLength,
    #[error("it holds over {0} elements")]
    TooManyElements(usize),
    #[error("it is nested over {0} levels deep")]
    TooDeep(u32),
    #[error("it holds NaN or infinity, or a rotation of length zero")]
    NotFinite,
    #[error("bytes are left over after the value")]
    Leftover,
    #[error(
        "its serde impl needs a self-describing format; avoid `flatten`, `untagged`, `tag` and \
         `skip_serializing_if`"
    )]
    SelfDescribing,
    #[error("{0}")]
    Other(String),
}

impl From<EncodeError> for ValueError {
    fn from(error: EncodeError) -> Self {
        match error {
            EncodeError::Serde(_) => Self::SelfDescribing,
            EncodeError::OtherString(text) => Self::Other(text),
            other => Self::Other(other.to_string()),
        }
    }
}

impl From<bincode::error::DecodeError> for ValueError {
    fn from(error: bincode::error::DecodeError) -> Self {
        use bincode::error::DecodeError;
        match error {
            DecodeError::Serde(_) => Self::SelfDescribing,
            DecodeError::OtherString(text) => Self::Other(text),
            DecodeError::UnexpectedEnd { .. } => Self::Other("its bytes end too early".into()),
            other => Self::Other(other.to_string()),
        }
    }
}

/// A way to serialize `T`. The derive implements it for field number `N` of a type to call the
/// module that `with` names.
pub trait With<T, const N: usize> {
    /// As `Serialize::serialize`.
    fn serialize<S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error>;
    /// As `Deserialize::deserialize`.
    fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error>;
}

/// The type's own serde impls.
pub(crate) struct Plain;

impl<T: Serialize + DeserializeOwned> With<T, 0> for Plain {
    fn serialize<S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error> {
        value.serialize(serializer)
    }

    fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
        T::deserialize(deserializer)
    }
}

/// Presents a [`With`] to serde: as a value around `&T`, and as a seed around `PhantomData<T>`.
struct Via<V, W, const N: usize>(V, PhantomData<W>);

impl<T, W: With<T, N>, const N: usize> Serialize for Via<&T, W, N> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        W::serialize(self.0, serializer)
    }
}

impl<'de, T, W: With<T, N>, const N: usize> DeserializeSeed<'de> for Via<PhantomData<T>, W, N> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
        W::deserialize(deserializer)
    }
}

/// How to write and read a `T`, with no bounds left on `T`.
pub struct Codec<T> {
    /// Refuses to encode NaN and infinity.
    pub(crate) finite_only: bool,
    bounds: Bounds,
    /// Returns whether all its floats are finite.
    encode: fn(&T, &mut Vec<u8>, &Bounds, EntityMap) -> Result<bool, ValueError>,
    decode: fn(&[u8], &Bounds, EntityMap) -> Result<(T, usize), ValueError>,
}

impl<T> Clone for Codec<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Codec<T> {}

impl<T> Codec<T> {
    pub(crate) fn new<W: With<T, N>, const N: usize>() -> Self {
        Self {
            finite_only: false,
            bounds: Bounds::WIDEST,
            encode: encode::<T, W, N>,
            decode: decode::<T, W, N>,
        }
    }

    pub(crate) fn plain() -> Self
    where
        T: Serialize + DeserializeOwned,
    {
        Self::new::<Plain, 0>()
    }

    pub(crate) fn within(self, bounds: Bounds) -> Self {
        Self { bounds, ..self }
    }

    /// Appends the value, or on an error nothing.
    pub(crate) fn encode(
        &self,
        value: &T,
        out: &mut Vec<u8>,
        map: EntityMap,
    ) -> Result<(), ValueError> {
        let (start, limit) = (out.len(), self.bounds.size);
        (self.encode)(value, out, &self.bounds, map)
            .and_then(|finite| match out.len() - start {
                _ if self.finite_only && !finite => Err(ValueError::NotFinite),
                size if size > limit => Err(ValueError::TooLarge { size, limit }),
                _ => Ok(()),
            })
            .inspect_err(|_| out.truncate(start))
    }

    pub(crate) fn decode(&self, reader: &mut Reader, map: EntityMap) -> Result<T, ValueError> {
        let rest = reader.rest();
        let (value, len) =
            (self.decode)(&rest[..rest.len().min(self.bounds.size)], &self.bounds, map)?;
        *reader = Reader::new(&rest[len..]);
        Ok(value)
    }

    /// Reads a value that must fill `bytes`.
    pub(crate) fn decode_all(&self, bytes: &[u8], map: EntityMap) -> Result<T, ValueError> {
        if bytes.len() > self.bounds.size {
            return Err(ValueError::TooLarge { size: bytes.len(), limit: self.bounds.size });
        }
        let mut reader = Reader::new(bytes);
        let value = self.decode(&mut reader, map)?;
        if reader.is_empty() { Ok(value) } else { Err(ValueError::Leftover) }
    }
}

fn encode<T, W: With<T, N>, const N: usize>(
    value: &T,
    out: &mut Vec<u8>,
    bounds: &Bounds,
    map: EntityMap,
) -> Result<bool, ValueError> {
    let start = out.len();
    let walk = Walk::new(map, bounds, usize::MAX);
    let value = ser::Root(Via::<_, W, N>(value, PhantomData), walk.start(), type_name::<T>());
    bincode::serde::encode_into_writer(value, Append(out), config::standard())?;
    if bounds.elements - walk.elements_left.get() > out.len() - start + SPARE_ELEMENTS {
        return Err(ValueError::TooManyEmpty);
    }
    Ok(walk.finite.get())
}

fn decode<T, W: With<T, N>, const N: usize>(
    bytes: &[u8],
    bounds: &Bounds,
    map: EntityMap,
) -> Result<(T, usize), ValueError> {
    let walk = Walk::new(map, bounds, bytes.len() + SPARE_ELEMENTS);
    let seed = de::Checked(Via::<_, W, N>(PhantomData, PhantomData), walk.start());
    let config = config::standard().with_limit::<DECODE_LIMIT>();
    Ok(bincode::serde::seed_decode_from_slice(seed, bytes, config)?)
}

/// A forged value can pass an entity off as a plain number, and so avoid `map` as it is decoded.
/// Encoding it again finds every entity, and honest ones are by then their own image.
pub(crate) fn refuse_unmapped(
    map: EntityMap,
    encode: impl FnOnce(EntityMap) -> Result<(), ValueError>,
) -> Result<(), ValueError> {
    encode(&mut |entity| map(entity).filter(|&image| image == entity))
}

/// Whether a receiver that holds `a` has nothing to learn from `b`.
pub(crate) fn same<T: PartialEq, W: With<T, N>, const N: usize>(a: &T, b: &T) -> bool {
    // Equal hash maps may encode differently, so `==` settles it for a value that owns memory.
    // For plain data only the bytes do, which tells -0.0 from 0.0. Either way NaN equals NaN.
    std::mem::needs_drop::<T>() && a == b || same_bytes::<T, W, N>(a, b)
}

#[inline]
pub(crate) fn same_bytes<T, W: With<T, N>, const N: usize>(a: &T, b: &T) -> bool {
    let write = |value, out: &mut SmallVec<[u8; 32]>| {
        let value = Via::<&T, W, N>(value, PhantomData);
        bincode::serde::encode_into_writer(value, Append(out), config::standard()).is_ok()
    };
    let (mut first, mut second) = (SmallVec::new(), SmallVec::new());
    write(a, &mut first) && write(b, &mut second) && first == second
}

struct Append<'a, B>(&'a mut B);

impl<B: std::io::Write> Writer for Append<'_, B> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> Result<(), EncodeError> {
        self.0.write_all(bytes).map_err(|_| EncodeError::UnexpectedEnd)
    }
}

/// What the adapters share during one value.
struct Walk<'m> {
    map: RefCell<EntityMap<'m>>,
    elements_left: Cell<usize>,
    /// The bound on elements, if that is what `elements_left` counts down from.
    max_elements: Option<usize>,
    max_depth: u32,
    finite: Cell<bool>,
}

impl<'m> Walk<'m> {
    fn new(map: EntityMap<'m>, bounds: &Bounds, plausible: usize) -> Self {
        Self {
            map: RefCell::new(map),
            elements_left: Cell::new(plausible.min(bounds.elements)),
            max_elements: Some(bounds.elements).filter(|&most| most <= plausible),
            max_depth: bounds.depth,
            finite: Cell::new(true),
        }
    }

    fn start(&self) -> Position<'_, 'm> {
        Position { walk: self, depth: 0 }
    }
}

/// A place inside a value.
#[derive(Clone, Copy)]
struct Position<'w, 'm> {
    walk: &'w Walk<'m>,
    depth: u32,
}

impl Position<'_, '_> {
    #[inline]
    fn deeper(self) -> Result<Self, ValueError> {
        if self.depth == self.walk.max_depth {
            return Err(ValueError::TooDeep(self.depth));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }

    #[inline]
    fn count_element(self) -> Result<(), ValueError> {
        let left = self.walk.elements_left.get().checked_sub(1);
        self.walk.elements_left.set(left.ok_or_else(|| {
            self.walk.max_elements.map_or(ValueError::FalseLength, ValueError::TooManyElements)
        })?);
        Ok(())
    }

    fn map(self, entity: Entity) -> Result<Entity, String> {
        if entity == Entity::PLACEHOLDER {
            return Ok(entity);
        }
        (self.walk.map.borrow_mut())(entity)
            .ok_or_else(|| format!("it names {entity}, which is not a networked entity"))
    }
}
