//! The choice between a connection's two lanes.

use super::lanes::Lanes;

/// The lane on which a message came, or is to go.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lane {
    Reliable,
    Unreliable,
}

impl Lane {
    pub(crate) fn send(self, link: &mut Lanes, message: Vec<u8>) {
        match self {
            Self::Reliable => link.send(&message),
            Self::Unreliable => link.send_unreliable(message.into()),
        }
    }
}
