use fastrand::Rng;

use super::*;
use crate::schema::{
    access::typed,
    diff::{EditsOf, find_and_send},
};

/// A list of numbers below `variety`. A small variety makes the elements repeat.
fn random_list(rng: &mut Rng, variety: u32) -> Vec<u32> {
    (0..rng.usize(0..80)).map(|_| rng.u32(..variety)).collect()
}

/// A random list, and the same list with a few runs of elements replaced.
fn random_change(rng: &mut Rng) -> (Vec<u32>, Vec<u32>) {
    let variety = [2, 5, 1000][rng.usize(..3)];
    let old = random_list(rng, variety);
    let mut new = old.clone();
    for _ in 0..rng.usize(0..6) {
        let start = rng.usize(..=new.len());
        let end = new.len().min(start + rng.usize(0..12));
        new.splice(start..end, (0..rng.usize(0..12)).map(|_| rng.u32(..variety)));
    }
    (old, new)
}

fn assert_patch_gives_new<S: Sequence + Clone + PartialEq + std::fmt::Debug>(old: S, new: S) {
    let patch = find_and_send(&old, &new);
    assert_eq!(patch.is_none(), old == new);
    let mut list = old;
    if let Some(patch) = patch {
        patch.apply(&mut list);
    }
    assert_eq!(list, new);
}

#[test]
fn a_patch_turns_the_old_list_into_the_new() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..500 {
        let (old, new) = random_change(&mut rng);
        assert_patch_gives_new(old.clone(), new.clone());
        assert_patch_gives_new(VecDeque::from(old), VecDeque::from(new));
    }
}

#[test]
fn the_edits_for_a_hook_turn_the_old_list_into_the_new() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..500 {
        let (mut list, expected) = random_change(&mut rng);
        let edits = Vec::<u32>::differ().describe(Some(&list), &expected);
        for edit in typed::<EditsOf<Vec<u32>>>(&*edits) {
            match *edit {
                Edit::Added { key, value } => list.insert(key, value),
                Edit::Removed { key, value } => assert_eq!(list.remove(key), value),
                Edit::Changed { key, old, new } => {
                    assert_ne!(old, new);
                    assert_eq!(std::mem::replace(&mut list[key], new), old);
                }
            }
        }
        assert_eq!(list, expected);
    }
}

#[test]
fn a_single_insertion_is_a_single_splice() {
    let mut rng = Rng::with_seed(3);
    for variety in [1, 2, 1000] {
        for _ in 0..100 {
            let old = random_list(&mut rng, variety);
            let mut new = old.clone();
            new.insert(rng.usize(..=old.len()), rng.u32(..variety));
            let splices = find_splices(&old, &new);
            assert_eq!(splices.len(), 1);
            assert_eq!(splices[0].removed, 0);
            assert_eq!(splices[0].added.len(), 1);
        }
    }
}

#[test]
fn a_list_that_scrolls_sends_only_its_new_elements() {
    let old: Vec<u32> = (0..200).collect();
    let new: Vec<u32> = (20..220).collect();
    let added: Vec<u32> =
        find_splices(&old, &new).into_iter().flat_map(|splice| splice.added).collect();
    assert_eq!(added, Vec::from_iter(200..220));
}

#[test]
fn a_patch_does_not_fit_a_list_that_is_too_short() {
    let patch = find_and_send(&vec![1, 2, 3], &vec![1, 2]).unwrap();
    assert!(!patch.fits(&vec![1, 2]));
}
