//! The ball. Carrying it is nothing but `ChildOf`.

use bevy::prelude::*;
use netsync::prelude::*;

use super::Chat;
use crate::protocol::{Avatar, Ball, Refusal, UseBall};

const REACH: f32 = 2.5;
const RADIUS: f32 = 0.25;
/// Between the fountain and where the first player comes in.
pub(super) const START: Transform = Transform::from_xyz(2.0, RADIUS, -3.6);
/// From the avatar's feet.
const IN_HANDS: Transform = Transform::from_xyz(0.45, 1.0, -0.3);

pub(super) fn plugin(app: &mut App) {
    app.add_server_command(use_ball).add_observer(
        // Otherwise it would be despawned with its carrier.
        |left: On<ClientLeft>, owners: Query<&Owns>, mut commands: Commands| {
            for avatar in owners.relationship_sources::<Owns>(left.client) {
                commands.run_system_cached_with(put_down, avatar);
            }
        },
    );
}

fn use_ball(
    request: FromClient<UseBall>,
    avatars: Query<(Entity, &Transform, &InRoom), With<Avatar>>,
    balls: Query<(Entity, &Transform, &InRoom, Option<&ChildOf>), With<Ball>>,
    mut chat: Chat,
) -> Result {
    let (avatar, here, room) = avatars.get(request.target())?;
    let distance = |to: &Transform| here.translation.xz().distance(to.translation.xz());
    let (ball, place, _, carrier) =
        balls.iter().find(|ball| ball.2 == room).ok_or("a room has no ball")?;
    let neighbours = avatars
        .iter()
        .filter(|other| other.0 != avatar && other.2 == room && distance(other.1) <= REACH);
    let taker = match carrier {
        None if distance(place) <= REACH => Some(avatar),
        Some(carrier) if carrier.parent() == avatar => {
            neighbours.min_by(|a, b| distance(a.1).total_cmp(&distance(b.1))).map(|other| other.0)
        }
        _ => {
            request.refuse(Refusal::BallOutOfReach);
            return Ok(());
        }
    };
    match taker {
        Some(taker) => _ = chat.commands.entity(ball).insert((ChildOf(taker), IN_HANDS)),
        None => chat.commands.run_system_cached_with(put_down, avatar),
    }
    chat.announce(
        taker.unwrap_or(avatar),
        if taker.is_some() { "has the ball" } else { "put the ball down" },
    );
    request.reply(());
    Ok(())
}

/// Does nothing unless the avatar carries the ball.
pub(super) fn put_down(
    In(avatar): In<Entity>,
    avatars: Query<(&Transform, &Children)>,
    balls: Query<Entity, With<Ball>>,
    mut commands: Commands,
) {
    let Ok((carrier, children)) = avatars.get(avatar) else { return };
    for ball in balls.iter_many(children) {
        let ground = carrier.transform_point(IN_HANDS.translation).with_y(RADIUS);
        commands.entity(ball).remove::<ChildOf>().insert(Transform::from_translation(ground));
    }
}
