//! Players come and go for hours, and neither the heap nor the number of entities grows.
//!
//! `NETSYNC_SOAK_MINUTES=1440` runs a whole day.

mod game;

use std::{alloc::System, time::Duration};

use bevy_ecs::{prelude::*, resource::IsResource};
use fastrand::Rng;
use netsync::{prelude::*, testing::*};

#[global_allocator]
static HEAP: cap::Cap<System> = cap::Cap::new(System, usize::MAX);

const ROUNDS: u32 = 24;
/// Buffers and tables find their size in these.
const WARM_UP: usize = 12;

struct Soak {
    net: TestNet,
    /// Stays from the start to the end, for what might grow within a connection.
    resident: TestClient,
    visitors: [TestClient; 5],
    rng: Rng,
}

impl Soak {
    fn second(&mut self) {
        let (net, visitor) = (&mut self.net, self.visitors[self.rng.usize(..5)]);
        let is_offline =
            *net.client(visitor).resource::<ConnectionState>() == ConnectionState::Offline;
        match self.rng.u8(..12) {
            _ if is_offline => {
                let config = net.client_config(visitor).with_reconnect();
                net.client(visitor).commands().connect(config);
            }
            0 => net.client(visitor).commands().disconnect(),
            1 => net.client(visitor).commands().send_command(game::Misbehave),
            2 => net.set_link(visitor, Link::ideal().with_loss(1.0)),
            3 => net.set_frozen(visitor, true),
            _ => {
                net.set_frozen(visitor, false);
                net.set_link(visitor, Link::wan().with_loss(0.1).with_seed(self.rng.u64(..)));
            }
        }
        net.run_for(Duration::from_secs(1));
    }

    /// Brings the game to the same state each time. Returns the heap, and each app's entities.
    fn measure(&mut self) -> (usize, Vec<usize>) {
        let net = &mut self.net;
        for visitor in self.visitors {
            net.set_frozen(visitor, false);
            net.client(visitor).commands().disconnect();
        }
        game::set_paused(net, self.resident, true);
        net.run_for(game::TIMEOUT + game::GRACE_PERIOD + Duration::from_secs(2));
        net.settle();
        net.assert_in_sync();
        assert_eq!(
            *net.client(self.resident).resource::<ConnectionState>(),
            ConnectionState::Online
        );
        let count = |world: &mut World| {
            world.iter_entities().filter(|of| !of.contains::<IsResource>()).count()
        };
        let apps = [net.host_player(), self.resident].into_iter().chain(self.visitors);
        let measured = (HEAP.allocated(), apps.map(|app| count(net.client(app))).collect());
        game::set_paused(net, self.resident, false);
        measured
    }
}

#[test]
#[ignore = "it is slow; .ci/release runs it"]
fn the_heap_and_the_entity_counts_stay_flat() {
    let minutes = std::env::var("NETSYNC_SOAK_MINUTES").map_or(8, |text| text.parse().unwrap());
    let mut net = TestNet::new(game::plugin);
    let (resident, visitors) = (net.add_client(), [(); 5].map(|()| net.add_app(game::plugin)));
    net.set_link(resident, Link::wan());
    net.run_for(Duration::from_secs(2));
    let mut soak = Soak { net, resident, visitors, rng: Rng::with_seed(1) };

    let mut rounds = Vec::with_capacity(ROUNDS as usize);
    for round in 1..=ROUNDS {
        (0..60 * minutes / ROUNDS).for_each(|_| soak.second());
        let (heap, entities) = soak.measure();
        let tally = soak.net.server().resource::<game::Tally>();
        println!("round {round}: {} kB, entities {entities:?}, {tally:?}", heap / 1000);
        rounds.push((heap, entities));
    }

    let tally = soak.net.server().resource::<game::Tally>();
    assert!(tally.joins > minutes && tally.outages > 0 && tally.requests > 0, "{tally:?}");
    let (warm, _) = rounds[WARM_UP - 1];
    for (heap, entities) in &rounds {
        assert_eq!(*entities, rounds[0].1);
        assert!(*heap < warm + warm / 20, "the heap grew from {warm} to {heap} bytes");
    }
}
