//! Tests that multicast, and so need the local network that `run` makes. They are ignored otherwise.
//!
//! `tests/isolated/run cargo test --test behaviour -- --ignored --test-threads 1 isolated::`

mod lan;
mod router;

use std::{env, thread::sleep, time::Instant};

use crate::support::*;

/// The process whose network namespace is the other machine.
fn neighbour() -> String {
    env::var("NETSYNC_NEIGHBOUR").expect("this test has to be started by tests/isolated/run")
}

/// A net whose clock keeps to real time in [`wait_until`].
fn real_time_net() -> TestNet {
    neighbour();
    let mut net = TestNet::new(base);
    net.server().commands().disconnect();
    net.set_frame_time(millis(10));
    net
}

#[track_caller]
fn wait_until(net: &mut TestNet, mut done: impl FnMut(&mut World) -> bool) {
    let start = Instant::now();
    net.step();
    while !done(net.server()) {
        assert!(start.elapsed() < secs(20), "it never happened");
        sleep(millis(10));
        net.step();
    }
    println!("after {:?}", start.elapsed());
}
