//! Several servers as real processes, over loopback.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    thread::sleep,
    time::Duration,
};

use example_support::process::Process;

const KEY: (&str, &str) =
    ("FLEET_KEY", "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f\n");

fn chat(arguments: &[&str], variables: &[(&str, &str)]) -> Process {
    Process::start_with(env!("CARGO_BIN_EXE_avatar_chat"), arguments, variables)
}

fn server(more: &[&str], variables: &[(&str, &str)]) -> Process {
    chat(&[&["server", "--port", "0"], more].concat(), variables)
}

fn join(server: &mut Process, name: &str) -> Process {
    let mut player = chat(&["join", &server.address(), "--name", name], &[]);
    player.expect("You are in lobby");
    player
}

fn free_port() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string()
}

#[test]
fn a_player_goes_through_the_door_with_its_name_and_stays_if_the_other_server_is_dead() {
    let mut garden = server(&["--server-name", "garden"], &[KEY]);
    let mut lobby = server(&["--door", &format!("garden={}", garden.address())], &[KEY]);
    let (mut ana, mut ken) = (join(&mut lobby, "Ana"), join(&mut lobby, "Ken"));
    ana.type_in("/door\n");
    ana.expect("You are in garden, alone");
    ken.expect("* Ana left");
    lobby.expect("Ana has moved to garden.");
    ana.type_in("hello\n/door\n");
    garden.expect("[garden] <Ana> hello");
    ana.expect("This server has no door.");

    drop(garden);
    ken.type_in("/door\n");
    ken.expect("The door is shut. The other server can't be reached.");
    ken.type_in("still here\n");
    lobby.expect("[lobby] <Ken> still here");
}

#[test]
fn a_missing_key_or_a_wrong_variable_is_named() {
    let door: &[&str] = &["--door", "garden=127.0.0.1:1"];
    for (arguments, variables, problem) in [
        (door, &[][..], "--door needs a key"),
        (door, &[("FLEET_KEY", "swordfish")], "64 hexadecimal digits"),
        (&["--door", "garden"], &[KEY], "a name and an address"),
        (&[], &[("AGONES_SDK_HTTP_PORT", "http")], "has to be a port"),
    ] {
        let mut server = server(arguments, variables);
        assert!(!server.finish().success());
        server.expect(problem);
    }
}

#[test]
fn prometheus_can_read_the_players() {
    let address = format!("127.0.0.1:{}", free_port());
    let mut server = server(&["--metrics", &address], &[]);
    let _ana = join(&mut server, "Ana");
    let mut page = String::new();
    for _ in 0..300 {
        let mut stream = TcpStream::connect(&address).unwrap();
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        page.clear();
        stream.read_to_string(&mut page).unwrap();
        if page.contains("\nnetsync_players 1\n") {
            return;
        }
        sleep(Duration::from_millis(100));
    }
    panic!("{page}");
}

#[cfg(unix)]
#[test]
fn on_agones_sigterm_waits_for_the_last_player_even_without_a_sidecar() {
    let mut server = server(&[], &[("AGONES_SDK_HTTP_PORT", &free_port())]);
    let mut ana = join(&mut server, "Ana");
    let signal = |id: u32| std::process::Command::new("kill").arg(id.to_string()).status().unwrap();
    signal(server.id());
    server.expect("Taking no new players");
    chat(&["join", &server.address()], &[]).expect("The server shut down.");
    ana.type_in("last words\n");
    server.expect("<Ana> last words");
    signal(ana.id());
    assert!(server.finish().success());
}
