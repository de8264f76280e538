//! Who sees what: rooms, distance and the game's own rules.

pub(crate) mod interest;
pub(crate) mod riders;
pub(crate) mod rooms;
pub(crate) mod view;
pub(crate) mod visibility;
