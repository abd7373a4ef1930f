//! Seeded property tests, on arbitrary bytes, pages and selectors.

use std::cell::Cell;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::support::*;

const CASES: u32 = 400;
const SOUP: &str = "(</?(p|b|i|a|div|ul|ol|li|h2|table|tr|td|th|sup|del|pre|code|br|blockquote)( class=[xy]| href=/a| colspan=2| rowspan=2)?>|[A-Z]{1,3}| |&amp;|[*|#`]){0,40}";
const EVERY_SOURCE: [&str; 12] = [
    "a[]=* -> html",
    "b[]=* -> markdown",
    "c[]=* -> number",
    "d[]=* -> url",
    "e[]=xpath(//node())",
    "f=json($..a)",
    "g=ld(Product.a)",
    "h=product(price)",
    "i=product(sku)",
    "j=product(availability)",
    "k=article(text)",
    "l=article(author)",
];

/// `check` says whether its case put the property to the test, since passing over all of them must fail.
fn check_cases<S: Strategy>(strategy: S, check: impl Fn(S::Value) -> bool) {
    let config = Config {
        cases: CASES,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    };
    let tested = Cell::new(0);
    let count = |case| {
        tested.set(tested.get() + u32::from(check(case)));
        Ok(())
    };
    TestRunner::new(config).run(&strategy, count).unwrap();
    assert!(
        tested.get() >= CASES / 20,
        "only {} cases counted",
        tested.get()
    );
}

/// The pages' words are in capitals, and markup and links are not.
fn capitals(text: &str) -> String {
    text.chars().filter(char::is_ascii_uppercase).collect()
}

#[test]
fn any_bytes_give_every_field_and_sharing_a_parse_changes_none() {
    let opening = "|<|<html>|<\\?xml encoding='(utf-16|latin1)'\\?><a>|<meta charset=(sjis|utf-16|x)>|\\{\"a\":|<h1>K</h1>\\$";
    let label = "text/html|text/plain|application/json|text/xml; charset=utf-16";
    check_cases(
        (opening, vec(any::<u8>(), 0..60), SOUP, label),
        |(opening, bytes, soup, label)| {
            let body = labelled(
                &label,
                [opening.as_bytes(), &bytes, soup.as_bytes()].concat(),
            );
            let together = fields_at(URL, &body, &EVERY_SOURCE);
            assert_eq!(together.as_object().unwrap().len(), EVERY_SOURCE.len());
            for written in EVERY_SOURCE {
                let name = &written[..1];
                assert_eq!(
                    fields_at(URL, &body, &[written])[name],
                    together[name],
                    "{written}"
                );
            }
            assert!(
                together["c"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .all(|value| value.is_number() || value.is_null())
            );
            let mut urls = together["d"]
                .as_array()
                .unwrap()
                .iter()
                .filter_map(Value::as_str);
            assert!(urls.all(|url| url::Url::parse(url).is_ok()));
            together["a"] != json!([])
        },
    );
}

#[test]
fn any_selector_is_refused_with_a_hint_or_gives_the_first_of_its_list() {
    let css = "(p|b|li|\\*|\\.x|\\[href\\]| |>|\\+|~|,|:not\\(b\\)|:has\\(i\\)|:contains\\(A\\)|::text|@href|[()'\\\\é]){1,4}";
    let path = "xpath\\((//|/|\\.\\.|\\*|p|b|@class|\\[1\\]|text\\(\\)|\\||ancestor::|count\\(|\\)){1,5}\\)";
    let steps = "( -> (html|markdown|url|re\\([A-Z(.]\\)|json\\(\\$.?\\)|é)){0,2}";
    check_cases(
        (prop_oneof![css, css, path], steps, SOUP),
        |(source, steps, page)| {
            let selector = source + &steps;
            if let Err(error) = Selectors::parse(&[format!("x={selector}")]) {
                assert!(error.to_string().contains(&selector) && !error.hint().is_empty());
                return false;
            }
            let listed = all(&html(&page), &selector);
            let found = listed
                .as_array()
                .unwrap()
                .iter()
                .find(|value| !value.is_null() && *value != "");
            assert_eq!(
                &first(&html(&page), &selector),
                found.unwrap_or(&Value::Null)
            );
            true
        },
    );
}

#[test]
fn css_and_xpath_find_the_same_elements() {
    check_cases(SOUP, |page| {
        let page = html(page);
        for (css, path) in [
            ("div b", "//div//b"),
            ("p > .x", "//p/*[@class='x']"),
            ("b ~ i", "//b/following-sibling::i"),
            (":has(> a)", "//*[a]"),
        ] {
            assert_eq!(
                all(&page, &format!("{css} -> html")),
                all(&page, &format!("xpath({path}) -> html")),
                "{css}"
            );
        }
        all(&page, ":has(> a)") != json!([])
    });
}

#[test]
fn text_and_markdown_lose_no_word_and_keep_their_order() {
    check_cases(SOUP, |page| {
        let body = html(format!("<body>{page}"));
        let shown = capitals(first(&body, "body").as_str().unwrap_or_default());
        assert_eq!(shown.len(), capitals(&page).len());
        for markup in [Markup::Markdown, Markup::Text] {
            let written = capitals(&converted(&body, markup, false));
            // A table repeats a cell that spans, and joins its rows of headings.
            if page.contains("<table") {
                assert!(shown.chars().all(|letter| written.contains(letter)));
            } else {
                assert_eq!(written, shown);
            }
        }
        !shown.is_empty()
    });
}

#[test]
fn any_amount_is_read_back_in_any_locale() {
    let marks = prop::sample::select(vec![
        (",", "."),
        (".", ","),
        ("\u{a0}", ","),
        ("'", "."),
        ("", ","),
        ("", "."),
    ]);
    check_cases(
        (
            1..99_000_000_u64,
            0..100_u64,
            marks,
            "|\\$|USD |Price: £",
            "| €| kr",
        ),
        |(whole, cents, (group, point), before, after)| {
            let digits = whole.to_string();
            let groups = digits
                .as_bytes()
                .rchunks(3)
                .rev()
                .map(|group| str::from_utf8(group).unwrap());
            let written = format!(
                "<p>{before}{}{point}{cents:02}{after}",
                Vec::from_iter(groups).join(group)
            );
            let amount: f64 = format!("{whole}.{cents:02}").parse().unwrap();
            assert_eq!(
                first(&html(&written), "p -> number").as_f64(),
                Some(amount),
                "{written}"
            );
            true
        },
    );
}
