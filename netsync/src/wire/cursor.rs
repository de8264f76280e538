//! Numbers and ids. Writing can't fail; reading checks every length.

use bevy_ecs::entity::{Entity, EntityGeneration, EntityIndex};

use crate::base::malformed::Malformed;

const TRUNCATED: Malformed = Malformed::new("a message ends too early");
const OUT_OF_RANGE: Malformed = Malformed::new("a number is out of range");

pub(crate) trait Writer {
    fn byte(&mut self, byte: u8);

    /// Seven bits a byte, lowest first.
    #[inline]
    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.byte(value as u8 | 0x80);
            value >>= 7;
        }
        self.byte(value as u8);
    }

    /// Bytes after their own length.
    fn sized(&mut self, bytes: &[u8])
    where
        Self: for<'a> Extend<&'a u8>,
    {
        self.varint(bytes.len() as u64);
        self.extend(bytes);
    }

    /// The server's entity is its id on the wire; no client uses one without mapping it.
    fn entity(&mut self, entity: Entity) {
        self.varint(entity.index_u32().into());
        self.varint(entity.generation().to_bits().into());
    }
}

impl Writer for Vec<u8> {
    #[inline]
    fn byte(&mut self, byte: u8) {
        self.push(byte);
    }
}

impl<A: smallvec::Array<Item = u8>> Writer for smallvec::SmallVec<A> {
    fn byte(&mut self, byte: u8) {
        self.push(byte);
    }
}

pub(crate) fn entity_from_parts(index: u32, generation: u32) -> Option<Entity> {
    let index = EntityIndex::from_raw_u32(index)?;
    Some(Entity::from_index_and_generation(index, EntityGeneration::from_bits(generation)))
}

/// A sort key by index, so that lists can be written as gaps.
pub(crate) fn entity_order(entity: Entity) -> u64 {
    u64::from(entity.index_u32()) << 32 | u64::from(entity.generation().to_bits())
}

/// The unread part of a message.
#[derive(Clone)]
pub(crate) struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub(crate) fn rest(&self) -> &'a [u8] {
        self.0
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(crate) fn byte(&mut self) -> Result<u8, Malformed> {
        self.0.split_off_first().copied().ok_or(TRUNCATED)
    }

    pub(crate) fn take(&mut self, len: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..len).ok_or(TRUNCATED)
    }

    pub(crate) fn take_rest(&mut self) -> &'a [u8] {
        std::mem::take(&mut self.0)
    }

    /// Bytes that follow their own length.
    pub(crate) fn sized(&mut self) -> Result<&'a [u8], Malformed> {
        let len = self.varint()?;
        self.take(len)
    }

    #[inline]
    pub(crate) fn varint<T: TryFrom<u64>>(&mut self) -> Result<T, Malformed> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return T::try_from(value).map_err(|_| OUT_OF_RANGE);
            }
        }
        Err(OUT_OF_RANGE)
    }

    pub(crate) fn entity(&mut self) -> Result<Entity, Malformed> {
        entity_from_parts(self.varint()?, self.varint()?).ok_or(OUT_OF_RANGE)
    }
}
