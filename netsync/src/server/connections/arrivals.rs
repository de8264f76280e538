//! The target's part in a move, which [`wire::moves`](crate::wire::moves) describes.

use bevy_ecs::prelude::*;

use crate::{
    base::{
        ids::LinkId,
        moves::{MoveId, StayReason},
        random::random,
    },
    schema::farewell::why_told,
    server::Server,
    wire::{
        message::{Farewell, Hello, Message, ToClient},
        moves::{Arrival, FromTarget, Note, Offer, Sealed},
    },
    world::moves::AcceptedPayloads,
};

impl Server {
    pub(super) fn open_note(&self, sealed: &Sealed) -> Option<Note> {
        sealed.open(&*self.fleet.as_ref()?.key)
    }

    /// Seals a note that is too small to fail, on a server that is known to be in a fleet.
    pub(super) fn seal_note(&self, note: &Note) -> Option<Sealed> {
        note.seal(&*self.fleet.as_ref()?.key).ok()
    }

    /// Reads a pass. On a secure server, that proves the player's account as a token does.
    pub(super) fn open_pass(&mut self, link: LinkId, pass: &Sealed) -> Result<Arrival, Farewell> {
        let refusal = |message: &str| Farewell::Refused(message.into());
        let fleet = self
            .fleet
            .as_ref()
            .ok_or_else(|| refusal("It is in no fleet; call `with_fleet` there."))?;
        let Some(Note::Pass { target, account, arrival }) = self.open_note(pass) else {
            return Err(refusal("It has another fleet key."));
        };
        if target != fleet.name {
            return Err(refusal(&format!("Its name is not \"{target}\".")));
        }
        if self.endpoint.ticket_check.is_some()
            && let Some(account) = account
            && !self.endpoint.vouch(link, account)
        {
            return Err(Farewell::TokenRefused);
        }
        Ok(arrival)
    }

    pub(super) fn make_offer(&mut self, link: LinkId, id: MoveId) -> Offer {
        let offer = Offer { id, nonce: random() };
        if let Some(sealed) = self.seal_note(&Note::Offer(offer, self.public_key)) {
            self.tell_arrival(link, FromTarget::Offer(sealed));
        }
        offer
    }

    /// The caller must have forgotten the offer, so that no other receipt for it can follow.
    pub(super) fn send_receipt(
        &mut self,
        link: LinkId,
        offer: Offer,
        result: Result<(), StayReason>,
    ) {
        let is_admitted = result.is_ok();
        if let Some(receipt) = self.seal_note(&Note::Receipt(offer, result)) {
            self.tell_arrival(link, FromTarget::Receipt { receipt, is_admitted });
        }
    }

    /// Closes a connection that is not a client. If it has had an offer, it gets a receipt first, with
    /// which its source can take the player back.
    pub(super) fn turn_away(&mut self, link: LinkId, offer: Option<Offer>, farewell: &Farewell) {
        if let Some(offer) = offer {
            let reason = why_told(farewell.clone(), &self.settings, &self.schema);
            self.send_receipt(link, offer, Err(StayReason::of_ending(&reason)));
        }
        self.endpoint.close(link, farewell);
    }

    fn tell_arrival(&mut self, link: LinkId, message: FromTarget) {
        if let Some(lanes) = self.endpoint.link(link) {
            lanes.send(&ToClient::Arrival(message).to_bytes());
        }
    }
}

/// Fails unless the game can take the player, as a payload that it can't read would be lost.
pub(super) fn check(world: &World, arrival: &Arrival, hello: &Hello) -> Result<(), Farewell> {
    if hello.resume.is_some() {
        return Err(Farewell::Malformed("a player who moves has no seat to resume".into()));
    }
    world.resource::<AcceptedPayloads>().check(&arrival.payload).map_err(Farewell::Refused)
}
