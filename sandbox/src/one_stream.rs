//! APNs allows a connection one stream until it has carried a valid JWT.
//!
//! h2 cannot change its stream limit, so its SETTINGS are reworded on their way out: the first to say
//! one stream, and a later one, which restates the window and so would change nothing, to give the rest.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncRead, AsyncWrite};

const MAX_CONCURRENT_STREAMS: u16 = 3;
const INITIAL_WINDOW_SIZE: u16 = 4;
/// HTTP/2's default. Setting a connection's initial window to this lifts its limit of one.
pub(crate) const SAME_WINDOW: u32 = 65_535;

type Setting = [u8; 6];

/// Wraps the socket of a server whose real limit is `streams`.
pub(crate) fn at_first(
    socket: impl AsyncRead + AsyncWrite,
    streams: u32,
) -> impl AsyncRead + AsyncWrite + Unpin {
    let (reader, writer) = tokio::io::split(socket);
    let all = setting(MAX_CONCURRENT_STREAMS, streams);
    let edits =
        vec![(setting(INITIAL_WINDOW_SIZE, SAME_WINDOW), all), (all, setting(MAX_CONCURRENT_STREAMS, 1))];
    tokio::io::join(reader, Editor { writer, edits })
}

fn setting(id: u16, value: u32) -> Setting {
    let [a, b] = id.to_be_bytes();
    let [c, d, e, f] = value.to_be_bytes();
    [a, b, c, d, e, f]
}

struct Editor<W> {
    writer: W,
    /// What to replace and with what, the next one last.
    edits: Vec<(Setting, Setting)>,
}

impl<W: AsyncWrite + Unpin> AsyncWrite for Editor<W> {
    /// With one stream there is too little to write for a buffer to fill, so no setting is cut in two.
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if let Some(&(old, new)) = self.edits.last()
            && let Some(at) = bytes.windows(old.len()).position(|window| window == old)
        {
            let edited = [&bytes[..at], &new].concat();
            let written = ready!(Pin::new(&mut self.writer).poll_write(context, &edited))?;
            self.edits.pop_if(|_| written > at);
            return Poll::Ready(Ok(written));
        }
        Pin::new(&mut self.writer).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_shutdown(context)
    }
}
