//! The thread that talks to the sidecar.
//!
//! Four times a second, it reads the server's state and sends whatever that lacks. So it makes no
//! difference whether a sidecar has just started, has restarted, or has dropped a call.

use std::{
    io,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    thread,
    time::{Duration, Instant},
};

use bevy_ecs::prelude::*;
use ureq::Error;

use crate::{
    LOG_TARGET,
    api::{Counter, GameServer, Sidecar, State},
};

const ROUND: Duration = Duration::from_millis(250);
/// The name of the counter in the manifest.
const PLAYERS: &str = "players";
/// The sidecar queues its writes. One that has not shown after this long is sent again.
const WRITE_TIME: Duration = Duration::from_secs(5);
/// For how long an app that exits waits to tell the sidecar.
const LONGEST_EXIT: Duration = Duration::from_secs(3);

/// How the game was in its latest frame.
#[derive(Clone, Copy, Default)]
pub(crate) struct Report {
    /// The players and seats, while the server is listening.
    pub(crate) players: Option<Counter>,
    pub(crate) is_draining: bool,
}

#[derive(Default)]
struct Mailbox {
    /// Each is taken by the next round, so that a game which hangs sends no more health.
    report: Option<Report>,
    server: Option<GameServer>,
}

/// The lock is never held during a call.
fn lock(mailbox: &Mutex<Mailbox>) -> MutexGuard<'_, Mailbox> {
    mailbox.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The game's end of the thread. Dropping it tells Agones that the server has shut down.
#[derive(Resource)]
pub(crate) struct WorkerHandle {
    mailbox: Arc<Mutex<Mailbox>>,
    /// The worker is sent a channel that it closes once it is done.
    stop: Sender<Sender<()>>,
}

impl WorkerHandle {
    pub(crate) fn start(port: u16) -> io::Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let mailbox = Arc::<Mutex<Mailbox>>::default();
        let worker = Worker {
            sidecar: Sidecar::new(port),
            mailbox: mailbox.clone(),
            ready_sent_at: None,
            counter_sent: None,
            has_warned_of_counter: false,
        };
        thread::Builder::new().name("netsync agones".into()).spawn(move || worker.run(&stopped))?;
        Ok(Self { mailbox, stop })
    }

    /// Leaves this frame's report, and returns the server's state if that was read since the last frame.
    pub(crate) fn exchange(&self, report: Report) -> Option<GameServer> {
        let mut mailbox = lock(&self.mailbox);
        mailbox.report = Some(report);
        mailbox.server.take()
    }
}

impl Drop for WorkerHandle {
    fn drop(&mut self) {
        // A server that has crashed should show as unhealthy, and not as finished.
        let (done, is_done) = mpsc::channel();
        if !thread::panicking() && self.stop.send(done).is_ok() {
            let _ = is_done.recv_timeout(LONGEST_EXIT);
        }
    }
}

struct Worker {
    sidecar: Sidecar,
    mailbox: Arc<Mutex<Mailbox>>,
    ready_sent_at: Option<Instant>,
    counter_sent: Option<(Counter, Instant)>,
    has_warned_of_counter: bool,
}

impl Worker {
    fn run(mut self, stopped: &Receiver<Sender<()>>) {
        let mut was_failing = false;
        loop {
            let result = self.round();
            match &result {
                Err(error) if !was_failing => log::warn!(
                    target: LOG_TARGET,
                    "a call to the sidecar at {} failed, and is repeated until it works: {error}",
                    self.sidecar.url,
                ),
                Ok(()) if was_failing => log::info!(target: LOG_TARGET, "the sidecar answers"),
                _ => {}
            }
            was_failing = result.is_err();
            match stopped.recv_timeout(ROUND) {
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
                Ok(_done) => {
                    if let Err(error) = self.sidecar.report("shutdown") {
                        log::warn!(target: LOG_TARGET, "can't tell the sidecar of the shutdown: {error}");
                    }
                    return;
                }
            }
        }
    }

    fn round(&mut self) -> Result<(), Error> {
        let report = lock(&self.mailbox).report.take();
        // Health comes first, so that no other call's failure can get the server killed.
        if report.is_some() {
            self.sidecar.report("health")?;
        }
        let server = self.sidecar.game_server()?;
        lock(&self.mailbox).server = Some(server.clone());
        let Some(report) = report else { return Ok(()) };
        self.send_state(&server, report)?;
        self.send_players(&server, report.players)
    }

    fn send_state(&mut self, server: &GameServer, report: Report) -> Result<(), Error> {
        let state = server.status.state;
        if report.is_draining {
            // Otherwise it could still be allocated to a match that it won't take.
            if matches!(state, State::RequestReady | State::Ready) && !server.is_ending() {
                self.sidecar.report("shutdown")?;
            }
            return Ok(());
        }
        // From a later state, `ready` would hand a server with a match back to the pool. In the sidecar's
        // local mode, a server begins as ready.
        let is_due = match self.ready_sent_at {
            None => matches!(state, State::Starting | State::Ready),
            Some(sent_at) => state == State::Starting && sent_at.elapsed() > WRITE_TIME,
        };
        if is_due && report.players.is_some() {
            // A call that fails may still have arrived.
            self.ready_sent_at = Some(Instant::now());
            self.sidecar.report("ready")?;
        }
        Ok(())
    }

    fn send_players(&mut self, server: &GameServer, players: Option<Counter>) -> Result<(), Error> {
        let Some(&shown) = server.status.counters.get(PLAYERS) else {
            if !std::mem::replace(&mut self.has_warned_of_counter, true) {
                log::warn!(target: LOG_TARGET, "the players are not counted; add the counter `{PLAYERS}` to the manifest");
            }
            return Ok(());
        };
        let players = players.unwrap_or(Counter { count: 0, ..shown });
        let is_due = match self.counter_sent {
            Some((sent, sent_at)) => {
                sent != players || (shown != players && sent_at.elapsed() > WRITE_TIME)
            }
            None => shown != players,
        };
        if is_due {
            self.sidecar.set_counter(PLAYERS, players)?;
            self.counter_sent = Some((players, Instant::now()));
        }
        Ok(())
    }
}
