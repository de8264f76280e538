//! The fuzz targets without a fuzzer.

use std::{
    fs,
    path::{Path, PathBuf},
    thread,
};

use netsync_fuzz::{TARGETS, format_stamp, run, seeds};

#[test]
fn every_targets_seeds_get_as_far_as_the_game() {
    for target in TARGETS {
        let reached: Vec<_> = seeds(target).iter().map(|seed| run(target, seed)).collect();
        assert!(reached.iter().all(|reached| reached.joins == 1), "{target}: {reached:?}");
        let is_deep = reached.iter().any(|reached| reached.calls > 0 && reached.changes > 0);
        assert!(is_deep, "{target}: {reached:?}");
    }
}

/// Each case is in the folder of its target, under a name that says what it did.
///
/// A case is only bytes. If the format changed under it, netsync would refuse it at the first of
/// them, and it would pass without testing anything. So a file beside it records the format that it
/// was saved in and how far it gets, and both have to be as they were.
#[test]
fn what_the_fuzzer_has_found_stays_fixed() {
    let stamp = format_stamp();
    let mut problems = Vec::new();
    let cases = saved_cases();
    assert!(!cases.is_empty(), "there are no cases");
    for case in cases {
        println!("{}", case.display());
        let target = case.parent().unwrap().file_name().unwrap().to_str().unwrap().to_owned();
        assert!(TARGETS.contains(&target.as_str()), "`{target}` is not a target");
        let input = fs::read(&case).unwrap();
        // A thread has apps of its own, so that no case depends on those before it.
        let reached = thread::spawn(move || run(&target, &input)).join().unwrap();
        let found = format!("format {stamp}\n{reached:?}\n");
        let record = case.with_extension("expected");
        let expected = fs::read_to_string(&record).unwrap_or_default();
        if !found.lines().eq(expected.lines()) {
            problems
                .push(format!("{} has\n{expected}but the case gives\n{found}", record.display()));
        }
    }
    assert!(
        problems.is_empty(),
        "{}\nThese cases may not test what they were saved for. CONTRIBUTING.md says how to renew one.",
        problems.join("\n"),
    );
}

fn saved_cases() -> Vec<PathBuf> {
    let mut cases = Vec::new();
    for folder in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("cases")).unwrap() {
        for file in fs::read_dir(folder.unwrap().path()).unwrap() {
            let path = file.unwrap().path();
            if path.extension().is_none_or(|extension| extension != "expected") {
                cases.push(path);
            }
        }
    }
    cases
}
