//! How the nodes are stored and linked.

use std::num::NonZeroU32;
use std::ops::{Index, IndexMut, Range};

use html5ever::LocalName;

use crate::limits::{self, TooComplex};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NodeId(NonZeroU32);

impl NodeId {
    pub(super) const ROOT: NodeId = NodeId(NonZeroU32::MIN);

    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// A part of the text, or of the attributes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Span {
        Span {
            start: start as u32,
            end: end as u32,
        }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Attribute {
    pub name: Span,
    pub value: Span,
}

#[derive(Debug)]
pub(super) enum Content {
    /// The page, or a part that is kept out of it, such as a template's.
    Root,
    Element {
        name: LocalName,
        attributes: Span,
        is_html: bool,
    },
    Text(Span),
}

#[derive(Debug)]
pub(super) struct Slot {
    pub content: Content,
    pub parent: Option<NodeId>,
    pub previous: Option<NodeId>,
    pub next: Option<NodeId>,
    pub first_child: Option<NodeId>,
    pub last_child: Option<NodeId>,
    /// As it was when the node was attached.
    pub depth: u32,
}

pub(super) struct Tree {
    pub slots: Vec<Slot>,
    pub attributes: Vec<Attribute>,
    /// All names of attributes, their values and the text.
    pub bytes: Vec<u8>,
    /// The first limit that was passed. Whoever builds the tree stops at it.
    pub excess: Option<TooComplex>,
    most_nodes: usize,
}

impl Tree {
    pub fn for_page(size: usize) -> Tree {
        let mut tree = Tree {
            slots: Vec::with_capacity((size / 48).min(limits::MOST_NODES)),
            attributes: Vec::with_capacity((size / 64).min(limits::MOST_NODES)),
            bytes: Vec::with_capacity(size),
            excess: None,
            most_nodes: limits::most_nodes(size),
        };
        tree.add(Content::Root);
        tree
    }

    pub fn add(&mut self, content: Content) -> NodeId {
        let id = NodeId(NonZeroU32::MIN.saturating_add(self.slots.len() as u32));
        self.slots.push(Slot {
            content,
            parent: None,
            previous: None,
            next: None,
            first_child: None,
            last_child: None,
            depth: 0,
        });
        if self.slots.len() + self.attributes.len() > self.most_nodes {
            self.excess.get_or_insert(TooComplex::Nodes);
        }
        id
    }

    pub fn store(&mut self, text: &[u8]) -> Span {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(text);
        Span::new(start, self.bytes.len())
    }

    /// Puts a node among the parent's children: before `next`, or else last.
    pub fn attach(&mut self, parent: NodeId, next: Option<NodeId>, node: NodeId) {
        self.detach(node);
        let previous = self.child_before(parent, next);
        let depth = self[parent].depth + 1;
        if depth > limits::DEEPEST {
            self.excess.get_or_insert(TooComplex::Depth);
        }
        let slot = &mut self[node];
        slot.parent = Some(parent);
        slot.previous = previous;
        slot.next = next;
        slot.depth = depth;
        self.link(parent, previous, Some(node));
        self.link(parent, Some(node), next);
    }

    /// The same for text, which joins the text before it where the two lie together.
    pub fn attach_text(&mut self, parent: NodeId, next: Option<NodeId>, text: Span) {
        if let Some(previous) = self.child_before(parent, next)
            && let Content::Text(before) = &mut self[previous].content
            && before.end == text.start
        {
            before.end = text.end;
            return;
        }
        let node = self.add(Content::Text(text));
        self.attach(parent, next, node);
    }

    pub fn detach(&mut self, node: NodeId) {
        if let Some(parent) = self[node].parent.take() {
            self.link(parent, self[node].previous, self[node].next);
        }
    }

    /// Returns how many there were.
    pub fn move_children(&mut self, from: NodeId, to: NodeId) -> u64 {
        let mut moved = 0;
        while let Some(child) = self[from].first_child {
            self.attach(to, None, child);
            moved += 1;
        }
        moved
    }

    fn child_before(&self, parent: NodeId, next: Option<NodeId>) -> Option<NodeId> {
        match next {
            Some(next) => self[next].previous,
            None => self[parent].last_child,
        }
    }

    /// Makes two children neighbours. `None` stands for either end.
    fn link(&mut self, parent: NodeId, left: Option<NodeId>, right: Option<NodeId>) {
        match left {
            Some(left) => self[left].next = right,
            None => self[parent].first_child = right,
        }
        match right {
            Some(right) => self[right].previous = left,
            None => self[parent].last_child = left,
        }
    }
}

impl Index<NodeId> for Tree {
    type Output = Slot;

    fn index(&self, id: NodeId) -> &Slot {
        &self.slots[id.index()]
    }
}

impl IndexMut<NodeId> for Tree {
    fn index_mut(&mut self, id: NodeId) -> &mut Slot {
        &mut self.slots[id.index()]
    }
}
