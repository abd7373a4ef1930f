//! Running a job. Each page is a call through the client's one loop, and a runner keeps the store in step with them.

mod admission;
mod backlog;
mod call;
mod clerk;
mod first_pages;
mod keeper;
mod on_demand;
mod open_calls;
mod progress;
#[cfg(test)]
mod tests;
mod work;

pub use keeper::{Keeper, Served};
pub use progress::Progress;
pub(crate) use progress::Switches;
pub(crate) use work::{Assignment, run};
