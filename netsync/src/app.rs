//! Registration.

use std::any::TypeId;

use bevy_app::App;
use bevy_ecs::{prelude::*, resource::IS_RESOURCE};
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
        storage::Storage,
    },
    world::resources,
};

/// Registers synced types. The order doesn't matter, but the server and its clients must register
/// the same ones, and before they start.
///
/// These methods panic on a mistake, such as two types of one name, and say how to mend it.
pub trait NetSyncAppExt: sealed::Sealed {
    /// Replicates `C` on every [`Networked`](crate::Networked) entity.
    fn sync_component<C: Component<Mutability: InPlace<C>> + NetSync>(&mut self) -> &mut Self;

    /// Replicates the resource `R` to every client, even one that holds its snapshot back.
    ///
    /// A client's own `R` takes the server's values, and gets its own back when the connection ends.
    fn sync_resource<R: Resource<Mutability: InPlace<R>> + NetSync>(&mut self) -> &mut Self;

    /// Replicates another crate's component, such as `Name`, whole whenever it changes.
    fn sync_component_whole<C>(&mut self) -> &mut Self
    where
        C: Component<Mutability: InPlace<C>> + Serialize + DeserializeOwned + Clone;

    /// Replicates another crate's component `C` through the fields and hooks of its [`StandIn`].
    fn sync_component_as<C: Component<Mutability: InPlace<C>>, S: StandIn<C>>(
        &mut self,
    ) -> &mut Self;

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
    /// `#[sync(validate = ...)]` does for a field. Each check gets what the one before let through.
    ///
    /// [`SyncTransform::from_owner`]: crate::SyncTransform::from_owner
    fn add_transform_validator<M>(&mut self, validator: impl Validate<Transform, M>) -> &mut Self;

    /// Has a system that takes [`Applicant<T>`] first decide who may join, before they receive any
    /// state. A client that gives no sign-in counts as giving `()`. A host's own player, and a
    /// client that resumes, are not asked.
    fn add_admission<T: Serialize + DeserializeOwned + 'static, M>(
        &mut self,
        system: impl IntoSystem<Applicant<T>, (), M> + 'static,
    ) -> &mut Self;

    /// Registers a command with its one handler: a system that takes [`FromClient<C>`] first. An
    /// error from it is logged.
    fn add_server_command<C: ServerCommand, M>(
        &mut self,
        handler: impl IntoSystem<FromClient<C>, (), M> + 'static,
    ) -> &mut Self;

    /// Registers a command in a build that has no handler for it, such as a pure client.
    fn declare_server_command<C: ServerCommand>(&mut self) -> &mut Self;

    /// Registers an RPC with its one handler: a system that takes [`FromServer<R>`] first. An
    /// error from it is logged.
    fn add_client_rpc<R: ClientRpc, M>(
        &mut self,
        handler: impl IntoSystem<FromServer<R>, (), M> + 'static,
    ) -> &mut Self;

    /// Registers an RPC in a build that has no handler for it, such as a dedicated server.
    fn declare_client_rpc<R: ClientRpc>(&mut self) -> &mut Self;
}

pub(crate) mod sealed {
    /// Keeps the extension traits free to gain methods.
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
        component::register::<C, C>(self.world_mut(), C::describe(), Storage::of::<C>());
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

    fn add_hook<C: Component<Mutability: InPlace<C>> + NetSync, T: Send + Sync + 'static, M>(
        &mut self,
        field: FieldRef<C, T>,
        hook: impl Hook<T, M>,
    ) -> &mut Self {
        match is_resource::<C>(self.world_mut()) {
            true => resources::register::<C>(self.world_mut()),
            false => _ = self.sync_component::<C>(),
        }
        let id = self.world_mut().register_component::<C>();
        let hook = hook.boxed().register(self.world_mut());
        let tables =
            Registry::edit(self.world_mut()).components.iter_mut().filter(|ty| ty.id == id);
        let mut named = tables.flat_map(|ty| {
            let fields = ty.fields.iter_mut().map(|of| (&of.name, of.column.hooks_mut()));
            fields.chain(ty.nested.iter_mut().map(|of| (&of.name, of.hooks.hooks_mut())))
        });
        match named.find_map(|(name, hooks)| {
            hooks.downcast_mut::<Hooks<T>>().filter(|_| name == field.name)
        }) {
            Some(hooks) => hooks.add(Side::Client, hook),
            None => panic!(
                "`{}` has no synced field `{}` to hook; name one that has `#[sync]`",
                short_name::<C>(),
                field.name,
            ),
        }
        drop(named);
        self
    }

    fn add_transform_validator<M>(&mut self, validator: impl Validate<Transform, M>) -> &mut Self {
        crate::world::transform::add_validator(self, validator.boxed());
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

    fn add_server_command<C: ServerCommand, M>(
        &mut self,
        handler: impl IntoSystem<FromClient<C>, (), M> + 'static,
    ) -> &mut Self {
        let handler = FromClient::handler(self.world_mut().register_system(handler));
        let commands = &mut Registry::edit(self.world_mut()).commands;
        register_call(commands, C::describe(), Some(handler));
        self
    }

    fn declare_server_command<C: ServerCommand>(&mut self) -> &mut Self {
        let commands = &mut Registry::edit(self.world_mut()).commands;
        register_call(commands, C::describe(), None);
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

fn is_resource<C: Component>(world: &mut World) -> bool {
    let id = world.register_component::<C>();
    let required = world.get_required_components_by_id(id);
    required.is_some_and(|required| required.iter_ids().any(|id| id == IS_RESOURCE))
}

fn register_call<C: 'static>(
    calls: &mut Types<CallIndex, CallType>,
    call: Call<C>,
    handler: Option<Handler>,
) {
    if calls.index_of(TypeId::of::<C>()).is_none() {
        calls.insert(CallType::new(call));
    }
    if let (Some(call), Some(handler)) = (calls.find_mut(TypeId::of::<C>()), handler) {
        assert!(
            call.handler.replace(handler).is_none(),
            "`{}` has two handlers; keep one, and let it trigger an event for the other",
            call.identity.name,
        );
    }
}
