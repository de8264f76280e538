//! A native game in real time, and the page of the same game.

use std::{
    env, fs,
    io::{BufRead, BufReader, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    path::PathBuf,
    process::Command,
    sync::{LazyLock, mpsc},
    thread,
};
pub(crate) use std::{thread::sleep, time::Duration};

use bevy_app::Update;
pub(crate) use bevy_ecs::prelude::*;
pub(crate) use browser_game::*;
pub(crate) use netsync::prelude::*;

pub(crate) use crate::chromium::{Chromium, Tab};

pub(crate) const LOOPBACK: &str = "127.0.0.1:0";

pub(crate) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut find: impl FnMut() -> Option<T>) -> T {
    let start = std::time::Instant::now();
    while start.elapsed() < secs(90) {
        if let Some(found) = find() {
            return found;
        }
        sleep(Duration::from_millis(50));
    }
    panic!("this never happened: {what}");
}

pub(crate) fn is_root() -> bool {
    Command::new("id").arg("-u").output().is_ok_and(|output| output.stdout == b"0\n")
}

/// The folder with the game's page.
pub(crate) fn page_folder() -> PathBuf {
    env::var_os("NETSYNC_PAGE").expect("tests/browser/run starts these tests").into()
}

/// The port on which the page is served, until the tests end.
pub(crate) static PAGE_PORT: LazyLock<u16> = LazyLock::new(|| {
    let listener = TcpListener::bind(LOOPBACK).unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            thread::spawn(|| serve_file(stream));
        }
    });
    port
});

fn serve_file(mut stream: TcpStream) -> Option<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let (name, kind) = match request.first()?.split(' ').nth(1)? {
        "/game.js" => ("game.js", "text/javascript"),
        "/page.js" => ("page.js", "text/javascript"),
        "/game_bg.wasm" => ("game_bg.wasm", "application/wasm"),
        "/strict" => ("index.html", "text/html\r\nContent-Security-Policy: worker-src 'none'"),
        _ => ("index.html", "text/html"),
    };
    let head = format!("HTTP/1.0 200 OK\r\nContent-Type: {kind}\r\n\r\n");
    stream.write_all(&[head.as_bytes(), &fs::read(page_folder().join(name)).ok()?].concat()).ok()
}

impl Chromium {
    pub(crate) fn open_game(&self) -> Tab<'_> {
        self.open_game_at(&format!("http://127.0.0.1:{}", *PAGE_PORT))
    }

    pub(crate) fn open_game_at(&self, url: &str) -> Tab<'_> {
        let tab = self.open(url);
        tab.wait_for("'game' in globalThis");
        tab
    }
}

impl Tab<'_> {
    pub(crate) fn ask(&self, question: &str) -> String {
        self.run(&format!("game.ask({question:?})"))
    }

    pub(crate) fn count(&self) -> usize {
        self.ask("count").parse().unwrap()
    }

    /// Returns the name of the transport by which it has joined, or why it has not.
    pub(crate) fn join(&self, url: &str) -> String {
        self.join_with(url, &[])
    }

    pub(crate) fn join_with(&self, url: &str, token: &[u8]) -> String {
        self.run(&format!("game.connect({url:?}, new Uint8Array({token:?}))"));
        self.wait_for("game.ask('state') === 'Online' || game.ask('ended') !== ''");
        let (ended, log) = (self.ask("ended"), self.ask("log"));
        match log.rsplit_once("connected by ") {
            Some((_, rest)) if ended.is_empty() => rest.split(' ').next().unwrap().into(),
            _ => ended,
        }
    }
}

type Job = Box<dyn FnOnce(&mut World) + Send>;

/// A native game on a thread, which ends when this is dropped.
pub(crate) struct Native(mpsc::Sender<Job>);

impl Native {
    pub(crate) fn start(start: impl FnOnce(Commands) + Send + 'static) -> Self {
        let (sender, jobs) = mpsc::channel::<Job>();
        thread::spawn(move || {
            let mut app = app();
            app.add_systems(Update, count_up.run_if(is_server));
            start(app.world_mut().commands());
            loop {
                app.world_mut().flush();
                app.update();
                match jobs.recv_timeout(secs(1) / 60) {
                    Ok(job) => job(app.world_mut()),
                    Err(mpsc::RecvTimeoutError::Timeout) => {}
                    Err(mpsc::RecvTimeoutError::Disconnected) => return,
                }
            }
        });
        Self(sender)
    }

    /// A server on all three transports.
    pub(crate) fn serve(more: impl FnOnce(ServerConfig) -> ServerConfig) -> Self {
        let config =
            more(ServerConfig::new(LOOPBACK).with_websocket(LOOPBACK).with_webtransport(LOOPBACK));
        Self::start(|mut commands| {
            commands.start_server(config);
            commands.spawn((Networked, Count(0)));
        })
    }

    pub(crate) fn with<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut World) -> T + Send + 'static,
    ) -> T {
        let (sender, result) = mpsc::channel();
        self.0.send(Box::new(move |world| _ = sender.send(job(world)))).unwrap();
        result.recv().unwrap()
    }

    pub(crate) fn udp(&self) -> SocketAddr {
        self.with(|world| world.resource::<ListeningOn>().addresses()[0])
    }

    /// The URLs for WebSocket and for WebTransport.
    pub(crate) fn urls(&self) -> [String; 2] {
        self.with(|world| world.resource::<ListeningOn>().urls().try_into().unwrap())
    }

    /// The URL that tries WebTransport, and falls back to WebSocket.
    pub(crate) fn url_of_both(&self) -> String {
        self.urls()[0].replace("ws:", "http:")
    }

    pub(crate) fn count(&self) -> usize {
        self.with(|world| world.query::<&Count>().single(world).unwrap().0)
    }

    /// How many clients are connected.
    pub(crate) fn clients(&self) -> usize {
        self.with(|world| world.query_filtered::<&ClientId, Without<Away>>().iter(world).count())
    }
}

/// A blob on the entity of the count changes in every frame too.
fn count_up(mut counts: Query<(&mut Count, Option<&mut Blob>)>) {
    for (mut count, blob) in &mut counts {
        count.0 = count.0.saturating_add(1);
        if let Some(mut blob) = blob {
            blob.0.fill(count.0 as u8);
        }
    }
}
