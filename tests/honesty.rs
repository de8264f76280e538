//! A command or an owner's write holds only what an honest client could send, and a client learns
//! nothing of what it doesn't see.

use crate::{forgery::Forged, support::*};

#[derive(ServerCommand, Serialize, Deserialize)]
struct Attack(Vec<Entity>);

#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(unseen_entities)]
struct Track(Entity);

#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(on = Health, reply = ())]
struct Heal;

#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(on = Health, any_client, reply = ())]
struct Inspect;

#[derive(ServerCommand, Serialize, Deserialize)]
struct Aim(Option<Vec2>);

#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(non_finite)]
struct SetRange(f64);

/// Tells a client the ids of entities that it doesn't see.
#[derive(Component, NetSync)]
struct Wanted(#[sync] Vec<Entity>);

#[derive(Component, NetSync, Default)]
struct Targets {
    #[sync(from_owner)]
    locked: Vec<Entity>,
    #[sync(from_owner, unseen_entities)]
    hunted: Option<Entity>,
}

/// Names an entity by its `hp`.
fn describe(entity: Entity, all: &Query<&Health>) -> String {
    match all.get(entity) {
        Ok(health) => health.hp.to_string(),
        Err(_) if entity == Entity::PLACEHOLDER => "none".into(),
        Err(_) => "dangling".into(),
    }
}

fn shooter(app: &mut App) {
    base(app);
    app.sync_component::<Wanted>()
        .sync_component::<Targets>()
        .add_server_command(
            |attack: FromClient<Attack>, all: Query<&Health>, mut journal: ResMut<Journal>| {
                for &entity in &attack.0 {
                    journal.note(describe(entity, &all));
                }
            },
        )
        .add_server_command(
            |track: FromClient<Track>, all: Query<&Health>, mut journal: ResMut<Journal>| {
                journal.note(describe(track.0, &all))
            },
        )
        .add_server_command(|heal: FromClient<Heal>| heal.reply(()))
        .add_server_command(|inspect: FromClient<Inspect>| inspect.reply(()))
        .add_server_command(|aim: FromClient<Aim>, mut journal: ResMut<Journal>| {
            journal.note(format!("{:?}", aim.0))
        })
        .add_server_command(|range: FromClient<SetRange>, mut journal: ResMut<Journal>| {
            journal.note(range.0)
        })
        .add_observer(|on: On<Replied<Heal>>, mut journal: ResMut<Journal>| {
            journal.note(format!("{:?}", on.result))
        })
        .add_observer(|on: On<Replied<Inspect>>, mut journal: ResMut<Journal>| {
            journal.note(format!("{:?}", on.result))
        })
        .add_observer(|on: On<Strike>, mut journal: ResMut<Journal>| journal.note(&on.offence));
}

fn hidden() -> OnlyVisibleTo {
    OnlyVisibleTo(Vec::new())
}

/// The client's own ids for these entities of the server's, whether it sees them or not.
fn ids_on<const N: usize>(
    net: &mut TestNet,
    client: TestClient,
    entities: [Entity; N],
) -> [Entity; N] {
    let poster = net.spawn(Wanted(entities.into()));
    net.settle();
    net.seen::<Wanted>(client, poster).unwrap().0.clone().try_into().unwrap()
}

fn attack(net: &mut TestNet, client: TestClient, ids: &[Entity]) -> Vec<String> {
    net.client(client).commands().send_command(Attack(ids.into()));
    net.run_for(millis(100));
    take_journal(net.server())
}

#[test]
fn an_unseen_entity_in_a_command_arrives_as_a_gone_one_does_unless_the_type_allows_it() {
    let (mut net, players) = host_and_guest(shooter);
    let units = [net.spawn(health(1)), net.spawn((health(2), hidden())), net.spawn(health(3))];
    let ids = players.map(|player| ids_on(&mut net, player, units));
    net.server().despawn(units[2]);
    for (player, ids) in players.into_iter().zip(ids) {
        assert_eq!(attack(&mut net, player, &ids), ["1", "none", "none"]);
        net.client(player).commands().send_command(Track(ids[1]));
        net.run_for(secs(6));
        assert_eq!(take_journal(net.server()), ["2"]);
    }
    assert_logged_once("`Attack` from client 1 names an entity");
    assert_logged_once("add `#[sync(unseen_entities)]`");
}

#[test]
fn an_entity_may_be_named_for_two_seconds_after_either_of_the_two_has_moved_away() {
    for client_moves in [false, true] {
        let (mut net, [a]) = serve(shooter);
        let [here, there] = [(); 2].map(|()| net.server().spawn(Room::default()).id());
        net.on_client(a, |client| _ = client.join_room(here));
        let unit = net.spawn((health(1), InRoom(here)));
        let ids = ids_on(&mut net, a, [unit]);
        if client_moves {
            net.on_client(a, |client| _ = client.move_to_room(there));
        } else {
            net.server().entity_mut(unit).insert(InRoom(there));
        }
        net.run_for(millis(1500));
        assert_eq!(attack(&mut net, a, &ids), ["1"]);
        net.run_for(millis(600));
        assert_eq!(attack(&mut net, a, &ids), ["none"]);
    }
}

#[test]
fn having_been_in_one_room_at_different_times_is_not_having_seen() {
    let (mut net, [a]) = serve(shooter);
    let [first, second, third] = [(); 3].map(|()| net.server().spawn(Room::default()).id());
    net.on_client(a, |client| _ = client.join_room(first));
    let unit = net.spawn((health(1), InRoom(second)));
    let ids = ids_on(&mut net, a, [unit]);
    net.server().entity_mut(unit).insert(InRoom(third));
    net.on_client(a, |client| _ = client.move_to_room(second));
    net.step();
    net.server().entity_mut(unit).insert(InRoom(first));
    net.step();
    assert_eq!(attack(&mut net, a, &ids), ["none"]);
}

#[test]
fn a_host_may_name_what_it_has_only_just_spawned() {
    let (mut net, [host, _]) = host_and_guest(shooter);
    net.set_frame_time(millis(1));
    net.step();
    let unit = net.spawn(health(1));
    assert_eq!(attack(&mut net, host, &[unit]), ["1"]);
}

#[test]
fn a_hidden_target_and_a_dead_one_get_the_same_answer_and_no_strike() {
    let (mut net, [a]) = serve(shooter);
    let units = [(); 2].map(|()| net.spawn((health(1), hidden())));
    let ids = ids_on(&mut net, a, units);
    net.server().despawn(units[1]);
    for id in ids {
        net.client(a).commands().entity(id).send_command(Heal).send_command(Inspect);
    }
    net.settle();
    assert_eq!(net.journal(a), [r#"Err(Failed { detail: "its target is gone" })"#; 4]);
    assert_eq!(take_journal(net.server()), [""; 0]);
}

#[test]
fn an_owner_cannot_write_an_unseen_entity_but_may_keep_one() {
    let (mut net, [a]) = serve(shooter);
    let units = [net.spawn(health(1)), net.spawn((health(2), hidden()))];
    let [visible, unseen] = ids_on(&mut net, a, units);
    let turret = net.spawn_for(a, Targets::default());
    net.settle();
    net.edit_on::<Targets>(a, turret).locked.push(visible);
    net.settle();
    net.server().entity_mut(units[0]).insert(hidden());
    net.run_for(secs(3));

    let mut targets = net.edit_on::<Targets>(a, turret);
    targets.locked.push(unseen);
    targets.hunted = Some(unseen);
    net.settle();
    let targets = net.server().get::<Targets>(turret).unwrap();
    assert_eq!(targets.locked, [units[0], Entity::PLACEHOLDER]);
    assert_eq!(targets.hunted, Some(units[1]));
    assert_eq!(net.seen::<Targets>(a, turret).unwrap().locked, [visible, Entity::PLACEHOLDER]);
    assert_logged_once("`Targets.locked` from client 1 names an entity");
}

#[test]
fn nan_and_infinity_are_refused_by_the_sender_unless_the_type_allows_them() {
    let (mut net, players) = host_and_guest(shooter);
    for (player, bad) in players.into_iter().zip([f32::NAN, f32::NEG_INFINITY]) {
        net.client(player).commands().send_command(Aim(Some(Vec2::new(0.0, bad))));
        net.client(player).commands().send_command(SetRange(f64::INFINITY));
        net.settle();
        assert_eq!(take_journal(net.server()), ["inf"]);
    }
    assert_eq!(logged("can't send `Aim`: it holds NaN or infinity"), 2);
    assert_eq!(logged("add `#[sync(non_finite)]`"), 2);
}

/// A changed client, whose types have the same names as the server's but hold any bits.
mod forged {
    use super::*;

    #[derive(ServerCommand, Serialize, Deserialize)]
    pub struct Throw(pub Power);

    #[derive(Serialize, Deserialize)]
    pub struct Power(Forged<f32>);

    pub fn power(power: f32) -> Power {
        Power(Forged::new(power.to_le_bytes()))
    }
}

#[derive(ServerCommand, Serialize, Deserialize)]
struct Throw(Power);

#[derive(Serialize, Deserialize)]
struct Power(f32);

#[test]
fn the_server_refuses_a_nan_that_a_changed_client_sends() {
    let mut net = TestNet::new(|app| {
        shooter(app);
        app.add_server_command(|throw: FromClient<Throw>, mut journal: ResMut<Journal>| {
            journal.note(throw.0.0)
        })
        .add_admission(|applicant: Applicant<Power>| applicant.accept());
    });
    let mut join = |power: f32| {
        let cheat = net.add_app(|app| {
            shooter(app);
            app.declare_server_command::<forged::Throw>();
        });
        let config = net.client_config(cheat).with_sign_in(forged::power(power));
        net.client(cheat).commands().connect(config);
        net.settle();
        cheat
    };
    let (refused, cheat) = (join(f32::NAN), join(1.0));
    assert!(net.endings(refused)[0].to_string().contains("NaN"));
    for power in [2.5, f32::NAN] {
        net.client(cheat).commands().send_command(forged::Throw(forged::power(power)));
    }
    net.settle();
    let journal = take_journal(net.server());
    assert!(journal.len() == 2 && journal[0] == "2.5", "{journal:?}");
    assert!(journal[1].starts_with("invalid data (`Throw`: it holds NaN"), "{journal:?}");
}
