//! A text file as numbered lines, whatever its encoding and line ending.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use sha2::{Digest, Sha256};

use super::error::{Fault, Result};
use super::layout::{FileFormat, Layout};
use super::quoting::{Following, LONGEST_LINE, MOST_CELLS, Numbered, Splitter};
use super::row::{Line, Visit};

const CHUNK_BYTES: usize = 64 << 10;
/// The encoding detector is slow, so it sees only the first chunks that are not ASCII.
const CHUNKS_TO_DETECT: usize = 4;
/// Enough for a byte-order mark, or the signature of another kind of file.
const START_BYTES: usize = 16;

/// Fails as soon as a line passes the limit, so that a file that is no list is refused quickly.
pub(super) struct ShortLines<R> {
    source: R,
    length: usize,
}

impl<R> ShortLines<R> {
    pub fn new(source: R) -> Self {
        ShortLines { source, length: 0 }
    }
}

impl<R: Read> Read for ShortLines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        let bytes = &buffer[..count];
        self.length += memchr::memchr2(b'\n', b'\r', bytes).unwrap_or(count);
        if self.length > LONGEST_LINE {
            return Err(io::Error::other(Fault::LineTooLong));
        }
        if let Some(last_end) = memchr::memrchr2(b'\n', b'\r', bytes) {
            self.length = count - last_end - 1;
        }
        Ok(count)
    }
}

pub(super) struct Text {
    path: PathBuf,
    start: Vec<u8>,
    encoding: &'static Encoding,
    /// A hash of the whole file.
    pub digest: String,
}

impl Text {
    /// Reads the file once for its encoding and its digest.
    pub fn open(path: &Path) -> Result<Text> {
        let mut file = BufReader::new(ShortLines::new(File::open(path)?));
        let mut digest = Sha256::new();
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        let mut chunks_detected = 0;
        let mut start = Vec::new();
        let mut chunk = Vec::new();
        while file
            .by_ref()
            .take(CHUNK_BYTES as u64)
            .read_to_end(&mut chunk)?
            > 0
        {
            // A chunk ends with a line, so that it splits no character.
            file.read_until(b'\n', &mut chunk)?;
            digest.update(&chunk);
            if start.is_empty() {
                start.extend(chunk.iter().take(START_BYTES));
            }
            if chunks_detected < CHUNKS_TO_DETECT && !chunk.is_ascii() {
                detector.feed(&chunk, false);
                chunks_detected += 1;
            }
            chunk.clear();
        }
        let encoding = match Encoding::for_bom(&start) {
            Some((encoding, _)) => encoding,
            // A Western domain as the hint makes Windows-1252 win where a few letters cannot decide.
            None => detector.guess(Some(b"fr"), Utf8Detection::Allow),
        };
        Ok(Text {
            path: path.into(),
            start,
            encoding,
            digest: hex::encode(digest.finalize()),
        })
    }

    pub fn starts_with(&self, signature: &[u8]) -> bool {
        self.start.starts_with(signature)
    }

    pub fn layout(&self, format: FileFormat) -> Layout {
        let wants_bom = self.encoding != UTF_8 || Encoding::for_bom(&self.start).is_some();
        Layout {
            format,
            source: self.encoding.name().into(),
            wants_bom,
            ..Layout::default()
        }
    }

    /// Visits each line that is not empty. With no separator, a line is one cell.
    pub fn read(&self, separator: Option<u8>, visit: Visit<'_, Line>) -> Result<()> {
        let file = File::open(&self.path)?;
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(Some(self.encoding))
            .strip_bom(true)
            .build(file);
        let mut lines = Lines {
            source: BufReader::with_capacity(CHUNK_BYTES, decoded),
            number: 0,
            put_back: VecDeque::new(),
        };
        let mut splitter = separator.map(Splitter::new);
        while let Some((number, text)) = lines.next()? {
            let cells = match &mut splitter {
                Some(splitter) => splitter.split(&text, &mut lines)?,
                None => vec![text.trim().into()],
            };
            if cells.len() > MOST_CELLS {
                return Err(Fault::TooManyCells {
                    line: number,
                    most: MOST_CELLS,
                });
            }
            let line = Line {
                number,
                cells,
                ..Line::default()
            };
            if line.filled() > 0 && visit(line).is_break() {
                break;
            }
        }
        Ok(())
    }
}

struct Lines<R> {
    source: R,
    number: u64,
    put_back: VecDeque<Numbered>,
}

impl<R: BufRead> Lines<R> {
    /// The bytes up to the next LF, CR LF or CR.
    fn read_line(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        loop {
            let buffer = self.source.fill_buf()?;
            if buffer.is_empty() {
                return Ok((!line.is_empty()).then_some(line));
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', buffer) else {
                let taken = buffer.len();
                line.extend_from_slice(buffer);
                self.source.consume(taken);
                continue;
            };
            let ends_with_cr = buffer[end] == b'\r';
            line.extend_from_slice(&buffer[..end]);
            self.source.consume(end + 1);
            if ends_with_cr && self.source.fill_buf()?.starts_with(b"\n") {
                self.source.consume(1);
            }
            return Ok(Some(line));
        }
    }
}

impl<R: BufRead> Following for Lines<R> {
    fn next(&mut self) -> Result<Option<Numbered>> {
        if let Some(line) = self.put_back.pop_front() {
            return Ok(Some(line));
        }
        let Some(line) = self.read_line()? else {
            return Ok(None);
        };
        self.number += 1;
        if line.contains(&0) {
            return Err(Fault::NulByte { line: self.number });
        }
        Ok(Some((
            self.number,
            String::from_utf8_lossy(&line).into_owned(),
        )))
    }

    fn put_back(&mut self, lines: Vec<Numbered>) {
        for line in lines.into_iter().rev() {
            self.put_back.push_front(line);
        }
    }
}
