//! Hosting behind a router, which is a mock of a UPnP internet gateway device.

use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, UdpSocket},
    sync::{Arc, Mutex, MutexGuard},
    thread::{self, JoinHandle},
};

use netsync::PortMappingError;
use tiny_http::{Response, Server};

use super::*;

const SERVICE: &str = "urn:schemas-upnp-org:service:WANIPConnection:1";
const ACTIONS: [(&str, &str); 2] = [
    (
        "AddPortMapping",
        "RemoteHost ExternalPort Protocol InternalPort InternalClient Enabled PortMappingDescription LeaseDuration",
    ),
    ("DeletePortMapping", "RemoteHost ExternalPort Protocol"),
];

struct State {
    public_address: &'static str,
    /// For each public port, its protocol, its target and its lease.
    ports: BTreeMap<u16, String>,
    has_leases: bool,
    is_locked: bool,
    is_on: bool,
}

impl State {
    /// Returns the content of the answer, or the code of a UPnP error.
    fn act(&mut self, request: &str) -> Result<String, u16> {
        let argument = |name: &str| {
            request.split(&format!("<New{name}>")).nth(1).unwrap().split('<').next().unwrap()
        };
        let answer = |action: &str, content: &str| {
            Ok(format!("<u:{action}Response xmlns:u=\"{SERVICE}\">{content}</u:{action}Response>"))
        };
        if request.contains("GetExternalIPAddress") {
            let content =
                format!("<NewExternalIPAddress>{}</NewExternalIPAddress>", self.public_address);
            return answer("GetExternalIPAddress", &content);
        }
        let port = argument("ExternalPort").parse().unwrap();
        if request.contains("DeletePortMapping") {
            return self.ports.remove(&port).ok_or(714_u16).and(answer("DeletePortMapping", ""));
        }
        let [protocol, host, own_port, lease] =
            ["Protocol", "InternalClient", "InternalPort", "LeaseDuration"].map(argument);
        if self.is_locked {
            return Err(606);
        } else if !self.has_leases && lease != "0" {
            return Err(725);
        } else if self.ports.get(&port).is_some_and(|target| !target.contains(host)) {
            return Err(718);
        }
        self.ports.insert(port, format!("{protocol} {host}:{own_port} {lease}"));
        answer("AddPortMapping", "")
    }

    fn respond(&mut self, url: &str, request: &str) -> (u16, String) {
        let argument =
            |name| format!("<argument><name>New{name}</name><direction>in</direction></argument>");
        let action = |(name, arguments): (&str, &'static str)| {
            let arguments: String = arguments.split(' ').map(argument).collect();
            format!("<action><name>{name}</name><argumentList>{arguments}</argumentList></action>")
        };
        let (code, body) = match url {
            "/device" => {
                let urls = "<SCPDURL>/actions</SCPDURL><controlURL>/control</controlURL>";
                let service =
                    format!("<service><serviceType>{SERVICE}</serviceType>{urls}</service>");
                return (
                    200,
                    format!("<root><device><serviceList>{service}</serviceList></device></root>"),
                );
            }
            "/actions" => {
                return (
                    200,
                    format!(
                        "<scpd><actionList>{}</actionList></scpd>",
                        ACTIONS.map(action).concat()
                    ),
                );
            }
            _ => match self.act(request) {
                Ok(content) => (200, content),
                Err(code) => {
                    let error = format!(
                        "<errorCode>{code}</errorCode><errorDescription>No</errorDescription>"
                    );
                    (
                        500,
                        format!(
                            "<s:Fault><detail><UPnPError>{error}</UPnPError></detail></s:Fault>"
                        ),
                    )
                }
            },
        };
        let namespace = "http://schemas.xmlsoap.org/soap/envelope/";
        (code, format!("<s:Envelope xmlns:s=\"{namespace}\"><s:Body>{body}</s:Body></s:Envelope>"))
    }
}

struct Router(Arc<Mutex<State>>, Option<JoinHandle<()>>);

impl Router {
    fn start() -> Self {
        neighbour();
        let state = State {
            public_address: "203.0.113.7",
            ports: BTreeMap::new(),
            has_leases: true,
            is_locked: false,
            is_on: true,
        };
        let state = Arc::new(Mutex::new(state));
        let http = Server::http("192.168.77.2:0").unwrap();
        let ssdp = UdpSocket::bind("0.0.0.0:1900").unwrap();
        ssdp.join_multicast_v4(&Ipv4Addr::new(239, 255, 255, 250), &Ipv4Addr::UNSPECIFIED).unwrap();
        ssdp.set_read_timeout(Some(millis(5))).unwrap();
        let shared = state.clone();
        let thread = thread::spawn(move || {
            while shared.lock().unwrap().is_on {
                if let Ok((_, from)) = ssdp.recv_from(&mut [0; 1500]) {
                    let answer = format!(
                        "HTTP/1.1 200 OK\r\nLOCATION: http://{}/device\r\n\r\n",
                        http.server_addr()
                    );
                    ssdp.send_to(answer.as_bytes(), from).unwrap();
                }
                if let Some(mut request) = http.try_recv().unwrap() {
                    let body = std::io::read_to_string(request.as_reader()).unwrap();
                    let (code, text) = shared.lock().unwrap().respond(request.url(), &body);
                    request.respond(Response::from_string(text).with_status_code(code)).unwrap();
                }
            }
        });
        Self(state, Some(thread))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    fn ports(&self) -> Vec<String> {
        self.state().ports.iter().map(|(port, target)| format!("{port} {target}")).collect()
    }
}

impl Drop for Router {
    fn drop(&mut self) {
        self.state().is_on = false;
        let _ = self.1.take().unwrap().join();
    }
}

/// Starts the server anew, and returns what the router says.
fn host(net: &mut TestNet, address: &str) -> PortMapping {
    net.server().commands().disconnect();
    net.server().commands().start_host(ServerConfig::new(address).with_port_mapping());
    wait_until(net, |world| *world.resource::<PortMapping>() != PortMapping::Asking);
    net.server().resource::<PortMapping>().clone()
}

fn open(address: &str) -> PortMapping {
    PortMapping::Open(address.parse().unwrap())
}

#[test]
#[ignore = "needs tests/isolated/run"]
fn a_host_learns_its_address_keeps_the_port_and_gives_it_back() {
    let (router, mut net) = (Router::start(), real_time_net());
    assert_eq!(host(&mut net, "5000"), open("203.0.113.7:5000"));
    assert_eq!(host(&mut net, "5001"), open("203.0.113.7:5001"));
    assert_eq!(router.ports(), ["5001 UDP 192.168.77.2:5001 600"]);

    // The router restarts, and gets another address.
    router.state().ports.clear();
    router.state().public_address = "203.0.113.8";
    net.run_for(secs(120));
    wait_until(&mut net, |world| *world.resource::<PortMapping>() == open("203.0.113.8:5001"));
    assert_eq!(router.ports().len(), 1);

    net.server().commands().disconnect();
    wait_until(&mut net, |world| {
        router.ports().is_empty() && !world.contains_resource::<PortMapping>()
    });
    host(&mut net, "5000");
    drop(net);
    assert_eq!(router.ports(), [""; 0]);
}

#[test]
#[ignore = "needs tests/isolated/run"]
fn a_taken_port_and_a_router_without_leases_are_worked_around() {
    let (router, mut net) = (Router::start(), real_time_net());
    router.state().ports.insert(5000, "UDP 192.168.77.9:5000 0".into());
    router.state().has_leases = false;
    let PortMapping::Open(address) = host(&mut net, "5000") else { panic!("it failed") };
    assert_eq!(router.ports()[1], format!("{} UDP 192.168.77.2:5000 0", address.port()));
    drop(net);
    assert_eq!(router.ports(), ["5000 UDP 192.168.77.9:5000 0"]);
}

#[test]
#[ignore = "needs tests/isolated/run"]
fn a_host_is_told_why_it_has_no_public_address_and_plays_on() {
    let mut net = real_time_net();
    assert_eq!(host(&mut net, "127.0.0.1:0"), PortMapping::Failed(PortMappingError::NotListening));
    assert_eq!(host(&mut net, "0"), PortMapping::Failed(PortMappingError::NoRouter));
    let router = Router::start();
    router.state().is_locked = true;
    assert!(format!("{:?}", host(&mut net, "0")).contains("not authorized"));
    router.state().is_locked = false;
    for address in ["100.72.0.1", "192.168.1.20", "0.0.0.0"] {
        router.state().public_address = address;
        let mapping = host(&mut net, "0");
        assert!(
            matches!(mapping, PortMapping::Failed(PortMappingError::NoPublicAddress { .. })),
            "{mapping:?}"
        );
    }
    assert_eq!(router.ports(), [""; 0]);
    assert_eq!(*net.server().resource::<ConnectionState>(), ConnectionState::Online);
}
