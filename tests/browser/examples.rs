//! The drawn examples, as `examples/web/run` serves them. The screenshots are for a person to look at.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use serde_json::json;

use crate::support::*;

const RUN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/web/run");
const IS_PLAYING: &str = "document.querySelector('#cover')?.hidden === true";

struct Served {
    script: Child,
    url: String,
}

impl Served {
    fn start(name: &str) -> Self {
        let mut command = Command::new(RUN);
        command.args([name, "--port", "0", "--seconds", "600"]).stdout(Stdio::piped());
        let mut script = command.spawn().unwrap();
        let mut lines = BufReader::new(script.stdout.take().unwrap()).lines().map_while(Result::ok);
        let url = lines.find_map(|line| Some(line.strip_prefix("Open ")?.to_owned()));
        std::thread::spawn(|| lines.count());
        Self { script, url: url.expect("the script has failed") }
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        // Unlike `kill` of the standard library, this lets the script end what it has started.
        let _ = Command::new("kill").arg(self.script.id().to_string()).status();
        let _ = self.script.wait();
    }
}

#[track_caller]
fn expect_line(browser: &Chromium, text: &str) {
    eventually(text, || browser.console().contains(text).then_some(()));
}

fn press(tab: &Tab, code: &str, number: u8) {
    tab.key("keyDown", code, number);
    tab.key("keyUp", code, number);
}

fn finish(browser: &Chromium, tab: &Tab, name: &str) {
    sleep(secs(4));
    tab.save_screenshot(&page_folder().with_file_name(format!("{name}.png")));
    assert_eq!(tab.run(IS_PLAYING), "true");
    assert!(!browser.console().contains("panicked"));
}

#[test]
#[ignore = "it needs Chromium"]
fn counter_counts_and_says_why_it_has_lost_or_can_not_reach_its_server() {
    let (served, browser) = (Served::start("counter"), Chromium::start(&[]));
    let tab = browser.open(&served.url);
    tab.wait_for(IS_PLAYING);
    press(&tab, "Space", 32);
    expect_line(&browser, "player 1: 1");
    finish(&browser, &tab, "counter");

    // The page's own port has no game.
    let lost = browser.open(&format!("{0}?server={0}", served.url));
    lost.wait_for("document.querySelector('#status')?.textContent.includes('the server is down')");
    lost.save_screenshot(&page_folder().with_file_name("no-server.png"));
    drop((lost, served));
    tab.wait_for("document.querySelector('#status').textContent === 'The server shut down.'");
}

#[test]
#[ignore = "it needs Chromium"]
fn avatar_chat_takes_composed_and_pasted_text_and_markup_stays_text() {
    let (served, browser) = (Served::start("avatar_chat"), Chromium::start(&[]));
    let tab = browser.open(&format!("{}?name=<b>太郎</b>", served.url));
    tab.wait_for(IS_PLAYING);
    expect_line(&browser, "You are in lobby");

    press(&tab, "Enter", 13);
    tab.call(
        "Input.imeSetComposition",
        json!({ "text": "こんにちは", "selectionStart": 5, "selectionEnd": 5 }),
    );
    // This one belongs to the input method.
    press(&tab, "Enter", 229);
    tab.call("Input.insertText", json!({ "text": "今日は" }));
    press(&tab, "Enter", 13);
    expect_line(&browser, "<<b>太郎</b>> 今日は\n");

    let pasted = "你好 안녕 <img src=x onerror=alert(1)>";
    let permissions = json!({ "permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"] });
    tab.call("Browser.grantPermissions", permissions);
    tab.run(&format!("navigator.clipboard.writeText('{pasted}')"));
    press(&tab, "Enter", 13);
    tab.call("Input.dispatchKeyEvent", json!({ "type": "keyDown", "commands": ["paste"] }));
    press(&tab, "Enter", 13);
    expect_line(&browser, &format!("> {pasted}\n"));
    assert_eq!(tab.run("document.querySelectorAll('img, b').length"), "0");
    assert!(!browser.console().contains("> こんにちは\n"));
    finish(&browser, &tab, "avatar_chat");
}

#[test]
#[ignore = "it needs Chromium"]
fn arena_is_played_and_outlasts_a_hidden_tab() {
    let (served, browser) = (Served::start("arena"), Chromium::start(&[]));
    let tab = browser.open(&format!("{}?name=Ana", served.url));
    expect_line(&browser, "Ana plays for");
    tab.set_hidden(true);
    sleep(secs(15));
    tab.set_hidden(false);
    press(&tab, "KeyG", 71);
    expect_line(&browser, "poses are shown");
    tab.key("keyDown", "KeyD", 68);
    finish(&browser, &tab, "arena");
}

#[test]
#[ignore = "it needs Chromium"]
fn a_recorded_match_is_watched_from_a_link() {
    let (served, browser) = (Served::start("match_replay"), Chromium::start(&[]));
    let tab = browser.open(&served.url);
    tab.wait_for(IS_PLAYING);
    expect_line(&browser, "speed 1");
    finish(&browser, &tab, "match_replay");
}
