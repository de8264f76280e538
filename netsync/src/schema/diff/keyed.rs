//! The edits of a map or a set.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    hash::{BuildHasher, Hash},
};

use bevy_ecs::entity::{Entity, EntityHashMap, EntityHashSet};
use bevy_platform::collections as bevy;

use super::{Diff, Differ, Edit, Element, Patch, comparison};
use crate::{schema::access::Boxed, wire::value::ValueError};

/// What maps and sets have in common. A set counts as a map whose values are `()`.
trait Keyed: Diff<Key: Element, Value: Element> {
    fn entries(&self) -> impl Iterator<Item = (&Self::Key, &Self::Value)>;
    /// Finds the entry whose key is equal to `key`, by the game's own equality.
    fn find_entry(&self, key: &Self::Key) -> Option<(&Self::Key, &Self::Value)>;
    /// Inserts the value, or removes the key if there is no value.
    fn set(&mut self, key: Self::Key, value: Option<Self::Value>);
}

/// The patch of a map: each changed key with its new value, or with `None` if it was removed.
#[derive(serde::Serialize, serde::Deserialize, Clone, PartialEq)]
struct Entries<K, V>(Vec<(K, Option<V>)>);

fn find<T: Keyed>(old: &T, new: &T) -> Option<Box<dyn Patch<T>>> {
    let is_same_key = comparison();
    let is_same_value = comparison();
    let mut entries = Vec::new();
    for (key, _) in old.entries() {
        if new.find_entry(key).is_none() {
            entries.push((key.clone(), None));
        }
    }
    for (key, value) in new.entries() {
        match old.find_entry(key) {
            // Inserting would keep the old key, which differs in a member that equality ignores.
            Some((old_key, _)) if !is_same_key(old_key, key) => {
                entries.push((old_key.clone(), None))
            }
            Some((_, old_value)) if is_same_value(old_value, value) => continue,
            _ => {}
        }
        entries.push((key.clone(), Some(value.clone())));
    }
    if entries.is_empty() { None } else { Some(Box::new(Entries(entries))) }
}

impl<T: Keyed> Patch<T> for Entries<T::Key, T::Value> {
    fn encode(&self, out: &mut Vec<u8>) -> Result<(), ValueError> {
        super::encode(self, out)
    }

    fn fits(&self, _: &T) -> bool {
        true
    }

    fn describe(&self, before: &T) -> Boxed {
        let mut edits = Vec::new();
        for (key, new) in self.0.iter().cloned() {
            // A key that is replaced by an equal one has been removed just before.
            let is_replaced =
                matches!(edits.last(), Some(Edit::Removed { key: removed, .. }) if *removed == key);
            let old = if is_replaced {
                None
            } else {
                before.find_entry(&key).map(|(_, old)| old.clone())
            };
            match (old, new) {
                (None, Some(value)) => edits.push(Edit::Added { key, value }),
                (Some(old), Some(new)) => edits.push(Edit::Changed { key, old, new }),
                (Some(value), None) => edits.push(Edit::Removed { key, value }),
                (None, None) => {}
            }
        }
        Box::new(edits)
    }

    fn apply(self: Box<Self>, old: &mut T) {
        for (key, value) in self.0 {
            old.set(key, value);
        }
    }
}

/// Implements [`Diff`] and [`Keyed`] for a `map` or a `set`. It takes the generic parameters in
/// brackets, then the collection's type and the type of its keys.
macro_rules! keyed {
    ([$($params:tt)*] $ty:ty, $key:ty, $value:ty { $($methods:tt)* }) => {
        impl<$($params)*> Diff for $ty {
            type Key = $key;
            type Value = $value;

            fn differ() -> Differ<Self> {
                Differ::new::<Entries<$key, $value>>(find)
            }
        }

        impl<$($params)*> Keyed for $ty { $($methods)* }
    };
    (map [$($params:tt)*] $ty:ty, $key:ty) => {
        keyed!([V: Element, $($params)*] $ty, $key, V {
            fn entries(&self) -> impl Iterator<Item = (&$key, &V)> {
                self.iter()
            }

            fn find_entry(&self, key: &$key) -> Option<(&$key, &V)> {
                self.get_key_value(key)
            }

            fn set(&mut self, key: $key, value: Option<V>) {
                match value {
                    Some(value) => self.insert(key, value),
                    None => self.remove(&key),
                };
            }
        });
    };
    (set [$($params:tt)*] $ty:ty, $key:ty) => {
        keyed!([$($params)*] $ty, $key, () {
            fn entries(&self) -> impl Iterator<Item = (&$key, &())> {
                self.iter().map(|key| (key, &()))
            }

            fn find_entry(&self, key: &$key) -> Option<(&$key, &())> {
                self.get(key).map(|key| (key, &()))
            }

            fn set(&mut self, key: $key, value: Option<()>) {
                match value {
                    Some(()) => self.insert(key),
                    None => self.remove(&key),
                };

            }
        });
    };
}

keyed!(map [K: Element + Ord] BTreeMap<K, V>, K);
keyed!(set [K: Element + Ord] BTreeSet<K>, K);
keyed!(map [K: Element + Eq + Hash, S: BuildHasher + Default + Send + Sync + 'static] HashMap<K, V, S>, K);
keyed!(set [K: Element + Eq + Hash, S: BuildHasher + Default + Send + Sync + 'static] HashSet<K, S>, K);
keyed!(map [K: Element + Eq + Hash, S: BuildHasher + Default + Send + Sync + 'static] bevy::HashMap<K, V, S>, K);
keyed!(set [K: Element + Eq + Hash, S: BuildHasher + Default + Send + Sync + 'static] bevy::HashSet<K, S>, K);
keyed!(map [] EntityHashMap<V>, Entity);
keyed!(set [] EntityHashSet, Entity);

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::schema::{
        access::typed,
        diff::{EditsOf, find_and_send},
    };

    /// Compares pairs of collections whose elements are few enough to overlap often.
    fn assert_patches_give_new<T, E>(element: fn(&mut Rng) -> E)
    where
        T: Keyed + FromIterator<E> + PartialEq + std::fmt::Debug,
    {
        let mut rng = Rng::with_seed(1);
        let mut random = || (0..rng.usize(0..10)).map(|_| element(&mut rng)).collect::<T>();
        for _ in 0..300 {
            let mut old = random();
            let new = random();
            let patch = find_and_send(&old, &new);
            assert_eq!(patch.is_none(), old == new);
            if let Some(patch) = patch {
                patch.apply(&mut old);
            }
            assert_eq!(old, new);
        }
    }

    #[test]
    fn a_patch_turns_the_old_map_or_set_into_the_new() {
        assert_patches_give_new::<BTreeMap<_, _>, _>(|rng| (rng.u8(..6), rng.u8(..3)));
        assert_patches_give_new::<HashMap<_, _>, _>(|rng| (rng.u8(..6), rng.u8(..3)));
        assert_patches_give_new::<BTreeSet<_>, _>(|rng| rng.u8(..6));
        assert_patches_give_new::<HashSet<_>, _>(|rng| rng.u8(..6));
    }

    #[test]
    fn the_edits_name_only_the_keys_that_changed() {
        let old = BTreeMap::from([(1, 1.0), (2, 2.0), (3, 3.0), (4, f32::NAN)]);
        let new = BTreeMap::from([(1, 1.0), (3, 30.0), (4, f32::NAN), (5, 5.0)]);
        let edits = find_and_send(&old, &new).unwrap().describe(&old);
        let expected = [
            Edit::Removed { key: 2, value: 2.0 },
            Edit::Changed { key: 3, old: 3.0, new: 30.0 },
            Edit::Added { key: 5, value: 5.0 },
        ];
        assert_eq!(typed::<EditsOf<BTreeMap<i32, f32>>>(&*edits), &expected);
    }
}
