//! Which cases are run, and which of them side by side.

use clap::ValueEnum;

use crate::{
    libraries::Library::{self, *},
    link::LinkKind,
    run::Case,
    workloads::Workload,
};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Suite {
    /// 1,000 entities of 12 fields; each tick a tenth of them change one number.
    Stats,
    /// 1,000 transforms that walk and turn.
    Movers,
    /// `movers` through a default `SyncTransform`, at 10 Hz.
    Avatars,
    /// 100 spawns and despawns a tick, each moving for a second.
    Bullets,
    /// 2,000 movers, each with its own list of viewers, of which 5% change a tick.
    Fog,
    /// 100,000 `stats` entities, and nothing changes.
    Idle,
    /// Clients join 10,000 `stats` entities.
    Join,
    /// The 22 players and the ball of the RoboCup log that --log names, at 10 Hz.
    Match,
    /// 50,000 entities on 2 x 2 km, of which a tenth move. Each client sees 100 m around a mover.
    World,
    /// netsync alone, with ten times the entities and ten times the clients.
    Growth,
}

/// A workload with its entities and clients, and then with ten times as many of each.
pub(crate) const GROWTH: [(Workload, usize, usize); 3] =
    [(Workload::Stats, 1_000, 25), (Workload::Movers, 1_000, 25), (Workload::World, 5_000, 25)];

impl Suite {
    /// Each list of cases is compared. `clients` replaces the usual numbers of them.
    pub(crate) fn cases(self, link: LinkKind, clients: Option<usize>) -> Vec<Vec<Case>> {
        const RIVALS: &[Library] = &[Netsync, Replicon, RepliconTuned];
        let (workload, usual, libraries): (_, &[usize], &[Library]) = match self {
            Self::Stats => (
                Workload::Stats,
                &[1, 32, 256],
                &[Netsync, NetsyncOnce, NetsyncUnreliable, Replicon, RepliconTuned, RepliconDiff],
            ),
            Self::Movers => (Workload::Movers, &[1, 32, 256], RIVALS),
            Self::Avatars => (Workload::Avatars, &[32, 256], RIVALS),
            Self::Bullets => (Workload::Bullets, &[32], RIVALS),
            Self::Fog => (Workload::Fog, &[16], RIVALS),
            Self::Idle => (Workload::Idle, &[32], RIVALS),
            Self::Join => (Workload::Join, &[1, 20], RIVALS),
            Self::Match => {
                (Workload::Match, &[32], &[Netsync, NetsyncOnce, Replicon, RepliconTuned])
            }
            Self::World => (Workload::World, &[100, 500], RIVALS),
            Self::Growth => {
                let grow = |(workload, entities, usual)| {
                    let base = Case {
                        workload,
                        link,
                        clients: clients.unwrap_or(usual),
                        entities,
                        library: Netsync,
                    };
                    base.with_growth().into()
                };
                return GROWTH.map(grow).into();
            }
        };
        let side_by_side = |clients| {
            // bevy_replicon would take seconds for a tick.
            let is_feasible =
                |&&library: &&_| workload != Workload::World || clients < 500 || library == Netsync;
            let case =
                |&library| Case { workload, link, clients, entities: workload.entities(), library };
            libraries.iter().filter(is_feasible).map(case).collect()
        };
        clients
            .map_or(usual.to_vec(), |clients| vec![clients])
            .into_iter()
            .map(side_by_side)
            .collect()
    }
}

impl Case {
    pub(crate) fn with_growth(self) -> [Self; 3] {
        [
            self,
            Self { entities: 10 * self.entities, ..self },
            Self { clients: 10 * self.clients, ..self },
        ]
    }
}
