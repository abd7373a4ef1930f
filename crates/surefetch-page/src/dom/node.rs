//! Reading the tree.

use std::cell::{Cell, OnceCell};
use std::fmt;
use std::iter::successors;

use html5ever::{LocalName, local_name};

use super::tree::{Attribute, Content, NodeId, Slot, Tree};
use super::{tokens, xml};
use crate::limits::{self, TooComplex};

pub(crate) struct Document {
    slots: Vec<Slot>,
    attributes: Vec<Attribute>,
    text: String,
    /// The size of the page that it was parsed from.
    pub size: usize,
    pub is_xml: bool,
    /// Each node's place in the page's order, by its index.
    positions: OnceCell<Vec<u32>>,
    steps_left: Cell<u64>,
}

impl Document {
    pub fn of_html(html: &str) -> Result<Document, TooComplex> {
        if html.len() > limits::LARGEST_PAGE {
            return Err(TooComplex::Nodes);
        }
        Ok(Document::of(tokens::parse(html)?, html.len()))
    }

    pub fn of_xml(xml: &str) -> Result<Document, TooComplex> {
        if xml.len() > limits::LARGEST_PAGE {
            return Err(TooComplex::Nodes);
        }
        Ok(Document {
            is_xml: true,
            ..Document::of(xml::parse(xml)?, xml.len())
        })
    }

    pub fn node_count(&self) -> usize {
        self.slots.len()
    }

    fn of(tree: Tree, size: usize) -> Document {
        let text =
            simdutf8::basic::from_utf8(&tree.bytes).expect("only whole characters are stored");
        Document {
            slots: tree.slots,
            attributes: tree.attributes,
            text: text.into(),
            size,
            is_xml: false,
            positions: OnceCell::new(),
            steps_left: Cell::new(u64::MAX),
        }
    }

    pub fn root(&self) -> Node<'_> {
        Node {
            document: self,
            id: NodeId::ROOT,
        }
    }

    /// From now on, the tree looks empty once the steps are used up. So any work on it ends soon.
    pub fn start_counting(&self) {
        self.steps_left.set(limits::most_steps(self.size));
    }

    pub fn stop_counting(&self) -> Result<(), TooComplex> {
        if self.steps_left.replace(u64::MAX) == 0 {
            Err(TooComplex::Selecting)
        } else {
            Ok(())
        }
    }

    /// Returns whether there were so many left.
    pub fn take_steps(&self, steps: usize) -> bool {
        self.steps_left
            .set(self.steps_left.get().saturating_sub(steps as u64));
        self.steps_left.get() > 0
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    pub document: &'a Document,
    pub id: NodeId,
}

#[derive(Clone, Copy)]
pub(crate) enum Edge<'a> {
    Open(Node<'a>),
    Close(Node<'a>),
}

impl<'a> Node<'a> {
    pub(super) fn slot(self) -> &'a Slot {
        &self.document.slots[self.id.index()]
    }

    fn step_to(self, id: Option<NodeId>) -> Option<Node<'a>> {
        let node = Node { id: id?, ..self };
        self.document.take_steps(1).then_some(node)
    }

    pub fn parent(self) -> Option<Node<'a>> {
        self.step_to(self.slot().parent)
    }

    pub fn previous(self) -> Option<Node<'a>> {
        self.step_to(self.slot().previous)
    }

    pub fn next(self) -> Option<Node<'a>> {
        self.step_to(self.slot().next)
    }

    pub fn first_child(self) -> Option<Node<'a>> {
        self.step_to(self.slot().first_child)
    }

    pub fn children(self) -> impl Iterator<Item = Node<'a>> {
        successors(self.first_child(), |node| node.next())
    }

    /// Opens and closes this node and all in it, in the page's order.
    pub fn walk(self) -> Walk<'a> {
        Walk {
            top: self.id,
            next: Some(Edge::Open(self)),
        }
    }

    /// This node and all in it.
    pub fn subtree(self) -> impl Iterator<Item = Node<'a>> {
        successors(Some(self), move |node| node.following_within(self))
    }

    #[inline]
    fn following_within(mut self, top: Node<'a>) -> Option<Node<'a>> {
        if let Some(child) = self.first_child() {
            return Some(child);
        }
        while self != top {
            if let Some(next) = self.next() {
                return Some(next);
            }
            self = self.parent()?;
        }
        None
    }

    /// The elements among those.
    pub fn elements(self) -> impl Iterator<Item = Node<'a>> {
        self.subtree().filter(|node| node.is_element())
    }

    pub fn is_element(self) -> bool {
        matches!(self.slot().content, Content::Element { .. })
    }

    /// An element's name. Any other node has an empty one.
    pub fn tag(self) -> &'a LocalName {
        static NONE: LocalName = local_name!("");
        match &self.slot().content {
            Content::Element { name, .. } => name,
            _ => &NONE,
        }
    }

    pub fn name(self) -> &'a str {
        self.tag()
    }

    /// A text node's text, as it stands.
    pub fn own_text(self) -> Option<&'a str> {
        match self.slot().content {
            Content::Text(span) => Some(&self.document.text[span.range()]),
            _ => None,
        }
    }

    /// All the text in it, shown or not, as it stands.
    pub fn raw_text(self) -> String {
        let text: String = self.subtree().filter_map(Node::own_text).collect();
        self.document.take_steps(text.len() / 8);
        text
    }

    fn stored_attributes(self) -> &'a [Attribute] {
        match self.slot().content {
            Content::Element { attributes, .. } => &self.document.attributes[attributes.range()],
            _ => &[],
        }
    }

    pub fn attributes(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let text = &self.document.text;
        self.stored_attributes().iter().map(|attribute| {
            (
                &text[attribute.name.range()],
                &text[attribute.value.range()],
            )
        })
    }

    pub fn attribute_at(self, index: usize) -> Option<(&'a str, &'a str)> {
        let attribute = self.stored_attributes().get(index)?;
        Some((
            &self.document.text[attribute.name.range()],
            &self.document.text[attribute.value.range()],
        ))
    }

    /// Its place in the page's order.
    pub fn position(self) -> u32 {
        let number_all = || {
            let mut positions = vec![0; self.document.node_count()];
            for (position, node) in (0..).zip(self.document.root().subtree()) {
                positions[node.id.index()] = position;
            }
            positions
        };
        self.document.take_steps(1);
        self.document.positions.get_or_init(number_all)[self.id.index()]
    }

    /// The name's letter case does not count.
    pub fn attribute(self, name: &str) -> Option<&'a str> {
        let text = &self.document.text;
        let stored = self.stored_attributes();
        self.document.take_steps(stored.len() / 8);
        let found = stored.iter().find(|attribute| {
            text.as_bytes()[attribute.name.range()].eq_ignore_ascii_case(name.as_bytes())
        })?;
        self.document.take_steps(found.value.range().len() / 64);
        Some(&text[found.value.range()])
    }
}

impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Node<'_> {}

impl fmt::Debug for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{}>", self.name())
    }
}

pub(crate) struct Walk<'a> {
    top: NodeId,
    next: Option<Edge<'a>>,
}

impl<'a> Walk<'a> {
    /// Goes on after the node that was just opened, without its content and without closing it.
    pub fn skip_over(&mut self, node: Node<'a>) {
        self.next = self.after(node);
    }

    fn after(&self, node: Node<'a>) -> Option<Edge<'a>> {
        if node.id == self.top {
            return None;
        }
        match node.next() {
            Some(next) => Some(Edge::Open(next)),
            None => node.parent().map(Edge::Close),
        }
    }
}

impl<'a> Iterator for Walk<'a> {
    type Item = Edge<'a>;

    fn next(&mut self) -> Option<Edge<'a>> {
        let edge = self.next?;
        self.next = match edge {
            Edge::Open(node) => Some(node.first_child().map_or(Edge::Close(node), Edge::Open)),
            Edge::Close(node) => self.after(node),
        };
        Some(edge)
    }
}
