//! The page's end of a worker. The messages between the two are listed in `worker.js`.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    sync::atomic::{AtomicU64, Ordering},
};

use js_sys::{Array, Uint8Array};
use wasm_bindgen::{JsCast, JsValue, closure::Closure};
use web_sys::{Blob, BlobPropertyBag, MessageEvent, Url, Worker};

use super::visibility;
use crate::{
    base::reason::DisconnectReason,
    transport::{failure, web::url::WebUrl},
};

const NO_WORKER: &str = "the page can't start a worker; its policy has to allow `worker-src blob:`";

/// What a worker reports.
pub(super) enum Event {
    /// A WebSocket comes with its greeting.
    Opened(Option<Vec<u8>>),
    Frame(Vec<u8>),
    Ended(String),
}

struct Running {
    worker: Worker,
    _listener: Closure<dyn FnMut(JsValue)>,
}

thread_local! {
    /// A transport has to be `Send`, and JavaScript's objects are not.
    static WORKERS: RefCell<BTreeMap<u64, Running>> = const { RefCell::new(BTreeMap::new()) };

    /// The script is part of the library, so that a game has no file to ship with it.
    static SCRIPT: Result<String, JsValue> = script_url();

    /// A worker takes a few of the page's frames to start, and a game's first frames are slow. So the
    /// next one is started early, or WebTransport would lose to its fallback.
    static SPARE: RefCell<Option<Worker>> = const { RefCell::new(None) };
}

fn script_url() -> Result<String, JsValue> {
    let options = BlobPropertyBag::new();
    options.set_type("text/javascript");
    let parts = Array::of1(&include_str!("worker.js").into());
    Url::create_object_url_with_blob(&Blob::new_with_str_sequence_and_options(&parts, &options)?)
}

/// Dropping this has the worker send what is left, and end.
pub(super) struct WorkerId(u64);

impl WorkerId {
    pub(super) fn start(
        url: &WebUrl,
        mut report: impl FnMut(Event) + 'static,
    ) -> Result<Self, DisconnectReason> {
        static NEXT: AtomicU64 = AtomicU64::new(0);

        let start = || SCRIPT.with(Clone::clone).and_then(|script| Worker::new(&script));
        let worker = SPARE.take().map_or_else(start, Ok);
        SPARE.set(start().ok());
        let worker = worker.map_err(|_| failure(NO_WORKER))?;
        let own = worker.clone();
        let listener = Closure::new(move |event: JsValue| match event.dyn_into::<MessageEvent>() {
            Ok(event) => read(&own, &event.data().unchecked_into(), &mut report),
            Err(_) => {
                SPARE.set(None);
                report(Event::Ended(NO_WORKER.into()));
            }
        });
        worker.set_onmessage(Some(listener.as_ref().unchecked_ref()));
        worker.set_onerror(Some(listener.as_ref().unchecked_ref()));
        post(&worker, &["open".into(), url.to_string().into(), byte_arrays(&url.hashes)]);
        let id = NEXT.fetch_add(1, Ordering::Relaxed);
        WORKERS
            .with_borrow_mut(|workers| workers.insert(id, Running { worker, _listener: listener }));
        Ok(Self(id))
    }

    /// Even without frames, this shows that the game runs.
    pub(super) fn send(&self, frames: &[Vec<u8>]) {
        WORKERS.with_borrow(|workers| {
            if let Some(running) = workers.get(&self.0) {
                post(&running.worker, &["send".into(), byte_arrays(frames)]);
            }
        });
    }
}

impl Drop for WorkerId {
    fn drop(&mut self) {
        if let Some(running) = WORKERS.with_borrow_mut(|workers| workers.remove(&self.0)) {
            running.worker.set_onmessage(None);
            running.worker.set_onerror(None);
            post(&running.worker, &["close".into()]);
        }
    }
}

fn read(worker: &Worker, message: &Array, report: &mut impl FnMut(Event)) {
    let bytes = |value: JsValue| value.dyn_into::<Uint8Array>().ok().map(|array| array.to_vec());
    let content = message.get(1);
    match message.get(0).as_string().as_deref() {
        Some("opened") => report(Event::Opened(bytes(content))),
        Some("frames") => {
            let frames: Array = content.unchecked_into();
            for frame in frames.iter().filter_map(bytes) {
                report(Event::Frame(frame));
            }
            // A worker sends a batch without frames only when it misses the game.
            post(worker, &["taken".into(), visibility::is_hidden(frames.length() == 0).into()]);
        }
        _ => report(Event::Ended(content.as_string().unwrap_or_default())),
    }
}

fn byte_arrays(slices: &[impl AsRef<[u8]>]) -> JsValue {
    slices.iter().map(|bytes| Uint8Array::from(bytes.as_ref())).collect::<Array>().into()
}

fn post(worker: &Worker, message: &[JsValue]) {
    // Only a value that can't be copied makes this fail.
    let _ = worker.post_message(&message.iter().collect::<Array>());
}
