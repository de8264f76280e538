//! The names of types, as messages and the handshake give them.

use disqualified::ShortName;

/// A type's name without its modules.
pub fn short_name<T: ?Sized>() -> String {
    ShortName::of::<T>().to_string()
}
