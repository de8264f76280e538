//! Prediction: a small game, and a file for each group of its faults.

mod by_all;
mod cheating;
mod frames;
mod inputs;
mod mistakes;
mod replays;
mod resuming;
mod rewinding;
mod showing;
mod spawns;
mod steps;

use bevy_time::prelude::*;

use crate::{drawing::*, support::*};

const SPEED: f32 = 6.0;

#[derive(Component, NetSync, Default)]
#[sync(input)]
pub struct Controls {
    #[sync(precision = 0.01)]
    pub walk: Vec2,
    #[sync(angle)]
    pub yaw: f32,
    #[sync(once)]
    pub punch: bool,
    #[sync(once)]
    pub fire: bool,
}

#[derive(Component, NetSync, Default)]
pub struct Boxer {
    #[sync(predict, hook = note_punch)]
    pub punches: u32,
    #[sync(predict)]
    pub push: Vec3,
    /// Only the server knows when to set it.
    #[sync]
    pub is_rooted: bool,
}

/// How many steps an entity has been through on this machine, replays apart.
#[derive(Component, Default)]
pub struct StepCount(u64);

fn note_punch(change: FieldChange<u32>, mut journal: ResMut<Journal>) {
    if let Some(old) = change.old {
        let cause = if change.is_correction() { ", corrected" } else { "" };
        journal.note(format!("{old} to {}{cause}", change.new));
    }
}

fn walk(
    time: Res<Time>,
    step: Res<Step>,
    mut boxers: Query<(&Controls, &mut Boxer, &mut Transform, Option<&mut StepCount>)>,
) {
    for (controls, mut boxer, mut transform, count) in &mut boxers {
        let walk = if boxer.is_rooted { Vec2::ZERO } else { controls.walk.clamp_length_max(1.0) };
        transform.translation += (walk.extend(0.0) * SPEED + boxer.push) * time.delta_secs();
        boxer.push = boxer.push.move_towards(Vec3::ZERO, 30.0 * time.delta_secs());
        boxer.punches += u32::from(controls.punch);
        if let Some(mut count) = count {
            count.0 += u64::from(!step.is_replay());
        }
    }
}

#[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
pub struct Walk;

pub fn boxing(app: &mut App) {
    drawn_game(app);
    app.sync_component::<Controls>()
        .sync_component::<Boxer>()
        .init_resource::<NetProfile>()
        .add_systems(Simulate, walk.in_set(Walk));
}

pub fn boxer() -> impl Bundle {
    (Controls::default(), Boxer::default(), SyncTransform::default())
}

/// `wan` without its loss.
pub fn clean() -> Link {
    Link::wan().with_loss(0.0)
}

/// A dedicated server and `N` players at 60 frames a second, each of whom predicts a boxer.
pub fn boxers<const N: usize>(
    game: impl Fn(&mut App) + 'static,
) -> (TestNet, [(TestClient, Entity); N]) {
    let (mut net, players) = serve::<N>(game);
    net.set_frame_time(FRAME_60);
    let players = players.map(|player| {
        net.set_link(player, clean());
        (player, net.spawn_for(player, boxer()))
    });
    net.run_for(secs(8));
    (net, players)
}

pub fn controls(net: &mut TestNet, (player, avatar): (TestClient, Entity)) -> Mut<'_, Controls> {
    net.edit_on(player, avatar)
}

pub fn place(net: &mut TestNet, avatar: Entity) -> Vec3 {
    net.server().get::<Transform>(avatar).unwrap().translation
}

/// The names of what the player has mispredicted since the last call.
pub fn missed(net: &mut TestNet, player: TestClient) -> Vec<String> {
    net.mispredictions(player).into_iter().map(|miss| miss.field).collect()
}

/// What the player's profile says once it has been renewed.
pub fn stats(net: &mut TestNet, player: TestClient) -> netsync::PredictionStats {
    net.run_for(millis(1100));
    net.client(player).resource::<NetProfile>().prediction.clone().unwrap()
}

/// Runs for some time, with another direction in every frame.
pub fn wander(net: &mut TestNet, who: (TestClient, Entity), time: Duration) {
    let end = net.server().resource::<Time<Real>>().elapsed() + time;
    while let now = net.server().resource::<Time<Real>>().elapsed()
        && now < end
    {
        controls(net, who).walk = Vec2::from_angle(now.as_secs_f32() * 4.0);
        net.step();
    }
}
