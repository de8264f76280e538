//! The random things that a run does.

use std::rc::Rc;

use fastrand::Rng;

use super::{fighters, game::*, holdings, movers, scenery, sight, vandal};
use crate::support::*;

pub struct Player {
    pub client: TestClient,
    pub number: usize,
    /// Reliable calls sent to it, and by it.
    pub rpcs: u32,
    pub commands: u32,
    pub given_parents: vandal::GivenParents,
}

pub struct Script {
    pub net: TestNet,
    pub players: Vec<Player>,
    game: Rc<dyn Fn(&mut App)>,
    rng: Rng,
    history: History,
    units: Vec<Entity>,
    rooms: [Entity; 3],
    tags: u32,
    joined: usize,
    /// Apps whose player has quit or was kicked.
    gone: Vec<TestClient>,
    ids_that_left: Vec<ClientId>,
    pub has_grid: bool,
    /// Backlogs, budgets and links may be too small for what the server sends.
    is_tight: bool,
    /// Clients damage their replicas.
    has_vandals: bool,
    has_fighters: bool,
}

/// Mostly a moment before a counter of ticks or of milliseconds would wrap, if it were narrower.
fn uptime(rng: &mut Rng) -> Duration {
    let unit = if rng.bool() { Duration::from_nanos(1_000_000_000 / 30) } else { millis(1) };
    let count = [0, 1 << 15, 1 << 16, 1 << 24, 1 << 31, u32::MAX][rng.usize(..6)];
    (unit * count).saturating_sub(millis(rng.u64(..4000)))
}

impl Script {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (history, is_tight, on_host) = (History::new(rng.u8(..3) == 0), rng.bool(), rng.bool());
        let plugin = NetSyncPlugin::default()
            .with_send_interval([Duration::ZERO, secs(1) / 30, millis(100)][rng.usize(..3)])
            .with_connect_timeout(secs(60))
            .with_timeout(if history.has_outages() { millis(600) } else { secs(60) })
            .with_grace_period(secs(600))
            .with_uptime(uptime(&mut rng))
            .with_max_backlog(if is_tight && rng.bool() { 20_000 } else { 4 << 20 });
        let has_grid = rng.bool();
        let plugin = if has_grid {
            plugin.with_interest_grid(InterestGrid::xz(sight::CELL))
        } else {
            plugin
        };
        let (shared, entitled) = (history.clone(), holdings::Entitled::default());
        let game = move |app: &mut App| {
            build(app.add_plugins(plugin.clone()), &shared);
            holdings::build(app, &entitled);
        };
        let mut net =
            if on_host { TestNet::host(game.clone()) } else { TestNet::new(game.clone()) };
        net.spawn(Frame(0));
        holdings::load_level(net.server());
        // Its keys get their room at the next tick.
        net.run_for(millis(200));
        let rooms = [(); 3].map(|()| net.server().spawn(Room::default()).id());
        let (has_vandals, has_fighters) = (rng.bool(), rng.u8(..4) != 0);
        let mut script = Self {
            net,
            players: Vec::new(),
            game: Rc::new(game),
            rng,
            history,
            units: Vec::new(),
            rooms,
            tags: 0,
            joined: 0,
            gone: Vec::new(),
            ids_that_left: Vec::new(),
            has_grid,
            is_tight,
            has_vandals,
            has_fighters,
        };
        if on_host {
            script.add_player(script.net.host_player());
        }
        script.join();
        script
    }

    fn add_player(&mut self, client: TestClient) {
        self.net.client(client).resource_mut::<Seen>().may_be_stale =
            self.is_tight || self.history.has_outages();
        self.players.push(Player {
            client,
            number: self.joined,
            rpcs: 0,
            commands: 0,
            given_parents: Default::default(),
        });
        self.joined += 1;
    }

    fn join(&mut self) {
        let is_offline =
            |client: &mut TestClient| self.net.state(*client) == ConnectionState::Offline;
        let former = self.gone.extract_if(.., is_offline).next();
        let client = former.unwrap_or_else(|| self.net.add_app(&*self.game));
        *self.net.client(client).resource_mut() = Seen::default();
        self.connect(client);
        self.spoil_link(client);
        if self.rng.bool() {
            holdings::load_level(self.net.client(client));
        }
        self.add_player(client);
    }

    /// What it owns goes with it, but for units, whose history is recorded ahead of the frame.
    fn leave(&mut self, at: usize) {
        let Player { client, .. } = self.players.swap_remove(at);
        self.net.set_frozen(client, false);
        self.ids_that_left.push(self.net.client(client).resource::<LocalClient>().id());
        if self.rng.bool() {
            let entity = self.net.client_entity(client);
            self.net.server().commands().kick(entity, "bye");
        } else {
            self.net.client(client).commands().disconnect();
        }
        self.gone.push(client);
    }

    /// A client that times out before its welcome has nothing to resume, and starts over.
    fn connect(&mut self, client: TestClient) {
        if self.net.state(client) == ConnectionState::Offline {
            let config = self.net.client_config(client).with_reconnect();
            self.net.client(client).commands().connect(config);
            self.net.client(client).flush();
        }
    }

    fn spoil_link(&mut self, client: TestClient) {
        let rng = &mut self.rng;
        let link = Link::ideal()
            .with_delay(millis(rng.u64(..150)))
            .with_jitter(millis(rng.u64(..100)))
            .with_loss(rng.f64() * 0.3)
            .with_duplicates(rng.f64() * 0.2)
            .with_bursts(rng.f64() * 0.02, rng.u32(..12))
            .with_seed(rng.u64(..));
        let bottleneck = link.with_bottleneck(
            Bandwidth::bytes_per_second(rng.u32(10_000..100_000)),
            millis(rng.u64(..1000)),
        );
        self.net.set_link(client, if self.is_tight && rng.bool() { bottleneck } else { link });
    }

    pub fn step(&mut self) {
        for _ in 0..self.rng.usize(..8) {
            self.edit_world();
        }
        self.net.server().flush();
        let server = self.net.server();
        let clients: Vec<_> =
            server.query_filtered::<Entity, With<ClientId>>().iter(server).collect();
        for _ in 0..self.rng.usize(..6) {
            movers::edit(server, &mut self.rng, &self.rooms, &clients);
        }
        if self.has_fighters && self.rng.bool() {
            fighters::edit(server, &mut self.rng, &self.rooms, &clients);
        }
        for _ in 0..self.rng.usize(..8) {
            holdings::edit(server, &mut self.rng, &self.rooms, &clients);
        }
        for _ in 0..self.rng.usize(..6) {
            scenery::edit(server, &mut self.rng, &self.rooms, &clients);
        }
        if self.rng.u8(..100) == 0 {
            holdings::reload_level(server);
        }
        for _ in 0..self.rng.usize(..4) {
            sight::edit(server, &mut self.rng, &self.rooms, &clients, self.has_grid);
            holdings::note_entitlements(server);
        }
        for player in &mut self.players {
            movers::steer(self.net.client(player.client), &mut self.rng);
            fighters::play(self.net.client(player.client), Some(&mut self.rng));
            if self.has_vandals && player.client != self.net.host_player() && self.rng.bool() {
                let world = self.net.client(player.client);
                vandal::damage(world, &mut self.rng, &mut player.given_parents);
            }
        }
        self.disturb_player();
        self.net.server().flush();
        record(self.net.server());
        holdings::note_entitlements(self.net.server());
        self.net.set_frame_time(millis(self.rng.u64(5..50)));
        self.net.step();
    }

    fn remote_players(&self) -> Vec<TestClient> {
        let clients = self.players.iter().map(|player| player.client);
        clients.filter(|&client| client != self.net.host_player()).collect()
    }

    pub fn calm_down(&mut self) {
        self.net.set_frame_time(secs(1) / 30);
        for player in &self.players {
            self.net.set_frozen(player.client, false);
            fighters::play(self.net.client(player.client), None);
            holdings::load_level(self.net.client(player.client));
        }
        let remote = self.remote_players();
        for client in std::mem::take(&mut self.gone) {
            self.net.client(client).commands().disconnect();
        }
        // So short a timeout would keep ending a bad link.
        for _ in 0..if self.history.has_outages() { 3 } else { 0 } {
            for &client in &remote {
                self.net.set_link(client, Link::wan());
                self.connect(client);
            }
            self.net.run_for(secs(2));
        }
        // A goodbye may have been lost, and the server would go on waiting for that player.
        let mut clients = self.net.server().query::<(Entity, &ClientId)>();
        let left =
            clients.iter(self.net.server()).filter(|(_, id)| self.ids_that_left.contains(id));
        for client in left.map(|(client, _)| client).collect::<Vec<_>>() {
            self.net.server().commands().kick(client, "bye");
        }
    }

    fn edit_world(&mut self) {
        let rng = &mut self.rng;
        if self.units.is_empty() || rng.u8(..10) == 0 {
            self.tags += 1;
            // Ballast makes a snapshot take several ticks.
            let ballast = Blob(vec![0; if rng.u8(..4) == 0 { 9000 } else { 0 }]);
            return self.units.push(self.net.spawn((
                Tag(self.tags),
                Stats::default(),
                Slow(0, 0.0),
                ballast,
            )));
        }
        let at = rng.usize(..self.units.len());
        let other = self.units[rng.usize(..self.units.len())];
        let mut unit = self.net.server().entity_mut(self.units[at]);
        let stats = unit.get::<Stats>().cloned().unwrap_or_default();
        let slow = unit.get::<Slow>().unwrap().0;
        let tag = unit.get::<Tag>().unwrap().0;
        let roams = Tag::roams(tag);
        let has_ballast = unit.get::<Blob>().is_some_and(|blob| !blob.0.is_empty());
        match rng.u8(..22) {
            0..=3 => _ = unit.insert(Stats { a: rng.u32(..3), b: rng.u32(..3), ..stats }),
            4..=5 => _ = unit.insert(Stats { a: rng.u32(..), ..stats }),
            6 => _ = unit.insert(Stats { text: "é".repeat(rng.usize(..900)), ..stats }),
            7 => _ = unit.remove::<Stats>(),
            8 => _ = unit.insert(Shield),
            9 => _ = unit.remove::<Shield>(),
            10..=12 => _ = unit.insert(Slow(slow + 1, if rng.bool() { f32::NAN } else { 1.0 })),
            13..=14 => _ = unit.insert(Links(vec![other; rng.usize(..3)])),
            15 => {
                self.history.note_withdrawal(tag);
                unit.remove::<Networked>();
            }
            16..=17 => _ = unit.insert(Networked),
            18 => {
                // Bevy is slow to reuse an index by itself.
                self.units[at] = unit.despawn_no_free();
                self.tags += 1;
                let successor = (Networked, Tag(self.tags), Slow(0, 0.0));
                self.net.server().spawn_at(self.units[at], successor).unwrap();
            }
            19 => _ = self.net.server().despawn(self.units.swap_remove(at)),
            _ if roams && rng.bool() => _ = unit.remove::<InRoom>(),
            _ if roams => _ = unit.insert(InRoom(self.rooms[rng.usize(..3)])),
            // A despawned target counts towards the backlog, which a few with ballast would fill.
            _ if unit.contains::<Networked>() && !(self.is_tight && has_ballast) => {
                self.net
                    .server()
                    .commands()
                    .entity(self.units[at])
                    .send_rpc(To::All, About { slow, frame: self.history.next_frame() });
            }
            _ => self.net.server().commands().flush_sync(),
        }
    }

    fn disturb_player(&mut self) {
        let at = self.rng.usize(..self.players.len());
        let Player { client, number, .. } = self.players[at];
        let remote = client != self.net.host_player();
        let frame = self.history.next_frame();
        let id = self.net.client(client).get_resource::<LocalClient>().map(LocalClient::id);
        let mut clients = self.net.server().query::<(Entity, &ClientId, Has<Away>)>();
        let seat = clients.iter(self.net.server()).find(|&(_, &other, _)| Some(other) == id);
        let admitted = seat.is_some_and(|(_, _, is_away)| !is_away);
        let to = seat.map(|(client, ..)| To::Client(client));
        match self.rng.u8(..47) {
            44 if remote && admitted && self.remote_players().len() > 1 => self.leave(at),
            40..=41 if remote && self.history.has_outages() => {
                self.net.set_link(client, dead_link())
            }
            42..=43 if remote && self.history.has_outages() => self.spoil_link(client),
            0 | 45 if self.players.len() < 4 => self.join(),
            1 if remote => self.spoil_link(client),
            2 if remote => self.net.set_frozen(client, true),
            3..=5 => self.net.set_frozen(client, false),
            // Commands wait for the welcome, and are lost if the client gives up before it.
            6..=15 if id.is_some() || !self.history.has_outages() => {
                let command = Counted { player: number, number: self.players[at].commands };
                self.net.client(client).commands().send_command(command);
                self.players[at].commands += 1;
            }
            16..=17 if let Some(to) = to => {
                let number = self.players[at].rpcs;
                let grenade = self.net.spawn(Grenade(number));
                self.net
                    .server()
                    .commands()
                    .entity(grenade)
                    .send_rpc(to, Bang { number })
                    .despawn();
                self.players[at].rpcs += 1;
            }
            18..=25 if let Some(to) = to => {
                self.net
                    .server()
                    .commands()
                    .send_rpc(to, Numbered { number: self.players[at].rpcs, frame });
                self.players[at].rpcs += 1;
            }
            26..=30 => self.net.server().commands().send_rpc(To::All, Loose { frame }),
            31..=33 if admitted && !self.units.is_empty() => {
                let (owner, unit) = (
                    self.net.client_entity(client),
                    self.units[self.rng.usize(..self.units.len())],
                );
                self.net.server().entity_mut(unit).insert((OwnedBy(owner), KeepOnLeave));
            }
            37 => holdings::load_level(self.net.client(client)),
            46 if remote => holdings::reload_level(self.net.client(client)),
            38..=39 if admitted && self.is_tight => {
                let budget = Bandwidth::bytes_per_second(self.rng.u32(4000..40_000));
                self.net.on_client(client, |client| _ = client.insert(budget));
            }
            34..=36 if admitted => {
                self.net.on_client(client, |client| {
                    movers::change_rooms(client, &mut self.rng, &self.rooms)
                });
            }
            _ => {}
        }
    }
}
