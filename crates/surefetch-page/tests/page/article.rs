//! `article(...)` and the main content.

use crate::support::*;

const FIRST: &str = "The river rose by two metres overnight, and the old bridge was closed to all traffic before dawn.";
const SECOND: &str = "Engineers will look at its piers on Tuesday, once the water has fallen far enough to reach them.";

fn page() -> Body {
    html(format!(
        "<title>Bridge closed | The Example Post</title><meta name=author content='News desk'>\
        <meta property=article:published_time content=2027-01-02T08:00:00Z>\
        <nav><a href=/>Home</a> <a href=/sport>Sport</a></nav>\
        <article><h1>Bridge closed</h1><div class=share><a href=/s>Share this</a></div>\
        <p>{FIRST}</p><p><b>{SECOND}</b></p></article>\
        <div id=comments><p>I crossed that bridge every day for twenty years, and I never once saw it closed.</div>\
        <footer>All rights reserved</footer>"
    ))
}

#[test]
fn an_article_is_given_without_what_surrounds_it() {
    for (part, expected) in [
        ("text", format!("{FIRST}\n\n{SECOND}")),
        ("markdown", format!("{FIRST}\n\n**{SECOND}**")),
        ("title", "Bridge closed".into()),
        ("author", "News desk".into()),
        ("published", "2027-01-02T08:00:00Z".into()),
    ] {
        assert_eq!(
            first(&page(), &format!("article({part})")),
            expected,
            "{part}"
        );
    }
}

#[test]
fn the_main_content_begins_with_its_title() {
    assert_eq!(
        converted(&page(), Markup::Markdown, true),
        format!("# Bridge closed\n\n{FIRST}\n\n**{SECOND}**")
    );
    assert!(converted(&page(), Markup::Text, false).starts_with("Home Sport\n\nBridge closed"));
}

#[test]
fn a_section_whose_id_repeats_its_heading_is_kept() {
    let page = html(format!(
        "<article><p>{FIRST}<p>{FIRST}<section id=market-share><h2>Market share</h2><p>{SECOND}</section></article>"
    ));
    assert!(converted(&page, Markup::Text, true).ends_with(&format!("Market share\n\n{SECOND}")));
}
