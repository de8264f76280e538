//! The whole game: a counter for each player, and a command that counts up.

use bevy::prelude::*;
use netsync::prelude::*;
use serde::{Deserialize, Serialize};

use crate::view::show_count;

#[derive(Component, NetSync, Default)]
pub(crate) struct Counter {
    #[sync(hook = show_count)]
    pub(crate) count: u32,
}

/// Only a counter's owner can send this about it.
#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(on = Counter)]
pub(crate) struct CountUp;

pub(crate) fn plugin(app: &mut App) {
    app.add_plugins(NetSyncPlugin::default().with_version("counter 1"))
        .sync_component::<Counter>()
        .add_server_command(count_up)
        .add_observer(spawn_player);
}

fn spawn_player(joined: On<ClientJoined>, mut commands: Commands) {
    commands.spawn((Counter::default(), OwnedBy(joined.client)));
}

fn count_up(command: FromClient<CountUp>, mut counters: Query<&mut Counter>) -> Result {
    let mut counter = counters.get_mut(command.target())?;
    counter.count = counter.count.saturating_add(1);
    Ok(())
}
