//! The server's side: avatars, rooms, chat, and how fast anyone may move.

use bevy::{ecs::system::SystemParam, prelude::*};
use example_support::say;
use netsync::prelude::*;

use crate::{
    movement::{self, RUN_SPEED},
    protocol::*,
    text::{self, MAX_MESSAGE, MAX_NAME},
};

pub(crate) const LOBBY: &str = "lobby";

/// Metres that an avatar may be ahead of the speed limit, for rounding and uneven clocks.
#[derive(Component)]
struct Leeway(f32);

const MAX_LEEWAY: f32 = 0.5;

pub(crate) fn plugin(app: &mut App) {
    app.add_server_command(join)
        .add_server_command(change_room)
        .add_server_command(say)
        .add_server_command(wave)
        .add_transform_validator(check_move)
        .add_observer(announce_arrival)
        .add_observer(announce_departure);
}

fn room_name(wish: &str) -> Result<String, Refusal> {
    let name = text::checked(wish, MAX_NAME).map_err(Refusal::LongRoom)?;
    Ok(if name.is_empty() { LOBBY.into() } else { name })
}

fn join(request: FromClient<Join>, owners: Query<&Owns>, mut commands: Commands) {
    let (client, id) = (request.sender(), request.sender_id());
    let (name, room) = match (text::checked(&request.name, MAX_NAME), room_name(&request.room)) {
        _ if owners.contains(client) => return request.refuse(Refusal::AlreadyJoined),
        (Err(length), _) => return request.refuse(Refusal::LongName(length)),
        (_, Err(refusal)) => return request.refuse(refusal),
        (Ok(name), Ok(room)) if name.is_empty() => (format!("Guest {id}"), room),
        (Ok(name), Ok(room)) => (name, room),
    };
    commands.entity(client).move_to_room(&room);
    let body = (SyncTransform::from_owner(), movement::entrance(id), Leeway(MAX_LEEWAY));
    commands.spawn((Avatar { name }, OwnedBy(client), body)).move_to_room(room);
    request.reply(());
}

fn change_room(request: FromClient<ChangeRoom>, mut commands: Commands) {
    match room_name(&request.0) {
        Ok(room) => {
            // The avatar comes along, as the client owns it.
            commands.entity(request.sender()).move_to_room(room);
            commands.entity(request.target()).teleport(movement::entrance(request.sender_id()));
            request.reply(());
        }
        Err(refusal) => request.refuse(refusal),
    }
}

fn say(request: FromClient<Say>, mut chat: Chat) {
    let speaker = request.target();
    match text::checked(&request.0, MAX_MESSAGE) {
        Ok(text) if text.is_empty() => {}
        Ok(text) => chat.tell_room_of(speaker, |name| Line::Said { speaker, name, text }),
        Err(length) => request.refuse(Refusal::LongMessage(length)),
    }
    // A request keeps its first answer.
    request.reply(());
}

fn wave(command: FromClient<Wave>, mut commands: Commands) {
    commands.entity(command.target()).send_rpc(To::AllExcept(command.sender()), Waved);
}

fn check_move(
    write: OwnerWrite<Transform>,
    mut avatars: Query<&mut Leeway>,
) -> Result<Verdict<Transform>> {
    let mut leeway = avatars.get_mut(write.entity)?;
    let allowed = leeway.0 + 1.1 * RUN_SPEED * write.elapsed.as_secs_f32().min(1.0);
    let distance = write.old.translation.xz().distance(write.new.translation.xz());
    if distance > allowed || !movement::is_possible(write.new) {
        return Ok(Verdict::Refuse);
    }
    leeway.0 = (allowed - distance).min(MAX_LEEWAY);
    Ok(Verdict::Accept)
}

fn announce_arrival(inserted: On<Insert, InRoom>, mut chat: Chat) {
    chat.tell_room_of(inserted.entity, |name| Line::Joined { name });
}

/// Runs on a change of room and on a despawn alike, while `InRoom` is still the old one.
fn announce_departure(discarded: On<Discard, InRoom>, mut chat: Chat) {
    chat.tell_room_of(discarded.entity, |name| Line::Left { name });
}

#[derive(SystemParam)]
struct Chat<'w, 's> {
    commands: Commands<'w, 's>,
    avatars: Query<'w, 's, (&'static Avatar, &'static InRoom)>,
    rooms: Query<'w, 's, &'static Room>,
    player: Option<Res<'w, LocalClient>>,
}

impl Chat<'_, '_> {
    fn tell_room_of(&mut self, avatar: Entity, line: impl FnOnce(String) -> Line) {
        let Ok((avatar, &InRoom(room))) = self.avatars.get(avatar) else { return };
        let line = line(avatar.name.clone());
        if let (Ok(room), None) = (self.rooms.get(room), &self.player) {
            say!("[{}] {line}", room.name());
        }
        self.commands.send_rpc(To::Room(room), line);
    }
}

#[cfg(test)]
mod tests;
