//! Spatial interest: which cell an entity is in, and which cells a client sees.

use bevy_app::App;
use bevy_ecs::{
    entity_disabling::Disabled, prelude::*, query::Allow, system::SystemId, world::DeferredWorld,
};
use bevy_math::Vec3;
use bevy_reflect::Reflect;
use bevy_transform::components::Transform;

use super::{view, view::View};
use crate::{
    base::{
        compat::OnRemove,
        dirty,
        grid::{Cell, Eye, InterestGrid},
        markers::Networked,
        report,
    },
    world::{components::OwnedBy, hierarchy},
};

/// On the server: a client sees what is within this distance of the entity's `Transform`.
///
/// ```
/// # use bevy_ecs_0_19::{self as bevy_ecs, prelude::*};
/// # use netsync::prelude::*;
/// let plugin = NetSyncPlugin::default().with_interest_grid(InterestGrid::xz(50.0));
///
/// fn spawn_player(joined: On<ClientJoined>, mut commands: Commands) {
///     commands.spawn((OwnedBy(joined.client), SyncTransform::from_owner(), Viewpoint::new(100.0)));
/// }
/// ```
///
/// It goes on an entity that the client owns, on a child of one, or on the client's own entity. A
/// client may have several.
#[derive(Component, Clone, Copy, Debug, PartialEq, Reflect)]
#[reflect(Component, Debug)]
#[component(on_add = check_grid)]
#[require(Transform)]
#[type_path = "netsync::interest"]
pub struct Viewpoint {
    radius: f32,
}

impl Viewpoint {
    /// Panics if the radius is below zero or NaN.
    pub fn new(radius: f32) -> Self {
        assert!(radius >= 0.0, "the radius of a `Viewpoint` can't be {radius}");
        Self { radius }
    }
}

/// As of the last tick. Every networked entity has it while there is a grid.
#[derive(Component, Default)]
struct InCell(Option<Cell>);

#[derive(Resource, Clone, Copy)]
struct Interest {
    grid: InterestGrid,
    follow_entities: SystemId<In<InterestGrid>, Moved>,
    follow_viewpoints: SystemId<In<InterestGrid>, Vec<(Entity, Vec<Eye>)>>,
}

/// The entities that have changed cells, and those whose position, or whose descendants', is to be
/// worked out through their ancestors.
type Moved = (Vec<Entity>, Vec<Entity>);

pub(crate) fn install(app: &mut App, grid: InterestGrid) {
    app.try_register_required_components::<Networked, InCell>()
        .expect("with an interest grid, add `NetSyncPlugin` before spawning anything `Networked`");
    let follow_entities = app.register_system(follow_entities);
    let follow_viewpoints = app.register_system(follow_viewpoints);
    app.insert_resource(Interest { grid, follow_entities, follow_viewpoints }).add_observer(
        |removed: OnRemove<Transform>, mut world: DeferredWorld| {
            if world.get::<Networked>(removed.entity).is_some() {
                dirty::mark(&mut world, removed.entity);
            }
            if let Some(mut known) = world.get_mut::<InCell>(removed.entity) {
                known.0 = None;
            }
        },
    );
}

fn check_grid(world: DeferredWorld, _: bevy_ecs::lifecycle::HookContext) {
    if !world.contains_resource::<Interest>() {
        report::warn(
            &world,
            (),
            format_args!("a `Viewpoint` does nothing without `NetSyncPlugin::with_interest_grid`"),
        );
    }
}

/// In the world. `GlobalTransform` would be a frame late, and a server need not compute it.
fn position(world: &World, entity: Entity) -> Option<Vec3> {
    let own = world.get::<Transform>(entity)?.translation;
    let ancestors = std::iter::successors(Some(entity), |&of| Some(world.get::<ChildOf>(of)?.0));
    let transforms = ancestors
        .skip(1)
        .take(world.entities().len() as usize)
        .map_while(|of| world.get::<Transform>(of));
    Some(transforms.fold(own, |point, transform| transform.transform_point(point)))
}

/// The cell that the entity is seen in: that of its topmost ancestor that has one.
pub(crate) fn cell(world: &World, entity: Entity) -> Option<Cell> {
    let grid = world.get_resource::<Interest>()?.grid;
    let is_placed =
        |&of: &Entity| world.get::<Networked>(of).is_some() && world.get::<Transform>(of).is_some();
    let root = hierarchy::lineage(world, entity).filter(is_placed).last()?;
    Some(grid.cell(position(world, root)?, world.get::<InCell>(root)?.0))
}

/// Brings cells and views up to date before a tick. Returns the entities that have changed cells.
pub(crate) fn update(world: &mut World) -> Vec<Entity> {
    let Some(&Interest { grid, follow_entities, follow_viewpoints }) = world.get_resource() else {
        return Vec::new();
    };
    let (mut moved, mut children) =
        world.run_system_with(follow_entities, grid).unwrap_or_default();
    hierarchy::append_descendants(world, &mut children);
    children.retain(|&child| world.get::<InCell>(child).is_some());
    for child in children {
        if let Some((position, mut known)) =
            position(world, child).zip(world.get_mut::<InCell>(child))
        {
            moved.extend(known.update(grid, position).then_some(child));
        }
    }
    for (client, eyes) in world.run_system_with(follow_viewpoints, grid).unwrap_or_default() {
        let Some(view) = world.get::<View>(client) else { continue };
        let mut cells = Vec::with_capacity(view.cells.len() + 8);
        eyes.iter().for_each(|&eye| grid.cells_in_range(eye, &view.cells, &mut cells));
        cells.sort_unstable();
        cells.dedup();
        let centres = eyes.iter().map(|eye| eye.cell()).collect();
        if (*view.cells != *cells || view.centres != centres)
            && let Some(view) = view::edit(world, client)
        {
            (view.cells, view.centres) = (cells.into(), centres);
        }
    }
    moved
}

impl InCell {
    /// Returns whether it changed.
    #[inline]
    fn update(&mut self, grid: InterestGrid, position: Vec3) -> bool {
        let cell = Some(grid.cell(position, self.0));
        std::mem::replace(&mut self.0, cell) != cell
    }
}

fn follow_entities(
    In(grid): In<InterestGrid>,
    mut roots: Query<
        (Entity, &Transform, &mut InCell),
        (Changed<Transform>, Without<ChildOf>, Allow<Disabled>),
    >,
    children: Query<
        (Entity, &ChildOf),
        (With<InCell>, Or<(Changed<Transform>, Changed<ChildOf>)>, Allow<Disabled>),
    >,
    scene_roots: Query<Entity, (Changed<Transform>, With<Children>, Without<Networked>)>,
    placed: Query<(), (With<Networked>, With<Transform>, Allow<Disabled>)>,
) -> Moved {
    let mut moved = Vec::new();
    roots.iter_mut().for_each(|(entity, transform, mut known)| {
        if known.bypass_change_detection().update(grid, transform.translation) {
            moved.push(entity);
        }
    });
    let on_their_own = children.iter().filter(|(_, parent)| !placed.contains(parent.0));
    (moved, on_their_own.map(|(child, _)| child).chain(&scene_roots).collect())
}

/// A viewpoint as its client's view was last worked out.
#[derive(Clone, Copy)]
struct Anchor {
    client: Entity,
    viewpoint: Entity,
    eye: Eye,
    is_gone: bool,
}

/// Returns the clients whose view is to be worked out again.
fn follow_viewpoints(
    In(grid): In<InterestGrid>,
    world: &World,
    viewpoints: Query<(Entity, &Viewpoint), Allow<Disabled>>,
    mut anchors: Local<Vec<Anchor>>,
) -> Vec<(Entity, Vec<Eye>)> {
    let limit = grid.max_radius();
    let current = viewpoints.iter().filter_map(|(viewpoint, &Viewpoint { radius })| {
        let client_of = |of| {
            world
                .get::<OwnedBy>(of)
                .map(|owner| owner.0)
                .or_else(|| world.get::<View>(of).map(|_| of))
        };
        let client = hierarchy::lineage(world, viewpoint).find_map(client_of)?;
        if radius > limit {
            report::warn(
                world,
                (),
                format_args!(
                    "a `Viewpoint` of radius {radius} is cut to {limit}; use larger cells"
                ),
            );
        }
        Some(Anchor {
            client,
            viewpoint,
            eye: grid.eye(position(world, viewpoint)?, radius.min(limit))?,
            is_gone: false,
        })
    });
    let key = |anchor: &Anchor| (anchor.client, anchor.viewpoint);
    let mut current: Vec<_> = current.collect();
    current.sort_unstable_by_key(key);

    let (mut changed, mut gone) = (Vec::new(), Vec::new());
    for old in anchors.iter().filter(|old| current.binary_search_by_key(&key(old), key).is_err()) {
        match world.get_entity(old.viewpoint) {
            // It lasts one more tick, so that its client sees how it ended.
            Err(_) if !old.is_gone => gone.push(Anchor { is_gone: true, ..*old }),
            _ => changed.push(old.client),
        }
    }
    for new in &mut current {
        match anchors.binary_search_by_key(&key(new), key).map(|at| anchors[at].eye) {
            Ok(old) if old.covers(new.eye) => new.eye = old,
            _ => changed.push(new.client),
        }
    }
    if !gone.is_empty() {
        current.extend(gone);
        current.sort_unstable_by_key(key);
    }
    *anchors = current;
    changed.sort_unstable();
    changed.dedup();
    let eyes_of = |client| {
        let own = anchors[anchors.partition_point(|of| of.client < client)..].iter();
        own.take_while(|of| of.client == client).map(|of| of.eye).collect()
    };
    changed.into_iter().map(|client| (client, eyes_of(client))).collect()
}
