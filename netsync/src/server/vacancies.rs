//! Tells clients of the level objects that are gone.
//!
//! A client that loses sight of a level object keeps its copy, so it has to hear when the object
//! goes. But that would give a hidden object away. So a client is told only once it could have seen
//! the object, at any distance. One that joins later has never been shown it, and is told nothing.

use std::collections::BTreeMap;

use bevy_ecs::prelude::*;

use super::{Server, frames::rpc, groups::audience::Audience};
use crate::{
    base::running::Running,
    schema::{call_type::Outgoing, calls::To},
    world::{
        level,
        level::{Spot, Vacancy, VacatedSpots},
        sight::{rooms, view::View},
    },
};

/// So many keys of any usual length fit an RPC.
const SPOTS_PER_RPC: usize = 256;

/// A vacated spot of which some clients have yet to hear.
struct Untold {
    /// Who saw the object at its last tick there. If it was not replicated, nobody did.
    audience: Option<Audience>,
    clients: Vec<Entity>,
}

#[derive(Default)]
pub(super) struct Vacancies {
    untold: BTreeMap<Spot, Untold>,
    /// The count of changes of rooms when those were last looked at. Nothing else can let a client
    /// pass an audience's rules.
    room_changes: u64,
}

/// Sends each client the spots that it may hear of now.
pub(super) fn announce(world: &mut World) {
    let vacancies = level::take_vacancies(world);
    let news = Running::<Server>::with(world, |server, world| server.sort_out(world, vacancies));
    for (client, spots) in news.unwrap_or_default() {
        for spots in spots.chunks(SPOTS_PER_RPC) {
            rpc::send(world, To::Client(client), Outgoing::new(VacatedSpots(spots.to_vec()), None));
        }
    }
}

impl Server {
    /// Whether the client may not be told that the spot is vacated.
    #[cfg(feature = "testing")]
    pub(crate) fn withholds_vacancy(&self, spot: &Spot, client: Entity) -> bool {
        self.vacancies.untold.get(spot).is_some_and(|untold| untold.clients.contains(&client))
    }

    /// Takes on the `new` vacancies, and returns the spots that each client is to be told of.
    fn sort_out(&mut self, world: &World, new: Vec<Vacancy>) -> BTreeMap<Entity, Vec<Spot>> {
        let mut news = BTreeMap::<_, Vec<_>>::new();
        let room_changes = rooms::change_count(world);
        if new.is_empty() && room_changes == self.vacancies.room_changes {
            return news;
        }
        self.vacancies.room_changes = room_changes;

        for Vacancy { spot, object } in new {
            let audience = self.groups.audience(object).cloned();
            self.vacancies.untold.insert(spot, Untold { audience, clients: self.peers.entities() });
        }
        self.vacancies.untold.retain(|spot, Untold { audience, clients }| {
            if !level::is_vacant(world, spot) {
                return false;
            }
            clients.retain(|&client| {
                // A client that leaves the room despawns its copy with the room.
                let (room, _) = *spot;
                let is_there =
                    |view: &&View| room.is_none_or(|room| view.membership(room).is_some());
                let Some(view) = world.get::<View>(client).filter(is_there) else { return false };
                let may_know =
                    audience.as_ref().is_some_and(|audience| audience.may_include(client, view));
                if may_know {
                    news.entry(client).or_default().push(spot.clone());
                }
                !may_know
            });
            !clients.is_empty()
        });
        news
    }
}
