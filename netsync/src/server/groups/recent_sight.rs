//! What each client saw in the last moments.
//!
//! A client may name only the entities that it sees. But its message takes a while to arrive, so an
//! entity that has just left its sight counts too. Nothing is kept for each pair of a client and an
//! entity: only the audiences and the views that have just been replaced.

use std::{ops::Range, time::Duration};

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use smallvec::SmallVec;

use super::audience::Audience;
use crate::{base::time::Tick, server::clock::ServerClock, world::sight::view::View};

/// How long an entity that a client has lost sight of still counts as seen.
const MEMORY: Duration = Duration::from_secs(2);

/// An audience or a view that has been replaced.
struct Past<T> {
    value: T,
    /// The ticks in which it held.
    ticks: Range<Tick>,
    /// When it stops counting, on the server's clock.
    expires: Duration,
}

/// An entity's present audience, and the tick since which it holds.
#[derive(Clone, Copy)]
pub(super) struct Present<'a> {
    pub(super) audience: &'a Audience,
    pub(super) since: Tick,
}

#[derive(Default)]
pub(crate) struct RecentSight {
    /// By entity, oldest first.
    audiences: EntityHashMap<SmallVec<[Past<Audience>; 1]>>,
    /// By client, oldest first.
    views: EntityHashMap<Vec<Past<View>>>,
    next_sweep: Duration,
}

impl RecentSight {
    /// Notes that an entity loses its audience in this tick.
    pub(super) fn replace_audience(&mut self, entity: Entity, old: Present, clock: &ServerClock) {
        let past = Past {
            value: old.audience.clone(),
            ticks: old.since..clock.tick,
            expires: clock.now + MEMORY,
        };
        self.audiences.entry(entity).or_default().push(past);
    }

    /// Notes that a client loses its view in this tick.
    pub(crate) fn replace_view(&mut self, client: Entity, old: View, clock: &ServerClock) {
        let views = self.views.entry(client).or_default();
        let ticks = held_since(views)..clock.tick;
        views.push(Past { value: old, ticks, expires: clock.now + MEMORY });
    }

    /// Drops what has expired, once in a while.
    pub(super) fn sweep(&mut self, now: Duration) {
        if now < self.next_sweep {
            return;
        }
        self.next_sweep = now + MEMORY;
        self.audiences.retain(|_, audiences| {
            audiences.retain(|past| now < past.expires);
            !audiences.is_empty()
        });
        self.views.retain(|_, views| {
            views.retain(|past| now < past.expires);
            !views.is_empty()
        });
    }

    /// Whether the client saw the entity at any tick of the last moments. `view` is its present one.
    pub(super) fn saw(
        &self,
        client: Entity,
        view: &View,
        entity: Entity,
        present: Present,
        now: Duration,
    ) -> bool {
        const FOR_NOW: Tick = Tick(u64::MAX);
        let past_audiences = self.audiences.get(&entity).map_or(&[][..], |audiences| audiences);
        let past_views = self.views.get(&client).map_or(&[][..], |views| views);
        let mut audiences =
            unexpired(past_audiences, now).chain([(present.audience, present.since..FOR_NOW)]);
        audiences.any(|(audience, audience_ticks)| {
            let mut views =
                unexpired(past_views, now).chain([(view, held_since(past_views)..FOR_NOW)]);
            views.any(|(view, view_ticks)| {
                view_ticks.start < audience_ticks.end
                    && audience_ticks.start < view_ticks.end
                    && audience.includes(client, view)
            })
        })
    }
}

/// The tick since which the view after these has held. With none, it is older than anything kept.
fn held_since(views: &[Past<View>]) -> Tick {
    views.last().map_or(Tick::NEVER, |past| past.ticks.end)
}

fn unexpired<T>(pasts: &[Past<T>], now: Duration) -> impl Iterator<Item = (&T, Range<Tick>)> {
    pasts
        .iter()
        .filter(move |past| now < past.expires)
        .map(|past| (&past.value, past.ticks.clone()))
}
