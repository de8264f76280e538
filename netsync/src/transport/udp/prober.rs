//! Asks any number of servers for their status, again and again.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque, btree_map::Entry},
    io,
    net::{SocketAddr, UdpSocket},
    sync::{Arc, Mutex, Weak},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use super::format::{Datagram, MAX_DATAGRAM, QueryTag};
use crate::{
    base::{
        lock::lock,
        random::random,
        reason::DisconnectReason,
        token_bucket::{Rate, RateLimiter},
    },
    transport::{
        address::{local_address, reachable, resolve},
        failure,
    },
};

/// How often each server is asked, unless there are too many for [`QUERIES`].
const INTERVAL: Duration = Duration::from_secs(1);
const QUERIES: Rate = Rate { per_second: 100.0, burst: 25.0 };
/// A server that has left this many queries in a row unanswered counts as gone.
const PATIENCE: usize = 4;
const MAX_LOOKUPS: usize = 8;
/// The most answers that wait for the game's next frame.
const MAX_REPLIES: usize = 1024;

/// Names a server that is being asked.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ProbeId(u64);

pub(crate) struct Answer {
    pub(crate) from: SocketAddr,
    pub(crate) round_trip: Duration,
    pub(crate) status: Vec<u8>,
}

/// What has been found out about a server.
pub(crate) type Finding = (ProbeId, Result<Answer, DisconnectReason>);

/// Where a server may be.
pub(crate) enum Place {
    /// A `host:port`, which is looked up again whenever the server falls silent.
    Named(String),
    AnyOf(Vec<SocketAddr>),
}

struct Target {
    place: Place,
    /// The addresses that are asked. Once one has answered, it is the only one.
    addresses: Vec<SocketAddr>,
    unanswered: VecDeque<(QueryTag, Instant)>,
}

impl Target {
    /// The most datagrams that its next query takes.
    fn datagrams(&self) -> usize {
        match &self.place {
            Place::AnyOf(all) if self.addresses.is_empty() || self.unanswered.len() == PATIENCE => {
                all.len()
            }
            _ => self.addresses.len(),
        }
    }
}

/// An answer as a socket's thread has read it.
struct Reply {
    tag: QueryTag,
    from: SocketAddr,
    read_at: Instant,
    status: Vec<u8>,
}

type Replies = Arc<Mutex<Vec<Reply>>>;

#[derive(Default)]
pub(crate) struct Prober {
    now: Duration,
    targets: BTreeMap<ProbeId, Target>,
    added: u64,
    /// When each target is next asked.
    due: BTreeSet<(Duration, ProbeId)>,
    pace: RateLimiter,
    /// A name lookup can block for seconds, so each has a thread.
    lookups: BTreeMap<ProbeId, JoinHandle<Result<Vec<SocketAddr>, DisconnectReason>>>,
    /// A socket for each family, on loopback and beyond it, by the address that it was asked to bind.
    sockets: BTreeMap<SocketAddr, Arc<UdpSocket>>,
    replies: Replies,
}

impl Prober {
    pub(crate) fn add(&mut self, place: Place) -> ProbeId {
        self.added += 1;
        let id = ProbeId(self.added);
        self.targets
            .insert(id, Target { place, addresses: Vec::new(), unanswered: VecDeque::new() });
        self.due.insert((self.now, id));
        id
    }

    pub(crate) fn remove(&mut self, id: ProbeId) {
        self.targets.remove(&id);
        if self.targets.is_empty() {
            self.due.clear();
            self.sockets.clear();
        }
    }

    /// Lets time pass, sends the queries that are due, and returns the news.
    pub(crate) fn poll(&mut self, elapsed: Duration) -> Vec<Finding> {
        self.now += elapsed;
        let replies = std::mem::take(&mut *lock(&self.replies));
        let mut findings: Vec<_> =
            replies.into_iter().filter_map(|reply| self.accept(reply)).collect();
        self.finish_lookups(&mut findings);
        while let Some(&(time, id)) = self.due.first()
            && time <= self.now
        {
            let datagrams = self.targets.get(&id).map_or(0, Target::datagrams);
            if !self.pace.try_take(datagrams as f64, self.now, QUERIES) {
                break;
            }
            self.due.pop_first();
            self.visit(id, &mut findings);
        }
        findings
    }

    fn accept(&mut self, reply: Reply) -> Option<Finding> {
        let id = ProbeId(u64::from_le_bytes(*reply.tag.first_chunk()?));
        let target = self.targets.get_mut(&id)?;
        let index = target.unanswered.iter().position(|&(tag, _)| tag == reply.tag)?;
        let is_sender = |asked: &&SocketAddr| {
            asked.ip() == reply.from.ip() && asked.port() == reply.from.port()
        };
        let from = *target.addresses.iter().find(is_sender)?;
        let (_, sent_at) = target.unanswered.drain(..=index).next_back()?;
        target.addresses = vec![from];
        let round_trip = reply.read_at.saturating_duration_since(sent_at);
        Some((id, Ok(Answer { from, round_trip, status: reply.status })))
    }

    fn finish_lookups(&mut self, findings: &mut Vec<Finding>) {
        for (id, lookup) in self.lookups.extract_if(.., |_, lookup| lookup.is_finished()) {
            let Some(target) = self.targets.get_mut(&id) else { continue };
            match lookup.join().unwrap_or_else(|_| Err(failure("the name lookup panicked"))) {
                Ok(addresses) => {
                    target.addresses = addresses.into_iter().map(reachable).collect();
                    self.due.insert((self.now, id));
                }
                Err(reason) => {
                    findings.push((id, Err(reason)));
                    self.due.insert((self.now + INTERVAL * PATIENCE as u32, id));
                }
            }
        }
    }

    /// Asks a target that is due, or finds its addresses first.
    fn visit(&mut self, id: ProbeId, findings: &mut Vec<Finding>) {
        let Some(target) = self.targets.get_mut(&id) else { return };
        if target.unanswered.len() == PATIENCE {
            findings.push((id, Err(DisconnectReason::NoServer)));
            target.unanswered.clear();
            target.addresses.clear();
        }
        match &target.place {
            _ if !target.addresses.is_empty() => {}
            Place::AnyOf(addresses) => target.addresses = addresses.clone(),
            Place::Named(name) => {
                let name = name.clone();
                if self.lookups.len() < MAX_LOOKUPS
                    && let Ok(lookup) = thread::Builder::new().spawn(move || resolve(&name))
                {
                    self.lookups.insert(id, lookup);
                } else {
                    self.due.insert((self.now + INTERVAL / 10, id));
                }
                return;
            }
        }
        self.due.insert((self.now + INTERVAL, id));

        // The random half keeps anyone who can't see the query from forging its answer.
        let mut tag: QueryTag = random();
        tag[..8].copy_from_slice(&id.0.to_le_bytes());
        let mut query = Vec::new();
        Datagram::Query(tag).write(&mut query);
        for &address in &target.addresses {
            if let Entry::Vacant(entry) = self.sockets.entry(local_address(address))
                && let Ok(socket) = open(*entry.key(), self.replies.clone())
            {
                entry.insert(socket);
            }
        }
        target.unanswered.push_back((tag, Instant::now()));
        for &address in &target.addresses {
            // A query that can't be sent goes unanswered, like one that is lost.
            if let Some(socket) = self.sockets.get(&local_address(address)) {
                let _ = socket.send_to(&query, address);
            }
        }
    }
}

/// Opens a socket, with a thread that notes when each answer arrives. Otherwise a round trip would
/// include the wait for the next frame.
fn open(local: SocketAddr, replies: Replies) -> io::Result<Arc<UdpSocket>> {
    let socket = Arc::new(UdpSocket::bind(local)?);
    socket.set_read_timeout(Some(Duration::from_millis(250)))?;
    socket.set_write_timeout(Some(Duration::from_micros(100)))?;
    let shared = Arc::downgrade(&socket);
    thread::Builder::new().name("netsync query".into()).spawn(move || read(&shared, &replies))?;
    Ok(socket)
}

/// Runs until the prober has dropped the socket.
fn read(socket: &Weak<UdpSocket>, replies: &Replies) {
    let mut buffer = [0; MAX_DATAGRAM];
    while let Some(socket) = socket.upgrade() {
        let Ok((len, from)) = socket.recv_from(&mut buffer) else {
            // Some errors come at once and again, as while a phone's network is off.
            thread::sleep(Duration::from_millis(1));
            continue;
        };
        let mut replies = lock(replies);
        if let Some(Datagram::Answer(tag, status)) = Datagram::read(&buffer[..len])
            && replies.len() < MAX_REPLIES
        {
            replies.push(Reply { tag, from, read_at: Instant::now(), status: status.into() });
        }
    }
}
