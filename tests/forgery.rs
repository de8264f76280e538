//! Lets a test's client send bytes that no honest one would.

use std::{cell::Cell, marker::PhantomData};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{SeqAccess, Visitor},
    ser::SerializeTuple,
};

thread_local! {
    /// The length of the forgery that has just been written, and that its sender is about to check.
    static WRITTEN: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Passes for a `T` in the hello, and goes on the wire as exactly these bytes.
pub struct Forged<T> {
    bytes: Vec<u8>,
    /// Whether it came of reading a forgery back.
    is_copy: bool,
    genuine: PhantomData<T>,
}

impl<T> Forged<T> {
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        Self { bytes: bytes.into(), is_copy: false, genuine: PhantomData }
    }
}

impl<T> Serialize for Forged<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        WRITTEN.set((!self.is_copy).then_some(self.bytes.len()));
        let mut tuple = serializer.serialize_tuple(self.bytes.len())?;
        for byte in &self.bytes {
            tuple.serialize_element(byte)?;
        }
        tuple.end()
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Forged<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Some(len) = WRITTEN.take() else {
            return T::deserialize(deserializer).map(|_| Self::new([]));
        };
        Ok(Self { is_copy: true, ..Self::new(deserializer.deserialize_tuple(len, AllBytes)?) })
    }
}

struct AllBytes;

impl<'de> Visitor<'de> for AllBytes {
    type Value = Vec<u8>;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("bytes")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Vec<u8>, A::Error> {
        std::iter::from_fn(|| elements.next_element().transpose()).collect()
    }
}
