//! What holds on every transport of one server.

use netsync::{ConnectToken, PrivateKey};

use super::*;

/// A server on all transports, and its address on UDP, `ws://`, `wss://` and WebTransport.
fn listen_on_all(
    game: impl Fn(&mut App) + 'static,
    more: impl FnOnce(ServerConfig) -> ServerConfig,
) -> (TestNet, [String; 4]) {
    let certificate = Certificate::new();
    let config = ServerConfig::new(LOOPBACK)
        .with_websocket(LOOPBACK)
        .with_proxied_websocket(LOOPBACK)
        .with_webtransport(LOOPBACK);
    let mut net = TestNet::new(game);
    let bound = restart(&mut net, more(certificate.give_to(config))).unwrap();
    let [wss, ws, https] = &bound.urls()[..] else { panic!("{bound:?}") };
    (
        net,
        [
            bound.addresses()[0].to_string(),
            ws.clone(),
            certificate.pin(wss),
            certificate.pin(https),
        ],
    )
}

#[derive(ServerCommand, Serialize, Deserialize)]
struct Upload(Vec<u8>);

fn uploads(app: &mut App) {
    base(app);
    app.add_server_command(|upload: FromClient<Upload>, mut commands: Commands| {
        commands.spawn((Networked, Blob(upload.0.clone())));
    });
}

#[test]
fn players_on_all_transports_take_a_large_snapshot_and_see_each_others_commands() {
    let (mut net, addresses) = listen_on_all(uploads, |config| config);
    net.spawn(Blob(vec![7; 200_000]));
    let clients = addresses.map(|address| dial_as(&mut net, uploads, address));
    for (client, size) in clients.into_iter().zip([1190, 1200, 8000, 60_000]) {
        net.client(client).commands().send_command(Upload(vec![1; size]));
    }
    step_until(&mut net, |net| {
        clients.iter().all(|&client| count::<Blob>(net.client(client)) == 5)
    });
    net.assert_in_sync();
    assert_nothing_logged();
}

#[test]
fn a_token_is_needed_on_every_listener_and_is_good_once_on_any() {
    let key = PrivateKey::generate();
    let (mut net, addresses) =
        listen_on_all(uploads, |config| config.with_private_key(key.clone()));
    let public = addresses[0].parse().unwrap();
    let issue =
        |key, account| ConnectToken::issue(key, AccountId(account), public, secs(60)).unwrap();
    let other_key = PrivateKey::generate();
    for (account, address) in (0..).zip(&addresses) {
        let bytes = issue(&key, account).to_bytes();
        let with_token = |address| {
            ClientConfig::new(address).with_token(ConnectToken::from_bytes(&bytes).unwrap())
        };
        let client = dial_as(&mut net, uploads, with_token(address));
        // A stranger could not send this much.
        for _ in 0..3 {
            net.client(client).commands().send_command(Upload(vec![1; 60_000]));
        }
        step_until(&mut net, |net| count::<Blob>(net.server()) as u64 == 3 * (account + 1));
        let client = net.client_entity(client);
        assert_eq!(net.server().get(client), Some(&AccountId(account)));

        let next = &addresses[(account as usize + 1) % addresses.len()];
        let forged = ClientConfig::new(address).with_token(issue(&other_key, account));
        for config in [with_token(next), forged, address.into()] {
            assert_eq!(why_refused(&mut net, config), DisconnectReason::TokenRefused, "{address}");
        }
    }
    assert_eq!(count::<ClientId>(net.server()), 4);
}

#[test]
fn a_transport_of_the_games_own_needs_a_token_too() {
    let (key, public) = (PrivateKey::generate(), "127.0.0.1:1".parse().unwrap());
    let mut net = TestNet::new(base);
    let config = net.server_config().with_private_key(key.clone());
    assert!(why_it_does_not_start(config).contains("with_public_address"));
    let config = net.server_config().with_private_key(key.clone()).with_public_address(public);
    net.server().commands().disconnect();
    net.server().commands().start_host(config);
    let [stranger, player] = [net.add_client(), net.add_app(base)];
    let token = ConnectToken::issue(&key, AccountId(1), public, secs(60)).unwrap();
    let config = net.client_config(player).with_token(token);
    net.client(player).commands().connect(config);
    net.settle();
    assert_eq!(net.endings(stranger), [DisconnectReason::TokenRefused]);
    assert_eq!(count::<ClientId>(net.server()), 2);
    assert_eq!(count::<AccountId>(net.server()), 1);
}

#[test]
fn a_server_without_a_key_refuses_a_token() {
    let (mut net, addresses) = listen_on_all(base, |config| config);
    for address in &addresses {
        let public = addresses[0].parse().unwrap();
        let token = ConnectToken::issue(&PrivateKey::generate(), AccountId(1), public, secs(60));
        let config = ClientConfig::new(address).with_token(token.unwrap());
        assert_eq!(why_refused(&mut net, config), DisconnectReason::TokenRefused);
    }
}

#[test]
fn each_side_learns_why_the_other_has_gone() {
    let guarded = |app: &mut App| {
        base(app);
        app.add_admission(|applicant: Applicant<bool>| match *applicant {
            true => applicant.accept(),
            false => applicant.refuse("No."),
        });
    };
    let (mut net, addresses) = listen_on_all(guarded, |config| config.with_max_clients(1));
    let signed = |address, is_welcome| ClientConfig::new(address).with_sign_in(is_welcome);
    for address in &addresses {
        let refused = why_refused(&mut net, signed(address, false));
        assert_eq!(refused.to_string(), "The server refused the connection: No.");

        let kicked = dial(&mut net, signed(address, true));
        assert_eq!(why_refused(&mut net, signed(address, true)), DisconnectReason::ServerFull);
        let client = net.client_entity(kicked);
        net.server().commands().kick(client, "bye");
        step_until(&mut net, |net| net.state(kicked) == ConnectionState::Offline);
        assert_eq!(net.endings(kicked)[0].to_string(), "Kicked from the server: bye");

        for exits in [false, true] {
            let leaver = dial(&mut net, signed(address, true));
            match exits {
                true => _ = net.client(leaver).write_message(AppExit::Success),
                false => net.client(leaver).commands().disconnect(),
            }
            step_until(&mut net, |net| count::<ClientId>(net.server()) == 0);
            let reason = net.server().resource_mut::<Endings>().clients.pop();
            assert_eq!(reason, Some(DisconnectReason::Left), "{address}");
        }
    }
}

#[test]
fn a_server_that_restarts_on_its_ports_says_goodbye_first() {
    let _alone = no_new_processes();
    let (mut net, addresses) = listen_on_all(base, |config| config);
    let clients = addresses.each_ref().map(|address| dial(&mut net, address));
    let config = ServerConfig::closed()
        .with_websocket(socket_of(&addresses[1]))
        .with_webtransport(socket_of(&addresses[3]));
    let urls = restart(&mut net, config).unwrap().urls();
    for client in clients {
        step_until(&mut net, |net| net.state(client) == ConnectionState::Offline);
        assert_eq!(net.endings(client), [DisconnectReason::ServerShutdown]);
    }
    for url in urls {
        let client = dial(&mut net, url);
        assert_eq!(net.state(client), ConnectionState::Online);
    }
}

#[test]
fn a_player_resumes_after_an_outage() {
    let game = |app: &mut App| {
        let plugin = NetSyncPlugin::default().with_timeout(secs(2)).with_grace_period(secs(60));
        base(app.add_plugins(plugin));
    };
    let (mut net, addresses) = listen_on_all(game, |config| config);
    let clients = addresses.map(|address| {
        let config = ClientConfig::new(address).with_simulated_link(Link::ideal());
        dial_as(&mut net, game, config.with_reconnect())
    });
    let entities = clients.map(|client| net.client_entity(client));
    for (link, state) in
        [(dead_link(), ConnectionState::Reconnecting), (Link::ideal(), ConnectionState::Online)]
    {
        for client in clients {
            net.client(client).commands().set_simulated_link(link);
        }
        step_until(&mut net, |net| clients.iter().all(|&client| net.state(client) == state));
    }
    assert_eq!(clients.map(|client| net.client_entity(client)), entities);
    assert_eq!(net.server().resource::<Endings>().clients, []);
}

#[test]
fn a_frame_on_either_side_may_take_longer_than_the_timeout() {
    let game =
        |app: &mut App| base(app.add_plugins(NetSyncPlugin::default().with_timeout(secs(2))));
    let (mut net, addresses) = listen_on_all(game, |config| config);
    let clients = addresses.map(|address| dial_as(&mut net, game, address));
    for frozen in [&clients[..], &[net.host_player()]] {
        for (is_frozen, frames) in [(true, 750), (false, 50)] {
            frozen.iter().for_each(|&machine| net.set_frozen(machine, is_frozen));
            play(&mut net, frames, |_| {});
        }
    }
    clients.into_iter().for_each(|client| assert_plays_on(&mut net, client));
}
