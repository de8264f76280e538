//! The game in a window.

mod avatars;
mod chat;
mod controls;
mod door;
mod join_screen;
mod plaza;
mod profiler;
mod server_list;

use bevy::{
    prelude::*,
    text::{EditableText, TextCursorStyle},
};
use example_support::window::font;

const INK: Color = Color::srgb(0.13, 0.15, 0.22);
const PANEL: Color = Color::srgba(0.07, 0.09, 0.15, 0.8);
const MUTED: Color = Color::srgb(0.68, 0.76, 0.88);
const PROBLEM: Color = Color::srgb(1.0, 0.6, 0.55);

pub(crate) fn plugin(app: &mut App) {
    app.add_plugins((
        avatars::plugin,
        chat::plugin,
        controls::plugin,
        door::plugin,
        join_screen::plugin,
        plaza::plugin,
        profiler::plugin,
        server_list::plugin,
    ));
}

fn label(text: impl Into<String>, size: f32, color: Color) -> impl Bundle {
    let layout = TextLayout { linebreak: LineBreak::WordOrCharacter, ..default() };
    (Text::new(text), font(size), TextColor(color), layout)
}

/// A one-line input. Bevy turns the IME on while it has the focus.
fn text_field(initial: &str) -> impl Bundle + use<> {
    (
        Node {
            width: percent(100),
            padding: UiRect::axes(px(8), px(5)),
            border_radius: BorderRadius::all(px(6)),
            ..default()
        },
        EditableText::new(initial),
        TextLayout::no_wrap(),
        font(16.0),
        TextColor(INK),
        TextCursorStyle { color: INK, ..default() },
        BackgroundColor(Color::srgb(0.95, 0.96, 0.98)),
    )
}
