//! One client's RPCs and answers, which wait for the state that they follow.

use super::rpc::Delivery;

#[derive(Default)]
pub(crate) struct Outbox {
    /// Sent since the last tick.
    fresh: Vec<Delivery>,
    waiting: Vec<Delivery>,
    pub(crate) waiting_bytes: usize,
}

impl Outbox {
    pub(crate) fn push(&mut self, delivery: Delivery) {
        self.fresh.push(delivery);
    }

    /// Keeps this tick's reliable calls for later, and returns how many bytes are waiting.
    pub(crate) fn hold(&mut self, is_wanted: impl Fn(&Delivery) -> bool) -> usize {
        let kept = self.fresh.drain(..).map(|delivery| Delivery { in_sight: false, ..delivery });
        for delivery in kept.filter(|delivery| !delivery.rpc.unreliable && is_wanted(delivery)) {
            self.waiting_bytes += delivery.rpc.section.len();
            self.waiting.push(delivery);
        }
        self.waiting_bytes
    }

    /// Everything, in the order in which it was sent.
    pub(crate) fn release(&mut self) -> impl Iterator<Item = Delivery> {
        self.waiting_bytes = 0;
        std::mem::take(&mut self.waiting).into_iter().chain(self.fresh.drain(..))
    }
}
