//! Rejects what parses but can't work.

use syn::{DeriveInput, Error, Result};

use crate::{
    attr::{self, Options},
    model::{self, State},
};

/// The width of the library's dirty mask.
const MAX_FIELDS: usize = 128;

pub(crate) fn owns_its_data(input: &DeriveInput) -> Result<()> {
    match input.generics.lifetimes().next() {
        Some(lifetime) => Err(Error::new_spanned(
            lifetime,
            "a type that crosses the network can't borrow; remove the lifetime and own the data",
        )),
        None => Ok(()),
    }
}

pub(crate) fn sent_whole(input: &DeriveInput, what: &str) -> Result<()> {
    let fields = model::inner_fields(input);
    let on_fields = fields.iter().map(|(_, field)| &field.attrs);
    let mut inner = model::variants(input).map(|variant| &variant.attrs).chain(on_fields);
    match inner.find_map(|attrs| attr::find(attrs).next()) {
        Some(attr) => Err(Error::new_spanned(
            attr,
            format!("{what} is sent whole; remove this, or move its options onto the type"),
        )),
        None => Ok(()),
    }
}

pub(crate) fn state(state: &State) -> Result<()> {
    if let Some((field, _)) = state.synced().nth(MAX_FIELDS) {
        return Err(Error::new_spanned(
            &field.ty,
            format!("a type holds at most {MAX_FIELDS} synced fields; move the rest to another"),
        ));
    }
    Ok(())
}

pub(crate) fn call(options: &Options) -> Result<()> {
    if let (Some(flag), None) = (&options.any_client, &options.on) {
        return Err(Error::new(
            flag.span(),
            "`any_client` is for a command about an entity; add `on = MyComponent`, or remove it",
        ));
    }
    Ok(())
}
