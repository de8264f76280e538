//! A game with one of everything that a peer's bytes can turn into.

use std::{
    collections::{BTreeMap, HashSet, VecDeque},
    time::Duration,
};

use bevy_app::App;
use bevy_ecs::prelude::*;
use bevy_math::{Quat, Vec2};
use bevy_transform::components::Transform;
use netsync::prelude::*;
use serde::{Deserialize, Serialize};

/// How far an input got.
#[derive(Resource, Clone, Copy, Debug, Default)]
pub struct Reached {
    /// Players who joined this server, or 1 if this client received the world.
    pub joins: usize,
    /// Commands, RPCs and replies that were handled.
    pub calls: usize,
    /// Fields that the peer changed.
    pub changes: usize,
}

#[derive(Serialize, Deserialize, Clone, PartialEq, Default)]
pub(crate) enum Value {
    #[default]
    Nothing,
    Text(String, char),
    Numbers(Vec<u64>, i128, f64),
    Units(Vec<()>),
    Map(BTreeMap<Entity, Option<Value>>),
    Boxed(Box<Value>),
    Time(Duration),
}

#[derive(Component, NetSync, Default)]
pub(crate) struct Bag {
    #[sync(diff, timed, hook = count_edits)]
    pub(crate) list: VecDeque<u16>,
    #[sync(diff, hook = count::<BTreeMap<Entity, u8>>)]
    pub(crate) friends: BTreeMap<Entity, u8>,
    #[sync(nested, hook = count::<Pocket>)]
    pub(crate) pocket: Pocket,
    #[sync(private, hook = count::<Value>)]
    pub(crate) secret: Value,
    #[sync(private, unreliable)]
    pub(crate) whisper: u8,
}

#[derive(NetSync, Default)]
pub(crate) struct Pocket(#[sync] pub(crate) u8, #[sync(private)] pub(crate) u8);

#[derive(Component, NetSync)]
#[sync(private)]
pub(crate) struct Role(#[sync] pub(crate) u8);

#[derive(Component, NetSync, Default)]
pub(crate) struct Drift {
    #[sync(interpolate, precision = 0.01)]
    pub(crate) place: Vec2,
    #[sync(interpolate, angle)]
    pub(crate) heading: f32,
    #[sync(unreliable, hook = count::<Value>)]
    pub(crate) cargo: Value,
}

/// It takes the motion lane's short way.
#[derive(Component, NetSync, Default)]
pub(crate) struct Spin(#[sync(unreliable, precision = 0.01)] pub(crate) Quat);

#[derive(Component, NetSync, Default)]
pub(crate) struct Controls {
    #[sync(from_owner, validate = limit, server_hook = count::<u8>)]
    pub(crate) gear: u8,
    #[sync(from_owner, timed)]
    pub(crate) note: Value,
    #[sync(from_owner, diff)]
    pub(crate) keys: Vec<u8>,
    #[sync(from_owner, interpolate)]
    pub(crate) aim: Quat,
}

#[derive(Component, NetSync, Default)]
#[sync(input)]
pub(crate) struct Pad {
    #[sync(precision = 0.01)]
    pub(crate) walk: Vec2,
    #[sync]
    pub(crate) stance: Value,
    #[sync(once)]
    pub(crate) fire: Option<Entity>,
}

#[derive(Component, NetSync, Default)]
pub(crate) struct Turret {
    #[sync(predict, hook = count::<u8>)]
    shots: u8,
    #[sync(predict, private)]
    stance: Value,
    #[sync(predict, interpolate, precision = 0.01)]
    place: Vec2,
}

/// It lasts for this many more steps.
#[derive(Component, NetSync)]
pub(crate) struct Volley(#[sync(predict)] u8);

#[derive(Component, NetSync)]
#[relationship(relationship_target = Followers)]
pub(crate) struct Follows(#[sync] pub(crate) Entity);

#[derive(Component)]
#[relationship_target(relationship = Follows)]
pub(crate) struct Followers(Vec<Entity>);

#[derive(Resource, NetSync, Default)]
pub(crate) struct Board(#[sync(diff)] pub(crate) HashSet<u8>, #[sync(unreliable)] pub(crate) u8);

#[derive(ServerCommand, ClientRpc, Serialize, Deserialize)]
pub(crate) struct Say(pub(crate) Value);

#[derive(ServerCommand, ClientRpc, Serialize, Deserialize)]
#[sync(on = Bag, unreliable)]
pub(crate) struct Poke;

#[derive(ServerCommand, Serialize, Deserialize)]
#[sync(on = Bag, any_client, rate = 10, reply = Value)]
pub(crate) struct Ask(pub(crate) Value);

#[derive(ClientRpc, Serialize, Deserialize)]
#[sync(on = Drift, timed)]
pub(crate) struct Bang(pub(crate) Entity);

fn count<T>(_: FieldChange<T>, mut reached: ResMut<Reached>) {
    reached.changes += 1;
}

fn count_edits(edits: Edits<VecDeque<u16>>, mut reached: ResMut<Reached>) {
    reached.changes += edits.iter().len();
}

fn count_call<I: SystemInput>(_: I, mut reached: ResMut<Reached>) {
    reached.calls += 1;
}

fn limit(write: OwnerWrite<u8>) -> Verdict<u8> {
    match write.new {
        0..6 => Verdict::Accept,
        6 => Verdict::Correct(5),
        _ => Verdict::Refuse,
    }
}

fn aim(
    mut turrets: Query<(Entity, &Pad, &mut Turret)>,
    rewind: Rewind<Drift>,
    mut commands: Commands,
) {
    for (entity, pad, mut turret) in &mut turrets {
        turret.place += pad.walk.clamp(-Vec2::ONE, Vec2::ONE);
        turret.stance.clone_from(&pad.stance);
        if pad.fire.is_some() {
            turret.shots =
                turret.shots.wrapping_add(1 + u8::from(rewind.seen_by(entity).next().is_some()));
            commands.entity(entity).spawn_predicted((Volley(6), SyncTransform::default()));
        }
    }
}

fn fly(
    mut volleys: Query<(Entity, &mut Volley, &mut Transform), With<Predicted>>,
    mut commands: Commands,
) {
    for (entity, mut volley, mut transform) in &mut volleys {
        transform.translation.x += 1.0;
        match volley.0.checked_sub(1) {
            Some(steps) => volley.0 = steps,
            None => commands.entity(entity).despawn_predicted(),
        }
    }
}

pub(crate) fn plugin(app: &mut App) {
    let plugin = NetSyncPlugin::default()
        .with_timeout(Duration::from_secs(3))
        .with_grace_period(Duration::from_secs(30))
        .with_interest_grid(InterestGrid::xz(50.0));
    app.add_plugins(plugin)
        .init_resource::<Reached>()
        // It reads every message a second time.
        .init_resource::<NetProfile>()
        .sync_component::<Bag>()
        .sync_component::<Role>()
        .sync_component::<Drift>()
        .sync_component::<Spin>()
        .sync_component::<Controls>()
        .sync_component::<Follows>()
        .sync_component::<Pad>()
        .sync_component::<Turret>()
        .sync_component::<Volley>()
        .sync_resource::<Board>()
        .add_systems(Simulate, (aim, fly).chain())
        .add_admission(|applicant: Applicant<Value>| applicant.accept())
        // What a client says goes back out, as in a chat.
        .add_server_command(|say: FromClient<Say>, mut commands: Commands| {
            commands.send_rpc(To::All, say.into_inner())
        })
        .add_server_command(count_call::<FromClient<Poke>>)
        .add_server_command(|ask: FromClient<Ask>, mut reached: ResMut<Reached>| {
            reached.calls += 1;
            if ask.0 == Value::Nothing { ask.refuse("no") } else { ask.reply(ask.0.clone()) }
        })
        .add_client_rpc(count_call::<FromServer<Say>>)
        .add_client_rpc(count_call::<FromServer<Poke>>)
        .add_client_rpc(count_call::<FromServer<Bang>>)
        .add_observer(|_: On<Replied<Ask>>, mut reached: ResMut<Reached>| reached.calls += 1)
        .add_observer(|load: On<LoadRoom>, mut commands: Commands| commands.room_loaded(load.room));
}
