//! Coming back after a dropped connection.

use netsync::ResumeSecret;

use crate::support::*;

#[derive(Component, NetSync, Default)]
struct Hero {
    #[sync(from_owner)]
    stance: u8,
    #[sync(private)]
    gold: u32,
}

#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(reply = (), rate = 5)]
struct Ask;

#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(reply = u8)]
struct Slow(u8);

#[derive(ServerCommand, Serialize, Deserialize)]
struct Up(u32);

#[derive(ClientRpc, Serialize, Deserialize)]
struct Down(u32);

#[derive(ClientRpc, Serialize, Deserialize)]
struct Bulk(Vec<u8>);

/// The numbers in the calls that a machine has handled.
#[derive(Resource, Default)]
struct Numbers(Vec<u32>);

#[derive(Resource, Default)]
struct Open(Vec<(u8, Responder<Slow>)>);

fn patient(app: &mut App) {
    base(app);
    let note = |line| move |mut journal: ResMut<Journal>| journal.note(line);
    app.add_plugins(NetSyncPlugin::default().with_timeout(secs(2)).with_grace_period(secs(20)))
        .sync_component::<Hero>()
        .init_resource::<Open>()
        .init_resource::<Numbers>()
        .add_server_command(|up: FromClient<Up>, mut numbers: ResMut<Numbers>| numbers.0.push(up.0))
        .add_client_rpc(|down: FromServer<Down>, mut numbers: ResMut<Numbers>| {
            numbers.0.push(down.0)
        })
        .add_client_rpc(|_: FromServer<Bulk>| {})
        .add_observer(move |_: On<LoadRoom>, journal: ResMut<Journal>| note("load")(journal))
        .add_server_command(|slow: FromClient<Slow>, mut open: ResMut<Open>| {
            open.0.push((slow.0, slow.responder()))
        })
        .add_observer(|on: On<Replied<Slow>>, mut journal: ResMut<Journal>| {
            journal.note(format!("{:?}", on.result))
        })
        .add_observer(move |_: On<RoomReady>, journal: ResMut<Journal>| note("room")(journal))
        .add_observer(move |_: On<Strike>, journal: ResMut<Journal>| note("strike")(journal))
        .add_server_command(|ask: FromClient<Ask>| ask.reply(()))
        .add_observer(|on: On<Replied<Ask>>, mut journal: ResMut<Journal>| {
            journal.note(format!("{:?}", on.result))
        })
        .add_observer(move |_: On<WorldReady>, journal: ResMut<Journal>| note("ready")(journal))
        .add_observer(move |_: On<Resumed>, journal: ResMut<Journal>| note("resumed")(journal))
        .add_observer(move |_: On<ClientJoined>, journal: ResMut<Journal>| note("joined")(journal));
}

fn join(net: &mut TestNet, with: impl FnOnce(ClientConfig) -> ClientConfig) -> TestClient {
    join_game(net, patient, with)
}

fn join_game(
    net: &mut TestNet,
    game: impl Fn(&mut App),
    with: impl FnOnce(ClientConfig) -> ClientConfig,
) -> TestClient {
    let client = net.add_app(game);
    let config = with(net.client_config(client));
    net.client(client).commands().connect(config);
    net.settle();
    client
}

/// A client in a room with a hero, whose link has been dead for five seconds.
fn dropped(with: fn(ClientConfig) -> ClientConfig) -> (TestNet, TestClient, [Entity; 2]) {
    let mut net = TestNet::new(patient);
    let a = join(&mut net, with);
    let (client, hero) = (
        net.client_entity(a),
        net.spawn_for(a, (Hero { stance: 1, gold: 5 }, SyncTransform::from_owner())),
    );
    [client, hero]
        .into_iter()
        .for_each(|entity| _ = net.server().commands().entity(entity).move_to_room("cave"));
    net.settle();
    net.set_link(a, dead_link());
    net.edit_on::<Hero>(a, hero).stance = 2;
    net.client(a).commands().send_command(Ask);
    net.run_for(secs(5));
    assert!(net.server().get::<Away>(client).is_some());
    (net, a, [client, hero])
}

#[test]
fn a_client_that_reconnects_has_its_place_its_replicas_and_the_present_world() {
    let (mut net, a, [client, hero]) = dropped(ClientConfig::with_reconnect);
    let (replica, room) = (net.replica(a, hero), *net.server().get::<InRoom>(hero).unwrap());
    assert_eq!(net.state(a), ConnectionState::Reconnecting);
    let torch = net.spawn((room, health(1)));
    net.edit::<Hero>(hero).gold = 6;
    net.run_for(secs(8));
    net.set_link(a, Link::wan());
    net.settle();
    net.assert_in_sync();
    assert_eq!(net.journal(a), ["ready", "room", "resumed", "Ok(())"]);
    assert_eq!((net.client_entity(a), net.replica(a, hero)), (client, replica));
    assert!(net.replica(a, torch).is_some() && net.server().get::<Away>(client).is_none());
    assert_eq!((take_journal(net.server()), net.endings(a)), (vec!["joined".into()], vec![]));
    assert_eq!(net.seen::<Hero>(a, hero).map(|hero| (hero.stance, hero.gold)), Some((1, 6)));

    net.edit_on::<Hero>(a, hero).stance = 3;
    net.edit_on::<Transform>(a, hero).translation.x = 2.0;
    net.settle();
    assert_eq!(
        (net.edit::<Hero>(hero).stance, net.edit::<Transform>(hero).translation.x),
        (3, 2.0)
    );
}

#[test]
fn the_secret_brings_a_new_process_back_and_no_other_does() {
    let (mut net, a, [client, hero]) = dropped(|config| config);
    assert_eq!(net.endings(a), [DisconnectReason::TimedOut]);
    let secret = *net.client(a).resource::<ResumeSecret>();
    let stranger = join(&mut net, |config| config);
    let others = *net.client(stranger).resource::<ResumeSecret>();
    net.client(stranger).commands().disconnect();
    net.settle();
    let impostor = join(&mut net, |config| config.with_resume(others));
    assert_eq!(net.endings(impostor), [DisconnectReason::CannotResume]);

    let again = join(&mut net, |config| config.with_resume(secret));
    assert_eq!(
        (net.client_entity(again), net.journal(again)),
        (client, vec!["ready".into(), "room".into()])
    );
    assert!(net.seen::<LocallyOwned>(again, hero).is_some());
    let third = join(&mut net, |config| config.with_resume(secret));
    assert_eq!(
        (net.client_entity(third), net.endings(again)),
        (client, vec![DisconnectReason::Replaced])
    );
}

#[test]
fn after_the_grace_period_it_has_left_on_both_sides() {
    let (mut net, a, [client, hero]) = dropped(ClientConfig::with_reconnect);
    net.run_for(secs(16));
    assert!(net.server().get_entity(hero).is_ok());
    net.run_for(secs(12));
    assert!(net.server().get_entity(hero).is_err() && net.server().get_entity(client).is_err());
    assert_eq!(net.server().resource::<Endings>().clients, [DisconnectReason::TimedOut]);
    assert_eq!(
        (net.endings(a), count::<Hero>(net.client(a))),
        (vec![DisconnectReason::TimedOut], 0)
    );
}

#[test]
fn one_who_is_away_can_be_kicked_despawned_or_outlived_and_leaves_once() {
    let ends: [fn(&mut TestNet, Entity); 3] = [
        |net, client| net.server().commands().kick(client, "bye"),
        |net, client| net.server().commands().entity(client).despawn(),
        |net, _| {
            let config = net.server_config();
            net.server().commands().disconnect();
            net.server().commands().start_server(config);
        },
    ];
    for end in ends {
        let (mut net, a, [client, _]) = dropped(ClientConfig::with_reconnect);
        end(&mut net, client);
        net.step();
        assert_eq!(
            (net.server().resource::<Endings>().clients.len(), count::<Hero>(net.server())),
            (1, 0)
        );
        net.set_link(a, Link::ideal());
        net.settle();
        assert_eq!(net.endings(a), [DisconnectReason::CannotResume]);
    }
}

#[test]
fn one_who_is_away_holds_a_place_and_one_who_quits_is_not_waited_for() {
    let mut net = TestNet::new(patient);
    let config = net.server_config().with_max_clients(1);
    net.server().commands().disconnect();
    net.server().commands().start_server(config);
    let a = join(&mut net, ClientConfig::with_reconnect);
    net.set_frozen(a, true);
    net.run_for(secs(5));
    let b = net.add_client();
    net.run_for(secs(1));
    assert_eq!(net.endings(b), [DisconnectReason::ServerFull]);
    net.set_frozen(a, false);
    net.run_for(secs(1));
    assert_eq!(net.journal(a), ["ready", "resumed"]);
    net.client(a).commands().disconnect();
    net.settle();
    assert_eq!(net.server().resource::<Endings>().clients, [DisconnectReason::Left]);
    assert!(!net.client(a).contains_resource::<ResumeSecret>());
}

#[test]
fn commands_sent_all_through_an_outage_are_no_flood() {
    let (mut net, a, _) = dropped(ClientConfig::with_reconnect);
    for _ in 0..75 {
        net.client(a).commands().send_command(Ask);
        net.run_for(millis(200));
    }
    net.set_link(a, Link::ideal());
    net.settle();
    assert_eq!(
        (net.state(a), take_journal(net.server())),
        (ConnectionState::Online, vec!["joined".into()])
    );
}

#[test]
fn a_new_process_gets_no_answer_that_was_meant_for_the_old() {
    let mut net = TestNet::new(patient);
    let old = join(&mut net, |config| config);
    net.client(old).commands().send_command(Slow(1));
    net.settle();
    let secret = *net.client(old).resource::<ResumeSecret>();
    let new = join(&mut net, |config| config.with_resume(secret));
    net.client(new).commands().send_command(Slow(2));
    net.settle();
    net.server().resource_mut::<Open>().0.drain(..).for_each(|(number, open)| open.reply(number));
    net.settle();
    assert_eq!(net.journal(new), ["ready", "Ok(2)"]);
}

#[test]
fn calls_in_both_directions_arrive_once_and_in_order_across_outages() {
    for seed in 0..5 {
        let mut net = TestNet::new(patient);
        let a = join(&mut net, ClientConfig::with_reconnect);
        for number in 0..600 {
            match number % 200 {
                0 => net.set_link(a, Link::wan().with_loss(0.2).with_seed(seed)),
                80 => net.set_link(a, dead_link()),
                _ => {}
            }
            net.client(a).commands().send_command(Up(number));
            net.server().commands().send_rpc(To::All, Down(number));
            net.step();
        }
        net.set_link(a, Link::ideal());
        net.settle();
        assert!(net.journal(a).contains(&"resumed".into()));
        let all = Vec::from_iter(0..600);
        assert_eq!(net.server().resource::<Numbers>().0, all);
        assert_eq!(net.client(a).resource::<Numbers>().0, all);
    }
}

#[test]
fn an_answer_that_is_given_during_an_outage_arrives_after_it() {
    let mut net = TestNet::new(patient);
    let a = join(&mut net, ClientConfig::with_reconnect);
    net.client(a).commands().send_command(Slow(4));
    net.settle();
    net.set_link(a, dead_link());
    net.run_for(secs(15));
    let (number, open) = net.server().resource_mut::<Open>().0.remove(0);
    open.reply(number);
    net.set_link(a, Link::ideal());
    net.settle();
    assert_eq!(net.journal(a), ["ready", "resumed", "Ok(4)"]);
}

#[test]
fn one_who_is_away_and_is_owed_more_than_the_backlog_limit_leaves_as_too_slow() {
    let (mut net, _, [client, _]) = dropped(ClientConfig::with_reconnect);
    for _ in 0..5 {
        net.server().commands().send_rpc(To::Client(client), Bulk(vec![0; 1_000_000]));
    }
    net.run_for(secs(1));
    assert_eq!(net.server().resource::<Endings>().clients, [DisconnectReason::TooSlow]);
}

#[test]
fn a_new_process_loads_the_room_again_and_gets_the_rpcs_that_the_old_one_missed() {
    let mut net = TestNet::new(patient);
    let old = join(&mut net, |config| config);
    let room = net.server().spawn(Room::default()).id();
    let torch = net.spawn(InRoom(room));
    let finish_loading = |net: &mut TestNet, client| {
        let room = net.replica(client, room).unwrap();
        net.client(client).commands().room_loaded(room);
        net.settle();
    };
    net.on_client(old, |client| _ = client.load_room(room));
    net.server().commands().send_rpc(To::Room(room), Down(1));
    net.settle();
    finish_loading(&mut net, old);
    let secret = *net.client(old).resource::<ResumeSecret>();
    net.set_frozen(old, true);
    net.server().commands().send_rpc(To::Room(room), Down(2));
    net.run_for(secs(5));

    let new = net.add_app(patient);
    let config = net.client_config(new).with_resume(secret);
    net.client(new).commands().connect(config);
    net.run_for(secs(1));
    assert_eq!(
        (net.journal(new), net.replica(new, torch)),
        (vec!["ready".into(), "load".into()], None)
    );
    net.set_frozen(old, false);
    finish_loading(&mut net, new);
    assert_eq!(net.journal(new), ["room"]);
    assert_eq!(net.client(new).resource::<Numbers>().0, [2]);
}

#[test]
fn commands_that_kept_to_their_rate_and_an_open_request_outlast_the_default_timeout() {
    #[derive(ServerCommand, Serialize, Deserialize)]
    #[sync(rate = 10)]
    struct Step;

    fn stepping(app: &mut App) {
        base(app);
        app.add_plugins(NetSyncPlugin::default().with_grace_period(secs(60)))
            .init_resource::<Numbers>()
            .add_server_command(|_: FromClient<Step>, mut numbers: ResMut<Numbers>| {
                numbers.0.push(0)
            })
            .add_server_command(|slow: FromClient<Slow>| slow.reply(slow.0))
            .add_observer(|on: On<Replied<Slow>>, mut journal: ResMut<Journal>| {
                journal.note(format!("{:?}", on.result))
            });
    }

    let mut net = TestNet::new(stepping);
    let a = join_game(&mut net, stepping, ClientConfig::with_reconnect);
    net.client(a).commands().send_command(Slow(4));
    net.set_link(a, Link::ideal().with_delay(millis(200)));
    net.run_for(millis(100));
    net.set_link(a, dead_link());
    for _ in 0..80 {
        net.client(a).commands().send_command(Step);
        net.run_for(millis(120));
    }
    net.run_for(secs(2));
    net.set_link(a, Link::ideal());
    net.run_for(secs(10));
    assert_eq!(net.server().resource::<Numbers>().0.len(), 80);
    assert_eq!(net.journal(a), ["Ok(4)"]);
}

#[test]
fn a_call_that_names_an_entity_of_the_past_does_not_bring_it_back() {
    #[derive(ClientRpc, Serialize, Deserialize)]
    struct Blame(Entity);

    fn blaming(app: &mut App) {
        patient(app);
        app.add_client_rpc(|_: FromServer<Blame>| {})
            .add_observer(|_: OnAdd<Shield>, mut numbers: ResMut<Numbers>| numbers.0.push(0));
    }

    let mut net = TestNet::new(blaming);
    let a = join_game(&mut net, blaming, ClientConfig::with_reconnect);
    net.set_link(a, Link::ideal().with_delay(millis(200)));
    let mine = net.spawn(Shield);
    net.settle();
    net.server().commands().send_rpc(To::All, Blame(mine));
    net.server().commands().entity(mine).despawn();
    net.run_for(millis(100));
    net.server().commands().send_rpc(To::All, Blame(mine));
    net.settle();
    assert_eq!(net.client(a).resource::<Numbers>().0.len(), 1);
}
