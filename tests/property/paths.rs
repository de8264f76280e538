//! Entities on known paths, at random rates and on random links, with random parents and platforms.
//!
//! Each runner goes along x at a steady speed, so the x at which it is drawn tells which moment is
//! shown. In every frame it must be near the place that it had at that moment, and not behind where
//! it was drawn before.

use bevy_time::prelude::*;
use fastrand::Rng;

use crate::{drawing::reparent_in_place, support::*};

/// How far from its path a runner may be drawn. Straight lines between samples that are 0.5 s apart
/// cut 5 cm off these curves, and extrapolation past a lost sample strays further.
const TOLERANCE: f32 = 0.15;
/// How far a runner may be drawn behind its last place, which rounding alone can cause.
const ROUNDING: f32 = 0.01;

const INTERVALS: [u64; 6] = [33, 50, 100, 100, 200, 500];
/// The time between two steps of the net, which is also the shortest frame.
const STEP: Duration = Duration::from_nanos(1_000_000_000 / 240);

/// Where an entity is in the world at any time. Only the machine that moves it has this.
#[derive(Component, Clone, Copy, Debug)]
struct Path {
    start: Vec3,
    velocity: Vec3,
    /// The height of a wave, which takes 2π seconds.
    wave: f32,
    /// How fast it turns about y, in radians a second.
    spin: f32,
}

impl Path {
    fn at(&self, seconds: f32) -> Transform {
        let wave = Vec3::Y * self.wave * seconds.sin();
        Transform::from_translation(self.start + self.velocity * seconds + wave)
            .with_rotation(Quat::from_rotation_y(self.spin * seconds))
    }
}

/// Parents have none of their own, and one without a path stands still.
fn follow_paths(
    time: Res<Time>,
    mut movers: Query<(&Path, Option<&ChildOf>, &mut Transform)>,
    paths: Query<&Path>,
    standing: Query<&Transform, Without<Path>>,
) {
    let now = time.elapsed_secs();
    for (path, child_of, mut transform) in &mut movers {
        let parent = child_of.map(ChildOf::parent).map_or(Transform::IDENTITY, |parent| {
            paths.get(parent).map_or_else(|_| *standing.get(parent).unwrap(), |path| path.at(now))
        });
        *transform = GlobalTransform::from(path.at(now)).reparented_to(&parent.into());
    }
}

struct Runner {
    entity: Entity,
    path: Path,
    /// An owner sees moving parents in the past, so its path in the world is known only under others.
    is_owned: bool,
    /// Where each player drew it last.
    last_x: Vec<f32>,
}

struct Scene {
    rng: Rng,
    net: TestNet,
    players: Vec<TestClient>,
    moving_bases: Vec<Entity>,
    standing_bases: Vec<Entity>,
    runners: Vec<Runner>,
}

fn between(rng: &mut Rng, low: f32, high: f32) -> f32 {
    low + (high - low) * rng.f32()
}

fn sync(rng: &mut Rng, sync: SyncTransform) -> SyncTransform {
    let interval = millis(rng.choice(INTERVALS).unwrap());
    sync.with_interval(interval).with_precision(0.001).with_rotation_precision(0.0001)
}

impl Scene {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let step_rate =
            rng.bool().then(|| rng.choice([10.0, 20.0, 30.0, 50.0, 64.0, 128.0]).unwrap());
        let game = move |app: &mut App| {
            base(app);
            app.add_plugins(TransformPlugin);
            match step_rate {
                Some(rate) => app
                    .insert_resource(Time::<Fixed>::from_hz(rate))
                    .add_systems(FixedUpdate, follow_paths),
                None => app.add_systems(Update, follow_paths),
            };
        };
        let is_host = rng.bool();
        let mut net = if is_host { TestNet::host(game) } else { TestNet::new(game) };
        net.set_frame_time(STEP);
        let mut players = vec![net.add_client(), net.add_client(), net.host_player()];
        for &player in &players {
            net.set_frame_time_of(player, secs(1) / rng.choice([20, 30, 45, 60, 60, 144]).unwrap());
        }
        for &player in &players[..2] {
            let link = Link::ideal()
                .with_delay(millis(rng.u64(..150)))
                .with_jitter(millis(rng.u64(..20)))
                .with_loss(rng.choice([0.0, 0.0, 0.01, 0.03]).unwrap())
                .with_seed(rng.u64(..));
            net.set_link(player, link);
        }
        if !is_host {
            players.pop();
        }
        while players.iter().any(|&player| net.state(player) != ConnectionState::Online) {
            net.step();
        }
        let (moving_bases, standing_bases, runners) = Default::default();
        let mut scene = Self { rng, net, players, moving_bases, standing_bases, runners };
        scene.add_bases();
        scene.add_runners();
        scene
    }

    fn add_bases(&mut self) {
        let Self { rng, net, .. } = self;
        for _ in 0..2 {
            let velocity = vec3(between(rng, 1.0, 4.0), 0.0, between(rng, -1.0, 1.0));
            let path = Path {
                start: Vec3::Z * 3.0,
                velocity,
                wave: rng.f32() / 2.0,
                spin: between(rng, -0.05, 0.05),
            };
            let base = (path, sync(rng, SyncTransform::default()), Rideable::new(1000.0));
            self.moving_bases.push(net.spawn(base));
        }
        let place = Transform::from_xyz(20.0, -3.0, 5.0).with_rotation(Quat::from_rotation_z(0.7));
        self.standing_bases = vec![
            net.spawn((sync(rng, SyncTransform::default()), place)),
            net.server().spawn(place.with_scale(Vec3::splat(2.0))).id(),
        ];
    }

    fn add_runners(&mut self) {
        let Self { rng, net, players, .. } = self;
        for is_owned in [false, false, true] {
            let velocity = Vec3::X * between(rng, 2.0, 6.0);
            let path = Path { start: Vec3::ZERO, velocity, wave: rng.f32() / 2.0, spin: 0.0 };
            let entity = if is_owned {
                let entity = net.spawn_for(players[0], sync(rng, SyncTransform::from_owner()));
                while net.replica(players[0], entity).is_none() {
                    net.step();
                }
                net.on_replica(players[0], entity, |replica| _ = replica.insert(path));
                entity
            } else {
                net.spawn((path, sync(rng, SyncTransform::default())))
            };
            self.runners.push(Runner {
                entity,
                path,
                is_owned,
                last_x: vec![f32::MIN; players.len()],
            });
        }
    }

    /// Gives an entity a new parent, platform or interval.
    fn edit(&mut self) {
        let Self { rng, net, runners, moving_bases, standing_bases, .. } = self;
        let &Runner { entity, is_owned, .. } = rng.choice(&*runners).unwrap();
        let moving = rng.choice(&*moving_bases).copied().unwrap();
        let interval = SendInterval(millis(rng.choice(INTERVALS).unwrap()));
        let world = net.server();
        match rng.u8(if is_owned { 0..4 } else { 0..9 }) {
            0 => reparent_in_place(world, entity, None),
            1 | 2 => reparent_in_place(world, entity, rng.choice(&*standing_bases).copied()),
            3 => _ = world.entity_mut(entity).insert(interval),
            4 | 5 => reparent_in_place(world, entity, Some(moving)),
            6 => _ = world.entity_mut(entity).insert(StandsOn::new(moving).without_carry()),
            7 => _ = world.entity_mut(entity).remove::<StandsOn>(),
            _ => _ = world.entity_mut(moving).insert(interval),
        }
    }

    /// Returns how far from its path a runner is drawn at most.
    fn check(&mut self) -> f32 {
        let mut worst = 0.0_f32;
        for runner in &mut self.runners {
            for (&player, last_x) in self.players.iter().zip(&mut runner.last_x) {
                let drawn =
                    self.net.seen::<GlobalTransform>(player, runner.entity).unwrap().translation();
                let error =
                    drawn.distance(runner.path.at(drawn.x / runner.path.velocity.x).translation);
                let (entity, back) = (runner.entity, *last_x - drawn.x);
                assert!(
                    error <= TOLERANCE,
                    "{player:?} draws {entity} {error} off its path, at {drawn}"
                );
                assert!(
                    back <= ROUNDING,
                    "{player:?} draws {entity} going back by {back}, to {drawn}"
                );
                *last_x = drawn.x;
                worst = worst.max(error);
            }
        }
        worst
    }
}

fn run(seed: u64) -> f32 {
    let mut scene = Scene::new(seed);
    // The first samples hold the jump from the origin to the path.
    scene.net.run_for(secs(4));
    let mut worst = 0.0_f32;
    for _ in 0..8 * 240 {
        if scene.rng.u8(..80) == 0 {
            scene.edit();
        }
        scene.net.step();
        worst = worst.max(scene.check());
    }
    // No runner is left behind by more than the longest delay.
    let now = scene.net.server().resource::<Time<Virtual>>().elapsed_secs();
    for Runner { path, last_x, .. } in &scene.runners {
        assert!(last_x.iter().all(|x| now - x / path.velocity.x < 1.5), "{last_x:?} on {path:?}");
    }
    worst
}

/// In these, a runner that moves in fixed steps gets two parents within one interval.
#[test]
fn a_second_new_parent_is_no_teleport() {
    for seed in [150, 415, 711] {
        assert!(run(seed) <= TOLERANCE);
    }
}

/// In the first two, a platform gets a longer interval between two fixed steps. In the last, a runner
/// boards one that has a long interval.
#[test]
fn a_rider_does_not_outrun_the_samples_of_its_platform() {
    for seed in [1473, 7948, 4083] {
        assert!(run(seed) <= TOLERANCE);
    }
}

/// In these, the first sample under a new parent is late, or the news of that parent is.
#[test]
fn a_new_parent_that_is_late_takes_no_runner_back_or_off_its_path() {
    for seed in [8535, 9491, 9758, 10033] {
        assert!(run(seed) <= TOLERANCE);
    }
}

#[test]
fn what_is_drawn_lies_on_the_true_path_and_never_goes_back() {
    let (mut worst, mut failed) = (0.0_f32, Vec::new());
    for seed in super::seeds() {
        match std::panic::catch_unwind(|| run(seed)) {
            Ok(error) => worst = worst.max(error),
            Err(_) => {
                eprintln!("seed {seed} failed");
                failed.push(seed);
            }
        }
    }
    println!("the furthest that a runner was drawn from its path: {worst:.3}");
    assert_eq!(failed, [0; 0], "these seeds failed");
}
