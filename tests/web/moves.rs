//! Moves between servers on real sockets.

use netsync::{ConnectToken, PrivateKey};

use super::*;
use crate::moves::{Moves, character, fleet_game, key};

fn everywhere(name: &str) -> ServerConfig {
    ServerConfig::new(LOOPBACK)
        .with_websocket(LOOPBACK)
        .with_webtransport(LOOPBACK)
        .with_fleet(key(), name)
}

/// Starts another server in the same net.
fn add_server(net: &mut TestNet, config: ServerConfig) -> (TestClient, ListeningOn) {
    let server = net.add_app(fleet_game);
    net.client(server).commands().start_server(config);
    net.step();
    (server, net.client(server).resource::<ListeningOn>().clone())
}

/// Moves the only client, and returns how that ends.
fn move_to(net: &mut TestNet, destination: Destination) -> MoveOutcome {
    let [client] = all_with::<ClientId>(net.server())[..] else {
        panic!("there is not one client")
    };
    net.server().commands().move_to_server(client, destination, character());
    step_until(net, |net| !net.server().resource::<Moves>().ended.is_empty());
    net.server().resource_mut::<Moves>().ended.remove(0).outcome
}

#[test]
fn a_player_moves_by_the_kind_of_address_that_it_came_by_and_keeps_its_account() {
    let mut net = TestNet::new(fleet_game);
    let login = PrivateKey::generate();
    let source = restart(&mut net, everywhere("lobby").with_private_key(login.clone())).unwrap();
    let (garden, target) =
        add_server(&mut net, everywhere("garden").with_private_key(PrivateKey::generate()));
    let udp = (source.addresses()[0].to_string(), "ws://127.0.0.1:1".to_owned());
    let ways = [udp].into_iter().chain(source.urls().into_iter().zip(target.urls()));
    for (account, (from, url)) in (1..).map(AccountId).zip(ways) {
        let token = ConnectToken::issue(&login, account, source.addresses()[0], secs(60)).unwrap();
        let player = dial_as(&mut net, fleet_game, ClientConfig::new(&from).with_token(token));
        let destination = Destination::new("garden", target.addresses()[0]).with_url(&url);
        assert_eq!(move_to(&mut net, destination), MoveOutcome::Moved, "{from}");
        step_until(&mut net, |net| count::<LocallyOwned>(net.client(player)) == 1);
        let expected = if from.contains("://") { url } else { target.addresses()[0].to_string() };
        assert_eq!(net.journal(player), [expected]);
        let world = net.client(garden);
        assert!(world.query::<&AccountId>().iter(world).any(|&proved| proved == account));
    }

    // A ban on an account holds for those who have it, and for those who bring it along.
    net.client(garden).resource_mut::<Bans>().add(Ban::new(AccountId(1), "Cheating."));
    step_until(&mut net, |net| count::<AccountId>(net.client(garden)) == 2);
    let token = ConnectToken::issue(&login, AccountId(1), source.addresses()[0], secs(60)).unwrap();
    dial_as(&mut net, fleet_game, ClientConfig::from_token(token));
    let outcome = move_to(&mut net, Destination::new("garden", target.addresses()[0]));
    assert!(format!("{outcome:?}").contains("Cheating."), "{outcome:?}");

    // Taking moves doesn't open a secure server to strangers.
    let stranger = dial_as(&mut net, fleet_game, target.addresses()[0]);
    assert_eq!(net.endings(stranger), [DisconnectReason::TokenRefused]);
}

#[test]
fn a_server_cannot_send_a_player_on_udp_to_a_url() {
    let mut net = TestNet::new(fleet_game);
    let source = restart(&mut net, everywhere("lobby")).unwrap();
    let (_, target) = add_server(&mut net, everywhere("garden"));
    dial_as(&mut net, fleet_game, source.addresses()[0]);
    let outcome = move_to(&mut net, Destination::new("garden", &target.urls()[0]));
    assert_eq!(outcome, MoveOutcome::Stayed(StayReason::Unreachable));
}
