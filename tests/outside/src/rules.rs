//! Three players play a card each in turn, and the highest takes the trick.

use std::time::Duration;

use bevy::prelude::*;
use netsync::prelude::*;
use serde::{Deserialize, Serialize};

pub const PLAYERS: usize = 3;
pub const TRICKS: u8 = 4;

#[derive(Resource, NetSync, Default)]
pub struct Table {
    #[sync(diff)]
    pub trick: Vec<(Entity, u8)>,
    /// The hand that is to play.
    #[sync]
    pub turn: Option<Entity>,
    /// From 1 to 0, for a bar. It only hurries the player.
    #[sync]
    pub time_left: Tween<f32>,
}

#[derive(Component, NetSync)]
pub struct Hand {
    #[sync]
    pub name: String,
    #[sync]
    pub size: usize,
    #[sync(private, diff)]
    pub cards: Vec<u8>,
    #[sync]
    pub tricks: u8,
}

#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(on = Hand, reply = (), refusal = Foul)]
pub struct Play(pub u8);

#[derive(Serialize, Deserialize, Debug, PartialEq)]
pub enum Foul {
    NotYourTurn,
    NoSuchCard,
}

#[derive(ClientRpc, Serialize, Deserialize)]
pub struct GameOver;

/// A player signs in with a name, and a spectator with none.
pub type SignIn = Option<String>;

/// On the server, in the order of play.
#[derive(Resource, Default)]
struct Seats(Vec<Entity>);

pub fn plugin(app: &mut App) {
    app.add_plugins(NetSyncPlugin::default().with_connect_timeout(Duration::from_secs(30)))
        .init_resource::<Table>()
        .init_resource::<Seats>()
        .sync_resource::<Table>()
        .sync_component::<Hand>()
        .add_server_command(play)
        .declare_client_rpc::<GameOver>()
        .add_observer(seat);
}

fn seat(
    joined: On<ClientJoined>,
    mut seats: ResMut<Seats>,
    mut table: ResMut<Table>,
    mut commands: Commands,
) {
    let Some(name) = joined.sign_in::<SignIn>().flatten().filter(|_| seats.0.len() < PLAYERS)
    else {
        return;
    };
    // Steps of five go through all twelve cards.
    let cards: Vec<_> =
        (0..TRICKS).map(|at| (TRICKS * seats.0.len() as u8 + at) * 5 % 12).collect();
    let hand = Hand { name, size: cards.len(), cards, tricks: 0 };
    seats.0.push(commands.spawn((hand, OwnedBy(joined.client), KeepOnLeave)).id());
    table.turn = (seats.0.len() == PLAYERS).then(|| seats.0[0]);
}

fn play(
    request: FromClient<Play>,
    (seats, clock): (Res<Seats>, Res<NetClock>),
    mut table: ResMut<Table>,
    mut hands: Query<&mut Hand>,
    mut commands: Commands,
) -> Result {
    let (player, card) = (request.target(), request.0);
    let mut hand = hands.get_mut(player)?;
    if table.turn != Some(player) || !hand.cards.contains(&card) {
        request.refuse(if table.turn == Some(player) {
            Foul::NoSuchCard
        } else {
            Foul::NotYourTurn
        });
        return Ok(());
    }
    request.reply(());
    hand.cards.retain(|&held| held != card);
    hand.size = hand.cards.len();
    table.trick.push((player, card));
    table.turn = seats.0.iter().cycle().skip_while(|&&seat| seat != player).nth(1).copied();
    table.time_left = Tween::new(1.0);
    table.time_left.move_to(0.0, Duration::from_secs(10), &clock);

    if table.trick.len() == PLAYERS {
        let (winner, _) = table.trick.drain(..).max_by_key(|&(_, card)| card).ok_or("no cards")?;
        let mut hand = hands.get_mut(winner)?;
        hand.tricks += 1;
        table.turn = Some(winner).filter(|_| hand.size > 0);
        if table.turn.is_none() {
            commands.send_rpc(To::All, GameOver);
        }
    }
    Ok(())
}
