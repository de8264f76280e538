//! A game that stands still while its process lives.

use super::*;

const FRAME: Duration = Duration::from_millis(25);
const FRAMES_PER_SECOND: u32 = 40;

#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(rate = 40)]
struct Fire(u32, Vec<u8>);

fn shooter(app: &mut App) {
    // Half a minute of commands is far more than these let through at once.
    let limits = Limits::default()
        .with_calls_per_second(50)
        .with_bandwidth(Bandwidth::bytes_per_second(20_000));
    base(app.add_plugins(NetSyncPlugin::default().with_limits(limits)));
    app.add_server_command(|fire: FromClient<Fire>, mut journal: ResMut<Journal>| {
        journal.note(fire.0)
    })
    .add_observer(|strike: On<Strike>| panic!("a strike for {}", strike.offence));
}

#[test]
fn a_server_may_take_half_a_minute_over_a_frame_and_loses_no_command() {
    let (mut net, a, _relay) = relayed(shooter);
    net.set_frame_time(FRAME);
    let mut fired = 0;
    for (is_frozen, seconds) in [(true, 30), (false, 15)] {
        net.set_frozen(net.host_player(), is_frozen);
        play(&mut net, seconds * FRAMES_PER_SECOND, |net| {
            net.client(a).commands().send_command(Fire(fired, vec![0; 150]));
            fired += 1;
        });
    }
    let expected: Vec<_> = (0..fired).map(|shot| shot.to_string()).collect();
    step_until(&mut net, |net| net.server().resource::<Journal>().0.last() == expected.last());
    assert_nothing_logged();
    assert_eq!(take_journal(net.server()), expected);
    assert_plays_on(&mut net, a);
}

#[test]
fn a_client_may_take_half_a_minute_over_a_frame() {
    let (mut net, a, _relay) = relayed(base);
    let unit = net.spawn(health(0));
    net.set_frame_time(FRAME);
    net.set_frozen(a, true);
    play(&mut net, 30 * FRAMES_PER_SECOND, |net| net.edit::<Health>(unit).hp += 1);
    net.set_frozen(a, false);
    assert_plays_on(&mut net, a);
    net.assert_in_sync();
}

#[test]
fn either_side_may_stall_in_the_middle_of_a_join() {
    for stalls_server in [false, true] {
        let (mut net, address) = listen("127.0.0.1:0");
        net.set_frame_time(FRAME);
        let a = net.add_app(base);
        net.client(a).commands().connect(address);
        net.step();
        let stalled = if stalls_server { net.host_player() } else { a };
        net.set_frozen(stalled, true);
        play(&mut net, 12 * FRAMES_PER_SECOND, |_| {});
        net.set_frozen(stalled, false);
        assert_plays_on(&mut net, a);
    }
}

#[test]
fn a_hung_client_is_dropped_after_a_minute_and_a_dead_one_after_the_timeout() {
    for (loss, seconds) in [(0.0, 60), (1.0, 10)] {
        let (mut net, a, relay) = relayed(base);
        net.set_frame_time(FRAME);
        net.set_frozen(a, true);
        relay.set_conditions(Conditions { loss, ..Conditions::default() });
        let mut frames = 0;
        step_until(&mut net, |net| {
            frames += 1;
            count::<ClientId>(net.server()) == 0
        });
        assert!((seconds - 1..=seconds + 2).contains(&(frames / FRAMES_PER_SECOND)), "{frames}");
        assert_eq!(net.server().resource::<Endings>().clients, [DisconnectReason::TimedOut]);
    }
}

/// With a renderer, Bevy's clock shows a long frame only one frame later.
#[test]
fn a_long_frame_is_excused_before_the_games_clock_shows_it() {
    let mut server = TestNet::new(shooter);
    let address = restart(&mut server, "127.0.0.1:0");
    let mut net = TestNet::new(shooter);
    net.set_frame_time(FRAME);
    let a = net.add_app(shooter);
    net.client(a).commands().connect(address);
    step_until(&mut net, |net| {
        server.step();
        net.state(a) == ConnectionState::Online
    });
    for shot in 0..3 * FRAMES_PER_SECOND {
        net.client(a).commands().send_command(Fire(shot, Vec::new()));
        net.step();
        sleep(FRAME);
    }
    step_until(&mut net, |_| {
        server.step();
        assert_nothing_logged();
        server.server().resource::<Journal>().0.len() == 3 * FRAMES_PER_SECOND as usize
    });
}

#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(reply = u32)]
struct Ask;

#[test]
fn a_request_waits_for_a_servers_long_frame() {
    let (mut net, a, _relay) = relayed(game(|app| {
        app.add_server_command(|ask: FromClient<Ask>| ask.reply(7)).add_observer(
            |replied: On<Replied<Ask>>, mut journal: ResMut<Journal>| {
                journal.note(format!("{:?}", replied.result));
            },
        )
    }));
    net.set_frame_time(FRAME);
    net.set_frozen(net.host_player(), true);
    net.client(a).commands().send_command(Ask);
    play(&mut net, 15 * FRAMES_PER_SECOND, |_| {});
    net.set_frozen(net.host_player(), false);
    step_until(&mut net, |net| !net.client(a).resource::<Journal>().0.is_empty());
    assert_eq!(net.journal(a), ["Ok(7)"]);
}
