//! Where a field's values come from, and the steps that they go through.

use regex::Regex;
use serde_json::Value;
use serde_json_path::JsonPath;

use crate::article::ArticlePart;
use crate::dom::{Css, Document, Node, XPath, markup};
use crate::limits::{self, TooComplex};
use crate::markdown::{Converter, Markup};
use crate::number::{self, Price};
use crate::product::{self, ProductPart};
use crate::reading::Reading;
use crate::structured::json_within;
use crate::text::shown_text;

#[derive(Clone, Debug)]
pub(super) struct Rule {
    pub source: Source,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub(super) enum Source {
    Css(Vec<Alternative>),
    XPath(XPath),
    Json(JsonPath),
    Ld { kind: String, path: Vec<String> },
    Product(ProductPart),
    Article(ArticlePart),
}

/// One of the selectors in a list with commas.
#[derive(Clone, Debug)]
pub(super) struct Alternative {
    /// `None` stands for the item itself.
    pub css: Option<Css>,
    pub take: Take,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Take {
    Element,
    /// An element that lacks it keeps its place in a list.
    Attribute(String),
    /// One that lacks it is passed over, as in Scrapy.
    AttributeIfAny(String),
    OwnTextNodes,
    AllTextNodes,
}

#[derive(Clone, Debug)]
pub(super) enum Step {
    Json(JsonPath),
    Pattern(Regex),
    Number,
    Url,
    Html,
    Markdown,
}

/// A value on its way through the steps. An element becomes text only when a step needs that.
#[derive(Clone, Debug)]
pub(super) enum Found<'a> {
    Element(Node<'a>),
    Text(String),
    Data(Value),
    /// A step found nothing in a match. In a list it keeps its place.
    Nothing,
    /// A step found several readings. No later match may stand in, since that would be some other thing's value.
    Doubt,
}

/// What a rule reads: the whole page, or one of its items.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub page: &'a Reading<'a>,
    pub item: Option<&'a Found<'a>>,
}

impl<'a> Scope<'a> {
    fn node(self) -> Result<Node<'a>, TooComplex> {
        match self.item {
            Some(Found::Element(element)) => Ok(*element),
            _ => Ok(self.page.document()?.root()),
        }
    }

    fn data(self) -> Result<Option<&'a Value>, TooComplex> {
        match self.item {
            Some(Found::Data(item)) => Ok(Some(item)),
            _ => self.page.json(),
        }
    }
}

type Matches<'a> = Box<dyn Iterator<Item = Found<'a>> + 'a>;

impl Rule {
    /// Passes each value to `take`, in the page's order, for as long as that asks for more.
    pub fn run<'a>(
        &'a self,
        scope: Scope<'a>,
        mut take: impl FnMut(Found<'a>) -> Result<bool, TooComplex>,
    ) -> Result<(), TooComplex> {
        for found in self.source.matches(scope)? {
            let mut values = vec![found];
            for step in &self.steps {
                let mut next = Vec::new();
                for value in values {
                    step.apply(value, scope.page, &mut next)?;
                }
                values = next;
            }
            for value in values {
                if !take(value)? {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

impl Source {
    pub fn gives_elements(&self) -> bool {
        match self {
            Source::Css(alternatives) => alternatives
                .iter()
                .any(|alternative| alternative.take == Take::Element),
            other => matches!(other, Source::XPath(_)),
        }
    }

    fn matches<'a>(&'a self, scope: Scope<'a>) -> Result<Matches<'a>, TooComplex> {
        let page = scope.page;
        Ok(match self {
            Source::Css(alternatives) => css_matches(alternatives, scope.node()?),
            Source::XPath(path) => xpath_matches(path, scope.node()?),
            Source::Json(path) => Box::new(
                scope
                    .data()?
                    .into_iter()
                    .flat_map(|data| path.query(data))
                    .cloned()
                    .map(Found::Data),
            ),
            Source::Ld { kind, path } => {
                let data = page.structured()?;
                let things = data.of_type(|own| own.eq_ignore_ascii_case(kind));
                Box::new(
                    things
                        .flat_map(|thing| data.follow(thing, path))
                        .cloned()
                        .map(Found::Data),
                )
            }
            Source::Product(part) => {
                Box::new(product::part(page, *part)?.map(Found::Data).into_iter())
            }
            Source::Article(part) => {
                Box::new(page.article_part(*part)?.map(Found::Text).into_iter())
            }
        })
    }
}

fn css_matches<'a>(alternatives: &'a [Alternative], scope: Node<'a>) -> Matches<'a> {
    let of_each = |alternative: &'a Alternative| {
        let itself = alternative.css.is_none().then_some(scope);
        let elements = alternative
            .css
            .iter()
            .flat_map(move |css| css.select(scope))
            .chain(itself);
        elements.map(move |element| (element, alternative))
    };
    let last = &alternatives[alternatives.len() - 1];
    let taken = move |(element, alternative): (Node<'a>, &'a Alternative)| match (
        &alternative.take,
        &last.take,
    ) {
        // In `a.next, a.more@href` the attribute is meant for both.
        (Take::Element, Take::Attribute(name) | Take::AttributeIfAny(name))
            if element.attribute(name).is_some() =>
        {
            last.take.of(element)
        }
        (own, _) => own.of(element),
    };
    if let [only] = alternatives {
        return Box::new(of_each(only).flat_map(taken));
    }
    let mut all: Vec<_> = alternatives.iter().flat_map(of_each).collect();
    all.sort_by_key(|(element, _)| element.position());
    all.dedup_by(|(one, first), (other, second)| {
        one == other && (first.take == second.take || second.take == Take::Element)
    });
    Box::new(all.into_iter().flat_map(taken))
}

impl Take {
    fn of<'a>(&self, element: Node<'a>) -> Vec<Found<'a>> {
        let text = |node: Node<'_>| {
            node.own_text()
                .map(str::trim)
                .filter(|text| !text.is_empty())
                .map(|text| Found::Text(text.into()))
        };
        match self {
            Take::Element => vec![Found::Element(element)],
            Take::Attribute(name) if element.attribute(name).is_none() => vec![Found::Nothing],
            Take::Attribute(name) | Take::AttributeIfAny(name) => Vec::from_iter(
                element
                    .attribute(name)
                    .map(|value| Found::Text(value.trim().into())),
            ),
            Take::OwnTextNodes => element.children().filter_map(text).collect(),
            Take::AllTextNodes => element.subtree().filter_map(text).collect(),
        }
    }
}

fn xpath_matches<'a>(path: &XPath, scope: Node<'a>) -> Matches<'a> {
    use xpath_eval::Value::{Boolean, NodeSet, Number, String};
    let single = match path.evaluate(scope) {
        Some(NodeSet(spots)) => {
            return Box::new(spots.into_iter().filter_map(|spot| {
                match (spot.as_attribute(), spot.node.own_text().map(str::trim)) {
                    (Some((_, value)), _) => Some(Found::Text(value.trim().into())),
                    (None, Some("")) => None,
                    (None, Some(text)) => Some(Found::Text(text.into())),
                    (None, None) => Some(Found::Element(spot.node)),
                }
            }));
        }
        Some(String(text)) => Some(Found::Text(text.trim().into())),
        Some(Number(whole)) if whole == (whole as i64) as f64 => {
            Some(Found::Data((whole as i64).into()))
        }
        Some(Number(number)) => Some(Found::Data(number.into())),
        Some(Boolean(is_true)) => is_true.then_some(Found::Data(true.into())),
        None => None,
    };
    Box::new(single.into_iter())
}

impl Step {
    fn apply<'a>(
        &self,
        found: Found<'a>,
        page: &Reading<'_>,
        out: &mut Vec<Found<'a>>,
    ) -> Result<(), TooComplex> {
        let next = match (self, found) {
            (_, lost @ (Found::Nothing | Found::Doubt)) => lost,
            (Step::Json(path), found) => {
                let data = match found {
                    Found::Data(data) if !data.is_string() => Some(data),
                    Found::Element(element) => json_within(&element.raw_text()),
                    other => json_within(&other.into_text()),
                };
                out.extend(
                    data.iter()
                        .flat_map(|data| path.query(data))
                        .cloned()
                        .map(Found::Data),
                );
                return Ok(());
            }
            (_, Found::Data(Value::Array(items))) => {
                return items
                    .into_iter()
                    .try_for_each(|item| self.apply(Found::Data(item), page, out));
            }
            (Step::Pattern(pattern), found) => {
                let text = found.into_text();
                let groups = pattern.captures(&text);
                let part = groups.and_then(|groups| {
                    groups
                        .iter()
                        .skip(1)
                        .flatten()
                        .next()
                        .or(groups.get(0).filter(|_| groups.len() == 1))
                });
                part.map_or(Found::Nothing, |part| Found::Text(part.as_str().into()))
            }
            (Step::Number, found) => found.into_number(),
            (Step::Url, found) => {
                let address = match found {
                    Found::Element(element) => address_of(element),
                    other => other.into_text(),
                };
                let url = page
                    .base()
                    .resolve(&address)
                    .filter(|url| !address.trim().is_empty() && url.scheme() != "javascript");
                url.map_or(Found::Nothing, |url| Found::Text(url.into()))
            }
            (Step::Html, Found::Element(element)) => {
                Found::Text(markup(element, limits::most_output(element.document.size)))
            }
            (Step::Html, _) => Found::Nothing,
            (Step::Markdown, found) => {
                let converter = Converter::new(Markup::Markdown, page.base());
                Found::Text(match found {
                    Found::Element(element) if !element.document.is_xml => {
                        converter.convert(element)?
                    }
                    // A feed's description, or a string in JSON, is itself HTML.
                    Found::Element(element) => {
                        converter.convert(Document::of_html(&element.raw_text())?.root())?
                    }
                    other => converter.convert(Document::of_html(&other.into_text())?.root())?,
                })
            }
        };
        out.push(next);
        Ok(())
    }
}

/// An element with no link may hold a URL as its text, as a sitemap's do. Other text is no address.
pub(super) fn address_of(element: Node<'_>) -> String {
    if let Some(link) = element.attribute("href").or(element.attribute("src")) {
        return link.into();
    }
    let text = shown_text(element);
    if text.starts_with('/') || text.contains("://") {
        text
    } else {
        String::new()
    }
}

impl<'a> Found<'a> {
    fn into_text(self) -> String {
        match self.into_value() {
            Value::String(text) => text,
            Value::Null => String::new(),
            other => other.to_string(),
        }
    }

    fn into_number(self) -> Found<'a> {
        let price = match self {
            Found::Data(Value::Number(number)) => Price::Is(number),
            Found::Data(Value::String(text)) => number::of_data(&text),
            Found::Element(element) => number::of_element(element),
            Found::Text(text) => number::of_text(&text),
            _ => Price::Absent,
        };
        match price {
            Price::Is(number) => Found::Data(number.into()),
            Price::Doubtful => Found::Doubt,
            Price::Absent => Found::Nothing,
        }
    }

    pub fn into_value(self) -> Value {
        match self {
            Found::Element(element) => shown_text(element).into(),
            Found::Text(text) => text.into(),
            Found::Data(data) => data,
            Found::Nothing | Found::Doubt => Value::Null,
        }
    }
}
