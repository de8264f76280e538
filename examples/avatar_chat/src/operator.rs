//! What a server offers its operator, which a browser has no use for.

use std::net::SocketAddr;

use bevy::prelude::*;
use example_support::{say, terminal::HandlesTermination};
use metrics_exporter_prometheus::PrometheusBuilder;
use netsync::prelude::*;
use netsync_agones::{AgonesPlugin, Allocated, PublicAddress};

use crate::text;

pub(crate) fn serve_metrics(address: SocketAddr) -> Result<(), String> {
    let installed = PrometheusBuilder::new().with_http_listener(address).install();
    installed.map_err(|error| format!("can't serve metrics at {address}: {error}"))
}

/// Does nothing outside a cluster.
pub(crate) fn join_agones(app: &mut App) -> Result<(), String> {
    let Some(agones) = AgonesPlugin::from_env().map_err(|error| error.to_string())? else {
        return Ok(());
    };
    let report_address = |address: Res<PublicAddress>| {
        say!("Agones sends players to {}", text::clean(&address.to_string()));
    };
    let report_draining = || say!("Taking no new players, and stopping once these have left.");
    app.add_plugins(agones)
        .insert_resource(HandlesTermination)
        .add_observer(|_: On<Allocated>| say!("Agones has allocated this server."))
        .add_systems(Update, report_address.run_if(resource_exists_and_changed::<PublicAddress>))
        .add_systems(Update, report_draining.run_if(resource_added::<Draining>));
    Ok(())
}
