//! What comes or goes together on the server does so on a client.

use crate::support::*;

#[derive(Component, NetSync)]
#[require(Armour, Transform)]
struct Captain;

#[derive(Component, NetSync, Default)]
struct Armour(#[sync] u8);

#[derive(Component, NetSync)]
struct Zeal(#[sync] u8);

#[derive(Component, NetSync, Default)]
#[sync(private)]
struct Orders(#[sync] u8);

#[derive(Component, NetSync)]
#[require(Orders)]
struct Spy;

#[derive(Component, NetSync)]
#[require(Networked)]
struct Crate(#[sync] u8);

fn army(app: &mut App) {
    base(app);
    app.sync_component::<Captain>()
        .sync_component::<Armour>()
        .sync_component::<Zeal>()
        .sync_component::<Orders>()
        .sync_component::<Spy>()
        .sync_component::<Crate>();
}

type Gear = (Has<Captain>, Option<&'static Armour>, Option<&'static Zeal>, &'static Transform);

fn describe(gear: &Query<Gear>, entity: Entity) -> String {
    let (is_captain, armour, zeal, transform) = gear.get(entity).unwrap();
    let numbers = (armour.map(|armour| armour.0), zeal.map(|zeal| zeal.0));
    format!("{is_captain} {numbers:?} at {}", transform.translation.x)
}

/// Each observer notes all that it finds on its entity.
fn observed(app: &mut App) {
    army(app);
    app.add_observer(|on: OnAdd<Captain>, gear: Query<Gear>, mut journal: ResMut<Journal>| {
        journal.note(format!("+captain {}", describe(&gear, on.entity)));
    })
    .add_observer(|on: OnAdd<Zeal>, gear: Query<Gear>, mut journal: ResMut<Journal>| {
        journal.note(format!("+zeal {}", describe(&gear, on.entity)));
    })
    .add_observer(|on: OnRemove<Captain>, gear: Query<Gear>, mut journal: ResMut<Journal>| {
        journal.note(format!("-captain {}", describe(&gear, on.entity)));
    })
    .add_observer(|on: OnRemove<Zeal>, gear: Query<Gear>, mut journal: ResMut<Journal>| {
        journal.note(format!("-zeal {}", describe(&gear, on.entity)));
    });
}

/// Bevy promises no order among the observers of one bundle.
fn sorted_journal(world: &mut World) -> Vec<String> {
    let mut journal = take_journal(world);
    journal.sort();
    journal
}

#[test]
fn observers_find_on_a_client_what_they_find_on_the_server() {
    let (mut net, [a]) = serve(observed);
    let place = (SyncTransform::default(), Transform::from_xyz(12.0, 0.0, 0.0));
    let unit = net.spawn((Captain, Armour(7), Zeal(3), place));
    let late = net.add_client();
    net.settle();
    let spawn = ["+captain true (Some(7), Some(3)) at 12", "+zeal true (Some(7), Some(3)) at 12"];
    assert_eq!(sorted_journal(net.server()), spawn);
    assert_eq!(sorted_journal(net.client(a)), spawn);
    assert_eq!(sorted_journal(net.client(late)), spawn);

    net.server().entity_mut(unit).remove::<(Captain, Armour, Zeal)>();
    net.settle();
    net.server().entity_mut(unit).insert((Zeal(4), Captain, Armour(8)));
    net.settle();
    let on_server = sorted_journal(net.server());
    assert_eq!((on_server.len(), sorted_journal(net.client(a))), (4, on_server));
}

#[test]
fn a_component_hook_finds_the_whole_entity() {
    use bevy_ecs::{lifecycle::HookContext, world::DeferredWorld};

    #[derive(Component, NetSync)]
    #[component(on_add = note_health)]
    struct Badge;

    fn note_health(mut world: DeferredWorld, context: HookContext) {
        let hp = world.get::<Health>(context.entity).map(|health| health.hp);
        world.resource_mut::<Journal>().note(format!("{hp:?}"));
    }

    let (mut net, [a]) = serve(game(|app| app.sync_component::<Badge>()));
    net.spawn((Badge, health(6)));
    net.settle();
    assert_eq!(net.journal(a), ["Some(6)"]);
}

#[test]
fn parents_come_into_scope_before_their_children_in_a_snapshot_of_any_length() {
    let (mut net, [a]) = serve(game(|app| {
        app.add_observer(
            |on: OnAdd<InScope>,
             parents: Query<&ChildOf>,
             shown: Query<(), With<InScope>>,
             mut journal: ResMut<Journal>| {
                if let Ok(child_of) = parents.get(on.entity) {
                    journal.note(shown.contains(child_of.parent()));
                }
            },
        )
    }));
    // Each is older than its parent, and so large that they take many ticks to send.
    let chain: Vec<_> = (0..8).map(|_| net.spawn(Blob(vec![0; 30_000]))).collect();
    for pair in chain.windows(2) {
        net.server().entity_mut(pair[0]).insert(ChildOf(pair[1]));
    }
    net.settle();
    let late = net.add_client();
    net.settle();
    assert_eq!([a, late].map(|client| net.journal(client)), [["true"; 7]; 2]);
}

#[test]
fn a_replica_lacks_a_required_component_that_the_servers_entity_lacks() {
    let (mut net, [a]) = serve(army);
    let [stripped_early, stripped_late] = [(); 2].map(|()| net.spawn(Captain));
    net.server().entity_mut(stripped_early).remove::<Armour>();
    net.settle();
    net.server().entity_mut(stripped_late).remove::<Armour>();
    let late = net.add_client();
    net.run_for(millis(200));
    for client in [a, late] {
        let world = net.client(client);
        assert_eq!((count::<Captain>(world), count::<Armour>(world)), (2, 0));
    }
}

#[test]
fn a_required_private_component_is_only_its_owners() {
    let (mut net, [a, b]) = serve(army);
    let spy = net.spawn_for(a, (Spy, Orders(5)));
    net.run_for(millis(200));
    let orders = [a, b].map(|client| net.seen::<Orders>(client, spy).map(|orders| orders.0));
    assert_eq!(orders, [Some(5), None]);
}

#[test]
fn a_component_may_require_networked() {
    let (mut net, [a]) = serve(army);
    let outer = net.server().spawn(Crate(1)).id();
    net.server().spawn((Crate(2), ChildOf(outer)));
    net.settle();
    net.assert_in_sync();
    net.client(a).commands().disconnect();
    net.step();
    assert_eq!(count::<Crate>(net.client(a)), 0);
    assert_nothing_logged();
}

#[test]
fn an_immutable_component_keeps_its_local_fields_when_it_changes() {
    #[derive(Component, NetSync)]
    #[component(immutable)]
    struct Banner {
        #[sync]
        team: u8,
        texture: u8,
    }

    let (mut net, [a]) = serve(game(|app| app.sync_component::<Banner>()));
    let banner = net.spawn(Banner { team: 1, texture: 0 });
    net.settle();
    net.on_replica(a, banner, |replica| _ = replica.insert(Banner { team: 1, texture: 9 }));
    net.server().entity_mut(banner).insert(Banner { team: 2, texture: 0 });
    net.settle();
    let seen = net.seen::<Banner>(a, banner).unwrap();
    assert_eq!((seen.team, seen.texture), (2, 9));
}
