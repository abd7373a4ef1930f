//! An article's title, author and date.

use serde_json::Value;

use crate::dom::{Node, unescape};
use crate::structured::Structured;
use crate::text::{name_words, shown_text};

const LONGEST_NAME: usize = 80;

fn marked_up(data: &Structured, path: &[&str]) -> Vec<String> {
    let is_article = |kind: &str| {
        kind.ends_with("Article")
            || kind.ends_with("Posting")
            || matches!(kind, "Report" | "Review" | "Recipe")
    };
    let texts = |article| {
        Vec::from_iter(
            data.follow(article, path)
                .into_iter()
                .filter_map(Value::as_str)
                .map(|text| unescape(text.trim()).into_owned())
                .filter(|text| !text.is_empty()),
        )
    };
    data.of_type(is_article)
        .map(texts)
        .find(|texts| !texts.is_empty())
        .unwrap_or_default()
}

/// The heading that the page's title holds, since that title also has the site's name.
pub(crate) fn title(root: Node<'_>, data: &Structured) -> Option<String> {
    let mut titles = marked_up(data, &["headline"]);
    titles.extend(data.meta("og:title").map(Into::into));
    titles.extend(
        root.elements()
            .find(|element| element.name() == "title")
            .map(shown_text),
    );
    let headings: Vec<_> = root
        .elements()
        .filter(|element| element.name() == "h1")
        .take(20)
        .map(shown_text)
        .filter(|text| !text.is_empty())
        .collect();
    let is_in_a_title = |heading: &&String| {
        titles
            .iter()
            .any(|title| title.contains(*heading) && heading.len() * 3 > title.len())
    };
    headings
        .iter()
        .find(is_in_a_title)
        .or(titles.first())
        .or(headings.first())
        .cloned()
}

pub(crate) fn author(root: Node<'_>, data: &Structured) -> Option<String> {
    let is_name = |name: &String| (2..=LONGEST_NAME).contains(&name.len()) && !name.contains("://");
    for path in [&["author", "name"][..], &["author"]] {
        let mut names = marked_up(data, path);
        names.retain(is_name);
        if !names.is_empty() {
            return Some(names.join(", "));
        }
    }
    let in_meta = ["author", "article:author", "dc.creator", "parsely-author"]
        .into_iter()
        .filter_map(|name| data.meta(name))
        .map(String::from);
    let is_byline = |element: &Node<'_>| {
        element.attribute("rel") == Some("author")
            || element.attribute("class").is_some_and(|class| {
                name_words(class).any(|word| matches!(word, "byline" | "author"))
                    && !class.contains("comment")
            })
    };
    let shown = root.elements().filter(is_byline).take(10).map(|byline| {
        shown_text(byline)
            .trim_start_matches("By ")
            .trim_start_matches("by ")
            .to_owned()
    });
    in_meta.chain(shown).find(is_name)
}

/// As the page writes it, which is nearly always ISO 8601.
pub(crate) fn published(root: Node<'_>, data: &Structured) -> Option<String> {
    let names = [
        "article:published_time",
        "og:article:published_time",
        "date",
        "dc.date",
        "dcterms.created",
        "pubdate",
        "publish-date",
        "parsely-pub-date",
    ];
    let in_meta = names
        .into_iter()
        .filter_map(|name| data.meta(name))
        .map(String::from);
    let in_time = root
        .elements()
        .filter(|element| element.name() == "time")
        .filter_map(|time| time.attribute("datetime"))
        .map(String::from);
    marked_up(data, &["datePublished"])
        .into_iter()
        .chain(in_meta)
        .chain(in_time)
        .find(|date| date.contains(char::is_numeric))
}
