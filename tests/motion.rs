//! Unreliable and quantized fields.

use std::f32::consts::{PI, TAU};

use crate::support::*;

#[derive(Component, NetSync, Clone, Copy, Debug, Default, PartialEq)]
struct Body {
    #[sync(unreliable, precision = 0.01)]
    position: Vec3,
    #[sync(unreliable, precision = 0.005)]
    rotation: Quat,
    #[sync(unreliable, angle, precision = 0.01)]
    heading: f32,
    #[sync(precision = 0.5)]
    stamina: f64,
}

#[derive(Component, NetSync, Clone, Debug, PartialEq)]
struct Status(#[sync(unreliable, hook = note_status)] String, #[sync(unreliable)] Option<Entity>);

fn note_status(change: FieldChange<String>, mut journal: ResMut<Journal>) {
    journal.note(change.new);
}

fn bodies(app: &mut App) {
    base(app);
    app.sync_component::<Body>().sync_component::<Status>();
}

fn at(x: f32) -> Body {
    Body { position: Vec3::X * x, ..Body::default() }
}

/// What a client that was there, and one that joins afterwards, make of `body`.
fn arrives_as(body: Body) -> Body {
    let (mut net, [a]) = serve(bodies);
    let entity = net.spawn(at(3.0));
    net.settle();
    *net.edit(entity) = body;
    let late = net.add_client();
    net.settle();
    net.assert_in_sync();
    let seen = *net.seen(a, entity).unwrap();
    assert_eq!(net.seen(late, entity), Some(&seen));
    seen
}

#[test]
fn zero_identity_and_round_numbers_arrive_exactly() {
    assert_eq!(arrives_as(Body::default()), Body::default());
    let round = Body {
        position: vec3(10.0, -0.07, 123.45),
        heading: PI / 2.0,
        stamina: 7.5,
        ..Body::default()
    };
    assert_eq!(arrives_as(round), round);
}

#[test]
fn far_away_positions_and_large_jumps_arrive() {
    for x in [1e7, -3e12, 1e30, f32::MIN] {
        assert_eq!(arrives_as(at(x)).position.x, x);
    }
}

#[test]
fn any_value_arrives_within_its_precision() {
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..40 {
        let mut number = || rng.f32() * 200.0 - 100.0;
        let rotation = Quat::from_vec4(vec4(number(), number(), number(), number())).normalize();
        let body = Body {
            position: vec3(number(), number(), number()),
            rotation,
            heading: number(),
            stamina: number().into(),
        };
        let seen = arrives_as(body);
        assert!(
            seen.position.abs_diff_eq(body.position, 0.00501)
                && (seen.stamina - body.stamina).abs() <= 0.25
        );
        assert!(2.0 * (seen.rotation * rotation.inverse()).xyz().length() <= 0.005);
        let turned = (seen.heading - body.heading + PI).rem_euclid(TAU) - PI;
        assert!(turned.abs() <= 0.00502 && seen.heading.abs() <= PI);
    }
}

#[test]
fn a_move_under_the_precision_or_a_whole_turn_is_no_change() {
    let (mut net, [a]) = serve(bodies);
    let entity = net.spawn(Body { heading: PI, ..Body::default() });
    net.settle();
    let before = net.bytes_received(a);
    *net.edit(entity) = Body {
        position: Vec3::splat(0.004),
        rotation: -Quat::IDENTITY,
        heading: -PI,
        stamina: 0.2,
    };
    net.settle();
    assert_eq!(net.bytes_received(a), before);
}

#[test]
fn a_million_small_steps_leave_at_most_half_a_step_of_error() {
    let (mut net, [a]) = serve(bodies);
    net.set_link(a, Link::wan());
    let entity = net.spawn(Body::default());
    for _ in 0..1000 {
        let mut body = net.edit::<Body>(entity);
        (0..1000).for_each(|_| body.position.x += 0.000_013_7);
        net.step();
    }
    net.settle();
    let x = net.edit::<Body>(entity).position.x;
    assert!(x > 13.0 && (net.seen::<Body>(a, entity).unwrap().position.x - x).abs() <= 0.005);
}

#[test]
fn nan_is_an_error_that_names_the_field_and_keeps_the_last_value() {
    let (mut net, [a]) = serve(bodies);
    let entity = net.spawn(at(1.0));
    net.settle();
    *net.edit(entity) = at(f32::NAN);
    net.settle();
    assert_logged_once("`Body.position` can't be sent: it holds NaN");
    assert_eq!(net.seen(a, entity), Some(&at(1.0)));
}

#[test]
fn the_latest_value_does_not_wait_behind_a_lost_packet() {
    let (mut net, [a]) = serve(bodies);
    let entity = net.spawn((at(0.0), health(0)));
    net.settle();
    net.server().entity_mut(entity).insert((at(1.0), health(1)));
    net.lose_a_tick(a);
    net.server().entity_mut(entity).insert((at(2.0), health(2)));
    net.step();
    assert_eq!(net.seen(a, entity), Some(&at(2.0)));
    assert_eq!(net.seen(a, entity), Some(&health(0)));
}

#[test]
fn a_lost_last_change_is_sent_again_and_then_all_is_quiet() {
    let (mut net, [a]) = serve(bodies);
    let entity = net.spawn(at(0.0));
    net.settle();
    net.edit::<Body>(entity).position.x = 2.0;
    net.lose_a_tick(a);
    net.settle();
    assert_eq!(net.seen(a, entity), Some(&at(2.0)));
    let before = (net.bytes_received(a), net.bytes_sent(a));
    net.run_for(secs(5));
    assert_eq!((net.bytes_received(a), net.bytes_sent(a)), before);
}

#[test]
fn values_never_go_back_however_packets_are_reordered() {
    let (mut net, [a]) = serve(bodies);
    let (entity, room) =
        (net.spawn(Status("0".into(), None)), net.server().spawn(Room::default()).id());
    net.on_client(a, |client| _ = client.join_room(room));
    net.settle();
    net.set_link(a, Link::wan().with_jitter(millis(200)).with_loss(0.2).with_duplicates(0.3));
    for step in 1..=200 {
        net.edit::<Status>(entity).0 = step.to_string();
        // A change of place sends it whole on the state lane too.
        match step % 20 {
            0 => _ = net.server().entity_mut(entity).insert(InRoom(room)),
            10 => _ = net.server().entity_mut(entity).remove::<InRoom>(),
            _ => {}
        }
        net.step();
    }
    net.settle();
    let seen: Vec<u32> = net.journal(a).iter().map(|line| line.parse().unwrap()).collect();
    assert!(seen.windows(2).all(|pair| pair[0] < pair[1]) && seen.ends_with(&[200]), "{seen:?}");
}

#[test]
fn values_that_overtake_their_spawn_are_kept_for_it() {
    let (mut net, [a]) = serve(bodies);
    let entity = net.spawn(at(1.0));
    net.lose_a_tick(a);
    *net.edit(entity) = at(2.0);
    while net.replica(a, entity).is_none() {
        net.step();
    }
    assert_eq!(net.seen(a, entity), Some(&at(2.0)));
}

#[test]
fn values_that_overtake_a_despawn_do_not_reach_the_old_tenant_of_their_slot() {
    let (mut net, [a]) = serve(bodies);
    let [_, old] = [0.0, 1.0].map(|x| net.spawn(at(x)));
    let link = Link::ideal().with_delay(millis(100));
    net.set_link(a, link);
    net.settle();
    net.server().despawn(old);
    net.set_links(a, link, dead_link());
    net.step();
    net.set_link(a, link);
    let new = net.spawn(at(50.0));
    net.step();
    *net.edit(new) = at(51.0);
    // The values arrive in this time, and the resend doesn't.
    net.run_for(millis(170));
    assert_eq!(net.seen(a, old), Some(&at(1.0)));
    net.settle();
    net.assert_in_sync();
}

#[test]
fn a_despawn_carries_a_last_value_that_the_motion_lane_lost() {
    let (mut net, [a]) = serve(bodies);
    let entity = net.spawn(Status("alive".into(), None));
    net.settle();
    net.edit::<Status>(entity).0 = "dying".into();
    net.lose_a_tick(a);
    net.server().despawn(entity);
    net.settle();
    assert_eq!(net.journal(a), ["alive", "dying"]);
}

#[test]
fn an_unreliable_field_may_hold_entities_and_outgrow_a_packet() {
    let (mut net, [a]) = serve(bodies);
    net.set_link(a, Link::wan().with_loss(0.1));
    let (friend, entity) = (net.spawn(()), net.spawn(Status(String::new(), None)));
    for len in (0..20_000).step_by(500) {
        *net.edit(entity) = Status("x".repeat(len), Some(friend));
        net.step();
    }
    net.settle();
    net.assert_in_sync();
    assert_eq!(net.replica(a, friend), net.seen::<Status>(a, entity).unwrap().1);
}

#[test]
fn a_walker_costs_about_three_bytes_a_tick() {
    let (mut net, [a]) = serve(bodies);
    net.set_link(a, Link::wan());
    let walkers: Vec<_> = (0..500).map(|n| net.spawn(at(n as f32))).collect();
    let mut before = 0;
    for tick in 0..60 {
        if tick == 30 {
            before = net.bytes_received(a);
        }
        for (n, &walker) in walkers.iter().enumerate() {
            net.edit::<Body>(walker).position += Quat::from_rotation_y(n as f32) * Vec3::X * 0.1;
        }
        net.step();
    }
    assert!((net.bytes_received(a) - before) / 30 / 500 < 3);
    net.settle();
    net.assert_in_sync();
}

#[test]
fn an_integer_with_precision_arrives_exactly_or_on_its_step() {
    #[derive(Component, NetSync, Debug, PartialEq)]
    struct Counts(
        #[sync(unreliable, precision = 1)] u32,
        #[sync(precision = 1)] i32,
        #[sync(precision = 10)] u8,
    );

    let (mut net, [a]) = serve(game(|app| app.sync_component::<Counts>()));
    let entity = net.spawn(Counts(0, 0, 0));
    for (sent, rounded) in [((u32::MAX, i32::MIN, 14), 10), ((16_777_217, -1, 255), 255)] {
        *net.edit(entity) = Counts(sent.0, sent.1, sent.2);
        net.settle();
        assert_eq!(net.seen(a, entity), Some(&Counts(sent.0, sent.1, rounded)));
    }
}

#[test]
fn a_steady_speed_takes_under_half_a_byte_for_each_entity_and_tick() {
    let (mut net, [a]) = serve(bodies);
    net.set_link(a, Link::ideal().with_delay(millis(100)));
    let entities: Vec<_> = (0..200).map(|_| net.spawn(at(0.0))).collect();
    let mut before = 0;
    for tick in 0..90 {
        for (speed, &entity) in entities.iter().enumerate() {
            *net.edit(entity) = at((speed * tick) as f32 / 100.0);
        }
        if tick == 60 {
            before = net.bytes_received(a);
        }
        net.step();
    }
    let bytes = net.bytes_received(a) - before;
    assert!(bytes < 200 * 30 / 2, "{bytes} bytes");
    net.settle();
    net.assert_in_sync();
}
