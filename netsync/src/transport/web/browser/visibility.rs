//! Tells a page that the browser gives no frames from one whose game has hung.

use std::{cell::Cell, time::Duration};

use bevy_platform::time::Instant;
use wasm_bindgen::{JsCast, closure::Closure};

/// A page that waits this long for a frame is not being drawn.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

thread_local! {
    /// When the frame was asked for that has yet to come.
    static ASKED_AT: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Whether the page is in a hidden tab, or is not drawn for another reason, as when it is embedded in
/// another and scrolled out of view. That is found out by asking for a frame, if `has_doubt`.
pub(super) fn is_hidden(has_doubt: bool) -> bool {
    let Some(window) = web_sys::window() else { return false };
    if has_doubt && ASKED_AT.get().is_none() {
        ASKED_AT.set(Some(Instant::now()));
        let drawn = Closure::once_into_js(|| ASKED_AT.set(None));
        let _ = window.request_animation_frame(drawn.unchecked_ref());
    }
    window.document().is_some_and(|page| page.hidden())
        || ASKED_AT.get().is_some_and(|time| time.elapsed() > LONGEST_WAIT)
}
