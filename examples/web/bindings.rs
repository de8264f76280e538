//! Does what `wasm-bindgen --target web` does. That program must have the version of the game's own
//! wasm-bindgen, which this one gets from the workspace's lock file.

use std::{env, error::Error};

use wasm_bindgen_cli_support::Bindgen;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, wasm, folder] = &env::args_os().collect::<Vec<_>>()[..] else {
        return Err("usage: web-bindings WASM_FILE OUTPUT_FOLDER".into());
    };
    Bindgen::new()
        .input_path(wasm)
        .web(true)?
        .out_name("game")
        .omit_default_module_path(false)
        .typescript(false)
        .remove_name_section(true)
        .generate(folder)?;
    Ok(())
}
