//! The game on netsync. Each player predicts its own runner, and interpolates the others.

use bevy::prelude::*;
use netsync::prelude::*;

use crate::{
    SEND_INTERVAL,
    rules::{self, Hand, Wish},
};

#[derive(Component, NetSync, Default)]
#[sync(input)]
struct Controls {
    #[sync(precision = 0.01)]
    stick: Vec2,
    #[sync(angle)]
    yaw: f32,
    #[sync(angle)]
    pitch: f32,
    #[sync]
    crouch: bool,
}

#[derive(Component, NetSync, Default)]
struct Velocity(#[sync(predict, private)] Vec3);

pub(super) fn plugin(app: &mut App) {
    app.sync_component::<Controls>()
        .sync_component::<Velocity>()
        .add_observer(spawn_runner)
        .add_systems(Update, steer.run_if(is_client))
        .add_systems(Simulate, run);
}

fn spawn_runner(joined: On<ClientJoined>, mut commands: Commands) {
    let sync = SyncTransform::default().with_interval(SEND_INTERVAL);
    commands.spawn((Controls::default(), Velocity::default(), sync, OwnedBy(joined.client)));
}

fn steer(hand: Res<Hand>, time: Res<Time<Real>>, mut controls: Single<&mut Controls>) {
    let Wish { stick, yaw, pitch, crouch } = hand.wish(&time);
    **controls = Controls { stick, yaw, pitch, crouch };
}

fn run(time: Res<Time>, mut runners: Query<(&Controls, &mut Transform, &mut Velocity)>) {
    for (&Controls { stick, yaw, pitch, crouch }, mut transform, mut velocity) in &mut runners {
        let wish = Wish { stick, yaw, pitch, crouch };
        rules::run(wish, time.delta_secs(), &mut transform.translation, &mut velocity.0);
        transform.rotation = Quat::from_rotation_y(yaw);
    }
}
