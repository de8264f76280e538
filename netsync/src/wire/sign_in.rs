//! The sign-in: data such as a name and a password, which a client sends to be admitted.

use std::fmt;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::value::{Codec, ValueError};
use crate::base::{limits::Bounds, name::short_name};

/// An encoded sign-in, with the name of its type.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SignIn {
    name: String,
    bytes: Vec<u8>,
}

impl SignIn {
    /// Fails if `data` holds an entity, as a client that has not joined knows none of the server's,
    /// or if it holds NaN or infinity. The error is a sentence for the game's programmer.
    pub(crate) fn new<T: Serialize + DeserializeOwned>(data: &T) -> Result<Self, String> {
        let name = short_name::<T>();
        let mut bytes = Vec::new();
        let encoded = codec().encode(data, &mut bytes, &mut |_| None);
        encoded.map_err(|error| format!("the sign-in `{name}` can't be sent: {error}"))?;
        Ok(Self { name, bytes })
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
        let data = codec().within(bounds).decode_all(&self.bytes, &mut |_| None)?;
        // A forged sign-in may hold what an honest client refuses to encode.
        codec().encode(&data, &mut Vec::new(), &mut |_| None)?;
        Ok(data)
    }
}

fn codec<T: Serialize + DeserializeOwned>() -> Codec<T> {
    let mut codec = Codec::plain();
    codec.finite_only = true;
    codec
}

/// Leaves out the value, which may hold a password.
impl fmt::Debug for SignIn {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}(..)", self.name)
    }
}
