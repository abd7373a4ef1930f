//! Running a job. Each page is a call through the client's one loop, and a runner keeps the store in step with them.

mod admission;
mod backlog;
mod call;
mod first_pages;
mod open_calls;
mod progress;
#[cfg(test)]
mod tests;
mod work;

pub use progress::Progress;
pub(crate) use progress::Switches;
pub(crate) use work::{Assignment, run};
