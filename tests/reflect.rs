//! What an inspector sees.

use bevy_ecs::reflect::{AppTypeRegistry, ReflectComponent};
use bevy_reflect::GetPath;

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
