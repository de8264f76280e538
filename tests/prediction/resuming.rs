//! A player whose connection is lost, and who comes back.

use super::*;

fn resumable_boxer() -> (TestNet, (TestClient, Entity)) {
    let (mut net, [player]) = serve(|app: &mut App| {
        app.add_plugins(NetSyncPlugin::default().with_timeout(secs(1)).with_grace_period(secs(30)));
        boxing(app);
    });
    net.client(player).commands().disconnect();
    net.settle();
    let config = net.client_config(player).with_reconnect();
    net.client(player).commands().connect(config);
    net.settle();
    let who = (player, net.spawn_for(player, boxer()));
    net.settle();
    (net, who)
}

#[test]
fn a_resumed_player_goes_on_with_the_input_that_it_holds() {
    let (mut net, who @ (player, avatar)) = resumable_boxer();
    controls(&mut net, who).walk = Vec2::X;
    net.run_for(secs(1));
    net.set_link(player, dead_link());
    net.run_for(secs(4));
    let stopped = place(&mut net, avatar).x;
    let predicted = net.seen::<Transform>(player, avatar).unwrap().translation.x;
    assert!(stopped < 1.5 * SPEED && predicted < 2.2 * SPEED, "{stopped} and {predicted}");
    net.set_link(player, clean());
    net.run_for(secs(8));
    assert!(place(&mut net, avatar).x > stopped + SPEED);
    controls(&mut net, who).walk = Vec2::ZERO;
    net.settle();
    net.assert_in_sync();
}

#[test]
fn a_resumed_player_looks_the_same_way_and_has_no_press_left() {
    let (mut net, who @ (player, avatar)) = resumable_boxer();
    controls(&mut net, who).yaw = 2.0;
    net.settle();
    net.set_link(player, dead_link());
    net.run_for(secs(4));
    controls(&mut net, who).punch = true;
    net.set_link(player, clean());
    for _ in 0..240 {
        net.step();
        assert!(net.edit::<Controls>(avatar).yaw > 1.9);
    }
    assert_eq!(net.state(player), ConnectionState::Online);
    assert_eq!(net.edit::<Boxer>(avatar).punches, 0);
}

#[test]
fn a_resumed_player_stops_predicting_what_it_has_lost_meanwhile() {
    let (mut net, (player, avatar)) = resumable_boxer();
    net.set_link(player, dead_link());
    net.run_for(secs(4));
    net.server().entity_mut(avatar).remove::<OwnedBy>();
    net.edit::<Boxer>(avatar).punches = 5;
    net.set_link(player, clean());
    net.run_for(secs(8));
    assert_eq!(count::<Predicted>(net.client(player)), 0);
    net.assert_in_sync();
}
