//! Compiles and runs the code in the README and the manual.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[cfg(doctest)]
        #[doc = include_str!($path)]
        mod $name {}
    )*};
}

pages! {
    readme: "../../README.md",
    attributes: "../../netsync/docs/attributes.md",
    bandwidth: "../../netsync/docs/bandwidth.md",
    calls: "../../netsync/docs/calls.md",
    comparison: "../../netsync/docs/comparison.md",
    connections: "../../netsync/docs/connections.md",
    fields: "../../netsync/docs/fields.md",
    fleet: "../../netsync/docs/fleet.md",
    getting_started: "../../netsync/docs/getting-started.md",
    glossary: "../../netsync/docs/glossary.md",
    guarantees: "../../netsync/docs/guarantees.md",
    hooks: "../../netsync/docs/hooks.md",
    internals: "../../netsync/docs/internals.md",
    mirror: "../../netsync/docs/mirror.md",
    motion: "../../netsync/docs/motion.md",
    ownership: "../../netsync/docs/ownership.md",
    performance: "../../netsync/docs/performance.md",
    physics: "../../netsync/docs/physics.md",
    platforms: "../../netsync/docs/platforms.md",
    prediction: "../../netsync/docs/prediction.md",
    profiling: "../../netsync/docs/profiling.md",
    rewinding: "../../netsync/docs/rewinding.md",
    rooms: "../../netsync/docs/rooms.md",
    server: "../../netsync/docs/server.md",
    state: "../../netsync/docs/state.md",
    testing: "../../netsync/docs/testing.md",
    web: "../../netsync/docs/web.md",
}
