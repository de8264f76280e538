//! Lets the game's rules look at the world as one player saw it.

use std::{
    any::{Any, TypeId},
    marker::PhantomData,
    time::Duration,
};

use bevy_ecs::{entity::EntityHashMap, prelude::*, system::SystemParam};
use bevy_transform::components::{GlobalTransform, Transform};

use crate::{
    base::{index::TableIndex, name::short_name, running::Running},
    client::Client,
    schema::{Schema, bundle::Parts, description::Values, store::Store},
    server::{Server, groups::audience::Location},
    world::{
        components::{LocallyOwned, OwnedBy},
        sight::view::View,
        simulation::{
            Predicted, PredictedByAll,
            pasts::{PastValues, Pasts, Rewindable},
        },
        transform::synced,
    },
};

/// A system parameter that gives the `C` of [`Rewindable`] entities as a player saw it in this step.
///
/// A *viewer* is any predicted entity, and stands for its owner. Nothing in the world is moved or borrowed,
/// so the system may write to `C` too.
///
/// `C` is `Transform` or `GlobalTransform` for an entity with a [`SyncTransform`](crate::SyncTransform), or a
/// synced component with `interpolate` fields. Only those fields go back. Its other synced fields are as
/// they were last sent, and the rest are at their defaults. Any other `C` panics when it is asked for.
///
/// A host's own player, and an entity without an owner, see the world as it was when the step began. The
/// latter sees what is in its own room or in none. On a
/// client this gives what that client showed, so a hit marker can share the server's code.
#[derive(SystemParam)]
pub struct Rewind<'w, 's, C: Component> {
    server: Res<'w, Running<Server>>,
    client: Res<'w, Running<Client>>,
    owners: Query<'w, 's, (&'static OwnedBy, Has<LocallyOwned>)>,
    targets: Query<'w, 's, (Entity, Has<Predicted>), (With<Rewindable>, Without<PredictedByAll>)>,
    component: PhantomData<C>,
}

/// How one viewer sees the past.
struct Look<'a> {
    schema: &'a Schema,
    /// The copy that has the fields which don't go back.
    store: &'a Store,
    pasts: &'a Pasts,
    table: TableIndex,
    time: Duration,
    viewer: Entity,
    /// On a server: the viewer's owner and what that sees, and its delay of interpolation if it is remote.
    owner: Option<(Entity, &'a View)>,
    delay: Duration,
    carriers: Option<&'a EntityHashMap<Transform>>,
}

impl<C: Component> Rewind<'_, '_, C> {
    /// Each entity that the viewer's owner saw, with its `C` at that time. This leaves out what that player
    /// predicts, and what has been despawned or has teleported since.
    pub fn seen_by(&self, viewer: Entity) -> impl Iterator<Item = (Entity, C)> {
        let look = self.look(viewer);
        self.targets
            .iter()
            .filter_map(move |(target, _)| Some((target, self.value(look.as_ref()?, target)?)))
    }

    /// The target's `C` as the viewer's owner saw it, if [`seen_by`](Self::seen_by) would list the target.
    pub fn get(&self, viewer: Entity, target: Entity) -> Option<C> {
        self.value(&self.look(viewer)?, target)
    }

    fn look(&self, viewer: Entity) -> Option<Look<'_>> {
        let Some(server) = self.server.peek() else {
            let Client { schema, replicas, prediction, .. } = self.client.peek()?;
            let (store, pasts, table) = (&replicas.store, &prediction.pasts, table_of::<C>(schema));
            return Some(Look {
                schema,
                store,
                pasts,
                table,
                time: prediction.view?,
                viewer,
                owner: None,
                delay: Duration::ZERO,
                carriers: None,
            });
        };
        let (schema, store) = (&*server.schema, &server.published.store);
        let table = table_of::<C>(schema);
        let rewinding = &server.simulation.as_ref()?.rewinding;
        let owner =
            self.owners.get(viewer).ok().map(|(&OwnedBy(owner), is_local)| (owner, is_local));
        let is_local = owner.is_none_or(|(_, is_local)| is_local);
        let owner = owner.and_then(|(owner, _)| Some((owner, server.peers.last_view(owner)?)));
        // A client that is away, or that has yet to say what it sees, has the latest samples.
        let predictor = owner.and_then(|(owner, _)| server.peers.get(owner)?.predictor.as_ref());
        let views = predictor.map(|predictor| &predictor.views);
        let has_present = is_local && !rewinding.present.is_empty();
        Some(Look {
            schema,
            store,
            pasts: if has_present { &rewinding.present } else { &rewinding.pasts },
            table,
            time: views.and_then(|views| views.current()).unwrap_or(Duration::MAX),
            viewer,
            owner,
            delay: views.and_then(|views| views.delay).unwrap_or_default(),
            carriers: Some(&rewinding.carriers),
        })
    }

    /// On a server: whether the viewer's owner was shown the target, and doesn't predict it.
    fn was_shown(&self, server: &Server, look: &Look, target: Entity, is_predicted: bool) -> bool {
        let rewinding = server.simulation.as_ref().map(|simulation| &simulation.rewinding);
        let Some(audience) = rewinding.and_then(|past| past.audience(target, look.time)) else {
            return false;
        };
        let Some((client, view)) = look.owner else {
            let location = server.groups.audience(look.viewer).map(|own| own.location);
            return audience.location == Location::Everywhere
                || Some(audience.location) == location;
        };
        let is_owned = self.owners.get(target).is_ok_and(|(&OwnedBy(owner), _)| owner == client);
        !(is_predicted && is_owned) && audience.includes(client, view)
    }

    fn value(&self, look: &Look, target: Entity) -> Option<C> {
        let (_, is_predicted) = self.targets.get(target).ok()?;
        let is_left_out = match self.server.peek() {
            Some(server) => !self.was_shown(server, look, target, is_predicted),
            None => is_predicted,
        };
        if is_left_out || target == look.viewer {
            return None;
        }
        let ty = &look.schema.components[look.table];
        match look.pasts.get(target, look.table)?.at(look.time, ty)? {
            PastValues::Place(place) => {
                let shift = place.shift(look.delay, look.carriers);
                cast(place.local(shift)).or_else(|| cast(GlobalTransform::from(place.world(shift))))
            }
            PastValues::Fields(past) => {
                let main = look.store.tables[look.table].main;
                look.store.row(target, main)?;
                let mut values = look.store.values(look.schema, target, main, ..);
                for (field, value) in
                    ty.roles.interpolated.iter().map(|field| &ty.fields[field]).zip(past.iter())
                {
                    values[field.declared] = field.access.boxed(&**value);
                }
                let mut parts = Parts::new();
                (ty.storage.build)(Values::new(values), &mut parts);
                parts.pop()?.into_component()
            }
        }
    }
}

/// The table that has the interpolated fields of `C`.
fn table_of<C: Component>(schema: &Schema) -> TableIndex {
    if [TypeId::of::<Transform>(), TypeId::of::<GlobalTransform>()].contains(&TypeId::of::<C>()) {
        return synced::table(schema);
    }
    let id = schema.components.index_of(TypeId::of::<C>()).map(|main| schema.components[main].id);
    let mut halves = schema.components.iter_enumerated().filter(|(_, ty)| Some(ty.id) == id);
    let Some((table, _)) = halves.find(|(_, ty)| !ty.roles.interpolated.is_empty()) else {
        panic!(
            "`Rewind<{name}>` needs a synced `{name}` with an `interpolate` field; only those go back",
            name = short_name::<C>(),
        );
    };
    table
}

/// The value, if it is a `C`.
fn cast<C: 'static>(value: impl Any) -> Option<C> {
    (&mut Some(value) as &mut dyn Any).downcast_mut::<Option<C>>()?.take()
}
