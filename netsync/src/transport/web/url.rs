//! The URLs that a client is given, and the origins that a server is.

use std::{fmt, net::IpAddr};

use http::Uri;

use crate::{base::reason::DisconnectReason, transport::failure};

/// The SHA-256 of a certificate.
pub(super) type CertificateHash = [u8; 32];

/// A fragment that names certificates begins with this, and has their hashes with commas between.
const HASHES: &str = "sha256=";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Scheme {
    Ws,
    Wss,
    Http,
    Https,
}

impl Scheme {
    const ALL: [Self; 4] = [Self::Ws, Self::Wss, Self::Http, Self::Https];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Ws => "ws",
            Self::Wss => "wss",
            Self::Http => "http",
            Self::Https => "https",
        }
    }

    pub(super) fn is_encrypted(self) -> bool {
        matches!(self, Self::Wss | Self::Https)
    }
}

/// It prints without its hashes, as a server is to see it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct WebUrl {
    pub(super) scheme: Scheme,
    /// In lower case, and with its brackets if it is an IPv6 address.
    pub(super) host: String,
    pub(super) port: u16,
    path_and_query: String,
    /// If there are any, the server must have one of these certificates, whoever has signed it.
    pub(super) hashes: Vec<CertificateHash>,
}

impl WebUrl {
    pub(super) fn parse(text: &str) -> Result<Self, DisconnectReason> {
        let (url, fragment) = text.split_once('#').unwrap_or((text, ""));
        let invalid = || DisconnectReason::InvalidAddress { address: text.into() };
        let mut url = Self::parse_plain(url).ok_or_else(invalid)?;
        if !fragment.is_empty() {
            url.hashes = parse_hashes(fragment).ok_or_else(|| {
                failure("after its #, a URL has sha256= and hashes of 64 hexadecimal digits")
            })?;
        }
        Ok(url)
    }

    fn parse_plain(text: &str) -> Option<Self> {
        let uri: Uri = text.parse().ok()?;
        let name = uri.scheme_str()?;
        let scheme =
            Scheme::ALL.into_iter().find(|scheme| scheme.name().eq_ignore_ascii_case(name))?;
        let host = uri.host().filter(|host| !host.is_empty())?;
        // This refuses a user name, and a port that `Uri` would pass over.
        let port = match uri.authority()?.as_str().strip_prefix(host)? {
            "" if scheme.is_encrypted() => 443,
            "" => 80,
            rest => rest.strip_prefix(':')?.parse().ok()?,
        };
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let path_and_query = format!("{}{query}", uri.path());
        Some(Self {
            scheme,
            host: host.to_ascii_lowercase(),
            port,
            path_and_query,
            hashes: Vec::new(),
        })
    }

    pub(super) fn bare_host(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }

    pub(super) fn is_loopback(&self) -> bool {
        self.host == "localhost"
            || self.bare_host().parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    pub(super) fn has_origin_of(&self, other: &Self) -> bool {
        (self.scheme, &self.host, self.port) == (other.scheme, &other.host, other.port)
    }

    /// The same path on the same host, by another way.
    pub(super) fn by(&self, scheme: Scheme, port: u16, hashes: Vec<CertificateHash>) -> Self {
        Self { scheme, port, hashes, ..self.clone() }
    }
}

impl fmt::Display for WebUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { scheme, host, port, path_and_query, .. } = self;
        write!(formatter, "{}://{host}:{port}{path_and_query}", scheme.name())
    }
}

fn parse_hashes(fragment: &str) -> Option<Vec<CertificateHash>> {
    let parse = |text| {
        let mut hash = CertificateHash::default();
        hex::decode_to_slice(text, &mut hash).ok().map(|()| hash)
    };
    fragment.strip_prefix(HASHES)?.split(',').map(parse).collect()
}

/// The end of a URL that names these certificates.
pub(super) fn fragment(hashes: &[CertificateHash]) -> String {
    if hashes.is_empty() {
        return String::new();
    }
    format!("#{HASHES}{}", Vec::from_iter(hashes.iter().map(hex::encode)).join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gets_its_port_and_keeps_its_path() {
        let cases = [
            ("WSS://Game.Example", "wss://game.example:443/"),
            ("ws://[::1]:5000/Play?room=a", "ws://[::1]:5000/Play?room=a"),
            ("http://localhost?a", "http://localhost:80/?a"),
        ];
        for (text, expected) in cases {
            assert_eq!(WebUrl::parse(text).unwrap().to_string(), expected);
        }
    }

    #[test]
    fn hashes_read_back_from_their_fragment() {
        let hashes = [[1; 32], [0xab; 32]];
        let url = WebUrl::parse(&format!("https://a:1{}", fragment(&hashes))).unwrap();
        assert_eq!(url.hashes, hashes);
    }

    #[test]
    fn what_is_no_url_of_ours_is_refused() {
        for text in
            ["ftp://a", "ws://", "ws://a:99999", "ws://a:", "ws://a@a", "ws://a b", "ws://a#b"]
        {
            assert!(WebUrl::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn only_this_machine_is_loopback() {
        let is_loopback = |host| WebUrl::parse(&format!("ws://{host}")).unwrap().is_loopback();
        assert!(["localhost", "127.0.0.2", "[::1]"].into_iter().all(is_loopback));
        assert!(
            !["localhost.example", "127.0.0.1.example", "10.0.0.1"].into_iter().any(is_loopback)
        );
    }
}
