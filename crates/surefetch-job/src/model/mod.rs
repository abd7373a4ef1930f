//! What a job is made of, and the rules for it. Nothing here touches a database or the network.

pub mod check;
pub mod demand;
pub mod duration;
pub mod goal;
mod json_line;
pub mod page;
pub mod period;
pub mod record;
pub mod requests;
pub mod run;
pub mod terms;
pub mod when;

/// A moment on the job's clock, in milliseconds since the Unix epoch. That clock is the database's.
pub type Millis = i64;
