//! A channel in a browser. Its socket lives in a worker, which `worker.js` programs.
//!
//! A page's own thread stands still during a long frame, and its timers do so in a hidden tab. A
//! worker goes on, and can tell the server why the game is silent.

mod starvation;
mod visibility;
mod worker;

use std::sync::{Arc, Mutex};

use bevy_platform::time::Instant;

use self::worker::{Event, WorkerId};
use super::{
    WebOptions,
    client::Status,
    frame::{self, Greeting, PACKET},
    url::{Scheme, WebUrl},
};
use crate::{
    base::{ids::PeerId, lock::lock, reason::DisconnectReason, settings::Settings},
    transport::{
        failure,
        inbox::{Inbox, InboxLimits, LONG_FRAME, News},
        listen::{Listeners, cannot_listen},
    },
};

const SERVER: PeerId = PeerId(0);
/// The most packets that wait for a frame, which then has to read them all.
const LIMITS: InboxLimits = InboxLimits { all: 2048, per_peer: 2048 };

pub(in crate::transport) fn listen(
    options: WebOptions,
    _: &Settings,
    _: &mut Listeners,
) -> Result<(), DisconnectReason> {
    if options.has_listeners() { Err(cannot_listen("websocket")) } else { Ok(()) }
}

/// What the worker has said.
#[derive(Default)]
struct Heard {
    status: Status,
    inbox: Inbox,
    has_ended: bool,
}

impl Heard {
    fn handle(&mut self, event: Event, url: &WebUrl) {
        match (event, &self.status) {
            (Event::Opened(greeting), Status::Opening) => {
                let greeting =
                    greeting.map_or(Ok(Greeting::default()), |bytes| Greeting::read(&bytes));
                self.status = greeting.map_or_else(Status::Failed, Status::Open);
                self.inbox.push(News::Opened(SERVER, Default::default()), LIMITS);
            }
            (Event::Ended(cause), Status::Opening) => {
                self.status = Status::Failed(failure(format!("can't connect to {url}: {cause}")));
            }
            (Event::Frame(frame), Status::Open(_)) => self.push(frame::news(SERVER, &frame)),
            (Event::Ended(_), Status::Open(_)) => {
                self.push(News::Closed(SERVER, DisconnectReason::ConnectionLost));
            }
            _ => {}
        }
    }

    fn push(&mut self, news: News) {
        if !self.has_ended {
            self.has_ended = matches!(news, News::Closed(..));
            self.inbox.push(news, LIMITS);
            if self.has_ended {
                self.status = Status::Missed;
            }
        }
    }
}

pub(super) struct Channel {
    worker: WorkerId,
    heard: Arc<Mutex<Heard>>,
    /// The frames since the last flush.
    unsent: Vec<Vec<u8>>,
    /// When the worker was last told that the game runs.
    posted_at: Instant,
}

impl Channel {
    pub(super) fn open(url: &WebUrl) -> Result<Self, DisconnectReason> {
        if url.scheme != Scheme::Https && !url.hashes.is_empty() {
            return Err(failure("a browser can't know a WebSocket's certificate by its hash"));
        }
        let heard = Arc::<Mutex<Heard>>::default();
        let (shared, own_url) = (heard.clone(), url.clone());
        let worker = WorkerId::start(url, move |event| lock(&shared).handle(event, &own_url))?;
        Ok(Self { worker, heard, unsent: Vec::new(), posted_at: Instant::now() })
    }

    pub(super) fn status(&mut self) -> Status {
        self.note_frame();
        lock(&self.heard).status.clone()
    }

    pub(super) fn take_news(&mut self) -> Vec<News> {
        starvation::check();
        self.note_frame();
        lock(&self.heard).inbox.take()
    }

    pub(super) fn send(&mut self, packet: &[u8]) {
        self.unsent.push([&[PACKET], packet].concat());
    }

    pub(super) fn flush(&mut self) {
        if !self.unsent.is_empty() {
            self.post();
        }
    }

    fn note_frame(&mut self) {
        if self.posted_at.elapsed() > LONG_FRAME / 3 {
            self.post();
        }
    }

    fn post(&mut self) {
        self.posted_at = Instant::now();
        self.worker.send(&std::mem::take(&mut self.unsent));
    }
}
