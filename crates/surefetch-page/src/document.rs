//! HTML parsed into a tree, within a limit on its depth.

use html5ever::tendril::TendrilSink;
use scraper::{Html, HtmlTreeSink};

/// Parsing time grows with the square of the depth, so a page is read only this deep.
const DEEPEST: usize = 4096;
/// The depth is checked after each so many bytes.
const CHUNK_BYTES: usize = 16 << 10;

pub(crate) struct Document {
    pub tree: Html,
    /// The page passed the limit, and the tree holds only what came before.
    pub is_cut: bool,
}

impl Document {
    pub fn parse(html: &str) -> Document {
        let sink = HtmlTreeSink::new(Html::new_document());
        let mut parser = html5ever::parse_document(sink, Default::default());
        let mut rest = html;
        let mut is_cut = false;
        while !rest.is_empty() && !is_cut {
            let (chunk, after) = rest.split_at(rest.ceil_char_boundary(CHUNK_BYTES));
            parser.process(chunk.into());
            rest = after;
            is_cut = depth_of_newest(&parser.tokenizer.sink.sink.0.borrow()) > DEEPEST;
        }
        Document {
            tree: parser.finish(),
            is_cut,
        }
    }
}

fn depth_of_newest(html: &Html) -> usize {
    html.tree
        .nodes()
        .next_back()
        .map_or(0, |newest| newest.ancestors().count())
}

/// Whether parsing all of a page would take far too long. A page with few tags is not even looked at.
pub(crate) fn nests_too_deeply(html: &str) -> bool {
    let has_many_tags = memchr::memchr_iter(b'<', html.as_bytes())
        .nth(4 * DEEPEST)
        .is_some();
    has_many_tags && Document::parse(html).is_cut
}
