//! Hands an upload to the import's blocking reader, a part at a time.

use std::io::{self, Cursor, Read};

use futures::{SinkExt, channel::mpsc, executor::BlockingStream};
use tokio_util::task::AbortOnDropHandle;

use super::{UploadId, find};
use crate::{Fanfare, import::Source};

struct Parts {
    parts: BlockingStream<mpsc::Receiver<sqlx::Result<Vec<u8>>>>,
    current: Cursor<Vec<u8>>,
    _fetcher: AbortOnDropHandle<()>,
}

pub async fn source(fanfare: &Fanfare, id: UploadId) -> anyhow::Result<Source> {
    let (upload, store) = (find(fanfare, id).await?, fanfare.store.clone());
    let (mut sender, parts) = mpsc::channel(0);
    let fetcher = tokio::spawn(async move {
        let mut start = 0;
        loop {
            let part = store.upload_part(id, start).await;
            start += part.as_ref().map_or(0, |part| part.len() as i64);
            if sender.send(part).await.is_err() || start == upload.size {
                return;
            }
        }
    });
    let parts = futures::executor::block_on_stream(parts);
    let reader = Parts { parts, current: Cursor::default(), _fetcher: AbortOnDropHandle::new(fetcher) };
    Ok(Source::sized(upload.name, reader, upload.size as u64))
}

impl Read for Parts {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64 {
            // `Source::sized` stops at the size, so an end before that is a failure and not a short file.
            let part = self.parts.next().ok_or(io::ErrorKind::BrokenPipe)?;
            self.current = Cursor::new(part.map_err(io::Error::other)?);
        }
        self.current.read(buffer)
    }
}
