//! A move during which something ends, at each of its moments.

use std::collections::BTreeSet;

use super::*;

/// A machine that is frozen for good is one that was killed.
const MISHAPS: [(&str, fn(&mut Fleet)); 11] = [
    ("the source dies", |fleet| fleet.source.set_frozen(fleet.source.host_player(), true)),
    ("the target dies", |fleet| fleet.target.set_frozen(fleet.target.host_player(), true)),
    ("the player dies", |fleet| fleet.source.set_frozen(fleet.player, true)),
    ("the source stops", |fleet| fleet.source.server().commands().disconnect()),
    ("the target restarts", |fleet| {
        let config = fleet.target.server_config().with_fleet(key(), "garden");
        restart(&mut fleet.target, config);
    }),
    ("the player quits", |fleet| fleet.source.client(fleet.player).commands().disconnect()),
    ("the player is kicked", |fleet| fleet.source.server().commands().kick(fleet.client, "Bye.")),
    ("the client is despawned", |fleet| _ = fleet.source.server().try_despawn(fleet.client)),
    ("the way to the source fails", |fleet| fleet.source.set_link(fleet.player, dead_link())),
    ("the way to the target fails", |fleet| fleet.target.set_link(fleet.line, dead_link())),
    ("the target drains", |fleet| fleet.target.server().insert_resource(Draining)),
];

#[test]
fn whatever_ends_whenever_the_character_is_never_in_play_twice_or_lost_unnoticed() {
    let mut seen = BTreeSet::new();
    for (number, (name, mishap)) in MISHAPS.into_iter().enumerate() {
        for moment in 0..20 {
            let mut fleet = Fleet::new();
            let loss = if moment % 2 == number % 2 { 0.0 } else { 0.1 };
            let link =
                Link::ideal().with_delay(millis(20)).with_loss(loss).with_seed(moment as u64);
            fleet.source.set_link(fleet.player, link);
            fleet.target.set_link(fleet.line, link);
            let id = fleet.begin();
            fleet.run(moment as u32);
            mishap(&mut fleet);
            fleet.run(60);
            for net in [&mut fleet.source, &mut fleet.target] {
                net.set_frame_time(millis(500));
            }
            fleet.run(100);

            let case = format!("{name} after {moment} steps");
            let [here, there] = fleet.in_play();
            let ended = fleet.source.server().resource::<Moves>().ended.clone();
            match &ended[..] {
                [] => assert_eq!((name, here), ("the source dies", 0), "{case}"),
                [ended] => {
                    assert_eq!((ended.id, ended.payload()), (id, Some(&character())), "{case}");
                    seen.insert(match ended.outcome {
                        MoveOutcome::Moved => ("moved", there),
                        MoveOutcome::Stayed(_) => ("stayed", there),
                        MoveOutcome::InDoubt => ("in doubt", there),
                    });
                    if !matches!(ended.outcome, MoveOutcome::Stayed(_)) {
                        assert_eq!(all_with::<Health>(fleet.source.server()), [], "{case}");
                        let reasons = &fleet.source.server().resource::<Endings>().clients;
                        assert!(
                            matches!(
                                reasons[..],
                                [DisconnectReason::Moved | DisconnectReason::MoveInDoubt]
                            ),
                            "{case}"
                        );
                    }
                }
                _ => panic!("{case}: {ended:?}"),
            }
        }
    }
    assert_eq!(
        Vec::from_iter(seen),
        [("in doubt", 0), ("in doubt", 1), ("moved", 1), ("stayed", 0)]
    );
}

#[test]
fn a_player_who_has_its_ticket_arrives_although_the_source_shuts_down() {
    let mut fleet = Fleet::new();
    fleet.target.set_link(fleet.line, Link::ideal().with_delay(millis(200)));
    fleet.begin();
    // The offer has taken two round trips, and the receipt takes another.
    fleet.run(36);
    fleet.source.server().commands().disconnect();
    fleet.run(60);
    assert_eq!(fleet.outcomes(), [MoveOutcome::InDoubt]);
    assert_eq!(
        fleet.source.server().resource::<Endings>().clients,
        [DisconnectReason::MoveInDoubt]
    );
    assert_eq!(fleet.source.endings(fleet.player), []);
    assert_eq!(count::<LocallyOwned>(fleet.source.client(fleet.player)), 1);
}

#[test]
fn a_target_that_has_stalled_with_a_ticket_waiting_does_not_take_it() {
    let mut fleet = Fleet::new();
    fleet.source.set_link(fleet.player, Link::ideal().with_delay(millis(200)));
    fleet.begin();
    // The offer is on its way to the source.
    fleet.run(16);
    let target = fleet.target.host_player();
    fleet.target.set_frozen(target, true);
    fleet.run(900);
    assert_eq!(fleet.outcomes(), [MoveOutcome::InDoubt]);
    fleet.target.set_frozen(target, false);
    fleet.run(30);
    assert_eq!(fleet.in_play(), [0, 0]);
}

#[test]
fn a_game_that_always_tries_again_still_finds_a_kicked_players_character() {
    let mut fleet = Fleet::new();
    let world = fleet.source.server();
    world.add_observer(|ended: On<MoveEnded>, mut commands: Commands| {
        commands.move_to_server(ended.client, Destination::new("garden", 1), character());
    });
    world.add_observer(|_: On<ClientLeft>, all: Query<&Health>, mut journal: ResMut<Journal>| {
        journal.note(all.count())
    });
    fleet.target.set_link(fleet.line, dead_link());
    fleet.begin();
    fleet.source.server().commands().kick(fleet.client, "Bye.");
    fleet.run(5);
    assert_eq!(take_journal(fleet.source.server()), ["1"]);
}
