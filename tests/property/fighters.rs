//! Predicted entities, which change their owners and their rooms, and fire predicted bullets.

use bevy_ecs::entity::EntityHashMap;
use bevy_time::prelude::*;
use fastrand::Rng;

use super::sight::Hideable;
use crate::support::*;

#[derive(Component, NetSync, Default)]
#[sync(input)]
pub struct Pad {
    #[sync(precision = 0.1)]
    walk: Vec2,
    #[sync(once)]
    fire: bool,
    #[sync(once)]
    dash: bool,
}

#[derive(Component, NetSync, Default)]
#[require(Hideable)]
pub struct Fighter {
    #[sync(predict, hook = check_shots)]
    shots: u32,
    #[sync(predict, private)]
    heat: u8,
    #[sync(predict, interpolate, precision = 0.01)]
    lean: f32,
    #[sync]
    team: u8,
}

/// Steps insert and remove it.
#[derive(Component, NetSync)]
pub struct Dashing(#[sync(predict)] u8);

#[derive(Component, NetSync)]
pub struct Bullet(#[sync(predict)] u8);

/// What each fighter's hook was last told.
#[derive(Resource, Default)]
struct Told(EntityHashMap<u32>);

/// Whether a value comes from a step or from the server, a hook hears of each change once.
fn check_shots(change: FieldChange<u32>, mut told: ResMut<Told>) {
    let last = told.0.insert(change.entity, *change.new);
    if let Some(old) = change.old {
        assert_eq!(Some(*old), last, "a hook has missed a change of {}", change.entity);
        assert_ne!(old, change.new);
    }
}

fn fight(
    time: Res<Time>,
    mut fighters: Query<(Entity, &Pad, &mut Fighter, &mut Transform, Option<&mut Dashing>)>,
    rewind: Rewind<Transform>,
    mut commands: Commands,
) {
    for (entity, pad, mut fighter, mut transform, dashing) in &mut fighters {
        transform.translation += pad.walk.extend(0.0) * time.delta_secs();
        fighter.lean += pad.walk.x * time.delta_secs();
        fighter.heat = fighter.heat.saturating_sub(1);
        if pad.fire && fighter.heat == 0 {
            assert!(rewind.seen_by(entity).all(|(_, seen)| seen.is_finite()));
            (fighter.shots, fighter.heat) = (fighter.shots + 1, 4);
            let life = (fighter.shots % 5 * 8) as u8;
            commands.entity(entity).spawn_predicted((Bullet(life), SyncTransform::default()));
        }
        match dashing {
            Some(dashing) if dashing.0 == 0 => _ = commands.entity(entity).remove::<Dashing>(),
            Some(mut dashing) => dashing.0 -= 1,
            None if pad.dash => _ = commands.entity(entity).insert(Dashing(9)).teleport(*transform),
            None => {}
        }
    }
}

fn fly(
    mut bullets: Query<(Entity, &mut Bullet, &mut Transform), With<Predicted>>,
    mut commands: Commands,
) {
    for (entity, mut bullet, mut transform) in &mut bullets {
        transform.translation.z += 0.3;
        match bullet.0.checked_sub(1) {
            Some(life) => bullet.0 = life,
            None => commands.entity(entity).despawn_predicted(),
        }
    }
}

pub fn plugin(app: &mut App) {
    app.sync_component::<Pad>()
        .sync_component::<Fighter>()
        .sync_component::<Dashing>()
        .sync_component::<Bullet>()
        .init_resource::<Told>()
        .add_systems(Simulate, (fight, fly).chain());
}

/// One of the server's doings. `clients` are entities on the server.
pub fn edit(world: &mut World, rng: &mut Rng, rooms: &[Entity], clients: &[Entity]) {
    let fighters = all_with::<Fighter>(world);
    let Some(&fighter) = rng.choice(&fighters).filter(|_| rng.u8(..20) != 0) else {
        world.spawn((Networked, Pad::default(), Fighter::default(), SyncTransform::default()));
        return;
    };
    let mut found = world.entity_mut(fighter);
    match rng.u8(..24) {
        0..=5 => _ = rng.choice(clients).map(|&client| found.insert(OwnedBy(client)).id()),
        6 => _ = found.remove::<OwnedBy>(),
        7 => _ = found.insert(InRoom(rooms[rng.usize(..rooms.len())])),
        8 => _ = found.remove::<InRoom>(),
        9 => _ = found.remove::<Pad>(),
        10 => _ = found.remove::<(Pad, Predicted, PredictedByAll)>(),
        11..=13 => _ = found.insert_if_new(Pad::default()),
        14 => found.get_mut::<Fighter>().unwrap().shots += 10,
        15 => found.get_mut::<Fighter>().unwrap().team = rng.u8(..),
        16 => _ = found.insert(Dashing(rng.u8(..30))),
        17 => _ = found.insert((Rewindable, KeepOnLeave)),
        18 => {
            _ = world.commands().entity(fighter).teleport(Transform::from_xyz(
                rng.f32() * 40.0,
                0.0,
                0.0,
            ))
        }
        19 => found.despawn(),
        20 | 21 => _ = found.insert(PredictedByAll),
        22 => _ = found.remove::<PredictedByAll>(),
        _ => {}
    }
    world.flush();
}

/// A player gives input for whatever it has a pad of. Without `rng`, it lets go.
pub fn play(world: &mut World, mut rng: Option<&mut Rng>) {
    for entity in all_with::<Pad>(world) {
        let mut pad = world.get_mut::<Pad>(entity).unwrap();
        match rng.as_mut().map(|rng| (rng.u8(..8), vec2(rng.f32(), rng.f32()))) {
            None => *pad = Pad::default(),
            Some((0..=1, walk)) => pad.walk = walk * 4.0,
            Some((2..=3, _)) => pad.fire = true,
            Some((4, _)) => pad.dash = true,
            Some(_) => {}
        }
    }
}

/// A player predicts exactly what it should, and its hooks have had the last values.
pub fn assert_final(net: &mut TestNet, player: TestClient) {
    let (client, is_remote) = (net.client_entity(player), player != net.host_player());
    for fighter in all_with::<Fighter>(net.server()) {
        let Some(replica) = net.replica(player, fighter) else { continue };
        let found = net.server().entity(fighter);
        let is_predicted = (found.get() == Some(&OwnedBy(client))
            || found.contains::<PredictedByAll>())
            && found.contains::<Predicted>()
            && !found.contains::<Disabled>();
        let (expected, shots) = (
            [is_predicted, is_predicted && found.contains::<Pad>()],
            found.get::<Fighter>().unwrap().shots,
        );
        let world = net.client(player);
        assert_eq!(world.resource::<Told>().0[&replica], shots);
        let replica = world.entity(replica);
        assert!(
            !is_remote || [replica.contains::<Predicted>(), replica.contains::<Pad>()] == expected
        );
    }
}
