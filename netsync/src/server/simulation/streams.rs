//! What a remote client has sent of one input, until the steps have used it.

use std::collections::VecDeque;

use super::seats::Turn;
use crate::{
    schema::input::{InputType, InputValues},
    wire::input::CodedInput,
};

/// Values, and the step that they were made for.
pub(super) type Stamped = (u64, InputValues);

pub(super) struct Stream {
    /// The held values of the latest step.
    held: InputValues,
    /// The later changes of those, and the presses. Both are oldest first.
    pub(super) changes: VecDeque<Stamped>,
    pub(super) presses: VecDeque<Stamped>,
    /// The newest held values as they were sent.
    pub(super) newest: CodedInput,
}

impl Stream {
    /// It holds the default values at first, unless there are others.
    pub(super) fn new(ty: &InputType, held: Option<InputValues>) -> Self {
        let coded = held.as_ref().and_then(|held| ty.held.encode(held, &mut Some).ok());
        Self {
            held: held.unwrap_or_else(|| ty.held.defaults.clone()),
            changes: VecDeque::new(),
            presses: VecDeque::new(),
            newest: coded.unwrap_or_else(|| ty.held.layout.default.clone()),
        }
    }

    /// Returns the held values and the press of a step. What has come late counts now, but a step
    /// takes only one press.
    pub(super) fn take(&mut self, turn: Turn) -> (InputValues, Option<InputValues>) {
        while let Some((_, held)) = self.changes.pop_front_if(|(step, _)| *step <= turn.number) {
            self.held = held;
        }
        while self.presses.pop_front_if(|(step, _)| *step + turn.patience < turn.number).is_some() {
        }
        let press = self.presses.pop_front_if(|(step, _)| *step <= turn.number);
        (self.held.clone(), press.map(|(_, press)| press))
    }
}
