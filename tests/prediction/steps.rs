//! The schedules of a step, and the steps of a client that predicts nothing.

use super::*;

#[derive(Resource, Default)]
struct Numbers(Vec<u64>);

fn stepping(app: &mut App) {
    boxing(app);
    app.simulate_on_every_client().init_resource::<Numbers>();
    app.add_systems(PostSimulate, |step: Res<Step>, mut numbers: ResMut<Numbers>| {
        numbers.0.extend((!step.is_replay()).then_some(step.number()));
    });
}

fn steps_in(net: &mut TestNet, player: TestClient, time: Duration) -> Vec<u64> {
    net.client(player).resource_mut::<Numbers>().0.clear();
    net.run_for(time);
    net.client(player).resource::<Numbers>().0.clone()
}

#[test]
fn a_step_runs_its_three_schedules_in_order() {
    let (mut net, []) = serve(|app: &mut App| {
        base(app);
        let note = |name| move |mut journal: ResMut<Journal>| journal.note(name);
        app.add_systems(PostSimulate, note("post"))
            .add_systems(PreSimulate, note("pre"))
            .add_systems(Simulate, note("rules"));
    });
    net.run_for(millis(100));
    assert_eq!(take_journal(net.server())[..4], ["pre", "rules", "post", "pre"]);
}

#[test]
fn a_spectator_steps_without_a_gap_into_prediction_and_out_of_it() {
    let (mut net, [player]) = serve(stepping);
    net.set_frame_time(FRAME_60);
    net.set_link(player, clean());
    net.run_for(secs(8));
    let sent = net.bytes_sent(player);
    let mut numbers = steps_in(&mut net, player, secs(1));
    assert_eq!(net.bytes_sent(player), sent);
    let avatar = net.spawn_for(player, boxer());
    numbers.extend(steps_in(&mut net, player, secs(1)));
    net.server().despawn(avatar);
    numbers.extend(steps_in(&mut net, player, secs(1)));
    assert!((175..=185).contains(&numbers.len()), "{}", numbers.len());
    assert!(numbers.windows(2).all(|pair| pair[0] + 1 == pair[1]), "{numbers:?}");
}

#[test]
fn a_spectator_follows_a_pause_and_skips_a_stall() {
    let (mut net, [player]) = serve(stepping);
    net.set_frame_time(FRAME_60);
    net.server().resource_mut::<Time<Virtual>>().pause();
    net.run_for(secs(1));
    assert_eq!(steps_in(&mut net, player, secs(1)), [0; 0]);

    net.server().resource_mut::<Time<Virtual>>().unpause();
    net.set_frozen(player, true);
    net.run_for(secs(4));
    net.set_frozen(player, false);
    let numbers = steps_in(&mut net, player, millis(500));
    assert!(numbers.len() < 70, "{}", numbers.len());
    assert!(numbers.last().unwrap().abs_diff(net.server().resource::<Step>().number()) < 10);
}

#[test]
fn what_an_owner_moves_in_steps_is_shown_at_a_steady_speed() {
    let glide = |time: Res<Time>, mut mine: Query<&mut Transform, With<LocallyOwned>>| {
        for mut transform in &mut mine {
            transform.translation.x += 6.0 * time.delta_secs();
        }
    };
    let (mut net, players @ [_, owner, _]) = three_players(move |app| {
        drawn_game(app);
        app.simulate_on_every_client().add_systems(Simulate, glide);
    });
    net.set_frame_time(secs(1) / 144);
    let mover = net.spawn_for(owner, fine(SyncTransform::from_owner()));
    net.run_for(secs(4));
    // These speeds are measured as if a frame took 1/60 s.
    assert_speeds(&drawn_velocities(&mut net, players, mover, 200), 2.25..=2.75);
}
