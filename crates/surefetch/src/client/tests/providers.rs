//! What each provider is sent, and every row of its table of answers.
//!
//! A row is: status, body or code, then what must come of it as `kind tries charge`, where the charge is `free`,
//! `unknown` or `paid`, and `busy` marks a concurrency rejection.

use serde_json::json;

use super::*;

pub(super) async fn judge(
    provider: &str,
    request: Request,
    status: u16,
    headers: &[(&'static str, &'static str)],
    body: String,
) -> String {
    let headers = headers.to_vec();
    let network = Network::always(move || answer(status, &headers, &body));
    let Err(error) = network
        .client(Client::builder(account(provider)))
        .fetch(request)
        .await
    else {
        return "ok".into();
    };
    let charge = if error.is_free() {
        "free"
    } else if error.receipt().charge.is_paid() {
        "paid"
    } else {
        "unknown"
    };
    format!(
        "{} {} {charge}{}",
        error.kind().as_str(),
        network.count(),
        if error.is_busy() { " busy" } else { "" }
    )
}

/// Checks rows whose body `wrap` makes from each of the row's codes.
async fn check(
    provider: &str,
    headers: &[(&'static str, &'static str)],
    wrap: fn(&str) -> String,
    rows: &[(u16, &str, &str)],
) {
    for (status, codes, expected) in rows {
        for code in codes.split(' ') {
            assert_eq!(
                judge(provider, URL.into(), *status, headers, wrap(code)).await,
                *expected,
                "{provider} {status} {code}"
            );
        }
    }
}

fn coded(code: &str) -> String {
    json!({"success": false, "code": code, "type": code, "error": {"code": code}}).to_string()
}

#[tokio::test(start_paused = true)]
async fn zenrows_table() {
    let rows = [
        (400, "REQS001 RESP008", "target 1 free"),
        (400, "REQS002 REQS004 REQS006 RESP004", "request 1 free"),
        (401, "AUTH001 AUTH002 auth003", "account 1 free"),
        (
            402,
            "AUTH004 AUTH005 AUTH011 AUTH012 AUTH014",
            "account 1 free",
        ),
        (402, "AUTH010", "request 1 free"),
        (403, "AUTH009 BLK0001", "account 1 free"),
        (403, "REQS007", "target 1 free"),
        (404, "RESP002 RESP007", "target 1 unknown"),
        (404, "", "request 1 free"),
        (405, "REQS005", "request 1 free"),
        (410, "", "target 1 unknown"),
        (413, "RESP005", "target 1 free"),
        (422, "RESP001 blocked_document", "target 3 free"),
        (422, "no_data_extracted", "target 1 free"),
        (424, "RESP006", "target 1 free"),
        (429, "AUTH006 AUTH008", "service 3 free busy"),
        (502, "RESP003", "target 3 free"),
        (503, "RESP009", "service 3 free"),
        (504, "CTX0002", "service 3 free"),
        (500, "ERR0001", "service 1 free"),
    ];
    check("zenrows", &[], coded, &rows).await;
    check(
        "zenrows",
        &[("x-request-credits", "1")],
        coded,
        &[(404, "RESP002", "target 1 paid"), (200, "", "ok")],
    )
    .await;
}

#[tokio::test(start_paused = true)]
async fn web_bypass_table() {
    let rows = [
        (429, "RATE_LIMITED", "service 3 free busy"),
        (429, "OTHER", "service 3 free"),
        (400, "INVALID_URL", "request 1 free"),
        (403, "TARGET_REJECTED", "target 1 free"),
        (401, "INVALID_KEY", "account 1 free"),
        (402, "INSUFFICIENT_BALANCE", "account 1 free"),
    ];
    check("web-bypass", &[], coded, &rows).await;
    let billing =
        r#""billing":{"charge_usd":0.1234567890123456789,"balance_remaining_usd":"1.5e1"}"#;
    for member in [
        r#""html":"P""#,
        r#""html":1,"content":"P""#,
        r#""body":"P""#,
        r#""data":{"html":"P"}"#,
        r#""data":{"content":"P"}"#,
    ] {
        let body = format!(r#"{{"success":true,"request_id":"r1",{billing},{member}}}"#);

        let page = Network::always(move || answer(200, &[], &body))
            .client(Client::builder(account("web-bypass")))
            .fetch(URL)
            .await
            .unwrap();
        assert_eq!(page.text(), "P");
        assert_eq!(
            format!("{} {}", page.receipt.charge, page.receipt.balance),
            "0.1234567890123456789 usd 15 usd"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn scrapingbee_table() {
    let rows = [
        (200, "", "ok"),
        (400, "", "request 1 free"),
        (401, "", "account 1 free"),
        (403, "banned", "account 1 free"),
        (403, "blocked", "target 1 free"),
        (404, "", "target 1 unknown"),
        (410, "", "target 1 unknown"),
        (413, "", "target 1 unknown"),
        (429, "", "service 3 free busy"),
        (500, "", "target 3 free"),
        (502, "", "unconfirmed 1 unknown"),
    ];
    check(
        "scrapingbee",
        &[],
        |text| json!({"message": text}).to_string(),
        &rows,
    )
    .await;
    check(
        "scrapingbee",
        &[("spb-auto-cost", "25")],
        str::to_owned,
        &[(404, "", "target 1 paid")],
    )
    .await;
    for (status, cost, expected) in [
        (429, "1", "target 1 paid"),
        (401, "1", "target 1 paid"),
        (503, "0", "target 3 free"),
    ] {
        let (request, headers) = (
            Request::get(URL).param("transparent_status_code", true),
            [("spb-initial-status-code", "429"), ("spb-cost", cost)],
        );
        assert_eq!(
            judge("scrapingbee", request, status, &headers, String::new()).await,
            expected
        );
    }
}

#[tokio::test(start_paused = true)]
async fn scraperapi_table() {
    let rows = [
        (200, "page", "ok"),
        (400, "", "request 1 free"),
        (401, "", "account 1 free"),
        (403, "exhausted", "account 1 free"),
        (403, "max_cost", "request 1 free"),
        (404, "", "target 1 unknown"),
        (410, "", "target 1 unknown"),
        (429, "", "service 3 free busy"),
        (500, "", "target 3 free"),
    ];
    check("scraperapi", &[], str::to_owned, &rows).await;
    let blocked = [("sa-statuscode", "403"), ("sa-credit-cost", "1")];
    check(
        "scraperapi",
        &blocked,
        str::to_owned,
        &[(200, "", "target 1 paid"), (403, "", "target 1 paid")],
    )
    .await;
}

#[tokio::test(start_paused = true)]
async fn firecrawl_table() {
    let scraped = |status: &str| {
        format!(
            r#"{{"success":true,"data":{{"rawHtml":"P","metadata":{{"statusCode":{status},"creditsUsed":1}}}}}}"#
        )
    };
    check(
        "firecrawl",
        &[],
        scraped,
        &[
            (200, "200", "ok"),
            (200, "403 404 429 503", "target 1 paid"),
        ],
    )
    .await;
    let rows = [
        (200, "SCRAPE_DNS_RESOLUTION_ERROR", "target 1 free"),
        (
            400,
            "BAD_REQUEST BAD_REQUEST_INVALID_JSON SCRAPE_ACTIONS_NOT_SUPPORTED SCRAPE_JSON_CONTENT_TOO_LARGE",
            "request 1 free",
        ),
        (401, "", "account 1 free"),
        (402, "", "account 1 free"),
        (
            403,
            "UNSUPPORTED_SITE SAFE_MODE_BLOCKED unsafe_domain_blocked SCRAPE_MEDIA_ACCESS_DENIED AGENT_INDEX_ONLY",
            "target 1 free",
        ),
        (403, "", "target 1 free"),
        (403, "SCRAPE_PROMPT_INJECTION_DETECTED", "target 1 unknown"),
        (404, "SCRAPE_NO_CACHED_DATA", "request 1 free"),
        (404, "SCRAPE_LOCKDOWN_CACHE_MISS", "target 1 unknown"),
        (408, "SCRAPE_TIMEOUT", "target 3 free"),
        (408, "CONCURRENCY_QUEUE_TIMEOUT", "service 3 free busy"),
        (409, "", "request 1 unknown"),
        (413, "", "request 1 unknown"),
        (422, "", "request 1 unknown"),
        (429, "", "service 3 free busy"),
        (
            500,
            "UNKNOWN_ERROR SCRAPE_ALL_ENGINES_FAILED SCRAPE_PDF_PREFETCH_FAILED SCRAPE_PDF_ANTIBOT_ERROR",
            "target 3 free",
        ),
        (
            500,
            "SCRAPE_SSL_ERROR SCRAPE_SITE_ERROR SCRAPE_ACTION_ERROR SCRAPE_UNSUPPORTED_FILE_ERROR",
            "target 1 free",
        ),
        (
            500,
            "SCRAPE_ZDR_VIOLATION_ERROR SCRAPE_PDF_INSUFFICIENT_TIME_ERROR SCRAPE_DNS_RESOLUTION_ERROR",
            "target 1 free",
        ),
        (502, "", "unconfirmed 1 unknown"),
        (503, "", "unconfirmed 1 unknown"),
        (504, "", "unconfirmed 1 unknown"),
    ];
    check("firecrawl", &[], coded, &rows).await;
}

#[tokio::test(start_paused = true)]
async fn zyte_table() {
    let scraped = |status: &str| format!(r#"{{"statusCode":{status},"httpResponseBody":"UA=="}}"#);
    check(
        "zyte",
        &[],
        scraped,
        &[
            (200, "200", "ok"),
            (200, "0 302 404 503", "target 1 unknown"),
        ],
    )
    .await;
    let rows = [
        (
            400,
            "/request/invalid /request/invalid-json",
            "request 1 free",
        ),
        (401, "/auth/not-valid /auth/key-not-found", "account 1 free"),
        (403, "/auth/account-suspended", "account 1 free"),
        (421, "/website/domain-unreachable", "target 1 free"),
        (422, "/request/unprocessable", "request 1 free"),
        (429, "/limits/over-user-limit", "service 3 free busy"),
        (
            429,
            "/limits/over-domain-limit /limits/over-org-domain-limit",
            "target 3 free",
        ),
        (451, "/download/domain-forbidden", "target 1 free"),
        (500, "/server/timed-out /server/internal", "service 2 free"),
        (
            503,
            "/limits/over-global-limit /extractor/over-global-limit",
            "service 3 free",
        ),
        (520, "/download/temporary-error", "target 3 free"),
        (521, "/download/internal-error", "target 2 free"),
    ];
    check("zyte", &[], coded, &rows).await;

    let priced = Client::builder(account("zyte").price("0.01usd".parse().unwrap()))
        .max_spend("0.025usd".parse().unwrap());
    let client = Network::always(move || answer(200, &[], &scraped("200"))).client(priced);
    for _ in 0..2 {
        assert_eq!(
            client.fetch(URL).await.unwrap().receipt.charge.to_string(),
            "unknown"
        );
    }
    assert_eq!(client.fetch(URL).await.unwrap_err().code(), "SPEND_CAP");
}

#[tokio::test(start_paused = true)]
async fn scrapfly_table() {
    let (free, paid) = (
        &[("x-scrapfly-api-cost", "0")],
        &[("x-scrapfly-api-cost", "1")],
    );
    let scraped = |status: &str| {
        format!(r#"{{"result":{{"content":"P","format":"text","status_code":{status}}}}}"#)
    };
    check(
        "scrapfly",
        paid,
        scraped,
        &[
            (200, "200", "ok"),
            (200, "404 403 429 503", "target 1 paid"),
        ],
    )
    .await;
    check(
        "scrapfly",
        free,
        scraped,
        &[
            (200, "403", "target 1 free"),
            (200, "429 503", "target 3 free"),
        ],
    )
    .await;

    let failed = |code: &str| {
        json!({"result": {"error": {"code": format!("ERR::{code}"), "retryable": true}}})
            .to_string()
    };
    let shield = "ASP::SHIELD_PROTECTION_FAILED ASP::SHIELD_EXPIRED ASP::TIMEOUT ASP::CAPTCHA_ERROR ASP::CAPTCHA_TIMEOUT ASP::UNABLE_TO_SOLVE_CAPTCHA";
    let final_shield = "ASP::SHIELD_ERROR ASP::SHIELD_NOT_ELIGIBLE ASP::UPSTREAM_UNEXPECTED_RESPONSE COST_BUDGET_LIMIT";
    let billed = "DOM_SELECTOR_NOT_FOUND DOM_SELECTOR_INVALID DOM_SELECTOR_INVISIBLE JAVASCRIPT_EXECUTION SCENARIO_EXECUTION \
        FORMAT_CONVERSION_ERROR DNS_NAME_NOT_RESOLVED UPSTREAM_TIMEOUT SCENARIO_TIMEOUT UNABLE_TO_TAKE_SCREENSHOT UPSTREAM_WEBSITE_ERROR";
    check(
        "scrapfly",
        free,
        failed,
        &[
            (422, shield, "target 3 free"),
            (422, final_shield, "target 1 free"),
            (503, "", "service 3 free"),
        ],
    )
    .await;
    check(
        "scrapfly",
        paid,
        failed,
        &[
            (422, shield, "target 1 paid"),
            (422, billed, "target 1 paid"),
        ],
    )
    .await;
    let passing = "NETWORK_ERROR DRIVER_CRASHED DRIVER_TIMEOUT DRIVER_INSUFFICIENT_RESOURCES NO_BROWSER_AVAILABLE PROXY::TIMEOUT \
        PROXY::UNAVAILABLE PROXY::RESOURCES_SATURATION";
    let lasting = "BAD_PROTOCOL DOMAIN_NOT_ALLOWED SSL_ERROR NETWORK_SERVER_DISCONNECTED COUNTRY_NOT_AVAILABLE_FOR_TARGET \
        PLATFORM_NOT_AVAILABLE_FOR_TARGET SCENARIO_DEADLINE_OVERFLOW TIMEOUT_TOO_LOW_FOR_TARGET PROXY::POOL_NOT_AVAILABLE_FOR_TARGET";
    let rows = [
        (
            400,
            "CONFIG_ERROR PROXY::POOL_NOT_FOUND PROXY::POOL_UNAVAILABLE_COUNTRY",
            "request 1 free",
        ),
        (401, "", "account 1 free"),
        (403, "", "account 1 free"),
        (402, "ACCOUNT::PAYMENT_REQUIRED", "account 1 free"),
        (404, "", "request 1 free"),
        (422, passing, "target 3 free"),
        (422, lasting, "target 1 free"),
        (422, shield, "target 1 unknown"),
        (422, billed, "target 1 unknown"),
        (429, "TOO_MANY_CONCURRENT_REQUEST", "service 3 free busy"),
        (
            429,
            "THROTTLE::MAX_CONCURRENT_REQUEST_EXCEEDED THROTTLE::MAX_REQUEST_RATE_EXCEEDED SESSION::CONCURRENT_ACCESS",
            "target 3 free",
        ),
        (
            429,
            "THROTTLE::MAX_API_CREDIT_BUDGET_EXCEEDED",
            "target 1 free",
        ),
        (
            429,
            "QUOTA_LIMIT_REACHED BALANCE_REQUIRED_FOR_EXTRA PROJECT_QUOTA_LIMIT_REACHED ACCOUNT::SUSPENDED",
            "account 1 free",
        ),
        (500, "API::INTERNAL_ERROR", "service 1 free"),
        (502, "", "unconfirmed 1 unknown"),
        (504, "", "unconfirmed 1 unknown"),
        (504, "OPERATION_TIMEOUT", "target 3 free"),
    ];
    check("scrapfly", &[], failed, &rows).await;
}

#[tokio::test(start_paused = true)]
async fn brightdata_table() {
    // Each row has what must come of it with `billed=false`, and where the answer does not say.
    for (status, codes, if_free, if_silent) in [
        (
            "400",
            "premium ub_bad_endpoint_robots",
            "target 1 free",
            "target 1 free",
        ),
        (
            "400",
            "feature_not_active",
            "account 1 free",
            "account 1 free",
        ),
        (
            "403",
            "policy_20000 policy_20050 ",
            "target 1 free",
            "target 1 free",
        ),
        ("403", "client_10090", "account 1 free", "account 1 free"),
        (
            "407",
            "client_10000 client_10002 client_10020",
            "account 1 free",
            "account 1 free",
        ),
        ("407", "client_10010", "request 1 free", "request 1 free"),
        (
            "429",
            "client_10110",
            "service 3 free busy",
            "service 3 free busy",
        ),
        (
            "429",
            "sr_rate_limit policy_20220",
            "target 3 free",
            "target 1 unknown",
        ),
        (
            "502",
            "reject_block resolve_failed_x navigation_timeout",
            "target 3 free",
            "target 1 unknown",
        ),
        (
            "502",
            "http_status proxy_error",
            "target 2 free",
            "target 1 unknown",
        ),
        (
            "502",
            "expect_element no_peers net_err_cert_date",
            "target 1 free",
            "target 1 unknown",
        ),
        (
            "502",
            "rate_limit",
            "service 3 free busy",
            "service 1 unknown busy",
        ),
        ("503", "", "target 3 free", "target 1 unknown"),
    ] {
        for code in codes.split(' ') {
            let headers = [
                ("x-brd-status-code", status),
                ("x-brd-error", "No"),
                ("x-brd-error-code", code),
                ("x-brd-debug", "req_id=1; billed=false"),
            ];
            for (headers, expected) in [(&headers[..], if_free), (&headers[..3], if_silent)] {
                assert_eq!(
                    judge("brightdata", URL.into(), 200, headers, "P".into()).await,
                    expected,
                    "{code}"
                );
            }
        }
    }
    let billed = [
        ("x-brd-status-code", "502"),
        ("x-luminati-error", "No"),
        ("x-brd-debug", "billed=true"),
    ];
    check(
        "brightdata",
        &billed,
        str::to_owned,
        &[(200, "P", "target 1 unknown")],
    )
    .await;
    check(
        "brightdata",
        &[("x-brd-status-code", "503")],
        str::to_owned,
        &[(200, "P", "target 1 unknown")],
    )
    .await;
    let rows = [
        (400, "validation", "request 1 free"),
        (400, "", "account 1 free"),
        (401, "", "account 1 free"),
        (502, "", "unconfirmed 1 unknown"),
    ];
    check(
        "brightdata",
        &[],
        |code| json!({"error_code": code}).to_string(),
        &rows,
    )
    .await;
}

#[tokio::test(start_paused = true)]
async fn oxylabs_table() {
    let job = |row: &str| {
        let (state, status) = row.split_once(':').unwrap();
        format!(
            r#"{{"job":{{"status":"{state}"}},"results":[{{"content":"P","status_code":{status}}}]}}"#
        )
    };
    let rows = [
        (200, "done:200", "ok"),
        (200, "done:403 done:404 done:429", "target 1 unknown"),
        (
            200,
            "done:503 done:613 faulted:613 faulted:200 faulted:404",
            "target 3 free",
        ),
        (200, "done:302", "target 1 free"),
        (200, "done:null", "service 1 unknown"),
    ];
    check("oxylabs", &[], job, &rows).await;
    let rows = [
        (400, "", "request 1 free"),
        (422, "", "request 1 free"),
        (401, "", "account 1 free"),
        (403, "", "account 1 free"),
        (429, "slower other.example", "service 3 free busy"),
        (429, "shop.example.", "target 3 free"),
        (429, "quota", "account 1 free"),
        (500, "", "service 3 free"),
        (613, "", "target 3 free"),
        (408, "", "unconfirmed 1 unknown"),
        (524, "", "unconfirmed 1 unknown"),
    ];
    check(
        "oxylabs",
        &[],
        |words| json!({"message": words}).to_string(),
        &rows,
    )
    .await;
}
