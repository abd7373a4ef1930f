//! What a job brought and what it cost, in total and for each host.

mod count;
mod figures;
mod learning;
mod status;
mod tally;
mod wording;

pub(crate) use count::report;
pub use figures::{
    FailedRows, Figures, HostFigures, Latency, ProviderFigures, Report, RunFigures, Spent, Status,
    Unconfirmed,
};
pub(crate) use status::status;
