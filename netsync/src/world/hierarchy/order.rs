//! Keeps the sources of a relationship, such as a parent's children, in the server's order.
//!
//! The server gives each networked source a synced [`Rank`], and a client sorts by it.

use std::{any::TypeId, marker::PhantomData};

use bevy_ecs::{
    entity::EntityHashSet,
    prelude::*,
    relationship::{Relationship, RelationshipSourceCollection},
};
use netsync_derive::NetSync;

use super::{ranks::rerank, relation};
use crate::{
    base::{dirty, markers::Networked},
    schema::{
        Registry, component,
        description::{Description, NetSync},
        storage::Storage,
    },
};

/// A number that rises along the sources of one target. Unlike an index, it stays the same when
/// another source leaves.
///
/// The handshake names the synced field by its position, so this must stay a tuple struct.
#[derive(Component, NetSync)]
#[component(immutable, on_insert = dirty::audience_changed)]
pub(super) struct Rank<R: Relationship>(#[sync] i64, PhantomData<R>);

/// Registers the rank of a relationship that has this name on the network. The rank is private if
/// the relationship is.
pub(super) fn register<R: Relationship>(world: &mut World, name: &str, private: bool) {
    let mut description: Description<Rank<R>> = Rank::describe();
    description.name = format!("{name} (order)");
    description.private = private;
    component::register::<Rank<R>, _>(world, description, Storage::of::<Rank<R>>());
    if let Some(table) = Registry::edit(world).components.find_mut(TypeId::of::<Rank<R>>()) {
        table.orders = Some(relation::<R>());
    }
}

/// On the server: makes the ranks rise along the sources of each target that has changed. Most sources
/// keep their ranks, so that little is sent.
pub(super) fn assign_ranks<R: Relationship>(
    edited_targets: Query<
        Entity,
        (
            With<R::RelationshipTarget>,
            Or<(Changed<R::RelationshipTarget>, Added<Networked>)>,
            With<Networked>,
        ),
    >,
    new_sources: Query<&R, Added<Networked>>,
    targets: Query<&R::RelationshipTarget, With<Networked>>,
    ranks: Query<Option<&Rank<R>>, With<Networked>>,
    mut commands: Commands,
) {
    let changed: EntityHashSet =
        edited_targets.iter().chain(new_sources.iter().map(R::get)).collect();
    for target in changed {
        let Ok(sources) = targets.get(target) else { continue };
        // A source that is not networked needs no rank.
        let old_rank = |source| Some((source, ranks.get(source).ok()?.map(|rank| rank.0)));
        let (sources, old): (Vec<_>, Vec<_>) = sources.iter().filter_map(old_rank).unzip();
        for ((source, old), new) in sources.into_iter().zip(&old).zip(rerank(&old)) {
            if *old != Some(new) {
                commands.entity(source).try_insert(Rank::<R>(new, PhantomData));
            }
        }
    }
}

/// On a client: whether a target's sources are in the order of their ranks.
pub(super) fn is_sorted<R: Relationship>(world: &World, target: Entity) -> bool {
    let Some(sources) = world.get::<R::RelationshipTarget>(target) else { return true };
    sources.iter().filter_map(|source| Some(world.get::<Rank<R>>(source)?.0)).is_sorted()
}

/// On a client: sorts a target's sources by rank. The client's own sources, such as meshes, have no
/// rank and keep their positions.
pub(crate) fn sort_sources<R: Relationship>(world: &mut World, target: Entity) {
    let Some(sources) = world.get::<R::RelationshipTarget>(target) else { return };
    let rank = |source: Entity| world.get::<Rank<R>>(source).map(|rank| rank.0);
    let mut ranked: Vec<_> =
        sources.iter().filter_map(|source| Some((rank(source)?, source))).collect();
    if ranked.is_sorted() {
        return;
    }
    ranked.sort_unstable();

    // Each position that holds a ranked source gets the next one in the order of ranks.
    let mut ranked = ranked.into_iter();
    let mut sorted: Vec<_> = sources.iter().collect();
    for source in &mut sorted {
        if rank(*source).is_some()
            && let Some((_, next)) = ranked.next()
        {
            *source = next;
        }
    }
    if let Some(mut sources) = world.get_mut::<R::RelationshipTarget>(target) {
        sources.collection_mut_risky().clear();
        sources.collection_mut_risky().extend_from_iter(sorted);
    }
}
