//! `diff`, and what `Edits` tells a hook.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

use bevy_ecs::entity::{EntityHashMap, EntityHashSet};
use fastrand::Rng;

use crate::support::*;

#[derive(Component, NetSync, Clone, Debug, Default, PartialEq)]
struct All {
    #[sync(diff)]
    list: Vec<u32>,
    #[sync(diff)]
    queue: VecDeque<u32>,
    #[sync(diff)]
    map: HashMap<u32, u32>,
    #[sync(diff)]
    tree: BTreeMap<u32, u32>,
    #[sync(diff)]
    set: HashSet<u32>,
    #[sync(diff)]
    sorted: BTreeSet<u32>,
    #[sync(diff)]
    bevy_map: bevy_platform::collections::HashMap<u32, u32>,
    #[sync(diff)]
    bevy_set: bevy_platform::collections::HashSet<u32>,
}

fn ten_thousand() -> All {
    let (keys, pairs) = (|| 0..10_000, || (0..10_000).map(|key| (key, key * 7)));
    All {
        list: keys().collect(),
        queue: keys().collect(),
        map: pairs().collect(),
        tree: pairs().collect(),
        set: keys().collect(),
        sorted: keys().collect(),
        bevy_map: pairs().collect(),
        bevy_set: keys().collect(),
    }
}

#[derive(Component, NetSync, Default)]
struct Log(#[sync(diff, hook = note_edits)] VecDeque<String>);

fn note_edits(edits: Edits<VecDeque<String>>, mut journal: ResMut<Journal>) {
    journal.note(format!("{}{edits:?}", if edits.is_first() { "first " } else { "" }));
}

fn log(lines: &str) -> Log {
    Log(lines.chars().map(String::from).collect())
}

#[derive(Component, NetSync, Default)]
struct Scores {
    #[sync(diff, hook = note_scores, server_hook = note_scores)]
    points: BTreeMap<String, u32>,
    #[sync(diff, hook = note_values)]
    floats: Vec<f32>,
}

fn note_scores(edits: Edits<BTreeMap<String, u32>>, mut journal: ResMut<Journal>) {
    edits.added().for_each(|(name, points)| journal.note(format!("+{name} {points}")));
    for edit in &edits {
        if let Edit::Changed { key, old, new } = edit {
            journal.note(format!("{key} {old}>{new}"));
        }
    }
    for edit in &edits {
        if let Edit::Removed { key, value } = edit {
            journal.note(format!("-{key} {value}"));
        }
    }
}

fn note_values(change: FieldChange<Vec<f32>>, mut journal: ResMut<Journal>) {
    change.old.into_iter().for_each(|old| journal.note(format!("{old:?} > {:?}", change.new)));
}

#[derive(Component, NetSync, Default)]
struct Targets(
    #[sync(diff)] EntityHashMap<u8>,
    #[sync(diff)] EntityHashSet,
    #[sync(diff)] Vec<Entity>,
);

fn collections(app: &mut App) {
    base(app);
    app.sync_component::<All>()
        .sync_component::<Log>()
        .sync_component::<Scores>()
        .sync_component::<Targets>();
}

fn cost(net: &mut TestNet, client: TestClient, edit: impl FnOnce(&mut TestNet)) -> u64 {
    let before = net.bytes_received(client);
    edit(net);
    net.settle();
    net.assert_in_sync();
    net.bytes_received(client) - before
}

#[test]
fn one_edit_in_ten_thousand_elements_costs_tens_of_bytes() {
    let (mut net, [a]) = serve(collections);
    let all = net.spawn(ten_thousand());
    net.settle();
    let edits: [fn(&mut All); 16] = [
        |all| all.list[5000] = 1,
        |all| all.list.insert(17, 1),
        |all| _ = all.list.remove(9000),
        |all| _ = all.list.swap_remove(3),
        |all| all.list.swap(10, 9990),
        |all| all.list.rotate_left(1),
        |all| all.list.rotate_right(1),
        |all| (all.queue.push_back(1), all.queue.pop_front()).0,
        |all| _ = all.queue.drain(..3000),
        |all| _ = all.map.insert(5, 1),
        |all| _ = all.map.remove(&6),
        |all| _ = all.tree.insert(20_000, 1),
        |all| _ = all.set.remove(&7),
        |all| _ = all.sorted.insert(20_000),
        |all| _ = all.bevy_map.insert(5, 1),
        |all| _ = all.bevy_set.remove(&7),
    ];
    for (at, edit) in edits.into_iter().enumerate() {
        let bytes = cost(&mut net, a, |net| edit(&mut net.edit(all)));
        assert!((10..50).contains(&bytes), "edit {at} took {bytes} bytes");
    }
}

#[test]
fn a_long_run_of_pushes_and_pops_costs_only_what_is_new() {
    let (mut net, [a]) = serve(collections);
    let all = net.spawn(ten_thousand());
    net.settle();
    let bytes = cost(&mut net, a, |net| {
        let queue = &mut net.edit::<All>(all).into_inner().queue;
        queue.drain(..300);
        queue.extend(20_000..20_300);
    });
    assert!(bytes < 3 * 300 + 50, "{bytes}");
}

#[test]
fn edits_that_outweigh_the_value_are_sent_as_the_value() {
    let (mut net, [a]) = serve(collections);
    let all = net.spawn(ten_thousand());
    net.settle();
    let emptied = cost(&mut net, a, |net| net.edit::<All>(all).map.retain(|&key, _| key < 3));
    assert!(emptied < 50, "{emptied}");
    net.edit::<All>(all).list = vec![0; 1000];
    net.settle();
    let every_other = cost(&mut net, a, |net| {
        net.edit::<All>(all).list.iter_mut().step_by(2).for_each(|of| *of = 1)
    });
    assert!(every_other < 1000 + 50, "{every_other}");
}

thread_local! {
    /// Encodings, of which each comparison takes two, and clones.
    static WORK: std::cell::Cell<(usize, usize)> = const { std::cell::Cell::new((0, 0)) };
}

#[derive(Deserialize, PartialEq)]
struct Counted(u32);

impl Serialize for Counted {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        WORK.set((WORK.get().0 + 1, WORK.get().1));
        self.0.serialize(serializer)
    }
}

impl Clone for Counted {
    fn clone(&self) -> Self {
        WORK.set((WORK.get().0, WORK.get().1 + 1));
        Self(self.0)
    }
}

#[derive(Component, NetSync)]
struct Watched(#[sync(diff, hook = count_edits)] Vec<Counted>);

fn count_edits(edits: Edits<Vec<Counted>>, mut journal: ResMut<Journal>) {
    journal.note(edits.iter().len());
}

#[test]
fn an_edit_reaches_its_hook_without_a_clone_of_the_collection() {
    let (mut net, [a]) = serve(game(|app| app.sync_component::<Watched>()));
    let watched = net.spawn(Watched((0..10_000).map(Counted).collect()));
    net.settle();
    WORK.take();
    net.edit::<Watched>(watched).0[77] = Counted(0);
    net.settle();
    assert_eq!(net.journal(a), ["10000", "1"]);
    assert!(WORK.get().1 < 10, "{} clones", WORK.get().1);
}

#[test]
fn finding_edits_takes_linear_work_whatever_the_contents() {
    let mut rng = Rng::with_seed(1);
    for (len, kinds) in [(2000, u32::MAX), (40_000, u32::MAX), (40_000, 2), (40_000, 50)] {
        let (mut net, []) = serve(game(|app| app.sync_component::<Watched>()));
        let mut random = |len| Watched((0..len).map(|_| Counted(rng.u32(..kinds))).collect());
        let watched = net.spawn(random(len));
        net.step();
        net.server().entity_mut(watched).insert(random(len + 1));
        WORK.take();
        net.step();
        assert!((len..200 * len).contains(&WORK.get().0), "{} encodings for {len}", WORK.get().0);
    }
}

#[test]
fn a_hook_hears_what_was_added_changed_and_removed() {
    let (mut net, players) = host_and_guest(collections);
    let chat = net.spawn(log("abcdefgh"));
    net.settle();
    let steps = [
        ("abcdefghi", r#"[Added { key: 8, value: "i" }]"#),
        ("abXdefghi", r#"[Changed { key: 2, old: "c", new: "X" }]"#),
        ("bXdefghij", r#"[Removed { key: 0, value: "a" }, Added { key: 8, value: "j" }]"#),
    ];
    for player in players {
        assert!(
            net.journal(player)[0].starts_with(r#"first [Added { key: 0, value: "a" }, Added"#)
        );
    }
    for (lines, edits) in steps {
        net.server().entity_mut(chat).insert(log(lines));
        net.settle();
        players.into_iter().for_each(|player| assert_eq!(net.journal(player), [edits]));
    }
}

#[test]
fn a_map_tells_both_sides_of_its_edits_and_a_plain_hook_gets_whole_values() {
    let (mut net, [a]) = serve(collections);
    let points = [("ann".into(), 1), ("bob".into(), 2), ("cy".into(), 3)].into();
    let scores = net.spawn(Scores { points, floats: vec![1.0; 3] });
    net.settle();
    assert_eq!(net.journal(a), ["+ann 1", "+bob 2", "+cy 3"]);
    take_journal(net.server());
    let mut edited = net.edit::<Scores>(scores);
    edited.points.remove("ann");
    edited.points.extend([("bob".into(), 5), ("di".into(), 0)]);
    edited.floats[1] = 2.0;
    net.settle();
    assert_eq!(take_journal(net.server()), ["+di 0", "bob 2>5", "-ann 1"]);
    assert_eq!(net.journal(a), ["+di 0", "bob 2>5", "-ann 1", "[1.0, 1.0, 1.0] > [1.0, 2.0, 1.0]"]);
}

#[test]
fn a_standing_nan_and_a_rebuilt_map_cost_nothing() {
    let (mut net, [a]) = serve(collections);
    let entity =
        net.spawn((Scores { floats: vec![f32::NAN; 9], ..Scores::default() }, ten_thousand()));
    net.settle();
    let rewrite = |net: &mut TestNet| {
        net.edit::<Scores>(entity).set_changed();
        net.server().entity_mut(entity).insert(ten_thousand());
    };
    assert_eq!(cost(&mut net, a, rewrite), 0);
}

#[test]
fn a_push_in_the_tick_of_a_spawn_or_a_join_is_held_once() {
    let (mut net, [a]) = serve(collections);
    let chat = net.spawn(log("abcdefgh"));
    let b = net.add_client();
    for line in 0..10 {
        net.edit::<Log>(chat).0.push_back(line.to_string());
        net.step();
    }
    net.settle();
    for client in [a, b] {
        assert_eq!(net.seen::<Log>(client, chat).unwrap().0, log("abcdefgh0123456789").0);
    }
}

#[test]
fn a_capped_log_stays_right_under_loss() {
    let (mut net, clients) = serve::<3>(collections);
    clients
        .into_iter()
        .for_each(|client| net.set_link(client, Link::wan().with_loss(0.2).with_duplicates(0.2)));
    let chat = net.spawn(log("abc"));
    for tick in 0..200 {
        let mut log = net.edit::<Log>(chat);
        log.0.drain(..2);
        log.0.extend([format!("a long enough line {tick}"), format!("and another {}", tick / 3)]);
        net.step();
    }
    net.settle();
    net.assert_in_sync();
    assert_eq!(net.seen::<Log>(clients[0], chat).unwrap().0[1], "a long enough line 199");
}

#[test]
fn a_joiner_gets_only_the_present_contents_however_many_edits_nobody_watched() {
    let (mut net, []) = serve(collections);
    let all = net.spawn(All { queue: (0..1000).collect(), ..All::default() });
    for tick in 1..=1000 {
        let mut all = net.edit::<All>(all);
        all.queue.drain(..500);
        all.queue.extend(tick * 1000..tick * 1000 + 500);
        net.step();
    }
    let a = net.add_client();
    assert!(cost(&mut net, a, |_| {}) < 5 * 1000 + 200);
}

#[test]
fn hidden_edited_and_shown_it_has_the_present_value_and_no_old_edits() {
    for ticks in [0, 1, 50] {
        let (mut net, [a]) = serve(collections);
        let (room, chat) = (net.server().spawn(Room::default()).id(), net.spawn(log("abcdefgh")));
        net.settle();
        net.server().entity_mut(chat).insert(InRoom(room));
        for _ in 0..=ticks {
            net.edit::<Log>(chat).0.rotate_left(1);
            (0..ticks.min(1)).for_each(|_| net.step());
        }
        net.server().entity_mut(chat).remove::<InRoom>();
        net.settle();
        net.assert_in_sync();
        assert_eq!(count::<Log>(net.client(a)), 1);
    }
}

#[test]
fn changing_rooms_within_sight_sends_no_collection_again() {
    let (mut net, [a]) = serve(collections);
    net.on_client(a, |client| _ = client.join_room("one").join_room("two"));
    let all = net.spawn(ten_thousand());
    net.spawn(Shield);
    net.settle();
    for room in ["one", "two"] {
        let bytes = cost(&mut net, a, |net| {
            net.edit::<All>(all).list.push(1);
            net.server().commands().entity(all).move_to_room(room);
        });
        assert!(bytes < 50, "{bytes}");
    }
}

#[test]
fn entities_in_edits_are_mapped_and_let_go_of() {
    let (mut net, [a]) = serve(collections);
    let room = net.server().spawn(Room::default()).id();
    let seen: Vec<_> = (0..20).map(|_| net.spawn(Shield)).collect();
    let holder = net.spawn(Targets(
        seen.iter().map(|&e| (e, 0)).collect(),
        seen.iter().copied().collect(),
        seen.clone(),
    ));
    net.settle();
    let (before, hidden) = (entity_count(net.client(a)), net.spawn(InRoom(room)));
    let mut targets = net.edit::<Targets>(holder);
    targets.0.insert(hidden, 1);
    targets.1.remove(&seen[3]);
    targets.2.push(hidden);
    net.settle();
    net.assert_in_sync();
    assert_eq!(entity_count(net.client(a)), before + 1);
    let mut targets = net.edit::<Targets>(holder);
    targets.0.remove(&hidden);
    targets.2.pop();
    net.settle();
    net.assert_in_sync();
    assert_eq!(entity_count(net.client(a)), before);
}

#[test]
fn the_next_edit_repairs_what_a_client_did_to_its_own_copy() {
    let (mut net, [a]) = serve(collections);
    let chat = net.spawn(log("abcdefgh"));
    net.settle();
    net.edit_on::<Log>(a, chat).0.clear();
    net.edit::<Log>(chat).0.push_back("i".into());
    net.settle();
    assert_eq!(net.seen::<Log>(a, chat).unwrap().0, log("abcdefghi").0);
}

#[test]
fn a_collection_that_grows_past_the_limit_is_named_and_recovers() {
    let (mut net, [a]) = serve(collections);
    let chat = net.spawn(Log(vec!["x".repeat(1000); 1040].into()));
    net.settle();
    net.edit::<Log>(chat).0.push_back("y".repeat(9000));
    net.settle();
    assert_logged_once("`Log.0` can't be sent: it takes");
    assert_eq!(net.seen::<Log>(a, chat).unwrap().0.len(), 1040);
    net.edit::<Log>(chat).0.drain(..20);
    net.settle();
    net.assert_in_sync();
}
