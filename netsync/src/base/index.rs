//! Positions in lists, such as those of the schema and of the stored copies. Each kind has its own
//! type, so that one can't be used in place of another.

macro_rules! indices {
    ($($(#[$doc:meta])* struct $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(pub(crate) u32);

        impl From<usize> for $name {
            #[inline]
            fn from(index: usize) -> Self {
                debug_assert!(u32::try_from(index).is_ok(), "no list here has 2^32 entries");
                Self(index as u32)
            }
        }

        impl From<$name> for usize {
            #[inline]
            fn from(index: $name) -> Self {
                index.0 as usize
            }
        }
    )*};
}

indices! {
    /// A synced component type among all of them, sorted by name. The private fields of a type are
    /// a table of their own.
    struct TableIndex;
    /// A synced field among those of its table.
    struct FieldIndex;
    /// An entity's values in one table of a store. It is reused once the entity has left.
    struct RowIndex;
    /// A command among all commands, or an RPC among all RPCs, sorted by name.
    struct CallIndex;
    /// An input type among all of them, sorted by name.
    struct InputIndex;
    /// A transport among those of one endpoint, in the order in which they were added.
    struct TransportIndex;
}
