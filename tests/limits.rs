//! Limits and strikes.

use crate::support::*;

#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(rate = 5, reply = ())]
struct Fire;

#[derive(ServerCommand, Serialize, Deserialize)]
struct Tree(Vec<Tree>);

#[derive(ServerCommand, Serialize, Deserialize)]
struct Text(String);

#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(reply = ())]
struct Wait;

#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(on = Health)]
struct Heal;

#[derive(Resource, Default)]
struct Open(Vec<Responder<Wait>>);

#[derive(Resource, Default)]
struct Strikes(Vec<String>);

fn note_end<C: netsync::Request<Refusal = String>>(
    on: On<Replied<C>>,
    mut journal: ResMut<Journal>,
) {
    journal.note(on.result.as_ref().map_or_else(ToString::to_string, |_| "ok".into()));
}

fn limited(limits: Limits) -> impl Fn(&mut App) {
    move |app| {
        base(app);
        app.add_plugins(NetSyncPlugin::default().with_limits(limits))
            .init_resource::<Open>()
            .init_resource::<Strikes>()
            .add_server_command(|fire: FromClient<Fire>| fire.reply(()))
            .add_server_command(|_: FromClient<Tree>, mut journal: ResMut<Journal>| {
                journal.note("tree")
            })
            .add_server_command(|_: FromClient<Text>, mut journal: ResMut<Journal>| {
                journal.note("text")
            })
            .add_server_command(|_: FromClient<Heal>, mut journal: ResMut<Journal>| {
                journal.note("heal")
            })
            .add_server_command(|wait: FromClient<Wait>, mut open: ResMut<Open>| {
                open.0.push(wait.responder())
            })
            .add_observer(note_end::<Fire>)
            .add_observer(note_end::<Wait>)
            .add_observer(|on: On<Strike>, mut strikes: ResMut<Strikes>| {
                strikes.0.push(format!("{}: {}", on.count, on.offence))
            });
    }
}

fn strikes(net: &mut TestNet) -> Vec<String> {
    net.settle();
    std::mem::take(&mut net.server().resource_mut::<Strikes>().0)
}

/// A client knows the server's limits only from its welcome, so what `send` sends before that
/// reaches the server unchecked.
fn unaware(limits: Limits, send: impl Fn(&mut Commands)) -> (TestNet, TestClient) {
    let mut net = TestNet::new(limited(limits));
    let client = net.add_app(limited(Limits::default()));
    net.connect(client);
    send(&mut net.client(client).commands());
    (net, client)
}

fn tree(depth: usize, leaves: usize) -> Tree {
    (0..depth)
        .fold(Tree((0..leaves).map(|_| Tree(Vec::new())).collect()), |inner, _| Tree(vec![inner]))
}

#[test]
fn a_value_past_a_limit_is_refused_by_name_and_its_sender_is_told_at_once() {
    let cases: [(Limits, fn(&mut Commands), &str); 3] = [
        (
            Limits::default().with_command_size(100),
            |to| to.send_command(Text("x".repeat(100))),
            "it takes 101 bytes, and the limit is 100",
        ),
        (
            Limits::default().with_depth(10),
            |to| to.send_command(tree(6, 0)),
            "it is nested over 10 levels deep",
        ),
        (
            Limits::default().with_elements(50),
            |to| to.send_command(tree(0, 51)),
            "it holds over 50 elements",
        ),
    ];
    for (limits, send, problem) in cases {
        let (mut net, a) = unaware(limits, send);
        assert!(matches!(&strikes(&mut net)[..], [strike] if strike.contains(problem)));
        let before = logged(problem);
        send(&mut net.client(a).commands());
        net.client(a).flush();
        assert_eq!(logged(problem), before + 1);
        net.client(a).commands().send_command(tree(1, 49));
        assert_eq!((strikes(&mut net), take_journal(net.server())), (vec![], vec!["tree".into()]));
    }
}

#[test]
fn a_call_over_its_rate_is_refused_and_a_request_hears_why() {
    let (mut net, [a]) = serve(limited(Limits::default()));
    (0..7).for_each(|_| net.client(a).commands().send_command(Fire));
    net.settle();
    let over = "The request failed: it is over its rate of 5 a second.";
    assert_eq!(net.journal(a), [over, over, "ok", "ok", "ok", "ok", "ok"]);

    net.set_link(a, Link::wan().with_jitter(millis(100)).with_loss(0.1));
    for _ in 0..100 {
        net.run_for(millis(200));
        net.client(a).commands().send_command(Fire);
    }
    assert_eq!((strikes(&mut net), net.journal(a)), (vec![], vec!["ok".to_owned(); 100]));
}

#[test]
fn the_server_keeps_the_rate_when_an_outage_bunches_calls_up_and_that_is_no_strike() {
    let (mut net, [a]) = serve(limited(Limits::default()));
    net.set_link(a, dead_link());
    for _ in 0..40 {
        net.client(a).commands().send_command(Fire);
        net.run_for(millis(200));
    }
    net.set_link(a, Link::ideal());
    assert_eq!(strikes(&mut net), [""; 0]);
    let journal = net.journal(a);
    assert!((7..10).contains(&journal.iter().filter(|line| *line == "ok").count()));
    assert_eq!(
        journal[39],
        "The request failed: the server refused it: it is over its rate of 5 a second."
    );
}

#[test]
fn a_flood_of_calls_gets_its_sender_dropped_with_the_reason_and_fills_no_log() {
    let limits = Limits::default().with_calls_per_second(10).with_strikes(3);
    let (mut net, a) = unaware(limits, |to| (0..1000).for_each(|_| to.send_command(tree(0, 0))));
    let honest = net.add_client();
    let last = "a flood (`Tree`: it is over the limit of 10 calls a second)";
    assert_eq!(strikes(&mut net), [1, 2, 3, 4].map(|count| format!("{count}: {last}")));
    let reason =
        format!("Dropped for breaking the server's rules too often, the last time with {last}.");
    assert_eq!(net.endings(a)[0].to_string(), reason);
    assert_eq!(
        (take_journal(net.server()).len(), net.state(honest)),
        (115, ConnectionState::Online)
    );
    assert_logged_once("refused `Tree`");
}

#[test]
fn a_client_keeps_to_the_servers_bytes_a_second() {
    let (mut net, [a]) =
        serve(limited(Limits::default().with_bandwidth(Bandwidth::bytes_per_second(20_000))));
    let before = net.bytes_sent(a);
    (0..4).for_each(|_| net.client(a).commands().send_command(Text("x".repeat(50_000))));
    net.run_for(secs(10));
    assert!((90_000..110_000).contains(&(net.bytes_sent(a) - before)));
    assert_eq!((strikes(&mut net), take_journal(net.server()).len()), (vec![], 4));
}

#[test]
fn requests_without_an_answer_are_limited_on_both_sides() {
    let (mut net, a) = unaware(Limits::default().with_pending_requests(2), |to| {
        (0..3).for_each(|_| to.send_command(Wait))
    });
    net.settle();
    net.client(a).commands().send_command(Wait);
    net.step();
    let full = "2 requests are waiting for an answer already.";
    assert_eq!(
        net.journal(a),
        [
            format!("The request failed: the server refused it: {full}"),
            format!("The request failed: {full}")
        ]
    );
    net.server().resource_mut::<Open>().0.drain(..).for_each(|open| open.reply(()));
    net.settle();
    net.client(a).commands().send_command(Wait);
    assert_eq!((strikes(&mut net), net.server().resource::<Open>().0.len()), (vec![], 1));
}

#[test]
fn a_command_about_anothers_entity_is_a_strike_and_strikes_are_forgiven_in_time() {
    let (mut net, [a, b]) = serve(limited(Limits::default().with_strikes(2)));
    let theirs = net.spawn_for(b, health(1));
    net.settle();
    for (wait, count) in [(0, 1), (0, 2), (21, 1), (0, 2), (0, 3)] {
        net.run_for(secs(wait));
        net.on_replica(a, theirs, |entity| _ = entity.send_command(Heal));
        assert_eq!(
            strikes(&mut net),
            [format!("{count}: `Heal` about an entity that is not theirs")]
        );
    }
    assert!(matches!(net.endings(a)[..], [DisconnectReason::TooManyStrikes { .. }]));
}

#[test]
fn a_command_that_crosses_a_handover_a_removal_or_a_despawn_is_no_strike() {
    let (mut net, [a, b]) = serve(limited(Limits::default().with_strikes(0)));
    net.set_link(a, Link::wan());
    let other = OwnedBy(net.client_entity(b));
    let races: [&dyn Fn(EntityWorldMut); 5] = [
        &|mut entity| _ = entity.insert(other),
        &|mut entity| _ = entity.remove::<OwnedBy>(),
        &|mut entity| _ = entity.remove::<Health>(),
        &|mut entity| _ = entity.remove::<(Networked, OwnedBy)>(),
        &|entity| entity.despawn(),
    ];
    for race in races {
        let entity = net.spawn_for(a, health(1));
        net.settle();
        net.on_replica(a, entity, |entity| _ = entity.send_command(Heal));
        race(net.server().entity_mut(entity));
        assert_eq!((strikes(&mut net), take_journal(net.server())), (vec![], vec![]));
    }
}

#[test]
fn connections_that_never_say_hello_push_out_each_other_and_not_a_player() {
    let mut net = TestNet::new(limited(Limits::default().with_waiting_connections(3)));
    let silent = [(); 5].map(|()| net.add_client());
    net.set_frame_time(millis(1));
    silent.into_iter().for_each(|client| net.set_link(client, Link::ideal().with_delay(secs(1))));
    net.run_for(millis(50));
    net.set_frame_time(millis(30));
    let player = net.add_client();
    net.run_for(millis(300));
    assert_eq!(net.state(player), ConnectionState::Online);
    net.settle();
    assert_eq!(
        silent.map(|client| net.endings(client) == [DisconnectReason::ServerFull]),
        [true, true, true, false, false]
    );
}
