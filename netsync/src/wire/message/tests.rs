//! Pins the bytes of every message, so that the format can't change while `PROTOCOL` stays.

use std::time::Duration;

use bevy_ecs::entity::Entity;

use super::*;
use crate::{
    base::{
        ids::{ClientId, JoinId, RequestId, ResumeSecret},
        index::{CallIndex, TableIndex},
        limits::{Bounds, SharedLimits},
        time::{Millis, Tick},
    },
    wire::{
        block::BlockId,
        entity_from_parts,
        frame::{Frame, Stamp},
        motion_meta::Timing,
        typed_value::TypedValue,
        value::Codec,
    },
};

const CHANGED: &str = "the wire format has changed: raise `PROTOCOL`, then update these bytes";

/// Checks that `message` is written as `expected`, and that reading those bytes loses nothing.
#[track_caller]
fn assert_bytes<'a, M: Message<'a>>(message: M, expected: &'a [u8]) -> M {
    assert_eq!(message.to_bytes(), expected, "{CHANGED}");
    let mut reader = Reader::new(expected);
    assert_eq!(Kind::read(&mut reader).expect(CHANGED), M::KIND, "{CHANGED}");
    let read = M::read(&mut reader).expect(CHANGED);
    assert!(reader.is_empty(), "{CHANGED}");
    assert_eq!(read.to_bytes(), expected, "{CHANGED}");
    read
}

fn entity() -> Entity {
    entity_from_parts(5, 1).unwrap()
}

const SECRET: [u8; 16] = *b"0123456789abcdef";

fn secret() -> ResumeSecret {
    Codec::plain().decode_all(&SECRET, &mut Some).expect(CHANGED)
}

#[test]
fn farewell() {
    let summary =
        TypeSummary { name: "a".into(), parts: vec!["b".into()], shape: vec!["c".into()] };
    let cases: [(Farewell, &[u8]); 19] = [
        (Farewell::Protocol(300), &[0, 0, 251, 44, 1]),
        (Farewell::Version("a".into()), &[0, 1, 1, b'a']),
        (Farewell::Schema(vec![summary]), &[0, 2, 1, 1, b'a', 1, 1, b'b', 1, 1, b'c']),
        (Farewell::Full, &[0, 3]),
        (Farewell::Kicked("a".into()), &[0, 4, 1, b'a']),
        (Farewell::Shutdown, &[0, 5]),
        (Farewell::Left, &[0, 6]),
        (Farewell::TimedOut, &[0, 7]),
        (Farewell::TooSlow, &[0, 8]),
        (Farewell::Malformed("a".into()), &[0, 9, 1, b'a']),
        (Farewell::Refused("a".into()), &[0, 10, 1, b'a']),
        (Farewell::Strikes("a".into()), &[0, 11, 1, b'a']),
        (Farewell::CannotResume, &[0, 12]),
        (Farewell::Replaced, &[0, 13]),
        (Farewell::TokenRefused, &[0, 14]),
        (Farewell::Banned("a".into(), None), &[0, 15, 1, b'a', 0]),
        (Farewell::TooManyFromAddress, &[0, 16]),
        (Farewell::Moved, &[0, 17]),
        (Farewell::MoveInDoubt, &[0, 18]),
    ];
    for (farewell, expected) in cases {
        assert_bytes(farewell, expected);
    }
}

#[test]
fn to_server() {
    assert_bytes(ToServer::Protocol(300), &[1, 0, 251, 44, 1]);
    let hello = Hello {
        version: "a".into(),
        schema: 7,
        hold: true,
        sign_in: Some(TypedValue::new(&9_u8, "sign-in").unwrap()),
        resume: Some(secret()),
        continues: Some(Continuation { takeovers: 2, calls_received: 4 }),
    };
    let start = [1, 1, 1, b'a', 8, 1, 1, 2, b'u', b'8', 1, 251, 16, 186, 1, 9, 1];
    assert_bytes(ToServer::Hello(hello), &[&start[..], &SECRET, &[1, 3, 5]].concat());
    assert_bytes(ToServer::CallsReceived(7), &[1, 4, 8]);
    assert_bytes(ToServer::Ticket(vec![9]), &[1, 5, 1, 9]);
    assert_bytes(ToServer::ReleaseSnapshot, &[1, 2]);
    assert_bytes(ToServer::RoomLoaded(JoinId(7)), &[1, 3, 8]);
}

#[test]
fn to_client() {
    assert_bytes(ToClient::Wait(Duration::new(7, 9)), &[1, 0, 8, 9]);
    let welcome = Welcome {
        id: ClientId(2),
        time: Duration::new(7, 9),
        resources: vec![entity()],
        limits: SharedLimits {
            value: Bounds { size: 10, depth: 20, elements: 30 },
            calls_per_second: 40,
            bytes_per_second: 50,
            pending_requests: 60,
        },
        resume: Some(ResumeOffer {
            secret: secret(),
            grace_period: Duration::from_secs(70),
            takeovers: 2,
            commands_received: 4,
        }),
        run: 80,
    };
    let start = [1, 1, 3, 8, 9, 1, 0, 5, 1, 11, 20, 31, 40, 50, 61, 1];
    assert_bytes(ToClient::Welcome(welcome), &[&start[..], &SECRET, &[71, 0, 3, 5, 80]].concat());
    assert_bytes(ToClient::CommandsReceived(7), &[1, 2, 8]);
}

#[test]
fn frame() {
    let previous = Stamp { tick: Tick(10), time: Millis(1000) };
    let stamp = Stamp { tick: Tick(13), time: Millis(1300) };
    let mut frame = Frame::header(previous, stamp);
    frame.sections = &[12];
    let read = assert_bytes(frame, &[2, 3, 0xac, 2, 12]).stamp(previous);
    assert_eq!(read.tick, stamp.tick);
    assert_eq!(read.time, stamp.time);
}

#[test]
fn command() {
    let command =
        |target, request| CommandMessage { index: CallIndex(3), target, request, payload: &[9] };
    assert_bytes(command(None, None), &[3, 12, 1, 9]);
    assert_bytes(command(Some(entity()), None), &[3, 13, 5, 1, 1, 9]);
    assert_bytes(command(None, Some(RequestId(7))), &[3, 14, 7, 1, 9]);
    assert_bytes(command(Some(entity()), Some(RequestId(7))), &[3, 15, 5, 1, 7, 1, 9]);
}

#[test]
fn rpc() {
    let rpc = RpcSection {
        index: CallIndex(3),
        target: Some(entity()),
        time: Some(Millis(7)),
        payload: &[9],
    };
    let mut section = Vec::new();
    rpc.write(&mut section);
    assert_eq!(section, [15, 5, 1, 7, 1, 9], "{CHANGED}");
    let mut again = Vec::new();
    RpcSection::read(&mut Reader::new(&section)).expect(CHANGED).write(&mut again);
    assert_eq!(again, section, "{CHANGED}");

    assert_bytes(
        UnreliableRpc { after: Tick(300), section: &[10, 12, 0] },
        &[3, 0xac, 2, 10, 12, 0],
    );
}

#[test]
fn motion() {
    let (tick, ages) = (Tick(20), [(Tick(20), None), (Tick(19), Some(Tick(16)))]);
    let mut updates = Vec::new();
    for (version, base) in ages {
        let update = BlockUpdate {
            block: BlockId(7),
            table: TableIndex(2),
            version,
            base,
            older: base.map(Tick::previous),
            difference: &[9],
        };
        update.write(tick, &mut updates);
    }
    let expected = [4, 20, 7, 2, 0, 1, 9, 7, 2, 15, 1, 1, 1, 9];
    let mut motion = assert_bytes(Motion { tick, updates: &updates }, &expected);
    assert_eq!(Motion { tick: Tick(u64::MAX), updates: &[] }.to_bytes().len(), Motion::OVERHEAD);
    let mut again = Vec::new();
    for (version, base) in ages {
        let update = motion.next_update().expect(CHANGED).expect(CHANGED);
        assert_eq!((update.version, update.base), (version, base), "{CHANGED}");
        update.write(tick, &mut again);
    }
    assert_eq!(again, updates, "{CHANGED}");
    assert!(motion.next_update().expect(CHANGED).is_none());
}

#[test]
fn motion_acks() {
    let acks = [
        BlockAck { block: BlockId(7), version: Tick(300) },
        BlockAck { block: BlockId(8), version: Tick(300) },
        BlockAck { block: BlockId(9), version: Tick::NEVER },
    ];
    assert_bytes(MotionAcks(acks.into_iter().collect()), &[4, 14, 0xd8, 4, 2, 2, 0xd7, 4, 1]);
    assert!(MotionAcks::read(&mut Reader::new(&[2, 2, 100])).is_err());
}

#[test]
fn write_head() {
    let timing =
        Timing { time: Millis(40), still_until: Millis(30), interval: Millis(20), jumps: 10 };
    let head = WriteHead { entity: entity(), table: TableIndex(2), epoch: 3, sequence: 4, timing };
    assert_bytes(head, &[5, 5, 1, 2, 3, 4, 40, 30, 20, 10]);
}

#[test]
fn ping_and_pong() {
    let ping = Ping {
        sent_at: Duration::from_micros(300),
        round_trip: Duration::from_millis(20),
        interpolation_delay: Duration::from_millis(30),
    };
    assert_bytes(ping, &[6, 0xac, 2, 20, 30]);
    let pong = Pong {
        ping_sent_at: Duration::from_micros(300),
        held: Duration::from_micros(20),
        server_time: Duration::from_micros(30),
    };
    assert_bytes(pong, &[6, 0xac, 2, 20, 30]);
}
