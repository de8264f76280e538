//! Who sees what.

use bevy_ecs::system::RunSystemOnce;

use crate::support::*;

#[derive(ClientRpc, Serialize, Deserialize)]
struct Notice(String);

#[derive(ClientRpc, Serialize, Deserialize)]
#[sync(on = Health)]
struct Shout(String);

#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(on = Health, any_client)]
struct Poke;

#[derive(Component)]
struct Mesh;

fn roomy(app: &mut App) {
    base(app);
    app.add_client_rpc(|rpc: FromServer<Notice>, mut journal: ResMut<Journal>| {
        journal.note(&rpc.0)
    })
    .add_client_rpc(|rpc: FromServer<Shout>, mut journal: ResMut<Journal>| journal.note(&rpc.0))
    .add_server_command(|_: FromClient<Poke>, mut journal: ResMut<Journal>| journal.note("poked"))
    .add_hook(field!(Health, hp), |change: FieldChange<u32>, mut journal: ResMut<Journal>| {
        journal.note(format!("hp {}", change.new));
    })
    .add_observer(|on: On<LoadRoom>, rooms: Query<&Room>, mut journal: ResMut<Journal>| {
        journal.note(format!("load {}", rooms.get(on.room).unwrap().name()));
    })
    .add_observer(
        |on: On<RoomReady>,
         rooms: Query<&Room>,
         units: Query<&Health, With<InScope>>,
         mut journal: ResMut<Journal>| {
            journal.note(format!(
                "{} ready with {}",
                rooms.get(on.room).unwrap().name(),
                units.count()
            ));
        },
    );
}

/// Puts each player in a room of its own, called "1", "2" and so on.
fn in_rooms<const N: usize>(net: &mut TestNet, players: [TestClient; N]) -> [Entity; N] {
    let mut names = 1..;
    let rooms = players.map(|player| {
        let room = net.server().spawn(Room::new(names.next().unwrap().to_string())).id();
        net.on_client(player, |client| _ = client.join_room(room));
        room
    });
    forget(net, players);
    rooms
}

fn forget<const N: usize>(net: &mut TestNet, players: [TestClient; N]) {
    net.settle();
    players.into_iter().for_each(|player| _ = net.journal(player));
}

fn named(net: &mut TestNet, name: &'static str) -> Option<Entity> {
    net.server().run_system_once(move |rooms: Rooms| rooms.named(name)).unwrap()
}

#[test]
fn a_room_is_seen_only_by_its_clients_and_costs_the_others_no_byte() {
    let (mut net, players @ [a, b]) = serve(roomy);
    let [first, _] = in_rooms(&mut net, players);
    let before = net.bytes_received(b);
    let unit = net.spawn((health(1), InRoom(first), SyncTransform::default()));
    net.server().entity_mut(first).insert(Shield);
    net.settle();
    net.edit::<Health>(unit).hp = 2;
    net.edit::<Transform>(unit).translation.x = 1.0;
    net.server().commands().entity(unit).send_rpc(To::All, Shout("hey".into()));
    net.settle();
    assert_eq!(net.journal(a), ["hp 1", "hp 2", "hey"]);
    assert!(net.seen::<Shield>(a, first).is_some() && net.seen::<Networked>(a, first).is_none());
    assert_eq!(net.bytes_received(b), before);
}

#[test]
fn a_hosts_scope_and_hooks_follow_its_players_rooms() {
    let (mut net, players @ [host, _]) = host_and_guest(roomy);
    let [_, second] = in_rooms(&mut net, players);
    let unit = net.spawn((health(1), InRoom(second)));
    net.settle();
    net.edit::<Health>(unit).hp = 2;
    net.settle();
    assert!(net.journal(host).is_empty() && net.server().get::<InScope>(unit).is_none());

    net.on_client(host, |client| _ = client.join_room(second));
    net.settle();
    assert_eq!(net.journal(host), ["hp 2", "2 ready with 1"]);
    net.on_client(host, |client| _ = client.leave_room(second));
    net.settle();
    assert!(
        net.server().get::<InScope>(unit).is_none() && net.server().get::<Health>(unit).is_some()
    );
}

#[test]
fn an_rpc_goes_to_a_room_with_or_without_the_sender() {
    let (mut net, players @ [a, b, c]) = serve(roomy);
    let [room, ..] = in_rooms(&mut net, players);
    net.on_client(b, |client| _ = client.join_room(room));
    forget(&mut net, players);
    let client = net.client_entity(a);
    net.server().commands().send_rpc(To::Room(room), Notice("all".into()));
    net.server().commands().send_rpc(To::RoomExcept { room, client }, Notice("others".into()));
    net.settle();
    assert_eq!(
        [a, b, c].map(|player| net.journal(player)),
        [&["all"][..], &["all", "others"], &[]]
    );
}

#[test]
fn an_entity_that_moves_between_a_clients_rooms_keeps_its_replica() {
    let (mut net, [a]) = serve(roomy);
    let [first, second] = in_rooms(&mut net, [a, a]);
    let unit = net.spawn((health(1), Shield, InRoom(first)));
    forget(&mut net, [a]);
    net.on_replica(a, unit, |replica| _ = replica.insert(Mesh));
    net.server()
        .entity_mut(unit)
        .insert((InRoom(second), Health { hp: 1, max: 5 }))
        .remove::<Shield>();
    net.settle();
    assert!(net.seen::<Mesh>(a, unit).is_some() && net.journal(a).is_empty());
    net.assert_in_sync();
}

#[test]
fn a_client_and_an_entity_that_move_together_stay_together() {
    let (mut net, players @ [a, _]) = serve(roomy);
    let [first, second] = in_rooms(&mut net, players);
    // The new room's snapshot takes several ticks.
    (0..20).for_each(|_| _ = net.spawn((Blob(vec![0; 10_000]), InRoom(second))));
    let (pet, avatar) = (net.spawn((Shield, InRoom(first))), net.spawn_for(a, InRoom(first)));
    net.settle();
    for entity in [pet, avatar] {
        net.on_replica(a, entity, |replica| _ = replica.insert(Mesh));
    }
    net.server().commands().entity(pet).move_to_room(second);
    net.on_client(a, |client| _ = client.move_to_room(second));
    net.settle();
    assert!(net.seen::<Mesh>(a, pet).is_some() && net.seen::<Mesh>(a, avatar).is_some());
    assert_eq!(net.server().get(avatar), Some(&InRoom(second)));
    assert_eq!(net.replica(a, first), None);
    net.assert_in_sync();
}

#[test]
fn moving_out_of_sight_does_not_leak_the_last_write() {
    for despawn in [false, true] {
        let (mut net, players @ [a, _]) = serve(roomy);
        let [first, second] = in_rooms(&mut net, players);
        let unit = net.spawn((health(1), InRoom(first)));
        forget(&mut net, players);
        net.server().entity_mut(unit).insert((health(2), InRoom(second)));
        if despawn {
            net.server().despawn(unit);
        }
        net.settle();
        assert_eq!((net.journal(a).len(), net.replica(a, unit)), (0, None));
    }
}

#[test]
fn an_rpc_stays_in_the_room_where_it_was_sent() {
    let (mut net, players @ [a, b]) = serve(roomy);
    let [first, second] = in_rooms(&mut net, players);
    let unit = net.spawn((health(1), InRoom(first)));
    forget(&mut net, players);
    let mut commands = net.server().commands();
    commands
        .entity(unit)
        .send_rpc(To::All, Shout("bye".into()))
        .move_to_room(second)
        .send_rpc(To::All, Shout("hi".into()));
    net.settle();
    assert_eq!([a, b].map(|player| net.journal(player)), [&["bye"][..], &["hp 1", "hi"]]);
}

#[test]
fn an_owner_sees_what_it_owns_in_any_room() {
    let (mut net, players @ [a, b]) = serve(roomy);
    let [_, second] = in_rooms(&mut net, players);
    let [owned, other] = [net.spawn_for(a, (health(1), InRoom(second))), net.spawn(InRoom(second))];
    net.settle();
    net.edit::<Health>(owned).hp = 2;
    net.settle();
    assert_eq!([a, b].map(|player| net.journal(player)), [["hp 1", "hp 2"]; 2]);
    assert_eq!(net.replica(a, other), None);
    net.server().entity_mut(owned).remove::<OwnedBy>();
    net.settle();
    assert_eq!((net.replica(a, owned), net.journal(b).len()), (None, 0));
}

#[test]
fn any_client_does_not_reach_into_another_room() {
    let (mut net, players @ [host, _]) = host_and_guest(roomy);
    let [_, second] = in_rooms(&mut net, players);
    let unit = net.spawn((health(1), InRoom(second)));
    net.settle();
    net.client(host).commands().entity(unit).send_command(Poke);
    net.settle();
    assert_logged_once("that client doesn't see");
}

#[test]
fn a_room_by_name_is_made_on_first_use_and_ends_with_its_last_client() {
    let (mut net, [a, b]) = serve(roomy);
    for player in [a, b] {
        net.on_client(player, |client| _ = client.join_room("cave"));
    }
    let cave = named(&mut net, "cave").unwrap();
    let rock = net.server().commands().spawn_empty().move_to_room("cave").id();
    let clients = |net: &mut TestNet| {
        net.server().run_system_once(move |rooms: Rooms| rooms.clients_in(cave).count()).unwrap()
    };
    net.on_client(a, |client| _ = client.leave_room("cave"));
    net.on_client(b, |client| _ = client.leave_room("cave").join_room("cave"));
    net.settle();
    assert!(clients(&mut net) == 1 && net.replica(b, rock).is_some());

    net.client(b).commands().disconnect();
    net.settle();
    assert!(named(&mut net, "cave").is_none() && net.server().get_entity(rock).is_err());
}

#[test]
fn a_named_room_that_no_client_has_entered_ends_with_its_last_entity() {
    let (mut net, []) = serve(roomy);
    let rock = net.server().commands().spawn_empty().move_to_room("cave").id();
    net.settle();
    assert!(named(&mut net, "cave").is_some());
    net.server().despawn(rock);
    net.settle();
    assert_eq!(named(&mut net, "cave"), None);
}

#[test]
fn a_room_that_ends_gives_its_clients_the_last_word_and_nobody_else_anything() {
    let (mut net, players @ [a, b]) = serve(roomy);
    let [first, _] = in_rooms(&mut net, players);
    let unit = net.spawn_for(a, (health(1), InRoom(first)));
    forget(&mut net, players);
    let before = net.bytes_received(b);
    net.edit::<Health>(unit).hp = 0;
    net.server().commands().entity(unit).send_rpc(To::All, Shout("over".into()));
    net.server().commands().entity(first).despawn();
    net.settle();
    assert_eq!(net.journal(a), ["hp 0", "over"]);
    assert_eq!((count::<InScope>(net.client(a)), count::<Health>(net.server())), (0, 0));
    assert_eq!(net.bytes_received(b), before);
}

#[test]
fn nothing_meant_for_a_room_becomes_public_by_mistake() {
    let (mut net, [a]) = serve(roomy);
    let [gone, unmade] = [(); 2].map(|()| net.server().spawn((Room::default(), Shield)).id());
    net.spawn((Shield, InRoom(unmade)));
    net.server().despawn(gone);
    net.settle();
    let before = net.bytes_received(a);
    let mut commands = net.server().commands();
    commands.entity(unmade).remove::<Room>();
    commands.spawn((Shield, InRoom(gone)));
    commands.spawn((Shield, Networked)).move_to_room(gone);
    commands.spawn((Shield, Networked)).move_to_room("");
    net.settle();
    assert_eq!(net.bytes_received(a), before);
    assert_logged_once("a room's name can't be empty");
}

#[test]
fn load_room_waits_for_the_client_and_ends_in_room_ready() {
    let (mut net, players) = host_and_guest(roomy);
    let [_, _, level] = in_rooms(&mut net, [players[0], players[1], players[1]]);
    net.on_client(players[1], |client| _ = client.leave_room(level));
    let unit = net.spawn((health(1), InRoom(level)));
    forget(&mut net, players);
    for player in players {
        net.on_client(player, |client| _ = client.load_room(level));
        net.settle();
        net.server().commands().entity(unit).send_rpc(To::Room(level), Shout("welcome".into()));
        net.run_for(secs(5));
        assert_eq!(
            (net.journal(player), count::<InScope>(net.client(player))),
            (vec!["load 3".into()], 1)
        );

        let room = net.replica(player, level).unwrap();
        net.client(player).commands().room_loaded(room);
        net.settle();
        assert_eq!(net.journal(player), ["hp 1", "welcome", "3 ready with 1"]);
    }
}

#[test]
fn an_answer_to_an_earlier_load_does_not_end_a_later_one() {
    let (mut net, [a]) = serve(roomy);
    let [level] = in_rooms(&mut net, [a]);
    net.on_client(a, |client| _ = client.load_room(level));
    net.settle();
    let room = net.replica(a, level).unwrap();
    net.client(a).commands().room_loaded(room);
    net.on_client(a, |client| _ = client.load_room(level));
    net.settle();
    assert_eq!(net.journal(a), ["load 1", "load 1"]);
}

#[test]
fn a_waiting_rpc_is_not_sent_once_its_room_is_left() {
    let (mut net, players @ [a, _]) = serve(roomy);
    let [first, second] = in_rooms(&mut net, players);
    let unit = net.spawn((health(1), InRoom(second)));
    net.on_client(a, |client| _ = client.load_room(second));
    net.server().commands().entity(unit).send_rpc(To::All, Shout("x".repeat(5000)));
    net.settle();
    net.on_client(a, |client| _ = client.move_to_room(first));
    net.settle();
    assert!(net.bytes_received(a) < 1000);
}

#[test]
fn a_room_that_is_none_is_named_as_a_mistake() {
    let (mut net, []) = serve(base);
    let late = net.server().spawn_empty().id();
    net.spawn(InRoom(late));
    net.server().entity_mut(late).insert(Room::default());
    net.step();
    assert_nothing_logged();
    let avatar = net.spawn(());
    net.spawn(InRoom(avatar));
    net.step();
    assert_logged_once("names no entity with a `Room`");
}

#[test]
fn leaving_a_room_and_joining_another_keeps_the_avatar_however_long_that_takes() {
    for pause in [Duration::ZERO, secs(3)] {
        let (mut net, [a, outsider]) = serve(roomy);
        net.on_client(a, |client| _ = client.join_room("cave"));
        let cave = named(&mut net, "cave").unwrap();
        let cart = net.spawn((InRoom(cave), Transform::from_xyz(10.0, 0.0, 0.0)));
        let avatar =
            net.spawn_for(a, (health(1), Transform::from_xyz(1.0, 0.0, 0.0), ChildOf(cart)));
        let sword = net.spawn_for(a, ChildOf(avatar));
        net.settle();
        let replica = net.replica(a, avatar);

        net.on_client(a, |client| _ = client.leave_room("cave"));
        net.run_for(pause);
        assert_eq!(net.replica(outsider, avatar), None);
        net.on_client(a, |client| _ = client.join_room("town"));
        net.settle();
        let town = named(&mut net, "town").unwrap();
        for entity in [avatar, sword] {
            assert_eq!(net.server().get(entity), Some(&InRoom(town)));
        }
        assert_eq!(net.server().get(sword), Some(&ChildOf(avatar)));
        assert_eq!(net.server().get::<Transform>(avatar).unwrap().translation.x, 11.0);
        assert_eq!(net.replica(a, avatar), replica);
        assert!(named(&mut net, "cave").is_none() && net.server().get_entity(cart).is_err());
    }
}

#[test]
fn a_room_that_is_kept_only_for_an_avatar_ends_when_its_player_leaves() {
    let (mut net, [a]) = serve(roomy);
    net.on_client(a, |client| _ = client.join_room("cave"));
    let cave = named(&mut net, "cave").unwrap();
    net.spawn_for(a, InRoom(cave));
    net.spawn(InRoom(cave));
    net.on_client(a, |client| _ = client.leave_room("cave"));
    net.settle();
    assert_eq!(named(&mut net, "cave"), Some(cave));
    net.client(a).commands().disconnect();
    net.settle();
    assert_eq!(named(&mut net, "cave"), None);
}

#[test]
fn a_move_leaves_a_player_in_its_team() {
    let (mut net, [a]) = serve(roomy);
    let team = net.server().spawn((Room::default(), KeepOnMove)).id();
    let banner = net.spawn_for(a, InRoom(team));
    let mine = net.spawn(OnlyVisibleTo(vec![team]));
    net.on_client(a, |client| _ = client.join_room(team).join_room("lobby"));
    net.on_client(a, |client| _ = client.move_to_room("cave").load_room("castle"));
    net.settle();
    assert!(net.replica(a, mine).is_some());
    assert_eq!(net.server().get(banner), Some(&InRoom(team)));
    assert_eq!([named(&mut net, "lobby"), named(&mut net, "cave")], [None; 2]);
    net.on_client(a, |client| _ = client.leave_room(team));
    net.settle();
    assert_eq!(net.replica(a, mine), None);
}
