//! Which slots of a [shared](super::shares) block one client sees, and since when.
//!
//! In the versions that a client holds, a slot that it didn't see is empty. So a slot that has come
//! into sight since the base is written from zero, and one that has left it is cleared.

use std::collections::VecDeque;

use super::held::Versions;
use crate::base::time::Tick;

/// What one encoding of a block shows. Each mask has a bit for each slot.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct SlotSight {
    /// The slots that have been in sight ever since the version was made.
    pub(super) visible: u64,
    /// The slots that have come into sight or left it since the base, and since the older version.
    pub(super) since_base: u64,
    pub(super) since_older: u64,
}

impl SlotSight {
    pub(super) const ALL: Self = Self { visible: u64::MAX, since_base: 0, since_older: 0 };
}

/// Slots that came into sight or left it after a tick, and before the next version.
struct Flip {
    after: Tick,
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

    /// Notes what the client sees in all versions that are made after the tick `after`.
    pub(super) fn update(&mut self, visible: u64, after: Tick) {
        /// There are at most two for each version, so these outlast a block's history.
        const MAX_FLIPS: usize = 128;

        let slots = visible ^ std::mem::replace(&mut self.visible, visible);
        match self.flips.back_mut() {
            _ if slots == 0 => {}
            Some(last) if last.after == after => last.slots |= slots,
            _ => self.flips.push_back(Flip { after, slots }),
        }
        if self.flips.len() > MAX_FLIPS {
            self.flips.pop_front();
        }
    }

    /// Drops what no base from `tick` on needs.
    pub(super) fn forget_before(&mut self, tick: Tick) {
        while self.flips.pop_front_if(|flip| flip.after < tick).is_some() {}
    }

    /// Whether an encoding that shows these slots may suit, which is quick to tell.
    pub(super) fn covers(&self, slots: u64) -> bool {
        slots & !self.visible == 0
    }

    pub(super) fn of(&self, version: Tick, from: Versions) -> SlotSight {
        let since = |tick: Tick| {
            let later = self.flips.iter().rev().take_while(|flip| flip.after >= tick);
            later.fold(0, |slots, flip| slots | flip.slots)
        };
        SlotSight {
            visible: self.visible & !since(version),
            since_base: from.base.map_or(0, since),
            since_older: from.older.map_or(0, since),
        }
    }
}
