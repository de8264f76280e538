//! The screen for whenever the player is in no world, with the reason.

use std::net::SocketAddr;

use bevy::{
    ecs::entity_disabling::Disabled,
    input_focus::{
        InputFocus,
        tab_navigation::{TabGroup, TabIndex, TabNavigationPlugin},
    },
    prelude::*,
    text::{EditableText, EditableTextSystems},
};
use example_support::Mode;
use netsync::prelude::*;

use super::{MUTED, PANEL, PROBLEM, label, server_list::ServerList, text_field};
use crate::{launch::Launch, movement::Intent, player::JoinFailed, protocol::Join, text};

#[derive(Resource)]
struct Form {
    root: Entity,
    /// The name, the room and the address.
    fields: [Entity; 3],
    status: Entity,
}

#[derive(Event)]
struct Submit(Mode);

/// The player has clicked on a server in the list.
#[derive(Event)]
pub(super) struct Chosen(pub(super) SocketAddr);

pub(super) fn plugin(app: &mut App) {
    app.add_plugins(TabNavigationPlugin)
        .add_systems(Startup, build)
        .add_systems(Update, show_unless_playing)
        .add_systems(
            PostUpdate,
            join_on_enter
                .after(EditableTextSystems)
                .run_if(resource_equals(ConnectionState::Offline)),
        )
        .add_observer(submit)
        .add_observer(|chosen: On<Chosen>, form: Res<Form>, mut commands: Commands| {
            commands.entity(form.fields[2]).insert(EditableText::new(chosen.0.to_string()));
            commands.trigger(Submit(Mode::Join));
        })
        .add_observer(|failed: On<JoinFailed>, status: Status| status.problem(&failed.0))
        .add_observer(|ended: On<Disconnected>, status: Status| match &ended.reason {
            DisconnectReason::Left => status.set("", MUTED),
            reason => status.problem(&reason.to_string()),
        });
}

#[derive(bevy::ecs::system::SystemParam)]
struct Status<'w, 's> {
    form: Res<'w, Form>,
    commands: Commands<'w, 's>,
}

impl Status<'_, '_> {
    fn set(mut self, message: &str, color: Color) {
        self.commands.entity(self.form.status).insert((Text::new(message), TextColor(color)));
    }

    fn problem(self, message: &str) {
        eprintln!("{message}");
        self.set(message, PROBLEM);
    }
}

fn build(launch: Res<Launch>, wish: Res<Join>, mut commands: Commands) {
    let centred = Node {
        // Showing it is what gives the name field the focus.
        display: Display::None,
        width: percent(100),
        height: percent(100),
        justify_content: JustifyContent::Center,
        align_items: AlignItems::Center,
        column_gap: px(14),
        ..default()
    };
    let root = commands.spawn((centred, TabGroup::default())).id();
    let column = Node {
        width: px(380),
        flex_direction: FlexDirection::Column,
        row_gap: px(7),
        padding: px(22).all(),
        border_radius: BorderRadius::all(px(14)),
        ..default()
    };
    let panel = commands
        .spawn((
            column.clone(),
            BackgroundColor(PANEL),
            ChildOf(root),
            children![label("Avatar chat", 28.0, Color::WHITE)],
        ))
        .id();
    // A browser can neither search nor ask.
    if !cfg!(target_family = "wasm") {
        let title = label("Servers nearby", 20.0, Color::WHITE);
        commands.spawn((
            ServerList,
            column,
            BackgroundColor(PANEL),
            ChildOf(root),
            children![title],
        ));
    }
    let rows = [
        ("Name", &wish.name),
        ("Room", &wish.room),
        ("Address to join", &launch.flags.join_address()),
    ];
    let fields = rows.map(|(title, initial)| {
        commands.spawn((label(title, 14.0, MUTED), ChildOf(panel)));
        commands.spawn((text_field(&text::clean(initial)), TabIndex(0), ChildOf(panel))).id()
    });
    let buttons = commands
        .spawn((Node { column_gap: px(10), margin: px(10).top(), ..default() }, ChildOf(panel)))
        .id();
    for (title, mode, color) in [
        ("Join", Mode::Join, Color::srgb(0.2, 0.45, 0.85)),
        ("Host", Mode::Host, Color::srgb(0.2, 0.55, 0.35)),
    ] {
        if mode == Mode::Host && cfg!(target_family = "wasm") {
            continue;
        }
        let shape = Node {
            flex_grow: 1.0,
            justify_content: JustifyContent::Center,
            padding: px(7).all(),
            border_radius: BorderRadius::all(px(6)),
            ..default()
        };
        commands
            .spawn((
                Button,
                shape,
                BackgroundColor(color),
                ChildOf(buttons),
                children![label(title, 17.0, Color::WHITE)],
            ))
            .observe(move |_: On<Pointer<Click>>, mut commands: Commands| {
                commands.trigger(Submit(mode))
            });
    }
    let status = commands
        .spawn((
            label("Connecting…", 14.0, MUTED),
            Node { min_height: px(40), ..default() },
            ChildOf(panel),
        ))
        .id();
    commands.insert_resource(Form { root, fields, status });
}

fn show_unless_playing(
    form: Res<Form>,
    // The avatar is disabled while it goes through a door.
    avatar: Query<(), (With<Intent>, Allow<Disabled>)>,
    mut nodes: Query<&mut Node>,
    mut focus: ResMut<InputFocus>,
    mut commands: Commands,
) -> Result {
    let display = if avatar.is_empty() { Display::Flex } else { Display::None };
    if nodes.get_mut(form.root)?.map_unchanged(|node| &mut node.display).set_if_neq(display) {
        // Tab must not reach a hidden field.
        if avatar.is_empty() {
            commands.entity(form.root).insert(TabGroup::default());
            *focus = InputFocus::from_entity(form.fields[0]);
        } else {
            commands.entity(form.root).remove::<TabGroup>();
            focus.clear();
        }
    }
    Ok(())
}

fn join_on_enter(
    keys: Res<ButtonInput<KeyCode>>,
    fields: Query<&EditableText>,
    mut commands: Commands,
) {
    if keys.just_pressed(KeyCode::Enter) && !fields.iter().any(EditableText::is_composing) {
        commands.trigger(Submit(Mode::Join));
    }
}

fn submit(
    submit: On<Submit>,
    state: Res<ConnectionState>,
    fields: Query<&EditableText>,
    mut launch: ResMut<Launch>,
    mut status: Status,
) -> Result {
    if *state == ConnectionState::Offline {
        let [name, room, address] =
            fields.get_many(status.form.fields)?.map(|field| field.value().to_string());
        launch.flags.address = Some(address).filter(|address| !address.trim().is_empty());
        status.commands.insert_resource(Join { name, room });
        launch.start(submit.0, &mut status.commands);
        status.set("Connecting…", MUTED);
    }
    Ok(())
}
