//! The methods that netsync adds to `Commands` and `EntityCommands`. Each only queues work, which a
//! lower layer carries out.

use std::{sync::Arc, time::Duration};

use bevy_ecs::prelude::*;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    app::sealed::Sealed,
    base::moves::MoveId,
    client,
    schema::{
        bounds::{WithEntity, WithoutEntity},
        call_type::Outgoing,
        calls::{ClientRpc, ServerCommand, To},
    },
    server,
    server::{
        connections::departures::{self, MoveOrder},
        motion::{meta::Force, speed},
    },
    session,
    session::start::{Role, start_as},
    transport::Link,
    wire::typed_value::TypedValue,
    world::{
        config::{ClientConfig, ServerConfig},
        lifecycle::LocalServer,
        moves::Destination,
        sight::rooms::{RoomRef, change::RoomChange},
        simulation,
    },
};

/// Starts and stops connections, and sends calls that are about no entity.
///
/// A start that fails triggers [`Disconnected`](crate::Disconnected). Any other misuse, such as
/// starting twice or sending an unregistered type, logs an error that names it and does nothing.
pub trait NetSyncCommandsExt: Sealed {
    /// Starts a server with a player of its own.
    fn start_host(&mut self, config: impl Into<ServerConfig>);

    /// Starts a dedicated server.
    fn start_server(&mut self, config: impl Into<ServerConfig>);

    /// Starts a host that nobody can join, for single player.
    fn start_solo(&mut self);

    /// Joins a server.
    fn connect(&mut self, config: impl Into<ClientConfig>);

    /// Leaves the server, or stops the one that runs here, after sending what is still waiting.
    /// Replicas and [`Networked`](crate::Networked) entities are despawned.
    fn disconnect(&mut self);

    /// Asks for the snapshot that [`ClientConfig::with_held_snapshot`] held back.
    fn release_snapshot(&mut self);

    /// On a client that has connected [`with_simulated_link`](ClientConfig::with_simulated_link): changes
    /// that link for the packets from now on.
    fn set_simulated_link(&mut self, link: Link);

    /// Answers [`LoadRoom`](crate::LoadRoom): asks for the room's contents.
    fn room_loaded(&mut self, room: Entity);

    /// On the server: drops a client at the next tick, after the RPCs already sent to it. Its
    /// commands are ignored from now on.
    fn kick(&mut self, client: Entity, message: impl Into<String>);

    /// On the server: moves a player to another server of the same fleet, which gets `payload` in
    /// [`ClientJoined`](crate::ClientJoined). The client can neither read nor change it.
    ///
    /// The player is [`Moving`](crate::Moving) until [`MoveEnded`](crate::MoveEnded) is triggered with
    /// the id that this returns. Until then, another call for it only logs an error. See [More than one server](crate::manual::fleet#moving-a-player).
    fn move_to_server<T: Serialize + DeserializeOwned + Send + Sync + 'static>(
        &mut self,
        client: Entity,
        destination: Destination,
        payload: T,
    ) -> MoveId;

    /// On the server: makes the next tick send every change, whatever its field's interval.
    fn flush_sync(&mut self);

    /// Sends a command to the server. If the client is still connecting, the command waits for the
    /// connection. A [`Request`](crate::Request) always ends in [`Replied`](crate::Replied).
    fn send_command<C: ServerCommand<Target: WithoutEntity<C>>>(&mut self, command: C);

    /// On the server: sends an RPC with the next tick. In a client's [`Simulate`](crate::Simulate) it
    /// does nothing.
    fn send_rpc<R: ClientRpc<Target: WithoutEntity<R>>>(&mut self, to: To, rpc: R);
}

impl NetSyncCommandsExt for Commands<'_, '_> {
    fn start_host(&mut self, config: impl Into<ServerConfig>) {
        start(self, Role::Host(config.into()));
    }

    fn start_server(&mut self, config: impl Into<ServerConfig>) {
        start(self, Role::Server(config.into()));
    }

    fn start_solo(&mut self) {
        start(self, Role::Host(ServerConfig::closed()));
    }

    fn connect(&mut self, config: impl Into<ClientConfig>) {
        start(self, Role::Client(config.into()));
    }

    fn disconnect(&mut self) {
        self.queue(session::end::leave);
    }

    fn release_snapshot(&mut self) {
        self.queue(client::connection::send::release_snapshot);
    }

    fn set_simulated_link(&mut self, link: Link) {
        self.queue(move |world: &mut World| client::set_simulated_link(world, link));
    }

    fn room_loaded(&mut self, room: Entity) {
        self.queue(move |world: &mut World| client::connection::send::room_loaded(world, room));
    }

    fn kick(&mut self, client: Entity, message: impl Into<String>) {
        let message = message.into();
        self.queue(move |world: &mut World| {
            server::connections::peers::kick(world, client, message)
        });
    }

    fn move_to_server<T: Serialize + DeserializeOwned + Send + Sync + 'static>(
        &mut self,
        client: Entity,
        destination: Destination,
        payload: T,
    ) -> MoveId {
        let id = MoveId::generate();
        let encoded = TypedValue::new(&payload, "payload");
        let order = MoveOrder { id, client, destination, encoded, payload: Arc::new(payload) };
        self.queue(move |world: &mut World| departures::begin(world, order));
        id
    }

    fn flush_sync(&mut self) {
        self.queue(server::flush_sync);
    }

    fn send_command<C: ServerCommand<Target: WithoutEntity<C>>>(&mut self, command: C) {
        send_command(self, command, None);
    }

    fn send_rpc<R: ClientRpc<Target: WithoutEntity<R>>>(&mut self, to: To, rpc: R) {
        send_rpc(self, to, Outgoing::new(rpc, None));
    }
}

/// Sends calls about an entity, overrules its owner, and moves clients and entities between rooms.
///
/// Misuse logs an error that names it and does nothing.
pub trait NetSyncEntityCommandsExt: Sealed {
    /// Sends a command about this entity, which the player must own unless the command has
    /// `any_client`.
    fn send_command<C: ServerCommand<Target: WithEntity<C>>>(&mut self, command: C) -> &mut Self;

    /// On the server: sends an RPC about this entity to the clients in `to` that can see it.
    fn send_rpc<R: ClientRpc<Target: WithEntity<R>>>(&mut self, to: To, rpc: R) -> &mut Self;

    /// On the server: inserts `bundle`, and sets the owner's `from_owner` fields to the server's
    /// values, even if writes from the owner are still on their way.
    fn overrule(&mut self, bundle: impl Bundle) -> &mut Self;

    /// On the server: as [`overrule`](Self::overrule), and interpolated fields jump to their new
    /// values instead of sliding there.
    ///
    /// An owner may also call it for an entity whose interpolated fields it writes. The server then
    /// judges the jump like any other of its moves. In [`Simulate`](crate::Simulate), an owner may call
    /// it for an entity that it predicts.
    fn teleport(&mut self, bundle: impl Bundle) -> &mut Self;

    /// On the server: lets the owner move this entity by `distance` more than its
    /// [max speed](crate::SyncTransform::with_max_speed) allows, as for a knockback or a dash. What
    /// the owner has not used `within` this time of hearing of it is lost.
    fn grant_distance(&mut self, distance: f32, within: Duration) -> &mut Self;

    /// In [`Simulate`](crate::Simulate), on a predicted entity: spawns `bundle` as a networked and predicted
    /// entity with the same owner and room.
    ///
    /// The owner has it at once, and keeps the same `Entity` when the server's arrives. It is despawned
    /// there if the server doesn't spawn it.
    fn spawn_predicted(&mut self, bundle: impl Bundle) -> &mut Self;

    /// In [`Simulate`](crate::Simulate): despawns this predicted entity. Its owner only disables it, with
    /// its children, until the server has despawned it too or has turned out not to.
    fn despawn_predicted(&mut self);

    /// On a client's entity: puts the client in a room, and keeps it in its other rooms.
    fn join_room(&mut self, room: impl Into<RoomRef>) -> &mut Self;

    /// On a client's entity: takes the client out of a room.
    fn leave_room(&mut self, room: impl Into<RoomRef>) -> &mut Self;

    /// On a client's entity: makes this its only room, apart from those with
    /// [`KeepOnMove`](crate::KeepOnMove), and brings along what it owns in the rooms
    /// that it leaves. On any other entity: inserts [`InRoom`](crate::InRoom).
    fn move_to_room(&mut self, room: impl Into<RoomRef>) -> &mut Self;

    /// On a client's entity: as [`move_to_room`](Self::move_to_room), but the client first gets
    /// [`LoadRoom`](crate::LoadRoom), and the contents only once it has answered.
    fn load_room(&mut self, room: impl Into<RoomRef>) -> &mut Self;
}

// These methods queue their work on the world, because an entity command panics if its entity is gone.
impl NetSyncEntityCommandsExt for EntityCommands<'_> {
    fn send_command<C: ServerCommand<Target: WithEntity<C>>>(&mut self, command: C) -> &mut Self {
        let target = Some(self.id());
        send_command(self.commands_mut(), command, target);
        self
    }

    fn send_rpc<R: ClientRpc<Target: WithEntity<R>>>(&mut self, to: To, rpc: R) -> &mut Self {
        let call = Outgoing::new(rpc, Some(self.id()));
        send_rpc(self.commands_mut(), to, call);
        self
    }

    fn overrule(&mut self, bundle: impl Bundle) -> &mut Self {
        let id = self.id();
        self.commands_mut()
            .queue(move |world: &mut World| server::force(world, id, Force::Overrule, bundle));
        self
    }

    fn teleport(&mut self, bundle: impl Bundle) -> &mut Self {
        let id = self.id();
        self.commands_mut().queue(move |world: &mut World| {
            if world.contains_resource::<LocalServer>() {
                server::force(world, id, Force::Teleport, bundle);
            } else {
                client::teleport(world, id, bundle);
            }
        });
        self
    }

    fn grant_distance(&mut self, distance: f32, within: Duration) -> &mut Self {
        let id = self.id();
        self.commands_mut()
            .queue(move |world: &mut World| speed::grant(world, id, distance, within));
        self
    }

    fn spawn_predicted(&mut self, bundle: impl Bundle) -> &mut Self {
        let id = self.id();
        self.commands_mut().queue(move |world: &mut World| {
            if world.contains_resource::<LocalServer>() {
                server::simulation::spawn(world, id, bundle);
            } else {
                client::prediction::spawns::spawn(world, id, bundle);
            }
        });
        self
    }

    fn despawn_predicted(&mut self) {
        let id = self.id();
        self.commands_mut().queue(move |world: &mut World| {
            if world.contains_resource::<LocalServer>() {
                let _ = world.try_despawn(id);
            } else {
                client::prediction::spawns::despawn(world, id);
            }
        });
    }

    fn join_room(&mut self, room: impl Into<RoomRef>) -> &mut Self {
        change_room(self, RoomChange::Join, room.into())
    }

    fn leave_room(&mut self, room: impl Into<RoomRef>) -> &mut Self {
        change_room(self, RoomChange::Leave, room.into())
    }

    fn move_to_room(&mut self, room: impl Into<RoomRef>) -> &mut Self {
        change_room(self, RoomChange::Move, room.into())
    }

    fn load_room(&mut self, room: impl Into<RoomRef>) -> &mut Self {
        change_room(self, RoomChange::Load, room.into())
    }
}

fn start(commands: &mut Commands, role: Role) {
    commands.queue(|world: &mut World| start_as(world, role));
}

fn send_command<C: ServerCommand>(commands: &mut Commands, command: C, target: Option<Entity>) {
    let call = Outgoing::new(command, target);
    commands.queue(|world: &mut World| client::connection::send::command(world, call, C::finish()));
}

fn send_rpc(commands: &mut Commands, to: To, call: Outgoing) {
    commands.queue(move |world: &mut World| {
        // A client runs the server's rules in `Simulate`, and leaves the sending to it.
        if world.contains_resource::<LocalServer>() || !simulation::is_running(world) {
            server::frames::rpc::send(world, to, call);
        }
    });
}

fn change_room<'a, 'e>(
    entity: &'a mut EntityCommands<'e>,
    change: RoomChange,
    room: RoomRef,
) -> &'a mut EntityCommands<'e> {
    let id = entity.id();
    entity.commands_mut().queue(move |world: &mut World| change.apply(world, id, room));
    entity
}
