//! Named CSS selectors that turn a page into fields.

use html5ever::tendril::TendrilSink;
use indexmap::IndexMap;
use scraper::{ElementRef, Html, HtmlTreeSink, Node, Selector};
use serde_json::Value;
use surefetch::Body;

use crate::{Error, Result};

const LONGEST_SELECTOR: usize = 2000;
/// The parser recurses on parentheses.
const DEEPEST_SELECTOR: usize = 32;
const DEEPEST_PAGE: usize = 4096;
const SYNTAX: &str = "write NAME=CSS, as in price=.price, link=a.next@href, tags[]=.tag, note?=.note or price@shop.example=.amount";

/// Each field's text, list of texts, or null.
pub type Fields = IndexMap<String, Value>;

#[derive(Clone, Debug)]
struct Rule {
    host: Option<String>,
    selector: Selector,
    attribute: Option<String>,
}

#[derive(Clone, Debug, Default)]
struct Field {
    is_list: bool,
    is_optional: bool,
    rules: Vec<Rule>,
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

impl Selectors {
    /// Parses selectors as they are written, refusing any that is not valid.
    pub fn parse(written: &[String]) -> Result<Selectors> {
        let mut selectors = Selectors {
            written: written.to_vec(),
            ..Selectors::default()
        };
        for text in written {
            let shown: String = text.chars().take(100).collect();
            selectors
                .add(text)
                .map_err(|why| Error::Usage(format!("the selector `{shown}` {why}")))?;
        }
        Ok(selectors)
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    /// Refuses a format in which there are no elements to select.
    pub fn check_format(&self, options: &surefetch::PageOptions) -> Result<()> {
        if self.is_empty() || (options.format == surefetch::Format::Html && !options.extract) {
            return Ok(());
        }
        Err(Error::Usage(
            "selectors need HTML; leave out either them or the other format".into(),
        ))
    }

    pub(crate) fn written(&self) -> &[String] {
        &self.written
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.fields.keys().map(String::as_str)
    }

    fn add(&mut self, text: &str) -> Result<(), String> {
        if text.len() > LONGEST_SELECTOR || text.matches('(').count() > DEEPEST_SELECTOR {
            return Err(format!(
                "is over {LONGEST_SELECTOR} characters or {DEEPEST_SELECTOR} parentheses; shorten it"
            ));
        }
        let (label, css) = text
            .split_once('=')
            .ok_or_else(|| format!("has no name; {SYNTAX}"))?;
        let (is_list, is_optional) = (label.contains("[]"), label.contains('?'));
        let label = label.replace("[]", "").replace('?', "");
        let (name, host) = label
            .split_once('@')
            .map_or((label.trim(), None), |(name, host)| {
                (name.trim(), Some(host))
            });
        if name.is_empty()
            || !name
                .chars()
                .all(|c| c.is_alphanumeric() || "_- ".contains(c))
        {
            return Err(format!(
                "needs a name of letters, digits, spaces, - and _; {SYNTAX}"
            ));
        }
        let host = host.map(|host| url::Host::parse(host.trim())).transpose();
        let host = host
            .map_err(|_| "needs a bare host after the @, such as shop.example")?
            .map(|host| host.to_string());
        let is_attribute = |name: &str| {
            !name.is_empty()
                && name
                    .chars()
                    .all(|c| c.is_alphanumeric() || "_-:".contains(c))
        };
        let (css, attribute) = match css.trim().rsplit_once('@') {
            Some((css, attribute)) if is_attribute(attribute) => (css, Some(attribute.into())),
            _ => (css, None),
        };
        let selector =
            Selector::parse(css).map_err(|_| format!("is not valid CSS after the =; {SYNTAX}"))?;

        let field = self.fields.entry(name.into()).or_default();
        if field.rules.iter().any(|rule| rule.host == host) {
            return Err(format!(
                "names `{name}` a second time; join alternatives with a comma, or name a host"
            ));
        }
        field.is_list |= is_list;
        field.is_optional |= is_optional;
        field.rules.push(Rule {
            host,
            selector,
            attribute,
        });
        Ok(())
    }

    /// A page's fields, and the names of the required ones that it lacks.
    pub(crate) fn apply(&self, url: &str, body: &Body) -> (Fields, Vec<&str>) {
        let (mut fields, mut missed) = (Fields::new(), Vec::new());
        if self.is_empty() {
            return (fields, missed);
        }
        let url = url::Url::parse(url).ok();
        let host = url.as_ref().map_or("", surefetch::host_of);
        let covers = |name: &String| {
            host.strip_suffix(name)
                .is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        };
        let page = parse(&body.as_text().unwrap_or_default()).unwrap_or_else(|start| start);
        for (name, field) in &self.fields {
            let rules = field
                .rules
                .iter()
                .filter(|rule| rule.host.as_ref().is_none_or(covers));
            let rule = rules.max_by_key(|rule| rule.host.as_ref().map(String::len));
            let matches = rule.into_iter().flat_map(|rule| {
                page.select(&rule.selector)
                    .filter_map(|found| rule.read(found))
            });
            let mut found: Vec<Value> = matches
                .take(if field.is_list { usize::MAX } else { 1 })
                .map(Value::from)
                .collect();
            if found.is_empty() && rule.is_some() && !field.is_optional {
                missed.push(name.as_str());
            }
            fields.insert(
                name.clone(),
                if field.is_list {
                    found.into()
                } else {
                    found.pop().into()
                },
            );
        }
        (fields, missed)
    }
}

/// Whether a page nests its elements so deeply that parsing all of it would take far too long.
pub fn nests_too_deeply(html: &str) -> bool {
    memchr::memchr_iter(b'<', html.as_bytes())
        .nth(4 * DEEPEST_PAGE)
        .is_some()
        && parse(html).is_err()
}

/// Parsing time grows with the square of the depth, so a page that passes the limit is cut there: that is the error.
fn parse(mut html: &str) -> Result<Html, Html> {
    let mut parser =
        html5ever::parse_document(HtmlTreeSink::new(Html::new_document()), Default::default());
    while !html.is_empty() {
        let (chunk, rest) = html.split_at(html.ceil_char_boundary(16 << 10));
        parser.process(chunk.into());
        html = rest;
        let depth = parser
            .tokenizer
            .sink
            .sink
            .0
            .borrow()
            .tree
            .nodes()
            .next_back()
            .map_or(0, |newest| newest.ancestors().count());
        if depth > DEEPEST_PAGE {
            return Err(parser.finish());
        }
    }
    Ok(parser.finish())
}

impl Rule {
    /// An empty element, such as a price that a script would fill in, is no match.
    fn read(&self, element: ElementRef<'_>) -> Option<String> {
        let text = match &self.attribute {
            Some(name) => element
                .attr(name)
                .or_else(|| element.attr(&name.to_lowercase()))?
                .trim()
                .to_owned(),
            None => visible_text(element)
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" "),
        };
        (!text.is_empty()).then_some(text)
    }
}

fn visible_text(element: ElementRef<'_>) -> String {
    let is_code = |parent: ElementRef<'_>| {
        parent != element && ["script", "style"].contains(&parent.value().name())
    };
    let parts = element.descendants().filter_map(|node| match node.value() {
        Node::Text(text)
            if !node
                .parent()
                .and_then(ElementRef::wrap)
                .is_some_and(is_code) =>
        {
            Some(&**text)
        }
        Node::Element(inner) if ["br", "p", "div", "li", "td", "th"].contains(&inner.name()) => {
            Some(" ")
        }
        _ => None,
    });
    parts.collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const PAGE: &str = "<h1> Blue\n <b>Kettle</b><script>x()</script></h1><i class=price></i><i class=price>9.90</i>\
        <i class=amount>8</i><ul><li class=tag>a<li class=tag>b</ul><a class=next href='/2' title='x@y'>Next</a>";

    fn select(url: &str, written: &[&str]) -> (Value, String) {
        let selectors =
            Selectors::parse(&written.iter().map(|&text| text.into()).collect::<Vec<_>>()).unwrap();
        let (fields, missed) = selectors.apply(
            url,
            &Body {
                bytes: PAGE.into(),
                content_type: None,
            },
        );
        (json!(fields), missed.join(","))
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
    fn a_page_is_read_only_down_to_the_depth_limit() {
        let page = format!("<h1>Top</h1>{}<i>Bottom</i>", "<span>".repeat(100_000));
        let selectors = Selectors::parse(&["top=h1".into(), "bottom=i".into()]).unwrap();
        assert!(nests_too_deeply(&page) && !nests_too_deeply(&"<p>flat".repeat(20_000)));
        assert_eq!(
            selectors
                .apply(
                    "",
                    &Body {
                        bytes: page.into(),
                        content_type: None
                    }
                )
                .1,
            ["bottom"]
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
            .chain([("p@a/b=i", "bare host"), (&deep, "shorten")])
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
