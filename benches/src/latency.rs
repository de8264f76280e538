//! The time from the server's write to the client's component.

use std::collections::HashMap;

use crate::{
    libraries::TICK,
    workloads::{Value, Write},
};

/// The writes that one client has yet to show.
#[derive(Default)]
pub(crate) struct Watch {
    pending: HashMap<(usize, usize), Vec<(u32, Value)>>,
}

impl Watch {
    pub(crate) fn expect(&mut self, tick: u32, writes: &[Write]) {
        for write in writes {
            self.pending.entry((write.key, write.field)).or_default().push((tick, write.value));
        }
    }

    /// A write has arrived once the client shows it, or a later one to the same field.
    pub(crate) fn check(
        &mut self,
        tick: u32,
        shows: impl Fn(usize, usize, Value) -> bool,
        samples: &mut Vec<f64>,
    ) {
        self.pending.retain(|&(key, field), writes| {
            if let Some(shown) = writes.iter().position(|&(_, value)| shows(key, field, value)) {
                let waits = writes.drain(..=shown).map(|(written, _)| TICK * (tick - written));
                samples.extend(waits.map(|wait| wait.as_secs_f64() * 1000.0));
            }
            !writes.is_empty()
        });
    }
}
