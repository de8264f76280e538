//! Puts the systems around avian's, and sets right what can't work.

use bevy::{
    ecs::schedule::{InternedScheduleLabel, ScheduleConfigs, ScheduleLabel},
    ecs::system::ScheduleSystem,
    prelude::*,
};
use netsync::{SendingCommand, prelude::*};

use super::{
    avian::{
        collider_tree::{
            ColliderTreeProxyKey, ColliderTreeType, ColliderTrees, ProxyId,
            update_moved_collider_aabbs,
        },
        physics_transform::PhysicsTransformConfig,
        prelude::*,
    },
    handover, limits, mistakes,
    pull::{self, Stage},
    push, roles,
};
use crate::body::{self, NetPhysicsSystems};

/// Networks avian's bodies. Add it on every machine, beside `NetSyncPlugin` and
/// `PhysicsPlugins::new(PostSimulate)`.
///
/// The app panics at start-up if avian is missing, or runs outside netsync's steps.
#[derive(Default)]
#[non_exhaustive]
pub struct NetPhysicsPlugin;

impl Plugin for NetPhysicsPlugin {
    fn build(&self, app: &mut App) {
        body::plugin(app);
        app.add_observer(roles::open_ledger)
            .add_observer(mend_proxy_key)
            .add_observer(roles::unpin)
            .add_observer(roles::equip)
            .add_observer(handover::leave_to_game)
            .add_observer(remove_easing)
            .add_observer(|_: On<SendingCommand>, mut commands: Commands| {
                commands.run_system_cached_with(pull::pull, Stage::Command);
            })
            .add_transform_validator(limits::check_owners_pose)
            .add_systems(PreSimulate, bring_avian_in_line(Stage::Rules).in_set(NetPhysicsSystems))
            .add_systems(
                PostUpdate,
                (mistakes::report_unplaced, roles::assign, pull_at(Stage::Frame))
                    .chain()
                    .before(NetSyncSystems::Simulate)
                    .run_if(is_server),
            );
    }

    fn finish(&self, app: &mut App) {
        let Some(schedule) = physics_schedule(app.world()) else {
            panic!(
                "netsync-avian needs physics to run in netsync's steps; add avian as \
                 `PhysicsPlugins::new(PostSimulate)`"
            );
        };
        // netsync syncs the `Transform`, so that has to be where the body is.
        let mut config = app.world_mut().resource_mut::<PhysicsTransformConfig>();
        config.propagate_before_physics = true;
        config.transform_to_position = true;
        config.position_to_transform = true;

        let before = bring_avian_in_line(Stage::Physics).before(PhysicsSystems::First);
        let after = (push::push, move_colliders(), handover::hand_over.run_if(is_server))
            .chain()
            .after(PhysicsSystems::Last);
        app.add_systems(schedule, (before, after));
    }
}

/// The schedule of a step in which avian runs, if there is one.
fn physics_schedule(world: &World) -> Option<InternedScheduleLabel> {
    [PostSimulate.intern(), Simulate.intern()].into_iter().find(|&label| {
        let schedule = world.resource::<Schedules>().get(label);
        let has_physics = |schedule: &Schedule| {
            schedule.graph().system_sets.contains(PhysicsSystems::StepSimulation)
        };
        schedule.is_some_and(has_physics) && world.contains_resource::<PhysicsTransformConfig>()
    })
}

fn pull_at(stage: Stage) -> ScheduleConfigs<ScheduleSystem> {
    (move || stage).pipe(pull::pull).into_configs()
}

fn bring_avian_in_line(stage: Stage) -> ScheduleConfigs<ScheduleSystem> {
    (roles::assign, pull_at(stage), move_colliders(), pull::settle).chain()
}

/// Has spatial queries find each collider where its body is.
fn move_colliders() -> ScheduleConfigs<ScheduleSystem> {
    (pull::move_child_colliders, update_moved_collider_aabbs::<Collider>).chain()
}

/// The components with which avian smooths a `Transform` between Bevy's fixed steps.
type Easing = (
    TransformInterpolation,
    TranslationInterpolation,
    RotationInterpolation,
    ScaleInterpolation,
    TransformExtrapolation,
    TranslationExtrapolation,
    RotationExtrapolation,
);

/// Physics doesn't run in the fixed steps, and a smoothed `Transform` would be taken for a move.
fn remove_easing(
    inserted: On<Insert, (RigidBody, Easing)>,
    bodies: Query<(), With<RigidBody>>,
    mut commands: Commands,
) {
    if bodies.contains(inserted.entity) {
        commands.entity(inserted.entity).try_remove::<Easing>();
    }
}

/// When a collider loses its body, avian 0.7 moves it to another tree but leaves it the old key. It would
/// panic once that collider moves, which a server could thus make every client do.
fn mend_proxy_key(removed: On<Remove, ColliderOf>, mut commands: Commands) {
    commands.entity(removed.entity).queue_silenced(|mut collider: EntityWorldMut| {
        let tree = &collider.resource::<ColliderTrees>().standalone_tree;
        let found = tree.proxies.iter().find(|(_, proxy)| proxy.collider == collider.id());
        let id = found.map(|(index, _)| ProxyId::new(index as u32));
        if let Some(id) = id {
            collider.insert(ColliderTreeProxyKey::new(id, ColliderTreeType::Standalone));
        }
    });
}
