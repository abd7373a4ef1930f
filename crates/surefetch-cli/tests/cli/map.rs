//! `map`, and sitemaps as lists.

use crate::support::*;

const SITE: &str = "https://shop.example";

fn urlset(paths: &[&str]) -> String {
    let entries: String = paths
        .iter()
        .map(|path| format!("<url><loc>{path}</loc><lastmod>2027-01-02</lastmod></url>"))
        .collect();
    format!("<urlset>{entries}</urlset>")
}

fn index(paths: &[&str]) -> String {
    let entries: String = paths
        .iter()
        .map(|path| format!("<sitemap><loc>{path}</loc></sitemap>"))
        .collect();
    format!("<sitemapindex>{entries}</sitemapindex>")
}

#[test]
fn a_map_is_bought_once_under_its_cap_and_its_list_can_be_run() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url());
    user.run("map shop.example -o urls.txt --max-spend 3credits")
        .expect(4)
        .says("15 URLs")
        .says("not whole");
    user.run("map shop.example -o urls.txt")
        .expect(0)
        .says("30 URLs from 3 sitemaps")
        .says("30 pages at zenrows: 30 credits");
    user.run("map https://shop.example/p/7 -o urls.txt --match /p/1.$")
        .expect(0)
        .says("Left out 20 URLs");
    assert_eq!(sandbox.bill().credits, 4);
    user.run("run urls.txt --select price=.price")
        .expect(0)
        .says("10 ok");
    user.run("map shop.example -o urls.txt --refresh-older-than 0")
        .expect(0);
    assert_eq!(sandbox.bill().credits, 4 + 10 + 4);
}

#[test]
fn a_bad_file_stops_nothing_and_what_is_left_out_is_named() {
    let sandbox = sandbox(Config::default());
    let set = |path: &str, text: &str| sandbox.set_html(&format!("{SITE}{path}"), text);
    set("/robots.txt", "User-agent: *\nsitemap: /index.xml");
    set(
        "/index.xml",
        &index(&[
            "/index.xml",
            "/a.xml",
            "/gone.xml?sandbox=404",
            "/page.xml",
            "/b.txt",
            "/a.xml",
        ]),
    );
    set(
        "/a.xml",
        &urlset(&[
            "/1",
            "https://www.shop.example/2",
            "https://other.example/3",
            "mailto:x",
            "/4&#10;5",
        ]),
    );
    set("/b.txt", "https://shop.example/1\nhttps://shop.example/6");
    User::of(sandbox.url())
        .run("map shop.example/no-sitemap.xml")
        .expect(1)
        .says("No sitemap was found");
    let ran = User::of(sandbox.url()).run("map shop.example").expect(1);
    assert_eq!(
        ran.text(),
        format!("{SITE}/1\nhttps://www.shop.example/2\n{SITE}/45\n{SITE}/6\n")
    );
    ran.says("1 URL listed before")
        .says("other sites: other.example")
        .says("gone.xml")
        .says("page.xml: it is not a sitemap");
    assert!(
        sandbox
            .bill()
            .urls
            .values()
            .all(|bought| bought.purchases == 1)
    );
}

#[test]
fn a_site_that_names_no_sitemap_is_tried_in_the_usual_places_and_an_endless_one_ends() {
    let sandbox = sandbox(Config::default());
    let set = |path: &str, text: &str| sandbox.set_html(&format!("{SITE}{path}"), text);
    set("/robots.txt", "");
    set(
        "/sitemap.xml",
        "<p>There is no such page, though this answer says that all is well.",
    );
    set("/sitemap_index.xml", &index(&["/0.xml", "/a.xml"]));
    set("/a.xml", &urlset(&["/1"]));
    for level in 0..20 {
        set(
            &format!("/{level}.xml"),
            &index(&[&format!("/{}.xml", level + 1)]),
        );
    }
    let ran = User::of(sandbox.url())
        .run("map shop.example")
        .expect(1)
        .says("1 URL from")
        .says("nested too deep");
    assert!(!ran.stderr.contains("Could not read"), "{}", ran.stderr);
    assert_eq!(sandbox.bill().credits, 8);
}

#[test]
fn bad_usage_costs_nothing_and_an_empty_map_keeps_the_earlier_list() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url()).listing(&[URL]);
    user.run("map shop").expect(2).says("https://shop.example");
    user.run("map shop.example --match (")
        .expect(2)
        .says("unclosed group");
    assert_eq!(sandbox.bill().credits, 0);
    user.run("map shop.example -o urls.txt --match nothing")
        .expect(1);
    assert_eq!(user.read("urls.txt").trim(), URL);
}

#[test]
fn a_sitemap_is_a_list_and_an_index_points_to_map() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url());
    // It is one line, and longer than a line of any other list may be.
    user.write(
        "sitemap.xml",
        urlset(&[URL]).replace("</urlset>", &(" ".repeat(2 << 20) + "</urlset>")),
    );
    let record = user.run("run sitemap.xml -o -").expect(0).json();
    assert_eq!(
        json!([record["url"], record["input"]]),
        json!([URL, {"lastmod": "2027-01-02"}])
    );
    user.write("index.xml", index(&[URL]));
    user.run("run index.xml").expect(2).says("surefetch map");
    user.write("cut.xml", &urlset(&[URL, URL])[..120]);
    user.run("run cut.xml").expect(2).says("breaks off");
}

#[test]
fn mcp_gives_a_map_in_parts_for_the_price_of_one() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url());
    let mut mcp = Mcp::start(&user, "");
    let mut urls = Vec::new();
    let mut offset = json!(0);
    while !offset.is_null() {
        let (mut part, _) = mcp.call(
            "map",
            json!({"url": SITE, "max_spend": "4credits", "max_chars": 400, "offset": offset}),
        );
        assert_eq!(
            json!([
                part["is_whole"],
                part["price_of_all"][0]["at_most"]["credits"]
            ]),
            json!([true, "30"])
        );
        urls.append(part["urls"].as_array_mut().unwrap());
        offset = part["next_offset"].take();
    }
    assert_eq!(
        urls,
        Vec::from_iter((1..=30).map(|n| format!("{SITE}/p/{n}")))
    );
    assert_eq!(sandbox.bill().credits, 4);
}

#[test]
fn the_users_headers_go_to_no_sitemap_on_another_site() {
    let sandbox = sandbox(Config::default());
    let (own, foreign) = (
        "https://www.shop.example/a.xml",
        "https://cdn.other.example/b.xml",
    );
    sandbox.set_html(
        "https://shop.example/robots.txt",
        &format!("Sitemap: {own}\nSitemap: {foreign}\n"),
    );
    sandbox.set_html(own, &urlset(&["/p/1"]));
    User::of(sandbox.url())
        .run(&format!("map {SITE} -H Authorization:token"))
        .expect(1)
        .says("would get your headers");
    let bought = sandbox.bill().urls;
    assert!(bought.contains_key(own) && !bought.contains_key(foreign));
}
