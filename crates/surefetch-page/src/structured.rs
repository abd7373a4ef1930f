//! What a page says about itself for machines: JSON-LD, microdata and `<meta>` tags.

use std::collections::{HashMap, VecDeque};

use serde_json::{Map, Value};

use crate::dom::{Document, Edge, Node};
use crate::limits::LARGEST_JSON;
use crate::text::shown_text;

/// Items within items are read this deep, which is as deep as JSON is.
const DEEPEST_ITEM: usize = 32;

pub(crate) struct Structured {
    /// JSON-LD first, and then microdata in the same form.
    things: Vec<Value>,
    /// By `property` or `name`, in lower case. The first of a name counts.
    meta: HashMap<String, String>,
}

impl Structured {
    pub fn of(document: &Document) -> Structured {
        let mut things = Vec::new();
        let mut items = Vec::new();
        let mut meta = HashMap::new();
        for element in document.root().elements() {
            match element.name() {
                "script"
                    if element
                        .attribute("type")
                        .is_some_and(|kind| kind.to_ascii_lowercase().contains("ld+json")) =>
                {
                    things.extend(json_within(&element.raw_text()));
                }
                "meta" => {
                    if let (Some(name), Some(content)) = (
                        element.attribute("property").or(element.attribute("name")),
                        element.attribute("content"),
                    ) && !content.trim().is_empty()
                    {
                        meta.entry(name.to_ascii_lowercase())
                            .or_insert_with(|| content.trim().to_owned());
                    }
                }
                _ if element.attribute("itemscope").is_some()
                    && element.attribute("itemprop").is_none() =>
                {
                    items.push(element)
                }
                _ => {}
            }
        }
        things.extend(items.into_iter().map(|item| microdata(item, 0)));
        Structured { things, meta }
    }

    pub fn meta(&self, name: &str) -> Option<&str> {
        self.meta.get(name).map(String::as_str)
    }

    /// Every object, the outermost first, since the inner ones are often about other pages.
    fn objects(&self) -> impl Iterator<Item = &Value> {
        let mut waiting: VecDeque<_> = self.things.iter().flat_map(each).collect();
        std::iter::from_fn(move || {
            let next = waiting.pop_front()?;
            waiting.extend(
                next.as_object()
                    .into_iter()
                    .flat_map(Map::values)
                    .flat_map(each)
                    .filter(|inner| inner.is_object()),
            );
            Some(next)
        })
    }

    /// The objects whose type, without its vocabulary's address, is wanted.
    pub fn of_type(&self, is_wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = &Value> {
        self.objects().filter(move |object| {
            each(&object["@type"])
                .filter_map(Value::as_str)
                .any(|kind| is_wanted(last_word(kind)))
        })
    }

    /// The values at the end of a path. Lists on the way are gone through, and references are followed.
    pub fn follow<'a>(&'a self, start: &'a Value, path: &[impl AsRef<str>]) -> Vec<&'a Value> {
        let mut found = vec![start];
        for name in path {
            let member = |object: &'a Value| {
                let mut members = object.as_object().into_iter().flatten();
                members
                    .find(|(own, _)| own.eq_ignore_ascii_case(name.as_ref()))
                    .map(|(_, value)| value)
            };
            found = found
                .into_iter()
                .filter_map(member)
                .flat_map(each)
                .take(MOST_VALUES)
                .map(|value| self.resolved(value))
                .collect();
        }
        found
    }

    fn resolved<'a>(&'a self, value: &'a Value) -> &'a Value {
        let is_reference = |value: &Value| {
            value
                .as_object()
                .is_some_and(|object| object.len() == 1 && object.contains_key("@id"))
        };
        if !is_reference(value) {
            return value.get("@value").unwrap_or(value);
        }
        self.objects()
            .take(MOST_VALUES)
            .find(|object| object["@id"] == value["@id"] && !is_reference(object))
            .unwrap_or(value)
    }
}

const MOST_VALUES: usize = 2000;

/// `Product` for `https://schema.org/Product`.
pub(crate) fn last_word(term: &str) -> &str {
    term.trim()
        .trim_end_matches('/')
        .rsplit(['/', ':', '#'])
        .next()
        .unwrap_or_default()
}

/// A list's items, or else the value itself.
fn each(value: &Value) -> impl Iterator<Item = &Value> {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
        .iter()
}

/// The first JSON value in a text, such as a script that assigns one. Line breaks within its strings are forgiven.
pub(crate) fn json_within(text: &str) -> Option<Value> {
    const MOST_STARTS: usize = 8;
    if text.len() > LARGEST_JSON {
        return None;
    }
    if let Ok(whole) = serde_json::from_str(text) {
        return Some(whole);
    }
    let text = text.replace(|c: char| c.is_ascii_control(), " ");
    // A brace within broken JSON begins only a part of it, which must not pass for the whole.
    let is_a_start = |at: &usize| {
        let before = text[..*at].trim_end();
        before.is_empty() || before.ends_with(['=', '(', '/', '-']) || before.ends_with("CDATA[")
    };
    let mut starts = text
        .match_indices(['{', '['])
        .map(|(at, _)| at)
        .filter(is_a_start)
        .take(MOST_STARTS);
    starts.find_map(|at| {
        let value: Value = serde_json::Deserializer::from_str(&text[at..])
            .into_iter()
            .next()?
            .ok()?;
        // As in `window.data = window.data || {}`.
        let is_empty = value.as_object().is_some_and(Map::is_empty)
            || value.as_array().is_some_and(Vec::is_empty);
        (!is_empty).then_some(value)
    })
}

fn microdata(item: Node<'_>, depth: usize) -> Value {
    let mut object = Map::new();
    let kinds = item
        .attribute("itemtype")
        .unwrap_or_default()
        .split_ascii_whitespace();
    object.insert("@type".into(), kinds.collect());
    let mut walk = item.walk();
    walk.next();
    while let Some(edge) = walk.next() {
        let Edge::Open(element) = edge else { continue };
        let is_item = element.attribute("itemscope").is_some();
        if is_item {
            walk.skip_over(element);
        }
        let Some(name) = element
            .attribute("itemprop")
            .filter(|_| depth < DEEPEST_ITEM)
        else {
            continue;
        };
        let value = if is_item {
            microdata(element, depth + 1)
        } else {
            property(element).into()
        };
        // An item under several names would double at each level.
        for name in name
            .split_ascii_whitespace()
            .take(if is_item { 1 } else { 4 })
        {
            if let Value::Array(values) = object.entry(name).or_insert(Value::Array(Vec::new())) {
                values.push(value.clone());
            }
        }
    }
    for value in object.values_mut() {
        if let Value::Array(values) = value
            && values.len() == 1
        {
            *value = values.remove(0);
        }
    }
    object.into()
}

fn property(element: Node<'_>) -> String {
    let own_attribute = match element.name() {
        "a" | "link" | "area" => "href",
        "img" | "source" | "video" | "audio" | "iframe" | "embed" => "src",
        "data" | "meter" | "input" => "value",
        "time" => "datetime",
        _ => "content",
    };
    match element
        .attribute("content")
        .or(element.attribute(own_attribute))
    {
        // A link that is a name or a brand is meant for its text.
        Some(_)
            if element.name() == "a"
                && matches!(
                    element.attribute("itemprop"),
                    Some("brand" | "name" | "author" | "manufacturer")
                ) =>
        {
            shown_text(element)
        }
        Some(value) => value.trim().into(),
        None if element.attribute("itemprop") == Some("price") => {
            crate::number::price_text(element, true)
        }
        None => shown_text(element),
    }
}
