//! The edits of a `Vec` or a `VecDeque`, found in linear time.

use std::{
    collections::VecDeque,
    ops::{Index, Range},
};

use serde::{Deserialize, Serialize};

use super::{Diff, Differ, Edit, Element, Patch};
use crate::{schema::access::Boxed, wire::value::ValueError};

/// How far it looks for the lists to agree again: after any mix of edits, and after elements were
/// only removed or only added.
const NEAR: usize = 8;
const FAR: usize = 4096;
/// How many equal elements count as agreeing, and how many are compared to pick among candidates.
const ENOUGH: usize = 4;
const PLENTY: usize = 32;
/// Candidates that may be tried for each element, in all. Without any, it compares by position.
const EFFORT: usize = 8;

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

#[derive(Serialize, Deserialize, Clone, PartialEq)]
struct Splice<T> {
    /// Since the splice before.
    kept: u32,
    removed: u32,
    added: Vec<T>,
}

#[derive(Serialize, Deserialize, Clone, PartialEq)]
struct Splices<T>(Vec<Splice<T>>);

/// A range of the old list, and the range of the new one that replaces it.
type Stretch = (Range<usize>, Range<usize>);

fn find<S: Sequence>(old: &S, new: &S) -> Option<Box<dyn Patch<S>>> {
    let same = |a: usize, b: usize| old[a].is(&new[b]);
    let (old_len, new_len) = (old.length(), new.length());
    let shorter = old_len.min(new_len);
    let start = (0..shorter).take_while(|&at| same(at, at)).count();
    let tail =
        (1..=shorter - start).take_while(|back| same(old_len - back, new_len - back)).count();
    let ends = (old_len - tail, new_len - tail);

    let mut stretches = align(same, start, ends, EFFORT * (old_len + new_len) + FAR);
    // Where elements repeat, a shift can pass for agreement when nothing has moved.
    if old_len == new_len {
        let in_place = align(same, start, ends, 0);
        let cost = |of: &[Stretch]| of.iter().map(|(_, new)| new.len() + 1).sum::<usize>();
        if cost(&in_place) <= cost(&stretches) {
            stretches = in_place;
        }
    }
    let mut end = 0;
    let splices = stretches.into_iter().map(|(removed, added)| Splice {
        kept: (removed.start - std::mem::replace(&mut end, removed.end)) as u32,
        removed: removed.len() as u32,
        added: added.map(|at| new[at].clone()).collect(),
    });
    Some(splices.collect::<Vec<_>>())
        .filter(|splices| !splices.is_empty())
        .map(|splices| Box::new(Splices(splices)) as _)
}

fn align(
    same: impl Fn(usize, usize) -> bool + Copy,
    start: usize,
    ends: (usize, usize),
    mut effort: usize,
) -> Vec<Stretch> {
    let (mut stretches, mut old, mut new) = (Vec::<Stretch>::new(), start, start);
    while (old, new) != ends {
        let (removed, added) = match (ends.0 - old, ends.1 - new) {
            left @ ((0, _) | (_, 0)) => left,
            _ if same(old, new) => {
                (old, new) = (old + 1, new + 1);
                continue;
            }
            left => rejoin(|a, b| same(old + a, new + b), left, &mut effort).unwrap_or((1, 1)),
        };
        match stretches.last_mut() {
            Some(last) if last.0.end == old => {
                (last.0.end, last.1.end) = (old + removed, new + added)
            }
            _ => stretches.push((old..old + removed, new..new + added)),
        }
        (old, new) = (old + removed, new + added);
    }
    stretches
}

/// The fewest elements to skip in each list, of the `left`, for them to agree again.
fn rejoin(
    same: impl Fn(usize, usize) -> bool,
    left: (usize, usize),
    effort: &mut usize,
) -> Option<(usize, usize)> {
    for distance in 1..left.0.max(left.1).min(FAR) {
        let others = if distance <= NEAR { distance } else { 0 };
        *effort = effort.checked_sub(2 * others + 2)?;
        let candidates = (0..=others).flat_map(|other| [(distance, other), (other, distance)]);
        let agreeing =
            candidates.filter(|&(a, b)| a < left.0 && b < left.1).filter_map(|(a, b)| {
                let room = (left.0 - a).min(left.1 - b);
                let run = (0..room.min(PLENTY)).take_while(|at| same(a + at, b + at)).count();
                (run >= room.min(ENOUGH)).then_some((run, (a, b)))
            });
        if let Some((_, best)) = agreeing.max_by_key(|&(run, _)| run) {
            return Some(best);
        }
    }
    None
}

impl<S: Sequence> Patch<S> for Splices<S::Value> {
    fn encode(&self, out: &mut Vec<u8>) -> Result<(), ValueError> {
        super::encode(self, out)
    }

    fn fits(&self, old: &S) -> bool {
        let passed = self.0.iter().map(|of| u64::from(of.kept) + u64::from(of.removed));
        passed.sum::<u64>() <= old.length() as u64
    }

    fn describe(&self, before: &S) -> Boxed {
        let (mut edits, mut from, mut key) = (Vec::new(), 0, 0);
        for Splice { kept, removed, added } in &self.0 {
            let (kept, removed) = (*kept as usize, *removed as usize);
            (from, key) = (from + kept, key + kept);
            for at in 0..removed.max(added.len()) {
                let (old, new) = ((at < removed).then(|| before[from + at].clone()), added.get(at));
                edits.extend(match (old, new.cloned()) {
                    (Some(old), Some(new)) => {
                        (!old.is(&new)).then_some(Edit::Changed { key, old, new })
                    }
                    (Some(value), None) => Some(Edit::Removed { key, value }),
                    (None, value) => value.map(|value| Edit::Added { key, value }),
                });
                key += usize::from(new.is_some());
            }
            from += removed;
        }
        Box::new(edits)
    }

    fn apply(self: Box<Self>, list: &mut S) {
        let added: usize = self.0.iter().map(|splice| splice.added.len()).sum();
        let mut new = Vec::with_capacity(list.length() + added);
        let mut old = std::mem::take(list).into_iter();
        for Splice { kept, removed, added } in self.0 {
            new.extend(old.by_ref().take(kept as usize));
            old.by_ref().take(removed as usize).for_each(drop);
            new.extend(added);
        }
        new.extend(old);
        *list = new.into();
    }
}
