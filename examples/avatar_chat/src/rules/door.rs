//! The door to another server, through which a player takes its name and its colour.

use bevy::prelude::*;
use example_support::say;
use netsync::prelude::*;
use serde::{Deserialize, Serialize};

use super::{ball, spawn_avatar};
use crate::{
    movement,
    protocol::{Avatar, DOOR, Door, Notice, Refusal, UseDoor},
};

const REACH: f32 = 1.0;

/// The other server, if there is one. A player arrives there in the room that has that server's name.
#[derive(Resource, Clone)]
pub(crate) struct Neighbour {
    pub(crate) name: String,
    pub(crate) destination: Destination,
}

#[derive(Serialize, Deserialize)]
struct Traveller {
    name: String,
    color: u64,
    room: String,
}

pub(super) fn plugin(app: &mut App) {
    let has_door = is_server.and_then(resource_exists::<Neighbour>);
    app.accept_moves::<Traveller>()
        .add_server_command(use_door)
        .add_observer(build_door.run_if(has_door.clone()))
        .add_observer(welcome)
        .add_observer(report)
        .add_systems(Update, notice_avatars_in_door.run_if(has_door));
}

fn build_door(added: On<Add, Room>, neighbour: Res<Neighbour>, mut commands: Commands) {
    commands.spawn((Door { leads_to: neighbour.name.clone() }, InRoom(added.entity)));
}

fn use_door(
    request: FromClient<UseDoor>,
    neighbour: Option<Res<Neighbour>>,
    mut commands: Commands,
) {
    if neighbour.is_none() {
        return request.refuse(Refusal::NoDoor);
    }
    commands.run_system_cached_with(send_through, request.target());
    request.reply(());
}

/// An avatar that is on its way is `Disabled`, so this doesn't find it again.
fn notice_avatars_in_door(
    avatars: Query<(Entity, &Transform), With<Avatar>>,
    mut commands: Commands,
) {
    for (avatar, transform) in &avatars {
        if transform.translation.xz().distance(DOOR.translation.xz()) < REACH {
            commands.run_system_cached_with(send_through, avatar);
        }
    }
}

fn send_through(
    In(entity): In<Entity>,
    avatars: Query<(&Avatar, &OwnedBy, &Owner)>,
    neighbour: Res<Neighbour>,
    host: Option<Res<LocalClient>>,
    mut commands: Commands,
) {
    let Ok((avatar, client, owner)) = avatars.get(entity) else { return };
    // If the player stays, it is then out of the door.
    commands.run_system_cached_with(ball::put_down, entity);
    commands.entity(entity).teleport(movement::entrance(owner.id()));
    if host.is_some_and(|host| host.id() == owner.id()) {
        return commands
            .send_rpc(To::Client(client.0), Notice("The host has to stay here.".into()));
    }
    let traveller =
        Traveller { name: avatar.name.clone(), color: avatar.color, room: neighbour.name.clone() };
    commands.move_to_server(client.0, neighbour.destination.clone(), traveller);
}

fn welcome(joined: On<ClientJoined>, mut commands: Commands) {
    if let Some(Traveller { name, color, room }) = joined.payload() {
        spawn_avatar(&mut commands, joined.client, joined.id, Avatar { name, color }, &room);
    }
}

fn report(ended: On<MoveEnded>, mut commands: Commands) {
    let Some(Traveller { name, room, .. }) = ended.payload() else { return };
    match &ended.outcome {
        MoveOutcome::Moved => say!("{name} has moved to {room}."),
        MoveOutcome::Stayed(StayReason::Left) => {}
        MoveOutcome::Stayed(reason) => {
            commands
                .send_rpc(To::Client(ended.client), Notice(format!("The door is shut. {reason}")));
        }
        // A game with something to lose would save the payload under this id.
        MoveOutcome::InDoubt => say!("{name} may have moved to {room}, in move {}.", ended.id),
    }
}
