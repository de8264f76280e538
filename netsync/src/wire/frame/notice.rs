//! The sections of a frame that are not lists of entities.

use std::time::Duration;

use bevy_ecs::entity::Entity;

use super::Section;
use crate::{
    base::{
        clock::GamePace,
        ids::{JoinId, RequestId},
        malformed::Malformed,
    },
    wire::{Reader, Writer, message::RpcSection, tags::tags},
};

/// A section that says one thing. `SectionReader` reads it.
pub(crate) enum Notice<'a> {
    Rpc(RpcSection<'a>),
    Answer(AnswerSection<'a>),
    /// A snapshot begins. All that the client holds is stale until it arrives again.
    Reset,
    /// This many entities of the snapshot are still to come.
    Remaining(usize),
    /// The snapshot is complete, so whatever is still stale is gone.
    CaughtUp,
    Room(RoomNotice),
    /// The server's game time has changed its pace. After a `Reset` it is [`GamePace::REAL`] unless
    /// this follows.
    GamePace(GamePace),
}

impl Notice<'_> {
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Rpc(rpc) => {
                Section::Call.write(out);
                rpc.write(out);
            }
            Self::Answer(answer) => {
                Section::Answer.write(out);
                answer.write(out);
            }
            Self::Reset => Section::Reset.write(out),
            Self::Remaining(entities) => {
                Section::Remaining.write(out);
                out.varint(*entities as u64);
            }
            Self::CaughtUp => Section::CaughtUp.write(out),
            Self::Room(room) => room.write(out),
            Self::GamePace(pace) => {
                Section::GamePace.write(out);
                out.varint(pace.since.as_micros() as u64);
                out.varint(pace.game_time.as_micros() as u64);
                out.extend_from_slice(&pace.speed.to_le_bytes());
            }
        }
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write(&mut bytes);
        bytes
    }
}

pub(super) fn read_game_pace(reader: &mut Reader) -> Result<GamePace, Malformed> {
    let since = Duration::from_micros(reader.varint()?);
    let game_time = Duration::from_micros(reader.varint()?);
    let speed =
        f32::from_le_bytes([reader.byte()?, reader.byte()?, reader.byte()?, reader.byte()?]);
    if !(0.0..=f32::MAX).contains(&speed) {
        return Err(Malformed::new("an impossible speed of game time"));
    }
    Ok(GamePace { since, game_time, speed })
}

tags! {
    /// How a request was answered.
    enum Outcome {
        Reply,
        Refusal,
        /// The server could not answer, and the payload is a sentence that says why.
        Failure,
    }
}

/// The answer to a request.
pub(crate) struct AnswerSection<'a> {
    pub(crate) request: RequestId,
    pub(crate) outcome: Outcome,
    pub(crate) payload: &'a [u8],
}

impl<'a> AnswerSection<'a> {
    fn write(&self, out: &mut Vec<u8>) {
        out.varint(self.request.0);
        self.outcome.write(out);
        out.sized(self.payload);
    }

    pub(super) fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        Ok(Self {
            request: RequestId(reader.varint()?),
            outcome: Outcome::read(reader)?,
            payload: reader.sized()?,
        })
    }
}

/// How far a client has got with entering a room.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RoomStage {
    /// The client is to load the room, and then say so.
    Load,
    /// The client has all of the room's contents.
    Ready,
}

/// Tells a client of a room that it has joined.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct RoomNotice {
    pub(crate) stage: RoomStage,
    pub(crate) room: Entity,
    pub(crate) join: JoinId,
}

impl RoomNotice {
    /// The stage is written as the kind of the section.
    fn write(&self, out: &mut Vec<u8>) {
        match self.stage {
            RoomStage::Load => Section::LoadRoom.write(out),
            RoomStage::Ready => Section::RoomReady.write(out),
        }
        out.entity(self.room);
        out.varint(self.join.0);
    }

    pub(super) fn read(stage: RoomStage, reader: &mut Reader) -> Result<Self, Malformed> {
        Ok(Self { stage, room: reader.entity()?, join: JoinId(reader.varint()?) })
    }
}
