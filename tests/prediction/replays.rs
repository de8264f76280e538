//! Confirmations, replays and their hooks.

use super::*;

#[derive(ClientRpc, Serialize, Deserialize)]
struct Cheer;

#[derive(Component, NetSync, Default)]
#[sync(input)]
struct Throttle(#[sync] i8);

#[derive(Component, NetSync, Default)]
struct Odometer(#[sync(predict)] i32);

#[test]
fn nothing_is_replayed_whatever_is_lost_on_the_way_down() {
    let (mut net, [who @ (player, avatar)]) = boxers(boxing);
    let before = stats(&mut net, player).replays;
    net.set_links(player, clean(), clean().with_loss(0.3).with_jitter(millis(40)));
    wander(&mut net, who, secs(20));
    assert_eq!(stats(&mut net, player).replays, before);

    controls(&mut net, who).walk = Vec2::X;
    net.edit::<Boxer>(avatar).is_rooted = true;
    net.settle();
    assert_eq!(place(&mut net, avatar), net.seen::<Transform>(player, avatar).unwrap().translation);
}

#[test]
fn nothing_is_mispredicted_at_any_frame_rate_with_jitter_and_drift() {
    for (server, client, drift) in
        [(30, 240, 0.001), (240, 30, -0.001), (60, 144, 0.001), (30, 30, -0.001)]
    {
        let (mut net, [who @ (player, _)]) = boxers(boxing);
        net.set_frame_time(secs(1) / 480);
        net.set_frame_time_of(net.host_player(), secs(1) / server);
        net.set_frame_time_of(player, secs(1) / client);
        net.set_clock_drift(player, drift);
        net.set_link(player, clean().with_jitter(millis(20)));
        wander(&mut net, who, secs(2));
        missed(&mut net, player);
        wander(&mut net, who, secs(20));
        assert_eq!(missed(&mut net, player), [""; 0], "at {server} and {client}");
    }
}

#[test]
fn two_owned_entities_do_not_disturb_each_other() {
    let drive = |mut cars: Query<(&Throttle, &mut Odometer)>| {
        for (throttle, mut odometer) in &mut cars {
            odometer.0 += i32::from(throttle.0);
        }
    };
    let (mut net, [who @ (player, avatar)]) = boxers(move |app| {
        boxing(app);
        app.sync_component::<Throttle>().sync_component::<Odometer>().add_systems(Simulate, drive);
    });
    let car = net.spawn_for(player, (Throttle::default(), Odometer::default()));
    net.run_for(secs(1));
    let mut expected = 0;
    for frame in 0..240 {
        if frame == 120 {
            assert_eq!(missed(&mut net, player), [""; 0]);
            net.edit::<Boxer>(avatar).push = Vec3::Y * 10.0;
        }
        controls(&mut net, who).walk = Vec2::from_angle(frame as f32);
        net.edit_on::<Throttle>(player, car).0 = (frame % 5) as i8;
        let before = net.client(player).resource::<Step>().number();
        net.step();
        expected += frame % 5 * (net.client(player).resource::<Step>().number() - before) as i32;
        assert_eq!(net.seen::<Odometer>(player, car).unwrap().0, expected);
    }
    assert_eq!(missed(&mut net, player), ["Boxer.push", "SyncTransform.transform"]);
}

#[test]
fn rounding_causes_no_replay_and_an_edit_exactly_one() {
    #[derive(Component, NetSync, Default)]
    struct Fuse(#[sync(predict, precision = 0.1, interval = 1)] f32);
    let burn = |mut fuses: Query<&mut Fuse, With<Predicted>>| {
        for mut fuse in &mut fuses {
            fuse.0 += 0.003;
        }
    };
    let (mut net, [(player, avatar)]) = boxers(move |app| {
        boxing(app);
        app.sync_component::<Fuse>().add_systems(Simulate, burn);
    });
    net.server().entity_mut(avatar).insert(Fuse(0.0));
    let before = stats(&mut net, player).replays;
    missed(&mut net, player);
    net.run_for(secs(60));
    net.edit::<Fuse>(avatar).0 += 0.04;
    assert_eq!(stats(&mut net, player).replays, before);
    net.edit::<Fuse>(avatar).0 += 1.0;
    assert_eq!(stats(&mut net, player).replays, before + 1);
    let [miss] = &net.mispredictions(player)[..] else { panic!() };
    assert!(
        miss.field == "Fuse.0" && miss.steps_replayed <= 13 && !miss.had_late_input,
        "{miss:?}"
    );
    let profile = net.client(player).resource::<NetProfile>().to_string();
    assert!(
        profile.lines().any(|line| line.split_whitespace().eq(["Fuse.0", "1", "0"])),
        "{profile}"
    );
}

#[test]
fn a_standing_nan_is_not_replayed_for_ever() {
    #[derive(Component, NetSync)]
    struct Unset(#[sync(predict)] f32);
    let (mut net, [(player, avatar)]) = boxers(|app| {
        boxing(app);
        app.sync_component::<Unset>();
    });
    net.server().entity_mut(avatar).insert(Unset(f32::NAN));
    let before = stats(&mut net, player).replays;
    assert_eq!(stats(&mut net, player).replays, before);
}

#[test]
fn a_push_counts_once_while_its_victims_inputs_are_late() {
    let (mut net, [who @ (victim, avatar), (watcher, _)]) = boxers(boxing);
    controls(&mut net, who).walk = Vec2::X;
    net.run_for(secs(1));
    net.set_links(victim, clean().with_delay(millis(267)), clean());
    net.run_for(millis(100));
    net.edit::<Boxer>(avatar).push = Vec3::Y * 12.0;
    net.run_for(secs(1));
    controls(&mut net, who).walk = Vec2::ZERO;
    net.settle();
    for player in [victim, watcher] {
        assert!((drawn(&mut net, player, avatar).y - 2.5).abs() < 0.02);
    }
    net.assert_in_sync();
}

#[test]
fn a_replay_runs_no_hook_no_rpc_and_no_other_schedule() {
    let cheer = |boxers: Query<&Controls>, mut commands: Commands| {
        for _ in boxers.iter().filter(|controls| controls.punch) {
            commands.send_rpc(To::All, Cheer);
        }
    };
    let count_fixed = |mut counts: Query<&mut StepCount, Without<Boxer>>| {
        for mut count in &mut counts {
            count.0 += 1;
        }
    };
    let (mut net, [who @ (player, _), (watcher, _)]) = boxers(move |app| {
        boxing(app);
        app.add_systems(Simulate, cheer).add_systems(FixedUpdate, count_fixed);
        app.add_client_rpc(|_: FromServer<Cheer>, mut journal: ResMut<Journal>| {
            journal.note("cheer")
        });
    });
    net.force_replays(player, true);
    let counter = net.client(player).spawn(StepCount::default()).id();
    controls(&mut net, who).punch = true;
    net.run_for(secs(1));
    assert!((63..=65).contains(&net.client(player).get::<StepCount>(counter).unwrap().0));
    assert_eq!([net.journal(player), net.journal(watcher)], [["0 to 1", "cheer"]; 2]);
    assert!(stats(&mut net, player).replays > 25);
    assert_eq!(missed(&mut net, player), [""; 0]);
    assert_nothing_logged();
}

#[test]
fn a_change_that_first_happens_in_a_replay_reaches_its_hook_as_a_correction() {
    let (mut net, [(player, avatar), (watcher, _)]) = boxers(boxing);
    net.edit::<Boxer>(avatar).punches = 5;
    net.settle();
    assert_eq!([net.journal(player), net.journal(watcher)], [["0 to 5, corrected"], ["0 to 5"]]);
}

#[test]
fn forced_replays_find_state_that_is_not_rolled_back() {
    #[derive(Component, Clone, Default)]
    struct Charge(i32);
    #[derive(Resource, Clone, Default)]
    struct Bonus(i32);
    let charge = |mut all: Query<(&mut Charge, &mut Odometer), With<Predicted>>,
                  mut bonus: ResMut<Bonus>| {
        for (mut charge, mut odometer) in &mut all {
            (charge.0, bonus.0) = (charge.0 + 1, bonus.0 + 1);
            odometer.0 = charge.0 + bonus.0;
        }
    };
    for rolled_back in 0..3 {
        let (mut net, [who @ (player, avatar)]) = boxers(move |app| {
            boxing(app);
            let when_punching =
                |controls: Query<&Controls>| controls.iter().any(|controls| controls.punch);
            app.sync_component::<Odometer>().init_resource::<Bonus>();
            app.register_required_components::<Odometer, Charge>();
            app.add_systems(Simulate, charge.run_if(when_punching));
            if rolled_back != 1 {
                app.roll_back::<Charge>();
            }
            if rolled_back != 2 {
                app.roll_back::<Bonus>();
            }
        });
        net.server().entity_mut(avatar).insert(Odometer(0));
        net.settle();
        missed(&mut net, player);
        net.force_replays(player, true);
        controls(&mut net, who).punch = true;
        net.run_for(millis(100));
        assert!(net.seen::<Odometer>(player, avatar).unwrap().0 >= 2);
        assert_eq!(
            missed(&mut net, player).first().map(String::as_str),
            (rolled_back > 0).then_some("Odometer.0"),
            "case {rolled_back}"
        );
    }
}

#[test]
fn a_step_can_insert_and_remove_a_predicted_component() {
    #[derive(Component, NetSync)]
    struct Dash(#[sync(predict)] u8, #[sync] u8);
    let dash = |mut all: Query<(Entity, &Controls, Option<&mut Dash>, &mut Transform)>,
                mut commands: Commands| {
        for (entity, controls, dash, mut transform) in &mut all {
            match dash {
                Some(dash) if dash.0 == 0 => _ = commands.entity(entity).remove::<Dash>(),
                Some(mut dash) => {
                    (dash.0, transform.translation.z) = (dash.0 - 1, transform.translation.z + 1.0)
                }
                None if controls.punch => _ = commands.entity(entity).insert(Dash(6, 1)),
                None => {}
            }
        }
    };
    let (mut net, [who @ (player, avatar)]) = boxers(move |app| {
        boxing(app);
        app.sync_component::<Dash>().add_systems(Simulate, dash.after(Walk));
    });
    for (round, is_forced) in [(1.0, false), (2.0, true)] {
        net.force_replays(player, is_forced);
        controls(&mut net, who).punch = true;
        net.run_for(millis(150));
        for _ in 0..60 {
            assert_eq!(net.seen::<Transform>(player, avatar).unwrap().translation.z, 6.0 * round);
            assert!(net.seen::<Dash>(player, avatar).is_none());
            net.step();
        }
        assert_eq!(missed(&mut net, player), [""; 0]);
    }
    net.server().entity_mut(avatar).insert(Dash(20, 2));
    net.run_for(millis(120));
    assert_eq!(net.seen::<Dash>(player, avatar).map(|dash| dash.1), Some(2));
    net.settle();
    net.assert_in_sync();
}

#[test]
fn a_confirmation_that_is_longer_than_a_packet_still_arrives() {
    let (mut net, [(player, _)]) = boxers(boxing);
    let crowd: Vec<_> = (0..150).map(|_| net.spawn_for(player, boxer())).collect();
    net.run_for(secs(2));
    net.set_link(player, Link::wan());
    for walk in [Vec2::ONE, Vec2::ZERO] {
        for &avatar in &crowd {
            controls(&mut net, (player, avatar)).walk = walk;
        }
        net.edit::<Boxer>(crowd[0]).push = Vec3::Z * 5.0;
        net.run_for(secs(1));
    }
    net.settle();
    assert!(crowd.iter().all(|&avatar| place(&mut net, avatar).x > 4.0));
    net.assert_in_sync();
}

#[test]
fn a_handover_moves_the_prediction_and_drops_the_old_owners_input() {
    let (mut net, [who @ (old, avatar), (new, _)]) = boxers(boxing);
    controls(&mut net, who).walk = Vec2::X;
    controls(&mut net, who).punch = true;
    net.run_for(secs(1));
    let owner = OwnedBy(net.client_entity(new));
    net.server().entity_mut(avatar).insert(owner);
    let at_handover = place(&mut net, avatar);
    for velocities in drawn_velocities(&mut net, [old, new], avatar, 90) {
        assert!(
            velocities.iter().all(|velocity| velocity.length() < 2.0 * SPEED),
            "{velocities:.1?}"
        );
    }
    assert_eq!(place(&mut net, avatar), at_handover);
    assert!(net.seen::<Controls>(old, avatar).is_none());
    controls(&mut net, (new, avatar)).punch = true;
    net.settle();
    assert_eq!([net.journal(old), net.journal(new)], [["0 to 1", "1 to 2"]; 2]);
    net.assert_in_sync();
    assert_nothing_logged();
}

#[test]
fn a_replay_keeps_local_state_that_was_inserted_between_steps() {
    #[derive(Component, Clone)]
    struct Charge;
    #[derive(Resource, Clone)]
    struct Round;
    let (mut net, [(player, avatar)]) = boxers(|app| {
        boxing(app);
        app.roll_back::<Charge>().roll_back::<Round>();
    });
    net.force_replays(player, true);
    net.client(player).insert_resource(Round);
    insert_on(&mut net, player, avatar, Charge);
    net.run_for(secs(1));
    assert!(net.client(player).contains_resource::<Round>());
    assert!(net.seen::<Charge>(player, avatar).is_some());
}

#[test]
fn a_hook_finds_a_predicted_component_that_the_server_has_inserted() {
    #[derive(Component, NetSync)]
    struct Stunned {
        #[sync(predict)]
        steps: u8,
        #[sync(hook = note_stun)]
        by: u8,
    }
    fn note_stun(change: FieldChange<u8>, all: Query<&Stunned>, mut journal: ResMut<Journal>) {
        journal.note(all.contains(change.entity));
    }
    let (mut net, [(player, avatar)]) = boxers(|app| {
        boxing(app);
        app.sync_component::<Stunned>();
    });
    for by in 0..2 {
        net.server().entity_mut(avatar).insert(Stunned { steps: 9, by });
        net.settle();
        net.assert_in_sync();
        net.server().entity_mut(avatar).remove::<Stunned>();
        net.settle();
    }
    assert_eq!(net.journal(player), ["true"; 2]);
}

#[test]
fn confirmations_go_on_after_a_long_one_whose_acknowledgement_is_lost() {
    let (mut net, [(player, avatar)]) = boxers(boxing);
    let crowd: Vec<_> = (0..400).map(|_| net.spawn_for(player, Predicted)).collect();
    net.run_for(secs(1));
    net.set_links(player, dead_link(), clean());
    for entity in crowd.into_iter().chain([avatar]) {
        net.server().despawn(entity);
    }
    net.run_for(secs(1));
    net.set_link(player, clean());
    let next = net.spawn_for(player, boxer());
    net.run_for(secs(2));
    assert!(net.seen::<Controls>(player, next).is_some());
}
