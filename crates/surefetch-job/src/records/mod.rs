//! From what is stored to records: as the job stands, as it stood, or with every kept version.

mod entry;
mod reader;

pub(crate) use entry::{Bodies, BodyRef, Entry, input_of};
pub use reader::Versions;
pub(crate) use reader::{Reader, rows_with_histories};
