//! Limits how fast a server reads one client's TCP connection.
//!
//! TLS and WebSocket both have framing that carries nothing, such as empty fragments. Their libraries
//! work through it without a result, so no limit on messages sees it.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, ReadBuf},
    time::{Instant, Sleep, sleep},
};

use crate::base::token_bucket::{Rate, RateLimiter};

const PAUSE: Duration = Duration::from_millis(10);

pub(super) struct Throttled<R> {
    reader: R,
    rate: Rate,
    limiter: RateLimiter,
    started: Instant,
    /// The bytes of the last read, which have to be within the rate before the next.
    unpaid: usize,
    pause: Pin<Box<Sleep>>,
}

impl<R> Throttled<R> {
    /// The burst of the `rate` must be larger than any one read.
    pub(super) fn new(reader: R, rate: Rate) -> Self {
        Self {
            reader,
            rate,
            limiter: RateLimiter::default(),
            started: Instant::now(),
            unpaid: 0,
            pause: Box::pin(sleep(Duration::ZERO)),
        }
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for Throttled<R> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let Self { reader, rate, limiter, started, unpaid, pause } = self.get_mut();
        while !limiter.try_take(*unpaid as f64, started.elapsed(), *rate) {
            pause.as_mut().reset(Instant::now() + PAUSE);
            ready!(pause.as_mut().poll(context));
        }
        let before = buffer.filled().len();
        let result = Pin::new(reader).poll_read(context, buffer);
        *unpaid = buffer.filled().len() - before;
        result
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::io::{AsyncReadExt, repeat};

    use super::*;

    #[tokio::test]
    async fn reading_waits_once_the_burst_is_used_up() {
        let mut reader = Throttled::new(repeat(0), Rate { per_second: 0.001, burst: 25.0 });
        let reads = [(); 5].map(|()| reader.read(&mut [0; 10]).now_or_never().is_some());
        assert_eq!(reads, [true, true, true, false, false]);
    }
}
