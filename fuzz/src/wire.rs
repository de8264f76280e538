//! Messages into packets and back, as netsync/docs/internals.md describes them.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use netsync::transport::{MAX_PACKET, PeerId, Transport, TransportEvent};
use octets::{Octets, OctetsMut};

use crate::recording::Frames;

const RELIABLE: u8 = 0;
const UNRELIABLE: u8 = 8;
const CLOCK: u8 = 9;
const REPORT: u8 = 10;
const PIECE: usize = 1100;

type Queue = Arc<Mutex<Vec<Vec<u8>>>>;

/// One end of a connection in memory.
pub(crate) struct Pipe {
    inbox: Queue,
    outbox: Queue,
    is_open: bool,
}

impl Pipe {
    pub(crate) fn pair() -> (Self, Self) {
        let end = |inbox, outbox| Self { inbox, outbox, is_open: false };
        let (a, b) = (Queue::default(), Queue::default());
        (end(a.clone(), b.clone()), end(b, a))
    }

    pub(crate) fn put(&self, packet: &[u8]) {
        self.outbox.lock().unwrap().push(packet.into());
    }

    pub(crate) fn take(&self) -> Vec<Vec<u8>> {
        std::mem::take(&mut self.inbox.lock().unwrap())
    }
}

impl Transport for Pipe {
    fn poll(&mut self, _: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        if !std::mem::replace(&mut self.is_open, true) {
            report(TransportEvent::Opened(PeerId(0)));
        }
        self.take().iter().for_each(|packet| report(TransportEvent::Packet(PeerId(0), packet)));
    }

    fn send(&mut self, _: PeerId, packet: &[u8]) {
        assert!(packet.len() <= MAX_PACKET);
        self.put(packet);
    }

    fn close(&mut self, _: PeerId) {}
}

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

fn take_varint(bytes: &mut &[u8]) -> Option<usize> {
    let digits = bytes.split_off(..=bytes.iter().position(|&byte| byte < 0x80)?)?;
    Some(digits.iter().rev().fold(0, |value, &digit| value << 7 | usize::from(digit & 0x7f)))
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&varint(bytes.len() as u64), bytes].concat()
}

fn take_sized<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = take_varint(bytes)?;
    bytes.split_off(..len)
}

/// Wraps each message in packets that are in order.
#[derive(Default)]
pub(crate) struct Framer {
    datagrams: u64,
    pieces: u64,
}

impl Framer {
    pub(crate) fn frame(&mut self, reliable: bool, message: &[u8], mut emit: impl FnMut(&[u8])) {
        let mut send = |packet: &[u8]| {
            self.datagrams += 1;
            emit(&[&varint(self.datagrams), packet].concat());
        };
        if !reliable {
            return send(&[vec![UNRELIABLE], sized(&message[..message.len().min(PIECE)])].concat());
        }
        for piece in sized(message).chunks(PIECE) {
            send(&renet_packet(self.pieces, piece).expect("a piece fits a packet"));
            self.pieces += 1;
        }
    }
}

fn renet_packet(number: u64, piece: &[u8]) -> octets::Result<Vec<u8>> {
    let mut buffer = [0; MAX_PACKET];
    let mut out = OctetsMut::with_slice(&mut buffer);
    out.put_u8(RELIABLE)?;
    out.put_varint(number)?;
    // The channel, and one message.
    out.put_bytes(&[0, 0, 1])?;
    out.put_varint(number)?;
    out.put_varint(piece.len() as u64)?;
    out.put_bytes(piece)?;
    let len = out.off();
    Ok(buffer[..len].into())
}

/// Appends the pieces to the reliable stream, and returns the packet's length.
fn read_renet_packet(packet: &[u8], stream: &mut Vec<u8>) -> octets::Result<usize> {
    let mut bytes = Octets::with_slice(packet);
    let (_sequence, _channel) = (bytes.get_varint()?, bytes.get_u8()?);
    for _ in 0..bytes.get_u16()? {
        let _id = bytes.get_varint()?;
        stream.extend_from_slice(bytes.get_bytes_with_varint_length()?.buf());
    }
    Ok(bytes.off())
}

/// The messages in honest packets of which none was lost: 0 with a reliable one, and 1 with another.
pub(crate) fn messages(frames: &Frames<Vec<u8>>) -> Frames<(u8, Vec<u8>)> {
    let read_frame = |datagrams: &Vec<Vec<u8>>| {
        let (mut stream, mut loose) = (Vec::new(), Vec::new());
        for mut rest in datagrams.iter().map(Vec::as_slice) {
            let _number = take_varint(&mut rest);
            loop {
                match rest.split_off_first() {
                    Some(&RELIABLE) => {
                        rest = &rest[read_renet_packet(rest, &mut stream).unwrap()..]
                    }
                    Some(&(UNRELIABLE | CLOCK)) => {
                        loose.push((1, take_sized(&mut rest).unwrap().to_vec()))
                    }
                    Some(&REPORT) => _ = take_sized(&mut rest),
                    _ => break,
                }
            }
        }
        let mut stream = stream.as_slice();
        let reliable = std::iter::from_fn(|| take_sized(&mut stream));
        reliable.map(|message| (0, message.to_vec())).chain(loose).collect()
    };
    frames.iter().map(read_frame).collect()
}
