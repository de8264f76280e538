//! Real processes, over loopback UDP.

use std::net::UdpSocket;

use example_support::process::Process;

fn counter(arguments: &[&str]) -> Process {
    Process::start(env!("CARGO_BIN_EXE_counter"), arguments)
}

/// Joins with all its input already typed and closed.
fn player(address: &str, presses: usize) -> Process {
    let mut player = counter(&["join", address]);
    player.type_in(&"\n".repeat(presses));
    player.end_input();
    player
}

#[test]
fn a_server_and_three_players_agree_though_one_joins_late() {
    let mut server = counter(&["server", "--port", "0"]);
    server.expect("Running in the terminal");
    let address = server.address();
    let mut first = player(&address, 3);
    first.expect("player 1: 3");
    let mut second = player(&address, 5);
    second.expect("player 2: 5");
    let mut late = player(&address.replace("127.0.0.1", "localhost"), 1);

    for process in [&mut server, &mut first, &mut second, &mut late] {
        for count in ["player 1: 3", "player 2: 5", "player 3: 1"] {
            assert_eq!(process.expect(count), count);
        }
    }
    assert_eq!(late.expect("player 1:"), "player 1: 3", "a late joiner starts from the present");
}

#[test]
fn a_host_plays_too_and_tells_its_guest_when_it_exits() {
    let mut host = counter(&["--port", "0", "--headless", "--seconds", "5"]);
    host.type_in("a\r\nb\n");
    let mut guest = player(&host.address(), 0);
    guest.expect("player 1: 2");
    assert!(host.finish().success() && guest.finish().success());
    guest.expect("The server shut down.");
}

#[test]
fn a_failed_connection_prints_its_reason_and_exits_with_an_error() {
    let silent = UdpSocket::bind("127.0.0.1:0").unwrap();
    let port = silent.local_addr().unwrap().port().to_string();
    let failures: [(&[&str], _); 4] = [
        (&["join", "127.0.0.1", "--port", &port], "No server answered."),
        (&["join", &port, "--seconds", "0.2"], "No server answered."),
        (&["host", "--port", &port], "is already in use."),
        (&["join", "localhost:port"], "is not an address"),
    ];
    for (arguments, reason) in failures {
        let mut process = counter(arguments);
        assert_eq!(process.finish().code(), Some(1));
        process.expect(reason);
    }
}
