//! The in-memory network that both libraries send their renet packets through.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard},
};

use bevy::prelude::Resource;
use clap::ValueEnum;
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum LinkKind {
    Ideal,
    /// Two ticks each way, and 2% loss.
    Wan,
}

/// One direction for one client.
pub(crate) struct Lane {
    kind: LinkKind,
    rng: fastrand::Rng,
    tick: u64,
    packets: VecDeque<(u64, Vec<u8>)>,
    /// Lost packets count too.
    pub(crate) bytes_sent: u64,
}

impl Lane {
    pub(crate) fn send(&mut self, packet: &[u8]) {
        let (delay, loss) = match self.kind {
            LinkKind::Ideal => (0, 0.0),
            LinkKind::Wan => (2, 0.02),
        };
        self.bytes_sent += packet.len() as u64;
        if self.rng.f64() >= loss {
            self.packets.push_back((self.tick + delay, packet.to_vec()));
        }
    }

    pub(crate) fn receive(&mut self) -> Option<Vec<u8>> {
        self.packets.pop_front_if(|(due, _)| *due <= self.tick).map(|(_, packet)| packet)
    }
}

pub(crate) struct Wire {
    pub(crate) up: Lane,
    pub(crate) down: Lane,
}

/// A wire for each client so far.
#[derive(Resource, Clone, Default)]
pub(crate) struct Network(Arc<Mutex<Vec<Wire>>>);

impl Network {
    pub(crate) fn wires(&self) -> MutexGuard<'_, Vec<Wire>> {
        self.0.lock().unwrap()
    }

    /// Returns the new client's number.
    pub(crate) fn add_wire(&self, kind: LinkKind) -> usize {
        let mut wires = self.wires();
        let number = wires.len();
        let lane = |seed| Lane {
            kind,
            rng: fastrand::Rng::with_seed(seed),
            tick: 0,
            packets: VecDeque::new(),
            bytes_sent: 0,
        };
        wires.push(Wire { up: lane(2 * number as u64), down: lane(2 * number as u64 + 1) });
        number
    }

    pub(crate) fn advance(&self) {
        for wire in self.wires().iter_mut() {
            wire.up.tick += 1;
            wire.down.tick += 1;
        }
    }

    /// Bytes so far, down and up.
    pub(crate) fn bytes(&self) -> [u64; 2] {
        let wires = self.wires();
        [
            wires.iter().map(|wire| wire.down.bytes_sent).sum(),
            wires.iter().map(|wire| wire.up.bytes_sent).sum(),
        ]
    }
}
