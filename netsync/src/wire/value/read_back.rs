//! Checks on the sender that a receiver would get the value that was sent.
//!
//! bincode writes no names and no types, so it relies on `Serialize` and `Deserialize` to agree.
//! Several of serde's attributes break that, and so can a `Deserialize` that validates.

use std::{cell::RefCell, collections::BTreeSet};

use super::{Decoded, ValueError, Walk, With, decode, encode, read, write};
use crate::base::limits::Bounds;

type Names = Vec<&'static str>;

/// Decodes `bytes`, which are the encoding of `value`, and fails if that gives another value.
pub(super) fn check<T, W: With<T, N>, const N: usize>(
    value: &T,
    bytes: &[u8],
    bounds: &Bounds,
) -> Result<(), ValueError> {
    let Decoded { value: copy, len } =
        decode::<T, W, N>(bytes, bounds, &mut Some).map_err(unreadable)?;
    if len < bytes.len() {
        return Err(unreadable(ValueError::Leftover));
    }
    let mut again = Vec::with_capacity(bytes.len());
    if encode::<T, W, N>(&copy, &mut again, bounds, &mut Some).is_ok() && again == bytes {
        return Ok(());
    }
    check_names::<T, W, N>(value, &copy, bytes)
}

fn unreadable(error: ValueError) -> ValueError {
    match error {
        ValueError::SelfDescribing => error,
        other => ValueError::Unreadable(Box::new(other)),
    }
}

/// Judges a `copy` whose bytes differ from those of `value`. That alone is no fault, since a hash
/// map has another order by then, and a game's own encoding may round its numbers. But the copy
/// must have the same variants and members, and each must have been read under its own name.
#[cold]
fn check_names<T, W: With<T, N>, const N: usize>(
    value: &T,
    copy: &T,
    bytes: &[u8],
) -> Result<(), ValueError> {
    let sent = names(|walk| write::<T, W, N>(value, &mut Vec::new(), walk));
    let arrived = names(|walk| write::<T, W, N>(copy, &mut Vec::new(), walk));
    let known: BTreeSet<_> =
        names(|walk| read::<T, W, N>(bytes, walk).map(drop)).into_iter().collect();

    // Both lists are sorted, so one pass finds a name that the copy has less often.
    let mut arrived = arrived.into_iter();
    for name in sent {
        if arrived.find(|&other| other >= name) != Some(name) || !known.contains(name) {
            return Err(ValueError::Altered(name));
        }
    }
    Ok(())
}

/// The sorted names that `pass` meets, as far as it gets.
fn names(pass: impl FnOnce(&Walk) -> Result<(), ValueError>) -> Names {
    let mut unmapped = Some;
    let mut walk = Walk::new(&mut unmapped, &Bounds::WIDEST, usize::MAX);
    walk.names = Some(RefCell::default());
    let _ = pass(&walk);
    let mut names = walk.names.unwrap_or_default().into_inner();
    names.sort_unstable();
    names
}
