//! Encodes one tick's sections for each group that somebody watches. A client's frame is then put
//! together from copies of them.

use std::collections::BTreeMap;

use bevy_ecs::{entity::EntityHashMap, prelude::*};

use super::{Destination, GroupId, GroupMove, GroupRegistry, Groups, private::PrivateMove};
use crate::{
    base::time::Tick,
    server::published::{Published, Tables, Viewer},
    wire::frame::{Lists, Section},
};

/// The position of a group's sections among those of this tick.
#[derive(Clone, Copy)]
pub(super) struct SectionsIndex(usize);

/// The position of a transfer among those of this tick.
#[derive(Clone, Copy)]
pub(crate) struct TransferIndex(usize);

/// Whole entities, without their private tables.
#[derive(Default)]
pub(crate) struct Arrivals {
    pub(crate) lists: Lists,
    pub(crate) entities: Vec<Entity>,
    /// Those of them that have private tables, which are written for each insider on its own.
    pub(crate) with_private_tables: Vec<Entity>,
}

impl Arrivals {
    fn add(&mut self, section: Section, entity: Entity, published: &Published) {
        published.write_entity(section, entity, Viewer::Outsider, &mut self.lists);
        self.entities.push(entity);
        if published.has_private_tables(entity) {
            self.with_private_tables.push(entity);
        }
    }
}

/// What happened in one group in this tick.
#[derive(Default)]
pub(crate) struct GroupSections {
    /// The changes to entities that were in the group before.
    pub(crate) changes: Lists,
    /// The entities that left, other than by a transfer.
    pub(crate) departures: Lists,
    /// The entities that arrived, other than by a transfer.
    pub(crate) spawns: Arrivals,
    /// In a private group, the tables of the entities that are new to it.
    pub(crate) reveals: Lists,
    pub(crate) transfers_out: Vec<TransferIndex>,
    pub(crate) transfers_in: Vec<TransferIndex>,
}

/// The entities that went from one group to another, for clients that watch either or both.
pub(crate) struct Transfer {
    pub(crate) from: GroupId,
    pub(crate) to: GroupId,
    /// What a client needs that loses the entities.
    pub(crate) leaves: Lists,
    /// What a client needs that gains them. Even one that subscribes in this tick gets this, so
    /// that a client which moves along with the entities never loses them.
    pub(crate) arrivals: Arrivals,
    /// What a client needs that has them and keeps them.
    pub(crate) changes: Lists,
}

/// Holds the sections of all groups, and keeps their buffers from tick to tick.
#[derive(Default)]
pub(super) struct TickSections {
    /// The groups that have sections in this tick.
    groups: Vec<GroupId>,
    /// The sections of `groups`, in the same order. Those beyond are empty and wait for reuse.
    buffers: Vec<GroupSections>,
    transfers: Vec<Transfer>,
}

impl TickSections {
    /// The group's sections, to write to. Returns `None` if nobody watches the group.
    fn open(
        &mut self,
        registry: &mut GroupRegistry,
        id: GroupId,
        tick: Tick,
    ) -> Option<&mut GroupSections> {
        let status = registry.status_mut(id).filter(|status| status.watched_at == tick)?;
        let index = *status.sections.get_or_insert_with(|| {
            self.groups.push(id);
            SectionsIndex(self.groups.len() - 1)
        });
        if self.buffers.len() == index.0 {
            self.buffers.push(GroupSections::default());
        }
        Some(&mut self.buffers[index.0])
    }

    /// Adds a transfer between two groups, unless nobody watches either.
    fn open_transfer(
        &mut self,
        registry: &mut GroupRegistry,
        from: GroupId,
        to: GroupId,
        tick: Tick,
    ) -> Option<TransferIndex> {
        let index = TransferIndex(self.transfers.len());
        let mut is_watched = false;
        if let Some(sections) = self.open(registry, from, tick) {
            sections.transfers_out.push(index);
            is_watched = true;
        }
        if let Some(sections) = self.open(registry, to, tick) {
            sections.transfers_in.push(index);
            is_watched = true;
        }
        if !is_watched {
            return None;
        }
        self.transfers.push(Transfer {
            from,
            to,
            leaves: Lists::default(),
            arrivals: Arrivals::default(),
            changes: Lists::default(),
        });
        Some(index)
    }

    /// Applies `action` to every list that is in use.
    fn visit_lists(&mut self, action: fn(&mut Lists)) {
        for sections in &mut self.buffers[..self.groups.len()] {
            action(&mut sections.changes);
            action(&mut sections.departures);
            action(&mut sections.spawns.lists);
            action(&mut sections.reveals);
        }
        for transfer in &mut self.transfers {
            action(&mut transfer.leaves);
            action(&mut transfer.arrivals.lists);
            action(&mut transfer.changes);
        }
    }

    pub(super) fn clear(&mut self, registry: &mut GroupRegistry) {
        self.transfers.clear();
        self.visit_lists(Lists::clear);
        for (id, sections) in self.groups.drain(..).zip(&mut self.buffers) {
            if let Some(status) = registry.status_mut(id) {
                status.sections = None;
            }
            sections.spawns.entities.clear();
            sections.spawns.with_private_tables.clear();
            sections.transfers_out.clear();
            sections.transfers_in.clear();
        }
    }
}

/// The transfer of each entity whose move between two groups somebody watches.
type EntityTransfers = EntityHashMap<TransferIndex>;

impl Groups {
    /// The group's sections of this tick, if it has any.
    #[inline]
    pub(crate) fn sections(&self, group: GroupId) -> Option<&GroupSections> {
        Some(&self.sections.buffers[self.registry.status(group)?.sections?.0])
    }

    pub(crate) fn transfers(&self, indices: &[TransferIndex]) -> impl Iterator<Item = &Transfer> {
        indices.iter().map(|index| &self.sections.transfers[index.0])
    }

    /// Encodes this tick's changes and moves. Clients must have subscribed for the tick already.
    pub(crate) fn encode(&mut self, tick: Tick, published: &mut Published) {
        let moves = std::mem::take(&mut self.moves);
        let transfers = self.open_transfers(&moves, tick);
        self.encode_changes(&transfers, tick, published);
        for group_move in moves {
            self.encode_move(group_move, &transfers, tick, published);
        }
        self.encode_private_moves(tick, published);
        self.sections.visit_lists(Lists::close);
    }

    /// Opens one transfer for each pair of groups between which entities move.
    fn open_transfers(&mut self, moves: &[GroupMove], tick: Tick) -> EntityTransfers {
        let mut by_groups = BTreeMap::new();
        let mut by_entity = EntityTransfers::default();
        for group_move in moves {
            let Some(from) = group_move.from else { continue };
            let Destination::Group(to) = group_move.to else { continue };
            let transfer = *by_groups
                .entry((from, to))
                .or_insert_with(|| self.sections.open_transfer(&mut self.registry, from, to, tick));
            if let Some(transfer) = transfer {
                by_entity.insert(group_move.entity, transfer);
            }
        }
        by_entity
    }

    /// Writes each change to the sections of its entity's group, or to the entity's transfer.
    fn encode_changes(
        &mut self,
        transfers: &EntityTransfers,
        tick: Tick,
        published: &mut Published,
    ) {
        let Self { registry, sections, records, private, .. } = self;
        published.drain_changes(|published, change| {
            let tables = Tables::containing(&published.store, change.table);
            let record = match tables {
                Tables::Public => records.get(&change.entity),
                Tables::Private => private.records.get(&change.entity),
            };
            let Some(record) = record else { return };
            let lists = if record.quiet_until < tick {
                sections.open(registry, record.group, tick).map(|sections| &mut sections.changes)
            } else if tables == Tables::Public {
                transfers.get(&change.entity).map(|index| &mut sections.transfers[index.0].changes)
            } else {
                None
            };
            published.write_change(change, || registry.home(record.group), lists);
        });
    }

    fn encode_move(
        &mut self,
        group_move: GroupMove,
        transfers: &EntityTransfers,
        tick: Tick,
        published: &Published,
    ) {
        let GroupMove { entity, from, to, has_new_slots } = group_move;
        match (from, to) {
            (None, Destination::Group(to)) => {
                if let Some(sections) = self.sections.open(&mut self.registry, to, tick) {
                    sections.spawns.add(Section::Spawn, entity, published);
                }
            }
            (Some(_), Destination::Group(to)) => {
                let Some(index) = transfers.get(&entity) else { return };
                let transfer = &mut self.sections.transfers[index.0];
                transfer.leaves.entry(Section::Leave, None, entity);
                if self.registry.is_watched(to, tick) {
                    transfer.arrivals.add(Section::Enter, entity, published);
                    if has_new_slots {
                        published.write_slots(entity, &mut transfer.changes);
                    }
                }
            }
            (Some(from), Destination::Despawned) => {
                if let Some(sections) = self.sections.open(&mut self.registry, from, tick) {
                    sections.departures.entry(Section::Despawn, None, entity);
                }
            }
            (Some(from), Destination::Unreplicated) => {
                if let Some(sections) = self.sections.open(&mut self.registry, from, tick) {
                    sections.departures.entry(Section::Leave, None, entity);
                }
            }
            // No client has had the entity.
            (None, Destination::Despawned | Destination::Unreplicated) => {}
        }
    }

    /// Takes private tables from their old insiders, and sends them whole to the new ones.
    fn encode_private_moves(&mut self, tick: Tick, published: &Published) {
        for PrivateMove { entity, from, to } in self.private.moves.drain(..) {
            if let Some(sections) = self.sections.open(&mut self.registry, from, tick) {
                sections.departures.entry(Section::Conceal, None, entity);
            }
            if let Some(sections) = self.sections.open(&mut self.registry, to, tick) {
                published.write_private_tables(entity, &mut sections.reveals);
            }
        }
    }
}
