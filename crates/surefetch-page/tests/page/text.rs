//! Text is what a browser shows.

use crate::support::*;

#[test]
fn words_part_where_a_browser_parts_them_and_digits_never_join() {
    for (markup, shown) in [
        ("<div>Size 4</div><span>12 left</span>", "Size 4 12 left"),
        (
            "<select><option>38<option>40<option>42</select>",
            "38 40 42",
        ),
        ("<table><tr><td>1<td>2</table>", "1 2"),
        ("one<br>two", "one two"),
        ("698<sup>10</sup> €", "698 10 €"),
        ("<del>19.99</del><ins>9.99</ins>", "19.99 9.99"),
        ("K<dialog>Sign up</dialog><video>No video</video>", "K"),
        ("K<b>ett</b>le, m<sup>2</sup>", "Kettle, m2"),
        (" Blue&nbsp;\n ket&shy;tle ", "Blue kettle"),
        ("Kettle<noscript><img src=t.gif></noscript>", "Kettle"),
        (
            "Kettle<script>x()</script><style>b{}</style><!-- no -->",
            "Kettle",
        ),
        (
            "9<span hidden>8</span><i style='color:red; DISPLAY : none'>7</i>",
            "9",
        ),
    ] {
        assert_eq!(
            first(&html(format!("<main>{markup}</main>")), "main"),
            shown,
            "{markup}"
        );
    }
}

#[test]
fn what_a_browser_does_not_show_can_be_asked_for_but_a_template_never_matches() {
    let page = html("<h1>Kettle<noscript><img src=t.gif></noscript></h1><p hidden>7</p>");
    assert_eq!(first(&page, "img@src"), "t.gif");
    assert_eq!(first(&page, "p"), "7");
    let page = html("<template><b class=price>{{price}}</b></template><b class=price>9.90</b>");
    assert_eq!(all(&page, ".price"), json!(["9.90"]));
}

#[test]
fn a_script_is_given_as_written() {
    let written = "{\"a\":  \"two  spaces\",\n \"b\": \"<b>&amp;\"}";
    assert_eq!(
        first(&html(format!("<script>{written}</script>")), "script"),
        written
    );
}

#[test]
fn bytes_are_decoded_as_a_browser_decodes_them() {
    let late = format!(
        "<!--{}--><meta charset=shift_jis><h1>日本のやかん</h1>",
        "x".repeat(1200)
    );
    assert_eq!(
        first(&html(encoding_rs::SHIFT_JIS.encode(&late).0), "h1"),
        "日本のやかん"
    );
    let escaped = encoding_rs::ISO_2022_JP
        .encode("<meta charset=iso-2022-jp><h1>日本語</h1>")
        .0;
    assert_eq!(first(&html(escaped), "h1"), "日本語");
    let russian = "Электрический чайник со скидкой";
    let undeclared = format!("<h1>{russian}</h1>");
    assert_eq!(
        first(&html(encoding_rs::WINDOWS_1251.encode(&undeclared).0), "h1"),
        russian
    );
    let stray = ["<h1>Café crème</h1><p>".as_bytes(), b"\xff"].concat();
    assert_eq!(first(&html(stray), "h1"), "Café crème");
    for label in ["text/html", "text/plain; charset=utf-8"] {
        assert_eq!(
            first(&labelled(label, "<p>\0</p><h1>Kettle</h1>"), "h1"),
            "Kettle"
        );
    }
}

#[test]
fn a_feed_is_read_as_xml() {
    let feed = "<?xml version='1.0'?><rss xmlns:g='urn:g'><channel><item><title><![CDATA[Tea & <cake>]]></title>\
        <link>https://a.example/1?a=1&amp;b=2</link><pubDate>Monday</pubDate><g:price>9.90 EUR</g:price></item></channel></rss>";
    for label in ["application/rss+xml", "text/plain"] {
        let feed = labelled(label, feed);
        assert_eq!(first(&feed, "item title"), "Tea & <cake>");
        assert_eq!(first(&feed, "item link"), "https://a.example/1?a=1&b=2");
        assert_eq!(first(&feed, "pubDate"), "Monday");
        assert_eq!(first(&feed, "pubdate"), "Monday");
        assert_eq!(first(&feed, "xpath(//item/g:price) -> number"), 9.9);
    }
}
