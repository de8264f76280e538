//! The schema is what the game has registered: its components, their fields, and its calls.
//!
//! The derives describe each type, and registering it erases the type, so that the rest of netsync
//! handles every component and call with the same code. A server and its clients must have the same
//! schema, which they check by its fingerprint.

pub(crate) mod access;
pub(crate) mod admission;
pub(crate) mod authority;
pub(crate) mod bounds;
pub(crate) mod call_type;
pub(crate) mod calls;
pub(crate) mod column;
pub(crate) mod component;
pub(crate) mod description;
pub(crate) mod diff;
pub(crate) mod field;
pub(crate) mod foreign;
pub(crate) mod forgotten;
pub(crate) mod format;
pub(crate) mod hook;
pub(crate) mod interval;
pub(crate) mod nested;
pub(crate) mod quantize;
pub(crate) mod relation;
pub(crate) mod requests;
pub(crate) mod storage;
pub(crate) mod store;

use std::{
    any::{TypeId, type_name},
    sync::Arc,
};

use bevy_ecs::prelude::*;
use typed_index_collections::{TiSlice, TiVec};

use self::{
    call_type::CallType,
    component::{ComponentType, Privacy},
};
use crate::{
    base::{
        index::{CallIndex, TableIndex},
        name::short_name,
        report,
        session::ConnectionState,
    },
    wire::message::TypeSummary,
};

/// The schema as it is registered so far. A session keeps the one that it started with.
#[derive(Resource, Default)]
pub(crate) struct Registry(pub(crate) Arc<Schema>);

impl Registry {
    /// Returns the schema to register something in. It logs an error if a session is running.
    pub(crate) fn edit(world: &mut World) -> &mut Schema {
        let state = world.get_resource::<ConnectionState>();
        if state.is_some_and(|&state| state != ConnectionState::Offline) {
            report::error(
                world,
                (),
                format_args!(
                    "a type, hook or handler is registered while netsync runs, and counts only from the next start; register it before"
                ),
            );
        }
        Arc::make_mut(&mut world.get_resource_or_init::<Self>().into_inner().0)
    }
}

/// Every registered type. A component with both public and private fields has two entries.
#[derive(Clone, Default)]
pub(crate) struct Schema {
    pub(crate) components: Types<TableIndex, ComponentType>,
    pub(crate) commands: Types<CallIndex, CallType>,
    pub(crate) rpcs: Types<CallIndex, CallType>,
}

/// How a registered type is known: by name on the wire, by id in the program.
#[derive(Clone)]
pub(crate) struct Identity {
    pub(crate) name: String,
    pub(crate) type_id: TypeId,
    /// The type's full path in Rust, for messages.
    path: &'static str,
}

impl Identity {
    pub(crate) fn of<T: 'static>(name: String) -> Self {
        Self { name, type_id: TypeId::of::<T>(), path: type_name::<T>() }
    }
}

/// A component or a call in the schema.
pub(crate) trait Registered {
    fn identity(&self) -> &Identity;
    /// Everything about the type that both sides must agree on, as lines of text.
    fn parts(&self) -> Vec<String>;
}

/// Types sorted by name, so that an index means the same whatever the order of registration.
#[derive(Clone)]
pub(crate) struct Types<I, T> {
    types: TiVec<I, T>,
    indices: bevy_platform::collections::HashMap<TypeId, I>,
}

impl<I, T> Default for Types<I, T> {
    fn default() -> Self {
        Self { types: TiVec::new(), indices: Default::default() }
    }
}

impl<I, T> std::ops::Deref for Types<I, T> {
    type Target = TiSlice<I, T>;

    fn deref(&self) -> &TiSlice<I, T> {
        &self.types
    }
}

impl<I: Copy + From<usize> + Into<usize>, T: Registered> Types<I, T> {
    pub(crate) fn index_of(&self, type_id: TypeId) -> Option<I> {
        self.indices.get(&type_id).copied()
    }

    pub(crate) fn find_mut(&mut self, type_id: TypeId) -> Option<&mut T> {
        self.index_of(type_id).map(|index| &mut self.types.raw[index.into()])
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.types.iter_mut()
    }

    /// Adds a type, which shifts the indices of those after it. Panics if its name is taken.
    pub(crate) fn insert(&mut self, new: T) {
        let Identity { name, path, .. } = new.identity();
        match self.types.raw.binary_search_by_key(&name, |known| &known.identity().name) {
            Ok(index) => panic!(
                "`{path}` and `{}` are both called `{name}` on the network; \
                 give one of them `#[sync(name = \"...\")]`",
                self.types.raw[index].identity().path,
            ),
            Err(index) => self.types.raw.insert(index, new),
        }
        self.indices = self
            .types
            .iter_enumerated()
            .map(|(index, known)| (known.identity().type_id, index))
            .collect();
    }

    /// Describes each type for comparison with a peer's. `kind` is the word that messages call it.
    fn summaries(&self, kind: &str) -> impl Iterator<Item = TypeSummary> {
        self.types.iter().map(move |known| TypeSummary {
            name: format!("{kind} `{}`", known.identity().name),
            parts: known.parts(),
        })
    }
}

impl Schema {
    /// The table and the entity of each resource.
    pub(crate) fn resources(&self) -> impl Iterator<Item = (TableIndex, Entity)> {
        self.components
            .iter_enumerated()
            .filter(|(_, ty)| !matches!(ty.privacy, Privacy::PrivateHalf(_)))
            .filter_map(|(table, ty)| Some((table, ty.resource?)))
    }

    /// Describes every type, so that a client can say how its schema differs from the server's.
    pub(crate) fn summary(&self) -> Vec<TypeSummary> {
        let calls = self.commands.summaries("command").chain(self.rpcs.summaries("RPC"));
        self.components.summaries("component").chain(calls).collect()
    }

    /// Hashes the summary with FNV-1a. Unlike the standard hashers, it is the same in every build.
    pub(crate) fn fingerprint(&self) -> u64 {
        const OFFSET_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
        const PRIME: u64 = 0x0100_0000_01b3;

        let mut hash = OFFSET_BASIS;
        for ty in self.summary() {
            for line in std::iter::once(&ty.name).chain(&ty.parts) {
                // A zero ends each line, so that it matters where the lines break.
                for byte in line.bytes().chain([0]) {
                    hash = (hash ^ u64::from(byte)).wrapping_mul(PRIME);
                }
            }
        }
        hash
    }

    /// Names the first way in which the server's types differ from these.
    pub(crate) fn difference(&self, server: &[TypeSummary]) -> String {
        let client = self.summary();
        for theirs in server {
            let name = &theirs.name;
            let Some(ours) = client.iter().find(|ours| ours.name == *name) else {
                return format!("{name} is registered only on the server");
            };
            for index in 0..ours.parts.len().max(theirs.parts.len()) {
                if ours.parts.get(index) != theirs.parts.get(index) {
                    let theirs = quote_part(theirs, index);
                    let ours = quote_part(ours, index);
                    return format!("{name} has {theirs} on the server and {ours} on the client");
                }
            }
        }
        match client.iter().find(|ours| !server.contains(ours)) {
            Some(ours) => format!("{} is registered only on the client", ours.name),
            None => "the server gave no details".into(),
        }
    }
}

/// One part of a type as a message shows it.
fn quote_part(ty: &TypeSummary, index: usize) -> String {
    match ty.parts.get(index) {
        Some(part) => format!("`{part}`"),
        None => "nothing".into(),
    }
}

/// A name from `#[sync(name = "...")]`, with the type's arguments if it has any.
pub fn renamed<T>(name: &str) -> String {
    let short = short_name::<T>();
    let arguments = short.find('<').map_or("", |start| &short[start..]);
    format!("{name}{arguments}")
}

/// The variants and fields of a type that is sent whole.
pub fn layout(variants: &[&str], fields: &[(&str, String)]) -> Vec<String> {
    let fields = fields.iter().map(|(name, ty)| format!("{name}: {ty}"));
    variants.iter().map(ToString::to_string).chain(fields).collect()
}
