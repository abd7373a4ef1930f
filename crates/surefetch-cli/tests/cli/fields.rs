//! Fields, Markdown and tables, through each command.

use calamine::{Data, Reader, Xlsx};

use crate::support::*;

const LISTING: &str = "<nav><a href=/>Home</a></nav><h1>Kettles</h1><ul>\
    <li><a href=/p/1>Café</a><b>1.299,50 €</b><li><a href=/p/2>=Rug()</a><b>7 €</b></ul>";
const ITEMS: &str = "--each li --select name=a --select price=b->number --select link=a->url";

#[test]
fn each_item_is_a_record_and_the_page_is_charged_once() {
    let server = replay([page(LISTING)]);
    let user = User::of(server.url()).listing(&[URL]);
    user.run(&format!("run urls.txt -o out.jsonl --no-body {ITEMS}"))
        .expect(0);
    let records = user.records("out.jsonl");
    let fields = json!([
        {"name": "Café", "price": 1299.5, "link": "https://shop.example/p/1"},
        {"name": "=Rug()", "price": 7, "link": "https://shop.example/p/2"},
    ]);
    assert_eq!(
        Value::from_iter(records.iter().map(|record| record["fields"].clone())),
        fields
    );
    for (record, (item, charge)) in records.iter().zip([(1, 1), (2, 0)]) {
        assert_eq!(
            json!([record["row"], record["item"], credits(&record["charge"])]),
            json!([1, item, charge])
        );
        assert!(record.get("body").is_none());
    }
    let fetched = user.run(&format!("fetch {URL} {ITEMS}")).expect(0);
    assert_eq!(Value::from(json_lines(&fetched.stdout)), fields);
    let select = ["name=a", "price=b -> number", "link=a -> url"];
    let (_, result) =
        Mcp::start(&user, "").call("fetch", json!({"url": URL, "each": "li", "select": select}));
    assert_eq!(
        serde_json::from_str::<Value>(result["content"][1]["text"].as_str().unwrap()).unwrap(),
        fields
    );

    user.run("export urls.txt.surefetch -o none.jsonl --each tr --select name=a")
        .expect(1);
    assert_eq!(user.outcomes("none.jsonl"), ["parse_failed"]);
}

#[test]
fn a_workbook_has_numbers_as_numbers_and_text_as_text() {
    let server = replay([page(LISTING)]);
    let user = User::of(server.url());
    user.write("list.csv", format!("sku,url\n00007,{URL}\n"));
    user.run(&format!("run list.csv -o out.xlsx {ITEMS}"))
        .expect(0);
    let mut workbook: Xlsx<_> = calamine::open_workbook(user.path("out.xlsx")).unwrap();
    let sheet = workbook.worksheet_range("Sheet1").unwrap();
    let text = |text: &str| Data::String(text.into());
    let rows = Vec::from_iter(sheet.rows().map(|row| row[..4].to_vec()));
    assert_eq!(
        rows,
        [
            ["sku", "url", "name", "price"].map(text),
            [text("00007"), text(URL), text("Café"), Data::Float(1299.5)],
            [text("00007"), text(URL), text("=Rug()"), Data::Float(7.0)],
        ]
    );
    assert!(workbook.worksheet_formula("Sheet1").unwrap().is_empty());
}

#[test]
fn a_spreadsheet_shows_each_row_of_a_csv_whole_and_harmless_text_unchanged() {
    let long = "x".repeat(40_000);
    let server = replay([page(format!(
        "<p id=a>-20%<p id=b>-$5.00<p id=c>-1+A1<p id=d>a\x1b[0m<p id=e>é<p id=f>{long}"
    ))]);
    let user = User::of(server.url()).listing(&[URL]);
    user.run("run urls.txt -o out.csv --select a=#a --select b=#b --select c=#c --select d=#d")
        .expect(0);
    assert!(
        user.read("out.csv")
            .contains(",-20%,-$5.00,'-1+A1,a[0m,ok,")
    );
    user.run("export urls.txt.surefetch -o out.csv --select e=#e --select f=#f")
        .expect(0);
    let written = user.read("out.csv");
    assert!(written.starts_with('\u{feff}') && written.contains(",é,xxx"));
    let longest = written.split(',').max_by_key(|cell| cell.len()).unwrap();
    assert!(longest.len() <= 32_767 && longest.ends_with("JSON Lines has it whole]"));
}

#[test]
fn markdown_is_made_from_the_one_page_that_was_bought() {
    let server = replay([page(LISTING)]);
    let user = User::of(server.url()).listing(&[URL]);
    let body = |command: &str| {
        user.run(command).expect(0).json()["body"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let markdown = body("run urls.txt -o - --format markdown --select title=h1");
    assert!(
        markdown.starts_with("[Home](https://shop.example/)\n\n# Kettles\n\n- [Café]"),
        "{markdown}"
    );
    assert_eq!(body("export urls.txt.surefetch -o -"), markdown);
    assert_eq!(
        body("export urls.txt.surefetch -o - --format html"),
        LISTING
    );
    assert!(body("export urls.txt.surefetch -o - --main-content").starts_with("# Kettles"));
    assert!(body("run urls.txt -o - --format text").starts_with("Home\n\nKettles"));
    assert_eq!(body("run urls.txt -o -"), LISTING);
    assert_eq!(server.seen().len(), 1);
    assert_eq!(
        user.run(&format!("fetch {URL} --format markdown"))
            .expect(0)
            .text(),
        markdown
    );
}

#[test]
fn a_provider_with_no_markdown_of_its_own_gives_it_too() {
    let sandbox = sandbox(Config::default());
    let user = User::without_keys().with_account("web-bypass", sandbox.url());
    user.run(&format!("fetch {URL} --format markdown"))
        .expect(0)
        .says("\n# ");
}

#[test]
fn a_released_job_that_holds_the_providers_markdown_is_not_bought_again() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url()).listing(&["https://shop.example/kept"]);
    user.write(
        "urls.txt.surefetch",
        include_bytes!("fixtures/format-1/markdown.job"),
    );
    for _ in 0..2 {
        let record = user
            .run("run urls.txt -o - --format markdown")
            .expect(0)
            .json();
        assert!(record["body"].as_str().unwrap().contains("# "));
    }
    for command in [
        "run urls.txt --format markdown --main-content",
        "export urls.txt.surefetch -o - --format text",
    ] {
        user.run(command).expect(2).says("holds the provider's own");
    }
    assert_eq!(sandbox.bill().credits, 0);
}

#[test]
fn mistakes_are_named_before_any_spending() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url()).listing(&[
        URL.into(),
        format!("{URL}#reviews"),
        format!("{URL}?utm_source=x"),
    ]);
    user.run("run urls.txt --select price=b->numbr")
        .expect(2)
        .says("at character 10, `numbr`");
    user.run("run urls.txt --each li[ --select price=b")
        .expect(2)
        .says("not valid CSS");
    let dry_run = user
        .run("run urls.txt --dry-run --select price@shpo.example=b")
        .expect(0);
    dry_run
        .says("3 pages")
        .says("look like an earlier row")
        .says("is for shpo.example");
    assert_eq!(sandbox.bill().credits, 0);
}

#[test]
fn the_report_fits_80_columns() {
    let sandbox = sandbox(Config::default());
    let long = format!(
        "https://{}.example/?sandbox=404",
        "a-very-long-name-".repeat(3) + "shop"
    );
    let user = User::of(sandbox.url()).listing(&[URL, "https://render.example/p/1", &long]);
    user.run("run urls.txt --escalate").expect(1);
    let report = user
        .run("report urls.txt.surefetch")
        .says("render.example")
        .text();
    assert!(
        report.lines().all(|line| line.chars().count() <= 80),
        "{report}"
    );
}

#[test]
fn an_item_that_only_moves_is_no_change() {
    let server = replay([
        page("<li><a>A</a><b>1</b><li><a>B</a><b>2</b>"),
        page("<li><a>B</a><b>2</b><li><a>A</a><b>3</b>"),
    ]);
    let user = User::of(server.url()).listing(&[URL]);
    for _ in 0..2 {
        user.run("run urls.txt --each li --select name=a --select price=b --refresh-older-than 0")
            .expect(0);
    }
    let change = user.run("diff urls.txt.surefetch -o -").json();
    assert_eq!(
        json!([change["field"], change["old"], change["new"]]),
        json!(["price[A]", "1", "3"])
    );
}

#[test]
fn an_item_that_lacks_a_field_for_a_while_and_namesakes_that_swap_are_no_change() {
    let days = [
        ("<b>1</b>", [5, 6], 0),
        ("", [6, 5], 0),
        ("<b>1</b>", [5, 6], 0),
        ("", [5, 6], 0),
        ("<b>2</b>", [6, 5], 1),
    ];
    let server = replay(days.map(|(price, [one, other], _)| {
        page(format!(
            "<li><a>A</a>{price}<li><a>B</a><b>{one}</b><li><a>B</a><b>{other}</b>"
        ))
    }));
    let user = User::of(server.url()).listing(&[URL]);
    let mut changes = Vec::new();
    for (day, (_, _, expected)) in days.into_iter().enumerate() {
        user.run("run urls.txt --each li --select name=a --select price=b --refresh-older-than 0");
        changes = json_lines(&user.run("diff urls.txt.surefetch -o -").stdout);
        assert!(day == 0 || changes.len() == expected, "{changes:?}");
    }
    assert_eq!([&changes[0]["old"], &changes[0]["new"]], ["1", "2"]);
}
