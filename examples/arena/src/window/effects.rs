//! Beams and blasts. None is made in a step, where a replay would repeat it.

use avian3d::prelude::*;
use bevy::{ecs::entity::EntityHashMap, light::NotShadowCaster, prelude::*};
use netsync::prelude::*;

use super::glow;
use crate::{
    level::Layer,
    protocol::{Rocket, Weapons},
    weapons::{self, BEAM_RANGE, BLAST_RADIUS},
};

const FLASH_SECS: f32 = 0.25;

#[derive(Resource)]
struct Kit {
    beam: Handle<Mesh>,
    blast: Handle<Mesh>,
    fire: Handle<StandardMaterial>,
}

impl FromWorld for Kit {
    fn from_world(world: &mut World) -> Self {
        Self {
            beam: world.add_asset(
                Mesh::from(Cuboid::new(0.12, 0.12, 1.0)).translated_by(Vec3::NEG_Z * 0.5),
            ),
            blast: world.add_asset(Sphere::new(BLAST_RADIUS * 0.6).mesh().uv(16, 10)),
            fire: world.add_asset(glow(Color::srgba(1.0, 0.75, 0.2, 0.6))),
        }
    }
}

/// Shrinks along these axes, and goes after the seconds that are left.
#[derive(Component)]
#[require(NotShadowCaster)]
struct Flash(BVec3, f32);

pub(super) fn plugin(app: &mut App) {
    app.init_resource::<Kit>()
        .add_hook(field!(Weapons, shots), draw_beam)
        .add_systems(Update, (draw_blasts, fade));
}

fn draw_beam(
    change: FieldChange<u32>,
    shooters: Query<(&Transform, &Weapons)>,
    spatial: SpatialQuery,
    kit: Res<Kit>,
    mut commands: Commands,
) {
    let has_fired = change.is_live() && change.old.is_some_and(|old| change.new > old);
    let Some((place, weapons)) = shooters.get(change.entity).ok().filter(|_| has_fired) else {
        return;
    };
    let mut beam = weapons::muzzle(place, weapons.pitch_of_shot);
    let filter = SpatialQueryFilter::from_mask(!LayerMask::from(Layer::Fence))
        .with_excluded_entities([change.entity]);
    let hit = spatial.cast_ray(beam.translation, beam.forward(), BEAM_RANGE, true, &filter);
    beam.scale.z = hit.map_or(BEAM_RANGE, |hit| hit.distance);
    let flash = Flash(BVec3::new(true, true, false), FLASH_SECS);
    commands.spawn((flash, beam, Mesh3d(kit.beam.clone()), MeshMaterial3d(kit.fire.clone())));
}

/// A rocket has exploded where it was last shown.
fn draw_blasts(
    rockets: Query<(Entity, &Transform), (With<Rocket>, With<InScope>)>,
    mut last_shown: Local<EntityHashMap<Transform>>,
    kit: Res<Kit>,
    mut commands: Commands,
) {
    for (_, place) in last_shown.drain().filter(|&(rocket, _)| !rockets.contains(rocket)) {
        let flash = Flash(BVec3::TRUE, FLASH_SECS);
        commands.spawn((flash, place, Mesh3d(kit.blast.clone()), MeshMaterial3d(kit.fire.clone())));
    }
    last_shown.extend(rockets.iter().map(|(rocket, &place)| (rocket, place)));
}

fn fade(
    mut flashes: Query<(Entity, &mut Flash, &mut Transform)>,
    time: Res<Time>,
    mut commands: Commands,
) {
    for (entity, mut flash, mut transform) in &mut flashes {
        if flash.1 <= 0.0 {
            commands.entity(entity).despawn();
            continue;
        }
        transform.scale = Vec3::select(flash.0, Vec3::splat(flash.1 / FLASH_SECS), transform.scale);
        flash.1 -= time.delta_secs();
    }
}
