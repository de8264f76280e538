//! Signing in.

use crate::support::*;

#[derive(Serialize, Deserialize)]
struct Login {
    name: String,
    password: String,
}

#[derive(Resource, NetSync)]
struct Map(#[sync] String);

#[derive(ServerCommand, Serialize, Deserialize)]
struct Early;

#[derive(Resource, Default)]
struct Undecided(Vec<Applicant<Login>>);

fn judge(applicant: Applicant<Login>, mut undecided: ResMut<Undecided>) -> Result {
    match applicant.password.as_str() {
        "right" => applicant.accept(),
        "later" => undecided.0.push(applicant),
        "fail" => return Err("the database is down".into()),
        _ => applicant.refuse("Wrong password."),
    }
    Ok(())
}

fn guarded(app: &mut App) {
    base(app);
    app.init_resource::<Undecided>()
        .sync_resource::<Map>()
        .add_admission(judge)
        .add_server_command(|_: FromClient<Early>, mut journal: ResMut<Journal>| {
            journal.note("early")
        })
        .add_observer(|joined: On<ClientJoined>, mut journal: ResMut<Journal>| {
            journal.note(joined.sign_in::<Login>().map_or("nobody".into(), |login| login.name))
        });
}

fn knock(net: &mut TestNet, with: impl FnOnce(ClientConfig) -> ClientConfig) -> TestClient {
    let client = net.add_app(guarded);
    let config = with(net.client_config(client));
    net.client(client).commands().connect(config);
    net.run_for(millis(300));
    client
}

fn sign_in(net: &mut TestNet, password: &str) -> TestClient {
    knock(net, |config| {
        config.with_sign_in(Login { name: "ann".into(), password: password.into() })
    })
}

fn ending(net: &mut TestNet, client: TestClient) -> String {
    net.endings(client).iter().map(ToString::to_string).collect()
}

#[test]
fn a_client_is_let_in_or_refused_with_the_reason_and_the_host_is_not_asked() {
    let mut net = TestNet::host(guarded);
    let [right, wrong, failed] =
        ["right", "wrong", "fail"].map(|password| sign_in(&mut net, password));
    assert_eq!(
        (net.state(right), take_journal(net.server())),
        (ConnectionState::Online, vec!["nobody".into(), "ann".into()])
    );
    assert_eq!(ending(&mut net, wrong), "The server refused the connection: Wrong password.");
    assert_eq!(
        ending(&mut net, failed),
        "The server refused the connection: The server made no decision."
    );
    assert_eq!(net.server().resource::<Endings>().clients, []);
}

#[test]
fn a_sign_in_that_is_missing_of_another_type_or_too_large_is_named() {
    let mut net = TestNet::new(guarded);
    let missing = knock(&mut net, |config| config);
    assert!(
        ending(&mut net, missing).ends_with("needs a sign-in of type `Login`, and there is none.")
    );
    let other = knock(&mut net, |config| config.with_sign_in(7_u8));
    assert!(
        ending(&mut net, other).ends_with("needs a sign-in of type `Login`, and it is a `u8`.")
    );
    let large = sign_in(&mut net, &"x".repeat(70_000));
    assert!(
        ending(&mut net, large).contains("the sign-in takes 70009 bytes, and the limit is 65536")
    );
}

#[test]
fn a_decision_may_take_a_while_and_until_then_nothing_crosses() {
    let mut net = TestNet::new(guarded);
    net.server().insert_resource(Map("x".repeat(500)));
    let (a, door) = (sign_in(&mut net, "later"), net.spawn(Shield));
    net.client(a).commands().send_command(Early);
    net.run_for(secs(20));
    assert_eq!((net.state(a), take_journal(net.server())), (ConnectionState::Connecting, vec![]));
    assert!(net.bytes_received(a) < 50);
    net.server().resource_mut::<Undecided>().0.remove(0).accept();
    net.settle();
    assert_eq!(take_journal(net.server()), ["ann", "early"]);
    assert!(net.replica(a, door).is_some() && net.client(a).contains_resource::<Map>());
}

#[test]
fn a_decision_that_comes_too_late_lets_nobody_in() {
    let mut net = TestNet::new(guarded);
    let [slow, gone] = [(); 2].map(|()| sign_in(&mut net, "later"));
    net.client(gone).commands().disconnect();
    net.step();
    net.server().resource_mut::<Undecided>().0.remove(1).accept();
    net.run_for(secs(31));
    assert_eq!(
        ending(&mut net, slow),
        "The server refused the connection: The server took too long to decide."
    );
    net.server().resource_mut::<Undecided>().0.remove(0).accept();
    net.settle();
    assert_eq!(count::<ClientId>(net.server()), 0);
}

#[test]
fn two_that_are_accepted_for_one_place_do_not_both_get_it() {
    let mut net = TestNet::new(guarded);
    let config = net.server_config().with_max_clients(1);
    net.server().commands().disconnect();
    net.server().commands().start_server(config);
    let [a, b] = [(); 2].map(|()| sign_in(&mut net, "later"));
    net.server().resource_mut::<Undecided>().0.drain(..).for_each(Applicant::accept);
    net.settle();
    assert_eq!(
        (net.state(a), net.endings(b)),
        (ConnectionState::Online, vec![DisconnectReason::ServerFull])
    );
}

#[test]
fn a_hosts_own_player_has_its_sign_in_and_is_not_asked() {
    let mut net = TestNet::new(guarded);
    let config =
        net.server_config().with_sign_in(Login { name: "host".into(), password: "wrong".into() });
    net.server().commands().disconnect();
    net.server().commands().start_host(config);
    net.settle();
    assert_eq!(take_journal(net.server()), ["host"]);
    net.server().commands().disconnect();
    let login = Login { name: "solo".into(), password: "wrong".into() };
    net.server().commands().start_host(ServerConfig::closed().with_sign_in(login));
    net.settle();
    assert_eq!(take_journal(net.server()), ["solo"]);
}

#[test]
fn the_game_can_give_a_player_who_crashed_out_of_a_full_server_its_seat_back() {
    fn kick_namesake(
        applicant: Applicant<String>,
        names: Query<(Entity, &Name)>,
        mut commands: Commands,
    ) {
        for (client, name) in &names {
            if name.as_str() == *applicant {
                commands.kick(client, "You have signed in again.");
            }
        }
        applicant.accept();
    }
    let by_name = game(|app| {
        app.add_admission(kick_namesake).add_observer(
            |joined: On<ClientJoined>, mut commands: Commands| {
                commands
                    .entity(joined.client)
                    .insert(Name::new(joined.sign_in::<String>().unwrap()));
            },
        )
    });
    let mut net = TestNet::new(by_name);
    let config = net.server_config().with_max_clients(1);
    net.server().commands().disconnect();
    net.server().commands().start_server(config);
    let join = |net: &mut TestNet, name: &str| {
        let client = net.add_app(by_name);
        let config = net.client_config(client).with_sign_in(name.to_owned());
        net.client(client).commands().connect(config);
        net.run_for(millis(500));
        client
    };
    let crashed = join(&mut net, "ann");
    net.set_frozen(crashed, true);
    let stranger = join(&mut net, "bob");
    assert_eq!(net.endings(stranger), [DisconnectReason::ServerFull]);
    let again = join(&mut net, "ann");
    assert_eq!((net.state(again), count::<ClientId>(net.server())), (ConnectionState::Online, 1));
}
