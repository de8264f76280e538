//! Connections, from their opening to their admission.

use std::{collections::BTreeMap, time::Duration};

use bevy_ecs::prelude::*;

use super::peers;
use crate::{
    base::{ids::LinkId, lock::lock, running::Running},
    link::endpoint::LONGEST_STEP,
    schema::admission::{Admission, Decision},
    server::Server,
    wire::message::{Farewell, Hello, Message, PROTOCOL, ToClient, ToServer},
};

struct Handshake {
    /// Counts the connections, so that the oldest can be found.
    serial: u64,
    time_left: Duration,
    /// From its hello on.
    application: Option<(Hello, Decision)>,
}

#[derive(Default)]
pub(crate) struct Handshakes {
    waiting: BTreeMap<LinkId, Handshake>,
    opened: u64,
}

impl Server {
    pub(crate) fn expect_hello(&mut self, link: LinkId) {
        let waiting = &self.handshakes.waiting;
        // The oldest goes, so that those who never finish can't keep the others out. One that has
        // said hello goes last.
        if waiting.len() >= self.settings.limits.waiting_connections {
            let oldest = waiting.iter().min_by_key(|(_, of)| (of.application.is_some(), of.serial));
            oldest
                .map(|(&link, _)| link)
                .into_iter()
                .for_each(|link| self.refuse(link, &Farewell::Full));
        }
        self.handshakes.opened += 1;
        let handshake = Handshake {
            serial: self.handshakes.opened,
            time_left: self.settings.connect_timeout,
            application: None,
        };
        self.handshakes.waiting.insert(link, handshake);
    }

    pub(crate) fn refuse(&mut self, link: LinkId, farewell: &Farewell) {
        self.handshakes.waiting.remove(&link);
        self.endpoint.close(link, farewell);
    }

    pub(crate) fn is_full(&self, link: LinkId) -> bool {
        self.peers.places_taken() >= self.max_clients && !self.endpoint.is_in_process(link)
    }

    fn check_hello(&mut self, link: LinkId, message: ToServer) -> Option<Hello> {
        // Otherwise it was refused already.
        let has_applied = self.handshakes.waiting.get(&link)?.application.is_some();
        let refusal = match message {
            _ if has_applied => Farewell::Malformed("a message came before the welcome".into()),
            ToServer::Protocol(PROTOCOL) => return None,
            ToServer::Protocol(_) => Farewell::Protocol(PROTOCOL),
            ToServer::Hello(hello) if hello.version != self.settings.version => {
                Farewell::Version(self.settings.version.clone())
            }
            ToServer::Hello(hello) if hello.schema != self.fingerprint => {
                Farewell::Schema(self.schema.summary())
            }
            ToServer::Hello(hello) if hello.resume.is_none() && self.is_full(link) => {
                Farewell::Full
            }
            ToServer::Hello(hello) => return Some(hello),
            _ => Farewell::Malformed("a message came before the hello".into()),
        };
        self.refuse(link, &refusal);
        None
    }
}

/// Handles a message from a connection that is not a client yet.
pub(crate) fn greet(world: &mut World, link: LinkId, message: ToServer) {
    let admission = world.get_resource::<Admission>().cloned();
    let Some(server) = Running::<Server>::get_mut(world) else { return };
    let Some(hello) = server.check_hello(link, message) else { return };
    // A host's own player needs no permission, and one that comes back has had it.
    let admission =
        admission.filter(|_| hello.resume.is_none() && !server.endpoint.is_in_process(link));
    let Some(admission) = admission else {
        server.handshakes.waiting.remove(&link);
        return peers::admit(world, link, hello);
    };
    let (limits, account, decision) =
        (server.settings.limits, server.endpoint.account(link), Decision::default());
    if let Some(link) = server.endpoint.link(link) {
        link.send(&ToClient::Wait(limits.admission_time).to_bytes());
    }
    let sign_in = hello.sign_in.clone();
    if let Some(handshake) = server.handshakes.waiting.get_mut(&link) {
        (handshake.time_left, handshake.application) =
            (limits.admission_time, Some((hello, decision.clone())));
    }
    admission.0(world, sign_in.as_ref(), limits.shared.value, account, decision);
}

/// Carries out the game's decisions, and ends what has waited too long.
pub(crate) fn update(world: &mut World, elapsed: Duration) {
    let Some(server) = Running::<Server>::get_mut(world) else { return };
    let is_over = |&link: &LinkId, handshake: &mut Handshake| {
        handshake.time_left = handshake.time_left.saturating_sub(elapsed.min(LONGEST_STEP));
        let is_decided =
            handshake.application.as_ref().is_some_and(|(_, decision)| lock(decision).is_some());
        is_decided || handshake.time_left.is_zero() || server.endpoint.link(link).is_none()
    };
    let over: Vec<_> = server.handshakes.waiting.extract_if(.., is_over).collect();
    for (link, handshake) in over {
        let Some(server) = Running::<Server>::get_mut(world) else { return };
        let farewell =
            match handshake.application.map(|(hello, decision)| (hello, lock(&decision).take())) {
                Some((_, Some(Ok(())))) if server.is_full(link) => Farewell::Full,
                Some((hello, Some(Ok(())))) => {
                    peers::admit(world, link, hello);
                    continue;
                }
                Some((_, Some(Err(message)))) => Farewell::Refused(message),
                Some((_, None)) => Farewell::Refused("The server took too long to decide.".into()),
                None => Farewell::TimedOut,
            };
        server.endpoint.close(link, &farewell);
    }
}
