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
    getting_started: "../../netsync/docs/getting-started.md",
    fields: "../../netsync/docs/fields.md",
    hooks: "../../netsync/docs/hooks.md",
    ownership: "../../netsync/docs/ownership.md",
    profiling: "../../netsync/docs/profiling.md",
    mirror: "../../netsync/docs/mirror.md",
    state: "../../netsync/docs/state.md",
    calls: "../../netsync/docs/calls.md",
    connections: "../../netsync/docs/connections.md",
    rooms: "../../netsync/docs/rooms.md",
    motion: "../../netsync/docs/motion.md",
    bandwidth: "../../netsync/docs/bandwidth.md",
    server: "../../netsync/docs/server.md",
    testing: "../../netsync/docs/testing.md",
}
