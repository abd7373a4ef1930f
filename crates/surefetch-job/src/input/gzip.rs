//! A list that is packed with gzip reads as the file inside it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;

use super::error::Fault;

/// Names lie about gzip, so only the bytes count.
pub(super) fn is_packed(path: &Path) -> io::Result<bool> {
    let mut start = Vec::new();
    File::open(path)?.take(2).read_to_end(&mut start)?;
    Ok(start == b"\x1f\x8b")
}

/// The file's bytes, unpacked if they are packed.
pub(super) fn unpacked(path: &Path) -> io::Result<Box<dyn Read>> {
    let file = File::open(path)?;
    if is_packed(path)? {
        Ok(Box::new(Unpacker(MultiGzDecoder::new(file))))
    } else {
        Ok(Box::new(file))
    }
}

struct Unpacker(MultiGzDecoder<File>);

impl Read for Unpacker {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer);
        count.map_err(|cause| io::Error::other(Fault::BadGzip(cause)))
    }
}
