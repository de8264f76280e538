//! Turns a game's values into bytes and back. This is the only module that knows bincode.
//!
//! Both directions run through a serde adapter, which maps each `Entity` and bounds the nesting
//! and the element count. The sender applies the same bounds, and reads a value back before it
//! sends it, so that a bad value is reported where it was made.

mod compare;
mod de;
mod origin;
mod read_back;
mod ser;
mod shape;
#[cfg(test)]
mod tests;
mod trace;
mod walk;

use std::{any::type_name, marker::PhantomData};

use bevy_ecs::entity::Entity;
use bincode::{config, enc::write::Writer, error::EncodeError};
use serde::{
    Deserializer, Serialize, Serializer,
    de::{DeserializeOwned, DeserializeSeed},
};

use self::walk::Walk;
pub(crate) use self::{
    compare::{comparison, same},
    shape::Shape,
};
use super::Reader;
use crate::base::limits::{Bounds, MAX_VALUE};

/// How many more elements than bytes a value may hold. Only zero-sized ones need any.
const SPARE_ELEMENTS: usize = 4096;
/// bincode's limit counts a value's width in memory, which is up to 16 bytes for one on the wire.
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
    #[error(
        "it holds the `usize` or `isize` {0}, which is at or past the limit of the 32 bits of a browser; use `u64`, \
         `i64` or an `Option`"
    )]
    TooWide(i128),
    #[error("bytes are left over after the value")]
    Leftover,
    #[error(
        "its serde impl needs a self-describing format; avoid `flatten`, `untagged`, `tag` and \
         `skip_serializing_if`"
    )]
    SelfDescribing,
    #[error(
        "it can't be read back ({0}); its `Deserialize` must accept what its `Serialize` writes, \
         and a variant with `#[serde(skip)]` must come after the others"
    )]
    Unreadable(Box<Self>),
    #[error(
        "its `{0}` would arrive as something else; a variant with `#[serde(skip)]` must come after \
         the others, and a member must be skipped in both directions or in neither"
    )]
    Altered(&'static str),
    #[error("`skip_serializing_if` on `{0}` is not supported; remove it")]
    SkippedMember(&'static str),
    #[error("{0}")]
    Other(String),
}

impl ValueError {
    /// Whether the fault lies in the type's serde impls, and not in one value or in a limit.
    fn is_flaw_of_type(&self) -> bool {
        matches!(
            self,
            Self::SelfDescribing | Self::Unreadable(_) | Self::Altered(_) | Self::SkippedMember(_)
        )
    }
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
    /// Writes the value, as `Serialize::serialize` does.
    fn serialize<S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error>;
    /// Reads a value, as `Deserialize::deserialize` does.
    fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error>;
}

/// The [`With`] that uses the type's own serde impls.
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
struct Via<V, W, const N: usize> {
    value: V,
    with: PhantomData<W>,
}

impl<V, W, const N: usize> Via<V, W, N> {
    #[inline]
    fn new(value: V) -> Self {
        Self { value, with: PhantomData }
    }
}

impl<T, W: With<T, N>, const N: usize> Serialize for Via<&T, W, N> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        W::serialize(self.value, serializer)
    }
}

impl<'de, T, W: With<T, N>, const N: usize> DeserializeSeed<'de> for Via<PhantomData<T>, W, N> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
        W::deserialize(deserializer)
    }
}

/// What encoding found out about a value.
struct Encoded {
    /// Whether none of its floats is NaN or infinite.
    is_finite: bool,
}

/// A value that has been read.
struct Decoded<T> {
    value: T,
    /// The bytes that it took.
    len: usize,
}

/// Writes and reads a `T`. It holds function pointers, so its users need no trait bounds on `T`.
pub struct Codec<T> {
    /// Whether it refuses to encode NaN and infinity.
    pub(crate) finite_only: bool,
    bounds: Bounds,
    encode: fn(&T, &mut Vec<u8>, &Bounds, EntityMap) -> Result<Encoded, ValueError>,
    decode: fn(&[u8], &Bounds, EntityMap) -> Result<Decoded<T>, ValueError>,
    /// Checks that a value's bytes give that value again. It is `None` if they always do.
    read_back: Option<fn(&T, &[u8], &Bounds) -> Result<(), ValueError>>,
    trace: fn() -> Shape,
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
            read_back: (!origin::always_reads_back::<T, W>())
                .then_some(read_back::check::<T, W, N>),
            trace: trace::shape::<T, W, N>,
        }
    }

    /// A codec that uses the type's own serde impls.
    pub(crate) fn plain() -> Self
    where
        T: Serialize + DeserializeOwned,
    {
        Self::new::<Plain, 0>()
    }

    /// The same codec with other limits on a value.
    pub(crate) fn within(self, bounds: Bounds) -> Self {
        Self { bounds, ..self }
    }

    /// Finds out what the type's values consist of. This is slow, and meant for start-up.
    pub(crate) fn shape(&self) -> Shape {
        (self.trace)()
    }

    /// The same codec for values that have passed [`encode`](Self::encode) before, or were decoded.
    pub(crate) fn without_read_back(self) -> Self {
        Self { read_back: None, ..self }
    }

    /// Appends the value if a receiver would get exactly that value, and otherwise nothing.
    pub(crate) fn encode(
        &self,
        value: &T,
        out: &mut Vec<u8>,
        map: EntityMap,
    ) -> Result<(), ValueError> {
        let start = out.len();
        let result = (self.encode)(value, out, &self.bounds, map)
            .and_then(|encoded| self.check(value, encoded, &out[start..]));
        if result.is_err() {
            out.truncate(start);
        }
        result
    }

    /// Checks a value that was encoded as `bytes`.
    #[inline]
    fn check(&self, value: &T, encoded: Encoded, bytes: &[u8]) -> Result<(), ValueError> {
        let size = bytes.len();
        if self.finite_only && !encoded.is_finite {
            return Err(ValueError::NotFinite);
        }
        if size > self.bounds.size {
            return Err(ValueError::TooLarge { size, limit: self.bounds.size });
        }
        self.read_back.map_or(Ok(()), |read_back| read_back(value, bytes, &self.bounds))
    }

    /// Reads a value and moves `reader` past it.
    pub(crate) fn decode(&self, reader: &mut Reader, map: EntityMap) -> Result<T, ValueError> {
        let rest = reader.rest();
        let allowed = &rest[..rest.len().min(self.bounds.size)];
        let Decoded { value, len } = (self.decode)(allowed, &self.bounds, map)?;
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
) -> Result<Encoded, ValueError> {
    let start = out.len();
    let walk = Walk::new(map, bounds, usize::MAX);
    write::<T, W, N>(value, out, &walk)?;
    let elements = bounds.elements - walk.elements_left.get();
    if elements > out.len() - start + SPARE_ELEMENTS {
        return Err(ValueError::TooManyEmpty);
    }
    Ok(Encoded { is_finite: walk.is_finite.get() })
}

fn decode<T, W: With<T, N>, const N: usize>(
    bytes: &[u8],
    bounds: &Bounds,
    map: EntityMap,
) -> Result<Decoded<T>, ValueError> {
    let walk = Walk::new(map, bounds, bytes.len() + SPARE_ELEMENTS);
    read::<T, W, N>(bytes, &walk)
}

/// Runs a value through the serializing adapter into bincode.
#[inline]
fn write<T, W: With<T, N>, const N: usize>(
    value: &T,
    out: &mut Vec<u8>,
    walk: &Walk,
) -> Result<(), ValueError> {
    let value = ser::Typed {
        value: Via::<_, W, N>::new(value),
        position: walk.start(),
        type_name: type_name::<T>(),
    };
    append(value, out).map_err(|error| match walk.skipped_member.get() {
        Some(member) => ValueError::SkippedMember(member),
        None => error.into(),
    })
}

#[inline]
fn append(value: impl Serialize, out: &mut impl std::io::Write) -> Result<(), EncodeError> {
    bincode::serde::encode_into_writer(value, Append(out), config::standard())
}

/// Runs bytes through bincode and the deserializing adapter.
#[inline]
fn read<T, W: With<T, N>, const N: usize>(
    bytes: &[u8],
    walk: &Walk,
) -> Result<Decoded<T>, ValueError> {
    let seed = de::Checked { inner: Via::<_, W, N>::new(PhantomData), position: walk.start() };
    let config = config::standard().with_limit::<DECODE_LIMIT>();
    let (value, len) = bincode::serde::seed_decode_from_slice(seed, bytes, config)?;
    Ok(Decoded { value, len })
}

/// Fails if a decoded value holds an entity that `map` would refuse or change.
///
/// A forged value can pass an entity off as a plain number, and so avoid `map` as it is decoded.
/// Encoding it again finds every entity, and by then `map` leaves an honest one as it is.
pub(crate) fn refuse_unmapped(
    map: EntityMap,
    encode: impl FnOnce(EntityMap) -> Result<(), ValueError>,
) -> Result<(), ValueError> {
    encode(&mut |entity| map(entity).filter(|&mapped| mapped == entity))
}

/// Lets bincode append to a buffer.
struct Append<'a, B>(&'a mut B);

impl<B: std::io::Write> Writer for Append<'_, B> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> Result<(), EncodeError> {
        self.0.write_all(bytes).map_err(|_| EncodeError::UnexpectedEnd)
    }
}
