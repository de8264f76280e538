//! What the player sees between samples.

use std::f32::consts::PI;

use crate::support::*;

#[derive(Component, NetSync, Clone, Copy, Debug, Default, PartialEq)]
#[sync(interval = 0.1)]
pub struct Walker(#[sync(interpolate, precision = 0.01)] pub f32);

#[derive(Component, NetSync, Clone, Copy, Debug, Default, PartialEq)]
#[sync(interval = 0.1)]
pub struct Avatar(#[sync(interpolate, from_owner, precision = 0.01)] pub f32);

pub fn walkers(app: &mut App) {
    base(app);
    app.sync_component::<Walker>().sync_component::<Avatar>();
}

/// A walker's step in a frame, at 3 m/s.
pub const STEP: f32 = 0.05;

pub fn rough() -> Link {
    Link::ideal().with_delay(millis(100)).with_jitter(millis(20)).with_loss(0.05)
}

fn one_walker(link: Link) -> (TestNet, TestClient, Entity) {
    let mut net = TestNet::new(walkers);
    net.set_frame_time(FRAME_60);
    let (a, walker) = (net.add_client(), net.spawn(Walker(0.0)));
    net.set_link(a, link);
    net.run_for(secs(2));
    (net, a, walker)
}

/// Walks for some frames, and returns what the client shows in each.
fn walk(
    net: &mut TestNet,
    client: TestClient,
    walker: Entity,
    step: f32,
    frames: usize,
) -> Vec<f32> {
    let frame = |_| {
        net.edit::<Walker>(walker).0 += step;
        net.step();
        net.seen::<Walker>(client, walker).unwrap().0
    };
    (0..frames).map(frame).collect()
}

fn steps(shown: &[f32]) -> Vec<f32> {
    shown.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

/// The share of the frame steps that are within 25% of the true one. None may go backwards.
#[track_caller]
fn evenness(shown: &[f32]) -> f64 {
    let steps = steps(shown);
    assert!(steps.iter().all(|&step| step >= 0.0), "a step goes backwards: {steps:?}");
    steps.iter().filter(|&&step| (step / STEP - 1.0).abs() <= 0.25).count() as f64
        / steps.len() as f64
}

/// How far the shown walker trails the real one.
fn delay(net: &mut TestNet, client: TestClient, walker: Entity) -> Duration {
    let shown = net.seen::<Walker>(client, walker).unwrap().0;
    FRAME_60.mul_f32((net.edit::<Walker>(walker).0 - shown) / STEP)
}

#[test]
fn a_steady_walker_is_smooth_on_a_rough_link() {
    let evenness = (0..10).map(|seed| {
        let (mut net, a, walker) = one_walker(rough().with_seed(seed));
        let evenness = evenness(&walk(&mut net, a, walker, STEP, 3660)[60..]);
        println!(
            "seed {seed}: {:.2}% of steps are even, {:?} behind",
            evenness * 100.0,
            delay(&mut net, a, walker)
        );
        evenness
    });
    assert!(evenness.fold(1.0, f64::min) >= 0.99);
}

#[test]
fn the_delay_follows_the_interval_and_the_jitter() {
    let measured = |interval, jitter| {
        let (mut net, a, walker) = one_walker(Link::ideal().with_jitter(millis(jitter)));
        net.server().entity_mut(walker).insert(SendInterval(millis(interval)));
        assert!(evenness(&walk(&mut net, a, walker, STEP, 900)[600..]) > 0.95);
        delay(&mut net, a, walker).as_millis()
    };
    let delays = [measured(0, 0), measured(100, 0), measured(100, 150), measured(500, 0)];
    assert!(matches!(delays, [20..=80, 100..=170, 200..=330, 500..=680]), "{delays:?}");
}

#[test]
fn it_settles_exactly_without_overshooting() {
    let (mut net, a, walker) =
        one_walker(Link::ideal().with_delay(millis(100)).with_jitter(millis(20)));
    assert_eq!(net.seen(a, walker), Some(&Walker(0.0)));
    let mut shown = walk(&mut net, a, walker, STEP, 200);
    net.edit::<Walker>(walker).0 = 10.0;
    shown.extend(walk(&mut net, a, walker, 0.0, 60));
    assert!(shown.iter().all(|&x| x <= 10.0) && shown.ends_with(&[10.0]), "{shown:?}");

    let (replica, before) = (net.replica(a, walker).unwrap(), net.bytes_received(a));
    let changed = |net: &mut TestNet| {
        net.client(a).entity(replica).get_ref::<Walker>().unwrap().last_changed()
    };
    let at_rest = changed(&mut net);
    net.run_for(secs(1));
    assert_eq!((changed(&mut net), net.bytes_received(a)), (at_rest, before));
}

#[test]
fn the_first_move_after_standing_starts_at_walking_speed() {
    for (phase, lose_first) in (0..6).flat_map(|phase| [(phase, false), (phase, true)]) {
        let (mut net, a, walker) = one_walker(Link::ideal());
        walk(&mut net, a, walker, STEP, 60);
        net.run_for(secs(30) + phase * FRAME_60);
        net.set_link(a, if lose_first { dead_link() } else { Link::ideal() });
        let mut shown = walk(&mut net, a, walker, STEP, 6);
        net.set_link(a, Link::ideal());
        shown.extend(walk(&mut net, a, walker, STEP, 60));
        let moving: Vec<_> = steps(&shown).into_iter().skip_while(|&step| step == 0.0).collect();
        let limit = if lose_first { 3.0 } else { 1.25 };
        assert!(moving.len() > 45 && moving.iter().all(|&step| step < limit * STEP), "{moving:?}");
        assert!(moving[2..].iter().all(|&step| step > 0.7 * STEP), "{moving:?}");
    }
}

#[test]
fn extrapolation_is_short_and_the_end_is_still_exact() {
    let (mut net, a, walker) = one_walker(Link::ideal());
    walk(&mut net, a, walker, STEP, 120);
    net.set_link(a, dead_link());
    let furthest = *walk(&mut net, a, walker, 0.0, 120).last().unwrap();
    assert!(furthest > 6.1 && furthest <= 6.0 + 15.0 * STEP, "{furthest}");
    net.set_link(a, Link::ideal());
    net.settle();
    assert_eq!(net.seen(a, walker), Some(&Walker(6.0)));
}

#[test]
fn a_teleport_shows_no_point_in_between_though_its_packet_is_lost() {
    let (mut net, a, _) = one_walker(Link::ideal());
    let walker = net.spawn(Walker(500.0));
    net.settle();
    let mut shown = walk(&mut net, a, walker, STEP, 20);
    net.server().commands().entity(walker).teleport(Walker(0.0));
    net.set_link(a, dead_link());
    net.run_for(millis(50));
    net.set_link(a, Link::ideal());
    shown.extend(walk(&mut net, a, walker, STEP, 60));
    assert!(
        shown.iter().all(|x| (500.0..502.0).contains(x) || (0.0..3.1).contains(x)),
        "{shown:?}"
    );
    assert!(shown[79] > 2.0 && shown[79] < 3.0);
}

#[test]
fn after_a_stall_shown_time_goes_on_and_the_delay_returns() {
    for interval in [millis(100), Duration::ZERO] {
        let plugin = NetSyncPlugin::default().with_send_interval(interval.min(secs(1) / 30));
        let (mut net, [a]) = serve(move |app: &mut App| walkers(app.add_plugins(plugin.clone())));
        net.set_frame_time(FRAME_60);
        net.set_link(a, Link::ideal().with_delay(millis(50)));
        let walker = net.spawn((Walker(0.0), SendInterval(interval)));
        net.settle();
        walk(&mut net, a, walker, STEP, 600);
        let usual = delay(&mut net, a, walker);
        let (mut shown, mut times) = (Vec::new(), Vec::new());
        for frame in 0..300 {
            net.set_frozen(a, frame < 60);
            shown.extend(walk(&mut net, a, walker, STEP, 1));
            times.push(net.client(a).resource::<NetClock>().shown());
        }
        assert!(times.is_sorted() && evenness(&shown) > 0.7);
        assert!(delay(&mut net, a, walker).abs_diff(usual) < millis(25));
    }
}

#[test]
fn angles_and_rotations_go_the_short_way_and_users_types_their_own() {
    #[derive(Serialize, Deserialize, Clone, Copy, PartialEq)]
    struct Squared(f32);

    impl Interpolate for Squared {
        fn interpolate(&self, to: &Self, t: f32) -> Self {
            Self(self.0.sqrt().interpolate(&to.0.sqrt(), t).powi(2))
        }
    }

    #[derive(Component, NetSync, Clone, Copy)]
    #[sync(interval = 0.2)]
    struct Spinner {
        #[sync(interpolate, angle)]
        yaw: f32,
        #[sync(interpolate)]
        rotation: Quat,
        #[sync(interpolate)]
        place: Vec2,
        #[sync(interpolate)]
        area: Squared,
    }

    let spinner = |t: f32| {
        let yaw = 3.0 + t * (2.0 * PI - 6.0);
        Spinner {
            yaw,
            rotation: Quat::from_rotation_y(if t > 0.5 { -3.0 } else { yaw }),
            place: Vec2::splat(t),
            area: Squared(t * t),
        }
    };
    let (mut net, [a]) = serve(game(|app| app.sync_component::<Spinner>()));
    net.set_frame_time(FRAME_60);
    let entity = net.spawn(spinner(0.0));
    net.settle();
    *net.edit(entity) = spinner(1.0);
    let mut between = 0;
    for _ in 0..60 {
        net.step();
        let Spinner { yaw, rotation, place, area } = *net.seen(a, entity).unwrap();
        let expected = Quat::from_rotation_y(spinner(place.x).yaw);
        assert!(
            rotation.dot(expected).abs() > 0.99999
                && Quat::from_rotation_y(yaw).dot(expected).abs() > 0.99999
        );
        assert!(yaw.abs() <= PI && (area.0 - place.x * place.x).abs() < 1e-4);
        between += usize::from(place.x > 0.0 && place.x < 1.0);
    }
    assert!(between >= 8);
}

#[test]
fn an_owners_moves_reach_a_watcher_smoothly_behind_one_buffer() {
    let (mut net, [owner, watcher]) = serve(walkers);
    net.set_frame_time(FRAME_60);
    net.set_link(owner, Link::ideal().with_delay(millis(50)).with_jitter(millis(30)));
    net.set_link(watcher, Link::ideal().with_delay(millis(50)));
    let avatar = net.spawn_for(owner, Avatar(0.0));
    net.run_for(secs(10));
    let mut shown = Vec::new();
    for frame in 1..=600 {
        net.edit_on::<Avatar>(owner, avatar).0 = frame as f32 * STEP;
        net.step();
        assert_eq!(net.seen(owner, avatar), Some(&Avatar(frame as f32 * STEP)));
        shown.push(net.seen::<Avatar>(watcher, avatar).unwrap().0);
    }
    assert!(evenness(&shown[60..]) > 0.99);
    // Two trips with jitter, a tick at the server, and a buffer of an interval and a quarter.
    let behind = FRAME_60.mul_f32(600.0 - shown[599] / STEP);
    assert!(behind < millis(130 + 33 + 135 + 35), "{behind:?}");
    net.settle();
    net.assert_in_sync();
}

#[test]
fn a_host_simulates_with_accepted_values_and_smooths_only_for_the_eye() {
    #[derive(Resource, Default)]
    struct Seen {
        simulated: Vec<f32>,
        drawn: Vec<f32>,
    }

    let (mut net, [_, guest]) = host_and_guest(|app: &mut App| {
        walkers(app);
        let draw = |avatar: Single<&Avatar>, mut seen: ResMut<Seen>| seen.drawn.push(avatar.0);
        app.init_resource::<Seen>()
            .add_systems(Update, |avatar: Single<&Avatar>, mut seen: ResMut<Seen>| {
                seen.simulated.push(avatar.0)
            })
            .add_systems(PostUpdate, draw.after(NetSyncSystems::Interpolate));
    });
    net.set_frame_time(FRAME_60);
    let avatar = net.spawn_for(guest, Avatar(0.0));
    net.run_for(secs(2));
    net.server().insert_resource(Seen::default());
    for frame in 1..=300 {
        net.edit_on::<Avatar>(guest, avatar).0 = frame as f32 * STEP;
        net.step();
    }
    let Seen { mut simulated, drawn } = std::mem::take(&mut *net.server().resource_mut());
    assert!(evenness(&drawn[60..]) > 0.99);
    simulated.dedup();
    assert!(
        steps(&simulated[1..]).iter().all(|step| (step - 6.0 * STEP).abs() < 0.011),
        "{simulated:?}"
    );
    net.settle();
    assert_eq!(
        net.seen(guest, avatar),
        Some(&Avatar(15.0)),
        "smoothing is not taken for an overrule"
    );
}

#[test]
fn writes_that_share_a_timestamp_show_no_nan() {
    #[derive(ServerCommand, Serialize, Deserialize)]
    struct Nudge;

    let (mut net, [owner, watcher]) =
        serve(|app: &mut App| walkers(app.add_server_command(|_: FromClient<Nudge>| {})));
    let avatar = net.spawn_for(owner, Avatar(0.0));
    net.settle();
    for step in 0..60 {
        // Each command sends the write before it, so that many are made in one frame.
        for part in 0..40 {
            net.edit_on::<Avatar>(owner, avatar).0 = step as f32 + part as f32 / 40.0;
            net.client(owner).commands().send_command(Nudge);
            net.client(owner).flush();
        }
        net.step();
        assert!(net.seen::<Avatar>(watcher, avatar).unwrap().0.is_finite());
    }
    net.settle();
    net.assert_in_sync();
}

#[test]
#[should_panic = "`Fixed` has a `from_owner` or `interpolate` field"]
fn an_immutable_component_cannot_be_interpolated() {
    #[derive(Component, NetSync)]
    #[component(immutable)]
    struct Fixed(#[sync(interpolate)] f32);

    App::new().sync_component::<Fixed>();
}

#[test]
fn extreme_values_interpolate_to_something_finite() {
    let huge = |part| Rot2 { cos: part, sin: part };
    assert!(huge(1e30).interpolate(&huge(2e30), 0.5).is_finite());
    assert!((Rot2::degrees(170.0).interpolate(&Rot2::degrees(-170.0), 0.5).cos + 1.0).abs() < 1e-4);
    assert!(Vec3::MAX.interpolate(&Vec3::MIN, 0.5).is_finite());
}
