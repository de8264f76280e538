//! Writes and reads bytes, numbers and entities. Writing can't fail; reading checks every length.
//!
//! A *varint* is a number written seven bits to a byte, lowest first. The top bit of a byte says
//! that another byte follows.

use bevy_ecs::entity::{Entity, EntityGeneration, EntityIndex};

use crate::base::malformed::Malformed;

const TRUNCATED: Malformed = Malformed::new("a message ends too early");
const OUT_OF_RANGE: Malformed = Malformed::new("a number is out of range");

/// The bits of a number that one byte of a varint holds.
const VARINT_BITS: usize = 7;
/// This is set in every byte of a varint but the last.
const CONTINUES: u8 = 1 << VARINT_BITS;

/// A buffer that a message is appended to.
pub(crate) trait Writer {
    fn byte(&mut self, byte: u8);

    #[inline]
    fn varint(&mut self, mut value: u64) {
        while value >= u64::from(CONTINUES) {
            self.byte(value as u8 | CONTINUES);
            value >>= VARINT_BITS;
        }
        self.byte(value as u8);
    }

    /// Writes the length of `bytes`, and then the bytes.
    fn sized(&mut self, bytes: &[u8])
    where
        Self: for<'a> Extend<&'a u8>,
    {
        self.varint(bytes.len() as u64);
        self.extend(bytes);
    }

    /// Writes an entity of the server, which is its id on the wire. A client has to map it to a
    /// replica before using it.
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

/// Returns `None` for an index that no entity can have.
pub(crate) fn entity_from_parts(index: u32, generation: u32) -> Option<Entity> {
    let index = EntityIndex::from_raw_u32(index)?;
    Some(Entity::from_index_and_generation(index, EntityGeneration::from_bits(generation)))
}

/// A key that sorts entities by their index, so that lists can be written as gaps.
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

    /// Returns the unread bytes, and leaves them unread.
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

    /// Reads a length, and then that many bytes.
    pub(crate) fn sized(&mut self) -> Result<&'a [u8], Malformed> {
        let len = self.varint()?;
        self.take(len)
    }

    /// Fails if the number doesn't fit a `T`.
    #[inline]
    pub(crate) fn varint<T: TryFrom<u64>>(&mut self) -> Result<T, Malformed> {
        let mut value = 0;
        for shift in (0..u64::BITS).step_by(VARINT_BITS) {
            let byte = self.byte()?;
            let bits = u64::from(byte & !CONTINUES);
            if bits.leading_zeros() < shift {
                return Err(OUT_OF_RANGE);
            }
            value |= bits << shift;
            if byte < CONTINUES {
                return T::try_from(value).map_err(|_| OUT_OF_RANGE);
            }
        }
        Err(OUT_OF_RANGE)
    }

    pub(crate) fn entity(&mut self) -> Result<Entity, Malformed> {
        entity_from_parts(self.varint()?, self.varint()?).ok_or(OUT_OF_RANGE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn varint(value: u64) -> Vec<u8> {
        let mut bytes = Vec::new();
        bytes.varint(value);
        bytes
    }

    fn assert_fails<T: std::fmt::Debug>(result: Result<T, Malformed>, expected: Malformed) {
        assert_eq!(result.unwrap_err().to_string(), expected.to_string());
    }

    #[test]
    fn a_varint_round_trips_in_a_byte_for_every_seven_bits() {
        assert_eq!(varint(0), [0]);
        assert_eq!(varint(300), [0xac, 0x02]);
        for length in 1..=64_usize {
            for value in [1 << (length - 1), u64::MAX >> (64 - length)] {
                let bytes = varint(value);
                assert_eq!(bytes.len(), length.div_ceil(7), "{value}");
                let mut reader = Reader::new(&bytes);
                assert_eq!(reader.varint::<u64>().unwrap(), value);
                assert!(reader.is_empty());
            }
        }
    }

    #[test]
    fn a_truncated_or_overlong_varint_is_refused() {
        let bytes = varint(u64::MAX);
        for len in 0..bytes.len() {
            assert_fails(Reader::new(&bytes[..len]).varint::<u64>(), TRUNCATED);
        }
        let eleven_bytes = [&[0x80; 10][..], &[0]].concat();
        assert_fails(Reader::new(&eleven_bytes).varint::<u64>(), OUT_OF_RANGE);
        let sixty_five_bits = [&[0x80; 9][..], &[2]].concat();
        assert_fails(Reader::new(&sixty_five_bits).varint::<u64>(), OUT_OF_RANGE);
    }

    #[test]
    fn a_varint_must_fit_its_type() {
        assert_eq!(Reader::new(&varint(255)).varint::<u8>().unwrap(), 255);
        assert_fails(Reader::new(&varint(256)).varint::<u8>(), OUT_OF_RANGE);
    }

    #[test]
    fn sized_bytes_and_entities_round_trip_and_are_checked() {
        let entity = entity_from_parts(300, 2).unwrap();
        let mut bytes = Vec::new();
        bytes.sized(b"ab");
        bytes.entity(entity);
        assert_eq!(bytes, [2, b'a', b'b', 0xac, 0x02, 2]);
        let mut reader = Reader::new(&bytes);
        assert_eq!(reader.sized().unwrap(), b"ab");
        assert_eq!(reader.entity().unwrap(), entity);

        assert_fails(Reader::new(&bytes[..2]).sized(), TRUNCATED);
        let impossible_entity = [varint(u32::MAX.into()), varint(0)].concat();
        assert_fails(Reader::new(&impossible_entity).entity(), OUT_OF_RANGE);
    }
}
