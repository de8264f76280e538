//! Compares a replica with the received copy.

use std::any::Any;

use bevy_ecs::{entity_disabling::Disabled, prelude::*};

use crate::{
    base::{
        index::{FieldIndex, RowIndex, TableIndex},
        markers::InScope,
    },
    client::replicas::{ComponentKey, Presence, Replicas},
    schema::{access::Boxed, component::ComponentType, field::FieldType},
    wire::mask::Mask,
    world::{
        components::{LocallyOwned, is_locally_owned},
        disabling::DisabledOnServer,
    },
};

/// A way in which a replica differs from what the server has sent.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fault {
    Despawned,
    /// It has lost `InScope` or `LocallyOwned`.
    Unmarked,
    /// It has lost the `Disabled` that the server's entity has.
    Enabled,
    /// One of its stand-in parents may have been moved.
    Misplaced,
    /// Its sources by the relationship of this table are not in the server's order.
    Disordered(TableIndex),
    /// It has lost the component of this main table.
    Missing(TableIndex),
    /// It has the component of this main table, and the server's entity doesn't.
    Extra(TableIndex),
    Field {
        table: TableIndex,
        field: FieldIndex,
    },
}

/// A fault that a replica has now.
pub(super) struct Finding {
    pub(super) fault: Fault,
    /// What the field holds, if the fault is in a field.
    pub(super) value: Option<Boxed>,
}

impl Replicas {
    /// Appends all faults of an entity that is in scope.
    pub(super) fn find_faults(&self, world: &World, entity: Entity, out: &mut Vec<Finding>) {
        let mut note = |fault| out.push(Finding { fault, value: None });
        let is_resource = self.borrowed.is_resource(entity);
        let Ok(found) = world.get_entity(entity) else {
            // Bevy can't give a resource another entity.
            if !is_resource {
                note(Fault::Despawned);
            }
            return;
        };
        let lacks_scope = !is_resource && !found.contains::<InScope>();
        if lacks_scope || (is_locally_owned(world, entity) && !found.contains::<LocallyOwned>()) {
            note(Fault::Unmarked);
        }
        if found.contains::<DisabledOnServer>() && !found.contains::<Disabled>() {
            note(Fault::Enabled);
        }
        for (table, ty) in self.schema.components.iter_enumerated() {
            if ty.relation.is_some_and(|relation| !(relation.is_sorted)(world, entity)) {
                out.push(Finding { fault: Fault::Disordered(table), value: None });
            }
            self.find_faults_in(world, found, table, out);
        }
    }

    /// Appends the faults in one table of an entity that is in scope.
    pub(super) fn find_faults_in(
        &self,
        world: &World,
        found: EntityRef,
        table: TableIndex,
        out: &mut Vec<Finding>,
    ) {
        let entity = found.id();
        let ty = &self.schema.components[table];
        let main = self.store.tables[table].main;
        if ty.relation.is_some() && self.is_own_relationship(world, entity, ty) {
            return;
        }
        let may_differ = self.predicts_presence(world, entity, main);
        if !self.can_insert(entity, main) {
            if table == main && !may_differ && found.contains_id(ty.id) {
                out.push(Finding { fault: Fault::Extra(main), value: None });
            }
            return;
        }
        let is_there = ty
            .read(world, entity, |live| self.find_wrong_fields(world, entity, table, live, out))
            .is_some();
        if !is_there && table == main && !may_differ {
            out.push(Finding { fault: Fault::Missing(main), value: None });
        }
    }

    /// Whether the entity's relationship points at something of this machine's own, in place of
    /// nothing that the server has shown.
    fn is_own_relationship(&self, world: &World, entity: Entity, ty: &ComponentType) -> bool {
        let is_shown = |entity| self.ids.presence(entity) == Presence::InScope;
        let Some(target) = ty.relation.and_then(|relation| (relation.target)(world, entity)) else {
            return false;
        };
        let table = self.schema.components.index_of(ty.identity.type_id);
        let received =
            table.and_then(|table| self.references.first_target(entity, table, ty.all_fields()));
        self.ids.server_id(target).is_none() && !received.is_some_and(is_shown)
    }

    fn find_wrong_fields(
        &self,
        world: &World,
        entity: Entity,
        table: TableIndex,
        live: &dyn Any,
        out: &mut Vec<Finding>,
    ) {
        let ty = &self.schema.components[table];
        let row = self.store.row(entity, table);
        let exempt =
            self.exempt_fields(entity, table, row).or(self.predicted_fields(world, entity, table));
        for field in ty.all_fields().without(exempt).iter() {
            let FieldType { access, initial, .. } = &ty.fields[field];
            let value = access.get(live);
            let is_right = match row {
                Some(row) => access.same(self.store.tables[table].columns[field].get(row), value),
                // The field is private, and this player doesn't receive it.
                None => initial.as_ref().is_none_or(|initial| access.same(&*initial(), value)),
            };
            if !is_right {
                out.push(Finding {
                    fault: Fault::Field { table, field },
                    value: Some(access.boxed(value)),
                });
            }
        }
    }

    /// The fields that may differ from the received copy: those that this player writes, and those
    /// that are being interpolated.
    fn exempt_fields(&self, entity: Entity, table: TableIndex, row: Option<RowIndex>) -> Mask {
        let roles = self.schema.components[table].roles;
        let component = ComponentKey { entity, table };
        let mut exempt = Mask::NONE;
        if !roles.from_owner.is_empty() && self.owner_writes.is_granted(component) {
            exempt = roles.from_owner;
        }
        if !roles.interpolated.is_empty()
            && let Some(row) = row
        {
            let is_moving = !self.metas[table][row].motion.timing.is_at_rest();
            if is_moving || self.smoothing.is_active(component) {
                exempt = exempt.or(roles.interpolated);
            }
        }
        exempt
    }
}
