//! A programmer's mistakes are named.

use super::*;

#[derive(ServerCommand, Serialize, Deserialize)]
struct Shout;

#[test]
fn a_command_from_a_step_is_named_and_not_sent() {
    let shout = |boxers: Query<&Controls>, mut commands: Commands| {
        if boxers.iter().any(|controls| controls.punch) {
            commands.send_command(Shout);
        }
    };
    let (mut net, [who]) = boxers(move |app| {
        boxing(app);
        app.add_systems(Simulate, shout)
            .add_server_command(|_: FromClient<Shout>| -> () { panic!("it was sent") });
    });
    controls(&mut net, who).punch = true;
    net.settle();
    assert_eq!(logged_together(&["can't send `Shout`", "is called in `Simulate`"]), 2);
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build looks for it")]
fn a_forgotten_predict_or_filter_is_named() {
    #[derive(Component, NetSync)]
    struct Spin(#[sync(interpolate)] f32);
    let work = |mut tired: Query<&mut Health, With<Predicted>>, mut spinning: Query<&mut Spin>| {
        for mut health in &mut tired {
            health.hp += 1;
        }
        for mut spin in &mut spinning {
            spin.0 += 0.1;
        }
    };
    let (mut net, [(_, avatar)]) = boxers(move |app| {
        boxing(app);
        app.sync_component::<Spin>().add_systems(Simulate, work);
    });
    net.server().entity_mut(avatar).insert(health(0));
    net.spawn(Spin(0.0));
    net.run_for(secs(8));
    assert_eq!(logged_together(&["`Simulate` wrote to `Health.hp`", "mark it `predict`"]), 1);
    assert_eq!(logged_together(&["`Simulate` wrote to `Spin.0`", "With<Predicted>"]), 1);
    assert_eq!(logged("wrote to"), 2);
}

#[test]
fn an_input_that_is_not_finite_is_named_and_the_last_one_stays() {
    let (mut net, [who @ (player, avatar)]) = boxers(boxing);
    controls(&mut net, who).walk = Vec2::NAN;
    net.run_for(secs(1));
    assert_logged_once("`Controls.walk` can't be sent");
    assert_eq!(net.seen::<Transform>(player, avatar).unwrap().translation, Vec3::ZERO);
}

#[test]
fn a_clients_spawn_outside_a_step_is_named() {
    let (mut net, [(player, avatar)]) = boxers(boxing);
    net.on_replica(player, avatar, |avatar| _ = avatar.spawn_predicted(Shield));
    net.step();
    assert_logged_once("can't call `spawn_predicted`");
}

#[test]
fn a_client_with_another_step_is_refused() {
    let mut net = TestNet::new(boxing);
    let player = net.add_app(|app| {
        app.add_plugins(NetSyncPlugin::default().with_step_interval(millis(20)));
        boxing(app);
    });
    net.connect(player);
    net.settle();
    assert!(
        net.endings(player)[0].to_string().contains("`with_step_interval(20ms)` on the client")
    );
}

#[test]
#[should_panic = "`Keys` is an input, which must be a component"]
fn an_input_cant_be_a_resource() {
    #[derive(Resource, NetSync, Default)]
    #[sync(input)]
    struct Keys(#[sync] u8);
    App::new().sync_resource::<Keys>();
}

#[test]
#[should_panic = "`Outer.inner.0` has `predict`, so it can't have `from_owner`"]
fn a_nested_struct_cant_mix_predict_and_from_owner() {
    #[derive(NetSync)]
    struct Inner(#[sync(from_owner)] u8);
    #[derive(Component, NetSync)]
    struct Outer {
        #[sync(nested, predict)]
        inner: Inner,
    }
    App::new().sync_component::<Outer>();
}

#[test]
fn a_spawn_after_a_despawn_is_named_on_both_sides() {
    let burst = |boxers: Query<(Entity, &Controls)>, mut commands: Commands| {
        for (boxer, _) in boxers.iter().filter(|(_, controls)| controls.fire) {
            commands.entity(boxer).despawn_predicted();
            commands.entity(boxer).spawn_predicted(Shield);
        }
    };
    let (mut net, [who]) = boxers(move |app| {
        boxing(app);
        app.add_systems(Simulate, burst);
    });
    controls(&mut net, who).fire = true;
    net.settle();
    assert_eq!(logged("spawn before you despawn"), 2);
}

#[test]
#[should_panic = "`Controls` is an input; register it before any entity has one"]
fn an_input_is_registered_before_it_is_used() {
    let mut app = App::new();
    app.world_mut().spawn(Controls::default());
    app.sync_component::<Controls>();
}
