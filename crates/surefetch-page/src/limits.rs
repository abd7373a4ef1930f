//! The limits on the work that one page can cause. Below them, time and memory are linear in its size.

/// A page of 10 MB has about a quarter of this.
pub(crate) const MOST_NODES: usize = 2_000_000;
pub(crate) const DEEPEST: u32 = 4096;
pub(crate) const MOST_ATTRIBUTES: usize = 1024;
/// A parsed value takes up to thirty times the room of its JSON.
pub(crate) const LARGEST_JSON: usize = 16 << 20;
pub(crate) const LARGEST_PAGE: usize = 1 << 30;

/// Markup that is never closed makes a parser repeat elements, so a small page could have any number.
pub(crate) fn most_nodes(page_bytes: usize) -> usize {
    MOST_NODES.min(100_000 + page_bytes)
}

/// For parsing, and again for each selector. A step is a look at one node.
pub(crate) fn most_steps(page_bytes: usize) -> u64 {
    30_000_000 + 16 * page_bytes as u64
}

/// For a page's fields together, and for its Markdown.
pub(crate) fn most_output(page_bytes: usize) -> usize {
    (4 << 20) + (8 * page_bytes).min(128 << 20)
}

/// A page that would take far more time or memory than any real one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message describes it")]
pub enum TooComplex {
    #[error("the page has too many elements, or repeats too many that it never closes")]
    Nodes,
    #[error("the page nests over {DEEPEST} elements deep")]
    Depth,
    #[error("the page has a tag with over {MOST_ATTRIBUTES} attributes")]
    Attributes,
    #[error("the page leaves so many elements open that parsing it would take too long")]
    Parsing,
    #[error("a selector would take too long on this page, as `~` and `:has` can on a long list")]
    Selecting,
    #[error("the page holds over 16 MiB of JSON")]
    Json,
    #[error("what was asked for would be many times as large as the page")]
    Output,
}

impl TooComplex {
    /// The code in records.
    pub const CODE: &str = "PAGE_TOO_COMPLEX";
}
