//! Moving entities that each have their own list of viewers.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;

use crate::{support::*, tape};

#[derive(Component, NetSync, Clone, Default)]
struct Scout {
    #[sync]
    number: usize,
    #[sync(unreliable, precision = 1.0)]
    place: Vec2,
    #[sync(unreliable)]
    written_in: u32,
}

impl Scout {
    /// Each goes at its own speed, so that another's values or trend would show.
    fn at(number: usize, tick: u32) -> Self {
        let place = vec2((number as u32 * tick) as f32, (tick * tick % 97) as f32);
        Self { number, place, written_in: tick }
    }
}

fn scouts(app: &mut App) {
    base(app);
    app.sync_component::<Scout>();
}

fn list(net: &TestNet, clients: &[TestClient], bits: usize) -> OnlyVisibleTo {
    let chosen = clients.iter().enumerate().filter(|(bit, _)| bits >> bit & 1 == 1);
    OnlyVisibleTo(chosen.map(|(_, &client)| net.client_entity(client)).collect())
}

#[test]
fn a_client_is_only_ever_shown_values_from_while_it_was_on_the_list() {
    for seed in 0..6 {
        let mut rng = Rng::with_seed(seed);
        let (mut net, clients) = serve::<4>(scouts);
        for (number, client) in clients.into_iter().enumerate() {
            let link = Link::ideal().with_delay(millis(40 * number as u64)).with_jitter(millis(50));
            net.set_link(client, link.with_loss(0.1 * (seed % 3) as f64).with_seed(seed));
        }
        let mut all: Vec<_> = (0..40)
            .map(|number| (net.spawn((Scout::at(number, 0), OnlyVisibleTo(Vec::new()))), 0))
            .collect();
        let mut allowed = HashSet::new();
        let mut shown = HashMap::new();
        for tick in 1..150 {
            let share_that_moves = [1.0, 0.2, 0.0][tick as usize / 10 % 3];
            for (number, (entity, viewers)) in all.iter_mut().enumerate() {
                if rng.f32() < 0.01 {
                    net.server().despawn(*entity);
                    *entity = net.spawn(Scout::at(number, tick));
                }
                if rng.f32() < 0.15 {
                    *viewers ^= 1 << rng.usize(..4);
                }
                let list = list(&net, &clients, *viewers);
                net.server().entity_mut(*entity).insert(list);
                if rng.f32() < share_that_moves {
                    *net.edit(*entity) = Scout::at(number, tick);
                }
                let written_in = net.server().get::<Scout>(*entity).unwrap().written_in;
                let seats = (0..4).filter(|seat| *viewers >> seat & 1 == 1);
                allowed.extend(seats.map(|seat| (seat, number, written_in)));
            }
            net.step();
            for (seat, client) in clients.into_iter().enumerate() {
                let world = net.client(client);
                for (replica, &Scout { number, place, written_in }) in
                    world.query::<(Entity, &Scout)>().iter(world)
                {
                    assert!(allowed.contains(&(seat, number, written_in)), "seed {seed}");
                    assert_eq!(place, Scout::at(number, written_in).place, "seed {seed}");
                    assert!(
                        shown.insert((seat, replica), written_in) <= Some(written_in),
                        "seed {seed}"
                    );
                }
            }
        }
        net.settle();
        net.assert_in_sync();
    }
}

#[test]
fn what_a_client_does_not_see_costs_it_nothing() {
    let (mut net, clients) = serve::<2>(scouts);
    let entities = [1, 2].map(|bits| net.spawn((Scout::default(), list(&net, &clients, bits))));
    // Losses turn repeats on, which carry the block's later versions.
    let distant = Link::ideal().with_delay(millis(100));
    net.set_link(clients[1], distant.with_loss(0.1));
    let mut before = 0;
    for tick in 1..200 {
        *net.edit(entities[0]) = Scout::at(0, tick);
        match tick {
            ..100 | 120 => *net.edit(entities[1]) = Scout::at(1, tick),
            100 => net.set_link(clients[1], distant),
            150 => before = net.bytes_received(clients[1]),
            _ => {}
        }
        net.step();
    }
    net.settle();
    net.assert_in_sync();
    assert_eq!(net.bytes_received(clients[1]), before);
}

#[test]
fn lists_that_change_for_others_add_few_bytes() {
    let bytes = |has_lists: bool, players: usize| {
        let (mut net, clients) = serve::<8>(scouts);
        let clients = &clients[..players];
        let entities: Vec<_> = (0..100).map(|number| net.spawn(Scout::at(number, 0))).collect();
        let mut before = 0;
        for tick in 0..40 {
            for (number, &entity) in entities.iter().enumerate() {
                if has_lists {
                    let list = list(&net, clients, (number + tick / 5) << 1 | 1);
                    net.server().entity_mut(entity).insert(list);
                }
                net.edit::<Scout>(entity).place = Scout::at(number, tick as u32).place;
            }
            if tick == 10 {
                before = net.bytes_received(clients[0]);
            }
            net.step();
        }
        net.bytes_received(clients[0]) - before
    };
    // With few players, many entities have the same list.
    for players in [2, 8] {
        let [without, with] = [false, true].map(|has_lists| bytes(has_lists, players));
        assert!(with < 2 * without, "{with} bytes against {without}, with {players} players");
    }
}

/// All that a client in a room is sent, while a scout that it doesn't see does this.
fn bytes_beside_hidden_scout(is_in_same_room: bool, moves: bool) -> Vec<u8> {
    let mut net = TestNet::new(scouts);
    let ([tape], mut configs) = tape::serve(&mut net);
    let client = net.add_app(scouts);
    net.client(client).commands().connect(configs.remove(0));
    net.run_for(secs(1));
    let rooms = [(); 2].map(|()| net.server().spawn(Room::default()).id());
    let viewer = net.client_entity(client);
    net.server().commands().entity(viewer).join_room(rooms[0]);
    let hidden_in = InRoom(rooms[usize::from(!is_in_same_room)]);
    let hidden = net.spawn((Scout::default(), OnlyVisibleTo(Vec::new()), hidden_in));
    net.run_for(secs(1));
    tape.take();

    let visible = || (Scout::default(), OnlyVisibleTo(vec![viewer]), InRoom(rooms[0]));
    let seen = net.spawn(visible());
    for tick in 1..160 {
        if moves {
            *net.edit(hidden) = Scout::at(7, tick);
        }
        match tick {
            // After a pause, the server may have dropped the version that the client holds.
            ..10 | 150.. => *net.edit(seen) = Scout::at(1, tick),
            50 => _ = net.spawn(visible()),
            _ => {}
        }
        // Without acknowledgements, the last change is sent again.
        net.set_frozen(client, (8..40).contains(&tick));
        net.step();
    }
    net.settle();
    net.assert_in_sync();
    tape.take()
}

#[test]
fn no_byte_tells_a_client_where_a_hidden_entity_is_or_whether_it_moves() {
    let far_and_still = bytes_beside_hidden_scout(false, false);
    assert!(far_and_still.len() > 500);
    assert!(bytes_beside_hidden_scout(true, false) == far_and_still, "its room shows");
    assert!(bytes_beside_hidden_scout(false, true) == far_and_still, "its movement shows");
}
