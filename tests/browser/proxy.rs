//! The manual's reverse proxy, as it stands there.

use std::{
    fs,
    net::{TcpListener, TcpStream},
    process::{Child, Command},
};

use rcgen::PublicKeyData;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::support::*;

const MANUAL: &str = include_str!("../../netsync/docs/web.md");

struct Nginx(Child);

impl Drop for Nginx {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
#[ignore = "it needs Chromium and nginx"]
fn a_page_behind_the_manuals_proxy_plays_on_both_transports_and_can_be_hidden() {
    let port = TcpListener::bind(LOOPBACK).unwrap().local_addr().unwrap().port();
    let origin = format!("https://game.test:{port}");
    let config = ServerConfig::closed()
        .with_proxied_websocket(LOOPBACK)
        .with_trusted_proxy(std::net::IpAddr::from([127, 0, 0, 1]))
        .with_webtransport(LOOPBACK)
        .with_origin(&origin);
    let server = Native::start(|mut commands| commands.start_server(config));

    let folder = TempDir::new().unwrap();
    let made = rcgen::generate_simple_self_signed(["game.test".into()]).unwrap();
    fs::write(folder.path().join("fullchain.pem"), made.cert.pem()).unwrap();
    fs::write(folder.path().join("privkey.pem"), made.signing_key.serialize_pem()).unwrap();
    let site = MANUAL.split("```nginx").nth(1).unwrap().split("```").next().unwrap();
    let site = site
        .replace("listen 443", &format!("listen 127.0.0.1:{port}"))
        .replace("/etc/letsencrypt/live/game.example", folder.path().to_str().unwrap())
        .replace("/var/www/game", page_folder().to_str().unwrap())
        .replace("http://127.0.0.1:5001", &server.url_of_both());
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|name| format!("{name}_temp_path .;"));
    // nginx ends a connection on which the server is silent, by default after a minute.
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
         http {{ include /etc/nginx/mime.types; access_log off; proxy_read_timeout 4s; {} {site} }}",
        temporary.concat(),
    );
    fs::write(folder.path().join("nginx.conf"), config).unwrap();
    let mut nginx = Command::new("nginx");
    nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path());
    let _nginx = Nginx(nginx.spawn().unwrap());
    eventually("nginx listens", || TcpStream::connect(("127.0.0.1", port)).ok());

    let key =
        data_encoding::BASE64.encode(&Sha256::digest(made.signing_key.subject_public_key_info()));
    let browser = Chromium::start(&[format!("--ignore-certificate-errors-spki-list={key}")]);
    assert_eq!(browser.open_game_at(&origin).join(&format!("{origin}/play")), "WebTransport");
    let tab = browser.open_game_at(&origin);
    assert_eq!(tab.join(&format!("wss://game.test:{port}/play")), "WebSocket");
    tab.set_hidden(true);
    sleep(secs(10));
    tab.set_hidden(false);
    tab.run("game.command('say', 'back')");
    tab.wait_for("game.ask('said') === 'back'");
    assert_eq!(tab.ask("log").matches("connected by").count(), 1);
}
