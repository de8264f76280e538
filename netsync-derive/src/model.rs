//! What a derive input means, apart from how it was written.

use syn::{Data, DeriveInput, Error, LitStr, Member, Result, Type, parse_quote_spanned};

use crate::{
    attr::{self, Options, Place},
    validate,
};

/// A type that derives `NetSync`.
pub(crate) struct State {
    pub(crate) name: Option<LitStr>,
    pub(crate) private: bool,
    pub(crate) is_input: bool,
    pub(crate) fields: Vec<Field>,
}

pub(crate) struct Field {
    /// `None` stands for the whole value, which is how an enum is sent.
    pub(crate) member: Option<Member>,
    pub(crate) ty: Type,
    /// `None` on a field that stays local.
    pub(crate) sync: Option<Options>,
}

impl State {
    pub(crate) fn from_input(input: &DeriveInput) -> Result<Self> {
        validate::owns_its_data(input)?;
        let state = match &input.data {
            Data::Struct(data) => {
                let options = attr::parse(&input.attrs, Place::Struct)?;
                validate::input_type(&options)?;
                let fields = data.fields.iter().zip(data.fields.members());
                let fields = fields.map(|(field, member)| Field::new(field, member, &options));
                Self {
                    fields: fields.collect::<Result<_>>()?,
                    name: options.name,
                    private: options.private.is_some(),
                    is_input: options.input.is_some(),
                }
            }
            Data::Enum(_) => {
                validate::sent_whole(input, "an enum")?;
                let mut options = attr::parse(&input.attrs, Place::Enum)?;
                let ident = &input.ident;
                let (_, generics, _) = input.generics.split_for_impl();
                let ty = parse_quote_spanned!(ident.span()=> #ident #generics);
                let (name, private) = (options.name.take(), options.private.take().is_some());
                Self {
                    name,
                    private,
                    is_input: false,
                    fields: vec![Field { member: None, ty, sync: Some(options) }],
                }
            }
            Data::Union(data) => {
                let message = "a union can't be synced; use a struct or an enum";
                return Err(Error::new(data.union_token.span, message));
            }
        };
        validate::state(&state)?;
        Ok(state)
    }

    pub(crate) fn synced(&self) -> impl Iterator<Item = (&Field, &Options)> {
        self.fields.iter().filter_map(|field| Some((field, field.sync.as_ref()?)))
    }
}

impl Field {
    fn new(field: &syn::Field, member: Member, defaults: &Options) -> Result<Self> {
        let mut sync = None;
        if attr::find(&field.attrs).next().is_some() {
            let mut options = attr::parse(&field.attrs, Place::Field)?;
            options.interval = options.interval.or(defaults.interval);
            sync = Some(options);
        }
        Ok(Self { member: Some(member), ty: field.ty.clone(), sync })
    }
}

/// Which way a call travels.
#[derive(Clone, Copy)]
pub(crate) enum Direction {
    Command,
    Rpc,
}

/// The options of a type that derives `ServerCommand` or `ClientRpc`.
pub(crate) fn call(input: &DeriveInput, direction: Direction) -> Result<Options> {
    validate::owns_its_data(input)?;
    validate::sent_whole(input, "a call")?;
    let place = match direction {
        Direction::Command => Place::Command,
        Direction::Rpc => Place::Rpc,
    };
    let options = attr::parse(&input.attrs, place)?;
    validate::call(&options)?;
    Ok(options)
}

/// Every field of a struct or of an enum's variants, with a name for each.
pub(crate) fn inner_fields(input: &DeriveInput) -> Vec<(String, &syn::Field)> {
    fn named(prefix: String, fields: &syn::Fields) -> impl Iterator<Item = (String, &syn::Field)> {
        fields.members().map(move |member| format!("{prefix}{}", member_name(&member))).zip(fields)
    }
    match &input.data {
        Data::Struct(data) => named(String::new(), &data.fields).collect(),
        Data::Enum(data) => {
            data.variants.iter().flat_map(|v| named(format!("{}.", v.ident), &v.fields)).collect()
        }
        Data::Union(_) => Vec::new(),
    }
}

pub(crate) fn member_name(member: &Member) -> String {
    match member {
        Member::Named(ident) => ident.to_string(),
        Member::Unnamed(index) => index.index.to_string(),
    }
}

pub(crate) fn variants(input: &DeriveInput) -> impl Iterator<Item = &syn::Variant> {
    let variants = match &input.data {
        Data::Enum(data) => Some(&data.variants),
        _ => None,
    };
    variants.into_iter().flatten()
}
