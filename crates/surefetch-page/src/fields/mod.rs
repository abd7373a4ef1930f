//! Named selectors that turn a page into fields.

mod error;
mod follow;
mod rule;
mod scan;
mod syntax;

use indexmap::IndexMap;
use serde_json::Value;

use crate::limits::{self, TooComplex};
use crate::reading::Reading;
use error::Fault;
pub use error::SelectorError;
pub use follow::LinkSelectors;
use rule::{Found, Rule, Scope, Source};

/// Each field's value, list of values, or null.
pub type Fields = IndexMap<String, Value>;

/// What selectors found on a page, or in one of its items.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    /// Every field, found or not.
    pub fields: Fields,
    /// The names of the required fields that were not found.
    pub missing: Vec<String>,
}

/// A set of selectors, each written as `NAME=SOURCE -> STEP -> STEP`.
///
/// | Written | Gives |
/// |---|---|
/// | `price=.price` | The text of the first match that has any |
/// | `link=a.next@href -> url` | An attribute, as an absolute URL |
/// | `tags[]=.tag` | Every match, as a list |
/// | `note?=.note` | The same, but a page without it is still `ok` |
/// | `price@shop.example=.amount -> number` | Another selector for one host and its subdomains, as a number |
/// | `price=product(price)` | A product's price, with no selector |
///
/// The other sources are `xpath(...)`, `json(...)`, `ld(...)` and `article(...)`, and the other steps are `re(...)`,
/// `json(...)`, `html` and `markdown`.
#[derive(Clone, Debug, Default)]
pub struct Selectors {
    written: Vec<String>,
    fields: IndexMap<String, Field>,
    each: Option<Probe>,
}

#[derive(Clone, Debug, Default)]
struct Field {
    is_list: bool,
    is_optional: bool,
    /// Each with the host that it is for, if it is not for all.
    rules: Vec<(Option<String>, Rule)>,
}

impl Selectors {
    /// Parses selectors as they are written, refusing any that is not valid.
    pub fn parse(written: &[String]) -> Result<Selectors, SelectorError> {
        let mut selectors = Selectors {
            written: written.to_vec(),
            ..Selectors::default()
        };
        for text in written {
            let (label, rule) = syntax::field(text).map_err(|mistake| mistake.within(text))?;
            let field = selectors.fields.entry(label.name.clone()).or_default();
            if field.rules.iter().any(|(host, _)| *host == label.host) {
                return Err(Fault::Repeated(label.name).at(0).within(text));
            }
            field.is_list |= label.is_list;
            field.is_optional |= label.is_optional;
            field.rules.push((label.host, rule));
        }
        Ok(selectors)
    }

    /// Makes each match of this selector an item, in which the fields are looked for.
    pub fn for_each(mut self, selector: Option<&str>) -> Result<Selectors, SelectorError> {
        self.each = selector.map(Probe::parse).transpose()?;
        let reads_a_product = |field: &Field| {
            field
                .rules
                .iter()
                .any(|(_, rule)| matches!(rule.source, Source::Product(_)))
        };
        if let Some(each) = selector
            && self.fields.values().any(reads_a_product)
        {
            return Err(Fault::ProductOfItem.at(0).within(each));
        }
        Ok(self)
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.fields.is_empty() && self.each.is_none()
    }

    /// The fields' selectors as they were written.
    pub fn written(&self) -> &[String] {
        &self.written
    }

    /// The selector that was given to [`Selectors::for_each`].
    pub fn each(&self) -> Option<&str> {
        self.each.as_ref().map(Probe::written)
    }

    /// The fields' names, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.fields.keys().map(String::as_str)
    }

    /// What follows the `=` of each required field, and the selector of the items.
    pub fn required_sources(&self) -> impl Iterator<Item = &str> {
        let parts = self
            .written
            .iter()
            .filter_map(|written| written.split_once('='));
        parts
            .filter(|(label, _)| !label.contains('?'))
            .map(|(_, source)| source)
            .chain(self.each())
    }

    /// The hosts that have a selector of their own.
    pub fn hosts(&self) -> impl Iterator<Item = &str> {
        self.fields
            .values()
            .flat_map(|field| &field.rules)
            .filter_map(|(host, _)| host.as_deref())
    }

    /// Whether any field is required on this page's host.
    pub(crate) fn has_required(&self, page: &Reading<'_>) -> bool {
        self.each.is_some()
            || self
                .fields
                .values()
                .any(|field| !field.is_optional && field.rule_for(page).is_some())
    }

    /// Takes the fields from a page: one selection, or with [`Selectors::for_each`] one for each item, if there are any.
    pub fn apply(&self, page: &Reading<'_>) -> Result<Vec<Selection>, TooComplex> {
        let mut room = limits::most_output(page.body.bytes.len());
        let Some(each) = &self.each else {
            return Ok(vec![self.select(Scope { page, item: None }, &mut room)?]);
        };
        page.within_limits(|| {
            let mut items = Vec::new();
            each.rule.run(Scope { page, item: None }, |found| {
                match found {
                    Found::Data(Value::Array(listed)) => {
                        items.extend(listed.into_iter().map(Found::Data))
                    }
                    Found::Element(_) | Found::Data(_) => items.push(found),
                    _ => {}
                }
                Ok(true)
            })?;
            items
                .iter()
                .map(|item| {
                    self.select(
                        Scope {
                            page,
                            item: Some(item),
                        },
                        &mut room,
                    )
                })
                .collect()
        })
    }

    /// What is required and not found: the fields that every item lacks, or else any item at all.
    pub fn missing(&self, selections: &[Selection]) -> Vec<String> {
        let Some((first, others)) = selections.split_first() else {
            return Vec::from_iter(self.each().map(Into::into));
        };
        let mut missing = first.missing.clone();
        missing.retain(|name| others.iter().all(|other| other.missing.contains(name)));
        missing
    }

    fn select<'a>(&'a self, scope: Scope<'a>, room: &mut usize) -> Result<Selection, TooComplex> {
        let mut selection = Selection::default();
        for (name, field) in &self.fields {
            let mut values = Vec::new();
            if let Some(rule) = field.rule_for(scope.page) {
                values = scope
                    .page
                    .within_limits(|| field.values(rule, scope, room))?;
                if values.is_empty() && !field.is_optional {
                    selection.missing.push(name.clone());
                }
            }
            *room = room
                .checked_sub(name.len() + size_of::<Value>())
                .ok_or(TooComplex::Output)?;
            let value = if field.is_list {
                values.into()
            } else {
                values.pop().unwrap_or_default()
            };
            selection.fields.insert(name.clone(), value);
        }
        Ok(selection)
    }
}

impl Field {
    /// The rule that names the page's host most closely.
    fn rule_for(&self, page: &Reading<'_>) -> Option<&Rule> {
        let fitting = self.rules.iter().filter(|(host, _)| {
            host.as_ref()
                .is_none_or(|domain| is_within(page.host(), domain))
        });
        fitting
            .max_by_key(|(host, _)| host.as_ref().map(String::len))
            .map(|(_, rule)| rule)
    }

    /// An empty element, such as a price that a script would fill in, is no match. In a list it keeps its place, so
    /// that parallel lists stay in step.
    fn values<'a>(
        &self,
        rule: &'a Rule,
        scope: Scope<'a>,
        room: &mut usize,
    ) -> Result<Vec<Value>, TooComplex> {
        let mut values = Vec::new();
        rule.run(scope, |found| {
            let is_doubt = matches!(found, Found::Doubt);
            let value = found.into_value();
            *room = room
                .checked_sub(size_of_value(&value))
                .ok_or(TooComplex::Output)?;
            match value {
                Value::Array(items) if self.is_list => values.extend(items),
                _ if self.is_list || !is_blank(&value) => values.push(value),
                _ => {}
            }
            Ok(self.is_list || (values.is_empty() && !is_doubt))
        })?;
        if values.iter().all(is_blank) {
            values.clear();
        }
        Ok(values)
    }
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_str() == Some("")
}

fn size_of_value(value: &Value) -> usize {
    let inner = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size_of_value).sum(),
        Value::Object(members) => members
            .iter()
            .map(|(name, value)| name.len() + size_of_value(value))
            .sum(),
        _ => 0,
    };
    inner + 8
}

/// Whether a host is this domain or one of its subdomains.
pub fn is_within(host: &str, domain: &str) -> bool {
    host.strip_suffix(domain)
        .is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// A selector with no name, of which only the matches count and not their text.
#[derive(Clone, Debug)]
pub(crate) struct Probe {
    written: String,
    rule: Rule,
}

impl Probe {
    pub fn parse(written: &str) -> Result<Probe, SelectorError> {
        Ok(Probe {
            written: written.into(),
            rule: syntax::nameless(written).map_err(|mistake| mistake.within(written))?,
        })
    }

    pub fn written(&self) -> &str {
        &self.written
    }

    pub fn is_found(&self, page: &Reading<'_>) -> Result<bool, TooComplex> {
        let mut is_found = false;
        let is_on_the_page = matches!(self.rule.source, Source::Css(_));
        page.within_limits(|| {
            self.rule.run(Scope { page, item: None }, |found| {
                is_found = match found {
                    Found::Nothing
                    | Found::Doubt
                    | Found::Data(Value::Null | Value::Bool(false)) => false,
                    Found::Text(text) => is_on_the_page || !text.is_empty(),
                    _ => true,
                };
                Ok(!is_found)
            })
        })?;
        Ok(is_found)
    }
}
