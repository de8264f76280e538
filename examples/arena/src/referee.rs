//! What the server alone decides: who plays, who is hurt, and what is a goal.

use avian3d::prelude::*;
use bevy::prelude::*;
use example_support::{
    say,
    text::{self, MAX_NAME},
};
use netsync::prelude::*;
use netsync_avian::SyncBody;

use crate::{level, protocol::*};

const FULL_HEALTH: u8 = 100;
const GOALS_TO_WIN: u32 = 5;

/// A weapon has hit something.
#[derive(Event)]
pub(crate) struct Hurt {
    pub(crate) victim: Entity,
    pub(crate) by: Entity,
    pub(crate) damage: u8,
}

pub(crate) fn plugin(app: &mut App) {
    app.add_server_command(join).add_observer(hurt.run_if(is_server));
}

/// Everyone predicts the ball, the crates and the lift, so that a touch shows at once.
pub(crate) fn furnish(mut commands: Commands) {
    let shared = || (SyncBody::default(), PredictedByAll);
    commands.spawn((Ball, RigidBody::Dynamic, level::KICK_OFF, shared()));
    for place in level::crate_places() {
        commands.spawn((Crate, RigidBody::Dynamic, place, shared()));
    }
    let bottom = Transform::from_translation(level::LIFT_BOTTOM);
    commands.spawn((Lift, RigidBody::Kinematic, Rideable::new(3.0), bottom, shared()));
}

/// Adds a player to the smaller team. Without an owner, it is a bot.
pub(crate) fn add_player(
    In((name, owner)): In<(String, Option<Entity>)>,
    players: Query<&Player>,
    mut commands: Commands,
) {
    let size = |team| players.iter().filter(|player| player.team == team).count();
    let team = if size(Team::Red) <= size(Team::Blue) { Team::Red } else { Team::Blue };
    commands.run_system_cached_with(announce, format!("{name} plays for {team}"));
    let mut player = commands.spawn((
        Player { name, team, health: FULL_HEALTH, knockouts: 0 },
        (Controls::default(), Weapons::default()),
        (RigidBody::Kinematic, SyncBody::default(), Rewindable, level::entrance(team)),
    ));
    if let Some(owner) = owner {
        player.insert(OwnedBy(owner));
    }
}

fn join(request: FromClient<Join>, owners: Query<&Owns>, mut commands: Commands) {
    if owners.contains(request.sender()) {
        return;
    }
    let name = text::checked(&request.name, MAX_NAME).ok().filter(|name| !name.is_empty());
    let name = name.unwrap_or_else(|| format!("Guest {}", request.sender_id()));
    commands.run_system_cached_with(add_player, (name, Some(request.sender())));
}

fn announce(In(line): In<String>, player: Option<Res<LocalClient>>, mut commands: Commands) {
    if player.is_none() {
        say!("{line}");
    }
    commands.send_rpc(To::All, News(line));
}

fn hurt(hurt: On<Hurt>, mut players: Query<&mut Player>, mut commands: Commands) {
    let Ok([mut victim, mut by]) = players.get_many_mut([hurt.victim, hurt.by]) else { return };
    if victim.team == by.team || victim.health == 0 {
        return;
    }
    victim.health = victim.health.saturating_sub(hurt.damage);
    if victim.health == 0 {
        by.knockouts += 1;
        commands
            .run_system_cached_with(announce, format!("{} knocks out {}", by.name, victim.name));
    }
}

pub(crate) fn respawn(
    mut players: Query<(Entity, &mut Player, &Transform)>,
    mut commands: Commands,
) {
    for (entity, mut player, place) in &mut players {
        if player.health == 0 || place.translation.y < -5.0 {
            player.health = FULL_HEALTH;
            commands.entity(entity).teleport(at_rest(level::entrance(player.team)));
        }
    }
}

pub(crate) fn judge_goals(
    ball: Single<(Entity, &Transform), With<Ball>>,
    crates: Query<Entity, With<Crate>>,
    mut score: ResMut<Score>,
    mut commands: Commands,
) {
    let (ball, &Transform { translation: place, .. }) = *ball;
    let is_in_goal = |team: &Team| place.x * team.heading() > level::FIELD.x + level::BALL_RADIUS;
    let scorer = Team::BOTH.into_iter().find(is_in_goal);
    if scorer.is_some() || place.y < -5.0 {
        commands.entity(ball).teleport(at_rest(level::KICK_OFF));
    }
    let Some(team) = scorer.filter(|_| place.z.abs() < level::GOAL_HALF_WIDTH) else { return };
    for (entity, place) in crates.iter().zip(level::crate_places()) {
        commands.entity(entity).teleport(at_rest(place));
    }
    score.0[team as usize] += 1;
    let [red, blue] = score.0;
    commands.run_system_cached_with(announce, format!("Goal for {team}! It is {red} : {blue}"));
    if score.0[team as usize] == GOALS_TO_WIN {
        commands.run_system_cached_with(announce, format!("{team} wins, and a new match begins"));
        *score = Score::default();
    }
}

fn at_rest(place: Transform) -> impl Bundle {
    (place, LinearVelocity::ZERO, AngularVelocity::ZERO)
}
