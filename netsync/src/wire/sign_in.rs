//! The data that a client gives to be let in.

use std::fmt;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::value::{Codec, ValueError};
use crate::base::{limits::Bounds, name::short_name};

/// What a client sent to be let in, with the name of its type.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SignIn {
    name: String,
    bytes: Vec<u8>,
}

impl SignIn {
    pub(crate) fn new<T: Serialize + DeserializeOwned>(data: &T) -> Result<Self, String> {
        let (name, mut bytes) = (short_name::<T>(), Vec::new());
        let encoded = Codec::plain().encode(data, &mut bytes, &mut |_| None);
        encoded.map_err(|error| format!("the sign-in `{name}` can't be sent: {error}"))?;
        Ok(Self { name, bytes })
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn read<T: Serialize + DeserializeOwned>(
        &self,
        bounds: Bounds,
    ) -> Result<T, ValueError> {
        match self.name == short_name::<T>() {
            true => Codec::plain().within(bounds).decode_all(&self.bytes, &mut |_| None),
            false => Err(ValueError::Other(format!("it is a `{}`", self.name))),
        }
    }
}

/// It may hold a password.
impl fmt::Debug for SignIn {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}(..)", self.name)
    }
}
