//! The game's own rules of who sees what.

use crate::support::*;

fn seen_by<const N: usize>(
    net: &mut TestNet,
    clients: [TestClient; N],
    entity: Entity,
) -> [bool; N] {
    net.settle();
    net.assert_in_sync();
    clients.map(|client| net.replica(client, entity).is_some())
}

#[test]
fn an_entity_is_shown_to_or_hidden_from_chosen_clients_but_never_from_its_owner() {
    let (mut net, all @ [a, ..]) = serve::<3>(base);
    let [owner, b, c] = all.map(|client| net.client_entity(client));
    let spy = net.spawn_for(a, HiddenFrom(vec![owner, b]));
    assert_eq!(seen_by(&mut net, all, spy), [true, false, true]);
    let replica = net.replica(a, spy);
    net.edit::<HiddenFrom>(spy).0 = vec![c];
    assert_eq!(seen_by(&mut net, all, spy), [true, true, false]);
    net.server().entity_mut(spy).insert(OnlyVisibleTo(vec![c]));
    assert_eq!(seen_by(&mut net, all, spy), [true, false, false]);
    net.server().entity_mut(spy).remove::<HiddenFrom>();
    assert_eq!(seen_by(&mut net, all, spy), [true, false, true]);
    net.server().entity_mut(spy).remove::<OnlyVisibleTo>();
    assert_eq!(seen_by(&mut net, all, spy), [true; 3]);
    assert_eq!(net.replica(a, spy), replica);
}

#[test]
fn a_rule_that_names_a_room_follows_who_is_in_it() {
    let (mut net, both @ [a, b]) = serve(base);
    let team = net.server().spawn(Room::default()).id();
    let [mine, decoy] = [net.spawn(OnlyVisibleTo(vec![team])), net.spawn(HiddenFrom(vec![team]))];
    net.on_client(a, |client| _ = client.join_room(team));
    assert_eq!(
        [mine, decoy].map(|entity| seen_by(&mut net, both, entity)),
        [[true, false], [false, true]]
    );
    net.on_client(a, |client| _ = client.leave_room(team));
    net.on_client(b, |client| _ = client.join_room(team));
    assert_eq!(
        [mine, decoy].map(|entity| seen_by(&mut net, both, entity)),
        [[false, true], [true, false]]
    );
}

#[test]
fn children_are_hidden_with_their_parent_and_may_have_rules_of_their_own() {
    let (mut net, both @ [a, _]) = serve(base);
    let everyone = both.map(|client| net.client_entity(client)).to_vec();
    let cart = net.spawn_for(a, HiddenFrom(everyone.clone()));
    let [lamp, tracker] =
        [net.spawn(ChildOf(cart)), net.spawn((ChildOf(cart), HiddenFrom(everyone[..1].into())))];
    assert_eq!(
        [lamp, tracker].map(|entity| seen_by(&mut net, both, entity)),
        [[true, false], [false, false]]
    );
    net.server().entity_mut(cart).remove::<HiddenFrom>();
    assert_eq!(
        [lamp, tracker].map(|entity| seen_by(&mut net, both, entity)),
        [[true, true], [false, true]]
    );
}

#[test]
fn what_is_written_in_the_tick_of_hiding_never_arrives() {
    for despawn in [false, true] {
        let (mut net, [a]) = serve(base);
        let unit = net.spawn(Blob(Vec::new()));
        let child = net.spawn((Blob(Vec::new()), ChildOf(unit)));
        net.settle();
        let (before, hidden) = (net.bytes_received(a), HiddenFrom(vec![net.client_entity(a)]));
        [unit, child].into_iter().for_each(|entity| net.edit::<Blob>(entity).0 = vec![1; 500]);
        net.server().entity_mut(unit).insert(hidden);
        if despawn {
            net.server().despawn(unit);
        }
        assert_eq!(seen_by(&mut net, [a], child), [false]);
        assert!(net.bytes_received(a) - before < 50);
    }
}

#[test]
fn a_hosts_player_has_a_hidden_entity_out_of_scope() {
    let (mut net, players @ [host, _]) = host_and_guest(base);
    let hidden = HiddenFrom(vec![net.client_entity(host)]);
    let spy = net.spawn(hidden);
    assert_eq!(seen_by(&mut net, players, spy), [false, true]);
    assert!(net.server().get::<InScope>(spy).is_none());
}

#[test]
fn an_owner_keeps_its_replica_when_the_room_that_it_was_hidden_from_ends() {
    let (mut net, [a]) = serve(base);
    let team = net.server().spawn(Room::default()).id();
    net.on_client(a, |client| _ = client.join_room(team));
    let spy = net.spawn_for(a, HiddenFrom(vec![team]));
    net.settle();
    let replica = net.replica(a, spy);
    net.server().despawn(team);
    net.settle();
    assert!(replica.is_some() && net.replica(a, spy) == replica);
}

#[test]
fn an_avatar_in_place_of_its_client_is_named_as_a_mistake() {
    #[derive(ClientRpc, Serialize, Deserialize)]
    struct Hello;

    let (mut net, [a]) = serve(game(|app| app.add_client_rpc(|_: FromServer<Hello>| {})));
    let (avatar, client, gone) = (net.spawn_for(a, ()), net.client_entity(a), net.spawn(()));
    net.server().despawn(gone);
    net.spawn(HiddenFrom(vec![client, gone]));
    net.server().commands().send_rpc(To::RoomExcept { room: gone, client }, Hello);
    net.settle();
    assert_nothing_logged();

    net.spawn((HiddenFrom(vec![avatar]), RevealTo(vec![client, avatar])));
    for to in [To::Client(avatar), To::Room(avatar)] {
        net.server().commands().send_rpc(to, Hello);
        net.run_for(secs(6));
    }
    assert_eq!(logged("which is neither a client's entity nor a room"), 2);
    assert_logged_once(&format!("can't send `Hello`: {avatar} is not a client's entity"));
    assert_logged_once(&format!("can't send `Hello`: {avatar} is not a room"));
}
