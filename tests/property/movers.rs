//! Entities that move, that owners write, and that change rooms.

use fastrand::Rng;

use super::sight::Hideable;
use crate::support::*;

#[derive(Component, NetSync, Default)]
#[require(Hideable)]
pub struct Drift {
    #[sync(interpolate, precision = 0.01, interval = 0.1)]
    place: Vec2,
    /// Only grows.
    #[sync(unreliable, hook = check_growth)]
    count: u32,
    #[sync(unreliable)]
    text: String,
    /// Only grows.
    #[sync(timed, hook = check_growth)]
    laps: u32,
    #[sync(timed, diff)]
    marks: Vec<u8>,
}

#[derive(Component, NetSync, Default)]
pub struct Steer {
    #[sync(from_owner, validate = limit)]
    gear: u8,
    #[sync(from_owner, unreliable, angle)]
    wheel: f32,
    #[sync(from_owner, timed)]
    horn: bool,
}

fn check_growth(change: FieldChange<u32>) {
    assert!(
        change.old.is_none_or(|old| old < change.new),
        "an unreliable or timed field went back"
    );
}

fn limit(write: OwnerWrite<u8>) -> Verdict<u8> {
    match write.new {
        0..6 => Verdict::Accept,
        6 => Verdict::Correct(5),
        _ => Verdict::Refuse,
    }
}

pub fn plugin(app: &mut App) {
    let nothing_is_nan = |shown: Query<(&Drift, &Transform)>| {
        assert!(
            shown.iter().all(|(drift, transform)| drift.place.is_finite() && transform.is_finite())
        );
    };
    app.sync_component::<Drift>()
        .sync_component::<Steer>()
        .add_observer(|load: On<LoadRoom>, mut commands: Commands| commands.room_loaded(load.room))
        .add_systems(Update, nothing_is_nan);
}

fn pose(rng: &mut Rng) -> Transform {
    Transform::from_xyz(rng.f32() * 50.0, 0.0, rng.f32())
        .with_rotation(Quat::from_rotation_y(rng.f32() * 7.0))
}

/// One of the server's doings. `clients` are entities on the server.
pub fn edit(world: &mut World, rng: &mut Rng, rooms: &[Entity], clients: &[Entity]) {
    let movers: Vec<_> = world.query_filtered::<Entity, With<Drift>>().iter(world).collect();
    let Some(&mover) = rng.choice(&movers).filter(|_| rng.u8(..25) != 0) else {
        world.spawn((Networked, Drift::default(), Steer::default(), SyncTransform::from_owner()));
        return;
    };
    let other = *rng.choice(&movers).unwrap();
    let mut found = world.entity_mut(mover);
    match rng.u8(..41) {
        0..=9 => found.get_mut::<Drift>().unwrap().place += vec2(rng.f32(), -0.3),
        10..=13 => found.get_mut::<Drift>().unwrap().count += 1,
        14 => found.get_mut::<Drift>().unwrap().text = "x".repeat([0, 30, 2000][rng.usize(..3)]),
        15 => _ = found.insert(pose(rng)),
        16 => _ = world.commands().entity(mover).teleport(pose(rng)),
        17 => _ = world.commands().entity(mover).overrule(Steer::default()),
        18 => _ = found.remove::<Steer>(),
        19 => _ = found.insert(Steer::default()),
        20..=22 => _ = rng.choice(clients).map(|&client| found.insert(OwnedBy(client)).id()),
        23 => _ = found.remove::<OwnedBy>(),
        24..=25 => _ = found.insert(InRoom(rooms[rng.usize(..rooms.len())])),
        26 => _ = found.remove::<InRoom>(),
        27 => _ = found.insert(SendInterval(millis(rng.u64(..400)))),
        28 => {
            _ = found.insert(
                if rng.bool() { SyncTransform::from_owner() } else { SyncTransform::default() }
                    .with_precision(0.1),
            )
        }
        29..=31 => found.get_mut::<Drift>().unwrap().laps += 1,
        32..=33 => found.get_mut::<Drift>().unwrap().marks.push(rng.u8(..)),
        34..=35 => _ = found.insert(Rideable::new(rng.f32() * 80.0 + 1.0)),
        36..=37 => _ = found.insert(StandsOn::new(other)),
        38 => _ = found.remove::<(StandsOn, Rideable)>(),
        39 => _ = found.insert(SyncTransform::from_owner().with_max_speed(rng.f32() * 100.0)),
        _ => found.despawn(),
    }
    world.flush();
}

/// A player writes to what it believes that it owns.
pub fn steer(world: &mut World, rng: &mut Rng) {
    for mut steer in world.query_filtered::<&mut Steer, With<LocallyOwned>>().iter_mut(world) {
        match rng.u8(..8) {
            0 => steer.gear = rng.u8(..8),
            1..=3 => steer.wheel = rng.f32() * 10.0,
            4 => steer.horn = rng.bool(),
            _ => {}
        }
    }
    let platforms: Vec<_> = world.query_filtered::<Entity, With<Rideable>>().iter(world).collect();
    let mut mine = world.query_filtered::<(Entity, &SyncTransform), With<LocallyOwned>>();
    let moved = mine.iter(world).filter(|(_, sync)| sync.is_from_owner());
    for entity in moved.map(|(entity, _)| entity).collect::<Vec<_>>() {
        let mut found = world.entity_mut(entity);
        match (rng.u8(..16), rng.choice(&platforms)) {
            (0..=6, _) => {
                _ = found.get_mut::<Transform>().map(|mut transform| *transform = pose(rng))
            }
            (7, _) => _ = world.commands().entity(entity).teleport(pose(rng)),
            (8..=9, Some(&platform)) => _ = found.insert(StandsOn::new(platform)),
            (10, _) => _ = found.remove::<StandsOn>(),
            _ => {}
        }
    }
    world.flush();
}

pub fn change_rooms(client: &mut EntityCommands, rng: &mut Rng, rooms: &[Entity]) {
    let room = rooms[rng.usize(..rooms.len())];
    match rng.u8(..4) {
        0 => client.join_room(room),
        1 => client.leave_room(room),
        2 => client.move_to_room(room),
        _ => client.load_room(room),
    };
}
