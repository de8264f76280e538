//! An input with its type erased, and how it is registered.
//!
//! An input is no table, as its values never go from the server to a client. Its fields with `once`
//! make a *press*, and the others are *held*.

use std::{
    any::{Any, TypeId},
    sync::Arc,
};

use bevy_ecs::{
    component::{ComponentId, ComponentMutability},
    prelude::*,
};

use super::{
    Identity, Registered, Registry, access::Boxed, bounds::InPlace, description::Description,
    field::FieldType, storage::Storage,
};
use crate::{
    base::{limits::Bounds, malformed::Malformed, report},
    wire::{
        Reader, confirmation,
        input::{CodedInput, InputLayout, Layouts, MAX_INPUT_BYTES},
        value::{self, EntityMap, ValueError},
    },
};

/// One value for each field of an [`InputFields`], in order.
pub(crate) type InputValues = Arc<[Boxed]>;

/// The held fields of an input, or those of its press.
#[derive(Clone)]
pub(crate) struct InputFields {
    fields: Vec<FieldType>,
    pub(crate) defaults: InputValues,
    pub(crate) layout: InputLayout,
    storage: Storage,
}

/// A field whose value can't be sent or accepted.
#[derive(Debug, thiserror::Error)]
#[error("`{label}`: {error}")]
pub(crate) struct BadInput {
    label: String,
    error: ValueError,
}

impl BadInput {
    fn new(field: &FieldType, error: ValueError) -> Self {
        Self { label: field.label.clone(), error }
    }
}

impl InputFields {
    fn new(fields: Vec<FieldType>, default: &dyn Any, storage: Storage) -> Self {
        let defaults = fields.iter().map(|field| field.access.rounded(field.access.get(default)));
        let angles = fields.iter().flat_map(|field| vec![field.options.angle; field.codes]);
        let layout = InputLayout { default: CodedInput::default(), angles: angles.collect() };
        let mut this = Self { defaults: defaults.collect(), fields, layout, storage };
        match this.encode(&this.defaults, &mut Some) {
            Ok(coded) => this.layout.default = coded,
            Err(error) => panic!("the default of an input can't be sent, because of {error}"),
        }
        this
    }

    /// The values in the entity's component, if it has one and they differ from `known`.
    pub(crate) fn read_if_other(
        &self,
        world: &World,
        entity: Entity,
        known: &InputValues,
    ) -> Option<InputValues> {
        let mut values = None;
        (self.storage.read)(world, entity, &mut |live| {
            let live = self.fields.iter().map(|field| (&field.access, field.access.get(live)));
            let mut pairs = live.clone().zip(known.iter());
            if pairs.any(|((access, value), known)| !access.is_same_exactly(value, &**known)) {
                values = Some(live.map(|(access, value)| access.boxed(value)).collect());
            }
        });
        values
    }

    pub(crate) fn write(&self, world: &mut World, entity: Entity, values: &InputValues) {
        if self.fields.is_empty() {
            return;
        }
        (self.storage.write)(world, entity, &mut |live| {
            for (field, value) in self.fields.iter().zip(values.iter()) {
                field.access.set(live, &**value);
            }
        });
    }

    /// Whether the two would arrive as the same values.
    pub(crate) fn same(&self, a: &InputValues, b: &InputValues) -> bool {
        let mut pairs = self.fields.iter().zip(a.iter().zip(b.iter()));
        Arc::ptr_eq(a, b) || pairs.all(|(field, (a, b))| field.access.same(&**a, &**b))
    }

    /// Takes from `first` each field for which `prefers` says so, and the others from `second`.
    fn pick(
        &self,
        first: &InputValues,
        second: &InputValues,
        prefers: impl Fn(&FieldType, &dyn Any, &dyn Any) -> bool,
    ) -> InputValues {
        let pairs = first.iter().zip(second.iter()).zip(self.defaults.iter());
        let pick =
            |(field, ((first, second), default)): (&FieldType, ((&Boxed, &Boxed), &Boxed))| {
                let value = if prefers(field, &**first, &**default) { first } else { second };
                field.access.boxed(&**value)
            };
        self.fields.iter().zip(pairs).map(pick).collect()
    }

    /// The defaults, but for the angles: a player who lets go still looks the same way.
    pub(crate) fn at_rest(&self, last: &InputValues) -> InputValues {
        self.pick(last, &self.defaults, |field, _, _| field.options.angle)
    }

    /// One press that has the fields of both. The `later` one wins where both have a value.
    pub(crate) fn merge(&self, earlier: &InputValues, later: &InputValues) -> InputValues {
        self.pick(later, earlier, |field, value, default| !field.access.same(value, default))
    }

    /// Rounds what the game has written, or logs why it can't be used.
    pub(crate) fn accept(&self, world: &World, written: &InputValues) -> Option<InputValues> {
        if let Err(BadInput { label, error }) = self.encode(written, &mut Some) {
            report::error(world, &label, format_args!("`{label}` can't be sent: {error}"));
            return None;
        }
        let pairs = self.fields.iter().zip(written.iter());
        Some(pairs.map(|(field, value)| field.access.rounded(&**value)).collect())
    }

    pub(crate) fn encode(
        &self,
        values: &InputValues,
        map: EntityMap,
    ) -> Result<CodedInput, BadInput> {
        let mut coded = CodedInput::default();
        for (field, value) in self.fields.iter().zip(values.iter()) {
            let refuse = |error| BadInput::new(field, error);
            if field.codes > 0 {
                let codes =
                    field.access.codes(&**value).ok_or_else(|| refuse(ValueError::NotFinite))?;
                coded.numbers.extend_from_slice(&codes[..field.codes]);
                continue;
            }
            field.access.encode(&**value, Arc::make_mut(&mut coded.bytes), map).map_err(refuse)?;
            let size = coded.bytes.len();
            if size > MAX_INPUT_BYTES {
                return Err(refuse(ValueError::TooLarge { size, limit: MAX_INPUT_BYTES }));
            }
        }
        Ok(coded)
    }

    /// Appends the values to a state of a confirmation.
    pub(crate) fn write_state(
        &self,
        values: &InputValues,
        state: &mut Vec<u8>,
    ) -> Result<(), BadInput> {
        for (field, value) in self.fields.iter().zip(values.iter()) {
            let written = field.access.encode_exactly(&**value, state);
            written.map_err(|error| BadInput::new(field, error))?;
            confirmation::pad(state);
        }
        Ok(())
    }

    /// Reads what [`write_state`](Self::write_state) has written.
    pub(crate) fn read_state(
        &self,
        state: &mut Reader,
        map: EntityMap,
    ) -> Result<InputValues, Malformed> {
        let read = |field: &FieldType| {
            let value = field.access.decode_exactly(state, map);
            let value =
                value.map_err(|error| Malformed(BadInput::new(field, error).to_string().into()))?;
            confirmation::skip_padding(state)?;
            Ok(value)
        };
        self.fields.iter().map(read).collect()
    }

    /// Decodes what a client has sent. `name` maps an entity for one of the fields.
    pub(crate) fn decode(
        &self,
        coded: &CodedInput,
        bounds: Bounds,
        name: &mut dyn FnMut(&FieldType, Entity) -> Entity,
    ) -> Result<InputValues, BadInput> {
        let mut numbers = &coded.numbers[..];
        let mut reader = Reader::new(&coded.bytes);
        let mut decode = |field: &FieldType| {
            if field.codes > 0 {
                let codes = numbers.split_off(..field.codes);
                let value = codes.and_then(|codes| field.access.value_of_codes(codes));
                return value.ok_or(ValueError::NotFinite);
            }
            let map = &mut |entity| Some(name(field, entity));
            let access = field.access.within(bounds);
            let value = access.decode(&mut reader, map)?;
            // This finds NaN too.
            value::refuse_unmapped(map, |map| access.encode(&*value, &mut Vec::new(), map))?;
            Ok(value)
        };
        let values = self.fields.iter();
        values.map(|field| decode(field).map_err(|error| BadInput::new(field, error))).collect()
    }
}

/// A registered input.
#[derive(Clone)]
pub(crate) struct InputType {
    pub(crate) identity: Identity,
    pub(crate) id: ComponentId,
    pub(crate) held: InputFields,
    pub(crate) press: InputFields,
    /// Gives the entity the default input, unless it has one.
    pub(crate) insert: Arc<dyn Fn(&mut EntityWorldMut) + Send + Sync>,
}

impl InputType {
    pub(crate) fn layouts(&self) -> Layouts<'_> {
        (&self.held.layout, &self.press.layout)
    }

    pub(crate) fn is_on(&self, world: &World, entity: Entity) -> bool {
        world.get_entity(entity).is_ok_and(|found| found.contains_id(self.id))
    }
}

impl Registered for InputType {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn parts(&self) -> Vec<String> {
        let fields = self.held.fields.iter().chain(&self.press.fields);
        let defaults = [&self.held, &self.press].map(|fields| &fields.layout.default);
        // Values are sent as differences from the defaults.
        let defaults = format!("the defaults {defaults:?}");
        fields.flat_map(|field| field.parts.clone()).chain([defaults]).collect()
    }

    fn shape(&self) -> Vec<String> {
        let fields = self.held.fields.iter().chain(&self.press.fields);
        fields.flat_map(|field| field.shape.clone()).collect()
    }
}

/// Registers `C` as an input, unless it is one already. `initial` makes its default.
pub(crate) fn register<C: Component<Mutability: InPlace<C>>>(
    world: &mut World,
    description: Description<C>,
    initial: fn() -> C,
    storage: Storage,
) {
    let Description { name, leaves, .. } = description;
    assert!(C::Mutability::MUTABLE, "`{name}` is an input; remove `#[component(immutable)]`");
    if Registry::edit(world).inputs.index_of(TypeId::of::<C>()).is_some() {
        return;
    }
    let mut fields = Vec::new();
    for (declared, mut leaf) in leaves.into_iter().enumerate() {
        leaf.spec.options.input = true;
        fields.push(leaf.register(world, &name, declared));
    }
    let (press, held) = fields.into_iter().partition(|field| field.options.once);
    let input = InputType {
        identity: Identity::of::<C>(name),
        id: world.register_component::<C>(),
        held: InputFields::new(held, &initial(), storage.clone()),
        press: InputFields::new(press, &initial(), storage),
        insert: Arc::new(move |entity| {
            entity.insert_if_new(initial());
        }),
    };
    Registry::edit(world).inputs.insert(input);
}
