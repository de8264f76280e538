//! The certificates that a WebTransport server makes itself, and that clients know by their hashes.
//!
//! A browser takes such a certificate only if it has a P-256 key and is valid for 14 days at most.
//! Each is announced for one turn and then used for one, so that a hash in a link stays good.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256};
use rustls::{
    pki_types::PrivatePkcs8KeyDer,
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

use super::tls::{hash_of, provider};
use crate::{
    base::{lock::lock, reason::DisconnectReason},
    transport::{failure, web::url::CertificateHash},
};

const DAY: Duration = Duration::from_hours(24);
const TURN: Duration = DAY.saturating_mul(5);
/// A certificate is valid for this much longer at each end, for players whose clocks are wrong.
const MARGIN: Duration = DAY.saturating_mul(2);

#[derive(Clone, Debug)]
struct Certificate {
    key: Arc<CertifiedKey>,
    /// When its turn in use begins.
    begins: SystemTime,
}

impl Certificate {
    fn make(begins: SystemTime) -> Result<Self, DisconnectReason> {
        let pair = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).map_err(failure)?;
        let mut params = CertificateParams::new(["localhost".into()]).map_err(failure)?;
        params.not_before = (begins - MARGIN).into();
        params.not_after = (begins + TURN + MARGIN).into();
        let chain = vec![params.self_signed(&pair).map_err(failure)?.der().clone()];
        let key = PrivatePkcs8KeyDer::from(pair.serialize_der()).into();
        let key = CertifiedKey::from_der(chain, key, &provider()).map_err(failure)?;
        Ok(Self { key: Arc::new(key), begins })
    }

    fn is_due(&self, now: SystemTime) -> bool {
        (self.begins..self.begins + TURN).contains(&now)
    }
}

#[derive(Clone, Debug)]
struct Pair {
    current: Certificate,
    next: Certificate,
}

impl Pair {
    fn starting_with(current: Certificate) -> Result<Self, DisconnectReason> {
        Ok(Self { next: Certificate::make(current.begins + TURN)?, current })
    }
}

#[derive(Debug)]
pub(super) struct SelfMade(Mutex<Pair>);

impl SelfMade {
    pub(super) fn new() -> Result<Self, DisconnectReason> {
        Ok(Self(Mutex::new(Pair::starting_with(Certificate::make(SystemTime::now())?)?)))
    }

    /// The hashes of the certificate that is in use, and of the next.
    pub(super) fn hashes(&self) -> Vec<CertificateHash> {
        self.hashes_at(SystemTime::now())
    }

    fn hashes_at(&self, now: SystemTime) -> Vec<CertificateHash> {
        let Pair { current, next } = self.pair_at(now);
        vec![hash_of(&current.key.cert[0]), hash_of(&next.key.cert[0])]
    }

    fn pair_at(&self, now: SystemTime) -> Pair {
        let mut pair = lock(&self.0);
        // A clock that is set back a little must not spoil the links that are out.
        if !(pair.current.begins - DAY..pair.next.begins).contains(&now) {
            let current =
                if pair.next.is_due(now) { Ok(pair.next.clone()) } else { Certificate::make(now) };
            match current.and_then(Pair::starting_with) {
                Ok(renewed) => *pair = renewed,
                Err(reason) => {
                    log::error!(target: "netsync", "can't renew the certificate. {reason}")
                }
            }
        }
        pair.clone()
    }
}

impl ResolvesServerCert for SelfMade {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        Some(self.pair_at(SystemTime::now()).current.key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hashes_of_any_day_name_the_certificates_of_the_next_five() {
        let certificates = SelfMade::new().unwrap();
        let start = SystemTime::now();
        let days = Vec::from_iter((0..30).map(|day| certificates.hashes_at(start + day * DAY)));
        for window in days.windows(6) {
            assert!(window.iter().all(|later| window[0].contains(&later[0])));
            assert_ne!(window[0][0], window[5][0]);
        }
    }

    #[test]
    fn a_server_that_was_idle_or_whose_clock_was_wrong_makes_a_certificate_for_today() {
        let certificates = SelfMade::new().unwrap();
        for now in [SystemTime::now() + 100 * DAY, SystemTime::now() - 100 * DAY] {
            assert!(certificates.pair_at(now).current.is_due(now));
        }
    }
}
