//! Inputs: from the owner's `Update` to the steps of both sides.

use super::*;

fn punches(net: &mut TestNet, (player, avatar): (TestClient, Entity)) -> [u32; 2] {
    [net.edit::<Boxer>(avatar).punches, net.seen::<Boxer>(player, avatar).unwrap().punches]
}

#[test]
fn an_input_moves_its_owner_in_the_same_frame_and_the_server_the_same_way() {
    let (mut net, [who @ (player, avatar), (other, _)]) = boxers(boxing);
    controls(&mut net, who).walk = vec2(0.333, 0.0);
    net.step();
    let moved = net.seen::<Transform>(player, avatar).unwrap().translation.x;
    assert!((moved - 0.33 * SPEED / 60.0).abs() < 1e-6, "{moved}");
    assert_eq!(controls(&mut net, who).walk.x, 0.333);
    assert_eq!(place(&mut net, avatar), Vec3::ZERO);
    wander(&mut net, who, secs(5));
    controls(&mut net, who).walk = Vec2::ZERO;
    net.settle();
    assert_eq!(place(&mut net, avatar), net.seen::<Transform>(player, avatar).unwrap().translation);
    assert_eq!(stats(&mut net, player).mispredictions, []);
    assert!(net.seen::<Controls>(other, avatar).is_none());
    assert!(net.seen::<Predicted>(other, avatar).is_none());
    net.assert_in_sync();
    assert_nothing_logged();
}

#[test]
fn a_press_counts_once_at_any_frame_rate() {
    #[derive(Resource, Default)]
    struct Presses(u32);
    let press = |mut mine: Single<&mut Controls, With<LocallyOwned>>,
                 mut presses: ResMut<Presses>,
                 mut frame: Local<u32>| {
        *frame += 1;
        mine.punch = presses.0 > 0 && frame.is_multiple_of(7);
        presses.0 -= u32::from(mine.punch);
    };
    for (frames_a_second, loss) in [(240, 0.0), (20, 0.0), (60, 0.1)] {
        let (mut net, [who @ (player, _)]) = boxers(move |app| {
            boxing(app);
            app.init_resource::<Presses>().add_systems(Update, press);
        });
        net.set_frame_time(secs(1) / frames_a_second.max(60));
        net.set_frame_time_of(player, secs(1) / frames_a_second);
        net.set_link(player, Link::wan().with_loss(loss).with_duplicates(loss));
        net.client(player).insert_resource(Presses(100));
        net.run_for(secs(700) / frames_a_second + secs(2));
        assert_eq!(punches(&mut net, who), [100; 2]);
    }
}

#[test]
fn no_input_is_late_on_an_ideal_link() {
    for steps_a_second in [15, 60] {
        let (mut net, [player]) = serve(move |app| {
            app.add_plugins(NetSyncPlugin::default().with_step_interval(secs(1) / steps_a_second));
            boxing(app);
        });
        net.set_frame_time(FRAME_60);
        let avatar = net.spawn_for(player, boxer());
        net.run_for(millis(100));
        wander(&mut net, (player, avatar), secs(12));
        assert_eq!(missed(&mut net, player), [""; 0]);
    }
}

#[test]
fn a_joiner_is_on_time_within_a_second() {
    for delay in [20, 67, 150] {
        let mut net = TestNet::new(|app: &mut App| {
            boxing(app);
            app.add_observer(|joined: On<ClientJoined>, mut commands: Commands| {
                commands.spawn((boxer(), OwnedBy(joined.client)));
            });
        });
        net.set_frame_time(FRAME_60);
        let player = net.add_app(boxing);
        net.set_link(player, Link::ideal().with_delay(millis(delay)).with_jitter(millis(20)));
        net.connect(player);
        while count::<Controls>(net.client(player)) == 0 {
            net.step();
        }
        let who = (player, all_with::<Boxer>(net.server())[0]);
        wander(&mut net, who, secs(1));
        missed(&mut net, player);
        wander(&mut net, who, secs(5));
        assert_eq!(missed(&mut net, player), [""; 0], "at {delay} ms");
    }
}

#[test]
fn a_missing_input_repeats_the_walk_and_never_a_press() {
    let (mut net, [who @ (player, avatar)]) = boxers(boxing);
    controls(&mut net, who).walk = Vec2::X;
    controls(&mut net, who).punch = true;
    net.run_for(millis(34));
    net.set_links(player, dead_link(), clean());
    net.run_for(millis(200));
    net.set_link(player, clean());
    net.run_for(secs(1));
    assert_eq!(punches(&mut net, who), [1; 2]);
    assert!(place(&mut net, avatar).x > SPEED);
    assert_eq!(missed(&mut net, player), [""; 0]);
}

#[test]
fn a_late_press_counts_late_and_a_very_late_one_never() {
    let (mut net, [who @ (player, _)]) = boxers(boxing);
    for (outage, count) in [(200, 1), (500, 1)] {
        net.set_links(player, dead_link(), clean());
        controls(&mut net, who).punch = true;
        net.run_for(millis(outage));
        net.set_link(player, clean());
        net.run_for(secs(7));
        assert_eq!(punches(&mut net, who), [count; 2]);
        assert!(net.mispredictions(player).iter().all(|miss| miss.had_late_input));
    }
    assert_eq!(net.journal(player), ["0 to 1", "1 to 2", "2 to 1, corrected"]);
}

#[test]
fn an_input_does_not_outlive_its_client() {
    for leaves in [false, true] {
        let (mut net, [who @ (player, avatar)]) = boxers(boxing);
        net.server().entity_mut(avatar).insert(KeepOnLeave);
        *controls(&mut net, who) = Controls { walk: Vec2::X, yaw: 1.0, ..Controls::default() };
        net.run_for(secs(1));
        if leaves {
            net.client(player).commands().disconnect();
        } else {
            net.set_frozen(player, true);
            net.run_for(millis(250));
            assert_eq!(net.edit::<Controls>(avatar).walk, Vec2::X);
        }
        net.run_for(millis(150));
        let held = net.edit::<Controls>(avatar);
        assert!(held.walk == Vec2::ZERO && (held.yaw - 1.0).abs() < 1e-3);
    }
}

#[test]
fn one_script_ends_at_one_place_on_a_host_and_on_a_client() {
    let mut ends = Vec::new();
    for is_remote in [false, true] {
        let (mut net, [host, guest, _]) = three_players(boxing);
        let player = if is_remote { guest } else { host };
        let who = (player, net.spawn_for(player, boxer()));
        net.run_for(secs(12));
        for frame in 0..100 {
            controls(&mut net, who).walk = Vec2::from_angle(frame as f32 / 30.0);
            controls(&mut net, who).punch = frame == 50;
            net.step();
        }
        controls(&mut net, who).walk = Vec2::ZERO;
        net.settle();
        ends.push((place(&mut net, who.1), net.journal(player)));
    }
    assert_eq!(ends[0], ends[1]);
    assert!(ends[0].0.length() > 5.0 && ends[0].1 == ["0 to 1"], "{ends:?}");
}

#[test]
fn solo_play_steps_and_tells_its_hooks_in_the_same_frame() {
    let mut net = TestNet::host(boxing);
    net.set_frame_time(FRAME_60);
    let host = net.host_player();
    net.settle();
    let who = (host, net.spawn_for(host, boxer()));
    net.settle();
    controls(&mut net, who).punch = true;
    net.step();
    assert_eq!(net.journal(host), ["0 to 1"]);
    net.settle();
    assert_eq!(net.journal(host), [""; 0]);
}

#[test]
fn an_input_without_an_owner_is_a_bots() {
    let (mut net, [_, guest]) = host_and_guest(boxing);
    net.set_frame_time(FRAME_60);
    let bot = net.spawn((boxer(), StepCount::default()));
    net.edit::<Controls>(bot).walk = Vec2::X;
    net.edit::<Controls>(bot).punch = true;
    net.run_for(secs(10));
    assert_eq!(net.edit::<StepCount>(bot).0, 600);
    assert!((place(&mut net, bot).x - 60.0).abs() < 0.01);
    assert_eq!(net.seen::<Boxer>(guest, bot).unwrap().punches, 1);
    assert_nothing_logged();
}

#[test]
fn an_input_can_name_an_entity_that_its_owner_sees() {
    #[derive(Component, NetSync, Default)]
    #[sync(input)]
    struct Orders(#[sync(once)] Option<Entity>);
    let obey = |orders: Query<&Orders>, health: Query<&Health>, mut journal: ResMut<Journal>| {
        for target in orders.iter().filter_map(|orders| orders.0) {
            journal.note(format!("{:?}", health.get(target).ok().map(|health| health.hp)));
        }
    };
    let (mut net, [player]) = serve(move |app| {
        base(app);
        app.sync_component::<Orders>().add_systems(Simulate, obey);
    });
    let (general, target) = (net.spawn_for(player, Orders::default()), net.spawn(health(7)));
    net.settle();
    net.edit_on::<Orders>(player, general).0 = net.replica(player, target);
    net.settle();
    assert_eq!([net.journal(player), take_journal(net.server())], [["Some(7)"]; 2]);
}

#[test]
fn a_required_input_is_taken_off_the_replicas_of_other_players() {
    #[derive(Component, NetSync, Default)]
    #[require(Controls, Boxer, SyncTransform)]
    struct Fighter;
    let (mut net, [owner, other]) = serve(|app: &mut App| {
        app.sync_component::<Fighter>();
        boxing(app);
    });
    let fighter = net.spawn_for(owner, Fighter);
    net.settle();
    let has = |net: &mut TestNet, player| {
        [
            net.seen::<Controls>(player, fighter).is_some(),
            net.seen::<Predicted>(player, fighter).is_some(),
        ]
    };
    assert_eq!([has(&mut net, owner), has(&mut net, other)], [[true; 2], [false; 2]]);
}

#[test]
fn an_idle_player_sends_and_gets_no_messages() {
    let (mut net, [(player, _)]) = boxers(boxing);
    let before = (net.bytes_sent(player), net.bytes_received(player));
    net.run_for(secs(2));
    assert_eq!((net.bytes_sent(player), net.bytes_received(player)), before);
    let profile = net.client(player).resource::<NetProfile>();
    let [inputs, confirmations] =
        [profile.usage("inputs").unwrap().sent, profile.usage("confirmations").unwrap().received];
    assert!(inputs.count <= 31.0 && inputs.bytes <= 12.0 * inputs.count, "{profile}");
    assert!(confirmations.bytes <= 16.0 * confirmations.count, "{profile}");
}

#[test]
fn a_further_input_leaves_the_first_one_alone() {
    #[derive(Component, NetSync, Default)]
    #[sync(input)]
    struct Trigger(#[sync] bool);
    let (mut net, [who @ (player, avatar)]) = boxers(|app| {
        boxing(app);
        app.sync_component::<Trigger>();
    });
    controls(&mut net, who).walk = Vec2::X;
    net.run_for(secs(1));
    controls(&mut net, who).punch = true;
    net.server().entity_mut(avatar).insert(Trigger::default());
    net.run_for(secs(1));
    net.edit_on::<Trigger>(player, avatar).0 = true;
    net.run_for(secs(1));
    assert!(net.edit::<Trigger>(avatar).0);
    assert_eq!((missed(&mut net, player), net.edit::<Boxer>(avatar).punches), (vec![], 1));
}
