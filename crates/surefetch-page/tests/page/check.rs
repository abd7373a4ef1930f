//! The page check on small pages. Each wall's own page is in the table of rules.

use surefetch_page::{Body, PageCheck, Reading, Selectors};

const URL: &str = "https://shop.example/p/7";

fn verdict_of(check: &PageCheck, html: &str) -> &'static str {
    let body = Body {
        bytes: html.to_owned().into(),
        content_type: Some("text/plain".into()),
    };
    check
        .flaw(&Reading::new(URL, &body))
        .map_or("ok", |flaw| flaw.kind.code())
}

fn verdict(html: &str) -> &'static str {
    verdict_of(&PageCheck::default(), html)
}

fn wanting(field: &str) -> PageCheck {
    PageCheck::default().with_fields(Selectors::parse(&[field.into()]).unwrap())
}

#[test]
fn short_pages_data_and_pages_that_only_embed_a_vendor_are_good() {
    for html in [
        "<h1>Kettle</h1>",
        "<h1>Kettle</h1><p>9.90</p><script src=/analytics.js></script>",
        "<title>Search</title><p>No results.",
        "<img src=kettle.jpg>",
        "<h1>Download</h1><div class=cf-turnstile></div>",
        "<article><header>A kettle that boils water, for 9.90</header></article><div id=root></div>",
        &format!("<div id=app></div>{}", "<a href=/p>A kettle</a>".repeat(30)),
        "OK",
        "[]",
        r#"{"error": "verify you are human"}"#,
        "<?xml version='1.0'?><rss><channel/></rss>",
        "<h1>Contact</h1><form><textarea></textarea><div class=g-recaptcha></div></form>",
        "<h1>Log in</h1><input type=password><p>Confirm that you are human",
        "<h1>Kettle</h1><script src=/cdn-cgi/challenge-platform/scripts/jsd/main.js></script><div id=tcf-wrapper></div>",
        "<h1>Kettle</h1><script src='/_Incapsula_Resource?a'></script><style>#px-captcha {}</style>",
        "<h1>30-day challenge</h1><form id=challenge-form action=/join></form>",
        "<title>Access denied for user root</title><p>How to mend this error.",
        "<div id=root><h1>Kettle</h1></div><noscript>Please enable JavaScript</noscript>",
        &format!(
            "<div id=app></div><noscript>{}</noscript>",
            "A post in a thread. ".repeat(40)
        ),
    ] {
        assert_eq!(verdict(html), "ok", "{html}");
    }
}

#[test]
fn a_wall_with_no_vendors_marker_is_known_by_its_words_unless_the_fields_are_there() {
    for html in [
        "<title>Shop | Access Denied</title><p>Sorry.",
        "<p>Please verify you&#8217;re a human.",
        "<div class=h-captcha></div>",
        "# Just a moment...\n\nChecking your browser.",
    ] {
        assert_eq!(verdict(html), "BLOCK_PAGE", "{html}");
    }
    assert_eq!(
        verdict_of(
            &wanting("price=.price"),
            "<h1>Are you a robot?</h1><b class=price>9</b>"
        ),
        "ok"
    );
    assert_eq!(
        verdict_of(
            &wanting("title=h1"),
            "<h1>Wait</h1><div id=px-captcha></div>"
        ),
        "BLOCK_PAGE"
    );
}

#[test]
fn a_shell_is_empty_unless_it_holds_what_is_wanted() {
    for html in [
        "",
        " \n",
        r#"<div id=app></div><script>words = {"price":"Price"}</script>"#,
        "<title>Kettle</title><div id=root></div><script src=a.js></script>",
        "<header>Shop</header><div id=app></div><footer>Help, terms and the like</footer>",
        "<p>Loading...</p><script src=a.js></script>",
        "<h1>{{ product.name }}</h1><p>Price: {{ product.price }}",
    ] {
        assert_eq!(verdict(html), "EMPTY_PAGE", "{html}");
    }
    let with_data = r#"<div id=__next></div><script id=__NEXT_DATA__>{"props":{"pageProps":{"cost":9}}}</script>"#;
    assert_eq!(verdict(with_data), "ok");
    assert_eq!(verdict_of(&wanting("data=#__NEXT_DATA__"), with_data), "ok");
    assert_eq!(verdict_of(&wanting("price?=.price"), with_data), "ok");
    assert_eq!(
        verdict_of(&wanting("price=.price"), with_data),
        "EMPTY_PAGE"
    );
    assert_eq!(verdict_of(&PageCheck::off(), ""), "ok");
}

#[test]
fn only_a_deep_url_that_ends_at_its_own_home_login_or_section_was_led_away() {
    let body = Body {
        bytes: "<h1>Welcome</h1>".into(),
        content_type: None,
    };
    for (asked, found, is_led_away) in [
        ("shop.example/p/7", "www.shop.example/", true),
        ("shop.example/de/p/7", "shop.example/de-de/?ref=gone", true),
        (
            "shop.example/p/7",
            "shop.example/accounts/login/?next=/p/7",
            true,
        ),
        ("shop.co.uk/p/7", "login.shop.co.uk/", true),
        ("shop.co.uk/p/7", "other.co.uk/login", false),
        ("shop.example/p/7", "shop.example/p/7-kettle", false),
        ("shop.example/p/7", "shop.example/#/p/7", false),
        (
            "shop.example/index.php?product_id=42",
            "shop.example/",
            true,
        ),
        ("shop.example/p/7", "shop.example/?p=123", false),
        ("shop.example/p/7", "shop.example/tv/lg", false),
        (
            "shop.example/kitchen/kettle-1234",
            "shop.example/kitchen/",
            true,
        ),
        (
            "shop.example/kitchen/blue-steel-kettle.html",
            "shop.example/kitchen",
            true,
        ),
        (
            "shop.example/q/123/how-to-boil",
            "shop.example/q/123",
            false,
        ),
        (
            "shop.example/blue-steel-kettle/1234",
            "shop.example/blue-steel-kettle",
            false,
        ),
        ("shop.example/blog/page/1", "shop.example/blog", false),
        (
            "shop.example/kitchen/index.html",
            "shop.example/kitchen/",
            false,
        ),
        ("shop.example/index.html", "shop.example/", false),
        ("shop.example/?utm_source=a", "shop.example/en/", false),
        ("shop.example/signin", "shop.example/login", false),
        ("short.example/x7", "shop.example/", false),
        ("go.shop.example/x7", "shop.example/", false),
    ] {
        let [asked, found] = [asked, found].map(|url| format!("https://{url}"));
        let flaw = PageCheck::default().flaw(&Reading::new(&asked, &body).found_at(Some(&found)));
        assert_eq!(flaw.is_some(), is_led_away, "{asked} to {found}");
    }
}

#[test]
fn a_page_that_says_it_is_missing_is_not_good_for_another_products_price() {
    let titled = |title: &str| {
        format!("<!doctype html><title>{title}</title><h1>You may like</h1><b class=price>9</b>")
    };
    for title in [
        "Page not found | Shop",
        "Shop – 404 Not Found",
        "Oops! Product not found.",
    ] {
        let verdict = verdict_of(&wanting("price=.price"), &titled(title));
        assert_eq!(verdict, "NOT_FOUND_PAGE", "{title}");
    }
    for title in [
        "Peugeot 404 | Shop",
        "404",
        "Why a page not found hurts sales",
    ] {
        assert_eq!(verdict(&titled(title)), "ok", "{title}");
    }
    let article = Body {
        bytes: titled("404 Not Found - HTTP").into(),
        content_type: None,
    };
    let reading = Reading::new("https://docs.example/status/404", &article);
    assert_eq!(PageCheck::default().flaw(&reading), None);
}
