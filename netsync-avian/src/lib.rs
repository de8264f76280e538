#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
// What is in `engine` is compiled once for each number of dimensions.
#![allow(clippy::duplicate_mod)]

#[cfg(not(any(feature = "2d", feature = "3d")))]
compile_error!("netsync-avian needs its feature `2d` or `3d`");

mod body;
#[cfg(feature = "2d")]
mod plane;
#[cfg(feature = "3d")]
mod space;

pub use body::{NetPhysicsSystems, SyncBody, TakenOnTouch};
#[cfg(feature = "2d")]
pub use plane::engine::{
    plugin::NetPhysicsPlugin as NetPhysicsPlugin2d, rewind::RewindQuery as RewindQuery2d,
};
#[cfg(feature = "3d")]
pub use space::engine::{
    plugin::NetPhysicsPlugin as NetPhysicsPlugin3d, rewind::RewindQuery as RewindQuery3d,
};
