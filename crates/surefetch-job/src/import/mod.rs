//! Results that were bought elsewhere, as our usual records. They are kept in a job, which lets a download resume.

mod listing;
mod zenrows;

pub use listing::Import;
