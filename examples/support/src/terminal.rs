//! Standard input and output, and the signals that stop a process.

use std::{
    io::{BufRead, stdin},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
};

use bevy::prelude::*;
use signal_hook::consts::{SIGINT, SIGTERM};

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

/// Bevy's own handler gives up when SIGINT is ignored, as it is for a script's background job.
pub(crate) fn exit_on_signal(app: &mut App) {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        if let Err(error) = signal_hook::flag::register(signal, stop.clone()) {
            warn!("can't catch signal {signal}, so clients won't be told of it: {error}");
        }
    }
    app.add_systems(Update, move |mut exit: MessageWriter<AppExit>| {
        if stop.load(Ordering::Relaxed) {
            exit.write(AppExit::Success);
        }
    });
}
