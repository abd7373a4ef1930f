//! Files as people really save them.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use surefetch::{Account, Client, Provider};
use surefetch_job::{Address, Job, JobSpec, List, ReadOptions, Record, Selectors};

const CLEAN: &str = "sku,name,link\n00007,Café crème,https://a.example/p/7\n00008,\"Lamp, tall\",https://b.example/p?ids=1,2\n";
const READ: [&str; 2] = [
    r#"https://a.example/p/7 {"sku":"00007","name":"Café crème"}"#,
    r#"https://b.example/p?ids=1,2 {"sku":"00008","name":"Lamp, tall"}"#,
];

/// Each row's URL and other columns, or its line and why it is invalid.
fn read_with(
    name: &str,
    bytes: impl AsRef<[u8]>,
    reading: &ReadOptions,
) -> Result<Vec<String>, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    let list = List::open(&path, reading).map_err(explain)?;
    let address = Address::File(folder.path().join("job"));
    // The list is loaded and never run, so nothing goes to this address.
    let account = Account::new(Provider::ZENROWS, "key").base_url("http://127.0.0.1:9");
    let client = Client::builder(account).build().unwrap();
    JobSpec::new(address.clone(), Some(list))
        .prepare(&client)
        .map_err(explain)?;
    let mut job = Job::open(&address).unwrap();
    let show = |record: Record| match record.fetch.error {
        Some(error) => error.message,
        None if record.input.is_empty() => record.url,
        None => format!(
            "{} {}",
            record.url,
            serde_json::to_string(&record.input).unwrap()
        ),
    };
    let mut rows = Vec::new();
    loop {
        let records = job
            .records(rows.len() as u64, u64::MAX, &Selectors::default())
            .unwrap();
        if records.is_empty() {
            return Ok(rows);
        }
        rows.extend(records.into_iter().map(show));
    }
}

fn read(name: &str, bytes: impl AsRef<[u8]>) -> Vec<String> {
    read_with(name, bytes, &ReadOptions::default()).unwrap()
}

fn refusal(name: &str, bytes: impl AsRef<[u8]>) -> String {
    read_with(name, bytes, &ReadOptions::default()).unwrap_err()
}

fn table(separator: &str) -> String {
    let rows = [
        ["sku", "name", "link"],
        ["00007", "Café crème", "https://a.example/p/7"],
        ["00008", "\"Lamp, tall\"", "\"https://b.example/p?ids=1,2\""],
    ];
    rows.map(|row| row.join(separator) + "\n").concat()
}

#[test]
fn every_way_of_saving_a_table_reads_the_same() {
    let clean = table(",");
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(bytes)
            .collect::<Vec<_>>()
    };
    let texts = [
        clean.clone(),
        table(";"),
        table("\t"),
        table("|"),
        table(" , "),
        format!("\u{feff}{clean}"),
        format!("sep=;\n{}", table(";")),
        format!("Price check, January\n\n{}", table(";")),
        format!("Price check,,\nSource: the old shop,,\n,,\n{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace('\n', "\n\n , ,\n"),
        clean.replace('\n', ",\n"),
        clean.replace("https://", ""),
        clean.trim_end().into(),
    ];
    let encoded = [
        utf16(&table("\t"), u16::to_le_bytes),
        utf16(&clean, u16::to_be_bytes),
        encoding_rs::WINDOWS_1252.encode(&clean).0.into(),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain(encoded) {
        for name in ["list.csv", "LIST.TXT", "list"] {
            assert_eq!(
                read(name, &bytes),
                READ,
                "{name}: {}",
                String::from_utf8_lossy(&bytes)
            );
        }
    }
}

#[test]
fn a_workbook_and_json_lines_read_the_same() {
    let mut workbook = rust_xlsxwriter::Workbook::new();
    workbook.add_worksheet().write(0, 0, "Notes").unwrap();
    let sheet = workbook.add_worksheet().write(0, 0, "Price check").unwrap();
    let rows = [
        ["sku", "name", "link"],
        ["00007", "Café crème", "https://a.example/p/7"],
        ["00008", "Lamp, tall", " b.example/p?ids=1,2 "],
    ];
    sheet.write_row_matrix(2, 1, rows).unwrap();
    assert_eq!(read("list.xlsx", workbook.save_to_buffer().unwrap()), READ);

    workbook
        .add_worksheet()
        .set_name("Old")
        .unwrap()
        .write_row(0, 0, ["https://c.example/"])
        .unwrap()
        .write(0, 1, 7)
        .unwrap();
    let two = workbook.save_to_buffer().unwrap();
    assert!(
        refusal("list.xlsx", &two)
            .contains("`Sheet2`, `Old` each hold URLs; choose one with `sheet`")
    );
    assert_eq!(
        read_with(
            "list.xlsx",
            &two,
            &ReadOptions {
                sheet: Some("old".into()),
                ..ReadOptions::default()
            }
        )
        .unwrap(),
        [r#"https://c.example/ {"column_2":"7"}"#]
    );

    let lines = "{\"sku\":\"00007\",\"name\":\"Café crème\",\"link\":\"https://a.example/p/7\"}\r\n\n{\"link\":\"b.example/p?ids=1,2\",\"name\":\"Lamp, tall\",\"sku\":\"00008\"}";
    assert_eq!(read("list.jsonl", lines), READ);
    assert_eq!(
        read("list.jsonl", format!("```json\n# pasted\n{lines}\n```")),
        READ
    );
    let typed = read(
        "list",
        "{\"url\":\"https://a.example/\",\"n\":1.10}\n{\"url\":\n\"https://b.example/\"\n{\"n\":2}",
    );
    assert_eq!(typed[0], r#"https://a.example/ {"n":1.10}"#);
    assert!(
        typed[1].starts_with("line 2: not a JSON object")
            && typed[2] == "https://b.example/"
            && typed[3] == "line 4: the URL is missing"
    );
}

#[test]
fn a_plain_list_is_never_split_inside_a_url() {
    let urls = ["https://a.example/@1,2;3", "https://b.example/x,y|z"];
    for (name, header) in [
        ("urls.txt", ""),
        ("urls.txt", "# shops\nURL\n"),
        ("urls.csv", "Product pages\n"),
    ] {
        assert_eq!(read(name, format!("{header}{}\n", urls.join("\n"))), urls);
    }
    assert_eq!(
        read(
            "urls.csv",
            "https://a.example/?ids=1,2\nhttps://a.example/?ids=3,4\n"
        )
        .len(),
        2
    );
    assert_eq!(
        read("urls.csv", "https://a.example/1,x\nhttps://a.example/2,y\n")[0],
        r#"https://a.example/1 {"column_2":"x"}"#
    );
    assert!(refusal("list", urls.join("\n")).contains("`separator` none"));
    assert_eq!(
        read_with(
            "list",
            urls.join("\n"),
            &ReadOptions {
                separator: Some(surefetch_job::Separator::None),
                ..ReadOptions::default()
            }
        )
        .unwrap(),
        urls
    );
}

#[test]
fn a_bad_row_is_invalid_by_its_line_and_spoils_no_other() {
    let rows = read(
        "urls.txt",
        "not a url\n\nhttps://a.example/\nftp://a.example/\nme@a.example\n9.90\nhttps://a.example/1 https://a.example/2\n<b.example>\n",
    );
    let lines: Vec<_> = rows
        .iter()
        .map(|row| row.split(": ").next().unwrap())
        .collect();
    assert_eq!(
        lines,
        [
            "line 1",
            "https://a.example/",
            "line 4",
            "line 5",
            "line 6",
            "line 7",
            "https://b.example"
        ]
    );

    let rows = read(
        "list.csv",
        "name,url\nx,\n\"two\nlines\",https://a.example/1\n\"stray,https://a.example/2\nnext,https://a.example/3\n\"a, b\",nope\n",
    );
    assert_eq!(
        rows[..2],
        [
            "line 2: the URL is missing",
            r#"https://a.example/1 {"name":"two\nlines"}"#
        ]
    );
    assert!(
        rows[2].starts_with("https://a.example/2")
            && rows[3].starts_with("https://a.example/3")
            && rows[4].starts_with("line 7")
    );
    assert!(
        read("list.csv", CLEAN)[1].starts_with("line 3: the row has 4 cells"),
        "a URL cut at its comma is not bought"
    );
}

#[test]
fn no_row_vanishes_and_no_wrong_url_is_bought() {
    let starts = |text: &str| {
        read("list.csv", text)
            .iter()
            .map(|row| row.split(' ').next().unwrap().to_owned())
            .collect::<Vec<_>>()
            .join(" ")
    };
    for (text, expected) in [
        (
            "1,,missing\n2,https://a.example/2,x\n",
            "line https://a.example/2",
        ),
        (
            "00001,Lamp,n/a\n00002,Desk,https://a.example/2\n",
            "line https://a.example/2",
        ),
        (
            "A-1,Kettle,ask Sam\nA-2,Desk,https://a.example/2\n",
            "line https://a.example/2",
        ),
        (
            "Kettle,page,n/a\nDesk,shop,https://a.example/2\n",
            "line https://a.example/2",
        ),
        (
            "sku,,Product page\nx,Kettle,item-5.html\ny,Desk,https://a.example/2\n",
            "line https://a.example/2",
        ),
        (
            "url,note\nhttps://a.example/1,\"See\nhere,https://b.example/, or\nhttps://c.example/\"\n",
            "https://a.example/1",
        ),
        (
            "id,url,name\n1,n/a,\"Open\n2,https://a.example/2,24\"\n3,https://a.example/3,x\n",
            "line https://a.example/3",
        ),
        (
            "url,note\na.example/1,\"See\nhttps://b.example/, for more\"\nhttps://a.example/2,x\n",
            "https://a.example/1 https://a.example/2",
        ),
        (
            "sku,name,Amazon.de\n1,x,https://a.example/1\n",
            "https://a.example/1",
        ),
        (
            "url,name\nhttps://a.example/p?ids=1,2,Lamp\nhttps://a.example/2,Desk\n",
            "line https://a.example/2",
        ),
        (
            "id,name,url\n1,\"Open,https://a.example/1\n2,24\",https://a.example/2\n",
            "https://a.example/1 https://a.example/2",
        ),
        (
            "id,url,name\n1,https://a.example/1,\"Open\n2,https://a.example/2,24\"\n",
            "https://a.example/1 https://a.example/2",
        ),
        (
            "url\nhttps://https://a.example/1\na.example/long-pro...\nhttps://a.example/7,\n",
            "line line https://a.example/7",
        ),
    ] {
        assert_eq!(starts(text), expected, "{text}");
    }
    assert!(
        refusal(
            "list.csv",
            "https://a.example/1,a\nhttps://a.example/2,b\nhttps://a.example/3,c,d\n"
        )
        .contains("`separator`")
    );
}

#[test]
fn two_url_columns_are_named_and_the_user_chooses() {
    let both = "Page,Image,Shop\nhttps://a.example/1,https://a.example/1.jpg,a.example\n";
    assert!(
        refusal("list.csv", both)
            .contains("`Page` and `Image` could each be the URLs; choose one with `url_column`")
    );
    let choose = |column: &str| {
        read_with(
            "list.csv",
            both,
            &ReadOptions {
                url_column: Some(column.into()),
                ..ReadOptions::default()
            },
        )
    };
    assert!(
        choose("page").unwrap()[0].starts_with("https://a.example/1 ")
            && choose("2").unwrap()[0].starts_with("https://a.example/1.jpg")
    );
    assert!(
        choose("link")
            .unwrap_err()
            .contains("choose from `Page`, `Image`, `Shop`")
    );
}

#[test]
fn what_is_no_list_is_refused_with_the_cause() {
    let long = format!("https://a.example/{}", "x".repeat(2 << 20));
    for (bytes, cause) in [
        (&b""[..], "no URLs"),
        (b"url\n", "no rows"),
        (b"a,b\n1,2\n", "no URLs"),
        (long.as_bytes(), "over 1 MiB"),
        (b"h\0t\0t\0p\0", "UTF-16"),
        (b"[\n\"https://a.example/\"\n]", "one JSON document"),
        (b"PK\x03\x04junk", "not a readable xlsx"),
        (b"\xd0\xcf\x11\xe0", "save it as plain xlsx"),
    ] {
        assert!(refusal("list", bytes).contains(cause), "{cause}");
    }
}

#[test]
fn a_workbook_is_read_as_it_is_shown_and_a_cell_leads_where_it_links() {
    use rust_xlsxwriter::{Format, Formula, Url};
    let mut workbook = rust_xlsxwriter::Workbook::new();
    let sheet = workbook.add_worksheet();
    sheet.write_row(0, 0, ["link", "at", "id"]).unwrap();
    let linked =
        |text: &str, path: &str| Url::new(format!("https://shop.example/{path}")).set_text(text);
    sheet.write(1, 0, linked("shop.example", "p/1")).unwrap();
    sheet
        .write_with_format(1, 1, 9.5 / 24.0, &Format::new().set_num_format("hh:mm"))
        .unwrap();
    sheet
        .write_with_format(1, 2, 501, &Format::new().set_num_format("00000"))
        .unwrap();
    let formula = Formula::new(r#"HYPERLINK("https://shop.example/p/2","shop.example")"#);
    sheet
        .write(2, 0, formula.set_result("shop.example"))
        .unwrap();
    sheet
        .write(3, 0, linked("https://shop.example/p/3", "p/4"))
        .unwrap();
    let computed = Formula::new(r#"HYPERLINK("https://shop.example/p/"&C2,"shop.example")"#);
    sheet
        .write(4, 0, computed.set_result("shop.example"))
        .unwrap();
    let rows = read("list.xlsx", workbook.save_to_buffer().unwrap());
    assert_eq!(
        rows[0],
        r#"https://shop.example/p/1 {"at":"09:30","id":"00501","link_text":"shop.example"}"#
    );
    assert!(rows[1].starts_with("https://shop.example/p/2"));
    assert!(rows[2].contains("shows one URL and links to another"));
    assert!(rows[3].contains("a formula works the cell's link out"));
}

#[test]
fn no_part_of_a_url_and_no_file_name_is_bought() {
    let places =
        "https://shop.example/maps/@34.66,-86.57,17z\nhttps://shop.example/maps/@35.1,-80.2,9z\n";
    assert!(refusal("list.csv", places).contains("separator"));
    let rows = read(
        "list.txt",
        "https://a.example/1\nitem-5.html\nindex.php?id=3\n",
    );
    assert!(
        rows[1].contains("line 2") && rows[2].contains("line 3"),
        "{rows:?}"
    );
}

#[test]
fn a_column_named_url_is_read_however_it_is_spelt() {
    let table = "url,note\nhttps://a.example/1,https://b.example/\nhttps://a.example/2,https://b.example/2\n";
    assert!(read("list.csv", table)[1].starts_with("https://a.example/2 "));
    let lines = r#"{"url": "https://a.example/1", "n": NaN, "m": "NaN"}
        {"URL": "https://a.example/2", "n": 1, "m": ""}"#;
    assert_eq!(
        read("list.jsonl", lines),
        [
            r#"https://a.example/1 {"m":"NaN"}"#,
            r#"https://a.example/2 {"n":1,"m":""}"#
        ]
    );
}

#[test]
fn a_comment_is_no_part_of_a_url_and_two_urls_are_not_one() {
    let nested = "https://a.example/?u=https://b.example/,https://c.example/";
    let text = format!(
        "https://a.example/1?x=1 # the kettle\nhttps://a.example/2,https://a.example/3\n{nested}\n"
    );
    let rows = read("list.txt", text);
    assert_eq!([&rows[0], &rows[2]], ["https://a.example/1?x=1", nested]);
    assert!(rows[1].contains("holds several"));
}

#[test]
fn pictures_are_not_bought_in_place_of_hosts_or_links() {
    let table = "name,website,image\nA,a.example,https://cdn.example/a.jpg\n";
    assert!(refusal("list.csv", table).contains("`website` and `image`"));

    let mut workbook = rust_xlsxwriter::Workbook::new();
    let sheet = workbook.add_worksheet();
    sheet.write_row(0, 0, ["product", "image"]).unwrap();
    let link = rust_xlsxwriter::Url::new("https://a.example/1").set_text("Kettle");
    sheet.write(1, 0, link).unwrap();
    sheet.write(1, 1, "https://cdn.example/a.jpg").unwrap();
    assert!(
        refusal("list.xlsx", workbook.save_to_buffer().unwrap()).contains("`product` and `image`")
    );
}

/// The workbook as a library saves it that does not work formulas out.
fn without_results(workbook: Vec<u8>) -> Vec<u8> {
    use std::io::{Cursor, Write, read_to_string};
    let mut saved = zip::ZipArchive::new(Cursor::new(workbook)).unwrap();
    let mut edited = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for index in 0..saved.len() {
        let part = saved.by_index(index).unwrap();
        edited
            .start_file(
                part.name().unwrap().into_owned(),
                zip::write::SimpleFileOptions::default(),
            )
            .unwrap();
        let xml = read_to_string(part)
            .unwrap()
            .replace("</f><v>0</v>", "</f><v/>");
        edited.write_all(xml.as_bytes()).unwrap();
    }
    edited.finish().unwrap().into_inner()
}

#[test]
fn a_formula_with_no_saved_result_loses_no_row() {
    use rust_xlsxwriter::{Format, Formula};
    let mut workbook = rust_xlsxwriter::Workbook::new();
    let sheet = workbook.add_worksheet();
    sheet
        .write_column(0, 0, ["url", "https://a.example/1"])
        .unwrap();
    sheet.write(0, 1, "price").unwrap();
    let canadian = Format::new().set_num_format("[$-1009]0");
    sheet.write_with_format(1, 1, 9.5, &canadian).unwrap();
    sheet
        .write(2, 0, Formula::new(r#"HYPERLINK("https://a.example/2")"#))
        .unwrap();
    sheet.write(3, 0, Formula::new(r#"A2&"0""#)).unwrap();
    let rows = read(
        "list.xlsx",
        without_results(workbook.save_to_buffer().unwrap()),
    );
    assert_eq!(rows[0], r#"https://a.example/1 {"price":"9.5"}"#);
    assert!(
        rows[1].starts_with("https://a.example/2") && rows[2].contains("no saved result"),
        "{rows:?}"
    );
}

#[test]
fn a_packed_list_reads_as_the_file_inside_it() {
    let gzip = |text: &str| {
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        std::io::Write::write_all(&mut packer, text.as_bytes()).unwrap();
        packer.finish().unwrap()
    };
    let packed = gzip(&table(";"));
    assert_eq!(read("list.csv.gz", &packed), READ);
    assert!(refusal("list.csv.gz", &packed[..40]).contains("cannot be unpacked"));
    assert_eq!(
        read("list.txt.gz", gzip("https://a.example/\nb.example\n")).len(),
        2
    );
    let sitemap = gzip("<urlset><url><loc>https://a.example/p,1</loc></url></urlset>");
    assert!(read("sitemap.xml.gz", sitemap)[0].starts_with("https://a.example/p,1"));
}

const CASES: u32 = 400;

/// Runs seeded cases. `check` says whether its input was accepted, since refusing everything must not pass.
fn check_cases<S: Strategy>(strategy: S, check: impl Fn(S::Value) -> bool) {
    let config = Config {
        cases: CASES,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    };
    let accepted = std::cell::Cell::new(0);
    let count = |case| {
        accepted.set(accepted.get() + u32::from(check(case)));
        Ok(())
    };
    TestRunner::new(config).run(&strategy, count).unwrap();
    assert!(
        (CASES / 50..CASES).contains(&accepted.get()),
        "{} accepted",
        accepted.get()
    );
}

#[test]
fn any_file_is_read_or_refused() {
    let text = "(https://a\\.example/[0-9]|b\\.example|url|sep=|[,;\t|\"'{}:#]|[\r\n]| |é|\\{\"url\":){0,40}";
    let start = proptest::collection::vec(any::<u8>(), 0..3);
    check_cases(
        (start, text, "csv|txt|jsonl|x"),
        |(start, text, extension)| {
            let file = tempfile::Builder::new()
                .suffix(&format!(".{extension}"))
                .tempfile()
                .unwrap();
            std::fs::write(&file, [&start, text.as_bytes()].concat()).unwrap();
            let Ok(list) = List::open(file.path(), &ReadOptions::default()) else {
                return false;
            };
            let mut last_line = 0;
            let read = list.read(|row| {
                assert!(row.line > std::mem::replace(&mut last_line, row.line));
                assert!(row.target.is_err() || surefetch::Target::parse(&row.url).is_ok());
                Ok::<_, surefetch_job::InputError>(())
            });
            read.is_ok()
        },
    );
}

fn explain(error: impl Into<surefetch_job::Error>) -> String {
    error.into().explanation().to_string()
}
