//! When changes are sent.

use bevy_time::{Time, Virtual};

use crate::support::*;

#[derive(Component, NetSync, Default)]
#[sync(interval = 0.05)]
struct Runner {
    #[sync(hook = note_position)]
    position: u32,
    #[sync(interval = 1)]
    score: u32,
}

fn note_position(change: FieldChange<u32>, mut journal: ResMut<Journal>) {
    journal.note(change.new);
}

#[derive(Component, NetSync)]
struct Bag(#[sync(interval = 2)] bool);

#[derive(Component, NetSync)]
struct Hand(#[sync(interval = 3)] bool);

fn runners(app: &mut App) {
    base(app);
    app.sync_component::<Runner>().sync_component::<Bag>().sync_component::<Hand>();
    app.add_hook(field!(Health, hp), note_position);
}

/// How many changes a client hears of in 10 s of jittery 60 fps frames that each write one.
fn sends(net: &mut TestNet, client: TestClient, mut write: impl FnMut(&mut TestNet)) -> usize {
    net.settle();
    net.journal(client);
    let mut rng = fastrand::Rng::with_seed(1);
    let mut left = secs(10);
    while !left.is_zero() {
        let frame = Duration::from_micros(rng.u64(10_000..23_333)).min(left);
        left -= frame;
        write(net);
        net.set_frame_time(frame);
        net.step();
    }
    net.set_frame_time(millis(16));
    net.journal(client).len()
}

#[track_caller]
fn assert_about(sends: usize, expected: usize) {
    assert!(sends.abs_diff(expected) <= 1, "{sends} sends, not {expected}");
}

#[test]
fn the_tick_keeps_its_rate_on_jittery_frames() {
    let (mut net, [a]) = serve(runners);
    let unit = net.spawn(health(0));
    assert_about(sends(&mut net, a, |net| net.edit::<Health>(unit).hp += 1), 300);
}

#[test]
fn the_app_wide_interval_is_the_tick() {
    let (mut net, [a]) = serve(|app: &mut App| {
        runners(app);
        app.add_plugins(NetSyncPlugin::default().with_send_interval(millis(250)));
    });
    let unit = net.spawn(health(0));
    assert_about(sends(&mut net, a, |net| net.edit::<Health>(unit).hp += 1), 40);
}

#[test]
fn a_types_interval_is_the_default_of_its_fields() {
    let (mut net, [a]) = serve(runners);
    let runner = net.spawn(Runner::default());
    assert_about(sends(&mut net, a, |net| net.edit::<Runner>(runner).position += 1), 200);
    net.settle();
    net.assert_in_sync();
}

#[test]
fn an_entitys_interval_overrides_its_fields_at_run_time() {
    let (mut net, [a]) = serve(runners);
    let runner = net.spawn(Runner::default());
    for (interval, expected) in [(Some(millis(500)), 20), (Some(Duration::ZERO), 300), (None, 200)]
    {
        match interval {
            Some(interval) => net.server().entity_mut(runner).insert(SendInterval(interval)),
            None => net.server().entity_mut(runner).remove::<SendInterval>(),
        };
        assert_about(sends(&mut net, a, |net| net.edit::<Runner>(runner).position += 1), expected);
    }
}

#[test]
fn a_fast_field_neither_hurries_nor_loses_a_slow_one() {
    let (mut net, [a]) = serve(runners);
    let runner = net.spawn(Runner::default());
    net.settle();
    let mut waits = Vec::new();
    for score in 1..=2 {
        net.edit::<Runner>(runner).score = score;
        waits.push((1..100).find(|_| {
            net.edit::<Runner>(runner).position += 1;
            net.step();
            net.seen::<Runner>(a, runner).unwrap().score == score
        }));
    }
    assert!(matches!(waits[..], [Some(..=30), Some(30)]), "{waits:?} ticks");
}

#[test]
fn flush_sync_keeps_slow_fields_of_different_entities_together() {
    let (mut net, [a]) = serve(runners);
    let (bag, hand) = (net.spawn(Bag(true)), net.spawn(Hand(false)));
    net.settle();
    net.edit::<Bag>(bag).0 = false;
    net.edit::<Hand>(hand).0 = true;
    net.server().commands().flush_sync();
    for _ in 0..100 {
        net.step();
        assert!(!net.seen::<Bag>(a, bag).unwrap().0 && net.seen::<Hand>(a, hand).unwrap().0);
    }
}

#[test]
fn gaining_or_losing_a_component_sends_the_slow_fields_too() {
    let (mut net, [a]) = serve(runners);
    let hand = net.spawn(Hand(false));
    net.settle();
    net.edit::<Hand>(hand).0 = true;
    net.step();
    assert!(!net.seen::<Hand>(a, hand).unwrap().0);
    net.server().entity_mut(hand).insert(Shield);
    net.step();
    assert!(net.seen::<Hand>(a, hand).unwrap().0);

    net.edit::<Hand>(hand).0 = false;
    net.server().entity_mut(hand).remove::<Shield>();
    net.step();
    assert!(!net.seen::<Hand>(a, hand).unwrap().0);
}

#[test]
fn pausing_or_scaling_game_time_leaves_the_pace_alone() {
    let (mut net, [a]) = serve(runners);
    let unit = net.spawn(health(0));
    let changes: [fn(&mut Time<Virtual>); 2] = [|time| time.set_relative_speed(4.0), Time::pause];
    for change in changes {
        change(&mut net.server().resource_mut());
        change(&mut net.client(a).resource_mut());
        net.run_for(secs(60));
        assert_about(sends(&mut net, a, |net| net.edit::<Health>(unit).hp += 1), 300);
    }
}
