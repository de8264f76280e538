//! A server among others: its listing, its door, its router, its metrics and Agones.

use std::{env, net::SocketAddr};

use bevy::prelude::*;
use clap::Args;
use example_support::say;
use netsync::{PrivateKey, prelude::*};

use crate::{
    launch::Launch,
    protocol::{Details, GAME, RoomList},
    rules::{LOBBY, door::Neighbour},
    text::{self, MAX_NAME},
};

/// The key is no argument, since other users of a machine can read those.
const KEY_VARIABLE: &str = "FLEET_KEY";

#[derive(Args)]
pub(crate) struct FleetFlags {
    /// This server's name, in lists and for the doors that lead to it.
    #[arg(long, value_name = "NAME", default_value = LOBBY, value_parser = name)]
    server_name: String,
    /// Adds a door to the server with that name and address. Both need the same FLEET_KEY.
    #[arg(long, value_name = "NAME=HOST:PORT[,URL]", value_parser = neighbour)]
    door: Option<Neighbour>,
    /// Asks the router to let in players from the internet; needs --bind 0.0.0.0.
    #[arg(long)]
    open_port: bool,
    /// Serves metrics for Prometheus at this IP:PORT.
    #[arg(long, value_name = "ADDR")]
    metrics: Option<SocketAddr>,
    #[arg(skip)]
    key: Option<PrivateKey>,
}

fn name(wish: &str) -> Result<String, String> {
    let name = text::checked(wish, MAX_NAME).ok().filter(|name| !name.is_empty());
    name.ok_or(format!("a name holds 1 to {MAX_NAME} characters"))
}

fn neighbour(text: &str) -> Result<Neighbour, String> {
    let parts = text.split_once('=').filter(|(_, address)| address.contains(':'));
    let (wish, address) =
        parts.ok_or("expected a name and an address, such as garden=127.0.0.1:5001")?;
    let name = name(wish)?;
    let destination = match address.split_once(',') {
        Some((address, url)) => Destination::new(&name, address).with_url(url),
        None => Destination::new(&name, address),
    };
    Ok(Neighbour { name, destination })
}

impl FleetFlags {
    pub(crate) fn read_key(&mut self) -> Result<(), String> {
        let problem = format!(
            "{KEY_VARIABLE} has to be 64 hexadecimal digits, as from `openssl rand -hex 32`"
        );
        match env::var(KEY_VARIABLE) {
            Ok(digits) => {
                let mut bytes = [0; 32];
                hex::decode_to_slice(digits.trim(), &mut bytes).map_err(|_| problem)?;
                self.key = Some(PrivateKey::from_bytes(bytes));
            }
            Err(_) if self.door.is_some() => return Err(format!("--door needs a key: {problem}")),
            Err(_) => {}
        }
        Ok(())
    }

    pub(crate) fn apply(&self, mut config: ServerConfig) -> ServerConfig {
        if let Some(key) = &self.key {
            config = config.with_fleet(key.clone(), &self.server_name);
        }
        if self.open_port { config.with_port_mapping() } else { config }
    }

    pub(crate) fn add_to(&self, app: &mut App) -> Result<(), String> {
        if let Some(neighbour) = &self.door {
            app.insert_resource(neighbour.clone());
        }
        app.add_systems(Update, list.run_if(resource_changed::<RoomList>))
            .add_systems(Update, report_port.run_if(resource_exists_and_changed::<PortMapping>));
        #[cfg(not(target_family = "wasm"))]
        {
            if let Some(address) = self.metrics {
                crate::operator::serve_metrics(address)?;
            }
            crate::operator::join_agones(app)?;
        }
        Ok(())
    }
}

fn list(launch: Res<Launch>, rooms: Res<RoomList>, mut commands: Commands) {
    let busiest_room = rooms.0.iter().max_by_key(|&(_, heads)| heads).map(|(name, _)| name.clone());
    let listing = launch.flags.listing(GAME, &launch.fleet.server_name);
    commands.insert_resource(listing.with_details(&Details { busiest_room }));
}

/// netsync logs a failure by itself.
fn report_port(mapping: Res<PortMapping>) {
    if let PortMapping::Open(address) = *mapping {
        say!("Players on the internet join {address}");
    }
}
