//! Arbitrary answers and amounts: no panic, and no key.

use proptest::prelude::*;
use serde_json::Value;

use super::*;

const MEMBERS: &str = "code|title|detail|type|error|message|success|billing|charge_usd|request_id|data|metadata|statusCode|\
    creditsUsed|rawHtml|html|result|content|format|status_code|httpResponseBody|reason|uuid|url|results|job|status|actions";
const HEADERS: &str = "retry-after|x-request-cost|x-request-credits|x-request-id|concurrency-limit|concurrency-remaining|spb-cost|\
    x-brd-(status-code|error|error-code|debug)|x-ratelimit-total-requests-1-limit|\
    sa-statuscode|zr-final-url|content-type|x-scrapfly-api-cost|x-scrapfly-account-(remaining-)?concurrent-usage";

fn text() -> impl Strategy<Value = String> {
    prop_oneof![
        "[0-9]{1,30}",
        "[0-9.e+-]{1,8}",
        "[ -~]{0,20}",
        Just(format!("see {KEY}")),
        "clob|binary|AUTH006|REQS007"
    ]
}

fn body() -> impl Strategy<Value = Vec<u8>> {
    let leaf = prop_oneof![
        any::<bool>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        (0..700).prop_map(Value::from),
        text().prop_map(Value::from)
    ];
    let json = leaf.prop_recursive(3, 30, 8, |inner| {
        proptest::collection::vec((MEMBERS, inner), 0..8).prop_map(Value::from_iter)
    });
    prop_oneof![1 => any::<Vec<u8>>(), 4 => json.prop_map(|json| json.to_string().into_bytes())]
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn any_answer_is_judged_without_showing_the_key(
        status in prop_oneof![Just(200), Just(429), 100..1000u16],
        headers in proptest::collection::vec((HEADERS, text()), 0..5),
        body in body(),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        let answer = Answer { status, headers, body: body.into(), redirected_to: None };
        for provider in Provider::ALL {
            let network = Network::always({
                let answer = answer.clone();
                move || Delivery::Answered(answer.clone())
            });
            let result = runtime.block_on(async { network.client(Client::builder(Account::new(*provider, KEY).identity("me"))).fetch(URL).await });
            let page = result.as_ref().map_or_else(Error::answer, Some);
            let shown = format!("{result:?} {:?}", page.map(|page| (page.text(), page.body.as_text(), &page.headers, &page.final_url)));
            prop_assert!(!shown.contains(KEY), "{shown}");
        }
    }

    #[test]
    fn an_amount_reads_back_the_same(text in "[0-9]{1,15}(\\.[0-9]{0,9})?(e-[0-4])? ?(usd|USD|credits?)") {
        let amount: crate::Amount = text.parse().unwrap();
        prop_assert_eq!(amount.to_string().parse(), Ok(amount));
    }

    #[test]
    fn text_without_a_unit_is_no_amount(text in "-?[0-9._e+-]{0,35} ?[^$a-zA-Z]{0,3}") {
        prop_assert!(text.parse::<crate::Amount>().is_err());
    }
}
