//! `nested`.

use crate::support::*;

#[derive(NetSync, Debug, Default, PartialEq)]
struct Pool {
    #[sync(hook = note_now)]
    now: u32,
    #[sync]
    story: String,
    scratch: u8,
}

#[derive(NetSync, Debug, Default, PartialEq)]
struct Body {
    #[sync(nested)]
    blood: Pool,
    #[sync(interpolate, precision = 0.5)]
    height: f32,
}

#[derive(Component, NetSync, Default)]
struct Hero {
    #[sync(nested, hook = note_pool, server_hook = note_pool)]
    mana: Pool,
    #[sync(hook = note_level)]
    level: u8,
    #[sync(nested)]
    body: Body,
    #[sync(nested, private)]
    plan: Plan,
    #[sync(nested, interval = 2)]
    slow: Plan,
}

#[derive(NetSync, Debug, PartialEq)]
struct Plan(#[sync] u8);

impl Default for Plan {
    fn default() -> Self {
        Self(7)
    }
}

fn note_now(change: FieldChange<u32>, mut journal: ResMut<Journal>) {
    journal.note(format!("now {:?}>{}", change.old, change.new));
}

fn note_pool(change: FieldChange<Pool>, mut journal: ResMut<Journal>) {
    let brief = |pool: &Pool| format!("{} {}", pool.now, pool.story);
    journal.note(format!("pool {:?}>{}", change.old.map(brief), brief(change.new)));
}

fn note_level(change: FieldChange<u8>, mut journal: ResMut<Journal>) {
    journal.note(format!("level {}", change.new));
}

fn heroes(app: &mut App) {
    base(app);
    app.sync_component::<Hero>();
}

#[test]
fn only_the_changed_field_of_an_inner_struct_is_sent() {
    let (mut net, [a]) = serve(heroes);
    let blood = Pool { now: 1, story: "x".repeat(5000), scratch: 9 };
    let hero = net.spawn(Hero { body: Body { blood, height: 2.0 }, ..Hero::default() });
    net.settle();
    assert_eq!(net.seen::<Hero>(a, hero).unwrap().body.blood.scratch, 0);
    net.edit_on::<Hero>(a, hero).body.blood.scratch = 3;
    let before = net.bytes_received(a);
    net.edit::<Hero>(hero).body.blood.now = 2;
    net.settle();
    assert!(net.bytes_received(a) - before < 25);
    let blood = Pool { now: 2, story: "x".repeat(5000), scratch: 3 };
    assert_eq!(net.seen::<Hero>(a, hero).unwrap().body, Body { blood, height: 2.0 });
}

#[test]
fn the_hook_of_an_inner_struct_follows_those_of_its_fields_once() {
    let (mut net, players) = host_and_guest(heroes);
    let hero = net.spawn(Hero::default());
    net.settle();
    assert_eq!(net.journal(players[1]), ["now None>0", "pool None>0 ", "level 0", "now None>0"]);
    net.journal(players[0]);
    let mut edited = net.edit::<Hero>(hero);
    (edited.level, edited.mana.story, edited.mana.now) = (2, "low".into(), 5);
    net.settle();
    let pool = r#"pool Some("0 ")>5 low"#;
    assert_eq!(net.journal(players[0]), [pool, "now Some(0)>5", pool, "level 2"]);
    assert_eq!(net.journal(players[1]), ["now Some(0)>5", pool, "level 2"]);
}

#[test]
fn options_on_a_nested_field_hold_for_all_inside_it() {
    let (mut net, [a, b]) = serve(heroes);
    let hero = net.spawn_for(a, Hero { plan: Plan(1), ..Hero::default() });
    net.settle();
    assert_eq!([a, b].map(|client| net.seen::<Hero>(client, hero).unwrap().plan.0), [1, 7]);
    let mut values = std::collections::BTreeSet::new();
    for tick in 0..120 {
        net.edit::<Hero>(hero).slow.0 = 100 + tick;
        net.step();
        values.insert(net.seen::<Hero>(b, hero).unwrap().slow.0);
    }
    assert_eq!(values.len(), 3);
}

#[test]
fn add_hook_reaches_a_nested_struct() {
    let (mut net, [a]) = serve(game(|app| {
        app.add_hook(
            field!(Hero, slow),
            |change: FieldChange<Plan>, mut journal: ResMut<Journal>| {
                journal.note(format!("{:?}", change.new))
            },
        )
    }));
    net.spawn(Hero::default());
    net.settle();
    assert_eq!(net.journal(a).last().unwrap(), "Plan(7)");
}

#[test]
#[should_panic(
    expected = "`Outer.inner.0` has `diff`, so the struct that it is nested in can't be `unreliable`"
)]
fn options_that_clash_across_two_types_fail_at_start_up() {
    #[derive(NetSync)]
    struct Inner(#[sync(diff)] Vec<u8>);
    #[derive(Component, NetSync)]
    struct Outer {
        #[sync(nested, unreliable)]
        inner: Inner,
    }
    App::new().sync_component::<Outer>();
}
