//! The messages of a connection. Each starts with a [`Kind`].

use std::time::Duration;

use bevy_ecs::entity::Entity;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Reader, Writer, sign_in::SignIn, value::Codec};
use crate::base::{
    ids::ResumeSecret,
    limits::{MAX_PIECE, SharedLimits},
    malformed::Malformed,
};

/// Raised whenever the wire format changes.
pub(crate) const PROTOCOL: u32 = 1;
/// The most that an unreliable call may take: a packet, less the headers.
pub(crate) const MAX_UNRELIABLE_CALL: usize = MAX_PIECE - 80;

/// Declares an enum that is written as one byte.
macro_rules! tags {
    ($(#[$meta:meta])* enum $name:ident { $($(#[$doc:meta])* $variant:ident,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum $name { $($(#[$doc])* $variant,)* }

        impl $name {
            pub(crate) fn read(reader: &mut Reader) -> Result<Self, Malformed> {
                let tag = [$(Self::$variant),*].get(usize::from(reader.byte()?)).copied();
                tag.ok_or(Malformed::new("a message holds an unknown tag"))
            }
        }
    };
}
pub(super) use tags;

tags! {
    enum Kind {
        /// A [`Farewell`].
        Farewell,
        /// A [`ToServer`] or a [`ToClient`].
        Control,
        /// One tick of state and RPCs; see [`frame`](super::frame).
        Frame,
        /// A command; or a tick and the unreliable RPC that follows its frame.
        Call,
        /// From the server, blocks of the motion lane. From a client, for each block the version
        /// that it holds, or zero if it lacks the base of the latest.
        Motion,
        /// An owner's write.
        Write,
        /// A client's time, round trip and delay of interpolation; or that time again, how long the
        /// server held it, and the server's.
        Clock,
    }
}

tags! {
    /// How a request was answered.
    enum Outcome {
        Reply,
        Refusal,
        /// With a sentence that says why.
        Failure,
    }
}

/// The first variant and its first field never change, so any two releases can refuse each other.
#[derive(Serialize, Deserialize)]
pub(crate) enum ToServer {
    Protocol(u32),
    Hello(Hello),
    ReleaseSnapshot,
    /// With the number that came with `LoadRoom`.
    RoomLoaded(u64),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Hello {
    pub(crate) version: String,
    pub(crate) schema: u64,
    pub(crate) hold: bool,
    pub(crate) sign_in: Option<SignIn>,
    pub(crate) resume: Option<ResumeSecret>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ToClient {
    /// The game is deciding, and may take this long.
    Wait(Duration),
    Welcome(Welcome),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Welcome {
    pub(crate) id: u64,
    pub(crate) time: Duration,
    /// The server's entity for each resource, in the schema's order.
    pub(crate) resources: Vec<Entity>,
    pub(crate) limits: SharedLimits,
    /// With the grace period.
    pub(crate) resume: Option<(ResumeSecret, Duration)>,
    /// As in `NetClock`.
    pub(crate) run: u32,
}

/// Why the sender ends the connection. The first variant never changes.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Farewell {
    Protocol(u32),
    Version(String),
    /// The server's types, for the client to find the difference.
    Schema(Vec<TypeSummary>),
    Full,
    Kicked(String),
    Shutdown,
    Left,
    TimedOut,
    TooSlow,
    Malformed(String),
    Refused(String),
    /// With the last offence.
    Strikes(String),
    CannotResume,
    Replaced,
}

/// A registered type as the hello compares it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct TypeSummary {
    /// Such as "component `Door`".
    pub(crate) name: String,
    /// Its fields and options, in order.
    pub(crate) parts: Vec<String>,
}

pub(crate) fn encode<T: Serialize + DeserializeOwned>(kind: Kind, message: &T) -> Vec<u8> {
    let mut bytes = vec![kind as u8];
    // Only a length could fail, and then the peer reports an empty message as malformed.
    let _ = Codec::plain().encode(message, &mut bytes, &mut Some);
    bytes
}

pub(crate) fn decode<T: Serialize + DeserializeOwned>(reader: Reader) -> Result<T, Malformed> {
    Ok(Codec::plain().decode_all(reader.rest(), &mut Some)?)
}

/// A command or an RPC.
pub(crate) struct CallMessage<'a> {
    /// The type's place in the schema.
    pub(crate) index: usize,
    pub(crate) target: Option<Entity>,
    /// The number of a request, or the time of a timed RPC.
    pub(crate) stamp: Option<u64>,
    pub(crate) payload: &'a [u8],
}

impl<'a> CallMessage<'a> {
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        let flags = u64::from(self.stamp.is_some()) << 1 | u64::from(self.target.is_some());
        out.varint((self.index as u64) << 2 | flags);
        if let Some(target) = self.target {
            out.entity(target);
        }
        self.stamp.into_iter().for_each(|stamp| out.varint(stamp));
        out.sized(self.payload);
    }

    pub(crate) fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let head: usize = reader.varint()?;
        let target = (head & 1 == 1).then(|| reader.entity()).transpose()?;
        let stamp = (head & 2 == 2).then(|| reader.varint()).transpose()?;
        Ok(Self { index: head >> 2, target, stamp, payload: reader.sized()? })
    }
}
