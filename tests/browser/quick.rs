//! The test that every change has to pass.

use crate::support::*;

#[test]
#[ignore = "it needs Chromium"]
fn a_browser_on_each_transport_and_a_udp_player_share_a_game() {
    let server = Native::serve(|config| config);
    server.with(|world| {
        world.spawn((Networked, Blob(vec![7; 200_000])));
        // No browser could read this, so it must not be sent.
        world.spawn((Networked, Count(usize::MAX)));
    });
    let address = server.udp();
    let native = Native::start(move |mut commands| commands.connect(address));
    let browser = Chromium::start(&[]);
    let tabs = [browser.open_game(), browser.open_game()];
    assert_eq!(tabs[0].join(&server.urls()[0]), "WebSocket");
    assert_eq!(tabs[1].join(&server.url_of_both()), "WebTransport");

    // The long ones are about the size of a datagram, and far beyond.
    let lines = ["a".repeat(1190), "b".repeat(8000), "こんにちは".into()];
    tabs[0].run(&format!("game.command('say', '{}')", lines[0]));
    tabs[1].run(&format!("game.command('say', '{}')", lines[1]));
    native.with(|world| world.commands().send_command(Say("こんにちは".into())));
    for tab in &tabs {
        assert_eq!(tab.ask("blobs"), "200000");
        eventually("a page has all lines", || (tab.ask("said") == lines.join(",")).then_some(()));
    }
    eventually("the native player has all lines", || (native.with(said) == lines).then_some(()));

    tabs[1].run("game.command('disconnect', '')");
    eventually("a page has left", || (server.with(count_players) == 2).then_some(()));
    tabs[1].run("game.command('solo', '')");
    tabs[1].wait_for("game.ask('state') === 'Online'");
    tabs[1].run("game.command('say', 'alone')");
    tabs[1].wait_for("game.ask('said') === 'alone'");

    drop(server);
    tabs[0].wait_for("game.ask('ended') === 'The server shut down.'");
}

fn count_players(world: &mut World) -> usize {
    world.query::<&ClientId>().iter(world).count()
}
