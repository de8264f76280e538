//! The shared clock.

use crate::support::*;

fn clock(world: &World) -> NetClock {
    world.resource::<NetClock>().clone()
}

#[test]
fn a_client_finds_the_servers_time_and_never_runs_backwards() {
    let mut net = TestNet::new(base);
    net.run_for(secs(100));
    net.set_frame_time(FRAME_60);
    let a = net.add_client();
    net.set_link(a, Link::ideal().with_delay(millis(150)).with_jitter(millis(40)).with_loss(0.1));
    let mut times = Vec::new();
    for frame in 0..1200 {
        net.set_frozen(a, (600..660).contains(&frame));
        net.step();
        let (ours, theirs) = (clock(net.client(a)), clock(net.server()));
        times.push(ours.now());
        if frame > 180 && !(600..660).contains(&frame) {
            assert!(ours.now().abs_diff(theirs.now()) < millis(20), "{ours:?} against {theirs:?}");
            assert!(
                (millis(300)..millis(400)).contains(&ours.round_trip())
                    && ours.shown() < ours.now()
            );
        }
    }
    assert!(times.is_sorted());
}

#[test]
fn the_clock_counts_the_servers_time_and_ticks_and_stops_with_it() {
    let (mut net, [host, guest]) = host_and_guest(base);
    let before = clock(net.server());
    net.run_for(secs(2));
    net.spawn(());
    net.step();
    let after = clock(net.client(host));
    assert_eq!(
        ((after.now() - before.now()).as_millis(), after.tick() - before.tick()),
        (2033, 61)
    );
    assert_eq!((after.shown(), clock(net.client(guest)).tick()), (after.now(), after.tick()));
    net.server().commands().disconnect();
    net.settle();
    assert_eq!([host, guest].map(|player| clock(net.client(player)).now()), [Duration::ZERO; 2]);
}
