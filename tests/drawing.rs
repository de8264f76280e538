//! What the tests of motion share: walkers, and where a player draws them.

use bevy_time::prelude::*;

use crate::support::*;

/// Has the machine that it is on move the entity at this velocity, in `Update`.
#[derive(Component)]
pub struct Walks(pub Vec3);

/// As [`Walks`], in `FixedUpdate`.
#[derive(Component)]
pub struct Steps(pub Vec3);

pub fn walks(speed: f32) -> Walks {
    Walks(Vec3::X * speed)
}

pub fn steps(speed: f32) -> Steps {
    Steps(Vec3::X * speed)
}

pub fn drawn_game(app: &mut App) {
    base(app);
    app.add_plugins(TransformPlugin)
        .add_systems(Update, |time: Res<Time>, mut all: Query<(&Walks, &mut Transform)>| {
            for (walks, mut transform) in &mut all {
                transform.translation += walks.0 * time.delta_secs();
            }
        })
        .add_systems(FixedUpdate, |time: Res<Time>, mut all: Query<(&Steps, &mut Transform)>| {
            for (steps, mut transform) in &mut all {
                transform.translation += steps.0 * time.delta_secs();
            }
        });
}

/// A host and two guests at 60 frames a second, with a round trip of 134 ms and settled clocks.
pub fn three_players(game: impl Fn(&mut App) + 'static) -> (TestNet, [TestClient; 3]) {
    let mut net = TestNet::host(game);
    net.set_frame_time(FRAME_60);
    let guests = [(); 2].map(|()| net.add_client());
    for guest in guests {
        net.set_link(guest, Link::ideal().with_delay(millis(67)));
    }
    net.run_for(secs(6));
    let host = net.host_player();
    (net, [host, guests[0], guests[1]])
}

/// Where the player last drew the server's entity.
#[track_caller]
pub fn drawn(net: &mut TestNet, player: TestClient, entity: Entity) -> Vec3 {
    net.seen::<GlobalTransform>(player, entity).unwrap().translation()
}

/// Runs some frames, and returns for each player how fast it draws the entity move in each.
pub fn drawn_velocities<const N: usize>(
    net: &mut TestNet,
    players: [TestClient; N],
    entity: Entity,
    frames: usize,
) -> [Vec<Vec3>; N] {
    let mut velocities = [(); N].map(|()| Vec::new());
    for _ in 0..frames {
        let before = players.map(|player| drawn(net, player, entity));
        net.step();
        for (at, &player) in players.iter().enumerate() {
            velocities[at].push((drawn(net, player, entity) - before[at]) * 60.0);
        }
    }
    velocities
}

/// Checks that in each frame the entity moves along x at one of these `speeds`, and along no other axis.
#[track_caller]
pub fn assert_speeds(velocities: &[Vec<Vec3>], speeds: std::ops::RangeInclusive<f32>) {
    for (player, velocities) in velocities.iter().enumerate() {
        let is_right =
            |velocity: &Vec3| speeds.contains(&velocity.x) && velocity.yz().length() < 0.5;
        assert!(velocities.iter().all(is_right), "player {player}: {velocities:.2?}");
    }
}

/// Gives the server's entity a new parent, or none, and keeps its place in the world.
pub fn reparent_in_place(world: &mut World, entity: Entity, parent: Option<Entity>) {
    let global = |entity| {
        let lineage =
            std::iter::successors(entity, |&entity| world.get(entity).map(ChildOf::parent));
        lineage.fold(GlobalTransform::IDENTITY, |inner, outer| {
            GlobalTransform::from(*world.get::<Transform>(outer).unwrap()) * inner
        })
    };
    let transform = global(Some(entity)).reparented_to(&global(parent));
    match parent {
        Some(parent) => world.entity_mut(entity).insert((ChildOf(parent), transform)),
        None => world.entity_mut(entity).remove::<ChildOf>().insert(transform),
    };
}

/// Rounding is too fine to show in a speed.
pub fn fine(sync: SyncTransform) -> SyncTransform {
    sync.with_precision(0.001)
}

/// Has a player's own machine move its replica.
pub fn insert_on(net: &mut TestNet, player: TestClient, entity: Entity, bundle: impl Bundle) {
    let replica = net.replica(player, entity).unwrap();
    net.client(player).entity_mut(replica).insert(bundle);
}
