//! Changed fields, and only those, reach clients.

use std::collections::HashMap;

use bevy_reflect::{GetPath, Reflect};

use crate::support::*;

#[derive(Component, NetSync, Reflect, Clone, Debug, Default, PartialEq)]
struct Hero {
    #[sync]
    name: String,
    #[sync]
    bag: Vec<u32>,
    #[sync]
    speed: f32,
    #[sync]
    trail: Vec<f32>,
    mood: u8,
}

#[derive(Component, NetSync)]
struct Prices(#[sync] HashMap<u32, u32>);

fn heroes(app: &mut App) {
    base(app);
    app.sync_component::<Hero>().sync_component::<Prices>();
}

#[test]
fn a_write_arrives_however_it_was_made() {
    let (mut net, [a]) = serve(heroes);
    let hero = net.spawn(Hero { bag: vec![1, 2], ..Hero::default() });
    let writes: [fn(&mut EntityWorldMut); 4] = [
        |hero| hero.get_mut::<Hero>().unwrap().name = "Ana".into(),
        |hero| hero.get_mut::<Hero>().unwrap().bag[1] = 7,
        |hero| *hero.get_mut::<Hero>().unwrap().path_mut::<f32>("speed").unwrap() = 2.5,
        |hero| _ = hero.insert(Hero { name: "Bo".into(), ..Hero::default() }),
    ];
    for write in writes {
        net.settle();
        write(&mut net.server().entity_mut(hero));
        net.step();
        let expected = net.server().get::<Hero>(hero).cloned();
        assert_eq!(net.seen::<Hero>(a, hero), expected.as_ref());
    }
}

#[test]
fn a_field_without_the_attribute_stays_local() {
    let (mut net, [a]) = serve(heroes);
    let hero = net.spawn(Hero { mood: 9, ..Hero::default() });
    net.settle();
    assert_eq!(net.seen::<Hero>(a, hero).unwrap().mood, 0);

    let replica = net.replica(a, hero).unwrap();
    net.client(a).get_mut::<Hero>(replica).unwrap().mood = 3;
    net.edit::<Hero>(hero).speed = 1.0;
    net.settle();
    let seen = net.seen::<Hero>(a, hero).unwrap();
    assert_eq!((seen.mood, seen.speed), (3, 1.0));
    assert_nothing_logged();
}

#[test]
fn only_the_changed_field_is_sent() {
    let (mut net, [a]) = serve(heroes);
    let hero = net.spawn(Hero { name: "x".repeat(500), ..Hero::default() });
    net.settle();
    let before = net.bytes_received(a);
    net.edit::<Hero>(hero).speed = 1.0;
    net.settle();
    assert!((4..25).contains(&(net.bytes_received(a) - before)));
}

#[test]
fn equal_writes_and_a_standing_nan_cost_nothing() {
    let (mut net, [a]) = serve(heroes);
    let value =
        Hero { name: "Ana".into(), speed: f32::NAN, trail: vec![f32::NAN], ..Hero::default() };
    // Each new map iterates in another order.
    let prices = || Prices((0..20).zip(0..).collect());
    let hero = net.spawn((value.clone(), prices()));
    net.settle();
    assert!(net.seen::<Hero>(a, hero).unwrap().speed.is_nan());
    let before = net.bytes_received(a);
    for _ in 0..100 {
        net.server().entity_mut(hero).insert((value.clone(), prices()));
        net.step();
    }
    assert_eq!(net.bytes_received(a), before);
}

#[test]
fn the_sign_of_zero_is_a_change() {
    let (mut net, [a]) = serve(heroes);
    let hero = net.spawn(Hero::default());
    net.settle();
    net.edit::<Hero>(hero).speed = -0.0;
    net.settle();
    assert!(net.seen::<Hero>(a, hero).unwrap().speed.is_sign_negative());
}

#[test]
fn a_lost_update_is_not_replaced_by_a_later_one() {
    let (mut net, [a]) = serve(base);
    let unit = net.spawn(health(1));
    net.settle();
    net.edit::<Health>(unit).hp = 2;
    net.lose_a_tick(a);
    net.edit::<Health>(unit).max = 7;
    net.settle();
    assert_eq!(net.seen(a, unit), Some(&Health { hp: 2, max: 7 }));
}

#[test]
fn partial_updates_that_arrive_in_one_frame_all_apply() {
    for seed in 0..8 {
        let (mut net, [a]) = serve(base);
        let unit = net.spawn(health(1));
        net.settle();
        net.set_link(a, Link::ideal().with_jitter(millis(200)).with_seed(seed));
        net.set_frozen(a, true);
        for (hp, max) in [(2, 100), (2, 50), (3, 50)] {
            *net.edit(unit) = Health { hp, max };
            net.step();
        }
        net.run_for(millis(300));
        net.set_frozen(a, false);
        net.step();
        assert_eq!(net.seen(a, unit), Some(&Health { hp: 3, max: 50 }));
    }
}

#[test]
fn a_value_far_larger_than_a_packet_arrives_over_a_lossy_link() {
    let (mut net, [a]) = serve(base);
    net.set_link(a, Link::wan().with_loss(0.05));
    let entity = net.spawn(Blob(Vec::new()));
    net.settle();
    let blob = Blob((0..300_000).map(|i| (i % 251) as u8).collect());
    *net.edit(entity) = blob.clone();
    net.settle();
    assert!(net.seen(a, entity) == Some(&blob));
}

#[test]
fn a_value_over_the_limit_is_an_error_that_names_the_field() {
    let (mut net, [a]) = serve(heroes);
    let hero = net.spawn(Hero { name: "Ana".into(), ..Hero::default() });
    net.settle();
    *net.edit(hero) = Hero { name: "x".repeat(1 << 20), speed: 1.0, ..Hero::default() };
    net.settle();
    assert_logged_once(
        "`Hero.name` can't be sent: it takes 1048581 bytes, and the limit is 1048576",
    );
    let late = net.add_client();
    net.settle();
    for client in [a, late] {
        let seen = net.seen::<Hero>(client, hero).unwrap();
        assert_eq!((seen.name.as_str(), seen.speed), ("Ana", 1.0));
    }

    net.edit::<Hero>(hero).name = "Bo".into();
    net.settle();
    net.assert_in_sync();
}

#[test]
fn a_clients_own_write_goes_nowhere_spoils_nothing_and_warns_once() {
    let (mut net, [a, b]) = serve(game(|app| {
        app.add_hook(
            field!(Health, hp),
            |change: FieldChange<u32>, mut journal: ResMut<Journal>| {
                journal.note(format!("{:?} -> {}", change.old, change.new));
            },
        )
    }));
    let unit = net.spawn_for(a, health(5));
    net.settle();
    let replica = net.replica(a, unit).unwrap();
    for hp in [98, 99] {
        net.client(a).get_mut::<Health>(replica).unwrap().hp = hp;
        net.run_for(secs(6));
    }
    assert_eq!(net.server().get(unit), Some(&health(5)));
    assert_eq!(net.seen(b, unit), Some(&health(5)));
    assert_eq!(logged("this client wrote to `Health.hp`"), usize::from(cfg!(debug_assertions)));

    net.edit::<Health>(unit).hp = 99;
    net.settle();
    assert_eq!(net.journal(a), ["None -> 5", "Some(5) -> 99"]);
}

#[test]
fn an_entity_idle_for_months_still_syncs() {
    let mut net = TestNet::new(base);
    let unit = net.spawn(health(1));
    net.step();
    // Past what 32 bits hold in milliseconds.
    net.set_frame_time(secs(3600));
    net.run_for(secs(3600 * 24 * 100));
    net.set_frame_time(millis(16));
    let a = net.add_client();
    net.settle();
    net.edit::<Health>(unit).hp = 2;
    net.run_for(millis(50));
    assert_eq!(net.seen(a, unit), Some(&health(2)));
}
