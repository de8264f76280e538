//! The game's own rules of who sees what. Each lists the entities of clients, or of rooms for the
//! clients in them.

use bevy_ecs::prelude::*;
use bevy_reflect::{Reflect, std_traits::ReflectDefault};

use super::{rooms::Room, view::View};
use crate::base::{dirty, report};

/// On the server: only these clients, and the clients in these rooms, may see the entity and its
/// children. Its owner sees it regardless.
///
/// ```
/// # use bevy_ecs_0_19::{self as bevy_ecs, prelude::*};
/// # use netsync::prelude::*;
/// fn lay_mine(commands: &mut Commands, team: Entity) {
///     // A team is a room with nothing in it, which its players have joined.
///     commands.spawn((Networked, OnlyVisibleTo(vec![team])));
/// }
/// ```
#[derive(Component, Clone, Debug, Default, PartialEq, Eq, Reflect)]
#[reflect(Component, Debug, Default)]
#[component(on_remove = dirty::audience_changed)]
#[type_path = "netsync::visibility"]
pub struct OnlyVisibleTo(#[entities] pub Vec<Entity>);

/// On the server: these clients, and the clients in these rooms, don't see the entity or its
/// children. Its owner sees it regardless.
#[derive(Component, Clone, Debug, Default, PartialEq, Eq, Reflect)]
#[reflect(Component, Debug, Default)]
#[component(on_remove = dirty::audience_changed)]
#[type_path = "netsync::visibility"]
pub struct HiddenFrom(#[entities] pub Vec<Entity>);

/// On the server: these clients, and the clients in these rooms, see the entity and its children
/// however far they are from a [`Viewpoint`](crate::Viewpoint). Rooms and the other rules still hold.
#[derive(Component, Clone, Debug, Default, PartialEq, Eq, Reflect)]
#[reflect(Component, Debug, Default)]
#[component(on_remove = dirty::audience_changed)]
#[type_path = "netsync::visibility"]
pub struct InRangeOf(#[entities] pub Vec<Entity>);

/// On the server: like an [`InRangeOf`] that lists every client.
#[derive(Component, Clone, Copy, Debug, Default, Reflect)]
#[reflect(Component, Debug, Default)]
#[component(on_add = dirty::audience_changed, on_remove = dirty::audience_changed)]
#[type_path = "netsync::visibility"]
pub struct AlwaysInRange;

/// On the server: who receives the entity's `private` state besides its owner.
///
/// Each entry is the entity of a client, or of a [`Room`](crate::Room) for the clients in it. Being
/// listed doesn't make the entity itself visible to a client.
#[derive(Component, Clone, Debug, Default, PartialEq, Eq, Reflect)]
#[reflect(Component, Debug, Default)]
#[component(on_remove = dirty::audience_changed)]
#[type_path = "netsync::visibility"]
pub struct RevealTo(#[entities] pub Vec<Entity>);

/// A query filter for the entities on which one of the lists has changed.
pub(crate) type AnyRuleChanged =
    Or<(Changed<OnlyVisibleTo>, Changed<HiddenFrom>, Changed<InRangeOf>, Changed<RevealTo>)>;

/// Logs an error if one of the entity's lists names something that is neither a client nor a room.
/// A player's avatar in place of its client would silently hide nothing, or show nothing.
pub(crate) fn check_lists(world: &World, entity: Entity) {
    if let Some(OnlyVisibleTo(list)) = world.get(entity) {
        check_list(world, entity, "OnlyVisibleTo", list);
    }
    if let Some(HiddenFrom(list)) = world.get(entity) {
        check_list(world, entity, "HiddenFrom", list);
    }
    if let Some(InRangeOf(list)) = world.get(entity) {
        check_list(world, entity, "InRangeOf", list);
    }
    if let Some(RevealTo(list)) = world.get(entity) {
        check_list(world, entity, "RevealTo", list);
    }
}

/// Reports the first wrong entry. One that has been despawned is not wrong.
fn check_list(world: &World, entity: Entity, rule: &str, list: &[Entity]) {
    let is_wrong = |listed: Entity| {
        world
            .get_entity(listed)
            .is_ok_and(|found| !found.contains::<View>() && !found.contains::<Room>())
    };
    if let Some(wrong) = list.iter().find(|&&listed| is_wrong(listed)) {
        let problem = format_args!(
            "`{rule}` on {entity} lists {wrong}, which is neither a client's entity nor a room"
        );
        report::error(world, rule, problem);
    }
}
