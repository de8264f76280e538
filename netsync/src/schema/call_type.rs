//! The description of a command or an RPC, and its registered form with the type erased.

use std::{
    any::{Any, TypeId, type_name},
    sync::Arc,
};

use bevy_ecs::prelude::*;
use disqualified::ShortName;

use super::{
    Identity, Registered,
    access::Boxed,
    examine,
    requests::{Request, Ticket},
};
use crate::{
    base::{ids::ClientId, limits::Bounds, name::short_name, session::Deferred},
    wire::{
        message::MAX_UNRELIABLE_CALL,
        value::{Codec, EntityMap, ValueError},
    },
};

/// The component that `on` names.
#[derive(Clone)]
pub struct Subject {
    pub(crate) name: String,
    /// Whether an entity has the component.
    pub(crate) is_on: fn(&World, Entity) -> bool,
}

/// The options in a call's `#[sync(...)]`.
#[derive(Clone, Default)]
pub(crate) struct CallOptions {
    pub(crate) on: Option<Subject>,
    pub(crate) any_client: bool,
    pub(crate) unreliable: bool,
    pub(crate) timed: bool,
    pub(crate) non_finite: bool,
    pub(crate) unseen_entities: bool,
    /// The most calls a second that one client may send.
    pub(crate) rate: Option<f64>,
    /// The types of the reply and the refusal, as text. Only a request has them.
    pub(crate) answers: Option<String>,
}

/// A call as the derive describes it.
pub struct Call<C> {
    name: String,
    /// The call's variants and fields, which both sides must agree on.
    layout: Vec<String>,
    pub(crate) codec: Codec<C>,
    /// Examines the reply and the refusal of the request with this name.
    examine_answers: fn(&str) -> Vec<String>,
    options: CallOptions,
}

impl<C> Call<C> {
    /// A call with no options yet.
    pub fn new(name: String, layout: Vec<String>, codec: Codec<C>) -> Self {
        Self {
            name,
            layout,
            codec,
            examine_answers: |_| Vec::new(),
            options: CallOptions::default(),
        }
    }

    /// `on = Component`.
    pub fn on(mut self, subject: Subject) -> Self {
        self.options.on = Some(subject);
        self
    }

    /// `any_client`.
    pub fn any_client(mut self) -> Self {
        self.options.any_client = true;
        self
    }

    /// `unreliable`.
    pub fn unreliable(mut self) -> Self {
        self.options.unreliable = true;
        self
    }

    /// `timed`.
    pub fn timed(mut self) -> Self {
        self.options.timed = true;
        self
    }

    /// `non_finite`.
    pub fn non_finite(mut self) -> Self {
        self.options.non_finite = true;
        self
    }

    /// `unseen_entities`.
    pub fn unseen_entities(mut self) -> Self {
        self.options.unseen_entities = true;
        self
    }

    /// Has the codec refuse NaN and infinity unless the type allows them. From a command they would
    /// spread through the server's game to every player.
    pub(crate) fn sent_by_clients(mut self) -> Self {
        self.codec.finite_only = !self.options.non_finite;
        self
    }

    /// `rate = calls`.
    pub fn rate(mut self, calls: f64) -> Self {
        self.options.rate = Some(calls);
        self
    }

    /// `reply = Type`.
    pub fn request(mut self) -> Self
    where
        C: Request,
    {
        let reply = short_name::<C::Reply>();
        let refusal = short_name::<C::Refusal>();
        self.options.answers = Some(format!("reply = {reply}, refusal = {refusal}"));
        self.examine_answers = |name| {
            let (reply, refusal) = C::codecs();
            [
                examine(&reply, &format!("{name}.reply")),
                examine(&refusal, &format!("{name}.refusal")),
            ]
            .concat()
        };
        self
    }
}

/// The client that sent a command.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CommandSender {
    pub(crate) client: Entity,
    pub(crate) id: ClientId,
}

/// What a handler is told about a received call, besides its bytes.
pub(crate) struct Envelope {
    /// The means to answer, if the call is a request.
    pub(crate) ticket: Option<Arc<Ticket>>,
    /// The client that sent a command. An RPC has no sender.
    pub(crate) sender: Option<CommandSender>,
    pub(crate) target: Option<Entity>,
    /// The limits within which a command is decoded.
    pub(crate) bounds: Bounds,
}

/// Decodes a call, and returns a closure that runs the game's handler with it.
pub(crate) type Handler =
    Arc<dyn Fn(&[u8], EntityMap, Envelope) -> Result<Deferred, ValueError> + Send + Sync>;

/// Encodes a call whose type is erased.
type Encode =
    dyn Fn(&dyn Any, &mut Vec<u8>, Bounds, EntityMap) -> Result<(), ValueError> + Send + Sync;

/// A registered command or RPC.
#[derive(Clone)]
pub(crate) struct CallType {
    pub(crate) identity: Identity,
    pub(crate) options: CallOptions,
    /// `None` in a build that only declares the call.
    pub(crate) handler: Option<Handler>,
    layout: Vec<String>,
    shape: Vec<String>,
    encode: Arc<Encode>,
}

impl CallType {
    pub(crate) fn new<C: 'static>(call: Call<C>) -> Self {
        let Call { name, layout, codec, examine_answers, options } = call;
        let shape = [examine(&codec, &name), examine_answers(&name)].concat();
        Self {
            identity: Identity::of::<C>(name),
            options,
            handler: None,
            layout,
            shape,
            encode: Arc::new(move |value, out, bounds, map| {
                let value = value.downcast_ref().expect("a call is looked up by its own type");
                codec.within(bounds).encode(value, out, map)
            }),
        }
    }

    pub(crate) fn encode(
        &self,
        value: &dyn Any,
        mut bounds: Bounds,
        map: EntityMap,
    ) -> Result<Vec<u8>, ValueError> {
        if self.options.unreliable {
            bounds.size = bounds.size.min(MAX_UNRELIABLE_CALL);
        }
        let mut bytes = Vec::new();
        match (self.encode)(value, &mut bytes, bounds, map) {
            Ok(()) => Ok(bytes),
            Err(ValueError::NotFinite) => Err(ValueError::Other(
                "it holds NaN or infinity; if that is meant, add `#[sync(non_finite)]` to the type"
                    .into(),
            )),
            Err(error) => Err(error),
        }
    }
}

impl Registered for CallType {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn shape(&self) -> Vec<String> {
        self.shape.clone()
    }

    fn parts(&self) -> Vec<String> {
        let CallOptions {
            on,
            any_client,
            unreliable,
            timed,
            non_finite,
            unseen_entities,
            rate,
            answers,
        } = &self.options;
        let flags = [
            ("on", on.is_some()),
            ("any_client", *any_client),
            ("unreliable", *unreliable),
            ("timed", *timed),
            ("non_finite", *non_finite),
            ("unseen_entities", *unseen_entities),
        ];
        let mut parts = self.layout.clone();
        for (flag, is_set) in flags {
            if is_set {
                parts.push(format!("#[sync({flag})]"));
            }
        }
        if let Some(rate) = rate {
            parts.push(format!("#[sync(rate = {rate})]"));
        }
        if let Some(answers) = answers {
            parts.push(format!("#[sync({answers})]"));
        }
        parts
    }
}

/// A call that the game is sending.
pub(crate) struct Outgoing {
    pub(crate) value: Boxed,
    pub(crate) type_id: TypeId,
    pub(crate) name: ShortName<'static>,
    pub(crate) target: Option<Entity>,
}

impl Outgoing {
    pub(crate) fn new<C: Send + Sync + 'static>(value: C, target: Option<Entity>) -> Self {
        Self {
            value: Box::new(value),
            type_id: TypeId::of::<C>(),
            name: ShortName(type_name::<C>()),
            target,
        }
    }
}
