//! What an element's tag, role, class and id suggest about its content.

use crate::dom::Node;
use crate::text::{name_words, shown_text};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Hint {
    /// The page itself says that this is the article's text.
    Body,
    Content,
    #[default]
    None,
    /// Seldom part of an article, though a wrapper of the whole page may be named so.
    Aside,
    /// Readers' comments, which may well be longer than the article.
    Comments,
}

pub(super) fn hint(element: Node<'_>) -> Hint {
    if element
        .attribute("itemprop")
        .is_some_and(|name| name.contains("articleBody"))
    {
        return Hint::Body;
    }
    let is_aside_by_role = matches!(
        element.attribute("role"),
        Some(
            "navigation"
                | "complementary"
                | "banner"
                | "contentinfo"
                | "dialog"
                | "alertdialog"
                | "menu"
                | "search"
        )
    );
    if is_aside_by_role
        || matches!(
            element.name(),
            "nav" | "aside" | "footer" | "header" | "figcaption" | "dialog" | "button" | "label"
        )
    {
        return Hint::Aside;
    }
    if matches!(element.name(), "html" | "body" | "code" | "pre") {
        return Hint::None;
    }
    let mut hint = if matches!(element.name(), "article" | "main") {
        Hint::Content
    } else {
        Hint::None
    };
    let classes = element
        .attribute("class")
        .unwrap_or_default()
        .split_ascii_whitespace();
    let id = element
        .attribute("id")
        .filter(|id| !is_slug_of_heading(id, element));
    for name in classes.chain(id).take(32) {
        // These describe the post or the layout, and not this element.
        if [
            "tag-",
            "category-",
            "has-",
            "with-",
            "no-",
            "is-",
            "author-name-",
        ]
        .iter()
        .any(|start| name.starts_with(start))
        {
            continue;
        }
        for word in name_words(name) {
            match of_word(word) {
                Hint::Comments => return Hint::Comments,
                Hint::Aside => hint = Hint::Aside,
                Hint::Content if hint == Hint::None => hint = Hint::Content,
                _ => {}
            }
        }
    }
    hint
}

/// An id such as `market-share` may only repeat a section's heading, and then says nothing of its role.
fn is_slug_of_heading(id: &str, element: Node<'_>) -> bool {
    let is_heading = |node: &Node<'_>| matches!(node.name(), "h2" | "h3" | "h4" | "h5" | "h6");
    let Some(heading) = element.elements().take(2).find(is_heading) else {
        return false;
    };
    let title = shown_text(heading).to_ascii_lowercase();
    let slug = id.to_ascii_lowercase();
    slug != "comments" && name_words(&slug).eq(name_words(&title))
}

fn of_word(word: &str) -> Hint {
    let mut lower = [0; 16];
    let Some(lower) = lower.get_mut(..word.len()) else {
        return Hint::None;
    };
    lower.copy_from_slice(word.as_bytes());
    lower.make_ascii_lowercase();
    match &*lower {
        b"comment" | b"comments" | b"commentlist" | b"disqus" | b"replies" | b"respond" => {
            Hint::Comments
        }
        b"ad" | b"ads" | b"advert" | b"advertisement" | b"advertising" | b"sponsor"
        | b"sponsored" | b"promo" | b"banner" | b"outbrain" | b"taboola" | b"nav" | b"navbar"
        | b"navigation" | b"menu" | b"breadcrumb" | b"breadcrumbs" | b"pagination" | b"pager"
        | b"sidebar" | b"footer" | b"masthead" | b"toolbar" | b"share" | b"sharing"
        | b"sharedaddy" | b"social" | b"follow" | b"subscribe" | b"subscription"
        | b"newsletter" | b"signup" | b"login" | b"cta" | b"related" | b"relatedposts"
        | b"recommended" | b"popular" | b"trending" | b"recirc" | b"more" | b"tags" | b"teaser"
        | b"byline" | b"author" | b"bio" | b"meta" | b"date" | b"dateline" | b"timestamp"
        | b"caption" | b"credit" | b"credits" | b"copyright" | b"disclaimer" | b"cookie"
        | b"cookies" | b"consent" | b"gdpr" | b"modal" | b"popup" | b"gallery" | b"slideshow"
        | b"skip" => Hint::Aside,
        b"article" | b"content" | b"entry" | b"post" | b"story" | b"body" | b"text" | b"main"
        | b"prose" => Hint::Content,
        _ => Hint::None,
    }
}
