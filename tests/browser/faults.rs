//! What has gone wrong for other libraries in browsers.

use netsync::{ConnectToken, PrivateKey};
use serde_json::json;
use udp_relay::TcpRelay;

use crate::support::*;

const NAMES: [&str; 2] = ["WebSocket", "WebTransport"];
/// The most packets that a page keeps for its next frame.
const MAX_WAITING: usize = 2048;

/// A page on each transport.
fn join_both<'a>(browser: &'a Chromium, server: &Native) -> [Tab<'a>; 2] {
    let tabs = [browser.open_game(), browser.open_game()];
    for ((tab, url), name) in tabs.iter().zip(server.urls()).zip(NAMES) {
        assert_eq!(tab.join(&url), name);
    }
    tabs
}

/// Has the server change this many bytes in every tick.
fn add_traffic(server: &Native, bytes: usize) {
    server.with(move |world| {
        let count = world.query_filtered::<Entity, With<Count>>().single(world).unwrap();
        world.entity_mut(count).insert(Blob(vec![0; bytes]));
    });
}

/// Waits until a page shows the present, and checks that it is on its first connection.
#[track_caller]
fn assert_catches_up(tab: &Tab, server: &Native) {
    let now = server.count();
    tab.run(&format!("game.command('say', '{now}')"));
    tab.wait_for(&format!("game.ask('count') > {now} && game.ask('said').includes('{now}')"));
    assert_eq!(tab.ask("log").matches("connected by").count(), 1);
}

fn most_packets_in_frame(tab: &Tab) -> usize {
    tab.run("test.mostPacketsInFrame").parse().unwrap()
}

#[test]
#[ignore = "it needs Chromium"]
fn a_tab_stays_connected_while_it_is_hidden_for_longer_than_any_frame() {
    let (server, browser) = (Native::serve(|config| config), Chromium::start(&[]));
    let tabs = join_both(&browser, &server);
    // This one has begun to connect, and is hidden before its next frame.
    let unseen = browser.open_game();
    unseen.run("test.isPaused = true");
    unseen.run(&format!("game.connect({:?}, new Uint8Array())", server.urls()[0]));
    unseen.set_hidden(true);
    // This one is not hidden, but gets no frames, like an embedded page that is out of view.
    let embedded = browser.open_game();
    embedded.join(&server.urls()[0]);
    embedded.run("globalThis.requestAnimationFrame = () => 0");
    add_traffic(&server, 2000);
    tabs.iter().for_each(|tab| tab.set_hidden(true));
    sleep(secs(1));
    let counts = tabs.each_ref().map(Tab::count);
    sleep(secs(75));
    assert_eq!(tabs.each_ref().map(Tab::count), counts, "the game has gone on");
    assert_eq!(browser.open_game().join(&server.url_of_both()), "WebTransport");
    eventually("only the closed tab has gone", || (server.clients() == 3).then_some(()));
    unseen.run("test.isPaused = false");
    unseen.set_hidden(false);
    unseen.wait_for("game.ask('state') === 'Online'");
    for tab in &tabs {
        tab.set_hidden(false);
        assert_catches_up(tab, &server);
        // All of that time's packets would be 4,000.
        assert!(most_packets_in_frame(tab) < 400, "{}", most_packets_in_frame(tab));
    }
}

#[test]
#[ignore = "it needs Chromium"]
fn a_page_whose_frames_stop_under_traffic_has_a_bounded_next_frame() {
    let (server, browser) = (Native::serve(|config| config), Chromium::start(&[]));
    let tabs = join_both(&browser, &server);
    add_traffic(&server, 20_000);
    for tab in &tabs {
        tab.run("test.isPaused = true");
        sleep(3 * TIMEOUT);
        tab.run("test.isPaused = false");
        assert_catches_up(tab, &server);
        // This blocks the page's thread, as compiling shaders does.
        tab.run("for (const start = Date.now(); Date.now() - start < 9000; );");
        assert_catches_up(tab, &server);
        assert!(most_packets_in_frame(tab) <= MAX_WAITING);
    }
}

#[test]
#[ignore = "it needs Chromium"]
fn packets_arrive_while_a_key_is_held_through_heavy_frames() {
    let (server, browser) = (Native::serve(|config| config), Chromium::start(&[]));
    for url in server.urls() {
        let tab = browser.open_game();
        tab.join(&url);
        tab.run("test.frameTime = 80");
        let key = json!({ "type": "keyDown", "code": "KeyW", "key": "w", "text": "w", "autoRepeat": true });
        for step in 0..300 {
            tab.post("Input.dispatchKeyEvent", key.clone());
            if step == 150 {
                tab.post("Runtime.evaluate", json!({ "expression": "test.frames = 0" }));
            }
            for part in 0..4 {
                if step > 150 {
                    let x = (4 * step + part) % 500;
                    tab.post(
                        "Input.dispatchMouseEvent",
                        json!({ "type": "mouseMoved", "x": x, "y": 99 }),
                    );
                }
                sleep(secs(1) / 120);
            }
        }
        let frames: usize = tab.run("test.frames").parse().unwrap();
        assert!(frames > 40, "only {frames} frames were drawn while the mouse moved");
        // The server has counted to about 600 meanwhile.
        let now = server.count();
        let shown: usize = tab.run("test.countAtLastKey").parse().unwrap();
        assert!(shown + 60 > now, "{url}: {shown} of {now}");
    }
}

#[test]
#[ignore = "it needs Chromium"]
fn the_datagram_interfaces_of_safari_and_firefox_work() {
    const OTHER_BROWSER: &str = "
        const prototype = WebTransportDatagramDuplexStream.prototype;
        const writable = Object.getOwnPropertyDescriptor(prototype, 'writable').get;
        delete prototype.writable;
        prototype.createWritable = function () { return writable.call(this); };
        const getReader = ReadableStream.prototype.getReader;
        ReadableStream.prototype.getReader = function (options) {
            if (options) throw new Error('there is only the default reader');
            return getReader.call(this);
        };";
    let (server, browser) = (Native::serve(|config| config), Chromium::start(&[]));
    let tab = browser.open_game();
    tab.run(&format!("test.workerPrelude = `{OTHER_BROWSER}`"));
    assert_eq!(tab.join(&server.urls()[1]), "WebTransport");
    assert_catches_up(&tab, &server);
}

#[test]
#[ignore = "it needs Chromium"]
fn a_page_whose_first_frames_are_slow_still_takes_webtransport() {
    let (server, browser) = (Native::serve(|config| config), Chromium::start(&[]));
    let tab = browser.open_game();
    tab.run("test.frameTime = 700");
    assert_eq!(tab.join(&server.url_of_both()), "WebTransport");
}

#[test]
#[ignore = "it needs Chromium"]
fn a_page_falls_back_if_it_has_no_webtransport_or_that_is_silent() {
    let insecure = format!("http://game.test:{}", *PAGE_PORT);
    let server = Native::serve(|config| config.with_origin(&insecure));
    let browser = Chromium::start(&[]);
    let tab = browser.open_game_at(&insecure);
    assert!(tab.join(&server.urls()[1]).contains("has no WebTransport"));
    assert_eq!(tab.join(&server.url_of_both()), "WebSocket");

    // Only the WebSocket is to be had at this address.
    let websocket = server.urls()[0].trim_start_matches("ws://").parse().unwrap();
    let relay = TcpRelay::start([127, 0, 0, 2].into(), websocket).unwrap();
    assert_eq!(browser.open_game().join(&format!("http://{}", relay.address())), "WebSocket");
}

#[test]
#[ignore = "it needs Chromium"]
fn what_a_page_can_not_do_has_a_clear_reason() {
    let (server, browser) = (Native::serve(|config| config), Chromium::start(&[]));
    let [websocket, webtransport] = server.urls();
    let stale = format!("{}#sha256={}", webtransport.split('#').next().unwrap(), "0".repeat(64));
    let cases = [
        ("127.0.0.1", "", stale.as_str(), "certificate is not the expected one"),
        ("127.0.0.1", "", "127.0.0.1:5000", "a browser has no UDP"),
        ("game.test", "", &websocket, "this page's origin"),
        ("127.0.0.1", "strict", &websocket, "worker-src"),
    ];
    for (host, path, url, expected) in cases {
        let reason =
            browser.open_game_at(&format!("http://{host}:{}/{path}", *PAGE_PORT)).join(url);
        assert!(reason.contains(expected), "{url}: {reason}");
    }
    let tab = browser.open_game();
    tab.run("game.command('host', '')");
    tab.wait_for("game.ask('ended').includes('start_solo')");
}

#[test]
#[ignore = "it needs Chromium"]
fn a_page_needs_a_token_for_a_secure_server_and_hears_its_goodbye() {
    let key = PrivateKey::generate();
    let server = Native::serve(|config| config.with_private_key(key.clone()));
    let browser = Chromium::start(&[]);
    let tabs = [browser.open_game(), browser.open_game()];
    for ((tab, url), name) in tabs.iter().zip(server.urls()).zip(NAMES) {
        assert_eq!(tab.join(&url), DisconnectReason::TokenRefused.to_string());
        let token = ConnectToken::issue(&key, AccountId(1), server.udp(), secs(60)).unwrap();
        assert_eq!(tab.join_with(&url, &token.to_bytes()), name);
    }
    drop(server);
    for tab in tabs {
        tab.wait_for("game.ask('ended') === 'The server shut down.'");
    }
}
