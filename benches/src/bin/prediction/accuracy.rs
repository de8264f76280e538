//! How often prediction is wrong, and what it sends, on the virtual clock.

use std::{collections::BTreeSet, f32::consts::TAU, time::Duration};

use bevy::prelude::*;
use fastrand::Rng;
use netsync::{prelude::*, testing::*};

use crate::{
    Report,
    game::{self, Controls, Hits, RADIUS, Runner, SPEED},
};

const STEP: Duration = Duration::from_nanos(1_000_000_000 / 60);
const ONE_WAY: Duration = Duration::from_micros(66_500);
/// The virtual clock moves by this, so that each frame rate has frames of one length.
const GRAIN: Duration = Duration::from_nanos(1_000_000_000 / 720);

/// The conditions of one run.
#[derive(Clone, Copy)]
pub(crate) struct Case {
    pub(crate) loss: f64,
    pub(crate) jitter: Duration,
    pub(crate) drift: f64,
    /// The frames a second of the server, and of the client.
    pub(crate) frame_rates: (u32, u32),
}

impl Case {
    pub(crate) const CLEAN: Self =
        Self { loss: 0.0, jitter: Duration::ZERO, drift: 0.0, frame_rates: (60, 60) };

    fn name(&self) -> String {
        let Self { loss, jitter, drift, frame_rates: (server, client) } = *self;
        format!(
            "{}% loss, {jitter:?} jitter, {:+}% drift, {server}/{client} fps",
            loss * 100.0,
            drift * 100.0
        )
    }

    /// Returns a net in which one player has had its avatar for a second, beside a running target.
    fn start(self, more: fn(&mut App)) -> (TestNet, TestClient, Entity) {
        let mut net = TestNet::new(move |app: &mut App| {
            app.add_plugins((game::plugin, more)).init_resource::<NetProfile>();
            app.add_systems(Update, run_targets.run_if(is_server));
        });
        let player = net.add_client();
        let link = Link::ideal().with_delay(ONE_WAY).with_jitter(self.jitter).with_loss(self.loss);
        net.set_link(player, link);
        net.set_frame_time(GRAIN);
        net.set_frame_time_of(net.host_player(), GRAIN * (720 / self.frame_rates.0));
        net.set_frame_time_of(player, GRAIN * (720 / self.frame_rates.1));
        net.set_clock_drift(player, self.drift);
        while *net.client(player).resource::<ConnectionState>() != ConnectionState::Online {
            net.step();
        }
        let owner = OwnedBy(net.client_entity(player));
        let avatar = net.server().spawn((game::avatar(), owner)).id();
        net.server().spawn((Networked, Rewindable, SyncTransform::default(), Target));
        net.run_for(Duration::from_secs(1));
        net.mispredictions(player);
        (net, player, avatar)
    }
}

#[derive(Component)]
struct Target;

/// Runs each target in a new direction twice a second.
fn run_targets(time: Res<Time>, mut targets: Query<&mut Transform, With<Target>>) {
    let turn = Rng::with_seed((time.elapsed_secs_f64() * 2.0) as u64).f32() * TAU;
    for mut transform in &mut targets {
        transform.translation += Quat::from_rotation_y(turn) * Vec3::X * SPEED * time.delta_secs();
    }
}

/// Plays with an input that changes in every step.
pub(crate) fn restless(case: Case, minutes: u32, report: &mut Report) {
    let (mut net, player, _) = case.start(|app| _ = app.add_systems(Update, game::restless_hand));
    let seconds = 60 * minutes;
    let (mut lead, mut sent, mut received) = (Duration::ZERO, [0.0; 2], [0.0; 2]);
    for _ in 0..seconds {
        net.run_for(Duration::from_secs(1));
        let profile = net.client(player).resource::<NetProfile>();
        lead += profile.prediction.as_ref().map_or(Duration::ZERO, |stats| stats.lead);
        if let Some((inputs, confirmations)) =
            profile.usage("inputs").zip(profile.usage("confirmations"))
        {
            sent = [sent[0] + inputs.sent.bytes, sent[1] + inputs.sent.count];
            received = [
                received[0] + confirmations.received.bytes,
                received[1] + confirmations.received.count,
            ];
        }
    }
    let steps: BTreeSet<_> = net.mispredictions(player).iter().map(|miss| miss.step).collect();
    let (name, is_clean) = (case.name(), case.loss == 0.0);
    report.at_most(
        &name,
        "mispredictions a minute",
        steps.len() as f64 / f64::from(minutes),
        if is_clean { 0.0 } else { 0.5 },
    );
    let beyond_trip = (lead / seconds).saturating_sub(ONE_WAY).div_duration_f64(STEP);
    if case.frame_rates != Case::CLEAN.frame_rates || !case.jitter.is_zero() {
        return report.note(&name, "mean lead beyond the trip, steps", beyond_trip);
    }
    report.at_most(
        &name,
        "mean lead beyond the trip, steps",
        beyond_trip,
        if is_clean { 2.0 } else { 3.0 },
    );
    report.at_most(&name, "bytes of an input message", sent[0] / sent[1], 32.0);
    report.at_most(&name, "bytes of a confirmation", received[0] / received[1], 48.0);
}

/// Has the server move the avatar once a second, so that the player replays.
pub(crate) fn replay_depth(case: Case, report: &mut Report) {
    let (mut net, player, avatar) =
        case.start(|app| _ = app.add_systems(Update, game::restless_hand));
    net.run_for(Duration::from_secs(6));
    for _ in 0..120 {
        if let Some(mut transform) = net.server().get_mut::<Transform>(avatar) {
            transform.translation.x += 1.0;
        }
        net.run_for(Duration::from_millis(1007));
    }
    let depths: Vec<_> =
        net.mispredictions(player).iter().map(|miss| miss.steps_replayed as f64).collect();
    report.at_most(
        &case.name(),
        "steps of a replay, mean",
        depths.iter().sum::<f64>() / depths.len() as f64,
        13.0,
    );
    report.note(
        &case.name(),
        "steps of a replay, most",
        depths.iter().copied().fold(0.0, f64::max),
    );
}

/// Does to the player's `Controls` what `act` says, in its next frame.
fn act(net: &mut TestNet, player: TestClient, avatar: Entity, act: impl FnOnce(&mut Controls)) {
    let replica = net.replica(player, avatar);
    if let Some(mut controls) = replica.and_then(|replica| net.client(player).get_mut(replica)) {
        act(&mut controls);
    }
}

pub(crate) fn presses(case: Case, count: u32, report: &mut Report) {
    let (mut net, player, avatar) = case.start(|_| {});
    for _ in 0..count {
        act(&mut net, player, avatar, |controls| controls.jump = true);
        net.run_for(Duration::from_millis(71));
    }
    net.run_for(Duration::from_secs(1));
    let counted = net.server().get::<Runner>(avatar).map_or(0, |runner| runner.jumps);
    report.at_most(
        &case.name(),
        &format!("presses lost or doubled, of {count}"),
        counted.abs_diff(count).into(),
        0.0,
    );
}

/// Asks for a shot at this spot of the target, measured from its middle.
#[derive(Resource)]
struct Aim(Option<Vec2>);

fn take_aim(
    mut aim: ResMut<Aim>,
    target: Single<&Transform, With<Rewindable>>,
    mut mine: Single<&mut Controls, With<LocallyOwned>>,
) {
    mine.shot = aim.0.take().map(|spot| target.translation.xz() + spot);
}

/// Shoots at random spots of the target as it is shown, so that every shot is a hit for the player.
pub(crate) fn hits(case: Case, shots: u32, report: &mut Report) {
    let (mut net, player, _) = case.start(|app| {
        app.insert_resource(Aim(None)).add_systems(Update, (game::restless_hand, take_aim).chain());
    });
    net.run_for(Duration::from_secs(5));
    let mut rng = Rng::with_seed(1);
    for _ in 0..shots {
        let spot = Vec2::from_angle(rng.f32() * TAU) * RADIUS * rng.f32().sqrt();
        net.client(player).insert_resource(Aim(Some(spot)));
        net.run_for(Duration::from_millis(71));
    }
    net.run_for(Duration::from_secs(1));
    let seen = net.client(player).resource::<Hits>().rewound.clone();
    let judged = net.server().resource::<Hits>();
    let agreement = |judged: &[bool]| {
        100.0 * seen.iter().zip(judged).filter(|(seen, judged)| seen == judged).count() as f64
            / seen.len() as f64
    };
    let target = if case.loss == 0.0 { 99.9 } else { 98.0 };
    report.at_least(&case.name(), "hits agreed on, %", agreement(&judged.rewound), target);
    report.note(&case.name(), "hits agreed on without a rewind, %", agreement(&judged.at_present));
}
