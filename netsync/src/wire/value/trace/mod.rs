//! Finds a type's [`Shape`] by deserializing made-up values, and watching what is asked for.
//!
//! One *run* builds one value. On its way it makes *choices*, such as a variant or whether an option
//! is `Some`. The first time that a run meets a type with a choice, a later run is planned for each
//! of the other answers, so every part of the type is reached.
//!
//! `serde-reflection` does the same, but knows types only by their bare names, so that it confuses
//! `Range<u8>` with `Range<f32>`, and gives up at the first `Deserialize` that validates.

mod probe;

use std::{
    any::TypeId,
    collections::{HashMap, VecDeque},
    panic::{AssertUnwindSafe, catch_unwind},
};

use bevy_ecs::entity::Entity;
use serde::{
    Deserialize,
    de::{
        Error as _,
        value::{Error, U64Deserializer},
    },
};

use self::probe::Probe;
use super::{
    Codec, With,
    shape::{Member, Node, NodeIndex, Shape},
};
use crate::base::limits::Bounds;

/// Traces `T` as `W` deserializes it, and tries to send each value that comes of that.
pub(super) fn shape<T, W: With<T, N>, const N: usize>() -> Shape {
    let codec = Codec::new::<W, N>();
    let mut tracer = Tracer::new();
    while let Some(script) = tracer.planned.pop_front() {
        tracer.begin_run(script);
        // A `Deserialize` that is only ever given its own output may panic on a made-up value.
        let run = catch_unwind(AssertUnwindSafe(|| {
            let value = W::deserialize(Probe::root(&mut tracer))?;
            Ok(codec.encode(&value, &mut Vec::new(), &mut Some))
        }));
        match run {
            Ok(Ok(Err(error))) if error.is_flaw_of_type() => {
                tracer.shape.flaw.get_or_insert(error);
            }
            Ok(Err(refusal)) => tracer.note_refusal(&refusal),
            _ => {}
        }
    }
    tracer.shape
}

/// The member of a node that is being deserialized.
#[derive(Clone, Copy)]
struct Slot {
    node: NodeIndex,
    member: usize,
}

/// The state of tracing one type.
struct Tracer {
    shape: Shape,
    /// The node for each visitor's type, and the kind of value that it asked for.
    known: HashMap<(TypeId, &'static str), NodeIndex>,
    /// For each enum, the first variant that could be built. Choosing it ends any recursion.
    buildable: HashMap<NodeIndex, usize>,
    /// The first choices of each run that is still to come.
    planned: VecDeque<Vec<usize>>,
    /// The choices that the present run has to make first.
    script: Vec<usize>,
    /// The choices that it has made.
    choices: Vec<usize>,
    /// The enums that it is inside.
    open_enums: Vec<NodeIndex>,
    /// The last `u64` for which it has made up a zero.
    zeroed: Option<Slot>,
}

/// A node that a run has come to.
#[derive(Clone, Copy)]
struct Visit {
    node: NodeIndex,
    is_first: bool,
}

impl Tracer {
    fn new() -> Self {
        let root = Node { kind: "", members: vec![Member { step: String::new(), node: None }] };
        Self {
            shape: Shape { nodes: vec![root], flaw: None },
            known: HashMap::new(),
            buildable: HashMap::new(),
            planned: [Vec::new()].into(),
            script: Vec::new(),
            choices: Vec::new(),
            open_enums: Vec::new(),
            zeroed: None,
        }
    }

    fn begin_run(&mut self, script: Vec<usize>) {
        self.script = script;
        self.choices.clear();
        self.open_enums.clear();
        self.zeroed = None;
    }

    /// Where the slot's node is recorded, unless its visitor has asked for more than it declared.
    fn node_in(&mut self, slot: Slot) -> Option<&mut Option<NodeIndex>> {
        Some(&mut self.shape.nodes[slot.node].members.get_mut(slot.member)?.node)
    }

    /// Records an `Entity` in place of a `u64`, if that is what has ended the run.
    fn note_refusal(&mut self, refusal: &Error) {
        let by_entity = Entity::deserialize(U64Deserializer::<Error>::new(0)).err();
        if let Some(slot) = self.zeroed
            && by_entity.as_ref() == Some(refusal)
            && let Some(node) = self.node_in(slot)
        {
            *node = None;
            self.visit(slot, TypeId::of::<Entity>(), "entity", &mut std::iter::empty());
        }
    }

    /// Records that `slot` holds a value of this kind, whose members have these `steps`.
    fn visit(
        &mut self,
        slot: Slot,
        visitor: TypeId,
        kind: &'static str,
        steps: &mut dyn Iterator<Item = String>,
    ) -> Visit {
        let nodes = &mut self.shape.nodes;
        let next = nodes.len();
        let node = *self.known.entry((visitor, kind)).or_insert(next);
        if node == next {
            let members = steps.map(|step| Member { step, node: None }).collect();
            nodes.push(Node { kind, members });
        }
        if let Some(recorded) = self.node_in(slot) {
            recorded.get_or_insert(node);
        }
        Visit { node, is_first: node == next }
    }

    /// Makes the next choice, from `count` answers. Past its script, a run takes the `usual` one.
    fn choose(&mut self, visit: Visit, count: usize, usual: usize) -> usize {
        let position = self.choices.len();
        let choice = self.script.get(position).copied().unwrap_or(usual);
        self.choices.push(choice);
        if visit.is_first {
            self.plan(position, (0..count).filter(|&other| other != choice));
        }
        choice
    }

    /// Plans a run for each of these `answers` to the choice at `position` of the present one.
    fn plan(&mut self, position: usize, answers: impl Iterator<Item = usize>) {
        for answer in answers {
            self.planned.push_back([&self.choices[..position], &[answer]].concat());
        }
    }

    /// The variant that is most likely to be built without endless recursion: one that has been
    /// built, or else another one at each level.
    fn usual_variant(&self, node: NodeIndex, count: usize) -> usize {
        let depth = self.open_enums.iter().filter(|&&open| open == node).count();
        self.buildable.get(&node).copied().unwrap_or(depth % count.max(1))
    }
}

/// Ends a run that has gone deeper than any value may.
fn check_depth(depth: u32) -> Result<(), Error> {
    if depth > Bounds::WIDEST.depth { Err(Error::custom("too deep")) } else { Ok(()) }
}
