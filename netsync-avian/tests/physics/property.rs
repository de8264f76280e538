//! Whatever the server does to its bodies, and whatever the link loses, all come to the same rest.

use avian3d::prelude::*;
use fastrand::Rng;

use crate::{
    game::{self, *},
    support::*,
};

fn meddle(net: &mut TestNet, rng: &mut Rng, players: [TestClient; 3], bodies: &mut Vec<Entity>) {
    let spot = vec3(rng.f32() * 6.0 - 3.0, 1.0 + rng.f32() * 2.0, rng.f32() * 6.0 - 3.0);
    let Some(body) =
        rng.choice(bodies.iter().copied()).filter(|_| rng.u8(..8) > 0 || bodies.len() > 6)
    else {
        return bodies.push(net.spawn((cube(0.8, spot), KeepOnLeave)));
    };
    let owner = net.owner(players[rng.usize(..3)]);
    let mut body = net.server().entity_mut(body);
    match rng.u8(..16) {
        0 | 1 => _ = body.insert(owner),
        2 => _ = body.remove::<OwnedBy>(),
        3 | 4 => _ = body.insert(PredictedByAll),
        5 => _ = body.remove::<(PredictedByAll, Predicted)>(),
        6 => _ = body.insert(TakenOnTouch),
        7 => _ = body.remove::<TakenOnTouch>().insert(SyncTransform::default()),
        8 => _ = body.insert(Position(spot)),
        9 | 10 => _ = body.insert(LinearVelocity(spot)),
        11 => _ = body.insert(HiddenFrom(vec![owner.0])),
        12 => _ = body.remove::<HiddenFrom>(),
        13 => _ = body.insert(RigidBody::Static),
        14 => _ = body.insert(RigidBody::Dynamic),
        _ => {
            bodies.retain(|&other| other != body.id());
            body.despawn();
        }
    }
}

fn play(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let (mut net, [a, b]) = join(TestNet::host(game::plugin));
    let players @ [server, ..] = [net.host_player(), a, b];
    net.set_link(a, Link::wan().with_loss(0.1));
    let runners = [(a, 5.0), (b, -5.0)]
        .map(|(player, x)| (player, net.spawn((runner(Vec2::X * x), net.owner(player)))));
    net.run_for(secs(1.5));
    let mut bodies = Vec::new();
    for _ in 0..60 {
        meddle(&mut net, &mut rng, players, &mut bodies);
        for (player, runner) in runners {
            let walk = Vec2::from_angle(rng.f32() * 6.3) - net.place(player, runner).xz() * 0.2;
            net.on(player, runner).get_mut::<Controls>().unwrap().walk = walk;
        }
        net.run_for(FRAME * rng.u32(1..12));
    }

    for (_, runner) in runners {
        net.server().despawn(runner);
    }
    for &body in &bodies {
        net.on(server, body).remove::<(OwnedBy, HiddenFrom)>();
    }
    for _ in 0..30 {
        net.run_for(secs(1.0));
        let is_still = |&body: &Entity| {
            net.get::<SyncBody>(server, body).is_resting()
                || net.get::<RigidBody>(server, body).is_static()
        };
        if bodies.iter().all(is_still) {
            break;
        }
    }
    net.run_for(secs(2.0));
    net.missed(b);
    net.run_for(secs(0.5));
    assert_eq!(net.missed(b), NOTHING, "seed {seed}");
    for (body, player) in bodies.iter().flat_map(|&body| [(body, a), (body, b)]) {
        let error = net.get::<Position>(player, body).distance(net.place(server, body));
        let is_static = net.get::<RigidBody>(server, body).is_static();
        assert!(error <= if is_static { 0.01 } else { 0.0 }, "seed {seed}: {body} is {error} off");
    }
    net.assert_in_sync();
    assert_eq!(logs(), NOTHING, "seed {seed}");
}

#[test]
fn all_come_to_the_same_rest() {
    let seeds = std::env::var("NETSYNC_SEEDS").unwrap_or("3".into());
    let (first, end) = seeds.split_once("..").unwrap_or(("0", &seeds));
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        println!("seed {seed}");
        play(seed);
    }
}
