//! Links to follow, and `robots.txt`.

use surefetch_page::{Body, LinkSelectors, Reading, Robots};

fn body(text: &str) -> Body {
    Body {
        bytes: text.to_owned().into(),
        content_type: None,
    }
}

fn links(selector: &str, page: &str) -> String {
    let body = body(page);
    let page = Reading::new("https://a.example/old", &body).found_at(Some("https://a.example/c/"));
    let found = LinkSelectors::parse(&[selector.into()])
        .unwrap()
        .find(&page)
        .unwrap();
    Vec::from_iter(
        found
            .iter()
            .map(|url| url.as_str().replace("https://a.example", "")),
    )
    .join(" ")
}

#[test]
fn a_selector_may_name_links_their_container_or_their_addresses() {
    let page = r#"<nav><a href=" 1 ">x</a><a name=top>/3</a><a href="">x</a><p><a href="/2?a=1&amp;b=2">x</a></nav><b data-to="../4">"#;
    assert_eq!(links("a", page), "/c/1 /2?a=1&b=2");
    assert_eq!(links("nav", page), "/c/1 /2?a=1&b=2");
    assert_eq!(links("b@data-to", page), "/4");
    assert_eq!(links("xpath(//p/a/@href)", page), "/2?a=1&b=2");
    assert_eq!(links("a", "<base href=/d/><a href=5>x</a>"), "/d/5");
    assert_eq!(
        links("json($.next)", r#"{"next": ["?page=2", null]}"#),
        "/c/?page=2"
    );
    assert_eq!(
        links(
            "loc",
            "<urlset><url><loc>https://a.example/6</loc></url></urlset>"
        ),
        "/6"
    );
}

#[test]
fn the_longest_rule_of_our_own_group_decides() {
    let allowed = |rules: &str| {
        let robots = Robots::read(&body(rules)).unwrap();
        let paths = ["/a", "/a/b", "/c?sort=1", "/d.pdf"].into_iter();
        Vec::from_iter(paths.filter(|path| robots.allows(&format!("https://a.example{path}"))))
            .join(" ")
    };
    let rules = "\u{feff}user-agent: *\r\nDisallow: /a # no\r\nAllow: /a/b\r\nDisallow: /*sort=\r\nDisallow: /*.pdf$";
    assert_eq!(allowed(rules), "/a/b");
    assert_eq!(
        allowed("<html><body><pre>User-agent: *\nDisallow: /a</pre>"),
        "/c?sort=1 /d.pdf"
    );
    assert_eq!(
        allowed("User-agent: *\nDisallow: /\n\nUser-agent: Surefetch\nDisallow: /c"),
        "/a /a/b /d.pdf"
    );
    assert_eq!(allowed("<h1>Not found</h1>"), "/a /a/b /c?sort=1 /d.pdf");
}
