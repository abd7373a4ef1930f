//! CSS selectors on the tree, parsed and matched by Servo's `selectors`.

use std::fmt;
use std::iter::successors;

use cssparser::{ParseError, ToCss};
use html5ever::LocalName;
use precomputed_hash::PrecomputedHash;
use selectors::attr::{AttrSelectorOperation, CaseSensitivity, NamespaceConstraint};
use selectors::bloom::BloomFilter;
use selectors::matching::{
    self, ElementSelectorFlags, MatchingContext, MatchingForInvalidation, MatchingMode,
    NeedsSelectorFlags, QuirksMode, SelectorCaches,
};
use selectors::parser::{self, ParseRelative, SelectorList, SelectorParseErrorKind};
use selectors::{Element, OpaqueElement};

use super::node::Node;
use super::tree::Content;

#[derive(Clone, Debug)]
pub(crate) struct Css(SelectorList<Dialect>);

impl Css {
    pub fn parse(text: &str) -> Option<Css> {
        let mut input = cssparser::Parser::new(text);
        SelectorList::parse(&Dialect, &mut input, ParseRelative::No)
            .ok()
            .map(Css)
    }

    /// The matches among `scope` and what it holds, in the page's order.
    pub fn select<'a>(&self, scope: Node<'a>) -> impl Iterator<Item = Node<'a>> {
        let mut caches = SelectorCaches::default();
        let mut candidates = scope.elements();
        std::iter::from_fn(move || {
            let mut context = MatchingContext::new(
                MatchingMode::Normal,
                None,
                &mut caches,
                QuirksMode::NoQuirks,
                NeedsSelectorFlags::No,
                MatchingForInvalidation::No,
            );
            context.scope_element = scope.is_element().then(|| scope.opaque());
            candidates
                .find(|element| matching::matches_selector_list(&self.0, *element, &mut context))
        })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Dialect;

impl parser::SelectorImpl for Dialect {
    type ExtraMatchingData<'a> = ();
    type AttrValue = Word;
    type Identifier = Word;
    type LocalName = Word;
    type NamespacePrefix = Word;
    type NamespaceUrl = Word;
    type BorrowedNamespaceUrl = Word;
    type BorrowedLocalName = Word;
    type NonTSPseudoClass = Contains;
    type PseudoElement = NoPseudoElement;
}

impl<'i> parser::Parser<'i> for Dialect {
    type Impl = Dialect;
    type Error = SelectorParseErrorKind;

    fn parse_is_and_where(&self) -> bool {
        true
    }

    fn parse_has(&self) -> bool {
        true
    }

    fn parse_nth_child_of(&self) -> bool {
        true
    }

    /// A mistake inside `:is()` would otherwise match nothing, without a word.
    fn allow_forgiving_selectors(&self) -> bool {
        false
    }

    fn parse_non_ts_functional_pseudo_class(
        &self,
        name: &str,
        input: &mut cssparser::Parser<'i>,
        _: bool,
    ) -> Result<Contains, ParseError<Self::Error>> {
        if !name.eq_ignore_ascii_case("contains") {
            return Err(ParseError::custom(
                SelectorParseErrorKind::UnsupportedPseudoClassOrElement,
            ));
        }
        Ok(Contains(input.expect_ident_or_string()?.to_string()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Word(LocalName);

impl From<&str> for Word {
    fn from(text: &str) -> Word {
        Word(text.into())
    }
}

impl AsRef<str> for Word {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl PrecomputedHash for Word {
    fn precomputed_hash(&self) -> u32 {
        self.0.precomputed_hash()
    }
}

impl ToCss for Word {
    fn to_css<W: fmt::Write>(&self, out: &mut W) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// `:contains("text")`, which Scrapy and jQuery have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Contains(String);

impl parser::NonTSPseudoClass for Contains {
    fn is_active_or_hover(&self) -> bool {
        false
    }

    fn is_user_action_state(&self) -> bool {
        false
    }
}

impl ToCss for Contains {
    fn to_css<W: fmt::Write>(&self, out: &mut W) -> fmt::Result {
        write!(out, ":contains({:?})", self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum NoPseudoElement {}

impl parser::PseudoElement for NoPseudoElement {}

impl ToCss for NoPseudoElement {
    fn to_css<W: fmt::Write>(&self, _: &mut W) -> fmt::Result {
        match *self {}
    }
}

impl Element for Node<'_> {
    type Impl = Dialect;

    fn opaque(&self) -> OpaqueElement {
        OpaqueElement::new(self.slot())
    }

    fn parent_element(&self) -> Option<Self> {
        self.parent().filter(|parent| parent.is_element())
    }

    fn prev_sibling_element(&self) -> Option<Self> {
        successors(self.previous(), |node| node.previous()).find(|node| node.is_element())
    }

    fn next_sibling_element(&self) -> Option<Self> {
        successors(self.next(), |node| node.next()).find(|node| node.is_element())
    }

    fn first_element_child(&self) -> Option<Self> {
        self.children().find(|node| node.is_element())
    }

    /// No element here hosts a shadow tree, so only the filter for `:has()` asks. It takes an empty tree as proof that
    /// its own emptiness is right, and then rejects every match. Given a child, it learns that we have no hashes for it.
    fn first_element_child_in_shadow_tree(&self) -> Option<Self> {
        self.first_element_child()
    }

    fn is_html_element_in_html_document(&self) -> bool {
        matches!(self.slot().content, Content::Element { is_html: true, .. })
    }

    fn has_local_name(&self, name: &Word) -> bool {
        *self.tag() == name.0 || (self.document.is_xml && self.name().eq_ignore_ascii_case(&name.0))
    }

    fn has_namespace(&self, _: &Word) -> bool {
        true
    }

    fn is_same_type(&self, other: &Self) -> bool {
        self.tag() == other.tag()
    }

    fn attr_matches(
        &self,
        _: &NamespaceConstraint<&Word>,
        name: &Word,
        operation: &AttrSelectorOperation<&Word>,
    ) -> bool {
        self.attribute(&name.0)
            .is_some_and(|value| operation.eval_str(value))
    }

    fn has_id(&self, id: &Word, case: CaseSensitivity) -> bool {
        self.attribute("id")
            .is_some_and(|own| case.eq(own.as_bytes(), id.0.as_bytes()))
    }

    fn has_class(&self, class: &Word, case: CaseSensitivity) -> bool {
        let mut classes = self
            .attribute("class")
            .unwrap_or_default()
            .split_ascii_whitespace();
        classes.any(|own| case.eq(own.as_bytes(), class.0.as_bytes()))
    }

    fn match_non_ts_pseudo_class(
        &self,
        Contains(text): &Contains,
        _: &mut MatchingContext<Dialect>,
    ) -> bool {
        self.raw_text().contains(text)
    }

    fn is_empty(&self) -> bool {
        self.first_child().is_none()
    }

    fn is_root(&self) -> bool {
        self.parent_element().is_none()
    }

    // The rest is about shadow trees, styling and state, which a page at rest does not have.

    fn match_pseudo_element(&self, _: &NoPseudoElement, _: &mut MatchingContext<Dialect>) -> bool {
        false
    }
    fn parent_node_is_shadow_root(&self) -> bool {
        false
    }
    fn containing_shadow_host(&self) -> Option<Self> {
        None
    }
    fn is_pseudo_element(&self) -> bool {
        false
    }
    fn apply_selector_flags(&self, _: ElementSelectorFlags) {}
    fn is_link(&self) -> bool {
        false
    }
    fn is_html_slot_element(&self) -> bool {
        false
    }
    fn has_custom_state(&self, _: &Word) -> bool {
        false
    }
    fn imported_part(&self, _: &Word) -> Option<Word> {
        None
    }
    fn is_part(&self, _: &Word) -> bool {
        false
    }
    fn add_element_unique_hashes(&self, _: &mut BloomFilter) -> bool {
        false
    }
}
