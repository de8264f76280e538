//! Runs a dedicated server, and three players and a spectator as processes of their own. It fails
//! unless all end with the same scores, and nobody has seen another's cards.

mod rules;

use std::{
    env,
    process::{Command, Stdio},
    time::Duration,
};

use bevy::{app::ScheduleRunnerPlugin, prelude::*};
use netsync::prelude::*;

use rules::*;

fn main() {
    let mut app = App::new();
    app.add_plugins((
        MinimalPlugins.set(ScheduleRunnerPlugin::run_loop(Duration::from_millis(10))),
        plugin,
    ))
    .add_systems(Update, |time: Res<Time<Real>>| {
        assert!(time.elapsed_secs() < 60.0, "the game is stuck")
    });
    let mut arguments = env::args().skip(1);
    match arguments.next() {
        Some(address) => join(app, address, arguments.next()),
        None => serve(app),
    }
}

fn serve(mut app: App) {
    app.world_mut().commands().start_server("127.0.0.1:0");
    app.world_mut().flush();
    let address = app.world().resource::<ListeningOn>().addresses()[0].to_string();
    let start = move |name: Option<&str>| {
        let mut command = Command::new(env::current_exe().unwrap());
        command.arg(&address).args(name).stdout(Stdio::piped()).spawn().unwrap()
    };
    let mut clients = vec![start(None)];
    // The players come once the spectator is in, so that it can't miss the end.
    let watch = move |joined: Query<(), With<ClientId>>,
                      hands: Query<&Hand>,
                      mut exit: MessageWriter<AppExit>| {
        if clients.len() == 1 && !joined.is_empty() {
            clients.extend(["Ana", "Ben", "Cy"].map(|name| start(Some(name))));
        } else if clients.iter_mut().all(|client| client.try_wait().unwrap().is_some()) {
            assert_eq!(hands.iter().map(|hand| hand.tricks).sum::<u8>(), TRICKS);
            for client in clients.drain(..) {
                let output = client.wait_with_output().unwrap();
                assert!(output.status.success());
                assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), scores(&hands));
            }
            println!("All agree: {}", scores(&hands));
            exit.write(AppExit::Success);
        }
    };
    app.add_systems(Update, watch).run();
}

fn scores(hands: &Query<&Hand>) -> String {
    let mut scores: Vec<_> =
        hands.iter().map(|hand| format!("{} {}", hand.name, hand.tricks)).collect();
    scores.sort();
    scores.join(", ")
}

fn join(mut app: App, address: String, name: SignIn) {
    let connect = move |mut commands: Commands| {
        commands.connect(ClientConfig::new(&address).with_sign_in(name.clone()))
    };
    app.add_systems(Startup, connect)
        .add_systems(Update, (peek, take_turn))
        .add_observer(|replied: On<Replied<Play>>| {
            let refusal = Err(RequestError::Refused(Foul::NoSuchCard));
            assert_eq!(replied.result, if replied.command.0 == JOKER { refusal } else { Ok(()) });
        })
        .add_client_rpc(
            |_: FromServer<GameOver>, hands: Query<&Hand>, mut exit: MessageWriter<AppExit>| {
                println!("{}", scores(&hands));
                exit.write(AppExit::Success);
            },
        )
        .run();
}

/// Nobody has it.
const JOKER: u8 = 99;

fn peek(others: Query<&Hand, Without<LocallyOwned>>) {
    assert!(others.iter().all(|hand| hand.cards.is_empty()), "a hand is showing");
}

fn take_turn(
    table: Res<Table>,
    mine: Single<(Entity, &Hand), With<LocallyOwned>>,
    mut last_played: Local<Option<u8>>,
    mut commands: Commands,
) {
    let (me, hand) = *mine;
    let card = hand.cards.first().copied().filter(|_| table.turn == Some(me));
    if let Some(card) = card.filter(|&card| last_played.replace(card) != Some(card)) {
        commands.entity(me).send_command(Play(JOKER)).send_command(Play(card));
    }
}
