//! Decides which handshakes a server spends its time on, so that a flood leaves the players alone.

use std::{
    hash::{BuildHasher, RandomState},
    net::IpAddr,
    time::Duration,
};

use crate::base::{
    address_range::AddressRange,
    token_bucket::{Rate, RateLimiter},
};

/// How many datagrams are answered whose address is not proved.
const STRANGERS: Rate = Rate { per_second: 20_000.0, burst: 2000.0 };
/// How many handshakes are begun for addresses that are proved. Each costs two key exchanges.
const HANDSHAKES: Rate = Rate { per_second: 1000.0, burst: 128.0 };
const HANDSHAKES_PER_SOURCE: Rate = Rate { per_second: 250.0, burst: 64.0 };
/// The others have a limit of their own, as anyone can claim any address.
const UNPROVED_HANDSHAKES: Rate = Rate { per_second: 100.0, burst: 32.0 };
/// Sources share this many limiters, by a hash that they can't predict.
const SOURCE_LIMITERS: usize = 256;
/// While this many handshakes are unfinished, a client first has to prove its address. That costs it
/// a round trip, and the server no memory.
const CROWDED: usize = 16;

/// What is done about a request for a handshake.
#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Accept,
    AskForProof,
    /// An honest client will ask again.
    Ignore,
}

/// A request for a handshake.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub(super) from: IpAddr,
    pub(super) is_proved: bool,
}

/// Limits how often something is done for each sender, and for all of them together.
pub(super) struct SenderLimiter {
    all: RateLimiter,
    sources: Vec<RateLimiter>,
    hasher: RandomState,
}

impl SenderLimiter {
    pub(super) fn new() -> Self {
        Self {
            all: RateLimiter::default(),
            sources: vec![RateLimiter::default(); SOURCE_LIMITERS],
            hasher: RandomState::new(),
        }
    }

    pub(super) fn try_take(&mut self, from: IpAddr, now: Duration, each: Rate, all: Rate) -> bool {
        let hash = self.hasher.hash_one(AddressRange::of_sender(from));
        self.sources[hash as usize % SOURCE_LIMITERS].try_take(1.0, now, each)
            && self.all.try_take(1.0, now, all)
    }
}

pub(super) struct Gate {
    strangers: RateLimiter,
    handshakes: SenderLimiter,
    unproved_handshakes: RateLimiter,
}

impl Gate {
    pub(super) fn new() -> Self {
        Self {
            strangers: RateLimiter::default(),
            handshakes: SenderLimiter::new(),
            unproved_handshakes: RateLimiter::default(),
        }
    }

    /// Whether there is time to answer a datagram whose address is not proved.
    pub(super) fn has_time_for_stranger(&mut self, now: Duration) -> bool {
        self.strangers.try_take(1.0, now, STRANGERS)
    }

    pub(super) fn judge(&mut self, request: Request, unfinished: usize, now: Duration) -> Verdict {
        if !request.is_proved {
            let has_room = unfinished < CROWDED
                && self.unproved_handshakes.try_take(1.0, now, UNPROVED_HANDSHAKES);
            return if has_room { Verdict::Accept } else { Verdict::AskForProof };
        }
        if self.handshakes.try_take(request.from, now, HANDSHAKES_PER_SOURCE, HANDSHAKES) {
            Verdict::Accept
        } else {
            Verdict::Ignore
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(host: u8, is_proved: bool) -> Request {
        Request { from: [10, 0, 0, host].into(), is_proved }
    }

    #[test]
    fn a_crowded_server_asks_for_proof_first() {
        let judge = |is_proved, unfinished| {
            Gate::new().judge(request(1, is_proved), unfinished, Duration::ZERO)
        };
        assert_eq!(judge(false, CROWDED - 1), Verdict::Accept);
        assert_eq!(judge(false, CROWDED), Verdict::AskForProof);
        assert_eq!(judge(true, CROWDED), Verdict::Accept);
    }

    #[test]
    fn forged_requests_that_never_become_handshakes_keep_no_proved_client_out() {
        let mut gate = Gate::new();
        let last =
            (0..1000).fold(None, |_, _| Some(gate.judge(request(1, false), 0, Duration::ZERO)));
        assert_eq!(last, Some(Verdict::AskForProof));
        assert_eq!(gate.judge(request(1, true), 0, Duration::ZERO), Verdict::Accept);
    }

    #[test]
    fn one_source_leaves_room_for_the_others() {
        let mut gate = Gate::new();
        let mut accepted = |hosts: &[u8]| {
            let verdicts =
                hosts.iter().map(|&host| gate.judge(request(host, true), 0, Duration::ZERO));
            verdicts.filter(|verdict| *verdict == Verdict::Accept).count()
        };
        assert_eq!(accepted(&[1; 1000]), 64);
        assert_eq!(accepted(&Vec::from_iter(2..=255)), 64);
    }
}
