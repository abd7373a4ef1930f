//! How to read a list, where that cannot be told by looking.

use std::path::Path;

use surefetch_job::{List, ReadOptions, Separator};

use super::values;
use crate::exit::Failure;

#[derive(clap::Args)]
#[command(next_help_heading = "Input")]
pub struct InputArgs {
    /// The column that holds the URLs: its name, or its number from 1
    #[arg(long, value_name = "COLUMN")]
    url_column: Option<String>,
    /// The character between cells, `tab`, or `none` for one URL on each line
    #[arg(long, value_name = "CHAR", value_parser = values::separator)]
    separator: Option<Separator>,
    /// The sheet of a workbook
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
}

impl InputArgs {
    pub fn open(&self, path: &Path) -> Result<List, Failure> {
        if path.to_string_lossy().contains("://") {
            return Err(Failure::usage(
                "this takes a file of URLs; for one URL use `fetch` or add --follow, and name a job with --job",
            ));
        }
        let options = ReadOptions {
            url_column: self.url_column.clone(),
            separator: self.separator,
            sheet: self.sheet.clone(),
        };
        Ok(List::open(path, &options)?)
    }
}
