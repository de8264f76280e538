//! Who sees an entity, and who receives its private state.
//!
//! An audience is not a list of clients but a test of a client's view, so it stays the same as
//! clients come, go and move.

use std::sync::Arc;

use bevy_ecs::prelude::*;
use smallvec::SmallVec;

use crate::{
    base::{bandwidth::SendPriority, grid::Cell, markers::Networked},
    world::{
        components::OwnedBy,
        hierarchy::{self, Shortcuts},
        resources::SyncedResource,
        sight::{
            interest,
            riders::Riders,
            rooms::{InRoom, Room},
            view::View,
            visibility::{AlwaysInRange, HiddenFrom, InRangeOf, OnlyVisibleTo, RevealTo},
        },
    },
};

/// A set of clients and rooms. It is sorted, so that equal sets are equal lists.
type ViewerList = SmallVec<[Entity; 2]>;

fn sorted(entities: impl IntoIterator<Item = Entity>) -> ViewerList {
    let mut list: ViewerList = entities.into_iter().collect();
    list.sort_unstable();
    list.dedup();
    list
}

/// Where an entity is, as far as rooms go.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Location {
    /// It is a resource, which even a client that holds its snapshot back sees.
    Resources,
    /// It is in no room.
    Everywhere,
    /// It is this room's own entity, which a client needs while it loads the room.
    RoomEntity(Entity),
    /// It is in this room.
    Inside(Entity),
    /// This is the audience of private tables, which only its guests see.
    Private,
}

/// The game's own rules of visibility, gathered from an entity and its ancestors.
#[derive(Default, PartialEq, Eq, Hash)]
struct Rules {
    /// A client must be in each of these lists.
    only_visible_to: Vec<ViewerList>,
    hidden_from: ViewerList,
    in_range_of: ViewerList,
}

impl Rules {
    fn allow(&self, client: Entity, view: &View) -> bool {
        let mut rooms = view.rooms.iter().filter(|membership| !membership.ended);
        !self.hidden_from.contains(&client)
            && !rooms.any(|membership| self.hidden_from.contains(&membership.room))
            && self.only_visible_to.iter().all(|list| view.is_among(client, list))
    }

    /// Whether [`add`](Self::add) would add anything.
    fn are_on(entity: EntityRef) -> bool {
        entity.contains::<OnlyVisibleTo>()
            || entity.get().is_some_and(|HiddenFrom(list)| !list.is_empty())
            || entity.get().is_some_and(|InRangeOf(list)| !list.is_empty())
            || entity.get().is_some_and(|Riders(list)| !list.is_empty())
    }

    /// Adds the rules that are on this entity.
    fn add(&mut self, entity: EntityRef) {
        if let Some(OnlyVisibleTo(list)) = entity.get() {
            self.only_visible_to.push(sorted(list.iter().copied()));
        }
        if let Some(HiddenFrom(list)) = entity.get() {
            self.hidden_from = sorted(self.hidden_from.iter().chain(list).copied());
        }
        if let Some(InRangeOf(list)) = entity.get() {
            self.in_range_of = sorted(self.in_range_of.iter().chain(list).copied());
        }
        if let Some(Riders(list)) = entity.get() {
            self.in_range_of = sorted(self.in_range_of.iter().chain(list).copied());
        }
    }
}

/// What working out some audiences has found out about the entities' ancestors.
#[derive(Default)]
pub(crate) struct Ancestry {
    with_rules: Shortcuts,
    with_cell: Shortcuts,
}

/// What an entity and its ancestors together say about who sees it.
struct InheritedRules {
    rules: Rules,
    /// The owners of the entity and its ancestors that no rule further down hides it from.
    owners: ViewerList,
    always_in_range: bool,
}

impl InheritedRules {
    /// The owner of an ancestor in another room doesn't count.
    fn gather(world: &World, entity: Entity, ancestry: &mut Ancestry) -> Self {
        let mut rules = Rules::default();
        let mut owners = ViewerList::new();
        let mut always_in_range = false;
        let mut same_room = true;
        let has_parent_elsewhere = |entity: EntityRef| {
            hierarchy::parent(world, entity.id())
                .is_some_and(|parent| world.get::<InRoom>(parent) != entity.get())
        };
        let matters = |ancestor: Entity| {
            world.get_entity(ancestor).is_ok_and(|ancestor| {
                ancestor.contains::<OwnedBy>()
                    || ancestor.contains::<AlwaysInRange>()
                    || Rules::are_on(ancestor)
                    || has_parent_elsewhere(ancestor)
            })
        };
        let lineage = std::iter::successors(Some(entity), |&below| {
            ancestry.with_rules.nearest(world, below, matters)
        });
        // The limit ends the walk even if the ancestors form a ring.
        for ancestor in lineage.take(world.entities().len() as usize + 1) {
            let Ok(ancestor) = world.get_entity(ancestor) else { continue };
            // An owner sees the children too, unless a rule further down hides them.
            if same_room
                && let Some(&OwnedBy(owner)) = ancestor.get()
                && world.get(owner).is_some_and(|view| rules.allow(owner, view))
            {
                owners.push(owner);
            }
            always_in_range |= ancestor.contains::<AlwaysInRange>();
            rules.add(ancestor);
            same_room = same_room && !has_parent_elsewhere(ancestor);
        }
        Self { rules, owners, always_in_range }
    }
}

/// Leads from a client's view to the groups that may include it, so that not all have to be tested.
/// An audience that includes a client shares at least one key with it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum GroupKey {
    /// Entities in this room or in none, which are seen from this cell or at any distance.
    Area { room: Option<Entity>, cell: Option<Cell> },
    /// Entities whose audience names this client or room.
    Named(Entity),
}

impl GroupKey {
    /// The keys of a client with this view.
    pub(crate) fn all_of(client: Entity, view: &View) -> impl Iterator<Item = Self> {
        let rooms = view.room_ids().map(Some).chain([None]);
        let areas = rooms.flat_map(|room| {
            let cells = view.cells.iter().copied().map(Some).chain([None]);
            cells.map(move |cell| Self::Area { room, cell })
        });
        let names = view.room_ids().chain([client]).map(Self::Named);
        areas.chain(names)
    }
}

/// Whether a client that is still loading a room counts as being in it.
#[derive(Clone, Copy, PartialEq)]
enum Loading {
    Counts,
    DoesNotCount,
}

/// The clients that see an entity.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Audience {
    pub(crate) location: Location,
    /// The cell that a client must have in range, or `None` if distance doesn't matter.
    cell: Option<Cell>,
    rules: Option<Arc<Rules>>,
    /// The clients that see the entity although the other fields say that they don't.
    pub(super) guests: ViewerList,
    /// This changes nobody's sight, but what shares a group is sent together.
    priority: SendPriority,
}

impl Audience {
    /// The audience that only its location limits.
    fn at(location: Location, priority: SendPriority) -> Self {
        Self { location, cell: None, rules: None, guests: ViewerList::new(), priority }
    }

    /// Works out the entity's present audience. Returns `None` if it is not replicated.
    pub(crate) fn of(world: &World, entity: Entity) -> Option<Self> {
        Self::of_one_among(world, entity, &mut Ancestry::default())
    }

    /// As [`of`](Self::of), for many entities of a world that doesn't change meanwhile.
    pub(crate) fn of_one_among(
        world: &World,
        entity: Entity,
        ancestry: &mut Ancestry,
    ) -> Option<Self> {
        let entity_ref = world.get_entity(entity).ok()?;
        let priority = entity_ref.get().copied().unwrap_or_default();
        if entity_ref.contains::<SyncedResource>() {
            return Some(Self::at(Location::Resources, priority));
        }
        if !entity_ref.contains::<Networked>() {
            return None;
        }

        let room = entity_ref.get::<InRoom>();
        let InheritedRules { rules, mut owners, always_in_range } =
            InheritedRules::gather(world, entity, ancestry);
        let mut audience = Self::at(Location::Everywhere, priority);
        if entity_ref.contains::<Room>() {
            // Whoever is in a room must have its entity, so no rule or distance applies to that.
            audience.location = Location::RoomEntity(entity);
        } else {
            if let Some(room) = room {
                audience.location = Location::Inside(room.0);
            }
            if !always_in_range {
                audience.cell = interest::cell(world, entity, &mut ancestry.with_cell);
            }
            if rules != Rules::default() {
                audience.rules = Some(Arc::new(rules));
            }
        }
        // An owner that sees the entity anyway is no guest, so that the entity can share a group.
        owners.retain(|&mut owner| {
            world.get(owner).is_some_and(|view| !audience.is_in_sight(owner, view))
        });
        audience.guests = sorted(owners);
        Some(audience)
    }

    pub(super) fn has_same_rules(&self, other: &Self) -> bool {
        self.rules == other.rules
    }

    /// Its priority, if it has rules.
    pub(super) fn priority_if_ruled(&self) -> Option<SendPriority> {
        self.rules.is_some().then_some(self.priority)
    }

    /// The keys under which clients find a group with this audience.
    pub(super) fn keys(&self) -> impl Iterator<Item = GroupKey> {
        let cell = self.cell;
        let area = match self.location {
            Location::Resources | Location::Everywhere => Some(GroupKey::Area { room: None, cell }),
            Location::RoomEntity(room) | Location::Inside(room) => {
                Some(GroupKey::Area { room: Some(room), cell })
            }
            Location::Private => None,
        };
        self.guests.iter().chain(self.in_range_of()).copied().map(GroupKey::Named).chain(area)
    }

    /// Whether the location and the rules let the client see the entity, leaving distance aside.
    fn is_allowed(&self, client: Entity, view: &View, loading: Loading) -> bool {
        let is_there = match self.location {
            Location::Resources | Location::Everywhere => true,
            Location::RoomEntity(room) => view.membership(room).is_some(),
            Location::Inside(room) => view
                .membership(room)
                .is_some_and(|membership| loading == Loading::Counts || !membership.loading),
            Location::Private => false,
        };
        is_there && self.rules.as_ref().is_none_or(|rules| rules.allow(client, view))
    }

    fn is_in_range(&self, client: Entity, view: &View) -> bool {
        self.cell.is_none_or(|cell| view.cells.binary_search(&cell).is_ok())
            || self.rules.as_ref().is_some_and(|rules| view.is_among(client, &rules.in_range_of))
    }

    /// Whether the client sees the entity without being a guest.
    fn is_in_sight(&self, client: Entity, view: &View) -> bool {
        self.is_in_range(client, view) && self.is_allowed(client, view, Loading::DoesNotCount)
    }

    /// Whether the client is sent the entity now.
    pub(crate) fn includes(&self, client: Entity, view: &View) -> bool {
        let is_held_back =
            view.held && !matches!(self.location, Location::Resources | Location::Private);
        !is_held_back && (self.guests.contains(&client) || self.is_in_sight(client, view))
    }

    /// As [`includes`](Self::includes), but also true for a client that is still loading the room
    /// or holding its snapshot back.
    pub(crate) fn will_include(&self, client: Entity, view: &View) -> bool {
        self.guests.contains(&client)
            || (self.is_in_range(client, view) && self.is_allowed(client, view, Loading::Counts))
    }

    /// As [`will_include`](Self::will_include), but true at any distance, since between two ticks
    /// that is not known.
    pub(crate) fn may_include(&self, client: Entity, view: &View) -> bool {
        self.guests.contains(&client) || self.is_allowed(client, view, Loading::Counts)
    }

    /// Whether every client that sees an entity with this audience also sees its `ancestor`. The
    /// ancestor's lists of who may see it need no comparing, as its descendants inherit them.
    pub(crate) fn is_within(&self, ancestor: &Self, world: &World) -> bool {
        let is_in_its_room = match (self.location, ancestor.location) {
            // The lists don't apply to a room's own entity.
            (Location::RoomEntity(_), _) => {
                ancestor.location == Location::Everywhere && ancestor.rules.is_none()
            }
            (_, Location::Everywhere) => true,
            (Location::Inside(room), Location::Inside(other) | Location::RoomEntity(other)) => {
                room == other
            }
            _ => false,
        };
        let is_in_its_range = ancestor.cell.is_none()
            || (self.cell == ancestor.cell && self.in_range_of() == ancestor.in_range_of());
        let sees_ancestor =
            |&guest: &Entity| world.get(guest).is_some_and(|view| ancestor.includes(guest, view));
        is_in_its_room && is_in_its_range && self.guests.iter().all(sees_ancestor)
    }

    /// Like [`is_within`](Self::is_within), for an entity that is no ancestor.
    pub(crate) fn is_within_other(&self, other: &Self, world: &World) -> bool {
        (other.rules.is_none() || self.has_same_rules(other)) && self.is_within(other, world)
    }

    fn in_range_of(&self) -> &[Entity] {
        self.rules.as_ref().map_or(&[], |rules| &rules.in_range_of)
    }

    /// How much the group's updates matter to a client, by its priority and its distance in cells.
    pub(crate) fn weight(&self, view: &View) -> f32 {
        /// What is shown from afar, as a team-mate is, must not wait for good.
        const MAX_SQUARED_DISTANCE: f32 = 15.0;
        let nearest = self.cell.and_then(|cell| {
            view.centres.iter().map(|&centre| squared_distance(centre, cell)).reduce(f32::min)
        });
        self.priority.weight() / (1.0 + nearest.unwrap_or(0.0).min(MAX_SQUARED_DISTANCE))
    }

    /// Whether a client receives the private state of an entity with this audience.
    pub(crate) fn is_insider(&self, world: &World, entity: Entity, client: Entity) -> bool {
        is_entitled_to_private(world, entity, client)
            && world.get(client).is_some_and(|view| self.includes(client, view))
    }

    /// The audience of the private state of an entity with this audience, among all `clients`.
    pub(super) fn insiders(&self, world: &World, entity: Entity, clients: &[Entity]) -> Self {
        let named = world.get::<RevealTo>(entity).map_or(&[][..], |list| &list.0);
        let names_a_room = named.iter().any(|&named| world.get::<Room>(named).is_some());
        let candidates = if names_a_room { clients } else { named };
        let owner = world.get::<OwnedBy>(entity).map(|owned_by| owned_by.0);
        let candidates = candidates.iter().copied().chain(owner);
        let guests = sorted(candidates.filter(|&client| self.is_insider(world, entity, client)));
        Self { guests, ..Self::at(Location::Private, self.priority) }
    }
}

fn squared_distance(a: Cell, b: Cell) -> f32 {
    a.into_iter().zip(b).map(|(a, b)| (a as f32 - b as f32).powi(2)).sum()
}

/// Whether a client receives the entity's private state, as long as it sees the entity.
pub(super) fn is_entitled_to_private(world: &World, entity: Entity, client: Entity) -> bool {
    if world.get(entity) == Some(&OwnedBy(client)) {
        return true;
    }
    let Some(RevealTo(list)) = world.get(entity) else { return false };
    world.get::<View>(client).is_some_and(|view| view.is_among(client, list))
}
