//! The door's frame, and the sign over it.

use bevy::prelude::*;
use example_support::window::{
    matte,
    overhead::{Overhead, Overheads},
};
use netsync::prelude::*;

use super::{PANEL, label};
use crate::{protocol::Door, text};

pub(super) fn plugin(app: &mut App) {
    app.add_observer(appear).add_observer(disappear);
}

fn appear(
    added: On<Add, InScope>,
    doors: Query<&Door>,
    mut meshes: ResMut<Assets<Mesh>>,
    mut materials: ResMut<Assets<StandardMaterial>>,
    mut commands: Commands,
) {
    let Ok(door) = doors.get(added.entity) else { return };
    let wood = materials.add(matte(Color::srgb(0.45, 0.3, 0.2)));
    let light =
        materials.add(StandardMaterial { unlit: true, ..matte(Color::srgb(1.0, 0.9, 0.55)) });
    commands.entity(added.entity).insert(Visibility::Inherited);
    for (material, at, size) in [
        (&wood, vec3(-0.75, 0.9, 0.0), vec3(0.2, 1.8, 0.3)),
        (&wood, vec3(0.75, 0.9, 0.0), vec3(0.2, 1.8, 0.3)),
        (&wood, vec3(0.0, 1.85, 0.0), vec3(1.9, 0.2, 0.4)),
        (&light, vec3(0.0, 0.9, 0.0), vec3(1.3, 1.8, 0.05)),
    ] {
        let shape = Mesh3d(meshes.add(Cuboid::from_size(size)));
        let place = Transform::from_translation(at);
        commands.spawn((shape, MeshMaterial3d(material.clone()), place, ChildOf(added.entity)));
    }
    let sign = Node {
        padding: UiRect::axes(px(8), px(2)),
        border_radius: BorderRadius::all(px(10)),
        ..default()
    };
    let words = label(format!("To {}", text::clean(&door.leads_to)), 14.0, Color::WHITE);
    commands.spawn((Overhead(added.entity), sign, BackgroundColor(PANEL), children![words]));
}

/// A host keeps the doors of the rooms that its player is not in.
fn disappear(removed: On<Remove, InScope>, doors: Query<(), With<Door>>, mut commands: Commands) {
    if doors.contains(removed.entity) {
        let door = removed.entity;
        commands.queue(move |world: &mut World| {
            if let Ok(mut door) = world.get_entity_mut(door) {
                door.despawn_related::<Children>().despawn_related::<Overheads>();
            }
        });
    }
}
