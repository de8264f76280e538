# shellcheck shell=bash
# Builds a crate of this workspace for the web. Source it from the workspace's root.

source .ci/common

web_target=$(cargo metadata --no-deps --format-version 1 | grep -oE '"target_directory":"[^"]*' | cut -d'"' -f4)/wasm
triple=wasm32-unknown-unknown

# Runs cargo with a compiler that has the target, which it first installs if there is none.
wasm_cargo() {
    local conda=$web_target/toolchain path=$PATH
    if [ -d "$(rustc --print target-libdir --target $triple)" ]; then
        :
    elif [ -d "$conda/lib/rustlib/$triple" ]; then
        path=$conda/bin:$PATH
    elif ! rustup target add $triple >&2; then
        if ! command -v micromamba >/dev/null; then
            echo "Install Rust's target $triple, with rustup or your system's packages." >&2
            exit 1
        fi
        # conda-forge has the target only for its own compiler.
        step micromamba create -q -y -p "$conda" -c conda-forge rust=1.96.0 rust-std-$triple=1.96.0
        path=$conda/bin:$PATH
    fi
    PATH=$path cargo "$1" --target $triple --target-dir "$web_target" "${@:2}"
}

# Leaves game.js and game_bg.wasm in a folder.
# Usage: build_page PROFILE NAME FOLDER CARGO_ARGUMENT...
build_page() {
    wasm_cargo build --profile "$1" "${@:4}"
    cargo run --release -p web-bindings -- "$web_target/$triple/${1/#dev/debug}/$2.wasm" "$3"
}
