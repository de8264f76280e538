//! A game in which everything is made anew all the time: entities, rooms, names and references.

use std::{collections::VecDeque, time::Duration};

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use bevy_math::Vec3;
use bevy_transform::prelude::*;
use fastrand::Rng;
use netsync::{prelude::*, testing::*};
use serde::{Deserialize, Serialize};

pub const TIMEOUT: Duration = Duration::from_secs(3);
pub const GRACE_PERIOD: Duration = Duration::from_secs(6);

#[derive(Resource, Default, Debug)]
pub struct Tally {
    pub joins: u32,
    pub outages: u32,
    pub requests: u32,
}

#[derive(Resource, Default)]
struct Play {
    rng: Rng,
    is_paused: bool,
}

#[derive(Resource, NetSync, Default)]
struct Chat(#[sync(diff)] VecDeque<u64>);

#[derive(Component, NetSync, Default)]
struct Avatar {
    #[sync]
    last_shot: Option<Entity>,
    #[sync(private, diff)]
    loot: VecDeque<u32>,
}

#[derive(Component, NetSync)]
struct Bullet {
    #[sync]
    shooter: Entity,
    frames_left: u32,
}

#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(on = Avatar, reply = Entity)]
struct Shoot;

#[derive(ServerCommand, Serialize, Deserialize)]
struct Enter(String);

#[derive(ServerCommand, Serialize, Deserialize)]
pub struct Misbehave;

#[derive(ClientRpc, Serialize, Deserialize)]
#[sync(on = Avatar, timed)]
struct Flash;

pub fn plugin(app: &mut App) {
    let plugin = NetSyncPlugin::default()
        .with_timeout(TIMEOUT)
        .with_grace_period(GRACE_PERIOD)
        .with_interest_grid(InterestGrid::xz(20.0));
    app.add_plugins(plugin)
        .insert_resource(Play { rng: Rng::with_seed(2), is_paused: false })
        .init_resource::<Tally>()
        .init_resource::<Chat>()
        .sync_resource::<Chat>()
        .sync_component::<Avatar>()
        .sync_component::<Bullet>()
        .add_server_command(shoot)
        .add_server_command(|enter: FromClient<Enter>, mut commands: Commands| {
            commands.entity(enter.sender()).move_to_room(&enter.0);
        })
        .add_server_command(|bad: FromClient<Misbehave>, mut commands: Commands| {
            commands.kick(bad.sender(), "out")
        })
        .add_client_rpc(|_: FromServer<Flash>| {})
        .add_observer(spawn_avatar)
        .add_observer(|_: On<Add, Away>, mut tally: ResMut<Tally>| tally.outages += 1)
        .add_systems(Update, (fly.run_if(is_server), act));
}

pub fn set_paused(net: &mut TestNet, player: TestClient, is_paused: bool) {
    net.client(player).resource_mut::<Play>().is_paused = is_paused;
}

fn spawn_avatar(on: On<ClientJoined>, mut tally: ResMut<Tally>, mut commands: Commands) {
    tally.joins += 1;
    commands.entity(on.client).move_to_room("hall");
    let avatar =
        (Avatar::default(), OwnedBy(on.client), SyncTransform::from_owner(), Viewpoint::new(30.0));
    commands.spawn(avatar).move_to_room("hall").with_child((Networked, Transform::IDENTITY));
}

fn act(
    mine: Single<(Entity, &mut Transform), With<LocallyOwned>>,
    mut play: ResMut<Play>,
    mut commands: Commands,
) {
    let (avatar, mut transform) = mine.into_inner();
    if play.is_paused {
        return;
    }
    let rng = &mut play.rng;
    transform.translation.x = (transform.translation.x + rng.f32()) % 100.0;
    match rng.u16(..600) {
        0..20 => _ = commands.entity(avatar).send_command(Shoot),
        20 => commands.send_command(Enter(rng.u64(..).to_string())),
        21..24 => commands.send_command(Enter("hall".into())),
        _ => {}
    }
}

fn shoot(
    request: FromClient<Shoot>,
    mut avatars: Query<(&mut Avatar, &Transform, &InRoom)>,
    (mut tally, mut chat): (ResMut<Tally>, ResMut<Chat>),
    mut commands: Commands,
) -> Result {
    let (mut avatar, &place, &room) = avatars.get_mut(request.target())?;
    let bullet = Bullet { shooter: request.target(), frames_left: 40 };
    let bullet = commands.spawn((bullet, place, room, SyncTransform::default())).id();
    tally.requests += 1;
    avatar.last_shot = Some(bullet);
    avatar.loot.push_front(tally.requests);
    avatar.loot.truncate(8);
    chat.0.push_front(request.sender_id().get());
    chat.0.truncate(8);
    commands.entity(request.target()).send_rpc(To::All, Flash);
    request.reply(bullet);
    Ok(())
}

fn fly(
    mut bullets: Query<(Entity, &mut Bullet, &mut Transform)>,
    mut avatars: Query<&mut Avatar>,
    mut commands: Commands,
) {
    for (entity, mut bullet, mut transform) in &mut bullets {
        transform.translation += Vec3::Z;
        bullet.frames_left -= 1;
        if bullet.frames_left == 0 {
            commands.entity(entity).despawn();
            avatars
                .get_mut(bullet.shooter)
                .into_iter()
                .for_each(|mut avatar| avatar.last_shot = None);
        }
    }
}
