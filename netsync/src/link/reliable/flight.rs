//! The reliable packets that have left, and what their acknowledgements say about the link.
use std::{collections::VecDeque, time::Duration};

use super::format::{self, Sequence};
use crate::{base::malformed::Malformed, link::round_trip::MAX_ROUND_TRIP};

/// For this long after packets have arrived out of order, one that is overtaken may be only late.
const DISORDER_MEMORY: Duration = Duration::from_secs(10);

struct SentPacket {
    sequence: Sequence,
    sent_at: Duration,
    /// When it was made, on renet's clock.
    stamp: Duration,
}

/// The packets with pieces that are not acknowledged.
#[derive(Default)]
pub(super) struct Flight {
    /// Oldest first. A lost packet stays until no acknowledgement can be expected any more.
    packets: VecDeque<SentPacket>,
    /// The highest number of any packet that has left, with pieces or with only an acknowledgement.
    newest_sent: Option<Sequence>,
    /// The highest number that the peer has acknowledged.
    newest_acknowledged: Option<Sequence>,
    /// When that last rose, which shows that packets get through both ways.
    last_progress: Duration,
    /// The longest round trip since the last call of [`take_sample`](Self::take_sample).
    sample: Option<Duration>,
    /// When a packet was last acknowledged only after a later one.
    disordered_at: Option<Duration>,
}

impl Flight {
    pub(super) fn note_sent(&mut self, sequence: Sequence, stamp: Duration, now: Duration) {
        while self.packets.pop_front_if(|old| now - old.sent_at > MAX_ROUND_TRIP).is_some() {}
        self.packets.push_back(SentPacket { sequence, sent_at: now, stamp });
        self.note_number(sequence);
    }

    /// Notes that a packet of any kind has left with this number.
    pub(super) fn note_number(&mut self, sequence: Sequence) {
        self.newest_sent = self.newest_sent.max(Some(sequence));
    }

    /// The stamp of the latest packet that was sent before `time`, and is not acknowledged.
    pub(super) fn latest_sent_before(&self, time: Duration) -> Option<Duration> {
        let count = self.packets.partition_point(|packet| packet.sent_at < time);
        Some(self.packets[count.checked_sub(1)?].stamp)
    }

    pub(super) fn contains(&self, sequence: Sequence) -> bool {
        self.packets.binary_search_by_key(&sequence, |packet| packet.sequence).is_ok()
    }

    pub(super) fn note_ack(&mut self, ack: &[u8], now: Duration) -> Result<(), Malformed> {
        let newest_before = self.newest_acknowledged;
        format::read_ack(ack, |run| {
            // A number from the future would make every later packet look overtaken.
            let newest = Some(*run.end());
            if newest > self.newest_acknowledged && newest <= self.newest_sent {
                self.newest_acknowledged = newest;
                self.last_progress = now;
            }
            let start = self.packets.partition_point(|packet| packet.sequence < *run.start());
            let end = self.packets.partition_point(|packet| packet.sequence <= *run.end());
            if let Some(oldest) = self.packets.drain(start..end).next() {
                self.sample = self.sample.max(Some(now - oldest.sent_at));
                if Some(oldest.sequence) < newest_before {
                    self.disordered_at = Some(now);
                }
            }
        })
    }

    /// The stamp of the latest flush that is known to have lost a packet: on a link that keeps the
    /// order, all its packets have been acknowledged or overtaken, and some only overtaken.
    pub(super) fn latest_loss(&self, now: Duration) -> Option<Duration> {
        if self.disordered_at.is_some_and(|at| now - at < DISORDER_MEMORY) {
            return None;
        }
        let overtaken =
            self.packets.partition_point(|packet| Some(packet.sequence) < self.newest_acknowledged);
        let lost = match self.packets.get(overtaken) {
            Some(awaited) => self.packets.partition_point(|packet| packet.stamp < awaited.stamp),
            None => overtaken,
        };
        Some(self.packets[lost.checked_sub(1)?].stamp)
    }

    /// For how long nothing new has been acknowledged.
    pub(super) fn silence(&self, now: Duration) -> Duration {
        now - self.last_progress
    }

    /// The longest round trip that was measured since the last call. A timeout has to cover the
    /// packet that waited longest for the peer's frame.
    pub(super) fn take_sample(&mut self) -> Option<Duration> {
        self.sample.take()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Duration = Duration::from_secs(1);

    fn stamp(flush: u64) -> Duration {
        Duration::from_millis(flush)
    }

    /// An acknowledgement of the packet with this number, which has that number itself.
    fn ack(number: u64) -> Vec<u8> {
        let mut packet = vec![format::ACK; 32];
        let mut bytes = octets::OctetsMut::with_slice(&mut packet[1..]);
        for value in [number, number, 0, 0] {
            bytes.put_varint(value).unwrap();
        }
        packet
    }

    fn send(flight: &mut Flight, number: u64) {
        flight.note_sent(format::sequence_of(&ack(number)), stamp(number / 3), NOW);
    }

    /// The packets 0 to 5, of which each flush has sent three.
    fn flight() -> Flight {
        let mut flight = Flight::default();
        for number in 0..6 {
            send(&mut flight, number);
        }
        flight
    }

    fn acknowledge(flight: &mut Flight, number: u64) {
        flight.note_ack(&ack(number), NOW).unwrap();
    }

    #[test]
    fn a_flush_is_lost_only_once_none_of_it_is_awaited() {
        let mut flight = flight();
        let mut losses_after = |number| {
            acknowledge(&mut flight, number);
            flight.latest_loss(NOW)
        };
        assert_eq!([1, 2, 5].map(&mut losses_after), [None, Some(stamp(0)), Some(stamp(1))]);
    }

    #[test]
    fn after_disorder_an_overtaken_packet_is_not_lost_for_a_while() {
        let mut flight = flight();
        acknowledge(&mut flight, 3);
        acknowledge(&mut flight, 0);
        assert_eq!(flight.latest_loss(NOW), None);
        assert_eq!(flight.latest_loss(NOW + DISORDER_MEMORY), Some(stamp(0)));
    }

    #[test]
    fn a_number_that_never_left_overtakes_no_later_packet() {
        let mut flight = Flight::default();
        acknowledge(&mut flight, 1 << 61);
        send(&mut flight, 0);
        assert_eq!(flight.latest_loss(NOW), None);
    }
}
