//! What a job brought and what it cost, in total and for each host.

mod count;
mod figures;
mod tally;

pub(crate) use count::count;
pub use figures::{
    FailedRows, Figures, HostFigures, Latency, ProviderFigures, Report, Spent, Unconfirmed,
};
