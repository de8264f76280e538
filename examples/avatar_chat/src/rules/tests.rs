//! The rules, against a client that sends what an honest one never would.

use std::time::Duration;

use netsync::testing::*;

use super::*;
use crate::{movement::Intent, protocol};

/// A server, a client that has joined over a bad link, and its avatar on each.
fn joined() -> (TestNet, TestClient, Entity, Entity) {
    let mut net = TestNet::new(|app: &mut App| {
        app.add_plugins((protocol::plugin, plugin, movement::plugin));
    });
    let a = net.add_client();
    net.set_link(a, Link::wan().with_jitter(Duration::from_millis(80)).with_loss(0.1));
    net.client(a).commands().send_command(Join::default());
    net.settle();
    let avatar =
        net.server().query_filtered::<Entity, With<Avatar>>().single(net.server()).unwrap();
    let replica = net.replica(a, avatar).unwrap();
    (net, a, avatar, replica)
}

#[test]
fn running_and_jumping_at_full_speed_is_never_refused() {
    let (mut net, a, _, replica) = joined();
    net.client(a).entity_mut(replica).insert(Intent {
        forward: 1.0,
        turn: 0.5,
        run: true,
        jump: true,
    });
    let (mut last, mut travelled) =
        (net.client(a).get::<Transform>(replica).unwrap().translation, 0.0);
    for _ in 0..600 {
        net.step();
        let now = net.client(a).get::<Transform>(replica).unwrap().translation;
        let step = std::mem::replace(&mut last, now).xz().distance(now.xz());
        assert!(step <= 1.01 * RUN_SPEED / 30.0, "it was set back by {step}");
        travelled += step;
    }
    assert!(travelled > 80.0, "{travelled}");
}

#[test]
fn impossible_moves_are_refused() {
    let cheats: [fn(&mut Transform, usize); 3] = [
        |avatar, step| {
            avatar.translation = Quat::from_rotation_y(step as f32 * 0.2) * Vec3::Z * 8.0
        },
        |avatar, _| avatar.translation.y = 30.0,
        |avatar, _| avatar.scale = Vec3::splat(10.0),
    ];
    for cheat in cheats {
        let (mut net, a, avatar, replica) = joined();
        let (mut last, mut travelled) = (*net.server().get::<Transform>(avatar).unwrap(), 0.0);
        for step in 0..90 {
            cheat(&mut net.client(a).get_mut(replica).unwrap(), step);
            net.step();
            let now = *net.server().get::<Transform>(avatar).unwrap();
            travelled += std::mem::replace(&mut last, now).translation.distance(now.translation);
            assert_eq!((now.scale, now.translation.y), (Vec3::ONE, 0.0));
        }
        assert!(travelled <= 3.5 * RUN_SPEED);
        net.settle();
        net.assert_in_sync();
    }
}

#[test]
fn a_second_join_gets_no_second_avatar() {
    let (mut net, a, ..) = joined();
    net.client(a).commands().send_command(Join::default());
    net.settle();
    assert_eq!(net.server().query::<&Avatar>().iter(net.server()).count(), 1);
}

#[test]
fn the_ball_is_picked_up_carried_handed_over_and_left_behind() {
    let (mut net, a, avatar, replica) = joined();
    let b = net.add_client();
    net.client(b).commands().send_command(Join::default());
    net.settle();
    let ball = net.server().query_filtered::<Entity, With<Ball>>().single(net.server()).unwrap();
    let b_on_server = net.client_entity(b);
    let other = net.server().get::<Owns>(b_on_server).unwrap().iter().next().unwrap();
    let carrier_after = |net: &mut TestNet, user: TestClient, avatar| {
        let replica = net.replica(user, avatar).unwrap();
        net.client(user).commands().entity(replica).send_command(UseBall);
        net.settle();
        net.assert_in_sync();
        net.server().get::<ChildOf>(ball).map(ChildOf::parent)
    };
    assert_eq!(carrier_after(&mut net, b, other), None, "it is out of reach");
    assert_eq!(carrier_after(&mut net, a, avatar), Some(avatar));
    assert_eq!(carrier_after(&mut net, a, avatar), None, "nobody is near to take it");
    assert_eq!(carrier_after(&mut net, a, avatar), Some(avatar));
    let beside = *net.server().get::<Transform>(other).unwrap();
    net.server().commands().entity(avatar).teleport(beside);
    assert_eq!(carrier_after(&mut net, b, other), Some(avatar), "it can't be snatched");
    assert_eq!(carrier_after(&mut net, a, avatar), Some(other));

    net.client(b).commands().disconnect();
    net.settle();
    assert_eq!(carrier_after(&mut net, a, avatar), Some(avatar));
    let lobby = *net.server().get::<InRoom>(ball).unwrap();
    let c = net.add_client();
    net.client(c).commands().send_command(Join::default());
    net.settle();
    net.client(a).commands().entity(replica).send_command(ChangeRoom("garden".into()));
    net.settle();
    assert_eq!((net.replica(a, ball), net.server().get(ball)), (None, Some(&lobby)));
}
