//! Moves of a player from one server to another. Each server has a net of its own.

mod cheating;
mod crashes;
mod outcomes;

use std::sync::Mutex;

use netsync::PrivateKey;

use crate::support::*;

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub(crate) struct Character {
    pub(crate) hp: u32,
    pub(crate) secret: String,
}

pub(crate) fn character() -> Character {
    Character { hp: 77, secret: "the password is swordfish".into() }
}

/// How the moves from a server have ended, and which have come to it.
#[derive(Resource, Default)]
pub(crate) struct Moves {
    pub(crate) ended: Vec<MoveEnded>,
    pub(crate) arrived: Vec<(MoveId, Character)>,
}

#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(on = Health)]
struct Spend(u32);

pub(crate) fn fleet_game(app: &mut App) {
    base(app);
    app.init_resource::<Moves>()
        .accept_moves::<Character>()
        .add_server_command(|spend: FromClient<Spend>, mut all: Query<&mut Health>| {
            all.get_mut(spend.target()).unwrap().hp -= spend.0;
        })
        .add_observer(|on: On<MoveEnded>, mut moves: ResMut<Moves>| moves.ended.push(on.clone()))
        .add_observer(|on: On<ServerChanged>, mut journal: ResMut<Journal>| {
            journal.note(&on.address)
        })
        .add_observer(|on: On<ClientJoined>, mut moves: ResMut<Moves>, mut commands: Commands| {
            if let Some(character) = on.payload::<Character>() {
                commands.spawn((OwnedBy(on.client), health(character.hp)));
                moves.arrived.push((on.move_id().unwrap(), character));
            }
        });
}

pub(crate) fn key() -> PrivateKey {
    PrivateKey::from_bytes([7; 32])
}

fn restart(net: &mut TestNet, config: ServerConfig) {
    net.server().commands().disconnect();
    net.server().commands().start_server(config);
    net.server().flush();
}

/// Two servers, and a player with a character on the first.
struct Fleet {
    source: TestNet,
    target: TestNet,
    player: TestClient,
    /// The player's line in the target's net.
    line: TestClient,
    client: Entity,
    character: Entity,
}

impl Fleet {
    fn new() -> Self {
        Self::with_target(fleet_game, |config| config.with_fleet(key(), "garden"))
    }

    fn with_target(
        game: impl Fn(&mut App) + 'static,
        configure: impl FnOnce(ServerConfig) -> ServerConfig,
    ) -> Self {
        let mut target = TestNet::new(game);
        let config = configure(target.server_config());
        restart(&mut target, config);
        let line = target.add_app(|_| {});
        let ways = (0..3).map(|_| target.client_config(line)).collect();
        Self::join(target, line, ways)
    }

    /// Each move takes one of the `ways` to the target.
    fn join(target: TestNet, line: TestClient, ways: Vec<ClientConfig>) -> Self {
        let mut source = TestNet::new(fleet_game);
        let config = source.server_config().with_fleet(key(), "lobby");
        restart(&mut source, config);
        let player = source.add_app(fleet_game);
        let ways = Mutex::new(ways);
        let config = source.client_config(player).with_moves(move |_| ways.lock().unwrap().pop());
        source.client(player).commands().connect(config);
        source.client(player).flush();
        source.settle();
        let character = source.spawn_for(player, health(77));
        source.settle();
        Self { client: source.client_entity(player), source, target, player, line, character }
    }

    fn begin_with(
        &mut self,
        payload: impl Serialize + for<'a> Deserialize<'a> + Send + Sync + 'static,
    ) -> MoveId {
        let destination = Destination::new("garden", "garden.example:5000");
        let id = self.source.server().commands().move_to_server(self.client, destination, payload);
        self.source.server().flush();
        id
    }

    fn begin(&mut self) -> MoveId {
        self.begin_with(character())
    }

    /// Also checks that the character is never in play twice.
    fn run(&mut self, steps: u32) {
        for _ in 0..steps {
            self.source.step();
            self.target.step();
            assert!(self.in_play().iter().sum::<usize>() <= 1);
        }
    }

    /// The characters on the source, and those that have ever come to the target.
    fn in_play(&mut self) -> [usize; 2] {
        [
            count::<Health>(self.source.server()),
            self.target.server().resource::<Moves>().arrived.len(),
        ]
    }

    fn outcomes(&mut self) -> Vec<MoveOutcome> {
        let ended = &self.source.server().resource::<Moves>().ended;
        ended.iter().map(|ended| ended.outcome.clone()).collect()
    }

    /// Runs until the move is over, checks that the player plays on where it was, and returns why.
    #[track_caller]
    fn why_it_stays(&mut self) -> String {
        for _ in 0..1500 {
            if self.outcomes().is_empty() {
                self.run(1);
            }
        }
        self.run(10);
        let [MoveOutcome::Stayed(reason)] = &self.outcomes()[..] else {
            panic!("{:?}", self.outcomes())
        };
        assert_eq!(self.in_play(), [1, 0]);
        assert_eq!(count::<Moving>(self.source.server()), 0);
        assert_eq!(count::<Health>(self.source.client(self.player)), 1);
        self.source.assert_in_sync();
        reason.to_string()
    }
}
