//! The thread that serves one listener or one channel, and what it shares with the game's thread.

use std::{
    net::IpAddr,
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use bevy_platform::collections::HashMap;
use bytes::Bytes;
use tokio::{
    runtime,
    sync::{mpsc, oneshot},
    time::{sleep, timeout},
};

use crate::{
    base::{ids::PeerId, lock::lock, pace::LONGEST_FRAME, reason::DisconnectReason},
    transport::{
        failure,
        inbox::{Inbox, InboxLimits, LONG_FRAME, News},
        roster::Credentials,
        web::frame::{self, BUSY, HIDDEN, PACKET},
    },
};

/// The most frames that wait for one peer's socket. Further ones are dropped.
const MAX_WAITING: usize = 2048;
const SWEEP_INTERVAL: Duration = Duration::from_millis(100);
/// For how long the game waits at the end, until the last frames have been written.
const LONGEST_STOP: Duration = Duration::from_millis(100);

/// The game's end of a connection. Dropping it closes that.
struct Outbox {
    frames: mpsc::Sender<Bytes>,
    _open: oneshot::Sender<()>,
}

/// The other end.
pub(super) struct Orders {
    pub(super) peer: PeerId,
    pub(super) frames: mpsc::Receiver<Bytes>,
    /// This ends when the game closes the connection, however many frames still wait.
    pub(super) closed: oneshot::Receiver<()>,
    /// The driver stops once all of these have been dropped.
    pub(super) unwritten: Option<mpsc::Sender<()>>,
}

struct State {
    inbox: Inbox,
    limits: InboxLimits,
    last_frame: Instant,
    outboxes: HashMap<PeerId, Outbox>,
    next_peer: PeerId,
    unwritten: Option<mpsc::Sender<()>>,
}

impl State {
    fn send(&self, peer: PeerId, frame: Bytes) {
        if let Some(outbox) = self.outboxes.get(&peer) {
            let _ = outbox.frames.try_send(frame);
        }
    }
}

/// The driver's way to the game.
#[derive(Clone)]
pub(super) struct Hub(Arc<Mutex<State>>);

impl Hub {
    /// Tells the game of a new connection.
    pub(super) fn open(&self, address: Option<IpAddr>) -> Orders {
        let (sender, frames) = mpsc::channel(MAX_WAITING);
        let (open, closed) = oneshot::channel();
        let state = &mut *lock(&self.0);
        let peer = state.next_peer;
        state.next_peer.0 += 1;
        if state.unwritten.is_some() {
            state.outboxes.insert(peer, Outbox { frames: sender, _open: open });
            let credentials = Credentials { account: None, address };
            state.inbox.push(News::Opened(peer, credentials), state.limits);
        }
        Orders { peer, frames, closed, unwritten: state.unwritten.clone() }
    }

    /// Passes on a frame that has arrived, and returns whether more can follow.
    pub(super) fn deliver(&self, peer: PeerId, frame: &[u8], is_server: bool) -> bool {
        let news = frame::news(peer, frame);
        let state = &mut *lock(&self.0);
        match news {
            News::Closed(..) => return false,
            News::Hidden(_) if !is_server => return true,
            News::Hidden(_) => state.send(peer, Bytes::from_static(&[HIDDEN])),
            _ => {}
        }
        if state.outboxes.contains_key(&peer) {
            state.inbox.push(news, state.limits);
        }
        true
    }

    /// Tells the game that a connection is over, unless it has closed that itself.
    pub(super) fn end(&self, peer: PeerId) {
        let state = &mut *lock(&self.0);
        if state.outboxes.remove(&peer).is_some() {
            state.inbox.push(News::Closed(peer, DisconnectReason::ConnectionLost), state.limits);
        }
    }

    /// How many connections have opened since the game's last frame.
    pub(super) fn unseen_connections(&self) -> usize {
        lock(&self.0).inbox.opened
    }

    async fn report_long_frames(&self) {
        loop {
            sleep(SWEEP_INTERVAL).await;
            let state = lock(&self.0);
            if (LONG_FRAME..LONGEST_FRAME).contains(&state.last_frame.elapsed()) {
                for &peer in state.outboxes.keys() {
                    state.send(peer, Bytes::from_static(&[BUSY]));
                }
            }
        }
    }
}

/// The game's end of the thread. Dropping it sends what is left, and releases the sockets.
pub(super) struct Driver {
    hub: Hub,
    running: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
    /// The frames since the last flush.
    unsent: Vec<(PeerId, Bytes)>,
}

impl Driver {
    /// Starts a thread for the future that `prepare` returns. That may register sockets.
    pub(super) fn start<F: Future<Output = ()> + Send + 'static>(
        limits: InboxLimits,
        prepare: impl FnOnce(Hub) -> Result<F, DisconnectReason>,
    ) -> Result<Self, DisconnectReason> {
        let (unwritten, mut all_written) = mpsc::channel(1);
        let hub = Hub(Arc::new(Mutex::new(State {
            inbox: Inbox::default(),
            limits,
            last_frame: Instant::now(),
            outboxes: HashMap::new(),
            next_peer: PeerId(0),
            unwritten: Some(unwritten),
        })));
        let runtime =
            runtime::Builder::new_current_thread().enable_all().build().map_err(failure)?;
        let work = {
            let _context = runtime.enter();
            prepare(hub.clone())
        };
        let work = match work {
            Ok(work) => work,
            Err(reason) => {
                // Dropping it would panic in a game that itself runs on tokio.
                runtime.shutdown_background();
                return Err(reason);
            }
        };
        let (running, stopped) = oneshot::channel();
        let shared = hub.clone();
        let run = move || {
            runtime.block_on(async {
                let mut work = std::pin::pin!(async {
                    tokio::join!(work, shared.report_long_frames());
                });
                tokio::select! {
                    () = &mut work => {}
                    _ = stopped => {}
                }
                tokio::select! {
                    () = &mut work => {}
                    _ = timeout(LONGEST_STOP, all_written.recv()) => {}
                }
            });
            // A name lookup may still be under way.
            runtime.shutdown_background();
        };
        let thread =
            thread::Builder::new().name("netsync web".into()).spawn(run).map_err(failure)?;
        Ok(Self { hub, running: Some(running), thread: Some(thread), unsent: Vec::new() })
    }

    /// Notes that the game runs, and returns how long ago that was last done.
    pub(super) fn note_frame(&self) -> Duration {
        std::mem::replace(&mut lock(&self.hub.0).last_frame, Instant::now()).elapsed()
    }

    pub(super) fn take_news(&mut self) -> Vec<News> {
        let mut news = lock(&self.hub.0).inbox.take();
        if self.thread.take_if(|thread| thread.is_finished()).is_some() {
            news.push(News::Failed(failure("the socket's thread panicked")));
        }
        news
    }

    pub(super) fn send(&mut self, peer: PeerId, packet: &[u8]) {
        self.unsent.push((peer, [&[PACKET], packet].concat().into()));
    }

    pub(super) fn flush(&mut self) {
        let state = lock(&self.hub.0);
        for (peer, frame) in self.unsent.drain(..) {
            state.send(peer, frame);
        }
    }

    pub(super) fn close(&mut self, peer: PeerId) {
        self.flush();
        lock(&self.hub.0).outboxes.remove(&peer);
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.flush();
        let mut state = lock(&self.hub.0);
        state.outboxes.clear();
        state.unwritten = None;
        drop(state);
        self.running = None;
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
