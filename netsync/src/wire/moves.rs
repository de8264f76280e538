//! The messages with which a player moves from one server, the *source*, to another, the *target*.
//!
//! The servers don't talk to each other. The client is connected to both, and carries four sealed
//! [`Note`]s between them, which are a commit in two phases:
//!
//! 1. The source's *pass* holds the payload, and a secret that the client is told too. With that, the target
//!    proves its key to the client, which only then shows the secret and says hello. The target decides on
//!    admission.
//! 2. The target's *offer* holds a random number that only this connection of this run knows.
//! 3. The source's *ticket* names that number. It issues only one, and from then on can't take the player back.
//! 4. The target's *receipt* says whether it has admitted the player. It then forgets the number.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    typed_value::TypedValue,
    value::{Codec, ValueError},
};
use crate::base::{
    ids::AccountId,
    moves::{MoveId, StayReason},
};

/// Encrypts and authenticates with the key that the servers of a fleet share.
pub(crate) trait Seal: Send + Sync {
    fn seal(&self, plain: &[u8]) -> Vec<u8>;

    /// Returns `None` unless this key has sealed exactly these bytes.
    fn open(&self, sealed: &[u8]) -> Option<Vec<u8>>;
}

/// A [`Note`] that only the fleet's servers can read or make.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Sealed(Vec<u8>);

/// The public key that a server proves over UDP.
pub(crate) type PublicKey = [u8; 32];

/// What the source tells the client in the open, and the target in the pass.
pub(crate) type MoveSecret = [u8; 32];

/// Names one offer of a target's.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Offer {
    pub(crate) id: MoveId,
    pub(crate) nonce: [u8; 16],
}

/// A move as the target's game sees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Arrival {
    pub(crate) id: MoveId,
    pub(crate) payload: TypedValue,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Pass {
    /// The name of the server that it is for.
    pub(crate) target: String,
    /// When it expires, as Unix time.
    pub(crate) expiry: Duration,
    pub(crate) secret: MoveSecret,
    pub(crate) account: Option<AccountId>,
    pub(crate) arrival: Arrival,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Note {
    Pass(Pass),
    Offer(Offer),
    Ticket(Offer),
    Receipt(Offer, Result<(), StayReason>),
}

impl Note {
    /// Fails only for a pass that is too large.
    pub(crate) fn seal(&self, key: &dyn Seal) -> Result<Sealed, ValueError> {
        let mut plain = Vec::new();
        Codec::plain().encode(self, &mut plain, &mut Some)?;
        Ok(Sealed(key.seal(&plain)))
    }
}

impl Sealed {
    pub(crate) fn open(&self, key: &dyn Seal) -> Option<Note> {
        Codec::plain().decode_all(&key.open(&self.0)?, &mut Some).ok()
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}

/// What a client tells the source.
#[derive(Serialize, Deserialize)]
pub(crate) enum ToSource {
    Offer(Sealed),
    Receipt(Sealed),
    /// The connection to the target has ended without a receipt.
    Failed(StayReason),
}

/// What the source tells a client.
#[derive(Serialize, Deserialize)]
pub(crate) enum FromSource {
    Begin {
        address: String,
        url: Option<String>,
        pass: Sealed,
        secret: MoveSecret,
    },
    Ticket(Sealed),
    /// The player stays.
    Cancel,
}

/// What the target tells a client, before its welcome.
#[derive(Serialize, Deserialize)]
pub(crate) enum FromTarget {
    /// A hash of the move's secret and the target's key, if it has one.
    KeyProof(Option<[u8; 32]>),
    Offer(Sealed),
    Receipt {
        receipt: Sealed,
        is_admitted: bool,
    },
}
