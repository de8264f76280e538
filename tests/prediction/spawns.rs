//! Predicted spawns and despawns.

use super::*;

#[derive(Component, NetSync)]
struct Bullet {
    #[sync(predict)]
    steps_left: u8,
    #[sync(hook = note_calibre)]
    calibre: u8,
}

#[derive(Component)]
struct Tracer;

/// How many steps a machine's bullets live, if its gun works.
#[derive(Resource)]
struct Range(Option<u8>);

fn note_calibre(_: FieldChange<u8>, mut journal: ResMut<Journal>) {
    journal.note("calibre");
}

fn fire(guns: Query<(Entity, &Controls)>, range: Res<Range>, mut commands: Commands) {
    for (gun, _) in guns.iter().filter(|(_, controls)| controls.fire) {
        if let Some(steps_left) = range.0 {
            let bullet = Bullet { steps_left, calibre: 9 };
            commands.entity(gun).spawn_predicted((
                bullet,
                SyncTransform::default(),
                children![Tracer],
            ));
        }
    }
}

fn fly(
    mut bullets: Query<(Entity, &mut Bullet, &mut Transform), With<Predicted>>,
    mut commands: Commands,
) {
    for (entity, mut bullet, mut transform) in &mut bullets {
        transform.translation.z += 0.5;
        bullet.steps_left = bullet.steps_left.saturating_sub(1);
        if bullet.steps_left == 0 {
            commands.entity(entity).despawn_predicted();
        }
    }
}

fn shooting(app: &mut App) {
    boxing(app);
    let note_scope =
        |added: OnAdd<InScope>, bullets: Query<&Bullet>, mut journal: ResMut<Journal>| {
            if bullets.contains(added.entity) {
                journal.note("in scope");
            }
        };
    app.sync_component::<Bullet>()
        .insert_resource(Range(Some(60)))
        .add_observer(note_scope)
        .add_systems(Simulate, (fire, fly).chain().after(Walk));
}

/// Fires, and returns each enabled bullet that the player has in each frame, with how far it has flown.
fn film_shot(net: &mut TestNet, who: (TestClient, Entity)) -> Vec<(Entity, f32)> {
    controls(net, who).fire = true;
    let mut film = Vec::new();
    for _ in 0..120 {
        net.step();
        let world = net.client(who.0);
        let mut bullets = world.query_filtered::<(Entity, &Transform), With<Bullet>>();
        film.extend(
            bullets.iter(world).map(|(bullet, transform)| (bullet, transform.translation.z)),
        );
        assert_eq!(count::<Tracer>(world), count::<Bullet>(world));
    }
    assert_eq!(all_with::<Bullet>(net.client(who.0)), []);
    assert_eq!(all_with::<Tracer>(net.client(who.0)), []);
    film
}

#[track_caller]
fn assert_one_flight(film: &[(Entity, f32)], frames: usize) {
    let expected: Vec<_> = (1..=frames).map(|step| (film[0].0, step as f32 / 2.0)).collect();
    assert_eq!(film, expected);
}

#[test]
fn a_bullet_is_one_entity_on_one_path_from_the_press_to_its_end() {
    for is_forced in [false, true] {
        let (mut net, [who @ (player, _), (watcher, _)]) = boxers(shooting);
        net.force_replays(player, is_forced);
        assert_one_flight(&film_shot(&mut net, who), 59);
        assert_eq!([net.journal(player), net.journal(watcher)], [["in scope", "calibre"]; 2]);
        assert_eq!(missed(&mut net, player), [""; 0]);
        assert_nothing_logged();
    }
}

#[test]
fn a_bullet_that_ends_before_the_server_has_spoken_is_not_shown_again() {
    for steps in [2, 3, 6] {
        let (mut net, [who @ (player, _)]) = boxers(shooting);
        for machine in [net.host_player(), player] {
            net.client(machine).insert_resource(Range(Some(steps)));
        }
        for _ in 0..2 {
            assert_one_flight(&film_shot(&mut net, who), usize::from(steps) - 1);
            net.step();
        }
        assert_eq!(missed(&mut net, player), [""; 0]);
    }
}

#[test]
fn a_spawn_that_the_server_refuses_ends_after_a_round_trip() {
    let (mut net, [who @ (player, _)]) = boxers(shooting);
    net.server().insert_resource(Range(None));
    assert!((9..16).contains(&film_shot(&mut net, who).len()));
    assert_eq!(missed(&mut net, player), ["spawn_predicted"]);
    net.server().insert_resource(Range(Some(60)));
    assert_one_flight(&film_shot(&mut net, who), 59);
}

#[test]
fn a_despawn_that_the_server_does_not_make_is_undone() {
    let (mut net, [who @ (player, _)]) = boxers(shooting);
    net.client(player).insert_resource(Range(Some(3)));
    let film = film_shot(&mut net, who);
    assert!(film.len() > 40 && film.iter().all(|(bullet, _)| *bullet == film[0].0), "{film:?}");
}

#[test]
fn a_press_that_counts_late_still_has_one_bullet() {
    let (mut net, [who @ (player, _)]) = boxers(shooting);
    net.set_links(player, clean().with_delay(millis(167)), clean());
    let film = film_shot(&mut net, who);
    assert!(film.len() > 50 && film.iter().all(|(bullet, _)| *bullet == film[0].0), "{film:?}");
    assert_eq!(net.journal(player), ["in scope", "calibre"]);
}

#[test]
fn another_kind_of_entity_under_the_same_key_replaces_the_predicted_one() {
    let (mut net, [who @ (player, avatar)]) = boxers(shooting);
    net.server().insert_resource(Range(None));
    net.server().commands().entity(avatar).spawn_predicted(health(5));
    assert!(film_shot(&mut net, who).len() < 16);
    assert_eq!(count::<Health>(net.client(player)), 1);
    net.assert_in_sync();
}

#[test]
fn a_spawn_takes_its_spawners_room_and_goes_with_the_session() {
    let (mut net, [who @ (player, avatar), (outsider, _)]) = boxers(shooting);
    let room = net.server().spawn(Room::new("range")).id();
    net.on_client(player, |client| _ = client.join_room(room));
    net.server().entity_mut(avatar).insert(InRoom(room));
    net.settle();
    assert_one_flight(&film_shot(&mut net, who), 59);
    assert_eq!(net.journal(outsider), [""; 0]);
    controls(&mut net, who).fire = true;
    net.step();
    net.client(player).commands().disconnect();
    net.step();
    assert_eq!(all_with::<Predicted>(net.client(player)), []);
}

#[test]
fn a_stream_of_bullets_on_a_bad_link_leaves_nothing_behind() {
    let (mut net, [who @ (player, _)]) = boxers(shooting);
    let before = entity_count(net.client(player));
    net.set_link(player, Link::wan().with_loss(0.2).with_jitter(millis(60)));
    for frame in 0..600 {
        controls(&mut net, who).fire = frame % 3 == 0;
        net.step();
        assert!(count::<Bullet>(net.client(player)) <= 24);
    }
    net.settle();
    assert_eq!(entity_count(net.client(player)), before);
    assert_eq!(net.journal(player).iter().filter(|line| *line == "calibre").count(), 200);
    net.assert_in_sync();
}

#[test]
fn a_spawn_that_the_server_never_has_predicted_becomes_a_plain_replica() {
    let (mut net, [who @ (player, _)]) = boxers(shooting);
    net.server().add_observer(|added: OnAdd<Predicted>, mut commands: Commands| {
        commands.entity(added.entity).remove::<Predicted>();
    });
    controls(&mut net, who).fire = true;
    net.settle();
    assert_eq!(
        [count::<Bullet>(net.client(player)), count::<Predicted>(net.client(player))],
        [1, 1]
    );
    net.assert_in_sync();
}

#[test]
fn a_spawn_ends_if_its_spawner_was_taken_away_before() {
    let (mut net, [who @ (player, avatar)]) = boxers(shooting);
    // The lead stays long for a while, so the last confirmation is of a step before the spawn.
    net.set_link(player, clean().with_delay(millis(200)));
    net.run_for(secs(6));
    net.set_link(player, clean());
    net.run_for(millis(500));
    net.server().entity_mut(avatar).remove::<OwnedBy>();
    assert!((1..16).contains(&film_shot(&mut net, who).len()));
    assert_eq!(count::<Predicted>(net.client(player)), 0);
}
