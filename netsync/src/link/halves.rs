//! Splits a packet that is too long for one datagram, and joins its halves again.
//!
//! Such packets are rare, but renet makes one when it resends several pieces at once, since it fills
//! packets up to a size of its own. A narrow link may drop the later of two datagrams every time. So
//! the halves go in varying order, and a half of one resend can be joined with that of another.

use std::{
    collections::VecDeque,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use crate::base::malformed::Malformed;

/// The most halves that wait.
const MAX_WAITING: usize = 32;
/// Only one in this many halves that find no room pushes out the oldest, and the others the newest.
/// Otherwise a long round of resends would push out each half before the next round brings its other.
const OLDEST_GOES_EVERY: u64 = 16;
/// Two resends differ only in their first bytes, so a tail of a fixed length is the same in both.
const TAIL_LEN: usize = 600;

/// A hash of a packet's tail.
type Key = [u8; 8];

/// A part of a packet.
#[derive(Clone, Copy)]
pub(super) struct Half<'a> {
    is_tail: bool,
    key: Key,
    bytes: &'a [u8],
}

impl<'a> Half<'a> {
    /// Returns the halves of a long packet, in the order in which they are to be sent.
    pub(super) fn split(packet: &'a [u8]) -> [Self; 2] {
        let hash = |bytes| BuildHasherDefault::<DefaultHasher>::default().hash_one(bytes);
        let (head, tail) = packet.split_at(packet.len() - TAIL_LEN);
        let key = hash(tail).to_le_bytes();
        let mut halves =
            [Self { is_tail: false, key, bytes: head }, Self { is_tail: true, key, bytes: tail }];
        if hash(head).is_multiple_of(2) {
            halves.reverse();
        }
        halves
    }

    pub(super) fn read(message: &'a [u8]) -> Result<Self, Malformed> {
        const SHORT: Malformed = Malformed::new("half a packet ends too early");
        let (&is_tail, rest) = message.split_first().ok_or(SHORT)?;
        let (&key, bytes) = rest.split_first_chunk().ok_or(SHORT)?;
        Ok(Self { is_tail: is_tail != 0, key, bytes })
    }

    pub(super) fn to_bytes(self) -> Vec<u8> {
        [&[self.is_tail.into()], &self.key[..], self.bytes].concat()
    }
}

struct Waiting {
    is_tail: bool,
    key: Key,
    bytes: Vec<u8>,
}

/// The halves whose other half has not come.
#[derive(Default)]
pub(super) struct Halves {
    /// Oldest first.
    waiting: VecDeque<Waiting>,
    pushed_out: u64,
}

impl Halves {
    /// Takes in a half, and returns the packet if it is whole.
    pub(super) fn join(&mut self, Half { is_tail, key, bytes }: Half) -> Option<Vec<u8>> {
        let position = self.waiting.iter().position(|other| other.key == key);
        match position.and_then(|position| self.waiting.remove(position)) {
            Some(head) if is_tail && !head.is_tail => return Some([&head.bytes, bytes].concat()),
            Some(tail) if tail.is_tail && !is_tail => return Some([bytes, &tail.bytes].concat()),
            _ => {}
        }
        if self.waiting.len() == MAX_WAITING {
            self.pushed_out += 1;
            if self.pushed_out.is_multiple_of(OLDEST_GOES_EVERY) {
                self.waiting.pop_front();
            } else {
                self.waiting.pop_back();
            }
        }
        self.waiting.push_back(Waiting { is_tail, key, bytes: bytes.into() });
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packet(head_len: usize, content: u8) -> Vec<u8> {
        [vec![0; head_len], vec![content; 1150]].concat()
    }

    #[test]
    fn halves_join_only_with_their_own() {
        let packets = [packet(1, 1), packet(1, 2)];
        let [[a, b], [c, d]] = packets.each_ref().map(|packet| Half::split(packet));
        let mut halves = Halves::default();
        let joined = [a, d, c, b].map(|half| halves.join(Half::read(&half.to_bytes()).unwrap()));
        assert_eq!(joined, [None, None, Some(packet(1, 2)), Some(packet(1, 1))]);
    }

    #[test]
    fn packets_arrive_though_only_the_first_datagram_of_each_resend_does() {
        let mut halves = Halves::default();
        let mut missing: Vec<u8> = (0..200).collect();
        for resend in 1..100 {
            missing.retain(|&content| {
                let whole = halves.join(Half::split(&packet(resend, content))[0]);
                !whole.is_some_and(|whole| whole.ends_with(&[content; 1150]))
            });
        }
        assert_eq!(missing, [0; 0]);
    }

    #[test]
    fn lone_halves_take_bounded_memory() {
        let mut halves = Halves::default();
        for content in 0..100 {
            assert_eq!(halves.join(Half::split(&packet(1, content))[0]), None);
        }
        assert_eq!(halves.waiting.len(), MAX_WAITING);
    }
}
