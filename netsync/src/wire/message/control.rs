//! The messages that open, steer and end a connection. They are rare, so serde writes them.

use std::time::Duration;

use bevy_ecs::entity::Entity;
use serde::{Deserialize, Serialize};

use super::{Kind, Message};
use crate::{
    base::{
        ids::{ClientId, JoinId, ResumeSecret},
        limits::SharedLimits,
        malformed::Malformed,
        moves::MoveId,
    },
    wire::{
        Reader,
        moves::{FromSource, FromTarget, MoveSecret, Sealed, ToSource},
        typed_value::TypedValue,
        value::Codec,
    },
};

/// A client's control message. The first variant and its field never change, so that any two
/// releases can refuse each other.
#[derive(Serialize, Deserialize)]
pub(crate) enum ToServer {
    /// The client's [`PROTOCOL`](super::PROTOCOL), which is its first message.
    Protocol(u32),
    Hello(Hello),
    /// The client now wants the snapshot that it had asked the server to hold back.
    ReleaseSnapshot,
    /// The client has loaded the room that it was told to for this join.
    RoomLoaded(JoinId),
    /// The client has had this many reliable RPCs and answers, which need not be kept for a resume.
    CallsReceived(u64),
    /// The ticket of a connect token, which comes before the hello. UDP has it in its own handshake.
    Ticket(Vec<u8>),
    /// The pass of a player who moves to this server, which comes before the hello.
    MovePass(Sealed),
    MoveSecret(MoveSecret),
    MoveTicket(Sealed),
    /// News of the player's move away from this server.
    Departure(MoveId, ToSource),
}

/// A client's request to join.
#[derive(Serialize, Deserialize)]
pub(crate) struct Hello {
    /// The game's own version.
    pub(crate) version: String,
    /// The fingerprint of the client's registered types.
    pub(crate) schema: u64,
    /// Whether the server is to hold the snapshot back until it is asked for.
    pub(crate) hold: bool,
    pub(crate) sign_in: Option<TypedValue>,
    /// The secret of the player whose place the client wants to take again.
    pub(crate) resume: Option<ResumeSecret>,
    /// This is present if the client has kept its world, and only connects again.
    pub(crate) continues: Option<Continuation>,
}

/// How far a client got before its connection dropped.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Continuation {
    /// As in its [`ResumeOffer`].
    pub(crate) takeovers: u64,
    /// How many reliable RPCs and answers it has had.
    pub(crate) calls_received: u64,
}

/// The server's control message. A [`Hello`] gets one of the first two, or a [`Farewell`].
#[derive(Serialize, Deserialize)]
pub(crate) enum ToClient {
    /// The game is deciding whether to admit the client, and may take this long.
    Wait(Duration),
    Welcome(Welcome),
    /// The server has had this many reliable commands, which need not be kept for a resume.
    CommandsReceived(u64),
    Departure(MoveId, FromSource),
    Arrival(FromTarget),
}

/// Tells a client that it is admitted.
#[derive(Serialize, Deserialize)]
pub(crate) struct Welcome {
    pub(crate) id: ClientId,
    /// The server's clock.
    pub(crate) time: Duration,
    /// The server's entity for each resource, in the schema's order.
    pub(crate) resources: Vec<Entity>,
    pub(crate) limits: SharedLimits,
    /// This is `None` if the server has no grace period.
    pub(crate) resume: Option<ResumeOffer>,
    /// Tells this run of the server from any other, as in `NetClock`.
    pub(crate) run: u32,
}

/// What a client needs to take its place again after its connection has dropped.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct ResumeOffer {
    pub(crate) secret: ResumeSecret,
    pub(crate) grace_period: Duration,
    /// How often a client has taken this player's place without having its world.
    pub(crate) takeovers: u64,
    /// How many reliable commands the server has had since then. The client sends the rest again.
    pub(crate) commands_received: u64,
}

/// Why the sender ends the connection. The first variant never changes.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Farewell {
    /// The server speaks this other protocol.
    Protocol(u32),
    /// The server runs this other version of the game.
    Version(String),
    /// The server has these types, among which the client is to find the difference.
    Schema(Vec<TypeSummary>),
    Full,
    Kicked(String),
    Shutdown,
    Left,
    TimedOut,
    TooSlow,
    Malformed(String),
    Refused(String),
    /// The client had too many strikes, and this was its last offence.
    Strikes(String),
    CannotResume,
    Replaced,
    TokenRefused,
    /// The game's message, and how much longer the ban lasts.
    Banned(String, Option<Duration>),
    TooManyFromAddress,
    Moved,
    MoveInDoubt,
}

/// A registered type as the handshake compares it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct TypeSummary {
    /// The kind and the name, such as "component `Door`".
    pub(crate) name: String,
    /// Its fields and options, in order.
    pub(crate) parts: Vec<String>,
    /// What its values consist of, as [`Shape::lines`](crate::wire::value::Shape::lines) gives it.
    pub(crate) shape: Vec<String>,
}

macro_rules! serde_messages {
    ($($message:ty: $kind:expr,)*) => {$(
        impl Message<'_> for $message {
            const KIND: Kind = $kind;

            fn write(&self, out: &mut Vec<u8>) {
                // Only the size limit could fail, and then the peer finds the empty body malformed.
                let _ = Codec::plain().encode(self, out, &mut Some);
            }

            fn read(reader: &mut Reader) -> Result<Self, Malformed> {
                Ok(Codec::plain().decode_all(reader.take_rest(), &mut Some)?)
            }
        }
    )*};
}

serde_messages! {
    ToServer: Kind::Control,
    ToClient: Kind::Control,
    Farewell: Kind::Farewell,
}
