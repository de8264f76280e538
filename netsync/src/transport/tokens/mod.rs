//! The keys and connect tokens by which a server and its clients know each other, on any transport.

mod keys;
mod seal;
mod security;
mod token;
mod trust;

#[allow(unused_imports, reason = "only UDP needs it")]
pub(super) use self::security::Security;
pub use self::{
    keys::{InvalidServerKey, PrivateKey, ServerKey},
    token::{ConnectToken, TokenError},
};
pub(crate) use self::{seal::prove_key, security::ServerKeys, trust::Trust};
