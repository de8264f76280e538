//! Calls from the server to clients.

use crate::support::*;

#[derive(ClientRpc, Serialize, Deserialize)]
struct Notice(String);

#[derive(ClientRpc, Serialize, Deserialize)]
#[sync(on = Health)]
struct RoundOver;

#[derive(ClientRpc, Serialize, Deserialize)]
struct Winner(Entity);

#[derive(ClientRpc, Serialize, Deserialize)]
#[sync(on = Health, unreliable)]
struct Spark(u32);

fn called(app: &mut App) {
    base(app);
    app.add_client_rpc(|notice: FromServer<Notice>, mut journal: ResMut<Journal>| {
        journal.note(&notice.0)
    })
    .add_client_rpc(
        |over: FromServer<RoundOver>, units: Query<&Health>, mut journal: ResMut<Journal>| {
            journal
                .note(format!("over {:?}", units.get(over.target()).ok().map(|health| health.hp)));
        },
    )
    .add_client_rpc(
        |winner: FromServer<Winner>, units: Query<&Health>, mut journal: ResMut<Journal>| {
            journal.note(format!("winner {}", units.get(winner.0).unwrap().hp));
        },
    )
    .add_client_rpc(
        |spark: FromServer<Spark>, units: Query<&Health>, mut journal: ResMut<Journal>| {
            assert!(units.get(spark.target()).unwrap().hp >= spark.0, "the RPC overtook its state");
            journal.note(spark.0);
        },
    );
}

#[test]
fn an_rpc_goes_once_to_all_to_one_to_all_but_one_or_to_the_owner() {
    let (mut net, [host, a]) = host_and_guest(called);
    let b = net.add_client();
    net.settle();
    let (on_server, unit, unowned) =
        (net.client_entity(a), net.spawn_for(b, health(1)), net.spawn(health(2)));
    let mut commands = net.server().commands();
    commands.send_rpc(To::All, Notice("all".into()));
    commands.send_rpc(To::Client(on_server), Notice("one".into()));
    commands.send_rpc(To::AllExcept(on_server), Notice("others".into()));
    commands.entity(unit).send_rpc(To::Owner, RoundOver);
    commands.entity(unowned).send_rpc(To::Owner, RoundOver);
    net.settle();
    assert_eq!(net.journal(host), ["all", "others"]);
    assert_eq!(net.journal(a), ["all", "one"]);
    assert_eq!(net.journal(b), ["all", "others", "over Some(1)"]);
}

#[test]
fn an_rpc_follows_the_slow_fields_of_the_entities_that_it_names() {
    let (mut net, [a]) = serve(called);
    let [target, named] = [(); 2].map(|()| net.spawn((health(0), SendInterval(secs(60)))));
    net.settle();
    net.edit::<Health>(target).hp = 5;
    net.edit::<Health>(named).hp = 6;
    net.step();
    net.server().commands().entity(target).send_rpc(To::All, RoundOver);
    net.server().commands().send_rpc(To::All, Winner(named));
    net.lose_a_tick(a);
    net.settle();
    assert_eq!(net.journal(a), ["over Some(5)", "winner 6"]);
}

#[test]
fn a_tick_runs_hooks_then_rpcs_then_despawns() {
    let (mut net, [host, guest]) = host_and_guest(|app: &mut App| {
        called(app);
        app.add_hook(field!(Health, hp), |_: FieldChange<u32>, mut journal: ResMut<Journal>| {
            journal.note("hook")
        })
        .add_observer(|_: OnDespawn<Health>, mut journal: ResMut<Journal>| journal.note("despawn"));
    });
    let unit = net.spawn(health(1));
    net.settle();
    net.edit::<Health>(unit).hp = 0;
    net.server().commands().entity(unit).send_rpc(To::All, RoundOver).despawn();
    net.settle();
    assert_eq!(net.journal(guest), ["hook", "hook", "over Some(0)", "despawn"]);
    assert_eq!(net.journal(host), ["hook", "despawn", "hook", "over None"]);
}

#[test]
fn an_rpc_about_an_entity_that_lives_for_less_than_a_tick_is_heard_by_those_who_could_see_it() {
    let (mut net, [host, guest]) = host_and_guest(called);
    let blind = net.add_client();
    net.settle();
    let hidden = HiddenFrom(vec![net.client_entity(blind)]);
    let (bytes, entities) = (net.bytes_received(blind), entity_count(net.client(guest)));
    let grenade = net.spawn((health(3), SyncTransform::default(), hidden));
    net.server().commands().entity(grenade).send_rpc(To::All, RoundOver).despawn();
    net.settle();
    assert_eq!(net.journal(guest), ["over Some(3)"]);
    assert_eq!(net.journal(host), ["over None"]);
    assert_eq!((net.bytes_received(blind), entity_count(net.client(guest))), (bytes, entities));
    assert_nothing_logged();
}

#[test]
fn an_entity_that_lives_for_less_than_a_tick_is_sent_only_if_a_call_names_it() {
    let (mut net, [a]) = serve(called);
    let before = net.bytes_received(a);
    net.server().commands().spawn((Networked, health(1))).despawn();
    net.settle();
    assert_eq!(net.bytes_received(a), before);

    let unit = net.spawn(health(2));
    net.server().commands().send_rpc(To::All, Winner(unit));
    net.server().commands().entity(unit).despawn();
    net.settle();
    assert_eq!(net.journal(a), ["winner 2"]);
}

#[test]
fn an_rpc_arrives_when_its_target_stops_being_networked_in_the_same_tick() {
    let (mut net, [a]) = serve(called);
    let unit = net.spawn(health(1));
    net.settle();
    net.server().commands().entity(unit).send_rpc(To::All, RoundOver).remove::<Networked>();
    net.settle();
    assert_eq!((net.journal(a), net.replica(a, unit)), (vec!["over Some(1)".into()], None));
}

#[test]
fn chat_reaches_a_player_who_is_loading_and_a_call_about_the_room_waits() {
    let (mut net, [a]) = serve(called);
    let room = net.server().spawn(Room::default()).id();
    net.on_client(a, |client| _ = client.load_room(room));
    net.settle();
    net.server().commands().send_rpc(To::All, Notice("hello".into()));
    net.server().commands().send_rpc(To::Room(room), Notice("go".into()));
    net.settle();
    assert_eq!(net.journal(a), ["hello"]);
    let room = net.replica(a, room).unwrap();
    net.client(a).commands().room_loaded(room);
    net.settle();
    assert_eq!(net.journal(a), ["go"]);
}

#[test]
fn unreliable_rpcs_may_be_lost_but_never_repeat_or_overtake_their_state() {
    let (mut net, [a]) = serve(called);
    let unit = net.spawn(health(0));
    net.settle();
    net.set_link(a, Link::wan().with_loss(0.3).with_duplicates(0.5).with_jitter(millis(100)));
    for n in 1..=100 {
        net.edit::<Health>(unit).hp = n;
        net.server().commands().entity(unit).send_rpc(To::All, Spark(n));
        net.step();
    }
    net.settle();
    let mut sparks = net.journal(a);
    sparks.sort();
    assert!((50..90).contains(&sparks.len()) && sparks.windows(2).all(|pair| pair[0] != pair[1]));
}

#[test]
fn each_mistake_in_sending_is_an_error_that_names_the_type() {
    #[derive(ClientRpc, Serialize, Deserialize)]
    struct Unlisted;

    let (mut net, [a]) = serve(called);
    let (local, bare) = (net.server().spawn(health(1)).id(), net.spawn(()));
    let mut commands = net.server().commands();
    commands.send_rpc(To::All, Unlisted);
    commands.send_rpc(To::Owner, Notice("mine".into()));
    commands.entity(local).send_rpc(To::All, RoundOver);
    commands.entity(bare).send_rpc(To::All, Spark(0));
    net.client(a).commands().send_rpc(To::All, Winner(bare));
    net.settle();
    assert_logged_once("can't send `Unlisted`: it is not registered; call `add_client_rpc`");
    assert_logged_once("can't send `Notice`: `To::Owner` needs an RPC about an entity");
    assert_logged_once(&format!("can't send `RoundOver`: {local} is not a networked entity"));
    assert_logged_once(&format!("can't send `Spark`: {bare} has no `Health`"));
    assert_logged_once("can't send `Winner`: no server is running here");
    assert!(net.journal(a).is_empty());
}
