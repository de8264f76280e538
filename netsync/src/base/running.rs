//! Where the state of a running server or client lives in the world.

use bevy_ecs::{prelude::*, world::DeferredWorld};

/// Holds a `T` that is taken out while it works on the world.
///
/// Game code may call back into netsync, so none may run while the `T` is out: no observer, no
/// command, and so no insert, removal or despawn. Such work is returned and run afterwards.
#[derive(Resource)]
pub(crate) struct Running<T: Send + Sync + 'static>(Option<Box<T>>);

impl<T: Send + Sync + 'static> Default for Running<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Send + Sync + 'static> Running<T> {
    /// Returns `None` if no `T` is running, and also while it is taken out.
    pub(crate) fn get(world: &World) -> Option<&T> {
        world.get_resource::<Self>()?.0.as_deref()
    }

    pub(crate) fn get_mut(world: &mut World) -> Option<&mut T> {
        world.get_resource_mut::<Self>()?.into_inner().inner()
    }

    pub(crate) fn peek(&self) -> Option<&T> {
        self.0.as_deref()
    }

    pub(crate) fn inner(&mut self) -> Option<&mut T> {
        self.0.as_deref_mut()
    }

    pub(crate) fn take(world: &mut World) -> Option<Box<T>> {
        world.get_resource_mut::<Self>()?.0.take()
    }

    pub(crate) fn put(world: &mut World, value: Box<T>) {
        world.resource_mut::<Self>().0 = Some(value);
    }

    /// Takes the `T` out, runs `work` on it and the world, and puts it back. Returns `None` without
    /// running `work` unless a `T` is running.
    pub(crate) fn with<R>(
        world: &mut World,
        work: impl FnOnce(&mut T, &mut World) -> R,
    ) -> Option<R> {
        // Queued commands must run first. If `work` spawned even an empty entity, that would apply
        // them while the `T` is out.
        world.flush();
        let mut value = Self::take(world)?;
        let result = work(&mut value, world);
        Self::put(world, value);
        Some(result)
    }

    /// Like [`with`](Self::with), but for a component hook or an observer.
    pub(crate) fn with_deferred<R>(
        world: &mut DeferredWorld,
        work: impl FnOnce(&mut T, &World) -> R,
    ) -> Option<R> {
        let mut value = world.get_resource_mut::<Self>()?.0.take()?;
        let result = work(&mut value, world);
        world.resource_mut::<Self>().0 = Some(value);
        Some(result)
    }
}
