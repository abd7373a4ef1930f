//! Durable bulk fetching for [`surefetch`]: a list of URLs in, a paid-for page or a clear outcome for each.
//!
//! A [`Job`] lives in one SQLite file or in PostgreSQL. [`Job::load`] gives it a [`List`], [`Job::run`] fetches what
//! is missing, and [`Job::export`] and [`Job::report`] read it back for free. Every method blocks.

mod duration;
mod error;
mod export;
mod input;
mod job;
mod json;
mod record;
mod report;
mod run;
mod state_folder;
mod store;

pub use duration::{BadDuration, parse_duration};
pub use error::Error;
use error::Result;
pub use export::{Output, Stdout};
pub use input::{FileFormat, InputError, Layout, List, ListRow, ReadOptions, Separator};
pub use job::Job;
use json::to_json;
pub use record::{Fetch, Outcome, Problem, Record};
pub use report::{
    FailedRows, Figures, HostFigures, Latency, Outcomes, ProviderFigures, Report, Spent,
    Unconfirmed,
};
pub use run::{Ended, Halt, Progress, RetryFailed, Run};
pub use state_folder::StateFolder;
pub use store::Address;
pub use surefetch_page::{Fields, SelectorError, Selectors};

/// Refuses a format in which there are no elements to select.
pub fn check_selectable(selectors: &Selectors, options: &surefetch::PageOptions) -> Result<()> {
    if selectors.is_empty() || (options.format == surefetch::Format::Html && !options.extract) {
        return Ok(());
    }
    Err(Error::SelectorsNeedHtml)
}

fn from_json<'a, T: serde::Deserialize<'a>>(text: &'a str) -> Result<T> {
    Ok(serde_json::from_str(text)?)
}
