//! The links that selectors point at.

use serde_json::Value;
use url::Url;

use super::rule::{Found, Scope, address_of};
use super::{Probe, SelectorError};
use crate::dom::Node;
use crate::limits::TooComplex;
use crate::reading::Reading;

/// Selectors for links. Each may match a link, an element with links in it, or an address as text.
#[derive(Clone, Debug, Default)]
pub struct LinkSelectors(Vec<Probe>);

impl LinkSelectors {
    /// Parses selectors that have no names, such as `a.next`, `nav` or `json($.next)`.
    pub fn parse(written: &[String]) -> Result<LinkSelectors, SelectorError> {
        let probes = written.iter().map(|selector| Probe::parse(selector));
        Ok(LinkSelectors(probes.collect::<Result<_, _>>()?))
    }

    /// The page's links as absolute URLs, of any scheme and with repeats.
    pub fn find(&self, page: &Reading<'_>) -> Result<Vec<Url>, TooComplex> {
        let mut links = Vec::new();
        let mut add = |address: &str| {
            if !address.trim().is_empty() {
                links.extend(page.base().resolve(address));
            }
        };
        for probe in &self.0 {
            page.within_limits(|| {
                probe.rule.run(Scope { page, item: None }, |found| {
                    match found {
                        Found::Element(element) => addresses_in(element, &mut add),
                        Found::Text(address) | Found::Data(Value::String(address)) => add(&address),
                        Found::Data(Value::Array(items)) => {
                            items.iter().filter_map(Value::as_str).for_each(&mut add)
                        }
                        _ => {}
                    }
                    Ok(true)
                })
            })?;
        }
        Ok(links)
    }
}

fn addresses_in(element: Node<'_>, add: &mut impl FnMut(&str)) {
    if let Some(own) = element.attribute("href") {
        return add(own);
    }
    let anchors = element.elements().filter(|inner| inner.name() == "a");
    let mut inner = anchors
        .filter_map(|anchor| anchor.attribute("href"))
        .peekable();
    if inner.peek().is_none() && element.name() != "a" {
        add(&address_of(element));
    }
    inner.for_each(add);
}
