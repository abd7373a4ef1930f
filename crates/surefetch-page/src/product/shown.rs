//! A product's price and availability on a page that has no markup for them.

use std::iter::successors;

use serde_json::Number;

use super::marked_up::{likeness, words};
use crate::dom::{Edge, Node};
use crate::number::{self, Price, currency_after, currency_before};
use crate::structured::Structured;
use crate::text::{Layout, layout, shown_text};

/// A price's element holds little else.
const LONGEST_PRICE: usize = 48;
/// How much text may lie between a product's name and its price.
const FARTHEST: usize = 5000;
#[rustfmt::skip]
const OTHER_PRICES: &[&str] = &[
    "old", "was", "strike", "strikethrough", "rrp", "msrp", "uvp", "list", "compare", "before", "previous", "original", "save", "saving",
    "savings", "discount", "shipping", "delivery", "unit", "monthly", "installment", "credit", "finance", "filter",
];
#[rustfmt::skip]
const OTHER_PRODUCTS: &[&str] = &[
    "related", "similar", "recommended", "recommendations", "upsell", "upsells", "crosssell", "carousel", "slider", "swiper", "sponsored",
    "minicart", "recently", "accessories", "bundle", "warranty", "popover", "modal",
];

pub(super) struct ShownPrice {
    pub amount: Number,
    pub currency: Option<String>,
}

pub(super) fn page_title(root: Node<'_>) -> String {
    let title = root.elements().find(|element| element.name() == "title");
    title.map(shown_text).unwrap_or_default()
}

/// The heading that is most like the page's title.
pub(super) fn heading<'a>(root: Node<'a>, data: &Structured) -> Option<Node<'a>> {
    let titles = [
        words(&page_title(root)),
        words(data.meta("og:title").unwrap_or_default()),
    ];
    let mut best = None;
    let mut best_score = 0.0;
    for heading in root
        .elements()
        .filter(|element| matches!(element.name(), "h1" | "h2"))
        .take(50)
    {
        let name = words(&shown_text(heading));
        let fit = titles
            .iter()
            .map(|title| likeness(&name, title))
            .fold(0.0, f32::max);
        let score = match heading.name() {
            _ if name.is_empty() => 0.0,
            "h1" => fit + 0.2,
            _ if fit > 0.8 => fit,
            _ => 0.0,
        };
        if score > best_score {
            (best, best_score) = (Some(heading), score);
        }
    }
    best
}

/// Whether one of these is a word of the element's class or id, as `old` is of `price--old` and `oldPrice`.
pub(super) fn is_named(element: Node<'_>, wanted: &[&str]) -> bool {
    ["class", "id"]
        .iter()
        .filter_map(|name| element.attribute(name))
        .any(|names| {
            crate::text::name_words(names)
                .any(|word| wanted.iter().any(|one| one.eq_ignore_ascii_case(word)))
        })
}

/// The shown nodes after the heading, but for other products and the site's frame, with the text before each.
pub(super) fn after<'a>(heading: Node<'a>) -> impl Iterator<Item = (Node<'a>, usize)> {
    let line = successors(Some(heading), |node| node.parent());
    let mut tops = line.flat_map(|node| successors(node.next(), |sibling| sibling.next()));
    let mut walk = tops.next().map(Node::walk);
    let mut distance = 0;
    std::iter::from_fn(move || {
        loop {
            let current = walk.as_mut()?;
            match current.next() {
                None => walk = tops.next().map(Node::walk),
                Some(Edge::Open(node)) if is_elsewhere(node) => current.skip_over(node),
                Some(Edge::Open(node)) => {
                    distance += node.own_text().map_or(0, |text| text.trim().len());
                    return Some((node, distance));
                }
                Some(Edge::Close(_)) => {}
            }
        }
    })
}

fn is_elsewhere(node: Node<'_>) -> bool {
    node.is_element()
        && (layout(node) == Layout::Hidden
            || matches!(node.name(), "nav" | "footer" | "select")
            || is_named(node, OTHER_PRODUCTS))
}

/// The first price after the heading, in an element that the shop calls a price.
pub(super) fn price(root: Node<'_>, heading: Node<'_>) -> Option<ShownPrice> {
    let is_called_a_price = |element: Node<'_>| {
        element.attributes().any(|(name, value)| {
            matches!(
                name,
                "class" | "id" | "itemprop" | "data-testid" | "data-test"
            ) && [
                "price", "preis", "prix", "precio", "prezzo", "preco", "cena",
            ]
            .iter()
            .any(|word| value.to_ascii_lowercase().contains(word))
        })
    };
    let near = after(heading)
        .take_while(|(_, distance)| *distance < FARTHEST)
        .map(|(node, _)| node);
    let with_price = |element| Some((element, price_in(element, heading)?));
    let mut prices = near
        .filter(|node| is_called_a_price(*node))
        .filter_map(with_price);
    if let Some((element, first)) = prices.next() {
        if is_named(element, &["regular", "normal", "standard"])
            && let Some((next, reduced)) = prices.find(|(_, other)| other.amount != first.amount)
            && is_named(next, &["sale", "special", "now", "current", "final"])
        {
            return Some(reduced);
        }
        return Some(first);
    }
    // Some pages put the price before the name. That is safe to take only if it is the page's one price.
    let named = root
        .elements()
        .filter(|element| is_called_a_price(*element));
    let mut prices = named.filter_map(with_price);
    let (element, first) = prices.next()?;
    let is_the_only_one = prices.all(|(_, other)| other.amount == first.amount);
    (is_the_only_one && !stands_apart(element, heading)).then_some(first)
}

/// Whether it is in the site's frame or among other products, and the heading is not.
fn stands_apart(element: Node<'_>, heading: Node<'_>) -> bool {
    let line = |node| successors(Some(node), |inner: &Node<'_>| inner.parent());
    let around_heading: Vec<_> = line(heading).collect();
    let mut around = line(element).take_while(|outer| !around_heading.contains(outer));
    around.any(|outer| {
        is_elsewhere(outer) || outer.name() == "header" || is_named(outer, &["cart", "basket"])
    })
}

/// The few words that stand just before an element, in lower case.
fn label_before(element: Node<'_>) -> String {
    let earlier = successors(element.previous(), |node| node.previous()).take(2);
    let mut texts = earlier.map(|node| node.raw_text().trim().to_lowercase());
    let label = texts.find(|text| !text.is_empty()).unwrap_or_default();
    if label.len() > LONGEST_PRICE || label.contains(char::is_numeric) {
        String::new()
    } else {
        label
    }
}

/// Whether it is in a small box with a linked picture, as the products in a list are.
fn is_on_a_card(element: Node<'_>, heading: Node<'_>) -> bool {
    const LARGEST_CARD: usize = 120;
    let is_linked_picture = |node: Node<'_>| {
        node.name() == "a"
            && node
                .subtree()
                .take(LARGEST_CARD)
                .any(|inner| inner.name() == "img")
    };
    let boxes = successors(element.parent(), |node| node.parent()).take(5);
    let mut small = boxes.take_while(|around| {
        around.subtree().nth(LARGEST_CARD).is_none()
            && !around.subtree().any(|node| node == heading)
    });
    small.any(|around| around.subtree().any(is_linked_picture))
}

fn price_in(element: Node<'_>, heading: Node<'_>) -> Option<ShownPrice> {
    let mut around = successors(Some(element), |node| node.parent())
        .take(8)
        .enumerate();
    // A price within a link is that of the product which it leads to.
    let is_anothers = |(up, node): (usize, Node<'_>)| {
        number::is_struck(node)
            || (up < 3 && is_named(node, OTHER_PRICES))
            || (node.name() == "a"
                && node
                    .attribute("href")
                    .is_some_and(|href| href.contains('/')))
    };
    if around.any(is_anothers)
        || element
            .elements()
            .take(30)
            .any(|inner| is_named(inner, OTHER_PRICES))
    {
        return None;
    }
    let text = number::price_text(element, true);
    let Price::Is(amount) = number::of_text(&text) else {
        return None;
    };
    let first_digit = text.find(char::is_numeric)?;
    let lead = format!(
        "{} {}",
        label_before(element),
        text[..first_digit].to_lowercase()
    );
    let is_the_first_number =
        number::of_text(text[first_digit..].split(' ').next()?) == Price::Is(amount.clone());
    if is_the_first_number && number::names_another_price(&lead) {
        return None;
    }
    let last_digit = text.trim_end_matches(|c: char| !c.is_numeric()).len();
    let currency = currency_before(&text[..first_digit]).or(currency_after(&text[last_digit..]));
    let is_plausible = text.len() <= LONGEST_PRICE
        && amount.as_f64() > Some(0.0)
        && (currency.is_some() || !text.contains(char::is_alphabetic));
    (is_plausible && !is_on_a_card(element, heading)).then(|| ShownPrice {
        amount,
        currency: currency.map(currency_code),
    })
}

pub(super) fn availability(heading: Node<'_>) -> Option<&'static str> {
    const SOLD_OUT: [&str; 9] = [
        "out of stock",
        "sold out",
        "currently unavailable",
        "no longer available",
        "ausverkauft",
        "nicht verfügbar",
        "rupture de stock",
        "agotado",
        "нет в наличии",
    ];
    const IN_STOCK: [&str; 13] = [
        "in stock",
        "add to cart",
        "add to basket",
        "add to bag",
        "buy now",
        "buy it now",
        "auf lager",
        "in den warenkorb",
        "en stock",
        "ajouter au panier",
        "añadir al carrito",
        "в наличии",
        "в корзину",
    ];
    let near = after(heading).take_while(|(_, distance)| *distance < FARTHEST);
    let mut texts = near
        .filter_map(|(node, _)| node.own_text().or(node.attribute("value")))
        .map(|text| text.trim().to_lowercase());
    texts.find_map(|text| {
        let says = |phrases: &[&str]| {
            text.len() < LONGEST_PRICE && phrases.iter().any(|phrase| text.starts_with(phrase))
        };
        if says(&SOLD_OUT) {
            Some("OutOfStock")
        } else {
            says(&IN_STOCK).then_some("InStock")
        }
    })
}

/// The ISO code that markup would give. A sign that many currencies share, such as `$`, stays as it is shown.
fn currency_code(shown: &str) -> String {
    let code = match shown.to_lowercase().as_str() {
        "€" | "euro" => "EUR",
        "£" => "GBP",
        "₹" => "INR",
        "₽" => "RUB",
        "₩" | "원" => "KRW",
        "₺" | "tl" => "TRY",
        "₫" | "đ" => "VND",
        "₴" | "грн" => "UAH",
        "₪" => "ILS",
        "฿" => "THB",
        "円" => "JPY",
        "zł" => "PLN",
        "kč" => "CZK",
        "ft" => "HUF",
        _ => shown,
    };
    code.into()
}
