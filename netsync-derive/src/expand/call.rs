//! `#[derive(ServerCommand)]` and `#[derive(ClientRpc)]`.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{DeriveInput, Generics, parse_quote, spanned::Spanned};

use super::{generics, layout, private, wire_name};
use crate::{
    attr::Options,
    model::{self, Direction},
};

pub(crate) fn derive(input: &DeriveInput, direction: Direction) -> TokenStream {
    let private = private(Span::call_site());
    let options = model::call(input, direction);
    let (target, body, error) = match &options {
        Ok(options) => {
            let target = if options.on.is_some() { quote!(OnEntity) } else { quote!(NoEntity) };
            (target, describe(input, options), None)
        }
        // A stub keeps the uses of the type from each adding an error.
        Err(error) => {
            (quote!(AnyTarget), quote!(::core::unreachable!()), Some(error.to_compile_error()))
        }
    };
    let call = match direction {
        Direction::Command => quote!(ServerCommand),
        Direction::Rpc => quote!(ClientRpc),
    };
    let ident = &input.ident;
    let mut generics = generics(input);
    if !generics.params.is_empty() {
        let bounds = &mut generics.make_where_clause().predicates;
        bounds.push(parse_quote!(Self: #private::Payload));
        for ty in options.iter().flat_map(|options| options.reply.iter().chain(&options.refusal)) {
            bounds.push(parse_quote!(#ty: #private::Payload + Send + Sync + 'static));
        }
    }
    let (params, args, bounds) = generics.split_for_impl();
    let request = options.ok().and_then(|options| request(input, &generics, &options));
    let finish = request.as_ref().map(|_| {
        quote!(fn finish() -> ::core::option::Option<#private::Finish> { Some(#private::Finish::of::<Self>()) })
    });
    quote! {
        #error
        #request
        #[automatically_derived]
        impl #params ::netsync::#call for #ident #args #bounds {
            type Target = #private::#target;
            fn describe() -> #private::Call<Self> { #body }
            #finish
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
    let flags = [
        &options.any_client,
        &options.unreliable,
        &options.timed,
        &options.non_finite,
        &options.unseen_entities,
    ];
    for flag in flags.into_iter().flatten() {
        tokens.extend(quote!(.#flag()));
    }
    tokens.extend(options.rate.map(|rate| quote!(.rate(#rate))));
    tokens.extend(options.reply.as_ref().map(|_| quote!(.request())));
    tokens
}

fn request(input: &DeriveInput, generics: &Generics, options: &Options) -> Option<TokenStream> {
    let reply = options.reply.as_ref()?;
    let refusal = options.refusal.clone().unwrap_or_else(|| parse_quote!(::std::string::String));
    let codecs = [reply, &refusal].map(|ty| {
        let private = private(ty.span());
        quote_spanned!(ty.span()=> <#ty as #private::Payload>::codec())
    });
    let ident = &input.ident;
    let (params, args, bounds) = generics.split_for_impl();
    Some(quote! {
        #[automatically_derived]
        impl #params ::netsync::Request for #ident #args #bounds {
            type Reply = #reply;
            type Refusal = #refusal;
            fn codecs() -> (::netsync::__private::Codec<#reply>, ::netsync::__private::Codec<#refusal>) {
                (#(#codecs),*)
            }
        }
    })
}
