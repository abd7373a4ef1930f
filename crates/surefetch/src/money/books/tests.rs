use super::*;

fn charge(usd: &str, credits: &str) -> Charge {
    Charge {
        usd: usd.parse().ok(),
        credits: credits.parse().ok(),
    }
}

fn up_to(high: Charge) -> Quote {
    Quote {
        high,
        ..Quote::default()
    }
}

fn admission(books: &mut Books, cap: &str, provider: &str, high: Charge) -> &'static str {
    match books.admit(cap.parse().unwrap(), &provider.into(), up_to(high)) {
        Admission::Go => "go",
        Admission::Wait => "wait",
        Admission::Stop(OverCap::DoesNotFit { .. }) => "over",
        Admission::Stop(OverCap::PriceUnknown { .. }) => "unpriced",
    }
}

fn reserve(books: &mut Books, high: Charge) -> Charge {
    let price = books.price("a", up_to(high));
    books.reserve(&"a".into(), price);
    price
}

fn settle(books: &mut Books, reserved: Charge, charge: Charge, delivered: Delivered) {
    books.settle(
        &"a".into(),
        Settlement {
            reserved,
            charge,
            delivered,
        },
    );
}

fn buy(books: &mut Books, high: Charge, paid: Charge) {
    let reserved = reserve(books, high);
    settle(books, reserved, paid, Delivered::Page);
}

#[test]
fn an_open_price_is_never_taken_for_less_than_its_listed_least() {
    let mut books = Books::default();
    let dear = Quote::credits(25, None);
    let admission = books.admit("24credits".parse().unwrap(), &"a".into(), dear);
    assert!(matches!(admission, Admission::Stop(_)));
    buy(&mut books, Charge::UNKNOWN, Charge::credits(1));
    assert_eq!(books.price("a", dear), Charge::credits(25));
}

#[test]
fn the_highest_price_is_reserved_and_the_rest_comes_back() {
    let mut books = Books::default();
    let high = Charge::credits(25);
    let first = reserve(&mut books, high);
    assert_eq!(admission(&mut books, "50credits", "a", high), "go");
    let second = reserve(&mut books, high);
    assert_eq!(admission(&mut books, "50credits", "a", high), "wait");
    assert_eq!(books.in_flight("a"), 2);
    settle(&mut books, first, Charge::ZERO, Delivered::Failure);
    assert_eq!(admission(&mut books, "50credits", "a", high), "go");
    settle(&mut books, second, Charge::credits(26), Delivered::Page);
    assert_eq!(admission(&mut books, "51credits", "a", high), "over");
    assert_eq!(admission(&mut books, "52credits", "a", high), "go");
    assert_eq!(books.in_flight("a"), 0);
}

#[test]
fn a_dear_page_that_kept_to_its_quote_raises_no_other_price() {
    let mut books = Books::default();
    buy(&mut books, Charge::credits(25), Charge::credits(25));
    assert_eq!(
        books.price("a", up_to(Charge::credits(1))),
        Charge::credits(1)
    );
}

#[test]
fn an_unconfirmed_request_counts_until_its_answer_comes() {
    let mut books = Books::default();
    let high = Charge::credits(5);
    let reserved = reserve(&mut books, high);
    books.settle(&"a".into(), Settlement::lost(reserved));
    assert_eq!(admission(&mut books, "9credits", "a", high), "over");
    let spend = &books.spend()[0];
    assert_eq!(
        (spend.charged, spend.unconfirmed, spend.possible),
        (Charge::ZERO, 1, high)
    );

    books.revive(&"a".into(), reserved);
    assert_eq!(admission(&mut books, "9credits", "a", high), "wait");
    assert_eq!(books.in_flight("a"), 1);
    settle(&mut books, reserved, charge("0.1", "1"), Delivered::Page);
    assert_eq!(admission(&mut books, "6credits", "a", high), "go");
    let spend = &books.spend()[0];
    assert_eq!(
        (spend.charged, spend.unconfirmed, spend.possible),
        (charge("0.1", "1"), 0, Charge::ZERO)
    );
}

#[test]
fn an_unknown_price_is_learnt_from_one_request_at_a_time() {
    let mut books = Books::default();
    let open = Charge::UNKNOWN;
    assert_eq!(admission(&mut books, "0usd", "a", open), "over");
    assert_eq!(admission(&mut books, "1usd", "a", open), "go");
    reserve(&mut books, open);
    assert_eq!(admission(&mut books, "1usd", "a", open), "wait");
    settle(&mut books, open, Charge::ZERO, Delivered::Failure);
    assert_eq!(
        reserve(&mut books, open),
        Charge::UNKNOWN,
        "a free failure is no price"
    );
    settle(&mut books, open, Charge::UNKNOWN, Delivered::Unconfirmed);
    buy(&mut books, open, charge("0.4", ""));
    assert_eq!(
        admission(&mut books, "1.1usd", "a", open),
        "over",
        "the lost request counts at that price"
    );
    assert_eq!(admission(&mut books, "1.2usd", "a", open), "go");
}

#[test]
fn a_provider_that_never_names_a_price_is_stopped() {
    let mut books = Books::default();
    for _ in 0..MOST_UNPRICED {
        assert_eq!(admission(&mut books, "1usd", "a", Charge::UNKNOWN), "go");
        buy(&mut books, Charge::UNKNOWN, Charge::UNKNOWN);
    }
    assert_eq!(
        admission(&mut books, "1usd", "a", Charge::UNKNOWN),
        "unpriced"
    );
    assert_eq!(books.spend()[0].charged, Charge::UNKNOWN);
}

#[test]
fn dollars_are_reserved_for_the_dearest_setup() {
    let mut books = Books::default();
    buy(&mut books, Charge::credits(25), charge("0.005", "5"));
    assert_eq!(
        reserve(&mut books, Charge::credits(25)),
        charge("0.025", "25")
    );
    assert_eq!(
        reserve(&mut books, Charge::credits(1)),
        charge("0.001", "1")
    );
}

#[test]
fn dollars_add_across_providers_and_credits_do_not() {
    let mut books = Books::default();
    let price = charge("1", "10");
    buy(&mut books, price, price);
    assert_eq!(admission(&mut books, "10credits", "b", price), "go");
    assert_eq!(admission(&mut books, "1usd", "b", price), "over");
    assert_eq!(admission(&mut books, "0.5usd", "free", Charge::ZERO), "go");
}

#[test]
fn clearing_the_spend_keeps_the_prices() {
    let mut books = Books::default();
    buy(&mut books, Charge::UNKNOWN, charge("0.4", ""));
    books.clear_spend();
    assert_eq!(admission(&mut books, "0.4usd", "a", Charge::UNKNOWN), "go");
    assert_eq!(
        admission(&mut books, "0.3usd", "a", Charge::UNKNOWN),
        "over"
    );
}

#[test]
fn a_free_page_and_a_charged_failure_both_show_a_price() {
    for (paid, delivered) in [("0", Delivered::Page), ("3", Delivered::Failure)] {
        let mut books = Books::default();
        let reserved = reserve(&mut books, Charge::UNKNOWN);
        settle(&mut books, reserved, charge("", paid), delivered);
        assert_eq!(books.price("a", Quote::default()), charge("", paid));
    }
}

#[test]
fn fewer_requests_fly_together_as_the_cap_nears() {
    let mut quote = Quote::credits(1, Some(1));
    quote.expect_surprises(Some(25));
    for (cap, together) in [
        ("100credits", 4),
        ("99credits", 3),
        ("49credits", 1),
        ("1credits", 1),
    ] {
        let mut books = Books::default();
        while books.admit(cap.parse().unwrap(), &"a".into(), quote) == Admission::Go {
            reserve(&mut books, quote.high);
        }
        assert_eq!(books.in_flight("a"), together, "{cap}");
    }
    for (high, dearest, surprise) in [
        (Some(10), Some(25), 3),
        (Some(10), None, 1),
        (Some(0), Some(25), 1),
        (None, None, 25),
    ] {
        let mut quote = Quote::credits(0, high);
        quote.expect_surprises(dearest);
        assert_eq!(quote.surprise, surprise);
    }
}
