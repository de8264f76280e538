//! A value arrives exactly, or its sender refuses it by name.

use std::{collections::HashMap, fmt::Debug};

use serde::de::DeserializeOwned;

use crate::support::*;

trait Sendable:
    Serialize + DeserializeOwned + Clone + PartialEq + Debug + Send + Sync + 'static
{
}

impl<T> Sendable for T where
    T: Serialize + DeserializeOwned + Clone + PartialEq + Debug + Send + Sync + 'static
{
}

#[derive(Component, NetSync)]
#[sync(name = "Slot")]
struct Slot<T: Sendable>(#[sync] Option<T>);

#[derive(ServerCommand, Serialize, Deserialize)]
#[serde(bound = "")]
#[sync(reply = T)]
struct Echo<T: Sendable>(T);

#[derive(ClientRpc, Serialize, Deserialize)]
#[serde(bound = "")]
struct Tell<T: Sendable>(T);

/// What a machine's handlers have been given.
#[derive(Resource)]
struct Received<T>(Vec<T>);

fn carrying<T: Sendable>(app: &mut App) {
    base(app);
    app.insert_resource(Received::<T>(Vec::new()))
        .sync_component::<Slot<T>>()
        .add_server_command(|echo: FromClient<Echo<T>>, mut received: ResMut<Received<T>>| {
            received.0.push(echo.0.clone());
            echo.reply(echo.0.clone());
        })
        .add_client_rpc(|tell: FromServer<Tell<T>>, mut received: ResMut<Received<T>>| {
            received.0.push(tell.0.clone());
        })
        .add_observer(|on: On<Replied<Echo<T>>>, mut received: ResMut<Received<T>>| {
            received.0.extend(on.result.clone().ok());
        });
}

fn received<T: Sendable>(world: &mut World) -> Vec<T> {
    std::mem::take(&mut world.resource_mut::<Received<T>>().0)
}

/// Sends the value in mid-game as a field, an RPC and a request. Returns all that arrives of it.
fn send_every_way<T: Sendable>(value: T) -> Vec<T> {
    let (mut net, [a]) = serve(carrying::<T>);
    let holder = net.spawn(Slot::<T>(None));
    net.settle();
    net.edit::<Slot<T>>(holder).0 = Some(value.clone());
    net.server().commands().send_rpc(To::All, Tell(value.clone()));
    net.client(a).commands().send_command(Echo(value));
    net.run_for(secs(1));
    assert_eq!(net.state(a), ConnectionState::Online);

    let mut arrived = Vec::from_iter(net.seen::<Slot<T>>(a, holder).unwrap().0.clone());
    arrived.extend(received(net.server()));
    arrived.extend(received(net.client(a)));
    arrived
}

#[track_caller]
fn assert_arrives<T: Sendable>(value: T) {
    assert_eq!(send_every_way(value.clone()), vec![value; 4]);
}

/// Each sender names its field or call, and gives the `fix`.
#[track_caller]
fn assert_refused<T: Sendable>(value: T, fix: &str) {
    clear_logs();
    assert_eq!(send_every_way(value), []);
    for subject in [".0` can't be sent", "can't send `Tell<", "can't send `Echo<"] {
        assert_eq!(logged_together(&[subject, fix]), 1, "{subject}");
    }
}

#[derive(Serialize, Deserialize, Clone, PartialEq, Debug)]
enum Posture {
    #[serde(skip)]
    _Preview,
    Upright,
    Kneeling,
    Prone,
}

#[derive(Serialize, Deserialize, Clone, PartialEq, Debug)]
#[serde(untagged)]
enum Damage {
    Flat(u32),
    Roll(String),
}

#[test]
fn a_variant_after_a_skipped_one_is_refused_and_one_before_it_arrives() {
    #[derive(Serialize, Deserialize, Clone, PartialEq, Debug)]
    enum Gait {
        Walk,
        Run,
        #[serde(skip)]
        _Preview,
    }

    for posture in [Posture::Upright, Posture::Kneeling, Posture::Prone] {
        assert_refused(posture, "`#[serde(skip)]` must come after the others");
    }
    assert_arrives(Gait::Run);
}

#[test]
fn a_shape_that_needs_a_self_describing_format_is_refused() {
    #[derive(Serialize, Deserialize, Clone, PartialEq, Debug)]
    #[serde(tag = "kind")]
    enum Tagged {
        Heal { hp: u8 },
    }

    #[derive(Serialize, Deserialize, Clone, PartialEq, Debug)]
    struct Flattened {
        #[serde(flatten)]
        rest: HashMap<String, u8>,
    }

    let fix = "avoid `flatten`, `untagged`, `tag`";
    assert_refused(Damage::Flat(3), fix);
    assert_refused(Tagged::Heal { hp: 1 }, fix);
    assert_refused(Flattened { rest: [("a".into(), 1)].into() }, fix);
}

#[test]
fn a_member_that_is_skipped_in_one_direction_is_refused() {
    #[derive(Serialize, Deserialize, Clone, PartialEq, Debug)]
    struct Sometimes {
        #[serde(skip_serializing_if = "Option::is_none")]
        title: Option<u8>,
        level: u8,
    }

    #[derive(Serialize, Deserialize, Clone, PartialEq, Debug)]
    struct Crossed {
        #[serde(skip_deserializing)]
        written: u8,
        #[serde(skip_serializing)]
        read: u8,
    }

    assert_refused(Sometimes { title: None, level: 0 }, "`skip_serializing_if` on `title`");
    assert_refused(Crossed { written: 1, read: 2 }, "skipped in both directions or in neither");
}

#[test]
fn a_value_that_its_own_type_would_not_accept_is_refused() {
    #[derive(Serialize, Deserialize, Clone, PartialEq, Debug)]
    #[serde(try_from = "u8")]
    struct Percent(u8);

    impl TryFrom<u8> for Percent {
        type Error = &'static str;

        fn try_from(number: u8) -> Result<Self, Self::Error> {
            if number <= 100 { Ok(Self(number)) } else { Err("over a hundred") }
        }
    }

    assert_arrives(Percent(100));
    assert_refused(Percent(101), "over a hundred");
}

#[test]
fn a_type_with_values_that_cannot_arrive_is_named_as_it_is_registered() {
    #[derive(Component, NetSync)]
    struct Soldier {
        #[sync]
        postures: Vec<Posture>,
        #[sync]
        damage: Option<Damage>,
        #[sync]
        hp: u8,
    }

    let mut app = App::new();
    base(&mut app);
    app.sync_component::<Soldier>();
    assert_logged_once("`Soldier.postures` has values that will be refused");
    assert_logged_once("`Soldier.damage` has values that will be refused");
    assert_eq!(logged("Soldier.hp"), 0);
}

#[test]
fn a_reply_or_a_sign_in_that_cannot_arrive_is_named_to_the_client() {
    #[derive(ServerCommand, Serialize, Deserialize)]
    #[sync(reply = Posture)]
    struct Look;

    let looking = game(|app| {
        app.add_server_command(|look: FromClient<Look>| look.reply(Posture::Upright)).add_observer(
            |on: On<Replied<Look>>, mut journal: ResMut<Journal>| {
                journal.note(format!("{:?}", on.result));
            },
        )
    });
    let (mut net, [a]) = serve(looking);
    net.client(a).commands().send_command(Look);
    let b = net.add_app(looking);
    let config = net.client_config(b).with_sign_in(Posture::Upright);
    net.client(b).commands().connect(config);
    net.settle();
    let answer = net.journal(a).concat();
    assert!(answer.contains("its `Upright` would arrive as something else"), "{answer}");
    let reason = net.endings(b)[0].to_string();
    assert!(reason.contains("the sign-in `Posture` can't be sent"), "{reason}");
}

mod wrapped {
    use super::*;

    #[derive(Serialize, Deserialize, Clone, PartialEq, Debug)]
    #[serde(transparent)]
    pub struct Transparent(pub Entity);

    #[derive(Serialize, Deserialize, Clone, PartialEq, Debug)]
    #[serde(into = "Entity", from = "Entity")]
    pub struct Converted(pub Entity);

    impl From<Entity> for Converted {
        fn from(entity: Entity) -> Self {
            Self(entity)
        }
    }

    impl From<Converted> for Entity {
        fn from(converted: Converted) -> Self {
            converted.0
        }
    }

    #[derive(Deserialize, Clone, PartialEq, Debug)]
    pub struct Forwarded(pub Entity);

    impl Serialize for Forwarded {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            self.0.serialize(serializer)
        }
    }
}

/// Sends an entity that `wrap` has wrapped in all directions.
fn assert_mapped<T: Sendable>(wrap: fn(Entity) -> T) {
    let (mut net, [a]) = serve(carrying::<T>);
    // With these, no entity has the same id on both machines.
    net.client(a).spawn_batch([(); 5]);
    let items: Vec<_> = (0..20).map(|hp| net.spawn(health(hp))).collect();
    let holder = net.spawn(Slot(Some(wrap(items[7]))));
    net.settle();
    let replica = net.replica(a, items[7]).unwrap();
    assert_ne!(replica, items[7]);
    assert_eq!(net.seen::<Slot<T>>(a, holder).unwrap().0, Some(wrap(replica)));

    net.server().commands().send_rpc(To::All, Tell(wrap(items[7])));
    net.client(a).commands().send_command(Echo(wrap(replica)));
    net.settle();
    assert_eq!(received::<T>(net.server()), [wrap(items[7])]);
    assert_eq!(received::<T>(net.client(a)), [wrap(replica), wrap(replica)]);

    let local = net.client(a).spawn_empty().id();
    net.client(a).commands().send_command(Echo(wrap(local)));
    net.settle();
    assert_eq!(received::<T>(net.server()), []);
}

#[test]
fn an_entity_is_mapped_however_it_is_wrapped() {
    assert_mapped(wrapped::Transparent);
    assert_mapped(wrapped::Converted);
    assert_mapped(wrapped::Forwarded);
    assert_mapped(|entity| Box::new(wrapped::Transparent(entity)));
}

#[test]
fn a_number_that_looks_like_an_entity_stays_a_number() {
    #[derive(Serialize, Deserialize, Clone, PartialEq, Debug)]
    #[serde(transparent)]
    struct Seed(u64);

    assert_arrives(Seed(Entity::from_raw_u32(30).unwrap().to_bits()));
    assert_arrives(Seed(u64::MAX));
}

/// Two stacks are equal if they are of the same item, as an inventory's code may want.
#[derive(Serialize, Deserialize, Clone, Debug)]
struct Stack {
    item: u8,
    count: u8,
    #[serde(skip)]
    icon: u8,
}

impl PartialEq for Stack {
    fn eq(&self, other: &Self) -> bool {
        self.item == other.item
    }
}

fn stack(item: u8) -> Stack {
    Stack { item, count: 1, icon: 0 }
}

#[derive(Component, NetSync)]
struct Pack {
    #[sync]
    hand: Stack,
    #[sync(diff)]
    list: Vec<Stack>,
    #[sync(diff)]
    map: HashMap<u8, Stack>,
    #[sync(from_owner)]
    offer: Stack,
}

fn owned_pack() -> (TestNet, TestClient, Entity) {
    let (mut net, [a]) = serve(game(|app| app.sync_component::<Pack>()));
    let pack = Pack {
        hand: stack(0),
        list: (0..6).map(stack).collect(),
        map: (0..6).map(|item| (item, stack(item))).collect(),
        offer: stack(0),
    };
    let pack = net.spawn_for(a, pack);
    net.settle();
    (net, a, pack)
}

#[test]
fn a_change_that_the_games_equality_overlooks_arrives() {
    let (mut net, a, pack) = owned_pack();
    let mut original = net.edit::<Pack>(pack);
    original.hand.count = 2;
    original.list[3].count = 3;
    original.map.get_mut(&3).unwrap().count = 4;
    net.edit_on::<Pack>(a, pack).offer.count = 5;
    net.settle();
    let seen = net.seen::<Pack>(a, pack).unwrap();
    assert_eq!([seen.hand.count, seen.list[3].count, seen.map[&3].count], [2, 3, 4]);
    assert_eq!(net.edit::<Pack>(pack).offer.count, 5);
}

#[test]
fn an_edit_leaves_the_clients_own_data_in_the_other_elements_alone() {
    let (mut net, a, pack) = owned_pack();
    let copy = net.edit_on::<Pack>(a, pack).into_inner();
    for stack in copy.list.iter_mut().chain(copy.map.values_mut()) {
        stack.icon = 9;
    }
    let mut original = net.edit::<Pack>(pack);
    original.list[1].count = 2;
    original.list[3].count = 2;
    original.list.push(stack(6));
    original.map.insert(6, stack(6));
    net.run_for(secs(3));
    let seen = net.seen::<Pack>(a, pack).unwrap();
    let icons: Vec<_> = seen.list.iter().map(|stack| stack.icon).collect();
    assert_eq!(icons, [9, 0, 9, 0, 9, 9, 0]);
    assert_eq!(seen.map.values().filter(|stack| stack.icon == 9).count(), 6);
    assert_nothing_logged();
}

#[test]
fn another_order_of_a_hash_map_and_a_write_to_a_skipped_member_cost_nothing() {
    type Shelves = Vec<HashMap<u8, Stack>>;
    let shelves = |icon| -> Shelves {
        vec![(0..50).map(|item| (item, Stack { icon, ..stack(item) })).collect()]
    };
    let (mut net, [a]) = serve(carrying::<Shelves>);
    let holder = net.spawn(Slot(Some(shelves(0))));
    net.settle();
    let before = net.bytes_received(a);
    net.edit::<Slot<Shelves>>(holder).0 = Some(shelves(1));
    net.settle();
    assert_eq!(net.bytes_received(a), before);
}
