//! Passes changes from the received copy on to the world: at once, or through interpolation.

use std::any::Any;

use super::{
    Decoder,
    values::{ComponentUpdate, StoredComponent},
};
use crate::{
    client::{
        replicas::{Replicas, insertion::Insertion},
        smoothing::timeline::Sampler,
    },
    schema::access::typed,
    wire::mask::Mask,
    world::{
        components::Owner,
        disabling::DisabledOnServer,
        transform::{
            self, basis,
            pose::Pose,
            synced::{PARENT, POSE},
        },
    },
};

impl Decoder<'_> {
    /// Passes on an update that has been stored in the received copy.
    pub(super) fn deliver(&mut self, component: StoredComponent, mut update: ComponentUpdate) {
        let StoredComponent { replica, table, .. } = component;
        if self.replicas.predicted.contains(replica.local) {
            self.deliver_settings(component, &mut update);
        }
        let direct = self.route(component, &update);
        if self.replicas.on_host || (!update.is_new && direct.is_empty()) {
            return;
        }
        let ty = &self.replicas.schema.components[table];
        let is_owner = ty.is::<Owner>();
        self.effects.has_new_bases |= table == self.replicas.smoothing.pose_table;
        if ty.is::<DisabledOnServer>() && self.game_has(replica.local) {
            self.effects.disabled.push(replica.local);
        }
        let all_fields = ty.all_fields();
        if update.new_epoch && direct.meets(ty.roles.interpolated) {
            transform::note_jump(self.world, replica.local);
        }
        if !update.is_new {
            self.write_to_world(component, direct);
        } else if self.replicas.store.tables[table].main != table && self.game_has(replica.local) {
            // A private half fills in the component that the game has already.
            self.write_to_world(component, all_fields);
        } else {
            self.insert_later(component);
        }
        if is_owner && self.game_has(replica.local) {
            self.effects.new_owners.push(replica.local);
        }
    }

    /// The settings of a `SyncTransform` decide whether a predicted entity's pose is predicted or
    /// interpolated. So they go first, and if they change that, `update` is made to hand the pose over.
    fn deliver_settings(&mut self, component: StoredComponent, update: &mut ComponentUpdate) {
        let StoredComponent { replica, table, .. } = component;
        let settings = update.changed.without(self.replicas.schema.components[table].predicted);
        if table != self.replicas.smoothing.pose_table || update.is_new || settings.is_empty() {
            return;
        }
        let before = self.replicas.predicted_fields(self.world, replica.local, table);
        self.write_to_world(component, settings);
        if self.replicas.predicted_fields(self.world, replica.local, table) == before {
            return;
        }
        update.sampled = true;
        // A pose that becomes predicted is faded in by the first correction instead.
        update.new_writer = !before.is_empty();
        // The velocity goes the same way, though it may have no update of its own.
        let table = self.replicas.smoothing.velocity_table;
        if let Some(row) = self.replicas.store.row(replica.local, table) {
            let update = ComponentUpdate { sampled: true, ..Default::default() };
            self.route(StoredComponent { replica, table, row }, &update);
        }
    }

    /// Copies `fields` from the received copy into a client's world.
    #[inline]
    pub(super) fn write_to_world(&mut self, component: StoredComponent, fields: Mask) {
        if self.replicas.on_host {
            return;
        }
        let StoredComponent { replica, table, row } = component;
        let fields =
            fields.without(self.replicas.predicted_fields(self.world, replica.local, table));
        if fields.is_empty() && self.replicas.predicted.contains(replica.local) {
            return;
        }
        let ty = &self.replicas.schema.components[table];
        let columns = &self.replicas.store.tables[table].columns;
        let restore = |live: &mut dyn Any| {
            for field in fields.iter() {
                columns[field].restore(row, live);
            }
        };
        if !ty.write(self.world, replica.local, restore) {
            // The component is immutable, or the game has removed it.
            self.insert_later(component);
        }
    }

    /// Has the whole component inserted at the end of the step, if the game has its entity.
    fn insert_later(&mut self, component: StoredComponent) {
        let StoredComponent { replica, table, .. } = component;
        if self.game_has(replica.local) {
            self.insertions.push(Insertion { replica, table });
        }
    }

    /// Whether the received copy holds a sample that is to be played back after this update.
    ///
    /// A pose can overtake the news of its new parent. Unless the player has that parent, the pose
    /// can't be placed, so it counts as late until the news has come.
    fn has_sample(&self, component: StoredComponent, update: &ComponentUpdate) -> bool {
        let StoredComponent { replica, table, row } = component;
        let Replicas { schema, store, smoothing, ids, .. } = &*self.replicas;
        let interpolated = schema.components[table].roles.interpolated;
        let is_sampled = update.sampled || update.new_epoch || update.changed.meets(interpolated);
        if table != smoothing.pose_table || update.new_epoch {
            return is_sampled;
        }
        let columns = &store.tables[table].columns;
        let basis = typed::<Pose>(columns[POSE].get(row)).basis;
        let is_new_basis =
            || smoothing.newest_basis(replica.local).is_some_and(|newest| newest != basis);
        if basis == *typed(columns[PARENT].get(row)) {
            return is_sampled || (update.changed.contains(PARENT) && is_new_basis());
        }
        let is_unknown = |parent| {
            ids.in_scope(parent).is_none()
                && basis::mount(self.world, replica.local, basis).is_none()
        };
        let parent = basis.entity().filter(|_| basis.is_parent());
        is_sampled && !(parent.is_some_and(is_unknown) && is_new_basis())
    }

    /// Tells interpolation and this player's own writing of an update, and returns the fields that
    /// are to be written to the world at once.
    pub(super) fn route(&mut self, component: StoredComponent, update: &ComponentUpdate) -> Mask {
        let StoredComponent { replica, table, row } = component;
        let predicted = self.replicas.predicted_fields(self.world, replica.local, table);
        let has_sample = self.has_sample(component, update);
        let Replicas { schema, store, metas, smoothing, owner_writes, on_host, player, .. } =
            &mut *self.replicas;
        let ty = &schema.components[table];
        let roles = ty.roles;
        if roles.interpolated.or(roles.from_owner).is_empty() {
            return update.changed;
        }
        let meta = metas[table][row].motion;
        let received = store.tables[table].row(row);
        let player_writes = meta.writer.is_some() && meta.writer == *player;

        let mut direct = update.changed;
        if update.new_epoch {
            // A new epoch voids what this player or the last owner wrote.
            direct = direct.or(roles.from_owner);
            if player_writes {
                // What the game moves in this frame is the motion since the frame before.
                let since = smoothing.timelines.frame_before().to_millis();
                owner_writes.grant(replica, table, ty, meta.epoch, received, since);
            } else {
                owner_writes.revoke(component.key());
            }
        } else if player_writes {
            // An owner ignores the echo of its own writes.
            direct = direct.without(roles.from_owner);
        }

        let sampler = match meta.writer {
            Some(owner) if roles.owner_moves_it() => Sampler::Owner(owner),
            _ => Sampler::Server,
        };
        let is_sampled_here = match sampler {
            Sampler::Server => *on_host || predicted.meets(roles.interpolated),
            Sampler::Owner(_) => player_writes,
        };
        if roles.interpolated.is_empty() {
            return direct;
        }
        let key = component.key();
        let values = || roles.interpolated.iter().map(|field| received.columns[field].boxed(row));
        // The time that the component is shown at changes when this machine starts or stops moving it.
        let changes_time = || match smoothing.source(key) {
            Some(_) => is_sampled_here,
            None => !*on_host && !predicted.meets(roles.interpolated),
        };
        let mut shown = None;
        if update.new_writer && !update.has_jumped && changes_time() {
            shown = smoothing.last_shown(self.world, key, ty);
        }

        if predicted.meets(roles.interpolated) {
            smoothing.stop(key);
            direct = direct.without(roles.interpolated);
        } else if is_sampled_here {
            smoothing.stop(key);
            if update.has_jumped && update.new_epoch {
                smoothing.drop_fade(key);
            }
        } else {
            direct = direct.without(roles.interpolated);
            if has_sample {
                smoothing.add_sample(key, ty, sampler, meta.timing, values().collect());
            }
        }
        if let Some(shown) = shown {
            smoothing.fade(key, ty, shown, values().collect());
        }
        if table == smoothing.pose_table {
            self.replicas.find_leader(replica.local);
        }
        direct
    }
}
