//! `private` and `RevealTo`.

use crate::{support::*, tape};

#[derive(Component, NetSync, Clone, Debug, Default, PartialEq)]
struct Chest {
    #[sync(private, hook = note_gold)]
    gold: u32,
    #[sync(hook = note_open)]
    open: bool,
    #[sync(private, diff)]
    letters: Vec<String>,
    #[sync(private, unreliable)]
    whisper: String,
    #[sync(private, from_owner)]
    note: String,
}

#[derive(Component, NetSync, Debug, PartialEq)]
#[sync(private)]
struct Traitor(#[sync] String);

fn note_gold(change: FieldChange<u32>, mut journal: ResMut<Journal>) {
    journal.note(format!("gold {:?}>{}", change.old, change.new));
}

fn note_open(change: FieldChange<bool>, mut journal: ResMut<Journal>) {
    journal.note(format!("open {}", change.new));
}

fn chests(app: &mut App) {
    base(app);
    app.sync_component::<Chest>().sync_component::<Traitor>();
}

fn chest(gold: u32) -> Chest {
    Chest { gold, ..Chest::default() }
}

fn gold<const N: usize>(net: &mut TestNet, clients: [TestClient; N], chest: Entity) -> [u32; N] {
    net.settle();
    net.assert_in_sync();
    clients.map(|client| net.seen::<Chest>(client, chest).unwrap().gold)
}

#[test]
fn the_owner_has_a_private_field_and_others_its_default() {
    let (mut net, [a, b]) = serve(chests);
    let entity = net.spawn_for(a, (chest(5), Traitor("yes".into())));
    assert_eq!(gold(&mut net, [a, b], entity), [5, 0]);
    assert_eq!(net.journal(a), ["gold None>5", "open false"]);
    assert_eq!(net.journal(b), ["open false"]);
    assert_eq!([a, b].map(|client| net.seen::<Traitor>(client, entity).is_some()), [true, false]);

    let before = net.bytes_received(b);
    *net.edit(entity) =
        Chest { gold: 6, whisper: "psst".into(), letters: vec!["dear".into()], ..chest(0) };
    net.edit_on::<Chest>(a, entity).note = "mine".into();
    net.server().entity_mut(entity).remove::<Traitor>();
    assert_eq!(gold(&mut net, [a, b], entity), [6, 0]);
    assert_eq!(net.server().get::<Chest>(entity).unwrap().note, "mine");
    assert_eq!(net.bytes_received(b), before);
}

#[test]
fn an_observer_of_the_spawn_reads_the_private_fields() {
    let (mut net, [a]) = serve(game(|app| {
        chests(app.add_observer(
            |on: OnAdd<Chest>, all: Query<&Chest>, mut journal: ResMut<Journal>| {
                journal.note(all.get(on.entity).unwrap().gold)
            },
        ));
        app
    }));
    net.spawn_for(a, chest(5));
    net.settle();
    assert_eq!(net.journal(a)[0], "5");
}

#[test]
fn a_new_owner_has_the_contents_when_told_and_the_old_one_loses_them() {
    let (mut net, [a, b]) = serve(|app: &mut App| {
        chests(app);
        app.add_observer(
            |on: OnAdd<LocallyOwned>, all: Query<&Chest>, mut journal: ResMut<Journal>| {
                journal.note(format!("mine with {}", all.get(on.entity).unwrap().gold))
            },
        );
    });
    let entity = net.spawn_for(a, (chest(5), Traitor("yes".into())));
    net.settle();
    [a, b].into_iter().for_each(|client| _ = net.journal(client));
    let owner = OwnedBy(net.client_entity(b));
    net.server().entity_mut(entity).insert(owner);
    assert_eq!(gold(&mut net, [a, b], entity), [0, 5]);
    assert_eq!(net.journal(a), ["gold Some(5)>0"]);
    assert_eq!(net.journal(b), ["mine with 5", "gold None>5"]);
    assert_eq!([a, b].map(|client| net.seen::<Traitor>(client, entity).is_some()), [false, true]);

    net.server().entity_mut(entity).remove::<OwnedBy>();
    assert_eq!(gold(&mut net, [a, b], entity), [0, 0]);
    assert_nothing_logged();
}

#[test]
fn on_a_host_only_the_hooks_are_hidden() {
    let (mut net, [host, guest]) = host_and_guest(chests);
    let entity = net.spawn_for(guest, chest(5));
    assert_eq!(gold(&mut net, [host, guest], entity), [5, 5]);
    assert_eq!(net.journal(host), ["open false"]);
    for (owner, heard) in [(host, "gold None>5"), (guest, "gold Some(5)>0")] {
        let owner = OwnedBy(net.client_entity(owner));
        net.server().entity_mut(entity).insert(owner);
        net.settle();
        assert_eq!(net.journal(host), [heard]);
        assert_eq!(net.server().get::<Chest>(entity).unwrap().gold, 5);
    }
}

#[test]
fn reveal_to_opens_it_to_a_client_or_to_whoever_is_in_a_room() {
    let (mut net, all @ [a, b, c]) = serve(chests);
    let (team, mate) = (net.server().spawn(Room::default()).id(), net.client_entity(b));
    let entity = net.spawn_for(a, (chest(5), RevealTo(vec![mate])));
    assert_eq!(gold(&mut net, all, entity), [5, 5, 0]);
    net.edit::<RevealTo>(entity).0 = vec![team];
    assert_eq!(gold(&mut net, all, entity), [5, 0, 0]);
    net.on_client(c, |client| _ = client.join_room(team));
    assert_eq!(gold(&mut net, all, entity), [5, 0, 5]);
    net.on_client(c, |client| _ = client.leave_room(team));
    net.on_client(b, |client| _ = client.join_room(team));
    assert_eq!(gold(&mut net, all, entity), [5, 5, 0]);
    net.server().entity_mut(entity).remove::<RevealTo>();
    assert_eq!(gold(&mut net, all, entity), [5, 0, 0]);
    assert_eq!(net.journal(a), ["gold None>5", "open false"]);
}

#[test]
fn private_state_follows_its_entity_into_and_out_of_sight() {
    let (mut net, [a, b]) = serve(chests);
    let (room, mate) = (net.server().spawn(Room::default()).id(), net.client_entity(b));
    let entity = net.spawn_for(a, (chest(5), InRoom(room), RevealTo(vec![mate])));
    net.settle();
    assert_eq!((net.replica(b, entity), net.journal(b)), (None, vec![]));
    net.on_client(b, |client| _ = client.join_room(room));
    assert_eq!(gold(&mut net, [a, b], entity), [5, 5]);
    net.on_client(b, |client| _ = client.leave_room(room));
    net.settle();
    net.server().entity_mut(entity).remove::<InRoom>();
    assert_eq!(gold(&mut net, [a, b], entity), [5, 5]);
}

#[test]
fn the_owner_reads_the_last_private_value_at_a_despawn() {
    let (mut net, [a, b]) = serve(chests);
    let entity = net.spawn_for(a, chest(5));
    net.settle();
    [a, b].into_iter().for_each(|client| _ = net.journal(client));
    net.edit::<Chest>(entity).gold = 9;
    net.server().despawn(entity);
    net.settle();
    assert_eq!(
        [a, b].map(|client| net.journal(client)),
        [vec!["gold Some(5)>9".to_owned()], vec![]]
    );
}

#[test]
fn no_byte_of_a_private_value_is_on_another_clients_link() {
    let mut net = TestNet::new(chests);
    let (tapes, mut configs) = tape::serve::<3>(&mut net);
    let mut join = |net: &mut TestNet| {
        let client = net.add_app(chests);
        net.client(client).commands().connect(configs.remove(0));
        net.run_for(secs(1));
        net.client_entity(client)
    };
    let (a, b) = (join(&mut net), join(&mut net));
    let room = net.server().spawn(Room::default()).id();
    let entity = net.spawn(OwnedBy(a));

    // Each stage: who may have what it writes, and what it does first in the same tick.
    type Stage<'a> = (&'a str, [bool; 3], &'a dyn Fn(&mut EntityWorldMut));
    let run = |net: &mut TestNet, (name, allowed, change): Stage| {
        let mut found = net.server().entity_mut(entity);
        change(&mut found);
        let texts =
            ["letters", "whisper", "note", "traitor"].map(|field| format!("<{name} {field}>"));
        let [letter, whisper, note, traitor] = texts.clone();
        found
            .insert((Chest { letters: vec![letter], whisper, note, ..chest(0) }, Traitor(traitor)));
        if name.starts_with("last") {
            found.despawn();
        }
        net.run_for(secs(1));
        (texts, allowed)
    };
    let mut written = vec![
        run(&mut net, ("insert", [true, false, false], &|_| {})),
        run(&mut net, ("update", [true, false, false], &|_| {})),
    ];
    let c = join(&mut net);
    let stages: [Stage; 7] = [
        ("move", [true, false, false], &|chest| _ = chest.insert(InRoom(room))),
        ("return", [true, false, false], &|chest| _ = chest.remove::<InRoom>()),
        ("handover", [false, true, false], &|chest| _ = chest.insert(OwnedBy(b))),
        ("reveal", [false, true, true], &|chest| _ = chest.insert(RevealTo(vec![c]))),
        ("out of sight", [false, true, false], &|chest| _ = chest.insert(InRoom(room))),
        ("conceal", [false, true, false], &|chest| _ = chest.remove::<(InRoom, RevealTo)>()),
        ("last", [false, false, false], &|chest| _ = chest.insert(OwnedBy(a))),
    ];
    written.extend(stages.map(|stage| run(&mut net, stage)));
    for (texts, allowed) in written {
        for text in texts {
            assert_eq!(tapes.each_ref().map(|tape| tape.has(&text)), allowed, "{text}");
        }
    }
}
