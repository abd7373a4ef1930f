//! How to read a list, where that cannot be told by looking.

use std::path::Path;

use surefetch::{Setting, phrase};
use surefetch_job::{List, ReadOptions, Separator};

use surefetch_job::Error;

use crate::bad_option;
use crate::values;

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
    pub fn open(&self, path: &Path) -> Result<List, Error> {
        if path.to_string_lossy().contains("://") {
            return Err(bad_option(phrase![
                "this takes a file of URLs; for one URL use `fetch` or add ",
                Setting("follow"),
                ", and name a job with ",
                Setting("job")
            ]));
        }
        Ok(List::open(path, &self.options())?)
    }

    pub fn options(&self) -> ReadOptions {
        ReadOptions {
            url_column: self.url_column.clone(),
            separator: self.separator,
            sheet: self.sheet.clone(),
        }
    }
}
