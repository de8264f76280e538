//! A new parent, interval or owner, pools and flips, and what is shown at one time.

use std::f32::consts::PI;

use crate::{drawing::*, support::*};

fn runner(net: &mut TestNet) -> Entity {
    let runner = net.spawn((fine(SyncTransform::default()), walks(6.0)));
    net.run_for(secs(5));
    runner
}

#[test]
fn a_new_parent_keeps_the_shown_place_whatever_that_parent_is() {
    let (mut net, players) = three_players(drawn_game);
    let place = Transform::from_xyz(40.0, 3.0, -7.0);
    let parents = [
        Some(net.spawn(SyncTransform::default())),
        Some(net.spawn((SyncTransform::default(), place))),
        Some(net.server().spawn(place).id()),
        Some(net.server().spawn(place.with_translation(Vec3::Y)).id()),
        None,
        Some(net.spawn(place)),
    ];
    let runner = runner(&mut net);
    for parent in parents {
        reparent_in_place(net.server(), runner, parent);
        assert_speeds(&drawn_velocities(&mut net, players, runner, 45), 5.5..=6.5);
    }
    net.server().entity_mut(runner).remove::<Walks>();
    net.settle();
    net.assert_in_sync();
}

#[test]
fn a_plain_parent_whose_packet_is_lost_brings_no_jump() {
    let (mut net, [_, guest, _]) = three_players(drawn_game);
    let deck = net.server().spawn(Transform::from_xyz(40.0, 3.0, -7.0)).id();
    let sync = fine(SyncTransform::default()).with_interval(millis(50));
    let runner = net.spawn((sync, walks(6.0)));
    net.run_for(secs(5));
    reparent_in_place(net.server(), runner, Some(deck));
    let link = Link::ideal().with_delay(millis(67));
    net.set_links(guest, link, dead_link());
    let [during] = drawn_velocities(&mut net, [guest], runner, 2);
    net.set_link(guest, link);
    let [after] = drawn_velocities(&mut net, [guest], runner, 60);
    assert_speeds(&[during, after], 0.0..=12.0);
    net.server().entity_mut(runner).remove::<Walks>();
    net.settle();
    net.assert_in_sync();
}

#[test]
fn boarding_and_leaving_a_moving_parent_is_smooth_at_any_two_intervals() {
    for (own, parents) in [(100, 100), (33, 500), (500, 33)] {
        let (mut net, players) = three_players(drawn_game);
        let sync = |interval| fine(SyncTransform::default()).with_interval(millis(interval));
        let ship = net.spawn((sync(parents), Walks(vec3(2.0, 0.0, 3.0))));
        let runner = net.spawn((sync(own), walks(6.0)));
        net.run_for(secs(8));
        for (parent, velocity) in [(Some(ship), vec3(4.0, 0.0, -3.0)), (None, Vec3::X * 6.0)] {
            reparent_in_place(net.server(), runner, parent);
            net.edit::<Walks>(runner).0 = velocity;
            let speeds = if own == parents { 5.5..=6.5 } else { 0.3..=9.5 };
            assert_speeds(&drawn_velocities(&mut net, players, runner, 240), speeds);
        }
    }
}

#[test]
fn a_parent_and_its_child_are_shown_at_one_time() {
    for (own, parents) in [(33, 100), (100, 33), (500, 100), (33, 1000)] {
        let (mut net, [_, guest, _]) = three_players(drawn_game);
        let sync = |interval| fine(SyncTransform::default()).with_interval(millis(interval));
        let parent = net.spawn((sync(parents), walks(6.0)));
        let child = net.spawn((sync(own), walks(-6.0), ChildOf(parent)));
        net.run_for(secs(8));
        for _ in 0..120 {
            net.step();
            let place = drawn(&mut net, guest, child);
            assert!(place.length() < 0.02, "{own} and {parents} ms: {place}");
        }
    }
}

#[test]
fn a_parent_that_never_moves_changes_nothing_for_its_child() {
    let shown_and_sent = |interval, has_parent: bool| {
        let (mut net, [_, guest, _]) = three_players(drawn_game);
        let parent = net.spawn(SyncTransform::default().with_interval(millis(interval)));
        let child = net.spawn((SyncTransform::default().with_interval(millis(200)), walks(6.0)));
        if has_parent {
            net.server().entity_mut(child).insert(ChildOf(parent));
        }
        net.run_for(secs(2));
        let before = net.bytes_received(guest);
        net.run_for(secs(8));
        (drawn(&mut net, guest, child), net.bytes_received(guest) - before)
    };
    for interval in [33, 2000] {
        assert_eq!(shown_and_sent(interval, true), shown_and_sent(interval, false));
    }
}

#[test]
fn a_new_parent_with_a_new_place_is_a_jump_at_the_shown_time() {
    let (mut net, players @ [_, guest, _]) = three_players(drawn_game);
    let far = net.spawn((SyncTransform::default(), Transform::from_xyz(0.0, 0.0, 100.0)));
    let runner = runner(&mut net);
    let left_from = net.edit::<Transform>(runner).translation.x;
    net.server().entity_mut(runner).insert(ChildOf(far));
    let mut last_near = 0.0;
    for _ in 0..60 {
        net.step();
        for player in players {
            let z = drawn(&mut net, player, runner).z;
            assert!(z.abs() < 1e-3 || (z - 100.0).abs() < 1e-3, "{z}");
        }
        let place = drawn(&mut net, guest, runner);
        if place.z < 50.0 {
            last_near = place.x;
        }
    }
    assert!(drawn(&mut net, guest, runner).z > 50.0 && left_from - last_near < 0.65);
}

#[test]
fn an_owner_walks_on_through_a_new_parent() {
    let (mut net, players @ [_, owner, _]) = three_players(drawn_game);
    let deck = net.spawn((SyncTransform::default(), Transform::from_xyz(40.0, 3.0, -7.0)));
    let avatar = net.spawn_for(owner, fine(SyncTransform::from_owner()).with_max_speed(6.0));
    net.run_for(secs(1));
    insert_on(&mut net, owner, avatar, walks(6.0));
    net.run_for(secs(5));
    net.server().commands().entity(avatar).set_parent_in_place(deck);
    assert_speeds(&drawn_velocities(&mut net, players, avatar, 90), 5.5..=6.5);
    net.server().commands().entity(avatar).remove_parent_in_place();
    assert_speeds(&drawn_velocities(&mut net, players, avatar, 90), 5.5..=6.5);
}

#[test]
fn an_owner_that_comes_out_of_a_hidden_parent_is_first_seen_in_its_place() {
    let (mut net, [_, owner, watcher]) = three_players(drawn_game);
    let rule = HiddenFrom(vec![net.client_entity(watcher)]);
    let bunker = net.spawn((SyncTransform::default(), Transform::from_xyz(40.0, 3.0, -7.0), rule));
    let avatar = net.spawn_for(owner, (fine(SyncTransform::from_owner()), ChildOf(bunker)));
    net.run_for(secs(1));
    insert_on(&mut net, owner, avatar, walks(2.0));
    net.run_for(secs(2));
    net.server().entity_mut(avatar).remove_parent_in_place();
    net.edit::<Transform>(bunker).translation.y = -1000.0;
    while net.replica(watcher, avatar).is_none() {
        net.step();
    }
    assert!(drawn(&mut net, watcher, avatar).distance(drawn(&mut net, owner, avatar)) < 1.0);
    assert_speeds(&drawn_velocities(&mut net, [watcher], avatar, 90), 0.0..=3.0);
}

#[test]
fn a_parent_that_an_owner_has_left_does_not_take_it_along_to_a_pool_or_a_teleport() {
    for is_pooled in [false, true] {
        let (mut net, [_, owner, _]) = three_players(drawn_game);
        let pod = net.spawn((SyncTransform::default(), Transform::from_xyz(40.0, 3.0, -7.0)));
        let avatar = net.spawn_for(owner, (SyncTransform::from_owner(), ChildOf(pod)));
        net.run_for(secs(1));
        insert_on(&mut net, owner, avatar, walks(2.0));
        net.run_for(secs(1));
        net.server().entity_mut(avatar).remove_parent_in_place();
        let far = Transform::from_xyz(0.0, -1000.0, 0.0);
        if is_pooled {
            net.server().entity_mut(pod).insert((Disabled, far));
        } else {
            net.server().commands().entity(pod).teleport(far);
        }
        for _ in 0..60 {
            net.step();
            assert_eq!(net.edit::<Transform>(avatar).translation.y, 3.0, "{is_pooled}");
        }
    }
}

#[test]
fn a_seat_that_the_server_gives_an_owner_is_exact_however_near() {
    let (mut net, [_, owner, _]) = three_players(drawn_game);
    let car = net.spawn((SyncTransform::default(), Transform::from_xyz(5.1, 0.0, 0.0)));
    let avatar =
        net.spawn_for(owner, (SyncTransform::from_owner(), Transform::from_xyz(5.0, 0.0, 0.0)));
    net.settle();
    net.server().entity_mut(avatar).insert((ChildOf(car), Transform::IDENTITY));
    net.settle();
    assert_eq!(net.seen(owner, avatar), Some(&Transform::IDENTITY));
    net.assert_in_sync();
}

#[test]
fn a_new_interval_neither_jumps_nor_goes_back() {
    let (mut net, [_, guest, _]) = three_players(drawn_game);
    let runner = runner(&mut net);
    for interval in [500, 100, 1000, 33] {
        net.server().entity_mut(runner).insert(SendInterval(millis(interval)));
        assert_speeds(&drawn_velocities(&mut net, [guest], runner, 480), 0.3..=12.0);
        assert_speeds(&drawn_velocities(&mut net, [guest], runner, 30), 5.5..=6.5);
    }
}

#[test]
fn a_new_owner_keeps_the_shown_place_for_everyone() {
    let (mut net, players @ [_, first, second]) = three_players(|app| {
        drawn_game(app);
        // Whoever has the ball rolls it on.
        let roll = |mut balls: Query<(&mut Transform, Has<LocallyOwned>, Has<Owner>)>,
                    server: Option<Res<LocalServer>>| {
            for (mut transform, is_own, has_owner) in &mut balls {
                if is_own || (server.is_some() && !has_owner) {
                    transform.translation.x += 0.1;
                }
            }
        };
        app.add_systems(Update, roll);
    });
    let ball = net.spawn(fine(SyncTransform::from_owner()));
    net.run_for(secs(5));
    for owner in [Some(first), Some(second), None, Some(second), Some(net.host_player())] {
        match owner.map(|owner| net.client_entity(owner)) {
            Some(owner) => net.server().entity_mut(ball).insert(OwnedBy(owner)),
            None => net.server().entity_mut(ball).remove::<OwnedBy>(),
        };
        // The server has the ball stand still for a round trip, so its last owner may have to go back.
        assert_speeds(&drawn_velocities(&mut net, players, ball, 180), -2.5..=11.0);
    }
}

#[test]
fn a_second_handover_goes_on_from_what_the_first_has_left_to_fade() {
    for (frames, next) in [2, 8, 14, 30].into_iter().flat_map(|frames| [(frames, 1), (frames, 2)]) {
        let (mut net, players @ [_, a, _]) = three_players(drawn_game);
        let walker = net.spawn_for(a, fine(SyncTransform::from_owner()));
        net.run_for(secs(1));
        insert_on(&mut net, a, walker, walks(3.0));
        net.run_for(secs(2));
        net.server().entity_mut(walker).remove::<OwnedBy>();
        let replica = net.replica(a, walker).unwrap();
        net.client(a).entity_mut(replica).remove::<Walks>();
        let first = drawn_velocities(&mut net, players, walker, frames);
        let owner = OwnedBy(net.client_entity(players[next]));
        net.server().entity_mut(walker).insert(owner);
        let second = drawn_velocities(&mut net, players, walker, 90);
        assert_speeds(&[first, second].concat(), -4.0..=6.0);
    }
}

#[test]
fn what_an_owner_hands_to_the_server_in_motion_does_not_stop_on_its_screen() {
    let (mut net, [_, owner, _]) = three_players(drawn_game);
    let ball = net.spawn_for(owner, fine(SyncTransform::from_owner()));
    net.run_for(secs(1));
    insert_on(&mut net, owner, ball, walks(6.0));
    net.run_for(secs(5));
    net.client(owner).add_observer(|lost: OnRemove<LocallyOwned>, mut commands: Commands| {
        commands.entity(lost.entity).remove::<Walks>();
    });
    net.server().entity_mut(ball).remove::<OwnedBy>().insert(walks(6.0));
    let [velocities] = drawn_velocities(&mut net, [owner], ball, 120);
    assert!(velocities.iter().filter(|velocity| velocity.x < 0.5).count() <= 1, "{velocities:.1?}");
    assert_speeds(&[velocities], 0.0..=7.0);
}

/// The values of `read` that each player draws in the next second.
fn drawn_values(
    net: &mut TestNet,
    player: TestClient,
    entity: Entity,
    read: fn(&Transform) -> f32,
) -> Vec<f32> {
    let mut values = Vec::new();
    for _ in 0..60 {
        net.step();
        values.extend(net.seen(player, entity).map(read));
    }
    values.dedup();
    values
}

#[test]
fn a_sprite_that_turns_round_is_never_in_between() {
    let (mut net, [_, guest, _]) = three_players(drawn_game);
    let sprite = runner(&mut net);
    net.edit::<Transform>(sprite).scale.x = -1.0;
    assert_eq!(drawn_values(&mut net, guest, sprite, |transform| transform.scale.x), [1.0, -1.0]);
    net.edit::<Transform>(sprite).rotate_y(PI);
    let facing = |transform: &Transform| (transform.right().x * 100.0).round();
    assert_eq!(drawn_values(&mut net, guest, sprite, facing), [100.0, -100.0]);
}

#[test]
fn what_comes_out_of_a_pool_in_the_tick_it_went_in_does_not_slide() {
    let (mut net, [_, guest, _]) = three_players(drawn_game);
    let bullet = net.spawn((SyncTransform::default(), Transform::from_xyz(100.0, 0.0, 0.0)));
    net.settle();
    let x = |transform: &Transform| transform.translation.x;
    net.server().entity_mut(bullet).remove::<Networked>().insert((Networked, Transform::IDENTITY));
    assert_eq!(drawn_values(&mut net, guest, bullet, x), [100.0, 0.0]);
    net.server()
        .entity_mut(bullet)
        .insert(Disabled)
        .insert(Transform::from_xyz(50.0, 0.0, 0.0))
        .remove::<Disabled>();
    assert_eq!(drawn_values(&mut net, guest, bullet, x), [0.0, 50.0]);
}

#[test]
fn an_owner_can_teleport_what_it_moves_and_nothing_else() {
    let (mut net, [host, owner, watcher]) = three_players(drawn_game);
    let avatar = net.spawn_for(owner, SyncTransform::from_owner());
    net.settle();
    let x = |transform: &Transform| transform.translation.x;
    net.on_replica(owner, avatar, |avatar| {
        _ = avatar.teleport(Transform::from_xyz(500.0, 0.0, 0.0))
    });
    assert_eq!(drawn_values(&mut net, watcher, avatar, x), [0.0, 500.0]);
    assert_eq!(drawn(&mut net, host, avatar).x, 500.0);
    assert_nothing_logged();

    net.on_replica(watcher, avatar, |avatar| _ = avatar.teleport(Transform::IDENTITY));
    assert_eq!(drawn_values(&mut net, watcher, avatar, x), [500.0]);
    assert_logged_once(
        "only a server, or an owner that writes its interpolated fields, can teleport",
    );
}

#[test]
fn an_owner_that_falls_silent_is_shown_where_the_server_has_it() {
    let (mut net, [_, owner, watcher]) = three_players(drawn_game);
    let avatar = net.spawn_for(owner, SyncTransform::from_owner());
    net.run_for(secs(1));
    insert_on(&mut net, owner, avatar, walks(6.0));
    net.run_for(secs(2));
    net.set_link(owner, dead_link());
    net.run_for(secs(3));
    assert_eq!(drawn(&mut net, watcher, avatar), net.edit::<Transform>(avatar).translation);
}

#[test]
fn the_shown_time_is_that_of_the_usual_entities_beside_a_slow_one() {
    let (mut net, [_, guest, _]) = three_players(drawn_game);
    let started = net.server().resource::<NetClock>().now();
    let sync = |interval| (fine(SyncTransform::default()).with_interval(interval), walks(1.0));
    let [fast, ..] =
        [secs(1) / 30, millis(500), millis(500)].map(|interval| net.spawn(sync(interval)));
    net.run_for(secs(10));
    let shown = net.client(guest).resource::<NetClock>().shown() - started;
    assert!((drawn(&mut net, guest, fast).x - shown.as_secs_f32()).abs() < 0.005);
}
