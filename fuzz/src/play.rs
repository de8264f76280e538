//! What the game's honest server and player do.

use std::time::Duration;

use bevy_ecs::{entity_disabling::Disabled, prelude::*};
use bevy_math::{Quat, Vec2, Vec3};
use bevy_time::{Time, Virtual};
use bevy_transform::components::Transform;
use fastrand::Rng;
use netsync::prelude::*;

use crate::game::*;

fn value(rng: &mut Rng, entity: Entity) -> Value {
    match rng.u8(..7) {
        0 => Value::Text("héllo".into(), '!'),
        1 => Value::Numbers(vec![rng.u64(..300); 2], -5, 0.5),
        2 => Value::Units(vec![(); 3]),
        3 => Value::Map([(entity, Some(value(rng, entity)))].into()),
        4 => Value::Boxed(Box::new(value(rng, entity))),
        5 => Value::Time(Duration::from_millis(1500)),
        _ => Value::Nothing,
    }
}

fn all<C: Component>(world: &mut World) -> Vec<Entity> {
    world.query_filtered::<Entity, With<C>>().iter(world).collect()
}

/// One of the server's doings.
pub(crate) fn server(world: &mut World, rng: &mut Rng) {
    let (bags, rooms, clients) = (all::<Bag>(world), all::<Room>(world), all::<ClientId>(world));
    let Some(((&entity, &other), &client)) =
        rng.choice(&bags).zip(rng.choice(&bags)).zip(clients.last())
    else {
        return;
    };
    let (number, value, room) =
        (rng.u8(1..9), value(rng, other), *rng.choice(&rooms).unwrap_or(&other));
    let is_root = world.get::<ChildOf>(other).is_none();
    let mut found = world.entity_mut(entity);
    let mut bag = found.get_mut::<Bag>().expect("it was found by it");
    match rng.u8(..34) {
        0 => bag.list.extend([300; 6]),
        1 => bag.list.push_front(number.into()),
        2 => _ = bag.friends.insert(other, number),
        3 => (bag.pocket, bag.secret, bag.whisper) = (Pocket(number, number), value, number),
        4 | 5 => {
            _ = found.insert(Drift {
                place: Vec2::splat(number.into()),
                heading: 1.0,
                cargo: value,
            })
        }
        6 => _ = found.insert(Spin(Quat::from_rotation_y(number.into()))),
        7 => _ = found.insert((Role(number), RevealTo(vec![client]))),
        8 => _ = found.remove::<(Role, RevealTo, Drift, ChildOf)>(),
        9 if other != entity && is_root => _ = found.insert(ChildOf(other)),
        10 if other != entity => _ = found.insert(Follows(other)),
        11 => _ = found.insert(InRoom(room)),
        12 => _ = found.insert(HiddenFrom(vec![client])),
        13 => _ = found.remove::<(HiddenFrom, InRoom)>(),
        14 if found.contains::<LevelKey>() => found.despawn(),
        15 => {
            _ = world.spawn((Networked, Bag::default(), Drift::default(), SyncTransform::default()))
        }
        16 => _ = world.commands().entity(entity).teleport(Transform::from_xyz(1.0, 2.0, 3.0)),
        17 => _ = world.commands().entity(entity).send_rpc(To::All, Poke),
        18 if found.contains::<Drift>() => {
            _ = world.commands().entity(entity).send_rpc(To::All, Bang(other))
        }
        19 => _ = world.commands().entity(client).load_room(room),
        20 => _ = world.commands().entity(client).join_room(room),
        21 => _ = world.commands().entity(client).leave_room(room),
        22 => _ = world.get_resource_or_init::<Board>().0.insert(number),
        23 if other != entity => _ = found.insert(Disabled),
        24 => {
            let ground = world.spawn(Transform::from_xyz(number.into(), 0.0, 0.0)).id();
            let raised = Transform::from_xyz(0.0, 1.0, 0.0);
            let tower = world.spawn((Networked, raised, AlwaysInRange, ChildOf(ground))).id();
            world.spawn((Networked, SyncTransform::default(), ChildOf(tower)));
        }
        25 => {
            let grenade = world.spawn((Networked, Bag::default(), Drift::default())).id();
            world.commands().entity(grenade).send_rpc(To::All, Bang(other)).despawn();
        }
        26 | 27 => _ = found.insert((Rideable::new(50.0), SyncTransform::default())),
        28 => _ = found.insert(StandsOn::new(other)),
        29 => world.resource_mut::<Time<Virtual>>().set_relative_speed(f32::from(number) / 4.0),
        30 => {
            _ = found.insert(SyncVelocity { linear: Vec3::X, angular: Vec3::Y * f32::from(number) })
        }
        31 | 32 => {
            _ = world.spawn((Networked, PredictedByAll, Pad::default(), SyncVelocity::default()))
        }
        _ => world.get_resource_or_init::<Board>().1 = number,
    }
    world.flush();
}

/// One of the player's doings.
pub(crate) fn client(world: &mut World, rng: &mut Rng) {
    let Some(&mine) = all::<LocallyOwned>(world).first() else { return };
    let (value, action) = (value(rng, mine), rng.u8(..10));
    let platform = rng.choice(all::<Rideable>(world));
    let mut found = world.entity_mut(mine);
    if let Some(mut transform) = found.get_mut::<Transform>() {
        transform.translation.x += 0.5;
    }
    if let Some(mut pad) = found.get_mut::<Pad>().filter(|_| action % 2 == 0) {
        *pad = Pad {
            walk: Vec2::splat(rng.f32()),
            stance: value.clone(),
            fire: rng.bool().then_some(mine),
        };
    }
    match (action, found.get_mut::<Controls>()) {
        (0, Some(mut controls)) => controls.gear = rng.u8(..8),
        (1, Some(mut controls)) => controls.note = value,
        (2, Some(mut controls)) => controls.keys.push(1),
        (3, Some(mut controls)) => controls.aim = Quat::from_rotation_x(rng.f32()),
        (4, _) => world.commands().send_command(Say(value)),
        (5, _) => _ = world.commands().entity(mine).send_command(Poke),
        (6, _) => _ = found.insert(StandsOn::new(platform.unwrap_or(mine))),
        (7, _) => _ = world.commands().entity(mine).teleport(Transform::from_xyz(1.0, 0.0, 0.0)),
        _ => _ = world.commands().entity(mine).send_command(Ask(value)),
    }
    world.flush();
}
