//! Notices what a client's own code does to its replicas, and decides when to undo it.
//!
//! The game may be guessing what the server is about to do. So a fault is repaired only once it has
//! stayed as it is for longer than the server's own change would take to arrive.

mod fault;

use std::time::Duration;

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_transform::components::Transform;
use typed_index_collections::TiVec;

pub(crate) use self::fault::Fault;
use self::fault::Finding;
use super::{Presence, Replicas};
use crate::{
    base::{index::TableIndex, side::Side},
    schema::{
        Schema,
        storage::{Scanner, scan},
    },
    wire::mask::Mask,
    world::hierarchy::{self, footing::StandInParent},
};

/// How long a fault is left alone, beyond a round trip and its field's interval.
const MARGIN: Duration = Duration::from_millis(500);
/// Writes are looked for this often. Removals and despawns are noticed as they happen.
const SCAN_INTERVAL: Duration = Duration::from_millis(250);
/// A look goes through all replicas, so it is at least this much further apart for each of them.
const SCAN_INTERVAL_PER_REPLICA: Duration = Duration::from_micros(25);

/// A fault that has lasted this long is no guess, but a system that keeps writing.
const LONG_LASTING: Duration = Duration::from_secs(5);

/// A fault whose time has come.
#[derive(Clone, Copy)]
pub(crate) struct Repair {
    pub(crate) entity: Entity,
    pub(crate) fault: Fault,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// It is to be repaired at this time, if it stays as it is.
    Waiting(Duration),
    /// It has just been repaired, and the next look tells whether that took.
    Repaired,
    /// It didn't, because a `StandIn` need not read back what it is given.
    Accepted,
}

struct Damage {
    finding: Finding,
    stage: Stage,
    /// When the fault was first found, whatever values the game has written since.
    since: Duration,
}

/// How long changes take to arrive.
#[derive(Clone, Copy)]
pub(crate) struct Delays {
    pub(crate) round_trip: Duration,
    pub(crate) tick: Duration,
}

/// The damage to a remote client's replicas.
pub(crate) struct DamageWatch {
    /// For each table, what finds the entities whose component was written, by anyone.
    scanners: TiVec<TableIndex, Scanner>,
    /// For each relationship, what finds the entities whose sources may have been reordered.
    edited_targets: Vec<Scanner>,
    moved_stand_ins: Scanner,
    damaged: EntityHashMap<Vec<Damage>>,
    /// This clock runs only while the server can be heard.
    now: Duration,
    next_scan: Duration,
}

impl DamageWatch {
    pub(crate) fn new(world: &mut World, schema: &Schema) -> Self {
        let scanners =
            schema.components.iter().map(|ty| (ty.storage.scanner)(world, Side::Client)).collect();
        let relations = schema.components.iter().filter_map(|ty| ty.relation);
        Self {
            scanners,
            edited_targets: relations
                .map(|relation| (relation.target_scanner)(world, Side::Client))
                .collect(),
            moved_stand_ins: scan::<(Changed<Transform>, With<StandInParent>)>(world),
            damaged: EntityHashMap::default(),
            now: Duration::ZERO,
            next_scan: Duration::ZERO,
        }
    }

    /// Has the next frame look for writes, whenever the last look was.
    #[cfg(feature = "testing")]
    pub(crate) fn scan_soon(&mut self) {
        self.next_scan = self.now;
    }

    /// Whether any fault waits for its repair.
    #[cfg(feature = "testing")]
    pub(crate) fn is_busy(&self) -> bool {
        self.damaged.values().flatten().any(|damage| damage.stage != Stage::Accepted)
    }

    /// The repairs that the game keeps putting off, by never leaving a field alone.
    pub(crate) fn long_lasting(&self) -> impl Iterator<Item = Repair> {
        self.damaged.iter().flat_map(move |(&entity, damages)| {
            let old = damages.iter().filter(|damage| self.now - damage.since > LONG_LASTING);
            old.map(move |damage| Repair { entity, fault: damage.finding.fault })
        })
    }

    /// Lets time pass, and returns what is to be repaired now. `stripped` has the entities from
    /// which something has been taken since the last call.
    pub(crate) fn update(
        &mut self,
        world: &World,
        replicas: &Replicas,
        stripped: Vec<Entity>,
        elapsed: Duration,
        delays: Delays,
    ) -> Vec<Repair> {
        self.now += elapsed;
        let mut suspects = stripped;
        let is_scan_due = self.now >= self.next_scan;
        if is_scan_due {
            self.scan(world, replicas, &mut suspects);
        }
        for (&entity, damages) in &self.damaged {
            let needs_look = |damage: &Damage| match damage.stage {
                Stage::Waiting(due) => is_scan_due || due <= self.now,
                Stage::Repaired => true,
                Stage::Accepted => false,
            };
            if damages.iter().any(needs_look) {
                suspects.push(entity);
            }
        }
        suspects.sort_unstable();
        suspects.dedup();

        let mut repairs = if is_scan_due { self.find_misplaced(world) } else { Vec::new() };
        for entity in suspects {
            self.look_at(world, replicas, entity, delays, &mut repairs);
        }
        repairs
    }

    /// Appends the entities that have been written to, and may now differ from the received copy.
    fn scan(&mut self, world: &World, replicas: &Replicas, suspects: &mut Vec<Entity>) {
        let for_size = SCAN_INTERVAL_PER_REPLICA.saturating_mul(replicas.current.len() as u32);
        self.next_scan = self.now + SCAN_INTERVAL.max(for_size);

        for scanner in &mut self.edited_targets {
            scanner(world, suspects);
        }
        let mut written = Vec::new();
        let mut findings = Vec::new();
        for (table, scanner) in self.scanners.iter_mut_enumerated() {
            scanner(world, &mut written);
            for entity in written.drain(..) {
                let Ok(found) = world.get_entity(entity) else { continue };
                replicas.find_faults_in(world, found, table, &mut findings);
                if !findings.is_empty() {
                    suspects.push(entity);
                    findings.clear();
                }
            }
        }
    }

    /// Finds the replicas whose stand-in parents were written to. A game has no reason to guess at
    /// those, so their repair doesn't wait.
    fn find_misplaced(&mut self, world: &World) -> Vec<Repair> {
        let mut moved = Vec::new();
        (self.moved_stand_ins)(world, &mut moved);
        let mut repairs = Vec::new();
        while let Some(entity) = moved.pop() {
            if world.get::<StandInParent>(entity).is_some() {
                moved.extend(hierarchy::children(world, entity));
            } else {
                repairs.push(Repair { entity, fault: Fault::Misplaced });
            }
        }
        repairs
    }

    /// Brings the entity's damage up to date, and appends the repairs that are due.
    fn look_at(
        &mut self,
        world: &World,
        replicas: &Replicas,
        entity: Entity,
        delays: Delays,
        repairs: &mut Vec<Repair>,
    ) {
        let before = self.damaged.remove(&entity).unwrap_or_default();
        if replicas.ids.presence(entity) != Presence::InScope || !replicas.is_staying(entity) {
            return;
        }
        let mut findings = Vec::new();
        replicas.find_faults(world, entity, &mut findings);
        // A stale entity waits for the snapshot to tell what the server has now.
        let is_current = replicas.current_replica(entity).is_some();

        let mut damages = Vec::new();
        for finding in findings {
            let fault = finding.fault;
            let earlier =
                before.iter().find(|damage| is_same(&replicas.schema, &damage.finding, &finding));
            let stage = match earlier.map(|damage| damage.stage) {
                Some(Stage::Waiting(due))
                    if is_current
                        && (due <= self.now || replicas.is_reloaded(world, entity, fault)) =>
                {
                    repairs.push(Repair { entity, fault });
                    Stage::Repaired
                }
                Some(Stage::Waiting(due)) => Stage::Waiting(due),
                Some(_) if !reads_back(&replicas.schema, fault) => Stage::Accepted,
                _ => Stage::Waiting(
                    self.now + patience(world, &replicas.schema, entity, fault, delays),
                ),
            };
            let first = before.iter().find(|damage| damage.finding.fault == fault);
            let since = first.map_or(self.now, |damage| damage.since);
            damages.push(Damage { finding, stage, since });
        }
        if !damages.is_empty() {
            self.damaged.insert(entity, damages);
        }
    }
}

impl Replicas {
    /// Whether the fault is a despawned level object, of which the game has loaded a new copy.
    fn is_reloaded(&self, world: &World, entity: Entity, fault: Fault) -> bool {
        fault == Fault::Despawned && self.level_object(world, entity).is_some()
    }
}

fn is_same(schema: &Schema, a: &Finding, b: &Finding) -> bool {
    if a.fault != b.fault {
        return false;
    }
    let (Fault::Field { table, field }, Some(a), Some(b)) = (a.fault, &a.value, &b.value) else {
        return true;
    };
    schema.components[table].fields[field].access.same(&**a, &**b)
}

/// Whether a repair is sure to end the fault.
fn reads_back(schema: &Schema, fault: Fault) -> bool {
    match fault {
        Fault::Field { table, .. } => schema.components[table].storage.exact,
        _ => true,
    }
}

/// How long a fault is left alone.
fn patience(
    world: &World,
    schema: &Schema,
    entity: Entity,
    fault: Fault,
    delays: Delays,
) -> Duration {
    let interval = match fault {
        Fault::Field { table, field } => {
            let ty = &schema.components[table];
            ty.sample_interval(ty.own_interval(world, entity), Mask::only(field), delays.tick)
                .into()
        }
        _ => delays.tick,
    };
    delays.round_trip + interval + MARGIN
}
