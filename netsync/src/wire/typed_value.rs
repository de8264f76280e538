//! A value of the game's that travels outside a session, where no hello has compared its type: a
//! sign-in, the payload of a move, or the details of a listing.

use std::fmt;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::value::{Codec, ValueError};
use crate::base::{fingerprint::fingerprint, limits::Bounds, name::short_name};

/// An encoded value, with the name of its type.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TypedValue {
    name: String,
    /// A short hash of each line of the type's shape. The lines themselves might outweigh the limit
    /// on a message, and the reader can name a difference from its own.
    shape: Vec<u16>,
    bytes: Vec<u8>,
}

impl TypedValue {
    /// Fails if `data` holds an entity, which means nothing outside a session, or if it holds NaN
    /// or infinity. The error is a sentence for the game's programmer, which calls the value `role`.
    pub(crate) fn new<T: Serialize + DeserializeOwned>(
        data: &T,
        role: &str,
    ) -> Result<Self, String> {
        let name = short_name::<T>();
        let mut bytes = Vec::new();
        let encoded = codec().encode(data, &mut bytes, &mut |_| None);
        encoded.map_err(|error| format!("the {role} `{name}` can't be sent: {error}"))?;
        let shape = codec::<T>().shape().lines(&name).iter().map(short_hash).collect();
        Ok(Self { name, shape, bytes })
    }

    pub(crate) fn to_bytes(&self) -> Result<Vec<u8>, ValueError> {
        let mut bytes = Vec::new();
        Codec::plain().encode(self, &mut bytes, &mut Some)?;
        Ok(bytes)
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Codec::plain().decode_all(bytes, &mut Some).ok()
    }

    pub(crate) fn type_name(&self) -> &str {
        &self.name
    }

    /// The bytes that the encoded value takes.
    pub(crate) fn len(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn read<T: Serialize + DeserializeOwned>(
        &self,
        bounds: Bounds,
    ) -> Result<T, ValueError> {
        if self.name != short_name::<T>() {
            return Err(ValueError::Other(format!("it is a `{}`", self.name)));
        }
        self.check_shape(&codec::<T>().shape().lines(&self.name))?;
        let data = codec().within(bounds).decode_all(&self.bytes, &mut |_| None)?;
        // A forged value may hold what an honest client refuses to encode.
        codec().without_read_back().encode(&data, &mut Vec::new(), &mut |_| None)?;
        Ok(data)
    }

    /// Fails unless the sender's type has these lines.
    fn check_shape(&self, lines: &[String]) -> Result<(), ValueError> {
        let differs =
            |&(index, line): &(usize, &String)| self.shape.get(index) != Some(&short_hash(line));
        let problem = match lines.iter().enumerate().find(differs) {
            Some((_, line)) => format!("the sender's has no `{line}`"),
            None if self.shape.len() > lines.len() => {
                "the sender's has more members or variants at its end".into()
            }
            None => return Ok(()),
        };
        Err(ValueError::Other(problem))
    }
}

fn short_hash(line: &String) -> u16 {
    (fingerprint([line]) >> 32) as u16
}

fn codec<T: Serialize + DeserializeOwned>() -> Codec<T> {
    let mut codec = Codec::plain();
    codec.finite_only = true;
    codec
}

/// Leaves out the value, which may hold a password.
impl fmt::Debug for TypedValue {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}(..)", self.name)
    }
}
