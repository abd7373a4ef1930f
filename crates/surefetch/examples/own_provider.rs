//! Adds a provider from outside the crate. It then gets the client's retries, slots, spend cap and failover.
//!
//!     cargo run -p surefetch --example own_provider

use std::time::Duration;

use surefetch::provider::{Answer, Complaint, Endpoint, Json, Outgoing, Prepared, Protocol, Reply};
use surefetch::provider::{check_format, check_method, unsupported};
use surefetch::{
    Account, Billing, Client, Error, ErrorKind, Format, Method, Provider, Quote, Request, Retry,
    Unit,
};
use surefetch_sandbox::replay::{Act, Replay};

/// A made-up API: `GET /page?url=...&browser=1`, with the page as the body and errors as JSON.
struct Acme;

const ACME: Provider = Provider::new(&Acme);

impl Protocol for Acme {
    fn name(&self) -> &str {
        "acme"
    }

    fn key_variable(&self) -> Option<&str> {
        Some("ACME_API_KEY")
    }

    fn base_url(&self) -> &str {
        "https://api.acme.example/"
    }

    fn endpoint_name(&self) -> &str {
        "page"
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(70)
    }

    fn units(&self) -> &[Unit] {
        &[Unit::Credits]
    }

    fn prepare(&self, request: &Request, endpoint: Endpoint<'_>) -> Result<Prepared, Error> {
        check_method(self.name(), request, &[Method::GET])?;
        check_format(self.name(), request, &[Format::Html])?;
        // An option that is ignored would buy the wrong page, so all but `render` are refused.
        let mut others = request.options.clone();
        others.render = false;
        if others != Default::default() {
            return Err(unsupported(self.name(), "any option but rendering"));
        }

        let mut outgoing =
            Outgoing::new(Method::GET, endpoint.url.clone()).query("url", &request.url);
        let mut credits = 1;
        if request.options.render {
            outgoing = outgoing.query("browser", "1");
            credits = 3;
        }
        Ok(Prepared::new(
            outgoing.bearer(endpoint.key)?,
            Quote::credits(credits, Some(credits)),
        ))
    }

    fn read(&self, _request: &Request, answer: &Answer) -> Reply {
        let mut reply = Reply::of(answer);
        reply.page.receipt.charge.credits = answer.header_amount("acme-credits");
        reply.capacity.limit = answer.header_number("acme-concurrency");
        if answer.is_success() {
            reply.add_prefixed_target_headers(answer, "site-", &[]);
            if let Some(status) = answer.header_number("acme-site-status") {
                reply.set_target_status(status, Billing::Charged);
            }
            return reply;
        }

        let json = Json::parse(&answer.body);
        let complaint = Complaint::new(answer, json.text("code"), json.text("message"));
        reply.failure = Some(match answer.status {
            401 | 402 => complaint.error(ErrorKind::Account, Billing::Free),
            429 => complaint.error(ErrorKind::Service, Billing::Free).busy(),
            503 => complaint
                .error(ErrorKind::Target, Billing::Free)
                .with_retry(Retry::Now),
            // Whatever the provider's terms do not call free may have been charged, and is not sent again.
            _ => complaint.error(ErrorKind::Service, Billing::Unknown),
        });
        reply
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let headers = [
        ("acme-credits", "3"),
        ("acme-site-status", "200"),
        ("site-server", "nginx"),
    ];
    let blocked = Act::answer(503, &[("retry-after", "0")], r#"{"code": "BLOCKED"}"#);
    let server = Replay::start([blocked, Act::answer(200, &headers, "<h1>Kettle</h1>")]).await?;

    // For real use: `Account::from_env(ACME)?`.
    let account = Account::new(ACME, "any").base_url(server.url());
    let client = Client::builder(account)
        .max_spend("5credits".parse()?)
        .build()?;
    let request = Request::get("https://shop.example/p/7").render();

    let page = client.fetch(request.clone()).await?;
    println!(
        "{} in {} attempts, for {}",
        page.text(),
        page.receipt.attempts,
        page.receipt.charge
    );
    println!(
        "the site answered {:?} with {:?}",
        page.target_status, page.target_headers
    );
    if let Err(error) = client.fetch(request).await {
        println!("a second page was not sent: {error}");
    }
    Ok(())
}
