//! The plugin, its settings and its place in the frame.

use std::time::Duration;

use bevy_app::{FixedMainScheduleOrder, MainScheduleOrder, prelude::*};
use bevy_ecs::{
    prelude::*,
    schedule::{ScheduleLabel, SingleThreadedExecutor},
    system::ScheduleSystem,
};
use bevy_time::{Real, Time};
use bevy_transform::TransformSystems;

use crate::{
    app::NetSyncAppExt,
    base::{
        bandwidth::Bandwidth, clock::NetClock, grid::InterestGrid, limits::Limits,
        report::LogThrottle, session::ConnectionState, settings::Settings, step::StepInterval,
        traffic::NetTraffic,
    },
    client,
    client::smoothing::show,
    discovery, profile, reflect,
    schema::{Registry, interval::SendInterval},
    server, session,
    world::{
        bans::Bans,
        components::Owner,
        disabling, hierarchy, level,
        lifecycle::{JoinProgress, is_client, is_server},
        sight::{interest, rooms, rooms::Room},
        simulation, transform,
    },
};

/// Adds netsync to an app. It needs `TimePlugin`, which is part of `MinimalPlugins` and
/// `DefaultPlugins`.
///
/// ```
/// # use std::time::Duration;
/// # use netsync::prelude::*;
/// let plugin = NetSyncPlugin::default()
///     .with_version(env!("CARGO_PKG_VERSION"))
///     .with_send_interval(Duration::from_millis(50));
/// ```
#[derive(Clone, Debug, Default)]
pub struct NetSyncPlugin(Settings);

impl NetSyncPlugin {
    /// The real time between ticks, at which changes and RPCs are sent. The default is 1/30 s.
    /// There is at most one tick a frame, so zero means every frame.
    pub fn with_send_interval(mut self, interval: Duration) -> Self {
        self.0.send_interval = interval;
        self
    }

    /// The game time from one step of [`Simulate`](crate::Simulate) to the next. The default is 1/60 s.
    /// A client with another one is refused. Panics unless it is from 2 ms to 1 s.
    pub fn with_step_interval(mut self, interval: Duration) -> Self {
        assert!(
            (Duration::from_millis(2)..=Duration::from_secs(1)).contains(&interval),
            "the step interval must be from 2 ms to 1 s, not {interval:?}",
        );
        self.0.step = StepInterval(interval);
        self
    }

    /// How long a correction of a predicted `interpolate` field or `SyncTransform` takes to show. The
    /// default is 0.1 s.
    pub fn with_correction_time(mut self, time: Duration) -> Self {
        self.0.correction_time = time;
        self
    }

    /// The game's version. A client with another one is refused. The default is empty.
    pub fn with_version(mut self, version: impl Into<String>) -> Self {
        self.0.version = version.into();
        self
    }

    /// How long a connection may be silent before it ends. The default is 10 s.
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.0.timeout = timeout;
        self
    }

    /// How long connecting and the hello may take. The default is 5 s.
    pub fn with_connect_timeout(mut self, timeout: Duration) -> Self {
        self.0.connect_timeout = timeout;
        self
    }

    /// How long a request waits for its answer. The default is 10 s. Time does not count while the
    /// player loads or receives a snapshot, since answers wait for that.
    pub fn with_request_timeout(mut self, timeout: Duration) -> Self {
        self.0.request_timeout = timeout;
        self
    }

    /// How long data waits for its acknowledgement before it is sent again, until the round trip
    /// has been measured. From then on that time follows the link. The default is 150 ms. The snapshot
    /// of a join waits longer, as the client's first answer shows what is missing of it.
    pub fn with_resend_time(mut self, time: Duration) -> Self {
        self.0.resend_time = time;
        self
    }

    /// Has this machine send no repeats, for a game that pays for its bytes.
    ///
    /// By default, a link that loses packets and has room to spare gets reliable data and the last
    /// values of `unreliable` fields twice, or three times if it loses over a tenth. A loss then
    /// delays them by a tick and not by a round trip.
    pub fn without_repeats(mut self) -> Self {
        self.0.repeats = false;
        self
    }

    /// How many bytes may wait for one peer. The default is 4 MiB.
    ///
    /// A client that is further behind gets no more changes, and a snapshot once it has caught up.
    /// If reliable calls alone pass the limit, the connection ends as
    /// [`TooSlow`](crate::DisconnectReason::TooSlow).
    pub fn with_max_backlog(mut self, bytes: usize) -> Self {
        self.0.max_backlog = bytes;
        self
    }

    /// The most that the server sends to each client. The default is 2 MB a second. A link that
    /// turns out to carry less gets less.
    pub fn with_bandwidth(mut self, bandwidth: Bandwidth) -> Self {
        self.0.bandwidth = bandwidth;
        self
    }

    /// The limits on what the server accepts from each client.
    pub fn with_limits(mut self, limits: Limits) -> Self {
        self.0.limits = limits;
        self
    }

    /// How long the server keeps the place of a client whose connection has dropped, as
    /// [`Away`](crate::Away). The default is zero: it leaves at once.
    pub fn with_grace_period(mut self, period: Duration) -> Self {
        self.0.grace_period = period;
        self
    }

    /// Lets each client see only what is near its [`Viewpoint`](crate::Viewpoint)s. Entities
    /// without a `Transform` are seen at any distance.
    pub fn with_interest_grid(mut self, grid: InterestGrid) -> Self {
        self.0.grid = Some(grid);
        self
    }

    /// For tests of long uptimes: the server's clock starts at `uptime`, of a thousand years at
    /// most, and netsync's counters start about where they would be by then.
    #[cfg(feature = "testing")]
    pub fn with_uptime(mut self, uptime: Duration) -> Self {
        const MAX_UPTIME: Duration = Duration::from_hours(1000 * 365 * 24);
        self.0.uptime = uptime.min(MAX_UPTIME);
        self
    }
}

/// netsync's systems, to order your own against.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum NetSyncSystems {
    /// In `PreUpdate`: applies what has arrived, and runs hooks and handlers.
    Receive,
    /// Writes the smoothed values of `interpolate` fields.
    ///
    /// A client does so for what other machines move in `PreUpdate`, after `Receive`. What a game
    /// simulates with is smoothed only for rendering: all that a host has, and what a client moves
    /// itself. That happens in `PostUpdate`, after `Publish` and before transforms propagate, and is
    /// undone in `Last`. So what follows an entity, such as a camera, belongs in `PostUpdate` after
    /// this set.
    Interpolate,
    /// In `PostUpdate`: on a tick, finds what changed, runs server hooks, and sends.
    Publish,
    /// In `PostUpdate`, before `Publish`: runs the steps of [`Simulate`](crate::Simulate) that are due, and
    /// then the hooks of the fields that the player predicts.
    Simulate,
}

impl Plugin for NetSyncPlugin {
    fn build(&self, app: &mut App) {
        if let Some(grid) = self.0.grid {
            interest::install(app, grid);
        }
        Registry::edit(app.world_mut()).step = self.0.step;
        app.insert_resource(self.0.clone())
            .init_resource::<ConnectionState>()
            .init_resource::<JoinProgress>()
            .init_resource::<NetClock>()
            .init_resource::<NetTraffic>()
            .init_resource::<LogThrottle>()
            .add_plugins(session::plugin)
            .sync_component::<Owner>()
            .sync_component::<Room>()
            .sync_component::<SendInterval>()
            .add_client_rpc(client::replicas::level_objects::note_vacated)
            .add_plugins((
                server::watch::plugin,
                rooms::plugin,
                disabling::plugin,
                client::replicas::disabling::plugin,
                hierarchy::plugin,
                level::plugin,
                transform::plugin,
                simulation::plugin,
                reflect::plugin,
                discovery::plugin,
            ));
        #[cfg(feature = "metrics")]
        app.add_plugins(profile::metrics::plugin);
        add_systems(app);
    }

    fn finish(&self, app: &mut App) {
        assert!(
            app.world().contains_resource::<Time<Real>>(),
            "`NetSyncPlugin` needs a clock; add `MinimalPlugins`, `DefaultPlugins` or `TimePlugin`",
        );
    }
}

/// Looks for `AppExit` once no system can write it any more. Bevy itself writes it in `Last` when
/// the window is closed, and no frame follows.
#[derive(ScheduleLabel, Clone, Debug, PartialEq, Eq, Hash)]
struct AfterLast;

/// These two enclose all that the game runs in a fixed step.
#[derive(ScheduleLabel, Clone, Debug, PartialEq, Eq, Hash)]
struct BeforeStep;

#[derive(ScheduleLabel, Clone, Debug, PartialEq, Eq, Hash)]
struct AfterStep;

/// Schedules the work of each frame, as [`NetSyncSystems`] describes it.
fn add_systems(app: &mut App) {
    app.add_systems(PreUpdate, session::update::receive.in_set(NetSyncSystems::Receive));
    app.add_systems(
        PostUpdate,
        session::update::simulate.in_set(NetSyncSystems::Simulate).before(NetSyncSystems::Publish),
    );
    let enforce_bans =
        server::connections::bans::enforce.run_if(resource_exists_and_changed::<Bans>);
    let publish = cfg_select! {
        feature = "metrics" => profile::metrics::measure_publishing,
        _ => session::update::publish,
    };
    app.add_systems(
        PostUpdate,
        (enforce_bans, publish, profile::update).chain().in_set(NetSyncSystems::Publish),
    );

    app.add_systems(
        PreUpdate,
        (show::write, session::update::place)
            .chain()
            .run_if(is_client)
            .run_if(not(is_server))
            .in_set(NetSyncSystems::Interpolate)
            .after(NetSyncSystems::Receive),
    );
    app.add_systems(
        PostUpdate,
        (show::lend, transform::velocity::measure)
            .chain()
            .run_if(is_client)
            .in_set(NetSyncSystems::Interpolate),
    );
    app.configure_sets(
        PostUpdate,
        NetSyncSystems::Interpolate
            .after(NetSyncSystems::Publish)
            .before(TransformSystems::Propagate),
    );

    app.add_systems(Last, show::take_back);
    app.add_systems(
        RunFixedMainLoop,
        transform::blended::restore.in_set(RunFixedMainLoopSystems::BeforeFixedMainLoop),
    );

    add_schedule(app, AfterLast, session::end::on_exit.run_if(on_message::<AppExit>));
    app.world_mut().resource_mut::<MainScheduleOrder>().insert_after(Last, AfterLast);

    add_schedule(app, BeforeStep, session::update::before_step);
    add_schedule(app, AfterStep, session::update::after_step);
    let mut order = app.world_mut().resource_mut::<FixedMainScheduleOrder>();
    order.insert_before(FixedFirst, BeforeStep);
    order.insert_after(FixedLast, AfterStep);
}

fn add_schedule<M>(
    app: &mut App,
    label: impl ScheduleLabel,
    system: impl IntoScheduleConfigs<ScheduleSystem, M>,
) {
    let mut schedule = Schedule::new(label);
    schedule.set_executor(SingleThreadedExecutor::new());
    schedule.add_systems(system);
    app.add_schedule(schedule);
}
