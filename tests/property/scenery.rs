//! Props under plain ancestors, which are reparented, disabled, pooled, given bundles and saved.

use std::any::TypeId;

use bevy_ecs::reflect::{AppTypeRegistry, ReflectComponent};
use bevy_math::Affine3A;
use fastrand::Rng;

use super::sight::{Hideable, lineage};
use crate::support::*;

#[derive(Component, NetSync)]
#[require(Hideable, Paint)]
struct Prop;

#[derive(Component, NetSync, Clone, Copy, Debug, Default, PartialEq)]
pub struct Paint(#[sync] pub u8);

/// This and [`Trim`] always come and go as one bundle, with the same number.
#[derive(Component, NetSync, Clone, Copy, Debug, PartialEq)]
struct Glaze(#[sync] u8);

#[derive(Component, NetSync)]
struct Trim(#[sync] u8);

/// An ancestor that is not networked.
#[derive(Component)]
struct Pivot;

/// A disabling component of the game's own.
#[derive(Component)]
struct Asleep;

pub fn plugin(app: &mut App) {
    app.world_mut().register_disabling_component::<Asleep>();
    app.sync_component::<Prop>()
        .sync_component::<Paint>()
        .sync_component::<Glaze>()
        .sync_component::<Trim>()
        .add_observer(|on: OnAdd<Glaze>, world: &World| assert_bundled(world, on.entity))
        .add_observer(|on: OnAdd<Trim>, world: &World| assert_bundled(world, on.entity))
        .add_observer(|on: OnRemove<Trim>, world: &World| assert_bundled(world, on.entity));
}

fn assert_bundled(world: &World, entity: Entity) {
    let glaze = world.get::<Glaze>(entity).map(|glaze| glaze.0);
    assert_eq!(glaze, world.get::<Trim>(entity).map(|trim| trim.0), "a bundle came apart");
}

fn pose(rng: &mut Rng) -> Transform {
    let scale = [Vec3::ONE, Vec3::ONE, Vec3::splat(0.5), vec3(1.5, 1.0, 0.5)][rng.usize(..4)];
    Transform::from_xyz(rng.f32() * 20.0, 0.0, rng.f32() * 10.0 - 5.0)
        .with_rotation(Quat::from_rotation_y(f32::from(rng.u8(..3))))
        .with_scale(scale)
}

fn spawn_prop(world: &mut World, rng: &mut Rng) -> Entity {
    let sync = SyncTransform::default().with_precision(1e-4).with_rotation_precision(1e-5);
    world.spawn((Networked, Prop, Paint(rng.u8(..)), sync, pose(rng))).id()
}

/// One of the server's doings. `clients` are entities on the server.
pub fn edit(world: &mut World, rng: &mut Rng, rooms: &[Entity], clients: &[Entity]) {
    let all = [all_with::<Prop>(world), all_with::<Pivot>(world)].concat();
    let chosen = rng.choice(&all).zip(rng.choice(&all));
    let Some((&entity, &other)) = chosen.filter(|_| rng.u8(..12) != 0) else {
        if rng.u8(..3) == 0 {
            world.spawn((Pivot, pose(rng)));
        } else {
            spawn_prop(world, rng);
        }
        return;
    };
    let is_ancestor = lineage(world, other).any(|ancestor| ancestor == entity);
    let mut found = world.entity_mut(entity);
    let number = rng.u8(..);
    match rng.u8(..40) {
        0..=5 if !is_ancestor => _ = found.insert(ChildOf(other)),
        6..=7 => _ = found.remove::<ChildOf>(),
        8..=11 => _ = found.insert(pose(rng)),
        12 => _ = found.insert(Disabled),
        13 => _ = found.insert(Asleep),
        14..=16 => _ = found.remove::<(Disabled, Asleep)>(),
        17 => found.despawn(),
        _ if !found.contains::<Prop>() => {}
        18..=20 => _ = found.insert((Glaze(number), Trim(number))),
        21..=22 => _ = found.remove::<(Glaze, Trim)>(),
        23..=25 => _ = found.insert(Paint(number)),
        26..=27 => _ = found.remove::<Paint>(),
        28 => _ = found.remove::<Networked>(),
        29..=30 => _ = found.insert(Networked),
        // It goes into a pool and comes out elsewhere, with no tick in between.
        31 => _ = found.insert(Disabled).insert((Paint(number), pose(rng))).remove::<Disabled>(),
        32..=33 if let Some(&client) = rng.choice(clients) => _ = found.insert(OwnedBy(client)),
        34 => _ = found.insert(KeepOnLeave),
        35 => _ = found.insert(InRoom(rooms[rng.usize(..rooms.len())])),
        36 => _ = found.remove::<(InRoom, OwnedBy)>(),
        37 => {
            let loaded = spawn_prop(world, rng);
            load_saved(world, entity, loaded);
        }
        _ => {}
    }
    world.flush();
}

/// Gives `loaded` what a scene would hold of `saved`, apart from its links to other entities.
fn load_saved(world: &mut World, saved: Entity, loaded: Entity) {
    let links = [TypeId::of::<OwnedBy>(), TypeId::of::<ChildOf>(), TypeId::of::<Children>()];
    let registry = world.resource::<AppTypeRegistry>().clone();
    let registry = registry.read();
    for (registration, component) in registry.iter_with_data::<ReflectComponent>() {
        if !links.contains(&registration.type_id())
            && let Some(value) = component.reflect(world.entity(saved))
        {
            let value = value.to_dynamic();
            #[cfg(feature = "bevy_0_20")]
            let value = value.unwrap();
            component.insert(&mut world.entity_mut(loaded), &*value, &registry);
        }
    }
}

/// What a player is to find on a prop.
#[derive(Debug, PartialEq)]
struct Looks {
    paint: Option<Paint>,
    glaze: Option<Glaze>,
    is_disabled: bool,
    is_mine: bool,
}

impl Looks {
    fn of(entity: EntityRef, is_mine: bool) -> Self {
        Self {
            paint: entity.get().copied(),
            glaze: entity.get().copied(),
            is_disabled: entity.contains::<Disabled>() || entity.contains::<Asleep>(),
            is_mine,
        }
    }
}

fn place(world: &World, entity: Entity) -> Affine3A {
    let transforms = lineage(world, entity).map_while(|of| world.get::<Transform>(of));
    transforms.fold(Affine3A::IDENTITY, |inner, outer| outer.compute_affine() * inner)
}

/// Each prop that the player sees looks as the server's does, and is in the same place.
pub fn assert_final(net: &mut TestNet, player: TestClient) {
    let client = net.client_entity(player);
    for prop in all_with::<Prop>(net.server()) {
        let Some(replica) = net.replica(player, prop) else { continue };
        let original = net.server().entity(prop);
        let expected = Looks::of(original, original.get() == Some(&OwnedBy(client)));
        let copy = net.client(player).entity(replica);
        assert_eq!(Looks::of(copy, copy.contains::<LocallyOwned>()), expected, "{prop}");

        let expected = place(net.server(), prop);
        let shown = place(net.client(player), replica);
        assert!(shown.abs_diff_eq(expected, 0.05), "{prop} is at {shown}, and not at {expected}");
    }
}
