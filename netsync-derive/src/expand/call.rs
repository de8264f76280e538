//! `#[derive(ServerCommand)]` and `#[derive(ClientRpc)]`.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{DeriveInput, parse_quote, spanned::Spanned};

use super::{generics, layout, private, wire_name};
use crate::{
    attr::Options,
    model::{self, Direction},
};

pub(crate) fn derive(input: &DeriveInput, direction: Direction) -> TokenStream {
    let private = private(Span::call_site());
    let (target, body, error) = match model::call(input, direction) {
        Ok(options) => {
            let target = if options.on.is_some() { quote!(OnEntity) } else { quote!(NoEntity) };
            (target, describe(input, &options), None)
        }
        // A stub keeps the uses of the type from each adding an error.
        Err(error) => {
            (quote!(AnyTarget), quote!(::core::unreachable!()), Some(error.into_compile_error()))
        }
    };
    let call = match direction {
        Direction::Command => quote!(ServerCommand),
        Direction::Rpc => quote!(ClientRpc),
    };
    let ident = &input.ident;
    let mut generics = generics(input);
    if !generics.params.is_empty() {
        generics.make_where_clause().predicates.push(parse_quote!(Self: #private::Payload));
    }
    let (params, args, bounds) = generics.split_for_impl();
    quote! {
        #error
        #[automatically_derived]
        impl #params ::netsync::#call for #ident #args #bounds {
            type Target = #private::#target;
            fn describe() -> #private::Call<Self> { #body }
        }
    }
}

fn describe(input: &DeriveInput, options: &Options) -> TokenStream {
    let span = input.ident.span();
    let at_type = private(span);
    let codec = quote_spanned!(span=> <Self as #at_type::Payload>::codec());
    let (name, layout) = (wire_name(options.name.as_ref()), layout(input));
    let mut tokens = quote!(::netsync::__private::Call::new(#name, #layout, #codec));
    if let Some(on) = &options.on {
        let at_component = private(on.span());
        let subject = quote_spanned!(on.span()=> <#on as #at_component::CallSubject>::subject());
        tokens.extend(quote!(.on(#subject)));
    }
    for flag in [&options.any_client, &options.unreliable].into_iter().flatten() {
        tokens.extend(quote!(.#flag()));
    }
    tokens
}
