//! Results as HTTP answers, whatever the protocol.

use axum::http::{HeaderMap, HeaderValue, StatusCode};
use bytes::Bytes;
use surefetch::{Client, Error, Page, Provider, Receipt, is_hop_by_hop};

use crate::bought::Delivery;

/// An answer for a caller.
pub struct Answer {
    /// Its status.
    pub status: StatusCode,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body, in no content encoding.
    pub body: Bytes,
}

impl Answer {
    /// Says so in a header if the page was bought for another caller.
    pub fn mark_as_shared(&mut self, delivery: &Delivery) {
        set_header(
            &mut self.headers,
            "x-surefetch-shared",
            delivery.age.map(|_| "true"),
        );
    }
}

/// Has `respond` word a result. A bad page goes as it came, with its verdict in a header, since callers' own checks and
/// retries expect that.
pub(crate) fn with_verdict(
    result: Result<Page, Error>,
    delivery: &Delivery,
    is_checked: bool,
    respond: impl FnOnce(Result<Page, Error>) -> Answer,
) -> Answer {
    let verdict = match &result {
        Ok(_) => Some("ok".to_owned()),
        Err(error) => error.is_bad_page().then(|| error.code().to_owned()),
    };
    let result = result.or_else(|error| {
        error
            .target_page()
            .filter(|_| error.is_bad_page())
            .cloned()
            .ok_or(error)
    });
    let mut answer = respond(result);
    set_header(
        &mut answer.headers,
        "x-surefetch-verdict",
        verdict.filter(|_| is_checked),
    );
    answer.mark_as_shared(delivery);
    answer
}

/// The site's own answer, as far as the provider has relayed it. `None` if the site has given none, or if its status
/// would make a failure look like a page.
pub fn site_answer(result: Result<&Page, &Error>) -> Option<Answer> {
    let (status, page, receipt) = match result {
        Ok(page) => (page.status, Some(page), &page.receipt),
        Err(error) => (
            error
                .target_status()
                .filter(|status| !error.is_bad_page() && !matches!(status, 200..300 | 304))?,
            error.target_page(),
            error.receipt(),
        ),
    };
    let mut headers = HeaderMap::new();
    if let Some(page) = page {
        copy_headers(&page.target_headers, &mut headers);
        headers.remove("content-type");
        set_header(
            &mut headers,
            "content-type",
            page.body.content_type.as_ref(),
        );
    }
    add_receipt(&mut headers, receipt);
    Some(Answer {
        status: StatusCode::from_u16(status).ok()?,
        headers,
        body: page.map(|page| page.body.bytes.clone()).unwrap_or_default(),
    })
}

/// Leaves out those that describe another connection, or the body before it was decoded.
pub(crate) fn copy_headers(from: &HeaderMap, to: &mut HeaderMap) {
    for (name, value) in from {
        if !is_hop_by_hop(name) && name != "content-encoding" && name != "date" {
            to.append(name, value.clone());
        }
    }
}

/// Whether the answers of the account on this receipt are already in this protocol.
pub(crate) fn speaks(client: &Client, receipt: &Receipt, protocol: Provider) -> bool {
    client
        .accounts()
        .any(|account| *account.name() == receipt.provider && account.provider() == protocol)
}

/// Sets a header, if there is a value and it is fit for one.
pub(crate) fn set_header(
    headers: &mut HeaderMap,
    name: &'static str,
    value: Option<impl ToString>,
) {
    if let Some(value) = value
        && let Ok(value) = HeaderValue::try_from(value.to_string())
    {
        headers.insert(name, value);
    }
}

/// Adds what every answer of either protocol carries.
pub(crate) fn add_receipt(headers: &mut HeaderMap, receipt: &Receipt) {
    set_header(headers, "x-request-cost", receipt.charge.usd);
    set_header(headers, "x-request-credits", receipt.charge.credits);
    set_header(headers, "x-request-id", receipt.request_id.as_ref());
    set_header(
        headers,
        "x-surefetch-provider",
        (receipt.attempts > 0).then_some(&receipt.provider),
    );
    set_header(
        headers,
        "x-surefetch-tier",
        (receipt.attempts > 0).then_some(receipt.tier),
    );
    set_header(headers, "x-surefetch-attempts", Some(receipt.attempts));
}
