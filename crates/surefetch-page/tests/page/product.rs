//! `product(...)`.

use crate::support::*;

const PARTS: [&str; 7] = [
    "price",
    "currency",
    "name",
    "sku",
    "gtin",
    "brand",
    "availability",
];

fn product(page: &str) -> Value {
    PARTS
        .iter()
        .map(|part| first(&html(page), &format!("product({part})")))
        .collect()
}

fn price(page: &str) -> Value {
    first(&html(page), "product(price)")
}

fn ld(data: Value) -> String {
    format!("<script type=application/ld+json>{data}</script>")
}

fn offered(name: &str, price: &str) -> String {
    ld(json!({"@type": "Product", "name": name, "offers": {"price": price}}))
}

#[test]
fn every_way_of_describing_a_product_gives_the_same() {
    let json_ld = ld(json!({
        "@type": "Product", "name": "Blue Kettle", "sku": "K-700", "gtin13": "4006381333931", "brand": {"name": "Ember"},
        "offers": {"price": "1299.50", "priceCurrency": "EUR", "availability": "https://schema.org/InStock"},
    }));
    let microdata = "<div itemscope itemtype=http://schema.org/Product><h1 itemprop=name>Blue Kettle</h1>\
        <meta itemprop=sku content=K-700><meta itemprop=gtin13 content=4006381333931><b itemprop=brand>Ember</b>\
        <p itemprop=offers itemscope><b itemprop=price>1.299,50</b><meta itemprop=priceCurrency content=EUR>\
        <link itemprop=availability href=http://schema.org/InStock></p></div>";
    let open_graph = "<meta property=product:price:amount content=1299.50><meta property=product:price:currency content=EUR>\
        <meta property=product:retailer_item_id content=K-700><meta property=product:ean content=4006381333931>\
        <meta property=product:brand content=Ember><meta property=product:availability content='in stock'><h1>Blue Kettle</h1>";
    let shown = "<h1>Blue Kettle</h1><p><s class=price>1.499,00 €</s> <b class=price>1.299,50 €</b><p>In stock\
        <p>SKU: K-700<p>EAN: 4006381333931<p>Brand: Ember</p><button>Add to cart</button>";
    for page in [&json_ld, microdata, open_graph, shown] {
        assert_eq!(
            product(page),
            json!([
                1299.5,
                "EUR",
                "Blue Kettle",
                "K-700",
                "4006381333931",
                "Ember",
                "InStock"
            ]),
            "{page}"
        );
    }
}

#[test]
fn another_products_price_is_never_given() {
    let heading = "<h1>Blue Kettle</h1>";
    let others = offered("Desk Lamp", "20") + &offered("Wool Rug", "30");
    assert_eq!(
        price(&format!(
            "{heading}{others}{}",
            offered("Blue Kettle", "9.90")
        )),
        9.9
    );
    assert_eq!(price(&format!("{heading}{others}")), Value::Null);
    assert_eq!(
        price(&format!(
            "<header class=cart>$0.00</header>{heading}<p>Sold out<div class=related><a href=/2><b class=price>$20.00</b></a></div>"
        )),
        Value::Null
    );
    assert_eq!(
        price(&format!("{heading}{}", offered("Blue Kettle", "0.00"))),
        Value::Null
    );
}

#[test]
fn a_bar_code_with_a_wrong_check_digit_is_no_gtin() {
    assert_eq!(
        first(
            &html("<h1>Kettle</h1><p>EAN: 4006381333932"),
            "product(gtin)"
        ),
        Value::Null
    );
}

#[test]
fn the_price_is_the_one_that_a_buyer_would_pay() {
    let offers =
        |offers: Value| ld(json!({"@type": "Product", "name": "Blue Kettle", "offers": offers}));
    let shown = "<p class=price>$49.00</p>";
    for rest in [
        "<p class=price>Was $59.00</p><p class=price>Now $49.00</p>".into(),
        "<p>RRP: <span class=price>£59.00</span><p>Our price: <span class=price>£49.00</span>"
            .into(),
        "<p class=regular-price>$59</p><p class=sale-price>$49</p>".into(),
        format!("<p class=price-badge>Save $10</p>{shown}"),
        format!("{shown}{}", offered("Tea Mug", "5")),
        format!(
            "{shown}{}{}",
            offered("Blue Kettle Filter", "5"),
            offered("Tea Mug", "3")
        ),
        offers(json!([{"price": 49}, {"price": 20, "itemCondition": "UsedCondition"}])),
        offers(
            json!([{"price": 49, "priceCurrency": "USD"}, {"price": 39, "priceCurrency": "GBP"}]),
        ),
    ] {
        assert_eq!(price(&format!("<h1>Blue Kettle</h1>{rest}")), 49, "{rest}");
    }
    assert_eq!(
        price("<header>Cart <b class=price>$12.00</b></header><h1>Blue Kettle</h1>"),
        Value::Null
    );
    assert_eq!(
        price("<h1>Blue Kettle</h1><div class=related><b class=price>$5.00</b></div>"),
        Value::Null
    );
    assert_eq!(
        price(&format!(
            "<h1>Blue Kettle</h1><p>$19.990{}",
            offered("Blue Kettle", "19.990")
        )),
        19990
    );

    let variants = offers(
        json!([{"price": 20, "sku": "S", "url": "/k?variant=1"}, {"price": 30, "sku": "L", "url": "/k?variant=2"}]),
    );
    let found = fields_at(
        "https://shop.example/k?variant=2&utm_source=x",
        &html(variants),
        &["p=product(price)", "s=product(sku)"],
    );
    assert_eq!(found, json!({"p": 30, "s": "L"}));
}

#[test]
fn a_recommended_product_is_not_the_pages_own_for_a_few_shared_letters() {
    let beside = |name| {
        price(&format!(
            "<h1>Stainless Kettle</h1>{}",
            offered(name, "4.00")
        ))
    };
    assert_eq!(beside("Less Ink"), Value::Null);
    assert_eq!(beside("Kettle"), json!(4));
}
