//! An element written back as markup, and entities read in text that is not markup.

use std::borrow::Cow;

use html5gum::{Token, Tokenizer};

use super::node::{Edge, Node};

/// It stops at about `most` bytes.
pub(crate) fn markup(top: Node<'_>, most: usize) -> String {
    let mut out = String::new();
    let is_html = !top.document.is_xml;
    for edge in top.walk() {
        match edge {
            Edge::Open(node) if node.is_element() => {
                out.extend(["<", node.name()]);
                for (name, value) in node.attributes() {
                    out.extend([
                        " ",
                        name,
                        "=\"",
                        &escape(value).replace('"', "&quot;"),
                        "\"",
                    ]);
                }
                out.push('>');
            }
            Edge::Open(node) => {
                let text = node.own_text().unwrap_or_default();
                let is_code = is_html
                    && node
                        .parent()
                        .is_some_and(|parent| matches!(parent.name(), "script" | "style"));
                out += &if is_code { text.into() } else { escape(text) };
            }
            Edge::Close(node) if node.is_element() && !(is_html && is_void(node)) => {
                out.extend(["</", node.name(), ">"])
            }
            Edge::Close(_) => {}
        }
        if out.len() > most {
            break;
        }
    }
    out
}

fn escape(text: &str) -> Cow<'_, str> {
    quick_xml::escape::partial_escape(text)
}

fn is_void(element: Node<'_>) -> bool {
    matches!(
        element.name(),
        "area"
            | "base"
            | "br"
            | "col"
            | "embed"
            | "hr"
            | "img"
            | "input"
            | "link"
            | "meta"
            | "param"
            | "source"
            | "track"
            | "wbr"
    )
}

/// Shops often leave HTML's entities in their JSON and their feeds.
pub(crate) fn unescape(text: &str) -> Cow<'_, str> {
    if !text.contains('&') {
        return text.into();
    }
    let mut plain = Vec::new();
    for token in Tokenizer::new(&text.replace('<', "&lt;")).flatten() {
        if let Token::String(part) = token {
            plain.extend_from_slice(&part);
        }
    }
    String::from_utf8_lossy(&plain).into_owned().into()
}
