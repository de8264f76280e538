//! One client's RPCs and answers, which wait for the state that they follow.

use super::rpc::Delivery;

/// The calls that no frame has carried yet.
#[derive(Default)]
pub(super) struct Outbox {
    /// The calls that the game has sent since the last tick.
    fresh: Vec<Delivery>,
    /// The reliable calls that earlier ticks have held back.
    waiting: Vec<Delivery>,
    waiting_bytes: usize,
}

impl Outbox {
    pub(super) fn push(&mut self, delivery: Delivery) {
        self.fresh.push(delivery);
    }

    /// The size of the calls that are held back.
    pub(super) fn waiting_bytes(&self) -> usize {
        self.waiting_bytes
    }

    /// Keeps this tick's reliable calls for later, as far as they are wanted, and drops the rest.
    pub(super) fn hold(&mut self, is_wanted: impl Fn(&Delivery) -> bool) {
        for mut delivery in self.fresh.drain(..) {
            // That the client had the target says nothing about a later tick.
            delivery.in_sight = false;
            if !delivery.rpc.unreliable && is_wanted(&delivery) {
                self.waiting_bytes += delivery.rpc.section.len();
                self.waiting.push(delivery);
            }
        }
    }

    /// Takes out all calls, in the order in which the game sent them.
    pub(super) fn release(&mut self) -> impl Iterator<Item = Delivery> {
        self.waiting_bytes = 0;
        std::mem::take(&mut self.waiting).into_iter().chain(self.fresh.drain(..))
    }
}
