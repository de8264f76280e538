//! The profiler.

use bevy_diagnostic::{DiagnosticPath, DiagnosticsStore};
use netsync::UsageKind;

use crate::support::*;

#[derive(Component, NetSync, Default)]
struct Ship {
    #[sync]
    name: String,
    #[sync]
    fuel: f32,
    #[sync(diff)]
    log: Vec<u8>,
    #[sync(unreliable, precision = 1)]
    still: Vec2,
    #[sync(unreliable, precision = 1)]
    height: f32,
    #[sync(unreliable)]
    heat: f64,
    #[sync(from_owner)]
    rudder: f32,
}

#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(reply = ())]
struct Hail(String);

#[derive(ClientRpc, Serialize, Deserialize)]
#[sync(unreliable)]
struct Horn([u8; 20]);

fn profiled(app: &mut App) {
    base(app);
    app.init_resource::<NetProfile>()
        .init_resource::<DiagnosticsStore>()
        .sync_component::<Ship>()
        .add_server_command(|hail: FromClient<Hail>| hail.reply(()))
        .add_client_rpc(|_: FromServer<Horn>| {});
}

/// Three ships, of which `owner` steers the first, for three seconds.
fn sail(net: &mut TestNet, owner: TestClient) {
    let ship = || Ship { log: vec![0; 500], ..Ship::default() };
    let ships = [net.spawn_for(owner, ship()), net.spawn(ship()), net.spawn(ship())];
    net.settle();
    for tick in 1..=90 {
        for (ship, speed) in ships.into_iter().zip([1.0, 50.0, 900.0]) {
            let mut ship = net.edit::<Ship>(ship);
            (ship.fuel, ship.height, ship.heat) = (tick as f32, tick as f32 * speed, tick.into());
        }
        net.edit::<Ship>(ships[1]).log.push(tick);
        net.edit_on::<Ship>(owner, ships[0]).rudder += 1.0;
        net.client(owner).commands().send_command(Hail("x".repeat(99)));
        let to = To::Client(net.client_entity(owner));
        net.server().commands().send_rpc(to, Horn([0; 20]));
        net.step();
    }
}

/// Bytes and sends a second: out, and then in.
fn rates(world: &World, name: &str) -> Option<[u32; 4]> {
    let of = world.resource::<NetProfile>().usage(name)?;
    Some(
        [of.sent.bytes, of.sent.count, of.received.bytes, of.received.count]
            .map(|rate| rate.round() as u32),
    )
}

#[test]
fn each_field_and_call_has_its_own_bytes_and_sends_on_both_sides() {
    let (mut net, [a, b]) = serve(profiled);
    sail(&mut net, a);
    let server = net.server();
    // Three ships, two clients and 30 ticks.
    assert_eq!(rates(server, "Ship.fuel"), Some([4 * 180, 180, 0, 0]));
    assert_eq!(rates(server, "Ship.heat"), Some([8 * 180, 180, 0, 0]));
    assert_eq!(rates(server, "Ship.rudder"), Some([4 * 60, 60, 4 * 30, 30]));
    assert_eq!(rates(server, "Hail"), Some([0, 0, 104 * 30, 30]));
    assert_eq!(rates(server, "Horn"), Some([23 * 30, 30, 0, 0]));
    assert_eq!(rates(server, "replies"), Some([4 * 30, 30, 0, 0]));
    assert!(matches!(rates(server, "Ship.log"), Some([300..600, 60, 0, 0])));
    // Steady speeds are predicted, and take a few bits.
    assert!(matches!(rates(server, "Ship.height"), Some([15..90, 180, 0, 0])));
    assert_eq!([rates(server, "Ship.name"), rates(server, "Ship.still")], [None; 2]);

    assert_eq!(rates(net.client(a), "Ship.rudder"), Some([4 * 30, 30, 4 * 30, 30]));
    assert_eq!(rates(net.client(b), "Ship.fuel"), Some([0, 0, 4 * 90, 90]));
    assert_eq!(rates(net.client(b), "Horn"), None);
}

#[test]
fn the_table_is_sorted_and_adds_up_and_bevys_diagnostics_have_it_too() {
    let (mut net, [_, a]) = host_and_guest(profiled);
    sail(&mut net, a);
    let profile = net.server().resource::<NetProfile>().clone();
    let table = profile.to_string();
    let names: Vec<_> = table.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(names[..5], ["a", "Hail", "overhead", "Ship.heat", "Horn"], "{table}");
    assert!(table.contains("\nShip.fuel         360      90         0       0\n"), "{table}");
    assert_eq!(profile.usage("Hail").unwrap().kind, UsageKind::Command);
    let sent: f64 = profile.usages.iter().map(|usage| usage.sent.bytes).sum();
    assert!((sent - profile.sent.bytes).abs() < 0.01 && profile.sent.count.round() == 30.0);
    assert_eq!(profile.connections.len(), 1);

    let diagnostic = |net: &mut TestNet, path| {
        let store = net.server().resource::<DiagnosticsStore>();
        store.get(&DiagnosticPath::new(path)).unwrap().value().unwrap()
    };
    assert_eq!(diagnostic(&mut net, "netsync/sent"), profile.sent.bytes);
    assert_eq!(diagnostic(&mut net, "netsync/field/Ship.fuel").round(), 360.0);
    net.run_for(secs(3));
    assert_eq!(diagnostic(&mut net, "netsync/field/Ship.fuel"), 0.0);
}

#[test]
fn each_connection_has_its_round_trip_loss_backlog_and_delay() {
    let (mut net, [near, far]) = serve(profiled);
    net.set_link(far, Link::ideal().with_delay(millis(100)).with_loss(0.2));
    let (walker, blob) = (net.spawn(SyncTransform::default()), net.spawn(Blob(Vec::new())));
    for tick in 0..600 {
        net.edit::<Transform>(walker).translation.x += 0.1;
        net.edit::<Blob>(blob).0 = vec![tick as u8; 300];
        net.step();
    }
    let of = |world: &mut World| world.resource::<NetProfile>().connections.to_vec();
    let on_server = of(net.server());
    for [near, far] in
        [[on_server[0], on_server[1]], [of(net.client(near))[0], of(net.client(far))[0]]]
    {
        assert!(near.round_trip < millis(50) && near.loss == 0.0, "{near:?}");
        assert!((millis(190)..millis(280)).contains(&far.round_trip), "{far:?}");
        assert!((0.1..0.3).contains(&far.loss), "{far:?}");
        assert!(near.interpolation_delay > millis(100), "{near:?}");
        assert!(far.interpolation_delay > near.interpolation_delay + millis(80), "{far:?}");
    }
    assert!(on_server[0].backlog < 700 && on_server[1].backlog > 1500, "{on_server:?}");
}

#[test]
fn it_can_be_turned_off_and_on_and_is_empty_once_offline() {
    let (mut net, [a]) = serve(profiled);
    net.server().remove_resource::<NetProfile>();
    sail(&mut net, a);
    net.settle();
    net.server().init_resource::<NetProfile>();
    net.run_for(millis(1100));
    let names = |world: &mut World| -> Vec<_> {
        world.resource::<NetProfile>().usages.iter().map(|usage| usage.name.clone()).collect()
    };
    assert_eq!(names(net.server()), ["overhead"]);
    net.client(a).commands().disconnect();
    net.step();
    assert_eq!(names(net.client(a)), [""; 0]);
}
