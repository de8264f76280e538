//! Riders, by `ChildOf` and by `StandsOn`.

use crate::{drawing::*, support::*};

#[derive(Component, NetSync, Default)]
#[require(Transform)]
struct Lift(#[sync] Tween<f32>);

fn lifts(app: &mut App) {
    drawn_game(app);
    let place = |mut lifts: Query<(&Lift, &mut Transform)>, clock: Res<NetClock>| {
        for (lift, mut transform) in &mut lifts {
            transform.translation.y = lift.0.value(&clock);
        }
    };
    app.sync_component::<Lift>().sync_component::<Follows>().add_systems(Update, place);
}

const REACH: f32 = 5.0;

/// A platform of each kind, which `rise` sets going.
fn platforms(net: &mut TestNet) -> [Entity; 2] {
    let stretched = Transform::from_scale(vec3(8.0, 0.1, 8.0));
    let platforms = [
        net.spawn((Lift::default(), Rideable::new(REACH))),
        net.spawn((fine(SyncTransform::default()), stretched, Rideable::new(REACH))),
    ];
    net.run_for(secs(1));
    platforms
}

/// Has the platform rise at 4 m/s.
fn rise(net: &mut TestNet, platform: Entity) {
    let clock = net.server().resource::<NetClock>().clone();
    match net.server().get_mut::<Lift>(platform) {
        Some(mut lift) => lift.0.move_to(400.0, secs(100), &clock),
        None => _ = net.server().entity_mut(platform).insert(Walks(Vec3::Y * 4.0)),
    }
}

fn stand_on(net: &mut TestNet, player: TestClient, rider: Entity, platform: Entity) {
    let platform = net.replica(player, platform).unwrap();
    insert_on(net, player, rider, StandsOn::new(platform));
}

fn step_off(net: &mut TestNet, player: TestClient, rider: Entity) {
    net.on_replica(player, rider, |rider| _ = rider.remove::<StandsOn>());
}

#[track_caller]
fn assert_stay_on(net: &mut TestNet, players: &[TestClient], riders: &[Entity], platform: Entity) {
    for _ in 0..180 {
        net.step();
        for &player in players {
            for &rider in riders {
                let above = drawn(net, player, rider).y - drawn(net, player, platform).y;
                assert!(above.abs() < 0.011, "{player:?} draws {rider} {above} above its platform");
            }
        }
    }
    assert!(drawn(net, players[0], platform).y > 10.0);
}

#[test]
fn all_riders_stay_on_their_platform_for_everyone() {
    for kind in 0..2 {
        let (mut net, players @ [host, first, second]) = three_players(lifts);
        let platform = platforms(&mut net)[kind];
        let mut riders = vec![
            net.spawn((SyncTransform::default(), StandsOn::new(platform), walks(1.0))),
            net.spawn((SyncTransform::default(), StandsOn::new(platform), steps(1.0))),
            net.spawn((SyncTransform::default(), ChildOf(platform), walks(0.1))),
            net.spawn_for(first, (SyncTransform::from_owner(), ChildOf(platform))),
        ];
        for player in [host, first, second] {
            let avatar = net.spawn_for(player, SyncTransform::from_owner().with_max_speed(0.5));
            net.run_for(millis(400));
            stand_on(&mut net, player, avatar, platform);
            insert_on(&mut net, player, avatar, walks(0.5));
            riders.push(avatar);
        }
        net.run_for(millis(500));
        rise(&mut net, platform);
        assert_stay_on(&mut net, &players, &riders, platform);
        // The server simulates with them on its platform too.
        let height = net.edit::<Transform>(platform).translation.y;
        assert!((net.edit::<Transform>(riders[5]).translation.y - height).abs() < 0.011);
        assert!(net.edit::<Transform>(riders[5]).translation.x > 1.7);
        assert_eq!(net.seen::<Transform>(second, riders[5]).unwrap().scale, Vec3::ONE);
        assert_nothing_logged();
    }
}

#[test]
fn a_rider_that_stands_still_costs_nothing_and_a_late_joiner_finds_it_in_place() {
    let (mut net, [_, owner, watcher]) = three_players(lifts);
    let [lift, _] = platforms(&mut net);
    let avatar = net.spawn_for(owner, SyncTransform::from_owner());
    net.settle();
    stand_on(&mut net, owner, avatar, lift);
    net.settle();
    rise(&mut net, lift);
    let late = net.add_client();
    net.settle();
    let traffic = |net: &TestNet| (net.bytes_sent(owner), net.bytes_received(watcher));
    let before = traffic(&net);
    assert_stay_on(&mut net, &[late], &[avatar], lift);
    assert_eq!(traffic(&net), before);
    assert_eq!(net.seen::<SyncTransform>(watcher, avatar).unwrap().velocity(), Vec3::ZERO);
    net.assert_in_sync();

    let named = |net: &mut TestNet| {
        [net.host_player(), late].map(|player| net.seen(player, avatar).map(StandsOn::platform))
    };
    assert_eq!(named(&mut net), [Some(lift), net.replica(late, lift)]);
    step_off(&mut net, owner, avatar);
    net.settle();
    assert_eq!(named(&mut net), [None, None]);
    net.assert_in_sync();
}

#[test]
fn stepping_on_and_off_a_moving_platform_is_no_jump_and_is_not_refused() {
    for kind in 0..2 {
        let (mut net, players @ [_, owner, _]) = three_players(lifts);
        let platform = platforms(&mut net)[kind];
        let start = Transform::from_xyz(-2.5, 8.0, 0.0);
        let avatar =
            net.spawn_for(owner, (fine(SyncTransform::from_owner()).with_max_speed(1.0), start));
        rise(&mut net, platform);
        net.run_for(secs(1));
        insert_on(&mut net, owner, avatar, walks(1.0));
        while drawn(&mut net, owner, platform).y < 8.0 {
            net.step();
        }
        stand_on(&mut net, owner, avatar, platform);
        let on = drawn_velocities(&mut net, players, avatar, 120);
        step_off(&mut net, owner, avatar);
        let off = drawn_velocities(&mut net, players, avatar, 120);
        for velocities in on.iter().chain(&off) {
            let is_smooth = |velocity: &Vec3| {
                (0.7..1.3).contains(&velocity.x) && (-5.0..11.0).contains(&velocity.y)
            };
            assert!(velocities.iter().all(is_smooth), "{velocities:.1?}");
        }
        let height = drawn(&mut net, owner, avatar).y;
        assert!(
            players
                .iter()
                .all(|&player| (drawn(&mut net, player, avatar).y - height).abs() < 0.002)
        );
    }
}

#[test]
fn a_game_that_carries_its_riders_itself_has_them_carried_once() {
    let (mut net, players) = three_players(lifts);
    let [lift, _] = platforms(&mut net);
    let rider = net.spawn((SyncTransform::default(), StandsOn::new(lift).without_carry()));
    net.run_for(secs(1));
    rise(&mut net, lift);
    net.server().entity_mut(rider).insert(Walks(Vec3::Y * 4.0));
    assert_stay_on(&mut net, &players, &[rider], lift);
}

#[test]
fn a_rider_turns_with_its_platform_and_may_be_one_itself() {
    let (mut net, players) = three_players(lifts);
    let disc = net.spawn((SyncTransform::default(), Rideable::new(REACH)));
    let at = |x| (SyncTransform::default(), Transform::from_xyz(x, 0.0, 0.0));
    let top = net.spawn(at(3.0));
    let cart = net.spawn((at(2.0), Rideable::new(REACH), StandsOn::new(disc)));
    net.server().entity_mut(top).insert(StandsOn::new(cart));
    net.run_for(secs(1));
    for _ in 0..120 {
        net.edit::<Transform>(disc).rotate_y(0.02);
        net.step();
        for player in players {
            let expected =
                net.seen::<GlobalTransform>(player, disc).unwrap().transform_point(Vec3::X * 3.0);
            assert!(drawn(&mut net, player, top).distance(expected) < 1e-3);
        }
    }
}

#[test]
fn a_player_that_lacks_the_platform_still_sees_the_rider_move() {
    let (mut net, [_, owner, outsider]) = three_players(lifts);
    let [lift, _] = platforms(&mut net);
    let hidden = HiddenFrom(vec![net.client_entity(outsider)]);
    net.server().entity_mut(lift).insert(hidden);
    let avatar = net.spawn_for(owner, SyncTransform::from_owner());
    net.settle();
    stand_on(&mut net, owner, avatar, lift);
    net.settle();
    rise(&mut net, lift);
    net.run_for(secs(3));
    let [velocities] = drawn_velocities(&mut net, [outsider], avatar, 60);
    assert!(velocities.iter().all(|velocity| (3.5..4.5).contains(&velocity.y)), "{velocities:.1?}");
    step_off(&mut net, owner, avatar);
    net.settle();
    net.assert_in_sync();
    assert!(net.replica(outsider, lift).is_none());
}

#[test]
fn riders_stay_where_their_platform_is_despawned() {
    let (mut net, players @ [_, owner, _]) = three_players(lifts);
    let [_, platform] = platforms(&mut net);
    let npc = net.spawn((SyncTransform::default(), StandsOn::new(platform)));
    let avatar = net.spawn_for(owner, SyncTransform::from_owner().with_max_speed(1.0));
    net.settle();
    stand_on(&mut net, owner, avatar, platform);
    insert_on(&mut net, owner, avatar, walks(1.0));
    rise(&mut net, platform);
    net.run_for(secs(2));
    net.server().despawn(platform);
    for velocities in drawn_velocities(&mut net, players, avatar, 180) {
        assert!(
            velocities.iter().all(|velocity| (0.5..1.5).contains(&velocity.x)),
            "{velocities:.1?}"
        );
    }
    for player in players {
        for rider in [npc, avatar] {
            assert!((drawn(&mut net, player, rider).y - 8.0).abs() < 0.1);
        }
    }
    assert_nothing_logged();
}

#[test]
fn a_ride_ends_at_the_platforms_reach_and_an_owner_cant_claim_more() {
    let (mut net, [_, owner, _]) = three_players(lifts);
    let [lift, _] = platforms(&mut net);
    let far = Transform::from_xyz(REACH + 1.0, 0.0, 0.0);
    let npc = net.spawn((SyncTransform::default(), far, StandsOn::new(lift)));
    let avatar = net.spawn_for(owner, (SyncTransform::from_owner(), far));
    net.settle();
    rise(&mut net, lift);
    stand_on(&mut net, owner, avatar, lift);
    for _ in 0..120 {
        insert_on(&mut net, owner, lift, Rideable::new(1000.0));
        insert_on(&mut net, owner, avatar, SyncTransform::from_owner().with_precision(1.0));
        net.step();
        assert_eq!([npc, avatar].map(|rider| net.edit::<Transform>(rider).translation.y), [0.0; 2]);
    }
}

/// Has the owner stand its truck on a load, which the truck carries on an entity that the owner doesn't
/// see. Returns the truck, that entity and the load.
fn hidden_ring(net: &mut TestNet, owner: TestClient) -> [Entity; 3] {
    let truck = net.spawn_for(owner, (SyncTransform::from_owner(), Rideable::new(REACH)));
    let on = |platform| (SyncTransform::default(), Rideable::new(REACH), StandsOn::new(platform));
    let hidden = net.spawn((on(truck), HiddenFrom(vec![net.client_entity(owner)])));
    let load = net.spawn(on(hidden));
    net.settle();
    stand_on(net, owner, truck, load);
    net.run_for(secs(1));
    assert_logged_once("which it carries");
    [truck, hidden, load]
}

#[test]
fn an_owner_is_told_of_a_ring_that_it_cant_see_for_as_long_as_that_lasts() {
    let (mut net, [_, owner, _]) = three_players(lifts);
    let [truck, hidden, load] = hidden_ring(&mut net, owner);
    insert_on(&mut net, owner, truck, walks(1.0));
    net.run_for(secs(1));
    net.on_replica(owner, truck, |replica| _ = replica.remove::<Walks>());
    net.settle();
    assert!((net.edit::<Transform>(truck).translation.x - 1.0).abs() < 0.05);
    assert!(net.server().get::<StandsOn>(truck).is_none());

    net.server().entity_mut(hidden).remove::<StandsOn>();
    net.settle();
    assert_eq!(net.server().get(truck).map(StandsOn::platform), Some(load));
    net.assert_in_sync();
}

#[test]
fn an_owner_is_not_told_when_a_hidden_entity_leaves_a_ring() {
    let (mut net, [_, owner, _]) = three_players(lifts);
    let [_, _, load] = hidden_ring(&mut net, owner);
    let rule = HiddenFrom(vec![net.client_entity(owner)]);
    net.server().entity_mut(load).insert(rule);
    net.settle();
    let before = net.bytes_received(owner);
    net.server().entity_mut(load).remove::<StandsOn>();
    net.settle();
    assert_eq!(net.bytes_received(owner), before);
}

#[test]
fn a_clone_can_stand_on_what_its_original_carries() {
    let (mut net, [_, owner, _]) = three_players(lifts);
    let [truck, _, load] = hidden_ring(&mut net, owner);
    let clone = net.server().entity_mut(truck).clone_and_spawn();
    net.settle();
    stand_on(&mut net, owner, clone, load);
    net.settle();
    assert_eq!(net.server().get(clone).map(StandsOn::platform), Some(load));
}

#[test]
fn a_platform_that_cant_be_one_is_named_in_the_log() {
    let (mut net, _) = three_players(lifts);
    let plain = net.spawn(SyncTransform::default());
    let rider = net.spawn((SyncTransform::default(), StandsOn::new(plain), Rideable::new(1.0)));
    net.settle();
    assert_logged_once("has no `Rideable`");
    net.server().entity_mut(plain).insert((Rideable::new(1.0), StandsOn::new(rider)));
    net.settle();
    assert_logged_once("which it carries");
    net.assert_in_sync();
}

#[test]
fn a_new_owner_that_lacks_the_platform_takes_the_rider_over_where_it_is() {
    let (mut net, [_, first, second]) = three_players(lifts);
    let hidden = HiddenFrom(vec![net.client_entity(second)]);
    let place = Transform::from_xyz(50.0, 0.0, 0.0);
    let ship = net.spawn((SyncTransform::default(), Rideable::new(REACH), place, hidden));
    let avatar = net.spawn_for(first, (SyncTransform::from_owner(), place));
    net.server().entity_mut(avatar).insert(OnlyVisibleTo(Vec::new()));
    net.settle();
    stand_on(&mut net, first, avatar, ship);
    net.settle();
    let new_owner = OwnedBy(net.client_entity(second));
    net.server().entity_mut(avatar).insert(new_owner);
    net.settle();
    assert_eq!(drawn(&mut net, second, avatar), place.translation);
    assert_eq!(net.edit::<Transform>(avatar).translation, place.translation);
}

/// A level object stays on a client that loses sight of it.
fn ship(net: &mut TestNet, is_level_object: bool, players: [TestClient; 2]) -> Entity {
    let ship = net.spawn((SyncTransform::default(), Rideable::new(REACH)));
    if is_level_object {
        let load = || (LevelKey::new("ship"), Transform::default());
        net.server().entity_mut(ship).insert(load());
        for player in players {
            net.client(player).spawn(load());
        }
    }
    ship
}

#[test]
fn a_host_shows_no_jump_when_an_owner_boards_a_platform_with_another_interval() {
    let cases = [(33, 500, false), (100, 500, false), (200, 33, false), (33, 1000, true)];
    for (own, platforms, is_rewindable) in cases {
        let (mut net, [host, owner, _]) = three_players(lifts);
        let with_interval = |sync, interval| fine(sync).with_interval(millis(interval));
        let sync = with_interval(SyncTransform::default(), platforms);
        let ship = net.spawn((sync, Rideable::new(100.0), walks(2.0)));
        if is_rewindable {
            // It is then sampled in every tick.
            net.server().entity_mut(ship).insert(Rewindable);
        }
        let avatar = net.spawn_for(owner, with_interval(SyncTransform::from_owner(), own));
        net.run_for(secs(2));
        insert_on(&mut net, owner, avatar, walks(1.0));
        net.run_for(secs(4));
        stand_on(&mut net, owner, avatar, ship);
        assert_speeds(&drawn_velocities(&mut net, [host], avatar, 120), -1.0..=8.0);
        step_off(&mut net, owner, avatar);
        assert_speeds(&drawn_velocities(&mut net, [host], avatar, 120), -4.0..=4.0);
    }
}

#[test]
fn an_owner_that_loses_sight_of_its_platform_steps_off_and_walks_on() {
    for is_level_object in [false, true] {
        let (mut net, [_, owner, watcher]) = three_players(lifts);
        let ship = ship(&mut net, is_level_object, [owner, watcher]);
        // With a reference to the ship, the owner goes on knowing its id.
        let avatar = net.spawn_for(owner, (SyncTransform::from_owner(), Follows(ship)));
        net.settle();
        stand_on(&mut net, owner, avatar, ship);
        net.settle();
        let copy = net.replica(owner, ship).unwrap();
        let hidden = HiddenFrom(vec![net.client_entity(owner)]);
        net.server().entity_mut(ship).insert(hidden);
        net.run_for(secs(3));
        assert_eq!(net.client(owner).get::<Rideable>(copy).is_some(), is_level_object);
        net.edit_on::<Transform>(owner, avatar).translation.x = 1.0;
        net.settle();
        assert_eq!(net.server().get::<Transform>(avatar).unwrap().translation.x, 1.0);
        assert_eq!(net.server().get::<StandsOn>(avatar), None);
    }
}

#[test]
fn a_platform_that_has_moved_on_out_of_sight_does_not_draw_its_rider_back() {
    for is_level_object in [false, true] {
        let (mut net, [_, owner, watcher]) = three_players(lifts);
        let ship = ship(&mut net, is_level_object, [owner, watcher]);
        let avatar = net.spawn_for(owner, SyncTransform::from_owner().with_max_speed(1.0));
        net.settle();
        stand_on(&mut net, owner, avatar, ship);
        net.settle();

        // The ship takes the avatar away, and the owner's word that it has stepped off comes too late.
        let hidden = HiddenFrom([owner, watcher].map(|player| net.client_entity(player)).into());
        let place = Transform::from_xyz(50.0, 0.0, 0.0);
        net.set_links(owner, dead_link(), Link::ideal());
        net.server().entity_mut(ship).insert(hidden);
        net.server().commands().entity(ship).teleport(place);
        net.run_for(secs(3));
        assert_eq!(drawn(&mut net, watcher, avatar), place.translation, "{is_level_object}");
        net.set_link(owner, Link::ideal());
        net.server().commands().entity(avatar).overrule(());
        net.settle();
        assert_eq!(drawn(&mut net, owner, avatar), place.translation, "{is_level_object}");
        assert_eq!(net.edit::<Transform>(avatar).translation, place.translation);
    }
}

#[test]
fn stepping_off_and_on_again_at_once_is_no_jump() {
    for kind in 0..2 {
        for frames_off in [2, 4, 7] {
            let (mut net, [host, owner, watcher]) = three_players(lifts);
            let platform = platforms(&mut net)[kind];
            let avatar = net.spawn_for(owner, SyncTransform::from_owner());
            net.settle();
            stand_on(&mut net, owner, avatar, platform);
            rise(&mut net, platform);
            net.run_for(secs(3));
            step_off(&mut net, owner, avatar);
            net.run_for(frames_off * FRAME_60);
            stand_on(&mut net, owner, avatar, platform);
            for velocities in drawn_velocities(&mut net, [host, watcher], avatar, 90) {
                let speeds: Vec<_> = velocities.iter().map(|velocity| velocity.y).collect();
                assert!(speeds.iter().all(|speed| (-5.0..10.0).contains(speed)), "{speeds:.1?}");
            }
        }
    }
}
