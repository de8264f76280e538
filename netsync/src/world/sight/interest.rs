//! Spatial interest: which cell an entity is in, and which cells a client sees.
//!
//! The *cells* are those of the [`InterestGrid`]. An *eye* is a viewpoint's position and radius,
//! measured in cells.

use bevy_app::App;
use bevy_ecs::{lifecycle::HookContext, prelude::*, system::SystemId, world::DeferredWorld};
use bevy_math::Vec3;
use bevy_reflect::Reflect;
use bevy_transform::components::Transform;

use super::{riders, view, view::View};
use crate::{
    base::{
        compat::OnRemove,
        dirty,
        dirty::Dirty,
        filters::including_disabled,
        grid::{Cell, Eye, InterestGrid},
        markers::Networked,
        report,
        running::Running,
    },
    world::{components::OwnedBy, hierarchy},
};

/// On the server: a client sees what is within a radius of this entity's `Transform`.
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
    pub(crate) radius: f32,
}

impl Viewpoint {
    /// A viewpoint with this radius, in world units. Panics if the radius is below zero or NaN.
    pub fn new(radius: f32) -> Self {
        assert!(radius >= 0.0, "the radius of a `Viewpoint` can't be {radius}");
        Self { radius }
    }
}

/// The cell that an entity was in at the last tick, if it had a position. Every networked entity has
/// this component while there is a grid.
#[derive(Component, Default)]
struct InCell(Option<Cell>);

impl InCell {
    /// Follows the entity to `position`, and returns whether its cell changed.
    #[inline]
    fn update(&mut self, grid: InterestGrid, position: Vec3) -> bool {
        let cell = Some(grid.cell(position, self.0));
        std::mem::replace(&mut self.0, cell) != cell
    }
}

/// The grid, and the systems that [`update`] runs. It exists only if the game has asked for a grid.
#[derive(Resource, Clone, Copy)]
struct Interest {
    grid: InterestGrid,
    follow_entities: SystemId<In<InterestGrid>, Moves>,
    follow_viewpoints: SystemId<In<InterestGrid>, Vec<ClientEyes>>,
    list_riders: SystemId,
}

/// The entities that have moved since the last tick.
#[derive(Default)]
struct Moves {
    /// The entities without a parent that have changed cells.
    changed_cells: Vec<Entity>,
    /// The entities whose position, or whose descendants' positions, must still be worked out
    /// through their ancestors.
    in_hierarchies: Vec<Entity>,
}

/// A client whose view must be worked out again, with the eyes of all its viewpoints.
struct ClientEyes {
    client: Entity,
    eyes: Vec<Eye>,
}

/// Turns spatial interest on.
pub(crate) fn install(app: &mut App, grid: InterestGrid) {
    app.try_register_required_components::<Networked, InCell>()
        .expect("with an interest grid, add `NetSyncPlugin` before spawning anything `Networked`");
    let follow_entities = app.register_system(follow_entities);
    let follow_viewpoints = app.register_system(follow_viewpoints);
    let list_riders = app.register_system(riders::list_riders);
    app.insert_resource(Interest { grid, follow_entities, follow_viewpoints, list_riders })
        .add_observer(forget_cell);
}

/// An entity that loses its `Transform` is in no cell, which changes its audience.
fn forget_cell(removed: OnRemove<Transform>, mut world: DeferredWorld) {
    if world.get::<Networked>(removed.entity).is_some() {
        dirty::mark(&mut world, removed.entity);
    }
    if let Some(mut in_cell) = world.get_mut::<InCell>(removed.entity) {
        in_cell.0 = None;
    }
}

fn check_grid(world: DeferredWorld, _: HookContext) {
    if !world.contains_resource::<Interest>() {
        report::warn(
            &world,
            (),
            format_args!("a `Viewpoint` does nothing without `NetSyncPlugin::with_interest_grid`"),
        );
    }
}

/// The entity's position in world space. `GlobalTransform` would be a frame late, and a server need
/// not compute it.
fn world_position(world: &World, entity: Entity) -> Option<Vec3> {
    let mut position = world.get::<Transform>(entity)?.translation;
    let mut current = entity;
    // The limit ends the walk even if the ancestors form a ring.
    for _ in 0..world.entities().len() {
        let Some(&ChildOf(parent)) = world.get(current) else { break };
        let Some(transform) = world.get::<Transform>(parent) else { break };
        position = transform.transform_point(position);
        current = parent;
    }
    Some(position)
}

/// The cell in which the entity is seen. A hierarchy is seen as a whole, in the cell of its topmost
/// networked entity that has a `Transform`.
pub(crate) fn cell(
    world: &World,
    entity: Entity,
    roots: &mut hierarchy::Shortcuts,
) -> Option<Cell> {
    let grid = world.get_resource::<Interest>()?.grid;
    let root = root_of(world, entity, roots)?;
    Some(grid.cell(world_position(world, root)?, world.get::<InCell>(root)?.0))
}

/// The entity in whose cell this one is seen.
fn root_of(world: &World, entity: Entity, roots: &mut hierarchy::Shortcuts) -> Option<Entity> {
    let has_cell = |ancestor: Entity| {
        world.get::<Networked>(ancestor).is_some() && world.get::<Transform>(ancestor).is_some()
    };
    roots.topmost(world, entity, has_cell)
}

/// Brings cells and views up to date before a tick. Returns the entities that have changed cells.
pub(crate) fn update(world: &mut World) -> Vec<Entity> {
    let Some(&Interest { grid, follow_entities, follow_viewpoints, list_riders }) =
        world.get_resource()
    else {
        return Vec::new();
    };
    let Moves { mut changed_cells, mut in_hierarchies } =
        including_disabled(world, |world| world.run_system_with(follow_entities, grid))
            .unwrap_or_default();
    // Only a new owner or a new parent makes a rider, and both mark their entity.
    if Running::<Dirty>::get(world).is_some_and(|dirty| !dirty.marked.is_empty()) {
        let _ = including_disabled(world, |world| world.run_system(list_riders));
    }
    // A change of parent moves an entity without any write to a `Transform`.
    if let Some(dirty) = Running::<Dirty>::get(world) {
        in_hierarchies.extend(&dirty.marked);
    }
    hierarchy::append_descendants(world, &mut in_hierarchies);
    // Most descendants are not networked, or are seen in an ancestor's cell.
    let mut roots = hierarchy::Shortcuts::default();
    in_hierarchies.retain(|&entity| {
        world.get::<InCell>(entity).is_some() && root_of(world, entity, &mut roots) == Some(entity)
    });
    for entity in in_hierarchies {
        if let Some(position) = world_position(world, entity)
            && let Some(mut in_cell) = world.get_mut::<InCell>(entity)
            && in_cell.update(grid, position)
        {
            changed_cells.push(entity);
        }
    }

    let stale_views =
        including_disabled(world, |world| world.run_system_with(follow_viewpoints, grid))
            .unwrap_or_default();
    for ClientEyes { client, eyes } in stale_views {
        update_view(world, grid, client, &eyes);
    }
    changed_cells
}

/// Works out the cells that a client's eyes cover, and edits its view if they have changed.
fn update_view(world: &mut World, grid: InterestGrid, client: Entity, eyes: &[Eye]) {
    /// A view that has moved usually has about as many cells as before.
    const SPARE_CELLS: usize = 8;

    let Some(view) = world.get::<View>(client) else { return };
    let mut cells = Vec::with_capacity(view.cells.len() + SPARE_CELLS);
    for &eye in eyes {
        grid.cells_in_range(eye, &view.cells, &mut cells);
    }
    cells.sort_unstable();
    cells.dedup();
    let centres = eyes.iter().map(|eye| eye.cell()).collect();
    let has_changed = *view.cells != *cells || view.centres != centres;
    if has_changed && let Some(view) = view::edit(world, client) {
        view.cells = cells.into();
        view.centres = centres;
    }
}

/// Updates the cells of the entities without a parent, and finds the hierarchies that have moved.
fn follow_entities(
    In(grid): In<InterestGrid>,
    mut roots: Query<(Entity, &Transform, &mut InCell), (Changed<Transform>, Without<ChildOf>)>,
    children: Query<(Entity, &ChildOf), (With<InCell>, Or<(Changed<Transform>, Changed<ChildOf>)>)>,
    scene_roots: Query<Entity, (Changed<Transform>, With<Children>, Without<Networked>)>,
    with_cell: Query<(), (With<Networked>, With<Transform>)>,
) -> Moves {
    let mut moves = Moves::default();
    // This visits everything that moves, and a query's `for_each` is faster than a `for` loop.
    roots.iter_mut().for_each(|(entity, transform, mut in_cell)| {
        if in_cell.bypass_change_detection().update(grid, transform.translation) {
            moves.changed_cells.push(entity);
        }
    });
    for (child, &ChildOf(parent)) in &children {
        // A child is seen in its parent's cell if there is one, wherever the child itself is.
        if !with_cell.contains(parent) {
            moves.in_hierarchies.push(child);
        }
    }
    moves.in_hierarchies.extend(&scene_roots);
    moves
}

/// A viewpoint, as it was when its client's view was last worked out.
#[derive(Clone, Copy)]
struct Anchor {
    client: Entity,
    viewpoint: Entity,
    eye: Eye,
    /// Whether the viewpoint's entity has been despawned, and this is its last tick.
    is_despawned: bool,
}

impl Anchor {
    /// Lists of anchors are sorted by this key, which keeps those of one client together.
    fn key(&self) -> (Entity, Entity) {
        (self.client, self.viewpoint)
    }

    /// Looks for this client's anchor of this viewpoint in a sorted list.
    fn find_in<'a>(&self, anchors: &'a [Anchor]) -> Option<&'a Anchor> {
        let index = anchors.binary_search_by_key(&self.key(), Self::key).ok()?;
        Some(&anchors[index])
    }
}

/// Compares the viewpoints with their anchors, and returns the clients whose view is out of date.
fn follow_viewpoints(
    In(grid): In<InterestGrid>,
    world: &World,
    viewpoints: Query<(Entity, &Viewpoint)>,
    mut anchors: Local<Vec<Anchor>>,
) -> Vec<ClientEyes> {
    let mut current = current_anchors(world, grid, &viewpoints);
    let mut changed_clients = Vec::new();
    let mut despawned = Vec::new();
    for old in anchors.iter() {
        if old.find_in(&current).is_some() {
            continue;
        }
        if world.get_entity(old.viewpoint).is_err() && !old.is_despawned {
            // A despawned viewpoint lasts one more tick, so that its client sees how it ended.
            despawned.push(Anchor { is_despawned: true, ..*old });
        } else {
            changed_clients.push(old.client);
        }
    }
    for new in &mut current {
        match new.find_in(&anchors) {
            // Keeping the old eye lets small moves add up until they matter.
            Some(old) if old.eye.covers(new.eye) => new.eye = old.eye,
            _ => changed_clients.push(new.client),
        }
    }
    if !despawned.is_empty() {
        current.extend(despawned);
        current.sort_unstable_by_key(Anchor::key);
    }
    *anchors = current;

    changed_clients.sort_unstable();
    changed_clients.dedup();
    changed_clients.into_iter().map(|client| client_eyes(&anchors, client)).collect()
}

/// Returns a sorted list with an anchor for each viewpoint that has a client and a position.
fn current_anchors(
    world: &World,
    grid: InterestGrid,
    viewpoints: &Query<(Entity, &Viewpoint)>,
) -> Vec<Anchor> {
    let limit = grid.max_radius();
    let mut anchors = Vec::new();
    for (viewpoint, &Viewpoint { radius }) in viewpoints {
        let Some(client) = viewpoint_client(world, viewpoint) else { continue };
        if radius > limit {
            let problem = format_args!(
                "a `Viewpoint` of radius {radius} is cut to {limit}; use larger cells"
            );
            report::warn(world, (), problem);
        }
        if let Some(position) = world_position(world, viewpoint)
            && let Some(eye) = grid.eye(position, radius.min(limit))
        {
            anchors.push(Anchor { client, viewpoint, eye, is_despawned: false });
        }
    }
    anchors.sort_unstable_by_key(Anchor::key);
    anchors
}

/// The client that sees through a viewpoint. It is decided by the nearest entity, from the viewpoint
/// up through its ancestors, that has an owner or is itself a client.
fn viewpoint_client(world: &World, viewpoint: Entity) -> Option<Entity> {
    for entity in hierarchy::lineage(world, viewpoint) {
        if let Some(&OwnedBy(owner)) = world.get(entity) {
            return Some(owner);
        }
        if world.get::<View>(entity).is_some() {
            return Some(entity);
        }
    }
    None
}

/// Collects one client's eyes from a sorted list of anchors.
fn client_eyes(anchors: &[Anchor], client: Entity) -> ClientEyes {
    let first = anchors.partition_point(|anchor| anchor.client < client);
    let own = anchors[first..].iter().take_while(|anchor| anchor.client == client);
    ClientEyes { client, eyes: own.map(|anchor| anchor.eye).collect() }
}
