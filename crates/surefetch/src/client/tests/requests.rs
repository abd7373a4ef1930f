//! What each provider is sent, and what is refused before that.

use serde_json::{Value, json};

use super::*;
use crate::{Format, Method, Request};

/// What is sent, without the key and the target, and the price range in credits.
async fn sent(provider: &str, request: Request) -> Result<(String, String), String> {
    let network = Network::always(lost);
    let client = network.client(Client::builder(account(provider)));
    let (_, quote) = client.quotes(&request).map_err(|error| error.to_string())?[0];
    client.fetch(request).await.unwrap_err();
    let (_, outgoing) = network.sent.lock().remove(0);
    let options = outgoing
        .url
        .query_pairs()
        .filter(|(_, value)| value != KEY && value != URL);
    let mut shown = options
        .map(|(name, value)| format!("{name}={value}"))
        .collect::<Vec<_>>()
        .join("&");
    if let Ok(Value::Object(mut body)) = serde_json::from_slice(&outgoing.body) {
        assert_eq!(body.remove("url").unwrap(), URL);
        shown = json!(body).to_string();
    }
    let credits = |charge: crate::Charge| {
        charge
            .credits
            .map_or("?".into(), |credits| credits.to_string())
    };
    Ok((
        format!("{} {shown}", outgoing.url.path()),
        format!("{}-{}", credits(quote.low), credits(quote.high)),
    ))
}

#[tokio::test(start_paused = true)]
async fn defaults_are_cheap_fresh_and_whole_and_options_are_priced() {
    let get = || Request::get(URL);
    for (provider, request, wire, price) in [
        ("zenrows", get(), "/v1/ ", "1-1"),
        (
            "zenrows",
            get().render().premium().country("DE"),
            "/v1/ js_render=true&premium_proxy=true&proxy_country=de",
            "25-25",
        ),
        (
            "zenrows",
            get().auto().country("de").param("js_render", false),
            "/v1/ mode=auto&proxy_country=de",
            "10-25",
        ),
        (
            "zenrows",
            get().format(Format::Pdf).header("Referer", 123),
            "/v1/ custom_headers=true&js_render=true&response_type=pdf",
            "5-5",
        ),
        (
            "zenrows",
            get().param("allowed_status_codes", json!([404, 503])),
            "/v1/ allowed_status_codes=404,503",
            "1-1",
        ),
        (
            "web-bypass",
            get().param("wait", 5).param("note", "x"),
            r#"/v1/fetch {"mode":"auto","note":"x","wait":5}"#,
            "?-?",
        ),
        ("scrapingbee", get(), "/api/v1/ render_js=false", "1-1"),
        (
            "scrapingbee",
            get().auto().param("max_cost", 10),
            "/api/v1/ max_cost=10&mode=auto",
            "1-10",
        ),
        (
            "scrapingbee",
            get().render().param("stealth_proxy", true),
            "/api/v1/ render_js=true&stealth_proxy=true",
            "75-75",
        ),
        (
            "scraperapi",
            get().render().format(Format::Markdown),
            "/ output_format=markdown&render=true",
            "10-?",
        ),
        (
            "firecrawl",
            get(),
            r#"/v2/scrape {"formats":["rawHtml"],"maxAge":0,"onlyMainContent":false,"parsers":[],"timeout":60000}"#,
            "1-1",
        ),
        (
            "zyte",
            get(),
            r#"/v1/extract {"httpResponseBody":true,"httpResponseHeaders":true}"#,
            "?-?",
        ),
        (
            "zyte",
            get().render().country("de"),
            r#"/v1/extract {"browserHtml":true,"geolocation":"DE","javascript":true}"#,
            "?-?",
        ),
        (
            "zyte",
            get().param("serp", true),
            r#"/v1/extract {"serp":true}"#,
            "?-?",
        ),
        ("scrapfly", get().auto(), "/scrape asp=true", "1-?"),
        (
            "scrapingbee",
            get().country("DE"),
            "/api/v1/ country_code=de&render_js=false",
            "1-1",
        ),
        (
            "brightdata",
            get().render().country("DE"),
            r#"/request {"country":"de","debug":true,"format":"raw","method":"GET","render":"true","zone":"me"}"#,
            "?-?",
        ),
        (
            "oxylabs",
            get().country("de").header("A", "b"),
            r#"/v1/queries {"context":[{"key":"force_headers","value":true},{"key":"headers","value":{"A":"b"}}],"geo_location":"DE","source":"universal"}"#,
            "?-?",
        ),
        (
            "scrapfly",
            get().premium().header("X-A", "b"),
            "/scrape headers[X-A]=b&proxy_pool=public_residential_pool",
            "25-?",
        ),
    ] {
        assert_eq!(
            sent(provider, request).await,
            Ok((wire.into(), price.into()))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_provider_would_refuse_or_ignore_is_refused_first() {
    let get = || Request::get(URL);
    for (provider, request, cause) in [
        ("zenrows", get().auto().render(), "`auto` together"),
        ("zenrows", get().country("de"), "`country` without"),
        ("zenrows", get().premium().country("germany"), "two letters"),
        ("zenrows", get().auto().wait_for(".a"), "`wait_for` without"),
        (
            "zenrows",
            get().param("js_instructions", "[{}]"),
            "js_instructions",
        ),
        (
            "zenrows",
            get().param("response_type", "html"),
            "response_type",
        ),
        (
            "zenrows",
            get().format(Format::Screenshot).param("outputs", "links"),
            "`outputs`",
        ),
        ("zenrows", get().param("URL", "x"), "also set"),
        (
            "zenrows",
            get().render().param("js_render", false),
            "also set",
        ),
        ("zenrows", get().header("A", "b\r\nc: d"), "line break"),
        ("zenrows", get().header("Host", "x"), "one connection"),
        ("zenrows", get().body("x"), "no body"),
        ("zenrows", Request::new(Method::DELETE, URL), "DELETE"),
        ("zenrows", Request::get("ftp://shop.example/"), "http://"),
        (
            "zenrows",
            get().render().param("screenshot_fullpage", true),
            "format screenshot",
        ),
        (
            "scrapingbee",
            get().render().param("stealth_proxy", true).header("A", "b"),
            "custom headers",
        ),
        ("web-bypass", get().render(), "its own parameters"),
        ("web-bypass", Request::new(Method::POST, URL), "POST"),
        (
            "scrapingbee",
            Request::new(Method::POST, URL).render(),
            "POST",
        ),
        ("scraperapi", get().auto(), "`auto`"),
        ("firecrawl", get().format(Format::Pdf), "format pdf"),
        ("zyte", get().format(Format::Markdown), "format markdown"),
        ("scrapfly", get().wait_for(".a"), "`wait_for` without"),
        ("direct", get().render(), "no browser"),
        ("scrapingbee", get().country("is"), "that `country` without"),
        ("brightdata", get().header("A", "b"), "unless the zone"),
        ("brightdata", get().premium(), "itself"),
        ("oxylabs", get().header("User-Agent", "b"), "User-Agent"),
        ("oxylabs", Request::new(Method::PUT, URL), "PUT"),
    ] {
        assert!(
            sent(provider, request).await.unwrap_err().contains(cause),
            "{provider}: {cause}"
        );
    }
}
