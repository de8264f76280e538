//! More handshakes than a server can take.

use std::net::UdpSocket;

use super::*;

/// The first datagram of a new client's handshake.
fn request(net: &mut TestNet, quitter: TestClient) -> Vec<u8> {
    let catcher = UdpSocket::bind("127.0.0.1:0").unwrap();
    net.client(quitter).commands().connect(catcher.local_addr().unwrap());
    net.step();
    let mut request = [0; 2000];
    let len = catcher.recv(&mut request).unwrap();
    net.client(quitter).commands().disconnect();
    net.client(quitter).flush();
    request[..len].into()
}

#[test]
fn a_flood_of_handshakes_disturbs_no_player_and_keeps_nobody_out() {
    let (mut net, address) = listen("127.0.0.1:0");
    let quitter = net.add_app(base);
    let requests: Vec<_> = (0..600).map(|_| request(&mut net, quitter)).collect();
    let player = dial(&mut net, address);
    let unit = net.spawn(health(0));
    let mut requests = requests.iter().cycle();
    let mut flood = || {
        let sender = UdpSocket::bind("127.0.0.1:0").unwrap();
        for request in requests.by_ref().take(20) {
            sender.send_to(request, address).unwrap();
        }
    };
    step_until(&mut net, |net| {
        flood();
        net.edit::<Health>(unit).hp += 1;
        net.seen::<Health>(player, unit).is_some_and(|health| health.hp > 200)
    });

    let late = net.add_app(base);
    net.client(late).commands().connect(address);
    net.set_frame_time(PAUSE);
    step_until(&mut net, |net| {
        flood();
        net.seen::<Health>(late, unit).is_some()
    });
    assert_plays_on(&mut net, player);
    assert_nothing_logged();
}
