//! `fetch` and `extract`: one page.

use std::io::Read;
use std::path::PathBuf;

use surefetch::{Call, CancellationToken, Error, ErrorKind, Method, Request};
use surefetch_job::{Outcome, Output, Record};

use crate::args::{ClientArgs, PageArgs, SelectArgs};
use crate::exit::{Exit, Failure};
use crate::{console, signals};

#[derive(clap::Args)]
pub struct Args {
    url: String,
    /// Write here, not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Give the page's record, on failure too, in place of its bytes
    #[arg(long)]
    json: bool,
    /// The method that the target sees. Only GET, HEAD and OPTIONS are ever retried [default: GET, or POST with -d]
    #[arg(short = 'X', long, value_parser = |name: &str| name.to_ascii_uppercase().parse::<Method>())]
    method: Option<Method>,
    /// The body, sent unchanged. @FILE reads a file, and @- standard input
    #[arg(short, long, value_name = "BODY", allow_hyphen_values = true)]
    data: Option<String>,
    #[command(flatten)]
    select: SelectArgs,
    #[command(flatten)]
    page: PageArgs,
    #[command(flatten)]
    client: ClientArgs,
}

pub async fn fetch(args: Args, extract: bool) -> Result<Exit, Failure> {
    let method = args.method.unwrap_or(if args.data.is_some() {
        Method::POST
    } else {
        Method::GET
    });
    let mut request = Request::new(method, args.url.trim())
        .options(args.page.options()?)
        .body(body(args.data)?);
    request.options.extract = extract;
    let selectors = args.select.parse()?;
    selectors.check_format(&request.options)?;
    let file = args
        .output
        .filter(|path| path != "-" && path != "/dev/stdout");
    file.as_deref().map(Output::check_file).transpose()?;
    let connected = args.client.connect().await?;

    let (call, abort) = (Call::default(), CancellationToken::new());
    signals::watch(
        call.stop.clone(),
        abort.clone(),
        "Waiting for the page, which is being paid for. Again stops at once.",
    )?;
    let cut_off = || {
        Err(Error::new(
            ErrorKind::Unconfirmed,
            "INTERRUPTED",
            "interrupted in flight; the request may still be charged",
        ))
    };
    let result = abort
        .run_until_cancelled(connected.client.fetch_with(&request, &call))
        .await
        .unwrap_or_else(cut_off);

    let record = Record::of(&request.url, result.as_ref(), &selectors);

    let bytes = match &result {
        _ if args.json => Some(record.clone().into_json_line().into()),
        Ok(_) if !selectors.is_empty() => Some(
            format!(
                "{}\n",
                serde_json::to_string(&record.fields).map_err(std::io::Error::from)?
            )
            .into(),
        ),
        // A target's error page that was paid for is not thrown away.
        _ => record.body.map(|body| body.bytes),
    };
    match (bytes, file) {
        (Some(bytes), Some(file)) if result.is_ok() || args.json => {
            Output::write_file(&file, &bytes).inspect_err(|_| {
                // The page is paid for, so it goes where it still can.
                let _ = console::print(&bytes);
            })?
        }
        (Some(bytes), _) => console::print(bytes)?,
        (None, _) => {}
    }
    result.map_err(|error| {
        if abort.is_cancelled() {
            Failure::new(Exit::Interrupted, error.message())
        } else {
            error.into()
        }
    })?;
    match record.fetch.error {
        Some(missed) if record.outcome == Outcome::ParseFailed => {
            let names = missed.message.split(';').next().unwrap_or_default();
            Err(Failure::new(
                Exit::NotAllOk,
                format!("{names}; add --json to see the page beside the fields"),
            ))
        }
        _ => Ok(Exit::Ok),
    }
}

fn body(data: Option<String>) -> Result<Vec<u8>, Failure> {
    let data = data.unwrap_or_default();
    let Some(path) = data.strip_prefix('@') else {
        return Ok(data.into());
    };
    let mut bytes = Vec::new();
    let read = if path == "-" {
        std::io::stdin().read_to_end(&mut bytes).map(|_| bytes)
    } else {
        std::fs::read(path)
    };
    read.map_err(|cause| Failure::usage(format!("cannot read the body from {path}: {cause}")))
}
