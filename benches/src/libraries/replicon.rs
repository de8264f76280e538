//! bevy_replicon over renet, with netsync's send budget, and a resend time that suits each client's link.

use bevy::{prelude::*, state::app::StatesPlugin};
use bevy_replicon::prelude::*;
use renet::{ChannelConfig, ConnectionConfig, RenetClient, SendType};

use super::TICK;
use crate::{
    link::{Network, Wire},
    workloads::Game,
};

pub(super) fn set_up(app: &mut App, game: &Game, network: &Network, client: Option<usize>) {
    app.add_plugins((StatesPlugin, RepliconPlugins.set(ServerPlugin::new(PostUpdate))));
    app.insert_resource(network.clone());
    (game.register)(app);
    match client {
        None => {
            app.add_systems(PreUpdate, server_receive.in_set(ServerSystems::ReceivePackets))
                .add_systems(PostUpdate, server_send.in_set(ServerSystems::SendPackets))
                .insert_resource(NextState::Pending(ServerState::Running));
        }
        Some(_) => {
            app.add_systems(PreUpdate, client_receive.in_set(ClientSystems::ReceivePackets))
                .add_systems(PostUpdate, client_send.in_set(ClientSystems::SendPackets))
                .insert_resource(NextState::Pending(ClientState::Connected));
        }
    }
    app.finish();
    if let Some(number) = client {
        let channels = app.world().resource::<RepliconChannels>();
        let connection = Connection::new(
            number,
            &network.wires()[number],
            channels.client_channels(),
            channels.server_channels(),
        );
        app.world_mut().spawn(connection);
    }
}

#[derive(Component)]
pub(crate) struct Connection {
    pub(crate) number: usize,
    renet: RenetClient,
    channels_in: u8,
}

impl Connection {
    fn new(number: usize, wire: &Wire, sending: &[Channel], receiving: &[Channel]) -> Self {
        const BYTES_PER_SECOND: f64 = 2e6;

        // An acknowledgement is then never late, and a resend comes in the first tick after it was due.
        let ticks_each_way = wire.down.longest_delay().div_duration_f64(TICK).ceil() as u32;
        let resend_time = TICK * (2 * ticks_each_way).max(1) + TICK / 2;
        let configs = |channels: &[Channel]| {
            let config = |(channel_id, channel): (u8, &Channel)| ChannelConfig {
                channel_id,
                max_memory_usage_bytes: 64 << 20,
                send_type: match channel {
                    Channel::Unreliable => SendType::Unreliable,
                    Channel::Unordered => SendType::ReliableUnordered { resend_time },
                    Channel::Ordered => SendType::ReliableOrdered { resend_time },
                },
            };
            (0..).zip(channels).map(config).collect()
        };
        let mut renet = RenetClient::new(ConnectionConfig {
            client_channels_config: configs(sending),
            server_channels_config: configs(receiving),
            available_bytes_per_tick: (BYTES_PER_SECOND * TICK.as_secs_f64()) as u64,
        });
        renet.set_connected();
        Self { number, renet, channels_in: receiving.len() as u8 }
    }

    fn receive(&mut self, lane: &mut crate::link::Lane, mut deliver: impl FnMut(u8, renet::Bytes)) {
        self.renet.update(TICK);
        while let Some(packet) = lane.receive() {
            self.renet.process_packet(&packet);
        }
        for channel in 0..self.channels_in {
            while let Some(message) = self.renet.receive_message(channel) {
                deliver(channel, message);
            }
        }
    }
}

fn server_receive(
    network: Res<Network>,
    channels: Res<RepliconChannels>,
    mut connections: Query<(Entity, &mut Connection)>,
    mut messages: ResMut<ServerMessages>,
    mut commands: Commands,
) {
    let mut wires = network.wires();
    for number in connections.count()..wires.len() {
        let connection = Connection::new(
            number,
            &wires[number],
            channels.server_channels(),
            channels.client_channels(),
        );
        commands.spawn((ConnectedClient { max_size: 1200 }, connection));
    }
    for (client, mut connection) in &mut connections {
        let lane = &mut wires[connection.number].up;
        connection
            .receive(lane, |channel, message| messages.insert_received(client, channel, message));
    }
}

fn server_send(
    network: Res<Network>,
    mut connections: Query<&mut Connection>,
    mut messages: ResMut<ServerMessages>,
) {
    for (client, channel, message) in messages.drain_sent() {
        connections.get_mut(client).unwrap().renet.send_message(channel as u8, message);
    }
    let mut wires = network.wires();
    for mut connection in &mut connections {
        let lane = &mut wires[connection.number].down;
        connection.renet.get_packets_to_send().iter().for_each(|packet| lane.send(packet));
    }
}

fn client_receive(
    network: Res<Network>,
    mut connection: Single<&mut Connection>,
    mut messages: ResMut<ClientMessages>,
) {
    let lane = &mut network.wires()[connection.number].down;
    connection.receive(lane, |channel, message| messages.insert_received(channel, message));
}

fn client_send(
    network: Res<Network>,
    mut connection: Single<&mut Connection>,
    mut messages: ResMut<ClientMessages>,
) {
    for (channel, message) in messages.drain_sent() {
        connection.renet.send_message(channel as u8, message);
    }
    let lane = &mut network.wires()[connection.number].up;
    connection.renet.get_packets_to_send().iter().for_each(|packet| lane.send(packet));
}
