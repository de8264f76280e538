//! The edits of a map or a set.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    hash::{BuildHasher, Hash},
};

use bevy_ecs::entity::{Entity, EntityHashMap, EntityHashSet};
use bevy_platform::collections as bevy;

use super::{Diff, Differ, Edit, Element, Patch};
use crate::{schema::access::Boxed, wire::value::ValueError};

/// A map. A set is one whose values are `()`.
trait Keyed: Diff<Key: Element, Value: Element> {
    fn entries(&self) -> impl Iterator<Item = (&Self::Key, &Self::Value)>;
    fn value(&self, key: &Self::Key) -> Option<&Self::Value>;
    fn set(&mut self, key: Self::Key, value: Option<Self::Value>);
}

/// Each key's new value, or `None` if it is gone.
#[derive(serde::Serialize, serde::Deserialize, Clone, PartialEq)]
struct Entries<K, V>(Vec<(K, Option<V>)>);

fn find<T: Keyed>(old: &T, new: &T) -> Option<Box<dyn Patch<T>>> {
    let removed = old.entries().filter(|(key, _)| new.value(key).is_none());
    let written =
        new.entries().filter(|(key, value)| !old.value(key).is_some_and(|old| old.is(value)));
    let entries: Vec<_> = (removed.map(|(key, _)| (key.clone(), None)))
        .chain(written.map(|(key, value)| (key.clone(), Some(value.clone()))))
        .collect();
    (!entries.is_empty()).then(|| Box::new(Entries(entries)) as _)
}

impl<T: Keyed> Patch<T> for Entries<T::Key, T::Value> {
    fn encode(&self, out: &mut Vec<u8>) -> Result<(), ValueError> {
        super::encode(self, out)
    }

    fn fits(&self, _: &T) -> bool {
        true
    }

    fn describe(&self, before: &T) -> Boxed {
        let edits = self.0.iter().cloned().filter_map(|(key, new)| {
            Some(match (before.value(&key).cloned(), new) {
                (None, Some(value)) => Edit::Added { key, value },
                (Some(old), Some(new)) => Edit::Changed { key, old, new },
                (old, None) => Edit::Removed { key, value: old? },
            })
        });
        Box::new(edits.collect::<Vec<_>>())
    }

    fn apply(self: Box<Self>, old: &mut T) {
        self.0.into_iter().for_each(|(key, value)| old.set(key, value));
    }
}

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

            fn value(&self, key: &$key) -> Option<&V> {
                self.get(key)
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

            fn value(&self, key: &$key) -> Option<&()> {
                self.contains(key).then_some(&())
            }

            fn set(&mut self, key: $key, value: Option<()>) {
                if value.is_some() { self.insert(key) } else { self.remove(&key) };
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
