//! Clients' addresses, bans, and the share of a server that one address may take.

use std::net::IpAddr;

use netsync::AddressRange;

use crate::support::*;

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

fn join_from(net: &mut TestNet, game: impl FnOnce(&mut App), address: &str) -> TestClient {
    let client = net.add_app(game);
    net.set_address(client, ip(address));
    let config = net.client_config(client).with_reconnect();
    net.client(client).commands().connect(config);
    client
}

/// Why a client from this address doesn't get in, if it doesn't.
fn refusal(net: &mut TestNet, address: &str) -> Option<String> {
    let client = join_from(net, base, address);
    net.run_for(millis(300));
    net.endings(client).pop().map(|reason| reason.to_string())
}

fn ban(net: &mut TestNet, ban: Ban) {
    net.server().resource_mut::<Bans>().add(ban);
}

fn address_of(net: &mut TestNet, client: TestClient) -> Option<IpAddr> {
    let entity = net.client_entity(client);
    net.server().get::<ClientAddress>(entity).map(|address| address.ip())
}

fn restart(net: &mut TestNet, seats: usize) {
    let config = net.server_config().with_max_clients(seats);
    net.server().commands().disconnect();
    net.server().commands().start_server(config);
}

#[test]
fn admission_and_the_clients_entity_have_its_address_and_a_hosts_player_has_none() {
    let game = game(|app| {
        app.add_admission(|applicant: Applicant<()>, mut journal: ResMut<Journal>| {
            journal.note(applicant.address().unwrap());
            applicant.accept();
        })
        .add_observer(
            |on: On<ClientJoined>, all: Query<&ClientAddress>, mut journal: ResMut<Journal>| {
                journal.note(format!("{:?}", all.get(on.client).ok().map(|address| address.ip())));
            },
        )
    });
    let mut net = TestNet::host(game);
    let client = join_from(&mut net, game, "::ffff:192.0.2.1");
    net.settle();
    assert_eq!(take_journal(net.server()), ["None", "192.0.2.1", "Some(192.0.2.1)"]);
    net.set_address(client, ip("192.0.2.2"));
    net.step();
    assert_eq!(address_of(&mut net, client), Some(ip("192.0.2.2")));
}

#[test]
fn a_ban_keeps_out_an_address_a_network_or_a_range_until_it_is_lifted() {
    let (mut net, []) = serve(base);
    ban(&mut net, Ban::new(ip("192.0.2.1"), "Spam.\x1b[2J"));
    let written: netsync::AddressRange = "2001:db8::1".parse().unwrap();
    ban(&mut net, Ban::new(written, "Spam.").lasting(secs(3 * 3600 - 60)));
    let range: AddressRange = "198.51.100.0/24".parse().unwrap();
    ban(&mut net, Ban::new(range, "Bots.").lasting(secs(570)));
    ban(&mut net, Ban::new(ip("198.51.100.9"), "Shorter.").lasting(secs(30)));
    for (address, expected) in [
        ("192.0.2.1", Some("Banned from the server: Spam. [2J")),
        ("192.0.2.2", None),
        ("2001:db8::ffff", Some("Banned from the server for another 3 hours: Spam.")),
        ("2001:db8:0:1::1", None),
        ("198.51.100.9", Some("Banned from the server for another 10 minutes: Bots.")),
    ] {
        assert_eq!(refusal(&mut net, address).as_deref(), expected, "{address}");
    }
    assert!(net.server().resource_mut::<Bans>().lift(ip("192.0.2.1")).is_some());
    assert_eq!(refusal(&mut net, "192.0.2.1"), None);
}

#[test]
fn a_ban_ends_by_the_calendar() {
    let (mut net, []) = serve(base);
    ban(&mut net, Ban::new(ip("192.0.2.1"), "Wait.").lasting(secs(2)));
    assert!(refusal(&mut net, "192.0.2.1").is_some());
    std::thread::sleep(secs(3));
    assert_eq!(refusal(&mut net, "192.0.2.1"), None);
    assert_eq!(net.server().resource::<Bans>().iter().count(), 0);
}

#[test]
fn a_ban_drops_those_who_play_are_away_or_change_to_a_banned_address() {
    let game = game(|app| app.add_plugins(NetSyncPlugin::default().with_grace_period(secs(60))));
    let mut net = TestNet::new(game);
    let [playing, away, roaming] =
        ["192.0.2.1", "192.0.2.1", "192.0.2.3"].map(|address| join_from(&mut net, game, address));
    net.settle();
    net.set_link(away, dead_link());
    net.run_for(secs(12));
    ban(&mut net, Ban::new(ip("192.0.2.1"), "Spam."));
    net.run_for(secs(1));
    assert_eq!(count::<ClientId>(net.server()), 1);
    net.set_address(roaming, ip("192.0.2.1"));
    net.set_link(away, Link::ideal());
    net.run_for(secs(10));
    assert_eq!(count::<ClientId>(net.server()), 0);
    let mut reasons = std::mem::take(&mut net.server().resource_mut::<Endings>().clients);
    reasons.extend([playing, away, roaming].map(|client| net.endings(client).remove(0)));
    assert!(reasons.iter().all(|reason| reason.to_string().ends_with("Spam.")), "{reasons:?}");
}

#[derive(Resource, Default)]
struct Undecided(Vec<Applicant<()>>);

fn slow_admission(app: &mut App) -> &mut App {
    app.init_resource::<Undecided>()
        .add_admission(|applicant: Applicant<()>, mut all: ResMut<Undecided>| all.0.push(applicant))
}

#[test]
fn a_ban_during_admission_counts() {
    let (mut net, []) = serve(game(slow_admission));
    let client = join_from(&mut net, base, "192.0.2.1");
    net.run_for(secs(1));
    ban(&mut net, Ban::new(ip("192.0.2.1"), "Spam."));
    net.step();
    net.server().resource_mut::<Undecided>().0.remove(0).accept();
    net.run_for(secs(1));
    assert!(matches!(net.endings(client)[..], [DisconnectReason::Banned { .. }]));
}

#[test]
fn one_address_holds_32_seats_or_half_of_them_and_loopback_any_number() {
    for (seats, address, expected) in
        [(40, "192.0.2.1", 32), (70, "2001:db8::", 35), (40, "127.0.0.1", 38)]
    {
        let (mut net, []) = serve(base);
        restart(&mut net, seats);
        let clients: Vec<_> =
            (1..=38)
                .map(|host| {
                    if address.ends_with(':') { format!("{address}{host}") } else { address.into() }
                })
                .map(|address| join_from(&mut net, base, &address))
                .collect();
        net.settle();
        assert_eq!(count::<ClientId>(net.server()), expected, "{address}");
        let endings: Vec<_> = clients.iter().flat_map(|&client| net.endings(client)).collect();
        assert_eq!(endings, vec![DisconnectReason::TooManyFromAddress; 38 - expected]);
        assert_eq!(refusal(&mut net, "192.0.2.2"), None);
    }
}

#[test]
fn a_seat_counts_against_the_address_that_took_it() {
    let limits = Limits::default().with_places_per_address(1);
    let (mut net, []) =
        serve(game(move |app| app.add_plugins(NetSyncPlugin::default().with_limits(limits))));
    let client = join_from(&mut net, base, "192.0.2.1");
    net.settle();
    net.set_address(client, ip("192.0.2.2"));
    assert!(refusal(&mut net, "192.0.2.1").is_some());
    net.client(client).commands().disconnect();
    net.settle();
    assert_eq!(refusal(&mut net, "192.0.2.1"), None);
}

#[test]
fn one_address_cannot_push_others_out_of_the_waiting_places() {
    let limits = Limits::default().with_waiting_connections(40);
    let (mut net, []) = serve(game(move |app| {
        slow_admission(app.add_plugins(NetSyncPlugin::default().with_limits(limits)))
    }));
    let honest = join_from(&mut net, base, "192.0.2.2");
    let mut pests = Vec::new();
    for _ in 0..45 {
        net.run_for(millis(100));
        pests.push(join_from(&mut net, base, "192.0.2.1"));
    }
    net.run_for(secs(1));
    assert_eq!(net.state(honest), ConnectionState::Connecting);
    assert_eq!(
        pests.iter().filter(|&&pest| net.state(pest) == ConnectionState::Connecting).count(),
        32
    );
}

#[test]
fn a_draining_server_takes_only_those_who_resume() {
    let game = game(|app| app.add_plugins(NetSyncPlugin::default().with_grace_period(secs(60))));
    let mut net = TestNet::new(game);
    let player = join_from(&mut net, game, "192.0.2.1");
    net.settle();
    net.server().insert_resource(Draining);
    assert_eq!(refusal(&mut net, "192.0.2.2").unwrap(), "The server shut down.");
    net.set_link(player, dead_link());
    net.run_for(secs(12));
    net.set_link(player, Link::ideal());
    net.set_address(player, ip("192.0.2.3"));
    net.settle();
    assert_eq!(address_of(&mut net, player), Some(ip("192.0.2.3")));
}
