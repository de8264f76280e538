//! Calls from clients to the server.

use crate::support::*;

#[derive(ServerCommand, Serialize, Deserialize)]
struct Say(String);

#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(unreliable)]
struct Ping(String);

#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(on = Health)]
struct Heal;

#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(on = Shield, any_client)]
struct PickUp;

#[derive(ServerCommand, Serialize, Deserialize)]
struct Fail;

fn commanded(app: &mut App) {
    base(app);
    app.add_server_command(
        |say: FromClient<Say>, ids: Query<&ClientId>, mut journal: ResMut<Journal>| {
            assert_eq!(ids.get(say.sender()), Ok(&say.sender_id()));
            journal.note(format!("{}: {}", say.sender_id(), say.0));
        },
    )
    .add_server_command(|ping: FromClient<Ping>, mut journal: ResMut<Journal>| {
        journal.note(&ping.0)
    })
    .add_server_command(|heal: FromClient<Heal>, mut units: Query<&mut Health>| -> Result {
        units.get_mut(heal.target())?.hp += 1;
        Ok(())
    })
    .add_server_command(
        |pick: FromClient<PickUp>, mut commands: Commands, mut journal: ResMut<Journal>| {
            journal.note("picked up");
            commands.entity(pick.target()).despawn();
        },
    )
    .add_server_command(|_: FromClient<Fail>| -> Result { Err("out of mana".into()) });
}

#[test]
fn reliable_commands_arrive_once_and_in_order_on_a_bad_link() {
    let (mut net, [a]) = serve(commanded);
    net.set_link(a, Link::wan().with_loss(0.2).with_jitter(millis(100)).with_duplicates(0.2));
    let lines: Vec<_> = (0..100).map(|n| n.to_string().repeat(n * 20)).collect();
    for line in &lines {
        net.client(a).commands().send_command(Say(line.clone()));
        net.step();
    }
    net.settle();
    assert!(
        take_journal(net.server()).into_iter().eq(lines.iter().map(|line| format!("1: {line}")))
    );
}

#[test]
fn unreliable_commands_may_be_lost_but_never_repeat() {
    let (mut net, [a]) = serve(commanded);
    net.set_link(a, Link::ideal().with_loss(0.3).with_duplicates(1.0));
    for n in 0..100 {
        net.client(a).commands().send_command(Ping(n.to_string()));
        net.step();
    }
    net.settle();
    let pings = take_journal(net.server());
    assert!((50..90).contains(&pings.len()) && pings.windows(2).all(|pair| pair[0] != pair[1]));
}

#[test]
fn a_command_sent_while_connecting_waits() {
    let mut net = TestNet::new(commanded);
    let a = net.add_client();
    net.client(a).commands().send_command(Say("early".into()));
    net.settle();
    assert_eq!(take_journal(net.server()), ["1: early"]);
}

#[test]
fn only_the_owner_may_command_an_entity_and_a_host_is_no_exception() {
    let (mut net, players) = host_and_guest(commanded);
    let units = players.map(|owner| net.spawn_for(owner, health(0)));
    let unowned = net.spawn(health(0));
    net.settle();
    for player in players {
        for unit in [units[0], units[1], unowned] {
            net.on_replica(player, unit, |replica| _ = replica.send_command(Heal));
        }
    }
    net.settle();
    assert_eq!([units[0], units[1], unowned].map(|unit| net.edit::<Health>(unit).hp), [1, 1, 0]);
    assert_logged_once("is not theirs");
}

#[test]
fn the_target_must_have_the_component() {
    let (mut net, [a]) = serve(commanded);
    let unit = net.spawn_for(a, health(1));
    net.settle();
    net.on_replica(a, unit, |replica| _ = replica.send_command(PickUp));
    net.settle();
    assert_logged_once("has no `Shield`");
    assert!(net.server().get_entity(unit).is_ok());
}

#[test]
fn of_two_who_pick_up_one_item_in_one_tick_only_the_first_is_handled() {
    let (mut net, clients) = serve::<2>(commanded);
    let item = net.spawn(Shield);
    net.settle();
    for client in clients {
        net.on_replica(client, item, |replica| _ = replica.send_command(PickUp));
    }
    net.settle();
    assert_eq!(take_journal(net.server()), ["picked up"]);
    assert_nothing_logged();
}

#[test]
fn a_handlers_error_is_logged_sparingly_and_the_server_plays_on() {
    let (mut net, [a]) = serve(commanded);
    (0..50).for_each(|_| net.client(a).commands().send_command(Fail));
    net.client(a).commands().send_command(Say("still here".into()));
    net.settle();
    assert_logged_once("the handler of `Fail` failed: out of mana");
    assert_eq!(take_journal(net.server()), ["1: still here"]);
}

#[test]
fn each_mistake_in_sending_is_an_error_that_names_the_type() {
    #[derive(ServerCommand, Serialize, Deserialize)]
    struct Unlisted;

    let (mut net, [a]) = serve(commanded);
    let local = net.client(a).spawn(health(1)).id();
    let mut commands = net.client(a).commands();
    commands.send_command(Unlisted);
    commands.send_command(Say("x".repeat(70_000)));
    commands.send_command(Ping("x".repeat(2000)));
    commands.entity(local).send_command(Heal);
    net.server().commands().send_command(Fail);
    net.settle();
    assert_logged_once("can't send `Unlisted`: it is not registered; call `add_server_command`");
    assert_logged_once("can't send `Say`: it takes 70005 bytes, and the limit is 65536");
    assert_logged_once("can't send `Ping`: it takes 2003 bytes, and the limit is 1100");
    assert_logged_once(&format!("can't send `Heal`: {local} is not a networked entity"));
    assert_logged_once("can't send `Fail`: this machine has no connected player");
    assert_eq!(net.state(a), ConnectionState::Online);
}

#[test]
fn a_build_without_the_handler_declares_the_command() {
    let mut net = TestNet::new(game(|app| {
        app.add_server_command(|say: FromClient<Say>, mut journal: ResMut<Journal>| {
            journal.note(&say.0)
        })
    }));
    let a = net.add_app(game(|app| app.declare_server_command::<Say>()));
    net.connect(a);
    net.client(a).commands().send_command(Say("hello".into()));
    net.settle();
    assert_eq!(take_journal(net.server()), ["hello"]);
}

#[test]
#[should_panic = "`Fail` has two handlers"]
fn a_second_handler_fails_at_start_up() {
    App::new()
        .add_server_command(|_: FromClient<Fail>| {})
        .add_server_command(|_: FromClient<Fail>| {});
}
