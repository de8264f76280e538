//! An entity's `Transform` and [`SyncTransform`] as one component on the wire.

use std::{
    any::{Any, TypeId},
    sync::Arc,
};

use bevy_app::App;
use bevy_ecs::{prelude::*, system::BoxedSystem};
use bevy_transform::components::Transform;

use super::{
    Settings, SyncTransform,
    basis::{self, Bases, Basis},
    placing::{self, Held},
    pose::Pose,
};
use crate::{
    base::{
        index::{FieldIndex, TableIndex},
        interpolate::Interpolate,
    },
    schema::{
        Registry, Schema,
        access::{Boxed, typed},
        authority,
        authority::{OwnerWrite, Proposal, Validator, Verdict},
        bounds::SyncedField,
        bundle::{Part, Parts},
        component,
        description::{Description, Values},
        field::Field,
        quantize::quantizer,
        storage::{Overrides, Storage, scanner},
    },
};

/// The settings and the parent go on the reliable lane, and the pose on the motion lane. The names
/// of the fields' types are part of the handshake.
struct Synced {
    settings: Settings,
    /// The basis that the entity's `ChildOf` stands for, or its stand-in parent.
    parent: Basis,
    pose: Pose,
}

/// The index of [`Synced::parent`] among the fields that [`register`] describes.
pub(crate) const PARENT: FieldIndex = FieldIndex(1);
/// The index of [`Synced::pose`] among them.
pub(crate) const POSE: FieldIndex = FieldIndex(2);

/// The table of [`SyncTransform`].
pub(crate) fn table(schema: &Schema) -> TableIndex {
    schema.built_in::<SyncTransform>()
}

/// The entity's pose as it would be sent now.
pub(crate) fn pose_of(world: &World, entity: Entity) -> Option<Pose> {
    Synced::from_entity(world, entity).map(|synced| synced.pose)
}

impl Synced {
    /// Copies the values out of the entity's components.
    fn from_entity(world: &World, entity: Entity) -> Option<Self> {
        let found = world.get_entity(entity).ok()?;
        let settings = found.get::<SyncTransform>()?.settings;
        let (basis, transform) = placing::read(world, found)?;
        let pose = Pose { transform, basis, precision: settings.precision() };
        Some(Self { settings, parent: basis::parent_basis(world, found), pose })
    }

    /// Tells the schema how to reach the components as if they were one.
    fn storage() -> Storage {
        type EitherChanged = Or<(Changed<Transform>, Changed<SyncTransform>)>;
        Storage {
            read: Self::read,
            write: Self::write,
            // The components are mutable.
            modify: |_, _| {},
            build: Self::build,
            take: None,
            exact: true,
            scanner: scanner::<(With<SyncTransform>, EitherChanged)>,
            overrides: Some(Self::overrides),
        }
    }

    fn read(world: &World, entity: Entity, read: &mut dyn FnMut(&dyn Any)) {
        if let Some(synced) = Self::from_entity(world, entity) {
            read(&synced);
        }
    }

    fn write(world: &mut World, entity: Entity, write: &mut dyn FnMut(&mut dyn Any)) {
        let Some(mut synced) = Self::from_entity(world, entity) else { return };
        write(&mut synced);
        basis::note_received_parent(world, entity, synced.parent);
        placing::write(world, entity, synced.pose.basis, synced.pose.transform);
        if let Some(sync) = world.get_mut::<SyncTransform>(entity) {
            sync.map_unchanged(|sync| &mut sync.settings).set_if_neq(synced.settings);
        }
    }

    fn build(mut values: Values, parts: &mut Parts) {
        let settings = values.take::<Settings>();
        let parent = values.take::<Basis>();
        let Pose { transform, basis, .. } = values.take::<Pose>();
        let held = (basis != parent).then(|| Box::new(Held::unplaced(basis, transform, transform)));
        parts.push(Part::new(transform));
        parts.push(Part::new(Bases { received_parent: Some(parent), held, mounts: Vec::new() }));
        parts.push(Part::new(SyncTransform { settings, ..SyncTransform::default() }));
    }

    fn overrides(world: &World, entity: Entity) -> Option<Overrides> {
        let Settings { from_owner, interval, .. } = world.get::<SyncTransform>(entity)?.settings;
        Some(Overrides { interval, from_owner })
    }
}

/// Registers [`SyncTransform`] as a synced component, unless that has been done.
pub(super) fn register(app: &mut App) {
    let settings = Field::new(
        "settings",
        |synced: &Synced| &synced.settings,
        |synced| &mut synced.settings,
        Settings::value().with_exact_equality(),
    );
    let parent = Field::new(
        "parent",
        |synced: &Synced| &synced.parent,
        |synced| &mut synced.parent,
        Basis::value().with_exact_equality(),
    );
    let pose = Field::new(
        "transform",
        |synced: &Synced| &synced.pose,
        |synced| &mut synced.pose,
        Pose::value(),
    );
    // A pose ignores the quantizer's step, and uses its own precision.
    let pose = pose.quantized(quantizer(1.0));
    let mut description = Description::<Synced>::new("netsync::SyncTransform".into());
    description.expects_networked = true;
    description.add(settings);
    description.add(parent);
    description.add(pose.from_owner().predict().interpolate(Pose::interpolate));
    component::register::<SyncTransform, _>(app.world_mut(), description, Synced::storage());
}

/// Adds a validator of owners' writes. It sees each pose as the `Transform` that the server's entity
/// would have.
pub(crate) fn add_validator(
    app: &mut App,
    system: BoxedSystem<OwnerWrite<'static, Transform>, Verdict<Transform>>,
) {
    // A game may add its validator before it adds `NetSyncPlugin`.
    register(app);
    let system = app.world_mut().register_boxed_system(system);
    let validate = authority::validator(system, "SyncTransform".into());
    let validator: Validator = Arc::new(move |world, proposal| {
        let entity = proposal.entity;
        let Ok(found) = world.get_entity(entity) else { return Verdict::Refuse };
        let parent = basis::parent_basis(world, found);
        let in_parent = |pose| typed::<Pose>(pose).in_basis(world, entity, parent);
        let (Some(old), Some(new)) = (in_parent(proposal.old), in_parent(proposal.new)) else {
            return Verdict::Refuse;
        };
        let verdict =
            validate(world, Proposal { old: &old.transform, new: &new.transform, ..proposal });
        verdict.map(|corrected| Box::new(Pose { transform: *typed(&*corrected), ..old }) as Boxed)
    });
    if let Some(component) =
        Registry::edit(app.world_mut()).components.find_mut(TypeId::of::<SyncTransform>())
    {
        component.fields[POSE].validators.push(validator);
    }
}
