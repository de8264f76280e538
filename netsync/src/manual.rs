//! The manual, with one module for each page.
//!
//! If you are new to netsync, read [Getting started](getting_started) first. The other pages can be
//! read in any order, and the [Glossary](glossary) defines the words that they share.
//!
//! | Page | Covers |
//! |---|---|
//! | [Getting started](getting_started) | Installing netsync, and two complete games |
//! | [Attributes](attributes) | Every option of `#[sync]` |
//! | [Fields](fields) | What is sent and when, and references to entities |
//! | [Hooks](hooks) | Reacting to changes, and the order in which they are applied |
//! | [Collections, hierarchy, resources and levels](state) | State that is more than a plain field |
//! | [Commands and RPCs](calls) | Calls between clients and the server, and requests with a reply |
//! | [Connections](connections) | Hosting, joining, events, settings and transports |
//! | [Ownership](ownership) | Giving an entity to a client, and letting that client write to it |
//! | [Who sees what](rooms) | Rooms, distance, your own visibility rules and private state |
//! | [Smooth motion](motion) | `SyncTransform`, interpolation, fixed steps and `Tween` |
//! | [Parents and platforms](platforms) | Keeping riders on what they ride on, and changing parents smoothly |
//! | [Prediction](prediction) | Inputs, `Simulate` and `predict`, which show a player's moves at once while the server decides |
//! | [Lag compensation](rewinding) | Judging a shot against what the shooter saw |
//! | [Physics](physics) | Networking avian's bodies and characters |
//! | [Bandwidth](bandwidth) | The budget for each client, priorities and slow links |
//! | [Profiling](profiling) | Finding out why a game sends too much or is out of sync |
//! | [Testing your game](testing) | Running a server and its clients on a simulated network |
//! | [Running a server](server) | Limits, strikes, admission, secure mode and resuming |
//! | [Shipping to the web](web) | Browsers, WebSocket, WebTransport, certificates and a reverse proxy |
//! | [More than one server](fleet) | Finding servers, hosting from home, moving players, Agones and metrics |
//! | [Coming from UNET or Mirror](mirror) | Their names beside netsync's |
//! | [Comparison](comparison) | How netsync differs from bevy_replicon and lightyear |
//! | [Performance](performance) | The benchmark's method and results |
//! | [Guarantees](guarantees) | What you can rely on, and how that is tested |
//! | [How it works inside](internals) | The path of a change, and the wire format |
//! | [Glossary](glossary) | The words that the manual uses |
//!
//! These modules exist only in the documentation, so there is nothing in them to import.

// The pages are written in the crate's `docs` folder. The build script copies them into `OUT_DIR`
// and turns their links into ones that rustdoc can follow.
macro_rules! pages {
    ($($module:ident: $file:literal,)*) => {$(
        #[doc = include_str!(concat!(env!("OUT_DIR"), "/", $file))]
        pub mod $module {}
    )*};
}

pages! {
    attributes: "attributes.md",
    bandwidth: "bandwidth.md",
    calls: "calls.md",
    comparison: "comparison.md",
    connections: "connections.md",
    fields: "fields.md",
    fleet: "fleet.md",
    getting_started: "getting-started.md",
    glossary: "glossary.md",
    guarantees: "guarantees.md",
    hooks: "hooks.md",
    internals: "internals.md",
    mirror: "mirror.md",
    motion: "motion.md",
    ownership: "ownership.md",
    performance: "performance.md",
    physics: "physics.md",
    platforms: "platforms.md",
    prediction: "prediction.md",
    profiling: "profiling.md",
    rewinding: "rewinding.md",
    rooms: "rooms.md",
    server: "server.md",
    state: "state.md",
    testing: "testing.md",
    web: "web.md",
}
