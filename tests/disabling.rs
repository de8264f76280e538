//! What the server disables is disabled for players.

use crate::support::*;

/// A disabling component of the game's own.
#[derive(Component)]
struct Asleep;

#[derive(ClientRpc, Serialize, Deserialize)]
#[sync(on = Health)]
struct Pop;

fn pooled(app: &mut App) {
    app.world_mut().register_disabling_component::<Asleep>();
    base(app);
    app.add_client_rpc(
        |pop: FromServer<Pop>, units: Query<&Health>, mut journal: ResMut<Journal>| {
            journal.note(units.contains(pop.target()));
        },
    );
}

fn is_disabled(net: &mut TestNet, client: TestClient, entity: Entity) -> bool {
    net.settle();
    net.assert_in_sync();
    assert!(net.replica(client, entity).is_some());
    net.seen::<Disabled>(client, entity).is_some()
}

#[test]
fn a_pooled_entity_is_disabled_with_its_meshes_for_present_players_and_joiners() {
    let (mut net, [a]) = serve(pooled);
    let bullet = net.spawn(health(1));
    net.settle();
    let replica = net.replica(a, bullet).unwrap();
    let mesh = net.client(a).spawn(ChildOf(replica)).id();
    net.server().entity_mut(bullet).insert(Disabled);
    let late = net.add_client();
    assert_eq!([a, late].map(|client| is_disabled(&mut net, client, bullet)), [true; 2]);
    assert!(net.client(a).entity(mesh).contains::<Disabled>());

    net.server().entity_mut(bullet).remove::<Disabled>();
    assert_eq!([a, late].map(|client| is_disabled(&mut net, client, bullet)), [false; 2]);
    assert!(!net.client(a).entity(mesh).contains::<Disabled>());
    assert_eq!(net.replica(a, bullet), Some(replica));
}

#[test]
fn a_write_under_the_games_own_disabling_component_arrives() {
    let (mut net, [a]) = serve(pooled);
    let unit = net.spawn((health(1), Asleep));
    assert!(is_disabled(&mut net, a, unit));
    net.edit::<Health>(unit).hp = 2;
    net.settle();
    assert_eq!(net.seen(a, unit), Some(&health(2)));
    net.server().entity_mut(unit).remove::<Asleep>();
    assert!(!is_disabled(&mut net, a, unit));
}

#[test]
fn an_rpc_finds_the_entity_that_goes_back_into_its_pool_with_it() {
    let (mut net, [a]) = serve(pooled);
    let bullet = net.spawn(health(1));
    net.settle();
    net.server().commands().entity(bullet).send_rpc(To::All, Pop).insert(Disabled);
    assert!(is_disabled(&mut net, a, bullet));
    assert_eq!(net.journal(a), ["true"]);
}

#[test]
fn a_system_sees_what_was_written_while_the_entity_was_disabled() {
    let note_changes = |changed: Query<&Health, Changed<Health>>, mut journal: ResMut<Journal>| {
        for health in &changed {
            journal.note(health.hp);
        }
    };
    let (mut net, [a]) = serve(game(move |app| app.add_systems(Update, note_changes)));
    let bullet = net.spawn((health(1), Disabled));
    net.settle();
    net.edit::<Health>(bullet).hp = 2;
    net.settle();
    net.server().entity_mut(bullet).remove::<Disabled>();
    net.settle();
    assert_eq!(net.journal(a), ["2"]);
}

#[test]
fn a_client_keeps_its_own_disabled_and_cannot_take_off_the_servers() {
    let (mut net, [a]) = serve(pooled);
    let culled = net.spawn(health(1));
    let pooled = net.spawn((health(1), Disabled));
    net.settle();
    net.on_replica(a, culled, |replica| _ = replica.insert(Disabled));
    net.on_replica(a, pooled, |replica| _ = replica.remove::<Disabled>());
    net.server().entity_mut(culled).insert(Disabled);
    net.settle();
    net.server().entity_mut(culled).remove::<Disabled>().insert(health(2));
    assert_eq!([culled, pooled].map(|entity| is_disabled(&mut net, a, entity)), [true; 2]);
    assert_eq!(net.seen(a, culled), Some(&health(2)));
}

#[test]
fn disabled_entities_end_with_the_session_on_both_sides() {
    let (mut net, [a]) = serve(pooled);
    let unit = net.spawn((health(1), Asleep));
    net.settle();
    let replica = net.replica(a, unit).unwrap();
    net.server().commands().disconnect();
    net.settle();
    assert!(net.server().get_entity(unit).is_err() && net.client(a).get_entity(replica).is_err());
}

#[test]
fn a_system_finds_an_entity_as_added_once_even_if_it_arrived_disabled() {
    let note_added = |added: Query<&Health, Added<Health>>, mut journal: ResMut<Journal>| {
        for health in &added {
            journal.note(health.hp);
        }
    };
    let (mut net, [a]) = serve(game(move |app| app.add_systems(Update, note_added)));
    let bullet = net.spawn((health(1), Disabled));
    for _ in 0..2 {
        net.server().entity_mut(bullet).insert(Disabled);
        net.settle();
        net.server().entity_mut(bullet).remove::<Disabled>();
        net.settle();
    }
    assert_eq!(net.journal(a), ["1"]);
}

#[test]
fn a_mesh_is_disabled_for_as_long_as_it_is_the_child_of_a_disabled_replica() {
    let (mut net, [a]) = serve(pooled);
    let bullet = net.spawn((health(1), Disabled));
    net.settle();
    let replica = net.replica(a, bullet).unwrap();
    let world = net.client(a);
    let mesh = world.spawn(ChildOf(replica)).id();
    world.flush();
    assert!(world.entity(mesh).contains::<Disabled>());
    world.entity_mut(mesh).remove::<ChildOf>();
    world.flush();
    assert!(!world.entity(mesh).contains::<Disabled>());
}

#[test]
fn an_entity_comes_out_of_its_pool_at_its_new_place() {
    let (mut net, [a]) = serve(pooled);
    let bullet =
        net.spawn((SyncTransform::default(), Transform::from_xyz(300.0, 0.0, 0.0), Disabled));
    net.run_for(secs(1));
    net.server().entity_mut(bullet).insert(Transform::IDENTITY).remove::<Disabled>();
    while net.seen::<Disabled>(a, bullet).is_some() {
        net.step();
    }
    assert_eq!(net.seen(a, bullet), Some(&Transform::IDENTITY));
}

#[test]
fn a_level_object_that_is_loaded_disabled_is_enabled_with_the_servers() {
    let (mut net, [a]) = serve(pooled);
    net.client(a).spawn((LevelKey::new("trap"), Disabled));
    let trap = net.spawn((LevelKey::new("trap"), Disabled));
    assert!(is_disabled(&mut net, a, trap));
    net.server().entity_mut(trap).remove::<Disabled>();
    assert!(!is_disabled(&mut net, a, trap));
}

#[test]
fn an_rpc_finds_the_entity_that_stops_being_networked_with_it() {
    let (mut net, [a]) = serve(pooled);
    let bullet = net.spawn(health(1));
    net.settle();
    net.server().commands().entity(bullet).send_rpc(To::All, Pop).remove::<Networked>();
    net.settle();
    assert_eq!(net.journal(a), ["true"]);
}
