//! Two lanes to one peer: over renet, an ordered stream of messages of any size; and small
//! messages that may be lost.

use std::{collections::VecDeque, time::Duration};

use bytes::{Buf, Bytes, BytesMut};
use renet::{ChannelConfig, ConnectionConfig, RenetClient, SendType};
use smallvec::SmallVec;

use super::{
    congestion::{Report, Reporter},
    pacer::Pacer,
    packet,
    packet::{ACK, CLOCK, Datagrams, Packet, RELIABLE, REPORT, UNRELIABLE},
    reading::{Delivered, Tap},
};
use crate::{
    base::{
        bandwidth::Bandwidth, limits::MAX_PIECE, malformed::Malformed, replay_window::ReplayWindow,
    },
    wire::{Reader, Writer},
};

/// What one direction of a link may carry.
#[derive(Clone, Copy)]
pub(crate) struct Capacity {
    /// New reliable bytes in one flush.
    pub(crate) per_flush: usize,
    /// The longest reliable message.
    pub(crate) message: usize,
    /// Bytes that the receiver keeps behind a lost packet. It must cover many resends.
    pub(crate) waiting: usize,
}

impl Capacity {
    fn channels(self, resend_time: Duration) -> Vec<ChannelConfig> {
        let send_type = SendType::ReliableOrdered { resend_time };
        vec![ChannelConfig {
            channel_id: RELIABLE,
            max_memory_usage_bytes: self.waiting,
            send_type,
        }]
    }

    fn in_flight(self) -> usize {
        (8 * self.per_flush).min(self.waiting / 2)
    }

    /// renet counts only payload, so the number of waiting pieces needs a bound of its own.
    fn pieces_ahead(self) -> u64 {
        (self.waiting / 256) as u64
    }
}

pub(crate) struct Lanes {
    renet: RenetClient,
    sending: Capacity,
    receiving: Capacity,
    /// The reliable stream that renet has not been given yet: bytes that other links have too,
    /// then its own.
    shared: Bytes,
    outgoing: BytesMut,
    /// Reliable bytes that renet has, kept here because asking it is slow.
    in_flight: usize,
    /// The reliable stream that doesn't make a whole message yet.
    incoming: BytesMut,
    unread: VecDeque<Bytes>,
    next_piece: u64,
    flushes_since_piece: u64,
    recent: ReplayWindow,
    /// For the next flush, each with its kind of packet; and how many bytes they are.
    loose: Vec<(u8, Bytes)>,
    loose_bytes: usize,
    next_datagram: u64,
    now: Duration,
    /// A server paces what it sends, by its client's reports.
    pacer: Option<Pacer>,
    reporter: Option<Reporter>,
    /// The latest that was heard.
    report: Report,
    /// While the game profiles: copies of the messages that were sent, and of those received.
    pub(crate) tap: Option<Box<Tap>>,
}

impl Lanes {
    pub(crate) fn new(
        sending: Capacity,
        receiving: Capacity,
        resend_time: Duration,
        last_datagram: u64,
    ) -> Self {
        let mut renet = RenetClient::new(ConnectionConfig {
            // Room for resends beside the new bytes.
            available_bytes_per_tick: 2 * sending.per_flush as u64,
            client_channels_config: sending.channels(resend_time),
            server_channels_config: receiving.channels(resend_time),
        });
        renet.set_connected();
        Self {
            renet,
            sending,
            receiving,
            outgoing: BytesMut::new(),
            incoming: BytesMut::new(),
            unread: VecDeque::new(),
            next_piece: 0,
            flushes_since_piece: 0,
            recent: ReplayWindow::default(),
            loose: Vec::new(),
            loose_bytes: 0,
            next_datagram: last_datagram + 1,
            now: Duration::ZERO,
            pacer: None,
            reporter: None,
            report: Report::default(),
            tap: None,
            shared: Bytes::new(),
            in_flight: 0,
        }
    }

    pub(crate) fn start_pacing(&mut self, budget: Bandwidth, tick: Duration) {
        self.pacer = Some(Pacer::new(budget.get().into(), tick));
    }

    pub(crate) fn stop_pacing(&mut self) {
        self.pacer = None;
    }

    pub(crate) fn start_reporting(&mut self) {
        self.reporter = Some(Reporter::default());
    }

    pub(crate) fn set_budget(&mut self, budget: Bandwidth) {
        self.pacer.iter_mut().for_each(|pacer| pacer.budget = budget.get().into());
    }

    /// The bytes a second that it sends at most, if it is paced.
    pub(crate) fn rate(&self) -> Option<f64> {
        self.pacer.as_ref().map(Pacer::rate)
    }

    pub(crate) fn advance(&mut self, elapsed: Duration) {
        self.now += elapsed;
        self.pacer.iter_mut().for_each(|pacer| pacer.advance(elapsed));
        self.renet.update(elapsed);
    }

    #[inline]
    fn tap(&mut self, is_received: bool, message: &[u8]) {
        if let Some(tap) = &mut self.tap {
            let copies = if is_received { &mut tap.received } else { &mut tap.sent };
            copies.push(Bytes::copy_from_slice(message));
        }
    }

    /// Of the server's datagrams: the number of the newest that has arrived, and how many have.
    pub(crate) fn delivered(&self) -> Delivered {
        self.reporter.as_ref().map_or(self.report, |reporter| reporter.report).delivered()
    }

    pub(crate) fn send(&mut self, message: &[u8]) {
        self.tap(false, message);
        self.outgoing.extend_from_slice(&length_prefix(message));
        self.outgoing.extend_from_slice(message);
    }

    /// As `send`, but without a copy if `last` holds the same message, as most ticks' frames are.
    pub(crate) fn send_shared(&mut self, message: &[u8], last: &mut Bytes) {
        if !self.shared.is_empty() || !self.outgoing.is_empty() {
            return self.send(message);
        }
        self.tap(false, message);
        let prefix = length_prefix(message);
        if last.strip_prefix(&*prefix) != Some(message) {
            *last = [&prefix, message].concat().into();
        }
        self.shared = last.clone();
    }

    /// How many unreliable bytes may go now. The last message may reach past that.
    pub(crate) fn unreliable_room(&self) -> usize {
        let room = (2 * self.sending.per_flush).saturating_sub(self.loose_bytes);
        self.pacer.as_ref().map_or(room, |pacer| room.min(pacer.unreliable.tokens() as usize))
    }

    /// Drops the message if the lane is far past its room.
    pub(crate) fn send_unreliable(&mut self, message: Bytes) {
        debug_assert!((1..=MAX_PIECE).contains(&message.len()));
        let is_in_debt = self
            .pacer
            .as_ref()
            .is_some_and(|pacer| pacer.unreliable.tokens() < -2.0 * pacer.depth());
        if !is_in_debt && self.loose_bytes < 3 * self.sending.per_flush {
            self.pacer
                .iter_mut()
                .for_each(|pacer| pacer.unreliable.spend((message.len() + 3) as f64));
            self.loose_bytes += message.len();
            self.tap(false, &message);
            self.loose.push((UNRELIABLE, message));
        }
    }

    /// As `send_unreliable`, within a share of the lane.
    pub(crate) fn send_rationed(&mut self, message: Bytes) {
        match &mut self.pacer {
            Some(pacer) if pacer.calls.tokens() <= 0.0 => return,
            Some(pacer) => pacer.calls.spend(message.len() as f64),
            None => {}
        }
        self.send_unreliable(message);
    }

    pub(crate) fn send_clock(&mut self, message: Vec<u8>) {
        self.loose.insert(0, (CLOCK, message.into()));
    }

    /// Reliable bytes that the peer has not acknowledged.
    pub(crate) fn backlog(&self) -> usize {
        self.unsent() + self.in_flight
    }

    pub(crate) fn unsent(&self) -> usize {
        self.shared.len() + self.outgoing.len()
    }

    fn hand_to_renet(&mut self) {
        let room =
            self.sending.in_flight().saturating_sub(self.in_flight).min(self.sending.per_flush);
        let room =
            self.pacer.as_ref().map_or(room, |pacer| room.min(pacer.reliable.tokens() as usize));
        // Slivers would be mostly headers.
        if room < self.unsent().min(MAX_PIECE / 2) {
            return;
        }
        let shared = self.shared.split_to(room.min(self.shared.len()));
        let own = match self.outgoing.len().min(room - shared.len()) {
            0 => Bytes::new(),
            len => self.outgoing.split_to(len).freeze(),
        };
        for mut fresh in [shared, own] {
            self.in_flight += fresh.len();
            while !fresh.is_empty() {
                self.renet.send_message(RELIABLE, fresh.split_to(fresh.len().min(MAX_PIECE)));
            }
        }
    }

    /// renet answers each acknowledgement with another. Alone, those keep the link alive; beside
    /// unreliable messages they would take a fifth of a busy server's time.
    fn needs_renet(&self) -> bool {
        // An acknowledgement may be lost.
        const REPEATS: u64 = 4;
        // renet's list of what it has heard must not grow for long.
        const LONGEST_PAUSE: u64 = 8;
        self.in_flight > 0
            || self.loose.is_empty()
            || self.flushes_since_piece < REPEATS
            || self.flushes_since_piece.is_multiple_of(LONGEST_PAUSE)
    }

    /// Emits what is due. Small packets share a datagram, since each one costs a system call.
    pub(crate) fn flush(&mut self, emit: impl FnMut(&[u8])) {
        if self.unsent() > 0 {
            self.hand_to_renet();
        }
        self.pacer
            .iter_mut()
            .for_each(|pacer| pacer.congestion.note_flush(self.next_datagram, self.now));
        let mut packets =
            if self.needs_renet() { self.renet.get_packets_to_send() } else { Vec::new() };
        self.flushes_since_piece += 1;
        let mut datagrams = Datagrams::new(&mut self.next_datagram, emit);
        let acknowledgement = packets.pop_if(|packet| packet[0] == ACK);
        for packet in &packets {
            // renet resends all that is overdue, at any rate. What is dropped here it tries again.
            if let Some(pacer) = &mut self.pacer {
                if pacer.reliable.tokens() <= 0.0 {
                    break;
                }
                pacer.reliable.spend(packet.len() as f64);
            }
            datagrams.add(&[], packet);
        }
        let report = self.reporter.as_mut().and_then(|reporter| reporter.take_due(self.now));
        for (kind, message) in
            self.loose.drain(..).chain(report.map(|report| (REPORT, report.into())))
        {
            let mut head = SmallVec::<[u8; 16]>::from_slice(&[kind]);
            head.varint(message.len() as u64);
            datagrams.add(&head, &message);
        }
        self.loose_bytes = 0;
        // A list that is too long is repeated by a later one.
        if let Some(packet) = acknowledgement.filter(|packet| packet.len() <= MAX_PIECE) {
            datagrams.add(&[], &packet);
        }
        datagrams.end();
    }

    pub(crate) fn receive(&mut self, datagram: &[u8]) -> Result<(), Malformed> {
        let mut reader = Reader::new(datagram);
        let number = reader.varint()?;
        let (is_new, mut has_pieces) = (self.recent.first_sight(number), false);
        if let Some(reporter) = self.reporter.as_mut().filter(|_| is_new) {
            reporter.note(number, datagram.len(), self.now);
        }
        while !reader.is_empty() {
            match packet::next(&mut reader)? {
                (Packet::Reliable { newest_message }, bytes) => {
                    if newest_message > self.next_piece + self.receiving.pieces_ahead() {
                        return Err(Malformed::new("too many messages wait behind a missing one"));
                    }
                    self.renet.process_packet(bytes);
                    (has_pieces, self.flushes_since_piece) = (true, 0);
                }
                (Packet::Ack, bytes) => {
                    self.renet.process_packet(bytes);
                    if self.in_flight > 0 {
                        self.in_flight =
                            self.sending.waiting - self.renet.channel_available_memory(RELIABLE);
                    }
                }
                _ if !is_new => {}
                (Packet::Unreliable(message) | Packet::Clock(message), _) => {
                    self.unread.push_back(Bytes::copy_from_slice(message))
                }
                (Packet::Report(report), _) => {
                    let report = Report::read(report)?;
                    if report.delivered() > self.report.delivered() {
                        self.report = report;
                    }
                    self.pacer
                        .iter_mut()
                        .for_each(|pacer| pacer.congestion.hear(report, self.next_datagram));
                }
            }
        }
        while has_pieces && let Some(piece) = self.renet.receive_message(RELIABLE) {
            self.next_piece += 1;
            self.incoming.extend_from_slice(&piece);
        }
        match self.renet.disconnect_reason() {
            Some(reason) => Err(Malformed(reason.to_string().into())),
            None => Ok(()),
        }
    }

    pub(crate) fn next_message(&mut self) -> Result<Option<Bytes>, Malformed> {
        const LONGEST_VARINT: usize = 10;
        let mut reader = Reader::new(&self.incoming);
        let len: usize = match reader.varint() {
            Ok(len) => len,
            Err(_) if self.incoming.len() < LONGEST_VARINT => return Ok(None),
            Err(error) => return Err(error),
        };
        if len > self.receiving.message {
            let limit = self.receiving.message;
            return Err(Malformed(format!("a message of {len} bytes is over {limit}").into()));
        }
        if reader.rest().len() < len {
            return Ok(None);
        }
        self.incoming.advance(self.incoming.len() - reader.rest().len());
        Ok(Some(self.incoming.split_to(len).freeze()).inspect(|message| self.tap(true, message)))
    }

    pub(crate) fn next_unreliable(&mut self) -> Option<Bytes> {
        self.unread.pop_front().inspect(|message| self.tap(true, message))
    }
}

fn length_prefix(message: &[u8]) -> SmallVec<[u8; 16]> {
    let mut prefix = SmallVec::new();
    prefix.varint(message.len() as u64);
    prefix
}

/// The bytes of a datagram that carry messages rather than keep the link alive.
#[cfg(feature = "testing")]
pub(crate) fn payload_len(datagram: &[u8]) -> usize {
    let mut reader = Reader::new(datagram);
    let number_len = reader.varint::<u64>().map_or(0, |_| datagram.len() - reader.rest().len());
    let packets = std::iter::from_fn(|| packet::next(&mut reader).ok());
    let payload = packets
        .filter(|(packet, _)| matches!(packet, Packet::Reliable { .. } | Packet::Unreliable(_)));
    payload.map(|(_, bytes)| bytes.len()).reduce(|a, b| a + b).map_or(0, |len| number_len + len)
}
