//! What waits for the interpolated time, and what doesn't.

use crate::{
    interpolation::{Avatar, STEP, Walker, walkers},
    support::*,
};

#[derive(ClientRpc, Serialize, Deserialize)]
#[sync(on = Walker, timed)]
struct Hit;

#[derive(ClientRpc, Serialize, Deserialize)]
#[sync(on = Walker)]
struct Marked;

#[derive(ClientRpc, Serialize, Deserialize)]
#[sync(on = Avatar, timed)]
struct Wave;

#[derive(ClientRpc, Serialize, Deserialize)]
#[sync(timed)]
struct Thunder;

fn timed(app: &mut App) {
    walkers(app);
    app.add_client_rpc(
        |hit: FromServer<Hit>, walkers: Query<&Walker>, mut journal: ResMut<Journal>| {
            journal.note(format!(
                "hit at {:?}",
                walkers.get(hit.target()).ok().map(|walker| walker.0)
            ));
        },
    )
    .add_client_rpc(
        |marked: FromServer<Marked>, scope: Query<&InScope>, mut journal: ResMut<Journal>| {
            journal.note(format!("marked {}", scope.contains(marked.target())));
        },
    )
    .add_client_rpc(|_: FromServer<Wave>, mut journal: ResMut<Journal>| journal.note("wave"))
    .add_client_rpc(|_: FromServer<Thunder>, mut journal: ResMut<Journal>| journal.note("thunder"))
    .add_hook(
        field!(Health, hp),
        |change: FieldChange<u32>, scope: Query<&InScope>, mut journal: ResMut<Journal>| {
            journal.note(format!("hp {} {}", change.new, scope.contains(change.entity)));
        },
    )
    .add_observer(|_: OnDespawn<Walker>, mut journal: ResMut<Journal>| journal.note("gone"));
}

fn far_client() -> (TestNet, TestClient) {
    let (mut net, [a]) = serve(timed);
    net.set_frame_time(FRAME_60);
    net.set_link(a, Link::ideal().with_delay(millis(100)));
    net.run_for(secs(10));
    (net, a)
}

/// How many frames pass until the client notes `line`.
fn frames_until(net: &mut TestNet, client: TestClient, line: &str) -> usize {
    let heard = |_: &usize| {
        net.step();
        net.journal(client).iter().any(|noted| noted.starts_with(line))
    };
    (1..200).find(heard).unwrap()
}

#[test]
fn a_bullet_is_shown_from_its_muzzle_to_the_wall_before_it_hits_and_vanishes() {
    let (mut net, a) = far_client();
    let bullet = net.spawn(Walker(0.0));
    let mut shown = Vec::new();
    for frame in 0..120 {
        if frame <= 40 {
            net.edit::<Walker>(bullet).0 = frame as f32 * STEP;
        }
        if frame == 40 {
            net.server().commands().entity(bullet).send_rpc(To::All, Hit).despawn();
        }
        net.step();
        shown.extend(net.seen::<Walker>(a, bullet).map(|walker| walker.0));
        assert_eq!(count::<Walker>(net.client(a)), count::<InScope>(net.client(a)));
    }
    assert!(
        shown[0] <= 2.5 * STEP && shown.ends_with(&[2.0]) && (36..=46).contains(&shown.len()),
        "{shown:?}"
    );
    assert_eq!(net.journal(a), ["hit at Some(2.0)", "gone"]);
}

#[test]
fn a_timed_rpc_plays_when_the_entity_gets_there_and_a_plain_one_at_once() {
    let (mut net, a) = far_client();
    let walker = net.spawn(Walker(0.0));
    let mut noted = Vec::new();
    for frame in 0..120 {
        net.edit::<Walker>(walker).0 = frame as f32 * STEP;
        if frame == 60 {
            net.server().commands().entity(walker).send_rpc(To::All, Hit).send_rpc(To::All, Marked);
        }
        net.step();
        noted.extend(net.journal(a));
    }
    let at: f32 =
        noted[1].trim_start_matches("hit at Some(").trim_end_matches(')').parse().unwrap();
    assert!(noted[0] == "marked true" && (at - 3.0).abs() <= 2.0 * STEP, "{noted:?}");
}

#[test]
fn only_interpolated_entities_wait_to_appear_and_their_hooks_wait_with_them() {
    let (mut net, a) = far_client();
    net.spawn(health(1));
    net.spawn((health(2), Walker(0.0)));
    let plain = frames_until(&mut net, a, "hp 1 true");
    assert!(plain <= 9 && frames_until(&mut net, a, "hp 2 true") >= 5);
}

#[test]
fn a_plain_rpc_has_its_target_appear_early() {
    let (mut net, a) = far_client();
    net.server().commands().spawn((Networked, Walker(0.0))).send_rpc(To::All, Marked);
    assert!(frames_until(&mut net, a, "marked true") <= 9);
}

#[test]
fn a_timed_rpc_about_nothing_plays_at_the_shown_time() {
    let (mut net, a) = far_client();
    net.spawn(Walker(0.0));
    net.settle();
    let sent = net.server().resource::<NetClock>().now();
    net.server().commands().send_rpc(To::All, Thunder);
    assert!(frames_until(&mut net, a, "thunder") > 12);
    assert!(net.client(a).resource::<NetClock>().shown().abs_diff(sent) < millis(40));
}

#[test]
fn a_timed_rpc_is_not_lost_when_its_entity_leaves_first() {
    let (mut net, a) = far_client();
    let (walker, room) = (net.spawn(Walker(1.0)), net.server().spawn(Room::default()).id());
    net.settle();
    net.server().commands().entity(walker).send_rpc(To::All, Hit).move_to_room(room);
    net.settle();
    assert_eq!(net.journal(a), ["hit at Some(1.0)", "gone"]);
}

#[test]
fn whoever_moves_an_entity_plays_its_timed_rpcs_at_once() {
    let (mut net, [host, guest]) = host_and_guest(timed);
    net.set_frame_time(FRAME_60);
    let [hosts, guests] = [host, guest].map(|owner| net.spawn_for(owner, Avatar(0.0)));
    for (avatar, mover, watcher) in [(hosts, host, guest), (guests, guest, host)] {
        net.settle();
        net.server().commands().entity(avatar).send_rpc(To::All, Wave);
        assert!(frames_until(&mut net, mover, "wave") <= 3);
        assert!(frames_until(&mut net, watcher, "wave") >= 4);
    }
}

#[test]
fn a_slow_entity_does_not_delay_a_timed_rpc() {
    let (mut net, a) = far_client();
    let frames = |net: &mut TestNet| {
        net.server().commands().send_rpc(To::All, Thunder);
        frames_until(net, a, "thunder")
    };
    let alone = frames(&mut net);
    net.spawn(SyncTransform::default().with_interval(secs(1)));
    net.run_for(secs(5));
    assert!(frames(&mut net) <= alone + 2);
}
