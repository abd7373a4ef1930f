//! Bytes that a server keeps. They stay in memory up to a budget, and the rest go to temporary files.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use futures_util::{Stream, stream};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const IN_MEMORY: usize = 32 << 20;
/// A file takes no more once it is this large, so that it can go when its last piece has.
const FULL_FILE: u64 = 64 << 20;
const CHUNK: usize = 64 << 10;

pub(crate) struct Stash {
    memory: Arc<Semaphore>,
    newest_file: Mutex<Weak<Mutex<File>>>,
}

#[derive(Clone)]
pub(crate) enum Stashed {
    Memory(Bytes),
    /// The file has no name, so the system removes it when it is closed.
    Disk {
        file: Arc<Mutex<File>>,
        start: u64,
        size: usize,
    },
}

struct Counted {
    bytes: Bytes,
    _permit: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Bytes that keep their part of a budget until their last copy is dropped.
pub(crate) fn counted(bytes: Bytes, permit: OwnedSemaphorePermit) -> Bytes {
    Bytes::from_owner(Counted {
        bytes,
        _permit: permit,
    })
}

impl Stash {
    pub fn new() -> Stash {
        Stash {
            memory: Arc::new(Semaphore::new(IN_MEMORY)),
            newest_file: Mutex::default(),
        }
    }

    pub fn put(&self, bytes: Bytes) -> Stashed {
        let size = u32::try_from(bytes.len()).unwrap_or(u32::MAX);
        if let Ok(permit) = self.memory.clone().try_acquire_many_owned(size) {
            return Stashed::Memory(counted(bytes, permit));
        }
        // The bytes were paid for, so with a full disk they stay in memory after all.
        self.write(&bytes).unwrap_or(Stashed::Memory(bytes))
    }

    fn write(&self, bytes: &[u8]) -> io::Result<Stashed> {
        let mut newest = self.newest_file.lock();
        let file = match newest.upgrade() {
            Some(file) => file,
            None => Arc::new(Mutex::new(tempfile::tempfile()?)),
        };
        let mut open = file.lock();
        let start = open.seek(SeekFrom::End(0))?;
        open.write_all(bytes)?;
        drop(open);
        *newest = if start < FULL_FILE {
            Arc::downgrade(&file)
        } else {
            Weak::new()
        };
        Ok(Stashed::Disk {
            file,
            start,
            size: bytes.len(),
        })
    }
}

impl Stashed {
    pub fn size(&self) -> usize {
        match self {
            Stashed::Memory(bytes) => bytes.len(),
            Stashed::Disk { size, .. } => *size,
        }
    }

    pub fn read(&self) -> io::Result<Bytes> {
        self.read_part(0..self.size())
    }

    /// The bytes in pieces, each of which is read only when it is asked for.
    pub fn into_stream(self) -> impl Stream<Item = io::Result<Bytes>> {
        let size = self.size();
        stream::iter(
            (0..size)
                .step_by(CHUNK)
                .map(move |from| self.read_part(from..size.min(from + CHUNK))),
        )
    }

    fn read_part(&self, part: Range<usize>) -> io::Result<Bytes> {
        match self {
            Stashed::Memory(bytes) => Ok(bytes.slice(part)),
            Stashed::Disk { file, start, .. } => {
                let mut bytes = vec![0; part.len()];
                let mut file = file.lock();
                file.seek(SeekFrom::Start(start + part.start as u64))?;
                file.read_exact(&mut bytes)?;
                Ok(bytes.into())
            }
        }
    }
}
