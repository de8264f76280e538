//! Runs one open connection, of either transport and on either side.

use std::{
    future::pending,
    net::IpAddr,
    time::{Duration, Instant},
};

use bytes::Bytes;
use tokio::{task::consume_budget, time::sleep};

use super::driver::{Hub, Orders};
use crate::{
    base::token_bucket::{Rate, RateLimiter},
    transport::web::frame::CLOSE,
};

/// For how long the peer of a closed connection has to read the last frames, and to hang up.
const LINGER: Duration = Duration::from_secs(1);
/// The most frames that are written together.
const BATCH: usize = 256;

/// How fast a server reads one client's frames. The limit on its bytes doesn't see those without a packet.
const FRAMES: Rate = Rate { per_second: 10_000.0, burst: 10_000.0 };
const FLOOD_PAUSE: Duration = Duration::from_millis(10);

pub(super) trait FrameReader {
    /// Returns `None` once the connection is over. An empty frame stands for a message that meant nothing.
    async fn next(&mut self) -> Option<Bytes>;
}

pub(super) trait FrameWriter {
    /// Waits while the socket has no room. Frames for a connection that is over are dropped.
    async fn write(&mut self, frames: Vec<Bytes>);

    /// Waits until all frames have left.
    async fn finish(&mut self);
}

/// What a server has learned of a client in its handshake.
pub(super) struct Accepted {
    pub(super) first_frame: Bytes,
    pub(super) address: Option<IpAddr>,
}

/// Carries frames both ways until one side closes. Only a server has `accepted`.
pub(super) async fn serve(
    hub: Hub,
    accepted: Option<Accepted>,
    mut reader: impl FrameReader,
    mut writer: impl FrameWriter,
) {
    let Orders { peer, mut frames, closed, unwritten } =
        hub.open(accepted.as_ref().and_then(|client| client.address));
    let first = accepted.map(|client| client.first_frame);
    let is_server = first.is_some();
    let read = async {
        let (mut next, mut limiter, started) = (first, RateLimiter::default(), Instant::now());
        while next.is_none_or(|frame| frame.is_empty() || hub.deliver(peer, &frame, is_server)) {
            // One read of the socket can bring thousands of frames, and the thread has other clients.
            consume_budget().await;
            while is_server && !limiter.try_take(1.0, started.elapsed(), FRAMES) {
                sleep(FLOOD_PAUSE).await;
            }
            let Some(frame) = reader.next().await else { return };
            next = Some(frame);
        }
    };
    let write = async {
        let mut batch = Vec::new();
        while frames.recv_many(&mut batch, BATCH).await > 0 {
            writer.write(std::mem::take(&mut batch)).await;
        }
        writer.write(vec![Bytes::from_static(&[CLOSE])]).await;
        writer.finish().await;
        drop(unwritten);
        pending().await
    };
    let linger = async {
        let _ = closed.await;
        sleep(LINGER).await;
    };
    tokio::select! {
        () = read => {}
        () = write => {}
        () = linger => {}
    }
    hub.end(peer);
}
