//! Carries out what html5ever's tree builder decides.
//!
//! The builder needs hardly any attribute, and copying each for it would cost more than all the rest. So the attributes
//! go straight into the tree, and a tag carries only a ticket for them.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use html5ever::interface::{ElementFlags, NodeOrText, QuirksMode, TreeSink};
use html5ever::tendril::StrTendril;
use html5ever::{Attribute, ExpandedName, LocalName, Namespace, QualName, local_name, ns};

use super::tree::{Content, NodeId, Span, Tree};

pub(super) struct Site {
    pub tree: RefCell<Tree>,
    /// The attributes that each ticket stands for.
    tickets: RefCell<Vec<Span>>,
    template_contents: RefCell<HashMap<NodeId, NodeId>>,
    pub newest_element: Cell<NodeId>,
    pub steps: Cell<u64>,
}

impl Site {
    pub fn new(tree: Tree) -> Site {
        Site {
            tree: RefCell::new(tree),
            tickets: RefCell::default(),
            template_contents: RefCell::default(),
            newest_element: Cell::new(NodeId::ROOT),
            steps: Cell::new(0),
        }
    }

    pub fn count_steps(&self, steps: u64) {
        self.steps.set(self.steps.get() + steps);
    }

    /// Its value is a number in digits of seven bits, which are valid text and need no allocation.
    pub fn ticket(&self, attributes: Span) -> Attribute {
        let mut tickets = self.tickets.borrow_mut();
        let digits = [21, 14, 7, 0].map(|shift| (tickets.len() >> shift) as u8 & 0x7f);
        tickets.push(attributes);
        Attribute {
            name: QualName::new(None, ns!(), local_name!("")),
            value: str::from_utf8(&digits).unwrap_or_default().into(),
        }
    }

    fn redeem(&self, attributes: &[Attribute]) -> Span {
        let Some(ticket) = attributes.first() else {
            return Span::default();
        };
        let number = ticket
            .value
            .bytes()
            .fold(0, |number, digit| number << 7 | usize::from(digit));
        self.tickets.borrow()[number]
    }
}

#[derive(Clone)]
pub(super) struct Handle {
    id: NodeId,
    namespace: Namespace,
    name: LocalName,
}

impl Handle {
    pub fn new(id: NodeId, name: LocalName) -> Handle {
        Handle {
            id,
            namespace: ns!(html),
            name,
        }
    }
}

pub(super) struct Sink<'a> {
    pub site: &'a Site,
    pub root: NodeId,
}

impl Sink<'_> {
    fn insert(&self, parent: NodeId, next: Option<NodeId>, child: NodeOrText<Handle>) {
        let mut tree = self.site.tree.borrow_mut();
        match child {
            NodeOrText::AppendNode(node) => tree.attach(parent, next, node.id),
            NodeOrText::AppendText(text) => {
                let text = tree.store(text.as_bytes());
                tree.attach_text(parent, next, text);
            }
        }
    }
}

impl TreeSink for Sink<'_> {
    type Handle = Handle;
    type Output = ();
    type ElemName<'a>
        = ExpandedName<'a>
    where
        Self: 'a;

    fn finish(self) {}

    fn parse_error(&self, _: Cow<'static, str>) {}

    fn get_document(&self) -> Handle {
        Handle::new(self.root, local_name!(""))
    }

    /// The builder's searches through the open elements all come through here or through `same_node`.
    fn elem_name<'a>(&'a self, element: &'a Handle) -> ExpandedName<'a> {
        self.site.count_steps(1);
        ExpandedName {
            ns: &element.namespace,
            local: &element.name,
        }
    }

    fn same_node(&self, one: &Handle, other: &Handle) -> bool {
        self.site.count_steps(1);
        one.id == other.id
    }

    fn create_element(
        &self,
        name: QualName,
        attributes: Vec<Attribute>,
        flags: ElementFlags,
    ) -> Handle {
        let mut tree = self.site.tree.borrow_mut();
        let id = tree.add(Content::Element {
            name: name.local.clone(),
            attributes: self.site.redeem(&attributes),
            is_html: name.ns == ns!(html),
        });
        // A browser shows a template that is a shadow root, and no other.
        let is_shadow_root = || {
            attributes
                .iter()
                .any(|attribute| &*attribute.name.local == "shadowrootmode")
        };
        if flags.template && !is_shadow_root() {
            self.site
                .template_contents
                .borrow_mut()
                .insert(id, tree.add(Content::Root));
        }
        self.site.newest_element.set(id);
        Handle {
            id,
            namespace: name.ns,
            name: name.local,
        }
    }

    fn create_comment(&self, _: StrTendril) -> Handle {
        unreachable!("comments are never passed on")
    }

    fn create_pi(&self, _: StrTendril, _: StrTendril) -> Handle {
        unreachable!("processing instructions are never passed on")
    }

    fn append(&self, parent: &Handle, child: NodeOrText<Handle>) {
        self.insert(parent.id, None, child);
    }

    fn append_before_sibling(&self, sibling: &Handle, child: NodeOrText<Handle>) {
        let parent = self.site.tree.borrow()[sibling.id].parent;
        if let Some(parent) = parent {
            self.insert(parent, Some(sibling.id), child);
        }
    }

    fn append_based_on_parent_node(
        &self,
        element: &Handle,
        previous: &Handle,
        child: NodeOrText<Handle>,
    ) {
        let has_parent = self.site.tree.borrow()[element.id].parent.is_some();
        if has_parent {
            self.append_before_sibling(element, child);
        } else {
            self.append(previous, child);
        }
    }

    fn append_doctype_to_document(&self, _: StrTendril, _: StrTendril, _: StrTendril) {}

    fn get_template_contents(&self, template: &Handle) -> Handle {
        match self.site.template_contents.borrow().get(&template.id) {
            Some(&contents) => Handle::new(contents, local_name!("")),
            None => template.clone(),
        }
    }

    fn allow_declarative_shadow_roots(&self, _: &Handle) -> bool {
        false
    }

    fn set_quirks_mode(&self, _: QuirksMode) {}

    /// The first attribute of a name is the one that counts, so the new ones simply go after the old.
    fn add_attrs_if_missing(&self, element: &Handle, added: Vec<Attribute>) {
        let tree = &mut *self.site.tree.borrow_mut();
        let Content::Element { attributes, .. } = &mut tree.slots[element.id.index()].content
        else {
            return;
        };
        let added = self.site.redeem(&added).range();
        if added.is_empty() || attributes.range().len() + added.len() > MOST_MERGED_ATTRIBUTES {
            return;
        }
        let start = tree.attributes.len();
        tree.attributes.extend_from_within(attributes.range());
        tree.attributes.extend_from_within(added);
        *attributes = Span::new(start, tree.attributes.len());
    }

    fn remove_from_parent(&self, node: &Handle) {
        self.site.tree.borrow_mut().detach(node.id);
    }

    fn reparent_children(&self, from: &Handle, to: &Handle) {
        let moved = self.site.tree.borrow_mut().move_children(from.id, to.id);
        self.site.count_steps(moved);
    }
}

/// Each further `<body>` tag copies them.
const MOST_MERGED_ATTRIBUTES: usize = 64;
