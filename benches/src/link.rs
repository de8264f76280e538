//! The in-memory network that all libraries send their packets through.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use bevy::prelude::Resource;
use clap::ValueEnum;
use fastrand::Rng;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum LinkKind {
    /// No delay and no loss.
    Ideal,
    /// 66 ms each way, and 2% loss.
    Wan,
    /// Each client has its own delay of 10 to 150 ms each way, a tenth of that as jitter, and 0 to 3% loss.
    Mixed,
    /// 150 ms each way, and 1% loss.
    Far,
}

/// What happens to one client's packets, in either direction.
#[derive(Clone, Copy)]
struct Conditions {
    delay: Duration,
    /// The most that is added to the delay.
    jitter: Duration,
    loss: f64,
}

impl LinkKind {
    fn conditions(self, client: usize) -> Conditions {
        let steady = |millis, loss| Conditions {
            delay: Duration::from_millis(millis),
            jitter: Duration::ZERO,
            loss,
        };
        match self {
            Self::Ideal => steady(0, 0.0),
            Self::Wan => steady(66, 0.02),
            Self::Far => steady(150, 0.01),
            Self::Mixed => {
                let mut rng = Rng::with_seed(u64::MAX - client as u64);
                let own = steady(rng.u64(10..=150), 0.03 * rng.f64());
                Conditions { jitter: own.delay / 10, ..own }
            }
        }
    }
}

/// One direction for one client.
pub(crate) struct Lane {
    conditions: Conditions,
    rng: Rng,
    now: Duration,
    /// In the order of their arrival.
    packets: VecDeque<(Duration, Vec<u8>)>,
    /// Lost packets count too.
    pub(crate) bytes_sent: u64,
}

impl Lane {
    pub(crate) fn send(&mut self, packet: &[u8]) {
        let Conditions { delay, jitter, loss } = self.conditions;
        self.bytes_sent += packet.len() as u64;
        if self.rng.f64() < loss {
            return;
        }
        let mut due = self.now + delay;
        if !jitter.is_zero() {
            due += Duration::from_micros(self.rng.u64(..jitter.as_micros() as u64));
        }
        let overtaken = self.packets.iter().rev().take_while(|(other, _)| *other > due).count();
        self.packets.insert(self.packets.len() - overtaken, (due, packet.to_vec()));
    }

    pub(crate) fn longest_delay(&self) -> Duration {
        self.conditions.delay + self.conditions.jitter
    }

    pub(crate) fn receive(&mut self) -> Option<Vec<u8>> {
        self.packets.pop_front_if(|(due, _)| *due <= self.now).map(|(_, packet)| packet)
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
            conditions: kind.conditions(number),
            rng: Rng::with_seed(seed),
            now: Duration::ZERO,
            packets: VecDeque::new(),
            bytes_sent: 0,
        };
        wires.push(Wire { up: lane(2 * number as u64), down: lane(2 * number as u64 + 1) });
        number
    }

    pub(crate) fn advance(&self, elapsed: Duration) {
        for wire in self.wires().iter_mut() {
            wire.up.now += elapsed;
            wire.down.now += elapsed;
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
