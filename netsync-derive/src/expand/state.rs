//! `#[derive(NetSync)]`.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{DeriveInput, Generics, parse_quote, spanned::Spanned};

use super::{generics, is_generic, layout, private, wire_name};
use crate::{
    attr::Options,
    model::{Field, State, member_name},
};

pub(crate) fn derive(input: &DeriveInput) -> TokenStream {
    match State::from_input(input) {
        Ok(state) => expand(input, &state),
        Err(error) => {
            // A stub keeps the uses of the type from each adding an error.
            let stub = implement(input, &generics(input), quote!(::core::unreachable!()));
            let error = error.into_compile_error();
            quote!(#error #stub)
        }
    }
}

fn implement(input: &DeriveInput, generics: &Generics, body: TokenStream) -> TokenStream {
    let ident = &input.ident;
    let (params, args, bounds) = generics.split_for_impl();
    quote! {
        #[automatically_derived]
        impl #params ::netsync::NetSync for #ident #args #bounds {
            fn describe() -> ::netsync::__private::Description<Self> { #body }
        }
    }
}

fn expand(input: &DeriveInput, state: &State) -> TokenStream {
    let private = private(Span::call_site());
    let ident = &input.ident;
    let generics = bounded_generics(input, state);
    let name = wire_name(state.name.as_ref());
    let construct = construct(state);
    let fields = state.synced().enumerate().map(|(index, (field, options))| {
        let field = describe_field(input, index, field, options);
        quote!(__description.add(#field);)
    });
    let net_sync = implement(
        input,
        &generics,
        quote! {
            #[allow(unused_mut)]
            let mut __description = #private::Description::<Self>::new(#name, |__row| #construct);
            #(#fields)*
            __description
        },
    );
    let codecs = state
        .synced()
        .enumerate()
        .map(|(index, (field, options))| custom_codec(input, &generics, index, field, options));
    let announce = input
        .generics
        .params
        .is_empty()
        .then(|| quote!(#private::inventory::submit!(#private::Derived::of::<#ident>());));
    quote!(#net_sync #(#codecs)* #announce)
}

fn bounded_generics(input: &DeriveInput, state: &State) -> Generics {
    let private = private(Span::call_site());
    let mut generics = generics(input);
    for field in state.fields.iter().filter(|field| is_generic(&field.ty, input)) {
        let ty = &field.ty;
        generics.make_where_clause().predicates.push(match &field.sync {
            None => parse_quote!(#ty: #private::LocalField),
            Some(Options { with: Some(_), .. }) => parse_quote!(#ty: #private::Comparable),
            Some(_) => parse_quote!(#ty: #private::SyncedField),
        });
    }
    generics
}

fn construct(state: &State) -> TokenStream {
    let mut synced = 0_usize..;
    let mut members = Vec::new();
    for Field { member, ty, sync } in &state.fields {
        let private = private(ty.span());
        let value = match sync.as_ref().and_then(|_| synced.next()) {
            Some(index) => quote!(__row.get(#index)),
            None => quote_spanned!(ty.span()=> <#ty as #private::LocalField>::initial()),
        };
        match member {
            Some(member) => members.push(quote!(#member: #value)),
            None => return value,
        }
    }
    quote!(Self { #(#members),* })
}

fn describe_field(
    input: &DeriveInput,
    index: usize,
    field: &Field,
    options: &Options,
) -> TokenStream {
    let ty = &field.ty;
    let at_type = private(ty.span());
    let private = private(Span::call_site());
    let value = match options.with {
        None => quote_spanned!(ty.span()=> <#ty as #at_type::SyncedField>::value()),
        Some(_) => {
            quote_spanned!(ty.span()=> <#ty as #at_type::Comparable>::value::<Self, #index>())
        }
    };
    let mut tokens = match &field.member {
        Some(member) => {
            let name = member_name(member);
            quote! {
                #private::Field::<Self, #ty>::new(#name, |__c| &__c.#member, |__c| &mut __c.#member, #value)
            }
        }
        None => {
            let layout = layout(input);
            quote!(#private::Field::<Self, Self>::whole(#layout, #value))
        }
    };
    if let Some(seconds) = options.interval {
        tokens.extend(quote!(.interval(#seconds)));
    }
    if let Some(module) = options.with.as_ref().and_then(|with| with.path.segments.last()) {
        let module = module.ident.to_string();
        tokens.extend(quote!(.with(#module)));
    }
    if let Some(hook) = &options.hook {
        tokens.extend(quote_spanned!(hook.span()=> .hook(#hook)));
    }
    if let Some(hook) = &options.server_hook {
        tokens.extend(quote_spanned!(hook.span()=> .server_hook(#hook)));
    }
    tokens
}

fn custom_codec(
    input: &DeriveInput,
    generics: &Generics,
    index: usize,
    field: &Field,
    options: &Options,
) -> Option<TokenStream> {
    let module = options.with.as_ref()?;
    let private = private(Span::call_site());
    let (ident, ty) = (&input.ident, &field.ty);
    let (params, args, bounds) = generics.split_for_impl();
    Some(quote! {
        #[automatically_derived]
        impl #params #private::With<#ty, #index> for #ident #args #bounds {
            fn serialize<__S: #private::serde::Serializer>(
                value: &#ty,
                serializer: __S,
            ) -> ::core::result::Result<__S::Ok, __S::Error> {
                #module::serialize(value, serializer)
            }

            fn deserialize<'__de, __D: #private::serde::Deserializer<'__de>>(
                deserializer: __D,
            ) -> ::core::result::Result<#ty, __D::Error> {
                #module::deserialize(deserializer)
            }
        }
    })
}
