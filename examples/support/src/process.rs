//! Runs an example as a real process, for its tests.

use std::{
    io::{BufRead, BufReader, Read, Write},
    process::{Child, Command, ExitStatus, Stdio},
    sync::mpsc,
    time::{Duration, Instant},
};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(30);

/// A running example with no display. Dropping it kills it.
pub struct Process {
    child: Child,
    output: mpsc::Receiver<String>,
    /// What it has printed so far, on either stream.
    pub lines: Vec<String>,
}

impl Process {
    /// Starts `program`, with a time limit in case the test itself is killed.
    pub fn start(program: &str, arguments: &[&str]) -> Self {
        Self::start_with(program, arguments, &[])
    }

    /// As [`start`](Self::start), with these variables in its environment.
    pub fn start_with(program: &str, arguments: &[&str], variables: &[(&str, &str)]) -> Self {
        let limit: &[_] = if arguments.contains(&"--seconds") { &[] } else { &["--seconds", "90"] };
        let mut command = Command::new(program);
        command.args(arguments).args(limit).env_remove("DISPLAY").env_remove("RUST_LOG");
        command.env_remove("AGONES_SDK_HTTP_PORT").envs(variables.iter().copied());
        // Only X11 can be without a display.
        if cfg!(any(not(unix), target_vendor = "apple")) {
            command.arg("--headless");
        }
        let piped = Stdio::piped;
        let mut child = command.stdin(piped()).stdout(piped()).stderr(piped()).spawn().unwrap();
        let (sender, output) = mpsc::channel();
        let streams: [Box<dyn Read + Send>; 2] =
            [Box::new(child.stdout.take().unwrap()), Box::new(child.stderr.take().unwrap())];
        for stream in streams {
            let sender = sender.clone();
            let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
            std::thread::spawn(move || lines.try_for_each(|line| sender.send(line)));
        }
        Self { child, output, lines: Vec::new() }
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Writes to its standard input.
    pub fn type_in(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    /// Closes its standard input.
    pub fn end_input(&mut self) {
        self.child.stdin = None;
    }

    /// Returns its first line that holds `text`, once there is one.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some(line) = self.lines.iter().find(|line| line.contains(text)) {
                return line.clone();
            }
            match self.output.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(line) => self.lines.push(line),
                Err(_) => panic!("no {text:?} in {:#?}", self.lines),
            }
        }
    }

    /// Whether any line so far holds `text`.
    pub fn printed(&self, text: &str) -> bool {
        self.lines.iter().any(|line| line.contains(text))
    }

    /// The address that a server says to join.
    #[track_caller]
    pub fn address(&mut self) -> String {
        self.expect("To join: ").rsplit(' ').next().unwrap().into()
    }

    /// Waits for it to exit by itself.
    #[track_caller]
    pub fn finish(&mut self) -> ExitStatus {
        loop {
            match self.output.recv_timeout(PATIENCE) {
                Ok(line) => self.lines.push(line),
                Err(mpsc::RecvTimeoutError::Disconnected) => return self.child.wait().unwrap(),
                Err(mpsc::RecvTimeoutError::Timeout) => {
                    panic!("it keeps running: {:#?}", self.lines)
                }
            }
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
