//! Links that are long, lossy or narrow, and machines that are slow. The benchmark has a whole grid.

use netsync::{NetProfile, UsageKind};

use crate::support::*;

#[derive(Component, NetSync, Default)]
struct Stamp(#[sync(hook = note_snapshot)] u32);

fn note_snapshot(change: FieldChange<u32>, mut journal: ResMut<Journal>) {
    if !change.is_live() {
        journal.note("snapshot");
    }
}

#[derive(Component, NetSync, Default)]
struct Beacon(#[sync(unreliable, precision = 1)] f32);

/// A game that changes the time and a hundred numbers in every tick, which is about 19 kB a second.
struct Game {
    net: TestNet,
    client: TestClient,
    clock: Entity,
    units: Vec<Entity>,
    rng: fastrand::Rng,
    frame: u32,
}

/// What the client saw during some seconds. Ages are in frames, and sorted.
struct Seen {
    bytes_per_second: u64,
    ages: Vec<u32>,
    worst_beacon_age: u32,
}

impl Seen {
    fn age(&self, percentile: usize) -> Duration {
        FRAME_60 * self.ages[(self.ages.len() - 1) * percentile / 100]
    }
}

impl Game {
    fn start(plugin: fn() -> NetSyncPlugin, link: Link) -> Self {
        let mut net = TestNet::new(move |app| {
            base(app.add_plugins(plugin()).sync_component::<Stamp>().sync_component::<Beacon>());
        });
        net.set_frame_time(FRAME_60);
        let clock = net.spawn((Stamp::default(), Beacon::default()));
        let units = (0..100).map(|_| net.spawn(health(0))).collect();
        let client = net.add_client();
        net.set_link(client, link);
        let mut game =
            Self { net, client, clock, units, rng: fastrand::Rng::with_seed(1), frame: 0 };
        game.play(15);
        game
    }

    fn play(&mut self, seconds: u32) -> Seen {
        let Self { net, client, clock, .. } = self;
        let sent_before = net.server().resource::<NetTraffic>().sent.bytes;
        let (mut ages, mut worst_beacon_age) = (Vec::new(), 0);
        for _ in 0..60 * seconds {
            self.frame += 1;
            net.server().entity_mut(*clock).insert((Stamp(self.frame), Beacon(self.frame as f32)));
            for &unit in &self.units {
                net.edit::<Health>(unit).hp = self.rng.u32(..);
            }
            net.step();
            ages.push(self.frame - net.seen::<Stamp>(*client, *clock).map_or(0, |stamp| stamp.0));
            let beacon = net.seen::<Beacon>(*client, *clock).map_or(0.0, |beacon| beacon.0);
            worst_beacon_age = worst_beacon_age.max(self.frame - beacon as u32);
        }
        ages.sort_unstable();
        let sent = net.server().resource::<NetTraffic>().sent.bytes - sent_before;
        Seen { bytes_per_second: sent / u64::from(seconds), ages, worst_beacon_age }
    }
}

fn round_trip(milliseconds: u64) -> Link {
    Link::ideal().with_delay(millis(milliseconds / 2)).with_seed(1)
}

/// What the game sends over a perfect link, in bytes a second.
fn load() -> u64 {
    Game::start(NetSyncPlugin::default, Link::ideal()).play(2).bytes_per_second
}

#[test]
fn nothing_is_sent_twice_however_long_the_round_trip() {
    let load = load();
    for milliseconds in [160, 600, 3100] {
        let seen = Game::start(NetSyncPlugin::default, round_trip(milliseconds)).play(10);
        assert!(
            seen.bytes_per_second < load * 11 / 10,
            "{milliseconds}: {}",
            seen.bytes_per_second
        );
        assert!(seen.age(100) < millis(milliseconds / 2 + 100), "{milliseconds}");
    }
}

#[test]
fn a_game_that_fits_a_narrow_link_does_not_fall_behind() {
    let link = round_trip(600).with_bottleneck(Bandwidth::bytes_per_second(32_000), millis(500));
    assert!(Game::start(NetSyncPlugin::default, link).play(20).age(50) < millis(400));
}

#[test]
fn repeats_hide_losses_show_in_the_profile_and_can_be_turned_off() {
    let link = round_trip(133).with_loss(0.02);
    let repeats = |game: &mut Game| {
        game.net.server().init_resource::<NetProfile>();
        game.play(3);
        let profile = game.net.server().resource::<NetProfile>();
        let usage = profile.usages.iter().find(|usage| usage.kind == UsageKind::Repeats);
        usage.map_or(0, |usage| usage.sent.bytes as u64)
    };
    let load = load();

    let mut game = Game::start(NetSyncPlugin::default, link);
    let seen = game.play(30);
    assert!(seen.age(99) <= seen.age(50) + millis(40));
    assert!((load * 3 / 4..load * 5 / 4).contains(&repeats(&mut game)));

    let mut game = Game::start(|| NetSyncPlugin::default().without_repeats(), link);
    let seen = game.play(30);
    assert!(seen.age(99) > seen.age(50) + millis(100));
    assert!(seen.bytes_per_second < load * 11 / 10);
    assert_eq!(repeats(&mut game), 0);
}

#[test]
fn heavy_loss_is_not_taken_for_congestion() {
    let seen = Game::start(NetSyncPlugin::default, round_trip(600).with_loss(0.3)).play(30);
    assert!(seen.age(50) < secs(2), "{:?}", seen.age(50));
}

#[test]
fn a_dropout_costs_little_more_than_its_length_and_a_silent_client_few_bytes() {
    let load = load();
    let mut game = Game::start(NetSyncPlugin::default, round_trip(133));
    game.net.set_link(game.client, dead_link());
    game.play(1);
    game.net.set_link(game.client, round_trip(133));
    assert!(game.play(3).age(100) < millis(1600));
    assert_eq!(game.net.journal(game.client), ["snapshot"]);

    game.net.set_link(game.client, dead_link());
    assert!(game.play(9).bytes_per_second < 3 * load);
}

#[test]
fn motion_goes_on_during_a_burst_of_spawns() {
    let plugin = || NetSyncPlugin::default().with_bandwidth(Bandwidth::bytes_per_second(50_000));
    let mut game = Game::start(plugin, round_trip(133));
    game.units.clear();
    for _ in 0..300 {
        game.net.spawn(Blob(vec![7; 1000]));
    }
    assert!(FRAME_60 * game.play(8).worst_beacon_age < millis(220));
    assert_eq!(count::<Blob>(game.net.client(game.client)), 300);
    assert_eq!(game.net.journal(game.client), ["snapshot"]);
    assert_nothing_logged();
}

#[test]
fn a_game_that_needs_more_than_its_budget_is_told_once_what_is_heaviest() {
    let plugin = || NetSyncPlugin::default().with_bandwidth(Bandwidth::bytes_per_second(12_000));
    let mut game = Game::start(plugin, round_trip(133));
    assert!(game.play(60).age(100) < secs(13));
    assert_eq!(logged("the heaviest fields are `Health.hp`"), 1);
}

#[test]
fn a_join_takes_no_longer_from_a_slow_server() {
    let [fast, slow] = [FRAME_60, millis(200)].map(|frame| {
        let mut net = TestNet::new(base);
        net.set_frame_time(frame);
        for _ in 0..4000 {
            net.spawn(Blob(vec![7; 1000]));
        }
        let a = net.add_client();
        let mut time = Duration::ZERO;
        while net.state(a) != ConnectionState::Online && time < secs(60) {
            net.step();
            time += frame;
        }
        time
    });
    assert!(slow < fast.mul_f64(1.25).min(secs(60)), "{slow:?} against {fast:?}");
}

/// Small pieces that are resent together fill a packet that is too long for one datagram.
#[test]
fn many_small_changes_survive_an_outage_whatever_their_size() {
    for len in [1, 20, 90, 280] {
        let (mut net, [a]) = serve(base);
        let blob = net.spawn(Blob(Vec::new()));
        net.set_link(a, dead_link());
        for tick in 0..200 {
            net.edit::<Blob>(blob).0 = vec![tick; len];
            net.step();
        }
        net.set_link(a, Link::ideal().with_jitter(millis(50)).with_loss(0.1));
        net.settle();
        net.assert_in_sync();
    }
}

/// Too large for a packet, and so sent on the reliable lane.
#[derive(Component, NetSync)]
struct Mural<const N: u8>(#[sync(unreliable)] Vec<u8>);

/// A client that has fallen too far behind, and whose link has just come back.
fn stalled_client() -> (TestNet, TestClient, Entity) {
    let (mut net, [a]) = serve(|app| {
        let plugin = NetSyncPlugin::default().with_max_backlog(50_000);
        base(app.add_plugins(plugin).sync_component::<Mural<0>>().sync_component::<Mural<1>>());
    });
    let unit = net.spawn((Blob(Vec::new()), Mural::<0>(Vec::new()), Mural::<1>(Vec::new())));
    net.settle();
    net.set_link(a, dead_link());
    for tick in 0..20 {
        net.edit::<Blob>(unit).0 = vec![tick; 5000];
        net.step();
    }
    net.set_link(a, round_trip(200));
    (net, a, unit)
}

/// Two of them that take turns would never leave the reliable lane empty.
#[test]
fn large_unreliable_values_do_not_prolong_a_stall() {
    for second_begins in 0..30 {
        let (mut net, a, unit) = stalled_client();
        for tick in 0..90 {
            net.edit::<Mural<0>>(unit).0 = vec![tick; 2000];
            if tick >= second_begins {
                net.edit::<Mural<1>>(unit).0 = vec![tick; 2000];
            }
            net.step();
        }
        assert_eq!(net.seen::<Blob>(a, unit).unwrap().0[0], 19, "{second_begins}");
    }
}

#[test]
fn a_large_unreliable_value_does_not_get_lost_in_the_end_of_a_stall() {
    for last_change in 1..40 {
        let (mut net, _, unit) = stalled_client();
        for tick in 0..last_change {
            net.edit::<Mural<0>>(unit).0 = vec![tick; 2000];
            net.step();
        }
        net.run_for(secs(2));
        net.edit::<Mural<0>>(unit).0 = vec![255; 2000];
        net.settle();
        net.assert_in_sync();
    }
}

#[test]
fn a_game_that_needs_more_than_the_default_budget_is_told_too() {
    let (mut net, [_]) = serve(base);
    let blob = net.spawn(Blob(Vec::new()));
    for tick in 0..90 {
        net.edit::<Blob>(blob).0 = vec![tick; 150_000];
        net.step();
    }
    assert_eq!(logged("the heaviest fields are `Blob.0`"), 1);
}

#[test]
fn a_simulated_link_can_be_changed_during_a_session() {
    fn round_trip_of(client: In<Entity>, clients: Clients) -> Duration {
        clients.round_trip(*client).unwrap()
    }

    let (mut net, [plain]) = serve(base);
    let player = net.add_app(base);
    let config = net.client_config(player).with_simulated_link(Link::ideal());
    net.client(player).commands().connect(config);
    net.settle();
    let (server, client) = (net.host_player(), net.client_entity(player));
    assert!(
        net.client(server).run_system_cached_with(round_trip_of, client).unwrap() < millis(100)
    );

    net.client(player).commands().set_simulated_link(Link::ideal().with_delay(millis(150)));
    let unit = net.spawn(health(0));
    for _ in 0..300 {
        net.edit::<Health>(unit).hp += 1;
        net.step();
    }
    assert!(net.client(player).resource::<NetClock>().round_trip() >= millis(300));
    assert!(
        net.client(server).run_system_cached_with(round_trip_of, client).unwrap() >= millis(280)
    );

    net.client(plain).commands().set_simulated_link(Link::wan());
    net.step();
    assert_logged_once("needs a client that has connected `with_simulated_link`");
}

#[test]
fn a_loss_is_repaired_as_soon_as_a_later_packet_is_acknowledged() {
    let link = round_trip(133);
    let mut game = Game::start(|| NetSyncPlugin::default().without_repeats(), link);
    let usual = game.play(1).age(100);
    game.net.set_links(game.client, link, dead_link());
    // This is one tick.
    game.net.run_for(FRAME_60 * 2);
    game.net.set_link(game.client, link);
    let delay = game.play(1).age(100) - usual;
    assert!(delay < millis(150), "{delay:?}");
}

#[test]
fn a_join_is_sent_once_over_a_long_link_and_promptly_after_an_outage() {
    let join = |outage: u32| {
        let (mut net, []) = serve(base);
        for _ in 0..20 {
            net.spawn(Blob(vec![7; 1000]));
        }
        let (a, link) = (net.add_client(), round_trip(1200));
        let mut steps = 0;
        while net.state(a) != ConnectionState::Online {
            net.set_links(a, link, if steps < outage { dead_link() } else { link });
            net.step();
            steps += 1;
        }
        net.settle();
        (net.bytes_received(a), steps)
    };
    let (bytes, steps) = join(0);
    assert!(bytes < 23_000, "{bytes}");
    // The snapshot leaves after 18 steps, and a round trip takes 36.
    assert!(join(24).1 <= steps + 6 + 36 + 3);
}
