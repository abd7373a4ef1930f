//! What Surefetch makes of a page's bytes. Everything here is pure: it has no network, file or clock.
//!
//! [`Body`] decodes the bytes. A [`Reading`] parses them at most once, for the [`PageCheck`], fields and Markdown.

mod article;
mod body;
mod check;
mod dom;
mod fields;
mod limits;
mod links;
mod markdown;
mod number;
mod product;
mod reading;
mod robots;
mod sitemap;
mod structured;
mod text;

pub use body::Body;
pub use check::{Flaw, FlawKind, PageCheck, is_telling_header};
pub use fields::{Fields, LinkSelectors, Selection, SelectorError, Selectors, is_within};
pub use limits::TooComplex;
pub use markdown::Markup;
pub use reading::{Conversion, Reading};
pub use robots::Robots;
pub use sitemap::{NoSitemap, Sitemap, SitemapPage};
