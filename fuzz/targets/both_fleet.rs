//! A libFuzzer entry.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    netsync_fuzz::run("both_fleet", input);
});
