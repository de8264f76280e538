//! Standard input and output.

use std::{
    io::{BufRead, stdin},
    sync::{Mutex, mpsc},
};

use bevy::prelude::*;

/// As `println!`, but a closed pipe is no reason to panic.
#[macro_export]
macro_rules! say {
    ($($argument:tt)*) => {{
        use std::io::Write;
        let _ = writeln!(std::io::stdout(), $($argument)*);
    }};
}

/// The lines of standard input. They wait until they are taken, and their end stops nothing.
#[derive(Resource)]
pub struct Input(Mutex<mpsc::Receiver<String>>);

impl Input {
    /// The next line, if one has been typed.
    pub fn line(&mut self) -> Option<String> {
        self.0.get_mut().ok()?.try_recv().ok()
    }
}

pub(crate) fn plugin(app: &mut App) {
    // Bounded, so that an endless input waits for the game.
    let (sender, receiver) = mpsc::sync_channel(256);
    std::thread::spawn(move || {
        let mut lines = stdin().lock().split(b'\n').map_while(Result::ok);
        lines.try_for_each(|line| {
            let line = String::from_utf8_lossy(&line);
            sender.send(line.trim_start_matches('\u{feff}').trim_end_matches('\r').into())
        })
    });
    app.insert_resource(Input(Mutex::new(receiver)));
}
