//! `sync_resource`.

use crate::support::*;

#[derive(Resource, NetSync, Debug, Default, PartialEq)]
struct Match {
    #[sync(hook = note_map)]
    map: String,
    #[sync(diff)]
    scores: Vec<u32>,
    #[sync(unreliable)]
    clock: u32,
    #[sync(private)]
    answer: u32,
    #[sync]
    leader: Option<Entity>,
    font: u8,
}

fn note_map(change: FieldChange<String>, state: Res<Match>, mut journal: ResMut<Journal>) {
    journal.note(format!("{:?}>{} at {}", change.old, change.new, state.clock));
}

fn matches(app: &mut App) {
    base(app);
    app.sync_resource::<Match>();
}

fn on(map: &str) -> Match {
    Match { map: map.into(), ..Match::default() }
}

#[test]
fn a_resource_is_inserted_changed_and_removed_for_every_player() {
    let (mut net, players @ [_, guest]) = host_and_guest(matches);
    let leader = net.spawn(Shield);
    net.server().insert_resource(Match { clock: 3, leader: Some(leader), ..on("dune") });
    net.settle();
    let replica = net.replica(guest, leader).unwrap();
    assert_eq!(net.client(guest).resource::<Match>().leader, Some(replica));
    net.server().resource_scope(|_, mut state: Mut<Match>| {
        (state.map, state.scores, state.answer) = ("ice".into(), vec![1, 2], 42);
    });
    net.settle();
    net.assert_in_sync();
    for player in players {
        assert_eq!(net.journal(player), ["None>dune at 3", r#"Some("dune")>ice at 3"#]);
        assert_eq!(count::<InScope>(net.client(player)), 1);
    }
    assert_eq!(net.client(guest).resource::<Match>().answer, 0);
    net.server().remove_resource::<Match>();
    net.settle();
    assert!(!net.client(guest).contains_resource::<Match>());
    net.server().insert_resource(on("moon"));
    net.settle();
    assert_eq!(net.journal(guest), ["None>moon at 0"]);
}

#[test]
fn resources_arrive_and_change_while_the_snapshot_is_held() {
    let (mut net, []) = serve(matches);
    net.server().insert_resource(on("dune"));
    net.spawn(Shield);
    let a = net.add_app(matches);
    let config = net.client_config(a).with_held_snapshot();
    net.client(a).commands().connect(config);
    net.settle();
    net.server().resource_mut::<Match>().clock = 9;
    net.settle();
    assert_eq!(net.client(a).resource::<Match>(), &Match { clock: 9, ..on("dune") });
    assert_eq!((net.state(a), count::<Shield>(net.client(a))), (ConnectionState::Joining, 0));
    assert_eq!(net.client(a).resource::<JoinProgress>().total(), 0);
    net.client(a).commands().release_snapshot();
    net.settle();
    assert_eq!((net.state(a), count::<Shield>(net.client(a))), (ConnectionState::Online, 1));
    assert_eq!(net.journal(a), ["None>dune at 0"]);
}

#[test]
fn a_clients_own_resource_keeps_its_local_fields_and_is_given_back() {
    let (mut net, [a]) = serve(matches);
    net.server().insert_resource(on("dune"));
    let b = net.add_app(matches);
    net.client(b).insert_resource(Match { font: 4, answer: 1, ..on("menu") });
    net.connect(b);
    net.settle();
    assert_eq!(net.client(b).resource::<Match>(), &Match { font: 4, ..on("dune") });
    net.server().commands().disconnect();
    net.settle();
    assert_eq!(net.server().resource::<Match>(), &on("dune"));
    assert_eq!(net.client(a).get_resource::<Match>(), None);
    assert_eq!(net.client(b).resource::<Match>(), &Match { font: 4, answer: 1, ..on("menu") });

    let config = net.server_config();
    net.server().commands().start_server(config);
    net.connect(a);
    net.settle();
    assert_eq!(net.client(a).resource::<Match>(), &on("dune"));
}

#[test]
fn a_resources_entity_takes_an_owner_and_outlives_it() {
    let (mut net, [a, b]) = serve(matches);
    net.server().insert_resource(Match { answer: 42, ..on("quiz") });
    let entity = net.server().query_filtered::<Entity, With<Match>>().single(net.server()).unwrap();
    let owner = OwnedBy(net.client_entity(a));
    net.server().entity_mut(entity).insert(owner);
    net.settle();
    assert_eq!([a, b].map(|client| net.client(client).resource::<Match>().answer), [42, 0]);
    net.client(a).commands().disconnect();
    net.settle();
    net.assert_in_sync();
    net.server().commands().disconnect();
    net.settle();
    assert_eq!(net.server().resource::<Match>().answer, 42);
}

#[test]
fn a_forgotten_resource_is_named() {
    let (mut net, []) = serve(base);
    net.server().insert_resource(on("dune"));
    net.settle();
    assert_logged_once("`Match` is not synced; call `app.sync_resource::<Match>()`");
}

#[test]
#[should_panic(expected = "`Match` is a resource; call `sync_resource::<Match>()`")]
fn a_resource_registered_as_a_component_fails_at_start_up() {
    App::new().sync_component::<Match>();
}

#[test]
fn a_joiner_loses_a_resource_that_the_server_lacks_and_gets_it_back_at_the_end() {
    let (mut net, []) = serve(matches);
    let a = net.add_app(matches);
    net.client(a).insert_resource(Match { font: 4, ..on("menu") });
    net.client(a).add_observer(
        |_: On<WorldReady>, state: Option<Res<Match>>, mut journal: ResMut<Journal>| {
            journal.note(state.is_some());
        },
    );
    net.connect(a);
    net.settle();
    assert_eq!(net.journal(a), ["false"]);
    net.client(a).commands().disconnect();
    net.step();
    assert_eq!(net.client(a).resource::<Match>(), &Match { font: 4, ..on("menu") });
}

#[test]
fn a_clients_own_resource_keeps_its_local_fields_if_the_servers_comes_later() {
    let (mut net, []) = serve(matches);
    let a = net.add_app(matches);
    net.client(a).insert_resource(Match { font: 4, ..on("menu") });
    net.connect(a);
    net.settle();
    net.server().insert_resource(on("dune"));
    net.settle();
    assert_eq!(net.client(a).resource::<Match>(), &Match { font: 4, ..on("dune") });
}
