#![allow(dead_code, unused_imports)]
use bevy_ecs::prelude::*;
use netsync::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Component, NetSync)]
struct Misspelt {
    #[sync(hok = show)] // wrong
    count: u32,
}

#[derive(Component, NetSync)]
struct Unknown(#[sync(frequency = 2)] u32); // wrong

#[derive(Component, NetSync)]
#[sync(hook = show)] // wrong
struct Misplaced(#[sync] u32);

#[derive(Component, NetSync)]
struct Twice(#[sync(interval = 1, interval = 2)] u32); // wrong

#[derive(Component, NetSync)]
struct NoValue(#[sync(hook)] u32); // wrong

#[derive(Component, NetSync)]
struct Negative(#[sync(interval = -1)] u32); // wrong

#[derive(Component, NetSync)]
struct Unit(#[sync(interval = 100ms)] u32); // wrong

#[derive(Component, NetSync)]
struct NotTheOwners(#[sync(unseen_entities)] Entity); // wrong

#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(any_client)] // wrong
struct NoTarget;

#[derive(ClientRpc, Serialize, Deserialize)]
#[sync(unreliable = true)] // wrong
struct FlagWithValue;

// Using the types adds no error.
fn uses(app: &mut bevy_app::App, mut commands: Commands) {
    app.sync_component::<Misspelt>().declare_server_command::<NoTarget>();
    commands.send_command(NoTarget);
}

fn main() {}
