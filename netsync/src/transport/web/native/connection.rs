//! Runs one open connection, of either transport and on either side.

use std::{future::pending, time::Duration};

use bytes::Bytes;
use tokio::time::sleep;

use super::driver::{Hub, Orders};
use crate::transport::web::frame::CLOSE;

/// For how long the peer of a closed connection has to read the last frames, and to hang up.
const LINGER: Duration = Duration::from_secs(1);
/// The most frames that are written together.
const BATCH: usize = 256;

pub(super) trait FrameReader {
    /// Returns `None` once the connection is over.
    async fn next(&mut self) -> Option<Bytes>;
}

pub(super) trait FrameWriter {
    /// Waits while the socket has no room. Frames for a connection that is over are dropped.
    async fn write(&mut self, frames: Vec<Bytes>);

    /// Waits until all frames have left.
    async fn finish(&mut self);
}

/// Carries frames both ways until one side closes. A server has read the client's `first` already.
pub(super) async fn serve(
    hub: Hub,
    first: Option<Bytes>,
    mut reader: impl FrameReader,
    mut writer: impl FrameWriter,
) {
    let Orders { peer, mut frames, closed, unwritten } = hub.open();
    let is_server = first.is_some();
    let read = async {
        if first.is_none_or(|frame| hub.deliver(peer, &frame, is_server)) {
            while reader.next().await.is_some_and(|frame| hub.deliver(peer, &frame, is_server)) {}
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
