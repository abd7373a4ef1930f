//! What Surefetch makes of a page's bytes. Everything here is pure: it has no network, file or clock.
//!
//! [`Body`] decodes the bytes. The `html` feature adds fields, taken by selectors, and Markdown.

mod body;
#[cfg(feature = "html")]
mod document;
#[cfg(feature = "html")]
mod fields;
#[cfg(feature = "html")]
mod markdown;

pub use body::Body;
#[cfg(feature = "html")]
pub use fields::{Fields, Selection, SelectorError, Selectors};
#[cfg(feature = "html")]
pub use markdown::to_markdown;
