//! Commands and RPCs: their traits, what their handlers receive, and their recipients.

use std::{ops::Deref, sync::Arc};

use bevy_ecs::{prelude::*, system::SystemId};

use super::{
    bounds::WithEntity,
    call_type::{Call, CommandSender, Envelope, Handler},
    hook,
    requests::{Finish, Request, Responder, Ticket},
};
use crate::{
    base::{ids::ClientId, name::short_name},
    wire::value,
};

/// A call from a client to the server. Derive it, and register its handler with
/// [`add_server_command`](crate::NetSyncAppExt::add_server_command).
///
/// ```
/// # use bevy_ecs_0_19::{self as bevy_ecs, prelude::*};
/// # use netsync::prelude::*;
/// # #[derive(Component)] struct Gun { shots: u32 }
/// #[derive(ServerCommand, serde::Serialize, serde::Deserialize)]
/// #[sync(on = Gun)] // about a gun that the sender owns
/// struct Fire;
///
/// fn fire(command: FromClient<Fire>, mut guns: Query<&mut Gun>) -> Result {
///     guns.get_mut(command.target())?.shots += 1;
///     Ok(())
/// }
/// ```
///
/// [Attributes](crate::manual::attributes) in the manual lists every option.
#[diagnostic::on_unimplemented(note = "add `#[derive(ServerCommand)]` to `{Self}`")]
pub trait ServerCommand: Sized + Send + Sync + 'static {
    #[doc(hidden)]
    type Target;
    #[doc(hidden)]
    fn describe() -> Call<Self>;
    #[doc(hidden)]
    fn finish() -> Option<Finish> {
        None
    }
}

/// A call from the server to clients. Derive it, and register its handler with
/// [`add_client_rpc`](crate::NetSyncAppExt::add_client_rpc).
///
/// [Attributes](crate::manual::attributes) in the manual lists every option.
#[diagnostic::on_unimplemented(note = "add `#[derive(ClientRpc)]` to `{Self}`")]
pub trait ClientRpc: Sized + Send + Sync + 'static {
    #[doc(hidden)]
    type Target;
    #[doc(hidden)]
    fn describe() -> Call<Self>;
}

/// Who gets an RPC. A client is named by its entity on the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum To {
    /// Every client.
    All,
    /// Every client except this one.
    AllExcept(Entity),
    /// This client.
    Client(Entity),
    /// The owner of the entity that the RPC is about, if it has one.
    Owner,
    /// The clients in this room.
    Room(Entity),
    /// The clients in a room, except one.
    RoomExcept {
        /// The room.
        room: Entity,
        /// The client that is left out.
        client: Entity,
    },
}

const HAS_TARGET: &str = "a call with `on` is delivered only with a target";

/// The first parameter of a command's handler. It derefs to the command.
#[derive(Debug)]
pub struct FromClient<C> {
    command: C,
    sender: CommandSender,
    ticket: Option<Arc<Ticket>>,
    target: Option<Entity>,
}

impl<C: ServerCommand> FromClient<C> {
    /// The entity of the client that sent the command.
    pub fn sender(&self) -> Entity {
        self.sender.client
    }

    /// The id of the client that sent the command.
    pub fn sender_id(&self) -> ClientId {
        self.sender.id
    }

    /// The entity that the command is about. It has the component that `on` names.
    pub fn target(&self) -> Entity
    where
        C::Target: WithEntity<C>,
    {
        self.target.expect(HAS_TARGET)
    }

    /// The command itself.
    pub fn into_inner(self) -> C {
        self.command
    }

    pub(crate) fn handler(system: SystemId<Self>) -> Handler {
        let codec = C::describe().sent_by_clients().codec;
        let name = Arc::<str>::from(short_name::<C>());
        Arc::new(move |bytes, map, Envelope { sender, target, ticket, bounds }| {
            let command = codec.within(bounds).decode_all(bytes, map)?;
            // Encoding it again finds NaN too.
            value::refuse_unmapped(map, |map| {
                codec.without_read_back().encode(&command, &mut Vec::new(), map)
            })?;
            let sender = sender.expect("a command has a sender");
            let input = Self { command, sender, target, ticket: ticket.clone() };
            let name = name.clone();
            Ok(Box::new(move |world| {
                let output =
                    hook::run(world, system, input, format_args!("the handler of `{name}`"));
                if let Some(ticket) = ticket {
                    ticket.warn_if_answered_twice(world, &name);
                    if output.is_none() {
                        ticket.handler_failed();
                    }
                }
            }))
        })
    }
}

/// The first answer to a request counts, and a second one logs a warning. A request that gets no
/// answer fails.
impl<C: Request> FromClient<C> {
    /// Answers the request. The reply arrives after the state that is published with it.
    pub fn reply(&self, reply: C::Reply) {
        self.responder().reply(reply);
    }

    /// Refuses the request.
    pub fn refuse(&self, refusal: impl Into<C::Refusal>) {
        self.responder().refuse(refusal);
    }

    /// Keeps the request open, to be answered later.
    pub fn responder(&self) -> Responder<C> {
        let ticket = self.ticket.clone().expect("a request is delivered only with a ticket");
        Responder::new(ticket)
    }
}

/// The first parameter of an RPC's handler. It derefs to the RPC.
#[derive(Debug)]
pub struct FromServer<R> {
    rpc: R,
    target: Option<Entity>,
}

impl<R: ClientRpc> FromServer<R> {
    /// The entity that the RPC is about. On a host it may be despawned by now.
    pub fn target(&self) -> Entity
    where
        R::Target: WithEntity<R>,
    {
        self.target.expect(HAS_TARGET)
    }

    /// The RPC itself.
    pub fn into_inner(self) -> R {
        self.rpc
    }

    pub(crate) fn handler(system: SystemId<Self>) -> Handler {
        let codec = R::describe().codec;
        let name = Arc::<str>::from(short_name::<R>());
        Arc::new(move |bytes, map, Envelope { target, .. }| {
            let input = Self { rpc: codec.decode_all(bytes, map)?, target };
            let name = name.clone();
            Ok(Box::new(move |world| {
                hook::run(world, system, input, format_args!("the handler of `{name}`"));
            }))
        })
    }
}

/// Makes a type a system's input, which derefs to the call in the given field.
macro_rules! handler_input {
    ($input:ident.$field:ident) => {
        impl<T> Deref for $input<T> {
            type Target = T;

            fn deref(&self) -> &T {
                &self.$field
            }
        }

        impl<T: 'static> SystemInput for $input<T> {
            type Param<'i> = Self;
            type Inner<'i> = Self;

            fn wrap(this: Self::Inner<'_>) -> Self::Param<'_> {
                this
            }
        }
    };
}

handler_input!(FromClient.command);
handler_input!(FromServer.rpc);
