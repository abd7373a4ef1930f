//! CSV in which every cell stays text when a spreadsheet opens it.

use std::borrow::Cow;
use std::io::{self, Write};

use super::cell::fitted;

const SEPARATORS: [char; 5] = [',', ';', '\t', '\n', '\r'];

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

/// An apostrophe keeps a spreadsheet from running a cell as a formula. One that expects another separator parts the
/// cell elsewhere, so a formula must not begin at any such place either.
fn defused(cell: &str) -> Cow<'_, str> {
    let mut places = Vec::from_iter(is_formula(cell.trim_start()).then_some(0));
    for (at, _) in cell.match_indices(SEPARATORS) {
        let rest = &cell[at + 1..];
        let part = rest.split(SEPARATORS).next().unwrap_or_default();
        // A line that begins with a dash is common, and can do no harm without a call or a link.
        let can_act =
            part.starts_with('=') || (part.contains(['(', '|']) && !part.starts_with("- "));
        if can_act && is_formula(part) && !cell[..at].trim().is_empty() {
            places.push(at + 1);
        }
    }
    if places.is_empty() {
        return cell.into();
    }
    let mut defused = cell.to_owned();
    for place in places.into_iter().rev() {
        defused.insert(place, '\'');
    }
    defused.into()
}

/// A signed number, share or amount is none.
fn is_formula(text: &str) -> bool {
    match text.split_at_checked(1) {
        Some(("=" | "@", _)) => true,
        Some(("+" | "-", rest)) => !rest
            .chars()
            .all(|c| c.is_ascii_digit() || " .,%$€£¥₹₽\u{a0}".contains(c)),
        _ => false,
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
        assert_eq!(defused("a;=1+1,@SUM(A1)"), "a;'=1+1,'@SUM(A1)");
        for cell in [
            "a, =b",
            "34.6,-86.5",
            "Tips\n- boil (twice)",
            "-5.20",
            "+49 30 1234",
            "00007",
            "a=b",
            "",
            "-",
            "é",
        ] {
            assert_eq!(defused(cell), cell);
        }
    }
}
