//! Secure mode with a login service, a server and players that are each a process.

use std::{
    env,
    io::{BufRead, BufReader, Lines},
    process::{Child, ChildStdout, Command, Stdio},
    time::Instant,
};

use bevy_time::TimePlugin;
use netsync::{ConnectToken, PrivateKey};

use crate::support::*;

const ROLE: &str = "NETSYNC_TEST_ROLE";
const TEST: &str = "secure_processes::only_a_fresh_token_of_the_login_service_gets_a_player_in";

/// This test again, as another process that plays a role.
struct Process(Child, Lines<BufReader<ChildStdout>>);

impl Process {
    fn start(role: &[&str]) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args([TEST, "--exact", "--nocapture"]).env(ROLE, role.join(" "));
        let _alone = no_new_processes();
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self(child, lines)
    }

    fn says(&mut self) -> String {
        let said = self.1.find_map(|line| Some(line.unwrap().split_once("says: ")?.1.to_owned()));
        said.expect("it ended without a word")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn unhex(text: &str) -> Vec<u8> {
    (0..text.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap())
        .collect()
}

fn play(role: &str) {
    let key = |text| PrivateKey::from_bytes(unhex(text).try_into().unwrap());
    let mut app = App::new();
    app.add_plugins((
        TaskPoolPlugin::default(),
        TimePlugin,
        NetSyncPlugin::default().with_connect_timeout(secs(60)),
    ))
    .sync_component::<Health>()
    .add_observer(|on: On<ClientJoined>, accounts: Query<&AccountId>, mut commands: Commands| {
        commands.spawn((OwnedBy(on.client), health(accounts.get(on.client).unwrap().0 as u32)));
    })
    .add_observer(|_: On<WorldReady>, mine: Single<&Health, With<LocallyOwned>>| {
        println!("says: account {}", mine.hp)
    })
    .add_observer(|on: On<Disconnected>| println!("says: {}", on.reason));
    let world = app.world_mut();
    match role.split(' ').collect::<Vec<_>>()[..] {
        ["login", secret, server, account] => {
            let account = AccountId(account.parse().unwrap());
            let token =
                ConnectToken::issue(&key(secret), account, server.parse().unwrap(), secs(120));
            return println!("says: {}", hex(&token.unwrap().to_bytes()));
        }
        ["server", secret] => {
            world
                .commands()
                .start_server(ServerConfig::new("127.0.0.1:0").with_private_key(key(secret)));
            world.flush();
            println!("says: {}", world.resource::<ListeningOn>().addresses()[0]);
        }
        ["player", token] => {
            let token = ConnectToken::from_bytes(&unhex(token)).unwrap();
            world.commands().connect(ClientConfig::from_token(token));
        }
        ["stranger", server] => world.commands().connect(server),
        _ => panic!("there is no role {role:?}"),
    }
    world.flush();
    let start = Instant::now();
    while start.elapsed() < secs(90) {
        app.update();
        std::thread::sleep(millis(10));
    }
}

#[test]
fn only_a_fresh_token_of_the_login_service_gets_a_player_in() {
    if let Ok(role) = env::var(ROLE) {
        return play(&role);
    }
    let [key, other_key] = [(); 2].map(|()| hex(&PrivateKey::generate().to_bytes()));
    let mut server = Process::start(&["server", &key]);
    let address = server.says();
    let token = |key, account| Process::start(&["login", key, &address, account]).says();
    let (first, refused) = (token(&key, "42"), "The server did not accept the connect token.");

    assert_eq!(Process::start(&["player", &first]).says(), "account 42");
    assert_eq!(Process::start(&["player", &first]).says(), refused);
    assert_eq!(Process::start(&["player", &token(&other_key, "42")]).says(), refused);
    assert_eq!(Process::start(&["stranger", &address]).says(), refused);
    assert_eq!(Process::start(&["player", &token(&key, "7")]).says(), "account 7");
}
