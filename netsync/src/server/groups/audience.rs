//! Who sees an entity, and who its private state.

use std::sync::Arc;

use bevy_ecs::prelude::*;
use smallvec::SmallVec;

use crate::{
    base::{bandwidth::SendPriority, grid::Cell, markers::Networked},
    world::{
        components::OwnedBy,
        hierarchy,
        resources::SyncedResource,
        sight::{
            interest,
            rooms::{InRoom, Room},
            view::View,
            visibility::{AlwaysInRange, HiddenFrom, InRangeOf, OnlyVisibleTo, RevealTo},
        },
    },
};

/// Of clients and rooms. Sorted, so that equal sets are equal.
type List = SmallVec<[Entity; 2]>;

fn sorted(entities: impl IntoIterator<Item = Entity>) -> List {
    let mut list: List = entities.into_iter().collect();
    list.sort_unstable();
    list.dedup();
    list
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Location {
    /// Seen even by a client that holds its snapshot back.
    Resources,
    Everywhere,
    /// The room's own entity, which a client needs while it loads.
    Door(Entity),
    Inside(Entity),
    /// Of private state, which only guests see.
    Nowhere,
}

/// The game's own, of an entity and its ancestors.
#[derive(Default, PartialEq, Eq, Hash)]
struct Rules {
    only_visible_to: Vec<List>,
    hidden_from: List,
    in_range_of: List,
}

impl Rules {
    fn allow(&self, client: Entity, view: &View) -> bool {
        let mut rooms = view.rooms.iter().filter(|of| !of.ended);
        !self.hidden_from.contains(&client)
            && !rooms.any(|of| self.hidden_from.contains(&of.room))
            && self.only_visible_to.iter().all(|list| view.is_among(client, list))
    }

    fn add(&mut self, entity: EntityRef) {
        let add =
            |list: &mut List, more: &[Entity]| *list = sorted(list.iter().chain(more).copied());
        self.only_visible_to
            .extend(entity.get().map(|OnlyVisibleTo(list)| sorted(list.iter().copied())));
        entity.get().into_iter().for_each(|HiddenFrom(list)| add(&mut self.hidden_from, list));
        entity.get().into_iter().for_each(|InRangeOf(list)| add(&mut self.in_range_of, list));
    }
}

/// What leads from a client's view to the groups that it may include.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum GroupKey {
    /// A room or none, and a cell or none.
    Area(Option<Entity>, Option<Cell>),
    /// A client or a room.
    Named(Entity),
}

impl GroupKey {
    pub(crate) fn all_of(client: Entity, view: &View) -> impl Iterator<Item = Self> {
        let cells = || view.cells.iter().copied().map(Some).chain([None]);
        let areas = view
            .room_ids()
            .map(Some)
            .chain([None])
            .flat_map(move |room| cells().map(move |cell| Self::Area(room, cell)));
        areas.chain(view.room_ids().chain([client]).map(Self::Named))
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Audience {
    pub(crate) location: Location,
    cell: Option<Cell>,
    rules: Option<Arc<Rules>>,
    /// Those who see it although the rest says that they don't.
    pub(crate) guests: List,
    /// It changes nobody's sight, but what shares a group is sent together.
    priority: SendPriority,
}

impl Audience {
    fn at(location: Location, priority: SendPriority) -> Self {
        Self { location, cell: None, rules: None, guests: List::new(), priority }
    }

    pub(crate) fn of(world: &World, entity: Entity) -> Option<Self> {
        let found = world.get_entity(entity).ok()?;
        let (room, priority) = (found.get::<InRoom>(), found.get().copied().unwrap_or_default());
        let location = match room {
            _ if found.contains::<SyncedResource>() => {
                return Some(Self::at(Location::Resources, priority));
            }
            _ if !found.contains::<Networked>() => return None,
            // Whoever is in a room must have its entity, so no rule applies to that.
            _ if found.contains::<Room>() => Location::Door(entity),
            Some(room) => Location::Inside(room.0),
            None => Location::Everywhere,
        };
        let is_door = matches!(location, Location::Door(_));
        let (mut rules, mut owners, mut is_spatial, mut same_room) =
            (Rules::default(), List::new(), !is_door, true);
        for found in hierarchy::lineage(world, entity).filter_map(|of| world.get_entity(of).ok()) {
            // An owner sees the children too, unless a rule further down hides them.
            same_room &= found.get() == room;
            let may_see = |&owner: &Entity| {
                same_room && world.get(owner).is_some_and(|view| rules.allow(owner, view))
            };
            owners.extend(found.get::<OwnedBy>().map(|owner| owner.0).filter(may_see));
            is_spatial &= !found.contains::<AlwaysInRange>();
            rules.add(found);
        }
        let audience = Self {
            cell: is_spatial.then(|| interest::cell(world, entity)).flatten(),
            rules: (!is_door && rules != Rules::default()).then(|| Arc::new(rules)),
            ..Self::at(location, priority)
        };
        owners.retain(|&mut owner| {
            world.get(owner).is_some_and(|view| !audience.is_in_sight(owner, view))
        });
        Some(Self { guests: sorted(owners), ..audience })
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = GroupKey> {
        let area = match self.location {
            Location::Resources | Location::Everywhere => Some(None),
            Location::Door(room) | Location::Inside(room) => Some(Some(room)),
            Location::Nowhere => None,
        };
        let named =
            self.guests.iter().chain(self.rules.iter().flat_map(|rules| &rules.in_range_of));
        named
            .map(|&named| GroupKey::Named(named))
            .chain(area.map(|room| GroupKey::Area(room, self.cell)))
    }

    /// But for the distance.
    fn is_allowed(&self, client: Entity, view: &View, while_loading: bool) -> bool {
        let is_there = match self.location {
            Location::Resources | Location::Everywhere => true,
            Location::Door(room) => view.membership(room).is_some(),
            Location::Inside(room) => {
                view.membership(room).is_some_and(|of| while_loading || !of.loading)
            }
            Location::Nowhere => false,
        };
        is_there && self.rules.as_ref().is_none_or(|rules| rules.allow(client, view))
    }

    fn is_in_range(&self, client: Entity, view: &View) -> bool {
        self.cell.is_none_or(|cell| view.cells.binary_search(&cell).is_ok())
            || self.rules.as_ref().is_some_and(|rules| view.is_among(client, &rules.in_range_of))
    }

    fn is_in_sight(&self, client: Entity, view: &View) -> bool {
        self.is_in_range(client, view) && self.is_allowed(client, view, false)
    }

    pub(crate) fn includes(&self, client: Entity, view: &View) -> bool {
        (!view.held || matches!(self.location, Location::Resources | Location::Nowhere))
            && (self.guests.contains(&client) || self.is_in_sight(client, view))
    }

    /// Also true for a client that is still loading.
    pub(crate) fn will_include(&self, client: Entity, view: &View) -> bool {
        self.guests.contains(&client)
            || self.is_in_range(client, view) && self.is_allowed(client, view, true)
    }

    /// Also true at any distance, which between two ticks is not known.
    pub(crate) fn may_include(&self, client: Entity, view: &View) -> bool {
        self.guests.contains(&client) || self.is_allowed(client, view, true)
    }

    /// How much its updates matter to a client, by its priority and its distance in cells.
    pub(crate) fn weight(&self, view: &View) -> f32 {
        let squared = |(a, b): (&i32, i32)| (*a as f32 - b as f32).powi(2);
        let distances = self.cell.iter().flat_map(|&cell| {
            view.centres.iter().map(move |centre| centre.iter().zip(cell).map(squared).sum::<f32>())
        });
        // What is shown from afar, as a team-mate is, must not wait for good.
        const FARTHEST: f32 = 15.0;
        self.priority.weight() / (1.0 + distances.reduce(f32::min).unwrap_or(0.0).min(FARTHEST))
    }

    /// Whether a client receives the private state of an entity with this audience.
    pub(crate) fn is_insider(&self, world: &World, entity: Entity, client: Entity) -> bool {
        is_told_secrets(world, entity, client)
            && world.get(client).is_some_and(|view| self.includes(client, view))
    }

    /// The audience of the private state of an entity with this one.
    pub(crate) fn insiders(&self, world: &World, entity: Entity, everyone: &[Entity]) -> Self {
        let named = world.get::<RevealTo>(entity).map_or(&[][..], |list| &list.0);
        let names_a_room = named.iter().any(|&named| world.get::<Room>(named).is_some());
        let candidates = if names_a_room { everyone } else { named }.iter().copied();
        let candidates = candidates.chain(world.get::<OwnedBy>(entity).map(|owner| owner.0));
        let guests = sorted(candidates.filter(|&client| self.is_insider(world, entity, client)));
        Self { guests, ..Self::at(Location::Nowhere, self.priority) }
    }
}

/// Whether a client receives the entity's private state, as long as it sees the entity.
pub(crate) fn is_told_secrets(world: &World, entity: Entity, client: Entity) -> bool {
    let named = world.get::<RevealTo>(entity).zip(world.get::<View>(client));
    world.get(entity) == Some(&OwnedBy(client))
        || named.is_some_and(|(list, view)| view.is_among(client, &list.0))
}
