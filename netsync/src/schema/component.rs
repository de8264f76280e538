//! A synced component with its type erased, and how it is registered.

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
    Identity, Registered, Registry,
    description::Description,
    field::{FieldOptions, FieldType},
    interval::SendInterval,
    nested::NestedType,
    relation::Relation,
    storage::Storage,
    store::Row,
};
use crate::{
    base::{
        dirty, index::FieldIndex, limits::Bounds, malformed::Malformed, markers::PredictedAsViewer,
        name::short_name, pace::Span, time::Millis,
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
    /// Every client that sees the entity receives all the fields.
    Public,
    /// The public fields of a type that also has private ones. It holds the id of the other half.
    PublicHalf(TypeId),
    /// The private fields of such a type. It holds the id of the public half.
    PrivateHalf(TypeId),
    /// The whole type is private.
    Private,
}

/// Gives the table of a `C`'s private fields a `TypeId` of its own.
struct PrivateHalf<C>(PhantomData<C>);

/// The description of one table: a registered component, or one half of it.
#[derive(Clone)]
pub(crate) struct ComponentType {
    pub(crate) identity: Identity,
    pub(crate) id: ComponentId,
    pub(crate) privacy: Privacy,
    pub(crate) fields: TiVec<FieldIndex, FieldType>,
    /// The component's nested structs. A private half has none of its own.
    pub(crate) nested: Vec<NestedType>,
    pub(crate) roles: Roles,
    /// The fields with `diff`.
    pub(crate) diffed: Mask,
    /// The fields with `predict`.
    pub(crate) predicted: Mask,
    pub(crate) slot_layout: SlotLayout,
    pub(crate) storage: Storage,
    /// Present if the component is a relationship.
    pub(crate) relation: Option<Relation>,
    /// Present if the component holds an entity's position among the sources of a relationship's
    /// target, such as a child's among its siblings.
    pub(crate) orders: Option<Relation>,
    /// Whether it is likely a mistake if a server has it on an entity without `Networked`.
    pub(crate) expects_networked: bool,
    /// The entity that holds it, if it is a resource.
    pub(crate) resource: Option<Entity>,
}

/// Syncs the fields of `S` on every networked entity that has a `C`. `S` is `C` itself or its
/// stand-in. Registering the same pair again does nothing.
pub(crate) fn register<C: Component, S>(
    world: &mut World,
    description: Description<S>,
    storage: Storage,
) {
    assert!(
        description.input.is_none(),
        "`{}` is an input, which must be a component of its own that `sync_component` registers",
        description.name,
    );
    let Description { name, private, relation, build, expects_networked, leaves, branches, .. } =
        description;
    let storage = Storage { build: build.unwrap_or(storage.build), ..storage };
    if let Some(known) = Registry::edit(world).components.find_mut(TypeId::of::<C>()) {
        let component = short_name::<C>();
        let known = &known.identity.name;
        assert!(
            *known == name,
            "`{component}` is synced both as `{known}` and as `{name}`; keep one"
        );
        return;
    }
    let id = world.register_component::<C>();
    let resource = world.resource_entities().get(id);
    let mut fields = Vec::new();
    for (declared, leaf) in leaves.into_iter().enumerate() {
        fields.push(leaf.register(world, &name, declared));
    }
    check_fields::<C>(&name, &fields, &storage);
    assert!(
        resource.is_none() || fields.iter().all(|field| !field.options.predict),
        "`{name}` is a resource, which has no owner to `predict` it; move that field to a component",
    );

    // A type that is private as a whole needs no second table.
    let (private_fields, main_fields): (Vec<_>, Vec<_>) =
        fields.into_iter().partition(|field| field.initial.is_some() && !private);
    let privacy = if private {
        Privacy::Private
    } else if private_fields.is_empty() {
        Privacy::Public
    } else {
        Privacy::PublicHalf(TypeId::of::<PrivateHalf<C>>())
    };
    let identity = Identity::of::<C>(name.clone());
    let mut main =
        ComponentType::new(identity, id, privacy, main_fields, storage.clone(), resource);
    main.nested = branches.into_iter().map(|branch| branch.register(world, &name)).collect();
    main.relation = relation;
    main.expects_networked = expects_networked;
    Registry::edit(world).components.insert(main);
    if !private_fields.is_empty() {
        let identity = Identity::of::<PrivateHalf<C>>(format!("{name} (private)"));
        let privacy = Privacy::PrivateHalf(TypeId::of::<C>());
        let half = ComponentType::new(identity, id, privacy, private_fields, storage, resource);
        Registry::edit(world).components.insert(half);
    }

    world.add_observer(dirty::component_removed::<C>);
    if let Some(relation) = relation {
        (relation.install)(world, &name, private);
    }
}

/// Panics on the mistakes that the derive can't see, because they involve another type or
/// attribute.
fn check_fields<C: Component>(name: &str, fields: &[FieldType], storage: &Storage) {
    assert!(
        fields.len() <= Mask::BITS,
        "`{name}` has over {} synced fields with the nested ones; move some to another component",
        Mask::BITS,
    );
    let first_interpolated = fields.iter().find(|field| field.options.interpolate);
    for FieldType { label, options, .. } in fields {
        assert!(
            C::Mutability::MUTABLE || !(options.from_owner || options.interpolate),
            "`{name}` has a `from_owner` or `interpolate` field; remove `#[component(immutable)]`",
        );
        assert!(
            C::Mutability::MUTABLE || !options.predict,
            "`{name}` has a `predict` field; remove `#[component(immutable)]`",
        );
        assert!(
            !options.predict
                || !options.diff && (!options.from_owner || storage.overrides.is_some()),
            "`{label}` has `predict`, so it can't have `from_owner` or `diff`; see the struct that it is nested in",
        );
        assert!(
            !(options.diff && options.unreliable),
            "`{label}` has `diff`, so the struct that it is nested in can't be `unreliable`",
        );
        assert!(
            !(options.timed && options.unreliable),
            "`{label}` is `timed`, so it can't be `unreliable` or `interpolate`; see the struct that it is nested in",
        );
        if options.interpolate
            && let Some(first) = first_interpolated
        {
            assert!(
                options.interval == first.options.interval
                    && options.from_owner == first.options.from_owner
                    && options.predict == first.options.predict,
                "`{}` and `{label}` are sampled together; give them the same `interval`, `predict` and `from_owner`",
                first.label,
            );
        }
    }
}

impl ComponentType {
    /// Describes a table that has no nested structs and no relationship.
    fn new(
        identity: Identity,
        id: ComponentId,
        privacy: Privacy,
        fields: Vec<FieldType>,
        storage: Storage,
        resource: Option<Entity>,
    ) -> Self {
        let fields = TiVec::<FieldIndex, _>::from(fields);
        let fields_with = |has_option: fn(&FieldOptions) -> bool| -> Mask {
            fields.keys().filter(|&field| has_option(&fields[field].options)).collect()
        };
        let roles = Roles {
            unreliable: fields_with(|options| options.unreliable),
            interpolated: fields_with(|options| options.interpolate),
            from_owner: fields_with(|options| options.from_owner),
            timed: fields_with(|options| options.timed),
        };
        Self {
            identity,
            id,
            privacy,
            diffed: fields_with(|options| options.diff),
            predicted: fields_with(|options| options.predict),
            slot_layout: SlotLayout::new(roles, |field| fields[field].codes),
            fields,
            nested: Vec::new(),
            roles,
            storage,
            relation: None,
            orders: None,
            expects_networked: false,
            resource,
        }
    }

    pub(crate) fn is_private(&self) -> bool {
        matches!(self.privacy, Privacy::Private | Privacy::PrivateHalf(_))
    }

    /// Whether all its fields are quantized and unreliable, and none is interpolated or
    /// `from_owner`.
    pub(crate) fn is_plain_motion(&self) -> bool {
        let is_plain = |field: &FieldType| field.codes > 0 && field.options.unreliable;
        self.fields.iter().all(is_plain)
            && self.roles.interpolated.or(self.roles.from_owner).is_empty()
    }

    /// Whether the server can send the entity's component. A relationship means nothing to clients
    /// unless its target is networked.
    pub(crate) fn is_shareable(&self, world: &World, entity: Entity) -> bool {
        self.relation.or(self.orders).is_none_or(|relation| relation.is_networked(world, entity))
    }

    /// Calls `read` with the entity's component. Returns `None` if the entity has none.
    pub(crate) fn read<R>(
        &self,
        world: &World,
        entity: Entity,
        read: impl FnOnce(&dyn Any) -> R,
    ) -> Option<R> {
        // The storage takes an `FnMut`, so the `FnOnce` has to be moved out of an `Option`.
        let mut read = Some(read);
        let mut result = None;
        (self.storage.read)(world, entity, &mut |component| {
            result = read.take().map(|read| read(component));
        });
        result
    }

    /// Calls `write` with the entity's component, and marks it as changed. Returns `false` if the
    /// component is missing or immutable.
    pub(crate) fn write(
        &self,
        world: &mut World,
        entity: Entity,
        mut write: impl FnMut(&mut dyn Any),
    ) -> bool {
        let mut written = false;
        (self.storage.write)(world, entity, &mut |component| {
            write(component);
            written = true;
        });
        written
    }

    /// Returns those of `fields` in which the component differs from its stored copy.
    pub(crate) fn differing(&self, fields: Mask, copy: Row, component: &dyn Any) -> Mask {
        let differs = |&field: &FieldIndex| {
            let access = &self.fields[field].access;
            !access.same(copy.columns[field].get(copy.row), access.get(component))
        };
        fields.iter().filter(differs).collect()
    }

    /// The fields that are predicted if the entity is. A `SyncTransform` is, unless its owner writes it.
    pub(crate) fn predicted_on(&self, world: &World, entity: Entity) -> Mask {
        match self.storage.overrides {
            Some(read) if read(world, entity).is_none_or(|own| own.from_owner) => Mask::NONE,
            _ if self.is_private() && world.get::<PredictedAsViewer>(entity).is_some() => {
                Mask::NONE
            }
            _ => self.predicted,
        }
    }

    /// Whether the settings of the entity's `SyncTransform` say who writes it, and how often.
    pub(crate) fn follows_sync_transform(&self) -> bool {
        self.storage.overrides.is_some()
    }

    pub(crate) fn all_fields(&self) -> Mask {
        Mask::all(self.fields.len())
    }

    pub(crate) fn is<C: 'static>(&self) -> bool {
        self.identity.type_id == TypeId::of::<C>()
    }

    /// Whether any field may be slower than the tick, without a `SendInterval`.
    pub(crate) fn has_intervals(&self) -> bool {
        self.follows_sync_transform()
            || self.fields.iter().any(|field| field.options.interval.is_some())
    }

    /// The interval that the entity sets for all these fields, if it sets one.
    pub(crate) fn own_interval(&self, world: &World, entity: Entity) -> Option<Duration> {
        if let Some(interval) = world.get::<SendInterval>(entity) {
            return Some(interval.0);
        }
        let read_overrides = self.storage.overrides?;
        Some(read_overrides(world, entity)?.interval)
    }

    /// The fields that are due for an entity without an interval of its own.
    pub(crate) fn due_by_default(&self, span: Span) -> Mask {
        let is_due = |&field: &FieldIndex| {
            span.is_due(self.fields[field].options.interval.unwrap_or_default())
        };
        self.fields.keys().filter(is_due).collect()
    }

    /// The fields that are due in `span` for an entity with this [`own_interval`](Self::own_interval).
    /// `by_default` is the result of `due_by_default`, which the caller computes once for all entities.
    pub(crate) fn due(&self, own_interval: Option<Duration>, span: Span, by_default: Mask) -> Mask {
        match own_interval {
            Some(interval) if span.is_due(interval) => self.all_fields(),
            Some(_) => Mask::NONE,
            None => by_default,
        }
    }

    /// The time between samples of `fields`, which is at least a tick.
    pub(crate) fn sample_interval(
        &self,
        own_interval: Option<Duration>,
        fields: Mask,
        tick: Duration,
    ) -> Millis {
        let declared =
            || fields.iter().map(|field| self.fields[field].options.interval).min().flatten();
        let interval = own_interval.or_else(declared).unwrap_or_default();
        Millis::from(interval.max(tick)).max(Millis::ONE)
    }

    /// What the wire format needs to know of this table.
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

    /// The error for a field whose received value can't be decoded.
    pub(crate) fn unreadable(&self, field: FieldIndex, error: ValueError) -> Malformed {
        Malformed(format!("can't read `{}`: {error}", self.fields[field].label).into())
    }
}

impl Registered for ComponentType {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn shape(&self) -> Vec<String> {
        self.fields.iter().flat_map(|field| field.shape.clone()).collect()
    }

    fn parts(&self) -> Vec<String> {
        let mut parts = Vec::new();
        for field in &self.fields {
            parts.extend_from_slice(&field.parts);
        }
        if self.resource.is_some() {
            parts.push("resource".into());
        }
        if self.privacy == Privacy::Private {
            parts.push("private".into());
        }
        parts
    }
}
