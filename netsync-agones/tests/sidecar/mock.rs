//! A sidecar as `sdk.swagger.json` and `beta.swagger.json` of Agones describe it.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    thread::{self, JoinHandle},
    time::Duration,
};

use serde_json::{Value, json};
use tiny_http::{Request, Response, Server};

/// What outlasts a sidecar, as Kubernetes does.
pub(crate) struct Cluster {
    pub(crate) server: Value,
    /// The requests so far, such as `POST /ready`.
    pub(crate) calls: Vec<String>,
    /// Whether writes are accepted and then lost, as by a sidecar that restarts with them in its queue.
    pub(crate) loses_writes: bool,
    pub(crate) hangs: bool,
}

pub(crate) struct Mock {
    pub(crate) port: u16,
    cluster: Arc<Mutex<Cluster>>,
    running: Option<(Arc<Server>, JoinHandle<()>)>,
}

impl Mock {
    /// It is not running yet.
    pub(crate) fn new() -> Self {
        let server = json!({
            "object_meta": { "name": "game-1", "deletion_timestamp": "0", "annotations": {}, "labels": {} },
            "spec": { "health": { "disabled": false, "period_seconds": 5, "failure_threshold": 3 } },
            "status": {
                "state": "Scheduled",
                "address": "node.example",
                "addresses": [
                    { "type": "InternalIP", "address": "10.0.0.7" },
                    { "type": "ExternalIP", "address": "203.0.113.7" },
                ],
                "ports": [{ "name": "game", "port": 7654 }, { "name": "web", "port": 7655 }],
                "players": null,
                "counters": { "players": { "count": "0", "capacity": "1" } },
                "lists": {},
            },
        });
        let cluster = Cluster { server, calls: Vec::new(), loses_writes: false, hangs: false };
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        Self { port, cluster: Arc::new(Mutex::new(cluster)), running: None }
    }

    pub(crate) fn start(&mut self) {
        let server = Arc::new(Server::http(("127.0.0.1", self.port)).unwrap());
        let (shared, cluster) = (server.clone(), self.cluster.clone());
        let thread = thread::spawn(move || {
            let mut unanswered = Vec::new();
            while let Ok(mut request) = shared.recv() {
                let mut cluster = cluster.lock().unwrap();
                if cluster.hangs {
                    unanswered.push(request);
                    continue;
                }
                let (code, body) = cluster.answer(&mut request);
                let _ =
                    request.respond(Response::from_string(body.to_string()).with_status_code(code));
            }
        });
        self.running = Some((server, thread));
    }

    pub(crate) fn stop(&mut self) {
        if let Some((server, thread)) = self.running.take() {
            server.unblock();
            thread.join().unwrap();
            drop(server);
            // The thread that accepts connections lets go of the port a moment later.
            while std::net::TcpStream::connect(("127.0.0.1", self.port)).is_ok() {
                thread::sleep(Duration::from_millis(10));
            }
        }
    }

    pub(crate) fn cluster(&self) -> MutexGuard<'_, Cluster> {
        self.cluster.lock().unwrap()
    }

    pub(crate) fn count(&self, call: &str) -> usize {
        self.cluster().calls.iter().filter(|made| *made == call).count()
    }

    pub(crate) fn state(&self) -> String {
        self.cluster().server["status"]["state"].as_str().unwrap().into()
    }

    /// The count and the capacity.
    pub(crate) fn players(&self) -> [i64; 2] {
        let counter = &self.cluster().server["status"]["counters"]["players"];
        ["count", "capacity"].map(|key| int64(&counter[key]).unwrap())
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.stop();
    }
}

fn int64(value: &Value) -> Option<i64> {
    value.as_str()?.parse().ok()
}

impl Cluster {
    fn answer(&mut self, request: &mut Request) -> (u16, Value) {
        let call = format!("{} {}", request.method(), request.url());
        let body: Value = serde_json::from_reader(request.as_reader()).unwrap_or_default();
        self.calls.push(call.clone());
        let error = |code, message| (code, json!({ "code": 3, "message": message, "details": [] }));
        let mut status = self.server["status"].clone();
        match call.as_str() {
            "GET /gameserver" => return (200, self.server.clone()),
            _ if !body.is_object() => return error(400, "the body is no object"),
            "POST /health" => {}
            "POST /ready" => status["state"] = "Ready".into(),
            "POST /shutdown" => status["state"] = "Shutdown".into(),
            "PATCH /v1beta1/counters/players" if status["counters"].get("players").is_some() => {
                match (int64(&body["count"]), int64(&body["capacity"])) {
                    (Some(count), Some(capacity)) if (0..=capacity).contains(&count) => {
                        status["counters"]["players"] = body;
                    }
                    _ => return error(400, "out of range"),
                }
            }
            _ => return error(404, "not found"),
        }
        if !self.loses_writes {
            self.server["status"] = status;
        }
        (200, json!({}))
    }
}
