//! The game on lightyear. Each player predicts its own runner, and interpolates the others.

use std::f32::consts::PI;

use bevy::{ecs::entity::MapEntities, prelude::*};
use bevy_replicon::prelude::{AppVisibilityExt, SingleComponent, VisibilityFilter};
use lightyear::prelude::{
    client::input::InputSystems,
    input::native::{ActionState, InputMarker, InputPlugin},
    server::ClientOf,
    *,
};
use serde::{Deserialize, Serialize};

use crate::rules::{self, Hand, Wish};

/// The wish in the same steps as netsync sends it.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Reflect)]
struct Controls {
    stick: [i8; 2],
    angles: [i16; 2],
    crouch: bool,
}

impl MapEntities for Controls {
    fn map_entities<M: EntityMapper>(&mut self, _: &mut M) {}
}

const ANGLE_STEP: f32 = PI / 32768.0;

#[derive(Component, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
pub(super) struct Pose {
    pub(super) position: Vec3,
    yaw: f32,
}

impl Ease for Pose {
    fn interpolating_curve_unbounded(start: Self, end: Self) -> impl Curve<Self> {
        FunctionCurve::new(Interval::UNIT, move |share| Self {
            position: start.position.lerp(end.position, share),
            yaw: start.yaw.lerp(end.yaw, share),
        })
    }
}

#[derive(Component, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
struct Velocity(Vec3);

/// Only this client is sent the velocity.
#[derive(Component)]
#[component(immutable)]
struct Insider(Entity);

impl VisibilityFilter for Insider {
    type ClientComponent = Self;
    type Scope = SingleComponent<Velocity>;

    fn is_visible(&self, client: Entity, _: Option<&Self>) -> bool {
        client == self.0
    }
}

pub(super) fn plugin(app: &mut App) {
    app.add_plugins(InputPlugin::<Controls>::default());
    app.component::<Pose>().replicate().predict().add_linear_interpolation();
    app.component::<Velocity>().replicate().predict();
    if !app.world().contains_resource::<Hand>() {
        app.add_visibility_filter::<Insider>();
    }
    app.add_observer(spawn_runner)
        .add_observer(take_control)
        .add_systems(FixedPreUpdate, steer.in_set(InputSystems::WriteClientInputs))
        .add_systems(FixedUpdate, run);
}

fn spawn_runner(
    added: On<Add, Connected>,
    ids: Query<&RemoteId, With<ClientOf>>,
    mut commands: Commands,
) {
    let Ok(&RemoteId(id)) = ids.get(added.entity) else { return };
    commands.spawn((
        Pose::default(),
        Velocity::default(),
        Insider(added.entity),
        Replicate::to_clients(NetworkTarget::All),
        PredictionTarget::to_clients(NetworkTarget::Single(id)),
        InterpolationTarget::to_clients(NetworkTarget::AllExceptSingle(id)),
        ControlledBy { owner: added.entity, lifetime: default() },
    ));
}

fn take_control(added: On<Add, Controlled>, hand: Option<Res<Hand>>, mut commands: Commands) {
    if hand.is_some() {
        commands.entity(added.entity).insert(InputMarker::<Controls>::default());
    }
}

fn steer(
    hand: If<Res<Hand>>,
    time: Res<Time<Real>>,
    mut action: Single<&mut ActionState<Controls>, With<InputMarker<Controls>>>,
) {
    let Wish { stick, yaw, pitch, crouch } = hand.wish(&time);
    action.0 = Controls {
        stick: stick.to_array().map(|axis| (axis * 100.0).round() as i8),
        angles: [yaw, pitch].map(|angle| (angle / ANGLE_STEP).round() as i16),
        crouch,
    };
}

fn run(time: Res<Time>, mut runners: Query<(&ActionState<Controls>, &mut Pose, &mut Velocity)>) {
    for (ActionState(controls), mut pose, mut velocity) in &mut runners {
        let stick = Vec2::from(controls.stick.map(f32::from)) / 100.0;
        let [yaw, pitch] = controls.angles.map(|angle| f32::from(angle) * ANGLE_STEP);
        let wish = Wish { stick, yaw, pitch, crouch: controls.crouch };
        rules::run(wish, time.delta_secs(), &mut pose.position, &mut velocity.0);
        pose.yaw = yaw;
    }
}
