//! A page as a tree. html5gum reads the tokens and html5ever arranges them as a browser does.
//!
//! The tree is our own, for two reasons. It keeps all text in one buffer, which makes parsing several times as fast.
//! And it counts the work that is done on it, which is how the limits are kept.

mod css;
mod markup;
mod node;
mod sink;
mod tokens;
mod tree;
mod xml;
mod xpath;

pub(crate) use css::Css;
pub(crate) use markup::{markup, unescape};
pub(crate) use node::{Document, Edge, Node};
pub(crate) use xpath::XPath;
