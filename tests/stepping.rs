//! Motion in `FixedUpdate`.

use bevy_time::prelude::*;

use crate::{drawing::*, support::*};

fn stepped_at(hertz: f64) -> impl Fn(&mut App) {
    move |app| {
        drawn_game(app);
        app.insert_resource(Time::<Fixed>::from_hz(hertz));
    }
}

const RATES_AND_INTERVALS: [(f64, u64); 7] =
    [(60.0, 33), (64.0, 33), (64.0, 100), (50.0, 33), (20.0, 33), (10.0, 100), (128.0, 50)];

#[test]
fn everyone_draws_the_servers_steps_at_an_even_speed() {
    for (hertz, interval) in RATES_AND_INTERVALS {
        let (mut net, players) = three_players(stepped_at(hertz));
        let entity =
            net.spawn((fine(SyncTransform::default()).with_interval(millis(interval)), steps(6.0)));
        net.run_for(secs(8));
        assert_speeds(&drawn_velocities(&mut net, players, entity, 240), 5.7..=6.3);
    }
}

#[test]
fn everyone_draws_an_owners_steps_at_an_even_speed() {
    for (hertz, interval) in RATES_AND_INTERVALS {
        let (mut net, players @ [_, owner, _]) = three_players(stepped_at(hertz));
        let avatar =
            net.spawn_for(owner, fine(SyncTransform::from_owner()).with_interval(millis(interval)));
        net.run_for(secs(1));
        insert_on(&mut net, owner, avatar, steps(6.0));
        net.run_for(secs(8));
        assert_speeds(&drawn_velocities(&mut net, players, avatar, 240), 5.7..=6.3);
    }
}

#[test]
fn turning_in_every_frame_spoils_neither_the_steps_nor_the_turn() {
    let turn = |time: Res<Time>, mut all: Query<&mut Transform, With<Steps>>| {
        for mut transform in &mut all {
            transform.rotate_y(time.delta_secs());
        }
    };
    let (mut net, players @ [host, ..]) = three_players(move |app| {
        stepped_at(20.0)(app);
        app.add_systems(Update, turn);
    });
    let entity = net.spawn((fine(SyncTransform::default()), steps(6.0)));
    net.run_for(secs(8));
    assert_speeds(&drawn_velocities(&mut net, players, entity, 120), 5.7..=6.3);
    let simulated = net.edit::<Transform>(entity).rotation.normalize();
    let shown = net.seen::<GlobalTransform>(host, entity).unwrap().rotation();
    assert!(shown.angle_between(simulated) < 0.01, "{shown} and {simulated}");
}

#[test]
fn a_step_that_moves_nothing_leaves_motion_in_frames_alone() {
    let (mut net, players) = three_players(stepped_at(20.0));
    let entity = net.spawn((fine(SyncTransform::default()), steps(0.0), walks(6.0)));
    net.run_for(secs(8));
    assert_speeds(&drawn_velocities(&mut net, players, entity, 120), 5.7..=6.3);
}

#[test]
fn a_hosts_game_has_exactly_what_its_steps_wrote() {
    let (mut net, _) = three_players(stepped_at(16.0));
    let entity = net.spawn((SyncTransform::default(), steps(8.0)));
    for _ in 0..120 {
        net.step();
        assert_eq!(net.edit::<Transform>(entity).translation.x % 0.5, 0.0);
    }
    net.server().entity_mut(entity).remove::<Steps>();
    net.settle();
    net.assert_in_sync();
}

#[test]
fn a_teleport_between_two_steps_is_not_blended() {
    let (mut net, players) = three_players(stepped_at(10.0));
    let entity = net.spawn((SyncTransform::default(), steps(1.0)));
    net.run_for(secs(1));
    let jump = move |mut commands: Commands, mut is_done: Local<bool>| {
        if !std::mem::replace(&mut *is_done, true) {
            commands.entity(entity).teleport(Transform::from_xyz(100.0, 0.0, 0.0));
        }
    };
    net.server().resource_mut::<Schedules>().add_systems(FixedUpdate, jump);
    for _ in 0..60 {
        net.step();
        for player in players {
            let x = drawn(&mut net, player, entity).x;
            assert!(!(2.0..100.0).contains(&x), "{x}");
        }
    }
    assert!(players.iter().all(|&player| drawn(&mut net, player, entity).x > 100.0));
}

#[derive(Component, NetSync, Default)]
struct Dial(#[sync(interpolate)] f32);

#[derive(ClientRpc, Serialize, Deserialize)]
#[sync(on = Dial, timed)]
struct Click(f32);

#[test]
fn a_field_of_ones_own_is_even_too_and_a_steps_rpc_plays_at_its_value() {
    let turn = |time: Res<Time>, mut dials: Query<(Entity, &mut Dial)>, mut commands: Commands| {
        for (entity, mut dial) in &mut dials {
            dial.0 += time.delta_secs();
            commands.entity(entity).send_rpc(To::All, Click(dial.0));
        }
    };
    let click = |click: FromServer<Click>, dial: Single<&Dial>, mut journal: ResMut<Journal>| {
        journal.note(((dial.0 - click.0) * 1000.0).round());
    };
    let (mut net, [_, guest, _]) = three_players(move |app| {
        stepped_at(7.0)(app);
        app.sync_component::<Dial>()
            .add_client_rpc(click)
            .add_systems(FixedUpdate, turn.run_if(is_server));
    });
    let dial = net.spawn(Dial::default());
    net.run_for(secs(8));
    net.journal(guest);
    for _ in 0..120 {
        let before = net.seen::<Dial>(guest, dial).unwrap().0;
        net.step();
        let speed = (net.seen::<Dial>(guest, dial).unwrap().0 - before) * 60.0;
        assert!((0.95..1.05).contains(&speed), "{speed}");
    }
    // The handler runs in the frame after the one that has shown the value.
    let late_by = net.journal(guest);
    let is_on_time = |millis: &String| (-1.0..18.0).contains(&millis.parse::<f32>().unwrap());
    assert!(late_by.len() >= 13 && late_by.iter().all(is_on_time), "{late_by:?}");
}

#[test]
fn a_turn_after_the_blend_costs_the_walk_nothing() {
    let turn = |mut all: Query<&mut Transform, With<Steps>>| {
        for mut transform in &mut all {
            transform.rotate_y(0.002);
        }
    };
    let (mut net, _) = three_players(move |app| {
        stepped_at(20.0)(app);
        app.add_systems(PostUpdate, turn.after(NetSyncSystems::Interpolate));
    });
    let entity = net.spawn((SyncTransform::default(), steps(6.0)));
    net.run_for(secs(5));
    let transform = *net.edit::<Transform>(entity);
    assert!((transform.translation.x - 30.0).abs() < 0.31, "{transform:?}");
    assert!((transform.rotation.angle_between(Quat::IDENTITY) - 0.6).abs() < 0.01, "{transform:?}");
}

#[test]
fn a_hosts_game_finds_no_blend_in_a_global_transform() {
    let note = |walker: Single<&Transform, With<Steps>>,
                hat: Single<&GlobalTransform, With<ChildOf>>,
                mut journal: ResMut<Journal>| {
        journal.note(walker.translation.x - hat.translation().x);
    };
    let (mut net, [host, ..]) = three_players(move |app| {
        stepped_at(20.0)(app);
        app.add_systems(FixedFirst, note);
    });
    net.spawn((SyncTransform::default(), steps(6.0), children![Transform::IDENTITY]));
    net.run_for(secs(1));
    let journal = net.journal(host);
    assert!(journal.len() > 15 && journal.iter().all(|lag| lag == "0"), "{journal:?}");
}

#[test]
fn a_hosts_handler_finds_no_blend_either() {
    #[derive(ServerCommand, Serialize, Deserialize)]
    struct Look;
    let note = |_: FromClient<Look>,
                walker: Single<(&Transform, &GlobalTransform)>,
                mut journal: ResMut<Journal>| {
        journal.note(walker.0.translation.x - walker.1.translation().x);
    };
    let (mut net, [host, guest, _]) = three_players(move |app| {
        stepped_at(20.0)(app);
        app.add_server_command(note);
    });
    net.spawn((SyncTransform::default(), steps(6.0)));
    net.run_for(secs(1));
    net.client(guest).commands().send_command(Look);
    net.run_for(secs(1));
    assert_eq!(net.journal(host), ["0"]);
}
