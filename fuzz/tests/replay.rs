//! The fuzz targets without a fuzzer.

use std::{fs, path::Path};

use netsync_fuzz::{TARGETS, run, seeds};

#[test]
fn every_targets_seeds_get_as_far_as_the_game() {
    for target in TARGETS {
        let reached: Vec<_> = seeds(target).iter().map(|seed| run(target, seed)).collect();
        assert!(reached.iter().all(|reached| reached.joins == 1), "{target}: {reached:?}");
        let is_deep = reached.iter().any(|reached| reached.calls > 0 && reached.changes > 0);
        assert!(is_deep, "{target}: {reached:?}");
    }
}

/// Each is in the folder of its target, under a name that says what it did.
#[test]
fn what_the_fuzzer_has_found_stays_fixed() {
    let mut cases = 0;
    for target in TARGETS {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("cases").join(target);
        for case in fs::read_dir(folder).into_iter().flatten() {
            let path = case.unwrap().path();
            println!("{}", path.display());
            run(target, &fs::read(path).unwrap());
            cases += 1;
        }
    }
    assert!(cases > 0);
}
