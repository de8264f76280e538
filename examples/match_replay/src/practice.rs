//! The server's side of the practice pitch. Every move is a `Tween`, so no system runs here.

use std::{
    f32::consts::{FRAC_PI_2, PI},
    ops::RangeInclusive,
    time::Duration,
};

use bevy::prelude::*;
use netsync::prelude::*;

use crate::{
    pitch,
    protocol::{Gait, Order, Performed, Player, PracticeBall, SendBall, Shirt, Side, Trainee},
};

const BALL_TIME: Duration = Duration::from_secs(1);
const RUN_TIME: Duration = Duration::from_secs(3);
/// For a turn, or a change of view.
pub(crate) const TURN_TIME: Duration = Duration::from_millis(250);

const NECK: RangeInclusive<f32> = -FRAC_PI_2..=FRAC_PI_2;
const VIEW_WIDTH: RangeInclusive<f32> = PI / 12.0..=PI;
const VIEW_RANGE: RangeInclusive<f32> = 3.0..=40.0;

pub(crate) fn plugin(app: &mut App) {
    app.add_observer(add_trainee).add_server_command(send_ball).add_server_command(obey);
}

pub(crate) fn start(world: &mut World) {
    world.spawn(PracticeBall::default());
}

fn add_trainee(
    joined: On<ClientJoined>,
    balls: Query<(), With<PracticeBall>>,
    players: Query<&Player>,
    mut commands: Commands,
) {
    if balls.is_empty() {
        return;
    }
    let mut shirts =
        (1..).flat_map(|number| [Side::Left, Side::Right].map(|side| Shirt { side, number }));
    let is_free = |&shirt: &Shirt| players.iter().all(|player| player.shirt != shirt);
    let Some(shirt) = shirts.find(is_free) else { return };
    // Around the centre spot, facing it.
    let place = (shirt.number - 1) as f32;
    let body = Rot2::radians(place * 0.6 + if shirt.side == Side::Left { 0.0 } else { PI });
    let trainee = Trainee {
        position: Tween::new(body * Vec2::NEG_X * (6.0 + place * 0.5).min(30.0)),
        body: Tween::new(body),
        neck: Tween::new(0.0),
        view_width: Tween::new(FRAC_PI_2),
        view_range: Tween::new(10.0),
    };
    let player = Player { shirt, is_goalie: false, takes_part: true };
    commands.spawn((player, trainee, OwnedBy(joined.client)));
}

fn send_ball(
    command: FromClient<SendBall>,
    clock: Res<NetClock>,
    mut balls: Query<&mut PracticeBall>,
) -> Result {
    let mut ball = balls.single_mut().map_err(|_| "only the practice pitch has a ball to send")?;
    ball.position.move_to(on_the_ground(command.0)?, BALL_TIME, &clock);
    Ok(())
}

fn obey(
    order: FromClient<Order>,
    clock: Res<NetClock>,
    mut trainees: Query<(&mut Trainee, &mut Gait)>,
    mut commands: Commands,
) -> Result {
    let (mut trainee, mut gait) = trainees.get_mut(order.target())?;
    let nudge = |tween: &mut Tween<f32>, by, limits: RangeInclusive<f32>| -> Result {
        let target = (tween.target() + finite(by)?).clamp(*limits.start(), *limits.end());
        tween.move_to(target, TURN_TIME, &clock);
        Ok(())
    };
    match *order {
        Order::RunTo(spot) => {
            let spot = on_the_ground(spot)?;
            if let Some(way) = (spot - trainee.position.value(&clock)).try_normalize() {
                let facing = if *gait == Gait::Backing { -way } else { way };
                trainee.body.move_to(Rot2::radians(facing.to_angle()), TURN_TIME, &clock);
            }
            trainee.position.move_to(spot, RUN_TIME, &clock);
        }
        Order::TurnBody(by) => {
            let target = Rot2::radians(trainee.body.target().as_radians() + finite(by)?);
            trainee.body.move_to(target, TURN_TIME, &clock);
        }
        Order::TurnNeck(by) => nudge(&mut trainee.neck, by, NECK)?,
        Order::WidenView(by) => nudge(&mut trainee.view_width, by, VIEW_WIDTH)?,
        Order::ExtendView(by) => nudge(&mut trainee.view_range, by, VIEW_RANGE)?,
        Order::Keep(new) => *gait = new,
        Order::Perform(action) => {
            commands.entity(order.target()).send_rpc(To::All, Performed(action));
        }
    }
    Ok(())
}

/// netsync checks who sent a command, but not what it says.
fn finite(number: f32) -> Result<f32> {
    if number.is_finite() { Ok(number) } else { Err(format!("{number} is no measure").into()) }
}

fn on_the_ground(spot: Vec2) -> Result<Vec2> {
    let limit = pitch::HALF_GROUND - 1.5;
    Ok(vec2(finite(spot.x)?, finite(spot.y)?).clamp(-limit, limit))
}
