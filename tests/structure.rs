//! Spawns, despawns, inserts and removals.

use bevy_ecs::entity_disabling::Disabled;

use crate::support::*;

fn watched(app: &mut App) {
    base(app);
    app.add_observer(|on: OnAdd<Health>, of: Query<&Health>, mut journal: ResMut<Journal>| {
        journal.note(format!("add {}", of.get(on.entity).unwrap().hp));
    })
    .add_observer(|on: OnRemove<Health>, of: Query<&Health>, mut journal: ResMut<Journal>| {
        journal.note(format!("remove {}", of.get(on.entity).unwrap().hp));
    });
}

#[test]
fn spawn_insert_remove_and_despawn_arrive() {
    let (mut net, [a]) = serve(base);
    let unit = net.spawn(health(5));
    net.step();
    let replica = net.replica(a, unit).unwrap();
    assert_eq!(net.client(a).get(replica), Some(&health(5)));

    net.server().entity_mut(unit).insert(Shield).remove::<Health>();
    net.step();
    assert_eq!(net.client(a).get(replica), Some(&Shield));
    assert_eq!(net.client(a).get::<Health>(replica), None);

    net.server().despawn(unit);
    net.step();
    assert!(net.client(a).get_entity(replica).is_err());
}

#[test]
fn changes_on_frames_between_ticks_are_not_missed() {
    let (mut net, [a]) = serve(game(|app| {
        app.add_plugins(NetSyncPlugin::default().with_send_interval(millis(500)))
    }));
    net.set_frame_time(secs(1) / 240);
    let [stripped, doomed] = [1, 2].map(|hp| net.spawn((health(hp), Shield)));
    net.settle();
    net.server().entity_mut(stripped).remove::<Shield>();
    net.run_for(millis(50));
    net.server().despawn(doomed);
    net.run_for(millis(50));
    net.spawn(health(3));
    net.settle();
    net.assert_in_sync();
    assert_eq!((count::<Health>(net.client(a)), count::<Shield>(net.client(a))), (2, 0));
}

#[test]
fn a_despawn_carries_the_last_values() {
    let (mut net, [a]) = serve(game(|app| {
        app.add_observer(
            |on: OnDespawn<Health>,
             of: Query<(&Health, Has<Shield>)>,
             mut journal: ResMut<Journal>| {
                journal.note(format!(
                    "{:?}",
                    of.get(on.entity).map(|(health, shield)| (health.hp, shield))
                ));
            },
        )
    }));
    let unit = net.spawn((health(5), SendInterval(secs(60))));
    net.settle();
    net.edit::<Health>(unit).hp = 0;
    net.server().entity_mut(unit).insert(Shield);
    net.server().despawn(unit);
    net.settle();
    assert_eq!(net.journal(a), ["Ok((0, true))"]);
}

#[test]
fn removing_and_inserting_in_one_tick_is_a_removal_then_an_add() {
    let (mut net, [a]) = serve(watched);
    let unit = net.spawn(health(1));
    net.settle();
    net.server().entity_mut(unit).remove::<Health>().insert(health(2));
    net.settle();
    assert_eq!(net.journal(a), ["add 1", "remove 1", "add 2"]);
}

#[test]
fn inserting_and_removing_in_one_tick_leaves_nothing() {
    let (mut net, [a]) = serve(watched);
    let unit = net.spawn(());
    net.settle();
    let before = net.bytes_received(a);
    net.server().entity_mut(unit).insert(health(1)).remove::<Health>();
    net.settle();
    assert!(net.replica(a, unit).is_some());
    assert_eq!((net.journal(a).len(), net.bytes_received(a)), (0, before));
}

#[test]
fn an_id_that_is_reused_within_a_tick_is_another_entity() {
    let (mut net, [a]) = serve(watched);
    let old = net.spawn(health(1));
    net.settle();
    net.edit::<Health>(old).hp = 2;
    let new = net.server().despawn_no_free(old).unwrap();
    net.server().spawn_at(new, (Networked, health(7))).unwrap();
    assert_eq!(old.index(), new.index());
    net.step();
    net.edit::<Health>(new).hp = 8;
    net.settle();
    assert_eq!(net.journal(a), ["add 1", "add 7", "remove 2"]);
    net.assert_in_sync();
}

#[test]
fn present_clients_and_later_joiners_agree_on_entities_at_the_edges() {
    let (mut net, [a]) = serve(base);
    let bare = net.spawn(());
    let marked_late = net.server().spawn(health(1)).id();
    let unmarked = net.spawn(health(2));
    let disabled = net.spawn(health(3));
    net.settle();
    assert_eq!(net.replica(a, marked_late), None);

    net.server().entity_mut(marked_late).insert(Networked);
    net.server().entity_mut(unmarked).remove::<Networked>();
    net.server().entity_mut(disabled).insert(Disabled);
    net.edit::<Health>(disabled).hp = 4;
    net.settle();
    net.server().entity_mut(disabled).remove::<Disabled>();
    let b = net.add_client();
    net.settle();
    for client in [a, b] {
        assert!(net.replica(client, bare).is_some());
        assert_eq!(net.seen(client, marked_late), Some(&health(1)));
        assert_eq!(net.seen(client, disabled), Some(&health(4)));
        assert_eq!(count::<InScope>(net.client(client)), 3);
    }
}

#[test]
fn an_entity_hidden_edited_and_shown_is_there_once_with_present_values() {
    for ticks in [0, 1, 50] {
        let (mut net, [a]) = serve(base);
        let unit = net.spawn((health(1), Shield));
        net.settle();
        net.server().entity_mut(unit).remove::<(Networked, Shield)>();
        net.edit::<Health>(unit).hp = 2;
        (0..ticks).for_each(|_| net.step());
        net.server().entity_mut(unit).insert(Networked);
        net.settle();
        net.assert_in_sync();
        assert_eq!(count::<Health>(net.client(a)), 1);
    }
}

#[test]
fn hiding_an_entity_does_not_leak_its_last_write() {
    let (mut net, [a]) = serve(watched);
    let unit = net.spawn(health(1));
    net.settle();
    net.edit::<Health>(unit).hp = 2;
    net.server().entity_mut(unit).remove::<Networked>();
    net.settle();
    assert_eq!(net.journal(a), ["add 1", "remove 1"]);
}

#[test]
fn a_game_may_despawn_or_strip_its_own_replicas() {
    let (mut net, [a]) = serve(base);
    let [despawned, stripped] = [1, 2].map(|hp| net.spawn((health(hp), Shield)));
    net.settle();
    net.on_replica(a, despawned, |replica| replica.despawn());
    net.on_replica(a, stripped, |replica| _ = replica.remove::<Health>());
    for unit in [despawned, stripped] {
        net.edit::<Health>(unit).hp = 9;
        net.server().entity_mut(unit).remove::<Shield>().insert(Blob(vec![1]));
    }
    net.settle();
    assert_eq!(net.seen(a, stripped), Some(&health(9)));
    net.server().despawn(despawned);
    net.settle();
    net.assert_in_sync();
    assert_nothing_logged();
}

#[test]
fn a_forgotten_registration_gets_one_warning_that_names_the_type() {
    #[derive(Component, NetSync)]
    struct Lantern(#[sync] bool);

    let (mut net, []) = serve(base);
    net.server().spawn(Lantern(true));
    net.step();
    assert_nothing_logged();
    net.spawn(Lantern(true));
    net.step();
    net.spawn((Lantern(true), Shield));
    net.step();
    assert_logged_once("`Lantern` is not synced; call `app.sync_component::<Lantern>()`");
}

#[test]
#[cfg(debug_assertions)]
fn a_client_that_spawns_a_networked_entity_is_warned_once() {
    let (mut net, [host, guest]) = host_and_guest(base);
    net.client(host).spawn(Networked);
    net.client(guest).spawn(LevelKey::new("gate"));
    net.settle();
    assert_nothing_logged();
    net.client(guest).spawn(Networked);
    net.settle();
    assert_logged_once("which sends it to nobody");
}

#[test]
fn a_synced_component_without_networked_stays_local_and_gets_one_warning() {
    let (mut net, [a]) = serve(base);
    let hidden = net.spawn(Shield);
    net.step();
    net.server().entity_mut(hidden).remove::<Networked>();
    net.step();
    assert_nothing_logged();
    for _ in 0..3 {
        net.server().spawn(health(1));
        net.run_for(secs(6));
    }
    assert_eq!(count::<Health>(net.client(a)), 0);
    assert_logged_once("stays on the server; to sync it, give that entity `Networked`");
}
