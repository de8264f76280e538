use std::{
    collections::{BTreeMap, HashMap, HashSet},
    num::NonZeroU8,
    ops::Range,
};

use serde::{Deserialize, de::Error};

use super::*;

fn lines<T: Serialize + DeserializeOwned>() -> Vec<String> {
    Codec::<T>::plain().shape().lines("T")
}

fn flaw<T: Serialize + DeserializeOwned>() -> Option<ValueError> {
    Codec::<T>::plain().shape().flaw
}

fn is_same<T: Serialize + DeserializeOwned + PartialEq>(a: &T, b: &T) -> bool {
    comparison::<T, Plain, 0>()(a, b)
}

#[test]
fn a_trace_reaches_every_member_and_variant() {
    #[derive(Serialize, Deserialize)]
    enum Item {
        Nothing,
        Coins(NonZeroU8),
        Bag { names: BTreeMap<char, Option<String>> },
    }
    let expected = [
        "T: enum",
        "T::Nothing: unit",
        "T::Coins: u8",
        "T::Bag: struct",
        "T::Bag.names: map",
        "T::Bag.names[key]: char",
        "T::Bag.names[value]: option",
        "T::Bag.names[value]::Some: string",
    ];
    assert_eq!(lines::<Item>(), expected);
    assert!(flaw::<Item>().is_none());
}

#[test]
fn a_trace_ends_although_the_first_variant_holds_its_own_type() {
    #[derive(Serialize, Deserialize)]
    enum Tree {
        Fork(Box<Tree>, Box<Tree>),
        Leaf(i16),
    }
    let expected =
        ["T: enum", "T::Fork: tuple", "T::Fork.0: as T", "T::Fork.1: as T", "T::Leaf: i16"];
    assert_eq!(lines::<Tree>(), expected);
}

#[test]
fn a_trace_tells_apart_two_uses_of_one_generic_type() {
    let lines = lines::<(Range<u8>, Range<f32>)>();
    assert!(lines.contains(&"T.0.start: u8".into()), "{lines:?}");
    assert!(lines.contains(&"T.1.start: f32".into()), "{lines:?}");
}

#[test]
fn a_trace_goes_on_past_a_member_that_refuses_its_value() {
    fn even<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u8, D::Error> {
        let number = u8::deserialize(deserializer)?;
        if number % 2 == 0 { Ok(number) } else { Err(D::Error::custom("odd")) }
    }
    #[derive(Serialize, Deserialize)]
    struct Pair {
        #[serde(deserialize_with = "even")]
        first: u8,
        second: bool,
    }
    assert_eq!(lines::<Pair>(), ["T: struct", "T.first: u8", "T.second: bool"]);
    assert!(flaw::<Pair>().is_none());
}

#[test]
fn a_trace_finds_a_type_that_needs_a_self_describing_format() {
    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Either {
        Number(u8),
        Text(String),
    }
    assert!(matches!(flaw::<Vec<Either>>(), Some(ValueError::SelfDescribing)));
}

#[test]
fn values_are_the_same_if_their_bytes_are() {
    assert!(is_same(&f32::NAN, &f32::NAN));
    assert!(!is_same(&0.0_f32, &-0.0));
    assert!(!is_same(&vec![1.0_f32, 2.0], &vec![2.0, 1.0]));
}

#[test]
fn the_order_of_hashed_collections_is_no_difference_at_any_depth() {
    let build = |last: u8| -> HashMap<u8, (f32, HashSet<u8>)> {
        (0..40).map(|key| (key, (0.5, (0..40).chain([last]).collect()))).collect()
    };
    assert!(is_same(&build(50), &build(50)));
    assert!(!is_same(&build(50), &build(51)));

    // These have the same bytes in another order.
    let pairs = HashMap::from([(1_u8, 2.0_f32), (2, 1.0)]);
    assert!(!is_same(&pairs, &HashMap::from([(1, 1.0), (2, 2.0)])));
}

#[test]
fn a_trace_tells_an_entity_from_a_number_and_reaches_the_value_behind_a_refused_key() {
    #[derive(Serialize, Deserialize, PartialEq, Eq, Hash)]
    #[serde(try_from = "String")]
    struct Key;

    impl TryFrom<String> for Key {
        type Error = &'static str;

        fn try_from(_: String) -> Result<Self, Self::Error> {
            Err("no such key")
        }
    }

    let lines = lines::<HashMap<Key, (u64, Entity)>>();
    for expected in ["T[value].0: u64", "T[value].1: entity"] {
        assert!(lines.contains(&expected.into()), "{lines:?}");
    }
}

#[test]
fn the_order_of_an_ordered_set_of_entities_is_a_difference() {
    use bevy_ecs::entity::EntityIndexSet;

    assert!(!origin::has_exact_equality::<EntityIndexSet, Plain>());
    assert!(origin::has_exact_equality::<Vec<Entity>, Plain>());
}
