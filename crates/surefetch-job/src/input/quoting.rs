//! Splits lines at a separator. A stray opening quote spoils its own row, never the ones after it.

use std::collections::HashSet;

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use super::error::Result;

/// A quoted cell that is still open after this many lines began with a stray quote.
const TALLEST_CELL: usize = 500;
pub(super) const LONGEST_LINE: usize = 1 << 20;
pub(super) const MOST_CELLS: usize = 4096;

/// A line of text with its number.
pub(super) type Numbered = (u64, String);

/// The lines after the one that is being split, since a quoted cell may go on in them.
pub(super) trait Following {
    fn next(&mut self) -> Result<Option<Numbered>>;

    /// Gives back lines that turned out to be rows of their own.
    fn put_back(&mut self, lines: Vec<Numbered>);
}

pub(super) struct Splitter {
    separator: char,
    parser: Reader,
}

impl Splitter {
    pub fn new(separator: u8) -> Splitter {
        Splitter {
            separator: separator.into(),
            parser: ReaderBuilder::new().delimiter(separator).build(),
        }
    }

    /// The trimmed cells of the record that starts on `line`.
    pub fn split(&mut self, line: &str, following: &mut impl Following) -> Result<Vec<String>> {
        if line.contains('"')
            && let Some(cells) = self.split_quoted(line, following)?
        {
            return Ok(cells.iter().map(|cell| cell.trim().into()).collect());
        }
        Ok(line
            .split(self.separator)
            .map(|cell| cell.trim().into())
            .collect())
    }

    /// `None` if the quotes make no sense.
    fn split_quoted(
        &mut self,
        line: &str,
        following: &mut impl Following,
    ) -> Result<Option<Vec<String>>> {
        // People type a space between the separator and the quote.
        let separator = self.separator;
        let tidied = line.replace(&format!("{separator} \""), &format!("{separator}\""));
        if let Some(cells) = self.parse(&format!("{tidied}\n"))
            && cells.iter().all(|cell| !cell.contains('"'))
        {
            return Ok(Some(cells));
        }

        let mut record = format!("{line}\n");
        let mut cells = self.parse(&record);
        let mut taken = Vec::new();
        while cells.is_none() && taken.len() < TALLEST_CELL && record.len() < LONGEST_LINE {
            let Some((number, next)) = following.next()? else {
                break;
            };
            record.extend([&next, "\n"]);
            if next.contains('"') {
                cells = self.parse(&record);
            }
            taken.push((number, next));
        }
        if let Some(cells) = cells
            && cells.iter().all(|cell| is_well_quoted(cell, &record))
            && !self.holds_rows(&record)
        {
            return Ok(Some(cells));
        }
        following.put_back(taken);
        Ok(None)
    }

    /// A stray quote and a later inch mark would make one cell of the rows between them. Rows are lines of one width
    /// with a URL in the same place. A single such line may be part of a note, and is not bought.
    fn holds_rows(&self, record: &str) -> bool {
        let is_url = |cell: &str| cell.trim().starts_with("http");
        let mut shapes = HashSet::new();
        for line in record.lines() {
            let parts = Vec::from_iter(line.split(self.separator));
            let Some(place) = parts.iter().position(|part| is_url(part)) else {
                continue;
            };
            if parts.len() > 1 && !shapes.insert((parts.len(), place)) {
                return true;
            }
        }
        false
    }

    /// The cells of one whole record, or `None` if a quote is still open.
    fn parse(&mut self, record: &str) -> Option<Vec<String>> {
        let mut bytes = vec![0; record.len()];
        let mut ends = vec![0; record.len().min(MOST_CELLS) + 1];
        self.parser.reset();
        let (ReadRecordResult::Record, _, _, count) =
            self.parser
                .read_record(record.as_bytes(), &mut bytes, &mut ends)
        else {
            return None;
        };
        let mut cells = Vec::with_capacity(count);
        let mut start = 0;
        for &end in &ends[..count] {
            cells.push(String::from_utf8_lossy(&bytes[start..end]).into());
            start = end;
        }
        Some(cells)
    }
}

fn is_well_quoted(cell: &str, record: &str) -> bool {
    !cell.contains('\n') || record.contains(&format!("\"{}\"", cell.replace('"', "\"\"")))
}
