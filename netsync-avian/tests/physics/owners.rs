//! Bodies that an owner simulates, and their handover.

use avian3d::prelude::*;

use crate::{
    game::{self, *},
    support::*,
};

/// A kinematic box that its owner drives.
fn plough(net: &mut TestNet, player: TestClient, at: Vec3) -> Entity {
    let body = (Block(Vec3::ONE), RigidBody::Kinematic, Transform::from_translation(at));
    net.spawn((body, SyncTransform::from_owner(), net.owner(player)))
}

/// The game, with no friction.
fn on_ice(app: &mut App) {
    game::plugin(app);
    app.insert_resource(DefaultFriction(Friction::ZERO));
}

fn puck() -> impl Bundle {
    (cube(1.0, Vec3::Y * 0.5), SyncTransform::from_owner())
}

#[test]
fn a_sliding_body_changes_hands_without_a_jump_or_a_loss_of_speed() {
    let (mut net, [a, b]) = join(TestNet::host(on_ice));
    let server = net.host_player();
    let body = net.spawn((puck(), LinearVelocity(Vec3::X * 4.0)));
    net.run_for(secs(3.0));
    // Each machine has to show the body with another delay afterwards, so the shown speed varies.
    for next in [a, b, server, a] {
        let owner = net.owner(next);
        net.on(server, body).insert(owner);
        for _ in 0..150 {
            let before = [server, a, b].map(|player| net.drawn(player, body));
            net.step();
            for (player, before) in [server, a, b].into_iter().zip(before) {
                let speed = (net.drawn(player, body) - before) * 60.0;
                assert!(
                    (-2.0..6.0).contains(&speed.x) && speed.yz().length() < 1.0,
                    "{player:?}: {speed}"
                );
            }
        }
        for machine in [server, a, b] {
            let kind = if machine == next { RigidBody::Dynamic } else { RigidBody::Kinematic };
            assert_eq!(net.get::<RigidBody>(machine, body), kind);
            assert!((net.get::<LinearVelocity>(machine, body).x - 4.0).abs() < 0.05);
        }
    }
    net.on(server, body).remove::<OwnedBy>();
    net.run_for(secs(0.1));
    assert_eq!(net.get::<RigidBody>(server, body), RigidBody::Dynamic);
    assert!((net.get::<LinearVelocity>(server, body).x - 4.0).abs() < 0.05);
    assert_eq!(logs(), NOTHING);
}

#[test]
fn a_body_is_the_players_before_the_touch_and_the_servers_again_at_rest() {
    let (mut net, [player, other]) = join(TestNet::new(game::plugin));
    let server = net.host_player();
    let [near, far] = [6.0, 7.5].map(|x| net.spawn((cube(1.0, vec3(x, 0.5, 0.0)), TakenOnTouch)));
    let plough = plough(&mut net, player, Vec3::Y * 0.55);
    net.run_for(secs(2.0));
    net.on(player, plough).insert(LinearVelocity(Vec3::X * 4.0));
    while net.place(player, plough).x < 4.95 {
        net.step();
    }
    assert_eq!(net.get::<RigidBody>(player, near), RigidBody::Dynamic);
    net.run_for(secs(1.0));
    assert!(net.on(player, far).contains::<LocallyOwned>());
    assert!(net.place(player, far).x > net.place(player, plough).x + 1.9);

    net.on(player, plough).insert(LinearVelocity(Vec3::NEG_X));
    net.run_for(secs(6.0));
    for body in [near, far] {
        assert!(!net.on(server, body).contains::<OwnedBy>());
        assert!(net.place(server, body).x > 9.0);
        assert_eq!(
            [player, other].map(|machine| net.place(machine, body)),
            [net.place(server, body); 2]
        );
    }
    assert_eq!(logs(), NOTHING);
}

#[test]
fn a_touch_takes_neither_what_the_game_has_given_away_nor_what_is_hidden() {
    let (mut net, [player, holder]) = join(TestNet::new(game::plugin));
    let server = net.host_player();
    let grabbed = net.spawn((cube(1.0, vec3(1.02, 0.5, 0.0)), TakenOnTouch, net.owner(holder)));
    let hidden = HiddenFrom(vec![net.client_entity(player)]);
    let hidden = net.spawn((cube(1.0, vec3(-1.02, 0.5, 0.0)), TakenOnTouch, hidden));
    let free = net.spawn((cube(1.0, vec3(-0.2, 0.5, 1.02)), TakenOnTouch));
    plough(&mut net, player, Vec3::Y * 0.55);
    net.run_for(secs(3.0));
    assert_eq!(net.get::<OwnedBy>(server, grabbed), net.owner(holder));
    assert_eq!(net.get::<OwnedBy>(server, free), net.owner(player));
    assert_eq!(net.replica(player, hidden), None);

    net.client(player).commands().disconnect();
    net.run_for(secs(2.0));
    assert_eq!(net.get::<RigidBody>(server, free), RigidBody::Dynamic);
}

#[test]
fn the_server_overrules_an_owner_by_avians_components() {
    let (mut net, [player]) = join(TestNet::new(on_ice));
    let server = net.host_player();
    let body = net.spawn((puck(), net.owner(player)));
    net.run_for(secs(2.0));
    net.on(server, body)
        .insert((Position::from_xyz(0.0, 0.5, 20.0), LinearVelocity(Vec3::X * 3.0)));
    net.run_for(secs(1.0));
    let place = net.place(player, body);
    assert!(place.x > 2.0 && (place.z - 20.0).abs() < 0.02, "{place}");
}

#[test]
fn replays_leave_an_owners_body_and_local_debris_alone() {
    #[derive(Component)]
    struct Pushed;

    let push = |mut pushed: Query<&mut LinearVelocity, With<Pushed>>| {
        for mut velocity in &mut pushed {
            velocity.z += 0.01;
        }
    };
    let (mut net, [player]) = join(TestNet::new(move |app: &mut App| {
        on_ice(app);
        app.add_systems(Simulate, push.after(run));
    }));
    net.spawn((runner(Vec2::Y * 9.0), net.owner(player)));
    let owned = net.spawn((puck(), net.owner(player)));
    net.run_for(secs(2.0));
    net.force_replays(player, true);
    let falling = (RigidBody::Dynamic, Collider::sphere(0.2), Transform::from_xyz(0.0, 50.0, 5.0));
    let debris = net.client(player).spawn((falling, Pushed)).id();
    net.on(player, owned).insert((LinearVelocity(Vec3::X * 2.0), Pushed));
    net.run_for(secs(2.0));
    for body in [debris, net.replica(player, owned).unwrap()] {
        let speed = net.client(player).get::<LinearVelocity>(body).unwrap().z;
        assert!((speed - 1.2).abs() < 0.1, "{speed}");
    }
    assert!((net.place(player, owned).x - 4.0).abs() < 0.15);
    assert!(
        (net.client(player).get::<Transform>(debris).unwrap().translation.y - 30.4).abs() < 1.5
    );
}

#[test]
fn nothing_that_an_owner_sends_breaks_the_servers_physics() {
    let (mut net, [_]) = join(TestNet::new(game::plugin));
    let server = net.host_player();
    // This client has no physics, which would keep it from sending such values.
    let cheat = net.add_app(|app| {
        game::plugin(app);
        app.configure_sets(PreSimulate, NetPhysicsSystems.run_if(|| false));
        app.add_systems(Last, |mut schedules: ResMut<Schedules>| {
            schedules.insert(Schedule::new(PostSimulate)).map_or((), drop)
        });
    });
    net.connect(cheat);
    net.settle();
    let bystander = net.spawn(cube(1.0, vec3(0.9, 0.5, 0.0)));
    let body = net.spawn((ball(Vec3::Y * 0.5), SyncTransform::from_owner(), net.owner(cheat)));
    net.spawn((
        RigidBody::Kinematic,
        Collider::sphere(0.1),
        ChildOf(body),
        LinearVelocity(Vec3::Y),
    ));
    net.run_for(secs(1.0));
    let scales =
        [Vec3::ZERO, Vec3::splat(1e30), vec3(0.0, 1.0, 2.0), vec3(-1.0, 1e-30, 1e5), Vec3::ONE];
    let places =
        scales.map(Transform::from_scale).into_iter().chain([Transform::from_xyz(1e13, 0.0, 0.0)]);
    for place in places {
        net.on(cheat, body).insert((
            place,
            SyncVelocity { linear: Vec3::splat(1e13), angular: Vec3::splat(1e12) },
        ));
        net.run_for(secs(0.4));
        assert!(net.place(server, bystander).is_finite());
        assert!(net.place(server, body).length() < 1e9);
    }
    assert!(net.get::<SyncVelocity>(server, body).linear.x > 1e4, "nothing has arrived");
}

#[test]
fn a_touch_takes_what_is_joined_and_loses_it_with_the_room_or_the_link() {
    for changes_room in [true, false] {
        let (mut net, [player, stayer]) = join(TestNet::new(|app: &mut App| {
            let plugin =
                NetSyncPlugin::default().with_timeout(secs(1.0)).with_grace_period(secs(60.0));
            app.add_plugins((plugin, game::plugin));
        }));
        let server = net.host_player();
        let room = net.spawn(Room::new("yard"));
        for client in [player, stayer].map(|player| net.client_entity(player)) {
            net.server().commands().entity(client).move_to_room(room);
        }
        let links = [1.02, 3.0]
            .map(|x| net.spawn((cube(1.0, vec3(x, 0.5, 0.0)), TakenOnTouch, InRoom(room))));
        net.spawn(DistanceJoint::new(links[0], links[1]));
        plough(&mut net, player, Vec3::Y * 0.55);
        let carried =
            net.spawn((cube(1.0, Vec3::Z * 9.0), TakenOnTouch, InRoom(room), net.owner(player)));
        net.run_for(secs(1.0));
        assert_eq!(links.map(|link| net.get::<OwnedBy>(server, link)), [net.owner(player); 2]);

        if changes_room {
            let client = net.client_entity(player);
            net.server().commands().entity(client).move_to_room("cellar");
        } else {
            net.set_link(player, Link::ideal().with_loss(1.0));
            net.on(server, links[1]).insert(LinearVelocity(Vec3::Y));
        }
        net.run_for(secs(1.5));
        assert_eq!(net.get::<InRoom>(server, carried).0 != room, changes_room);
        for link in links {
            assert!(!net.on(server, link).contains::<KeepOnMove>());
            assert!(!net.on(server, link).contains::<OwnedBy>());
            assert_eq!(net.get::<InRoom>(server, link).0, room);
        }
    }
}

#[test]
fn a_throw_reaches_the_server_before_the_command_that_lets_go() {
    #[derive(ServerCommand, serde::Serialize, serde::Deserialize)]
    #[sync(on = Block)]
    struct LetGo;

    let (mut net, [player]) = join(TestNet::new(|app: &mut App| {
        on_ice(app);
        app.add_server_command(|command: FromClient<LetGo>, mut commands: Commands| {
            commands.entity(command.target()).remove::<OwnedBy>();
        });
    }));
    let server = net.host_player();
    let body = net.spawn((puck(), net.owner(player)));
    net.run_for(secs(2.0));
    let held = net.on(player, body).insert(LinearVelocity(Vec3::X * 8.0)).id();
    net.client(player).commands().entity(held).send_command(LetGo);
    net.run_for(secs(1.0));
    assert!((net.get::<LinearVelocity>(server, body).x - 8.0).abs() < 0.05);
}
