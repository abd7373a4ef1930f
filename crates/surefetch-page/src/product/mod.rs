//! A product's price and identity, with no selector. It prefers no value to a wrong one.

mod labels;
mod marked_up;
mod shown;

use serde_json::{Number, Value};

use crate::dom::Node;
use crate::limits::TooComplex;
use crate::reading::Reading;
use marked_up::MarkedUp;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ProductPart {
    Price,
    Currency,
    Name,
    Sku,
    Gtin,
    Brand,
    Availability,
}

impl ProductPart {
    pub const ALL: [(&str, ProductPart); 7] = [
        ("price", ProductPart::Price),
        ("currency", ProductPart::Currency),
        ("name", ProductPart::Name),
        ("sku", ProductPart::Sku),
        ("gtin", ProductPart::Gtin),
        ("brand", ProductPart::Brand),
        ("availability", ProductPart::Availability),
    ];
}

pub(crate) fn part(page: &Reading<'_>, part: ProductPart) -> Result<Option<Value>, TooComplex> {
    let root = page.document()?.root();
    let heading = shown::heading(root, page.structured()?);
    let marked = MarkedUp::of(page, heading)?;
    let text = match part {
        ProductPart::Price => {
            return Ok(price(&marked, root, heading).map(Value::from));
        }
        ProductPart::Currency => marked
            .currency()
            .or_else(|| shown::price(root, heading?)?.currency),
        ProductPart::Name => marked
            .name()
            .or_else(|| heading.map(crate::text::shown_text)),
        ProductPart::Sku => marked
            .sku_that_is_shown(root)
            .or_else(|| labels::sku(root, heading))
            .or_else(|| marked.sku())
            .or_else(|| labels::id_in_url(root, page.final_url)),
        ProductPart::Gtin => marked.gtin().or_else(|| labels::gtin(root, heading)),
        ProductPart::Brand => marked.brand().or_else(|| labels::brand(root, heading)),
        ProductPart::Availability => marked
            .availability()
            .or_else(|| shown::availability(heading?).map(Into::into)),
    };
    Ok(text.filter(|text| !text.is_empty()).map(Value::from))
}

fn price(marked: &MarkedUp<'_>, root: Node<'_>, heading: Option<Node<'_>>) -> Option<Number> {
    let shown = || Some(shown::price(root, heading?)?.amount);
    match (marked.price(), marked.price_in_meta()) {
        // Where the two disagree, what the page shows decides.
        (Some(offered), Some(in_meta))
            if offered != in_meta && shown().as_ref() == Some(&in_meta) =>
        {
            Some(in_meta)
        }
        (offered, in_meta) => offered.or(in_meta).or_else(shown),
    }
}
