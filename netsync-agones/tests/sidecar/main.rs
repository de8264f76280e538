//! A server with the plugin, against a mock of the sidecar on loopback.

mod mock;

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use bevy_app_0_19::prelude::*;
use bevy_ecs_0_19::{self as bevy_ecs, prelude::*};
use mock::Mock;
use netsync::{prelude::*, testing::*};
use netsync_agones::{AgonesPlugin, Allocated, PublicAddress};
use serde_json::json;

#[derive(Resource, Default)]
struct Seen {
    allocations: Vec<Allocated>,
    endings: Vec<DisconnectReason>,
}

fn game(app: &mut App) {
    app.init_resource::<Seen>()
        .add_observer(|on: On<Allocated>, mut seen: ResMut<Seen>| seen.allocations.push(on.clone()))
        .add_observer(|on: On<Disconnected>, mut seen: ResMut<Seen>| {
            seen.endings.push(on.reason.clone())
        });
}

/// A net whose server has the plugin, and is not running yet.
fn net_with(mock: &Mock) -> TestNet {
    let plugin = std::cell::Cell::new(Some(AgonesPlugin::new(mock.port)));
    let mut net = TestNet::new(move |app: &mut App| {
        game(app);
        if let Some(plugin) = plugin.take() {
            app.add_plugins(plugin);
        }
    });
    net.server().commands().disconnect();
    net.set_frame_time(Duration::from_millis(5));
    net
}

fn listen(net: &mut TestNet) {
    let config = net.server_config().with_max_clients(8);
    net.server().commands().start_server(config);
}

fn ready() -> (TestNet, Mock) {
    let mut mock = Mock::new();
    mock.start();
    let mut net = net_with(&mock);
    listen(&mut net);
    step_until(&mut net, |_| mock.state() == "Ready");
    (net, mock)
}

#[track_caller]
fn step_until(net: &mut TestNet, mut done: impl FnMut(&mut TestNet) -> bool) {
    let start = Instant::now();
    while !done(net) {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        net.step();
        sleep(Duration::from_millis(5));
    }
}

/// Plays on until the server's state has been read a few more times.
fn rounds(net: &mut TestNet, mock: &Mock) {
    let goal = mock.count("GET /gameserver") + 3;
    step_until(net, |_| mock.count("GET /gameserver") >= goal);
}

fn has_exited(net: &mut TestNet) -> bool {
    !net.server().resource::<Messages<AppExit>>().is_empty()
}

fn allocate(mock: &Mock, map: &str, time: &str) {
    let server = &mut mock.cluster().server;
    server["status"]["state"] = "Allocated".into();
    server["object_meta"]["labels"] = json!({ "map": map });
    server["object_meta"]["annotations"] = json!({ "agones.dev/last-allocated": time });
}

#[test]
fn a_server_has_its_address_first_and_is_ready_once_it_listens() {
    let mut mock = Mock::new();
    let mut net = net_with(&mock);
    // The sidecar starts late.
    let start = Instant::now();
    step_until(&mut net, |_| start.elapsed() > Duration::from_millis(600));
    mock.start();
    rounds(&mut net, &mock);
    let address = net.server().resource::<PublicAddress>();
    assert_eq!(address.to_string(), "node.example:7654");
    assert_eq!(address.socket_address(), "203.0.113.7:7654".parse().ok());
    assert_eq!([address.port("web"), address.port("other")], [Some(7655), None]);
    assert_eq!(mock.state(), "Scheduled");

    listen(&mut net);
    rounds(&mut net, &mock);
    assert_eq!((mock.state().as_str(), mock.count("POST /ready")), ("Ready", 1));
    drop(net);
    assert_eq!(mock.state(), "Shutdown");
}

#[test]
fn health_stops_while_the_game_hangs() {
    let (mut net, mock) = ready();
    let server = net.host_player();
    net.set_frozen(server, true);
    rounds(&mut net, &mock);
    let before = mock.count("POST /health");
    rounds(&mut net, &mock);
    assert_eq!(mock.count("POST /health"), before);
    net.set_frozen(server, false);
    rounds(&mut net, &mock);
    assert!(mock.count("POST /health") > before);
}

#[test]
fn the_counter_follows_the_players_and_is_written_only_when_they_change() {
    let (mut net, mock) = ready();
    let [first, _] = [net.add_client(), net.add_client()];
    step_until(&mut net, |_| mock.players() == [2, 8]);
    net.client(first).commands().disconnect();
    step_until(&mut net, |_| mock.players() == [1, 8]);
    let writes = mock.count("PATCH /v1beta1/counters/players");
    rounds(&mut net, &mock);
    assert_eq!(mock.count("PATCH /v1beta1/counters/players"), writes);
}

#[test]
fn the_game_hears_of_each_allocation_once() {
    let (mut net, mock) = ready();
    for (map, time) in [("harbour", "1"), ("desert", "2")] {
        allocate(&mock, map, time);
        rounds(&mut net, &mock);
    }
    let allocations = &net.server().resource::<Seen>().allocations;
    let maps: Vec<_> = allocations.iter().map(|allocated| &allocated.labels["map"]).collect();
    assert_eq!(maps, ["harbour", "desert"]);
}

#[test]
fn a_sidecar_that_restarts_gets_what_it_has_lost_and_never_frees_a_match() {
    let mut mock = Mock::new();
    mock.cluster().loses_writes = true;
    mock.start();
    let mut net = net_with(&mock);
    listen(&mut net);
    net.add_client();
    rounds(&mut net, &mock);
    mock.stop();
    mock.cluster().loses_writes = false;
    mock.start();
    step_until(&mut net, |_| mock.state() == "Ready" && mock.players() == [1, 8]);

    // Nor does a game that restarts within its match.
    allocate(&mock, "harbour", "1");
    let mut again = net_with(&mock);
    listen(&mut again);
    step_until(&mut again, |net| !net.server().resource::<Seen>().allocations.is_empty());
    rounds(&mut again, &mock);
    assert_eq!(mock.state(), "Allocated");
}

#[test]
fn players_join_while_the_sidecar_hangs() {
    let (mut net, mock) = ready();
    mock.cluster().hangs = true;
    let client = net.add_client();
    net.run_for(Duration::from_secs(5));
    assert_eq!(*net.client(client).resource::<ConnectionState>(), ConnectionState::Online);
    mock.cluster().hangs = false;
    step_until(&mut net, |_| mock.players() == [1, 8]);
}

#[test]
fn a_deleted_server_takes_nobody_new_and_exits_when_its_last_player_leaves() {
    let (mut net, mock) = ready();
    let player = net.add_client();
    allocate(&mock, "harbour", "1");
    rounds(&mut net, &mock);
    mock.cluster().server["object_meta"]["deletion_timestamp"] = "1700000000".into();
    step_until(&mut net, |_| mock.players() == [1, 1]);

    let late = net.add_client();
    net.run_for(Duration::from_secs(1));
    assert_eq!(net.client(late).resource::<Seen>().endings, [DisconnectReason::ServerShutdown]);
    assert!(!has_exited(&mut net));
    net.client(player).commands().disconnect();
    net.run_for(Duration::from_millis(200));
    assert!(has_exited(&mut net));
}

#[test]
fn a_draining_server_leaves_the_pool_at_once_and_waits_for_players_only_so_long() {
    let (mut net, mock) = ready();
    net.add_client();
    net.settle();
    net.server().insert_resource(Draining);
    net.run_for(Duration::from_secs(1));
    let server = net.host_player();
    net.set_frozen(server, true);
    step_until(&mut net, |_| mock.state() == "Shutdown");
    net.set_frozen(server, false);
    net.run_for(Duration::from_secs(10));
    assert!(!has_exited(&mut net));
    net.run_for(Duration::from_secs(15));
    assert!(has_exited(&mut net));
}
