//! Checks that a version of Bevy is chosen, and prepares the manual's pages for rustdoc.

use std::{env, fs, io, path::Path};

const MANUAL: &str = "docs";

/// Rustdoc uses these ids itself, so a heading that would have one of them gets `-1` appended.
const RESERVED_ANCHORS: [&str; 6] = ["fields", "help", "layout", "search", "settings", "variants"];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    // A `compile_error!` would be followed by a thousand unresolved names.
    if !cfg!(any(feature = "bevy_0_19", feature = "bevy_0_20")) {
        println!(
            "cargo::error=netsync needs to know your Bevy; turn on its feature `bevy_0_19` or `bevy_0_20`"
        );
    }
    // Some packaging tools keep only the Rust sources, and the library must still build then.
    if Path::new(MANUAL).is_dir() {
        println!("cargo::rerun-if-changed={MANUAL}");
        write_manual()?;
    }
    Ok(())
}

/// Copies each page into `OUT_DIR`, from where the `manual` module includes it.
fn write_manual() -> io::Result<()> {
    let out_dir = env::var_os("OUT_DIR").expect("Cargo sets `OUT_DIR` for a build script");
    for entry in fs::read_dir(MANUAL)? {
        let entry = entry?;
        let path = entry.path();
        if path.extension().is_some_and(|extension| extension == "md") {
            let page = rewrite_links(&fs::read_to_string(path)?);
            fs::write(Path::new(&out_dir).join(entry.file_name()), page)?;
        }
    }
    Ok(())
}

/// Replaces the target of each `[text](target)`, which is written for a git host.
fn rewrite_links(page: &str) -> String {
    let mut pieces = page.split("](");
    let mut rewritten = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (target, rest) = piece.split_at(piece.find(')').unwrap_or(0));
        rewritten += "](";
        rewritten += rustdoc_target(target).as_deref().unwrap_or(target);
        rewritten += rest;
    }
    rewritten
}

/// Returns what rustdoc needs in place of a link's target, or `None` if it can stay as it is.
fn rustdoc_target(target: &str) -> Option<String> {
    if target.contains("://") {
        return None;
    }
    // Rustdoc copies no files into its output, so a picture has to be part of the page.
    if target.ends_with(".svg") {
        let picture = fs::read(Path::new(MANUAL).join(target)).ok()?;
        let escaped: String = picture.iter().map(|byte| format!("%{byte:02X}")).collect();
        return Some(format!("data:image/svg+xml,{escaped}"));
    }
    let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
    let module = match file {
        "" => String::new(),
        _ => format!("crate::manual::{}", file.strip_suffix(".md")?.replace('-', "_")),
    };
    Some(match anchor {
        "" => module,
        _ if RESERVED_ANCHORS.contains(&anchor) => format!("{module}#{anchor}-1"),
        _ => format!("{module}#{anchor}"),
    })
}
