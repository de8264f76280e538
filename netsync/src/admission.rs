//! What a game sees of a client that asks to join, or to come back.

use std::{
    fmt,
    ops::Deref,
    sync::{Arc, Mutex},
};

use bevy_ecs::{prelude::*, system::SystemId};
use bevy_reflect::Reflect;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    lock::lock,
    schema::{hook, short_name},
    wire::value::{Bounds, Codec, ValueError},
};

/// A player's account with your login service, as a connect token has proved it.
#[derive(
    Component,
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Reflect,
)]
#[reflect(Component, Debug)]
#[component(immutable)]
#[type_path = "netsync::admission"]
pub struct AccountId(pub u64);

/// With this, a client that has dropped takes its place again. It is a resource on a client of a
/// server with a [grace period](crate::NetSyncPlugin::with_grace_period), and outlasts a connection
/// that was lost. Whoever has it can be that player.
#[derive(Resource, Clone, Copy, Eq, Serialize, Deserialize, Reflect)]
#[reflect(opaque, Resource, Debug)]
#[type_path = "netsync::admission"]
pub struct ResumeSecret([u8; 16]);

impl ResumeSecret {
    /// `None` if the system has no random numbers.
    pub(crate) fn generate() -> Option<Self> {
        let mut bytes = [0; 16];
        getrandom::getrandom(&mut bytes).ok().map(|()| Self(bytes))
    }
}

impl PartialEq for ResumeSecret {
    /// Takes as long wherever they differ.
    fn eq(&self, other: &Self) -> bool {
        u128::from_le_bytes(self.0) ^ u128::from_le_bytes(other.0) == 0
    }
}

impl fmt::Debug for ResumeSecret {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("ResumeSecret(..)")
    }
}

/// What a client sent to be let in, with the name of its type.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SignIn {
    name: String,
    bytes: Vec<u8>,
}

impl SignIn {
    pub(crate) fn new<T: Serialize + DeserializeOwned>(data: &T) -> Result<Self, String> {
        let (name, mut bytes) = (short_name::<T>(), Vec::new());
        let encoded = Codec::plain().encode(data, &mut bytes, &mut |_| None);
        encoded.map_err(|error| format!("the sign-in `{name}` can't be sent: {error}"))?;
        Ok(Self { name, bytes })
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn read<T: Serialize + DeserializeOwned>(
        &self,
        bounds: Bounds,
    ) -> Result<T, ValueError> {
        match self.name == short_name::<T>() {
            true => Codec::plain().within(bounds).decode_all(&self.bytes, &mut |_| None),
            false => Err(ValueError::Other(format!("it is a `{}`", self.name))),
        }
    }
}

/// It may hold a password.
impl fmt::Debug for SignIn {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}(..)", self.name)
    }
}

/// Empty until the game has decided; then the reason for a refusal, if it is one.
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
/// To decide later, keep it: in a resource, or on another thread. Dropping it refuses the client.
pub struct Applicant<T> {
    data: T,
    account: Option<AccountId>,
    decision: Decision,
}

impl<T> Applicant<T> {
    /// Lets the client in. [`ClientJoined`](crate::ClientJoined) follows, unless it has gone or the
    /// server is full by then.
    pub fn accept(self) {
        *lock(&self.decision) = Some(Ok(()));
    }

    /// Ends the connection as [`Refused`](crate::DisconnectReason::Refused), with this message.
    pub fn refuse(self, message: impl Into<String>) {
        *lock(&self.decision) = Some(Err(message.into()));
    }

    /// On a secure server: the account that its token was issued for.
    pub fn account(&self) -> Option<AccountId> {
        self.account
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

type Judge = dyn Fn(&mut World, Option<&SignIn>, Bounds, Option<AccountId>, Decision) + Send + Sync;

/// Runs the game's admission system.
#[derive(Resource, Clone)]
pub(crate) struct Admission(pub(crate) Arc<Judge>);

impl Admission {
    pub(crate) fn new<T: Serialize + DeserializeOwned + 'static>(
        system: SystemId<Applicant<T>>,
    ) -> Self {
        Self(Arc::new(move |world, sign_in, bounds, account, decision| {
            // With no sign-in it is as with `()`, for a game that goes by the account alone.
            let nothing = SignIn::new(&()).ok();
            match sign_in.or(nothing.as_ref()).map(|sign_in| sign_in.read::<T>(bounds)) {
                Some(Ok(data)) => {
                    hook::run(
                        world,
                        system,
                        Applicant { data, account, decision },
                        "the admission system",
                    );
                }
                unreadable => {
                    let cause = unreadable.and_then(Result::err).filter(|_| sign_in.is_some());
                    let cause = cause.map_or("there is none".into(), |error| error.to_string());
                    *lock(&decision) = Some(Err(format!(
                        "The server needs a sign-in of type `{}`, and {cause}.",
                        short_name::<T>()
                    )));
                }
            }
        }))
    }
}
