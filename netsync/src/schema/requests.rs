//! Requests, which are commands that get an answer: a reply, a refusal or a failure.

use std::{
    marker::PhantomData,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use bevy_ecs::prelude::*;

use super::{access::Boxed, bounds::WithEntity, calls::ServerCommand};
use crate::{
    base::{
        ids::RequestId, lock::lock, name::short_name, report, report::printable, session::Deferred,
    },
    wire::{
        frame::Outcome,
        value::{Codec, EntityMap, ValueError},
    },
};

/// A command with `#[sync(reply = Type)]`. Its handler answers, and its sender gets [`Replied`].
///
/// ```
/// # use bevy_ecs_0_19::{self as bevy_ecs, prelude::*};
/// # use netsync::prelude::*;
/// #[derive(ServerCommand, serde::Serialize, serde::Deserialize)]
/// #[sync(reply = u32)]
/// struct Price(String);
///
/// fn quote(request: FromClient<Price>) {
///     match request.0.as_str() {
///         "sword" => request.reply(30),
///         _ => request.refuse("We don't sell that."),
///     }
/// }
///
/// fn show_price(replied: On<Replied<Price>>) {
///     match &replied.result {
///         Ok(price) => println!("{} costs {price}", replied.command.0),
///         Err(error) => println!("{error}"),
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a request",
    note = "add `#[sync(reply = MyReply)]` to `{Self}`"
)]
pub trait Request: ServerCommand {
    /// The type that `reply = ...` names.
    type Reply: Send + Sync + 'static;
    /// The type that `refusal = ...` names, or `String` by default.
    type Refusal: Send + Sync + 'static;

    #[doc(hidden)]
    fn codecs() -> (Codec<Self::Reply>, Codec<Self::Refusal>);
}

/// Tells the sender of a request how it ended. It is triggered exactly once for each request.
#[derive(Event)]
#[non_exhaustive]
pub struct Replied<C: Request> {
    /// The request, as it was sent.
    pub command: C,
    /// The answer.
    pub result: Result<C::Reply, RequestError<C::Refusal>>,
    target: Option<Entity>,
}

impl<C: Request> Replied<C> {
    /// The entity that the request was about. It may be despawned by now.
    pub fn target(&self) -> Entity
    where
        C::Target: WithEntity<C>,
    {
        self.target.expect("a request with `on` is sent only with a target")
    }
}

/// Why a request has no reply. It prints as a sentence, if the refusal does.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RequestError<R = String> {
    /// The handler refused it.
    #[error("{0}")]
    Refused(R),
    /// It could not be sent, failed the server's checks, or was not answered by its handler.
    #[error("The request failed: {}.", printable(detail))]
    #[non_exhaustive]
    Failed {
        /// The cause.
        detail: String,
    },
    /// No answer came within the plugin's request timeout. The server may still act on it.
    #[error("The server did not answer in time.")]
    TimedOut,
    /// There is no connection, or it ended first.
    #[error("There is no connection to the server.")]
    Disconnected,
}

/// Answers a request after its handler has returned. Dropping it fails the request.
pub struct Responder<C> {
    ticket: Arc<Ticket>,
    request: PhantomData<fn(C)>,
}

impl<C: Request> Responder<C> {
    pub(super) fn new(ticket: Arc<Ticket>) -> Self {
        Self { ticket, request: PhantomData }
    }

    /// Answers the request. The reply arrives after the state that is published with it.
    pub fn reply(self, reply: C::Reply) {
        let (codec, _) = C::codecs();
        self.answer(Outcome::Reply, &reply, codec);
    }

    /// Refuses the request.
    pub fn refuse(self, refusal: impl Into<C::Refusal>) {
        let (_, codec) = C::codecs();
        self.answer(Outcome::Refusal, &refusal.into(), codec);
    }

    fn answer<T>(self, outcome: Outcome, value: &T, codec: Codec<T>) {
        let mut payload = Vec::new();
        let mut named = Vec::new();
        let mut note_entity = |entity| {
            named.push(entity);
            Some(entity)
        };
        match codec.encode(value, &mut payload, &mut note_entity) {
            Ok(()) => self.ticket.close(outcome, payload, named, None),
            Err(error) => {
                let detail = format!("its answer can't be sent: {error}");
                let mistake = UnsendableAnswer { request: short_name::<C>(), error };
                self.ticket.close(Outcome::Failure, detail.into(), Vec::new(), Some(mistake));
            }
        }
    }
}

/// The client that sent a request.
#[derive(Clone, Copy)]
pub(crate) struct Requester {
    pub(crate) client: Entity,
    /// As in `ResumeOffer`. A client that takes over a player's place numbers its requests anew, and
    /// must not get the answers to the earlier ones.
    pub(crate) takeovers: u64,
}

/// An encoded answer that waits for the server to send it.
pub(crate) struct Answer {
    pub(crate) requester: Requester,
    pub(crate) request: RequestId,
    pub(crate) outcome: Outcome,
    pub(crate) payload: Vec<u8>,
    /// The entities that the payload refers to.
    pub(crate) named: Vec<Entity>,
    /// Present if the game's answer couldn't be encoded, and a failure is sent in its place.
    pub(crate) mistake: Option<UnsendableAnswer>,
}

/// For the server's log: the name of a request, and why its answer can't be sent.
pub(crate) struct UnsendableAnswer {
    /// The name of the request's type.
    pub(crate) request: String,
    pub(crate) error: ValueError,
}

/// The queue of answers. It is shared, so that a responder can answer from any system or thread.
pub(crate) type Answers = Arc<Mutex<Vec<Answer>>>;

/// A request on the server, which is answered exactly once.
pub(crate) struct Ticket {
    answers: Answers,
    requester: Requester,
    request: RequestId,
    /// Whether the request has had its answer.
    closed: AtomicBool,
    answered_twice: AtomicBool,
    /// The server counts a client's open requests by the clones of this `Arc`.
    _open: Arc<()>,
}

impl Ticket {
    pub(crate) fn new(
        answers: &Answers,
        requester: Requester,
        request: RequestId,
        open: Arc<()>,
    ) -> Arc<Self> {
        Arc::new(Self {
            answers: answers.clone(),
            requester,
            request,
            closed: AtomicBool::new(false),
            answered_twice: AtomicBool::new(false),
            _open: open,
        })
    }

    /// Answers with a failure, unless the request has an answer already.
    pub(crate) fn fail(&self, detail: &str) {
        self.close(Outcome::Failure, detail.into(), Vec::new(), None);
    }

    /// Logs a handler's second answer. `name` is the request's.
    pub(super) fn warn_if_answered_twice(&self, world: &World, name: &str) {
        if self.answered_twice.load(Ordering::Relaxed) {
            let problem = format_args!("the handler of `{name}` answered twice; the first counts");
            report::warn(world, name, problem);
        }
    }

    /// Fails the request, unless the handler kept a responder that may still answer. The text of
    /// the handler's error is not sent, because it is for the server's log alone.
    pub(super) fn handler_failed(self: Arc<Self>) {
        if Arc::strong_count(&self) == 1 {
            self.fail("the server's handler failed");
        }
    }

    /// Queues the answer if it is the first one.
    fn close(
        &self,
        outcome: Outcome,
        payload: Vec<u8>,
        named: Vec<Entity>,
        mistake: Option<UnsendableAnswer>,
    ) {
        if self.closed.swap(true, Ordering::Relaxed) {
            self.answered_twice.store(true, Ordering::Relaxed);
        } else {
            let Self { requester, request, .. } = *self;
            lock(&self.answers).push(Answer {
                requester,
                request,
                outcome,
                payload,
                named,
                mistake,
            });
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.fail("the server's handler gave no answer");
    }
}

impl std::fmt::Debug for Ticket {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "request {}", self.request.0)
    }
}

/// How a request ended, as its sender learns it.
pub(crate) enum RequestEnd<'a> {
    Answered(Outcome, &'a [u8], EntityMap<'a>),
    Failed(String),
    TimedOut,
    Disconnected,
}

/// Makes the [`Replied`] of a request of one type.
#[derive(Clone, Copy)]
pub struct Finish(pub(crate) fn(Boxed, Option<Entity>, RequestEnd) -> Deferred);

impl Finish {
    /// Returns the `Finish` for requests of type `C`.
    pub fn of<C: Request>() -> Self {
        Self(|command, target, end| {
            let command = *command.downcast().expect("a request is finished by its own type");
            let replied = Replied::<C> { command, result: decode_result::<C>(end), target };
            Box::new(|world| world.trigger(replied))
        })
    }
}

/// Turns the end of a request into the result that the game sees.
fn decode_result<C: Request>(end: RequestEnd) -> Result<C::Reply, RequestError<C::Refusal>> {
    let (reply_codec, refusal_codec) = C::codecs();
    let unreadable =
        |error| RequestError::Failed { detail: format!("its answer can't be read: {error}") };
    match end {
        RequestEnd::Answered(Outcome::Reply, bytes, map) => {
            reply_codec.decode_all(bytes, map).map_err(unreadable)
        }
        RequestEnd::Answered(Outcome::Refusal, bytes, map) => {
            let refusal = refusal_codec.decode_all(bytes, map).map_err(unreadable)?;
            Err(RequestError::Refused(refusal))
        }
        RequestEnd::Answered(Outcome::Failure, bytes, _) => {
            Err(RequestError::Failed { detail: String::from_utf8_lossy(bytes).into() })
        }
        RequestEnd::Failed(detail) => Err(RequestError::Failed { detail }),
        RequestEnd::TimedOut => Err(RequestError::TimedOut),
        RequestEnd::Disconnected => Err(RequestError::Disconnected),
    }
}
