//! The page that an example runs in. `examples/web/page.js` is the other end.

use bevy::prelude::*;
use netsync::prelude::*;
use wasm_bindgen::prelude::wasm_bindgen;

#[wasm_bindgen(js_namespace = examplePage)]
extern "C" {
    #[wasm_bindgen(js_name = commandLine)]
    fn command_line() -> Vec<String>;
    fn font() -> Vec<u8>;
    fn show(text: &str);
    fn fail(reason: &str);

    /// Shows a field under the game, in which the player types lines.
    #[wasm_bindgen(js_name = takeLines)]
    pub fn take_lines();

    /// The next of those lines, if one has been typed.
    #[wasm_bindgen(js_name = nextLine)]
    pub fn next_line() -> Option<String>;
}

#[wasm_bindgen(js_namespace = console)]
extern "C" {
    pub(crate) fn log(line: &str);
}

pub(crate) fn arguments<A: clap::Parser>() -> A {
    A::try_parse_from(command_line()).unwrap_or_else(|error| {
        fail(error.to_string().lines().next().unwrap_or_default());
        error.exit()
    })
}

pub(crate) fn plugin(app: &mut App) {
    let mut fonts = app.world_mut().resource_mut::<Assets<Font>>();
    fonts.insert(AssetId::default(), Font::from_bytes(font())).expect("the default id is valid");
    app.add_systems(Update, show_state.run_if(resource_changed::<ConnectionState>)).add_observer(
        |ended: On<Disconnected>| {
            if ended.reason != DisconnectReason::Left {
                fail(&ended.reason.to_string());
            }
        },
    );
}

fn show_state(state: Res<ConnectionState>) {
    show(match *state {
        ConnectionState::Connecting => "Connecting…",
        ConnectionState::Joining => "Joining…",
        _ => "",
    });
}
