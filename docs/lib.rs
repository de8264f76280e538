//! Compiles and runs the code in the README and the manual.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[cfg(doctest)]
        #[doc = include_str!($path)]
        mod $name {}
    )*};
}

pages! {
    readme: "../README.md",
    getting_started: "getting-started.md",
    fields: "fields.md",
    hooks: "hooks.md",
    ownership: "ownership.md",
    profiling: "profiling.md",
    mirror: "mirror.md",
    state: "state.md",
    calls: "calls.md",
    connections: "connections.md",
    rooms: "rooms.md",
    motion: "motion.md",
    bandwidth: "bandwidth.md",
    server: "server.md",
    testing: "testing.md",
}
