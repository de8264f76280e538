//! A native client's connection.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use super::{
    connection::{self, FrameReader, FrameWriter},
    driver::{Driver, Hub},
};
use crate::{
    base::{ids::PeerId, lock::lock, reason::DisconnectReason},
    transport::{
        address::{reachable, resolve},
        failure,
        inbox::{InboxLimits, News},
        web::{
            client::Status,
            frame::Greeting,
            url::{Scheme, WebUrl},
        },
    },
};

const SERVER: PeerId = PeerId(0);

pub(in crate::transport::web) struct Channel {
    driver: Driver,
    status: Arc<Mutex<Status>>,
}

impl Channel {
    pub(in crate::transport::web) fn open(url: &WebUrl) -> Result<Self, DisconnectReason> {
        let status = Arc::<Mutex<Status>>::default();
        let (url, shared) = (url.clone(), status.clone());
        let driver = Driver::start(InboxLimits::OF_CLIENT, |hub| {
            Ok(async move {
                if let Err(reason) = run(&url, hub, &shared).await {
                    *lock(&shared) = Status::Failed(reason);
                }
            })
        })?;
        Ok(Self { driver, status })
    }

    pub(in crate::transport::web) fn status(&mut self) -> Status {
        self.driver.note_frame();
        lock(&self.status).clone()
    }

    pub(in crate::transport::web) fn take_news(&mut self) -> Vec<News> {
        self.driver.note_frame();
        self.driver.take_news()
    }

    pub(in crate::transport::web) fn send(&mut self, packet: &[u8]) {
        self.driver.send(SERVER, packet);
    }

    pub(in crate::transport::web) fn flush(&mut self) {
        self.driver.flush();
    }
}

async fn run(url: &WebUrl, hub: Hub, status: &Mutex<Status>) -> Result<(), DisconnectReason> {
    let name = format!("{}:{}", url.host, url.port);
    let addresses =
        tokio::task::spawn_blocking(move || resolve(&name)).await.map_err(failure)??;
    let addresses: Vec<SocketAddr> = addresses.into_iter().map(reachable).collect();
    match url.scheme {
        #[cfg(feature = "websocket")]
        Scheme::Ws | Scheme::Wss => {
            serve(super::websocket::connect(url, &addresses).await?, hub, status).await;
        }
        #[cfg(feature = "webtransport")]
        Scheme::Https => {
            serve(super::webtransport::connect(url, addresses[0]).await?, hub, status).await
        }
        _ => return Err(failure(format!("this build can't connect to {url}"))),
    }
    Ok(())
}

async fn serve(
    (greeting, reader, writer): (Greeting, impl FrameReader, impl FrameWriter),
    hub: Hub,
    status: &Mutex<Status>,
) {
    *lock(status) = Status::Open(greeting);
    connection::serve(hub, None, reader, writer).await;
}
