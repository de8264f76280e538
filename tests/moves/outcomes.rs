//! How a move ends when every machine runs.

use super::*;

#[test]
fn a_player_arrives_with_its_payload_and_sees_only_the_new_world() {
    let mut fleet = Fleet::new();
    fleet.source.spawn(Shield);
    fleet.target.spawn(Blob(vec![1]));
    fleet.source.set_link(fleet.player, Link::wan());
    fleet.target.set_link(fleet.line, Link::wan());
    let id = fleet.begin();
    fleet.run(90);

    assert_eq!(fleet.outcomes(), [MoveOutcome::Moved]);
    assert_eq!(fleet.source.server().resource::<Moves>().ended[0].id, id);
    assert_eq!(fleet.target.server().resource::<Moves>().arrived, [(id, character())]);
    assert_eq!(fleet.source.server().resource::<Endings>().clients, [DisconnectReason::Moved]);
    assert_eq!(all_with::<Health>(fleet.source.server()), []);
    assert_eq!(fleet.source.journal(fleet.player), ["garden.example:5000"]);
    assert_eq!(fleet.source.endings(fleet.player), []);
    assert_eq!(fleet.source.state(fleet.player), ConnectionState::Online);
    let world = fleet.source.client(fleet.player);
    assert_eq!(
        [count::<Shield>(world), count::<Blob>(world), count::<LocallyOwned>(world)],
        [0, 1, 1]
    );

    let mine = all_with::<Health>(world)[0];
    world.commands().entity(mine).send_command(Spend(7));
    fleet.run(30);
    assert_eq!(fleet.source.client(fleet.player).get::<Health>(mine).unwrap().hp, 70);
    assert_nothing_logged();
}

#[test]
fn a_player_stays_if_the_target_does_not_take_it() {
    fn named(config: ServerConfig) -> ServerConfig {
        config.with_fleet(key(), "garden")
    }
    fn choosy(app: &mut App) {
        fleet_game(app);
        app.add_admission(|applicant: Applicant<()>| {
            let hp = applicant.payload::<Character>().unwrap().hp;
            applicant.refuse(format!("{hp} is too weak."));
        });
    }
    fn newer(app: &mut App) {
        fleet_game(app);
        app.add_plugins(NetSyncPlugin::default().with_version("2"));
    }
    fn draining(app: &mut App) {
        fleet_game(app);
        app.insert_resource(Draining);
    }
    fn strict(app: &mut App) {
        fleet_game(app);
        app.add_plugins(
            NetSyncPlugin::default().with_limits(Limits::default().with_command_size(100)),
        );
    }
    let cases: [(fn(&mut App), fn(ServerConfig) -> ServerConfig, &str); 9] = [
        (fleet_game, |config| named(config).with_max_clients(0), "is full"),
        (fleet_game, |config| config, "in no fleet"),
        (
            fleet_game,
            |config| config.with_fleet(PrivateKey::generate(), "garden"),
            "another fleet key",
        ),
        (fleet_game, |config| config.with_fleet(key(), "vault"), "not \"garden\""),
        (
            fleet_game,
            |config| {
                named(config)
                    .with_private_key(key())
                    .with_public_address(([192, 0, 2, 1], 1).into())
            },
            "token",
        ),
        (choosy, named, "77 is too weak."),
        (newer, named, "version \"2\""),
        (draining, named, "shut down"),
        (strict, named, "invalid data"),
    ];
    for (game, configure, expected) in cases {
        let mut fleet = Fleet::with_target(game, configure);
        fleet.begin_with(Character { secret: "x".repeat(60_000), ..character() });
        let reason = fleet.why_it_stays();
        assert!(reason.contains(expected), "{reason} is not {expected}");
    }
}

#[test]
fn a_payload_that_the_target_cannot_read_is_not_lost() {
    #[derive(Serialize, Deserialize)]
    struct Character {
        hp: u8,
    }
    let mut fleet = Fleet::new();
    fleet.begin_with(Character { hp: 1 });
    assert!(fleet.why_it_stays().contains("Its `Character` is another type"));
    let mut fleet = Fleet::new();
    fleet.begin_with(7_u8);
    assert!(fleet.why_it_stays().contains("accept_moves::<u8>"));
}

#[test]
fn a_player_who_has_stayed_can_be_moved_again() {
    let mut fleet = Fleet::new();
    fleet.target.set_link(fleet.line, dead_link());
    fleet.begin();
    assert_eq!(fleet.why_it_stays(), "The other server can't be reached.");
    fleet.target.set_link(fleet.line, Link::ideal());
    fleet.begin();
    fleet.run(30);
    assert_eq!(fleet.outcomes()[1..], [MoveOutcome::Moved]);
}

#[test]
fn a_moving_player_is_out_of_play_and_its_commands_wait() {
    let mut fleet = Fleet::new();
    let hat = fleet.source.spawn((Shield, ChildOf(fleet.character)));
    let house = fleet.source.spawn_for(fleet.player, (Blob(Vec::new()), KeepOnLeave));
    let stored = fleet.source.spawn_for(fleet.player, (Shield, Disabled));
    fleet.source.settle();
    fleet.target.set_link(fleet.line, dead_link());
    fleet.source.on_replica(fleet.player, fleet.character, |mine| _ = mine.send_command(Spend(7)));
    fleet.begin();
    fleet.run(60);
    let entities = [fleet.character, hat, house, stored];
    let disabled = |fleet: &mut Fleet| {
        entities.map(|entity| fleet.source.server().get::<Disabled>(entity).is_some())
    };
    assert_eq!(disabled(&mut fleet), [true, true, false, true]);
    assert!(fleet.source.server().get::<Moving>(fleet.client).is_some());
    assert_eq!(fleet.source.edit::<Health>(fleet.character).hp, 77);

    fleet.why_it_stays();
    assert_eq!(disabled(&mut fleet), [false, false, false, true]);
    assert_eq!(fleet.source.edit::<Health>(fleet.character).hp, 70);
}

#[test]
fn a_move_that_cannot_begin_ends_with_its_payload() {
    let mut fleet = Fleet::new();
    fleet.begin_with(vec![0_u8; 70_000]);
    assert!(fleet.why_it_stays().contains("with_command_size"));
    assert_eq!(
        fleet.source.server().resource::<Moves>().ended[0].payload::<Vec<u8>>().unwrap().len(),
        70_000
    );
    assert_logged_once("can't move");

    let mut fleet = Fleet::new();
    fleet.begin_with(fleet.character);
    assert!(fleet.why_it_stays().contains("the payload `Entity` can't be sent"));
}

#[test]
fn a_second_move_of_a_moving_player_never_says_that_it_stayed() {
    let mut fleet = Fleet::new();
    fleet.begin();
    fleet.begin();
    fleet.run(30);
    assert_eq!(fleet.outcomes(), [MoveOutcome::Moved]);
    assert_logged_once("it is moving already");
}
