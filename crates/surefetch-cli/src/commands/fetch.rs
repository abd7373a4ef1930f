//! `fetch` and `extract`: one page.

use std::io::Read;
use std::path::PathBuf;

use surefetch::{Billing, Call, CancellationToken, Error, ErrorKind, Method, Request, code};
use surefetch_job::{Output, Record, Shape, check_selectable};

use crate::exit::{Exit, Failure};
use crate::{console, signals};
use surefetch_options::{ClientArgs, PageArgs, QualityArgs, SelectArgs, ShapeArgs};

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
    shape: ShapeArgs,
    #[command(flatten)]
    page: PageArgs,
    #[command(flatten)]
    quality: QualityArgs,
    #[command(flatten)]
    client: ClientArgs,
}

pub async fn fetch(args: Args, extract: bool) -> Result<Exit, Failure> {
    let usual_method = if args.data.is_some() {
        Method::POST
    } else {
        Method::GET
    };
    let mut request = Request::new(args.method.unwrap_or(usual_method), args.url.trim());
    request = request
        .options(args.page.options()?)
        .body(read_body(args.data)?);
    request.options.extract = extract;
    let conversion = Shape::convert_here(&mut request.options, args.shape.main_content);
    let selectors = args.select.parse()?;
    let check = args.quality.check.parse()?.with_fields(selectors.clone());
    check_selectable(&check, &request.options)?;
    let mut file = args
        .output
        .filter(|path| path != "-" && path != "/dev/stdout");
    if let Some(path) = &file {
        Output::check_file(path)?;
    }
    let connected = super::connect(&args.client, args.client.setup(), &args.quality).await?;

    let mut call = Call::default();
    call.check = Some(check.into());
    let abort = CancellationToken::new();
    signals::watch(
        signals::cancel(&call.stop),
        signals::cancel(&abort),
        "Waiting for the page, which is being paid for. Again stops at once.",
    )?;
    let result = match abort
        .run_until_cancelled(connected.client.fetch_with(&request, &call))
        .await
    {
        Some(result) => result,
        None => {
            let why = "interrupted in flight; the request may still be charged";
            Err(Error::new(
                ErrorKind::Unconfirmed,
                Billing::Unknown,
                code::INTERRUPTED,
                why,
            ))
        }
    };

    let record = Record::of(&request.url, result.as_ref(), &selectors, conversion);
    let missing = record.missing_fields.join(", ");
    let problem = record.fetch.error.clone();
    if args.json || (result.is_ok() && !selectors.is_empty()) {
        let mut lines = Vec::new();
        for record in record.into_items() {
            lines.extend(match (args.json, args.shape.no_body) {
                (true, false) => record.json_line(),
                (true, true) => console::json_line(&record)?,
                (false, _) => console::json_line(&record.fields)?,
            });
        }
        write(&lines, file)?;
    } else if let Some(body) = &record.body {
        // A target's error page that was paid for is shown, but does not replace a file.
        if result.is_err() {
            file = None;
        }
        write(&body.bytes, file)?;
    }
    match result {
        Err(error) if abort.is_cancelled() => {
            Err(Failure::new(Exit::Interrupted, &**error.message()))
        }
        Err(error) => Err(error.into()),
        Ok(_) if missing.is_empty() => match problem {
            Some(problem) => Err(Failure::new(
                Exit::NotAllOk,
                format!("{}; add --json to see the page", problem.message),
            )),
            None => Ok(Exit::Ok),
        },
        Ok(_) => {
            let why =
                format!("no match for {missing}; add --json to see the page beside the fields");
            Err(Failure::new(Exit::NotAllOk, why))
        }
    }
}

fn write(bytes: &[u8], file: Option<PathBuf>) -> Result<(), Failure> {
    let Some(path) = file else {
        return Ok(console::print(bytes)?);
    };
    if let Err(error) = Output::write_file(&path, bytes) {
        // The page is paid for, so it goes where it still can.
        let _ = console::print(bytes);
        return Err(error.into());
    }
    Ok(())
}

fn read_body(data: Option<String>) -> Result<Vec<u8>, Failure> {
    let data = data.unwrap_or_default();
    let Some(path) = data.strip_prefix('@') else {
        return Ok(data.into());
    };
    let unreadable = |cause| Failure::usage(format!("cannot read the body from {path}: {cause}"));
    if path != "-" {
        return std::fs::read(path).map_err(unreadable);
    }
    let mut bytes = Vec::new();
    std::io::stdin()
        .read_to_end(&mut bytes)
        .map_err(unreadable)?;
    Ok(bytes)
}
