//! A connection over a transport: its two lanes, its pace, and how it opens and ends.
//!
//! A *message* is what the layers above send. Messages travel in *packets*, and several packets
//! share a numbered *datagram*, which is what a transport carries. A *flush* sends all the
//! datagrams that are due.

mod capacity;
mod congestion;
mod departures;
pub(crate) mod endpoint;
mod halves;
pub(crate) mod lane;
pub(crate) mod lanes;
mod pacer;
mod packet;
mod peer_link;
pub(crate) mod reading;
mod reliable;
pub(crate) mod repeats;
pub(crate) mod report;
mod round_trip;
mod sender;
