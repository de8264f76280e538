//! Collects the datagrams for one peer, so that one system call can send them all.

use super::{
    format::Datagram,
    socket::{Route, Socket},
};

/// Datagrams that the system can cut apart again: all have one length, except that the last may be
/// shorter.
#[derive(Default)]
pub(super) struct Batch {
    /// This is `None` while the batch is empty.
    route: Option<Route>,
    segment_len: usize,
    bytes: Vec<u8>,
}

impl Batch {
    /// Adds a datagram, after sending the batch if that can't take it.
    pub(super) fn add(&mut self, socket: &Socket, route: Route, datagram: Datagram) {
        let start = self.bytes.len();
        datagram.write(&mut self.bytes);
        let len = self.bytes.len() - start;
        let fits = self.route == Some(route)
            && len <= self.segment_len
            && start.is_multiple_of(self.segment_len)
            && start / self.segment_len < socket.max_batch();
        if !fits {
            self.send_until(start, socket);
            self.route = Some(route);
            self.segment_len = len;
        }
    }

    pub(super) fn send(&mut self, socket: &Socket) {
        self.send_until(self.bytes.len(), socket);
    }

    fn send_until(&mut self, end: usize, socket: &Socket) {
        if let Some(route) = self.route.take() {
            socket.send(route, &self.bytes[..end], self.segment_len);
        }
        self.bytes.drain(..end);
    }
}
