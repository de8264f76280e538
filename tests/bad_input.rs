//! What a peer sends can't stop the other side.

use std::sync::{Arc, Mutex};

use netsync::transport::{PeerId, Transport, TransportEvent};

use crate::{forgery::Forged, support::*};

/// The server's idea of a command, which the forgeries below share only its name with.
#[derive(ServerCommand, Serialize, Deserialize, Debug)]
struct Order(Payload);

#[derive(Serialize, Deserialize, Debug)]
enum Payload {
    Numbers(Vec<u64>),
    Text(String),
    Units(Vec<()>),
    Nested(Box<Payload>),
    Target(Handle),
}

#[derive(Serialize, Deserialize, Debug)]
struct Handle(Entity);

mod forged {
    use super::*;

    #[derive(ServerCommand, Serialize, Deserialize)]
    pub struct Order(Payload);

    #[derive(Serialize, Deserialize)]
    struct Payload(Forged<super::Payload>);

    pub fn order(bytes: Vec<u8>) -> Order {
        Order(Payload(Forged::new(bytes)))
    }
}

fn ordered(app: &mut App) {
    base(app);
    app.add_server_command(|order: FromClient<Order>, mut journal: ResMut<Journal>| {
        journal.note(format!("{:?}", order.0))
    });
}

#[test]
fn a_command_that_lies_about_itself_is_refused_and_the_server_plays_on() {
    let two_to_the_31 = [252, 0, 0, 0, 128];
    let unmarked_entity = (Entity::from_raw_u32(1).unwrap().to_bits() + 1).to_le_bytes();
    let forgeries = [
        ([&[0][..], &two_to_the_31].concat(), "its bytes end too early"),
        ([&[1][..], &two_to_the_31].concat(), "refused `Order`"),
        ([&[2][..], &two_to_the_31].concat(), "it claims more elements than it has bytes"),
        (vec![3; 60_000], "it is nested over 128 levels deep"),
        ([&[4, 253][..], &unmarked_entity].concat(), "which is not a networked entity"),
        (vec![1, 0, 0], "bytes are left over"),
    ];
    let mut net = TestNet::new(ordered);
    let forger = net.add_app(game(|app| app.declare_server_command::<forged::Order>()));
    net.connect(forger);
    for (bytes, error) in forgeries {
        let before = logged(error);
        net.client(forger).commands().send_command(forged::order(bytes));
        net.run_for(secs(6));
        assert_eq!(logged(error), before + 1, "{error}");
    }
    net.client(forger).commands().send_command(forged::order(vec![1, 2, b'o', b'k']));
    net.settle();
    assert_eq!(take_journal(net.server()), [r#"Text("ok")"#]);
}

#[test]
fn the_sender_hears_of_a_value_that_the_receiver_would_refuse() {
    let (mut net, [a]) = serve(ordered);
    let deep =
        (0..200).fold(Payload::Text(String::new()), |inner, _| Payload::Nested(Box::new(inner)));
    for payload in [deep, Payload::Units(vec![(); 5000])] {
        net.client(a).commands().send_command(Order(payload));
        net.run_for(secs(6));
    }
    assert_logged_once("can't send `Order`: it is nested over 128 levels deep");
    assert_logged_once("can't send `Order`: it holds over 4096 zero-sized elements");
}

type Queue = Arc<Mutex<Vec<Vec<u8>>>>;

/// One end of a link whose packets the test can edit.
struct Tap {
    inbox: Queue,
    outbox: Queue,
}

impl Transport for Tap {
    fn poll(&mut self, _: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        for packet in self.inbox.lock().unwrap().drain(..) {
            match packet.is_empty() {
                true => report(TransportEvent::Opened(PeerId(0))),
                false => report(TransportEvent::Packet(PeerId(0), &packet)),
            }
        }
    }

    fn send(&mut self, _: PeerId, packet: &[u8]) {
        assert!(packet.len() <= netsync::transport::MAX_PACKET);
        self.outbox.lock().unwrap().push(packet.to_vec());
    }

    fn close(&mut self, _: PeerId) {}
}

/// A server on two transports, with a client on each. Returns the tapped one's queues, up and down.
fn tapped() -> (TestNet, [TestClient; 2], [Queue; 2]) {
    let [up, down] = [(); 2].map(|()| Queue::new(Mutex::new(vec![Vec::new()])));
    let mut net = TestNet::new(ordered);
    let config =
        net.server_config().with_transport(Tap { inbox: up.clone(), outbox: down.clone() });
    net.server().commands().disconnect();
    net.server().commands().start_server(config);
    let (honest, tapped) = (net.add_client(), net.add_app(ordered));
    let tap = Tap { inbox: down.clone(), outbox: up.clone() };
    net.client(tapped).commands().connect(ClientConfig::from_transport(tap));
    net.settle();
    assert_eq!(net.state(tapped), ConnectionState::Online);
    (net, [honest, tapped], [up, down])
}

#[test]
fn packets_that_would_panic_or_bloat_renet_drop_only_their_sender() {
    /// Of the datagram, which comes first.
    const NUMBER: u8 = 100;
    let slice_past_its_count = vec![2, 9, 0, 5, 7, 2, 1, 0];
    let empty_message = vec![0, 9, 0, 0, 1, 40, 0];
    let far_behind_a_gap = vec![0, 9, 0, 0, 1, 0x80, 0x10, 0, 0, 1, 0];
    let unknown_channel = vec![0, 9, 77, 0, 1, 0, 1, 0];
    for packet in [slice_past_its_count, empty_message, far_behind_a_gap, unknown_channel] {
        let (mut net, [honest, sender], [up, _]) = tapped();
        up.lock().unwrap().push([vec![NUMBER], packet].concat());
        net.settle();
        assert!(matches!(
            net.server().resource::<Endings>().clients[..],
            [DisconnectReason::InvalidData { .. }]
        ));
        assert!(matches!(net.endings(sender)[..], [DisconnectReason::InvalidData { .. }]));
        assert_eq!(net.state(honest), ConnectionState::Online);
    }
}

#[test]
fn a_flood_of_bytes_is_dropped_and_then_so_is_its_sender() {
    let (mut net, [honest, flooder], [up, _]) = tapped();
    net.server()
        .add_observer(|on: On<Strike>, mut journal: ResMut<Journal>| journal.note(&on.offence));
    // A repeat of the first datagram's number, with one unreliable message of 1,100 bytes.
    let packet = [vec![1, 8, 0xcc, 8], vec![0; 1100]].concat();
    let flood = |net: &mut TestNet, per_second: usize, seconds| {
        for _ in 0..30 * seconds {
            up.lock().unwrap().extend(vec![packet.clone(); per_second / 30 / packet.len()]);
            net.step();
        }
        take_journal(net.server())
    };
    assert_eq!(flood(&mut net, 900_000, 10), [""; 0]);
    assert_eq!(flood(&mut net, 6_000_000, 3)[0], "a flood (over 1000000 bytes a second)");
    flood(&mut net, 2_000_000, 30);
    assert!(matches!(
        net.server().resource::<Endings>().clients[..],
        [DisconnectReason::TooManyStrikes { .. }]
    ));
    assert_eq!(
        [honest, flooder].map(|of| net.state(of)),
        [ConnectionState::Online, ConnectionState::Offline]
    );
}

#[test]
fn corrupted_packets_in_either_direction_panic_nobody() {
    let mut ended = 0;
    for seed in 0..150 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut net, [honest, victim], queues) = tapped();
        let mut unit = net.spawn(health(0));
        let avatar =
            net.spawn_for(victim, SyncTransform::from_owner().with_interval(Duration::ZERO));
        let walker = net.spawn(SyncTransform::default().with_interval(Duration::ZERO));
        net.settle();
        for tick in 0..20 {
            net.edit::<Health>(unit).hp += 1;
            net.edit::<Transform>(walker).translation.x += rng.f32();
            if let Some(mut mine) =
                net.replica(victim, avatar).and_then(|e| net.client(victim).get_mut::<Transform>(e))
            {
                mine.rotate_y(rng.f32());
            }
            if rng.bool() {
                net.server().despawn(unit);
                unit = net.spawn((health(tick), Blob(vec![1; 3])));
            }
            net.client(victim).commands().send_command(Order(Payload::Numbers(vec![rng.u64(..)])));
            // The server's packets can be reached only while the client doesn't run.
            net.set_frozen(victim, tick % 2 == 0);
            net.step();
            for packet in queues[seed as usize % 2].lock().unwrap().iter_mut() {
                let at = rng.usize(..packet.len());
                packet[at] = if rng.bool() { rng.u8(..) } else { rng.u8(..12) };
            }
        }
        ended += net.endings(victim).len();
        net.client(victim).commands().disconnect();
        net.run_for(secs(2));
        assert_eq!(net.state(honest), ConnectionState::Online);
        net.assert_in_sync();
    }
    assert!(ended > 50, "only {ended} connections noticed");
}
