//! Level objects.

use crate::support::*;

#[derive(Component, NetSync, Debug, Default, PartialEq)]
struct Door {
    #[sync(hook = note_door)]
    open: bool,
    #[sync(private)]
    code: u32,
    /// From the level.
    width: u8,
}

#[derive(Component, NetSync)]
struct Lever(#[sync] Entity);

fn note_door(change: FieldChange<bool>, mut journal: ResMut<Journal>) {
    journal.note(format!("{:?}>{}", change.old, change.new));
}

fn castle(app: &mut App) {
    base(app);
    app.sync_component::<Door>().sync_component::<Lever>().add_observer(
        |on: On<LoadRoom>, server: Query<&ClientId>, mut commands: Commands| {
            let room = on.room;
            if server.is_empty() {
                commands.queue(move |world: &mut World| _ = load(world, Some(room)));
            }
            commands.room_loaded(room);
        },
    );
}

/// A front door and a back door, both shut and shielded, under a root of this machine's own.
fn load(world: &mut World, room: Option<Entity>) -> [Entity; 2] {
    let root = world.spawn_empty().id();
    ["front", "back"].map(|key| {
        let mut door = world.spawn((
            LevelKey::new(key),
            Door { width: 3, ..Door::default() },
            Shield,
            ChildOf(root),
        ));
        room.map(|room| door.insert(InRoom(room)));
        door.id()
    })
}

fn doors(net: &mut TestNet, client: TestClient) -> usize {
    net.settle();
    net.assert_in_sync();
    count::<Door>(net.client(client))
}

#[test]
fn a_door_that_both_sides_load_is_matched_and_takes_the_servers_state() {
    let (mut net, []) = serve(castle);
    let [front, _] = load(net.server(), None);
    net.edit::<Door>(front).open = true;
    net.server().entity_mut(front).remove::<Shield>().insert(health(4));
    let a = net.add_app(castle);
    let [own, _] = load(net.client(a), None);
    net.connect(a);
    assert_eq!(doors(&mut net, a), 2);
    assert_eq!(net.replica(a, front), Some(own));
    let own = net.client(a).entity(own);
    assert_eq!(own.get(), Some(&Door { open: true, code: 0, width: 3 }));
    assert!(
        own.contains::<InScope>()
            && own.contains::<ChildOf>()
            && own.contains::<Health>()
            && !own.contains::<Shield>()
    );
    assert_eq!(net.journal(a), ["None>true", "None>false"]);
    assert_nothing_logged();
}

#[test]
fn a_door_that_the_server_removed_is_out_of_play_before_the_world_is_ready() {
    for ticks_before_removal in [0, 3] {
        let (mut net, []) = serve(castle);
        let [front, back] = load(net.server(), None);
        (0..ticks_before_removal).for_each(|_| net.step());
        net.server().despawn(front);
        let a = net.add_app(castle);
        load(net.client(a), None);
        net.client(a).add_observer(
            |_: On<WorldReady>, doors: Query<&Door>, mut journal: ResMut<Journal>| {
                journal.note(doors.count())
            },
        );
        net.connect(a);
        assert_eq!(doors(&mut net, a), 1);
        assert_eq!(net.journal(a), ["None>false", "1"]);
        net.server().despawn(back);
        assert_eq!(doors(&mut net, a), 0);
    }
}

#[test]
fn a_level_that_loads_after_its_state_has_come_takes_the_replicas_place() {
    let (mut net, [a]) = serve(castle);
    let [front, back] = load(net.server(), None);
    net.server().entity_mut(front).insert(SyncTransform::default());
    let lever = net.spawn((Lever(front), ChildOf(front)));
    net.server().despawn(back);
    assert_eq!(doors(&mut net, a), 1);
    let [own, _] = load(net.client(a), None);
    assert_eq!(doors(&mut net, a), 1);
    assert_eq!(net.seen::<Lever>(a, lever).unwrap().0, own);
    assert_eq!(net.seen::<ChildOf>(a, lever).unwrap().0, own);
    net.edit::<Transform>(front).translation.x = 4.0;
    net.settle();
    assert_eq!(net.client(a).get::<Transform>(own).unwrap().translation.x, 4.0);
}

#[test]
fn a_reference_that_came_first_ends_at_the_level_object() {
    let (mut net, [a]) = serve(castle);
    let [front, _] = load(net.server(), None);
    let [own, _] = load(net.client(a), None);
    net.server().entity_mut(front).remove::<Networked>();
    let lever = net.spawn(Lever(front));
    net.settle();
    net.server().entity_mut(front).insert(Networked);
    assert_eq!(doors(&mut net, a), 2);
    assert_eq!(net.seen::<Lever>(a, lever).unwrap().0, own);
}

#[test]
fn out_of_sight_a_level_object_stays_without_its_secrets_and_is_matched_again() {
    let (mut net, [a]) = serve(castle);
    let ([front, _], [own, _]) = (load(net.server(), None), load(net.client(a), None));
    let reveal = RevealTo(vec![net.client_entity(a)]);
    net.server().entity_mut(front).insert((Door { open: true, code: 7, width: 0 }, reveal));
    net.settle();
    assert_eq!(net.client(a).get::<Door>(own).unwrap().code, 7);
    net.server().entity_mut(front).remove::<Networked>();
    assert_eq!(doors(&mut net, a), 2);
    assert_eq!(net.client(a).get(own), Some(&Door { open: true, code: 0, width: 3 }));
    assert!(net.client(a).get::<InScope>(own).is_none());
    net.server().entity_mut(front).insert(Networked);
    assert_eq!((doors(&mut net, a), net.replica(a, front)), (2, Some(own)));
}

#[test]
fn two_rooms_share_a_map_and_keys_end_with_their_room() {
    let (mut net, [a, b]) = serve(castle);
    let rooms = [(); 2].map(|()| net.server().spawn(Room::default()).id());
    let [[front, back], [other_front, _]] = rooms.map(|room| load(net.server(), Some(room)));
    net.edit::<Door>(front).open = true;
    net.server().despawn(back);
    net.on_client(a, |client| _ = client.load_room(rooms[0]));
    net.on_client(b, |client| _ = client.load_room(rooms[1]));
    assert_eq!([a, b].map(|client| doors(&mut net, client)), [1, 2]);
    assert_eq!(net.seen(a, front), Some(&Door { open: true, code: 0, width: 3 }));
    assert_eq!(net.seen(b, other_front), Some(&Door { open: false, code: 0, width: 3 }));

    net.on_client(a, |client| _ = client.load_room(rooms[1]));
    assert_eq!(doors(&mut net, a), 2);
    net.server().despawn(rooms[1]);
    assert_eq!([a, b].map(|client| doors(&mut net, client)), [0, 0]);
    assert_nothing_logged();
}

#[test]
fn an_object_that_is_carried_to_another_room_leaves_no_copy_behind() {
    let (mut net, [a, b]) = serve(castle);
    let rooms = [(); 2].map(|()| net.server().spawn(Room::default()).id());
    let [front, _] = load(net.server(), Some(rooms[0]));
    for client in [a, b] {
        net.on_client(client, |client| _ = client.load_room(rooms[0]));
    }
    net.settle();
    let (own, owner) = (net.replica(a, front), OwnedBy(net.client_entity(a)));
    net.server().entity_mut(front).insert(owner);
    net.on_client(a, |client| _ = client.move_to_room(rooms[1]));
    assert_eq!([a, b].map(|client| doors(&mut net, client)), [1, 1]);
    net.server().entity_mut(front).remove::<InRoom>();
    net.on_client(a, |client| _ = client.load_room(rooms[0]));
    assert_eq!((doors(&mut net, a), net.replica(a, front)), (2, own));
    assert_nothing_logged();
}

#[test]
fn an_object_that_is_replaced_in_one_tick_keeps_the_clients_entity() {
    let (mut net, [a]) = serve(castle);
    let (old, own) = (load(net.server(), None), load(net.client(a), None));
    net.settle();
    old.into_iter().for_each(|door| _ = net.server().despawn(door));
    let new = load(net.server(), None);
    assert_eq!(doors(&mut net, a), 2);
    assert_eq!(new.map(|door| net.replica(a, door)), own.map(Some));
}

#[test]
fn a_level_outside_any_room_outlasts_the_connection() {
    let (mut net, [a]) = serve(castle);
    let ([front, _], [own, _]) = (load(net.server(), None), load(net.client(a), None));
    net.settle();
    net.server().commands().disconnect();
    net.settle();
    assert_eq!((count::<Door>(net.client(a)), count::<InScope>(net.client(a))), (2, 0));
    let config = net.server_config();
    net.server().commands().start_server(config);
    net.connect(a);
    assert_eq!((doors(&mut net, a), net.replica(a, front)), (2, Some(own)));
}

#[test]
fn a_key_that_is_used_twice_is_named() {
    let (mut net, []) = serve(castle);
    (0..2).for_each(|_| _ = net.spawn(LevelKey::new("gate")));
    net.settle();
    assert_logged_once("have the same `LevelKey` \"gate\" in one room");
}

#[test]
fn a_level_that_loads_while_its_replica_waits_to_appear_is_matched() {
    let (mut net, [a]) = serve(castle);
    let [front, _] = load(net.server(), None);
    net.server().entity_mut(front).insert(SyncTransform::default());
    net.step();
    let [own, _] = load(net.client(a), None);
    assert_eq!((doors(&mut net, a), net.replica(a, front)), (2, Some(own)));
}

#[test]
fn what_a_former_host_removed_says_nothing_about_the_next_server() {
    let (mut net, []) = serve(castle);
    let ([front, _], a) = (load(net.server(), None), net.add_app(castle));
    net.client(a).commands().start_solo();
    load(net.client(a), None).into_iter().for_each(|door| _ = net.client(a).despawn(door));
    net.run_for(secs(1));
    net.client(a).commands().disconnect();
    let [own, _] = load(net.client(a), None);
    net.connect(a);
    assert_eq!((doors(&mut net, a), net.replica(a, front)), (2, Some(own)));
}

#[test]
fn children_of_a_room_have_its_keys() {
    let (mut net, [a]) = serve(castle);
    let room = net.server().spawn(Room::default()).id();
    let gate = net.spawn((LevelKey::new("gate"), ChildOf(room)));
    net.on_client(a, |client| _ = client.join_room(room));
    net.settle();
    let replica = net.replica(a, room).unwrap();
    let own = net.client(a).spawn((LevelKey::new("gate"), ChildOf(replica))).id();
    net.settle();
    assert_eq!(net.replica(a, gate), Some(own));
}

#[test]
fn the_end_of_its_parent_does_not_tell_whether_a_hidden_object_has_left_in_time() {
    for has_left in [true, false] {
        let (mut net, [a]) = serve(castle);
        let ([front, back], [_, own]) = (load(net.server(), None), load(net.client(a), None));
        net.server().entity_mut(back).insert(ChildOf(front));
        net.settle();
        let hidden = HiddenFrom(vec![net.client_entity(a)]);
        net.server().entity_mut(back).insert(hidden);
        net.settle();
        if has_left {
            net.server().entity_mut(back).remove::<ChildOf>();
        }
        net.server().despawn(front);
        assert_eq!(doors(&mut net, a), 1);
        assert!(!net.client(a).entity(own).contains::<InScope>());
    }
}

#[test]
fn an_object_that_is_absent_and_one_that_is_hidden_look_alike_until_the_server_shows_one() {
    let (mut net, [a]) = serve(castle);
    let hidden = HiddenFrom(vec![net.client_entity(a)]);
    let front = net.spawn((LevelKey::new("front"), Door::default(), hidden));
    let own = load(net.client(a), None);
    assert_eq!(doors(&mut net, a), 0);
    let [hidden, absent] = own.map(|door| net.client(a).entity(door).archetype().id());
    assert_eq!(hidden, absent);

    net.server().entity_mut(front).remove::<HiddenFrom>();
    assert_eq!((doors(&mut net, a), net.replica(a, front)), (1, Some(own[0])));
    net.client(a).commands().disconnect();
    net.step();
    assert_eq!(count::<Door>(net.client(a)), 2);
}

#[test]
fn the_end_of_a_hidden_object_costs_those_who_may_not_see_it_no_byte() {
    let (mut net, [a]) = serve(castle);
    let [front, _] = load(net.server(), None);
    net.server().entity_mut(front).insert(OnlyVisibleTo(Vec::new()));
    load(net.client(a), None);
    net.settle();
    let before = net.bytes_received(a);
    net.server().despawn(front);
    assert_eq!((doors(&mut net, a), net.bytes_received(a)), (1, before));
}

#[test]
fn a_level_that_is_loaded_anew_keeps_its_meshes_whichever_side_is_first() {
    #[derive(Component)]
    struct Mesh;

    for (client_frame, server_frame) in [(0, 3), (0, 90), (3, 0), (90, 0)] {
        let (mut net, [a]) = serve(castle);
        let (mut originals, mut own) = (load(net.server(), None), load(net.client(a), None));
        net.settle();
        for frame in 0..100 {
            let reload = |world: &mut World, doors: [Entity; 2]| {
                for door in doors {
                    let _ = world.try_despawn(door);
                }
                load(world, None)
            };
            if frame == client_frame {
                own = reload(net.client(a), own);
                net.client(a).entity_mut(own[0]).insert(Mesh);
            }
            if frame == server_frame {
                originals = reload(net.server(), originals);
            }
            net.step();
        }
        assert_eq!(doors(&mut net, a), 2);
        assert!(net.seen::<Mesh>(a, originals[0]).is_some(), "{client_frame} {server_frame}");
    }
}

#[test]
fn the_last_change_of_an_object_is_told_before_the_first_value_of_its_successor() {
    for is_successor_older in [false, true] {
        let (mut net, [a]) = serve(castle);
        let older = net.server().spawn_empty().id();
        let ([front, _], _) = (load(net.server(), None), load(net.client(a), None));
        net.settle();
        net.journal(a);
        net.edit::<Door>(front).open = true;
        net.server().despawn(front);
        let successor = if is_successor_older { older } else { net.server().spawn_empty().id() };
        net.server().entity_mut(successor).insert((LevelKey::new("front"), Door::default()));
        net.settle();
        assert_eq!(net.journal(a), ["Some(false)>true", "None>false"]);
    }
}
