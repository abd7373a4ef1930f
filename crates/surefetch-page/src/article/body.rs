//! Finds the element that holds the main content, and what to leave out of it.
//!
//! Prose counts for an element, and links and scraps count against it. The element with the best balance wins.

use super::names::{Hint, hint};
use crate::dom::{Document, Edge, Node};
use crate::text::{Layout, layout};

/// A block with less text than this is a scrap, such as a date or a button, unless it stands among prose.
const SHORTEST_PROSE: f32 = 50.0;
/// What is left of an element's worth for each level between it and its prose.
const FADING: f32 = 0.9;
/// What is left of the worth of prose within an aside.
const IN_AN_ASIDE: f32 = 0.25;

pub(crate) struct MainContent<'a> {
    pub top: Node<'a>,
    /// By each node's index.
    pub is_left_out: Vec<bool>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    hint: Hint,
    /// Characters of text, and of those the ones in links.
    text: f32,
    linked: f32,
    /// The same for the text that is in no block within it.
    own_text: f32,
    own_linked: f32,
    /// The characters in blocks of prose.
    prose: f32,
    worth: f32,
}

impl Tally {
    fn link_share(&self) -> f32 {
        self.linked / self.text.max(1.0)
    }
}

impl<'a> MainContent<'a> {
    pub fn of(document: &'a Document) -> MainContent<'a> {
        let root = document.root();
        let tallies = tally(document);
        let top = best(root, &tallies).unwrap_or(root);
        let whole = tallies[top.id.index()];
        let mut is_left_out = vec![false; tallies.len()];
        let mut walk = top.walk();
        walk.next();
        while let Some(edge) = walk.next() {
            let Edge::Open(node) = edge else { continue };
            if is_clutter(node, &tallies[node.id.index()], &whole) {
                is_left_out[node.id.index()] = true;
                walk.skip_over(node);
            } else if matches!(node.name(), "pre" | "code") {
                walk.skip_over(node);
            }
        }
        MainContent { top, is_left_out }
    }
}

fn tally(document: &Document) -> Vec<Tally> {
    let mut tallies = vec![Tally::default(); document.node_count()];
    let mut open_links = 0;
    let mut walk = document.root().walk();
    while let Some(edge) = walk.next() {
        match edge {
            Edge::Open(node)
                if layout(node) == Layout::Hidden
                    || matches!(node.name(), "svg" | "select" | "textarea") =>
            {
                walk.skip_over(node)
            }
            Edge::Open(node) => open_links += usize::from(node.name() == "a"),
            Edge::Close(node) => {
                open_links -= usize::from(node.name() == "a");
                let own = close(node, tallies[node.id.index()], open_links > 0);
                tallies[node.id.index()] = own;
                if let Some(parent) = node.parent() {
                    add(&mut tallies[parent.id.index()], &own, node);
                }
            }
        }
    }
    tallies
}

fn close(node: Node<'_>, mut own: Tally, is_in_link: bool) -> Tally {
    if let Some(text) = node.own_text() {
        own.text = length(text);
        own.own_text = own.text;
        own.linked = if is_in_link { own.text } else { 0.0 };
        own.own_linked = own.linked;
        return own;
    }
    if own.text > 0.0 || node.first_child().is_some() {
        own.hint = hint(node);
    }
    if is_block(node) {
        let plain = own.own_text - own.own_linked;
        let is_data = matches!(node.name(), "td" | "th" | "pre");
        if plain >= SHORTEST_PROSE && own.own_linked < plain {
            own.prose += own.own_text;
            own.worth += own.own_text - SHORTEST_PROSE / 2.0;
        } else if is_data {
            own.worth += plain / 2.0;
        } else {
            own.worth -= own.own_linked / 2.0;
        }
        own.own_text = 0.0;
        own.own_linked = 0.0;
    }
    own
}

/// A character of Chinese or Japanese says as much as two or three letters.
fn length(text: &str) -> f32 {
    text.bytes()
        .filter(|byte| *byte > b' ' && (byte & 0xc0 != 0x80))
        .map(|byte| if byte >= 0xe3 { 2.5 } else { 1.0 })
        .sum()
}

fn is_block(node: Node<'_>) -> bool {
    layout(node) == Layout::Block && node.name() != "br"
}

fn add(parent: &mut Tally, child: &Tally, node: Node<'_>) {
    parent.text += child.text;
    parent.linked += child.linked;
    parent.own_text += child.own_text;
    parent.own_linked += child.own_linked;
    let is_paragraph = matches!(
        node.name(),
        "p" | "li" | "ul" | "ol" | "blockquote" | "pre" | "td" | "tr" | "tbody" | "table"
    ) || !is_block(node);
    let fading = if is_paragraph { 1.0 } else { FADING };
    match child.hint {
        // It would be left out, so it counts neither way.
        Hint::Aside | Hint::Comments => {}
        _ => parent.worth += child.worth * fading,
    }
    parent.prose += child.prose;
}

fn best<'a>(root: Node<'a>, tallies: &[Tally]) -> Option<Node<'a>> {
    let mut best = None;
    let mut best_worth = 0.0;
    let mut weights = vec![1.0];
    for edge in root.walk() {
        let Edge::Open(node) = edge else {
            weights.pop();
            continue;
        };
        let own = &tallies[node.id.index()];
        let inherited: f32 = weights.last().copied().unwrap_or(1.0);
        let weight = match own.hint {
            Hint::Comments => inherited.min(IN_AN_ASIDE / 5.0),
            Hint::Aside => inherited.min(IN_AN_ASIDE),
            Hint::Body => 1.0,
            Hint::Content | Hint::None => inherited,
        };
        weights.push(weight);
        let bonus = match own.hint {
            Hint::Body => 1.5,
            Hint::Content => 1.1,
            _ => 1.0,
        };
        let worth = own.worth * weight * bonus;
        if worth > best_worth && node.name() != "p" {
            (best, best_worth) = (Some(node), worth);
        }
    }
    best
}

fn is_clutter(node: Node<'_>, own: &Tally, whole: &Tally) -> bool {
    if !node.is_element()
        || own.prose > whole.prose / 2.0 && own.hint != Hint::Comments && own.hint != Hint::Aside
    {
        return false;
    }
    match node.name() {
        _ if matches!(own.hint, Hint::Aside | Hint::Comments) => true,
        "h1" | "form" => true,
        "div" | "section" | "ul" | "ol" | "article" => {
            own.link_share() > 0.5 && own.prose < own.text / 2.0
        }
        "p" | "h2" | "h3" | "h4" | "h5" | "h6" => own.link_share() > 0.8,
        _ => false,
    }
}
