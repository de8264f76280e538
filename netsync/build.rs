//! A `compile_error!` would be followed by a thousand unresolved names.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if !cfg!(any(feature = "bevy_0_19", feature = "bevy_0_20")) {
        println!(
            "cargo::error=netsync needs to know your Bevy; turn on its feature `bevy_0_19` or `bevy_0_20`"
        );
    }
}
