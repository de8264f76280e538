//! Games in real Chromium. `run` beside this file builds what they need, and starts them.

mod chromium;
mod examples;
mod faults;
mod proxy;
mod quick;
mod support;
