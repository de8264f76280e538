//! The derive macros of netsync. Use them through the `netsync` crate, which documents them.

mod attr;
mod expand;
mod model;
mod validate;

use proc_macro::TokenStream;
use syn::{DeriveInput, parse_macro_input};

use model::Direction;

/// Implements `NetSync`, so that the fields marked `#[sync]` reach every player.
#[proc_macro_derive(NetSync, attributes(sync))]
pub fn derive_net_sync(input: TokenStream) -> TokenStream {
    expand::state::derive(&parse_macro_input!(input as DeriveInput)).into()
}

/// Implements `ServerCommand`, so that clients can send this type to the server.
#[proc_macro_derive(ServerCommand, attributes(sync))]
pub fn derive_server_command(input: TokenStream) -> TokenStream {
    expand::call::derive(&parse_macro_input!(input as DeriveInput), Direction::Command).into()
}

/// Implements `ClientRpc`, so that the server can send this type to clients.
#[proc_macro_derive(ClientRpc, attributes(sync))]
pub fn derive_client_rpc(input: TokenStream) -> TokenStream {
    expand::call::derive(&parse_macro_input!(input as DeriveInput), Direction::Rpc).into()
}
