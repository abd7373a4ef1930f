//! Named CSS selectors that turn a page into fields.

mod syntax;

use indexmap::IndexMap;
use serde_json::Value;

use crate::dom::Document;
use crate::limits::{self, TooComplex};
use crate::reading::Reading;
use crate::text::shown_text;
pub use syntax::SelectorError;
use syntax::{Fault, Rule};

/// Each field's text, list of texts, or null.
pub type Fields = IndexMap<String, Value>;

/// What selectors found on a page.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    /// Every field, found or not.
    pub fields: Fields,
    /// The names of the required fields that the page lacks.
    pub missing: Vec<String>,
}

/// A set of selectors.
///
/// | Written | Gives |
/// |---|---|
/// | `price=.price` | The text of the first match that has any |
/// | `link=a.next@href` | An attribute |
/// | `tags[]=.tag` | Every match, as a list |
/// | `note?=.note` | The same, but a page without it is still `ok` |
/// | `price@shop.example=.amount` | Another selector for one host and its subdomains |
#[derive(Clone, Debug, Default)]
pub struct Selectors {
    written: Vec<String>,
    fields: IndexMap<String, Field>,
}

#[derive(Clone, Debug, Default)]
struct Field {
    is_list: bool,
    is_optional: bool,
    rules: Vec<Rule>,
}

impl Selectors {
    /// Parses selectors as they are written, refusing any that is not valid.
    pub fn parse(written: &[String]) -> Result<Selectors, SelectorError> {
        let mut selectors = Selectors {
            written: written.to_vec(),
            fields: IndexMap::new(),
        };
        for text in written {
            selectors
                .add(text)
                .map_err(|fault| SelectorError::new(text, fault))?;
        }
        Ok(selectors)
    }

    fn add(&mut self, text: &str) -> Result<(), Fault> {
        let parsed = syntax::parse(text)?;
        let field = self.fields.entry(parsed.name.clone()).or_default();
        if field.rules.iter().any(|rule| rule.host == parsed.rule.host) {
            return Err(Fault::Repeated(parsed.name));
        }
        field.is_list |= parsed.is_list;
        field.is_optional |= parsed.is_optional;
        field.rules.push(parsed.rule);
        Ok(())
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    /// The selectors as they were written.
    pub fn written(&self) -> &[String] {
        &self.written
    }

    /// The fields' names, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.fields.keys().map(String::as_str)
    }

    /// Whether any field is required on this page's host.
    pub(crate) fn has_required(&self, page: &Reading<'_>) -> bool {
        self.fields
            .values()
            .any(|field| !field.is_optional && field.rule_for(&host_of(page)).is_some())
    }

    /// Takes the fields from a page.
    pub fn apply(&self, page: &Reading<'_>) -> Result<Selection, TooComplex> {
        let mut selection = Selection::default();
        if self.is_empty() {
            return Ok(selection);
        }
        let host = &host_of(page);
        let document = page.document()?;
        let mut room = limits::most_output(document.size);
        for (name, field) in &self.fields {
            let mut found = Vec::new();
            if let Some(rule) = field.rule_for(host) {
                let most = if field.is_list { usize::MAX } else { 1 };
                found = document.within_limits(|| matches(document, rule, most, &mut room))??;
                if found.is_empty() && !field.is_optional {
                    selection.missing.push(name.clone());
                }
            }
            let value = if field.is_list {
                Value::from(found)
            } else {
                Value::from(found.pop())
            };
            selection.fields.insert(name.clone(), value);
        }
        Ok(selection)
    }
}

fn host_of(page: &Reading<'_>) -> String {
    let url = url::Url::parse(page.url).ok();
    url.as_ref()
        .and_then(url::Url::host_str)
        .unwrap_or_default()
        .to_owned()
}

/// A selector with no name, which only asks whether a page has a match.
#[derive(Clone, Debug)]
pub(crate) struct Probe {
    written: String,
    rule: Rule,
}

impl Probe {
    pub fn parse(written: &str) -> Result<Probe, SelectorError> {
        let parsed = syntax::parse(&format!("probe={written}"))
            .map_err(|fault| SelectorError::new(written, fault))?;
        Ok(Probe {
            written: written.into(),
            rule: parsed.rule,
        })
    }

    pub fn written(&self) -> &str {
        &self.written
    }

    pub fn is_found(&self, page: &Reading<'_>) -> Result<bool, TooComplex> {
        let document = page.document()?;
        let attribute = self.rule.attribute.as_deref();
        document.within_limits(|| {
            self.rule
                .css
                .select(document.root())
                .any(|element| attribute.is_none_or(|name| element.attribute(name).is_some()))
        })
    }
}

impl Field {
    /// The rule that names the host most closely.
    fn rule_for(&self, host: &str) -> Option<&Rule> {
        self.rules
            .iter()
            .filter(|rule| {
                rule.host
                    .as_ref()
                    .is_none_or(|domain| is_within(host, domain))
            })
            .max_by_key(|rule| rule.host.as_ref().map(String::len))
    }
}

fn is_within(host: &str, domain: &str) -> bool {
    host.strip_suffix(domain)
        .is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// An empty element, such as a price that a script would fill in, is no match.
fn matches(
    document: &Document,
    rule: &Rule,
    most: usize,
    room: &mut usize,
) -> Result<Vec<String>, TooComplex> {
    let mut found = Vec::new();
    for element in rule.css.select(document.root()) {
        let text = match &rule.attribute {
            Some(name) => element
                .attribute(name)
                .unwrap_or_default()
                .trim()
                .to_owned(),
            None => shown_text(element),
        };
        *room = room.checked_sub(text.len()).ok_or(TooComplex::Output)?;
        if !text.is_empty() {
            found.push(text);
        }
        if found.len() == most {
            break;
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Body;

    const PAGE: &str = "<h1> Blue\n <b>Kettle</b><script>x()</script></h1><i class=price></i><i class=price>9.90</i>\
        <i class=amount>8</i><ul><li class=tag>a<li class=tag>b</ul><a class=next href='/2' title='x@y'>Next</a>";

    fn select(url: &str, written: &[&str]) -> (Value, String) {
        let selectors =
            Selectors::parse(&written.iter().map(|&text| text.into()).collect::<Vec<_>>()).unwrap();
        let Selection { fields, missing } = selectors
            .apply(&Reading::new(
                url,
                &Body {
                    bytes: PAGE.into(),
                    content_type: None,
                },
            ))
            .unwrap();
        (json!(fields), missing.join(","))
    }

    #[test]
    fn text_attributes_lists_and_optional_fields() {
        let written = [
            "title=h1",
            "price=.price",
            "link=a[title='x@y']@href",
            "tags[]=.tag",
            "note?=.note",
            "sku=.sku",
        ];
        let fields = json!({"title": "Blue Kettle", "price": "9.90", "link": "/2", "tags": ["a", "b"], "note": null, "sku": null});
        assert_eq!(
            select("https://a.example/", &written),
            (fields, "sku".into())
        );
    }

    #[test]
    fn a_host_can_have_its_own_selector() {
        let written = ["price@B.example=.amount", "price=.price"];
        assert_eq!(select("https://www.b.example/", &written).0["price"], "8");
        assert_eq!(select("https://ab.example/", &written).0["price"], "9.90");
        assert_eq!(
            select("https://a.example/", &written[..1]),
            (json!({"price": null}), String::new())
        );
    }

    #[test]
    fn bad_selectors_are_refused_with_the_cause() {
        let deep = format!("a={}", ":not(".repeat(100));
        let cases = [
            (".price", "no name"),
            ("a[b=c]", "needs a name"),
            ("p=..x", "not valid CSS"),
            ("p=", "not valid CSS"),
        ];
        for (text, cause) in cases
            .into_iter()
            .chain([("p@a/b=i", "bare host"), (&deep, "32 parentheses")])
        {
            assert!(
                Selectors::parse(&[text.into()])
                    .unwrap_err()
                    .to_string()
                    .contains(cause),
                "{text}"
            );
        }
        assert!(
            Selectors::parse(&["p=a".into(), "p=b".into()])
                .unwrap_err()
                .to_string()
                .contains("second time")
        );
    }
}
