//! A game that checks the guarantees from inside, against a record of what the server had.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, MutexGuard},
};

use bevy_ecs::query::QueryFilter;

use crate::support::*;

/// The number of the server's frame. It changes in every one, so it dates whatever arrives with it.
#[derive(Component, NetSync)]
pub struct Frame(#[sync] pub usize);

/// Names an entity on every machine.
#[derive(Component, NetSync)]
pub struct Tag(#[sync] pub u32);

impl Tag {
    /// These change rooms, so a player need not have them.
    pub fn roams(tag: u32) -> bool {
        tag.is_multiple_of(3)
    }
}

#[derive(Component, NetSync, Clone, Debug, Default, PartialEq)]
pub struct Stats {
    #[sync(hook = check_hook::<0>)]
    pub a: u32,
    #[sync(hook = check_hook::<1>)]
    pub b: u32,
    #[sync]
    pub text: String,
}

/// Its first field only grows.
#[derive(Component, NetSync)]
pub struct Slow(#[sync(interval = 0.4)] pub u32, #[sync] pub f32);

#[derive(Component, NetSync)]
pub struct Links(#[sync] pub Vec<Entity>);

/// The `number`th reliable RPC to its receiver, sent in `frame`.
#[derive(ClientRpc, Serialize, Deserialize)]
pub struct Numbered {
    pub number: u32,
    pub frame: usize,
}

/// It is despawned in the frame of its spawn, and has the number of its [`Bang`].
#[derive(Component, NetSync)]
pub struct Grenade(#[sync] pub u32);

/// It counts among its receiver's [`Numbered`] RPCs.
#[derive(ClientRpc, Serialize, Deserialize)]
#[sync(on = Grenade)]
pub struct Bang {
    pub number: u32,
}

#[derive(ClientRpc, Serialize, Deserialize)]
#[sync(on = Slow)]
pub struct About {
    pub slow: u32,
    pub frame: usize,
}

#[derive(ClientRpc, Serialize, Deserialize)]
#[sync(unreliable)]
pub struct Loose {
    pub frame: usize,
}

#[derive(ServerCommand, Serialize, Deserialize)]
pub struct Counted {
    pub player: usize,
    pub number: u32,
}

/// What an entity held in one frame of the server.
#[derive(Clone, Debug, PartialEq)]
struct State {
    stats: Option<Stats>,
    shield: bool,
}

#[derive(Default)]
struct Record {
    frames: Vec<BTreeMap<u32, State>>,
    commands: HashMap<usize, u32>,
    /// For each tag, the last frame in which its entity lost `Networked`.
    withdrawals: HashMap<u32, usize>,
    /// Connections drop and resume.
    has_outages: bool,
}

/// Shared by all the machines of one run.
#[derive(Resource, Clone)]
pub struct History(Arc<Mutex<Record>>);

impl History {
    pub fn new(has_outages: bool) -> Self {
        Self(Arc::new(Mutex::new(Record { has_outages, ..Record::default() })))
    }

    pub fn has_outages(&self) -> bool {
        self.lock().has_outages
    }

    fn lock(&self) -> MutexGuard<'_, Record> {
        self.0.lock().unwrap()
    }

    pub fn next_frame(&self) -> usize {
        self.lock().frames.len()
    }

    pub fn note_withdrawal(&self, tag: u32) {
        let frame = self.next_frame();
        self.lock().withdrawals.insert(tag, frame);
    }

    pub fn commands_from(&self, player: usize) -> u32 {
        self.lock().commands.get(&player).copied().unwrap_or(0)
    }
}

/// What one player's hooks and handlers have been told.
#[derive(Resource, Default)]
pub struct Seen {
    pub hooks: usize,
    /// After its first snapshot, whole or not, it holds stale entities while it catches up again.
    /// One that may fall behind counts as such from the start.
    pub may_be_stale: bool,
    values: HashMap<(Entity, usize), u32>,
    received: usize,
    rpcs: u32,
}

type Unit = (&'static Tag, Option<&'static Stats>, Has<Shield>);

fn states<F: QueryFilter>(units: &Query<Unit, F>) -> BTreeMap<u32, State> {
    let states =
        units.iter().map(|(tag, stats, shield)| (tag.0, State { stats: stats.cloned(), shield }));
    states.collect()
}

pub fn build(app: &mut App, history: &History) {
    base(app);
    app.insert_resource(history.clone())
        .add_plugins((super::scenery::plugin, super::movers::plugin, super::fighters::plugin))
        .init_resource::<Seen>()
        .sync_component::<Frame>()
        .sync_component::<Tag>()
        .sync_component::<Stats>()
        .sync_component::<Slow>()
        .sync_component::<Links>()
        .sync_component::<Grenade>()
        .add_client_rpc(check_numbered)
        .add_client_rpc(check_bang)
        .add_client_rpc(check_about)
        .add_client_rpc(|loose: FromServer<Loose>, frame: Single<&Frame>| {
            assert!(frame.0 >= loose.frame)
        })
        .add_server_command(check_counted)
        .add_systems(Update, check_whole_tick.run_if(not(is_server)));
}

/// Ends the server's edits for one frame.
pub fn record(world: &mut World) {
    let system = |units: Query<Unit, With<Networked>>,
                  mut frame: Single<&mut Frame>,
                  history: Res<History>| {
        frame.0 = history.next_frame();
        history.lock().frames.push(states(&units));
    };
    world.run_system_cached(system).unwrap();
}

fn check_whole_tick(
    units: Query<Unit>,
    frame: Single<&Frame>,
    (history, mut seen, progress): (Res<History>, ResMut<Seen>, Res<JoinProgress>),
) {
    let complete = progress.fraction() == 1.0;
    seen.may_be_stale |= progress.received()
        < std::mem::replace(&mut seen.received, progress.received())
        || complete;
    if seen.may_be_stale && !complete {
        return;
    }
    let (ours, record) = (states(&units), history.lock());
    let theirs = &record.frames[frame.0];
    for (tag, state) in &ours {
        assert_eq!(Some(state), theirs.get(tag), "tag {tag}");
    }
    let missing = theirs.keys().find(|&&tag| !Tag::roams(tag) && !ours.contains_key(&tag));
    assert!(!complete || missing.is_none(), "tag {missing:?} is missing");
}

/// Each call continues from the last one, and is for a real change.
fn check_hook<const FIELD: usize>(change: FieldChange<u32>, mut seen: ResMut<Seen>) {
    let last = seen.values.insert((change.entity, FIELD), *change.new);
    assert!(change.old.is_none() || change.old == last.as_ref() && change.old != Some(change.new));
    seen.hooks += 1;
}

fn check_numbered(rpc: FromServer<Numbered>, frame: Single<&Frame>, mut seen: ResMut<Seen>) {
    assert!(frame.0 >= rpc.frame, "an RPC overtook its state");
    assert_eq!(rpc.number, seen.rpcs, "an RPC is lost, repeated or out of order");
    seen.rpcs += 1;
}

fn check_bang(
    rpc: FromServer<Bang>,
    grenades: Query<&Grenade>,
    server: Option<Res<LocalServer>>,
    mut seen: ResMut<Seen>,
) {
    assert!(server.is_some() || grenades.get(rpc.target()).unwrap().0 == rpc.number);
    assert_eq!(rpc.number, seen.rpcs, "an RPC is lost, repeated or out of order");
    seen.rpcs += 1;
}

fn check_about(rpc: FromServer<About>, units: Query<(&Tag, &Slow)>, history: Res<History>) {
    // On a host the target may be gone.
    let Ok((tag, slow)) = units.get(rpc.target()) else { return };
    // Nobody gets the changes of the tick in which an entity goes out of sight.
    let was_withdrawn = history.lock().withdrawals.get(&tag.0).is_some_and(|&at| at >= rpc.frame);
    assert!(was_withdrawn || slow.0 >= rpc.slow, "an RPC overtook a slow field of its target");
}

fn check_counted(command: FromClient<Counted>, history: Res<History>) {
    assert_eq!(
        command.number,
        history.commands_from(command.player),
        "a command is lost, repeated or out of order"
    );
    history.lock().commands.insert(command.player, command.number + 1);
}

/// Every RPC has arrived, and the hooks have heard of every field's last value.
pub fn assert_final(world: &mut World, rpcs: u32) {
    let mut units = world.query_filtered::<(Entity, &Stats), With<InScope>>();
    let seen = world.resource::<Seen>();
    assert_eq!(seen.rpcs, rpcs, "the last RPCs are lost");
    for (entity, stats) in units.iter(world) {
        assert_eq!([0, 1].map(|field| seen.values[&(entity, field)]), [stats.a, stats.b]);
    }
}

pub fn touch_everything(world: &mut World) {
    world.query::<&mut Stats>().iter_mut(world).for_each(|mut stats| stats.set_changed());
    world.query::<&mut Slow>().iter_mut(world).for_each(|mut slow| slow.set_changed());
    world.query::<&mut Links>().iter_mut(world).for_each(|mut links| links.set_changed());
}
