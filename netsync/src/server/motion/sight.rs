//! Which slots of a [shared](super::shares) block one client sees, and since when.
//!
//! In the versions that a client holds, a slot that it didn't see is empty. So a slot that has come
//! into sight since the base is written from zero, and one that has left it is cleared.

use std::collections::VecDeque;

use super::{held::Versions, history::MAX_DEPTH};
use crate::base::time::Tick;

/// What one encoding of a block shows. Each mask has a bit for each slot.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct SlotSight {
    pub(super) visible: u64,
    /// The slots that have come into sight or left it since the base, and since the older version.
    pub(super) since_base: u64,
    pub(super) since_older: u64,
}

impl SlotSight {
    pub(super) const ALL: Self = Self { visible: u64::MAX, since_base: 0, since_older: 0 };
}

/// Slots that came into sight or left it in one tick.
struct Flip {
    tick: Tick,
    slots: u64,
}

pub(super) struct Sight {
    visible: u64,
    /// Oldest first.
    flips: VecDeque<Flip>,
}

impl Sight {
    pub(super) fn new(visible: u64) -> Self {
        Self { visible, flips: VecDeque::new() }
    }

    pub(super) fn visible(&self) -> u64 {
        self.visible
    }

    /// Notes what the client sees from `tick` on. This is called at most once in a tick.
    pub(super) fn update(&mut self, visible: u64, tick: Tick) {
        let slots = visible ^ std::mem::replace(&mut self.visible, visible);
        if slots != 0 {
            // No base is older than that many ticks.
            if self.flips.len() == MAX_DEPTH {
                self.flips.pop_front();
            }
            self.flips.push_back(Flip { tick, slots });
        }
    }

    /// What an encoding of this tick's version shows.
    pub(super) fn of(&self, from: Versions) -> SlotSight {
        let since = |version: Tick| {
            let later = self.flips.iter().rev().take_while(|flip| flip.tick > version);
            later.fold(0, |slots, flip| slots | flip.slots)
        };
        SlotSight {
            visible: self.visible,
            since_base: from.base.map_or(0, since),
            since_older: from.older.map_or(0, since),
        }
    }
}
