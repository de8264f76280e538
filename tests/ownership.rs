//! Who owns what, as each machine sees it.

use crate::support::*;

#[test]
fn every_machine_knows_the_owner_and_only_the_owner_has_the_marker() {
    let (mut net, players @ [host, guest]) = host_and_guest(base);
    let ids = players.map(|player| net.client(player).resource::<LocalClient>().id());
    assert_eq!(ids.map(ClientId::get), [1, 2]);
    let unit = net.spawn(health(1));
    for owner in [Some(guest), Some(host), None, Some(guest)] {
        match owner.map(|owner| net.client_entity(owner)) {
            Some(client) => net.server().entity_mut(unit).insert(OwnedBy(client)),
            None => net.server().entity_mut(unit).remove::<OwnedBy>(),
        };
        net.settle();
        let id = owner.map(|owner| net.client(owner).resource::<LocalClient>().id());
        for player in players {
            assert_eq!(net.seen::<Owner>(player, unit).map(Owner::id), id);
            assert_eq!(net.seen::<LocallyOwned>(player, unit).is_some(), owner == Some(player));
        }
    }
}

#[test]
fn an_observer_of_scope_already_knows_whose_the_entity_is() {
    let (mut net, players) = host_and_guest(game(|app| {
        app.add_observer(
            |on: OnAdd<InScope>,
             units: Query<(&Health, Has<LocallyOwned>), With<Owner>>,
             mut journal: ResMut<Journal>| {
                let (health, mine) = units.get(on.entity).unwrap();
                journal.0.extend(mine.then(|| format!("mine: {}", health.hp)));
            },
        )
    }));
    net.spawn_for(players[0], health(1));
    net.spawn_for(players[1], health(2));
    net.settle();
    assert_eq!(players.map(|player| net.journal(player)), [["mine: 1"], ["mine: 2"]]);
}

#[test]
fn owned_entities_leave_with_their_owner_unless_kept() {
    let (mut net, [a, b]) = serve(game(|app| {
        app.add_observer(
            |left: On<ClientLeft>, owners: Query<&Owns>, mut journal: ResMut<Journal>| {
                journal.note(format!(
                    "{} left with {}",
                    left.id,
                    owners.get(left.client).unwrap().len()
                ));
            },
        )
    }));
    let client = net.client_entity(a);
    let (avatar, house) = (net.spawn_for(a, health(1)), net.spawn_for(a, KeepOnLeave));
    net.settle();
    net.client(a).commands().disconnect();
    net.settle();
    assert_eq!(take_journal(net.server()), ["1 left with 2"]);
    assert!(net.server().get_entity(client).is_err());
    assert_eq!(net.replica(b, avatar), None);
    assert!(net.replica(b, house).is_some() && net.seen::<Owner>(b, house).is_none());
}

#[test]
fn an_owner_that_is_not_a_client_is_an_error() {
    let (mut net, []) = serve(base);
    let parent = net.spawn(());
    net.spawn(OwnedBy(parent));
    net.step();
    assert_logged_once("doesn't name a client's entity");
}

#[test]
fn what_is_given_to_a_client_that_just_left_leaves_with_it() {
    let (mut net, [a]) = serve(base);
    let client = net.client_entity(a);
    net.client(a).commands().disconnect();
    net.settle();
    net.spawn((OwnedBy(client), health(1)));
    net.spawn((OwnedBy(client), KeepOnLeave, Shield));
    assert_eq!((count::<Health>(net.server()), count::<Shield>(net.server())), (0, 1));
}

#[test]
fn an_id_leads_to_its_clients_entity_and_not_to_what_else_carries_it() {
    let (mut net, [a, b]) = serve(base);
    let ids = [a, b].map(|player| net.client(player).resource::<LocalClient>().id());
    let stays = net.client_entity(b);
    net.spawn(ids[0]);
    net.client(a).commands().disconnect();
    net.settle();
    let look_up = |In(ids): In<[ClientId; 2]>, clients: Clients| ids.map(|id| clients.by_id(id));
    let found = net.server().run_system_cached_with(look_up, ids).unwrap();
    assert_eq!(found, [None, Some(stays)]);
}

#[test]
fn a_client_that_takes_an_entity_for_itself_is_told_that_it_cannot() {
    let (mut net, [a, b]) = serve(base);
    let unit = net.spawn_for(b, health(1));
    net.settle();
    let (replica, local) = (net.replica(a, unit).unwrap(), net.client(a).spawn_empty().id());
    net.client(a).entity_mut(replica).insert(OwnedBy(local));
    net.settle();
    assert_logged_once("has no effect, as no server is running here");
    net.assert_in_sync();
}

#[test]
fn what_a_leaving_player_carries_for_others_stays_where_it_is_in_the_world() {
    let (mut net, [driver, rider]) = serve(base);
    let at = |x| (SyncTransform::default(), Transform::from_xyz(x, 0.0, 0.0));
    let ferry = net.spawn(at(1000.0));
    let car = net.spawn_for(driver, (at(100.0), ChildOf(ferry)));
    let seat = net.server().spawn((Transform::from_xyz(10.0, 0.0, 0.0), ChildOf(car))).id();
    let passenger = net.spawn_for(rider, (at(1.0), ChildOf(seat)));
    let hat = net.spawn((at(0.5), ChildOf(passenger)));
    let flag = net.spawn_for(driver, (at(2.0), KeepOnLeave, ChildOf(car)));
    let wheel = net.spawn((at(3.0), ChildOf(car)));
    net.settle();
    net.client(driver).commands().disconnect();
    net.settle();

    for gone in [car, seat, wheel] {
        assert!(net.server().get_entity(gone).is_err());
    }
    for (entity, parent, x) in
        [(passenger, ferry, 111.0), (flag, ferry, 102.0), (hat, passenger, 0.5)]
    {
        assert_eq!(net.server().get(entity), Some(&ChildOf(parent)));
        assert_eq!(net.seen::<Transform>(rider, entity).unwrap().translation.x, x);
    }
    net.assert_in_sync();
}
