//! The parts of the sidecar's REST API that are used. Each call blocks.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Deserializer};
use serde_json::json;
use ureq::{Agent, Error};

/// The sidecar is on the same machine, so a call that takes this long is stuck.
const TIMEOUT: Duration = Duration::from_secs(1);

/// What Kubernetes knows of this server. The API may leave out any member that is empty.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct GameServer {
    #[serde(alias = "objectMeta", deserialize_with = "or_default")]
    pub(crate) object_meta: Metadata,
    #[serde(deserialize_with = "or_default")]
    pub(crate) status: Status,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Metadata {
    #[serde(alias = "deletionTimestamp", deserialize_with = "int64")]
    deletion_timestamp: i64,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) annotations: BTreeMap<String, String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Status {
    pub(crate) state: State,
    pub(crate) address: String,
    pub(crate) addresses: Vec<NodeAddress>,
    pub(crate) ports: Vec<Port>,
    pub(crate) counters: BTreeMap<String, Counter>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub(crate) enum State {
    RequestReady,
    Ready,
    Reserved,
    Allocated,
    Shutdown,
    Unhealthy,
    Error,
    /// Any of the states before the server has said that it is ready.
    #[default]
    #[serde(other)]
    Starting,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct NodeAddress {
    #[serde(rename = "type")]
    pub(crate) kind: String,
    pub(crate) address: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Port {
    pub(crate) name: String,
    pub(crate) port: u16,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Counter {
    #[serde(deserialize_with = "int64")]
    pub(crate) count: i64,
    #[serde(deserialize_with = "int64")]
    pub(crate) capacity: i64,
}

fn or_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

/// The API writes a number of 64 bits as a string.
fn int64<'de, D: Deserializer<'de>>(from: D) -> Result<i64, D::Error> {
    String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
}

impl GameServer {
    /// Whether Agones is taking the server away.
    pub(crate) fn is_ending(&self) -> bool {
        self.object_meta.deletion_timestamp > 0 || self.status.state == State::Shutdown
    }
}

pub(crate) struct Sidecar {
    agent: Agent,
    pub(crate) url: String,
}

impl Sidecar {
    pub(crate) fn new(port: u16) -> Self {
        // A proxy from the environment could not reach the pod's own loopback.
        let config =
            Agent::config_builder().proxy(None).max_redirects(0).timeout_global(Some(TIMEOUT));
        Self { agent: config.build().into(), url: format!("http://localhost:{port}") }
    }

    pub(crate) fn game_server(&self) -> Result<GameServer, Error> {
        self.agent.get(format!("{}/gameserver", self.url)).call()?.body_mut().read_json()
    }

    /// Makes one of the calls that take no arguments: `ready`, `health` or `shutdown`.
    pub(crate) fn report(&self, call: &str) -> Result<(), Error> {
        let mut response = self.agent.post(format!("{}/{call}", self.url)).send_json(json!({}))?;
        // Reading the answer frees the connection for the next call.
        response.body_mut().read_to_vec().map(drop)
    }

    pub(crate) fn set_counter(&self, name: &str, counter: Counter) -> Result<(), Error> {
        let body =
            json!({ "count": counter.count.to_string(), "capacity": counter.capacity.to_string() });
        let mut response =
            self.agent.patch(format!("{}/v1beta1/counters/{name}", self.url)).send_json(body)?;
        response.body_mut().read_to_vec().map(drop)
    }
}
