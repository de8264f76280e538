//! A connection over a transport: its two lanes, its pace, and how it opens and ends.

pub(crate) mod congestion;
pub(crate) mod endpoint;
pub(crate) mod lanes;
pub(crate) mod pacer;
pub(crate) mod packet;
pub(crate) mod reading;
