//! Sorts any number of items in a fixed amount of memory.
//!
//! Sorted runs go to one temporary file and are merged as they are read back. The file has no name,
//! so nobody else can open it and not even a kill leaves it behind.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    fs::File,
    io::{self, BufReader, BufWriter, Read, Seek, Write},
    ops::Range,
    os::unix::fs::FileExt,
    sync::Arc,
};

use anyhow::Context;
use serde::{Serialize, de::DeserializeOwned};

/// What a run may take while it is gathered, and what all runs share while they are merged.
const MEMORY: usize = 4 << 20;

pub trait Item: Ord + Serialize + DeserializeOwned + Send + 'static {
    /// About how many bytes it holds on the heap.
    fn weight(&self) -> usize;
}

impl Item for crate::Msisdn {
    fn weight(&self) -> usize {
        0
    }
}

impl Item for i64 {
    fn weight(&self) -> usize {
        0
    }
}

impl<T: Item> Default for Sorter<T> {
    fn default() -> Self {
        Self::new()
    }
}

pub struct Sorter<T> {
    run: Vec<T>,
    weight: usize,
    count: u64,
    file: Option<BufWriter<File>>,
    spilled: Vec<Range<u64>>,
}

impl<T: Item> Sorter<T> {
    pub fn new() -> Self {
        Self { run: Vec::new(), weight: 0, count: 0, file: None, spilled: Vec::new() }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn push(&mut self, item: T) -> anyhow::Result<()> {
        self.weight += size_of::<T>() + item.weight();
        self.count += 1;
        self.run.push(item);
        if self.weight >= MEMORY {
            self.spill().context("cannot write a temporary file; set TMPDIR to a folder with room")?;
        }
        Ok(())
    }

    fn spill(&mut self) -> anyhow::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(BufWriter::with_capacity(64 << 10, tempfile::tempfile()?)),
        };
        self.run.sort_unstable();
        let mut bytes = Vec::new();
        for item in self.run.drain(..) {
            bytes.clear();
            bytes = postcard::to_extend(&item, bytes)?;
            file.write_all(&u32::try_from(bytes.len())?.to_le_bytes())?;
            file.write_all(&bytes)?;
        }
        let start = self.spilled.last().map_or(0, |run| run.end);
        self.spilled.push(start..file.stream_position()?);
        self.weight = 0;
        Ok(())
    }

    pub fn sorted(mut self) -> anyhow::Result<Sorted<T>> {
        self.run.sort_unstable();
        let mut runs = vec![Run::Held(self.run.into_iter())];
        if let Some(file) = self.file {
            let file = Arc::new(file.into_inner()?);
            let share = (MEMORY / self.spilled.len()).clamp(4 << 10, 16 << 10);
            let slices = self.spilled.into_iter().map(|range| Slice { file: file.clone(), range });
            runs.extend(slices.map(|slice| Run::Spilled(BufReader::with_capacity(share, slice), Vec::new())));
        }
        let mut heads = BinaryHeap::new();
        for (index, run) in runs.iter_mut().enumerate() {
            heads.extend(run.next()?.map(|item| Reverse((item, index))));
        }
        Ok(Sorted { runs, heads })
    }
}

pub struct Sorted<T> {
    runs: Vec<Run<T>>,
    /// The least item of each run that has any left.
    heads: BinaryHeap<Reverse<(T, usize)>>,
}

impl<T: Item> Sorted<T> {
    pub fn peek(&self) -> Option<&T> {
        self.heads.peek().map(|Reverse((item, _))| item)
    }

    pub fn pop(&mut self) -> anyhow::Result<Option<T>> {
        let Some(mut head) = self.heads.peek_mut() else { return Ok(None) };
        let Reverse((least, run)) = &mut *head;
        Ok(Some(match self.runs[*run].next()? {
            Some(next) => std::mem::replace(least, next),
            None => std::collections::binary_heap::PeekMut::pop(head).0.0,
        }))
    }

    pub fn pop_if(&mut self, wanted: impl FnOnce(&T) -> bool) -> anyhow::Result<Option<T>> {
        if self.peek().is_some_and(wanted) { self.pop() } else { Ok(None) }
    }

    /// The next `count` items, or fewer if they are heavy. It is empty only at the end.
    pub fn batch(&mut self, count: usize) -> anyhow::Result<Vec<T>> {
        let mut batch = Vec::new();
        let mut weight = 0;
        while let Some(item) = self.pop_if(|_| batch.len() < count && weight < MEMORY / 4)? {
            weight += item.weight();
            batch.push(item);
        }
        Ok(batch)
    }
}

enum Run<T> {
    Held(std::vec::IntoIter<T>),
    Spilled(BufReader<Slice>, Vec<u8>),
}

impl<T: Item> Run<T> {
    fn next(&mut self) -> anyhow::Result<Option<T>> {
        match self {
            Self::Held(items) => Ok(items.next()),
            Self::Spilled(reader, _) if reader.buffer().is_empty() && reader.get_ref().range.is_empty() => {
                Ok(None)
            }
            Self::Spilled(reader, bytes) => {
                let mut length = [0; 4];
                reader.read_exact(&mut length)?;
                bytes.resize(u32::from_le_bytes(length) as usize, 0);
                reader.read_exact(bytes)?;
                Ok(Some(postcard::from_bytes(bytes)?))
            }
        }
    }
}

/// What is left of one run in the shared file.
struct Slice {
    file: Arc<File>,
    range: Range<u64>,
}

impl Read for Slice {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = (self.range.end - self.range.start).min(buffer.len() as u64) as usize;
        let count = self.file.read_at(&mut buffer[..wanted], self.range.start)?;
        self.range.start += count as u64;
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Claims to be so heavy that a few fill a run.
    impl Item for u32 {
        fn weight(&self) -> usize {
            MEMORY / 7
        }
    }

    #[test]
    fn runs_merge_into_one_order() {
        let mut items: Vec<u32> = (0..1000).map(|n| n * 7919 % 613).collect();
        let mut sorter = Sorter::new();
        items.iter().for_each(|&item| sorter.push(item).unwrap());
        assert!(sorter.spilled.len() > 100);

        let mut sorted = sorter.sorted().unwrap();
        items.sort();
        assert_eq!(std::iter::from_fn(|| sorted.pop().unwrap()).collect::<Vec<_>>(), items);
    }
}
