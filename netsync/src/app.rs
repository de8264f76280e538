//! Registration.

use std::any::{Any, TypeId};

use bevy_app::App;
use bevy_ecs::prelude::*;
use bevy_transform::components::Transform;

use crate::{
    ClientRpc, FieldRef, FromClient, FromServer, NetSync, ServerCommand,
    schema::{
        Registry, Types,
        bounds::{Hook, InPlace, Validate},
        call::{Call, CallType, Handler},
        column::TypedColumn,
        component::ComponentType,
        short_name,
    },
    server::watch,
    transport::endpoint::Side,
    wire::{message::MAX_COMMAND, value::MAX_VALUE},
};

/// Registers synced types. The order doesn't matter, but the server and its clients must register
/// the same ones.
///
/// These methods panic on a mistake, such as two types of one name, and say how to mend it.
pub trait NetSyncAppExt: sealed::Sealed {
    /// Replicates `C` on every [`Networked`](crate::Networked) entity.
    fn sync_component<C: Component<Mutability: InPlace<C>> + NetSync>(&mut self) -> &mut Self;

    /// Adds a hook to a synced field, as `#[sync(hook = ...)]` does, and registers its component.
    /// It runs after the field's earlier hooks.
    ///
    /// ```
    /// # use bevy_ecs::prelude::*;
    /// # use netsync::prelude::*;
    /// # #[derive(Component, NetSync)] struct Door { #[sync] open: bool }
    /// # let mut app = bevy_app::App::new();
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
        let world = self.world_mut();
        if Registry::edit(world).components.index_of(TypeId::of::<C>()).is_none() {
            let component = ComponentType::register::<C>(world);
            Registry::edit(world).components.insert(component);
            world.add_observer(watch::removed::<C>);
        }
        self
    }

    fn add_hook<C: Component<Mutability: InPlace<C>> + NetSync, T: Send + Sync + 'static, M>(
        &mut self,
        field: FieldRef<C, T>,
        hook: impl Hook<T, M>,
    ) -> &mut Self {
        let world = self.sync_component::<C>().world_mut();
        let system = world.register_boxed_system(hook.boxed());
        let component = Registry::edit(world).components.find_mut(TypeId::of::<C>());
        let found = component.and_then(|c| c.fields.iter_mut().find(|f| f.name == field.name));
        let column = found.map(|found| found.column.as_mut() as &mut dyn Any);
        match column.and_then(|column| column.downcast_mut::<TypedColumn<C, T>>()) {
            Some(column) => column.add_hook(Side::Client, system),
            None => panic!(
                "`{}` has no synced field `{}` to hook; name one that has `#[sync]`",
                short_name::<C>(),
                field.name,
            ),
        }
        self
    }

    fn add_transform_validator<M>(&mut self, validator: impl Validate<Transform, M>) -> &mut Self {
        crate::transform::add_validator(self, validator.boxed());
        self
    }

    fn add_server_command<C: ServerCommand, M>(
        &mut self,
        handler: impl IntoSystem<FromClient<C>, (), M> + 'static,
    ) -> &mut Self {
        let handler = FromClient::handler(self.world_mut().register_system(handler));
        let commands = &mut Registry::edit(self.world_mut()).commands;
        register_call(commands, C::describe(), MAX_COMMAND, Some(handler));
        self
    }

    fn declare_server_command<C: ServerCommand>(&mut self) -> &mut Self {
        let commands = &mut Registry::edit(self.world_mut()).commands;
        register_call(commands, C::describe(), MAX_COMMAND, None);
        self
    }

    fn add_client_rpc<R: ClientRpc, M>(
        &mut self,
        handler: impl IntoSystem<FromServer<R>, (), M> + 'static,
    ) -> &mut Self {
        let handler = FromServer::handler(self.world_mut().register_system(handler));
        let rpcs = &mut Registry::edit(self.world_mut()).rpcs;
        register_call(rpcs, R::describe(), MAX_VALUE, Some(handler));
        self
    }

    fn declare_client_rpc<R: ClientRpc>(&mut self) -> &mut Self {
        register_call(&mut Registry::edit(self.world_mut()).rpcs, R::describe(), MAX_VALUE, None);
        self
    }
}

fn register_call<C: 'static>(
    calls: &mut Types<CallType>,
    call: Call<C>,
    limit: usize,
    handler: Option<Handler>,
) {
    if calls.index_of(TypeId::of::<C>()).is_none() {
        calls.insert(CallType::new(call, limit));
    }
    if let (Some(call), Some(handler)) = (calls.find_mut(TypeId::of::<C>()), handler) {
        assert!(
            call.handler.replace(handler).is_none(),
            "`{}` has two handlers; keep one, and let it trigger an event for the other",
            call.identity.name,
        );
    }
}
