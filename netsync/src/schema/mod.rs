//! The schema is what the game has registered: its components, their fields, and its calls.
//!
//! The derives describe each type, and registering it erases the type, so that the rest of netsync
//! handles every component and call with the same code. A server and its clients must have the same
//! schema, which they check by its fingerprint.

pub(crate) mod access;
pub(crate) mod admission;
pub(crate) mod authority;
pub(crate) mod bounds;
pub(crate) mod bundle;
pub(crate) mod call_type;
pub(crate) mod calls;
pub(crate) mod column;
pub(crate) mod component;
pub(crate) mod description;
pub(crate) mod diff;
pub(crate) mod farewell;
pub(crate) mod field;
pub(crate) mod foreign;
pub(crate) mod forgotten;
pub(crate) mod format;
pub(crate) mod hook;
pub(crate) mod input;
mod interpolated;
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
    input::InputType,
};
use crate::{
    base::{
        fingerprint::fingerprint,
        index::{CallIndex, InputIndex, TableIndex},
        name::short_name,
        report,
        session::ConnectionState,
        step::StepInterval,
    },
    wire::{message::TypeSummary, value::Codec},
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
    pub(crate) inputs: Types<InputIndex, InputType>,
    pub(crate) commands: Types<CallIndex, CallType>,
    pub(crate) rpcs: Types<CallIndex, CallType>,
    /// It is here because both sides must agree on it.
    pub(crate) step: StepInterval,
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
    /// The type's fields and options, which both sides must agree on, as lines of text.
    fn parts(&self) -> Vec<String>;
    /// What its values consist of, which both sides must agree on too.
    fn shape(&self) -> Vec<String>;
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
            shape: known.shape(),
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

    /// The table of one of netsync's own components.
    pub(crate) fn built_in<C: 'static>(&self) -> TableIndex {
        let table = self.components.index_of(TypeId::of::<C>());
        table.expect("`NetSyncPlugin` registers netsync's own components")
    }

    /// The tables that have `predict` fields.
    pub(crate) fn predicted(&self) -> impl Iterator<Item = (TableIndex, &ComponentType)> {
        self.components.iter_enumerated().filter(|(_, ty)| !ty.predicted.is_empty())
    }

    /// Describes every type, so that a client can say how its schema differs from the server's.
    pub(crate) fn summary(&self) -> Vec<TypeSummary> {
        let calls = self.commands.summaries("command").chain(self.rpcs.summaries("RPC"));
        let step = TypeSummary {
            name: "`NetSyncPlugin`".into(),
            parts: vec![format!("with_step_interval({:?})", self.step.0)],
            shape: Vec::new(),
        };
        let state = self.components.summaries("component").chain(self.inputs.summaries("input"));
        state.chain(calls).chain([step]).collect()
    }

    /// A hash of the summary.
    pub(crate) fn fingerprint(&self) -> u64 {
        let summary = self.summary();
        fingerprint(
            summary.iter().flat_map(|ty| [&ty.name].into_iter().chain(&ty.parts).chain(&ty.shape)),
        )
    }

    /// Names the first way in which the server's types differ from these.
    pub(crate) fn difference(&self, server: &[TypeSummary]) -> String {
        let client = self.summary();
        for theirs in server {
            let name = &theirs.name;
            let Some(ours) = client.iter().find(|ours| ours.name == *name) else {
                return format!("{name} is registered only on the server");
            };
            let difference = first_difference(&theirs.parts, &ours.parts)
                .or_else(|| first_difference(&theirs.shape, &ours.shape));
            if let Some(difference) = difference {
                return format!("{name} has {difference}");
            }
        }
        match client.iter().find(|ours| !server.contains(ours)) {
            Some(ours) => format!("{} is registered only on the client", ours.name),
            None => "the server gave no details".into(),
        }
    }
}

/// Quotes the first line in which two descriptions of a type differ.
fn first_difference(server: &[String], client: &[String]) -> Option<String> {
    let index = (0..server.len().max(client.len()))
        .find(|&index| server.get(index) != client.get(index))?;
    Some(match (server.get(index), client.get(index)) {
        (Some(theirs), Some(ours)) if client.contains(theirs) && server.contains(ours) => {
            format!("`{theirs}` before `{ours}` on the server, and after it on the client")
        }
        (Some(theirs), Some(ours)) => {
            format!("`{theirs}` on the server and `{ours}` on the client")
        }
        (Some(theirs), None) => format!("`{theirs}` only on the server"),
        (None, ours) => format!("`{}` only on the client", ours?),
    })
}

/// Traces a type as it is registered under `label`, and returns its lines for the handshake. If
/// that shows that some values can't be sent, it says so now and not in mid-game.
pub(crate) fn examine<T>(codec: &Codec<T>, label: &str) -> Vec<String> {
    let shape = codec.shape();
    if let Some(flaw) = &shape.flaw {
        log::error!(target: "netsync", "`{label}` has values that will be refused: {flaw}");
    }
    shape.lines(label)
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
