#![allow(dead_code, unused_imports)]
use bevy_ecs::prelude::*;
use netsync::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Component)]
struct Gun;

struct Plain;

#[derive(ServerCommand)]
struct NotSerializable; // wrong

#[derive(ClientRpc, Serialize, Deserialize)]
#[sync(on = Plain)] // wrong
struct OnNoComponent;

#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(on = Gun)]
struct Fire;

#[derive(ClientRpc, Serialize, Deserialize)]
struct Notice;

fn send(mut commands: Commands, gun: Entity) {
    commands.send_command(Fire); // wrong
    commands.entity(gun).send_rpc(To::All, Notice); // wrong
}

fn handle(notice: FromServer<Notice>) {
    notice.target(); // wrong
}

fn main() {}
