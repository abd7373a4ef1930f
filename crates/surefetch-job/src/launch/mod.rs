//! Starting a job. Every interface describes its job with one [`JobSpec`], and follows it with a [`JobHandle`].

mod handle;
mod preview;
mod spec;

pub use handle::{JobHandle, Records};
pub use preview::{Flagged, FlaggedRow, Preview, Survey};
pub use spec::{Finished, JobSpec, Prepared};
