//! The page's own product in its JSON-LD, microdata and OpenGraph tags.

use serde_json::{Number, Value};

use super::labels::is_gtin;
use crate::dom::{Node, unescape};
use crate::limits::TooComplex;
use crate::number::{self, Price};
use crate::reading::Reading;
use crate::structured::{Structured, last_word};
use crate::text::shown_text;

const KINDS: [&str; 8] = [
    "product",
    "productgroup",
    "individualproduct",
    "productmodel",
    "someproducts",
    "vehicle",
    "car",
    "book",
];
const MOST_PRODUCTS: usize = 100;
const AVAILABILITIES: [(&str, &str); 12] = [
    ("instock", "InStock"),
    ("limitedavailability", "InStock"),
    ("onlineonly", "InStock"),
    ("instoreonly", "InStoreOnly"),
    ("outofstock", "OutOfStock"),
    ("oos", "OutOfStock"),
    ("soldout", "OutOfStock"),
    ("discontinued", "OutOfStock"),
    ("preorder", "PreOrder"),
    ("presale", "PreOrder"),
    ("backorder", "BackOrder"),
    ("availablefororder", "BackOrder"),
];

pub(super) struct MarkedUp<'a> {
    data: &'a Structured,
    root: Node<'a>,
    url: &'a str,
    /// A page may describe its product twice, in JSON-LD and in microdata.
    products: Vec<&'a Value>,
}

impl<'a> MarkedUp<'a> {
    pub fn of(
        page: &'a Reading<'_>,
        heading: Option<Node<'_>>,
    ) -> Result<MarkedUp<'a>, TooComplex> {
        let data = page.structured()?;
        let mut marked = MarkedUp {
            data,
            root: page.document()?.root(),
            url: page.final_url,
            products: Vec::new(),
        };
        let all: Vec<_> = data
            .of_type(|kind| KINDS.contains(&kind.to_ascii_lowercase().as_str()))
            .take(MOST_PRODUCTS)
            .collect();
        let titles = [heading.map(shown_text).as_deref(), data.meta("og:title")]
            .map(|title| words(title.unwrap_or_default()));
        let names: Vec<_> = all
            .iter()
            .map(|product| words(&marked.text_of(product, &["name"]).unwrap_or_default()))
            .collect();
        let likeness = |name: &Vec<String>| {
            titles
                .iter()
                .map(|title| likeness(name, title))
                .fold(0.0, f32::max)
        };

        // Other products are those of a list, or those that the shop recommends.
        let best = names.iter().map(likeness).fold(0.0, f32::max);
        let is_only_one = names
            .iter()
            .filter(|name| !name.is_empty())
            .all(|name| Some(name) == names.iter().find(|name| !name.is_empty()));
        let page_title = words(&super::shown::page_title(marked.root));
        let title_words = [&titles[0][..], &titles[1], &page_title].concat();
        let run_together = title_words.concat();
        // Titles part words differently, but a short word is inside too many others to tell anything.
        let is_known = |word: &&String| {
            let is_short = word.len() < 5 && word.is_ascii();
            title_words.contains(word) || (!is_short && run_together.contains(*word))
        };
        for (product, name) in all.into_iter().zip(&names) {
            let known_words = name.iter().filter(is_known).count();
            let is_the_pages = if is_only_one {
                known_words > 0 || name.is_empty() || heading.is_none()
            } else {
                best >= 0.5 && likeness(name) == best && 4 * known_words >= 3 * name.len()
            };
            if is_the_pages {
                marked.products.push(product);
            }
        }
        Ok(marked)
    }

    fn text_of(&self, thing: &Value, path: &[&str]) -> Option<String> {
        self.data.follow(thing, path).into_iter().find_map(text)
    }

    fn text(&self, path: &[&str]) -> Option<String> {
        self.products
            .iter()
            .find_map(|product| self.text_of(product, path))
    }

    fn meta(&self, names: &[&str]) -> Option<String> {
        names
            .iter()
            .find_map(|name| self.data.meta(name))
            .map(Into::into)
    }

    /// The offers of the first description that has a price, with the one that this URL selects alone if there is one.
    fn offers(&self) -> Vec<&'a Value> {
        for product in &self.products {
            let mut offers: Vec<_> = [
                &["offers"][..],
                &["offers", "offers"],
                &["hasVariant", "offers"],
                &[],
            ]
            .iter()
            .flat_map(|path| self.data.follow(product, path))
            .collect();
            offers.retain(|offer| self.price_of(offer).is_some());
            let is_selected = |offer: &&Value| {
                self.text_of(offer, &["url"])
                    .is_some_and(|url| selects(self.url, &url))
            };
            if let Some(selected) = offers.iter().copied().find(is_selected) {
                return vec![selected];
            }
            let is_new = |offer: &&Value| {
                self.text_of(offer, &["itemCondition"])
                    .is_none_or(|condition| condition.contains("New"))
            };
            if offers.iter().any(is_new) {
                offers.retain(is_new);
            }
            if let Some(first) = offers.first() {
                let currency = self.currency_of(first);
                offers.retain(|offer| self.currency_of(offer) == currency);
                return offers;
            }
        }
        // Some pages mark up an offer and no product.
        let mut alone = self.data.of_type(|kind| kind.ends_with("Offer"));
        Vec::from_iter(alone.next().filter(|_| {
            let marked_up = self.data.of_type(|kind| kind == "Product").take(2).count();
            alone.next().is_none() && marked_up <= self.products.len().min(1)
        }))
    }

    fn price_of(&self, offer: &Value) -> Option<Number> {
        let is_current = |part: &&Value| {
            part.get("priceType")
                .is_none_or(|kind| text(kind).is_some_and(|kind| last_word(&kind) == "SalePrice"))
        };
        let specified = self
            .data
            .follow(offer, &["priceSpecification"])
            .into_iter()
            .filter(is_current)
            .flat_map(|part| self.data.follow(part, &["price"]));
        let own = self
            .data
            .follow(offer, &["price"])
            .into_iter()
            .chain(self.data.follow(offer, &["lowPrice"]));
        own.chain(specified)
            .find_map(|price| self.amount(price, self.currency_of(offer)))
    }

    /// Shops write a price of zero for one that they do not give. Some copy `19.990` from the page, where it is thousands.
    fn amount(&self, price: &Value, currency: Option<String>) -> Option<Number> {
        let written = text(price)?;
        let may_be_thousands = written
            .split_once('.')
            .is_some_and(|(_, after)| after.len() == 3);
        let read = if may_be_thousands && super::labels::shows(self.root, &written) {
            number::of_text(&format!("{written} {}", currency.unwrap_or_default()))
        } else {
            number::of_data(&written)
        };
        match read {
            Price::Is(amount) if amount.as_f64() > Some(0.0) => Some(amount),
            _ => None,
        }
    }

    fn currency_of(&self, offer: &Value) -> Option<String> {
        self.text_of(offer, &["priceCurrency"])
            .or_else(|| self.text_of(offer, &["priceSpecification", "priceCurrency"]))
    }

    fn currency_in_meta(&self) -> Option<String> {
        self.meta(&["product:price:currency", "og:price:currency"])
    }

    /// Of several offers for one product, a shop shows the cheapest that can be had.
    pub fn price(&self) -> Option<Number> {
        let mut offers = self.offers();
        let is_sold_out = |offer: &&Value| {
            self.text_of(offer, &["availability"])
                .and_then(availability)
                .as_deref()
                == Some("OutOfStock")
        };
        if !offers.iter().all(is_sold_out) {
            offers.retain(|offer| !is_sold_out(offer));
        }
        let size = |price: &Number| price.as_f64().unwrap_or(0.0);
        offers
            .iter()
            .filter_map(|offer| self.price_of(offer))
            .min_by(|one, other| size(one).total_cmp(&size(other)))
    }

    pub fn price_in_meta(&self) -> Option<Number> {
        let price = self.meta(&[
            "product:sale_price:amount",
            "product:price:amount",
            "og:price:amount",
        ])?;
        self.amount(&price.into(), self.currency_in_meta())
    }

    pub fn currency(&self) -> Option<String> {
        let offered = self
            .offers()
            .first()
            .and_then(|offer| self.currency_of(offer));
        offered
            .or_else(|| self.currency_in_meta())
            .map(|code| code.to_uppercase())
    }

    pub fn name(&self) -> Option<String> {
        self.text(&["name"])
    }

    pub fn sku(&self) -> Option<String> {
        let is_one_word = |id: &String| !id.contains(' ');
        let id = || {
            self.text(&["productID"])
                .map(|id| id.trim_start_matches("sku:").to_owned())
                .filter(is_one_word)
        };
        let of_the_one_offer = || match self.offers()[..] {
            [offer]
                if self
                    .text_of(offer, &["url"])
                    .is_some_and(|url| selects(self.url, &url)) =>
            {
                self.text_of(offer, &["sku"])
            }
            _ => None,
        };
        of_the_one_offer()
            .or_else(|| self.text(&["sku"]))
            .or_else(id)
            .or_else(|| self.text(&["offers", "sku"]))
            .or_else(|| self.meta(&["product:retailer_item_id", "product:sku", "og:sku"]))
    }

    /// The marked-up one, if the page shows it too. A shop may also mark up an id that only its systems use.
    pub fn sku_that_is_shown(&self, root: Node<'_>) -> Option<String> {
        self.sku().filter(|sku| super::labels::shows(root, sku))
    }

    pub fn gtin(&self) -> Option<String> {
        let names = ["gtin", "gtin13", "gtin12", "gtin14", "gtin8", "isbn", "ean"];
        let mut all = names
            .iter()
            .flat_map(|name| [self.text(&[name]), self.text(&["offers", name])])
            .chain([self.meta(&["product:ean", "og:upc", "product:upc"])]);
        all.find_map(|code| {
            code.map(|code| code.replace(['-', ' '], ""))
                .filter(|code| is_gtin(code))
        })
    }

    pub fn brand(&self) -> Option<String> {
        let paths = [
            &["brand", "name"][..],
            &["brand"],
            &["manufacturer", "name"],
            &["manufacturer"],
        ];
        let named = paths
            .iter()
            .filter_map(|path| self.text(path))
            .find(|brand| !brand.contains([':', '$', '{']));
        named.or_else(|| self.meta(&["product:brand", "og:brand"]))
    }

    pub fn availability(&self) -> Option<String> {
        let paths = [
            &["offers", "availability"][..],
            &["offers", "offers", "availability"],
            &["hasVariant", "offers", "availability"],
            &["availability"],
        ];
        let selected = self
            .offers()
            .into_iter()
            .flat_map(|offer| self.data.follow(offer, &["availability"]));
        let mut all: Vec<_> = selected.filter_map(text).filter_map(availability).collect();
        if all.is_empty() {
            all.extend(
                paths
                    .iter()
                    .filter_map(|path| self.text(path))
                    .chain(self.meta(&["product:availability", "og:availability"]))
                    .filter_map(availability),
            );
        }
        all.iter()
            .find(|one| *one == "InStock")
            .or(all.first())
            .cloned()
    }
}

fn text(value: &Value) -> Option<String> {
    let text = match value {
        Value::String(text) => unescape(text)
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" "),
        Value::Number(number) => number.to_string(),
        _ => return None,
    };
    (!text.is_empty()).then_some(text)
}

/// Whether the page's URL has all the parameters with which an offer's URL picks a variant.
fn selects(page_url: &str, offer_url: &str) -> bool {
    let (Some((_, given)), Some((_, wanted))) =
        (page_url.split_once('?'), offer_url.split_once('?'))
    else {
        return false;
    };
    wanted
        .split('&')
        .all(|pair| given.split(['&', '#']).any(|other| other == pair))
}

fn availability(written: String) -> Option<String> {
    let word = last_word(&written)
        .to_ascii_lowercase()
        .replace([' ', '_', '-'], "");
    AVAILABILITIES
        .iter()
        .find(|(known, _)| *known == word)
        .map(|(_, name)| (*name).into())
}

pub(super) fn words(text: &str) -> Vec<String> {
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .take(64)
        .map(str::to_lowercase)
        .collect()
}

/// From 0 to 1: how much of the name is in the title, and a little of how much of the title is in the name.
pub(super) fn likeness(name: &[String], title: &[String]) -> f32 {
    let share = |part: &[String], whole: &[String]| {
        part.iter().filter(|word| whole.contains(word)).count() as f32 / part.len().max(1) as f32
    };
    0.7 * share(name, title) + 0.3 * share(title, name)
}
