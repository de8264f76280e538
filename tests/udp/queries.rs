//! Asking a server without joining it.

use std::net::UdpSocket;

use super::*;

#[derive(Serialize, Deserialize, Debug, PartialEq)]
struct Match {
    map: String,
}

fn ask(
    net: &mut TestNet,
    game: impl FnOnce(&mut App),
    address: impl Into<netsync::Address>,
) -> (TestClient, Entity) {
    let asker = net.add_app(game);
    (asker, net.client(asker).spawn(ServerQuery::new(address)).id())
}

fn wait_for<C: Component + Clone>(
    net: &mut TestNet,
    (asker, query): (TestClient, Entity),
    is_it: impl Fn(&C) -> bool,
) -> C {
    step_until(net, |net| net.client(asker).get(query).is_some_and(&is_it));
    net.client(asker).get::<C>(query).unwrap().clone()
}

#[test]
fn a_query_follows_a_servers_listing_and_players_until_it_stops() {
    let (mut net, address) = listen(ServerConfig::new("127.0.0.1:0").with_max_clients(8));
    let favourite = ask(&mut net, base, format!("localhost:{}", address.port()));
    // A server says nothing unless it has a listing.
    assert_eq!(
        wait_for::<NoAnswer>(&mut net, favourite, |_| true).reason,
        DisconnectReason::NoServer
    );

    let harbour = Match { map: "harbour".into() };
    net.server().insert_resource(Listing::new("Ana's\x1bgame").with_details(&harbour));
    let info = wait_for::<ServerInfo>(&mut net, favourite, |_| true);
    assert_eq!(
        (info.address, &*info.name, info.players, info.capacity),
        (address, "Ana's game", 0, 8)
    );
    assert!(info.is_compatible);
    assert_eq!((info.details::<u32>(), info.details()), (None, Some(harbour)));
    assert!(net.client(favourite.0).get::<NoAnswer>(favourite.1).is_none());
    assert_eq!(count::<ClientId>(net.server()), 0);

    dial(&mut net, info.address);
    net.server().insert_resource(Listing::new("Renamed"));
    wait_for::<ServerInfo>(&mut net, favourite, |info| info.players == 1 && info.name == "Renamed");
    net.server().commands().disconnect();
    wait_for::<NoAnswer>(&mut net, favourite, |_| true);
    assert!(net.client(favourite.0).get::<ServerInfo>(favourite.1).is_none());
}

#[test]
fn another_build_is_told_that_it_cannot_join_and_the_round_trip_is_the_links() {
    let (mut net, address) = listen("127.0.0.1:0");
    net.server().insert_resource(Listing::new("Far away"));
    let relay = Relay::start(address, 0).unwrap();
    relay.set_conditions(Conditions { delay: millis(30), ..Conditions::default() });
    let newer = game(|app| app.add_plugins(NetSyncPlugin::default().with_version("2")));
    for query in [ask(&mut net, newer, relay.address()), ask(&mut net, |_| {}, relay.address())] {
        let info = wait_for::<ServerInfo>(&mut net, query, |_| true);
        assert!(!info.is_compatible && info.round_trip >= millis(60), "{info:?}");
    }
}

#[test]
fn an_address_that_cannot_be_asked_says_why() {
    let mut net = TestNet::new(base);
    for (address, cause) in [("no port", "is not an address"), ("wss://localhost", "only over UDP")]
    {
        let query = ask(&mut net, base, address);
        let reason = wait_for::<NoAnswer>(&mut net, query, |_| true).reason.to_string();
        assert!(reason.contains(cause), "{reason}");
    }
}

#[test]
fn no_answer_is_longer_than_its_question_and_one_address_gets_only_so_many() {
    let (mut net, address) = listen("127.0.0.1:0");
    let huge = Listing::new("€".repeat(500)).with_details(&"x".repeat(2000));
    assert_eq!([logged("only 256 are sent"), logged("may take 800")], [1, 1]);
    net.server().insert_resource(huge.with_details(&"x".repeat(780)));
    net.step();
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_read_timeout(Some(millis(500))).unwrap();
    let answers = |len: usize, times: usize| {
        let mut query = b"\x07netsync".to_vec();
        query.resize(len, 0);
        for _ in 0..times {
            socket.send_to(&query, address).unwrap();
            sleep(Duration::from_micros(200));
        }
        std::iter::from_fn(|| socket.recv(&mut [0; 2000]).ok()).collect::<Vec<_>>()
    };
    assert_eq!(answers(1199, 1), [0; 0]);
    let start = std::time::Instant::now();
    let lengths = answers(1200, 300);
    assert!(lengths.iter().all(|len| (1000..=1200).contains(len)), "{lengths:?}");
    let allowed = 50.0 + 50.0 * (start.elapsed().as_secs_f64() - 0.4);
    assert!(!lengths.is_empty() && lengths.len() as f64 <= allowed, "{}", lengths.len());
}
