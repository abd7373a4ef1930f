//! Passes html5gum's tokens to html5ever's tree builder, and stops at the limits.

use std::collections::HashMap;

use html5ever::tokenizer::states::RawKind;
use html5ever::tokenizer::{Doctype, Tag, TagKind, Token, TokenSink, TokenSinkResult};
use html5ever::tree_builder::{TreeBuilder, TreeBuilderOpts};
use html5ever::{LocalName, QualName, local_name, ns};
use html5gum::{Emitter, State, Tokenizer};

use super::sink::{Handle, Sink, Site};
use super::tree::{Attribute, Content, NodeId, Span, Tree};
use crate::limits::{self, TooComplex};

/// The builder compares a new formatting element with each open one, in a way that the sink does not see.
const STEPS_TO_COMPARE: u64 = 8;

pub(super) fn parse(html: &str) -> Result<Tree, TooComplex> {
    let site = Site::new(Tree::for_page(html.len()));
    let most_steps = limits::most_steps(html.len());
    let builder = TreeBuilder::new(
        Sink {
            site: &site,
            root: NodeId::ROOT,
        },
        TreeBuilderOpts::default(),
    );
    let mut noscripts = Vec::new();
    Feeder::new(builder, most_steps, &mut noscripts).feed(html.as_bytes())?;
    for noscript in noscripts {
        parse_noscript(&site, noscript, most_steps)?;
    }
    Ok(site.tree.into_inner())
}

/// To a browser its content is text, which leaves the rest of the page as it is. It is parsed afterwards, so that
/// selectors can find the images and links in it.
fn parse_noscript(site: &Site, noscript: NodeId, most_steps: u64) -> Result<(), TooComplex> {
    let mut tree = site.tree.borrow_mut();
    let Some(text) = tree[noscript].first_child else {
        return Ok(());
    };
    let Content::Text(span) = tree[text].content else {
        return Ok(());
    };
    let markup = tree.bytes[span.range()].to_vec();
    tree.detach(text);
    let root = tree.add(Content::Root);
    drop(tree);

    let options = TreeBuilderOpts {
        scripting_enabled: false,
        ..TreeBuilderOpts::default()
    };
    let context = Handle::new(noscript, local_name!("div"));
    let builder = TreeBuilder::new_for_fragment(Sink { site, root }, context, None, options);
    Feeder::new(builder, most_steps, &mut Vec::new()).feed(&markup)?;

    let mut tree = site.tree.borrow_mut();
    if let Some(fragment) = tree[root].first_child {
        tree.move_children(fragment, noscript);
    }
    Ok(())
}

struct Feeder<'a> {
    builder: TreeBuilder<Handle, Sink<'a>>,
    site: &'a Site,
    most_steps: u64,
    noscripts: &'a mut Vec<NodeId>,
    excess: Option<TooComplex>,
    /// The text since the last tag.
    text: Vec<u8>,
    /// The element, such as a script, whose text goes straight into the tree.
    raw_parent: Option<NodeId>,
    tag: OpenTag,
    last_start_tag: Vec<u8>,
    doctype: OpenDoctype,
    /// The builder repeats at most three formatting elements that are alike, so those must have one ticket.
    formatting_tickets: HashMap<Vec<u8>, html5ever::Attribute>,
}

/// The tag that is being read. Its attributes' spans count from the start of its own bytes.
#[derive(Default)]
struct OpenTag {
    is_end: bool,
    is_self_closing: bool,
    name: Vec<u8>,
    bytes: Vec<u8>,
    attributes: Vec<Attribute>,
}

#[derive(Default)]
struct OpenDoctype {
    name: Vec<u8>,
    public_id: Option<Vec<u8>>,
    system_id: Option<Vec<u8>>,
    force_quirks: bool,
}

fn text_of(bytes: &[u8]) -> &str {
    // The input is text, and tokens end between its characters.
    simdutf8::basic::from_utf8(bytes).unwrap_or_default()
}

impl<'a> Feeder<'a> {
    fn new(
        builder: TreeBuilder<Handle, Sink<'a>>,
        most_steps: u64,
        noscripts: &'a mut Vec<NodeId>,
    ) -> Feeder<'a> {
        Feeder {
            site: builder.sink.site,
            builder,
            most_steps,
            noscripts,
            excess: None,
            text: Vec::new(),
            raw_parent: None,
            tag: OpenTag::default(),
            last_start_tag: Vec::new(),
            doctype: OpenDoctype::default(),
            formatting_tickets: HashMap::new(),
        }
    }

    fn feed(self, html: &[u8]) -> Result<(), TooComplex> {
        match Tokenizer::new_with_emitter(html, self).next() {
            Some(Ok(excess)) => Err(excess),
            None => Ok(()),
        }
    }

    fn send(&mut self, token: Token) -> TokenSinkResult<Handle> {
        let result = self.builder.process_token(token, 1);
        self.excess = self.excess.or(self.site.tree.borrow().excess);
        if self.site.steps.get() > self.most_steps {
            self.excess.get_or_insert(TooComplex::Parsing);
        }
        result
    }

    fn send_text(&mut self) {
        let raw_parent = self.raw_parent.take();
        if self.text.is_empty() {
            return;
        }
        if let Some(parent) = raw_parent {
            let mut tree = self.site.tree.borrow_mut();
            let text = tree.store(&self.text);
            tree.attach_text(parent, None, text);
        } else {
            let _ = self.send(Token::CharacterTokens(text_of(&self.text).into()));
        }
        self.text.clear();
    }

    fn begin_tag(&mut self, is_end: bool) {
        self.tag.is_end = is_end;
        self.tag.is_self_closing = false;
        self.tag.name.clear();
        self.tag.bytes.clear();
        self.tag.attributes.clear();
    }

    /// Stores the tag's attributes, and returns their ticket with the few that steer the builder.
    fn attributes_for_builder(&mut self, name: &LocalName) -> Vec<html5ever::Attribute> {
        if self.tag.is_end || self.tag.attributes.is_empty() {
            return Vec::new();
        }
        let mut passed = vec![if is_formatting(name) {
            self.formatting_ticket()
        } else {
            self.new_ticket()
        }];
        let steering: &[&str] = match *name {
            local_name!("input") => &["type"],
            local_name!("template") => &["shadowrootmode"],
            _ => return passed,
        };
        for attribute in &self.tag.attributes {
            let name = text_of(&self.tag.bytes[attribute.name.range()]);
            if steering.contains(&name) {
                passed.push(html5ever::Attribute {
                    name: QualName::new(None, ns!(), name.into()),
                    value: text_of(&self.tag.bytes[attribute.value.range()]).into(),
                });
            }
        }
        passed
    }

    fn formatting_ticket(&mut self) -> html5ever::Attribute {
        if let Some(ticket) = self.formatting_tickets.get(&self.tag.bytes) {
            return ticket.clone();
        }
        let ticket = self.new_ticket();
        self.formatting_tickets
            .insert(self.tag.bytes.clone(), ticket.clone());
        ticket
    }

    fn new_ticket(&self) -> html5ever::Attribute {
        let mut tree = self.site.tree.borrow_mut();
        let offset = tree.store(&self.tag.bytes).start;
        let moved = |span: Span| Span {
            start: span.start + offset,
            end: span.end + offset,
        };
        let first = tree.attributes.len();
        tree.attributes
            .extend(self.tag.attributes.iter().map(|attribute| Attribute {
                name: moved(attribute.name),
                value: moved(attribute.value),
            }));
        if tree.attributes.len() > limits::MOST_NODES {
            tree.excess.get_or_insert(TooComplex::Nodes);
        }
        self.site.ticket(Span::new(first, tree.attributes.len()))
    }
}

/// A link is one too, but each closes the one before it.
fn is_formatting(name: &LocalName) -> bool {
    matches!(
        *name,
        local_name!("b")
            | local_name!("big")
            | local_name!("code")
            | local_name!("em")
            | local_name!("font")
            | local_name!("i")
            | local_name!("s")
            | local_name!("small")
            | local_name!("strike")
            | local_name!("strong")
            | local_name!("tt")
            | local_name!("u")
    )
}

impl Emitter for Feeder<'_> {
    /// The only thing that is handed back is a reason to stop.
    type Token = TooComplex;

    fn pop_token(&mut self) -> Option<TooComplex> {
        self.excess
    }

    fn emit_string(&mut self, text: &[u8]) {
        // A browser drops a NUL, which always comes by itself.
        if text != b"\0" {
            self.text.extend_from_slice(text);
        }
    }

    fn emit_eof(&mut self) {
        self.send_text();
        let _ = self.send(Token::EOFToken);
    }

    fn init_start_tag(&mut self) {
        self.begin_tag(false);
    }

    fn init_end_tag(&mut self) {
        self.begin_tag(true);
    }

    fn push_tag_name(&mut self, part: &[u8]) {
        self.tag.name.extend_from_slice(part);
    }

    fn set_self_closing(&mut self) {
        self.tag.is_self_closing = true;
    }

    fn init_attribute(&mut self) {
        // This keeps two different sets of attributes from having the same bytes.
        self.tag.bytes.push(0);
        let here = Span::new(self.tag.bytes.len(), self.tag.bytes.len());
        self.tag.attributes.push(Attribute {
            name: here,
            value: Span::default(),
        });
        if self.tag.attributes.len() > limits::MOST_ATTRIBUTES {
            self.excess = Some(TooComplex::Attributes);
        }
    }

    fn push_attribute_name(&mut self, part: &[u8]) {
        self.tag.bytes.extend_from_slice(part);
        if let Some(attribute) = self.tag.attributes.last_mut() {
            attribute.name.end = self.tag.bytes.len() as u32;
        }
    }

    fn push_attribute_value(&mut self, part: &[u8]) {
        let Some(attribute) = self.tag.attributes.last_mut() else {
            return;
        };
        if attribute.value.end == 0 {
            self.tag.bytes.push(b'=');
            attribute.value.start = self.tag.bytes.len() as u32;
        }
        self.tag.bytes.extend_from_slice(part);
        attribute.value.end = self.tag.bytes.len() as u32;
    }

    fn emit_current_tag(&mut self) -> Option<State> {
        self.send_text();
        let name = LocalName::from(text_of(&self.tag.name));
        if is_formatting(&name) {
            let depth = self.site.tree.borrow()[self.site.newest_element.get()].depth;
            self.site.count_steps(u64::from(depth) * STEPS_TO_COMPARE);
        }
        let tag = Tag {
            kind: if self.tag.is_end {
                TagKind::EndTag
            } else {
                TagKind::StartTag
            },
            attrs: self.attributes_for_builder(&name),
            name: name.clone(),
            self_closing: self.tag.is_self_closing,
            had_duplicate_attributes: false,
        };
        let state = match self.send(Token::TagToken(tag)) {
            TokenSinkResult::Plaintext => return Some(State::PlainText),
            TokenSinkResult::RawData(RawKind::Rcdata) => State::RcData,
            TokenSinkResult::RawData(RawKind::Rawtext) => State::RawText,
            TokenSinkResult::RawData(_) => State::ScriptData,
            _ => return None,
        };
        self.last_start_tag.clone_from(&self.tag.name);
        self.raw_parent = Some(self.site.newest_element.get());
        if name == local_name!("noscript") {
            self.noscripts.extend(self.raw_parent);
        }
        Some(state)
    }

    fn current_is_appropriate_end_tag_token(&mut self) -> bool {
        self.tag.is_end && self.tag.name == self.last_start_tag
    }

    fn adjusted_current_node_present_but_not_in_html_namespace(&mut self) -> bool {
        self.builder
            .adjusted_current_node_present_but_not_in_html_namespace()
    }

    fn init_doctype(&mut self) {
        self.doctype = OpenDoctype::default();
    }

    fn push_doctype_name(&mut self, part: &[u8]) {
        self.doctype.name.extend_from_slice(part);
    }

    fn set_doctype_public_identifier(&mut self, id: &[u8]) {
        self.doctype.public_id = Some(id.into());
    }

    fn set_doctype_system_identifier(&mut self, id: &[u8]) {
        self.doctype.system_id = Some(id.into());
    }

    fn push_doctype_public_identifier(&mut self, part: &[u8]) {
        self.doctype
            .public_id
            .get_or_insert_default()
            .extend_from_slice(part);
    }

    fn push_doctype_system_identifier(&mut self, part: &[u8]) {
        self.doctype
            .system_id
            .get_or_insert_default()
            .extend_from_slice(part);
    }

    fn set_force_quirks(&mut self) {
        self.doctype.force_quirks = true;
    }

    fn emit_current_doctype(&mut self) {
        self.send_text();
        let OpenDoctype {
            name,
            public_id,
            system_id,
            force_quirks,
        } = std::mem::take(&mut self.doctype);
        let _ = self.send(Token::DoctypeToken(Doctype {
            name: Some(text_of(&name).into()),
            public_id: public_id.map(|id| text_of(&id).into()),
            system_id: system_id.map(|id| text_of(&id).into()),
            force_quirks,
        }));
    }

    // Errors, comments and processing instructions are no part of the tree.

    fn should_emit_errors(&mut self) -> bool {
        false
    }
    fn emit_error(&mut self, _: html5gum::Error) {}
    fn set_last_start_tag(&mut self, _: Option<&[u8]>) {}
    fn init_comment(&mut self) {}
    fn push_comment(&mut self, _: &[u8]) {}
    fn emit_current_comment(&mut self) {}
    fn init_processing_instruction(&mut self) {}
    fn push_processing_instruction_target(&mut self, _: &[u8]) {}
    fn push_processing_instruction_data(&mut self, _: &[u8]) {}
    fn emit_current_processing_instruction(&mut self) {}
}
