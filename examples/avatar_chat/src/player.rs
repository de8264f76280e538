//! A player's side, with or without a window: joining, talking, and hearing.

use std::collections::BTreeMap;

use bevy::{ecs::system::SystemParam, prelude::*};
use example_support::say;
use netsync::{Request, prelude::*};

use crate::{protocol::*, text};

/// A line for this player to read.
#[derive(Event)]
pub(crate) struct Heard {
    pub(crate) line: String,
    #[cfg_attr(
        not(feature = "window"),
        expect(dead_code, reason = "only a window tells them apart")
    )]
    pub(crate) kind: HeardKind,
}

#[derive(Clone)]
#[cfg_attr(not(feature = "window"), expect(dead_code, reason = "only a window tells them apart"))]
pub(crate) enum HeardKind {
    Notice,
    Problem,
    /// Said before this player came.
    Earlier,
    /// Who spoke, and the words alone.
    Speech(Entity, String),
}

/// The server gave this player no avatar.
#[derive(Event)]
pub(crate) struct JoinFailed(pub(crate) String);

pub(crate) fn plugin(app: &mut App) {
    app.add_observer(ask_to_join)
        .add_observer(check_join)
        .add_observer(list_who_is_here)
        .add_observer(show_refusal::<Say>)
        .add_observer(show_refusal::<ChangeRoom>)
        .add_observer(show_refusal::<UseBall>)
        .add_observer(show_refusal::<UseDoor>)
        .add_client_rpc(notice)
        .add_hook(field!(RecentChat, 0), hear)
        .add_observer(|heard: On<Heard>| say!("{}", heard.line))
        .add_observer(finish_joining)
        .add_systems(
            Update,
            (log_gaits, report_outage.run_if(resource_changed::<ConnectionState>)),
        );
}

/// The `Join` resource holds the name and room that the player asked for.
pub(crate) fn ask_to_join(_: On<WorldReady>, wish: Res<Join>, mut commands: Commands) {
    commands.send_command(wish.clone());
}

fn report_outage(state: Res<ConnectionState>, mut commands: Commands) {
    if *state == ConnectionState::Reconnecting {
        commands.trigger(Heard {
            line: "! The connection dropped; reconnecting...".into(),
            kind: HeardKind::Problem,
        });
    }
}

/// The request for an avatar may have been lost with the connection.
fn finish_joining(
    _: On<Resumed>,
    mine: Query<(), With<LocallyOwned>>,
    wish: Res<Join>,
    mut commands: Commands,
) {
    if mine.is_empty() {
        commands.send_command(wish.clone());
    }
}

fn check_join(replied: On<Replied<Join>>, mut commands: Commands) {
    match &replied.result {
        // The connection's own ending says more.
        Ok(()) | Err(RequestError::Disconnected) => {}
        // The player has come through a door.
        Err(RequestError::Refused(Refusal::AlreadyJoined)) => {}
        Err(error) => {
            commands.disconnect();
            commands.trigger(JoinFailed(error.to_string()));
        }
    }
}

fn show_refusal<C: Request<Refusal = Refusal>>(replied: On<Replied<C>>, mut commands: Commands) {
    if let Some(error) =
        replied.result.as_ref().err().filter(|&error| *error != RequestError::Disconnected)
    {
        commands.trigger(Heard { line: format!("! {error}"), kind: HeardKind::Problem });
    }
}

// A client cleans all text again, as it need not trust the server either.
fn notice(notice: FromServer<Notice>, mut commands: Commands) {
    commands
        .trigger(Heard { line: text::clean(&format!("* {}", notice.0)), kind: HeardKind::Notice });
}

fn hear(edits: Edits<BTreeMap<u64, Line>>, mut commands: Commands) {
    for (_, Line { speaker, name, text }) in edits.added() {
        let line = text::clean(&format!("<{name}> {text}"));
        commands.trigger(match edits.is_first() {
            true => Heard { line: format!("(earlier) {line}"), kind: HeardKind::Earlier },
            false => Heard { line, kind: HeardKind::Speech(*speaker, text::clean(text)) },
        });
    }
}

fn list_who_is_here(
    ready: On<RoomReady>,
    rooms: Query<&Room>,
    others: Query<&Avatar, (With<InScope>, Without<LocallyOwned>)>,
    mut commands: Commands,
) {
    let Ok(room) = rooms.get(ready.room) else { return };
    let mut names: Vec<_> = others.iter().map(|avatar| avatar.name.as_str()).collect();
    names.sort_unstable();
    let company =
        if names.is_empty() { "alone".into() } else { format!("with {}", names.join(", ")) };
    let line = text::clean(&format!("You are in {}, {company}.", room.name()));
    commands.trigger(Heard { line, kind: HeardKind::Notice });
}

/// At the debug level, what this player is shown of the others.
fn log_gaits(
    others: Query<(&Avatar, &Gait, &Transform, Entity), (With<InScope>, Without<LocallyOwned>)>,
    mut last: Local<Vec<(Entity, Gait)>>,
) {
    for (avatar, &gait, transform, entity) in &others {
        if !last.contains(&(entity, gait)) {
            debug!("{}: {gait:?} at {:.1}", text::clean(&avatar.name), transform.translation.xz());
        }
    }
    *last = others.iter().map(|(_, &gait, _, entity)| (entity, gait)).collect();
}

/// Acts for the player. A system that takes it runs only while the player has an avatar.
#[derive(SystemParam)]
pub(crate) struct Voice<'w, 's> {
    commands: Commands<'w, 's>,
    rooms: Res<'w, RoomList>,
    avatar: Single<'w, 's, Entity, (With<Avatar>, With<LocallyOwned>, With<InScope>)>,
}

impl Voice<'_, '_> {
    /// A chat message, `/room NAME`, `/rooms`, `/ball` or `/door`.
    pub(crate) fn submit(&mut self, line: &str) {
        let mut avatar = self.commands.entity(*self.avatar);
        match line
            .trim()
            .strip_prefix("/room")
            .filter(|rest| rest.is_empty() || rest.starts_with(' '))
        {
            Some(room) => _ = avatar.send_command(ChangeRoom(room.into())),
            None if line.trim().is_empty() => {}
            None if line.trim() == "/ball" => self.use_ball(),
            None if line.trim() == "/door" => _ = avatar.send_command(UseDoor),
            None if line.trim() == "/rooms" => self
                .commands
                .trigger(Heard { line: self.rooms.to_string(), kind: HeardKind::Notice }),
            None => _ = avatar.send_command(Say(line.into())),
        }
    }

    pub(crate) fn use_ball(&mut self) {
        self.commands.entity(*self.avatar).send_command(UseBall);
    }

    pub(crate) fn wave(&mut self) {
        self.commands.entity(*self.avatar).send_command(Wave);
    }
}
