//! A player who reads, changes and repeats what it carries to the target.

use std::sync::Arc;

use netsync::transport::{PeerId, Transport, TransportEvent};

use super::*;

/// The packets between the target and whoever connects to it.
#[derive(Default)]
struct Wires {
    opened: Vec<PeerId>,
    up: Vec<(PeerId, Vec<u8>)>,
    /// Only the player reads what the target sends.
    down: Vec<Vec<u8>>,
    /// All that the player has sent.
    recording: Vec<Vec<u8>>,
    /// The player flips this bit of each packet that has it.
    flip: Option<usize>,
}

const PLAYER: PeerId = PeerId(0);

struct TargetEnd(Arc<Mutex<Wires>>);
struct PlayerEnd(Arc<Mutex<Wires>>, bool);

impl Transport for TargetEnd {
    fn poll(&mut self, _: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        let wires = &mut *self.0.lock().unwrap();
        for peer in wires.opened.drain(..) {
            report(TransportEvent::Opened(peer));
        }
        for (peer, packet) in wires.up.drain(..) {
            report(TransportEvent::Packet(peer, &packet));
        }
    }

    fn send(&mut self, peer: PeerId, packet: &[u8]) {
        if peer == PLAYER {
            self.0.lock().unwrap().down.push(packet.into());
        }
    }

    fn close(&mut self, _: PeerId) {}
}

impl Transport for PlayerEnd {
    fn poll(&mut self, _: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        let wires = &mut *self.0.lock().unwrap();
        if !std::mem::replace(&mut self.1, true) {
            wires.opened.push(PLAYER);
            report(TransportEvent::Opened(PLAYER));
        }
        for packet in wires.down.drain(..) {
            report(TransportEvent::Packet(PLAYER, &packet));
        }
    }

    fn send(&mut self, _: PeerId, packet: &[u8]) {
        let wires = &mut *self.0.lock().unwrap();
        let mut packet = packet.to_vec();
        if let Some(bit) = wires.flip
            && let Some(byte) = packet.get_mut(bit / 8)
        {
            *byte ^= 1 << (bit % 8);
        }
        wires.recording.push(packet.clone());
        wires.up.push((PLAYER, packet));
    }

    fn close(&mut self, _: PeerId) {}
}

fn start_target(target: &mut TestNet, wires: &Arc<Mutex<Wires>>) {
    restart(
        target,
        ServerConfig::closed().with_transport(TargetEnd(wires.clone())).with_fleet(key(), "garden"),
    );
}

fn tapped() -> (Fleet, Arc<Mutex<Wires>>) {
    let wires = Arc::default();
    let mut target = TestNet::new(fleet_game);
    start_target(&mut target, &wires);
    let line = target.host_player();
    let way = ClientConfig::from_transport(PlayerEnd(wires.clone(), false));
    (Fleet::join(target, line, vec![way]), wires)
}

#[test]
fn the_payload_cannot_be_read_or_used_again_in_this_run_or_the_next() {
    let (mut fleet, wires) = tapped();
    fleet.begin();
    fleet.run(30);
    assert_eq!(fleet.outcomes(), [MoveOutcome::Moved]);
    let recording = std::mem::take(&mut wires.lock().unwrap().recording);
    assert!(recording.concat().len() > character().secret.len());
    assert!(!recording.concat().windows(9).any(|bytes| bytes == b"swordfish"));

    for peer in [PeerId(1), PeerId(2)] {
        wires.lock().unwrap().opened.push(peer);
        for packet in &recording {
            wires.lock().unwrap().up.push((peer, packet.clone()));
            fleet.run(1);
        }
        assert_eq!(fleet.in_play(), [0, 1]);
        start_target(&mut fleet.target, &wires);
    }
}

#[test]
fn a_payload_with_a_changed_bit_never_arrives() {
    let mut stays = 0;
    for bit in (160..1000).step_by(27) {
        let (mut fleet, wires) = tapped();
        wires.lock().unwrap().flip = Some(bit);
        fleet.begin();
        fleet.run(30);
        let arrived = &fleet.target.server().resource::<Moves>().arrived;
        assert!(arrived.iter().all(|(_, arrived)| *arrived == character()), "bit {bit}");
        stays += usize::from(matches!(fleet.outcomes()[..], [MoveOutcome::Stayed(_)]));
    }
    assert!(stays > 20, "{stays}");
}
