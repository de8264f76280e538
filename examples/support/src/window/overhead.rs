//! UI that floats over a figure's head.

use bevy::{prelude::*, ui::UiSystems};
use netsync::NetSyncSystems;

/// On a UI node: keeps it over this entity, and despawns it with that entity.
#[derive(Component)]
#[relationship(relationship_target = Overheads)]
#[require(Node, Visibility::Hidden, GlobalZIndex(-1))]
pub struct Overhead(pub Entity);

/// The nodes that float over this entity.
#[derive(Component)]
#[relationship_target(relationship = Overhead, linked_spawn)]
pub struct Overheads(Vec<Entity>);

/// In `PostUpdate`: moves the nodes. Move the camera before it.
#[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
pub struct OverheadSystems;

const HEIGHT: f32 = 2.0;

pub(super) fn plugin(app: &mut App) {
    app.add_systems(
        PostUpdate,
        follow
            .in_set(OverheadSystems)
            .after(NetSyncSystems::Interpolate)
            .before(UiSystems::Prepare),
    );
}

/// Reads `Transform`, as this frame's `GlobalTransform` comes only after the UI's layout.
fn follow(
    camera: Single<(&Camera, &Transform)>,
    figures: Query<&Transform>,
    mut nodes: Query<(&Overhead, &mut Node, &mut UiTransform, &mut Visibility)>,
) {
    let (camera, &eye) = *camera;
    for (overhead, mut node, mut offset, mut visibility) in &mut nodes {
        let head = figures
            .get(overhead.0)
            .map(|figure| figure.translation + figure.scale * Vec3::Y * HEIGHT);
        let point = head.ok().and_then(|head| camera.world_to_viewport(&eye.into(), head).ok());
        visibility.set_if_neq(if point.is_some() {
            Visibility::Inherited
        } else {
            Visibility::Hidden
        });
        if let Some(point) = point {
            (node.position_type, node.left, node.top) =
                (PositionType::Absolute, px(point.x), px(point.y));
            offset.translation = Val2::percent(-50, -100);
        }
    }
}
