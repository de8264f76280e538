//! What an inspector sees.

use bevy_ecs::reflect::{AppTypeRegistry, ReflectComponent};
use bevy_reflect::GetPath;

use std::any::TypeId;

use bevy_ecs::relationship::RelationshipHookMode;

use crate::support::*;

#[test]
fn an_inspector_finds_netsyncs_components_and_resources() {
    let (mut net, [_, a]) = host_and_guest(base);
    let room = net.server().spawn(Room::new("cave")).id();
    let unit = net.spawn_for(a, (InRoom(room), SyncTransform::default(), SendPriority::High));
    net.settle();
    let world = net.server();
    let registry = world.resource::<AppTypeRegistry>().read();
    let shown = |entity| {
        let found = registry.iter_with_data::<ReflectComponent>().filter(|(ty, reflect)| {
            ty.type_info().type_path().starts_with("netsync::")
                && reflect.contains(world.entity(entity))
        });
        let mut names: Vec<_> =
            found.map(|(ty, _)| ty.type_info().type_path_table().short_path()).collect();
        names.sort();
        names
    };
    assert_eq!(
        shown(unit),
        ["InRoom", "Networked", "OwnedBy", "Owner", "SendPriority", "SyncTransform"]
    );
    assert_eq!(shown(room), ["Networked", "Room", "RoomContents"]);
    let everywhere: Vec<_> = world.iter_entities().flat_map(|entity| shown(entity.id())).collect();
    for name in [
        "ClientId",
        "ConnectionState",
        "JoinProgress",
        "LocalClient",
        "NetClock",
        "NetTraffic",
        "Owns",
    ] {
        assert!(everywhere.contains(&name), "{name}");
    }
    assert_eq!(world.get::<Room>(room).unwrap().path::<String>("name").unwrap(), "cave");
}

#[test]
fn a_clone_of_a_replica_is_neither_in_scope_nor_owned() {
    let (mut net, [a]) = serve(base);
    let unit = net.spawn_for(a, health(1));
    net.settle();
    net.on_replica(a, unit, |replica| _ = replica.clone_and_spawn());
    net.step();
    let world = net.client(a);
    assert_eq!(count::<Health>(world), 2);
    assert_eq!(
        [count::<InScope>, count::<Owner>, count::<LocallyOwned>].map(|of| of(world)),
        [1; 3]
    );
}

#[test]
fn a_scene_can_map_the_entities_of_a_rule() {
    let mut world = World::new();
    let [saved, loaded] = [(); 2].map(|()| world.spawn_empty().id());
    let mut rule = HiddenFrom(vec![saved]);
    Component::map_entities(&mut rule, &mut (saved, loaded));
    assert_eq!(rule.0, [loaded]);
}

/// Copies all that is reflected, as saving a whole world to a scene and loading it does.
fn load(saved: &World, entity: Entity, into: &mut World, mapper: &mut (Entity, Entity)) -> Entity {
    let registry = saved.resource::<AppTypeRegistry>().read();
    let loaded = into.spawn_empty().id();
    for (registration, component) in registry.iter_with_data::<ReflectComponent>() {
        let is_rebuilt_by_bevy = registration.type_id() == TypeId::of::<Owns>();
        if let Some(value) = component.reflect(saved.entity(entity))
            && !is_rebuilt_by_bevy
        {
            let entity = &mut into.entity_mut(loaded);
            component.apply_or_insert_mapped(
                entity,
                value,
                &registry,
                mapper,
                RelationshipHookMode::Run,
            );
        }
    }
    loaded
}

#[test]
fn a_loaded_save_makes_no_stranger_the_owner_of_anything() {
    let (mut old, [veteran, _]) = host_and_guest(base);
    let house = old.spawn_for(veteran, (health(1), KeepOnLeave));
    old.settle();
    let owner = old.client_entity(veteran);
    assert!(old.server().entity(house).contains::<LocallyOwned>());

    // The save has the entity of the client too, whose id the next player gets again.
    let mut new = TestNet::new(base);
    let loaded_owner = load(old.server(), owner, new.server(), &mut (owner, owner));
    let loaded = load(old.server(), house, new.server(), &mut (owner, loaded_owner));
    let stranger = new.add_client();
    new.settle();
    assert!(new.replica(stranger, loaded).is_some());
    assert!(new.seen::<Owner>(stranger, loaded).is_none());
    assert!(new.seen::<LocallyOwned>(stranger, loaded).is_none());
    let server = new.server();
    assert_eq!(
        [count::<Owner>, count::<LocallyOwned>, count::<InScope>].map(|of| of(server)),
        [0; 3]
    );
}

#[test]
fn a_loaded_save_does_not_make_an_offline_app_think_that_it_is_online() {
    let (mut net, [host, _]) = host_and_guest(base);
    let offline = net.add_app(base);
    let registry = net.server().resource::<AppTypeRegistry>().clone();
    let registry = registry.read();
    let component =
        registry.get_type_data::<ReflectComponent>(TypeId::of::<ConnectionState>()).unwrap();
    let saved = net.state(host);
    let world = net.client(offline);
    let home = world.query_filtered::<Entity, With<ConnectionState>>().single(world).unwrap();
    component.apply_or_insert_mapped(
        &mut world.entity_mut(home),
        &saved,
        &registry,
        &mut (),
        RelationshipHookMode::Run,
    );
    assert_eq!(net.state(offline), ConnectionState::Offline);
}
