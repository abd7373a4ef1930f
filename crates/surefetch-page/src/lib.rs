//! What Surefetch makes of a page's bytes. Everything here is pure: it has no network, file or clock.
//!
//! [`Body`] decodes the bytes. A [`Reading`] parses them at most once, for fields and Markdown.

mod body;
mod dom;
mod fields;
mod limits;
mod links;
mod markdown;
mod reading;
mod text;

pub use body::Body;
pub use fields::{Fields, Selection, SelectorError, Selectors};
pub use limits::TooComplex;
pub use markdown::Markup;
pub use reading::Reading;
