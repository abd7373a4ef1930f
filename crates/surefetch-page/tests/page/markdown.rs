//! Markdown and plain text.

use crate::support::*;

fn markdown(page: &str) -> String {
    converted(&html(page), Markup::Markdown, false)
}

#[test]
fn every_value_of_a_table_stays_under_its_heading() {
    for (rows, expected) in [
        (
            "<tr><th><th>Small<th>Large<tr><th>Weight<td>1 kg<td>2 kg",
            "|  | Small | Large |\n| --- | --- | --- |\n| Weight | 1 kg | 2 kg |",
        ),
        (
            "<tr><th>Weight<td>1 kg<td>2 kg",
            "|  |  |  |\n| --- | --- | --- |\n| Weight | 1 kg | 2 kg |",
        ),
        (
            "<tr><th>A<th>B<th>C<tr><td colspan=2>ab<td rowspan=2>c<tr><td>a|<td>b<br>b",
            "| A | B | C |\n| --- | --- | --- |\n| ab | ab | c |\n| a\\| | b b | c |",
        ),
        (
            "<tfoot><tr><td>Sum<td>9<td>9<thead><tr><th>A<th>B<th>C<tbody><tr><td><table><tr><td>x<td>y</table><td style=visibility:hidden>2<td>3",
            "| A | B | C |\n| --- | --- | --- |\n| x y |  | 3 |\n| Sum | 9 | 9 |",
        ),
        (
            "<tr><th rowspan=2>Item<th colspan=2>Price<tr><th>Net<th>Gross<tr><td>Tea<td>5<td>6",
            "| Item | Price / Net | Price / Gross |\n| --- | --- | --- |\n| Tea | 5 | 6 |",
        ),
    ] {
        assert_eq!(markdown(&format!("<table>{rows}</table>")), expected);
    }
}

#[test]
fn nothing_hidden_or_embedded_is_written_and_links_are_absolute() {
    let page = "<h2>Kettle</h2><p hidden>no</p><script>no()</script>\
        <p><img alt=Dot src='data:image/png;base64,AAAA'> <img alt=Front src=a.jpg> <a href='/help (new)'>Help</a> <a href='javascript:no()'>Top</a>";
    assert_eq!(
        markdown(page),
        "## Kettle\n\nDot ![Front](https://shop.example/kitchen/a.jpg) [Help](https://shop.example/help%20%28new%29) Top"
    );
}

#[test]
fn lists_quotes_and_code_keep_their_shape() {
    let page = "<ol start=3><li>one<ul><li>inner</ul><li>two</ol><blockquote>said</blockquote>\
        <pre><code class=language-sh>a  b\n```</code></pre><p>Run <code>x*y</code>";
    assert_eq!(
        markdown(page),
        "3. one\n   - inner\n4. two\n\n> said\n\n````sh\na  b\n```\n````\n\nRun `x*y`"
    );
}

#[test]
fn a_pages_text_never_becomes_markup() {
    assert_eq!(
        markdown("<p># [a](b) *c* &lt;script>"),
        r"\# \[a\](b) \*c\* \<script>"
    );
}

#[test]
fn what_is_no_web_page_stays_as_it_is() {
    let answer = r#"{"a": "<b>*</b>"}"#;
    assert_eq!(
        converted(
            &labelled("application/json", answer),
            Markup::Markdown,
            false
        ),
        answer
    );
}
