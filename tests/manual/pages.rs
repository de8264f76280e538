//! Checks that every page of the manual is published and compiled, and that no link is dead.

use std::{
    fs,
    path::{Path, PathBuf},
};

const MANUAL: &str = "netsync/docs";

#[test]
fn every_page_is_in_rustdoc_and_has_its_code_compiled() {
    for list in ["netsync/src/manual.rs", "tests/manual/lib.rs"] {
        let source = read(&in_repository(list));
        for page in pages() {
            let name = page.file_name().unwrap().to_str().unwrap();
            let listed =
                ['"', '/'].iter().any(|start| source.contains(&format!("{start}{name}\"")));
            assert!(listed, "add {name} to `pages!` in {list}");
        }
    }
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading() {
    let mut problems = Vec::new();
    for page in pages().into_iter().chain(other_pages()) {
        for link in relative_links(&page) {
            if let Err(problem) = follow(&page, &link) {
                problems.push(format!("{}: ({link}) {problem}", page.display()));
            }
        }
    }
    assert!(problems.is_empty(), "dead links:\n{}", problems.join("\n"));
}

fn follow(page: &Path, link: &str) -> Result<(), &'static str> {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    if page.starts_with(in_repository(MANUAL)) && file.contains('/') {
        return Err("leaves the manual's folder, so it would be dead on docs.rs");
    }
    let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    if !target.exists() {
        return Err("names no file");
    }
    if !anchor.is_empty() && !anchors(&target).iter().any(|heading| heading == anchor) {
        return Err("names no heading");
    }
    Ok(())
}

/// The targets of a page's links and pictures, apart from those on the web.
fn relative_links(page: &Path) -> Vec<String> {
    prose(page)
        .iter()
        .flat_map(|line| line.split("](").skip(1))
        .filter_map(|rest| rest.split_once(')'))
        .map(|(target, _)| target.to_owned())
        .filter(|target| !target.contains("://"))
        .collect()
}

/// The anchors that a git host makes of a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    prose(page)
        .iter()
        .filter(|line| line.starts_with('#'))
        .map(|line| line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-"))
        .map(|heading| heading.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', ""))
        .collect()
}

/// The lines of a page that are outside its code blocks.
fn prose(page: &Path) -> Vec<String> {
    let mut lines = Vec::new();
    let mut in_code = false;
    for line in read(page).lines() {
        if line.trim_start().starts_with("```") {
            in_code = !in_code;
        } else if !in_code {
            lines.push(line.to_owned());
        }
    }
    lines
}

fn pages() -> Vec<PathBuf> {
    entries(MANUAL).filter(|path| path.extension().is_some_and(|end| end == "md")).collect()
}

/// The pages that are read on a git host and are not part of the manual.
fn other_pages() -> impl Iterator<Item = PathBuf> {
    let folders =
        ["", "netsync", "netsync-agones", "netsync-avian", "netsync-derive"].map(in_repository);
    let folders = folders.into_iter().chain(entries("examples"));
    let readmes = folders.map(|folder| folder.join("README.md")).filter(|readme| readme.exists());
    readmes.chain(["CHANGELOG.md", "CONTRIBUTING.md"].map(in_repository))
}

fn entries(folder: &str) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(in_repository(folder)).unwrap().map(|entry| entry.unwrap().path())
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().join(path)
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}
