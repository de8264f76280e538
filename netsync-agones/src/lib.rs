#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

#[cfg(not(any(feature = "bevy_0_19", feature = "bevy_0_20")))]
compile_error!("netsync-agones needs its feature `bevy_0_19` or `bevy_0_20`");

#[cfg(all(feature = "bevy_0_19", not(feature = "bevy_0_20")))]
extern crate bevy_app_0_19 as bevy_app;
#[cfg(feature = "bevy_0_20")]
extern crate bevy_app_0_20 as bevy_app;
#[cfg(all(feature = "bevy_0_19", not(feature = "bevy_0_20")))]
extern crate bevy_ecs_0_19 as bevy_ecs;
#[cfg(feature = "bevy_0_20")]
extern crate bevy_ecs_0_20 as bevy_ecs;
#[cfg(all(feature = "bevy_0_19", not(feature = "bevy_0_20")))]
extern crate bevy_time_0_19 as bevy_time;
#[cfg(feature = "bevy_0_20")]
extern crate bevy_time_0_20 as bevy_time;

mod api;
mod news;
mod plugin;
mod worker;

pub use news::{Allocated, PublicAddress};
pub use plugin::{AgonesPlugin, InvalidSidecarPort};

const LOG_TARGET: &str = "netsync::agones";
