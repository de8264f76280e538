//! Distances and the game's own rules; and who should see what, worked out apart from
//! netsync's own groups.

use fastrand::Rng;

use crate::support::*;

pub const CELL: f32 = 10.0;
const RADIUS: f32 = 8.0;

/// On the entities that this module may hide.
#[derive(Component, Default)]
pub struct Hideable;

/// One of the server's doings. `clients` are entities on the server.
pub fn edit(
    world: &mut World,
    rng: &mut Rng,
    rooms: &[Entity],
    clients: &[Entity],
    has_grid: bool,
) {
    let all: Vec<_> = world.query_filtered::<Entity, With<Hideable>>().iter(world).collect();
    let Some((&entity, &client)) = rng.choice(&all).zip(rng.choice(clients)) else { return };
    let named: Vec<_> = rooms.iter().chain(clients).copied().filter(|_| rng.u8(..3) == 0).collect();
    let place = Transform::from_xyz(rng.f32() * 70.0 - 10.0, 0.0, rng.f32() * 20.0 - 10.0);
    let mut found = world.entity_mut(entity);
    match rng.u8(..20) {
        0 => _ = found.insert(OnlyVisibleTo(named)),
        1 => _ = found.insert(HiddenFrom(named)),
        2..=4 => _ = found.remove::<(OnlyVisibleTo, HiddenFrom)>(),
        5 => _ = found.insert(InRangeOf(named)),
        6 => _ = found.insert(AlwaysInRange),
        7 => _ = found.remove::<(InRangeOf, AlwaysInRange)>(),
        8 => _ = found.insert([SendPriority::Low, SendPriority::High][rng.usize(..2)]),
        9..=13 => _ = found.insert(place),
        14 if has_grid => _ = found.insert(Viewpoint::new(RADIUS)),
        15..=19 if has_grid => _ = world.entity_mut(client).insert((Viewpoint::new(RADIUS), place)),
        _ => {}
    }
    world.flush();
}

/// It ends even in a ring, which a parent from a vandal can form with one from the server.
pub fn lineage(world: &World, entity: Entity) -> impl Iterator<Item = Entity> {
    std::iter::successors(Some(entity), |&of| Some(world.get::<ChildOf>(of)?.0)).take(100)
}

fn position(world: &World, entity: Entity) -> Vec2 {
    let transforms = lineage(world, entity).map_while(|of| world.get::<Transform>(of));
    transforms.fold(Vec3::ZERO, |point, transform| transform.transform_point(point)).xz()
}

/// For each networked entity, whether the client sees it, unless that depends on the cells.
pub fn expected(
    In((client, has_grid)): In<(Entity, bool)>,
    rooms: Rooms,
    world: &World,
) -> Vec<(Entity, Option<bool>)> {
    let all = all_with::<Networked>(world);
    let is_in = |room| rooms.of_client(client).any(|own| own == room);
    let is_among = |list: &[Entity]| list.iter().any(|&named| named == client || is_in(named));
    let is_mine = |&viewpoint: &Entity| {
        viewpoint == client
            || lineage(world, viewpoint).find_map(|of| world.get(of)) == Some(&OwnedBy(client))
    };
    let viewpoints = all_with::<Viewpoint>(world).into_iter().filter(is_mine);
    let eyes: Vec<_> = viewpoints.map(|eye| position(world, eye)).collect();
    let top = |entity| lineage(world, entity).filter(|of| all.contains(of)).last();
    let owned = all_with::<OwnedBy>(world).into_iter();
    let owned = owned.filter(|&entity| world.get(entity) == Some(&OwnedBy(client)));
    let ridden: Vec<_> = owned
        .filter_map(|entity| top(entity).filter(|&top| world.get(top) != Some(&OwnedBy(client))))
        .collect();
    let sees = |entity| {
        let room = world.get::<InRoom>(entity);
        let (mut same_room, mut in_range) = (true, !has_grid);
        for of in lineage(world, entity) {
            same_room &= world.get(of) == room;
            if same_room && world.get(of) == Some(&OwnedBy(client)) {
                return Some(true);
            }
            if world.get(of).is_some_and(|HiddenFrom(list)| is_among(list))
                || world.get(of).is_some_and(|OnlyVisibleTo(list)| !is_among(list))
            {
                return Some(false);
            }
            in_range |= ridden.contains(&of)
                || world.get::<AlwaysInRange>(of).is_some()
                || world.get(of).is_some_and(|InRangeOf(list)| is_among(list));
        }
        if world
            .get::<Room>(entity)
            .map_or(room.is_some_and(|room| !is_in(room.0)), |_| !is_in(entity))
        {
            return Some(false);
        }
        let root = lineage(world, entity)
            .filter(|&of| all.contains(&of) && world.get::<Transform>(of).is_some())
            .last();
        let Some(root) = root.filter(|_| !in_range) else { return Some(true) };
        let distance =
            eyes.iter().map(|eye| eye.distance(position(world, root))).fold(f32::MAX, f32::min);
        (!(RADIUS..RADIUS + 2.2 * CELL).contains(&distance)).then_some(distance < RADIUS)
    };
    all.iter().map(|&entity| (entity, sees(entity))).collect()
}
