//! Finds the address of a player whose WebSocket has come through reverse proxies.

use std::net::{IpAddr, SocketAddr};

use http::HeaderMap;

use crate::base::address_range::AddressRange;

#[derive(Default)]
pub(super) struct Proxies {
    pub(super) trusted: Vec<AddressRange>,
    /// Whether the game has said that only a proxy reaches the listener.
    pub(super) is_proxied: bool,
}

impl Proxies {
    fn trust(&self, address: IpAddr) -> bool {
        self.trusted.iter().any(|range| range.contains(address))
    }

    /// Whether many players may come from this address.
    pub(super) fn include(&self, from: IpAddr) -> bool {
        if self.trusted.is_empty() { self.is_proxied } else { self.trust(from) }
    }

    /// Each proxy appends its own peer to `X-Forwarded-For`, after whatever the player has put there.
    /// So the list is read from its end, for as long as a trusted proxy has written it.
    ///
    /// A proxy's own address is never returned for a listener that only a proxy reaches, as a ban on
    /// it would be one on everybody.
    pub(super) fn player_address(&self, from: IpAddr, headers: &HeaderMap) -> Option<IpAddr> {
        let lines = headers.get_all("x-forwarded-for").iter().rev();
        let mut entries = lines.flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b','));
        let mut address = from;
        while self.trust(address)
            && let Some(forwarded) = entries.next().and_then(parse)
        {
            address = forwarded;
        }
        let is_unknown = self.is_proxied && address == from && self.include(from);
        (!is_unknown).then_some(address)
    }
}

/// Some proxies add the port.
fn parse(entry: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(entry).ok()?.trim();
    text.parse().ok().or_else(|| Some(text.parse::<SocketAddr>().ok()?.ip()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn player(proxies: &Proxies, from: &str, lines: &[&[u8]]) -> Option<String> {
        let mut headers = HeaderMap::new();
        for &line in lines {
            headers.append("x-forwarded-for", line.try_into().unwrap());
        }
        proxies.player_address(from.parse().unwrap(), &headers).map(|address| address.to_string())
    }

    #[test]
    fn only_what_trusted_proxies_have_written_is_believed() {
        let proxies = Proxies { trusted: vec!["10.0.0.0/8".parse().unwrap()], is_proxied: true };
        let cases: [(&str, &[&[u8]], _); 6] = [
            ("10.0.0.1", &[b"6.6.6.6, 1.2.3.4"], Some("1.2.3.4")),
            ("10.0.0.1", &[b"6.6.6.6", b"\xff, 1.2.3.4:80,10.0.0.2"], Some("1.2.3.4")),
            ("10.0.0.1", &[b"[2001:db8::1]:443"], Some("2001:db8::1")),
            ("10.0.0.1", &[b"6.6.6.6, unknown"], None),
            ("10.0.0.1", &[], None),
            ("1.2.3.4", &[b"6.6.6.6"], Some("1.2.3.4")),
        ];
        for (from, lines, expected) in cases {
            assert_eq!(player(&proxies, from, lines).as_deref(), expected, "{from} {lines:?}");
        }
    }

    #[test]
    fn players_behind_a_proxy_that_is_not_named_have_no_address() {
        let proxies = Proxies { trusted: Vec::new(), is_proxied: true };
        assert_eq!(player(&proxies, "10.0.0.1", &[b"1.2.3.4"]), None);
    }
}
