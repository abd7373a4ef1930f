//! Options that several commands share.

mod client;
mod page;
pub mod values;

use std::path::{Path, PathBuf};

pub use client::{ClientArgs, Connected, ReachArgs};
pub use page::{PageArgs, SelectArgs};
use surefetch_job::{List, Reading};

use crate::exit::Failure;

/// How to read a list, where that cannot be told by looking.
#[derive(clap::Args)]
#[command(next_help_heading = "Input")]
pub struct InputArgs {
    /// The column that holds the URLs: its name, or its number from 1
    #[arg(long, value_name = "COLUMN")]
    url_column: Option<String>,
    /// The character between cells, `tab`, or `none` for one URL on each line
    #[arg(long, value_name = "CHAR", value_parser = values::separator)]
    separator: Option<values::Separator>,
    /// The sheet of a workbook
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
}

impl InputArgs {
    pub fn open(&self, path: &Path) -> Result<List, Failure> {
        if path.to_string_lossy().contains("://") {
            return Err(Failure::usage(
                "this takes a file of URLs; for one URL use `fetch`, and name a job with --job",
            ));
        }
        let separator = self.separator.map(|separator| separator.0);
        Ok(List::open(
            path,
            &Reading {
                url_column: self.url_column.clone(),
                separator,
                sheet: self.sheet.clone(),
            },
        )?)
    }
}

/// A folder for what must outlive the process and has no file of the user's to sit beside.
pub fn state_folder(name: &str) -> Result<PathBuf, Failure> {
    let base = std::env::var_os("SUREFETCH_STATE_DIR")
        .map(PathBuf::from)
        .or(dirs::data_local_dir().map(|data| data.join("surefetch")));
    let folder = base
        .ok_or_else(|| Failure::usage("there is no home folder; set SUREFETCH_STATE_DIR"))?
        .join(name);
    let cannot = |cause| {
        Failure::usage(format!(
            "cannot create {}: {cause}; set SUREFETCH_STATE_DIR",
            folder.display()
        ))
    };
    std::fs::create_dir_all(&folder).map_err(cannot)?;
    Ok(folder)
}
