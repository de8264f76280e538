//! The state of one pass through a value, in either direction, by which its bounds are enforced.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
};

use bevy_ecs::entity::Entity;

use super::{EntityMap, ValueError};
use crate::base::limits::Bounds;

/// What all levels of the adapter share while one value is written or read.
pub(super) struct Walk<'m> {
    map: RefCell<EntityMap<'m>>,
    /// How many more elements the value's collections may hold.
    pub(super) elements_left: Cell<usize>,
    /// The bound on elements, if that is what `elements_left` counts down from.
    max_elements: Option<usize>,
    max_depth: u32,
    /// Whether every float that has been written so far is finite.
    pub(super) is_finite: Cell<bool>,
    /// The member that `skip_serializing_if` has left out, which ends the walk.
    pub(super) skipped_member: Cell<Option<&'static str>>,
    /// Whether the entries of hash maps and hash sets are written in the order of their bytes. Such
    /// bytes serve only for comparing.
    pub(super) sorts_entries: bool,
    /// If this is present, it collects the names of the variants and members that the walk meets.
    pub(super) names: Option<RefCell<Vec<&'static str>>>,
    /// The lists of variants and members that are in `names`, by their addresses.
    listed: RefCell<BTreeSet<(usize, usize)>>,
}

impl<'m> Walk<'m> {
    /// `plausible_elements` is the most elements that the bytes to be read could hold.
    pub(super) fn new(map: EntityMap<'m>, bounds: &Bounds, plausible_elements: usize) -> Self {
        Self {
            map: RefCell::new(map),
            elements_left: Cell::new(plausible_elements.min(bounds.elements)),
            max_elements: (bounds.elements <= plausible_elements).then_some(bounds.elements),
            max_depth: bounds.depth,
            is_finite: Cell::new(true),
            skipped_member: Cell::new(None),
            sorts_entries: false,
            names: None,
            listed: RefCell::default(),
        }
    }

    #[inline]
    pub(super) fn note_names(&self, names: &[&'static str]) {
        if let Some(noted) = &self.names {
            noted.borrow_mut().extend(names);
        }
    }

    /// Notes all the names that a type can read, once however many of its values there are.
    #[inline]
    pub(super) fn note_list(&self, names: &'static [&'static str]) {
        if self.names.is_some()
            && self.listed.borrow_mut().insert((names.as_ptr().addr(), names.len()))
        {
            self.note_names(names);
        }
    }

    pub(super) fn start(&self) -> Position<'_, 'm> {
        Position { walk: self, depth: 0 }
    }
}

/// A walk, and how deeply the current part of its value is nested.
#[derive(Clone, Copy)]
pub(super) struct Position<'w, 'm> {
    pub(super) walk: &'w Walk<'m>,
    depth: u32,
}

impl Position<'_, '_> {
    /// Enters the next level of nesting, if the bounds allow it.
    #[inline]
    pub(super) fn deeper(self) -> Result<Self, ValueError> {
        if self.depth == self.walk.max_depth {
            return Err(ValueError::TooDeep(self.depth));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }

    /// Counts one element of a collection, and fails if that is one too many.
    #[inline]
    pub(super) fn count_element(self) -> Result<(), ValueError> {
        let Some(left) = self.walk.elements_left.get().checked_sub(1) else {
            return Err(match self.walk.max_elements {
                Some(limit) => ValueError::TooManyElements(limit),
                None => ValueError::FalseLength,
            });
        };
        self.walk.elements_left.set(left);
        Ok(())
    }

    /// Translates an entity for the other side. The placeholder is the same on both.
    pub(super) fn map_entity(self, entity: Entity) -> Result<Entity, String> {
        if entity == Entity::PLACEHOLDER {
            return Ok(entity);
        }
        (self.walk.map.borrow_mut())(entity)
            .ok_or_else(|| format!("it names {entity}, which is not a networked entity; only a replica means anything to the other side"))
    }
}
