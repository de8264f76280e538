//! `SyncVelocity`: a velocity that travels beside a pose.

use bevy_time::prelude::*;

use crate::{drawing::*, support::*};

fn spinning(app: &mut App) {
    drawn_game(app);
    let spin = |time: Res<Time>, mut all: Query<(&SyncVelocity, &mut Transform)>| {
        for (velocity, mut transform) in &mut all {
            transform.rotate(Quat::from_scaled_axis(velocity.angular * time.delta_secs()));
        }
    };
    app.add_systems(Update, spin.run_if(is_server));
}

#[test]
fn a_wheel_that_turns_further_than_half_round_between_samples_is_shown_turning_forwards() {
    let (mut net, [_, guest, _]) = three_players(spinning);
    let wheel = net.spawn(SyncVelocity { angular: Vec3::Z * 45.0, ..SyncVelocity::default() });
    net.run_for(secs(3));
    for _ in 0..60 {
        net.step();
        let shown = net.seen::<SyncTransform>(guest, wheel).unwrap().angular_velocity();
        assert!((40.0..50.0).contains(&shown.z), "{shown}");
    }
}

#[test]
fn an_owners_velocity_reaches_everyone_and_is_cut_to_its_max_speed() {
    let (mut net, [host, owner, viewer]) = three_players(drawn_game);
    let sync = SyncTransform::from_owner().with_max_speed(5.0).with_free_axis(Dir3::Y);
    let avatar = net.spawn_for(owner, (sync, SyncVelocity::default()));
    net.settle();
    net.edit_on::<SyncVelocity>(owner, avatar).linear = vec3(80.0, -32.0, 0.0);
    net.run_for(secs(1));
    for player in [host, viewer] {
        let seen = net.seen::<SyncVelocity>(player, avatar).unwrap().linear;
        assert!(seen.abs_diff_eq(vec3(5.0, -32.0, 0.0), 0.01), "{seen}");
    }
}
