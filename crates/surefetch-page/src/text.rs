//! An element's text as a browser shows it.

use html5ever::local_name as tag;

use crate::dom::{Edge, Node};

/// How a browser lays an element out, where no style sheet says otherwise.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layout {
    Hidden,
    /// On lines of its own.
    Block,
    /// In a box of its own within a line, as a button is.
    Boxed,
    /// Within a word, but visibly apart from the digits beside it: raised, lowered, smaller or struck out.
    Marked,
    Inline,
}

pub(crate) fn layout(element: Node<'_>) -> Layout {
    if !element.is_element() {
        return Layout::Inline;
    }
    if element.document.is_xml {
        return Layout::Block;
    }
    if is_hidden(element) {
        return Layout::Hidden;
    }
    match element.name() {
        "script" | "style" | "noscript" | "head" | "title" | "iframe" | "noembed" | "noframes"
        | "datalist" | "rp" | "desc" | "metadata" | "audio" | "video" => Layout::Hidden,
        "dialog" if element.attribute("open").is_none() => Layout::Hidden,
        "address" | "article" | "aside" | "blockquote" | "body" | "br" | "caption" | "center"
        | "dd" | "details" | "dialog" | "dir" | "div" | "dl" | "dt" | "fieldset" | "figcaption"
        | "figure" | "footer" | "form" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6" | "header"
        | "hgroup" | "hr" | "legend" | "li" | "main" | "menu" | "nav" | "ol" | "p" | "pre"
        | "search" | "section" | "summary" | "table" | "td" | "th" | "tr" | "ul" => Layout::Block,
        "button" | "img" | "input" | "optgroup" | "option" | "select" | "textarea" | "rt"
        | "svg" | "text" => Layout::Boxed,
        "sup" | "sub" | "small" | "del" | "ins" | "s" | "strike" => Layout::Marked,
        _ => Layout::Inline,
    }
}

fn is_hidden(element: Node<'_>) -> bool {
    // A page that hides all of itself does so only until a script has run.
    if matches!(*element.tag(), tag!("html") | tag!("body")) {
        return false;
    }
    element.attributes().any(|(name, value)| match name {
        // React streams the parts of a page in hidden elements, and moves them into place.
        "hidden" => {
            value != "until-found"
                && !element
                    .attribute("id")
                    .is_some_and(|id| id.starts_with("S:"))
        }
        "style" => sets(value, "display", "none") || sets(value, "visibility", "hidden"),
        _ => false,
    })
}

/// Whether it is hidden and still takes its room.
pub(crate) fn leaves_a_gap(element: Node<'_>) -> bool {
    let style = element.attribute("style").unwrap_or_default();
    sets(style, "visibility", "hidden") && !sets(style, "display", "none")
}

fn sets(style: &str, property: &str, value: &str) -> bool {
    let is = |text: &str, word: &str| text.trim().eq_ignore_ascii_case(word);
    let mut declarations = style
        .split(';')
        .filter_map(|declaration| declaration.split_once(':'));
    declarations.any(|(name, set)| {
        is(name, property) && is(set.split('!').next().unwrap_or_default(), value)
    })
}

/// Characters that take no room: the soft hyphen, the zero-width space and the byte-order mark.
pub(crate) fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{200b}' | '\u{feff}')
}

/// What lies between the text so far and the next.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Gap {
    #[default]
    None,
    /// A space, if there are digits on both sides.
    BetweenDigits,
    Space,
}

impl Gap {
    pub fn around(layout: Layout) -> Gap {
        match layout {
            Layout::Block | Layout::Boxed => Gap::Space,
            Layout::Marked => Gap::BetweenDigits,
            Layout::Hidden | Layout::Inline => Gap::None,
        }
    }

    pub fn parts(self, before: &str, after: &str) -> bool {
        match self {
            Gap::None => false,
            Gap::BetweenDigits => {
                before.ends_with(char::is_numeric) && after.starts_with(char::is_numeric)
            }
            Gap::Space => !before.is_empty(),
        }
    }
}

/// Text on one line, with single spaces.
#[derive(Default)]
pub(crate) struct Line {
    pub text: String,
    gap: Gap,
}

impl Line {
    pub fn widen_gap(&mut self, gap: Gap) {
        self.gap = self.gap.max(gap);
    }

    /// Whether a digit that is pushed now would go on with a number.
    pub fn ends_with_a_digit(&self) -> bool {
        self.gap == Gap::None && self.text.ends_with(char::is_numeric)
    }

    pub fn push(&mut self, text: &str) {
        for (at, word) in text.split(char::is_whitespace).enumerate() {
            if at > 0 {
                self.gap = Gap::Space;
            }
            for part in word.split(is_invisible).filter(|part| !part.is_empty()) {
                if std::mem::take(&mut self.gap).parts(&self.text, part) {
                    self.text.push(' ');
                }
                self.text.push_str(part);
            }
        }
    }
}

/// The text on one line. An element that was asked for by name gives its text even if it is hidden, and code stays as
/// it was written.
pub(crate) fn shown_text(node: Node<'_>) -> String {
    if matches!(node.name(), "script" | "style" | "pre" | "textarea") {
        return node.raw_text().trim().to_owned();
    }
    let mut line = Line::default();
    let mut walk = node.walk();
    while let Some(edge) = walk.next() {
        let (Edge::Open(inner) | Edge::Close(inner)) = edge;
        if let (Edge::Open(_), Some(text)) = (edge, inner.own_text()) {
            line.push(text);
            walk.skip_over(inner);
        } else if inner != node {
            match layout(inner) {
                Layout::Hidden => walk.skip_over(inner),
                shown => line.widen_gap(Gap::around(shown)),
            }
        }
    }
    node.document.take_steps(line.text.len() / 4);
    line.text
}

/// The words of a class or an id: `old` and `Price` for both `old-Price` and `oldPrice`.
pub(crate) fn name_words(name: &str) -> impl Iterator<Item = &str> {
    let is_one_word = |one: &u8, next: &u8| {
        one.is_ascii_alphabetic()
            && next.is_ascii_alphabetic()
            && !(one.is_ascii_lowercase() && next.is_ascii_uppercase())
    };
    let words = name
        .as_bytes()
        .chunk_by(is_one_word)
        .filter(|word| word[0].is_ascii_alphabetic());
    words.filter_map(|word| str::from_utf8(word).ok())
}
