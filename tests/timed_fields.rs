//! Fields with `timed`.

use crate::{drawing::*, support::*};

#[derive(Component, NetSync, Default)]
struct Armour {
    #[sync(timed, hook = note_points)]
    points: u32,
    #[sync(timed, diff)]
    dents: Vec<u8>,
    #[sync]
    paint: u8,
}

#[derive(Component, NetSync, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
#[sync(from_owner, timed)]
enum Gait {
    Standing,
    Running,
}

#[derive(ClientRpc, Serialize, Deserialize)]
#[sync(on = Armour, timed)]
struct Clang;

fn note_points(change: FieldChange<u32>, mut journal: ResMut<Journal>) {
    journal.note(change.new);
}

fn armoured(app: &mut App) {
    drawn_game(app);
    let clang = |clang: FromServer<Clang>, all: Query<&Armour>, mut journal: ResMut<Journal>| {
        journal.note(format!("clang at {}", all.get(clang.target()).unwrap().points));
    };
    app.sync_component::<Armour>().sync_component::<Gait>().add_client_rpc(clang);
}

fn armour(points: u32) -> Armour {
    Armour { points, ..Armour::default() }
}

fn points(net: &mut TestNet, player: TestClient, entity: Entity) -> Option<u32> {
    net.seen::<Armour>(player, entity).map(|armour| armour.points)
}

#[test]
fn armour_falls_in_the_frame_in_which_the_rocket_is_seen_to_land() {
    for interval in [33, 100, 200] {
        let (mut net, players @ [_, owner, _]) = three_players(armoured);
        // Most entities have the usual interval, whatever the rocket's.
        for _ in 0..3 {
            net.spawn((SyncTransform::default(), walks(1.0)));
        }
        let victims = [
            net.spawn(armour(9)),
            net.spawn((armour(9), SyncTransform::default())),
            net.spawn_for(owner, (armour(9), SyncTransform::from_owner())),
        ];
        let doomed = net.spawn(armour(9));
        let rocket =
            net.spawn((SyncTransform::default().with_interval(millis(interval)), walks(10.0)));
        net.run_for(secs(3));
        for victim in victims {
            net.edit::<Armour>(victim).points = 0;
        }
        net.server().despawn(doomed);
        net.server().despawn(rocket);
        for _ in 0..60 {
            net.step();
            for player in players {
                let flies = net.seen::<Transform>(player, rocket).is_some();
                let left = victims.map(|victim| points(&mut net, player, victim).unwrap());
                assert_eq!(left, [if flies { 9 } else { 0 }; 3], "{player:?}, {interval} ms");
                assert_eq!(points(&mut net, player, doomed).is_some(), flies);
            }
        }
        assert!(net.replica(owner, rocket).is_none());
    }
}

#[test]
fn a_change_goes_with_its_entitys_motion_and_other_fields_do_not_wait() {
    let (mut net, [_, guest, _]) = three_players(armoured);
    let runner =
        net.spawn((armour(9), SyncTransform::default().with_interval(millis(400)), walks(6.0)));
    net.run_for(secs(8));
    let hit_at = net.edit::<Transform>(runner).translation.x;
    *net.edit::<Armour>(runner) = Armour { points: 5, dents: vec![1], paint: 2 };
    net.run_for(millis(150));
    let seen = net.seen::<Armour>(guest, runner).unwrap();
    assert_eq!((seen.points, seen.dents.len(), seen.paint), (9, 0, 2));
    while points(&mut net, guest, runner) == Some(9) {
        net.step();
    }
    assert!((0.0..0.45).contains(&(drawn(&mut net, guest, runner).x - hit_at)));
    assert_eq!(net.seen::<Armour>(guest, runner).unwrap().dents, [1]);
}

#[test]
fn every_change_is_shown_in_order_and_before_the_timed_rpc_that_follows_it() {
    let (mut net, players) = three_players(armoured);
    let entity = net.spawn(armour(0));
    net.settle();
    for points in 1..=3 {
        net.edit::<Armour>(entity).points = points;
        net.edit::<Armour>(entity).dents.push(points as u8);
        net.server().commands().entity(entity).send_rpc(To::All, Clang);
        net.run_for(millis(67));
    }
    net.settle();
    for player in players {
        assert_eq!(
            net.journal(player),
            ["0", "1", "clang at 1", "2", "clang at 2", "3", "clang at 3"]
        );
    }
    net.assert_in_sync();
}

#[test]
fn no_change_is_lost_or_left_over_when_something_overtakes_it() {
    let overtakers: [fn(&mut EntityWorldMut); 3] = [
        |entity| _ = entity.remove::<Armour>(),
        |entity| _ = entity.remove::<Networked>(),
        |entity| _ = entity.remove::<Armour>().insert(armour(1)),
    ];
    for overtake in overtakers {
        let (mut net, [_, guest, _]) = three_players(armoured);
        let entity = net.spawn((armour(0), SyncTransform::default()));
        net.settle();
        *net.edit::<Armour>(entity) = Armour { points: 1, dents: vec![4, 5], paint: 0 };
        net.run_for(millis(34));
        overtake(&mut net.server().entity_mut(entity));
        net.settle();
        assert_eq!(net.journal(guest)[..2], ["0", "1"]);
        net.assert_in_sync();
    }
}

#[test]
fn an_owners_change_is_its_own_at_once_and_goes_with_its_motion_for_the_others() {
    let (mut net, [host, owner, watcher]) = three_players(|app| {
        armoured(app);
        let note = |avatar: Single<(&Gait, &Transform)>, mut journal: ResMut<Journal>| {
            if *avatar.0 == Gait::Running {
                journal.note(avatar.1.translation.x);
            }
        };
        app.add_systems(PostUpdate, note.after(NetSyncSystems::Interpolate));
    });
    let avatar = net.spawn_for(owner, (Gait::Standing, SyncTransform::from_owner()));
    net.run_for(secs(1));
    insert_on(&mut net, owner, avatar, walks(6.0));
    net.run_for(secs(5));
    *net.edit_on::<Gait>(owner, avatar) = Gait::Running;
    net.run_for(millis(150));
    assert_eq!(*net.edit::<Gait>(avatar), Gait::Running);
    net.run_for(secs(1));
    let [began_at, on_host, on_watcher] =
        [owner, host, watcher].map(|player| net.journal(player)[0].parse::<f32>().unwrap());
    for seen_at in [on_host, on_watcher] {
        assert!((0.0..0.35).contains(&(seen_at - began_at)), "{seen_at} for {began_at}");
    }
}
