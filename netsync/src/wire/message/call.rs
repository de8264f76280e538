//! Commands and RPCs.

use bevy_ecs::entity::Entity;

use super::{Kind, Message};
use crate::{
    base::{
        ids::RequestId,
        index::CallIndex,
        malformed::Malformed,
        time::{Millis, Tick},
    },
    wire::{Reader, Writer},
};

/// The most bytes that the value of an unreliable call may take: a packet, less the usual headers.
pub(crate) const MAX_UNRELIABLE_CALL: usize = 1100;

/// A command, as a client sends it on either lane.
pub(crate) struct CommandMessage<'a> {
    pub(crate) index: CallIndex,
    pub(crate) target: Option<Entity>,
    /// This is present if the command is a request.
    pub(crate) request: Option<RequestId>,
    pub(crate) payload: &'a [u8],
}

impl<'a> Message<'a> for CommandMessage<'a> {
    const KIND: Kind = Kind::Call;

    fn write(&self, out: &mut Vec<u8>) {
        let Self { index, target, request, payload } = *self;
        CallBody { index, target, number: request.map(|request| request.0), payload }.write(out);
    }

    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let CallBody { index, target, number, payload } = CallBody::read(reader)?;
        Ok(Self { index, target, request: number.map(RequestId), payload })
    }
}

/// An RPC, as a section of a frame or of an [`UnreliableRpc`].
pub(crate) struct RpcSection<'a> {
    pub(crate) index: CallIndex,
    pub(crate) target: Option<Entity>,
    /// When the server sent it, if the RPC is `timed`.
    pub(crate) time: Option<Millis>,
    pub(crate) payload: &'a [u8],
}

impl<'a> RpcSection<'a> {
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        let Self { index, target, time, payload } = *self;
        CallBody { index, target, number: time.map(|time| time.0), payload }.write(out);
    }

    pub(crate) fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let CallBody { index, target, number, payload } = CallBody::read(reader)?;
        Ok(Self { index, target, time: number.map(Millis), payload })
    }
}

/// An RPC on the unreliable lane. The client holds it until it has the frame that it follows.
pub(crate) struct UnreliableRpc<'a> {
    /// The tick of the last frame that was sent before it.
    pub(crate) after: Tick,
    /// The section that the RPC would be in a frame.
    pub(crate) section: &'a [u8],
}

impl<'a> Message<'a> for UnreliableRpc<'a> {
    const KIND: Kind = Kind::Call;

    fn write(&self, out: &mut Vec<u8>) {
        out.varint(self.after.0);
        out.extend_from_slice(self.section);
    }

    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        Ok(Self { after: Tick(reader.varint()?), section: reader.take_rest() })
    }
}

/// The form that commands and RPCs share. Two flags beside the index say which options follow.
struct CallBody<'a> {
    index: CallIndex,
    target: Option<Entity>,
    number: Option<u64>,
    payload: &'a [u8],
}

impl<'a> CallBody<'a> {
    const HAS_TARGET: u32 = 1;
    const HAS_NUMBER: u32 = 2;
    const FLAG_BITS: u32 = 2;

    fn write(&self, out: &mut Vec<u8>) {
        let mut head = self.index.0 << Self::FLAG_BITS;
        if self.target.is_some() {
            head |= Self::HAS_TARGET;
        }
        if self.number.is_some() {
            head |= Self::HAS_NUMBER;
        }
        out.varint(head.into());
        if let Some(target) = self.target {
            out.entity(target);
        }
        if let Some(number) = self.number {
            out.varint(number);
        }
        out.sized(self.payload);
    }

    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let head: u32 = reader.varint()?;
        let target = if head & Self::HAS_TARGET != 0 { Some(reader.entity()?) } else { None };
        let number = if head & Self::HAS_NUMBER != 0 { Some(reader.varint()?) } else { None };
        let index = CallIndex(head >> Self::FLAG_BITS);
        Ok(Self { index, target, number, payload: reader.sized()? })
    }
}
