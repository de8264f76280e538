//! The two lanes to one peer, and how they share its datagrams.
//!
//! The reliable lane carries messages of any size, in order. The unreliable lane carries messages
//! that fit a packet, and may lose them.

use std::{collections::VecDeque, time::Duration};

use bytes::Bytes;

use super::{
    capacity::Capacity,
    halves::Halves,
    pacer::Pacer,
    packet::{CLOCK, Content, DatagramWriter, Packet, REPORT, UNRELIABLE},
    reading::Tap,
    reliable::{Conditions, Reliable},
    report::{Losses, Report, Reporter},
    sender::Sender,
};
use crate::{
    base::{
        bandwidth::Bandwidth,
        limits::MAX_PIECE,
        malformed::Malformed,
        pace::{FLUSH_INTERVAL, HEARTBEAT_INTERVAL},
        replay_window::ReplayWindow,
        settings::Settings,
        side::Side,
    },
    wire::Reader,
};

/// A reliable packet that is to be sent again with the next flushes.
struct Repeat {
    packet: Vec<u8>,
    copies_left: u8,
}

/// An unreliable message that waits for the next flush.
struct Queued {
    packet_kind: u8,
    message: Bytes,
}

/// Turns the messages for one peer into datagrams, and that peer's datagrams into messages.
pub(crate) struct Lanes {
    reliable: Reliable,
    sending: Capacity,
    queued: Vec<Queued>,
    /// The size of the messages in `queued`, apart from those of the clock.
    queued_bytes: usize,
    /// The unreliable messages that have arrived and have not been taken.
    unread: VecDeque<Bytes>,
    halves: Halves,
    /// The numbers of the datagrams that have arrived lately.
    recent: ReplayWindow,
    /// The number of the next datagram to be sent.
    next_datagram: u64,
    /// How long the link has existed.
    now: Duration,
    /// When the latest datagram arrived, and when the latest was sent.
    heard_at: Option<Duration>,
    sent_at: Duration,
    /// Whether the next flush is to send a datagram even if it has nothing to say.
    owes_heartbeat: bool,
    /// Whether the peer has said since its last datagram that its game is in a long frame.
    pub(super) is_peer_busy: bool,
    /// Whether it has said since then that its game stands still. Nothing is sent meanwhile.
    pub(crate) is_peer_hidden: bool,
    /// Whether the reliable lane is busy with a join, for which bytes matter more than delay.
    pub(crate) carries_join: bool,
    sender: Sender,
    repeats: Vec<Repeat>,
    /// Over a network, each side reports what has arrived.
    reporter: Option<Reporter>,
    /// Exists while the game profiles.
    pub(super) tap: Option<Box<Tap>>,
}

impl Lanes {
    pub(super) fn new(sending: Capacity, receiving: Capacity, settings: &Settings) -> Self {
        Self {
            reliable: Reliable::new(sending, receiving),
            sending,
            queued: Vec::new(),
            queued_bytes: 0,
            unread: VecDeque::new(),
            halves: Halves::default(),
            recent: ReplayWindow::default(),
            next_datagram: settings.first_count() + 1,
            now: Duration::ZERO,
            heard_at: None,
            sent_at: Duration::ZERO,
            owes_heartbeat: false,
            is_peer_busy: false,
            is_peer_hidden: false,
            carries_join: false,
            sender: Sender::new(settings),
            repeats: Vec::new(),
            reporter: None,
            tap: None,
        }
    }

    /// Holds the link to `budget`, or to less if the peer's reports show that it carries less.
    pub(crate) fn start_pacing(&mut self, budget: Bandwidth, send_interval: Duration) {
        self.sender.pacer = Some(Pacer::new(budget, send_interval));
    }

    pub(super) fn stop_pacing(&mut self) {
        self.sender.pacer = None;
    }

    pub(super) fn start_reporting(&mut self) {
        self.reporter = Some(Reporter::new());
    }

    pub(super) fn set_stream(&mut self, is_stream: bool) {
        self.sender.is_stream = is_stream;
    }

    /// Has no effect on a link that is not paced.
    pub(crate) fn set_budget(&mut self, budget: Bandwidth) {
        if let Some(pacer) = &mut self.sender.pacer {
            pacer.set_budget(budget);
        }
    }

    /// The most bytes a second that the link sends, if it is paced.
    pub(crate) fn rate(&self) -> Option<f64> {
        self.sender.pacer.as_ref().map(Pacer::rate)
    }

    /// The usual round trip, which is zero until one has been measured.
    pub(crate) fn round_trip(&self) -> Duration {
        self.sender.round_trip.smoothed()
    }

    /// The time after which a message without an acknowledgement counts as lost.
    pub(crate) fn timeout(&self) -> Duration {
        self.sender.round_trip.timeout()
    }

    /// How long ago an unreliable message without an acknowledgement must have been sent to count as
    /// lost. In a stream, that takes a later datagram that has arrived.
    pub(crate) fn unreliable_timeout(&self) -> Duration {
        self.timeout() + self.sender.stream_position().map_or(Duration::ZERO, |at| self.now - at)
    }

    /// How many [repeats](super::repeats) are to follow what is sent now.
    pub(crate) fn copies(&self) -> u8 {
        self.sender.copies(self.now)
    }

    pub(super) fn advance(&mut self, elapsed: Duration) {
        self.now += elapsed;
        if let Some(pacer) = &mut self.sender.pacer {
            pacer.advance(elapsed);
        }
        if let Some(reporter) = &mut self.reporter {
            reporter.advance(elapsed);
        }
    }

    /// The losses among the datagrams that go to a client, as far as this side knows.
    pub(super) fn losses_to_client(&self, side: Side) -> Losses {
        match side {
            Side::Server => self.sender.losses,
            Side::Client => self.reporter.as_ref().map(Reporter::losses).unwrap_or_default(),
        }
    }

    /// Sends a message on the reliable lane.
    pub(crate) fn send(&mut self, message: &[u8]) {
        self.tap_sent(message);
        self.reliable.send(message);
    }

    /// Like [`send`](Self::send), but makes no copy if `last` holds the same message from another
    /// link, as it does for the frames of most ticks.
    pub(crate) fn send_shared(&mut self, message: &[u8], last: &mut Bytes) {
        self.tap_sent(message);
        self.reliable.send_shared(message, last);
    }

    /// How many reliable bytes the peer has not acknowledged, whether they were sent or not.
    pub(crate) fn backlog(&self) -> usize {
        self.reliable.backlog()
    }

    /// How many reliable bytes the peer has acknowledged since the link was opened.
    pub(crate) fn delivered(&self) -> u64 {
        self.reliable.delivered
    }

    /// How many reliable bytes wait for their first sending.
    pub(crate) fn unsent(&self) -> usize {
        self.reliable.unsent()
    }

    /// How many unreliable bytes may be sent now. The last message may reach past that.
    pub(crate) fn unreliable_room(&self) -> usize {
        if self.is_held_up() {
            return 0;
        }
        let room = self.sending.unreliable_room.saturating_sub(self.queued_bytes);
        match &self.sender.pacer {
            Some(pacer) => room.min(pacer.unreliable_credit()),
            None => room,
        }
    }

    /// Whether an unreliable message would be stale by the time that the peer reads it.
    fn is_held_up(&self) -> bool {
        self.is_peer_hidden || self.sender.is_backed_up()
    }

    /// Sends a message on the unreliable lane, or drops it if the lane is far past its room.
    pub(crate) fn send_unreliable(&mut self, message: Bytes) {
        debug_assert!((1..MAX_PIECE + MAX_PIECE / 2).contains(&message.len()));
        if self.queued_bytes >= self.sending.max_unreliable() || self.is_held_up() {
            return;
        }
        if let Some(pacer) = &mut self.sender.pacer
            && !pacer.try_spend_unreliable(message.len())
        {
            return;
        }
        self.queued_bytes += message.len();
        self.tap_sent(&message);
        self.queued.push(Queued { packet_kind: UNRELIABLE, message });
    }

    /// Like [`send_unreliable`](Self::send_unreliable), but keeps within the share of the lane that
    /// calls may take while motion is short of bandwidth.
    pub(crate) fn send_rationed(&mut self, message: Bytes) {
        if let Some(pacer) = &mut self.sender.pacer
            && !pacer.try_spend_ration(message.len())
        {
            return;
        }
        self.send_unreliable(message);
    }

    /// Sends an unreliable message whose contents have been sent before, if there is room to spare.
    pub(crate) fn send_repeat(&mut self, message: Bytes) {
        if self.try_pay_for_repeat(message.len()) {
            self.queued.push(Queued { packet_kind: UNRELIABLE, message });
        }
    }

    fn try_pay_for_repeat(&mut self, len: usize) -> bool {
        let is_paid =
            !self.reliable.is_waiting_beyond(self.sender.reliable_credit().saturating_sub(len))
                && self.sender.pacer.as_mut().is_some_and(|pacer| pacer.try_spend_spare(len));
        if is_paid && let Some(tap) = &mut self.tap {
            tap.repeated.count(len);
        }
        is_paid
    }

    /// Sends a ping or its answer, ahead of the other unreliable messages and outside the budget.
    pub(crate) fn send_clock(&mut self, message: Vec<u8>) {
        self.queued.insert(0, Queued { packet_kind: CLOCK, message: message.into() });
    }

    /// Sends an unreliable message that says only that nothing has changed. It counts as keeping the
    /// link alive, as a ping does.
    pub(crate) fn send_idle(&mut self, message: Vec<u8>) {
        self.tap_sent(&message);
        self.send_clock(message);
    }

    /// Has the next flush send a datagram, unless one has gone lately.
    pub(crate) fn keep_heartbeat(&mut self) {
        // The flush after this one may be too late.
        self.owes_heartbeat = self.now - self.sent_at + FLUSH_INTERVAL / 2 >= HEARTBEAT_INTERVAL;
    }

    /// Whether a datagram has arrived in this frame.
    pub(crate) fn has_just_heard(&self) -> bool {
        self.heard_at == Some(self.now)
    }

    /// Emits the datagrams that are due. Small packets share one, since each costs a system call.
    pub(super) fn flush(&mut self, mut emit: impl FnMut(&[u8])) {
        if self.is_peer_hidden {
            self.queued.clear();
            self.queued_bytes = 0;
            return;
        }
        if let Some(sample) = self.reliable.take_round_trip() {
            self.sender.round_trip.add_sample(sample);
        }
        let mut bytes = 0;
        let mut datagrams = DatagramWriter::new(self.next_datagram, |datagram: &[u8]| {
            bytes += datagram.len();
            emit(datagram);
        });
        if std::mem::take(&mut self.owes_heartbeat) {
            datagrams.begin();
        }
        let earlier_repeats = self.repeats.len();
        // renet makes no new packets until those that were held back have gone.
        self.write_pieces(&mut datagrams);
        self.reliable.make_packets(Conditions {
            now: self.now,
            // What a busy peer has not acknowledged is waiting for it, and not lost.
            timeout: if self.is_peer_busy { Duration::MAX } else { self.timeout() },
            is_measured: self.sender.round_trip.is_measured(),
            stream_position: self.sender.stream_position(),
            allowance: self.sender.reliable_credit(),
            has_other_traffic: !self.queued.is_empty(),
        });
        self.write_pieces(&mut datagrams);
        for queued in self.queued.drain(..) {
            datagrams.add_message(queued.packet_kind, &queued.message);
        }
        self.queued_bytes = 0;
        if earlier_repeats > 0 {
            self.write_repeats(earlier_repeats, &mut datagrams);
        }
        if let Some(report) = self.reporter.as_mut().and_then(Reporter::take_due) {
            datagrams.add_message(REPORT, &report.to_bytes());
        }
        // An acknowledgement has no length, so it must come last.
        if let Some(ack) = self.reliable.take_ack() {
            datagrams.add_packet(&ack);
        }
        let next_datagram = datagrams.finish();
        self.sender.note_flush(self.next_datagram..next_datagram, bytes, self.now);
        if next_datagram != self.next_datagram {
            self.sent_at = self.now;
        }
        self.next_datagram = next_datagram;
    }

    /// Writes the reliable packets that renet has made, as far as the lane has credit.
    fn write_pieces(&mut self, datagrams: &mut DatagramWriter<impl FnMut(&[u8])>) {
        while self.sender.reliable_credit() > 0
            && let Some(packet) = self.reliable.next_packet(self.now)
        {
            if let Some(pacer) = &mut self.sender.pacer {
                pacer.spend_reliable(packet.len());
            }
            datagrams.add_packet(&packet);
            let copies_left = self.copies().saturating_sub(self.carries_join.into());
            if copies_left > 0 {
                self.repeats.push(Repeat { packet, copies_left });
            }
        }
    }

    /// Writes a copy of the first `count` repeats. One for which there is no room is given up.
    fn write_repeats(&mut self, count: usize, datagrams: &mut DatagramWriter<impl FnMut(&[u8])>) {
        let mut repeats = std::mem::take(&mut self.repeats);
        for Repeat { packet, copies_left } in &mut repeats[..count] {
            if self.reliable.awaits_ack(packet) && self.try_pay_for_repeat(packet.len()) {
                datagrams.add_packet(packet);
                *copies_left -= 1;
            } else {
                *copies_left = 0;
            }
        }
        repeats.retain(|repeat| repeat.copies_left > 0);
        self.repeats = repeats;
    }

    /// Takes in a datagram. Its messages can then be had from [`next_reliable`](Self::next_reliable)
    /// and [`next_unreliable`](Self::next_unreliable).
    pub(super) fn receive(&mut self, datagram: &[u8]) -> Result<(), Malformed> {
        let mut reader = Reader::new(datagram);
        let number = reader.varint()?;
        self.is_peer_busy = false;
        self.is_peer_hidden = false;
        self.heard_at = Some(self.now);
        let is_new = self.recent.insert(number);
        if is_new && let Some(reporter) = &mut self.reporter {
            reporter.note_datagram(number, datagram.len());
        }
        while !reader.is_empty() {
            let packet = Packet::read(&mut reader)?;
            // Only the reliable lane can tell a repeat by itself.
            if !is_new && !matches!(packet.content, Content::Pieces { .. } | Content::Ack) {
                continue;
            }
            if let Content::Half(half) = packet.content {
                if let Some(whole) = self.halves.join(half) {
                    self.receive_packet(Packet::read(&mut Reader::new(&whole))?)?;
                }
            } else {
                self.receive_packet(packet)?;
            }
        }
        self.reliable.check_health()
    }

    fn receive_packet(&mut self, packet: Packet) -> Result<(), Malformed> {
        match packet.content {
            Content::Pieces { newest } => {
                self.reliable.receive_pieces(packet.bytes, newest)?;
                self.reliable.join_pieces();
            }
            Content::Ack => self.reliable.receive_ack(packet.bytes, self.now)?,
            Content::Unreliable(message) | Content::Clock(message) => {
                self.unread.push_back(Bytes::copy_from_slice(message));
            }
            Content::Report(bytes) => self.receive_report(Report::read(bytes)?),
            Content::Half(..) => return Err(Malformed::new("a packet is halved twice")),
        }
        Ok(())
    }

    fn receive_report(&mut self, report: Report) {
        let Some(round_trip) = self.sender.note_report(report, self.next_datagram, self.now) else {
            return;
        };
        self.sender.round_trip.check_against(round_trip);
        // The reliable lane measures the round trip better, but only while it sends something.
        if !self.reliable.has_pieces_in_flight() {
            self.sender.round_trip.add_sample(round_trip);
        }
    }

    pub(super) fn next_reliable(&mut self) -> Result<Option<Bytes>, Malformed> {
        let message = self.reliable.next_message()?;
        if let Some(message) = &message {
            self.tap_received(message);
        }
        Ok(message)
    }

    pub(super) fn next_unreliable(&mut self) -> Option<Bytes> {
        let message = self.unread.pop_front()?;
        self.tap_received(&message);
        Some(message)
    }

    #[inline]
    fn tap_sent(&mut self, message: &[u8]) {
        if let Some(tap) = &mut self.tap {
            tap.sent.push(Bytes::copy_from_slice(message));
        }
    }

    #[inline]
    fn tap_received(&mut self, message: &[u8]) {
        if let Some(tap) = &mut self.tap {
            tap.received.push(Bytes::copy_from_slice(message));
        }
    }
}

/// How many bytes of a datagram carry messages, as opposed to keeping the link alive. The
/// datagram's number counts only if it has any such bytes.
#[cfg(feature = "testing")]
pub(crate) fn payload_len(datagram: &[u8]) -> usize {
    let mut reader = Reader::new(datagram);
    let number_len = match reader.varint::<u64>() {
        Ok(_) => datagram.len() - reader.rest().len(),
        Err(_) => 0,
    };
    let mut payload = 0;
    while let Ok(packet) = Packet::read(&mut reader) {
        if matches!(
            packet.content,
            Content::Pieces { .. } | Content::Unreliable(_) | Content::Half(..)
        ) {
            payload += packet.bytes.len();
        }
    }
    if payload == 0 { 0 } else { number_len + payload }
}
