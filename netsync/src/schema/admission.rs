//! What a game sees of a client that asks to join, or to come back.

use std::{
    net::IpAddr,
    ops::Deref,
    sync::{Arc, Mutex},
};

use bevy_ecs::{prelude::*, system::SystemId};
use serde::{Serialize, de::DeserializeOwned};

use super::{examine, hook};
use crate::{
    base::{ids::AccountId, limits::Bounds, lock::lock, name::short_name},
    wire::{moves::Arrival, typed_value::TypedValue, value::Codec},
};

/// The game's answer to an applicant. It is `None` until the game has decided, and a refusal holds
/// the message for the client.
pub(crate) type Decision = Arc<Mutex<Option<Result<(), String>>>>;

/// The first parameter of the [admission system](crate::NetSyncAppExt::add_admission): a client
/// that asks to join. It derefs to what the client gave
/// [`with_sign_in`](crate::ClientConfig::with_sign_in).
///
/// ```
/// # use netsync::prelude::*;
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Password(String);
///
/// fn check(applicant: Applicant<Password>) {
///     match applicant.0.as_str() {
///         "swordfish" => applicant.accept(),
///         _ => applicant.refuse("Wrong password."),
///     }
/// }
/// ```
///
/// To decide later, keep it in a resource or send it to another thread. Dropping it refuses the
/// client.
pub struct Applicant<T> {
    data: T,
    origin: Origin,
    decision: Decision,
}

/// What the server knows of an applicant beside its sign-in.
pub(crate) struct Origin {
    pub(crate) account: Option<AccountId>,
    pub(crate) address: Option<IpAddr>,
    pub(crate) arrival: Option<Arrival>,
}

impl<T> Applicant<T> {
    /// Lets the client in. [`ClientJoined`](crate::ClientJoined) follows, unless the client has
    /// left or the server is full by then.
    pub fn accept(self) {
        *lock(&self.decision) = Some(Ok(()));
    }

    /// Ends the connection as [`Refused`](crate::DisconnectReason::Refused), with this message.
    pub fn refuse(self, message: impl Into<String>) {
        *lock(&self.decision) = Some(Err(message.into()));
    }

    /// The account that the client's token was issued for, if the server is secure.
    pub fn account(&self) -> Option<AccountId> {
        self.origin.account
    }

    /// The client's address, as in [`ClientAddress`](crate::ClientAddress).
    pub fn address(&self) -> Option<IpAddr> {
        self.origin.address
    }

    /// If another server is [moving](crate::NetSyncCommandsExt::move_to_server) the player here, the payload
    /// of that move, if it is a `P`. It is only for deciding: the move may still fail, so leave it to
    /// [`ClientJoined`](crate::ClientJoined) to put it in play.
    pub fn payload<P: Serialize + DeserializeOwned>(&self) -> Option<P> {
        self.origin.arrival.as_ref()?.payload.read(Bounds::WIDEST).ok()
    }
}

impl<T> Drop for Applicant<T> {
    fn drop(&mut self) {
        lock(&self.decision).get_or_insert_with(|| Err("The server made no decision.".into()));
    }
}

impl<T> Deref for Applicant<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.data
    }
}

impl<T: 'static> SystemInput for Applicant<T> {
    type Param<'i> = Self;
    type Inner<'i> = Self;

    fn wrap(this: Self::Inner<'_>) -> Self::Param<'_> {
        this
    }
}

/// Reads a sign-in within the bounds, and hands it to the game, which fills in the decision.
type AdmissionRunner =
    dyn Fn(&mut World, Option<&TypedValue>, Bounds, Origin, Decision) + Send + Sync;

/// Runs the game's admission system.
#[derive(Resource, Clone)]
pub(crate) struct Admission(pub(crate) Arc<AdmissionRunner>);

impl Admission {
    pub(crate) fn new<T: Serialize + DeserializeOwned + 'static>(
        system: SystemId<Applicant<T>>,
    ) -> Self {
        examine(&Codec::<T>::plain(), &short_name::<T>());
        Self(Arc::new(move |world, sign_in, bounds, origin, decision| {
            match read_sign_in::<T>(sign_in, bounds) {
                Ok(data) => {
                    let applicant = Applicant { data, origin, decision };
                    hook::run(world, system, applicant, "the admission system");
                }
                Err(cause) => {
                    *lock(&decision) = Some(Err(format!(
                        "The server needs a sign-in of type `{}`, and {cause}.",
                        short_name::<T>()
                    )));
                }
            }
        }))
    }
}

/// Reads a client's sign-in as a `T`. The error is the cause, worded for the refusal.
fn read_sign_in<T: Serialize + DeserializeOwned + 'static>(
    sign_in: Option<&TypedValue>,
    bounds: Bounds,
) -> Result<T, String> {
    if let Some(sign_in) = sign_in {
        return sign_in.read(bounds).map_err(|error| error.to_string());
    }
    // A missing sign-in counts as `()`, for a game that goes by the account alone.
    if let Ok(unit) = TypedValue::new(&(), "sign-in")
        && let Ok(data) = unit.read(bounds)
    {
        return Ok(data);
    }
    Err("there is none".into())
}
