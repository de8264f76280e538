//! The methods that netsync adds to `App`, with which a game registers its types and systems.

use std::any::TypeId;

use bevy_app::App;
use bevy_ecs::{component::ComponentId, prelude::*, resource::IS_RESOURCE};
use bevy_transform::components::Transform;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    base::{index::CallIndex, name::short_name, side::Side},
    schema::{
        Registry, Types,
        admission::{Admission, Applicant},
        bounds::{Hook, InPlace, Validate},
        call_type::{Call, CallType, Handler},
        calls::{ClientRpc, FromClient, FromServer, ServerCommand},
        component,
        description::NetSync,
        field::FieldRef,
        foreign,
        foreign::StandIn,
        hook::Hooks,
        input,
        storage::Storage,
    },
    world::{
        moves::AcceptedPayloads,
        resources,
        simulation::{OnEveryClient, Predicted, roll_back::RollBacks},
        transform,
    },
};

/// Registers synced types. The order doesn't matter, but the server and its clients must register
/// the same ones, and before they start.
///
/// These methods panic on a mistake, such as two types of one name, and say how to mend it.
pub trait NetSyncAppExt: sealed::Sealed {
    /// Replicates `C` on every [`Networked`](crate::Networked) entity, or registers it as an input if it
    /// has `#[sync(input)]`.
    fn sync_component<C: Component<Mutability: InPlace<C>> + NetSync>(&mut self) -> &mut Self;

    /// Replicates the resource `R` to every client, even one that holds its snapshot back.
    ///
    /// If a client has an `R` already, it takes the server's values, and gets its earlier values back
    /// when the connection ends.
    fn sync_resource<R: Resource<Mutability: InPlace<R>> + NetSync>(&mut self) -> &mut Self;

    /// Replicates another crate's component, such as `Name`. The whole value is sent whenever it
    /// changes.
    fn sync_component_whole<C>(&mut self) -> &mut Self
    where
        C: Component<Mutability: InPlace<C>> + Serialize + DeserializeOwned + Clone;

    /// Replicates another crate's component `C` through the fields and hooks of its [`StandIn`].
    fn sync_component_as<C: Component<Mutability: InPlace<C>>, S: StandIn<C>>(
        &mut self,
    ) -> &mut Self;

    /// Has a client restore `T` before each replay, although it is never sent. `T` is a resource, or a
    /// component of predicted entities.
    ///
    /// Use it for state that [`Simulate`](crate::Simulate) changes, and that only follows from what is
    /// predicted. Nothing corrects a `T` that has come out differently on the server.
    fn roll_back<T: Component<Mutability: InPlace<T>> + Clone>(&mut self) -> &mut Self;

    /// Has a client run the steps of [`Simulate`](crate::Simulate) even while it predicts nothing, as a
    /// spectator does. A physics engine in those steps needs this.
    fn simulate_on_every_client(&mut self) -> &mut Self;

    /// Adds a hook to a synced field, as `#[sync(hook = ...)]` does, and registers its type.
    /// It runs after the field's earlier hooks.
    ///
    /// ```
    /// # use bevy_ecs_0_19::{self as bevy_ecs, prelude::*};
    /// # use netsync::prelude::*;
    /// # #[derive(Component, NetSync)] struct Door { #[sync] open: bool }
    /// # let mut app = bevy_app_0_19::App::new();
    /// app.add_hook(field!(Door, open), |change: FieldChange<bool>| println!("{}", change.new));
    /// ```
    fn add_hook<C: Component<Mutability: InPlace<C>> + NetSync, T: Send + Sync + 'static, M>(
        &mut self,
        field: FieldRef<C, T>,
        hook: impl Hook<T, M>,
    ) -> &mut Self;

    /// Adds a check of the owner's writes to every [`SyncTransform::from_owner`], as
    /// `#[sync(validate = ...)]` does for a field. Each check gets the value that the previous
    /// one let through.
    ///
    /// [`SyncTransform::from_owner`]: crate::SyncTransform::from_owner
    fn add_transform_validator<M>(&mut self, validator: impl Validate<Transform, M>) -> &mut Self;

    /// Adds the system that decides whether a client may join, before the client receives any
    /// state. The system's first parameter is [`Applicant<T>`].
    ///
    /// A client that gives no sign-in counts as giving `()`. The system doesn't run for a host's own
    /// player, or for a client that resumes.
    fn add_admission<T: Serialize + DeserializeOwned + 'static, M>(
        &mut self,
        system: impl IntoSystem<Applicant<T>, (), M> + 'static,
    ) -> &mut Self;

    /// Lets other servers [move](crate::NetSyncCommandsExt::move_to_server) players here with a payload
    /// of this type. A move with any other payload is refused, so that none is lost. Clients need not call this.
    fn accept_moves<T: Serialize + DeserializeOwned + 'static>(&mut self) -> &mut Self;

    /// Registers a command with its one handler: a system whose first parameter is
    /// [`FromClient<C>`]. If the handler returns an error, that is logged.
    fn add_server_command<C: ServerCommand, M>(
        &mut self,
        handler: impl IntoSystem<FromClient<C>, (), M> + 'static,
    ) -> &mut Self;

    /// Registers a command in a build that has no handler for it, such as a pure client.
    fn declare_server_command<C: ServerCommand>(&mut self) -> &mut Self;

    /// Registers an RPC with its one handler: a system whose first parameter is
    /// [`FromServer<R>`]. If the handler returns an error, that is logged.
    fn add_client_rpc<R: ClientRpc, M>(
        &mut self,
        handler: impl IntoSystem<FromServer<R>, (), M> + 'static,
    ) -> &mut Self;

    /// Registers an RPC in a build that has no handler for it, such as a dedicated server.
    fn declare_client_rpc<R: ClientRpc>(&mut self) -> &mut Self;
}

pub(crate) mod sealed {
    /// Keeps other crates from implementing the extension traits, so that these can gain methods.
    pub trait Sealed {}

    impl Sealed for bevy_app::App {}
    impl Sealed for bevy_ecs::system::Commands<'_, '_> {}
    impl Sealed for bevy_ecs::system::EntityCommands<'_> {}
}

impl NetSyncAppExt for App {
    fn sync_component<C: Component<Mutability: InPlace<C>> + NetSync>(&mut self) -> &mut Self {
        assert!(
            !is_resource::<C>(self.world_mut()),
            "`{name}` is a resource; call `sync_resource::<{name}>()`",
            name = short_name::<C>(),
        );
        let mut description = C::describe();
        if let Some(initial) = description.input {
            input::register(self.world_mut(), description, initial, Storage::of::<C>());
            let world = self.world_mut();
            let id = world.register_component::<Predicted>();
            let required = world.get_required_components::<C>();
            if required.is_none_or(|required| required.iter_ids().all(|other| other != id)) {
                assert!(
                    world.try_register_required_components::<C, Predicted>().is_ok(),
                    "`{}` is an input; register it before any entity has one",
                    short_name::<C>(),
                );
            }
            return self;
        }
        description.expects_networked = true;
        component::register::<C, C>(self.world_mut(), description, Storage::of::<C>());
        self
    }

    fn sync_resource<R: Resource<Mutability: InPlace<R>> + NetSync>(&mut self) -> &mut Self {
        resources::register::<R>(self.world_mut());
        self
    }

    fn sync_component_whole<C>(&mut self) -> &mut Self
    where
        C: Component<Mutability: InPlace<C>> + Serialize + DeserializeOwned + Clone,
    {
        foreign::register_whole::<C>(self.world_mut());
        self
    }

    fn sync_component_as<C: Component<Mutability: InPlace<C>>, S: StandIn<C>>(
        &mut self,
    ) -> &mut Self {
        foreign::register_stand_in::<C, S>(self.world_mut());
        self
    }

    fn roll_back<T: Component<Mutability: InPlace<T>> + Clone>(&mut self) -> &mut Self {
        RollBacks::register::<T>(self.world_mut());
        self
    }

    fn simulate_on_every_client(&mut self) -> &mut Self {
        self.insert_resource(OnEveryClient)
    }

    fn add_hook<C: Component<Mutability: InPlace<C>> + NetSync, T: Send + Sync + 'static, M>(
        &mut self,
        field: FieldRef<C, T>,
        hook: impl Hook<T, M>,
    ) -> &mut Self {
        if is_resource::<C>(self.world_mut()) {
            resources::register::<C>(self.world_mut());
        } else {
            self.sync_component::<C>();
        }
        let id = self.world_mut().register_component::<C>();
        let hook = hook.boxed().register(self.world_mut());
        let Some(hooks) = find_hooks::<T>(self.world_mut(), id, field.name) else {
            panic!(
                "`{}` has no synced field `{}` to hook; name one that has `#[sync]`",
                short_name::<C>(),
                field.name,
            );
        };
        hooks.add(Side::Client, hook);
        self
    }

    fn add_transform_validator<M>(&mut self, validator: impl Validate<Transform, M>) -> &mut Self {
        transform::synced::add_validator(self, validator.boxed());
        self
    }

    fn add_admission<T: Serialize + DeserializeOwned + 'static, M>(
        &mut self,
        system: impl IntoSystem<Applicant<T>, (), M> + 'static,
    ) -> &mut Self {
        assert!(
            !self.world().contains_resource::<Admission>(),
            "`add_admission` is called twice; keep one"
        );
        let admission = Admission::new(self.world_mut().register_system(system));
        self.insert_resource(admission)
    }

    fn accept_moves<T: Serialize + DeserializeOwned + 'static>(&mut self) -> &mut Self {
        self.world_mut().get_resource_or_init::<AcceptedPayloads>().add::<T>();
        self
    }

    fn add_server_command<C: ServerCommand, M>(
        &mut self,
        handler: impl IntoSystem<FromClient<C>, (), M> + 'static,
    ) -> &mut Self {
        let handler = FromClient::handler(self.world_mut().register_system(handler));
        let commands = &mut Registry::edit(self.world_mut()).commands;
        register_call(commands, C::describe().sent_by_clients(), Some(handler));
        self
    }

    fn declare_server_command<C: ServerCommand>(&mut self) -> &mut Self {
        let commands = &mut Registry::edit(self.world_mut()).commands;
        register_call(commands, C::describe().sent_by_clients(), None);
        self
    }

    fn add_client_rpc<R: ClientRpc, M>(
        &mut self,
        handler: impl IntoSystem<FromServer<R>, (), M> + 'static,
    ) -> &mut Self {
        let handler = FromServer::handler(self.world_mut().register_system(handler));
        let rpcs = &mut Registry::edit(self.world_mut()).rpcs;
        register_call(rpcs, R::describe(), Some(handler));
        self
    }

    fn declare_client_rpc<R: ClientRpc>(&mut self) -> &mut Self {
        register_call(&mut Registry::edit(self.world_mut()).rpcs, R::describe(), None);
        self
    }
}

/// Finds the hooks of a component's field, which may be a plain or a nested one of type `T`.
fn find_hooks<'w, T: 'static>(
    world: &'w mut World,
    component: ComponentId,
    field_name: &str,
) -> Option<&'w mut Hooks<T>> {
    // A component has two tables if some of its fields are private.
    let tables = Registry::edit(world).components.iter_mut().filter(|table| table.id == component);
    for table in tables {
        for field in &mut table.fields {
            if field.name == field_name
                && let Some(hooks) = field.column.hooks_mut().downcast_mut()
            {
                return Some(hooks);
            }
        }
        for nested in &mut table.nested {
            if nested.name == field_name
                && let Some(hooks) = nested.hooks.hooks_mut().downcast_mut()
            {
                return Some(hooks);
            }
        }
    }
    None
}

/// Whether `C` is a resource, which in Bevy is a component that requires `IsResource`.
fn is_resource<C: Component>(world: &mut World) -> bool {
    let id = world.register_component::<C>();
    let required = world.get_required_components_by_id(id);
    required.is_some_and(|required| required.iter_ids().any(|id| id == IS_RESOURCE))
}

/// Registers a command or an RPC unless it is known already, and gives it the handler, if any.
fn register_call<C: 'static>(
    calls: &mut Types<CallIndex, CallType>,
    call: Call<C>,
    handler: Option<Handler>,
) {
    if calls.index_of(TypeId::of::<C>()).is_none() {
        calls.insert(CallType::new(call));
    }
    if let Some(handler) = handler
        && let Some(call) = calls.find_mut(TypeId::of::<C>())
    {
        let previous = call.handler.replace(handler);
        assert!(
            previous.is_none(),
            "`{}` has two handlers; keep one, and let it trigger an event for the other",
            call.identity.name,
        );
    }
}
