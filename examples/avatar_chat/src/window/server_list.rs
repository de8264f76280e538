//! The join screen's list: the servers on the local network, and the one that was last joined.

use bevy::prelude::*;
use example_support::finding::summary;
use netsync::prelude::*;

use super::{MUTED, join_screen::Chosen, label};
use crate::{
    launch::Launch,
    protocol::{Details, GAME},
    text,
};

/// More would not fit the window.
const MAX_ROWS: usize = 7;

/// The node that holds the rows.
#[derive(Component)]
pub(super) struct ServerList;

/// A row, with the entity of its server.
#[derive(Component)]
struct Row(Entity);

pub(super) fn plugin(app: &mut App) {
    app.add_systems(
        Update,
        (search_while_offline.run_if(resource_changed::<ConnectionState>), show).chain(),
    );
}

fn search_while_offline(
    state: Res<ConnectionState>,
    launch: Res<Launch>,
    favourites: Query<Entity, With<ServerQuery>>,
    mut commands: Commands,
) {
    for favourite in &favourites {
        commands.entity(favourite).despawn();
    }
    if *state == ConnectionState::Offline {
        commands.insert_resource(LanSearch::new(GAME));
        commands.spawn(ServerQuery::new(launch.flags.join_address()));
    } else {
        commands.remove_resource::<LanSearch>();
    }
}

fn describe(server: &ServerInfo) -> String {
    let room = server.details::<Details>().and_then(|details| details.busiest_room);
    let room = room.map(|room| format!(", most in {room:.32}")).unwrap_or_default();
    let title = text::clean(&format!("{:.32} at {}", server.name, server.address));
    format!("{title}\n{}", text::clean(&(summary(server) + &room)))
}

fn show(
    list: Single<Entity, With<ServerList>>,
    servers: Query<(Entity, &ServerInfo)>,
    mut rows: Query<(Entity, &Row, &mut Text)>,
    mut commands: Commands,
) {
    let mut shown = Vec::new();
    for (row, &Row(entity), mut text) in &mut rows {
        if let Ok((_, server)) = servers.get(entity) {
            text.set_if_neq(Text(describe(server)));
            shown.push(server.address);
        } else {
            commands.entity(row).despawn();
        }
    }
    for (entity, server) in &servers {
        if shown.len() < MAX_ROWS && !shown.contains(&server.address) {
            debug!("the list has the server at {}", server.address);
            shown.push(server.address);
            let color = if server.is_compatible { Color::WHITE } else { MUTED };
            let shape =
                Node { padding: px(7).all(), border_radius: BorderRadius::all(px(6)), ..default() };
            let look = (
                label(describe(server), 14.0, color),
                BackgroundColor(Color::srgb(0.17, 0.24, 0.38)),
            );
            let address = server.address;
            commands.spawn((Row(entity), Button, shape, look, ChildOf(*list))).observe(
                move |_: On<Pointer<Click>>, mut commands: Commands| {
                    commands.trigger(Chosen(address))
                },
            );
        }
    }
}
