//! A shooter: a stick, two angles and buttons, a predicted run, and shots that are judged by a rewind.

use bevy::prelude::*;
use netsync::prelude::*;

pub(crate) const SPEED: f32 = 6.0;
pub(crate) const RADIUS: f32 = 0.4;

#[derive(Component, NetSync, Default)]
#[sync(input)]
pub(crate) struct Controls {
    #[sync(precision = 0.01)]
    pub(crate) stick: Vec2,
    #[sync(angle)]
    pub(crate) yaw: f32,
    #[sync(angle)]
    pub(crate) pitch: f32,
    #[sync]
    pub(crate) crouch: bool,
    #[sync(once)]
    pub(crate) jump: bool,
    /// The spot on the ground that a shot is aimed at.
    #[sync(once)]
    pub(crate) shot: Option<Vec2>,
}

#[derive(Component, NetSync, Default)]
pub(crate) struct Runner {
    #[sync(predict, private)]
    velocity: Vec3,
    #[sync(predict)]
    pub(crate) jumps: u32,
}

/// Whether each shot has hit, as this machine judges it.
#[derive(Resource, Default)]
pub(crate) struct Hits {
    pub(crate) rewound: Vec<bool>,
    pub(crate) at_present: Vec<bool>,
}

pub(crate) fn avatar() -> impl Bundle {
    (Controls::default(), Runner::default(), SyncTransform::default())
}

pub(crate) fn plugin(app: &mut App) {
    app.sync_component::<Controls>()
        .sync_component::<Runner>()
        .init_resource::<Hits>()
        .add_systems(Simulate, (run, shoot).chain());
}

fn run(time: Res<Time>, mut runners: Query<(&Controls, &mut Runner, &mut Transform)>) {
    for (controls, mut runner, mut transform) in &mut runners {
        transform.rotation = Quat::from_rotation_y(controls.yaw);
        let stick = controls.stick.clamp_length_max(if controls.crouch { 0.5 } else { 1.0 });
        let wanted = transform.rotation * vec3(stick.x, 0.0, stick.y) * SPEED;
        runner.velocity = runner.velocity.move_towards(wanted, 40.0 * time.delta_secs());
        runner.jumps += u32::from(controls.jump);
        transform.translation += runner.velocity * time.delta_secs();
    }
}

fn shoot(
    shooters: Query<(Entity, &Controls)>,
    targets: Query<&Transform>,
    rewind: Rewind<Transform>,
    step: Res<Step>,
    mut hits: ResMut<Hits>,
) {
    for (shooter, controls) in shooters.iter().filter(|_| !step.is_replay()) {
        let Some(aim) = controls.shot else { continue };
        let is_hit = |target: &Transform| target.translation.xz().distance(aim) <= RADIUS;
        for (target, seen) in rewind.seen_by(shooter) {
            hits.rewound.push(is_hit(&seen));
            hits.at_present.push(targets.get(target).is_ok_and(is_hit));
        }
    }
}

/// Has a hand that never rests give the player's input: the stick circles, and the view swings at up to
/// 3 radians a second.
pub(crate) fn restless_hand(
    time: Res<Time<Real>>,
    mut all: Query<&mut Controls, With<LocallyOwned>>,
) {
    let now = time.elapsed_secs();
    for mut controls in &mut all {
        controls.stick = Vec2::from_angle(now * 2.3);
        controls.yaw = 2.0 * (now * 1.5).sin();
        controls.pitch = 0.5 * (now * 2.1).sin();
        controls.crouch = now % 3.0 < 1.0;
    }
}
