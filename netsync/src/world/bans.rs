//! The list of those whom a server keeps out.

use std::{collections::BTreeMap, net::IpAddr, time::Duration};

use bevy_ecs::prelude::*;
use serde::{Deserialize, Serialize};

use crate::base::{
    address_range::AddressRange,
    ids::{AccountId, ClientAddress},
    time::unix_time,
};

/// Whom a [`Ban`] keeps out. An [`AccountId`], an [`AddressRange`], an `IpAddr` and a [`ClientAddress`]
/// convert to this. In [`Bans`], a public IPv6 address stands for its whole /64 network, since its holder can
/// take any other address in that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BanTarget {
    /// The clients that have proved this account.
    Account(AccountId),
    /// The clients that come from these addresses.
    Addresses(AddressRange),
}

impl BanTarget {
    /// A ban on a part of an IPv6 network would keep nobody out, so it covers all of that network.
    fn widened(self) -> Self {
        match self {
            Self::Addresses(range) => Self::Addresses(range.whole_senders()),
            Self::Account(_) => self,
        }
    }
}

impl From<AccountId> for BanTarget {
    fn from(account: AccountId) -> Self {
        Self::Account(account)
    }
}

impl From<AddressRange> for BanTarget {
    fn from(range: AddressRange) -> Self {
        Self::Addresses(range)
    }
}

impl From<IpAddr> for BanTarget {
    fn from(address: IpAddr) -> Self {
        AddressRange::from(address).into()
    }
}

impl From<ClientAddress> for BanTarget {
    fn from(address: ClientAddress) -> Self {
        address.ip().into()
    }
}

/// One entry of [`Bans`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Ban {
    /// Whom it keeps out.
    pub target: BanTarget,
    /// The cause, which the player is shown.
    pub message: String,
    /// When it ends, in seconds of Unix time.
    until: Option<u64>,
}

impl Ban {
    /// A ban for good.
    pub fn new(target: impl Into<BanTarget>, message: impl Into<String>) -> Self {
        Self { target: target.into(), message: message.into(), until: None }
    }

    /// Has the ban end this long from now, to the next whole second. It goes by the machine's
    /// calendar clock, so that time also passes while the server is off.
    pub fn lasting(mut self, time: Duration) -> Self {
        let end = unix_time().saturating_add(time).saturating_add(Duration::from_secs(1));
        // Formats such as TOML have no larger number.
        self.until = Some(end.as_secs().min(i64::MAX as u64));
        self
    }

    /// How much longer the ban lasts, unless it is for good.
    pub fn time_left(&self) -> Option<Duration> {
        self.until.map(|until| Duration::from_secs(until).saturating_sub(unix_time()))
    }

    fn is_in_force(&self) -> bool {
        self.time_left() != Some(Duration::ZERO)
    }

    fn end(&self) -> u64 {
        self.until.unwrap_or(u64::MAX)
    }
}

/// The accounts and addresses that this machine's server keeps out. A client that has joined already is
/// dropped as soon as a ban covers it.
///
/// ```
/// # use std::time::Duration;
/// # use netsync::prelude::*;
/// let mut bans = Bans::default();
/// bans.add(Ban::new(AccountId(42), "Cheating.").lasting(Duration::from_hours(24)));
/// ```
///
/// The resource always exists, and outlasts a session. To keep it across restarts, save it with serde,
/// and insert it again.
#[derive(Resource, Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredBans", into = "StoredBans")]
pub struct Bans(BTreeMap<BanTarget, Ban>);

impl Bans {
    /// Adds a ban, in place of any other with the same target.
    pub fn add(&mut self, ban: Ban) {
        let target = ban.target.widened();
        self.0.insert(target, Ban { target, ..ban });
    }

    /// Removes the ban that has exactly this target, and returns it.
    pub fn lift(&mut self, target: impl Into<BanTarget>) -> Option<Ban> {
        self.0.remove(&target.into().widened())
    }

    /// The bans that have not ended.
    pub fn iter(&self) -> impl Iterator<Item = &Ban> {
        self.0.values().filter(|ban| ban.is_in_force())
    }

    /// Of the bans that cover a client, the one that lasts longest.
    pub(crate) fn find(&self, account: Option<AccountId>, address: Option<IpAddr>) -> Option<&Ban> {
        let ranges = address.into_iter().flat_map(AddressRange::all_around).map(BanTarget::from);
        let covering =
            ranges.chain(account.map(BanTarget::from)).filter_map(|key| self.0.get(&key));
        covering.max_by_key(|ban| ban.end()).filter(|ban| ban.is_in_force())
    }

    pub(crate) fn forget_ended(&mut self) {
        let now = unix_time().as_secs();
        self.0.retain(|_, ban| now < ban.end());
    }
}

/// The form in which bans are saved, which never changes. TOML takes no list at the top of a file.
#[derive(Serialize, Deserialize)]
#[serde(rename = "Bans", deny_unknown_fields)]
struct StoredBans {
    #[serde(default)]
    bans: Vec<Ban>,
}

impl From<Bans> for StoredBans {
    fn from(bans: Bans) -> Self {
        Self { bans: bans.0.into_values().collect() }
    }
}

impl From<StoredBans> for Bans {
    /// If a list that someone has edited names a target twice, the longer ban counts.
    fn from(mut stored: StoredBans) -> Self {
        stored.bans.sort_by_key(Ban::end);
        let mut bans = Self::default();
        for ban in stored.bans {
            bans.add(ban);
        }
        bans
    }
}
