//! Splits lines at a separator. A stray opening quote spoils its own row, never the ones after it.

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
            && cells
                .iter()
                .all(|cell| self.is_sound(cell, &record, cells.len()))
        {
            return Ok(Some(cells));
        }
        following.put_back(taken);
        Ok(None)
    }

    /// A stray quote and a later inch mark would make one cell of the rows between them.
    fn is_sound(&self, cell: &str, record: &str, width: usize) -> bool {
        if !cell.contains('\n') {
            return true;
        }
        let is_well_quoted = record.contains(&format!("\"{}\"", cell.replace('"', "\"\"")));
        let holds_a_row = cell.lines().enumerate().any(|(at, line)| {
            // The first line began in the middle of its row.
            let least = if at == 0 { 2 } else { width.max(2) };
            let parts: Vec<_> = line.split(self.separator).collect();
            parts.len() >= least && parts.iter().any(|part| part.starts_with("http"))
        });
        is_well_quoted && !holds_a_row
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
