//! `PredictedByAll`: everyone who sees an entity predicts it.

use super::{
    rewinding::{Shots, sniping},
    *,
};

#[derive(Component, NetSync, Default)]
struct Stamina {
    #[sync(predict, private)]
    used: u32,
    #[sync(predict)]
    steps: u32,
}

fn tire(mut all: Query<&mut Stamina, With<Predicted>>) {
    for mut stamina in &mut all {
        stamina.steps += 1;
    }
}

fn tiring(app: &mut App) {
    boxing(app);
    app.sync_component::<Stamina>().add_systems(Simulate, tire);
}

fn predicted_place(net: &mut TestNet, player: TestClient, entity: Entity) -> Vec3 {
    net.seen::<Transform>(player, entity).unwrap().translation
}

#[test]
fn a_viewer_predicts_another_player_from_its_held_input_and_never_from_a_press() {
    let (mut net, [who @ (owner, avatar), (viewer, _)]) = boxers(boxing);
    net.server().entity_mut(avatar).insert(PredictedByAll);
    net.run_for(secs(1));
    controls(&mut net, who).walk = Vec2::X;
    controls(&mut net, who).punch = true;
    net.run_for(secs(1));
    assert_eq!(net.journal(viewer).len(), 1);
    missed(&mut net, viewer);

    net.run_for(secs(2));
    assert_eq!(missed(&mut net, viewer), [""; 0]);
    assert_eq!(net.seen::<Boxer>(viewer, avatar).unwrap().punches, 1);
    let [of_owner, of_viewer] =
        [owner, viewer].map(|player| predicted_place(&mut net, player, avatar));
    assert!(of_viewer.distance(of_owner) < 0.25 && of_viewer.x > place(&mut net, avatar).x + 0.3);
    assert_nothing_logged();
}

#[test]
fn a_viewer_steers_nothing_and_gets_no_private_field() {
    let (mut net, [(a, avatar), (b, _)]) = boxers(tiring);
    net.server().entity_mut(avatar).insert((PredictedByAll, Stamina { used: 7, steps: 0 }));
    for (owner, viewer) in [(a, b), (b, a), (a, b)] {
        let client = net.client_entity(owner);
        net.server().entity_mut(avatar).insert(OwnedBy(client));
        net.run_for(secs(1));
        controls(&mut net, (viewer, avatar)).walk = Vec2::X;
        missed(&mut net, viewer);
        net.run_for(secs(1));
        assert_eq!(missed(&mut net, viewer), [""; 0]);
        assert_eq!(
            [place(&mut net, avatar), predicted_place(&mut net, viewer, avatar)],
            [Vec3::ZERO; 2]
        );
        let steps = net.edit::<Stamina>(avatar).steps;
        for (player, used) in [(owner, 7), (viewer, 0)] {
            let stamina = net.seen::<Stamina>(player, avatar).unwrap();
            assert!(stamina.used == used && stamina.steps > steps);
        }
    }
}

#[test]
fn prediction_follows_sight_and_ends_with_the_marker() {
    let (mut net, [a, b]) = serve(tiring);
    let hidden = HiddenFrom(vec![net.client_entity(b)]);
    let ball = net.spawn((PredictedByAll, Stamina::default(), hidden));
    net.run_for(secs(2));
    let received = net.bytes_received(b);
    net.run_for(secs(1));
    assert_eq!(net.bytes_received(b), received);
    assert!(net.seen::<Predicted>(a, ball).is_some());

    net.server().entity_mut(ball).remove::<HiddenFrom>();
    net.run_for(secs(1));
    assert!(net.seen::<Predicted>(b, ball).is_some());
    net.server().entity_mut(ball).remove::<(PredictedByAll, Predicted)>();
    net.settle();
    assert!(net.seen::<Predicted>(a, ball).is_none());
    net.assert_in_sync();
}

#[test]
fn a_rider_of_what_all_predict_is_rewound_to_where_it_was_drawn() {
    let drive =
        |time: Res<Time>, mut lifts: Query<&mut Transform, (With<Rideable>, With<Predicted>)>| {
            for mut lift in &mut lifts {
                lift.translation.y += 5.0 * time.delta_secs();
            }
        };
    let (mut net, [who @ (player, _)]) = boxers(move |app| {
        sniping(app);
        app.add_systems(PostSimulate, drive);
    });
    let lift =
        net.spawn((SyncTransform::default(), Rideable::new(99.0), PredictedByAll, Rewindable));
    let rider = net.spawn((SyncTransform::default(), Rewindable, StandsOn::new(lift), walks(3.0)));
    net.run_for(secs(4));
    controls(&mut net, who).fire = true;
    while net.client(player).resource::<Shots>().0.is_empty() {
        net.step();
    }
    let shown = drawn(&mut net, player, rider);
    net.run_for(millis(400));
    let found: Vec<_> = net.server().resource::<Shots>().0.values().flatten().collect();
    // The lift is drawn as a blend of two steps, which are 8 cm apart.
    assert!(found.len() == 1 && found[0].distance(shown) < 0.1, "{found:?} for {shown}");
}

#[test]
fn the_confirmed_pose_is_a_round_trip_behind_for_as_long_as_it_is_predicted() {
    let (mut net, [who @ (player, avatar)]) = boxers(boxing);
    controls(&mut net, who).walk = Vec2::X;
    net.run_for(secs(1));
    let confirmed = net.seen::<SyncTransform>(player, avatar).unwrap().confirmed().unwrap();
    let behind = (predicted_place(&mut net, player, avatar) - confirmed.translation).x / SPEED;
    assert!((0.13..0.25).contains(&behind), "{behind}");
    net.server().entity_mut(avatar).remove::<OwnedBy>();
    net.run_for(secs(1));
    assert_eq!(net.seen::<SyncTransform>(player, avatar).unwrap().confirmed(), None);
}

#[test]
fn a_pose_comes_to_rest_with_the_servers_when_from_owner_changes_while_it_is_predicted() {
    let (mut net, [(player, _)]) = boxers(boxing);
    net.force_replays(player, true);
    let sync = |from_owner| SyncTransform::default().with_from_owner(from_owner);
    for (frames, was_from_owner) in (0..8).flat_map(|frames| [(frames, true), (frames, false)]) {
        let body = (Boxer::default(), sync(was_from_owner), SyncVelocity::default());
        let ball = net.spawn((body, PredictedByAll));
        for _ in 0..60 {
            net.edit::<SyncVelocity>(ball).linear.x += 0.1234;
            net.edit::<Transform>(ball).translation.x += 0.1234;
            net.step();
        }
        net.server().entity_mut(ball).insert(sync(!was_from_owner));
        // The resend of the new setting may then come after the last sample.
        net.set_links(player, clean(), dead_link());
        net.run_for(FRAME_60 * frames);
        net.set_link(player, clean());
        for _ in 0..120 {
            net.step();
            assert!(net.seen::<SyncTransform>(player, ball).is_some());
            assert!(net.seen::<SyncVelocity>(player, ball).is_some());
        }
        let confirmed = net.seen::<SyncTransform>(player, ball).unwrap().confirmed();
        assert_eq!(confirmed.is_some(), was_from_owner);
        missed(&mut net, player);
        net.run_for(millis(500));
        let error = drawn(&mut net, player, ball).distance(place(&mut net, ball));
        assert!(error < 0.01, "{error} off with {frames} frames lost, from {was_from_owner}");
        assert_eq!(missed(&mut net, player), [""; 0]);
        net.server().despawn(ball);
    }
    assert_nothing_logged();
}

#[test]
fn an_owner_who_is_to_write_its_predicted_pose_fades_back_to_the_servers() {
    let (mut net, [who @ (player, avatar)]) = boxers(boxing);
    controls(&mut net, who).walk = Vec2::X;
    net.run_for(secs(1));
    net.edit::<Boxer>(avatar).is_rooted = true;
    net.server().entity_mut(avatar).insert(SyncTransform::from_owner());
    let [velocities] = drawn_velocities(&mut net, [player], avatar, 60);
    assert_speeds(&[velocities], -SPEED..=SPEED * 1.5);
}
