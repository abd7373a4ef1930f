//! Durable bulk fetching for [`surefetch`]: a list of URLs in, a paid-for page or a clear outcome for each.
//!
//! A [`Job`] lives in one SQLite file or in PostgreSQL. [`Job::load`] gives it a [`List`], [`Job::run`] fetches what
//! is missing, and [`Job::export`] and [`Job::report`] read it back for free. Every method blocks.

mod export;
mod input;
mod job;
mod record;
mod report;
mod run;
mod select;
mod store;

pub use export::{Output, Stdout};
pub use input::{Layout, List, Reading, Row};
pub use job::Job;
pub use record::{Fetch, Outcome, Problem, Record};
pub use report::{
    FailedRows, Figures, HostFigures, Latency, Outcomes, ProviderFigures, Report, Spent,
    Unconfirmed,
};
pub use run::{Ended, Halt, Progress, RetryFailed, Run};
pub use select::{Fields, Selectors, nests_too_deeply};
pub use store::Address;

/// The name of an account whose pages and charges are made up. They leave a job's books when it turns real.
pub const SANDBOX: &str = "sandbox";

/// Why a job could not go on. Each message names the cause and the next step.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The input, an option or the job's address must change. Nothing was sent.
    #[error("{0}")]
    Usage(String),
    /// A local failure, such as a full disk. The job can be resumed.
    #[error("{0}")]
    Local(String),
}

impl From<surefetch::Error> for Error {
    fn from(error: surefetch::Error) -> Error {
        Error::Usage(error.to_string())
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Error {
        Error::Local(format!(
            "cannot write: {error}; make room or fix the path, then run the same command again"
        ))
    }
}

type Result<T, E = Error> = std::result::Result<T, E>;

fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("our own types are plain data")
}

fn from_json<'a, T: serde::Deserialize<'a>>(text: &'a str) -> Result<T> {
    serde_json::from_str(text).map_err(|cause| {
        Error::Local(format!(
            "the job is damaged: {cause}; restore it from a copy"
        ))
    })
}
