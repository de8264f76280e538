//! Tells whether two values would arrive as the same value.
//!
//! What counts is how they are encoded. A game's own `PartialEq` may overlook a member that is sent,
//! or look at one that is not.

use smallvec::SmallVec;

use super::{Via, Walk, With, append, origin, write};
use crate::base::limits::Bounds;

/// Returns the quickest function that gives the answers of [`same`].
pub(crate) fn comparison<T: PartialEq, W: With<T, N>, const N: usize>() -> fn(&T, &T) -> bool {
    if origin::has_exact_equality::<T, W>() { T::eq } else { same::<T, W, N> }
}

/// Whether both values can be encoded, and give the same bytes apart from the order of hash maps
/// and hash sets.
pub(crate) fn same<T, W: With<T, N>, const N: usize>(a: &T, b: &T) -> bool {
    let mut first = SmallVec::<[u8; 32]>::new();
    let mut second = SmallVec::<[u8; 32]>::new();
    if append(Via::<&T, W, N>::new(a), &mut first).is_err()
        || append(Via::<&T, W, N>::new(b), &mut second).is_err()
    {
        return false;
    }
    if first == second {
        return true;
    }
    // Sorting is slow. Only a value that owns memory can hold a map, and another order of its
    // entries leaves the sum of the bytes as it is.
    let sum = |bytes: &[u8]| bytes.iter().map(|&byte| u64::from(byte)).sum::<u64>();
    std::mem::needs_drop::<T>()
        && sum(&first) == sum(&second)
        && sorted_bytes::<T, W, N>(a).is_some_and(|a| Some(a) == sorted_bytes::<T, W, N>(b))
}

#[cold]
fn sorted_bytes<T, W: With<T, N>, const N: usize>(value: &T) -> Option<Vec<u8>> {
    let mut unmapped = Some;
    let mut walk = Walk::new(&mut unmapped, &Bounds::WIDEST, usize::MAX);
    walk.sorts_entries = true;
    let mut bytes = Vec::new();
    write::<T, W, N>(value, &mut bytes, &walk).ok()?;
    Some(bytes)
}
