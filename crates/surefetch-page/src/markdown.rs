//! HTML as Markdown.

use htmd::HtmlToMarkdown;
use htmd::options::{NestingDepthLimit, Options};

use crate::document::nests_too_deeply;

/// The converter recurses.
const DEEPEST: usize = 256;

/// Converts a page. It gives `None` for one that nests over 256 elements deep.
pub fn to_markdown(html: &str) -> Option<String> {
    if nests_too_deeply(html) {
        return None;
    }
    let options = Options {
        nesting_depth_limit: NestingDepthLimit::Error(DEEPEST),
        ..Options::default()
    };
    let converter = HtmlToMarkdown::builder()
        .options(options)
        .skip_tags(vec!["script", "style", "head", "noscript", "svg"])
        .build();
    converter.convert(html).ok()
}
