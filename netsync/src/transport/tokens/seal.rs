//! Seals what one server of a fleet tells another, so that a client can carry it.

use chacha20poly1305::aead::Aead;

use super::keys::PrivateKey;
use crate::{
    base::random::random,
    wire::moves::{MoveSecret, PublicKey, Seal},
};

impl Seal for PrivateKey {
    fn seal(&self, plain: &[u8]) -> Vec<u8> {
        let nonce: [u8; 12] = random();
        let sealed =
            self.fleet_key().encrypt(&nonce.into(), plain).expect("it is not gigabytes long");
        [&nonce[..], &sealed].concat()
    }

    fn open(&self, sealed: &[u8]) -> Option<Vec<u8>> {
        let (&nonce, sealed) = sealed.split_first_chunk()?;
        self.fleet_key().decrypt(&nonce.into(), sealed).ok()
    }
}

/// Only someone who knows the secret can work this out.
pub(crate) fn prove_key(secret: MoveSecret, key: PublicKey) -> [u8; 32] {
    PrivateKey::from_bytes(secret).derive(&key)
}
