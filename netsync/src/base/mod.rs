//! What every other layer needs: ids, limits, settings, clocks and small tools.

pub(crate) mod bandwidth;
pub(crate) mod call_meter;
pub(crate) mod clock;
pub(crate) mod compat;
pub(crate) mod dirty;
pub(crate) mod grid;
pub(crate) mod ids;
pub(crate) mod index;
pub(crate) mod interpolate;
pub(crate) mod limits;
pub(crate) mod lock;
pub(crate) mod malformed;
pub(crate) mod markers;
pub(crate) mod name;
pub(crate) mod pace;
pub(crate) mod reason;
pub(crate) mod replay_window;
pub(crate) mod report;
pub(crate) mod running;
pub(crate) mod session;
pub(crate) mod settings;
pub(crate) mod side;
pub(crate) mod strike;
pub(crate) mod time;
pub(crate) mod token_bucket;
pub(crate) mod traffic;
