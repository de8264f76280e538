//! What a game may have saved. These texts must open in every release: add to them, never edit.

use bevy_ecs::reflect::AppTypeRegistry;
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

/// A saved scene names each component, and each type inside one, by its path.
#[test]
fn reflected_types_keep_their_paths() {
    const PATHS: &[&str] = &[
        "netsync::admission::AccountId",
        "netsync::admission::ResumeSecret",
        "netsync::bandwidth::Bandwidth",
        "netsync::bandwidth::SendPriority",
        "netsync::clock::NetClock",
        "netsync::components::ClientId",
        "netsync::components::InScope",
        "netsync::components::KeepOnLeave",
        "netsync::components::LocalClient",
        "netsync::components::LocallyOwned",
        "netsync::components::Networked",
        "netsync::components::OwnedBy",
        "netsync::components::Owner",
        "netsync::components::Owns",
        "netsync::components::SendInterval",
        "netsync::interest::Viewpoint",
        "netsync::level::LevelKey",
        "netsync::lifecycle::Away",
        "netsync::lifecycle::ConnectionState",
        "netsync::lifecycle::JoinProgress",
        "netsync::lifecycle::LocalServer",
        "netsync::prediction::Predicted",
        "netsync::prediction::PredictedByAll",
        "netsync::prediction::Rewindable",
        "netsync::prediction::Step",
        "netsync::profile::report::ConnectionStats",
        "netsync::profile::report::NetProfile",
        "netsync::profile::report::PerSecond",
        "netsync::profile::report::Usage",
        "netsync::profile::report::UsageKind",
        "netsync::riding::Rideable",
        "netsync::riding::StandsOn",
        "netsync::rooms::InRoom",
        "netsync::rooms::KeepOnMove",
        "netsync::rooms::Room",
        "netsync::rooms::RoomContents",
        "netsync::traffic::NetTraffic",
        "netsync::traffic::Volume",
        "netsync::transform::MaxSpeed",
        "netsync::transform::Settings",
        "netsync::transform::SyncTransform",
        "netsync::transform::SyncVelocity",
        "netsync::transport::udp::address::ListeningOn",
        "netsync::tween::Tween<f32>",
        "netsync::tween::Way<f32>",
        "netsync::visibility::AlwaysInRange",
        "netsync::visibility::HiddenFrom",
        "netsync::visibility::InRangeOf",
        "netsync::visibility::OnlyVisibleTo",
        "netsync::visibility::RevealTo",
    ];
    let (mut net, []) = serve(base);
    let mut registry = net.server().resource::<AppTypeRegistry>().write();
    registry.register::<Tween<f32>>();
    let mut paths: Vec<_> = registry.iter().map(|ty| ty.type_info().type_path()).collect();
    paths.retain(|path| path.starts_with("netsync::"));
    paths.sort_unstable();
    // A new type fails this too, so that it gets a `#[type_path]` before anyone saves one.
    assert_eq!(paths, PATHS);
}

/// A game ships the server key that a stored private key gave it.
#[test]
fn a_stored_private_key_keeps_its_server_key() {
    let bytes = std::array::from_fn(|index| index as u8);
    let key = netsync::PrivateKey::from_bytes(bytes);
    assert_eq!(key.to_bytes(), bytes);
    assert_eq!(
        key.server_key().to_string(),
        "7a40a1defda81707e5df130723ef56558596c3b55b9eb945c964ad965c019b10"
    );
}

#[test]
fn saved_bans_and_move_ids_open() {
    let bans: Bans = open(concat!(
        r#"{"bans":[{"target":{"account":42},"message":"Cheating.","until":null},"#,
        r#"{"target":{"addresses":"203.0.113.0/24"},"message":"Bots.","until":99999999999},"#,
        r#"{"target":{"addresses":"2001:db8::/64"},"message":"Over.","until":1}]}"#,
    ));
    let in_force: Vec<_> =
        bans.iter().map(|ban| (&*ban.message, ban.time_left().is_some())).collect();
    assert_eq!(in_force, [("Cheating.", false), ("Bots.", true)]);
    let id: MoveId = open("[0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15]");
    assert_eq!(id.to_string(), "000102030405060708090a0b0c0d0e0f");
}
