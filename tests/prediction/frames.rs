//! The clocks: stalls, pauses, and the time within a step.

use std::collections::BTreeMap;

use super::*;

fn step_of(net: &mut TestNet, machine: TestClient) -> u64 {
    net.client(machine).resource::<Step>().number()
}

#[test]
fn a_client_recovers_from_a_stall_of_either_side() {
    #[derive(Resource, Default)]
    struct Runs(u32);
    for is_server in [false, true] {
        let (mut net, [who @ (player, _)]) = boxers(|app| {
            boxing(app);
            app.init_resource::<Runs>().add_systems(Simulate, |mut runs: ResMut<Runs>| runs.0 += 1);
        });
        let stalled = if is_server { net.host_player() } else { player };
        controls(&mut net, who).walk = Vec2::X;
        net.set_frozen(stalled, true);
        net.run_for(secs(5));
        net.set_frozen(stalled, false);
        for _ in 0..60 {
            net.client(player).insert_resource(Runs(0));
            wander(&mut net, who, FRAME_60);
            assert!(net.client(player).resource::<Runs>().0 <= 60);
        }
        missed(&mut net, player);
        wander(&mut net, who, secs(8));
        assert_eq!(missed(&mut net, player), [""; 0]);
        assert!(stats(&mut net, player).lead < millis(120));
    }
}

#[test]
fn a_step_has_the_same_time_in_every_run_and_on_every_machine() {
    #[derive(Resource, Default)]
    struct Times(BTreeMap<u64, [Duration; 3]>);
    let note =
        |step: Res<Step>, time: Res<Time>, clock: Res<NetClock>, mut times: ResMut<Times>| {
            let present = [time.delta(), time.elapsed(), clock.game_time()];
            assert_eq!(*times.0.entry(step.number()).or_insert(present), present);
        };
    let (mut net, [(player, _)]) = boxers(move |app| {
        boxing(app);
        app.init_resource::<Times>().add_systems(Simulate, note);
    });
    net.set_frame_time(secs(1) / 144);
    net.force_replays(player, true);
    net.run_for(secs(2));
    let server = net.host_player();
    let step = step_of(&mut net, server);
    let [on_server, on_client] =
        [server, player].map(|machine| net.client(machine).resource::<Times>().0[&step]);
    assert_eq!(on_server, on_client);
    assert_eq!(on_server[0], FRAME_60);
    assert_eq!(net.client(player).resource::<Time>().delta(), secs(1) / 144);
}

#[test]
fn steps_follow_the_servers_pause_and_speed() {
    let (mut net, [who @ (player, avatar)]) = boxers(boxing);
    net.server().resource_mut::<Time<Virtual>>().pause();
    net.run_for(secs(1));
    let paused_at = step_of(&mut net, player);
    controls(&mut net, who).punch = true;
    net.server().commands().entity(avatar).teleport(Transform::from_xyz(9.0, 0.0, 0.0));
    net.run_for(secs(2));
    assert_eq!((step_of(&mut net, player), drawn(&mut net, player, avatar).x), (paused_at, 9.0));
    assert_eq!(missed(&mut net, player), ["SyncTransform.transform", "teleport"]);

    let mut time = net.server().resource_mut::<Time<Virtual>>();
    time.unpause();
    time.set_relative_speed(0.5);
    net.run_for(secs(2));
    let before = step_of(&mut net, player);
    wander(&mut net, who, secs(4));
    assert!((118..=122).contains(&(step_of(&mut net, player) - before)));
    assert_eq!((missed(&mut net, player), net.edit::<Boxer>(avatar).punches), (vec![], 0));
    let time = net.client(player).resource::<Time<Virtual>>();
    assert!(!time.is_paused() && time.relative_speed() == 1.0);
}

#[test]
fn a_clients_own_pause_changes_nothing() {
    let (mut net, [who @ (player, avatar)]) = boxers(boxing);
    net.client(player).resource_mut::<Time<Virtual>>().pause();
    controls(&mut net, who).walk = Vec2::X;
    net.run_for(secs(2));
    assert!(place(&mut net, avatar).x > 1.8 * SPEED);
    assert_eq!(missed(&mut net, player), [""; 0]);
}

#[test]
fn a_rider_of_a_tween_is_predicted_rightly() {
    #[derive(Component, NetSync, Default)]
    #[require(Transform)]
    struct Lift(#[sync] Tween<f32>);
    fn place_lifts(mut lifts: Query<(&Lift, &mut Transform)>, clock: Res<NetClock>) {
        for (lift, mut transform) in &mut lifts {
            transform.translation.y = lift.0.value(&clock);
        }
    }
    let check_ground = |boxers: Query<(Entity, &Transform), With<Controls>>,
                        lift: Single<(Entity, &Transform), With<Lift>>,
                        mut commands: Commands| {
        for (boxer, feet) in &boxers {
            if (feet.translation.y - lift.1.translation.y).abs() < 0.1 && feet.translation.x < 4.0 {
                commands.entity(boxer).insert(StandsOn::new(lift.0));
            } else {
                commands.entity(boxer).remove::<StandsOn>();
            }
        }
    };
    let (mut net, [who @ (player, avatar), (watcher, _)]) = boxers(move |app| {
        boxing(app);
        let for_the_eye =
            place_lifts.after(NetSyncSystems::Simulate).before(NetSyncSystems::Publish);
        app.sync_component::<Lift>().add_systems(PostUpdate, for_the_eye);
        app.add_systems(Simulate, (place_lifts, check_ground).chain().before(Walk));
    });
    let lift = net.spawn((Lift::default(), Rideable::new(10.0)));
    net.run_for(secs(1));
    let clock = net.server().resource::<NetClock>().clone();
    net.edit::<Lift>(lift).0.move_to(400.0, secs(100), &clock);
    net.run_for(secs(1));
    missed(&mut net, player);
    net.force_replays(player, true);
    controls(&mut net, who).walk = Vec2::X * 0.2;
    for _ in 0..120 {
        net.step();
        for viewer in [player, watcher] {
            assert!(
                (drawn(&mut net, viewer, avatar).y - drawn(&mut net, viewer, lift).y).abs() < 0.08
            );
        }
    }
    net.run_for(secs(3));
    assert!(net.seen::<StandsOn>(player, avatar).is_none() && place(&mut net, avatar).y > 15.0);
    assert_eq!(missed(&mut net, player), [""; 0]);
}
