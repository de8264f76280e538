//! Collections, nested and private fields, hierarchy, a resource, foreign components and a level.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, Mutex},
};

use fastrand::Rng;

use super::sight::Hideable;
use crate::support::*;

const LEVEL_OBJECTS: usize = 6;

#[derive(Component, NetSync, Default)]
pub struct Bag {
    #[sync(diff, hook = mirror_list)]
    list: Vec<u8>,
    #[sync(diff)]
    friends: BTreeMap<Entity, u8>,
    #[sync(nested, hook = check_pocket)]
    pocket: Pocket,
    /// Each value is used once, so that it tells who may have it.
    #[sync(private, hook = check_secret)]
    secret: u64,
    #[sync(private, unreliable, hook = check_secret)]
    whisper: u64,
    #[sync(private, diff)]
    diary: Vec<u16>,
}

/// Its two numbers are always written together.
#[derive(NetSync, Default)]
struct Pocket(#[sync] u8, #[sync] u8);

#[derive(Component, NetSync)]
#[sync(private)]
struct Role(#[sync(hook = check_secret)] u64);

#[derive(Resource, NetSync, Default)]
struct Board(#[sync(diff)] HashSet<u8>, #[sync(unreliable)] u8);

#[derive(Component)]
#[require(Hideable)]
struct Weight(u8);

#[derive(NetSync)]
struct NetWeight(#[sync] u8);

impl StandIn<Weight> for NetWeight {
    fn from_component(weight: &Weight) -> Self {
        Self(weight.0)
    }

    fn into_component(self) -> Weight {
        Weight(self.0)
    }
}

/// For all machines of a run: each secret, with a player who could see it while it stood.
#[derive(Resource, Clone, Default)]
pub struct Entitled(Arc<Mutex<HashSet<(u64, ClientId)>>>);

/// Each list as its edits have built it.
#[derive(Resource, Default)]
struct Mirrors(HashMap<Entity, Vec<u8>>);

fn mirror_list(edits: Edits<Vec<u8>>, mut mirrors: ResMut<Mirrors>) {
    let mirror = mirrors.0.entry(edits.entity).or_default();
    if edits.is_first() {
        mirror.clear();
    }
    for edit in &edits {
        match *edit {
            Edit::Added { key, value } => mirror.insert(key, value),
            Edit::Changed { key, old, new } => {
                assert_eq!(std::mem::replace(&mut mirror[key], new), old)
            }
            Edit::Removed { key, value } => assert_eq!(mirror.remove(key), value),
        }
    }
}

fn check_pocket(change: FieldChange<Pocket>) {
    assert_eq!(change.new.0, change.new.1);
    assert!(change.old.is_none_or(|old| old.0 != change.new.0));
}

fn check_secret(change: FieldChange<u64>, me: Res<LocalClient>, entitled: Res<Entitled>) {
    assert!(
        *change.new == 0 || entitled.0.lock().unwrap().contains(&(*change.new, me.id())),
        "a secret leaked"
    );
}

pub fn build(app: &mut App, entitled: &Entitled) {
    app.insert_resource(entitled.clone())
        .init_resource::<Mirrors>()
        .init_resource::<SecretKeys>()
        .add_observer(|on: OnInsert<InRoom>, mut commands: Commands| {
            _ = commands.entity(on.entity).try_insert(Roamed)
        })
        .sync_component::<Bag>()
        .sync_component::<Role>()
        .sync_component::<Follows>()
        .sync_resource::<Board>()
        .sync_component_whole::<Name>()
        .sync_component_as::<Weight, NetWeight>();
}

/// Loads the objects of the level that this machine lacks.
pub fn load_level(world: &mut World) {
    let loaded = all_with::<LevelKey>(world);
    for key in (0..LEVEL_OBJECTS).map(|key| LevelKey::new(key.to_string())) {
        if loaded.iter().all(|&object| world.get(object) != Some(&key)) {
            world.spawn((key, Bag::default(), Weight(1)));
        }
    }
}

pub fn reload_level(world: &mut World) {
    for object in all_with::<LevelKey>(world) {
        let _ = world.try_despawn(object);
    }
    load_level(world);
}

/// On the server: the keys of the objects that have ever been kept from some client. Such a client
/// may not hear of the object's end.
#[derive(Resource, Default)]
struct SecretKeys(HashSet<LevelKey>);

fn note_secret_keys(
    objects: Query<(Entity, &LevelKey, Has<Networked>)>,
    parents: Query<&ChildOf>,
    ruled: Query<(), Or<(With<HiddenFrom>, With<OnlyVisibleTo>, With<InRoom>)>>,
    mut secret: ResMut<SecretKeys>,
) {
    for (object, key, is_networked) in &objects {
        let mut lineage = parents.iter_ancestors(object).chain([object]);
        if !is_networked || lineage.any(|entity| ruled.contains(entity)) {
            secret.0.insert(key.clone());
        }
    }
}

/// A level object that has left its place comes back as an ordinary replica.
#[derive(Component)]
struct Roamed;

fn is_insider(world: &World, entity: Entity, client: Entity, rooms: &[Entity]) -> bool {
    let named = world.get::<RevealTo>(entity).map_or(&[][..], |list| &list.0);
    world.get(entity) == Some(&OwnedBy(client))
        || named.iter().any(|named| *named == client || rooms.contains(named))
}

/// After every edit, as a despawn publishes at once.
pub fn note_entitlements(world: &mut World) {
    let system = |world: &World,
                  rooms: Rooms,
                  clients: Query<(Entity, &ClientId)>,
                  all: Query<(Entity, AnyOf<(&Bag, &Role)>)>| {
        let mut entitled = world.resource::<Entitled>().0.lock().unwrap();
        for (client, &id) in &clients {
            let rooms: Vec<_> = rooms.of_client(client).collect();
            for (_, (bag, role)) in
                all.iter().filter(|&(entity, _)| is_insider(world, entity, client, &rooms))
            {
                let secrets = bag
                    .into_iter()
                    .flat_map(|bag| [bag.secret, bag.whisper])
                    .chain(role.map(|role| role.0));
                entitled.extend(secrets.map(|secret| (secret, id)));
            }
        }
    };
    world.run_system_cached(system).unwrap();
    world.run_system_cached(note_secret_keys).unwrap();
}

fn edit_list<T>(list: &mut Vec<T>, rng: &mut Rng, new: impl Fn(&mut Rng) -> T) {
    for _ in 0..rng.usize(1..4) {
        let start = rng.usize(..=list.len());
        let end = (start + rng.usize(..4).pow(2)).min(list.len());
        let added: Vec<_> = (0..rng.usize(..5).pow(2)).map(|_| new(rng)).collect();
        list.splice(start..end, added);
    }
}

/// One of the server's doings.
pub fn edit(world: &mut World, rng: &mut Rng, rooms: &[Entity], clients: &[Entity]) {
    let all: Vec<_> = world.query_filtered::<Entity, With<Weight>>().iter(world).collect();
    let Some((&entity, &other)) =
        rng.choice(&all).zip(rng.choice(&all)).filter(|_| rng.u8(..20) != 0)
    else {
        world.spawn((Networked, Bag::default(), Weight(0)));
        return;
    };
    let is_ancestor = std::iter::successors(Some(other), |&of| Some(world.get::<ChildOf>(of)?.0))
        .any(|of| of == entity);
    let (mut found, kinds) = (world.entity_mut(entity), rng.u8(1..));
    match (rng.u8(..44), found.get_mut::<Bag>()) {
        (0..=5, Some(mut bag)) => edit_list(&mut bag.list, rng, |rng| rng.u8(..kinds)),
        (6..=7, Some(mut bag)) => edit_list(&mut bag.diary, rng, |rng| rng.u16(..)),
        (8..=9, Some(mut bag)) => _ = bag.friends.insert(other, kinds),
        (10, Some(mut bag)) => _ = bag.friends.pop_first(),
        (11, Some(mut bag)) => bag.pocket = Pocket(kinds, kinds),
        (12..=14, Some(mut bag)) => bag.secret = rng.u64(..),
        (15..=16, Some(mut bag)) => bag.whisper = rng.u64(..),
        (17, _) => _ = found.remove::<Bag>(),
        (0..=17, None) => _ = found.insert(Bag { secret: rng.u64(..), ..Bag::default() }),
        (18..=19, _) => _ = found.insert(Role(rng.u64(..))),
        (20, _) => _ = found.remove::<Role>(),
        (21..=23, _) => _ = rng.choice(clients).map(|&client| found.insert(OwnedBy(client)).id()),
        (24, _) => _ = found.remove::<(OwnedBy, RevealTo)>(),
        (25..=26, _) => {
            _ = found.insert(RevealTo(
                rooms.iter().chain(clients).copied().filter(|_| rng.u8(..3) == 0).collect(),
            ))
        }
        (27..=29, _) if !is_ancestor => {
            let mut parent = world.entity_mut(other);
            parent.add_child(entity);
            let mut children = parent.get_mut::<Children>().unwrap();
            let last = children.len() - 1;
            children.swap(rng.usize(..=last), last);
        }
        (30, _) => _ = found.remove::<ChildOf>(),
        (31..=32, _) if other != entity => _ = found.insert(Follows(other)),
        (33..=34, _) => _ = found.insert(InRoom(rooms[rng.usize(..rooms.len())])),
        (35..=36, _) => _ = found.remove::<InRoom>(),
        (37, _) => _ = found.insert((Name::new(kinds.to_string()), Weight(kinds))),
        (38, _) if rng.u8(..3) == 0 => _ = found.remove::<Networked>(),
        (38, _) => _ = found.insert(Networked),
        (39, _) if rng.bool() => found.despawn(),
        (40, _) if rng.u8(..3) == 0 => _ = world.remove_resource::<Board>(),
        _ => {
            let mut board = world.get_resource_or_init::<Board>();
            board.1 = kinds;
            if !board.0.insert(kinds % 40) {
                board.0.remove(&(kinds % 40));
            }
        }
    }
    world.flush();
    note_entitlements(world);
}

/// One of a client's doings to its own copy.
pub fn damage(world: &mut World, entity: Entity, rng: &mut Rng) {
    let mut found = world.entity_mut(entity);
    match (rng.u8(..8), found.get_mut::<Bag>()) {
        (0, Some(mut bag)) => edit_list(&mut bag.list, rng, |rng| rng.u8(..)),
        (1, Some(mut bag)) => (bag.secret, bag.pocket) = (1, Pocket(1, 2)),
        (2, _) => _ = found.remove::<(Bag, Role, Follows)>(),
        (3, _) => _ = found.insert((Bag::default(), Role(1))),
        (4, _) => _ = found.insert(Name::new("vandal")),
        (5, _) => _ = world.remove_resource::<Board>(),
        _ => world.get_resource_or_init::<Board>().1 = rng.u8(..),
    }
}

/// What `assert_in_sync` doesn't check, or takes netsync's word for.
pub fn assert_final(net: &mut TestNet, player: TestClient) {
    let mut bags = net.client(player).query_filtered::<(Entity, &Bag), With<InScope>>();
    let world = net.client(player);
    for (entity, bag) in bags.iter(world) {
        assert_eq!(world.resource::<Mirrors>().0[&entity], bag.list);
    }
    if player == net.host_player() {
        return;
    }
    let client = net.client_entity(player);
    let rooms_of = |client: In<Entity>, rooms: Rooms| rooms.of_client(*client).collect::<Vec<_>>();
    let rooms = net.server().run_system_cached_with(rooms_of, client).unwrap();
    let all: Vec<_> =
        net.server().query_filtered::<Entity, With<Weight>>().iter(net.server()).collect();
    for entity in all {
        let Some(replica) = net.replica(player, entity) else { continue };
        let secrets = |world: &World, entity| {
            (
                world.get::<Bag>(entity).map_or(0, |bag| bag.secret),
                world.get::<Role>(entity).map(|role| role.0),
            )
        };
        let expected = if is_insider(net.server(), entity, client, &rooms) {
            secrets(net.server(), entity)
        } else {
            (0, None)
        };
        assert_eq!(secrets(net.client(player), replica), expected);
        assert_order::<Children>(net, player, (entity, replica));
        assert_order::<Followers>(net, player, (entity, replica));
        if net.server().get::<Roamed>(entity).is_none() {
            assert_eq!(
                net.server().get::<LevelKey>(entity).cloned().as_ref(),
                net.client(player).get(replica)
            );
        }
    }
    let keys = |world: &mut World| -> HashSet<_> {
        world.query::<&LevelKey>().iter(world).cloned().collect()
    };
    let allowed = &keys(net.server()) | &net.server().resource::<SecretKeys>().0;
    assert!(keys(net.client(player)).is_subset(&allowed), "a removed level object is still live");
}

fn assert_order<T: RelationshipTarget>(
    net: &mut TestNet,
    player: TestClient,
    (entity, replica): (Entity, Entity),
) {
    let sources = |world: &World, of| -> Vec<_> {
        world.get::<T>(of).into_iter().flat_map(T::iter).collect()
    };
    let expected: Vec<_> = sources(net.server(), entity)
        .into_iter()
        .filter_map(|source| net.replica(player, source))
        .collect();
    let world = net.client(player);
    let shown = sources(world, replica)
        .into_iter()
        .filter(|&source| world.get::<InScope>(source).is_some());
    assert_eq!(shown.collect::<Vec<_>>(), expected);
}
