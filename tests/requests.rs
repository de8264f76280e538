//! Commands that get exactly one answer.

use crate::support::*;

#[derive(ServerCommand, Serialize, Deserialize, Debug)]
#[sync(reply = Entity, refusal = Refusal)]
enum Ask {
    Now,
    Later,
    No,
    Crash,
}

#[derive(Serialize, Deserialize, Debug)]
enum Refusal {
    TooPoor { missing: u32 },
}

#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(on = Health, reply = u32)]
struct Inspect;

#[derive(Resource, Default)]
struct Kept(Vec<Responder<Ask>>);

fn asking(app: &mut App) {
    base(app);
    app.init_resource::<Kept>()
        .add_server_command(
            |ask: FromClient<Ask>, mut kept: ResMut<Kept>, mut commands: Commands| -> Result {
                match *ask {
                    Ask::Now => {
                        ask.reply(commands.spawn((Networked, health(7))).id());
                        ask.refuse(Refusal::TooPoor { missing: 0 });
                    }
                    Ask::Later => kept.0.push(ask.responder()),
                    Ask::No => ask.refuse(Refusal::TooPoor { missing: 3 }),
                    Ask::Crash => return Err("crashed".into()),
                }
                Ok(())
            },
        )
        .add_observer(
            |on: On<Replied<Ask>>, units: Query<&Health>, mut journal: ResMut<Journal>| {
                let result = on.result.as_ref().map(|&unit| units.get(unit).unwrap().hp);
                journal.note(format!("{:?}: {result:?}", on.command));
            },
        )
        .add_server_command(|ask: FromClient<Inspect>, units: Query<&Health>| {
            ask.reply(units.get(ask.target()).unwrap().hp)
        })
        .add_observer(
            |on: On<Replied<Inspect>>, scope: Query<&InScope>, mut journal: ResMut<Journal>| {
                let outcome =
                    on.result.as_ref().map_or_else(ToString::to_string, ToString::to_string);
                journal.note(format!("{} {outcome}", scope.contains(on.target())));
            },
        );
}

fn answer_kept(net: &mut TestNet) {
    let unit = net.spawn(health(8));
    net.server().resource_mut::<Kept>().0.drain(..).for_each(|responder| responder.reply(unit));
}

#[test]
fn a_request_gets_its_reply_after_the_state_or_a_typed_refusal() {
    let (mut net, players) = host_and_guest(asking);
    net.set_link(players[1], Link::wan().with_loss(0.3).with_duplicates(0.3));
    for player in players {
        for ask in [Ask::Later, Ask::Now, Ask::No] {
            net.client(player).commands().send_command(ask);
        }
        net.settle();
        answer_kept(&mut net);
        net.settle();
        assert_eq!(
            net.journal(player),
            ["Now: Ok(7)", "No: Err(Refused(TooPoor { missing: 3 }))", "Later: Ok(8)"]
        );
    }
    assert_logged_once("the handler of `Ask` answered twice");
}

#[test]
fn a_request_that_is_never_answered_fails_at_once() {
    let (mut net, [a]) = serve(asking);
    net.client(a).commands().send_command(Ask::Crash);
    net.client(a).commands().send_command(Ask::Later);
    net.settle();
    net.server().resource_mut::<Kept>().0.clear();
    net.settle();
    assert_eq!(
        net.journal(a),
        [
            r#"Crash: Err(Failed { detail: "the server's handler failed" })"#,
            r#"Later: Err(Failed { detail: "the server's handler gave no answer" })"#,
        ]
    );
    assert_eq!(logged("answered twice"), 0);
}

#[test]
fn a_request_about_an_entity_hears_why_it_was_not_handled() {
    let (mut net, [a]) = serve(asking);
    let (mine, other, doomed) =
        (net.spawn_for(a, health(1)), net.spawn(health(2)), net.spawn_for(a, health(3)));
    net.settle();
    let local = net.client(a).spawn_empty().id();
    net.client(a).commands().entity(local).send_command(Inspect);
    for unit in [mine, other, doomed] {
        net.on_replica(a, unit, |replica| _ = replica.send_command(Inspect));
    }
    net.server().despawn(doomed);
    net.settle();
    let journal = net.journal(a);
    let expected = [
        "is not a networked entity.",
        "true 1",
        "would allow that.",
        "false The request failed: its target is gone.",
    ];
    assert!(
        journal.len() == 4 && journal.iter().zip(expected).all(|(line, end)| line.ends_with(end)),
        "{journal:#?}"
    );
}

#[test]
fn a_request_times_out_once_and_a_late_answer_is_dropped() {
    let (mut net, [a]) = serve(asking);
    net.client(a).commands().send_command(Ask::Later);
    net.run_for(secs(9));
    assert!(net.journal(a).is_empty());
    net.run_for(secs(2));
    answer_kept(&mut net);
    net.settle();
    assert_eq!(net.journal(a), ["Later: Err(TimedOut)"]);
}

#[test]
fn time_spent_loading_does_not_count_against_a_request() {
    let mut net = TestNet::new(asking);
    let a = net.add_app(asking);
    let config = net.client_config(a).with_held_snapshot();
    net.client(a).commands().connect(config);
    net.client(a).commands().send_command(Ask::Now);
    net.run_for(secs(30));
    net.client(a).commands().release_snapshot();
    net.settle();
    assert_eq!(net.journal(a), ["Now: Ok(7)"]);
}

#[test]
fn a_request_without_a_connection_ends_as_disconnected() {
    let (mut net, [a]) = serve(asking);
    net.client(a).commands().send_command(Ask::Later);
    net.settle();
    net.client(a).commands().disconnect();
    net.client(a).commands().send_command(Ask::Now);
    net.run_for(secs(15));
    answer_kept(&mut net);
    net.settle();
    assert_eq!(net.journal(a), ["Later: Err(Disconnected)", "Now: Err(Disconnected)"]);
}

#[test]
fn answers_that_came_together_are_all_announced_though_the_first_disconnects() {
    let (mut net, [a]) = serve(asking);
    net.client(a).add_observer(|_: On<Replied<Ask>>, mut commands: Commands| commands.disconnect());
    (0..3).for_each(|_| net.client(a).commands().send_command(Ask::No));
    net.settle();
    assert_eq!(net.journal(a).len(), 3);
}

#[test]
fn an_answer_that_cannot_be_sent_fails_its_request_and_does_not_flood_the_log() {
    #[derive(ServerCommand, Serialize, Deserialize)]
    #[sync(reply = Vec<u8>)]
    struct Download;

    let (mut net, [a]) = serve(game(|app| {
        app.add_server_command(|ask: FromClient<Download>| ask.reply(vec![0; 2 << 20]))
            .add_observer(|on: On<Replied<Download>>, mut journal: ResMut<Journal>| {
                journal.note(on.result.as_ref().unwrap_err())
            })
    }));
    (0..3).for_each(|_| net.client(a).commands().send_command(Download));
    net.settle();
    let journal = net.journal(a);
    assert!(journal.len() == 3 && journal[0].contains("its answer can't be sent"), "{journal:?}");
    assert_logged_once("can't answer `Download`");
}
