//! Pages that would take time or memory with the square of their size.

use surefetch_page::{Body, Conversion, Markup, Reading, Selectors, TooComplex};

fn body(html: String) -> Body {
    Body {
        bytes: html.into(),
        content_type: Some("text/html".into()),
    }
}

fn select(html: String, selector: &str) -> Result<usize, TooComplex> {
    let selectors = Selectors::parse(&[format!("found[]={selector}")]).unwrap();
    let selection = selectors.apply(&Reading::new("https://a.example/", &body(html)))?;
    Ok(selection[0].fields["found"].as_array().unwrap().len())
}

fn markdown_size(html: String) -> Result<usize, TooComplex> {
    Ok(Reading::new("https://a.example/", &body(html))
        .convert(Conversion {
            markup: Markup::Markdown,
            main_content: false,
        })?
        .bytes
        .len())
}

fn repeat(count: usize, part: impl Fn(usize) -> String) -> String {
    (0..count).map(part).collect()
}

#[test]
fn markup_that_a_parser_would_repeat_without_end_is_refused() {
    let fonts = repeat(4000, |n| format!("<p><font color=\"#{n:06x}\">line"));
    assert_eq!(select(fonts, "p"), Err(TooComplex::Nodes));
    let bold = format!(
        "<p>{}{}",
        repeat(1000, |n| format!("<b a={n}>")),
        "<p>x".repeat(20_000)
    );
    assert_eq!(select(bold, "p"), Err(TooComplex::Nodes));
    assert_eq!(
        select("<span>".repeat(100_000), "p"),
        Err(TooComplex::Depth)
    );
    assert_eq!(
        select(
            format!("<p {}>", repeat(200_000, |n| format!("a{n} "))),
            "p"
        ),
        Err(TooComplex::Attributes)
    );
    assert_eq!(
        select("<div>".repeat(4000) + &"</p>".repeat(50_000), "p"),
        Err(TooComplex::Parsing)
    );
}

#[test]
fn sloppy_pages_below_the_limits_are_read_whole() {
    assert_eq!(
        select("<p><font color=red>line".repeat(4000), "p"),
        Ok(4000)
    );
    assert_eq!(select("<div>".repeat(1000) + "<i>deep</i>", "div i"), Ok(1));
}

#[test]
fn a_selector_that_would_search_a_list_for_each_item_is_stopped() {
    let list = || "<li>item</li>".repeat(30_000);
    assert_eq!(select(list(), "b ~ li"), Err(TooComplex::Selecting));
    assert_eq!(select(list(), "li + li"), Ok(29_999));
    assert_eq!(
        select("<div>".repeat(1000) + &"x".repeat(100_000), "div"),
        Err(TooComplex::Output)
    );
}

#[test]
fn markdown_grows_no_faster_than_its_page() {
    let one_wide_cell = format!(
        "<table><tr><td>{}<td>b{}",
        "a".repeat(100_000),
        "<tr><td>a<td>b".repeat(30_000)
    );
    let ragged = format!(
        "<table><tr>{}{}",
        "<td>a".repeat(10_000),
        "<tr><td>a".repeat(10_000)
    );
    let quotes = "<blockquote>".repeat(1000) + &"<p>some words".repeat(1000);
    for html in [one_wide_cell, ragged, quotes] {
        let size = html.len();
        assert!(markdown_size(html).unwrap() < 4 * size);
    }
    let spanning = format!(
        "<table><tr><td rowspan=0>{}<td>b{}",
        "a".repeat(100_000),
        "<tr><td>b".repeat(30_000)
    );
    assert_eq!(markdown_size(spanning), Err(TooComplex::Output));
}
