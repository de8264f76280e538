//! Commands that get an answer.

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
        ids::{LinkId, RequestId},
        lock::lock,
        name::short_name,
        report,
        report::printable,
        session::Deferred,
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
    /// What `reply` names.
    type Reply: Send + Sync + 'static;
    /// What `refusal` names, or `String`.
    type Refusal: Send + Sync + 'static;

    #[doc(hidden)]
    fn codecs() -> (Codec<Self::Reply>, Codec<Self::Refusal>);
}

/// For the sender of a request, exactly once: how it ended.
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
pub struct Responder<C>(pub(crate) Arc<Ticket>, pub(crate) PhantomData<fn(C)>);

impl<C: Request> Responder<C> {
    /// Answers the request. The reply arrives after the state that is published with it.
    pub fn reply(self, reply: C::Reply) {
        self.answer(Outcome::Reply, &reply, C::codecs().0);
    }

    /// Refuses the request.
    pub fn refuse(self, refusal: impl Into<C::Refusal>) {
        self.answer(Outcome::Refusal, &refusal.into(), C::codecs().1);
    }

    fn answer<T>(self, outcome: Outcome, value: &T, codec: Codec<T>) {
        let (mut payload, mut named) = (Vec::new(), Vec::new());
        let mut name = |entity| {
            named.push(entity);
            Some(entity)
        };
        match codec.encode(value, &mut payload, &mut name) {
            Ok(()) => self.0.close(outcome, payload, named, None),
            Err(error) => {
                let detail = format!("its answer can't be sent: {error}");
                let mistake = (short_name::<C>(), error);
                self.0.close(Outcome::Failure, detail.into(), Vec::new(), Some(mistake));
            }
        }
    }
}

pub(crate) struct Answer {
    pub(crate) link: LinkId,
    pub(crate) request: RequestId,
    pub(crate) outcome: Outcome,
    pub(crate) payload: Vec<u8>,
    pub(crate) named: Vec<Entity>,
    pub(crate) mistake: Option<Mistake>,
}

/// For the server's log: the name of a request, and why its answer can't be sent.
type Mistake = (String, ValueError);

/// Shared, so that a responder can answer from any system or thread.
pub(crate) type Answers = Arc<Mutex<Vec<Answer>>>;

/// A request on the server, which is answered exactly once.
pub(crate) struct Ticket {
    answers: Answers,
    /// Not its client, which after resuming may count its requests anew.
    link: LinkId,
    request: RequestId,
    closed: AtomicBool,
    answered_twice: AtomicBool,
    /// Counts it among its client's open requests.
    _open: Arc<()>,
}

impl Ticket {
    pub(crate) fn new(
        answers: &Answers,
        link: LinkId,
        request: RequestId,
        open: Arc<()>,
    ) -> Arc<Self> {
        Arc::new(Self {
            answers: answers.clone(),
            link,
            request,
            closed: AtomicBool::new(false),
            answered_twice: AtomicBool::new(false),
            _open: open,
        })
    }

    pub(crate) fn fail(&self, detail: &str) {
        self.close(Outcome::Failure, detail.into(), Vec::new(), None);
    }

    /// After its handler has run.
    pub(crate) fn review(self: Arc<Self>, world: &World, name: &str, has_failed: bool) {
        if self.answered_twice.load(Ordering::Relaxed) {
            let problem = format_args!("the handler of `{name}` answered twice; the first counts");
            report::warn(world, name, problem);
        }
        // The error's text is for the server's log alone. A kept responder may still answer.
        if has_failed && Arc::strong_count(&self) == 1 {
            self.fail("the server's handler failed");
        }
    }

    fn close(
        &self,
        outcome: Outcome,
        payload: Vec<u8>,
        named: Vec<Entity>,
        mistake: Option<Mistake>,
    ) {
        if self.closed.swap(true, Ordering::Relaxed) {
            self.answered_twice.store(true, Ordering::Relaxed);
        } else {
            let Self { link, request, .. } = *self;
            lock(&self.answers).push(Answer { link, request, outcome, payload, named, mistake });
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
    /// The one for `C`.
    pub fn of<C: Request>() -> Self {
        Self(|command, target, ending| {
            let command = *command.downcast().expect("a request is finished by its own type");
            let replied = Replied::<C> { command, result: result::<C>(ending), target };
            Box::new(|world| world.trigger(replied))
        })
    }
}

fn result<C: Request>(ending: RequestEnd) -> Result<C::Reply, RequestError<C::Refusal>> {
    let (reply, refusal) = C::codecs();
    let unreadable =
        |error| RequestError::Failed { detail: format!("its answer can't be read: {error}") };
    Err(match ending {
        RequestEnd::Answered(Outcome::Reply, bytes, map) => {
            return reply.decode_all(bytes, map).map_err(unreadable);
        }
        RequestEnd::Answered(Outcome::Refusal, bytes, map) => {
            RequestError::Refused(refusal.decode_all(bytes, map).map_err(unreadable)?)
        }
        RequestEnd::Answered(Outcome::Failure, bytes, _) => {
            RequestError::Failed { detail: String::from_utf8_lossy(bytes).into() }
        }
        RequestEnd::Failed(detail) => RequestError::Failed { detail },
        RequestEnd::TimedOut => RequestError::TimedOut,
        RequestEnd::Disconnected => RequestError::Disconnected,
    })
}
