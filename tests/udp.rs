//! Real sockets, on loopback.

use std::net::{SocketAddr, UdpSocket};

use netsync::{ConnectToken, PrivateKey};

use crate::support::*;

/// Steps until `done`, giving the system a moment to deliver packets and look up names.
#[track_caller]
fn step_until(net: &mut TestNet, mut done: impl FnMut(&mut TestNet) -> bool) {
    for _ in 0..5000 {
        if done(net) {
            return;
        }
        net.step();
        std::thread::sleep(millis(1));
    }
    panic!("it never happened");
}

fn restart(net: &mut TestNet, config: impl Into<ServerConfig>) -> SocketAddr {
    net.server().commands().disconnect();
    net.server().commands().start_server(config);
    net.step();
    net.server().resource::<ListeningOn>().addresses()[0]
}

fn listen(config: impl Into<ServerConfig>) -> (TestNet, SocketAddr) {
    let mut net = TestNet::new(base);
    let address = restart(&mut net, config);
    (net, address)
}

/// Returns once the client is online, or has given up.
fn dial(net: &mut TestNet, config: impl Into<ClientConfig>) -> TestClient {
    let client = net.add_app(base);
    net.client(client).commands().connect(config);
    net.step();
    step_until(net, |net| {
        matches!(net.state(client), ConnectionState::Online | ConnectionState::Offline)
    });
    client
}

#[test]
fn clients_join_by_address_name_or_port_and_get_the_world() {
    let (mut net, address) = listen("127.0.0.1:0");
    let blob = net.spawn(Blob(vec![7; 100_000]));
    let port = address.port();
    for config in [ClientConfig::new(address), format!("localhost:{port}").into(), port.into()] {
        let client = dial(&mut net, config);
        assert!(net.seen::<Blob>(client, blob).is_some());
    }
    net.assert_in_sync();
}

#[test]
fn one_server_takes_both_ipv4_and_ipv6() {
    if UdpSocket::bind("[::1]:0").is_err() {
        return eprintln!("skipped: this machine has no IPv6 loopback");
    }
    let (mut net, _) = listen(ServerConfig::new("127.0.0.1:0").with_address("[::1]:0"));
    for address in net.server().resource::<ListeningOn>().addresses().to_vec() {
        dial(&mut net, address);
    }
    assert_eq!(count::<ClientId>(net.server()), 2);
}

#[test]
fn a_port_in_use_is_a_reason_and_loses_no_entity() {
    let taken = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let mut net = TestNet::new(base);
    let host = net.add_app(base);
    let level = net.client(host).spawn(Networked).id();
    net.client(host).commands().start_host(address);
    net.step();
    assert_eq!(
        net.endings(host)[0].to_string(),
        format!("The address {address} is already in use.")
    );
    assert_eq!(net.state(host), ConnectionState::Offline);
    assert!(net.client(host).get_entity(level).is_ok());
}

#[test]
fn a_bad_address_or_a_silent_one_is_a_reason() {
    let silent = UdpSocket::bind("127.0.0.1:0").unwrap();
    let mut net = TestNet::new(base);
    let mut reason = |address: &str| {
        let client = dial(&mut net, address);
        net.endings(client).remove(0)
    };
    assert_eq!(reason(&silent.local_addr().unwrap().to_string()), DisconnectReason::NoServer);
    // The resolver refuses an empty label without asking any name server.
    assert_eq!(reason("no..host:5000").to_string(), r#"No host called "no..host" was found."#);
    for address in ["localhost", "localhost:99999", "::1:5000", ""] {
        assert!(matches!(reason(address), DisconnectReason::InvalidAddress { .. }), "{address}");
    }
}

#[test]
fn a_full_server_and_a_kick_give_their_reasons() {
    let (mut net, address) = listen(ServerConfig::new("127.0.0.1:0").with_max_clients(1));
    let [a, b] = [(); 2].map(|()| dial(&mut net, address));
    assert_eq!(net.endings(b), [DisconnectReason::ServerFull]);
    let client = net.client_entity(a);
    net.server().commands().kick(client, "bye");
    step_until(&mut net, |net| net.state(a) == ConnectionState::Offline);
    assert_eq!(net.endings(a)[0].to_string(), "Kicked from the server: bye");
}

#[test]
fn a_server_can_restart_on_its_port_within_a_frame() {
    let (mut net, address) = listen("127.0.0.1:0");
    let a = dial(&mut net, address);
    assert_eq!(restart(&mut net, address), address);
    step_until(&mut net, |net| net.state(a) == ConnectionState::Offline);
    assert_eq!(net.endings(a), [DisconnectReason::ServerShutdown]);
    let b = dial(&mut net, address);
    assert_eq!(net.state(b), ConnectionState::Online);
}

#[test]
fn a_simulated_link_delays_a_real_connection() {
    let (mut net, address) = listen("127.0.0.1:0");
    let unit = net.spawn(health(1));
    let link = Link::ideal().with_delay(millis(300));
    let [near, far] = [Link::ideal(), link]
        .map(|link| dial(&mut net, ClientConfig::new(address).with_simulated_link(link)));
    net.edit::<Health>(unit).hp = 2;
    step_until(&mut net, |net| net.seen(near, unit) == Some(&health(2)));
    net.run_for(millis(200));
    assert_eq!(net.seen(far, unit), Some(&health(1)));
    step_until(&mut net, |net| net.seen(far, unit) == Some(&health(2)));
}

#[test]
fn forged_and_repeated_datagrams_are_dropped_on_both_sides_without_a_word() {
    // netcode reads them only from a known address, so they come from a relay between the two.
    let (mut net, server) = listen("127.0.0.1:0");
    let relay = UdpSocket::bind("127.0.0.1:0").unwrap();
    relay.set_nonblocking(true).unwrap();
    let a = net.add_app(base);
    net.client(a).commands().connect(relay.local_addr().unwrap());
    let unit = net.spawn(health(0));
    let mut client = server;
    step_until(&mut net, |net| {
        let mut buffer = [0; 1500];
        while let Ok((len, from)) = relay.recv_from(&mut buffer) {
            let to = if from == server { client } else { server };
            client = if from == server { client } else { from };
            (0..2).for_each(|_| _ = relay.send_to(&buffer[..len], to).unwrap());
            for (prefix, len) in
                [(0xf5, 40), (0x85, 40), (0x75, 18), (0x05, 1), (0x15, 40), (0x13, 40), (0x09, 40)]
            {
                relay.send_to(&[&[prefix][..], &[0xff; 40][..len - 1]].concat(), to).unwrap();
            }
        }
        net.edit::<Health>(unit).hp += 1;
        net.seen::<Health>(a, unit).is_some_and(|health| health.hp > 30)
    });
    assert_nothing_logged();
}

#[test]
fn a_frame_reads_no_more_datagrams_than_its_limit() {
    let (catcher, sender) =
        (UdpSocket::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let limits = Limits::default().with_datagrams_per_frame(10);
    let mut net = TestNet::new(move |app| {
        base(app.add_plugins(NetSyncPlugin::default().with_limits(limits)))
    });
    let (address, quitter, mut request) =
        (restart(&mut net, "127.0.0.1:0"), net.add_app(base), [0; 2000]);
    net.client(quitter).commands().connect(catcher.local_addr().unwrap());
    net.step();
    net.client(quitter).commands().disconnect();
    let len = catcher.recv(&mut request).unwrap();

    // Each is answered with a challenge.
    (0..25).for_each(|_| _ = sender.send_to(&request[..len], address).unwrap());
    sender.set_read_timeout(Some(millis(200))).unwrap();
    std::thread::sleep(millis(50));
    let answers = [(); 3].map(|()| {
        net.step();
        std::iter::from_fn(|| sender.recv(&mut request).ok()).count()
    });
    assert_eq!(answers, [10, 10, 5]);
}

#[test]
fn an_observer_that_retries_a_failed_start_does_so_once_a_frame() {
    let taken = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let mut net = TestNet::new(base);
    let host = net.add_app(base);
    net.client(host).add_observer(move |_: On<Disconnected>, mut commands: Commands| {
        commands.start_host(address)
    });
    net.client(host).commands().start_host(address);
    (0..3).for_each(|_| net.step());
    assert_eq!(net.endings(host).len(), 3);
    drop(taken);
    net.settle();
    assert_eq!(net.state(host), ConnectionState::Online);
}

fn token(key: &PrivateKey, server: SocketAddr, seconds: u64) -> Vec<u8> {
    ConnectToken::issue(key, AccountId(42), server, secs(seconds)).unwrap().to_bytes()
}

fn with_token(bytes: &[u8]) -> ClientConfig {
    ClientConfig::from_token(ConnectToken::from_bytes(bytes).unwrap())
}

#[test]
fn a_secure_server_takes_a_token_once_and_refuses_all_else_promptly() {
    let key = PrivateKey::generate();
    let (mut net, address) = listen(ServerConfig::new("127.0.0.1:0").with_private_key(key.clone()));
    let good = token(&key, address, 60);
    let a = dial(&mut net, with_token(&good));
    let client = net.client_entity(a);
    assert_eq!(net.server().get(client), Some(&AccountId(42)));

    let (foreign, expired) = (token(&PrivateKey::generate(), address, 60), token(&key, address, 0));
    for config in [with_token(&good), with_token(&foreign), with_token(&expired), address.into()] {
        let refused = dial(&mut net, config);
        assert_eq!(net.endings(refused), [DisconnectReason::TokenRefused]);
    }
    assert_eq!((count::<ClientId>(net.server()), logged("Failed to process")), (1, 0));
    assert!(ConnectToken::from_bytes(&good[..100]).is_err());

    // By now netcode itself has forgotten the token.
    net.client(a).commands().disconnect();
    step_until(&mut net, |net| count::<ClientId>(net.server()) == 0);
    net.run_for(secs(60));
    let again = dial(&mut net, with_token(&good));
    assert_eq!(net.endings(again), [DisconnectReason::TokenRefused]);
}

#[test]
fn an_account_takes_its_own_seat_on_a_full_server_and_no_other() {
    let key = PrivateKey::generate();
    let config = ServerConfig::new("127.0.0.1:0").with_private_key(key.clone()).with_max_clients(1);
    let (mut net, address) = listen(config);
    let crashed = dial(&mut net, with_token(&token(&key, address, 60)));
    net.set_frozen(crashed, true);

    let other = ConnectToken::issue(&key, AccountId(7), address, secs(60)).unwrap();
    let stranger = dial(&mut net, ClientConfig::from_token(other));
    assert_eq!(net.endings(stranger), [DisconnectReason::ServerFull]);
    let again = dial(&mut net, with_token(&token(&key, address, 60)));
    assert_eq!(net.state(again), ConnectionState::Online);
    assert_eq!(net.server().resource::<Endings>().clients, [DisconnectReason::Replaced]);
}

/// Passes datagrams between one client and a server, as a router with NAT does.
struct Router {
    socket: UdpSocket,
    client: Option<SocketAddr>,
}

impl Router {
    fn forward(&mut self, server: SocketAddr) {
        let mut buffer = [0; 2000];
        while let Ok((len, from)) = self.socket.recv_from(&mut buffer) {
            self.client = if from == server { self.client } else { Some(from) };
            self.socket
                .send_to(&buffer[..len], if from == server { self.client.unwrap() } else { server })
                .unwrap();
        }
    }
}

#[test]
fn a_token_names_the_public_address_and_not_the_one_that_is_bound() {
    for (is_declared, expected) in [(true, vec![]), (false, vec![DisconnectReason::TokenRefused])] {
        let mut router = Router { socket: UdpSocket::bind("127.0.0.1:0").unwrap(), client: None };
        router.socket.set_nonblocking(true).unwrap();
        let (key, public) = (PrivateKey::generate(), router.socket.local_addr().unwrap());
        let config = ServerConfig::new("127.0.0.1:0").with_private_key(key.clone());
        let (mut net, bound) =
            listen(if is_declared { config.with_public_address(public) } else { config });
        let a = net.add_app(base);
        net.client(a).commands().connect(with_token(&token(&key, public, 60)));
        net.step();
        step_until(&mut net, |net| {
            router.forward(bound);
            matches!(net.state(a), ConnectionState::Online | ConnectionState::Offline)
        });
        assert_eq!(net.endings(a), expected);
    }
}

#[test]
fn thousands_of_abandoned_handshakes_keep_nobody_out() {
    let (mut net, address) = listen("127.0.0.1:0");
    let (player, catcher) = (dial(&mut net, address), UdpSocket::bind("127.0.0.1:0").unwrap());
    let (quitter, mut request) = (net.add_app(base), [0; 2000]);
    let mut senders = std::collections::HashSet::new();
    while senders.len() < 4200 {
        net.client(quitter).commands().connect(catcher.local_addr().unwrap());
        net.step();
        let len = catcher.recv(&mut request).unwrap();
        net.client(quitter).commands().disconnect();
        let sender = UdpSocket::bind("127.0.0.1:0").unwrap();
        sender.send_to(&request[..len], address).unwrap();
        senders.insert(sender.local_addr().unwrap());
    }
    let late = dial(&mut net, address);
    assert_eq!([player, late].map(|client| net.state(client)), [ConnectionState::Online; 2]);
}

#[test]
fn a_handshake_that_has_begun_takes_no_second_token() {
    let key = PrivateKey::generate();
    let catcher = UdpSocket::bind("127.0.0.1:0").unwrap();
    let public = catcher.local_addr().unwrap();
    let (mut net, bound) = listen(
        ServerConfig::new("127.0.0.1:0").with_private_key(key.clone()).with_public_address(public),
    );
    let (quitter, sender) = (net.add_app(base), UdpSocket::bind("127.0.0.1:0").unwrap());
    sender.set_read_timeout(Some(millis(200))).unwrap();
    let answered = [(); 2].map(|()| {
        let mut buffer = [0; 2000];
        net.client(quitter).commands().connect(with_token(&token(&key, public, 60)));
        net.step();
        net.client(quitter).commands().disconnect();
        let len = catcher.recv(&mut buffer).unwrap();
        sender.send_to(&buffer[..len], bound).unwrap();
        std::thread::sleep(millis(20));
        net.step();
        sender.recv(&mut buffer).is_ok()
    });
    assert_eq!(answered, [true, false]);
}
