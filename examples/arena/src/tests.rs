//! The game on the virtual clock.

use std::time::Duration;

use bevy::prelude::*;
use netsync::{prelude::*, testing::*};

use crate::{game, level, protocol::*, referee};

/// A dedicated server, and players on links of 150 ms whose avatars stand at these places.
fn arena<const N: usize>(places: [Vec3; N]) -> (TestNet, [(TestClient, Entity); N]) {
    let mut net = TestNet::new(game);
    net.set_frame_time(Duration::from_secs(1) / 60);
    net.server().commands().run_system_cached(referee::furnish);
    let players = places.map(|place| {
        let client = net.add_client();
        net.set_link(client, Link::ideal().with_delay(Duration::from_millis(75)));
        net.run_for(Duration::from_secs(1));
        net.client(client).commands().send_command(Join { name: String::new() });
        net.run_for(Duration::from_millis(500));
        let owner = net.client_entity(client);
        let avatar = net.server().get::<Owns>(owner).unwrap().iter().next().unwrap();
        net.server().commands().entity(avatar).teleport(Transform::from_translation(place));
        (client, avatar)
    });
    net.run_for(Duration::from_secs(4));
    (net, players)
}

fn controls(net: &mut TestNet, (client, avatar): (TestClient, Entity)) -> Mut<'_, Controls> {
    let replica = net.replica(client, avatar).unwrap();
    net.client(client).get_mut(replica).unwrap()
}

fn place(net: &mut TestNet, entity: Entity) -> Vec3 {
    net.server().get::<Transform>(entity).unwrap().translation
}

#[test]
fn a_ride_on_the_lift_is_never_corrected() {
    let (mut net, [(client, avatar)]) = arena([level::LIFT_BOTTOM.with_y(3.2)]);
    net.mispredictions(client);
    let mut heights = Vec::new();
    for _ in 0..80 {
        net.run_for(Duration::from_millis(100));
        heights.push(place(&mut net, avatar).y);
    }
    assert!(heights.iter().any(|&y| y < 0.1) && heights.iter().any(|&y| y > 2.9), "{heights:?}");
    let missed: Vec<_> = net.mispredictions(client).into_iter().map(|miss| miss.field).collect();
    assert_eq!(missed, [""; 0]);
}

#[test]
fn beams_knock_a_foe_out_and_a_rocket_throws_one() {
    let spots = [vec3(-3.0, 0.1, 5.0), vec3(3.0, 0.1, 5.0)];
    let (mut net, [red, (_, blue)]) = arena(spots);
    controls(&mut net, red).aim(spots[0], spots[1] + level::CHEST);
    controls(&mut net, red).launch = true;
    net.run_for(Duration::from_secs(3));
    assert_eq!(net.server().get::<Player>(blue).unwrap().health, 60);
    let landed = place(&mut net, blue);
    assert!(landed.x > 6.0, "{landed}");

    controls(&mut net, red).aim(spots[0], landed + level::CHEST);
    net.server().get_mut::<Player>(blue).unwrap().health = 20;
    controls(&mut net, red).shoot = true;
    net.run_for(Duration::from_millis(300));
    assert_eq!(net.server().get::<Player>(red.1).unwrap().knockouts, 1);
    assert_eq!(net.server().get::<Player>(blue).unwrap().health, 100);
}

#[test]
fn a_bot_gets_the_ball_past_the_crates() {
    let mut net = TestNet::new(game);
    net.set_frame_time(Duration::from_secs(1) / 30);
    net.server().commands().run_system_cached(referee::furnish);
    net.server().commands().run_system_cached_with(referee::add_player, ("Bot".into(), None));
    fastrand::seed(1);
    for _ in 0..120 {
        net.run_for(Duration::from_secs(1));
        if net.server().resource::<Score>().0[0] > 0 {
            return;
        }
    }
    panic!("no goal in two minutes");
}
