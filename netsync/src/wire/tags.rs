//! Enums that are written as one byte.

/// Declares such an enum. A variant's byte is its place in the list, so add new ones at the end.
macro_rules! tags {
    ($(#[$meta:meta])* enum $name:ident { $($(#[$doc:meta])* $variant:ident,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum $name { $($(#[$doc])* $variant,)* }

        impl $name {
            pub(crate) fn write(self, out: &mut Vec<u8>) {
                out.push(self as u8);
            }

            pub(crate) fn read(reader: &mut Reader) -> Result<Self, Malformed> {
                let tag = [$(Self::$variant),*].get(usize::from(reader.byte()?)).copied();
                tag.ok_or(Malformed::new("a message holds an unknown tag"))
            }
        }
    };
}

pub(super) use tags;
