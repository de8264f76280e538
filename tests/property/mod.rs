//! Random edits over random bad links, against the guarantees.
//!
//! `NETSYNC_SEEDS=1000` runs more seeds, and `NETSYNC_SEEDS=17..18` just one.

mod fighters;
mod game;
mod holdings;
mod movers;
mod paths;
mod scenery;
mod script;
mod sight;
mod vandal;

use crate::support::*;
use game::{History, Seen};
use script::Script;

fn seeds() -> std::ops::Range<u64> {
    let text = std::env::var("NETSYNC_SEEDS").unwrap_or_else(|_| "30".into());
    let (start, end) = text.split_once("..").unwrap_or(("0", &text));
    start.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn the_guarantees_hold_for_random_edits_on_random_links() {
    let (mut checked, mut failed) = (0, Vec::new());
    for seed in seeds() {
        match std::panic::catch_unwind(|| run(seed)) {
            Ok(hooks) => checked += hooks,
            Err(_) => {
                eprintln!("seed {seed} failed");
                failed.push(seed);
            }
        }
    }
    assert_eq!(failed, [0; 0], "these seeds failed");
    assert!(checked > 0);
}

/// In these, an entity leaves a player's sight and is back at once, while it is predicted or has a `timed`
/// change waiting.
#[test]
fn the_guarantees_hold_for_seeds_that_have_failed() {
    for seed in [66, 71, 144, 160] {
        assert!(run(seed) > 0);
    }
}

/// Whole ticks, hooks and the order of calls are checked by the game as they happen.
fn run(seed: u64) -> usize {
    clear_logs();
    let mut script = Script::new(seed);
    for _ in 0..150 {
        script.step();
    }
    script.calm_down();
    let Script { mut net, mut players, has_grid, .. } = script;

    // The last despawns may take away level objects that the server has since loaded again.
    net.settle();
    for player in &mut players {
        holdings::load_level(net.client(player.client));
        player.given_parents.take_back(net.client(player.client));
    }

    // Convergence and privacy.
    net.settle();
    net.assert_in_sync();
    let history = net.server().resource::<History>().clone();
    for player in &players {
        let endings = net.client(player.client).resource::<Endings>().own.clone();
        assert_eq!(net.state(player.client), ConnectionState::Online, "{endings:?}");
        game::assert_final(net.client(player.client), player.rpcs);
        let client = net.client_entity(player.client);
        let mut seen = 0;
        for (entity, expected) in
            net.server().run_system_cached_with(sight::expected, (client, has_grid)).unwrap()
        {
            let is_seen = net.replica(player.client, entity).is_some();
            assert!(
                expected.is_none_or(|expected| expected == is_seen),
                "{entity} is seen: {is_seen}"
            );
            seen += usize::from(is_seen);
        }
        assert_eq!(all_with::<InScope>(net.client(player.client)).len(), seen);
        scenery::assert_final(&mut net, player.client);
        holdings::assert_final(&mut net, player.client);
        fighters::assert_final(&mut net, player.client);
        assert_eq!(history.commands_from(player.number), player.commands);
    }

    // Only changes.
    let bytes =
        |net: &TestNet| players.iter().map(|p| net.bytes_received(p.client)).collect::<Vec<_>>();
    let before = bytes(&net);
    for _ in 0..20 {
        game::touch_everything(net.server());
        net.step();
    }
    assert_eq!(bytes(&net), before);
    players.iter().map(|player| net.client(player.client).resource::<Seen>().hooks).sum()
}
