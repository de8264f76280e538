//! Rejects what parses but can't work.

use quote::ToTokens;
use syn::{DeriveInput, Error, Ident, Result};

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
    for (_, options) in state.synced() {
        if state.is_input {
            input_field(options)?;
        } else {
            refuse(
                options.once.as_ref(),
                "`once` is for a field of an input; add `#[sync(input)]` to the type, or remove it",
            )?;
        }
        field(options, state.is_input)?;
    }
    let mut interpolated =
        state.synced().filter_map(|(_, of)| Some((of.interpolate.as_ref()?, of)));
    let Some((_, first)) = interpolated.next() else { return Ok(()) };
    let differs = |(_, other): &(_, &Options)| {
        other.interval != first.interval
            || other.from_owner.is_some() != first.from_owner.is_some()
            || other.predict.is_some() != first.predict.is_some()
    };
    refuse(
        interpolated.find(differs).map(|(flag, _)| flag),
        "a type's `interpolate` fields are sampled together; give them the same `interval`, `predict` and \
         `from_owner`, or move this one to another component",
    )
}

pub(crate) fn input_type(options: &Options) -> Result<()> {
    let is_foreign = |option: &&Ident| *option != "input" && *option != "name";
    refuse(
        options.given.iter().find(is_foreign).filter(|_| options.input.is_some()),
        "an input goes from its owner to the server in every step, so this doesn't apply; remove it",
    )
}

fn input_field(options: &Options) -> Result<()> {
    const ALLOWED: [&str; 5] = ["once", "precision", "angle", "with", "unseen_entities"];
    refuse(
        options.given.iter().find(|option| ALLOWED.iter().all(|allowed| *option != allowed)),
        &format!("a field of an input takes only `{}`; remove this", ALLOWED.join("`, `")),
    )
}

fn field(options: &Options, is_input: bool) -> Result<()> {
    refuse(
        options.predict.as_ref().filter(|_| options.from_owner.is_some()),
        "the server decides on a `predict` field, and the owner on a `from_owner` one; remove one",
    )?;
    refuse(
        options.predict.as_ref().filter(|_| options.diff.is_some()),
        "a `predict` field is saved whole after each step, so it can't go with `diff`; remove one",
    )?;
    let for_one_value = [
        ("with", options.with.is_some()),
        ("precision", options.precision.is_some()),
        ("angle", options.angle.is_some()),
        ("interpolate", options.interpolate.is_some()),
    ];
    let first = |more: &[(&'static str, bool)]| {
        for_one_value.iter().chain(more).find(|(_, set)| *set).map(|&(name, _)| name)
    };
    if let Some(other) =
        first(&[("diff", options.diff.is_some()), ("validate", options.validate.is_some())])
    {
        let message =
            format!("a `nested` struct is sent field by field; put `{other}` on its fields");
        refuse(options.nested.as_ref(), &message)?;
    }
    if let Some(other) = first(&[("unreliable", options.unreliable.is_some())]) {
        let message = format!(
            "`diff` sends each edit once, element by element, so it can't go with `{other}`; remove one"
        );
        refuse(options.diff.as_ref(), &message)?;
    }
    refuse(
        options.timed.as_ref().filter(|_| options.interpolate.is_some()),
        "an `interpolate` field is shown at the interpolated time already; remove `timed`",
    )?;
    refuse(
        options.timed.as_ref().filter(|_| options.unreliable.is_some()),
        "a `timed` field shows each change at its own time, so it can't be `unreliable`; remove one",
    )?;
    refuse(
        options.validate.as_ref().filter(|_| options.from_owner.is_none()),
        "`validate` checks an owner's writes; add `from_owner`, or remove it",
    )?;
    refuse(
        options.unseen_entities.as_ref().filter(|_| options.from_owner.is_none() && !is_input),
        "`unseen_entities` is about an owner's writes; add `from_owner`, or remove it",
    )?;
    refuse(
        options.with.as_ref().filter(|_| options.precision.is_some() || options.angle.is_some()),
        "a field with `precision` or `angle` is not serialized; remove `with`",
    )
}

pub(crate) fn call(options: &Options) -> Result<()> {
    refuse(
        options.any_client.as_ref().filter(|_| options.on.is_none()),
        "`any_client` is for a command about an entity; add `on = MyComponent`, or remove it",
    )?;
    refuse(
        options.refusal.as_ref().filter(|_| options.reply.is_none()),
        "`refusal` is for a request; add `reply = MyReply`, or `reply = ()`",
    )?;
    refuse(
        options.unreliable.as_ref().filter(|_| options.reply.is_some()),
        "a request always gets its answer, so it can't be `unreliable`; remove one",
    )
}

fn refuse(offender: Option<impl ToTokens>, message: &str) -> Result<()> {
    offender.map_or(Ok(()), |tokens| Err(Error::new_spanned(tokens, message)))
}
