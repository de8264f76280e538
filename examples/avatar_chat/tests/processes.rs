//! Real processes in the terminal, over loopback UDP.

use std::path::PathBuf;

use example_support::process::Process;

fn chat(arguments: &[&str]) -> Process {
    Process::start(env!("CARGO_BIN_EXE_avatar_chat"), arguments)
}

fn server() -> (Process, String) {
    let mut server = chat(&["server", "--port", "0"]);
    let address = server.address();
    (server, address)
}

fn join(address: &str, name: &str, more: &[&str]) -> Process {
    let mut player = chat(&[&["join", address, "--name", name], more].concat());
    player.expect("You are in");
    player
}

fn config(name: &str, text: &str) -> String {
    let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::write(&path, text).unwrap();
    path.to_str().unwrap().into()
}

#[test]
fn players_chat_in_their_room_and_change_it_without_reconnecting() {
    let (mut server, address) = server();
    let mut ana = join(&address, "Ana", &["--latency", "150", "--loss", "5"]);
    let mut ken = join(&address, "健", &["--room", "garden"]);
    let mut guest = join(&address, " ", &[]);
    ana.expect("* Guest 3 joined");
    guest.expect("You are in lobby, with Ana.");

    ken.type_in("こんにちは\n");
    ken.expect("<健> こんにちは");
    ana.type_in("Bună ziua\n/room garden\nși tu\n");
    guest.expect("<Ana> Bună ziua");
    guest.expect("* Ana left");
    ken.expect("* Ana joined");
    ken.expect("<Ana> și tu");
    server.expect("[garden] <Ana> și tu");
    guest.type_in("still here\n");
    guest.expect("<Guest 3> still here");
    ana.expect("(earlier) <健> こんにちは");
    guest.type_in("/rooms\n");
    guest.expect("Rooms: garden (2), lobby (1)");
    assert!(!guest.printed("こんにちは") && !guest.printed("și tu") && !ken.printed("Bună"));
}

#[test]
fn a_burst_of_lines_is_heard_whole_and_a_late_joiner_gets_the_last_twenty() {
    let (_server, address) = server();
    let mut ana = join(&address, "Ana", &[]);
    ana.type_in(&("again\n".repeat(50) + "done\n"));
    ana.expect("<Ana> done");
    let ken = join(&address, "Ken", &[]);
    let count = |player: &Process, line| player.lines.iter().filter(|of| *of == line).count();
    assert_eq!((count(&ana, "<Ana> again"), count(&ken, "(earlier) <Ana> again")), (50, 19));
}

#[test]
fn a_player_who_quits_or_is_killed_leaves() {
    let (_server, address) = server();
    let mut watcher = join(&address, "Watcher", &[]);
    let mut quitter = chat(&["join", &address, "--name", "Quitter", "--seconds", "2"]);
    drop(join(&address, "Killed", &[]));
    assert!(quitter.finish().success());
    watcher.expect("* Quitter left");
    assert!(!watcher.printed("* Killed left"), "a goodbye comes well before a timeout");
    watcher.expect("* Killed is away");
    watcher.expect("* Killed left");
    assert!(!watcher.printed("is back"));
}

#[test]
fn text_that_is_too_long_is_refused_and_control_characters_go_nowhere() {
    let (mut server, address) = server();
    let mut refused = chat(&["join", &address, "--name", &"ș".repeat(33)]);
    assert_eq!(refused.finish().code(), Some(1));
    refused.expect("a name holds 32 characters, and that has 33.");

    let mut player = join(&address, &format!("\x1b{}", "ș".repeat(32)), &["--room", "a\x07b"]);
    player.type_in(&format!(
        "{}\n{}\nred\x1b[31m\u{202e}\x08!\n",
        "語".repeat(501),
        "語".repeat(500)
    ));
    player.expect("a message holds 500 characters, and that has 501.");
    for process in [&mut player, &mut server] {
        process.expect("> red[31m!");
        assert!(process.printed(&"語".repeat(500)) && !process.printed(&"語".repeat(501)));
        assert!(!process.lines.concat().contains(char::is_control), "{:?}", process.lines);
    }
}

#[test]
fn with_no_mode_it_hosts_three_bots_that_talk() {
    let mut host = chat(&["--port", "0"]);
    for line in ["* Guest 1 joined", "<Ioana> ", "<さくら> ", "<Ștefan> "] {
        host.expect(line);
    }
    assert_eq!(host.lines.iter().filter(|line| line.ends_with(" joined")).count(), 4);
}

#[test]
fn the_config_sets_the_limit_and_flags_win_over_it() {
    let path = config(
        "limit.toml",
        "\u{feff}address = \"127.0.0.1\"\r\nport = 1\r\nmax_players = 1\r\ntick_rate = 10\r\n",
    );
    let mut server = chat(&["server", "--config", &path, "--port", "0"]);
    let address = server.address();
    assert!(!address.ends_with(":1"));
    let _first = join(&address, "First", &[]);
    let mut second = chat(&["join", &address]);
    assert_eq!(second.finish().code(), Some(1));
    second.expect("The server is full.");
}

#[test]
fn a_wrong_config_is_named_and_starts_nothing() {
    let wrong = config("wrong.toml", "port = 0\ntick_rte = 5\n");
    for (path, problem) in [
        (&*wrong, "wrong.toml: line 2, `tick_rte = 5`"),
        ("missing.toml", "missing.toml: can't read it"),
    ] {
        let mut server = chat(&["server", "--config", path]);
        assert_eq!(server.finish().code(), Some(1));
        server.expect(problem);
    }
}

#[cfg(unix)]
#[test]
fn a_server_that_is_interrupted_or_terminated_tells_its_clients() {
    for signal in ["INT", "TERM"] {
        let (mut server, address) = server();
        let mut player = join(&address, "Ana", &[]);
        send_signal(signal, &server);
        player.expect("The server shut down.");
        assert!(player.finish().success() && server.finish().code().is_some());
    }
}

#[cfg(unix)]
fn send_signal(signal: &str, process: &Process) {
    let kill = format!("kill -{signal} {}", process.id());
    assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

#[cfg(unix)]
#[test]
fn a_player_or_a_server_that_is_stopped_and_continued_plays_on() {
    let (mut server, address) = server();
    let (mut ana, mut ken) = (join(&address, "Ana", &[]), join(&address, "Ken", &[]));
    send_signal("STOP", &ana);
    ken.expect("* Ana is away");
    ken.type_in("while you were out\n");
    server.expect("<Ken> while you were out");
    send_signal("CONT", &ana);
    ken.expect("* Ana is back");
    ana.expect("<Ken> while you were out");

    send_signal("STOP", &server);
    ken.expect("reconnecting");
    ken.type_in("anyone?\n");
    send_signal("CONT", &server);
    ana.expect("<Ken> anyone?");
    assert!(!ana.printed("left") && !ken.printed("left"));
}

#[test]
fn a_server_that_is_killed_and_restarted_tells_its_old_players_so() {
    let (first, address) = server();
    let mut ana = join(&address, "Ana", &[]);
    drop(first);
    let _second = chat(&["server", "--port", address.rsplit(':').next().unwrap()]);
    ana.expect("reconnecting");
    ana.expect("The server no longer holds this player's place.");
    assert_eq!(ana.finish().code(), Some(1));
}
