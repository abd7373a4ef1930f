//! The client: how it is built, one call, and many.

mod builder;
mod escalate;
mod fetch;
mod stream;
#[cfg(test)]
mod tests;

pub use builder::Builder;
pub use fetch::Client;
