//! Surefetch inside another language's process. The Python and Node packages are thin layers on this.
//!
//! The language gives orders as JSON, and each result comes as a [`Message`] in an [`Inbox`]. All work is done on threads
//! of our own, which never call the language, and which belong to a handle and not to the process. So an interpreter can
//! be interrupted, fork or end at any moment.

mod fetch;
mod inbox;
mod message;
mod process;
mod reader;
mod run;
mod session;
mod threads;

pub use inbox::Inbox;
pub use message::{Language, Message};
pub use reader::JobReader;
pub use run::Run;
pub use session::Session;
pub use surefetch::Body;
