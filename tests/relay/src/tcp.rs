//! A relay for TCP, which can stand still.

use std::{
    io::{self, Read, Write},
    net::{IpAddr, Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    thread,
    time::Duration,
};

const PAUSE: Duration = Duration::from_millis(2);

#[derive(Default)]
struct State {
    is_dropped: AtomicBool,
    is_stalled: AtomicBool,
    bytes_to_clients: AtomicUsize,
}

/// Passes connections on to a server. Once it is dropped, it takes no new ones.
pub struct TcpRelay {
    address: SocketAddr,
    state: Arc<State>,
}

impl TcpRelay {
    /// Listens on a free port of `ip`.
    pub fn start(ip: IpAddr, server: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind((ip, 0))?;
        listener.set_nonblocking(true)?;
        let relay = Self { address: listener.local_addr()?, state: Arc::default() };
        let state = relay.state.clone();
        thread::spawn(move || {
            while !state.is_dropped.load(Ordering::Relaxed) {
                match listener.accept() {
                    Ok((client, _)) => _ = join(client, server, &state),
                    Err(_) => thread::sleep(PAUSE),
                }
            }
        });
        Ok(relay)
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Stops or resumes reading from the server.
    pub fn set_stalled(&self, is_stalled: bool) {
        self.state.is_stalled.store(is_stalled, Ordering::Relaxed);
    }

    /// How many of the server's bytes have passed.
    pub fn bytes_to_clients(&self) -> usize {
        self.state.bytes_to_clients.load(Ordering::Relaxed)
    }
}

impl Drop for TcpRelay {
    fn drop(&mut self) {
        self.state.is_dropped.store(true, Ordering::Relaxed);
        self.set_stalled(false);
    }
}

fn join(mut client: TcpStream, server: SocketAddr, state: &Arc<State>) -> io::Result<()> {
    let mut server = TcpStream::connect(server)?;
    client.set_nonblocking(false)?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut from_client, mut to_server) = (client.try_clone()?, server.try_clone()?);
    thread::spawn(move || {
        let _ = io::copy(&mut from_client, &mut to_server);
        to_server.shutdown(Shutdown::Write)
    });
    let state = state.clone();
    thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(len @ 1..) = server.read(&mut buffer) {
            while state.is_stalled.load(Ordering::Relaxed) {
                thread::sleep(PAUSE);
            }
            state.bytes_to_clients.fetch_add(len, Ordering::Relaxed);
            client.write_all(&buffer[..len])?;
        }
        client.shutdown(Shutdown::Write)
    });
    Ok(())
}
