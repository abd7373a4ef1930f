//! `check`: one request to each provider, to see that it works before a list is run.

use std::path::{Path, PathBuf};

use serde::Serialize;
use surefetch::transport::{Exchange, Recorder};
use surefetch::{
    Amount, Billing, Builder, Charge, Client, Decimal, Error, ErrorKind, HeaderMap, Load, Page,
    Request, Setup, Unit,
};
use surefetch_options::{ClientArgs, Connected, PageArgs, QualityArgs};
use surefetch_sandbox::Recorded;

use crate::console;
use crate::exit::{Exit, Failure, with_flags};

#[derive(clap::Args)]
#[command(
    after_help = "Without --provider, it tries each one whose key is set. Nothing is retried."
)]
pub struct Args {
    url: String,
    /// Save the requests and answers in this new folder, without keys. `sandbox --replay` serves them again
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,
    /// Send nothing: show what it may cost
    #[arg(long)]
    dry_run: bool,
    /// Give a line of JSON for each provider
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    page: PageArgs,
    #[command(flatten)]
    client: ClientArgs,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum KeyState {
    Accepted,
    Refused,
    /// No answer came that tells.
    Unknown,
}

#[derive(Serialize)]
struct Finding {
    provider: String,
    key: KeyState,
    concurrency: Option<usize>,
    requests_a_second: Option<u32>,
    charge: Charge,
    balance: Charge,
    latency_ms: Option<u128>,
    request_id: Option<String>,
    /// `ok`, or the failure's code.
    verdict: String,
    detail: String,
}

pub async fn check(args: Args) -> Result<Exit, Failure> {
    let request = Request::get(args.url.trim()).options(args.page.options()?);
    request.check()?;
    let recorder = Recorder::default();
    let setups = one_setup_each(args.client.setup())?;
    if let Some(folder) = &args.record {
        check_unused(folder)?;
        if !request.options.headers.is_empty() {
            return Err(Failure::usage(
                "a recording would hold your headers, which may be secret; leave out -H or --record",
            ));
        }
    }

    // Every option is checked, and every price is stated, before anything is sent.
    let mut prices = Vec::new();
    for setup in &setups {
        let connected = connect(&args, setup, args.client.max_spend, &recorder).await?;
        prices.push(price(&connected.client, &request));
    }
    console::announce(format!(
        "One request to each provider, which may cost: {}.",
        prices.join("; ")
    ));
    if args.dry_run {
        return Ok(Exit::Ok);
    }
    if let Some(folder) = &args.record {
        std::fs::create_dir_all(folder)?;
    }

    let mut cap = args.client.max_spend;
    let mut exit = Exit::Ok;
    let mut saved = 0;
    for setup in &setups {
        let connected = connect(&args, setup, cap, &recorder).await?;
        let client = &connected.client;
        let result = client.fetch(request.clone()).await;
        cap = cap.map(|cap| what_is_left(cap, client));
        if let Err(error) = &result
            && exit != Exit::Account
        {
            exit = Exit::of_kind(error.kind());
        }
        let finding = Finding::of(&result, &client.load()[0]);
        if args.json {
            console::print_json(&finding)?;
        } else {
            console::print(finding.describe())?;
        }
        if let Some(folder) = &args.record {
            for exchange in recorder.take() {
                saved += 1;
                recorded(&exchange).save(folder, &format!("{saved:02}-{}", exchange.provider))?;
            }
        }
    }
    if let Some(folder) = &args.record {
        console::announce(format!(
            "Saved in {}, without keys. It does hold the URL and the page.",
            folder.display()
        ));
    }
    Ok(exit)
}

fn one_setup_each(mut whole: Setup) -> Result<Vec<Setup>, Failure> {
    if whole.providers.is_empty() {
        whole.providers = Setup::providers_with_keys()
            .iter()
            .map(|provider| provider.name().into())
            .collect();
    }
    if whole.providers.is_empty() || whole.base_url.is_some() && whole.providers.len() > 1 {
        // This says which variables to set.
        drop(whole.builder()?);
    }
    let alone = |name: &String| {
        let mut setup = whole.clone();
        setup.providers = vec![name.clone()];
        setup
    };
    Ok(whole.providers.iter().map(alone).collect())
}

fn check_unused(folder: &Path) -> Result<(), Failure> {
    if folder.exists()
        && !folder
            .read_dir()
            .is_ok_and(|mut entries| entries.next().is_none())
    {
        return Err(Failure::usage(format!(
            "{} is not an empty folder; give --record a new name",
            folder.display()
        )));
    }
    Ok(())
}

async fn connect(
    args: &Args,
    setup: &Setup,
    cap: Option<Amount>,
    recorder: &Recorder,
) -> Result<Connected, Failure> {
    let mut options = args.client.clone();
    options.max_spend = cap;
    let adjust = |builder: Builder| builder.retries(0).recorder(recorder.clone());
    Ok(options
        .connect_with(setup.clone(), &QualityArgs::default(), adjust)
        .await?)
}

fn price(client: &Client, request: &Request) -> String {
    let name = &client.load()[0].provider;
    match client.quotes(request).as_deref() {
        Ok([(_, quote), ..]) if quote.high != Charge::UNKNOWN => {
            format!("{name} up to {}", quote.high)
        }
        Ok([(_, quote), ..]) if quote.low != Charge::UNKNOWN => {
            format!("{name} {} or more", quote.low)
        }
        Ok(_) => format!("{name} its price for one page"),
        Err(_) => format!("{name} nothing, since it cannot take these options"),
    }
}

/// A cap in dollars covers all providers together, and one in credits each by itself.
fn what_is_left(cap: Amount, client: &Client) -> Amount {
    if cap.unit == Unit::Credits {
        return cap;
    }
    let mut left = cap.value;
    for spend in client.spend() {
        left -= spend.charged.usd.unwrap_or_default() + spend.possible.usd.unwrap_or_default();
    }
    Amount {
        value: left.max(Decimal::ZERO),
        ..cap
    }
}

impl Finding {
    fn of(result: &Result<Page, Error>, load: &Load) -> Finding {
        let (receipt, verdict, detail) = match result {
            Ok(page) => {
                let content_type = page.body.content_type.as_deref().unwrap_or("no type");
                (
                    &page.receipt,
                    "ok",
                    format!(
                        "status {}, {} bytes of {content_type}",
                        page.status,
                        page.body.bytes.len()
                    ),
                )
            }
            Err(error) => (
                error.receipt(),
                error.code(),
                with_flags(&error.explanation()),
            ),
        };
        let key = match result {
            Ok(_) => KeyState::Accepted,
            Err(error) if error.kind() == ErrorKind::Account => KeyState::Refused,
            Err(error) if error.is_busy() || error.billing() == Billing::Charged => {
                KeyState::Accepted
            }
            Err(error) if error.kind() == ErrorKind::Target => KeyState::Accepted,
            Err(_) => KeyState::Unknown,
        };
        let was_sent = receipt.attempts > 0;
        Finding {
            provider: load.provider.to_string(),
            key,
            concurrency: load.named_limit,
            requests_a_second: load.rates.all.filter(|_| key == KeyState::Accepted),
            charge: receipt.charge,
            balance: receipt.balance,
            latency_ms: was_sent.then_some(receipt.elapsed.as_millis()),
            request_id: receipt.request_id.clone(),
            verdict: verdict.into(),
            detail,
        }
    }

    fn describe(&self) -> String {
        let key = match self.key {
            KeyState::Accepted => "accepted",
            KeyState::Refused => "refused, or its account cannot pay",
            KeyState::Unknown => "not known, since no answer tells",
        };
        let limit = match (self.concurrency, self.requests_a_second) {
            (Some(most), _) => format!("{most} at once"),
            (_, Some(rate)) => format!("{rate} a second"),
            _ => "not named, so it is learnt in a run".into(),
        };
        let mut charge = if self.charge == Charge::UNKNOWN {
            "not named".into()
        } else {
            self.charge.to_string()
        };
        if self.balance != Charge::UNKNOWN {
            charge += &format!(", which leaves {}", self.balance);
        }
        let latency = self
            .latency_ms
            .map_or("nothing was sent".into(), |ms| format!("{ms} ms"));
        let page = console::printable(&format!("{}: {}", self.verdict, self.detail));
        format!(
            "{}\n  Key      {key}\n  Limit    {limit}\n  Charge   {charge}\n  Latency  {latency}\n  Page     {page}\n",
            self.provider
        )
    }
}

fn recorded(exchange: &Exchange) -> Recorded {
    let pairs = |headers: &HeaderMap| {
        let pair = |(name, value): (&surefetch::HeaderName, &_)| (name.to_string(), lossy(value));
        headers.iter().map(pair).collect()
    };
    let answer = exchange.answer.clone().unwrap_or_default();
    Recorded {
        method: exchange.request.method.to_string(),
        url: exchange.request.url.to_string(),
        request_headers: pairs(&exchange.request.headers),
        request_body: lossy(&exchange.request.body),
        status: exchange.answer.as_ref().map(|answer| answer.status),
        headers: pairs(&answer.headers),
        is_whole: exchange.is_whole,
        body: answer.body,
    }
}

fn lossy(bytes: &impl AsRef<[u8]>) -> String {
    String::from_utf8_lossy(bytes.as_ref()).into()
}
