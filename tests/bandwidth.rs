//! The budget, and backing off on a slow link.

use fastrand::Rng;

use crate::support::*;

#[derive(Component, NetSync, Default)]
struct Bee {
    #[sync(unreliable, precision = 0.01)]
    place: Vec3,
    /// The tick of the last write.
    #[sync(unreliable, precision = 1)]
    written: f32,
}

#[derive(ClientRpc, Serialize, Deserialize)]
struct Letter(Vec<u8>);

#[derive(ClientRpc, Serialize, Deserialize)]
#[sync(unreliable)]
struct Buzz(Vec<u8>);

fn swarm(app: &mut App) {
    swarm_with(app, NetSyncPlugin::default());
}

fn swarm_with(app: &mut App, plugin: NetSyncPlugin) {
    base(app);
    app.add_plugins(plugin.with_interest_grid(InterestGrid::xz(10.0)))
        .sync_component::<Bee>()
        .declare_client_rpc::<Buzz>()
        .add_client_rpc(|_: FromServer<Letter>, mut journal: ResMut<Journal>| {
            journal.note("letter")
        })
        .add_observer(|_: On<WorldReady>, mut journal: ResMut<Journal>| journal.note("ready"));
}

fn rate(bytes: u32) -> Bandwidth {
    Bandwidth::bytes_per_second(bytes)
}

/// 64 bees take about 11 kB a second.
struct Hive {
    net: TestNet,
    client: TestClient,
    rng: Rng,
    tick: u32,
}

impl Hive {
    fn new() -> Self {
        Self::of(swarm)
    }

    fn of(game: fn(&mut App)) -> Self {
        let (net, [client]) = serve(game);
        Self { net, client, rng: Rng::with_seed(1), tick: 0 }
    }

    fn add(&mut self, bees: usize, more: impl Bundle + Clone) -> Vec<Entity> {
        let bees = (0..bees).map(|_| self.net.spawn((Bee::default(), more.clone()))).collect();
        self.net.settle();
        bees
    }

    fn set_budget(&mut self, bytes: u32) {
        self.net.on_client(self.client, |client| _ = client.insert(rate(bytes)));
    }

    /// Returns the bytes that arrived in a second, and for each of `watched` the mean and the
    /// greatest age of what the client showed, in ticks.
    fn fly(&mut self, seconds: u32, watched: &[Entity]) -> (u64, Vec<(f32, f32)>) {
        let (before, mut ages) =
            (self.net.bytes_received(self.client), vec![(0.0, 0.0_f32); watched.len()]);
        for _ in 0..30 * seconds {
            self.tick += 1;
            for mut bee in self.net.server().query::<&mut Bee>().iter_mut(self.net.server()) {
                (bee.place, bee.written) = (
                    vec3(self.rng.f32(), self.rng.f32(), self.rng.f32()) * 100.0,
                    self.tick as f32,
                );
            }
            self.net.step();
            for (&bee, (mean, most)) in watched.iter().zip(&mut ages) {
                let age =
                    self.tick as f32 - self.net.seen::<Bee>(self.client, bee).unwrap().written;
                (*mean, *most) = (*mean + age / (30 * seconds) as f32, most.max(age));
            }
        }
        ((self.net.bytes_received(self.client) - before) / u64::from(seconds), ages)
    }

    fn assert_converges(&mut self) {
        self.net.settle();
        self.net.assert_in_sync();
        assert_eq!(self.net.state(self.client), ConnectionState::Online);
    }
}

#[test]
fn motion_fills_the_budget_keeps_to_it_and_starves_nothing() {
    let mut hive = Hive::new();
    let bees = hive.add(640, ());
    assert!(hive.fly(1, &[]).0 > 100_000);
    hive.set_budget(20_000);
    let (bytes, ages) = hive.fly(10, &bees);
    assert!((18_000..20_500).contains(&bytes), "{bytes}");
    assert!(ages.iter().all(|&(_, most)| most <= 10.0), "{ages:?}");
    hive.assert_converges();
    hive.net.on_client(hive.client, |client| _ = client.remove::<Bandwidth>());
    assert!(hive.fly(1, &[]).0 > 90_000);
}

#[test]
fn near_and_important_things_update_first() {
    let mut hive = Hive::new();
    hive.net.on_client(hive.client, |client| _ = client.insert(Viewpoint::new(40.0)));
    let far = Transform::from_xyz(35.0, 0.0, 0.0);
    let watched = [
        hive.add(64, Transform::IDENTITY)[0],
        hive.add(64, (far, SendPriority::High))[0],
        hive.add(64, far)[0],
        hive.add(64, (far, SendPriority::Low))[0],
    ];
    hive.set_budget(6_000);
    let ages = hive.fly(30, &watched).1;
    assert!(ages.windows(2).all(|pair| 1.8 * pair[0].0 < pair[1].0), "{ages:?}");
    assert!(ages[3].1 < 150.0, "{ages:?}");
    hive.assert_converges();
}

#[test]
fn a_snapshot_keeps_to_the_budget_and_brings_the_near_first() {
    let (mut net, [a]) = serve(swarm);
    let [far, near] = [35.0, 0.0].map(|x| {
        [(); 50].map(|()| net.spawn((Transform::from_xyz(x, 0.0, 0.0), Blob(vec![0; 1000]))))
    });
    net.on_client(a, |client| _ = client.insert(rate(20_000)));
    net.step();
    net.on_client(a, |client| _ = client.insert(Viewpoint::new(40.0)));
    net.run_for(secs(2));
    let arrived = [near, far]
        .map(|all| all.iter().filter(|&&entity| net.replica(a, entity).is_some()).count());
    assert!((35..=42).contains(&arrived[0]) && arrived[1] == 0, "{arrived:?}");
    net.settle();
    net.assert_in_sync();
}

#[test]
fn neither_lane_starves_the_other() {
    let mut hive = Hive::new();
    let bees = hive.add(640, ());
    hive.set_budget(20_000);
    let blob = hive.net.spawn(Blob(vec![0; 40_000]));
    let (bytes, ages) = hive.fly(5, &bees);
    assert!(bytes < 21_000 && ages.iter().all(|&(_, most)| most <= 20.0), "{bytes} {ages:?}");
    assert!(hive.net.replica(hive.client, blob).is_some());
}

#[test]
fn reliable_changes_past_the_budget_are_merged_rather_than_queued() {
    let (mut net, [a]) = serve(swarm);
    net.on_client(a, |client| _ = client.insert(rate(5_000)));
    let blob = net.spawn(Blob(Vec::new()));
    for tick in 0..1800 {
        net.edit::<Blob>(blob).0 = vec![(tick / 30) as u8; 1000 + tick % 2];
        net.step();
    }
    assert!(net.seen::<Blob>(a, blob).unwrap().0[0] >= 48);
    net.settle();
    net.assert_in_sync();
}

#[test]
fn a_slow_link_gets_fewer_updates_without_delay_and_more_once_it_is_fast_again() {
    // Slow links lose packets, or queue them, or both.
    for (bytes, queue) in [(30_000, 50), (30_000, 500), (30_000, 5000), (8_000, 1000)] {
        let mut hive = Hive::new();
        let bees = hive.add(640, ());
        let beacon = hive.net.spawn(health(0));
        hive.net.set_link(hive.client, Link::wan().with_bottleneck(rate(bytes), millis(queue)));
        hive.fly(25, &[]);
        let (arrived, ages) = hive.fly(20, &bees);
        let (mean, fair) =
            (ages.iter().map(|age| age.0).sum::<f32>() / 640.0, 120_000.0 / bytes as f32);
        assert!(
            arrived > u64::from(bytes) * 6 / 10,
            "{arrived} of {bytes} with a queue of {queue}"
        );
        assert!(mean < 7.0 + fair, "{mean} ticks old at {bytes} with a queue of {queue}");
        hive.net.edit::<Health>(beacon).hp = 1;
        hive.fly(1, &[]);
        assert_eq!(hive.net.seen::<Health>(hive.client, beacon).unwrap().hp, 1);

        hive.net.set_link(hive.client, Link::wan());
        hive.fly(15, &[]);
        assert!(hive.fly(2, &[]).0 > 100_000, "at {bytes} with a queue of {queue}");
        hive.assert_converges();
    }
}

#[test]
fn a_join_over_a_slow_link_takes_about_as_long_as_it_must() {
    let (mut net, []) = serve(swarm);
    (0..600).for_each(|_| _ = net.spawn(Blob(vec![0; 1000])));
    let a = net.add_client();
    net.set_link(
        a,
        Link::ideal().with_delay(millis(30)).with_bottleneck(rate(40_000), millis(300)),
    );
    net.run_for(secs(35));
    assert_eq!(net.state(a), ConnectionState::Online);
    net.assert_in_sync();
}

#[test]
fn loss_and_delay_that_sending_less_would_not_mend_cost_no_rate() {
    for link in
        [Link::wan().with_loss(0.25), Link::wan().with_delay(millis(300)).with_jitter(millis(40))]
    {
        let mut hive = Hive::new();
        hive.add(640, ());
        hive.net.set_link(hive.client, link);
        hive.fly(10, &[]);
        let arrived = hive.fly(10, &[]).0;
        assert!(arrived > 75_000, "{arrived} on {link:?}");
    }
}

#[test]
fn both_sides_count_their_traffic() {
    let (mut net, [host, guest]) = host_and_guest(base);
    net.spawn(Blob(vec![0; 50_000]));
    net.settle();
    let [server, client] =
        [host, guest].map(|machine| *net.client(machine).resource::<NetTraffic>());
    assert_eq!(server.sent, client.received);
    assert!((50_000..52_000).contains(&server.sent.bytes) && server.received.packets > 0);
}

#[test]
fn beside_motion_a_quiet_reliable_lane_costs_next_to_nothing() {
    let mut hive = Hive::new();
    hive.add(1, ());
    let before = hive.net.server().resource::<NetTraffic>().sent.bytes;
    let motion = 10 * hive.fly(10, &[]).0;
    let upkeep = hive.net.server().resource::<NetTraffic>().sent.bytes - before - motion;
    assert!(upkeep < 3 * 300, "{upkeep} bytes in 300 ticks");
}

#[test]
fn beside_motion_a_reliable_change_is_acknowledged_before_it_is_resent() {
    let mut hive = Hive::new();
    hive.add(1, ());
    let motion = hive.fly(1, &[]).0;
    for _ in 0..8 {
        hive.net.spawn(Blob(vec![0; 5_000]));
        let blob = hive.fly(1, &[]).0 - motion;
        assert!((4_500..5_500).contains(&blob), "{blob} bytes");
    }
}

#[test]
fn beside_motion_a_lost_acknowledgement_is_repeated_before_a_resend() {
    let mut hive = Hive::of(|app| swarm_with(app, NetSyncPlugin::default().without_repeats()));
    hive.add(1, ());
    hive.net.set_link(hive.client, Link::default().with_loss(0.3));
    let motion = hive.fly(10, &[]).0;
    let blobs = (0..200).map(|_| {
        hive.net.spawn(Blob(vec![0; 1_000]));
        hive.fly(1, &[]).0
    });
    let blob = blobs.sum::<u64>() / 200 - motion;
    assert!((950..1_100).contains(&blob), "{blob} bytes");
}

#[test]
fn unreliable_rpcs_past_the_budget_leave_room_for_motion() {
    let mut hive = Hive::new();
    let bees = hive.add(64, ());
    hive.set_budget(8_000);
    let buzz = |mut commands: Commands| commands.send_rpc(To::All, Buzz(vec![0; 500]));
    hive.net.server().resource_mut::<Schedules>().add_systems(Update, buzz);
    let ages = hive.fly(10, &bees).1;
    assert!(ages.iter().all(|&(_, most)| most <= 15.0), "{ages:?}");
}

/// A client with 10 kB a second joins 100 kB, while `tick` runs on the server. Returns its journal.
fn join_slowly(seconds: u32, tick: impl Fn(&mut TestNet, Entity, usize)) -> (Vec<String>, bool) {
    let (mut net, []) = serve(|app: &mut App| {
        swarm(app.add_observer(|on: On<ClientJoined>, mut commands: Commands| {
            _ = commands.entity(on.client).insert(rate(10_000))
        }))
    });
    let first = (0..100).map(|_| net.spawn(Blob(vec![0; 1000]))).collect::<Vec<_>>()[0];
    let a = net.add_client();
    for number in 0..30 * seconds as usize {
        tick(&mut net, first, number);
        net.step();
    }
    (net.journal(a), net.client(a).resource::<JoinProgress>().fraction() == 1.0)
}

#[test]
fn rpcs_that_waited_for_a_long_snapshot_do_not_start_another() {
    let send = |net: &mut TestNet, _, tick| {
        if tick < 290 {
            net.server().commands().send_rpc(To::All, Letter(vec![0; 250]));
        }
    };
    let (journal, is_current) = join_slowly(22, send);
    assert!(journal.len() > 280 && is_current, "{}", journal.len());
}

#[test]
fn changes_that_fill_the_budget_do_not_keep_a_joiner_out() {
    let change =
        |net: &mut TestNet, blob, tick: usize| net.edit::<Blob>(blob).0 = vec![tick as u8; 340];
    assert_eq!(join_slowly(110, change).0, ["ready"]);
}
