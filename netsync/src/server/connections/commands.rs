//! Checks and decodes the commands that clients send, and runs their handlers.

use std::fmt::Display;

use bevy_ecs::prelude::*;

use super::{conduct, conduct::Excess, naming::Naming};
use crate::{
    base::{
        call_meter::MeteredCall, malformed::Malformed, markers::Networked, report,
        running::Running, session::Deferred, strike::Offence,
    },
    schema::{
        call_type::{CallType, CommandSender, Envelope},
        requests::{Requester, Ticket},
    },
    server::Server,
    wire::message::CommandMessage,
    world::components::OwnedBy,
};

/// What is to be done about a command, once the server has let go of its own state.
enum CheckedCommand {
    /// The command is accepted, and this runs its handler.
    Accepted(Deferred),
    /// The command is refused for a reason that an honest client can't rule out.
    Refused,
    /// The command is refused, and its sender gets a strike.
    Offence(Offence),
}

/// Handles a command from `client`.
pub(super) fn receive(
    world: &mut World,
    client: Entity,
    call: CommandMessage,
) -> Result<(), Malformed> {
    let checked =
        Running::<Server>::with(world, |server, world| server.check_command(world, client, call));
    match checked.transpose()? {
        Some(CheckedCommand::Accepted(run)) => run(world),
        Some(CheckedCommand::Offence(offence)) => conduct::strike(world, client, offence),
        Some(CheckedCommand::Refused) | None => {}
    }
    Ok(())
}

impl Server {
    /// Checks and decodes a command. A refusal is logged, and a refused request is answered.
    fn check_command(
        &mut self,
        world: &World,
        client: Entity,
        call: CommandMessage,
    ) -> Result<CheckedCommand, Malformed> {
        let command = (self.schema.commands.get(call.index))
            .filter(|command| has_form_of(&call, command))
            .ok_or(Malformed::new("an unknown command"))?;
        let Some(peer) = self.peers.get_mut(client) else { return Ok(CheckedCommand::Refused) };
        let name = &command.identity.name;
        let id = peer.id;
        let limits = &self.settings.limits.shared;
        let now = self.clock.now;

        // The call is counted before it has a ticket, which would count as an open request.
        let metered = MeteredCall { index: call.index, rate: command.options.rate };
        let is_request = call.request.is_some();
        let counted = peer.standing.conduct.count_call(
            metered,
            is_request,
            limits,
            now,
            self.settings.timeout,
        );
        let ticket = call.request.map(|request| {
            let requester = Requester { client, takeovers: peer.standing.takeovers };
            Ticket::new(
                &self.answers,
                requester,
                request,
                peer.standing.conduct.open_requests.clone(),
            )
        });
        let fail_request = |problem: &str| {
            if let Some(ticket) = &ticket {
                ticket.fail(problem);
            }
        };
        let refuse = |problem: &dyn Display| {
            fail_request(&format!("the server refused it: {problem}"));
            report::warn(world, name, format_args!("refused `{name}` from client {id}: {problem}"));
        };

        if let Err(Excess { problem, is_flood }) = counted {
            refuse(&problem);
            if !is_flood {
                return Ok(CheckedCommand::Refused);
            }
            let detail = format!("`{name}`: {problem}");
            return Ok(CheckedCommand::Offence(Offence::Flood { detail }));
        }
        let Some(peer) = self.peers.get(client) else { return Ok(CheckedCommand::Refused) };
        let mut naming = Naming::new(world, &self.groups, peer, &self.endpoint, now);
        if let Some(target) = call.target {
            // The target of any command may be despawned while the command is on its way. One that
            // is hidden must look the same to the client, by its answer and by its strikes.
            let is_owned = world.get(target) == Some(&OwnedBy(client));
            let is_visible = world.get::<Networked>(target).is_some()
                && (is_owned || peer.frames.sees(&self.groups, target));
            if !is_visible {
                fail_request("its target is gone");
                if world.get_entity(target).is_ok() {
                    let problem = format_args!(
                        "refused `{name}` from client {id}: that client doesn't see {target}"
                    );
                    report::warn(world, name, problem);
                }
                return Ok(CheckedCommand::Refused);
            }
            if let Err(problem) = check_target(world, command, client, target) {
                refuse(&format_args!("{target} {problem}"));
                // The only offence is a target that the client had no reason to think its own. All
                // else can change while a command is on its way.
                let was_theirs = is_owned || self.former_owners.owned_lately(client, target, now);
                if was_theirs || command.options.any_client {
                    return Ok(CheckedCommand::Refused);
                }
                return Ok(CheckedCommand::Offence(Offence::NotTheirs {
                    command: name.clone(),
                    target,
                }));
            }
        }
        let Some(handler) = &command.handler else {
            refuse(&"it is only declared here; call `add_server_command`");
            return Ok(CheckedCommand::Refused);
        };

        let mut map = |entity| Some(naming.map(entity, command.options.unseen_entities));
        let envelope = Envelope {
            sender: Some(CommandSender { client, id }),
            target: call.target,
            ticket: ticket.clone(),
            bounds: limits.value,
        };
        let decoded = handler(call.payload, &mut map, envelope);
        naming.explain(name, &mut self.unseen_warnings);
        match decoded {
            Ok(run) => Ok(CheckedCommand::Accepted(run)),
            Err(error) => {
                refuse(&error);
                let detail = format!("`{name}`: {error}");
                Ok(CheckedCommand::Offence(Offence::Malformed { detail }))
            }
        }
    }
}

/// Whether the call has a target and a request's number exactly if its type needs them.
fn has_form_of(call: &CommandMessage, command: &CallType) -> bool {
    command.options.on.is_some() == call.target.is_some()
        && command.options.answers.is_some() == call.request.is_some()
}

/// Checks that the client may send this command about `target`, which it sees. An error is the rest of a sentence
/// that begins with the target.
fn check_target(
    world: &World,
    command: &CallType,
    client: Entity,
    target: Entity,
) -> Result<(), String> {
    let owns_target = world.get::<OwnedBy>(target) == Some(&OwnedBy(client));
    if !owns_target && !command.options.any_client {
        return Err("is not theirs; `#[sync(any_client)]` would allow that".into());
    }
    if let Some(on) = &command.options.on
        && !(on.is_on)(world, target)
    {
        return Err(format!("has no `{}`", on.name));
    }
    Ok(())
}
