//! Each source and step, and each refusal.

use crate::support::*;

const PAGE: &str = r#"<base href="/shop/"><meta property="og:title" content="From the tag">
    <h1> Blue <b>Kettle</b> XL</h1><i class=price></i><i class=price>9.90</i><i class=amount>8</i>
    <ul><li class=tag>a<li class=tag>b</ul><a class=next href="2" title="x@y -> z">Next</a>
    <table><tr><th>Weight</th><td>1.5 kg</td></tr><tr><th>Colour</th><td></td></tr><tr><th>Power</th><td>900 W</td></tr></table>
    <script id=state>window.state = {"props": {"price": "1299.50", "sizes": [38, 40]}};</script>
    <script type="application/ld+json">{"@graph": [{"@type": "Product", "offers": {"@id": "o"}}, {"@id": "o", "price": 12.5}]}</script>
    <div itemscope itemtype="https://schema.org/Review"><span itemprop=author>A reader</span></div>"#;

#[test]
fn lists_optional_fields_and_what_is_missing() {
    let selectors = parse(&[
        "price=.price",
        "tags[]=.tag",
        "note?=.note",
        "sku=.sku",
        "sizes[]=.size",
    ]);
    let found = selectors
        .apply(&Reading::new(URL, &html(PAGE)))
        .unwrap()
        .remove(0);
    assert_eq!(found.missing, ["sku", "sizes"]);
    assert_eq!(
        Value::from_iter(found.fields),
        json!({"price": "9.90", "tags": ["a", "b"], "note": null, "sku": null, "sizes": []})
    );
}

#[test]
fn a_host_can_have_its_own_selector() {
    let written = ["price@B.example=.amount", "price=.price"];
    let price = |url, written| fields_at(url, &html(PAGE), written)["price"].take();
    assert_eq!(price("https://www.b.example/", &written), "8");
    assert_eq!(price("https://ab.example/", &written), "9.90");
    assert_eq!(price("https://a.example/", &written[..1]), Value::Null);
}

#[test]
fn every_source_and_step() {
    for (selector, expected) in [
        ("h1", json!("Blue Kettle XL")),
        ("h1::text", json!("Blue")),
        ("a[title='x@y -> z']@href", json!("2")),
        ("a.next::attr(href)", json!("2")),
        (r#"th:contains("Weight") + td"#, json!("1.5 kg")),
        ("tr:has(th:contains(Power)) td", json!("900 W")),
        (
            r#"xpath(//th[.="Weight"]/following-sibling::td)"#,
            json!("1.5 kg"),
        ),
        ("xpath(//a/@href)", json!("2")),
        ("xpath(count(//li))", json!(2)),
        ("xpath(normalize-space(//h1))", json!("Blue Kettle XL")),
        ("ld(Product.offers.price)", json!(12.5)),
        ("ld(Review.author)", json!("A reader")),
        ("#state -> json($.props.price)", json!("1299.50")),
        ("#state -> json($.props.price) -> number", json!(1299.5)),
        (r"td -> re((\d+) W)", json!("900")),
        (r"td -> re(\d+)", json!("1")),
        ("a.next@href -> url", json!("https://shop.example/shop/2")),
        ("a.next -> url", json!("https://shop.example/shop/2")),
        ("h1 -> html", json!("<h1> Blue <b>Kettle</b> XL</h1>")),
        ("h1 -> markdown", json!("# Blue **Kettle** XL")),
        ("h1 -> number", Value::Null),
        ("h1 -> url", Value::Null),
    ] {
        assert_eq!(first(&html(PAGE), selector), expected, "{selector}");
    }
}

#[test]
fn an_empty_match_keeps_its_place_in_a_list() {
    let links = html("<a href=1>a</a><a>b</a><a href=3>c</a>");
    assert_eq!(all(&links, "a@href"), json!(["1", null, "3"]));
    assert_eq!(all(&links, "a::attr(href)"), json!(["1", "3"]));
    assert_eq!(all(&html(PAGE), "td"), json!(["1.5 kg", "", "900 W"]));
    assert_eq!(all(&html(PAGE), "td -> number"), json!([1.5, null, 900]));
    assert_eq!(
        all(&html(PAGE), "#state -> json($.props.sizes)"),
        json!([38, 40])
    );
}

#[test]
fn each_alternative_takes_its_own_part() {
    let either = r#"h1, meta[property="og:title"]@content"#;
    assert_eq!(first(&html("<h1>Kettle</h1>"), either), "Kettle");
    assert_eq!(
        first(&html("<meta property=og:title content=Tag>"), either),
        "Tag"
    );
    assert_eq!(
        all(
            &html("<a class=x href=1>a</a><a class=y href=2>b</a>"),
            ".x, .y@href"
        ),
        json!(["1", "2"])
    );
}

#[test]
fn a_json_answer_is_read_even_as_a_browser_wraps_it() {
    let answer = r#"{"data": {"price": 9.9, "id": 9007199254740993}}"#;
    for body in [
        labelled("application/json", answer),
        labelled("text/plain", answer),
        html(format!("<html><body><pre>{answer}</pre>")),
    ] {
        assert_eq!(first(&body, "json($.data.price)"), 9.9);
        assert_eq!(first(&body, "json($.data.id)"), 9_007_199_254_740_993_u64);
    }
}

#[test]
fn a_url_is_resolved_against_where_the_page_was_found() {
    let body = html("<a href=../2>next</a>");
    let page = Reading::new(URL, &body).found_at(Some("https://moved.example/a/b/1"));
    let found = parse(&["next=a@href -> url"]).apply(&page).unwrap();
    assert_eq!(found[0].fields["next"], "https://moved.example/a/2");
}

fn items(body: &Body, each: &str, written: &[&str]) -> Value {
    let selectors = parse(written).for_each(Some(each)).unwrap();
    let found = selectors.apply(&Reading::new(URL, body)).unwrap();
    found
        .into_iter()
        .map(|item| Value::from_iter(item.fields))
        .collect()
}

#[test]
fn each_item_has_only_its_own_fields() {
    let page = html(
        "<ul><li id=a><b>Kettle</b><i>9</i><li id=b><b>Lamp</b><li id=c><b>Rug</b><i>7</i></ul>",
    );
    let expected = json!([
        {"id": "a", "name": "Kettle", "price": 9},
        {"id": "b", "name": "Lamp", "price": null},
        {"id": "c", "name": "Rug", "price": 7},
    ]);
    assert_eq!(
        items(&page, "li", &["id=@id", "name=b", "price=i -> number"]),
        expected
    );
    assert_eq!(
        items(
            &page,
            "xpath(//li)",
            &["id=xpath(@id)", "name=xpath(.//b)", "price=i -> number"]
        ),
        expected
    );
    let answer = labelled("application/json", r#"{"hits": [{"n": 1}, {"n": 2}]}"#);
    assert_eq!(
        items(&answer, "json($.hits)", &["n=json($.n)"]),
        json!([{"n": 1}, {"n": 2}])
    );
}

#[test]
fn a_bad_selector_is_refused_with_its_cause_and_its_place() {
    let deep = format!("a={}", ":not(".repeat(100));
    for (written, said) in [
        (".price", "no name"),
        ("a[b=c]", "needs a name"),
        ("p@a/b=i", "bare host"),
        ("p=", "not valid CSS"),
        ("p=div ..x", "not valid CSS at character 7, `..x`"),
        ("p=ul > h1:foo > b", "at character 8, `h1:foo > b`"),
        ("p=a::txt", "neither ::text nor ::attr(NAME)"),
        ("p=//div", "has a path where CSS is due"),
        ("p=xpath(//a[)", "not valid XPath"),
        ("p=xpath(nothing(1))", "not valid XPath"),
        ("p=json($.[)", "not a valid JSON path"),
        ("p=product(cost)", "asks for none of price, currency"),
        ("p=b -> numbr", "unknown step at character 8, `numbr`"),
        ("p=b -> re([)", "not a valid pattern"),
        ("p=b@href -> html", "needs an element"),
        (&deep, "32 parentheses"),
    ] {
        let error = Selectors::parse(&[written.into()]).unwrap_err().to_string();
        assert!(error.contains(said), "{error}");
    }
    assert!(parse(&["p=product(price)"]).for_each(Some("li")).is_err());
    let twice = Selectors::parse(&["p=a".into(), "p=b".into()]).unwrap_err();
    assert!(twice.to_string().contains("second time"));
}

#[test]
fn an_element_can_be_asked_what_it_has_more_than_once() {
    let page = html("<ul><li><b>A</b><i>1</i><li><u>B</u><li><b>C</b></ul>");
    for (selector, expected) in [
        ("li:has(s, i, u)", json!(["A1", "B"])),
        ("li:has(> s, > b)", json!(["A1", "C"])),
        ("li:has(b):has(i)", json!(["A1"])),
        ("li:has(~ s, ~ li u)", json!(["A1"])),
        ("li:not(:has(s, b))", json!(["B"])),
    ] {
        assert_eq!(all(&page, selector), expected, "{selector}");
    }
}
