//! What a game sees of a client that asks to join, or to come back.

use std::{
    ops::Deref,
    sync::{Arc, Mutex},
};

use bevy_ecs::{prelude::*, system::SystemId};
use serde::{Serialize, de::DeserializeOwned};

use super::hook;
use crate::{
    base::{ids::AccountId, limits::Bounds, lock::lock, name::short_name},
    wire::sign_in::SignIn,
};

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
