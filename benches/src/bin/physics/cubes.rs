//! A large cube ploughs through 900 small ones, after Glenn Fiedler's article "Snapshot Compression".

use std::time::Duration;

use avian3d::prelude::*;
use bevy::prelude::*;
use netsync::{prelude::*, testing::*};
use netsync_avian::SyncBody;
use netsync_benches::Report;

use crate::{FRAME, game};

const PLOUGH_TIME: Duration = Duration::from_secs(30);
const PLOUGH_SPEED: f32 = 6.0;
/// On `wan`, the server knows that a client has the poses of this many ticks ago.
const BASE_AGE: usize = 10;

#[derive(Component)]
struct Plough;

/// A cube's rounded poses in the latest ticks, newest first.
#[derive(Component, Default)]
struct LastSent([Transform; BASE_AGE]);

/// How often a cube's rounded pose has differed in a tick.
#[derive(Resource, Default)]
struct Changes {
    from_last_tick: u64,
    /// This is what the article counts as a changed cube.
    from_base: u64,
}

fn count_changes(
    mut cubes: Query<(&Transform, &SyncTransform, &mut LastSent)>,
    mut changes: ResMut<Changes>,
) {
    for (&transform, sync, mut last) in &mut cubes {
        let sent = sync.rounded(transform);
        changes.from_last_tick += u64::from(last.0[0] != sent);
        changes.from_base += u64::from(last.0[BASE_AGE - 1] != sent);
        last.0.rotate_right(1);
        last.0[0] = sent;
    }
}

/// Has the large cube turn, and slide after a spot that weaves over the field.
fn plough(
    time: Res<Time>,
    plough: Single<(&Position, &mut LinearVelocity, &mut AngularVelocity), With<Plough>>,
) {
    let (position, mut linear, mut angular) = plough.into_inner();
    let spot = vec2((time.elapsed_secs() * 0.4).sin(), (time.elapsed_secs() * 0.27).sin()) * 13.0;
    let wanted = (spot - position.xz()).clamp_length_max(PLOUGH_SPEED);
    linear.0 = vec3(wanted.x, linear.y, wanted.y);
    angular.0 = Vec3::Y;
}

pub(crate) fn run(report: &mut Report) {
    let mut net = TestNet::new(|app: &mut App| {
        app.add_plugins((NetSyncPlugin::default().with_send_interval(FRAME), game::plugin))
            .init_resource::<Changes>()
            .add_systems(Simulate, plough.after(game::run))
            .add_systems(PostUpdate, count_changes.after(NetSyncSystems::Publish));
    });
    net.set_frame_time(FRAME);
    let player = net.add_client();
    net.set_link(player, Link::wan());
    let sync = SyncTransform::default()
        .with_interval(FRAME)
        .with_precision(0.002)
        .with_rotation_precision(0.2_f32.to_radians());
    let mut spawn = |side: f32, at: Vec2| {
        let cube = game::cube(side, vec3(at.x, side / 2.0, at.y));
        net.server().spawn((cube, sync.clone(), LastSent::default())).id()
    };
    for number in 0..900_u16 {
        spawn(0.5, vec2((number % 30).into(), (number / 30).into()) - 14.5);
    }
    let large = spawn(2.0, vec2(0.0, -17.0));
    net.run_for(Duration::from_secs(5));

    let bytes = net.bytes_received(player);
    net.server().insert_resource(Changes::default());
    net.server().entity_mut(large).insert(Plough);
    net.run_for(PLOUGH_TIME);
    let bits = 8 * (net.bytes_received(player) - bytes);
    let &Changes { from_last_tick: changes, from_base } = net.server().resource();
    report.note(
        "cubes",
        "changed cubes a tick",
        changes as f64 / PLOUGH_TIME.div_duration_f64(FRAME),
    );
    report.note("cubes", "kbit/s", bits as f64 / 1e3 / PLOUGH_TIME.as_secs_f64());
    report.known_miss("cubes", "bits_per_change", bits as f64 / changes as f64, 55.0, 80.0);
    report.note("cubes", "bits a cube that differs from its base", bits as f64 / from_base as f64);

    net.server().entity_mut(large).remove::<Plough>();
    net.run_for(Duration::from_secs(15));
    let bytes = net.bytes_received(player);
    net.run_for(Duration::from_secs(5));
    report.at_most(
        "cubes",
        "rest_bytes a second",
        (net.bytes_received(player) - bytes) as f64 / 5.0,
        0.0,
    );

    let server = net.server();
    let mut cubes = server.query_filtered::<(Entity, &Transform), With<SyncBody>>();
    let cubes: Vec<_> = cubes.iter(server).map(|(cube, &transform)| (cube, transform)).collect();
    let is_off = |&&(cube, transform): &&(Entity, Transform)| {
        net.replica(player, cube).and_then(|replica| net.client(player).get(replica))
            != Some(&transform)
    };
    report.at_most(
        "cubes",
        "cubes not exactly at their rest",
        cubes.iter().filter(is_off).count() as f64,
        0.0,
    );
}
