//! What a server tells those who have not joined it, and how they find and ask it.

// Only UDP carries queries, so other builds have the types and little use for their insides.
#![cfg_attr(not(all(feature = "udp", not(target_family = "wasm"))), allow(dead_code))]

#[cfg(all(feature = "udp", not(target_family = "wasm")))]
mod asking;
pub(crate) mod info;
#[cfg(all(feature = "lan", not(target_family = "wasm")))]
mod lan;
pub(crate) mod listing;

use bevy_app::prelude::*;
#[cfg(not(all(feature = "udp", not(target_family = "wasm"))))]
use bevy_ecs::prelude::*;

pub(crate) fn plugin(app: &mut App) {
    app.add_systems(Last, listing::post_status);
    cfg_select! {
        all(feature = "udp", not(target_family = "wasm")) => {
            app.add_systems(PreUpdate, asking::ask);
        }
        _ => {
            app.add_systems(PreUpdate, refuse_queries);
        }
    }
    #[cfg(all(feature = "lan", not(target_family = "wasm")))]
    app.add_systems(PreUpdate, lan::search).add_systems(Last, lan::advertise);
}

#[cfg(not(all(feature = "udp", not(target_family = "wasm"))))]
fn refuse_queries(queries: Query<Entity, Changed<info::ServerQuery>>, mut commands: Commands) {
    for entity in &queries {
        let reason = crate::transport::failure("a server can be asked only over UDP");
        commands.entity(entity).try_insert(info::NoAnswer { reason });
    }
}
