//! The target's part in a move, which [`wire::moves`](crate::wire::moves) describes.

use bevy_ecs::prelude::*;

use crate::{
    base::{
        ids::LinkId,
        moves::{MoveId, StayReason},
        random::random,
        time::unix_time,
    },
    schema::farewell::why_told,
    server::Server,
    transport::key_proof,
    wire::{
        message::{Farewell, Hello, Message, ToClient},
        moves::{Arrival, FromTarget, MoveSecret, Note, Offer, Pass, Sealed},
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

    /// Reads a pass, and shows its bearer that it has reached the server which the pass is for.
    pub(super) fn open_pass(&mut self, link: LinkId, sealed: &Sealed) -> Result<Pass, Farewell> {
        let refusal = |message: &str| Farewell::Refused(message.into());
        let fleet = self
            .fleet
            .as_ref()
            .ok_or_else(|| refusal("It is in no fleet; call `with_fleet` there."))?;
        let Some(Note::Pass(pass)) = self.open_note(sealed) else {
            return Err(refusal("It has another fleet key."));
        };
        if pass.target != fleet.name {
            return Err(refusal(&format!("Its name is not \"{}\".", pass.target)));
        }
        if pass.expiry <= unix_time() {
            return Err(refusal("The move has expired by its clock."));
        }
        self.tell_arrival(link, FromTarget::KeyProof(key_proof(pass.secret, self.public_key)));
        Ok(pass)
    }

    /// Checks that a pass's bearer is the client that it was given to, and not someone who has intercepted
    /// it. On a secure server, the pass then proves the player's account as a token does.
    pub(super) fn redeem_pass(
        &mut self,
        link: LinkId,
        pass: Pass,
        secret: MoveSecret,
    ) -> Result<Arrival, Farewell> {
        // The time of this comparison must not tell where the two differ.
        let difference =
            secret.iter().zip(pass.secret).fold(0, |all, (ours, theirs)| all | (ours ^ theirs));
        let account = pass.account.filter(|_| self.endpoint.ticket_check.is_some());
        if difference == 0 && account.is_none_or(|account| self.endpoint.vouch(link, account)) {
            Ok(pass.arrival)
        } else {
            Err(Farewell::TokenRefused)
        }
    }

    pub(super) fn make_offer(&mut self, link: LinkId, id: MoveId) -> Offer {
        let offer = Offer { id, nonce: random() };
        if let Some(sealed) = self.seal_note(&Note::Offer(offer)) {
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
