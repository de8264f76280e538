//! One rule for hooks, on every kind of peer.

use crate::support::*;

#[derive(Component, NetSync, Default)]
struct Point {
    #[sync(hook = note_x, server_hook = note_on_server)]
    x: i32,
    #[sync(hook = "note_y")]
    y: i32,
}

fn describe(name: &str, change: &FieldChange<i32>) -> String {
    let when = if change.is_live() { "live" } else { "catching up" };
    format!("{name} {:?} -> {}, {when}", change.old, change.new)
}

fn note_x(change: FieldChange<i32>, mut journal: ResMut<Journal>) {
    journal.note(describe("x", &change));
}

fn note_y(change: FieldChange<i32>, mut journal: ResMut<Journal>) {
    journal.note(describe("y", &change));
}

#[derive(Resource, Default)]
struct OnServer(Vec<String>);

fn note_on_server(change: FieldChange<i32>, mut notes: ResMut<OnServer>) {
    notes.0.push(describe("x", &change));
}

fn points(app: &mut App) {
    base(app);
    app.init_resource::<OnServer>().sync_component::<Point>();
}

fn play(net: &mut TestNet) {
    let point = net.spawn(Point { x: 5, y: 0 });
    net.settle();
    net.edit::<Point>(point).y = 1;
    net.edit::<Point>(point).x = 3;
    net.settle();
    net.edit::<Point>(point).x = 0;
    net.server().despawn(point);
    net.settle();
}

#[test]
fn a_host_and_a_remote_player_get_the_same_calls_in_declaration_order() {
    let (mut net, players) = host_and_guest(points);
    play(&mut net);
    for player in players {
        let expected = [
            "x None -> 5, live",
            "y None -> 0, live",
            "x Some(5) -> 3, live",
            "y Some(0) -> 1, live",
            "x Some(3) -> 0, live",
        ];
        assert_eq!(net.journal(player), expected);
    }
}

#[test]
fn a_dedicated_server_runs_only_server_hooks_and_a_client_none_of_them() {
    let (mut net, [a]) = serve(points);
    play(&mut net);
    let expected = ["x None -> 5, live", "x Some(5) -> 3, live", "x Some(3) -> 0, live"];
    assert_eq!(net.server().resource::<OnServer>().0, expected);
    assert!(take_journal(net.server()).is_empty());
    assert!(net.client(a).resource::<OnServer>().0.is_empty());
}

#[test]
fn a_joiner_gets_the_first_value_even_if_it_is_the_default() {
    let mut net = TestNet::host(points);
    let point = net.spawn(Point { x: 9, y: 0 });
    net.edit::<Point>(point).x = 0;
    net.settle();
    let late = net.add_client();
    net.settle();
    for player in [net.host_player(), late] {
        assert_eq!(net.journal(player), ["x None -> 0, catching up", "y None -> 0, catching up"]);
    }
}

#[test]
fn a_hook_sees_the_whole_tick() {
    let (mut net, [a]) = serve(game(|app| {
        app.add_hook(
            field!(Health, hp),
            |_: FieldChange<u32>,
             all: Query<(&Health, Has<Shield>), With<InScope>>,
             mut journal: ResMut<Journal>| {
                let mut seen: Vec<_> =
                    all.iter().map(|(health, shield)| (health.hp, health.max, shield)).collect();
                seen.sort();
                journal.0 = vec![format!("{seen:?}")];
            },
        )
    }));
    let unit = net.spawn(health(1));
    net.settle();
    net.server().entity_mut(unit).insert((Health { hp: 2, max: 3 }, Shield));
    net.spawn(health(4));
    net.settle();
    assert_eq!(net.journal(a), ["[(2, 3, true), (4, 100, false)]"]);
}

#[test]
fn repeated_packets_and_a_new_owner_fire_nothing() {
    let (mut net, [a]) = serve(|app: &mut App| {
        points(app);
        app.add_systems(
            Update,
            |changed: Query<(), Changed<Point>>, mut journal: ResMut<Journal>| {
                changed.iter().for_each(|()| journal.note("Changed"));
            },
        );
    });
    let point = net.spawn(Point { x: 1, y: 0 });
    net.settle();
    net.journal(a);
    net.set_link(a, Link::ideal().with_duplicates(1.0));
    net.edit::<Point>(point).x = 2;
    net.settle();
    let owner = net.client_entity(a);
    net.server().entity_mut(point).insert(OwnedBy(owner));
    net.settle();
    assert_eq!(net.journal(a), ["x Some(1) -> 2, live", "Changed"]);
}

#[test]
fn what_a_game_attaches_on_scope_is_there_for_the_first_hook() {
    #[derive(Component)]
    struct Label(u32);

    let (mut net, players) = host_and_guest(game(|app| {
        app.add_observer(|on: OnAdd<InScope>, mut commands: Commands| {
            _ = commands.entity(on.entity).insert(Label(0))
        })
        .add_hook(
            field!(Health, hp),
            |change: FieldChange<u32>, mut labels: Query<&mut Label>| -> Result {
                labels.get_mut(change.entity)?.0 = *change.new;
                Ok(())
            },
        )
    }));
    let unit = net.spawn(health(7));
    net.settle();
    for player in players {
        assert_eq!(net.seen::<Label>(player, unit).unwrap().0, 7);
    }
}

#[test]
fn a_server_hook_may_write_and_spawn() {
    #[derive(Component, NetSync)]
    struct Fuse(#[sync(server_hook = burn)] u8);

    fn burn(
        change: FieldChange<u8>,
        mut fuses: Query<&mut Fuse>,
        mut commands: Commands,
    ) -> Result {
        match change.new.checked_sub(1) {
            Some(left) => fuses.get_mut(change.entity)?.0 = left,
            None => _ = commands.spawn((Networked, Shield)),
        }
        Ok(())
    }

    let (mut net, [a]) = serve(game(|app| app.sync_component::<Fuse>()));
    let fuse = net.spawn(Fuse(3));
    net.settle();
    assert_eq!(net.seen::<Fuse>(a, fuse).unwrap().0, 0);
    assert_eq!(count::<Shield>(net.client(a)), 1);
}

#[test]
fn a_failing_hook_is_logged_sparingly_and_the_next_one_runs() {
    let (mut net, [a]) = serve(game(|app| {
        app.add_hook(field!(Health, hp), |_: FieldChange<u32>| -> Result { Err("no label".into()) })
            .add_hook(
                field!(Health, hp),
                |change: FieldChange<u32>, mut journal: ResMut<Journal>| journal.note(change.new),
            )
    }));
    let unit = net.spawn(health(0));
    for hp in 0..20 {
        net.edit::<Health>(unit).hp = hp;
        net.step();
    }
    assert_eq!(net.journal(a).len(), 20);
    assert_logged_once("the hook of `Health.hp` failed: no label");
}

#[test]
fn a_hook_that_disconnects_is_the_last_to_run() {
    let (mut net, players) = host_and_guest(game(|app| {
        app.add_hook(
            field!(Health, hp),
            |_: FieldChange<u32>, mut commands: Commands, mut journal: ResMut<Journal>| {
                journal.note("hook");
                commands.disconnect();
            },
        )
    }));
    net.spawn(health(1));
    net.spawn(health(2));
    net.settle();
    for player in players {
        assert_eq!(net.journal(player), ["hook"]);
        assert_eq!(net.endings(player), [DisconnectReason::Left]);
        assert_eq!(count::<Health>(net.client(player)), 0);
    }
}

#[test]
#[should_panic = "`Lamp` has no synced field `warmth`"]
fn a_hook_on_a_local_field_fails_at_start_up() {
    #[derive(Component, NetSync)]
    struct Lamp {
        warmth: u32,
    }
    App::new().add_hook(field!(Lamp, warmth), |_: FieldChange<u32>| {});
}
