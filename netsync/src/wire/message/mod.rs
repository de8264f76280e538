//! The messages of a connection, with a type for each. A message is its [`Kind`] and then a body.

mod call;
mod clock;
mod control;
mod motion;
#[cfg(test)]
mod tests;
mod write;

pub(crate) use self::{
    call::{CommandMessage, MAX_UNRELIABLE_CALL, RpcSection, UnreliableRpc},
    clock::{Ping, Pong},
    control::{
        Continuation, Farewell, Hello, ResumeOffer, ToClient, ToServer, TypeSummary, Welcome,
    },
    motion::{BlockAck, BlockUpdate, Motion, MotionAcks},
    write::WriteHead,
};
use super::{Reader, tags::tags};
use crate::base::malformed::Malformed;

/// The number of the wire format. Raise it whenever the format changes.
pub(crate) const PROTOCOL: u32 = 2;

tags! {
    /// The first byte of a message. Some kinds have one type for each direction.
    enum Kind {
        /// A [`Farewell`], from either side.
        Farewell,
        /// A [`ToServer`] or a [`ToClient`].
        Control,
        /// A [`Frame`](super::frame::Frame) from the server.
        Frame,
        /// A [`CommandMessage`] from a client, or an [`UnreliableRpc`] from the server.
        Call,
        /// [`Motion`] from the server, or [`MotionAcks`] from a client.
        Motion,
        /// An owner's write, which begins with a [`WriteHead`].
        Write,
        /// A [`Ping`] from a client, or a [`Pong`] from the server.
        Clock,
        /// [`Inputs`](super::input::Inputs) from a client, or a
        /// [`Confirmation`](super::confirmation::Confirmation) from the server.
        Prediction,
    }
}

/// A message that may borrow from the bytes that it was read from.
pub(crate) trait Message<'a>: Sized {
    const KIND: Kind;

    /// Appends the body.
    fn write(&self, out: &mut Vec<u8>);

    /// Reads the body. The receiver has read the kind already, to know which type to ask.
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed>;

    /// Appends the whole message.
    fn append_to(&self, out: &mut Vec<u8>) {
        Self::KIND.write(out);
        self.write(out);
    }

    /// Returns the whole message.
    fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.append_to(&mut bytes);
        bytes
    }
}
