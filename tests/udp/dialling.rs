//! Addresses, ports and the reasons for which a connection ends.

use std::net::UdpSocket;

use super::*;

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
    assert_eq!(logged(&format!("no game answered at {}", silent.local_addr().unwrap())), 1);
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
    let _alone = no_new_processes();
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
fn an_observer_that_retries_a_failed_start_does_so_once_a_frame() {
    let _alone = no_new_processes();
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

/// Linux gives the whole of 127.0.0.0/8 to loopback, and would answer from 127.0.0.1.
#[cfg(target_os = "linux")]
#[test]
fn a_server_on_all_interfaces_answers_from_the_address_that_was_dialled() {
    const NAME: &str =
        "udp::dialling::a_server_on_all_interfaces_answers_from_the_address_that_was_dialled";
    const INSIDE: &str = "NETSYNC_TEST_IN_NAMESPACE";

    if std::env::var_os(INSIDE).is_some() {
        let (mut net, address) = listen("0.0.0.0:0");
        let a = dial(&mut net, format!("127.0.1.1:{}", address.port()));
        assert_eq!(net.state(a), ConnectionState::Online);
        return;
    }
    // In a network namespace of its own, all interfaces are only loopback.
    let in_namespace = |script: &str| {
        let _alone = no_new_processes();
        let mut command = std::process::Command::new("unshare");
        command.args(["--map-root-user", "--net", "sh", "-c", script]).env(INSIDE, "1");
        let status = command.arg(std::env::current_exe().unwrap()).arg(NAME).status();
        status.is_ok_and(|status| status.success())
    };
    if !in_namespace("ip link set lo up") {
        return eprintln!("skipped: this machine can't make a network namespace");
    }
    assert!(in_namespace(r#"ip link set lo up && "$0" --exact "$1""#));
}
