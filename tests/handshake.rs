//! Builds that disagree are told where.

use crate::support::*;

/// Why a client of one build is refused by a server of another, if it is.
fn refusal(server: fn(&mut App) -> &mut App, client: fn(&mut App) -> &mut App) -> Option<String> {
    let mut net = TestNet::new(game(server));
    let a = net.add_app(game(client));
    net.set_link(a, Link::wan());
    net.connect(a);
    net.run_for(secs(1));
    let refusal = net.endings(a).first().map(ToString::to_string);
    assert_eq!(count::<ClientId>(net.server()), usize::from(refusal.is_none()));
    refusal
}

mod first {
    use super::*;

    #[derive(Component, NetSync)]
    pub struct Door {
        #[sync]
        pub open: bool,
    }

    #[derive(ServerCommand, Serialize, Deserialize)]
    pub struct Knock(pub u8);

    #[derive(Component, NetSync, Serialize, Deserialize, Clone, PartialEq)]
    pub enum Phase {
        Day,
    }
}

mod second {
    use super::*;

    #[derive(Component, NetSync)]
    pub struct Door {
        #[sync]
        pub open: u8,
    }

    #[derive(Component, NetSync)]
    #[sync(name = "Door")]
    pub struct Gate {
        #[sync]
        pub open: bool,
    }

    #[derive(ServerCommand, Serialize, Deserialize)]
    #[sync(unreliable)]
    pub struct Knock(pub u8);

    #[derive(Component, NetSync, Serialize, Deserialize, Clone, PartialEq)]
    pub enum Phase {
        Day,
        Night,
    }
}

#[test]
fn the_order_of_registration_and_the_rust_names_do_not_matter() {
    let mut net = TestNet::new(game(|app| app.sync_component::<first::Door>()));
    let a = net.add_app(|app| base(app.sync_component::<second::Gate>().sync_component::<Blob>()));
    let door = net.spawn(first::Door { open: true });
    net.connect(a);
    net.settle();
    assert!(net.seen::<second::Gate>(a, door).unwrap().open);
}

#[test]
fn a_refusal_names_the_first_difference() {
    let differs = |server, client, difference: &str| {
        assert_eq!(
            refusal(server, client),
            Some(format!("The server runs a different build: {difference}."))
        );
    };
    differs(
        |app| app.sync_component::<first::Door>(),
        |app| app.sync_component::<second::Door>(),
        "component `Door` has `open: bool` on the server and `open: u8` on the client",
    );
    differs(
        |app| app.sync_component::<first::Phase>(),
        |app| app.sync_component::<second::Phase>(),
        "component `Phase` has `Night` only on the client",
    );
    differs(
        |app| app.declare_server_command::<first::Knock>(),
        |app| app.declare_server_command::<second::Knock>(),
        "command `Knock` has `#[sync(unreliable)]` only on the client",
    );
    differs(
        |app| app.sync_component::<first::Door>(),
        |app| app,
        "component `Door` is registered only on the server",
    );
    differs(
        |app| app,
        |app| app.sync_component::<first::Door>(),
        "component `Door` is registered only on the client",
    );
}

#[test]
fn another_game_version_is_refused() {
    let refusal = refusal(
        |app| app.add_plugins(NetSyncPlugin::default().with_version("1.1")),
        |app| app.add_plugins(NetSyncPlugin::default().with_version("1.0")),
    );
    assert_eq!(
        refusal.unwrap(),
        r#"The server runs version "1.1" of the game, and this is "1.0"."#
    );
}

#[test]
#[should_panic = "are both called `Door` on the network"]
fn two_types_of_one_name_fail_at_start_up() {
    App::new().sync_component::<first::Door>().sync_component::<second::Door>();
}

#[test]
fn registering_after_the_start_is_named_as_a_mistake() {
    #[derive(Component, NetSync)]
    struct Late;

    let mut net = TestNet::new(base);
    net.add_app(|app| {
        app.add_plugins(NetSyncPlugin::default())
            .init_resource::<bevy_time::Time<bevy_time::Real>>();
        app.world_mut().commands().start_solo();
        app.world_mut().flush();
        app.sync_component::<Late>();
    });
    assert_logged_once("is registered while netsync runs");
}

/// Two builds whose types have the same names, and differ only deep inside.
macro_rules! loot_build {
    ($build:ident, $($rarity:ident),*; $weight:ty) => {
        mod $build {
            use super::*;

            #[derive(Serialize, Deserialize, Clone, PartialEq)]
            pub enum Rarity { $($rarity),* }

            #[derive(Serialize, Deserialize, Clone, PartialEq)]
            pub struct Item {
                pub rarity: Option<Rarity>,
            }

            #[derive(Serialize, Deserialize)]
            pub struct Quote {
                pub weight: $weight,
            }

            #[derive(Component, NetSync)]
            pub struct Chest {
                #[sync]
                pub items: Vec<Item>,
            }

            #[derive(ServerCommand, Serialize, Deserialize)]
            #[sync(reply = Quote)]
            pub struct Weigh;
        }
    };
}

loot_build!(before_patch, Common, Rare; u8);
loot_build!(after_patch, Common, Fine, Rare; i8);

#[test]
fn a_difference_inside_a_fields_or_a_replys_type_is_refused_with_its_path() {
    let in_field = refusal(
        |app| app.sync_component::<before_patch::Chest>(),
        |app| app.sync_component::<after_patch::Chest>(),
    );
    assert_eq!(
        in_field.unwrap(),
        "The server runs a different build: component `Chest` has \
         `Chest.items[].rarity::Some::Rare: unit` on the server and \
         `Chest.items[].rarity::Some::Fine: unit` on the client."
    );
    let in_reply = refusal(
        |app| app.declare_server_command::<before_patch::Weigh>(),
        |app| app.declare_server_command::<after_patch::Weigh>(),
    );
    assert!(in_reply.unwrap().contains("`Weigh.reply.weight: u8` on the server"));
}

#[test]
fn a_sign_in_that_differs_inside_is_refused_with_its_path() {
    let admitting = game(|app| app.add_admission(Applicant::<before_patch::Quote>::accept));
    let mut net = TestNet::new(admitting);
    let a = net.add_app(base);
    let config = net.client_config(a).with_sign_in(after_patch::Quote { weight: -1 });
    net.client(a).commands().connect(config);
    net.settle();
    let reason = net.endings(a)[0].to_string();
    assert!(reason.contains("the sender's has no `Quote.weight: u8`"), "{reason}");
}
