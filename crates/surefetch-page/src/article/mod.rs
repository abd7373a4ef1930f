//! A page's main content, without its navigation, comments, advertisements and the like.

mod about;
mod body;
mod names;

pub(crate) use about::{author, published, title};
pub(crate) use body::MainContent;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ArticlePart {
    Text,
    Markdown,
    Title,
    Author,
    Published,
}

impl ArticlePart {
    pub const ALL: [(&str, ArticlePart); 5] = [
        ("text", ArticlePart::Text),
        ("markdown", ArticlePart::Markdown),
        ("title", ArticlePart::Title),
        ("author", ArticlePart::Author),
        ("published", ArticlePart::Published),
    ];
}
