//! Real processes, over loopback UDP.

use example_support::process::Process;

fn arena(arguments: &[&str]) -> Process {
    Process::start(env!("CARGO_BIN_EXE_arena"), arguments)
}

#[test]
fn a_guest_on_a_bad_link_plays_on_a_dedicated_server_and_on_a_host() {
    for mode in ["server", "host"] {
        let mut server = arena(&[mode, "--port", "0", "--bots", "1"]);
        let link = ["--latency", "150", "--loss", "2"];
        let address = server.address();
        let mut guest = arena(
            &[&["join", &address, "--name", "Ana\x1b", "--seconds", "6"][..], &link].concat(),
        );
        server.expect("Ana plays for");
        guest.expect("Ana plays for");
        assert!(guest.finish().success());
        guest.expect("corrections");
        assert!(!guest.printed("WARN") && !guest.printed("ERROR"), "{:#?}", guest.lines);
    }
}

#[test]
fn arguments_that_would_do_nothing_are_refused() {
    let cases: [(&[&str], _); 2] = [
        (&["join", "127.0.0.1", "--bots", "2"], "the bots play on the server"),
        (&["server", "--port", "0", "--latency", "100"], "only with `join`"),
    ];
    for (arguments, reason) in cases {
        let mut process = arena(arguments);
        assert_eq!(process.finish().code(), Some(2));
        process.expect(reason);
    }
}
