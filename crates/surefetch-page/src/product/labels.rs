//! Values that a product page shows after a label, as in "Item number: 4711".

use super::shown::after;
use crate::dom::{Edge, Node};
use crate::text::{Layout, layout};

#[rustfmt::skip]
const SKU: &[&str] = &[
    "sku", "asin", "product code", "product id", "product number", "product no", "item number", "item no", "item code", "item id", "item #",
    "item", "article number", "article no", "art. no", "art.no", "catalog number", "catalogue number", "stock code", "web code", "web id",
    "ad id", "post id", "listing id", "ref", "réf", "reference", "référence", "referencia", "referência", "artikelnummer", "artikel-nr",
    "artikelnr", "art.-nr", "art.nr", "art. nr", "bestellnummer", "code produit", "numéro de l'objet", "código", "codigo", "cód",
    "codice", "codice prodotto", "codice articolo", "numero oggetto", "cod produs", "kod produktu", "kód produktu", "kód", "šifra",
    "varenummer", "tuotenumero", "cikkszám", "ürün kodu", "артикул", "код товара", "код", "商品番号", "商品编号",
];
const GTIN: &[&str] = &[
    "gtin", "ean", "ean-13", "ean13", "upc", "isbn", "isbn-13", "barcode",
];
const BRAND: &[&str] = &[
    "brand",
    "brand name",
    "manufacturer",
    "marke",
    "hersteller",
    "marque",
    "marca",
    "merk",
    "бренд",
    "производитель",
];
const LONGEST_LINE: usize = 80;

pub(super) fn sku(root: Node<'_>, heading: Option<Node<'_>>) -> Option<String> {
    labelled(root, heading, SKU, |value| {
        let code = value
            .split_whitespace()
            .next()?
            .trim_end_matches(['.', ',', ')']);
        let is_code = code
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
            && code.contains(|c: char| c.is_ascii_digit());
        (is_code && code.len() >= 3).then(|| code.into())
    })
}

pub(super) fn gtin(root: Node<'_>, heading: Option<Node<'_>>) -> Option<String> {
    labelled(root, heading, GTIN, |value| {
        Some(value.split_whitespace().next()?.replace('-', "")).filter(|code| is_gtin(code))
    })
}

pub(super) fn brand(root: Node<'_>, heading: Option<Node<'_>>) -> Option<String> {
    labelled(root, heading, BRAND, |value| {
        (value.split_whitespace().count() <= 4 && value.starts_with(char::is_uppercase))
            .then(|| value.into())
    })
}

/// Whether it has one of the lengths, and its check digit is right.
pub(super) fn is_gtin(code: &str) -> bool {
    let digits: Option<Vec<_>> = code.chars().rev().map(|c| c.to_digit(10)).collect();
    let sum: u32 = digits
        .iter()
        .flatten()
        .zip([1, 3].iter().cycle())
        .map(|(digit, weight)| digit * weight)
        .sum();
    matches!(code.len(), 8 | 12 | 13 | 14) && sum > 0 && sum.is_multiple_of(10)
}

fn shown_texts(root: Node<'_>) -> impl Iterator<Item = &str> {
    let mut walk = root.walk();
    std::iter::from_fn(move || {
        loop {
            let Edge::Open(node) = walk.next()? else {
                continue;
            };
            match node.own_text() {
                Some(text) => return Some(text),
                None if layout(node) == Layout::Hidden => walk.skip_over(node),
                None => {}
            }
        }
    })
}

pub(super) fn shows(root: Node<'_>, code: &str) -> bool {
    shown_texts(root).any(|text| text.len() < 200 && text.contains(code))
}

/// An id in the page's address that the page also shows, by itself or at the end of a short line.
pub(super) fn id_in_url(root: Node<'_>, url: &str) -> Option<String> {
    let path = url.split(['?', '#']).next()?.splitn(4, '/').nth(3)?;
    let ids = path
        .rsplit(|c: char| !c.is_ascii_alphanumeric())
        .filter(|id| id.len() >= 6 && id.bytes().filter(u8::is_ascii_digit).count() * 2 > id.len());
    let is_shown = |id: &&str| {
        shown_texts(root)
            .any(|text| text.trim().len() < LONGEST_LINE / 2 && text.trim().ends_with(id))
    };
    ids.take(4).find(is_shown).map(Into::into)
}

/// The first value that `read` accepts. Those after the heading come first.
fn labelled(
    root: Node<'_>,
    heading: Option<Node<'_>>,
    labels: &[&str],
    read: impl Fn(&str) -> Option<String>,
) -> Option<String> {
    let later = heading
        .into_iter()
        .flat_map(after)
        .filter_map(|(node, _)| node.own_text());
    let is_mark = |c: char| c.is_whitespace() || ":：#.\u{200e}\u{200f}".contains(c);
    let mut texts = later
        .chain(shown_texts(root))
        .map(|text| text.trim_matches(is_mark))
        .filter(|text| !text.is_empty())
        .peekable();
    while let Some(text) = texts.next() {
        if text.len() > LONGEST_LINE {
            continue;
        }
        let (label, value) = match text.split_once([':', '：', '#']).or(text.split_once(" - ")) {
            Some((label, value)) => (label, Some(value)),
            None if labels.contains(&text.to_lowercase().as_str()) => (text, texts.peek().copied()),
            // As in "Item no. 4711".
            None => text
                .rsplit_once(char::is_whitespace)
                .filter(|(_, value)| value.contains(char::is_numeric))
                .map_or((text, None), |(label, value)| (label, Some(value))),
        };
        let label = label.trim_matches(is_mark).to_lowercase();
        if labels.contains(&label.as_str())
            && let Some(found) = value.and_then(|value| read(value.trim_matches(is_mark)))
        {
            return Some(found);
        }
    }
    None
}
