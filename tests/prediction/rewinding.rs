//! `Rewind`: a shot is judged against what its shooter saw.

use std::collections::BTreeMap;

use super::*;

#[derive(Component, NetSync, Default)]
struct Stance {
    #[sync(interpolate, precision = 0.01)]
    height: f32,
    #[sync]
    name: String,
}

/// What each shot has found, by its step.
#[derive(Resource, Default)]
pub struct Shots(pub BTreeMap<u64, Vec<Vec3>>);

fn shoot(
    guns: Query<(Entity, &Controls)>,
    rewind: Rewind<GlobalTransform>,
    step: Res<Step>,
    mut shots: ResMut<Shots>,
) {
    for (gun, _) in guns.iter().filter(|(_, controls)| controls.fire) {
        let seen: Vec<_> = rewind.seen_by(gun).map(|(_, place)| place.translation()).collect();
        assert_eq!(
            *shots.0.entry(step.number()).or_insert(seen.clone()),
            seen,
            "a replay saw another past"
        );
    }
}

pub fn sniping(app: &mut App) {
    boxing(app);
    app.init_resource::<Shots>().sync_component::<Stance>().add_systems(Simulate, shoot);
}

pub fn target(speed: f32) -> impl Bundle {
    (SyncTransform::default(), Rewindable, walks(speed))
}

/// Fires in the next step. Returns where the player then draws the target, and what each side finds.
fn shot(net: &mut TestNet, who: (TestClient, Entity), target: Entity) -> (Vec3, [Vec<Vec3>; 2]) {
    controls(net, who).fire = true;
    while net.client(who.0).resource::<Shots>().0.is_empty() {
        net.step();
    }
    let shown = drawn(net, who.0, target);
    net.run_for(millis(413));
    let found = [who.0, net.host_player()].map(|machine| {
        std::mem::take(&mut net.client(machine).resource_mut::<Shots>().0)
            .into_values()
            .flatten()
            .collect()
    });
    (shown, found)
}

#[test]
fn both_sides_find_a_fast_target_where_the_shooter_drew_it() {
    for (frames_a_second, is_stepped) in [(144, false), (60, true), (25, false)] {
        let (mut net, [who @ (player, _)]) = boxers(sniping);
        net.set_frame_time(millis(1));
        net.set_frame_time_of(net.host_player(), FRAME_60);
        net.set_frame_time_of(player, secs(1) / frames_a_second);
        net.force_replays(player, true);
        let target = net.spawn(target(20.0));
        if is_stepped {
            net.server().entity_mut(target).remove::<Walks>().insert(steps(20.0));
        }
        net.spawn((SyncTransform::default().with_interval(millis(500)), walks(1.0)));
        net.run_for(secs(6));
        for _ in 0..12 {
            let (shown, [on_client, on_server]) = shot(&mut net, who, target);
            assert_eq!(on_client, [shown]);
            assert!(
                on_server[0].distance(shown) < 0.02,
                "{on_server:?} for {shown} at {frames_a_second}"
            );
        }
    }
}

#[test]
fn a_child_is_found_in_the_world() {
    let (mut net, [who]) = boxers(sniping);
    let body = net.spawn((SyncTransform::default(), walks(10.0)));
    let head = net.spawn((
        SyncTransform::default(),
        Rewindable,
        ChildOf(body),
        Transform::from_xyz(0.0, 2.0, 0.0),
    ));
    net.run_for(secs(6));
    let (shown, [_, on_server]) = shot(&mut net, who, head);
    assert!(
        on_server.iter().any(|found| found.distance(shown) < 0.02),
        "{on_server:?} for {shown}"
    );
}

#[test]
fn what_the_shooter_predicts_could_not_see_or_has_lost_is_left_out() {
    let (mut net, [who @ (player, avatar)]) = boxers(sniping);
    net.server().entity_mut(avatar).insert(Rewindable);
    net.spawn_for(player, (boxer(), Rewindable));
    let hidden = HiddenFrom(vec![net.client_entity(player)]);
    net.spawn((target(1.0), hidden));
    let [stays, jumps, dies] = [(); 3].map(|()| net.spawn(target(1.0)));
    net.run_for(secs(6));
    net.server().commands().entity(jumps).teleport(Transform::IDENTITY);
    net.server().despawn(dies);
    net.spawn(target(1.0));
    let (_, [on_client, on_server]) = shot(&mut net, who, stays);
    assert_eq!([on_client.len(), on_server.len()], [3, 1]);
}

#[test]
fn a_hosts_player_rewinds_by_nothing() {
    let (mut net, [host, ..]) = three_players(sniping);
    let (who, target) = ((host, net.spawn_for(host, boxer())), net.spawn(target(20.0)));
    net.run_for(secs(1));
    let (shown, [found, _]) = shot(&mut net, who, target);
    assert_eq!(found, [shown]);
}

#[test]
fn only_interpolated_fields_go_back() {
    let look =
        |guns: Query<(Entity, &Controls)>, rewind: Rewind<Stance>, mut journal: ResMut<Journal>| {
            for (gun, _) in guns.iter().filter(|(_, controls)| controls.fire) {
                for (_, stance) in rewind.seen_by(gun) {
                    journal.note(format!("{} {}", stance.name, stance.height));
                }
            }
        };
    let (mut net, [who]) = boxers(move |app| {
        sniping(app);
        app.add_systems(Simulate, look);
    });
    let target = net.spawn((Rewindable, Stance { height: 1.8, name: "tall".into() }));
    net.run_for(secs(3));
    *net.edit::<Stance>(target) = Stance { height: 1.0, name: "short".into() };
    controls(&mut net, who).fire = true;
    net.settle();
    assert_eq!(take_journal(net.server()), ["short 1.8"]);
}

#[test]
fn an_owner_written_transform_is_refused_by_name() {
    let (mut net, [(player, _)]) = boxers(sniping);
    net.spawn_for(player, (SyncTransform::from_owner(), Rewindable));
    net.settle();
    assert_logged_once("is `Rewindable`, but its owner writes its `SyncTransform`");
}

#[test]
fn a_target_counts_as_hidden_or_not_as_it_was_for_the_shooter() {
    let (mut net, [who @ (player, _)]) = boxers(sniping);
    let client = net.client_entity(player);
    let (cloaks, uncloaks) =
        (net.spawn(target(1.0)), net.spawn((target(-1.0), HiddenFrom(vec![client]))));
    net.run_for(secs(6));
    net.server().entity_mut(cloaks).insert(HiddenFrom(vec![client]));
    net.server().entity_mut(uncloaks).remove::<HiddenFrom>();
    let (shown, [_, on_server]) = shot(&mut net, who, cloaks);
    assert!(on_server.len() == 1 && on_server[0].distance(shown) < 0.02, "{on_server:?}");
}

#[test]
fn a_viewer_without_an_owner_sees_its_own_room_at_present() {
    #[derive(Component)]
    struct Turret;
    let watch = |turret: Single<Entity, With<Turret>>,
                 rewind: Rewind<Transform>,
                 mut shots: ResMut<Shots>| {
        shots.0.insert(0, rewind.seen_by(*turret).map(|(_, seen)| seen.translation).collect());
    };
    let (mut net, [_]) = boxers(move |app| {
        sniping(app);
        app.add_systems(Simulate, watch.after(shoot));
    });
    let [here, there] =
        ["here", "there"].map(|name| InRoom(net.server().spawn(Room::new(name)).id()));
    net.spawn((Turret, Predicted, here));
    let near = net.spawn((target(5.0), here));
    net.spawn((target(-5.0), there));
    net.run_for(secs(1));
    let present = place(&mut net, near);
    assert_eq!(net.server().resource::<Shots>().0[&0], [present]);
}
