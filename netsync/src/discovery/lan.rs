//! Advertises a listed server on the local network, and keeps an entity for each that a search finds.

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use bevy_ecs::prelude::*;

use super::{
    asking::AnswerReader,
    info::{LanSearch, OnLan},
    listing::Listing,
};
use crate::{
    base::pace::Ticker,
    transport::{
        address::ListeningOn,
        lan::{Advertisement, Browser, Sighting},
        udp::prober::{Place, ProbeId, Prober},
    },
};

/// The most servers that a search keeps track of.
const MAX_SERVERS: usize = 256;
const SEARCH_INTERVAL: Duration = Duration::from_secs(5);
/// A server that doesn't answer is forgotten once it has not been advertised for this long.
const MEMORY: Duration = Duration::from_secs(15);

/// What is being advertised.
pub(super) struct Advertised {
    game: String,
    socket: Option<SocketAddr>,
    _advertisement: Option<Advertisement>,
}

pub(super) fn advertise(
    listing: Option<Res<Listing>>,
    listening: Option<Res<ListeningOn>>,
    mut current: Local<Option<Advertised>>,
) {
    let game = listing.as_ref().and_then(|listing| listing.lan_game.as_ref());
    let Some((game, listening)) = game.zip(listening) else {
        *current = None;
        return;
    };
    let ipv4 = listening.addresses().iter().filter(|address| address.is_ipv4());
    let socket = ipv4.min_by_key(|address| address.ip().is_loopback()).copied();
    if current.as_ref().is_some_and(|current| current.game == *game && current.socket == socket) {
        return;
    }
    let started = match socket {
        Some(socket) => Advertisement::start(game, socket).map_err(|error| error.to_string()),
        None => Err("the server has no UDP socket for IPv4".into()),
    };
    if let Err(problem) = &started {
        log::error!(target: "netsync", "can't advertise on the local network: {problem}");
    }
    *current = Some(Advertised { game: game.clone(), socket, _advertisement: started.ok() });
}

/// A server that has been advertised.
struct Candidate {
    name: String,
    addresses: Vec<SocketAddr>,
    advertised_at: Duration,
    /// It has this while it answers.
    entity: Option<Entity>,
}

pub(super) struct Search {
    wish: LanSearch,
    /// This is `None` if it could not be started.
    browser: Option<Browser>,
    again: Ticker,
    prober: Prober,
    candidates: BTreeMap<ProbeId, Candidate>,
}

impl Search {
    fn start(wish: &LanSearch) -> Self {
        let browser = Browser::start(&wish.0).inspect_err(
            |error| log::error!(target: "netsync", "can't search the local network: {error}"),
        );
        let mut again = Ticker::new(SEARCH_INTERVAL);
        again.fires(Duration::ZERO);
        Self {
            wish: wish.clone(),
            browser: browser.ok(),
            again,
            prober: Prober::default(),
            candidates: BTreeMap::new(),
        }
    }

    fn forget(&mut self, commands: &mut Commands, is_gone: impl Fn(&Candidate) -> bool) {
        for (id, candidate) in self.candidates.extract_if(.., |_, candidate| is_gone(candidate)) {
            self.prober.remove(id);
            if let Some(entity) = candidate.entity {
                commands.entity(entity).try_despawn();
            }
        }
    }

    fn note(&mut self, name: String, addresses: Vec<SocketAddr>, now: Duration) {
        let known = self.candidates.iter_mut().find(|(_, candidate)| candidate.name == name);
        if let Some((&id, candidate)) = known {
            candidate.advertised_at = now;
            if candidate.entity.is_some() || candidate.addresses == addresses {
                return;
            }
            self.candidates.remove(&id);
            self.prober.remove(id);
        }
        if self.candidates.len() < MAX_SERVERS {
            let id = self.prober.add(Place::AnyOf(addresses.clone()));
            self.candidates
                .insert(id, Candidate { name, addresses, advertised_at: now, entity: None });
        }
    }
}

pub(super) fn search(
    wish: Option<Res<LanSearch>>,
    mut current: Local<Option<Search>>,
    mut answers: AnswerReader,
    found: Query<(), With<OnLan>>,
    mut commands: Commands,
) {
    if let Some(mut ended) = current.take_if(|search| Some(&search.wish) != wish.as_deref()) {
        ended.forget(&mut commands, |_| true);
    }
    let Some(wish) = wish else { return };
    let search = current.get_or_insert_with(|| Search::start(&wish));
    let Some(browser) = &mut search.browser else { return };
    let now = answers.time.elapsed();
    let sightings: Vec<_> = browser.sightings().collect();
    if search.again.fires(answers.time.delta()) {
        browser.ask_again();
    }
    // The game may have despawned an entity along with its menu.
    for candidate in search.candidates.values_mut() {
        candidate.entity.take_if(|entity| !found.contains(*entity));
    }
    for sighting in sightings {
        match sighting {
            Sighting::Found(name, addresses) => search.note(name, addresses, now),
            Sighting::Withdrawn(name) => {
                search.forget(&mut commands, |candidate| candidate.name == name)
            }
        }
    }
    for (id, info) in answers.poll(&mut search.prober) {
        let Some(candidate) = search.candidates.get_mut(&id) else { continue };
        match (info, candidate.entity) {
            (Ok(info), Some(entity)) => {
                commands.entity(entity).try_insert(info);
            }
            (Ok(info), None) => candidate.entity = Some(commands.spawn((OnLan, info)).id()),
            (Err(_), Some(entity)) => {
                commands.entity(entity).try_despawn();
                candidate.entity = None;
            }
            (Err(_), None) => {}
        }
    }
    search.forget(&mut commands, |candidate| {
        candidate.entity.is_none() && now - candidate.advertised_at > MEMORY
    });
}
