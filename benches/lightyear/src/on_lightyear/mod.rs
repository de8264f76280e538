//! lightyear's server and clients on the benchmark's network, without encryption.

mod game;

use std::net::{Ipv4Addr, SocketAddr};

use bevy::{prelude::*, state::app::StatesPlugin};
use lightyear::{
    link::LinkReceiveSystems,
    prediction::diagnostics::PredictionMetrics,
    prelude::{
        client::{ClientPlugins, InputDelayConfig, RawClient},
        server::{RawServer, ServerPlugins, Start},
        *,
    },
};

use crate::{Library, SEND_INTERVAL, STEP, link::Network};

pub(crate) const LIBRARY: Library = Library {
    name: "lightyear",
    source: include_str!("game.rs"),
    set_up,
    mispredictions: |world| world.resource::<PredictionMetrics>().rollbacks as usize,
    positions: |world| world.query::<&game::Pose>().iter(world).map(|pose| pose.position).collect(),
};

/// On a link: the number of its wire, and whether this is the server's end.
#[derive(Component)]
struct End(usize, bool);

/// lightyear names peers by addresses, to which nothing is sent.
fn address(number: usize) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, number as u16).into()
}

fn set_up(app: &mut App, network: &Network, client: Option<usize>) {
    app.add_plugins(StatesPlugin).insert_resource(network.clone());
    match client {
        None => app.add_plugins(ServerPlugins { tick_duration: STEP }),
        Some(_) => app.add_plugins(ClientPlugins { tick_duration: STEP }),
    };
    app.add_plugins(game::plugin)
        .add_systems(PreUpdate, receive.in_set(LinkReceiveSystems::BufferToLink))
        .add_systems(PostUpdate, send.in_set(LinkSystems::Send));
    app.finish();
    app.cleanup();

    let world = app.world_mut();
    if let Some(number) = client {
        world.insert_resource(PredictionManager::default());
        world.insert_resource(
            InputTimelineConfig::default().with_input_delay(InputDelayConfig::no_input_delay()),
        );
        let link = (
            Link::default(),
            End(number, false),
            LocalAddr(address(number + 1)),
            PeerAddr(address(0)),
        );
        let entity = world.spawn((Client, RawClient, ReplicationReceiver, link)).id();
        world.trigger(Connect { entity });
        world.entity_mut(entity).insert(Linked);
    } else {
        world.insert_resource(ReplicationMetadata::new(SEND_INTERVAL));
        let server = world.spawn((RawServer, LocalAddr(address(0)))).id();
        world.trigger(Start { entity: server });
        world.entity_mut(server).insert(Linked);
        for number in 0..network.wires().len() {
            let link = (Link::default(), End(number, true), PeerAddr(address(number + 1)));
            world.spawn((LinkOf { server }, ReplicationSender, link)).insert(Linked);
        }
    }
    world.flush();
}

fn receive(network: Res<Network>, mut links: Query<(&mut Link, &End)>) {
    let mut wires = network.wires();
    for (mut link, &End(number, is_server)) in &mut links {
        let lane = if is_server { &mut wires[number].up } else { &mut wires[number].down };
        while let Some(packet) = lane.receive() {
            link.recv.push_raw(bytes::Bytes::from(packet).into());
        }
    }
}

fn send(network: Res<Network>, mut links: Query<(&mut Link, &End)>) {
    let mut wires = network.wires();
    for (mut link, &End(number, is_server)) in &mut links {
        let lane = if is_server { &mut wires[number].down } else { &mut wires[number].up };
        for packet in link.send.drain() {
            lane.send(&packet);
        }
    }
}
