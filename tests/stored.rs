//! What a game may have saved. These texts must open in every release: add to them, never edit.

use netsync::ResumeSecret;
use serde::de::DeserializeOwned;

use crate::support::*;

/// Writing it back checks the order of the fields, which is all that a binary format keeps.
#[track_caller]
fn open<T: Serialize + DeserializeOwned>(text: &str) -> T {
    let value = serde_json::from_str(text).unwrap();
    assert_eq!(serde_json::to_string(&value).unwrap(), text);
    value
}

#[test]
fn a_saved_tween_opens_on_its_target() {
    const STANDING: &str = r#"{"target":2.5,"way":null}"#;
    const MOVING: &str = concat!(
        r#"{"target":2.5,"way":{"from":-1.0,"run":4294967295,"#,
        r#""start":{"secs":7,"nanos":250},"duration":{"secs":60,"nanos":0}}}"#,
    );
    let (mut net, []) = serve(base);
    let clock = net.server().resource::<NetClock>();
    for text in [STANDING, MOVING] {
        let tween: Tween<f32> = open(text);
        assert_eq!((tween.value(clock), tween.remaining(clock)), (2.5, Duration::ZERO));
    }
}

#[test]
fn saved_ids_and_secrets_open() {
    assert_eq!(open::<AccountId>("18446744073709551615"), AccountId(u64::MAX));
    assert_eq!(open::<ClientId>("18446744073709551615").get(), u64::MAX);
    let secret =
        |last| open::<ResumeSecret>(&format!("[0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,{last}]"));
    assert_ne!(secret(15), secret(255));
}
