//! CSV in which every cell stays text when a spreadsheet opens it.

use std::borrow::Cow;
use std::io::{self, Write};

use super::cell::fitted;

/// Writes rows of CSV. A cell that a spreadsheet would run as a formula gets a leading apostrophe.
pub struct CsvWriter<W: Write>(csv::Writer<W>);

impl<W: Write> CsvWriter<W> {
    /// A writer with this character between cells.
    pub fn new(out: W, separator: u8) -> CsvWriter<W> {
        CsvWriter(
            csv::WriterBuilder::new()
                .delimiter(separator)
                .from_writer(out),
        )
    }

    /// Writes one row.
    pub fn write_row(
        &mut self,
        cells: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> io::Result<()> {
        for cell in cells {
            self.0.write_field(&*defused(&fitted(cell.as_ref())))?;
        }
        Ok(self.0.write_record(None::<&[u8]>)?)
    }

    /// Writes out what is buffered, and gives the stream back.
    pub fn finish(self) -> io::Result<W> {
        self.0.into_inner().map_err(|failure| failure.into_error())
    }
}

/// An apostrophe keeps a spreadsheet from running a cell as a formula. A signed number, share or amount is none.
fn defused(cell: &str) -> Cow<'_, str> {
    let is_formula = match cell.trim_start().split_at_checked(1) {
        Some(("=" | "@", _)) => true,
        Some(("+" | "-", rest)) => !rest
            .chars()
            .all(|c| c.is_ascii_digit() || " .,%$€£¥₹₽\u{a0}".contains(c)),
        _ => false,
    };
    if is_formula {
        format!("'{cell}").into()
    } else {
        cell.into()
    }
}

#[cfg(test)]
mod tests {
    use super::defused;

    #[test]
    fn formulas_are_defused_and_numbers_are_not() {
        for cell in ["=1+1", "@SUM(A1)", "+cmd|' /C calc'!A0", "-2+3", "\t=1"] {
            assert_eq!(defused(cell), format!("'{cell}"));
        }
        for cell in ["-5.20", "+49 30 1234", "00007", "a=b", "", "-", "é"] {
            assert_eq!(defused(cell), cell);
        }
    }
}
