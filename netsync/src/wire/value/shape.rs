//! What the values of a type consist of, as far as their bytes depend on it.

use std::collections::HashMap;

use super::ValueError;

/// A position in [`Shape::nodes`].
pub(super) type NodeIndex = usize;

/// One type in serde's data model. A newtype is no node of its own, as it adds no bytes.
pub(super) struct Node {
    /// A word such as `u32`, `option` or `struct`.
    pub(super) kind: &'static str,
    pub(super) members: Vec<Member>,
}

/// A field, a variant, or the elements of a collection.
pub(super) struct Member {
    /// What it adds to a path, such as `.count`, `::Dead` or `[]`.
    pub(super) step: String,
    /// This is `None` if the trace could not reach it.
    pub(super) node: Option<NodeIndex>,
}

/// The result of tracing a type. It is a graph, since a type may contain itself.
pub(crate) struct Shape {
    /// The first node only holds the type itself, as its one member.
    pub(super) nodes: Vec<Node>,
    /// Why some values of the type can't be sent, if that is known without having one.
    pub(crate) flaw: Option<ValueError>,
}

impl Shape {
    /// Describes the type with a line for each of its parts, whose paths begin with `name`. Two
    /// builds read the type's bytes alike if their lines are the same.
    pub(crate) fn lines(&self, name: &str) -> Vec<String> {
        let mut lines = Vec::new();
        self.describe_members(0, name, &mut HashMap::new(), &mut lines);
        lines
    }

    /// `described` has the path at which each node with members was first met.
    fn describe_members(
        &self,
        node: NodeIndex,
        path: &str,
        described: &mut HashMap<NodeIndex, String>,
        lines: &mut Vec<String>,
    ) {
        for member in &self.nodes[node].members {
            let path = format!("{path}{}", member.step);
            let Some(node) = member.node else {
                lines.push(path);
                continue;
            };
            if let Some(first) = described.get(&node) {
                lines.push(format!("{path}: as {first}"));
                continue;
            }
            lines.push(format!("{path}: {}", self.nodes[node].kind));
            if !self.nodes[node].members.is_empty() {
                described.insert(node, path.clone());
                self.describe_members(node, &path, described, lines);
            }
        }
    }
}
