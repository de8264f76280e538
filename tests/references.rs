//! An `Entity` inside a field or a call arrives as the receiver's entity.

use std::collections::{BTreeSet, HashMap};

use crate::support::*;

#[derive(Component, NetSync)]
struct Friend(#[sync(hook = note_friend)] Option<Entity>);

fn note_friend(
    change: FieldChange<Option<Entity>>,
    all: Query<(Has<InScope>, Option<&Health>)>,
    mut journal: ResMut<Journal>,
) {
    journal.note(match change.new.map(|friend| all.get(friend)) {
        None => "nobody".into(),
        Some(Ok((true, health))) => format!("friend {}", health.unwrap().hp),
        Some(Ok((false, _))) => "unresolved".into(),
        Some(Err(_)) => "gone".into(),
    });
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
struct Handle(Entity);

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
enum Order {
    Follow(Entity),
    Escort { who: Box<Entity>, number: u64 },
}

#[derive(
    Component, NetSync, ServerCommand, ClientRpc, Serialize, Deserialize, Clone, Debug, PartialEq,
)]
enum Nest {
    Deep {
        bare: Entity,
        keys: HashMap<Entity, Vec<(Entity, u64)>>,
        set: BTreeSet<Entity>,
        handles: [Handle; 2],
        orders: Vec<Order>,
    },
}

/// `number` looks like an entity, and must not be taken for one.
fn nest(entity: Entity, number: u64) -> Nest {
    Nest::Deep {
        bare: entity,
        keys: [(entity, vec![(entity, number), (entity, u64::MAX)])].into(),
        set: [entity].into(),
        handles: [Handle(entity), Handle(Entity::PLACEHOLDER)],
        orders: vec![Order::Follow(entity), Order::Escort { who: Box::new(entity), number }],
    }
}

#[derive(Resource)]
struct Received(Nest);

fn friends(app: &mut App) {
    base(app);
    app.sync_component::<Friend>()
        .sync_component::<Nest>()
        .add_server_command(|nest: FromClient<Nest>, mut commands: Commands| {
            commands.insert_resource(Received(nest.into_inner()))
        })
        .add_client_rpc(|nest: FromServer<Nest>, mut commands: Commands| {
            commands.insert_resource(Received(nest.into_inner()))
        });
}

#[test]
fn entities_are_mapped_wherever_they_are_in_a_field_an_rpc_or_a_command() {
    let (mut net, [a]) = serve(friends);
    net.client(a).spawn_batch([(); 50]).count();
    let unit = net.spawn(health(1));
    let number = unit.to_bits();
    let holder = net.spawn(nest(unit, number));
    net.server().commands().send_rpc(To::All, nest(unit, number));
    net.settle();
    let replica = net.replica(a, unit).unwrap();
    assert_ne!(replica, unit);
    assert_eq!(net.seen(a, holder), Some(&nest(replica, number)));
    assert_eq!(net.client(a).resource::<Received>().0, nest(replica, number));

    net.client(a).commands().send_command(nest(replica, number));
    net.settle();
    assert_eq!(net.server().resource::<Received>().0, nest(unit, number));
}

#[test]
fn a_cycle_resolves_before_its_hooks_run() {
    let (mut net, [host, guest]) = host_and_guest(friends);
    let [pet, owner] = [1, 2].map(|hp| net.spawn(health(hp)));
    net.server().entity_mut(pet).insert(Friend(Some(owner)));
    net.server().entity_mut(owner).insert(Friend(Some(pet)));
    net.settle();
    let late = net.add_client();
    net.settle();
    for player in [host, guest, late] {
        let mut journal = net.journal(player);
        journal.sort();
        assert_eq!(journal, ["friend 1", "friend 2"]);
    }
}

#[test]
fn a_hidden_target_is_one_stable_entity_and_the_hook_runs_when_it_resolves() {
    let (mut net, players @ [_, guest]) = host_and_guest(friends);
    let target = net.server().spawn(health(7)).id();
    let holder = net.spawn(Friend(Some(target)));
    net.settle();
    let stand_in = net.seen::<Friend>(guest, holder).unwrap().0.unwrap();
    for _ in 0..2 {
        assert_eq!(net.client(guest).entity(stand_in).archetype().component_count(), 0);
        net.server().entity_mut(target).insert(Networked);
        net.settle();
        assert_eq!(net.replica(guest, target), Some(stand_in));
        net.server().entity_mut(target).remove::<Networked>();
        net.settle();
    }
    for player in players {
        assert_eq!(net.journal(player), ["unresolved", "friend 7", "friend 7"]);
    }
}

#[test]
fn a_stand_in_lasts_only_while_something_refers_to_it() {
    let (mut net, [a]) = serve(friends);
    let empty = entity_count(net.client(a));
    let hidden = net.server().spawn_empty().id();
    let [first, second] = [(); 2].map(|()| net.spawn(Friend(Some(hidden))));
    let named_once = net.server().spawn_empty().id();
    net.server().commands().send_rpc(To::All, nest(named_once, 0));
    net.settle();
    assert_eq!(entity_count(net.client(a)), empty + 3);
    net.edit::<Friend>(first).0 = None;
    net.settle();
    assert_eq!(entity_count(net.client(a)), empty + 3);
    net.server().despawn(second);
    net.settle();
    assert_eq!(entity_count(net.client(a)), empty + 1);
}

#[test]
fn a_reference_to_a_despawned_entity_never_finds_the_next_one_with_its_index() {
    let (mut net, [a]) = serve(friends);
    let old = net.spawn(health(1));
    let holder = net.spawn(Friend(Some(old)));
    net.settle();
    let new = net.server().despawn_no_free(old).unwrap();
    net.server().spawn_at(new, (Networked, health(2))).unwrap();
    let late = net.add_client();
    net.settle();
    for client in [a, late] {
        let friend = net.seen::<Friend>(client, holder).unwrap().0.unwrap();
        assert_eq!(net.client(client).get::<Health>(friend), None);
    }
    net.assert_in_sync();
}

#[test]
fn a_command_that_names_a_local_entity_is_an_error() {
    let (mut net, players) = host_and_guest(friends);
    for player in players {
        let local = net.client(player).spawn_empty().id();
        net.client(player).commands().send_command(nest(local, 0));
    }
    net.settle();
    assert_eq!(logged("can't send `Nest`: it names"), 2);
    assert!(!net.server().contains_resource::<Received>());
}

#[test]
fn a_command_cannot_point_a_handler_at_an_entity_that_is_not_networked() {
    let (mut net, [a]) = serve(friends);
    let secret = net.server().spawn_empty().id();
    let holder = net.spawn(Friend(Some(secret)));
    net.settle();
    let stand_in = net.seen::<Friend>(a, holder).unwrap().0.unwrap();
    net.client(a).commands().send_command(nest(stand_in, 0));
    net.settle();
    assert_eq!(net.server().resource::<Received>().0, nest(Entity::PLACEHOLDER, 0));
}
