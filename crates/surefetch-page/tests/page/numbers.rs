//! `-> number`.

use crate::support::*;

fn number(markup: &str) -> String {
    first(&html(format!("<p>{markup}</p>")), "p -> number").to_string()
}

#[test]
fn a_price_is_read_as_any_locale_writes_it() {
    for (written, amount) in [
        ("$1,299.50", "1299.5"),
        ("1.299,50 €", "1299.5"),
        ("1&nbsp;299,50 zł", "1299.5"),
        ("CHF 1'299.50", "1299.5"),
        ("₹1,29,999", "129999"),
        ("Rs.75", "75"),
        ("$.75", "0.75"),
        ("1.299 €", "1299"),
        ("KWD 1.250", "1.25"),
        ("49,- Kč", "49"),
        ("35€99", "35.99"),
        ("١٢٥ ر.س", "125"),
        ("-$5.00", "-5"),
        ("Free", "0"),
        ("2 for $7.50", "7.5"),
        ("$19.99 (20% off)", "19.99"),
        ("Was $30 Now $24", "24"),
        ("$10 - $20", "10"),
        ("698<sup>10</sup> €", "698.1"),
        ("19<sup>99€</sup>", "19.99"),
        ("<sup>$</sup>19<sup><span>99</span></sup>", "19.99"),
        ("$<span>12</span><span>99</span>", "12.99"),
        ("$<span>1</span><span>299</span>", "1299"),
        ("£1.99p", "1.99"),
        ("Size 4<br>120 €", "120"),
        ("12.500 د.ك", "12.5"),
        ("RRP: <del>£59</del>", "59"),
        ("<del>19.99</del><ins>9.99</ins>", "9.99"),
    ] {
        assert_eq!(number(written), amount, "{written}");
    }
}

#[test]
fn what_is_ambiguous_gives_no_match() {
    for written in [
        "$19.99 $9.99",
        "12.03.2027",
        "Call us",
        "<del>$19.99</del> Sold out",
        "Free (was $9.99)",
        "$1.2 million",
        "$450K",
        "1.2万円",
        "99¢",
        "99p",
        "20%",
        "38 40 42",
        "1234567890.1234567",
    ] {
        assert_eq!(number(written), "null", "{written}");
    }
    let later = html("<b>$19.99 $9.99</b><aside><b>$4.00</b></aside>");
    assert_eq!(
        first(&later, "b -> number"),
        Value::Null,
        "another thing's price must not stand in"
    );
}
