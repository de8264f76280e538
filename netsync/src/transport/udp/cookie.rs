//! Lets an address prove that it is the sender's own, without the server remembering anything.
//!
//! A *cookie* is a keyed hash of the address and the time, as in DTLS and WireGuard. Only someone
//! who receives what is sent to the address can learn it.

use std::{net::SocketAddr, time::Duration};

use ring::hmac::{self, HMAC_SHA256};
use subtle::ConstantTimeEq;

use crate::base::random::random;

/// A cookie is valid in the period in which it was made, and in the next.
const PERIOD_SECONDS: u64 = 15;

pub(super) type Cookie = [u8; 16];

pub(super) struct Cookies(hmac::Key);

impl Cookies {
    pub(super) fn new() -> Self {
        Self(hmac::Key::new(HMAC_SHA256, &random::<32>()))
    }

    pub(super) fn make(&self, address: SocketAddr, now: Duration) -> Cookie {
        let period = now.as_secs() / PERIOD_SECONDS;
        let hash = hmac::sign(&self.0, format!("{period} {address}").as_bytes());
        std::array::from_fn(|index| hash.as_ref()[index])
    }

    pub(super) fn proves(&self, cookie: Cookie, address: SocketAddr, now: Duration) -> bool {
        let earlier = now.saturating_sub(Duration::from_secs(PERIOD_SECONDS));
        [now, earlier].into_iter().any(|time| self.make(address, time).ct_eq(&cookie).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_proves_one_address_to_one_server_for_a_while() {
        let [here, there] = [1, 2].map(|port| SocketAddr::from(([127, 0, 0, 1], port)));
        let cookies = Cookies::new();
        let cookie = cookies.make(here, Duration::from_secs(14));
        let proves =
            |address, seconds| cookies.proves(cookie, address, Duration::from_secs(seconds));
        assert_eq!([proves(here, 29), proves(here, 30), proves(there, 14)], [true, false, false]);
        assert!(!Cookies::new().proves(cookie, here, Duration::from_secs(14)));
    }
}
