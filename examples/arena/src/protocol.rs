//! Everything that crosses the network. Poses and velocities travel in `SyncBody` and `SyncTransform`.

use std::fmt;

use avian3d::prelude::*;
use bevy::prelude::*;
use netsync::prelude::*;
use serde::{Deserialize, Serialize};

use crate::level::{self, Layer};

/// What a player does in a step. A bot has no owner, so the server writes its own.
#[derive(Component, NetSync, Default)]
#[sync(input)]
pub(crate) struct Controls {
    #[sync(precision = 0.02)]
    pub(crate) walk: Vec2,
    #[sync(angle)]
    pub(crate) yaw: f32,
    #[sync(angle)]
    pub(crate) pitch: f32,
    #[sync]
    pub(crate) shoot: bool,
    #[sync(once)]
    pub(crate) launch: bool,
    #[sync(once)]
    pub(crate) jump: bool,
}

// Each machine gives the replicas their colliders, by these `require`s.
#[derive(Component, NetSync)]
#[require(Collider = level::player_shape(), CollisionLayers = Layer::Player.layers())]
#[require(CustomPositionIntegration)]
pub(crate) struct Player {
    #[sync]
    pub(crate) name: String,
    #[sync]
    pub(crate) team: Team,
    #[sync]
    pub(crate) health: u8,
    #[sync]
    pub(crate) knockouts: u32,
}

#[derive(Component, NetSync, Default)]
pub(crate) struct Weapons {
    /// A window draws a beam each time that this goes up.
    #[sync(predict)]
    pub(crate) shots: u32,
    #[sync(predict, angle)]
    pub(crate) pitch_of_shot: f32,
    #[sync(predict, private)]
    pub(crate) steps_to_next_shot: u8,
    #[sync(predict, private)]
    pub(crate) steps_to_next_rocket: u8,
}

#[derive(Component, NetSync)]
#[require(SyncTransform)]
pub(crate) struct Rocket {
    #[sync]
    pub(crate) shooter: Entity,
    #[sync(predict, private)]
    pub(crate) steps_left: u8,
}

#[derive(Component, NetSync)]
#[require(Collider::sphere(level::BALL_RADIUS), CollisionLayers = Layer::Ball.layers())]
#[require(Restitution::new(0.7), LinearDamping(0.4), AngularDamping(1.5))]
pub(crate) struct Ball;

#[derive(Component, NetSync)]
#[require(Collider::from(level::CRATE), CollisionLayers = Layer::Crate.layers())]
#[require(ColliderDensity(0.5))]
pub(crate) struct Crate;

#[derive(Component, NetSync)]
#[require(Collider::from(level::LIFT))]
pub(crate) struct Lift;

/// The goals of each team.
#[derive(Resource, NetSync, Default)]
pub(crate) struct Score(#[sync] pub(crate) [u32; 2]);

/// Asks for a place in the game.
#[derive(ServerCommand, Serialize, Deserialize)]
pub(crate) struct Join {
    pub(crate) name: String,
}

/// Something that has happened, for everyone to read.
#[derive(ClientRpc, Serialize, Deserialize)]
pub(crate) struct News(pub(crate) String);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Team {
    Red,
    Blue,
}

impl Team {
    pub(crate) const BOTH: [Self; 2] = [Self::Red, Self::Blue];

    /// The direction along x in which it plays.
    pub(crate) fn heading(self) -> f32 {
        if self == Self::Red { 1.0 } else { -1.0 }
    }
}

impl fmt::Display for Team {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

pub(crate) fn plugin(app: &mut App) {
    app.sync_component::<Controls>()
        .sync_component::<Player>()
        .sync_component::<Weapons>()
        .sync_component::<Rocket>()
        .sync_component::<Ball>()
        .sync_component::<Crate>()
        .sync_component::<Lift>()
        .sync_resource::<Score>()
        .init_resource::<Score>()
        .declare_client_rpc::<News>();
}
