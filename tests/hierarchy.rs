//! `ChildOf`, and relationships of the game's own.

use crate::support::*;

#[derive(Component, NetSync)]
#[relationship(relationship_target = Riders)]
struct Rides(#[sync] Entity);

#[derive(Component)]
#[relationship_target(relationship = Rides)]
struct Riders(Vec<Entity>);

#[derive(Component, NetSync)]
#[relationship(relationship_target = Cargo)]
struct StowedIn(#[sync] Entity);

#[derive(Component)]
#[relationship_target(relationship = StowedIn, linked_spawn)]
struct Cargo(Vec<Entity>);

fn carts(app: &mut App) {
    base(app);
    app.sync_component::<Rides>().sync_component::<StowedIn>().add_observer(
        |on: OnDespawn<Health>, all: Query<&Health>, mut journal: ResMut<Journal>| {
            journal.note(format!("gone {}", all.get(on.entity).unwrap().hp))
        },
    );
}

/// The `hp` of each source, which names it.
fn sources<T: RelationshipTarget>(
    net: &mut TestNet,
    client: TestClient,
    target: Entity,
) -> Vec<u32> {
    net.settle();
    net.assert_in_sync();
    let all: Vec<_> = net.seen::<T>(client, target).into_iter().flat_map(T::iter).collect();
    all.into_iter()
        .map(|entity| net.client(client).get::<Health>(entity).map_or(0, |of| of.hp))
        .collect()
}

#[test]
fn children_keep_the_servers_order_for_present_players_and_joiners() {
    let (mut net, [a]) = serve(carts);
    let [one, two, three, four] = [1, 2, 3, 4].map(|hp| net.spawn(health(hp)));
    let cart = net.spawn(Shield);
    net.server().entity_mut(cart).add_children(&[three, one, two]);
    assert_eq!(sources::<Children>(&mut net, a, cart), [3, 1, 2]);
    let replica = net.replica(a, cart).unwrap();
    net.client(a).entity_mut(replica).with_child(());
    net.server().entity_mut(cart).insert_children(1, &[four]);
    assert_eq!(sources::<Children>(&mut net, a, cart), [3, 4, 1, 0, 2]);
    net.edit::<Children>(cart).swap(0, 3);
    assert_eq!(sources::<Children>(&mut net, a, cart), [2, 4, 1, 0, 3]);
    let b = net.add_client();
    assert_eq!(sources::<Children>(&mut net, b, cart), [2, 4, 1, 3]);
}

#[test]
fn one_child_among_a_thousand_comes_and_goes_for_tens_of_bytes() {
    let (mut net, [a]) = serve(carts);
    let cart = net.spawn(Shield);
    let first = (0..1000).map(|_| net.spawn(ChildOf(cart))).collect::<Vec<_>>()[0];
    net.settle();
    let before = net.bytes_received(a);
    net.server().despawn(first);
    net.spawn(ChildOf(cart));
    assert_eq!(sources::<Children>(&mut net, a, cart).len(), 1000);
    assert!(net.bytes_received(a) - before < 60);
}

#[test]
fn a_child_changes_parents_and_outlives_the_one_it_left() {
    let (mut net, [a]) = serve(carts);
    let [old, new] = [1, 2].map(|hp| net.spawn(health(hp)));
    let lamp = net.spawn((health(3), ChildOf(old)));
    net.settle();
    let replica = net.replica(a, lamp);
    net.server().entity_mut(lamp).insert(ChildOf(new));
    net.server().despawn(old);
    assert_eq!(sources::<Children>(&mut net, a, new), [3]);
    // Parent and child trade places in one tick.
    net.server().entity_mut(lamp).remove::<ChildOf>().add_child(new);
    assert_eq!(sources::<Children>(&mut net, a, lamp), [2]);
    assert_eq!((net.replica(a, lamp), net.journal(a)), (replica, vec!["gone 1".into()]));
    assert_nothing_logged();
}

#[test]
fn a_lamp_follows_its_cart_through_rooms_and_is_despawned_once_with_its_last_value() {
    let (mut net, [a, b]) = serve(carts);
    net.on_client(a, |client| _ = client.join_room("one"));
    net.on_client(b, |client| _ = client.join_room("two"));
    let cart = net.spawn(health(1));
    net.server().commands().entity(cart).move_to_room("one");
    let pole = net.server().spawn(ChildOf(cart)).id();
    let lamps = [net.spawn((health(2), ChildOf(cart))), net.spawn((health(3), ChildOf(pole)))];
    let seen = |net: &mut TestNet| {
        net.settle();
        net.assert_in_sync();
        [a, b].map(|client| count::<Health>(net.client(client)))
    };
    assert_eq!(seen(&mut net), [3, 0]);
    net.server().commands().entity(cart).move_to_room("two");
    assert_eq!(seen(&mut net), [0, 3]);
    net.server().entity_mut(cart).remove::<InRoom>();
    assert_eq!(seen(&mut net), [3, 3]);
    net.journal(a);
    net.edit::<Health>(lamps[0]).hp = 20;
    net.server().despawn(cart);
    assert_eq!(seen(&mut net), [0, 0]);
    let mut gone = net.journal(a);
    gone.sort();
    assert_eq!(gone, ["gone 1", "gone 20", "gone 3"]);
    assert_nothing_logged();
}

#[test]
fn a_child_that_is_put_down_stays_in_the_room_and_one_given_away_follows_its_new_parent() {
    let (mut net, [a]) = serve(carts);
    let room = net.server().spawn(Room::default()).id();
    let (cart, public) = (net.spawn(InRoom(room)), net.spawn(Shield));
    let [dropped, given] = [1, 2].map(|hp| net.spawn((health(hp), ChildOf(cart))));
    net.settle();
    net.server().entity_mut(dropped).remove::<ChildOf>();
    net.server().entity_mut(given).insert(ChildOf(public));
    assert_eq!(sources::<Children>(&mut net, a, public), [2]);
    assert_eq!((net.replica(a, dropped), net.server().get(dropped)), (None, Some(&InRoom(room))));
}

#[test]
fn a_room_that_an_observer_chooses_for_a_newly_networked_child_wins_over_its_parents() {
    let (mut net, []) = serve(carts);
    let [cart_room, own_room] = [(); 2].map(|()| net.server().spawn(Room::default()).id());
    net.server().add_observer(move |added: OnAdd<Shield>, mut commands: Commands| {
        commands.entity(added.entity).insert(InRoom(own_room));
    });
    let cart = net.spawn(InRoom(cart_room));
    let child = net.server().spawn(ChildOf(cart)).id();
    net.server().entity_mut(child).insert((Shield, Networked));
    net.settle();
    assert_eq!(net.server().get(child), Some(&InRoom(own_room)));
}

#[test]
fn an_owner_outside_the_room_sees_the_children_of_what_it_owns() {
    let (mut net, [a]) = serve(carts);
    let room = net.server().spawn(Room::default()).id();
    let cart = net.spawn_for(a, InRoom(room));
    net.spawn((health(1), ChildOf(cart)));
    assert_eq!(sources::<Children>(&mut net, a, cart), [1]);
}

#[test]
fn a_child_in_sight_survives_its_parents_going_out_of_it() {
    let (mut net, [a]) = serve(carts);
    let (room, cart) = (net.server().spawn(Room::default()).id(), net.spawn(health(1)));
    let rider = net.spawn_for(a, (health(2), ChildOf(cart)));
    net.settle();
    let replicas = [cart, rider].map(|entity| net.replica(a, entity));
    net.server().entity_mut(cart).insert(InRoom(room));
    net.settle();
    net.assert_in_sync();
    assert_eq!([cart, rider].map(|entity| net.replica(a, entity)), [None, replicas[1]]);
    net.server().entity_mut(cart).remove::<InRoom>();
    assert_eq!(sources::<Children>(&mut net, a, cart), [2]);
    assert_eq!([cart, rider].map(|entity| net.replica(a, entity)), replicas);
}

#[test]
fn a_parent_that_is_not_networked_is_nothing_to_clients() {
    let (mut net, [a]) = serve(carts);
    let scene = net.server().spawn_empty().id();
    let lamp = net.spawn((health(1), ChildOf(scene)));
    net.settle();
    assert!(net.seen::<ChildOf>(a, lamp).is_none());
    net.server().entity_mut(scene).insert(Networked);
    assert_eq!(sources::<Children>(&mut net, a, scene), [1]);
    net.server().entity_mut(scene).remove::<Networked>();
    net.settle();
    assert_eq!(
        (net.seen::<ChildOf>(a, lamp).is_none(), count::<InScope>(net.client(a))),
        (true, 1)
    );
}

#[test]
fn the_games_own_relationships_have_order_and_linked_ones_the_room_and_the_despawn() {
    let (mut net, [a]) = serve(carts);
    let (room, cart) = (net.server().spawn(Room::default()).id(), net.spawn(Shield));
    let [one, two, three, four] = [1, 2, 3, 4].map(|hp| net.spawn(health(hp)));
    net.server()
        .entity_mut(cart)
        .add_related::<Rides>(&[two, one])
        .add_related::<StowedIn>(&[four, three]);
    assert_eq!(sources::<Riders>(&mut net, a, cart), [2, 1]);
    assert_eq!(sources::<Cargo>(&mut net, a, cart), [4, 3]);
    net.server().entity_mut(cart).insert(InRoom(room));
    net.settle();
    assert_eq!(count::<Health>(net.client(a)), 2);
    net.server().entity_mut(cart).remove::<InRoom>();
    assert_eq!(sources::<Riders>(&mut net, a, cart), [2, 1]);
    net.server().despawn(cart);
    net.settle();
    net.assert_in_sync();
    assert_eq!((count::<Health>(net.client(a)), count::<Rides>(net.client(a))), (2, 0));
}

#[test]
fn a_child_appears_and_vanishes_with_its_interpolated_parent() {
    let (mut net, [a]) = serve(carts);
    net.set_link(a, Link::ideal().with_delay(millis(50)));
    let cart = net.spawn((health(1), SyncTransform::default()));
    net.spawn((health(2), ChildOf(cart)));
    let mut counts = Vec::new();
    for tick in 0..60 {
        if tick == 30 {
            net.server().despawn(cart);
        }
        net.step();
        counts.push(count::<Health>(net.client(a)));
    }
    counts.dedup();
    assert_eq!(counts, [0, 2, 0]);
}

#[test]
fn a_ring_of_parents_hangs_nobody() {
    let (mut net, [a]) = serve(carts);
    let room = net.server().spawn(Room::default()).id();
    let one = net.spawn(health(1));
    let two = net.spawn((health(2), ChildOf(one)));
    net.server().entity_mut(one).insert(ChildOf(two));
    assert_eq!(sources::<Children>(&mut net, a, one), [2]);
    net.server().entity_mut(one).insert(InRoom(room));
    net.settle();
    assert_eq!(count::<Health>(net.client(a)), 0);
}

#[test]
fn a_new_parent_shows_at_once_and_a_jump_that_goes_with_it_at_the_interpolated_time() {
    let (mut net, [a]) = serve(carts);
    net.set_link(a, Link::ideal().with_delay(millis(50)));
    let cart = net.spawn(SyncTransform::default());
    let ball = net.spawn((SyncTransform::default(), Transform::from_xyz(50.0, 0.0, 0.0)));
    net.settle();
    let mut shown = Vec::new();
    for tick in 0..60 {
        match tick {
            10 => _ = net.server().entity_mut(ball).insert((ChildOf(cart), Transform::IDENTITY)),
            35 => {
                _ = net
                    .server()
                    .entity_mut(ball)
                    .remove::<ChildOf>()
                    .insert(Transform::from_xyz(9.0, 0.0, 0.0))
            }
            _ => {}
        }
        net.step();
        let x = net.seen::<Transform>(a, ball).unwrap().translation.x;
        shown.push((net.seen::<ChildOf>(a, ball).is_some(), x));
    }
    shown.dedup();
    assert_eq!(shown, [(false, 50.0), (true, 50.0), (true, 0.0), (false, 0.0), (false, 9.0)]);
}

#[test]
fn neither_a_scene_root_nor_a_failed_move_makes_a_child_public() {
    let (mut net, [a]) = serve(carts);
    let [room, ended] = [(); 2].map(|()| net.server().spawn(Room::default()).id());
    let (cart, scene, chest) =
        (net.spawn(InRoom(room)), net.server().spawn_empty().id(), net.spawn(Shield));
    let lamp = net.spawn(ChildOf(cart));
    net.spawn(ChildOf(chest));
    net.server().entity_mut(lamp).insert(ChildOf(scene));
    net.server().despawn(ended);
    net.server().commands().entity(chest).move_to_room(ended);
    net.settle();
    assert_eq!(count::<InScope>(net.client(a)), 0);
}

#[test]
fn a_child_that_is_put_first_or_between_leaves_its_siblings_unsent() {
    let (mut net, [a]) = serve(base);
    let parent = net.spawn(());
    let children: Vec<_> = (0..500).map(|_| net.spawn(ChildOf(parent))).collect();
    net.settle();
    for (position, child) in [(0, net.spawn(())), (250, net.spawn(())), (1, children[499])] {
        let before = net.bytes_received(a);
        net.server().entity_mut(parent).insert_children(position, &[child]);
        net.settle();
        assert!(net.bytes_received(a) - before < 100);
        let replica = net.replica(a, child).unwrap();
        assert_eq!(net.seen::<Children>(a, parent).unwrap()[position], replica);
    }
}

#[test]
fn a_rule_counts_for_the_descendants_at_any_depth() {
    let (mut net, [a, b]) = serve(base);
    let mut chain = vec![net.spawn(())];
    for above in 0..60 {
        chain.push(net.spawn(ChildOf(chain[above])));
    }
    for (client, depth) in [(a, 15), (b, 40)] {
        let hidden = HiddenFrom(vec![net.client_entity(client)]);
        net.server().entity_mut(chain[depth]).insert(hidden);
    }
    net.settle();
    let seen = |client| chain.iter().filter(|&&link| net.replica(client, link).is_some()).count();
    assert_eq!([a, b].map(seen), [15, 40]);
}

#[test]
fn a_chain_too_deep_for_bevy_to_despawn_can_change_rooms_and_leave_in_every_way() {
    type Ending = fn(&mut TestNet, TestClient, Entity);
    let endings: [Ending; 4] = [
        |net, _, root| _ = net.server().entity_mut(root).insert(OnlyVisibleTo(Vec::new())),
        |net, client, _| net.client(client).commands().disconnect(),
        |net, _, _| net.server().commands().disconnect(),
        |net, client, _| {
            let client = net.client_entity(client);
            net.server().commands().entity(client).leave_room("mine");
        },
    ];
    let play = move || {
        for ending in endings {
            let (mut net, [client]) = serve(base);
            let root = net.spawn(Shield);
            (1..2000).fold(root, |parent, _| net.spawn((Shield, ChildOf(parent))));
            let player = net.client_entity(client);
            net.server().commands().entity(player).join_room("mine");
            net.server().commands().entity(root).move_to_room("mine");
            net.settle();
            assert_eq!(count::<InRoom>(net.server()), 2000);
            assert_eq!(count::<Shield>(net.client(client)), 2000);
            ending(&mut net, client, root);
            net.run_for(secs(1));
            assert_eq!(count::<Shield>(net.client(client)), 0);
        }
    };
    std::thread::Builder::new().stack_size(512 << 10).spawn(play).unwrap().join().unwrap();
}
