//! What is drawn of predicted entities.

use super::*;

#[test]
fn steady_walking_is_drawn_steadily_by_the_owner_a_host_and_a_third_player() {
    let (mut net, players @ [host, owner, _]) = three_players(boxing);
    net.set_frame_time(secs(1) / 144);
    for walker in [owner, host] {
        let avatar = net.spawn_for(walker, boxer());
        net.server().entity_mut(avatar).insert(fine(SyncTransform::default()));
        net.run_for(secs(1));
        controls(&mut net, (walker, avatar)).walk = Vec2::X;
        net.run_for(secs(8));
        let speed = SPEED * 60.0 / 144.0;
        assert_speeds(&drawn_velocities(&mut net, players, avatar, 300), 0.9 * speed..=1.1 * speed);
    }
    assert_eq!(missed(&mut net, owner), [""; 0]);
}

#[test]
fn a_correction_is_drawn_one_way_and_gently_and_a_teleport_at_once() {
    let (mut net, [(player, avatar)]) = boxers(boxing);
    net.set_frame_time(secs(1) / 240);
    net.run_for(secs(1));
    let moves = |net: &mut TestNet| -> Vec<f32> {
        let [velocities] = drawn_velocities(net, [player], avatar, 120);
        velocities
            .iter()
            .map(|velocity| velocity.x / 60.0)
            .filter(|moved| moved.abs() > 1e-5)
            .collect()
    };
    net.edit::<Transform>(avatar).translation.x = 1.0;
    let corrected = moves(&mut net);
    assert!(corrected.iter().all(|moved| (0.0..=0.1).contains(moved)), "{corrected:?}");
    assert!(corrected.len() <= 72 && drawn(&mut net, player, avatar).x == 1.0);
    net.server().commands().entity(avatar).teleport(Transform::from_xyz(3.0, 0.0, 0.0));
    assert_eq!(moves(&mut net), [2.0]);
}

#[test]
fn a_teleport_in_a_step_is_predicted() {
    let blink = |boxers: Query<(Entity, &Controls, &Transform)>, mut commands: Commands| {
        for (boxer, _, here) in boxers.iter().filter(|(_, controls, _)| controls.fire) {
            commands
                .entity(boxer)
                .teleport(here.with_translation(here.translation + Vec3::X * 5.0));
        }
    };
    let (mut net, [who @ (player, avatar), (watcher, _)]) = boxers(move |app| {
        boxing(app);
        app.add_systems(Simulate, blink.after(Walk));
    });
    net.force_replays(player, true);
    controls(&mut net, who).fire = true;
    for velocities in drawn_velocities(&mut net, [player, watcher], avatar, 60) {
        assert_eq!(velocities.iter().filter(|velocity| velocity.x != 0.0).count(), 1);
    }
    assert_eq!(missed(&mut net, player), [""; 0]);
    assert_nothing_logged();
}
