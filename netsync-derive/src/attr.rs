//! Parses `#[sync(...)]` into options.

use syn::{
    Attribute, Error, ExprPath, Ident, Lit, LitStr, Meta, Result, Token, Type,
    meta::ParseNestedMeta, parse::Parse,
};

/// Where an attribute stands, which decides the options it may hold.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    Struct,
    Enum,
    Field,
    Command,
    Rpc,
}

impl Place {
    const ALL: [Self; 5] = [Self::Field, Self::Struct, Self::Command, Self::Rpc, Self::Enum];

    fn options(self) -> Vec<&'static str> {
        /// Of a value that is sent as one.
        const VALUE: &[&str] = &[
            "hook",
            "server_hook",
            "interval",
            "private",
            "with",
            "from_owner",
            "validate",
            "unseen_entities",
            "unreliable",
            "interpolate",
            "timed",
            "predict",
        ];
        match self {
            Self::Struct => vec!["name", "interval", "private", "input"],
            Self::Enum => [&["name"], VALUE].concat(),
            Self::Field => [VALUE, &["precision", "angle", "diff", "nested", "once"]].concat(),
            Self::Command => {
                vec![
                    "name",
                    "on",
                    "any_client",
                    "unreliable",
                    "rate",
                    "reply",
                    "refusal",
                    "non_finite",
                    "unseen_entities",
                ]
            }
            Self::Rpc => vec!["name", "on", "unreliable", "timed"],
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Struct => "a `NetSync` struct",
            Self::Enum => "a `NetSync` enum",
            Self::Field => "a field",
            Self::Command => "a `ServerCommand`",
            Self::Rpc => "a `ClientRpc`",
        }
    }
}

/// Everything that `#[sync(...)]` can say. A flag keeps its token, for errors to point at.
#[derive(Default)]
pub(crate) struct Options {
    pub(crate) name: Option<LitStr>,
    pub(crate) hook: Option<ExprPath>,
    pub(crate) server_hook: Option<ExprPath>,
    pub(crate) interval: Option<f64>,
    pub(crate) with: Option<ExprPath>,
    pub(crate) on: Option<Type>,
    pub(crate) any_client: Option<Ident>,
    pub(crate) unreliable: Option<Ident>,
    pub(crate) from_owner: Option<Ident>,
    pub(crate) validate: Option<ExprPath>,
    pub(crate) interpolate: Option<Ident>,
    pub(crate) precision: Option<f64>,
    pub(crate) angle: Option<Ident>,
    pub(crate) diff: Option<Ident>,
    pub(crate) nested: Option<Ident>,
    pub(crate) private: Option<Ident>,
    pub(crate) non_finite: Option<Ident>,
    pub(crate) unseen_entities: Option<Ident>,
    pub(crate) rate: Option<f64>,
    pub(crate) timed: Option<Ident>,
    pub(crate) predict: Option<Ident>,
    pub(crate) input: Option<Ident>,
    pub(crate) once: Option<Ident>,
    pub(crate) reply: Option<Type>,
    pub(crate) refusal: Option<Type>,
    /// The names of all the options that are given.
    pub(crate) given: Vec<Ident>,
}

pub(crate) fn find(attrs: &[Attribute]) -> impl Iterator<Item = &Attribute> {
    attrs.iter().filter(|attr| attr.path().is_ident("sync"))
}

pub(crate) fn parse(attrs: &[Attribute], place: Place) -> Result<Options> {
    let mut options = Options::default();
    for attr in find(attrs) {
        match &attr.meta {
            Meta::Path(_) => {}
            Meta::List(_) => attr.parse_nested_meta(|meta| options.read(&meta, place))?,
            Meta::NameValue(_) => {
                let message = "write `#[sync]`, or put options in brackets: `#[sync(hook = ...)]`";
                return Err(Error::new_spanned(attr, message));
            }
        }
    }
    Ok(options)
}

impl Options {
    fn read(&mut self, meta: &ParseNestedMeta, place: Place) -> Result<()> {
        let key = meta.path.require_ident()?;
        let name = key.to_string();
        if !place.options().contains(&name.as_str()) {
            return Err(meta.error(not_an_option(&name, place)));
        }
        self.given.push(key.clone());
        match name.as_str() {
            "name" => set(&mut self.name, key, value(meta, key, "\"Door\"")?),
            "hook" => set(&mut self.hook, key, path(meta, key, "my_system")?),
            "server_hook" => set(&mut self.server_hook, key, path(meta, key, "my_system")?),
            "interval" => set(&mut self.interval, key, seconds(meta, key)?),
            "with" => set(&mut self.with, key, path(meta, key, "my_module")?),
            "on" => set(&mut self.on, key, path(meta, key, "MyComponent")?),
            "any_client" => set(&mut self.any_client, key, flag(meta, key)?),
            "unreliable" => set(&mut self.unreliable, key, flag(meta, key)?),
            "from_owner" => set(&mut self.from_owner, key, flag(meta, key)?),
            "validate" => set(&mut self.validate, key, path(meta, key, "my_system")?),
            "interpolate" => set(&mut self.interpolate, key, flag(meta, key)?),
            "precision" => set(&mut self.precision, key, positive(meta, key, ("a step", "0.01"))?),
            "angle" => set(&mut self.angle, key, flag(meta, key)?),
            "diff" => set(&mut self.diff, key, flag(meta, key)?),
            "nested" => set(&mut self.nested, key, flag(meta, key)?),
            "private" => set(&mut self.private, key, flag(meta, key)?),
            "rate" => {
                set(&mut self.rate, key, positive(meta, key, ("a number of calls a second", "5"))?)
            }
            "non_finite" => set(&mut self.non_finite, key, flag(meta, key)?),
            "unseen_entities" => set(&mut self.unseen_entities, key, flag(meta, key)?),
            "timed" => set(&mut self.timed, key, flag(meta, key)?),
            "predict" => set(&mut self.predict, key, flag(meta, key)?),
            "input" => set(&mut self.input, key, flag(meta, key)?),
            "once" => set(&mut self.once, key, flag(meta, key)?),
            "reply" => set(&mut self.reply, key, path(meta, key, "MyReply")?),
            "refusal" => set(&mut self.refusal, key, path(meta, key, "MyReason")?),
            _ => unreachable!("`{name}` is listed in `Place::options` but not read"),
        }
    }
}

fn set<T>(slot: &mut Option<T>, key: &Ident, value: T) -> Result<()> {
    match slot.replace(value) {
        None => Ok(()),
        Some(_) => Err(Error::new(key.span(), format!("`{key}` is given twice; remove one"))),
    }
}

fn flag(meta: &ParseNestedMeta, key: &Ident) -> Result<Ident> {
    if meta.input.is_empty() || meta.input.peek(Token![,]) {
        Ok(key.clone())
    } else {
        Err(Error::new(key.span(), format!("`{key}` takes no value; write just `{key}`")))
    }
}

fn value<T: Parse>(meta: &ParseNestedMeta, key: &Ident, example: &str) -> Result<T> {
    let message = format!("`{key}` needs a value like this: `{key} = {example}`");
    let input = meta.value().map_err(|_| Error::new(key.span(), &message))?;
    input.parse().map_err(|error| Error::new(error.span(), message))
}

/// A path, bare or in quotes as serde writes it.
fn path<T: Parse>(meta: &ParseNestedMeta, key: &Ident, example: &str) -> Result<T> {
    if meta.input.peek2(LitStr) {
        value::<LitStr>(meta, key, example)?.parse()
    } else {
        value(meta, key, example)
    }
}

fn seconds(meta: &ParseNestedMeta, key: &Ident) -> Result<f64> {
    const DAY: f64 = 86_400.0;
    let literal: Lit = value(meta, key, "0.5")?;
    number(&literal).filter(|seconds| (0.0..=DAY).contains(seconds)).ok_or_else(|| {
        let message = format!("`{key}` is a number of seconds from 0 to {DAY}: `{key} = 0.5`");
        Error::new(literal.span(), message)
    })
}

fn positive(meta: &ParseNestedMeta, key: &Ident, (what, example): (&str, &str)) -> Result<f64> {
    let literal: Lit = value(meta, key, example)?;
    number(&literal).filter(|step| (1e-12..=1e12).contains(step)).ok_or_else(|| {
        Error::new(literal.span(), format!("`{key}` is {what} above zero: `{key} = {example}`"))
    })
}

fn number(literal: &Lit) -> Option<f64> {
    // A suffix is likely a unit, as in `100ms`, which must not be read as seconds.
    match literal {
        _ if !matches!(literal.suffix(), "" | "f32" | "f64") => None,
        Lit::Float(float) => float.base10_parse().ok(),
        Lit::Int(int) => int.base10_parse().ok(),
        _ => None,
    }
}

fn not_an_option(name: &str, place: Place) -> String {
    if let Some(home) = Place::ALL.iter().find(|home| home.options().contains(&name)) {
        return format!("`{name}` goes on {}, not on {}", home.noun(), place.noun());
    }
    let options = place.options();
    let nearest = options.iter().map(|option| (strsim::osa_distance(name, option), option)).min();
    match nearest {
        Some((..=2, option)) => format!("unknown option `{name}`; did you mean `{option}`?"),
        _ => format!("unknown option `{name}`; {} takes `{}`", place.noun(), options.join("`, `")),
    }
}
