//! Ranges of IP addresses, and which addresses count as one sender.

use std::{fmt, net::IpAddr, str::FromStr};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::report::printable;

/// A block of IP addresses. It prints, parses and is stored as `203.0.113.0/24` or `2001:db8::/48`.
/// An address alone is a range that holds only that address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct AddressRange(IpNet);

/// A text is not an [`AddressRange`].
#[derive(Debug, thiserror::Error)]
#[error(
    "\"{}\" is not a range of addresses; write one such as 203.0.113.0/24.",
    printable(.0)
)]
pub struct InvalidAddressRange(String);

/// The length of the prefix that all of a household's IPv6 addresses share.
const IPV6_NETWORK: u8 = 64;

impl AddressRange {
    /// Whether the address is in this range.
    pub fn contains(self, address: IpAddr) -> bool {
        self.0.contains(&address.to_canonical())
    }

    /// The addresses that count as one sender with this one. Whoever has a public IPv6 address
    /// usually has its whole network, while a local one is a single machine of that network.
    pub(crate) fn of_sender(address: IpAddr) -> Self {
        match address.to_canonical() {
            IpAddr::V6(ip)
                if !ip.is_loopback() && !ip.is_unicast_link_local() && !ip.is_unique_local() =>
            {
                Self(IpNet::new_assert(ip.into(), IPV6_NETWORK).trunc())
            }
            address => address.into(),
        }
    }

    /// This range, or if it is a part of one sender's addresses, all of those.
    pub(crate) fn whole_senders(self) -> Self {
        let sender = Self::of_sender(self.0.network());
        if sender.0.contains(&self.0) { sender } else { self }
    }

    /// As [`of_sender`](Self::of_sender), but `None` for loopback, which has no limit on its places.
    pub(crate) fn to_limit(address: IpAddr) -> Option<Self> {
        (!address.to_canonical().is_loopback()).then(|| Self::of_sender(address))
    }

    /// All ranges that hold the address.
    pub(crate) fn all_around(address: IpAddr) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(Self::from(address).0), IpNet::supernet).map(Self)
    }
}

impl From<IpAddr> for AddressRange {
    fn from(address: IpAddr) -> Self {
        Self(address.to_canonical().into())
    }
}

impl FromStr for AddressRange {
    type Err = InvalidAddressRange;

    fn from_str(text: &str) -> Result<Self, InvalidAddressRange> {
        /// An IPv4 address that is written as an IPv6 one has this many bits before its own.
        const MAPPING_BITS: u8 = 96;

        if let Ok(address) = text.trim().parse::<IpAddr>() {
            return Ok(address.into());
        }
        let range: IpNet = text.trim().parse().map_err(|_| InvalidAddressRange(text.into()))?;
        let first = range.network();
        let mapping_bits = if first == first.to_canonical() { 0 } else { MAPPING_BITS };
        Ok(Self(IpNet::new_assert(first.to_canonical(), range.prefix_len() - mapping_bits)))
    }
}

impl TryFrom<String> for AddressRange {
    type Error = InvalidAddressRange;

    fn try_from(text: String) -> Result<Self, InvalidAddressRange> {
        text.parse()
    }
}

impl From<AddressRange> for String {
    fn from(range: AddressRange) -> Self {
        range.to_string()
    }
}

impl fmt::Display for AddressRange {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_write_a_range_gives_the_same_one() {
        for text in ["10.1.2.0/24", " 10.1.2.77/24\n", "::ffff:10.1.2.3/120"] {
            assert_eq!(text.parse::<AddressRange>().unwrap().to_string(), "10.1.2.0/24");
        }
        assert_eq!("::ffff:10.1.2.3/90".parse::<AddressRange>().unwrap().0.prefix_len(), 90);
        for text in ["", "10.1.2.0/33", "example.org/24"] {
            assert!(text.parse::<AddressRange>().is_err(), "{text}");
        }
    }

    #[test]
    fn only_a_public_ipv6_address_stands_for_its_network() {
        let sender = |text: &str| AddressRange::of_sender(text.parse().unwrap()).to_string();
        assert_eq!(
            ["2001:db8::7", "fe80::7", "fd00::7", "::1", "::ffff:10.0.0.7"].map(sender),
            ["2001:db8::/64", "fe80::7/128", "fd00::7/128", "::1/128", "10.0.0.7/32"],
        );
    }
}
