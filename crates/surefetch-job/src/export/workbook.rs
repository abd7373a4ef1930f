//! An xlsx workbook, written row by row. Text is never taken for a number, a date or a formula.

use std::fs::File;
use std::io;

use rust_xlsxwriter::{Format, XlsxError};

use super::cell::{Cell, fitted};

/// Further rows go on the next sheet.
const ROWS_OF_A_SHEET: u32 = 1 << 20;
/// A spreadsheet would round a longer number, such as a bar code.
const MOST_DIGITS: usize = 15;

pub(crate) struct Workbook {
    book: rust_xlsxwriter::Workbook,
    columns: Vec<String>,
    next_row: u32,
}

impl Workbook {
    pub(super) fn new(columns: Vec<String>) -> io::Result<Workbook> {
        let mut workbook = Workbook {
            book: rust_xlsxwriter::Workbook::new(),
            columns,
            next_row: 0,
        };
        workbook.add_sheet().map_err(failed)?;
        Ok(workbook)
    }

    fn add_sheet(&mut self) -> Result<(), XlsxError> {
        let sheet = self.book.add_worksheet_with_constant_memory()?;
        sheet.set_freeze_panes(1, 0)?;
        sheet.write_row_with_format(
            0,
            0,
            self.columns.iter().map(|name| fitted(name).into_owned()),
            &Format::new().set_bold(),
        )?;
        self.next_row = 1;
        Ok(())
    }

    pub(super) fn add(&mut self, row: &[Cell]) -> io::Result<()> {
        self.write(row).map_err(failed)
    }

    fn write(&mut self, row: &[Cell]) -> Result<(), XlsxError> {
        if self.next_row == ROWS_OF_A_SHEET {
            self.add_sheet()?;
        }
        let sheet = self
            .book
            .worksheets_mut()
            .last_mut()
            .expect("it begins with a sheet");
        for (column, cell) in (0..).zip(row).filter(|(_, cell)| !cell.text().is_empty()) {
            match exact_number(cell) {
                Some(number) => sheet.write_number(self.next_row, column, number)?,
                None => sheet.write_string(self.next_row, column, fitted(cell.text()))?,
            };
        }
        self.next_row += 1;
        Ok(())
    }

    pub(super) fn finish(mut self) -> io::Result<File> {
        let mut file = tempfile::tempfile()?;
        self.book.save_to_writer(&mut file).map_err(failed)?;
        Ok(file)
    }
}

fn exact_number(cell: &Cell) -> Option<f64> {
    let Cell::Number(digits) = cell else {
        return None;
    };
    let is_padded =
        digits.starts_with('0') && digits[1..].starts_with(|c: char| c.is_ascii_digit());
    let is_too_long = !digits.contains('.') && digits.trim_start_matches('-').len() > MOST_DIGITS;
    digits
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && !is_padded && !is_too_long)
}

fn failed(error: XlsxError) -> io::Error {
    match error {
        XlsxError::IoError(cause) => cause,
        other => io::Error::other(other),
    }
}
