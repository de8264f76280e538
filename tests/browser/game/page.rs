//! What a page can do with the game.

use std::{cell::RefCell, sync::Mutex};

use bevy_app::App;
use bevy_ecs::prelude::*;
use netsync::{ConnectToken, prelude::*};
use wasm_bindgen::prelude::wasm_bindgen;

use crate::{Blob, Count, Ended, Say};

thread_local! {
    static APP: RefCell<App> = RefCell::new(crate::app());
}

static LOG: Log = Log(Mutex::new(String::new()));

struct Log(Mutex<String>);

impl log::Log for Log {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        self.0.lock().unwrap().push_str(&format!("{}\n", record.args()));
    }

    fn flush(&self) {}
}

fn with_world<T>(act: impl FnOnce(&mut World) -> T) -> T {
    if log::set_logger(&LOG).is_ok() {
        log::set_max_level(log::LevelFilter::Info);
    }
    APP.with_borrow_mut(|app| {
        let result = act(app.world_mut());
        app.world_mut().flush();
        result
    })
}

#[wasm_bindgen]
pub fn frame() {
    APP.with_borrow_mut(App::update);
}

/// The token is empty if there is none.
#[wasm_bindgen]
pub fn connect(address: &str, token: &[u8]) {
    let config = ClientConfig::new(address).with_reconnect();
    let config = match ConnectToken::from_bytes(token) {
        Ok(token) => config.with_token(token),
        Err(_) => config,
    };
    with_world(|world| {
        world.remove_resource::<Ended>();
        world.commands().connect(config);
    });
}

#[wasm_bindgen]
pub fn command(name: &str, text: &str) {
    with_world(|world| match name {
        "solo" => world.commands().start_solo(),
        "host" => world.commands().start_host(5000),
        "disconnect" => world.commands().disconnect(),
        "say" => world.commands().send_command(Say(text.into())),
        _ => panic!("there is no command {name}"),
    });
}

#[wasm_bindgen]
pub fn ask(question: &str) -> String {
    with_world(|world| match question {
        "state" => format!("{:?}", world.resource::<ConnectionState>()),
        "ended" => world.get_resource().map(|Ended(reason)| reason.to_string()).unwrap_or_default(),
        "said" => crate::said(world).join(","),
        "blobs" => {
            world.query::<&Blob>().iter(world).map(|blob| blob.0.len()).sum::<usize>().to_string()
        }
        "count" => {
            world.query::<&Count>().iter(world).map(|count| count.0).sum::<usize>().to_string()
        }
        "packets" => world.resource::<NetTraffic>().received.packets.to_string(),
        "log" => LOG.0.lock().unwrap().clone(),
        _ => panic!("there is no question {question}"),
    })
}
