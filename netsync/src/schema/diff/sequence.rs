//! The edits of a `Vec` or a `VecDeque`, found in linear time.
//!
//! The two lists are walked side by side. Where they differ, a bounded search looks for the nearest
//! point at which they *agree* again, which means that a run of equal elements starts there. What
//! lies before that point is replaced by a *splice*. The result is always correct, but it need not
//! be the shortest one.

#[cfg(test)]
mod tests;

use std::{
    collections::VecDeque,
    ops::{Index, Range},
};

use serde::{Deserialize, Serialize};

use super::{Diff, Differ, Edit, Element, Patch, comparison};
use crate::{schema::access::Boxed, wire::value::ValueError};

/// How many elements the search skips at most when it skips some in both lists.
const NEAR: usize = 8;
/// How far the search looks when it skips in one list only, as after a plain insertion or removal.
const FAR: usize = 4096;
/// How many equal elements in a row count as agreement.
const AGREEING_RUN: usize = 4;
/// How many elements are compared at most to pick the best of several candidates.
const LONGEST_RUN: usize = 32;
/// How many candidates all the searches together may try, for each element of the two lists.
const EFFORT_PER_ELEMENT: usize = 8;

/// What `Vec` and `VecDeque` have in common.
trait Sequence:
    Diff<Key = usize, Value: Element>
    + Index<usize, Output = Self::Value>
    + IntoIterator<Item = Self::Value>
    + From<Vec<Self::Value>>
    + Default
{
    fn length(&self) -> usize;
}

macro_rules! sequence {
    ($($list:ident),*) => {$(
        impl<T: Element> Diff for $list<T> {
            type Key = usize;
            type Value = T;

            fn differ() -> Differ<Self> {
                Differ::new::<Splices<T>>(find)
            }
        }

        impl<T: Element> Sequence for $list<T> {
            fn length(&self) -> usize {
                self.len()
            }
        }
    )*};
}

sequence!(Vec, VecDeque);

/// Replaces a run of elements with others.
#[derive(Serialize, Deserialize, Clone, PartialEq)]
struct Splice<T> {
    /// How many elements stay as they are between the previous splice and this one.
    kept: u32,
    removed: u32,
    added: Vec<T>,
}

/// The patch of a list: its splices, from front to back.
#[derive(Serialize, Deserialize, Clone, PartialEq)]
struct Splices<T>(Vec<Splice<T>>);

/// An index, or a count of elements, for each of the two lists.
#[derive(Clone, Copy, PartialEq)]
struct Pair {
    old: usize,
    new: usize,
}

impl Pair {
    fn both(number: usize) -> Self {
        Self { old: number, new: number }
    }

    fn plus(self, other: Self) -> Self {
        Self { old: self.old + other.old, new: self.new + other.new }
    }

    fn minus(self, other: Self) -> Self {
        Self { old: self.old - other.old, new: self.new - other.new }
    }

    fn smaller(self) -> usize {
        self.old.min(self.new)
    }
}

/// A range of the old list, and the range of the new list that replaces it.
struct Replacement {
    old: Range<usize>,
    new: Range<usize>,
}

fn find<S: Sequence>(old: &S, new: &S) -> Option<Box<dyn Patch<S>>> {
    let splices = find_splices(old, new);
    if splices.is_empty() { None } else { Some(Box::new(Splices(splices))) }
}

/// Returns the splices that turn `old` into `new`.
fn find_splices<S: Sequence>(old: &S, new: &S) -> Vec<Splice<S::Value>> {
    let is_same = comparison();
    let same = |at: Pair| is_same(&old[at.old], &new[at.new]);
    let lengths = Pair { old: old.length(), new: new.length() };
    let replacements = find_replacements(same, lengths);
    let mut splices = Vec::with_capacity(replacements.len());
    let mut previous_end = 0;
    for replacement in replacements {
        splices.push(Splice {
            kept: (replacement.old.start - previous_end) as u32,
            removed: replacement.old.len() as u32,
            added: replacement.new.map(|index| new[index].clone()).collect(),
        });
        previous_end = replacement.old.end;
    }
    splices
}

/// Finds where two lists differ. `same` compares an element of each.
fn find_replacements(same: impl Fn(Pair) -> bool + Copy, lengths: Pair) -> Vec<Replacement> {
    let shorter = lengths.smaller();
    let common_prefix = (0..shorter).take_while(|&index| same(Pair::both(index))).count();
    let common_suffix = (1..=shorter - common_prefix)
        .take_while(|&back| same(lengths.minus(Pair::both(back))))
        .count();
    let start = Pair::both(common_prefix);
    let end = lengths.minus(Pair::both(common_suffix));

    let effort = EFFORT_PER_ELEMENT * (lengths.old + lengths.new) + FAR;
    let shifted = align(same, start, end, effort);
    // Where elements repeat, a shift can pass for agreement when nothing has moved.
    if lengths.old == lengths.new {
        let in_place = align(same, start, end, 0);
        if cost(&in_place) <= cost(&shifted) {
            return in_place;
        }
    }
    shifted
}

/// Estimates the size of a patch: one for each splice, and one for each element that it adds.
fn cost(replacements: &[Replacement]) -> usize {
    replacements.iter().map(|replacement| replacement.new.len() + 1).sum()
}

/// Walks both lists from `start` to `end`, and collects the ranges that differ. `effort` is how
/// many candidates the searches may try. Once it is used up, elements are compared by position.
fn align(
    same: impl Fn(Pair) -> bool,
    start: Pair,
    end: Pair,
    mut effort: usize,
) -> Vec<Replacement> {
    let mut replacements = Vec::<Replacement>::new();
    let mut at = start;
    while at != end {
        let remaining = end.minus(at);
        let skipped = if remaining.smaller() == 0 {
            remaining
        } else if same(at) {
            at = at.plus(Pair::both(1));
            continue;
        } else {
            find_agreement(|offset| same(at.plus(offset)), remaining, &mut effort)
                .unwrap_or(Pair::both(1))
        };
        let next = at.plus(skipped);
        match replacements.last_mut() {
            Some(last) if last.old.end == at.old => {
                last.old.end = next.old;
                last.new.end = next.new;
            }
            _ => replacements.push(Replacement { old: at.old..next.old, new: at.new..next.new }),
        }
        at = next;
    }
    replacements
}

/// Returns the fewest of the `remaining` elements to skip in each list for them to agree again.
fn find_agreement(
    same: impl Fn(Pair) -> bool,
    remaining: Pair,
    effort: &mut usize,
) -> Option<Pair> {
    // A candidate skips `distance` elements in one list, and up to `max_other` in the other.
    for distance in 1..remaining.old.max(remaining.new).min(FAR) {
        let max_other = if distance <= NEAR { distance } else { 0 };
        *effort = effort.checked_sub(2 * (max_other + 1))?;
        let mut best = None;
        let mut best_run = 0;
        for other in 0..=max_other {
            for skip in [Pair { old: distance, new: other }, Pair { old: other, new: distance }] {
                if let Some(run) = agreeing_run(&same, skip, remaining)
                    && run >= best_run
                {
                    best = Some(skip);
                    best_run = run;
                }
            }
        }
        if best.is_some() {
            return best;
        }
    }
    None
}

/// Counts the equal elements after `skip`, if they are enough for agreement. A short run is enough
/// if it reaches the end of a list.
fn agreeing_run(same: impl Fn(Pair) -> bool, skip: Pair, remaining: Pair) -> Option<usize> {
    if skip.old >= remaining.old || skip.new >= remaining.new {
        return None;
    }
    let available = remaining.minus(skip).smaller();
    let run = (0..available.min(LONGEST_RUN))
        .take_while(|&offset| same(skip.plus(Pair::both(offset))))
        .count();
    (run >= available.min(AGREEING_RUN)).then_some(run)
}

impl<S: Sequence> Patch<S> for Splices<S::Value> {
    fn encode(&self, out: &mut Vec<u8>) -> Result<(), ValueError> {
        super::encode(self, out)
    }

    fn fits(&self, old: &S) -> bool {
        let passed = self.0.iter().map(|splice| u64::from(splice.kept) + u64::from(splice.removed));
        passed.sum::<u64>() <= old.length() as u64
    }

    fn describe(&self, before: &S) -> Boxed {
        let mut edits = Vec::new();
        let is_same = comparison();
        let mut old_index = 0;
        // The index in the list as the edits so far have left it.
        let mut key = 0;
        for splice in &self.0 {
            old_index += splice.kept as usize;
            key += splice.kept as usize;
            // A removed and an added element at the same offset count as one that changed.
            let mut added = splice.added.iter().cloned();
            for _ in 0..splice.removed {
                let old = before[old_index].clone();
                old_index += 1;
                let Some(new) = added.next() else {
                    edits.push(Edit::Removed { key, value: old });
                    continue;
                };
                if !is_same(&old, &new) {
                    edits.push(Edit::Changed { key, old, new });
                }
                key += 1;
            }
            for value in added {
                edits.push(Edit::Added { key, value });
                key += 1;
            }
        }
        Box::new(edits)
    }

    fn apply(self: Box<Self>, list: &mut S) {
        self.rebuild(list, |_, _| {});
    }

    /// A splice can span a few unchanged elements, when they are too few to count as agreement.
    fn merge(self: Box<Self>, list: &mut S) {
        let is_same = comparison();
        self.rebuild(list, |removed, added| {
            let mut unused_from = 0;
            for (index, new) in added.iter_mut().enumerate() {
                let mut near = index.saturating_sub(NEAR).max(unused_from)
                    ..removed.len().min(index + NEAR + 1);
                if let Some(found) = near.find(|&at| is_same(&removed[at], new)) {
                    std::mem::swap(&mut removed[found], new);
                    unused_from = found + 1;
                }
            }
        });
    }
}

impl<T: Element> Splices<T> {
    /// Applies the splices. `exchange` gets the removed and the added elements of each.
    fn rebuild<S: Sequence<Value = T>>(self, list: &mut S, exchange: impl Fn(&mut [T], &mut [T])) {
        let added: usize = self.0.iter().map(|splice| splice.added.len()).sum();
        let mut new = Vec::with_capacity(list.length() + added);
        let mut old = std::mem::take(list).into_iter();
        for Splice { kept, removed, mut added } in self.0 {
            new.extend(old.by_ref().take(kept as usize));
            let mut removed: Vec<_> = old.by_ref().take(removed as usize).collect();
            exchange(&mut removed, &mut added);
            new.extend(added);
        }
        new.extend(old);
        *list = new.into();
    }
}
