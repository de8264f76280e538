//! Writes the impls.
//!
//! Each requirement on a user's type is asked for in one place, with that type's span and through
//! a trait that carries its own message, so that one mistake gives one error.

pub(crate) mod call;
pub(crate) mod state;

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::{DeriveInput, Generics, LitStr, parse_quote};

use crate::model;

/// The library's support module, spanned so that errors point at the user's token.
fn private(span: Span) -> TokenStream {
    quote_spanned!(span=> ::netsync::__private)
}

/// The type's generics, with the bounds that every derived trait needs.
fn generics(input: &DeriveInput) -> Generics {
    let mut generics = input.generics.clone();
    if !generics.params.is_empty() {
        let bound = parse_quote!(Self: ::core::marker::Send + ::core::marker::Sync + 'static);
        generics.make_where_clause().predicates.push(bound);
    }
    generics
}

/// Whether `tokens` name a parameter of the type, and so need a bound in the `where` clause.
fn is_generic(tokens: impl ToTokens, input: &DeriveInput) -> bool {
    tokens.into_token_stream().into_iter().any(|token| match token {
        TokenTree::Group(group) => is_generic(group.stream(), input),
        TokenTree::Ident(ident) => {
            input.generics.type_params().any(|param| param.ident == ident)
                || input.generics.const_params().any(|param| param.ident == ident)
        }
        _ => false,
    })
}

fn wire_name(name: Option<&LitStr>) -> TokenStream {
    let private = private(Span::call_site());
    match name {
        Some(name) => quote!(#private::renamed::<Self>(#name)),
        None => quote!(#private::short_name::<Self>()),
    }
}

/// The variants, fields and field types of a type that is sent whole, for the hello to compare.
fn layout(input: &DeriveInput) -> TokenStream {
    let private = private(Span::call_site());
    let variants = model::variants(input).map(|variant| variant.ident.to_string());
    let fields = model::inner_fields(input);
    let names = fields.iter().map(|(name, _)| name);
    let types = fields.iter().map(|(_, field)| &field.ty);
    quote!(#private::layout(&[#(#variants),*], &[#((#names, #private::short_name::<#types>())),*]))
}
