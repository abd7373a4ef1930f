//! Records from stored pages, as JSON Lines, CSV or a folder of files.

mod cell;
mod csv;
mod folder;
mod output;
mod requests;
pub(crate) mod table;
mod workbook;
mod write;

pub(crate) use cell::Cell;
pub use csv::CsvWriter;
pub(crate) use output::write_to;
pub use output::{Output, Stdout};
pub(crate) use requests::write_requests;
pub(crate) use write::Export;
pub use write::Exported;
