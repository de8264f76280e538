//! What a player sends.

use bevy_ecs::prelude::*;

use super::Client;
use crate::{
    Networked, report,
    schema::call::Outgoing,
    slot::Slot,
    wire::message::{self, CallMessage, Kind, ToServer},
};

pub(crate) fn command(world: &mut World, call: Outgoing) {
    let sent = Slot::<Client>::with(world, |client, world| client.send_command(world, &call));
    if let Err(problem) = sent.unwrap_or_else(|| Err("this machine has no connected player".into()))
    {
        report::error(world, call.type_id, format_args!("can't send `{}`: {problem}", call.name));
    }
}

pub(crate) fn release_snapshot(world: &mut World) {
    if let Some(client) = Slot::<Client>::get_mut(world) {
        client.send(message::encode(Kind::Control, &ToServer::ReleaseSnapshot));
    }
}

/// The player may have been moved on meanwhile, so an unknown room is no mistake.
pub(crate) fn room_loaded(world: &mut World, room: Entity) {
    if let Some(client) = Slot::<Client>::get_mut(world)
        && let Some(room) = client.replicas.server_id(room)
    {
        client.send(message::encode(Kind::Control, &ToServer::RoomLoaded(room)));
    }
}

impl Client {
    /// The server's name for an entity that the player refers to.
    fn to_server(&self, world: &World, entity: Entity) -> Option<Entity> {
        // A host's game can name an entity before it is published.
        let unpublished = || self.replicas.on_host && world.get::<Networked>(entity).is_some();
        self.replicas.server_id(entity).or_else(|| unpublished().then_some(entity))
    }

    fn send_command(&mut self, world: &World, call: &Outgoing) -> Result<(), String> {
        let Some(index) = self.schema.commands.index_of(call.type_id) else {
            let name = call.name;
            return Err(format!(
                "it is not registered; call `add_server_command` or `declare_server_command::<{name}>()`"
            ));
        };
        let command = &self.schema.commands[index];
        let unknown = |target| format!("{target} is not a networked entity");
        let target =
            call.target.map(|target| self.to_server(world, target).ok_or_else(|| unknown(target)));
        let target = target.transpose()?;
        let payload = command.encode(&*call.value, &mut |entity| self.to_server(world, entity));
        let payload = payload.map_err(|error| error.to_string())?;

        let mut message = vec![Kind::Call as u8];
        CallMessage { index, target, payload: &payload }.write(&mut message);
        if !command.options.unreliable {
            self.send(message);
        } else if let Some(link) = self.link() {
            link.send_unreliable(message.into());
        }
        Ok(())
    }
}
