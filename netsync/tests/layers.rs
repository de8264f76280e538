//! Checks that the source imports only downwards, and that each format has one owner.

use std::{fs, path::Path};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The modules of the crate's root, from the lowest layer up. A module may import those of earlier
/// rows, and no other of its own row.
const LAYERS: &[&[&str]] = &[
    &["base"],
    &["wire"],
    &["transport"],
    &["link"],
    &["schema"],
    &["world"],
    &["server", "client"],
    &["session"],
    &["discovery", "profile"],
    &["app", "reflect", "manual"],
    &["commands", "plugin"],
    // The test kit builds whole apps, as a game does.
    &["testing"],
];

/// Names that only some files may use, with the beginnings of those files' paths.
const OWNERS: &[(&str, &[&str])] = &[
    ("bincode", &["wire/value/"]),
    ("igd_next", &["transport/router.rs"]),
    ("mdns_sd", &["transport/lan.rs"]),
    ("renet", &["link/reliable/"]),
    ("snow", &["transport/udp/noise.rs"]),
    ("tokio", &["transport/web/native/"]),
    ("web_sys", &["transport/web/browser/"]),
    // Messages are the business of `wire`, and the datagrams around them that of `link` and UDP.
    ("Writer", &["wire/", "link/", "transport/udp/", "transport/tokens/"]),
    ("varint", &["wire/", "link/", "transport/udp/", "transport/tokens/"]),
    ("sized", &["wire/", "link/", "transport/udp/", "transport/tokens/"]),
];

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|row| row.contains(&module))
}

/// What a file says, apart from its comments.
#[derive(Default)]
struct Mentions {
    /// The items of the crate's root that it names, in imports and in any other path.
    roots: Vec<String>,
    names: Vec<String>,
}

impl Mentions {
    /// `depth` is how many modules lie between the crate's root and these tokens.
    fn collect(&mut self, tokens: TokenStream, depth: usize) {
        let tokens: Vec<TokenTree> = tokens.into_iter().collect();
        let text = |at: Option<usize>| match at.and_then(|at| tokens.get(at)) {
            Some(TokenTree::Group(_)) | None => String::new(),
            Some(token) => token.to_string(),
        };
        for (at, token) in tokens.iter().enumerate() {
            if let TokenTree::Group(group) = token {
                let is_module = text(at.checked_sub(2)) == "mod";
                self.collect(group.stream(), depth + usize::from(is_module));
            }
            let TokenTree::Ident(name) = token else { continue };
            self.names.push(name.to_string());
            // `$crate` is expanded in a game's code, not here.
            let is_root = (name == "crate" || name == "netsync") && text(at.checked_sub(1)) != "$";
            if is_root {
                self.add_roots(&tokens[at + 1..], 0);
            } else if name == "super" {
                self.add_roots(&tokens[at + 1..], depth.saturating_sub(1));
            }
        }
    }

    /// Follows the rest of a path that has got to `depth` modules below the root.
    fn add_roots(&mut self, rest: &[TokenTree], depth: usize) {
        if let [TokenTree::Punct(colon), TokenTree::Punct(_), rest @ ..] = rest
            && colon.as_char() == ':'
        {
            self.add_segment(rest, depth);
        }
    }

    fn add_segment(&mut self, path: &[TokenTree], depth: usize) {
        match path {
            [TokenTree::Ident(name), rest @ ..] if name == "super" => {
                self.add_roots(rest, depth.saturating_sub(1));
            }
            [TokenTree::Group(list), ..] if list.delimiter() == Delimiter::Brace => {
                let list: Vec<TokenTree> = list.stream().into_iter().collect();
                for path in list.split(|token| token.to_string() == ",") {
                    self.add_segment(path, depth);
                }
            }
            [first, ..] if depth == 0 => self.roots.push(first.to_string()),
            _ => {}
        }
    }
}

/// The rules that the file at `path`, under `src`, breaks.
fn violations(path: &str, source: &str) -> Vec<String> {
    let modules: Vec<&str> =
        path.trim_end_matches(".rs").trim_end_matches("/mod").split('/').collect();
    let own = modules[0];
    let Some(own_layer) = layer(own) else {
        return vec![format!("{path} is in no layer; add `{own}` to `LAYERS`")];
    };
    let mut mentions = Mentions::default();
    mentions.collect(source.parse().expect("the source is Rust"), modules.len());

    let mut found = Vec::new();
    for root in mentions.roots {
        match layer(&root) {
            Some(theirs) if theirs < own_layer || root == own => {}
            Some(_) => found.push(format!("{path} imports `{root}`, which is not below `{own}`")),
            // A re-export would hide the layer that the item is from.
            None => found.push(format!("{path} uses `crate::{root}`; name the item's own module")),
        }
    }
    for (name, owners) in OWNERS {
        let is_owner = owners.iter().any(|owner| path.starts_with(owner));
        if !is_owner && mentions.names.iter().any(|used| used == name) {
            found.push(format!("{path} uses `{name}`, which belongs to {owners:?}"));
        }
    }
    found
}

/// Appends the paths, under `root`, of the source files in `folder`.
fn list_sources(root: &Path, folder: &str, paths: &mut Vec<String>) {
    for entry in fs::read_dir(root.join(folder)).unwrap() {
        let path = format!("{folder}{}", entry.unwrap().file_name().display());
        if root.join(&path).is_dir() {
            list_sources(root, &format!("{path}/"), paths);
        } else if path.ends_with(".rs") && path != "lib.rs" {
            paths.push(path);
        }
    }
}

#[test]
fn the_source_keeps_to_its_layers() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut paths = Vec::new();
    list_sources(&root, "", &mut paths);
    assert!(paths.iter().any(|path| path == "server/mod.rs"), "found only {paths:?}");
    let mut found = Vec::new();
    for path in paths {
        found.extend(violations(&path, &fs::read_to_string(root.join(&path)).unwrap()));
    }
    assert!(found.is_empty(), "\n{}", found.join("\n"));
}

#[test]
fn every_way_to_import_upwards_is_caught() {
    let cases = [
        ("base/clock.rs", "use crate::wire::Reader;"),
        ("wire/bits.rs", "use crate::{base::lock, schema::{Schema, hook}};"),
        ("server/mod.rs", "use crate::client::Client;"),
        ("client/owner/mod.rs", "fn f() { let _ = vec![crate::server::tick]; }"),
        ("server/mod.rs", "use super::client;"),
        ("world/sight/view.rs", "use super::{super::super::{server}, rooms};"),
        ("world/level.rs", "mod tests { use super::super::super::session; }"),
        ("base/clock.rs", "use crate::Room;"),
        ("base/clock.rs", "use netsync::Room;"),
        ("base/clock.rs", "use crate::*;"),
        ("schema/format.rs", "use bincode::config;"),
        ("link/lanes.rs", "use renet::RenetClient;"),
        ("unlisted.rs", ""),
    ];
    for (path, source) in cases {
        assert_eq!(violations(path, source).len(), 1, "{path}: {source}");
    }
}

#[test]
fn imports_downwards_and_links_in_docs_pass() {
    let source = "
        //! See [`Room`](crate::Room).
        use super::{Server, groups};
        use crate::{base::lock, server::watch, world::level};
        pub(crate) fn f() {}
        mod tests { use super::super::*; }
    ";
    assert_eq!(violations("server/clock.rs", source), [""; 0]);
}
