//! A text file as numbered lines and as delimited records, whatever its encoding and line ending.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use csv_core::{ReadRecordResult, ReaderBuilder};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use sha2::{Digest, Sha256};

use super::{Cells, Layout, Visit, unreadable};
use crate::{Error, Result};

const LONGEST_LINE: usize = 1 << 20;
/// A quoted cell that is still open after this many lines began with a stray quote.
const TALLEST_CELL: usize = 500;
const MOST_COLUMNS: usize = 4096;
const CHUNK: u64 = 64 << 10;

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
        let last_end = memchr::memrchr2(b'\n', b'\r', &buffer[..count]);
        if self.length + memchr::memchr2(b'\n', b'\r', &buffer[..count]).unwrap_or(count)
            > LONGEST_LINE
        {
            return Err(io::Error::new(
                io::ErrorKind::InvalidData,
                "a line is over 1 MiB; put one URL or row on each line",
            ));
        }
        self.length = last_end.map_or(self.length + count, |at| count - at - 1);
        Ok(count)
    }
}

pub(super) struct Text {
    path: PathBuf,
    start: Vec<u8>,
    encoding: &'static Encoding,
}

impl Text {
    /// Reads the file once for its encoding and its digest.
    pub fn open(path: &Path) -> Result<(Text, String)> {
        let mut file = ShortLines::new(File::open(path).map_err(unreadable)?);
        let (mut digest, mut start, mut chunk) = (Sha256::new(), None, Vec::new());
        // The detector is slow, so it sees only the first lines that are not ASCII.
        let (mut detector, mut fed) = (EncodingDetector::new(Iso2022JpDetection::Deny), 0);
        let mut file = BufReader::new(&mut file);
        while file
            .by_ref()
            .take(CHUNK)
            .read_to_end(&mut chunk)
            .map_err(unreadable)?
            > 0
        {
            file.read_until(b'\n', &mut chunk).map_err(unreadable)?;
            digest.update(&chunk);
            start.get_or_insert_with(|| chunk[..chunk.len().min(16)].to_vec());
            if fed < 4 * CHUNK && !chunk.is_ascii() {
                detector.feed(&chunk, false);
                fed += CHUNK;
            }
            chunk.clear();
        }
        let start = start.unwrap_or_default();
        // A Western domain as the hint makes Windows-1252 win where a few letters cannot decide.
        let encoding = Encoding::for_bom(&start).map_or_else(
            || detector.guess(Some(b"fr"), Utf8Detection::Allow),
            |bom| bom.0,
        );
        Ok((
            Text {
                path: path.into(),
                start,
                encoding,
            },
            hex::encode(digest.finalize()),
        ))
    }

    pub fn starts_with(&self, magic: &[u8]) -> bool {
        self.start.starts_with(magic)
    }

    pub fn layout(&self, format: &str) -> Layout {
        let wants_bom = self.encoding != UTF_8 || Encoding::for_bom(&self.start).is_some();
        Layout {
            format: format.into(),
            source: self.encoding.name().into(),
            wants_bom,
            ..Layout::default()
        }
    }

    pub fn lines(&self) -> Result<Lines> {
        let file = File::open(&self.path).map_err(unreadable)?;
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(Some(self.encoding))
            .strip_bom(true)
            .build(file);
        Ok(Lines {
            source: BufReader::with_capacity(CHUNK as usize, Box::new(decoded)),
            number: 0,
            again: VecDeque::new(),
        })
    }

    /// Visits each record that is not empty, with its cells trimmed. With no separator, a line is one cell.
    pub fn records(&self, separator: Option<u8>, visit: Visit<'_, Cells>) -> Result<()> {
        let mut lines = self.lines()?;
        let mut parser =
            separator.map(|separator| ReaderBuilder::new().delimiter(separator).build());
        while let Some((number, line)) = lines.next()? {
            let cells = match (separator, &mut parser) {
                (Some(separator), Some(parser)) => {
                    split(separator.into(), parser, &line, &mut lines)?
                }
                _ => vec![line.trim().into()],
            };
            if cells.len() > MOST_COLUMNS {
                return Err(Error::Usage(format!(
                    "line {number} has over {MOST_COLUMNS} cells; put one URL or row on each line"
                )));
            }
            if cells.iter().any(|cell| !cell.is_empty()) && !visit((number, cells))? {
                break;
            }
        }
        Ok(())
    }
}

pub(super) struct Lines {
    source: BufReader<Box<dyn Read>>,
    number: u64,
    /// Lines that were read ahead.
    again: VecDeque<(u64, String)>,
}

impl Lines {
    /// The next line and its number. It may end in LF, CR LF or CR.
    pub fn next(&mut self) -> Result<Option<(u64, String)>> {
        if let Some(line) = self.again.pop_front() {
            return Ok(Some(line));
        }
        let mut line = Vec::new();
        loop {
            let buffer = self.source.fill_buf().map_err(unreadable)?;
            if buffer.is_empty() && line.is_empty() {
                return Ok(None);
            }
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            let (taken, ending) = (end.unwrap_or(buffer.len()), end.map(|at| buffer[at]));
            line.extend_from_slice(&buffer[..taken]);
            self.source.consume(taken + usize::from(end.is_some()));
            if ending == Some(b'\r')
                && self
                    .source
                    .fill_buf()
                    .map_err(unreadable)?
                    .starts_with(b"\n")
            {
                self.source.consume(1);
            }
            if end.is_some() || taken == 0 {
                break;
            }
        }
        self.number += 1;
        if line.contains(&0) {
            let why = "this is not text, or is UTF-16 without a byte-order mark; save it as UTF-8 text, CSV or xlsx";
            return Err(Error::Usage(format!(
                "line {} holds a NUL byte: {why}",
                self.number
            )));
        }
        Ok(Some((
            self.number,
            String::from_utf8_lossy(&line).into_owned(),
        )))
    }
}

/// Splits the record that starts on `line`. A stray opening quote spoils its own row, never the ones after it.
fn split(
    separator: char,
    parser: &mut csv_core::Reader,
    line: &str,
    lines: &mut Lines,
) -> Result<Vec<String>> {
    let plainly = || {
        line.split(separator)
            .map(|cell| cell.trim().to_owned())
            .collect()
    };
    if !line.contains('"') {
        return Ok(plainly());
    }
    // People type a space between the separator and the quote.
    let (mut raw, mut taken) = (
        format!(
            "{}\n",
            line.replace(&format!("{separator} \""), &format!("{separator}\""))
        ),
        Vec::new(),
    );
    let mut cells =
        parse(parser, &raw).filter(|cells| cells.iter().all(|cell| !cell.contains('"')));
    if cells.is_none() {
        raw = format!("{line}\n");
        cells = parse(parser, &raw);
    }
    while cells.is_none() && taken.len() < TALLEST_CELL && raw.len() < LONGEST_LINE {
        let Some(next) = lines.next()? else { break };
        raw.extend([&next.1, "\n"]);
        cells = next.1.contains('"').then(|| parse(parser, &raw)).flatten();
        taken.push(next);
    }
    let is_well_quoted = |cell: &String| {
        !cell.contains('\n') || raw.contains(&format!("\"{}\"", cell.replace('"', "\"\"")))
    };
    // A stray quote and a later inch mark make one cell of the rows between them.
    let holds_a_row = |cell: &String, width| {
        let mut lines = cell
            .lines()
            .enumerate()
            .map(|(at, line)| (at, line.split(separator).collect::<Vec<_>>()));
        cell.contains('\n')
            && lines.any(|(at, parts)| {
                parts.len() >= if at == 0 { 2 } else { width }
                    && parts.iter().any(|part| part.starts_with("http"))
            })
    };
    match cells.filter(|cells| {
        cells
            .iter()
            .all(|cell| is_well_quoted(cell) && !holds_a_row(cell, cells.len().max(2)))
    }) {
        Some(cells) => Ok(cells.iter().map(|cell| cell.trim().into()).collect()),
        None => {
            taken
                .into_iter()
                .rev()
                .for_each(|line| lines.again.push_front(line));
            Ok(plainly())
        }
    }
}

/// The cells of one whole record, or `None` if a quote is still open.
fn parse(parser: &mut csv_core::Reader, raw: &str) -> Option<Vec<String>> {
    let (mut bytes, mut ends) = (vec![0; raw.len()], vec![0; raw.len().min(MOST_COLUMNS) + 1]);
    parser.reset();
    let (ReadRecordResult::Record, _, _, count) =
        parser.read_record(raw.as_bytes(), &mut bytes, &mut ends)
    else {
        return None;
    };
    let starts = std::iter::once(&0).chain(&ends);
    Some(
        starts
            .zip(&ends[..count])
            .map(|(&start, &end)| String::from_utf8_lossy(&bytes[start..end]).into())
            .collect(),
    )
}
