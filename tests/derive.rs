//! The shapes of type that the derives take, and what they say to the rest.

use std::net::Ipv4Addr;

use crate::support::*;

/// Spawns `first`, replaces it with `second`, and returns a client's copy of each.
fn round_trip<C>(first: C, second: C) -> [C; 2]
where
    C: Component<Mutability = bevy_ecs::component::Mutable> + NetSync + Clone,
{
    let (mut net, [a]) = serve(game(|app| app.sync_component::<C>()));
    let entity = net.spawn(());
    [first, second].map(|value| {
        net.server().entity_mut(entity).insert(value);
        net.settle();
        net.seen::<C>(a, entity).unwrap().clone()
    })
}

#[test]
fn a_tuple_struct_syncs_its_marked_fields() {
    #[derive(Component, NetSync, Clone, Debug, PartialEq)]
    struct Mixed(u8, #[sync] String, #[sync] i64);

    let seen = round_trip(Mixed(1, "a".into(), -1), Mixed(2, "a".into(), i64::MIN));
    assert_eq!(seen, [Mixed(0, "a".into(), -1), Mixed(0, "a".into(), i64::MIN)]);
}

#[test]
fn each_instance_of_a_generic_struct_is_a_type_of_its_own() {
    #[derive(Component, NetSync, Clone, Debug, PartialEq)]
    #[sync(name = "Stack")]
    struct Pile<T, const N: usize>
    where
        T: std::fmt::Debug + Send + Sync + 'static,
    {
        #[sync(hook = note::<T>)]
        items: Vec<T>,
        hovered: Option<T>,
    }

    fn note<T: std::fmt::Debug + 'static>(
        change: FieldChange<Vec<T>>,
        mut journal: ResMut<Journal>,
    ) {
        journal.note(format!("{:?}", change.new));
    }

    let (mut net, [a]) =
        serve(game(|app| app.sync_component::<Pile<u8, 1>>().sync_component::<Pile<char, 1>>()));
    net.spawn((
        Pile::<_, 1> { items: vec![1_u8], hovered: None },
        Pile::<_, 1> { items: vec!['x'], hovered: None },
    ));
    net.settle();
    assert_eq!(net.journal(a), ["['x']", "[1]"]);
}

#[test]
fn an_enum_is_sent_whole_and_takes_hooks() {
    #[derive(Component, NetSync, Serialize, Deserialize, Clone, Debug, PartialEq)]
    #[sync(hook = note)]
    enum Phase {
        Lobby,
        Playing { round: u8 },
    }

    fn note(change: FieldChange<Phase>, mut journal: ResMut<Journal>) {
        journal.note(format!("{:?}", change.new));
    }

    let (mut net, [a]) = serve(game(|app| app.add_hook(field!(Phase), note)));
    let game = net.spawn(Phase::Lobby);
    net.settle();
    *net.edit(game) = Phase::Playing { round: 2 };
    net.settle();
    assert_eq!(net.journal(a), ["Lobby", "Lobby", "Playing { round: 2 }", "Playing { round: 2 }"]);
}

#[test]
fn an_immutable_component_changes_by_insertion() {
    #[derive(Component, NetSync, Debug, PartialEq)]
    #[component(immutable)]
    struct Team(#[sync] u8, #[sync] u8);

    let (mut net, [a]) = serve(game(|app| app.sync_component::<Team>()));
    let unit = net.spawn(Team(1, 1));
    net.settle();
    net.server().entity_mut(unit).insert(Team(1, 2));
    net.settle();
    assert_eq!(net.seen(a, unit), Some(&Team(1, 2)));
}

#[derive(Clone, Debug, PartialEq)]
struct Foreign(Ipv4Addr);

mod as_bits {
    use super::*;

    pub(super) fn serialize<S: serde::Serializer>(
        value: &Foreign,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        value.0.to_bits().serialize(serializer)
    }

    pub(super) fn deserialize<'de, D: serde::Deserializer<'de>>(
        from: D,
    ) -> Result<Foreign, D::Error> {
        u32::deserialize(from).map(|bits| Foreign(bits.into()))
    }
}

#[test]
fn with_sends_a_type_that_has_no_serde_impls() {
    #[derive(Component, NetSync, Clone, Debug, PartialEq)]
    struct Holder(#[sync(with = as_bits)] Foreign, #[sync(with = "as_bits")] Foreign);

    let values = [1, 2].map(|n| Holder(Foreign(n.into()), Foreign(7.into())));
    assert_eq!(round_trip(values[0].clone(), values[1].clone()), values);
}

/// Makes a struct of `u32` fields, and a test that changes its last, then its first and last.
macro_rules! wide {
    ($test:ident: $first:ident $($field:ident)*; $last:ident) => {
        #[test]
        fn $test() {
            #[derive(Component, NetSync, Clone, Debug, PartialEq)]
            struct Wide { #[sync] $first: u32, $(#[sync] $field: u32,)* #[sync] $last: u32 }

            let (mut net, [a]) = serve(game(|app| app.sync_component::<Wide>()));
            let entity = net.spawn(Wide { $first: u32::MAX, $($field: u32::MAX,)* $last: 0 });
            net.settle();
            let before = net.bytes_received(a);
            net.edit::<Wide>(entity).$last = 1;
            net.settle();
            assert!(net.bytes_received(a) - before <= 20);
            net.assert_in_sync();
            let mut wide = net.edit::<Wide>(entity);
            (wide.$first, wide.$last) = (2, 3);
            net.settle();
            net.assert_in_sync();
        }
    };
}

wide!(only_the_last_of_8_fields_is_sent:
    f1 f2 f3 f4 f5 f6 f7; last);
wide!(only_the_last_of_9_fields_is_sent:
    f1 f2 f3 f4 f5 f6 f7 f8; last);
wide!(only_the_last_of_32_fields_is_sent:
    f1 f2 f3 f4 f5 f6 f7 f8 f9 f10 f11 f12 f13 f14 f15 f16 f17 f18 f19 f20 f21 f22 f23 f24 f25 f26
    f27 f28 f29 f30 f31; last);
wide!(only_the_last_of_33_fields_is_sent:
    f1 f2 f3 f4 f5 f6 f7 f8 f9 f10 f11 f12 f13 f14 f15 f16 f17 f18 f19 f20 f21 f22 f23 f24 f25 f26
    f27 f28 f29 f30 f31 f32; last);
wide!(only_the_last_of_64_fields_is_sent:
    f1 f2 f3 f4 f5 f6 f7 f8 f9 f10 f11 f12 f13 f14 f15 f16 f17 f18 f19 f20 f21 f22 f23 f24 f25 f26
    f27 f28 f29 f30 f31 f32 f33 f34 f35 f36 f37 f38 f39 f40 f41 f42 f43 f44 f45 f46 f47 f48 f49 f50
    f51 f52 f53 f54 f55 f56 f57 f58 f59 f60 f61 f62 f63; last);
wide!(only_the_last_of_65_fields_is_sent:
    f1 f2 f3 f4 f5 f6 f7 f8 f9 f10 f11 f12 f13 f14 f15 f16 f17 f18 f19 f20 f21 f22 f23 f24 f25 f26
    f27 f28 f29 f30 f31 f32 f33 f34 f35 f36 f37 f38 f39 f40 f41 f42 f43 f44 f45 f46 f47 f48 f49 f50
    f51 f52 f53 f54 f55 f56 f57 f58 f59 f60 f61 f62 f63 f64; last);
wide!(only_the_last_of_128_fields_is_sent:
    f1 f2 f3 f4 f5 f6 f7 f8 f9 f10 f11 f12 f13 f14 f15 f16 f17 f18 f19 f20 f21 f22 f23 f24 f25 f26
    f27 f28 f29 f30 f31 f32 f33 f34 f35 f36 f37 f38 f39 f40 f41 f42 f43 f44 f45 f46 f47 f48 f49 f50
    f51 f52 f53 f54 f55 f56 f57 f58 f59 f60 f61 f62 f63 f64 f65 f66 f67 f68 f69 f70 f71 f72 f73 f74
    f75 f76 f77 f78 f79 f80 f81 f82 f83 f84 f85 f86 f87 f88 f89 f90 f91 f92 f93 f94 f95 f96 f97 f98
    f99 f100 f101 f102 f103 f104 f105 f106 f107 f108 f109 f110 f111 f112 f113 f114 f115 f116 f117
    f118 f119 f120 f121 f122 f123 f124 f125 f126 f127; last);

#[test]
#[cfg(not(feature = "bevy_0_20"))]
#[rustversion::attr(not(stable(1.95)), ignore = "the expected errors are worded as by Rust 1.95")]
fn each_misuse_gives_one_error_that_says_the_fix() {
    trybuild::TestCases::new().compile_fail("ui/*.rs");
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/ui")).unwrap() {
        let path = file.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "stderr") {
            let errors = std::fs::read_to_string(&path).unwrap();
            let mistakes = std::fs::read_to_string(path.with_extension("rs")).unwrap();
            let errors = errors.lines().filter(|line| line.starts_with("error")).count();
            assert_eq!(errors, mistakes.matches("// wrong").count(), "{}", path.display());
        }
    }
}
