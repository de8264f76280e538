//! Real processes, over loopback UDP.

use std::{fs, process::Command};

use example_support::process::Process;

const PROGRAM: &str = env!("CARGO_BIN_EXE_match_replay");
const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/sample.rcg");

fn start(arguments: &[&str]) -> Process {
    Process::start(PROGRAM, arguments)
}

/// A file with these contents.
fn file(name: &str, contents: &str) -> String {
    let path = format!("{}/{name}", env!("CARGO_TARGET_TMPDIR"));
    fs::write(&path, contents).unwrap();
    path
}

/// The exit code, and what it printed on each stream.
fn check(path: &str) -> (Option<i32>, String, String) {
    let output = Command::new(PROGRAM).args(["check", path]).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code(), text(output.stdout), text(output.stderr))
}

#[test]
fn check_prints_the_length_and_the_result_and_warns_of_a_cut() {
    assert_eq!(check(SAMPLE), (Some(0), "60 frames, Otters 1 - 0 Herons\n".into(), String::new()));
    let path = file("cut.rcg", &fs::read_to_string(SAMPLE).unwrap()[..4000]);
    let warning = format!("warning: {path}: line 6 is cut off, and is left out\n");
    assert_eq!(check(&path), (Some(0), "1 frame, Otters 0 - 0 Herons\n".into(), warning));
}

#[test]
fn what_cannot_be_played_is_named_with_its_cause() {
    let broken = file("broken.rcg", "ULG5\n\n(show x)\n");
    let message = format!("{broken}: line 3: expected a cycle, found \"x\"");
    assert_eq!(check(&broken), (Some(1), String::new(), format!("{message}\n")));
    let failures: [(&[&str], _); 3] = [
        (&["server", "--port", "0", "--log", &broken], message.as_str()),
        (&["--port", "0", "--log", "missing.rcg"], "missing.rcg: can't be read"),
        (&["join", "127.0.0.1:0", "--log", SAMPLE], "--log goes with `host` or `server`"),
    ];
    for (arguments, cause) in failures {
        let mut process = start(arguments);
        assert_eq!(process.finish().code(), Some(1));
        process.expect(cause);
    }
}

#[test]
fn one_spectator_steers_the_replay_for_all() {
    let mut server = start(&["server", "--port", "0", "--log", SAMPLE]);
    server.expect("Loaded 60 frames");
    let address = server.address();
    let mut first = start(&["join", &address]);
    first.type_in("pause\nseek 20\nspeed 4\nspeed fast\n");
    for line in ["paused at frame 20", "speed 4", "\"speed fast\" is not a command"] {
        first.expect(line);
    }
    let mut late = start(&["join", &address]);
    assert_eq!(late.expect("Otters"), "Otters 0 - 0 Herons");
    assert_eq!(late.expect("frame"), "paused at frame 20");
    late.type_in("play\n");
    for spectator in [&mut first, &mut late] {
        spectator.expect("Otters 1 - 0 Herons");
        spectator.expect("paused at frame 59");
    }
}

#[test]
fn without_a_log_a_host_and_its_guest_practise() {
    let mut host = start(&["--port", "0"]);
    host.expect("left 1 to");
    let mut guest = start(&["join", &host.address()]);
    guest.type_in("ball 10 -5\nrun 3 4\ntackle\n");
    for player in [&mut host, &mut guest] {
        for line in ["ball to [10.0, -5.0]", "right 1 to [3.0, 4.0]", "right 1: Tackle"] {
            player.expect(line);
        }
    }
}
