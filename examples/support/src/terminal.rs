//! Standard input and output, and the signals that stop a process.

use std::{
    fmt::Arguments,
    io::{BufRead, stdin},
    sync::{Mutex, mpsc},
};

use bevy::prelude::*;

/// As `println!`, but a closed pipe is no reason to panic, and a page prints to its console.
#[macro_export]
macro_rules! say {
    ($($argument:tt)*) => {
        $crate::terminal::print_line(format_args!($($argument)*))
    };
}

/// What [`say`] calls.
pub fn print_line(line: Arguments) {
    #[cfg(target_family = "wasm")]
    crate::page::log(&line.to_string());
    #[cfg(not(target_family = "wasm"))]
    let _ = std::io::Write::write_fmt(&mut std::io::stdout(), format_args!("{line}\n"));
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

/// While this exists, another plugin decides what SIGTERM does.
#[derive(Resource)]
pub struct HandlesTermination;

/// Bevy's own handler gives up when SIGINT is ignored, as it is for a script's background job.
#[cfg(not(target_family = "wasm"))]
pub(crate) fn exit_on_signal(app: &mut App) {
    use std::sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    };

    use signal_hook::consts::{SIGINT, SIGTERM};

    for signal in [SIGINT, SIGTERM] {
        let stop = Arc::new(AtomicBool::new(false));
        if let Err(error) = signal_hook::flag::register(signal, stop.clone()) {
            warn!("can't catch signal {signal}, so clients won't be told of it: {error}");
        }
        let exit = move |other: Option<Res<HandlesTermination>>,
                         mut exit: MessageWriter<AppExit>| {
            if stop.load(Ordering::Relaxed) && (signal == SIGINT || other.is_none()) {
                exit.write(AppExit::Success);
            }
        };
        app.add_systems(Update, exit);
    }
}
