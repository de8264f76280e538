use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::wire::Reader;

const SHAPE: Shape = Shape { numbers: 3, blobs: 1, has_timing: false };

/// A history, and beside it a whole copy of each version to check it against.
struct Fixture {
    history: History,
    current: BlockValues,
    sealed: BTreeMap<Tick, BlockValues>,
    tick: Tick,
    rng: Rng,
}

fn copy(values: &BlockValues) -> BlockValues {
    let mut copy = BlockValues::new(SHAPE);
    copy.copy_from(values);
    copy
}

fn contents(values: &BlockValues) -> Vec<(&[i64], &[Blob])> {
    (0..values.len()).map(|slot| (values.slot(slot).numbers, values.slot(slot).blobs)).collect()
}

impl Fixture {
    fn new(seed: u64) -> Self {
        Self {
            history: History::new(SHAPE),
            current: BlockValues::new(SHAPE),
            sealed: BTreeMap::new(),
            tick: Tick::NEVER,
            rng: Rng::with_seed(seed),
        }
    }

    /// Edits some slots, and may add some. The values are few, so that many edits change nothing
    /// or bring back an earlier value.
    fn edit(&mut self) {
        let slots = (self.current.len() + self.rng.usize(..4)).clamp(1, MAX_SLOTS);
        self.history.grow_to(slots);
        self.current.grow_to(slots);
        for _ in 0..self.rng.usize(1..=slots) {
            let slot = self.rng.usize(..slots);
            let which = self.rng.usize(..SHAPE.numbers);
            let number = self.rng.choice([0, 1, -70, i64::MIN, i64::MAX]).unwrap();
            let blob = Blob::new(&vec![7; self.rng.usize(..3)]);
            for (numbers, blobs) in [self.history.edit(slot), self.current.slot_mut(slot)] {
                numbers[which] = number;
                blobs[0] = blob.clone();
            }
        }
    }

    /// Edits and seals. It skips ticks, as a block does that doesn't change in each.
    fn add_version(&mut self) {
        self.edit();
        self.tick = Tick(self.tick.0 + self.rng.u64(2..5));
        self.history.seal(self.tick);
        self.sealed.insert(self.tick, copy(&self.current));
    }

    fn add_versions(&mut self, versions: usize) {
        for _ in 0..versions {
            self.add_version();
        }
    }

    /// The tick of the version that has `age` newer ones.
    fn tick_at_age(&self, age: usize) -> Tick {
        *self.sealed.keys().nth_back(age).unwrap()
    }

    /// Asserts that a receiver which holds these versions ends with the latest version.
    fn assert_arrives(&self, base: Option<Base>, older: Option<Base>) {
        let mut bytes = Vec::new();
        self.history.write(base, older, SlotSight::ALL, &mut bytes);
        let tick = |version: Base| self.history.versions[version.position].tick;
        let held = base.map_or(BlockValues::new(SHAPE), |base| copy(&self.sealed[&tick(base)]));
        let trend = older.zip(base).map(|(older, base)| {
            (&self.sealed[&tick(older)], Reach::of_versions(tick(older), tick(base), self.tick))
        });
        let mut reader = Reader::new(&bytes);
        let mut received = held.read(trend, &mut reader, |_| {}).unwrap();
        // The last slots are not mentioned while they are empty.
        received.grow_to(self.sealed[&self.tick].len());
        assert!(reader.is_empty());
        assert_eq!(contents(&received), contents(&self.sealed[&self.tick]));
    }

    fn assert_arrives_from_every_base(&mut self) {
        self.assert_arrives(None, None);
        // Looking for old versions must not deepen the history, or it would seldom drop any.
        let depth = self.history.depth;
        for Version { tick, .. } in self.history.versions.clone() {
            let base = self.history.find(tick).expect("a version that is kept is found");
            let older = base.position.checked_sub(self.rng.usize(1..4));
            self.assert_arrives(Some(base), older.map(|position| Base { position }));
        }
        self.history.depth = depth;
    }
}

#[test]
fn a_receiver_ends_with_the_latest_version_from_any_base() {
    for seed in 0..6 {
        let mut fixture = Fixture::new(seed);
        for _ in 0..60 {
            fixture.add_version();
            assert_eq!(fixture.history.latest(), fixture.tick);
            fixture.assert_arrives_from_every_base();
        }
        assert_eq!(fixture.current.len(), MAX_SLOTS, "a full block is to be tested too");
    }
}

#[test]
fn edits_after_the_latest_seal_are_not_written() {
    for seed in 0..6 {
        let mut fixture = Fixture::new(seed);
        for _ in 0..30 {
            fixture.add_version();
            fixture.edit();
            fixture.assert_arrives_from_every_base();
        }
    }
}

#[test]
fn a_tick_without_a_version_is_no_base() {
    let mut fixture = Fixture::new(1);
    fixture.add_versions(3);
    for tick in [Tick::NEVER, fixture.tick.previous(), fixture.tick.next()] {
        assert!(fixture.history.find(tick).is_none(), "found {tick:?}");
    }
}

#[test]
fn old_versions_are_dropped_with_their_part_of_the_log() {
    let mut fixture = Fixture::new(2);
    fixture.add_versions(INITIAL_DEPTH);
    for _ in 0..100 {
        fixture.add_version();
        let history = &fixture.history;
        assert!((INITIAL_DEPTH..2 * INITIAL_DEPTH).contains(&history.versions.len()));
        assert!(history.log.len() < history.versions.len() * MAX_SLOTS);
    }
    assert!(fixture.history.find(fixture.tick_at_age(INITIAL_DEPTH - 1)).is_some());
    assert!(fixture.history.find(fixture.tick_at_age(2 * INITIAL_DEPTH)).is_none());
}

#[test]
fn the_depth_stays_for_clients_that_keep_up_or_have_no_base() {
    let mut fixture = Fixture::new(3);
    fixture.add_versions(INITIAL_DEPTH);
    for _ in 0..30 {
        fixture.add_version();
        fixture.history.find(fixture.tick_at_age(INITIAL_DEPTH - 2));
        fixture.history.find(Tick::NEVER);
    }
    assert_eq!(fixture.history.depth, INITIAL_DEPTH);
}

#[test]
fn the_depth_grows_until_a_lagging_client_keeps_its_base() {
    const LAG: usize = 20;
    let mut fixture = Fixture::new(4);
    fixture.add_versions(LAG + 1);
    assert!(fixture.history.find(fixture.tick_at_age(LAG)).is_none());
    for round in 0..150 {
        fixture.add_version();
        let base = fixture.history.find(fixture.tick_at_age(LAG));
        assert!(base.is_some() || round < 50, "no base in round {round}");
    }
    fixture.assert_arrives_from_every_base();
}

#[test]
fn the_depth_is_bounded_however_far_a_client_lags() {
    let mut fixture = Fixture::new(5);
    fixture.add_version();
    let first = fixture.tick;
    for _ in 0..200 {
        fixture.add_version();
        fixture.history.find(first);
        assert!(fixture.history.versions.len() < 2 * MAX_DEPTH);
    }
    assert_eq!(fixture.history.depth, MAX_DEPTH);
}

#[test]
fn forgetting_keeps_only_the_current_values() {
    let mut fixture = Fixture::new(6);
    fixture.add_versions(INITIAL_DEPTH + 2);
    fixture.history.find(fixture.tick_at_age(INITIAL_DEPTH));
    fixture.edit();

    fixture.history.forget();
    assert_eq!(fixture.history.latest(), Tick::NEVER);
    assert_eq!(fixture.history.depth, INITIAL_DEPTH);
    assert!(fixture.history.find(fixture.tick).is_none());
    fixture.edit();
    assert_eq!(fixture.history.log.len(), 0, "nothing is logged without a version");

    fixture.add_versions(3);
    fixture.assert_arrives_from_every_base();
}
