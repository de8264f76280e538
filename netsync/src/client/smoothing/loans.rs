//! Values that the world holds only while a frame is drawn.
//!
//! A game must simulate with accepted values alone. So what is smoothed on the machine that
//! simulates it is only *lent* to the world, and is taken back afterwards.

use bevy_ecs::prelude::*;

use crate::{
    base::index::{FieldIndex, TableIndex},
    client::replicas::ComponentKey,
    schema::{
        Schema,
        access::{Boxed, typed},
        component::ComponentType,
    },
    wire::mask::Mask,
    world::transform::{placing::Standpoints, pose::Pose},
};

/// A field that holds a smoothed value until the end of the frame.
struct LentField {
    component: ComponentKey,
    field: FieldIndex,
    /// The value that it had before.
    accepted: Boxed,
    /// The smoothed value, as the field holds it.
    shown: Boxed,
}

/// All that has been lent in this frame.
#[derive(Default)]
pub(super) struct Loans {
    fields: Vec<LentField>,
    standpoints: Standpoints,
}

impl Loans {
    /// Precedes the frame's loans, as riders move with what is lent to their platforms.
    pub(super) fn begin(&mut self, world: &World) {
        self.standpoints.note(world);
    }

    /// Sets `fields` to `values`.
    pub(super) fn lend(
        &mut self,
        world: &mut World,
        component: ComponentKey,
        ty: &ComponentType,
        fields: Mask,
        values: &[Boxed],
    ) {
        let entity = component.entity;
        let read = |world: &World| {
            ty.read(world, entity, |live| {
                let accesses = fields.iter().map(|field| &ty.fields[field].access);
                accesses.map(|access| access.boxed(access.get(live))).collect::<Vec<_>>()
            })
        };
        let Some(accepted) = read(world) else { return };
        ty.write(world, entity, |live| {
            for (field, value) in fields.iter().zip(values) {
                ty.fields[field].access.set(live, &**value);
            }
        });
        // The values are read back, since a stand-in need not store exactly what it is given.
        let Some(shown) = read(world) else { return };
        for (field, (accepted, shown)) in fields.iter().zip(accepted.into_iter().zip(shown)) {
            self.fields.push(LentField { component, field, accepted, shown });
        }
    }

    /// The entities that have been lent a pose, or that may have moved with one.
    pub(super) fn entities(&self, pose_table: TableIndex) -> impl Iterator<Item = Entity> {
        let poses = self.fields.iter().filter(move |lent| lent.component.table == pose_table);
        poses.map(|lent| lent.component.entity).chain(self.standpoints.entities())
    }

    /// Gives the game its own values again, except in fields that it has written since.
    pub(super) fn take_back(&mut self, world: &mut World, schema: &Schema) {
        // A field may have been lent twice.
        for lent in self.fields.drain(..).rev() {
            let ty = &schema.components[lent.component.table];
            let access = &ty.fields[lent.field].access;
            ty.write(world, lent.component.entity, |live| {
                if let Some(pose) = access.get(live).downcast_ref::<Pose>() {
                    let pose = pose.without_loan(typed(&*lent.shown), typed(&*lent.accepted));
                    access.set(live, &pose);
                } else if access.same(access.get(live), &*lent.shown) {
                    access.set(live, &*lent.accepted);
                }
            });
        }
        self.standpoints.restore(world);
    }
}

/// Whether the entity has the component, with other `values` in these fields.
pub(super) fn differs(
    world: &World,
    entity: Entity,
    ty: &ComponentType,
    fields: Mask,
    values: &[Boxed],
) -> bool {
    let differs = ty.read(world, entity, |live| {
        fields.iter().zip(values).any(|(field, value)| {
            let access = &ty.fields[field].access;
            !access.same(access.get(live), &**value)
        })
    });
    differs.unwrap_or(false)
}
