//! Keeps a page's frames from starving its other tasks, by which packets reach the game.
//!
//! After a key event, Chromium draws a frame before it does anything else. So while a key is held and
//! frames take longer than it does to repeat, no message arrives at all. The only cure is to ask for
//! the next frame from a task that has waited its turn. The game's window asks for the frames, so
//! a page that is found starving gets its `requestAnimationFrame` wrapped.

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use bevy_platform::time::Instant;
use js_sys::{Function, Reflect};
use wasm_bindgen::{JsCast, JsValue, closure::Closure};
use web_sys::Window;

/// For how long frames wait their turn after the page was last found starving.
const COURTESY: Duration = Duration::from_secs(3);

#[derive(Default)]
struct State {
    /// Whether the task that an earlier frame has queued is still waiting.
    is_probing: bool,
    /// This is `None` until the page's functions are wrapped.
    starved_at: Option<Instant>,
    /// The frames that were asked for with a delay, each with the browser's own id once it has one.
    /// Their keys are negative, and so are never mistaken for the browser's.
    delayed: BTreeMap<i32, Option<JsValue>>,
    last_key: i32,
}

thread_local! {
    static STATE: RefCell<State> = RefCell::default();
}

/// Call this once in each frame.
pub(super) fn check() {
    let Some(window) = web_sys::window() else { return };
    if !STATE.with_borrow_mut(|state| std::mem::replace(&mut state.is_probing, true)) {
        queue(&window, || STATE.with_borrow_mut(|state| state.is_probing = false));
    } else if STATE.with_borrow_mut(|state| state.starved_at.replace(Instant::now())).is_none()
        && let Err(error) = wrap_frames(window)
    {
        log::warn!(target: "netsync::web", "a held key may hold up packets: {error:?}");
    }
}

fn queue(window: &Window, task: impl FnOnce() + 'static) {
    let _ = window.set_timeout_with_callback(Closure::once_into_js(task).unchecked_ref());
}

fn wrap_frames(window: Window) -> Result<(), JsValue> {
    let names = ["requestAnimationFrame", "cancelAnimationFrame"].map(JsValue::from);
    let original = |name| Reflect::get(&window, name)?.dyn_into::<Function>();
    let (request, cancel) =
        (original(&names[0])?.bind0(&window), original(&names[1])?.bind0(&window));
    let page = window.clone();
    let request = Closure::<dyn Fn(Function) -> JsValue>::new(move |callback| {
        request_frame(&page, &request, callback)
    });
    let cancel = Closure::<dyn Fn(JsValue)>::new(move |id| cancel_frame(&cancel, id));
    Reflect::set(&window, &names[0], &request.into_js_value())?;
    Reflect::set(&window, &names[1], &cancel.into_js_value())?;
    Ok(())
}

fn request_frame(window: &Window, request: &Function, callback: Function) -> JsValue {
    let key = STATE.with_borrow_mut(|state| {
        // Once other tasks have had their turn, a frame must not wait again. A window asks anew after
        // each move of the mouse, and would never get one.
        state.starved_at.filter(|time| state.is_probing && time.elapsed() < COURTESY)?;
        state.last_key = state.last_key.checked_sub(1).unwrap_or(-1);
        state.delayed.insert(state.last_key, None);
        Some(state.last_key)
    });
    let Some(key) = key else {
        return request.call1(&JsValue::NULL, &callback).unwrap_or_default();
    };
    let request = request.clone();
    queue(window, move || {
        if STATE.with_borrow(|state| state.delayed.contains_key(&key)) {
            let draw = Closure::once_into_js(move |time: JsValue| {
                STATE.with_borrow_mut(|state| state.delayed.remove(&key));
                callback.call1(&JsValue::NULL, &time)
            });
            let id = request.call1(&JsValue::NULL, &draw).ok();
            STATE.with_borrow_mut(|state| state.delayed.insert(key, id));
        }
    });
    key.into()
}

fn cancel_frame(cancel: &Function, id: JsValue) {
    let key = id.as_f64().unwrap_or_default() as i32;
    if let Some(id) = STATE.with_borrow_mut(|state| state.delayed.remove(&key)).unwrap_or(Some(id))
    {
        let _ = cancel.call1(&JsValue::NULL, &id);
    }
}
