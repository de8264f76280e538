//! Tokens, and servers that clients know by their keys.

use netsync::{ConnectToken, PrivateKey, ServerKey};

use super::*;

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
    assert_eq!(count::<ClientId>(net.server()), 1);
    assert!(ConnectToken::from_bytes(&good[..good.len() - 1]).is_err());

    // The token stays used after its connection has ended.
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

#[test]
fn a_token_names_the_public_address_and_not_the_one_that_is_bound() {
    for (is_declared, expected) in [(true, vec![]), (false, vec![DisconnectReason::TokenRefused])] {
        let key = PrivateKey::generate();
        let router = Relay::start("127.0.0.1:0".parse().unwrap(), 0).unwrap();
        let config = ServerConfig::new("127.0.0.1:0").with_private_key(key.clone());
        let public = router.address();
        let (mut net, bound) =
            listen(if is_declared { config.with_public_address(public) } else { config });
        router.set_server(bound);
        let a = dial(&mut net, with_token(&token(&key, public, 60)));
        assert_eq!(net.endings(a), expected);
    }
}

#[test]
fn a_server_without_a_private_key_refuses_a_token() {
    let key = PrivateKey::generate();
    let (mut net, address) = listen(ServerConfig::new("127.0.0.1:0").with_identity(key.clone()));
    let a = dial(&mut net, with_token(&token(&key, address, 60)));
    assert_eq!(net.endings(a), [DisconnectReason::TokenRefused]);
}

#[test]
fn a_pinned_key_lets_a_client_join_that_server_and_no_other() {
    let key = PrivateKey::generate();
    let pinned: ServerKey = format!("{}\r\n", key.server_key()).parse().unwrap();
    let (mut net, address) = listen(ServerConfig::new("127.0.0.1:0").with_identity(key));
    for config in [ClientConfig::new(address).with_server_key(pinned), address.into()] {
        let a = dial(&mut net, config);
        assert_eq!(net.state(a), ConnectionState::Online);
    }
    let impostor = restart(&mut net, "127.0.0.1:0");
    let b = dial(&mut net, ClientConfig::new(impostor).with_server_key(pinned));
    assert_eq!(net.endings(b), [DisconnectReason::WrongServerKey]);
    assert_eq!(net.client(b).resource::<NetTraffic>().sent.packets, 0);
}

#[test]
fn an_impostor_gets_no_ticket_from_a_token() {
    let key = PrivateKey::generate();
    let router = Relay::start("127.0.0.1:0".parse().unwrap(), 0).unwrap();
    let (mut net, impostor) = listen("127.0.0.1:0");
    router.set_server(impostor);
    let token = token(&key, router.address(), 60);
    let a = dial(&mut net, with_token(&token));
    assert_eq!(net.endings(a), [DisconnectReason::TokenRefused]);
    assert_eq!(net.client(a).resource::<NetTraffic>().sent.packets, 0);

    let config = ServerConfig::new("127.0.0.1:0").with_private_key(key);
    router.set_server(restart(&mut net, config.with_public_address(router.address())));
    let b = dial(&mut net, with_token(&token));
    assert_eq!(net.state(b), ConnectionState::Online);
}

#[test]
fn a_key_that_could_not_be_checked_is_an_error() {
    let [key, other] = [(); 2].map(|()| PrivateKey::generate());
    let mut net = TestNet::new(base);
    let a = net.add_app(base);
    let config = net.client_config(a).with_server_key(key.server_key());
    net.client(a).commands().connect(config);
    let host = net.add_app(base);
    let config = ServerConfig::new("127.0.0.1:0").with_private_key(key).with_identity(other);
    net.client(host).commands().start_host(config);
    net.run_for(millis(100));
    assert!(net.endings(a)[0].to_string().contains("with_server_key"));
    assert!(net.endings(host)[0].to_string().contains("identity"));
}

#[test]
fn a_reconnecting_client_waits_for_its_next_token() {
    let key = PrivateKey::generate();
    let mut net = TestNet::new(|app| {
        base(app.add_plugins(NetSyncPlugin::default().with_grace_period(secs(600))));
    });
    let router = Relay::start("127.0.0.1:0".parse().unwrap(), 0).unwrap();
    let config = ServerConfig::new("127.0.0.1:0").with_private_key(key.clone());
    router.set_server(restart(&mut net, config.with_public_address(router.address())));
    let issue = || ConnectToken::issue(&key, AccountId(1), router.address(), secs(600)).unwrap();
    let fetched = std::sync::Arc::new(std::sync::Mutex::new((Some(issue()), 0)));
    let source = fetched.clone();
    let tokens = std::iter::from_fn(move || {
        let (token, times_asked) = &mut *source.lock().unwrap();
        *times_asked += 1;
        token.take()
    });
    let a = dial(&mut net, ClientConfig::from_tokens(tokens).with_reconnect());

    router.set_conditions(Conditions { loss: 1.0, ..Conditions::default() });
    step_until(&mut net, |net| net.state(a) == ConnectionState::Reconnecting);
    router.set_conditions(Conditions::default());
    net.run_for(secs(10));
    assert!((15..=25).contains(&fetched.lock().unwrap().1));
    fetched.lock().unwrap().0 = Some(issue());
    step_until(&mut net, |net| net.state(a) == ConnectionState::Online);
    assert_eq!(net.endings(a), []);
}

#[test]
fn a_reconnecting_client_tells_no_other_server_its_resume_secret() {
    let game = |app: &mut App| {
        base(app.add_plugins(NetSyncPlugin::default().with_grace_period(secs(600))))
    };
    let mut net = TestNet::new(game);
    let relay = Relay::start(restart(&mut net, "127.0.0.1:0"), 0).unwrap();
    let a = dial(&mut net, ClientConfig::new(relay.address()).with_reconnect());
    let mut impostor = TestNet::new(game);
    relay.set_server(restart(&mut impostor, "127.0.0.1:0"));
    relay.change_port().unwrap();
    step_until(&mut net, |net| {
        impostor.step();
        net.state(a) == ConnectionState::Offline
    });
    assert_eq!(net.endings(a), [DisconnectReason::CannotResume]);
    assert_eq!(impostor.server().resource::<NetTraffic>().received.packets, 0);
}
