//! Starting, stopping, and every way in which a connection ends.

use bevy_ecs::system::RunSystemOnce;

use crate::support::*;

#[derive(ServerCommand, ClientRpc, Serialize, Deserialize)]
struct Note(String);

fn noted(app: &mut App) {
    base(app);
    app.add_server_command(|note: FromClient<Note>, mut journal: ResMut<Journal>| {
        journal.note(&note.0)
    })
    .add_client_rpc(|note: FromServer<Note>, mut journal: ResMut<Journal>| journal.note(&note.0));
}

fn roles(world: &mut World) -> (bool, bool) {
    (world.run_system_once(is_server).unwrap(), world.run_system_once(is_client).unwrap())
}

fn left_on_server(net: &mut TestNet) -> Vec<DisconnectReason> {
    net.server().resource::<Endings>().clients.clone()
}

#[test]
fn the_run_conditions_follow_the_role() {
    let (mut net, [a]) = serve(base);
    assert_eq!((roles(net.server()), roles(net.client(a))), ((true, false), (false, true)));
    let solo = net.add_app(base);
    assert_eq!(roles(net.client(solo)), (false, false));
    net.client(solo).commands().start_solo();
    net.step();
    assert_eq!(roles(net.client(solo)), (true, true));
}

#[test]
fn a_solo_game_has_a_player_scope_and_calls() {
    let mut net = TestNet::new(base);
    let solo = net.add_app(|app| {
        noted(app);
        app.add_observer(|joined: On<ClientJoined>, mut commands: Commands| {
            commands.spawn((health(1), OwnedBy(joined.client)));
            commands.send_rpc(To::Client(joined.client), Note(format!("welcome {}", joined.id)));
        });
    });
    net.client(solo).commands().start_solo();
    net.client(solo).commands().send_command(Note("hello".into()));
    net.settle();
    assert_eq!(net.journal(solo), ["hello", "welcome 1"]);
    assert_eq!(
        (count::<InScope>(net.client(solo)), count::<LocallyOwned>(net.client(solo))),
        (1, 1)
    );
}

#[test]
fn a_kick_delivers_the_last_rpc_and_then_its_message_on_a_lossy_link() {
    for seed in 0..10 {
        let (mut net, [a]) = serve(noted);
        net.set_link(a, Link::wan().with_loss(0.15).with_seed(seed));
        let client = net.client_entity(a);
        net.server().commands().send_rpc(To::All, Note("bye".into()));
        net.server().commands().kick(client, "no\x1b[2Jcamping");
        net.run_for(millis(1500));
        assert_eq!(net.journal(a), ["bye"]);
        let endings = net.endings(a);
        assert_eq!(endings, left_on_server(&mut net));
        assert_eq!(endings[0].to_string(), "Kicked from the server: no [2Jcamping");
    }
}

#[test]
fn despawning_a_clients_entity_kicks_it() {
    let (mut net, [a]) = serve(base);
    let (client, avatar) = (net.client_entity(a), net.spawn_for(a, ()));
    net.server().despawn(client);
    net.settle();
    assert!(matches!(net.endings(a)[..], [DisconnectReason::Kicked { .. }]));
    assert_eq!(left_on_server(&mut net).len(), 1);
    assert!(net.server().get_entity(avatar).is_err());
}

#[test]
fn a_host_cannot_kick_its_own_player() {
    let (mut net, [host, _]) = host_and_guest(base);
    let client = net.client_entity(host);
    net.server().commands().kick(client, "oops");
    net.settle();
    assert_logged_once("it is the host's own player");
    assert_eq!(net.state(host), ConnectionState::Online);
}

#[test]
fn a_shutdown_delivers_the_last_rpc_and_then_its_reason() {
    let (mut net, [host, guest]) = host_and_guest(noted);
    net.server().commands().send_rpc(To::All, Note("game over".into()));
    net.server().commands().disconnect();
    net.lose_a_tick(guest);
    net.run_for(millis(500));
    assert_eq!(net.journal(guest), ["game over"]);
    assert_eq!(net.endings(guest), [DisconnectReason::ServerShutdown]);
    assert_eq!(net.endings(host), [DisconnectReason::Left]);
    assert_eq!(
        left_on_server(&mut net),
        [DisconnectReason::ServerShutdown, DisconnectReason::ServerShutdown]
    );
}

#[test]
fn a_client_that_leaves_or_exits_delivers_its_last_command() {
    let (mut net, [a, b]) = serve(noted);
    net.client(a).commands().send_command(Note("leaving".into()));
    net.client(a).commands().disconnect();
    net.client(b).commands().send_command(Note("exiting".into()));
    net.client(b).write_message(AppExit::Success);
    net.step();
    net.set_frozen(b, true);
    net.step();
    assert_eq!(take_journal(net.server()), ["leaving", "exiting"]);
    assert_eq!(left_on_server(&mut net), [DisconnectReason::Left, DisconnectReason::Left]);
}

#[test]
fn silence_times_out_on_both_sides() {
    let (mut net, [a]) = serve(base);
    net.set_link(a, dead_link());
    net.run_for(secs(9));
    assert_eq!(net.state(a), ConnectionState::Online);
    net.run_for(secs(2));
    assert_eq!(net.endings(a), [DisconnectReason::TimedOut]);
    assert_eq!(left_on_server(&mut net), [DisconnectReason::TimedOut]);
}

#[test]
fn one_long_frame_on_both_sides_is_no_timeout() {
    let (mut net, [a]) = serve(base);
    net.set_frame_time(secs(16));
    net.lose_a_tick(a);
    net.set_frame_time(millis(16));
    net.settle();
    assert_eq!(net.state(a), ConnectionState::Online);
}

#[test]
fn no_answer_ends_the_attempt_within_seconds() {
    let mut net = TestNet::new(base);
    net.server().commands().disconnect();
    let a = net.add_client();
    net.run_for(millis(5100));
    assert_eq!(net.endings(a), [DisconnectReason::NoServer]);
}

#[test]
fn a_full_server_refuses_until_a_place_is_free() {
    let mut net = TestNet::new(base);
    let config = net.server_config().with_max_clients(2);
    net.server().commands().disconnect();
    net.server().commands().start_host(config);
    let [a, b] = [(); 2].map(|()| net.add_client());
    net.run_for(millis(200));
    assert_eq!(net.endings(b), [DisconnectReason::ServerFull]);
    net.client(a).commands().disconnect();
    net.settle();
    net.connect(b);
    net.settle();
    assert_eq!(net.state(b), ConnectionState::Online);
}

#[test]
fn starting_twice_is_an_error_that_leaves_the_connection_alone() {
    let (mut net, [a]) = serve(base);
    net.client(a).commands().start_solo();
    net.settle();
    assert_logged_once("netsync is already running");
    assert_eq!(roles(net.client(a)), (false, true));
}

#[test]
fn an_observer_may_reconnect_at_once() {
    let (mut net, [a]) = serve(base);
    let unit = net.spawn(health(1));
    let mut config = Some(net.client_config(a));
    net.client(a).add_observer(move |_: On<Disconnected>, mut commands: Commands| {
        config.take().into_iter().for_each(|config| commands.connect(config));
    });
    let client = net.client_entity(a);
    net.server().commands().kick(client, "again");
    net.settle();
    assert_eq!(net.seen(a, unit), Some(&health(1)));
    assert_eq!(net.client(a).resource::<LocalClient>().id().get(), 2);
}

#[test]
fn dropping_returning_hosting_and_joining_again_leave_nothing_over() {
    let mut net = TestNet::new(noted);
    let a = net.add_app(noted);
    let offline = entity_count(net.client(a));
    let [x, y] = [1, 2].map(|hp| net.spawn(health(hp)));
    net.connect(a);
    net.settle();

    net.set_link(a, dead_link());
    net.client(a).commands().send_command(Note("from before".into()));
    net.run_for(secs(11));
    assert_eq!(entity_count(net.client(a)), offline);
    net.server().despawn(x);
    net.edit::<Health>(y).hp = 3;
    net.set_link(a, Link::ideal());
    net.connect(a);
    net.settle();
    net.assert_in_sync();

    net.client(a).commands().disconnect();
    net.client(a).commands().start_solo();
    net.client(a).commands().spawn((Networked, health(9)));
    net.settle();
    assert_eq!((count::<Health>(net.client(a)), count::<InScope>(net.client(a))), (1, 1));
    net.client(a).commands().disconnect();
    net.step();
    assert_eq!((entity_count(net.client(a)), roles(net.client(a))), (offline, (false, false)));

    let config = net.server_config();
    net.server().commands().disconnect();
    net.server().commands().start_server(config);
    net.server().commands().spawn((Networked, health(4)));
    net.connect(a);
    net.settle();
    net.assert_in_sync();
    assert_eq!(count::<Health>(net.client(a)), 1);
    assert!(take_journal(net.server()).is_empty() && net.journal(a).is_empty());
}

#[test]
fn a_kick_from_a_server_hook_still_delivers_its_rpc() {
    #[derive(Component, NetSync)]
    struct Strikes(#[sync(server_hook = kick_owner)] u8);

    fn kick_owner(
        change: FieldChange<u8>,
        owners: Query<&OwnedBy>,
        mut commands: Commands,
    ) -> Result {
        commands.send_rpc(To::All, Note("three strikes".into()));
        commands.kick(owners.get(change.entity)?.0, "out");
        Ok(())
    }

    let (mut net, [a]) = serve(|app: &mut App| noted(app.sync_component::<Strikes>()));
    net.spawn_for(a, Strikes(3));
    net.settle();
    assert_eq!((net.journal(a), net.endings(a).len()), (vec!["three strikes".into()], 1));
}

#[test]
fn a_server_that_exits_at_the_very_end_of_a_frame_still_sees_its_clients_leave() {
    #[derive(Resource)]
    struct WindowClosed;

    let (mut net, [a]) = serve(game(|app| {
        let exit = |mut commands: Commands| {
            commands.write_message(AppExit::Success);
        };
        app.add_systems(Last, exit.run_if(resource_exists::<WindowClosed>))
    }));
    net.server().insert_resource(WindowClosed);
    net.step();
    assert_eq!(left_on_server(&mut net), [DisconnectReason::ServerShutdown]);
    assert_eq!(net.endings(a), [DisconnectReason::ServerShutdown]);
}
