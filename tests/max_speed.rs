//! `with_max_speed`: honest owners pass, and others gain no more than half a second.

use bevy_time::prelude::*;

use crate::{drawing::*, support::*};

const SPEED: f32 = 2.5;

#[derive(ServerCommand, Serialize, Deserialize)]
struct Nudge;

fn checked(app: &mut App) {
    drawn_game(app);
    let limits = Limits::default()
        .with_calls_per_second(2000)
        .with_bandwidth(Bandwidth::bytes_per_second(1_000_000));
    app.add_plugins(NetSyncPlugin::default().with_limits(limits))
        .add_server_command(|_: FromClient<Nudge>| {});
    // So a long frame moves a walker by all of its time.
    app.insert_resource(Time::<Virtual>::from_max_delta(secs(100)));
}

fn one_owner(sync: SyncTransform, link: Link) -> (TestNet, TestClient, Entity) {
    let (mut net, [owner]) = serve(checked);
    net.set_frame_time(FRAME_60);
    net.set_link(owner, link);
    let avatar = net.spawn_for(owner, sync);
    net.run_for(secs(5));
    (net, owner, avatar)
}

fn limited() -> SyncTransform {
    SyncTransform::from_owner().with_max_speed(SPEED)
}

/// Runs for some time, and returns how often the owner has been set back.
fn setbacks(net: &mut TestNet, owner: TestClient, avatar: Entity, time: Duration) -> usize {
    // One of the two may just have been frozen.
    let now =
        [owner, net.host_player()].map(|machine| net.client(machine).resource::<NetClock>().now());
    let end = now[0].max(now[1]) + time;
    let mut setbacks = 0;
    while net.server().resource::<NetClock>().now() < end {
        let before = net.seen::<Transform>(owner, avatar).unwrap().translation.x;
        net.step();
        setbacks +=
            usize::from(net.seen::<Transform>(owner, avatar).unwrap().translation.x < before);
    }
    setbacks
}

fn on_server(net: &mut TestNet, avatar: Entity) -> f32 {
    net.edit::<Transform>(avatar).translation.x
}

#[test]
fn an_owner_at_the_limit_is_never_refused_through_respawns_and_stalls() {
    let jittery = Link::ideal().with_delay(millis(65)).with_jitter(millis(60)).with_loss(0.1);
    for (seed, link) in [Link::ideal(), Link::wan(), jittery].into_iter().enumerate() {
        for frames_a_second in [20, 30, 144, 240] {
            let link = link.with_seed(seed as u64 + u64::from(frames_a_second));
            let (mut net, owner, avatar) = one_owner(limited(), link);
            net.set_frame_time(secs(1) / frames_a_second.max(60));
            net.set_frame_time_of(net.host_player(), FRAME_60);
            net.set_frame_time_of(owner, secs(1) / frames_a_second);
            if frames_a_second % 30 == 0 {
                insert_on(&mut net, owner, avatar, walks(SPEED));
            } else {
                insert_on(&mut net, owner, avatar, steps(SPEED));
            }
            let case = format!("link {seed} at {frames_a_second} frames a second");
            assert_eq!(setbacks(&mut net, owner, avatar, secs(3)), 0, "{case}");

            net.server().commands().entity(avatar).teleport(Transform::IDENTITY);
            assert_eq!(setbacks(&mut net, owner, avatar, secs(3)), 1, "{case}");
            for stall in [300, 450, 3000].map(millis) {
                net.set_link(owner, dead_link());
                net.run_for(stall);
                net.set_link(owner, link);
                assert_eq!(setbacks(&mut net, owner, avatar, secs(1)), 0, "{case}");
                for machine in [owner, net.host_player()] {
                    net.set_frozen(machine, true);
                    net.run_for(stall);
                    net.set_frozen(machine, false);
                    assert_eq!(setbacks(&mut net, owner, avatar, secs(1)), 0, "{case}");
                }
            }
            assert!(on_server(&mut net, avatar) > 22.0 * SPEED, "{case}");
        }
    }
}

/// Has the owner `cheat` in each frame for a minute, and checks what it has gained at any time.
fn assert_gains_at_most_half_a_second(
    mut cheat: impl FnMut(&mut TestNet, TestClient, Entity, u32),
) {
    let (mut net, owner, avatar) = one_owner(limited(), Link::ideal());
    let mut least_lead = 0.0_f32;
    for frame in 1..=3600 {
        cheat(&mut net, owner, avatar, frame);
        net.step();
        let lead = on_server(&mut net, avatar) - SPEED * frame as f32 / 60.0;
        assert!(
            lead - least_lead <= 0.5 * SPEED + 0.03,
            "{lead} after {least_lead} in frame {frame}"
        );
        least_lead = least_lead.min(lead);
    }
    assert!(on_server(&mut net, avatar) > 5.0 * SPEED);
    assert_eq!(net.state(owner), ConnectionState::Online);
}

#[test]
fn going_a_little_too_fast_gains_nothing() {
    assert_gains_at_most_half_a_second(|net, owner, avatar, _| {
        net.edit_on::<Transform>(owner, avatar).translation.x += 1.1 * SPEED / 60.0;
    });
}

#[test]
fn a_thousand_small_writes_a_second_gain_nothing() {
    assert_gains_at_most_half_a_second(|net, owner, avatar, _| {
        for _ in 0..17 {
            net.edit_on::<Transform>(owner, avatar).translation.x += 0.01;
            net.client(owner).commands().send_command(Nudge);
            net.client(owner).flush();
        }
    });
}

#[test]
fn standing_still_saves_up_half_a_second_and_a_teleport_is_a_move_like_any() {
    let (mut net, owner, avatar) = one_owner(limited(), Link::wan().with_loss(0.0));
    for (seconds, accepted) in [(0.55, 0.0), (0.48, 1.2)] {
        for _ in 0..4 {
            net.run_for(millis(3130));
            net.server().commands().entity(avatar).teleport(Transform::IDENTITY);
            net.run_for(secs(2));
            let target = Transform::from_xyz(seconds * SPEED, 0.0, 0.0);
            net.on_replica(owner, avatar, |avatar| _ = avatar.teleport(target));
            net.settle();
            assert_eq!(on_server(&mut net, avatar), accepted);
        }
    }
}

#[test]
fn a_grant_allows_a_knockback_once_and_for_a_time() {
    let (mut net, owner, avatar) = one_owner(limited(), Link::wan());
    insert_on(&mut net, owner, avatar, walks(SPEED));
    net.run_for(secs(1));
    let knock = |net: &mut TestNet| {
        net.edit_on::<Transform>(owner, avatar).translation.x += 10.0;
        setbacks(net, owner, avatar, secs(5))
    };
    net.server().commands().entity(avatar).grant_distance(10.0, millis(200));
    net.run_for(millis(250));
    assert_eq!((knock(&mut net), knock(&mut net)), (0, 1));
    net.server().commands().entity(avatar).grant_distance(10.0, millis(200));
    net.run_for(secs(2));
    assert_eq!(knock(&mut net), 1);

    net.server().commands().entity(avatar).grant_distance(f32::NAN, secs(1));
    net.step();
    assert_logged_once("the distance must be zero or more");
}

#[test]
fn a_lower_limit_allows_for_the_time_until_the_owner_hears_of_it() {
    let (mut net, owner, avatar) = one_owner(limited(), Link::ideal().with_delay(millis(100)));
    insert_on(&mut net, owner, avatar, walks(SPEED));
    net.run_for(secs(3));
    net.server().entity_mut(avatar).insert(SyncTransform::from_owner().with_max_speed(0.1));
    net.run_for(millis(130));
    insert_on(&mut net, owner, avatar, walks(0.1));
    assert_eq!(setbacks(&mut net, owner, avatar, secs(3)), 0);
    insert_on(&mut net, owner, avatar, walks(SPEED));
    assert!(setbacks(&mut net, owner, avatar, secs(1)) > 0);
    net.server().entity_mut(avatar).insert(SyncTransform::from_owner());
    net.run_for(secs(1));
    assert_eq!(setbacks(&mut net, owner, avatar, secs(3)), 0);
}

#[test]
fn a_free_axis_lets_an_owner_fall_but_not_run() {
    let (mut net, owner, avatar) = one_owner(limited().with_free_axis(Dir3::Y), Link::wan());
    insert_on(&mut net, owner, avatar, Walks(vec3(SPEED, -50.0, 0.0)));
    assert_eq!(setbacks(&mut net, owner, avatar, secs(3)), 0);
    insert_on(&mut net, owner, avatar, Walks(vec3(2.0 * SPEED, -50.0, 0.0)));
    assert!(setbacks(&mut net, owner, avatar, secs(3)) > 0);
}

/// A check that a game writes by itself, with `elapsed`.
#[test]
fn a_validator_is_told_all_the_time_of_the_first_write_after_a_respawn() {
    let limit_speed = |write: OwnerWrite<Transform>, mut journal: ResMut<Journal>| {
        let distance = write.old.translation.distance(write.new.translation);
        if distance <= SPEED * write.elapsed.as_secs_f32().min(1.0) + 0.02 {
            return Verdict::Accept;
        }
        journal.note(format!("{distance} in {:?}", write.elapsed));
        Verdict::Refuse
    };
    for link in [Link::ideal(), Link::wan()] {
        for (frames_a_second, phase) in [(20, 0), (30, 0), (30, 1), (30, 2), (60, 3), (144, 0)] {
            let (mut net, [owner]) = serve(move |app| {
                drawn_game(app);
                app.add_transform_validator(limit_speed);
            });
            net.set_frame_time(secs(1) / frames_a_second);
            net.set_link(owner, link);
            let avatar = net.spawn_for(owner, SyncTransform::from_owner());
            net.run_for(secs(8));
            insert_on(&mut net, owner, avatar, walks(2.0));
            net.run_for(secs(2) + phase * secs(1) / frames_a_second);
            net.server().commands().entity(avatar).teleport(Transform::IDENTITY);
            net.run_for(secs(3));
            assert_eq!(take_journal(net.server()), [""; 0]);
            assert!(on_server(&mut net, avatar) > 5.0);
        }
    }
}

#[test]
#[should_panic = "must be zero or more, not NaN"]
fn a_max_speed_must_be_a_number() {
    SyncTransform::from_owner().with_max_speed(f32::NAN);
}

#[test]
fn an_owner_gains_nothing_by_a_precision_of_its_own() {
    let (mut net, owner, avatar) = one_owner(limited().with_max_speed(0.0), Link::ideal());
    for round in 0..100 {
        // The short moves back are less than the server publishes.
        for offset in [-0.0049, -0.0048, -0.0047, -0.0046, 0.0180] {
            insert_on(&mut net, owner, avatar, SyncTransform::from_owner().with_precision(0.0001));
            net.edit_on::<Transform>(owner, avatar).translation.x = round as f32 * 0.02 + offset;
            net.client(owner).commands().send_command(Nudge);
            net.client(owner).flush();
        }
        net.run_for(millis(50));
    }
    assert!(on_server(&mut net, avatar) < 0.05, "{}", on_server(&mut net, avatar));
}

#[test]
fn a_break_between_rounds_earns_no_distance() {
    let (mut net, owner, first) = one_owner(limited(), Link::ideal());
    net.server().despawn(first);
    net.run_for(secs(20));
    let avatar = net.spawn_for(owner, limited());
    net.run_for(secs(2));
    net.edit_on::<Transform>(owner, avatar).translation.x = 1.5 * SPEED;
    assert_eq!(setbacks(&mut net, owner, avatar, secs(1)), 1);
    assert_logged_once("is set back: it moved 3.74");
}

#[test]
fn a_faster_game_allows_a_faster_owner() {
    let (mut net, owner, avatar) = one_owner(limited(), Link::wan());
    for machine in [net.host_player(), owner] {
        net.client(machine).resource_mut::<Time<Virtual>>().set_relative_speed(2.0);
    }
    insert_on(&mut net, owner, avatar, walks(SPEED));
    assert_eq!(setbacks(&mut net, owner, avatar, secs(5)), 0);
}
