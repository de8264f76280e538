//! The server's side: avatars, rooms, chat, and how fast anyone may move.

mod ball;
pub(crate) mod door;

use bevy::{ecs::system::SystemParam, prelude::*};
use example_support::say;
use netsync::prelude::*;

use crate::{
    movement::{self, RUN_SPEED},
    protocol::*,
    text::{self, MAX_MESSAGE, MAX_NAME},
};

pub(crate) const LOBBY: &str = "lobby";

pub(crate) fn plugin(app: &mut App) {
    app.add_plugins((ball::plugin, door::plugin))
        .add_server_command(join)
        .add_server_command(change_room)
        .add_server_command(say)
        .add_server_command(wave)
        .add_transform_validator(check_place)
        .add_observer(furnish_room.run_if(is_server))
        .add_observer(announce_arrival)
        .add_observer(announce_departure)
        .add_observer(|on: On<Add, Away>, chat: Chat| chat.announce_client(on.entity, "is away"))
        .add_observer(announce_return)
        // A stopping server may despawn a room before the avatars in it.
        .add_observer(|_: On<Disconnected>, mut list: ResMut<RoomList>| list.0.clear());
}

fn furnish_room(added: On<Add, Room>, mut commands: Commands) {
    commands.entity(added.entity).insert(RecentChat::default());
    commands.spawn((Ball, ball::START, InRoom(added.entity)));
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
    spawn_avatar(&mut commands, client, id, Avatar { name, color: id.get() }, &room);
    request.reply(());
}

fn spawn_avatar(commands: &mut Commands, client: Entity, id: ClientId, avatar: Avatar, room: &str) {
    commands.entity(client).move_to_room(room);
    // A jump is checked by its height instead.
    let sync = SyncTransform::from_owner().with_max_speed(RUN_SPEED).with_free_axis(Dir3::Y);
    commands.spawn((avatar, OwnedBy(client), sync, movement::entrance(id))).move_to_room(room);
}

fn change_room(request: FromClient<ChangeRoom>, mut commands: Commands) {
    match room_name(&request.0) {
        Ok(room) => {
            commands.run_system_cached_with(ball::put_down, request.target());
            // The avatar comes along, as the client owns it.
            commands.entity(request.sender()).move_to_room(room);
            commands.entity(request.target()).teleport(movement::entrance(request.sender_id()));
            request.reply(());
        }
        Err(refusal) => request.refuse(refusal),
    }
}

fn say(request: FromClient<Say>, mut chat: Chat) {
    match text::checked(&request.0, MAX_MESSAGE) {
        Ok(text) if text.is_empty() => {}
        Ok(text) => chat.say(request.target(), text),
        Err(length) => return request.refuse(Refusal::LongMessage(length)),
    }
    request.reply(());
}

fn wave(command: FromClient<Wave>, mut commands: Commands) {
    commands.entity(command.target()).send_rpc(To::AllExcept(command.sender()), Waved);
}

fn check_place(write: OwnerWrite<Transform>) -> Verdict<Transform> {
    if movement::is_possible(write.new) { Verdict::Accept } else { Verdict::Refuse }
}

fn announce_arrival(inserted: On<Insert, InRoom>, mut chat: Chat) {
    chat.announce(inserted.entity, "joined");
    chat.count_head(inserted.entity, 1);
}

/// Runs on a change of room and on a despawn alike, while `InRoom` is still the old one.
fn announce_departure(discarded: On<Discard, InRoom>, mut chat: Chat) {
    chat.announce(discarded.entity, "left");
    chat.count_head(discarded.entity, -1);
}

/// `Away` is also removed when its client is despawned, but by then that owns no avatar.
fn announce_return(back: On<Remove, Away>, chat: Chat) {
    chat.announce_client(back.entity, "is back");
}

#[derive(SystemParam)]
struct Chat<'w, 's> {
    commands: Commands<'w, 's>,
    avatars: Query<'w, 's, (&'static Avatar, &'static InRoom)>,
    rooms: Query<'w, 's, (&'static Room, &'static mut RecentChat)>,
    owners: Query<'w, 's, &'static Owns>,
    list: ResMut<'w, RoomList>,
    player: Option<Res<'w, LocalClient>>,
}

impl Chat<'_, '_> {
    fn say(&mut self, speaker: Entity, text: String) {
        let Ok((Avatar { name, .. }, room)) = self.avatars.get(speaker) else { return };
        self.print(room.0, format_args!("<{name}> {text}"));
        if let Ok((_, mut chat)) = self.rooms.get_mut(room.0) {
            let number = chat.0.last_key_value().map_or(0, |(last, _)| last + 1);
            chat.0.insert(number, Line { speaker, name: name.clone(), text });
        }
    }

    fn announce(&mut self, avatar: Entity, deed: &str) {
        let Ok((Avatar { name, .. }, room)) = self.avatars.get(avatar) else { return };
        self.print(room.0, format_args!("* {name} {deed}"));
        self.commands.send_rpc(To::Room(room.0), Notice(format!("{name} {deed}")));
    }

    fn announce_client(mut self, client: Entity, deed: &str) {
        let avatar = self.owners.relationship_sources::<Owns>(client).next();
        avatar.into_iter().for_each(|avatar| self.announce(avatar, deed));
    }

    /// A dedicated server prints the lines of every room.
    fn print(&self, room: Entity, line: std::fmt::Arguments) {
        if let (Ok((room, _)), None) = (self.rooms.get(room), &self.player) {
            say!("[{}] {line}", room.name());
        }
    }

    fn count_head(&mut self, avatar: Entity, change: i32) {
        let room = self.avatars.get(avatar).and_then(|(_, room)| self.rooms.get(room.0));
        let Ok((room, _)) = room else { return };
        let heads = self.list.0.entry(room.name().into()).or_default();
        *heads = heads.saturating_add_signed(change);
        self.list.0.retain(|_, heads| *heads > 0);
    }
}

#[cfg(test)]
mod tests;
