//! Snapshots: for late joiners, for clients that load first, and after a stall.

use crate::support::*;

#[derive(ClientRpc, Serialize, Deserialize)]
struct News(Vec<u8>);

#[derive(ClientRpc, Serialize, Deserialize)]
#[sync(on = Health)]
struct Ouch;

fn joinable(app: &mut App) {
    base(app);
    app.add_observer(|_: On<WorldReady>, units: Query<&Health>, mut journal: ResMut<Journal>| {
        journal.note(format!("ready with {}", units.count()));
    })
    .add_client_rpc(|news: FromServer<News>, mut journal: ResMut<Journal>| {
        journal.note(format!("news {}", news.0[0]))
    })
    .add_client_rpc(
        |ouch: FromServer<Ouch>, units: Query<&Health>, mut journal: ResMut<Journal>| {
            journal.note(format!("ouch {}", units.get(ouch.target()).unwrap().hp));
        },
    );
}

fn small_backlog(app: &mut App) {
    joinable(app);
    app.add_plugins(NetSyncPlugin::default().with_max_backlog(50_000));
}

fn populate(net: &mut TestNet, units: u32) -> Vec<Entity> {
    net.server().spawn_batch((0..units).map(|hp| (Networked, health(hp)))).collect()
}

fn join_held(net: &mut TestNet, game: fn(&mut App)) -> TestClient {
    let client = net.add_app(game);
    let config = net.client_config(client).with_held_snapshot();
    net.client(client).commands().connect(config);
    net.settle();
    client
}

#[test]
fn an_empty_world_is_ready_too() {
    let (mut net, players) = host_and_guest(joinable);
    for player in players {
        assert_eq!(net.journal(player), ["ready with 0"]);
        assert_eq!(net.state(player), ConnectionState::Online);
    }
}

#[test]
fn a_snapshot_is_paced_and_shows_its_progress() {
    let mut net = TestNet::new(joinable);
    net.server()
        .spawn_batch((0..2000).map(|hp| (Networked, health(hp), Blob(vec![0; 400]))))
        .count();
    let a = net.add_client();
    assert_eq!(net.state(a), ConnectionState::Connecting);
    let mut fractions = Vec::new();
    for _ in 0..30 {
        let before = net.bytes_received(a);
        net.step();
        assert!(net.bytes_received(a) - before < 80_000);
        let progress = *net.client(a).resource::<JoinProgress>();
        if net.state(a) == ConnectionState::Joining {
            assert_eq!(
                (progress.received(), progress.total()),
                (count::<Blob>(net.client(a)), 2000)
            );
            assert_eq!(
                count::<Health>(net.client(a)),
                progress.received(),
                "entities arrive whole"
            );
        }
        fractions.push(progress.fraction());
    }
    fractions.dedup();
    assert!(
        fractions.is_sorted() && fractions.len() > 10 && fractions.ends_with(&[1.0]),
        "{fractions:?}"
    );
    assert_eq!(net.journal(a), ["ready with 2000"]);
}

#[test]
fn twenty_clients_join_fifty_thousand_changing_entities_over_a_lossy_link() {
    let (mut net, [present]) = serve(joinable);
    let mut units = populate(&mut net, 50_000);
    let clock = net.spawn(health(0));
    net.settle();
    let joiners = [(); 20].map(|()| net.add_client());
    joiners.iter().for_each(|&joiner| net.set_link(joiner, Link::wan().with_loss(0.05)));

    let mut rng = fastrand::Rng::with_seed(7);
    let mut ticks = 0;
    while joiners.iter().any(|&joiner| net.state(joiner) != ConnectionState::Online) {
        ticks += 1;
        assert!(ticks < 600, "the join takes over 20 s");
        for _ in 0..20 {
            net.edit::<Health>(units[rng.usize(..units.len())]).hp += 1;
        }
        let replaced = rng.usize(..units.len());
        net.server().despawn(units[replaced]);
        units[replaced] = net.spawn(health(ticks));
        net.edit::<Health>(clock).hp = ticks;
        net.step();
        assert_eq!(net.seen(present, clock), Some(&health(ticks)));
    }
    net.settle();
    net.assert_in_sync();
    for joiner in joiners {
        assert!(
            matches!(&net.journal(joiner)[..], [ready] if ready.starts_with("ready with 5000"))
        );
    }
}

#[test]
fn a_push_in_the_tick_of_a_join_or_of_the_spawn_is_held_once() {
    for delay in 0..4 {
        let (mut net, [a]) = serve(base);
        let list = net.spawn(Blob(vec![]));
        let b = net.add_client();
        for item in 0..delay {
            net.edit::<Blob>(list).0.push(item);
            net.step();
        }
        net.settle();
        for client in [a, b] {
            assert_eq!(net.seen(client, list), Some(&Blob((0..delay).collect())));
        }
    }
}

#[test]
fn a_held_snapshot_starts_when_the_client_says_and_is_up_to_date() {
    let mut net = TestNet::new(joinable);
    let [kept, doomed] = [1, 2].map(|hp| net.spawn(health(hp)));
    let a = join_held(&mut net, joinable);
    let before = net.bytes_received(a);
    net.edit::<Health>(kept).hp = 10;
    net.server().commands().send_rpc(To::All, News(vec![1]));
    for unit in [doomed, kept] {
        net.server().commands().entity(unit).send_rpc(To::All, Ouch);
    }
    net.run_for(secs(12));
    net.server().despawn(doomed);
    net.step();
    assert_eq!((net.state(a), net.bytes_received(a)), (ConnectionState::Joining, before));

    net.client(a).commands().release_snapshot();
    net.settle();
    assert_eq!(net.journal(a), ["ready with 1", "news 1", "ouch 10"]);
    net.assert_in_sync();
}

#[test]
fn rpcs_wait_for_a_snapshot_that_is_under_way() {
    let mut net = TestNet::new(joinable);
    let units = populate(&mut net, 20_000);
    let a = net.add_client();
    net.run_for(millis(70));
    assert_eq!(net.state(a), ConnectionState::Joining);
    let last = units.into_iter().max_by_key(|unit| unit.index()).unwrap();
    net.edit::<Health>(last).hp = 1;
    net.server().commands().entity(last).send_rpc(To::All, Ouch);
    net.settle();
    assert_eq!(net.journal(a), ["ready with 20000", "ouch 1"]);
}

#[test]
fn too_many_waiting_rpcs_end_the_connection_with_the_reason() {
    let mut net = TestNet::new(small_backlog);
    let a = join_held(&mut net, small_backlog);
    for _ in 0..6 {
        net.server().commands().send_rpc(To::All, News(vec![0; 10_000]));
    }
    net.settle();
    assert_eq!(net.endings(a), [DisconnectReason::TooSlow]);
    assert_eq!(net.server().resource::<Endings>().clients, [DisconnectReason::TooSlow]);
}

#[test]
fn a_stalled_client_is_sent_a_bounded_amount_and_catches_up() {
    #[derive(Component)]
    struct Mesh;

    let (mut net, [a, b]) = serve(small_backlog);
    let [busy, doomed, stripped] = [(); 3].map(|()| net.spawn((Blob(vec![]), Shield)));
    net.settle();
    net.on_replica(b, stripped, |replica| _ = replica.insert(Mesh));
    net.step();
    net.journal(b);
    let before = net.bytes_received(b);
    net.set_link(b, dead_link());
    net.set_frozen(b, true);
    for tick in 0..240 {
        net.edit::<Blob>(busy).0 = vec![tick; 5000];
        net.step();
        assert_eq!(net.seen::<Blob>(a, busy).unwrap().0[0], tick);
    }
    net.server().despawn(doomed);
    net.server().entity_mut(stripped).remove::<Shield>();
    net.server().commands().send_rpc(To::All, News(vec![1]));
    net.step();

    net.set_link(b, Link::ideal());
    net.set_frozen(b, false);
    net.settle();
    net.assert_in_sync();
    assert!(net.seen::<Mesh>(b, stripped).is_some(), "a replica that stays is not respawned");
    assert_eq!(net.journal(b), ["news 1"]);
    assert!(net.bytes_received(b) - before < 80_000, "of the 1,200,000 bytes that changed");
}

#[test]
fn an_entity_larger_than_the_backlog_limit_does_not_keep_a_client_from_joining() {
    let mut net = TestNet::new(small_backlog);
    net.spawn(Blob(vec![1; 300_000]));
    populate(&mut net, 10);
    let a = net.add_client();
    net.set_link(a, Link::wan());
    net.run_for(secs(3));
    assert_eq!(net.journal(a), ["ready with 10"]);
}
