//! Drives a headless Chromium through its debugging protocol.

use std::{
    cell::RefCell,
    env, fs,
    net::TcpStream,
    path::Path,
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;
use tungstenite::{Message, WebSocket, stream::MaybeTlsStream};

use crate::support::{eventually, is_root};

const FLAGS: &[&str] = &[
    "--headless",
    "--disable-gpu",
    "--enable-unsafe-swiftshader",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--remote-debugging-port=0",
    "--window-size=960,740",
    // A test has one name beside loopback, and reaches nothing else.
    "--host-resolver-rules=MAP game.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.*",
];

struct Connection {
    socket: WebSocket<MaybeTlsStream<TcpStream>>,
    calls: u64,
    /// What the pages have printed or thrown.
    console: String,
}

pub(crate) struct Chromium {
    process: Child,
    connection: RefCell<Connection>,
    _profile: TempDir,
}

impl Chromium {
    pub(crate) fn start(flags: &[String]) -> Self {
        let profile = TempDir::new().unwrap();
        let process = Command::new(env::var("CHROMIUM").unwrap_or("chromium".into()))
            .args(FLAGS)
            .args(flags)
            .args(is_root().then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .stderr(Stdio::null())
            .spawn()
            .expect("Chromium is on the path, or in CHROMIUM");
        let url = eventually("Chromium starts", || {
            let text = fs::read_to_string(profile.path().join("DevToolsActivePort")).ok()?;
            text.split_once('\n').map(|(port, path)| format!("ws://127.0.0.1:{port}{path}"))
        });
        let socket = tungstenite::connect(url).unwrap().0;
        let connection = RefCell::new(Connection { socket, calls: 0, console: String::new() });
        Self { process, connection, _profile: profile }
    }

    fn call(&self, session: &Value, method: &str, params: Value) -> Value {
        let connection = &mut *self.connection.borrow_mut();
        connection.calls += 1;
        let mut call = json!({ "id": connection.calls, "method": method, "params": params });
        if !session.is_null() {
            call["sessionId"] = session.clone();
        }
        connection.socket.send(Message::text(call.to_string())).unwrap();
        loop {
            let message = connection.socket.read().unwrap();
            let mut message: Value = serde_json::from_slice(&message.into_data()).unwrap();
            if message["id"] == connection.calls {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            let exception = &message["params"]["exceptionDetails"]["exception"]["description"];
            if let Some(text) =
                message["params"]["args"][0]["value"].as_str().or(exception.as_str())
            {
                connection.console.push_str(&format!("{text}\n"));
            }
        }
    }

    pub(crate) fn console(&self) -> String {
        self.call(&Value::Null, "Browser.getVersion", json!({}));
        self.connection.borrow().console.clone()
    }

    /// Opens a window, which hides no other.
    pub(crate) fn open(&self, url: &str) -> Tab<'_> {
        let params = json!({ "url": "about:blank", "newWindow": true });
        let target = self.call(&Value::Null, "Target.createTarget", params)["targetId"].take();
        let params = json!({ "targetId": target, "flatten": true });
        let session = self.call(&Value::Null, "Target.attachToTarget", params)["sessionId"].take();
        let tab = Tab { browser: self, target, session };
        tab.call("Runtime.enable", json!({}));
        tab.call("Page.navigate", json!({ "url": url }));
        tab
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        let connection = self.connection.get_mut();
        if std::thread::panicking() {
            eprintln!("The console has:\n{}", connection.console);
        }
        let close = json!({ "id": 0, "method": "Browser.close" });
        if connection.socket.send(Message::text(close.to_string())).is_err() {
            let _ = self.process.kill();
        }
        let _ = self.process.wait();
    }
}

pub(crate) struct Tab<'a> {
    browser: &'a Chromium,
    target: Value,
    session: Value,
}

impl Tab<'_> {
    pub(crate) fn call(&self, method: &str, params: Value) -> Value {
        self.browser.call(&self.session, method, params)
    }

    /// Runs JavaScript, and returns its result as text.
    #[track_caller]
    pub(crate) fn run(&self, script: &str) -> String {
        let params = json!({ "expression": script, "returnByValue": true, "awaitPromise": true });
        let result = self.call("Runtime.evaluate", params);
        assert!(result["exceptionDetails"].is_null(), "{script}: {result}");
        let value = &result["result"]["value"];
        value.as_str().map_or_else(|| value.to_string(), String::from)
    }

    #[track_caller]
    pub(crate) fn wait_for(&self, condition: &str) {
        eventually(condition, || (self.run(condition) == "true").then_some(()));
    }

    pub(crate) fn set_hidden(&self, is_hidden: bool) {
        let params = json!({ "targetId": self.target });
        let window = self.browser.call(&Value::Null, "Browser.getWindowForTarget", params);
        let state = if is_hidden { "minimized" } else { "normal" };
        let params = json!({ "windowId": window["windowId"], "bounds": { "windowState": state } });
        self.browser.call(&Value::Null, "Browser.setWindowBounds", params);
        self.wait_for(&format!("document.hidden === {is_hidden}"));
    }

    /// `kind` is `keyDown` or `keyUp`.
    pub(crate) fn key(&self, kind: &str, code: &str, number: u8) {
        let params =
            json!({ "type": kind, "code": code, "key": code, "windowsVirtualKeyCode": number });
        self.call("Input.dispatchKeyEvent", params);
    }

    /// Sends an event without waiting for the page to handle it.
    pub(crate) fn post(&self, method: &str, params: Value) {
        let call =
            json!({ "id": 0, "sessionId": self.session, "method": method, "params": params });
        self.browser.connection.borrow_mut().socket.send(Message::text(call.to_string())).unwrap();
    }

    pub(crate) fn save_screenshot(&self, path: &Path) {
        let shot = self.call("Page.captureScreenshot", json!({}));
        let png = data_encoding::BASE64.decode(shot["data"].as_str().unwrap().as_bytes());
        fs::write(path, png.unwrap()).unwrap();
    }
}

impl Drop for Tab<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.browser.call(
                &Value::Null,
                "Target.closeTarget",
                json!({ "targetId": self.target }),
            );
        }
    }
}
