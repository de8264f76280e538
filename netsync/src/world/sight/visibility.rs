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

/// As [`InRangeOf`], for every client.
#[derive(Component, Clone, Copy, Debug, Default, Reflect)]
#[reflect(Component, Debug, Default)]
#[component(on_add = dirty::audience_changed, on_remove = dirty::audience_changed)]
#[type_path = "netsync::visibility"]
pub struct AlwaysInRange;

/// On the server: who receives the entity's `private` state besides its owner.
///
/// Each is the entity of a client, or of a [`Room`](crate::Room) for the clients in it. It shows
/// the entity itself to nobody.
#[derive(Component, Clone, Debug, Default, PartialEq, Eq, Reflect)]
#[reflect(Component, Debug, Default)]
#[component(on_remove = dirty::audience_changed)]
#[type_path = "netsync::visibility"]
pub struct RevealTo(#[entities] pub Vec<Entity>);

pub(crate) type AnyRuleChanged =
    Or<(Changed<OnlyVisibleTo>, Changed<HiddenFrom>, Changed<InRangeOf>, Changed<RevealTo>)>;

/// A player's avatar in place of its client would hide nothing, or show nothing.
pub(crate) fn check_lists(world: &World, entity: Entity) {
    let lists = [
        ("OnlyVisibleTo", world.get(entity).map(|OnlyVisibleTo(list)| list)),
        ("HiddenFrom", world.get(entity).map(|HiddenFrom(list)| list)),
        ("InRangeOf", world.get(entity).map(|InRangeOf(list)| list)),
        ("RevealTo", world.get(entity).map(|RevealTo(list)| list)),
    ];
    for (rule, list) in lists {
        let mut named =
            list.into_iter().flatten().filter_map(|&named| world.get_entity(named).ok());
        if let Some(other) = named.find(|of| !of.contains::<View>() && !of.contains::<Room>()) {
            let problem = format_args!(
                "`{rule}` on {entity} lists {}, which is neither a client's entity nor a room",
                other.id()
            );
            report::error(world, rule, problem);
        }
    }
}
