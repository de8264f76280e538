//! A synced component, and what netsync does with one without knowing its type.

use std::{
    any::{Any, TypeId},
    marker::PhantomData,
    time::Duration,
};

use bevy_ecs::{
    component::{ComponentId, ComponentMutability},
    prelude::*,
};
use typed_index_collections::TiVec;

use super::{
    Identity, Registered, Registry, description::Description, field::FieldType,
    interval::SendInterval, nested::NestedType, relation::Relation, storage::Storage, store::Row,
};
use crate::{
    base::{
        dirty, index::FieldIndex, limits::Bounds, malformed::Malformed, pace::Span, time::Millis,
    },
    wire::{
        Reader,
        component::{ComponentHead, TableLayout},
        mask::Mask,
        motion_meta::Roles,
        slot::SlotLayout,
        value::ValueError,
    },
};

/// Who receives a table. A type with private fields has two, which travel apart.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Privacy {
    Public,
    /// The public fields, and the table that has the others.
    PublicHalf(TypeId),
    PrivateHalf(TypeId),
    Private,
}

/// Names the table of a `C`'s private fields.
struct PrivateHalf<C>(PhantomData<C>);

#[derive(Clone)]
pub(crate) struct ComponentType {
    pub(crate) identity: Identity,
    pub(crate) id: ComponentId,
    pub(crate) privacy: Privacy,
    pub(crate) fields: TiVec<FieldIndex, FieldType>,
    pub(crate) nested: Vec<NestedType>,
    pub(crate) roles: Roles,
    /// The fields with `diff`.
    pub(crate) diffed: Mask,
    pub(crate) slot_layout: SlotLayout,
    pub(crate) storage: Storage,
    pub(crate) relation: Option<Relation>,
    /// The relation in whose target it is a place.
    pub(crate) orders: Option<Relation>,
    /// The entity that holds it, if it is a resource.
    pub(crate) resource: Option<Entity>,
}

/// Syncs an `S` wherever there is a `C`, which may be that `S` itself. The second time it does
/// nothing.
pub(crate) fn register<C: Component, S>(
    world: &mut World,
    description: Description<S>,
    storage: Storage,
) {
    let Description { name, private, relation, insert, leaves, branches, .. } = description;
    let storage = Storage { insert: insert.unwrap_or(storage.insert), ..storage };
    if let Some(known) = Registry::edit(world).components.find_mut(TypeId::of::<C>()) {
        let (component, known) = (super::short_name::<C>(), &known.identity.name);
        return assert!(
            *known == name,
            "`{component}` is synced both as `{known}` and as `{name}`; keep one"
        );
    }
    let id = world.register_component::<C>();
    let resource = world.resource_entities().get(id);
    let fields = leaves.into_iter().enumerate().map(|(at, leaf)| leaf.register(world, &name, at));
    let fields: Vec<_> = fields.collect();
    check::<C>(&name, &fields);
    let (secret, open): (Vec<_>, _) =
        fields.into_iter().partition(|of| of.initial.is_some() && !private);
    let table = |identity, privacy, fields: Vec<FieldType>| {
        let fields = TiVec::<FieldIndex, _>::from(fields);
        let those = |has: fn(&FieldType) -> bool| {
            fields.keys().filter(|&field| has(&fields[field])).collect()
        };
        let roles = Roles {
            unreliable: those(|field| field.options.unreliable),
            interpolated: those(|field| field.options.interpolate),
            from_owner: those(|field| field.options.from_owner),
        };
        let (storage, nested) = (storage.clone(), Vec::new());
        ComponentType {
            identity,
            id,
            privacy,
            diffed: those(|field| field.options.diff),
            slot_layout: SlotLayout::new(roles, |field| fields[field].codes),
            fields,
            nested,
            roles,
            storage,
            relation: None,
            orders: None,
            resource,
        }
    };

    let privacy = match (private, secret.is_empty()) {
        (true, _) => Privacy::Private,
        (false, true) => Privacy::Public,
        (false, false) => Privacy::PublicHalf(TypeId::of::<PrivateHalf<C>>()),
    };
    let nested = branches.into_iter().map(|branch| branch.register(world, &name)).collect();
    let main =
        ComponentType { nested, relation, ..table(Identity::of::<C>(name.clone()), privacy, open) };
    Registry::edit(world).components.insert(main);
    if !secret.is_empty() {
        let identity = Identity::of::<PrivateHalf<C>>(format!("{name} (private)"));
        let half = table(identity, Privacy::PrivateHalf(TypeId::of::<C>()), secret);
        Registry::edit(world).components.insert(half);
    }
    world.add_observer(dirty::component_removed::<C>);
    if let Some(relation) = relation {
        (relation.install)(world, &name, private);
    }
}

/// What the derive can't see, as it lies in another type or attribute.
fn check<C: Component>(name: &str, fields: &[FieldType]) {
    assert!(
        fields.len() <= Mask::BITS,
        "`{name}` has over {} synced fields with the nested ones; move some to another component",
        Mask::BITS,
    );
    let sampled = fields.iter().find(|field| field.options.interpolate);
    for FieldType { label, options, .. } in fields {
        assert!(
            C::Mutability::MUTABLE || !(options.from_owner || options.interpolate),
            "`{name}` has a `from_owner` or `interpolate` field; remove `#[component(immutable)]`",
        );
        assert!(
            !(options.diff && options.unreliable),
            "`{label}` has `diff`, so the struct that it is nested in can't be `unreliable`",
        );
        if let Some(first) = sampled.filter(|_| options.interpolate) {
            assert!(
                (options.interval, options.from_owner)
                    == (first.options.interval, first.options.from_owner),
                "`{}` and `{label}` are sampled together; give them the same `interval` and `from_owner`",
                first.label,
            );
        }
    }
}

impl ComponentType {
    pub(crate) fn is_private(&self) -> bool {
        matches!(self.privacy, Privacy::Private | Privacy::PrivateHalf(_))
    }

    /// Whether its fields are all quantized and unreliable, and nothing more.
    pub(crate) fn is_plain_motion(&self) -> bool {
        let is_plain = |field: &FieldType| field.codes > 0 && field.options.unreliable;
        self.fields.iter().all(is_plain)
            && self.roles.interpolated.or(self.roles.from_owner).is_empty()
    }

    /// On the server: whether the entity has it in a form that means something to clients.
    pub(crate) fn is_shareable(&self, world: &World, entity: Entity) -> bool {
        self.relation.or(self.orders).is_none_or(|relation| relation.is_networked(world, entity))
    }

    pub(crate) fn read<R>(
        &self,
        world: &World,
        entity: Entity,
        read: impl FnOnce(&dyn Any) -> R,
    ) -> Option<R> {
        let (mut read, mut result) = (Some(read), None);
        (self.storage.read)(world, entity, &mut |found| {
            result = read.take().map(|read| read(found))
        });
        result
    }

    /// Marks the component as changed. Returns whether it could be written.
    pub(crate) fn write(
        &self,
        world: &mut World,
        entity: Entity,
        mut write: impl FnMut(&mut dyn Any),
    ) -> bool {
        let mut written = false;
        (self.storage.write)(world, entity, &mut |found| {
            write(found);
            written = true;
        });
        written
    }

    /// Those of `fields` in which the component differs from its copy.
    pub(crate) fn differing(&self, fields: Mask, copy: Row, component: &dyn Any) -> Mask {
        let differs = |&field: &FieldIndex| {
            let access = &self.fields[field].access;
            !access.same(copy.columns[field].get(copy.row), access.get(component))
        };
        fields.iter().filter(differs).collect()
    }

    pub(crate) fn all_fields(&self) -> Mask {
        Mask::all(self.fields.len())
    }

    pub(crate) fn is<C: 'static>(&self) -> bool {
        self.identity.type_id == TypeId::of::<C>()
    }

    /// Whether any field may be slower than the tick, without a `SendInterval`.
    pub(crate) fn has_intervals(&self) -> bool {
        self.storage.overrides.is_some()
            || self.fields.iter().any(|field| field.options.interval.is_some())
    }

    /// The interval that the entity sets for all these fields.
    pub(crate) fn own_interval(&self, world: &World, entity: Entity) -> Option<Duration> {
        let overrides = || (self.storage.overrides?)(world, entity).map(|own| own.interval);
        world.get::<SendInterval>(entity).map(|interval| interval.0).or_else(overrides)
    }

    /// The fields that are due for an entity without an interval of its own.
    pub(crate) fn due_by_default(&self, span: Span) -> Mask {
        let is_due = |&field: &FieldIndex| {
            span.is_due(self.fields[field].options.interval.unwrap_or_default())
        };
        self.fields.keys().filter(is_due).collect()
    }

    pub(crate) fn due(&self, world: &World, entity: Entity, span: Span, by_default: Mask) -> Mask {
        match self.own_interval(world, entity) {
            Some(interval) if span.is_due(interval) => self.all_fields(),
            Some(_) => Mask::NONE,
            None => by_default,
        }
    }

    /// The time between samples of `fields`.
    pub(crate) fn sample_interval(
        &self,
        world: &World,
        entity: Entity,
        fields: Mask,
        tick: Duration,
    ) -> Millis {
        let declared =
            || fields.iter().map(|field| self.fields[field].options.interval).min().flatten();
        let interval = self.own_interval(world, entity).or_else(declared).unwrap_or_default();
        Millis::from(interval.max(tick)).max(Millis::ONE)
    }

    #[inline]
    pub(crate) fn layout(&self) -> TableLayout {
        TableLayout { fields: self.fields.len(), roles: self.roles, diffed: self.diffed }
    }

    /// Reads past the next field of a component, and keeps nothing of it. `bounds` are for a value
    /// that a client has sent.
    pub(crate) fn skip_field(
        &self,
        head: &ComponentHead,
        field: FieldIndex,
        bounds: Option<Bounds>,
        reader: &mut Reader,
    ) -> Result<(), Malformed> {
        if head.read_edits(field, reader)?.is_some() {
            return Ok(());
        }
        let access = &*self.fields[field].access;
        let skipped = match bounds {
            Some(bounds) => access.within(bounds).decode(reader, &mut Some),
            None => access.decode(reader, &mut Some),
        };
        skipped.map(drop).map_err(|error| self.unreadable(field, error))
    }

    pub(crate) fn unreadable(&self, field: FieldIndex, error: ValueError) -> Malformed {
        Malformed(format!("can't read `{}`: {error}", self.fields[field].label).into())
    }
}

impl Registered for ComponentType {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn parts(&self) -> Vec<String> {
        let flags =
            [("resource", self.resource.is_some()), ("private", self.privacy == Privacy::Private)];
        let flags = flags.into_iter().filter(|(_, set)| *set).map(|(flag, _)| flag.into());
        self.fields.iter().flat_map(|field| field.parts.clone()).chain(flags).collect()
    }
}
