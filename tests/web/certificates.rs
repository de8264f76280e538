//! Certificates from files, and those that a server makes.

use super::*;

fn secure(certificate: &Certificate) -> ServerConfig {
    certificate.give_to(ServerConfig::closed().with_websocket(LOOPBACK).with_webtransport(LOOPBACK))
}

#[test]
fn a_client_takes_no_certificate_that_it_has_no_reason_to_trust() {
    let (mut net, urls) = listen(secure(&Certificate::new()));
    for url in urls {
        for url in [Certificate::new().pin(&url), url] {
            let reason = why_refused(&mut net, &url).to_string();
            assert!(reason.contains("certificate"), "{url}: {reason}");
        }
    }
}

#[test]
fn renewed_files_are_taken_up_as_windows_saves_them() {
    let mut certificate = Certificate::new();
    let (mut net, urls) = listen(secure(&certificate));
    certificate.renew(|text| format!("\u{feff}{}", text.replace('\n', "\r\n")));
    std::thread::sleep(secs(10));
    for url in urls {
        let client = dial(&mut net, certificate.pin(&url));
        assert_eq!(net.endings(client), []);
    }
}

#[test]
fn a_file_that_is_wrong_is_named() {
    let other_key = fs::read(Certificate::new().folder.path().join("key.pem")).unwrap();
    let cases: [(_, &[u8], _); 4] = [
        ("chain.pem", b"hello", "chain.pem holds no certificate"),
        ("chain.pem", b"\xff\xfe-\0", "chain.pem as PEM text"),
        ("key.pem", b"", "key.pem holds no unencrypted private key"),
        ("key.pem", &other_key, "key.pem can't be used with"),
    ];
    for (name, content, expected) in cases {
        let certificate = Certificate::new();
        certificate.write(name, content);
        let reason = why_it_does_not_start(secure(&certificate));
        assert!(reason.contains(expected), "{reason}");
    }
}
