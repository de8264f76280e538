//! Finding the servers on another machine of the local network.

use std::{
    net::IpAddr,
    process::{Child, Command, Stdio},
};

use super::*;

const ROLE: &str = "NETSYNC_TEST_SERVER";
const TEST: &str = "isolated::lan::servers_on_another_machine_come_and_go";

/// This test again, as a server on the other machine.
struct Server(Child);

impl Server {
    fn start(name: &str, game: &str, address: &str) -> Self {
        let mut command = Command::new("nsenter");
        command.args(["--net", "--target", &neighbour()]).arg(env::current_exe().unwrap());
        command.args([TEST, "--exact", "--ignored"]).env(ROLE, [name, game, address].join(" "));
        Self(command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Serves until standard input ends.
fn serve_as(role: &str) {
    let [name, game, address] = role.split(' ').collect::<Vec<_>>()[..] else { panic!("{role}") };
    let mut net = real_time_net();
    net.server().insert_resource(Listing::new(name).with_details(&7_u32).on_lan(game));
    net.server().commands().start_server(ServerConfig::new(address).with_max_clients(8));
    let input = std::thread::spawn(|| std::io::stdin().lines().count());
    while !input.is_finished() {
        net.step();
        sleep(millis(10));
    }
    net.server().commands().disconnect();
    net.step();
}

fn found(world: &mut World) -> Vec<ServerInfo> {
    let mut query = world.query_filtered::<&ServerInfo, With<OnLan>>();
    let mut servers: Vec<_> = query.iter(world).cloned().collect();
    servers.sort_by(|a, b| a.name.cmp(&b.name));
    servers
}

#[track_caller]
fn wait_for(net: &mut TestNet, names: &[&str]) {
    wait_until(net, |world| found(world).iter().map(|server| &server.name).eq(names));
}

#[test]
#[ignore = "needs tests/isolated/run"]
fn servers_on_another_machine_come_and_go() {
    if let Ok(role) = env::var(ROLE) {
        return serve_as(&role);
    }
    let mut early = Server::start("early", "chess", "0");
    let _others =
        [Server::start("other", "go", "0"), Server::start("private", "chess", "127.0.0.1:0")];
    sleep(secs(3));
    let mut net = real_time_net();
    net.server().insert_resource(LanSearch::new("chess"));
    wait_for(&mut net, &["early"]);
    let late = Server::start("late", "chess", "192.168.77.1:0");
    wait_for(&mut net, &["early", "late"]);

    let server = found(net.server()).remove(0);
    assert_eq!(server.address.ip(), IpAddr::from([192, 168, 77, 1]));
    assert_eq!((server.capacity, server.is_compatible, server.details()), (8, true, Some(7_u32)));
    net.server().commands().connect(server.address);
    wait_until(&mut net, |world| found(world)[0].players == 1);

    // The list outlasts several renewals of the search, with the same entities.
    let entities = all_with::<OnLan>(net.server());
    let start = Instant::now();
    wait_until(&mut net, |world| {
        assert_eq!(all_with::<OnLan>(world), entities);
        start.elapsed() > secs(7)
    });

    drop(late);
    wait_for(&mut net, &["early"]);
    early.0.stdin = None;
    wait_for(&mut net, &[]);

    // A server on this machine is found too, and the list ends with the search.
    net.server().insert_resource(Listing::new("own").on_lan("chess"));
    net.server().commands().disconnect();
    net.server().commands().start_server(0);
    wait_for(&mut net, &["own"]);
    net.server().remove_resource::<LanSearch>();
    net.step();
    assert_eq!(found(net.server()), []);
}
