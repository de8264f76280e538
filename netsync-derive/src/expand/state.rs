//! `#[derive(NetSync)]`.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{DeriveInput, Generics, Type, WherePredicate, parse_quote, spanned::Spanned};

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
            let body = quote!(::core::unreachable!());
            let stub = implement(input, &generics(input), &body, &body);
            let error = error.into_compile_error();
            quote!(#error #stub)
        }
    }
}

fn implement(
    input: &DeriveInput,
    generics: &Generics,
    describe: &TokenStream,
    construct: &TokenStream,
) -> TokenStream {
    let ident = &input.ident;
    let (params, args, bounds) = generics.split_for_impl();
    quote! {
        #[automatically_derived]
        impl #params ::netsync::NetSync for #ident #args #bounds {
            fn describe() -> ::netsync::__private::Description<Self> { #describe }

            fn construct(__values: &mut ::netsync::__private::Values) -> Self { #construct }
        }
    }
}

fn expand(input: &DeriveInput, state: &State) -> TokenStream {
    let private = private(Span::call_site());
    let ident = &input.ident;
    let generics = bounded_generics(input, state);
    let name = wire_name(state.name.as_ref());
    let construct = construct(state);
    let fields = state.synced().enumerate().map(|(index, (field, options))| match options.nested {
        Some(_) => nest(field, options),
        None => describe_field(input, index, field, options),
    });
    let privacy = state.private.then(|| quote!(__description.private();));
    let at_name = super::private(ident.span());
    let initial = quote_spanned!(ident.span()=> <Self as #at_name::Input>::initial);
    let as_input = state.is_input.then(|| quote!(__description.input(#initial);));
    let is_relationship = input.attrs.iter().any(|attr| attr.path().is_ident("relationship"));
    let relationship = is_relationship.then(|| quote!(__description.relationship();));
    let describe = quote! {
        #[allow(unused_mut)]
        let mut __description = #private::Description::<Self>::new(#name);
        #privacy #as_input #relationship #(#fields)*
        __description
    };
    let net_sync = implement(input, &generics, &describe, &construct);
    let codecs = state
        .synced()
        .enumerate()
        .map(|(index, (field, options))| custom_codec(input, &generics, index, field, options));
    // inventory's macro may name systems that the game's compiler doesn't know yet.
    let announce = input.generics.params.is_empty().then(|| {
        quote! {
            #[allow(unexpected_cfgs)]
            const _: () = {
                #private::inventory::submit!(#private::Derived::of::<#ident>());
            };
        }
    });
    quote!(#net_sync #(#codecs)* #announce)
}

fn bounded_generics(input: &DeriveInput, state: &State) -> Generics {
    let private = private(Span::call_site());
    let mut generics = generics(input);
    if state.is_input && !input.generics.params.is_empty() {
        generics.make_where_clause().predicates.push(parse_quote!(Self: #private::Input));
    }
    for field in state.fields.iter().filter(|field| is_generic(&field.ty, input)) {
        let ty = &field.ty;
        generics.make_where_clause().predicates.push(match &field.sync {
            None => parse_quote!(#ty: #private::LocalField),
            Some(Options { nested: Some(_), .. }) => parse_quote!(#ty: #private::NestedField),
            Some(Options { with: Some(_), .. }) => parse_quote!(#ty: #private::Comparable),
            Some(_) => parse_quote!(#ty: #private::SyncedField),
        });
        let Some(options) = &field.sync else { continue };
        let bounds = &mut generics.make_where_clause().predicates;
        if options.diff.is_some() {
            bounds.push(parse_quote!(#ty: ::netsync::Diff));
        }
        if options.private.is_some() {
            bounds.push(parse_quote!(#ty: #private::PrivateField));
        }
        if options.angle.is_some() {
            bounds.push(parse_quote!(#ty: #private::Angle));
            continue;
        }
        bounds.extend(
            options.precision.map(|_| -> WherePredicate { parse_quote!(#ty: #private::Quantize) }),
        );
        if options.interpolate.is_some() {
            bounds.push(parse_quote!(#ty: ::netsync::Interpolate));
        }
    }
    generics
}

fn construct(state: &State) -> TokenStream {
    let mut members = Vec::new();
    for Field { member, ty, sync } in &state.fields {
        let private = private(ty.span());
        let value = match sync {
            Some(Options { nested: Some(_), .. }) => {
                quote_spanned!(ty.span()=> <#ty as #private::NestedField>::construct(__values))
            }
            Some(_) => quote!(__values.take()),
            None => quote_spanned!(ty.span()=> <#ty as #private::LocalField>::initial()),
        };
        match member {
            Some(member) => members.push(quote!(#member: #value)),
            None => return value,
        }
    }
    quote!(Self { #(#members),* })
}

fn nest(Field { member, ty, .. }: &Field, options: &Options) -> TokenStream {
    let (at_type, private) = (private(ty.span()), private(Span::call_site()));
    let name = member.as_ref().map(member_name);
    let inner = quote_spanned!(ty.span()=> <#ty as #at_type::NestedField>::describe());
    let options = common_options(ty, options);
    quote! {
        __description.nest(
            #private::Nested::<Self, #ty>::new(#name, |__c| &__c.#member, |__c| &mut __c.#member, #inner) #options
        );
    }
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

    if let Some(module) = options.with.as_ref().and_then(|with| with.path.segments.last()) {
        let option = format!("with = {}", module.ident);
        tokens.extend(quote!(.option(#option)));
    }
    tokens.extend(motion(ty, options));
    if let Some(validator) = &options.validate {
        tokens.extend(quote_spanned!(validator.span()=> .validate(#validator)));
    }
    if options.diff.is_some() {
        tokens.extend(quote_spanned!(ty.span()=> .diff(<#ty as ::netsync::Diff>::differ())));
    }
    tokens.extend(common_options(ty, options));
    quote!(__description.add(#tokens);)
}

/// Those that a nested field can have too.
fn common_options(ty: &Type, options: &Options) -> TokenStream {
    let private = private(ty.span());
    let flags = [
        &options.unreliable,
        &options.from_owner,
        &options.unseen_entities,
        &options.timed,
        &options.predict,
        &options.once,
    ];
    let flags = flags.into_iter().flatten();
    let seconds = options.interval.iter();
    let mut tokens = quote!(#(.#flags())* #(.interval(#seconds))*);
    if options.private.is_some() {
        tokens
            .extend(quote_spanned!(ty.span()=> .private(<#ty as #private::PrivateField>::initial)));
    }
    if let Some(hook) = &options.hook {
        tokens.extend(quote_spanned!(hook.span()=> .hook(#hook)));
    }
    if let Some(hook) = &options.server_hook {
        tokens.extend(quote_spanned!(hook.span()=> .server_hook(#hook)));
    }
    tokens
}

/// The options that say how a field is quantized, carried and shown.
fn motion(ty: &Type, options: &Options) -> TokenStream {
    let private = private(ty.span());
    let mut tokens = TokenStream::new();
    if let Some(step) = options.precision {
        let option = format!("precision = {step}");
        tokens.extend(quote!(.option(#option)));
    }
    let angle = quote_spanned!(ty.span()=> <#ty as #private::Angle>);
    tokens.extend(match (&options.angle, options.precision) {
        (Some(_), Some(step)) => quote!(.option("angle").quantized(#angle::quantizer(Some(#step)))),
        (Some(_), None) => quote!(.option("angle").quantized(#angle::quantizer(None))),
        (None, Some(step)) => {
            quote_spanned!(ty.span()=> .quantized(#private::quantizer::<#ty>(#step)))
        }
        (None, None) => quote!(),
    });
    tokens.extend(match (&options.interpolate, &options.angle) {
        (Some(_), Some(_)) => quote!(.interpolate(#angle::turn)),
        (Some(_), None) => {
            quote_spanned!(ty.span()=> .interpolate(<#ty as ::netsync::Interpolate>::interpolate))
        }
        (None, _) => quote!(),
    });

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
