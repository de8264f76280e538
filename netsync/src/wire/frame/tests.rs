//! Checks that `SectionReader` reads back what `Lists` and `Notice` write.

use std::time::Duration;

use bevy_ecs::entity::Entity;

use super::*;
use crate::{
    base::{
        clock::GamePace,
        ids::{JoinId, RequestId},
        index::{CallIndex, TableIndex},
    },
    wire::{component::Part, entity_from_parts, message::RpcSection},
};

const CHANGED: &str = "if the format changed, raise `PROTOCOL`";

/// An entry of a list, as the tests write it and expect it back.
#[derive(Debug, PartialEq)]
struct Listed {
    section: Section,
    entity: Entity,
    /// The list's table if it has one, or all the tables of an arrival.
    tables: Vec<TableIndex>,
}

fn listed(section: Section, index: u32, generation: u32, tables: &[u32]) -> Listed {
    let entity = entity_from_parts(index, generation).unwrap();
    Listed { section, entity, tables: tables.iter().copied().map(TableIndex).collect() }
}

/// This stands for the components of each entry.
const VALUE: u8 = 0xee;

fn write(entries: &[Listed]) -> Vec<u8> {
    let mut lists = Lists::default();
    for Listed { section, entity, tables } in entries {
        let out = match section {
            Section::Spawn | Section::Enter => {
                lists.arrival(*section, *entity, tables.iter().copied())
            }
            _ => lists.entry(*section, tables.first().copied(), *entity),
        };
        out.push(VALUE);
    }
    let mut bytes = Vec::new();
    lists.move_to(&mut bytes);
    assert!(lists.bytes().is_empty());
    bytes
}

fn read(bytes: &[u8]) -> Result<Vec<Listed>, Malformed> {
    let mut sections = SectionReader::new(bytes);
    let mut entries = Vec::new();
    while let Some(entry) = sections.next_entry()? {
        entries.push(match entry {
            Entry::Removal { entity, table } => {
                listed(Section::Remove, entity.index(), 0, &[table.0])
            }
            Entry::Component { entity, table, part, is_revealed } => {
                let section = match (part, is_revealed) {
                    (Part::Whole, false) => Section::Insert,
                    (Part::Whole, true) => Section::Reveal,
                    (Part::Update, false) => Section::Update,
                    (Part::Motion, false) => Section::Resettle,
                    _ => panic!("no section has such components"),
                };
                listed(section, entity.index(), 0, &[table.0])
            }
            Entry::Conceal(entity) => listed(Section::Conceal, entity.index(), 0, &[]),
            Entry::Despawn(entity) => listed(Section::Despawn, entity.index(), 0, &[]),
            Entry::Leave(entity) => listed(Section::Leave, entity.index(), 0, &[]),
            Entry::Arrival { entity, kind } => {
                let section = match kind {
                    ArrivalKind::Spawned => Section::Spawn,
                    ArrivalKind::Entered => Section::Enter,
                    ArrivalKind::Remains => Section::Remains,
                };
                Listed { section, entity, tables: sections.arrival_values().0.to_vec() }
            }
            Entry::Notice(_) => panic!("no notice was written"),
        });
        assert_eq!(sections.values().byte()?, VALUE);
    }
    Ok(entries)
}

#[test]
fn random_lists_are_read_back() {
    use Section::*;
    let sections =
        [Remove, Insert, Update, Reveal, Resettle, Conceal, Despawn, Leave, Spawn, Enter];
    for seed in 0..100 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut entries = Vec::new();
        for _ in 0..20 {
            let section = rng.choice(sections).unwrap();
            // The indices are in no order, so a list often has to start again.
            for _ in 0..rng.usize(1..6) {
                let index = rng.u32(..u32::MAX) >> rng.u32(..32);
                let table = rng.choice([0, 200]).unwrap();
                entries.push(match section {
                    Spawn | Enter => {
                        listed(section, index, rng.u32(..3), &[table, 300][..rng.usize(..=2)])
                    }
                    Conceal | Despawn | Leave => listed(section, index, 0, &[]),
                    _ => listed(section, index, 0, &[table]),
                });
            }
        }
        assert_eq!(read(&write(&entries)).unwrap(), entries, "seed {seed}");
    }
}

#[test]
fn a_list_has_gaps_and_does_not_repeat_tables() {
    let updates = [listed(Section::Update, 5, 0, &[3]), listed(Section::Update, 7, 0, &[3])];
    assert_eq!(write(&updates), [2, 3, 6, VALUE, 3, VALUE, 0], "{CHANGED}");
    let spawns = [listed(Section::Spawn, 5, 0, &[3, 4]), listed(Section::Spawn, 7, 9, &[3, 4])];
    assert_eq!(write(&spawns), [8, 23, 2, 3, 4, VALUE, 10, 9, VALUE, 0], "{CHANGED}");
}

#[test]
fn a_malformed_list_is_refused() {
    let bytes = write(&[listed(Section::Spawn, 300, 1, &[3, 4])]);
    for len in 1..bytes.len() {
        assert!(read(&bytes[..len]).is_err(), "{len} bytes");
    }
    assert_eq!(read(&[0xff]).unwrap_err().to_string(), "a message holds an unknown tag");
    // After the entity 1, these gaps reach the one invalid index, overflow, and fit no `u32`.
    for gap in [u64::from(u32::MAX) - 1, u32::MAX.into(), 1 << 32] {
        let mut bytes = vec![Section::Despawn as u8, 2, VALUE];
        bytes.varint(gap + 1);
        assert_eq!(read(&bytes).unwrap_err().to_string(), "an entity id is out of range");
    }
}

#[test]
fn notices_are_read_back() {
    let room = entity_from_parts(5, 1).unwrap();
    let room = |stage| Notice::Room(RoomNotice { stage, room, join: JoinId(7) });
    let answer =
        |outcome| Notice::Answer(AnswerSection { request: RequestId(4), outcome, payload: &[9] });
    let rpc = RpcSection { index: CallIndex(3), target: None, time: None, payload: &[9] };
    let pace = GamePace {
        since: Duration::from_millis(1),
        game_time: Duration::from_micros(5),
        speed: 2.0,
    };
    let cases: [(Notice, &[u8]); 10] = [
        (Notice::Rpc(rpc), &[10, 12, 1, 9]),
        (answer(Outcome::Reply), &[11, 4, 0, 1, 9]),
        (answer(Outcome::Refusal), &[11, 4, 1, 1, 9]),
        (answer(Outcome::Failure), &[11, 4, 2, 1, 9]),
        (Notice::Reset, &[12]),
        (Notice::Remaining(300), &[13, 0xac, 2]),
        (Notice::CaughtUp, &[14]),
        (room(RoomStage::Load), &[15, 5, 1, 7]),
        (room(RoomStage::Ready), &[16, 5, 1, 7]),
        (Notice::GamePace(pace), &[18, 0xe8, 7, 5, 0, 0, 0, 0x40]),
    ];
    let mut frame = Vec::new();
    for (notice, expected) in &cases {
        assert_eq!(notice.to_bytes(), *expected, "{CHANGED}");
        notice.write(&mut frame);
    }
    let mut sections = SectionReader::new(&frame);
    for (_, expected) in cases {
        let Some(Entry::Notice(notice)) = sections.next_entry().unwrap() else {
            panic!("{expected:?} was not read as a notice");
        };
        assert_eq!(notice.to_bytes(), expected);
        assert_eq!(sections.section_len(), expected.len());
    }
    assert!(sections.next_entry().unwrap().is_none());
}

#[test]
fn a_game_pace_needs_a_speed_that_time_can_have() {
    for speed in [-1.0, f32::NAN, f32::INFINITY] {
        let bytes = Notice::GamePace(GamePace { speed, ..GamePace::REAL }).to_bytes();
        assert!(SectionReader::new(&bytes).next_entry().is_err());
    }
}
