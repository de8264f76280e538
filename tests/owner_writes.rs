//! Fields that their owner writes.

use crate::support::*;

#[derive(Component, NetSync, Clone, Copy, Debug, Default, PartialEq)]
struct Pawn {
    #[sync(from_owner, validate = check_level, hook = note_level, server_hook = note_on_server)]
    level: u32,
    #[sync(from_owner, unreliable)]
    x: f32,
    #[sync]
    score: u32,
}

fn check_level(write: OwnerWrite<u32>, owners: Query<&OwnedBy>) -> Result<Verdict<u32>> {
    assert_eq!(owners.get(write.entity)?.0, write.client);
    Ok(match *write.new {
        13 => Verdict::Refuse,
        14 => return Err("no verdict".into()),
        100.. => Verdict::Correct(99),
        _ => Verdict::Accept,
    })
}

fn note_level(change: FieldChange<u32>, mut journal: ResMut<Journal>) {
    journal.note(change.new);
}

fn note_on_server(change: FieldChange<u32>, mut journal: ResMut<Journal>) {
    journal.note(format!("server {}", change.new));
}

#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(on = Pawn)]
struct Fire;

fn pawns(app: &mut App) {
    base(app);
    app.sync_component::<Pawn>().add_server_command(
        |fire: FromClient<Fire>, pawns: Query<&Pawn>, mut journal: ResMut<Journal>| {
            let pawn = pawns.get(fire.target()).unwrap();
            journal.note(format!("fire {} {}", pawn.level, pawn.x));
        },
    );
}

/// A pawn that the first of two clients owns.
fn one_pawn() -> (TestNet, [TestClient; 2], Entity) {
    let (mut net, clients) = serve::<2>(pawns);
    let pawn = net.spawn_for(clients[0], Pawn::default());
    net.settle();
    clients.into_iter().for_each(|client| _ = net.journal(client));
    take_journal(net.server());
    (net, clients, pawn)
}

fn everywhere(net: &mut TestNet, clients: [TestClient; 2], pawn: Entity) -> [Pawn; 3] {
    net.settle();
    [*net.edit(pawn), *net.seen(clients[0], pawn).unwrap(), *net.seen(clients[1], pawn).unwrap()]
}

#[test]
fn an_owners_write_reaches_the_server_the_others_and_later_joiners() {
    let (mut net, clients @ [a, b], pawn) = one_pawn();
    *net.edit_on(a, pawn) = Pawn { level: 5, x: 1.5, score: 0 };
    assert_eq!(everywhere(&mut net, clients, pawn), [Pawn { level: 5, x: 1.5, score: 0 }; 3]);
    assert_eq!(
        [take_journal(net.server()), net.journal(a), net.journal(b)],
        [["server 5"], ["5"], ["5"]]
    );
    net.add_client();
    net.settle();
    net.assert_in_sync();
    assert_nothing_logged();
}

#[test]
fn an_owner_never_sees_its_own_echo() {
    let (mut net, [a, _], pawn) = one_pawn();
    net.set_link(a, Link::wan().with_jitter(millis(80)).with_loss(0.1));
    for step in 1..=90 {
        let mut mine = net.edit_on::<Pawn>(a, pawn);
        assert_eq!((mine.x, mine.level), ((step - 1) as f32, (step - 1) % 10));
        (mine.x, mine.level) = (step as f32, step % 10);
        net.edit::<Pawn>(pawn).score += 1;
        net.step();
    }
    net.settle();
    net.assert_in_sync();
}

#[test]
fn a_validator_corrects_or_refuses_and_the_owner_follows() {
    let (mut net, clients @ [a, b], pawn) = one_pawn();
    for (written, expected) in [(500, 99), (13, 99), (14, 99), (7, 7)] {
        net.edit_on::<Pawn>(a, pawn).level = written;
        assert_eq!(everywhere(&mut net, clients, pawn).map(|pawn| pawn.level), [expected; 3]);
    }
    assert_eq!(net.journal(b), ["99", "7"]);
    assert_logged_once("the validator of `Pawn.level` failed: no verdict");
}

#[test]
fn only_the_owner_writes_and_only_the_marked_fields() {
    let (mut net, [a, b], pawn) = one_pawn();
    net.edit_on::<Pawn>(b, pawn).level = 5;
    net.edit_on::<Pawn>(a, pawn).score = 5;
    net.settle();
    assert_eq!(*net.edit::<Pawn>(pawn), Pawn::default());
    assert_eq!(logged("this client wrote to"), if cfg!(debug_assertions) { 2 } else { 0 });
}

#[test]
fn the_server_overrules_writes_in_flight() {
    let respawns: [fn(&mut TestNet, Entity); 2] = [
        // Even to the value that it has.
        |net, pawn| _ = net.server().commands().entity(pawn).overrule(Pawn::default()),
        |net, pawn| net.edit::<Pawn>(pawn).x = -1.0,
    ];
    for (respawn, x) in respawns.into_iter().zip([0.0, -1.0]) {
        let (mut net, clients @ [a, _], pawn) = one_pawn();
        net.set_link(a, Link::ideal().with_delay(millis(200)));
        for step in 1..=5 {
            *net.edit_on(a, pawn) = Pawn { level: step, x: step as f32, score: 0 };
            net.step();
        }
        respawn(&mut net, pawn);
        assert_eq!(everywhere(&mut net, clients, pawn), [Pawn { x, ..Pawn::default() }; 3]);
        net.edit_on::<Pawn>(a, pawn).x = 9.0;
        assert_eq!(everywhere(&mut net, clients, pawn).map(|pawn| pawn.x), [9.0; 3]);
    }
}

#[test]
fn a_servers_write_between_ticks_is_not_lost_to_the_owners() {
    let (mut net, clients @ [a, _], pawn) = one_pawn();
    net.edit_on::<Pawn>(a, pawn).level = 1;
    net.step();
    net.edit::<Pawn>(pawn).level = 2;
    assert_eq!(everywhere(&mut net, clients, pawn).map(|pawn| pawn.level), [2; 3]);
}

#[test]
fn a_handover_voids_the_old_owners_writes_and_lets_the_new_one_write() {
    let (mut net, clients @ [a, b], pawn) = one_pawn();
    net.set_link(a, Link::ideal().with_delay(millis(200)));
    net.edit_on::<Pawn>(a, pawn).x = 5.0;
    net.step();
    let heir = net.client_entity(b);
    net.server().entity_mut(pawn).insert(OwnedBy(heir));
    assert_eq!(everywhere(&mut net, clients, pawn), [Pawn::default(); 3]);
    net.edit_on::<Pawn>(b, pawn).x = 6.0;
    assert_eq!(everywhere(&mut net, clients, pawn).map(|pawn| pawn.x), [6.0; 3]);
}

#[test]
fn a_command_comes_after_the_writes_before_it() {
    let (mut net, [a, _], pawn) = one_pawn();
    net.server().entity_mut(pawn).insert(SendInterval(secs(1)));
    net.settle();
    net.set_link(a, Link::wan().with_loss(0.3).with_jitter(millis(100)));
    for step in 1..=10 {
        *net.edit_on(a, pawn) = Pawn { level: step, x: step as f32, score: 0 };
        if step % 2 == 0 {
            net.run_for(secs(1));
        }
        net.on_replica(a, pawn, |replica| _ = replica.send_command(Fire));
        net.settle();
        assert_eq!(
            take_journal(net.server()),
            [format!("server {step}"), format!("fire {step} {step}")]
        );
    }
}

#[test]
fn the_last_unreliable_write_arrives_though_its_packet_is_lost() {
    let (mut net, clients @ [a, _], pawn) = one_pawn();
    net.edit_on::<Pawn>(a, pawn).x = 3.0;
    net.lose_a_tick(a);
    assert_eq!(everywhere(&mut net, clients, pawn).map(|pawn| pawn.x), [3.0; 3]);
    let before = net.bytes_sent(a);
    net.run_for(secs(2));
    assert_eq!(net.bytes_sent(a), before);
}

#[test]
fn an_entitys_interval_paces_its_owner_too() {
    let (mut net, [a, _], pawn) = one_pawn();
    net.server().entity_mut(pawn).insert(SendInterval(millis(500)));
    net.settle();
    for step in 1..=90 {
        net.edit_on::<Pawn>(a, pawn).level = 15 + step / 2;
        net.step();
    }
    assert!((5..=7).contains(&take_journal(net.server()).len()));
}

#[test]
fn nan_and_infinity_are_refused_and_the_next_good_value_recovers() {
    let (mut net, clients @ [a, _], pawn) = one_pawn();
    for (written, expected) in [(1.0, 1.0), (f32::NAN, 1.0), (f32::INFINITY, 1.0), (2.0, 2.0)] {
        net.edit_on::<Pawn>(a, pawn).x = written;
        assert_eq!(everywhere(&mut net, clients, pawn).map(|pawn| pawn.x), [expected; 3]);
    }
    assert_logged_once("`Pawn.x` can't be sent: it holds NaN or infinity");
}

#[test]
fn the_server_refuses_nan_from_a_client_that_does_not_check() {
    mod honest {
        #[derive(super::Serialize, super::Deserialize, Clone, PartialEq)]
        pub struct Angle(pub f32);
    }
    mod forged {
        #[derive(super::Serialize, super::Deserialize, Clone, PartialEq)]
        pub struct Angle(#[serde(serialize_with = "as_bytes")] pub f32);

        fn as_bytes<S: serde::Serializer>(angle: &f32, serializer: S) -> Result<S::Ok, S::Error> {
            super::Serialize::serialize(&angle.to_le_bytes(), serializer)
        }
    }
    #[derive(Component, NetSync)]
    struct Turret<T: Send + Sync + 'static>(#[sync(from_owner)] T);

    let mut net = TestNet::new(game(|app| app.sync_component::<Turret<honest::Angle>>()));
    let a = net.add_app(game(|app| app.sync_component::<Turret<forged::Angle>>()));
    net.connect(a);
    net.settle();
    let turret = net.spawn_for(a, Turret(honest::Angle(0.0)));
    net.settle();
    net.edit_on::<Turret<forged::Angle>>(a, turret).0.0 = f32::NAN;
    net.settle();
    assert_logged_once("from client 1: it holds NaN or infinity");
    assert_eq!(net.edit::<Turret<honest::Angle>>(turret).0.0, 0.0);
    assert_eq!(net.edit_on::<Turret<forged::Angle>>(a, turret).0.0, 0.0);
}

#[test]
fn a_hosts_player_writes_its_own_fields_directly() {
    let (mut net, [host, guest]) = host_and_guest(pawns);
    let pawn = net.spawn_for(host, Pawn::default());
    net.settle();
    net.edit_on::<Pawn>(host, pawn).x = 4.0;
    net.step();
    assert_eq!(net.seen::<Pawn>(guest, pawn).unwrap().x, 4.0);
}

#[test]
fn a_refusal_sets_back_only_its_own_component() {
    let (mut net, [a, _], pawn) = one_pawn();
    net.server().entity_mut(pawn).insert(SyncTransform::from_owner());
    net.settle();
    net.set_link(a, Link::ideal().with_delay(millis(100)));
    net.edit_on::<Pawn>(a, pawn).level = 13;
    (0..30).for_each(|_| {
        net.edit_on::<Transform>(a, pawn).translation.x += 1.0;
        net.step();
    });
    assert_eq!(
        (net.edit_on::<Pawn>(a, pawn).level, net.edit_on::<Transform>(a, pawn).translation.x),
        (0, 30.0)
    );
}

#[test]
fn a_write_that_meets_a_brief_loss_of_ownership_leaves_no_difference() {
    let (mut net, [a, _], pawn) = one_pawn();
    let owner = net.client_entity(a);
    net.edit_on::<Pawn>(a, pawn).level = 5;
    net.step();
    net.set_frame_time(millis(5));
    net.server().entity_mut(pawn).remove::<OwnedBy>();
    net.step();
    net.server().entity_mut(pawn).insert(OwnedBy(owner));
    net.settle();
    net.assert_in_sync();
}
