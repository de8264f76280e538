//! Links in memory that record what the server sends.

use std::sync::{Arc, Mutex};

use netsync::transport::{PeerId, Transport, TransportEvent};

use crate::support::*;

/// Every byte that crossed the link to one client.
#[derive(Clone, Default)]
pub struct Tape(Arc<Mutex<Vec<u8>>>);

impl Tape {
    pub fn take(&self) -> Vec<u8> {
        std::mem::take(&mut self.0.lock().unwrap())
    }

    pub fn has(&self, text: &str) -> bool {
        self.0.lock().unwrap().windows(text.len()).any(|bytes| bytes == text.as_bytes())
    }
}

type Queue = Arc<Mutex<Vec<Vec<u8>>>>;

/// One end of a link in memory.
struct End {
    opened: bool,
    incoming: Queue,
    outgoing: Queue,
    sent: Tape,
}

impl Transport for End {
    fn poll(&mut self, _: Duration, report: &mut dyn FnMut(TransportEvent<'_>)) {
        if !std::mem::replace(&mut self.opened, true) {
            report(TransportEvent::Opened(PeerId(0)));
        }
        let packets = std::mem::take(&mut *self.incoming.lock().unwrap());
        packets.iter().for_each(|packet| report(TransportEvent::Packet(PeerId(0), packet)));
    }

    fn send(&mut self, _: PeerId, packet: &[u8]) {
        self.sent.0.lock().unwrap().extend(packet);
        self.outgoing.lock().unwrap().push(packet.into());
    }

    fn close(&mut self, _: PeerId) {}
}

/// Starts the server anew with `N` such links. Returns their tapes, and a config for each client.
pub fn serve<const N: usize>(net: &mut TestNet) -> ([Tape; N], Vec<ClientConfig>) {
    net.server().commands().disconnect();
    let mut config = net.server_config();
    let (tapes, mut configs) = ([(); N].map(|()| Tape::default()), Vec::new());
    for tape in &tapes {
        let (up, down) = (Queue::default(), Queue::default());
        config = config.with_transport(End {
            opened: false,
            incoming: up.clone(),
            outgoing: down.clone(),
            sent: tape.clone(),
        });
        let end = End { opened: false, incoming: down, outgoing: up, sent: Tape::default() };
        configs.push(ClientConfig::from_transport(end));
    }
    net.server().commands().start_server(config);
    (tapes, configs)
}
