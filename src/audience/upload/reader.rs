//! Hands an upload to the import's blocking reader, a part at a time.

use std::io::{self, Cursor, Read};

use fanfare_reader::Source;
use futures::{SinkExt, channel::mpsc, executor::BlockingStream};
use tokio_util::task::AbortOnDropHandle;

use super::find;
use crate::{
    Fanfare, Store,
    model::{Upload, UploadId},
};

struct Parts {
    parts: BlockingStream<mpsc::Receiver<sqlx::Result<Vec<u8>>>>,
    current: Cursor<Vec<u8>>,
    _fetcher: AbortOnDropHandle<()>,
}

pub async fn source(fanfare: &Fanfare, id: UploadId) -> anyhow::Result<Source> {
    let upload = find(fanfare, id).await?;
    Ok(Source::sized(&upload.name, bytes(&fanfare.store, &upload), upload.size as u64))
}

/// Reading blocks, and must stop at the upload's size.
pub fn bytes(store: &Store, &Upload { id, size, .. }: &Upload) -> impl Read + Send + use<> {
    let store = store.clone();
    let (mut sender, parts) = mpsc::channel(0);
    let fetcher = tokio::spawn(async move {
        let mut start = 0;
        loop {
            let part = store.upload_part(id, start).await;
            start += part.as_ref().map_or(0, |part| part.len() as i64);
            if sender.send(part).await.is_err() || start == size {
                return;
            }
        }
    });
    let parts = futures::executor::block_on_stream(parts);
    Parts { parts, current: Cursor::default(), _fetcher: AbortOnDropHandle::new(fetcher) }
}

impl Read for Parts {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64 {
            // Reading stops at the size, so an end before that is a failure and not a short file.
            let part = self.parts.next().ok_or(io::ErrorKind::BrokenPipe)?;
            self.current = Cursor::new(part.map_err(io::Error::other)?);
        }
        self.current.read(buffer)
    }
}
