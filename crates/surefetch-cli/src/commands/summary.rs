//! What a run did, and what to do next.

use std::time::Duration;

use indicatif::HumanDuration;
use jiff::Timestamp;
use surefetch::ErrorKind;
use surefetch_job::{Ended, FailedRows, Halt, Outcome, Output, Report};

use crate::console::{self, count};
use crate::exit::Exit;

pub fn tell(ended: &Ended, report: &Report, output: Option<&Output>, refreshing: bool) -> Exit {
    let (total, job) = (&report.total, quoted(&report.job));
    let (outcomes, unconfirmed) = (total.outcomes, total.spent.unconfirmed);
    let mut lines = vec![format!("{}: {outcomes}.", count(outcomes.rows(), "row"))];

    lines.push(match report.oldest_page.zip(report.newest_page) {
        _ if ended.progress.requests > 0 => {
            format!(
                "This run fetched {} in {}.",
                count(ended.progress.fetched, "page"),
                count(ended.progress.requests, "request")
            )
        }
        Some((oldest, newest)) if ended.halt.is_none() => {
            let ages =
                if age(oldest) == age(newest) { age(oldest) } else { format!("{} to {}", age(newest), age(oldest)) };
            format!(
                "Nothing was fetched. The stored pages are {ages} old; --refresh-older-than 7d buys older ones again."
            )
        }
        _ => "Nothing was fetched.".into(),
    });
    let failures = total.describe(|spent| spent.charged_failures);
    let for_failures = if failures == "nothing" {
        String::new()
    } else {
        format!(", of which {failures} for failures")
    };
    lines.push(format!(
        "The job's charges so far: {}{for_failures}.",
        total.describe(|spent| spent.charged)
    ));
    lines.push(match output.map(Output::file) {
        Some(Some(file)) => format!("Results: {}", file.display()),
        Some(None) => "Results went to standard output.".into(),
        None => format!("To write the results: surefetch export {job} -o pages.jsonl"),
    });

    let rows = |outcome| Some(outcomes.of(outcome)).filter(|rows| *rows > 0);
    if let Some(rows) = rows(Outcome::Unconfirmed) {
        let cost = total.describe(|spent| spent.unconfirmed.possible);
        let cost = match cost.as_str() {
            "nothing" => "Their charges are counted above".into(),
            "unknown" => "What they may have cost is not known".into(),
            _ => format!("They may have cost up to {cost} more"),
        };
        lines.push(format!(
            "{rows} unconfirmed: sent, but no whole answer came. {cost}. --resend-unconfirmed buys them again."
        ));
    } else if unconfirmed.requests > 0 {
        let cost = total.describe(|spent| spent.unconfirmed.possible);
        lines.push(format!(
            "Earlier unconfirmed requests: {}, which may add {cost}.",
            unconfirmed.requests
        ));
    }
    if let Some(rows) = rows(Outcome::Failed) {
        let mut errors: Vec<_> = report.failed.codes.iter().collect();
        errors.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
        let codes: Vec<_> = errors
            .iter()
            .take(3)
            .map(|(code, _)| code.as_str())
            .collect();
        lines.push(format!(
            "{rows} failed ({}). By host: surefetch report {job}",
            codes.join(", ")
        ));
        let FailedRows {
            may_pass, charged, ..
        } = report.failed;
        let kinds = [
            (may_pass, "free, and may pass: the same command tries again"),
            (
                rows - may_pass - charged,
                "free, and would fail again: after a fix, add --retry-failed free",
            ),
            (charged, "charged: only --retry-failed all pays again"),
        ];
        lines.extend(
            kinds
                .iter()
                .filter(|(rows, _)| *rows > 0)
                .map(|(rows, next)| format!("  {rows} {next}.")),
        );
    }
    if let Some(rows) = rows(Outcome::ParseFailed) {
        lines.push(format!("{rows} parse_failed: the pages are kept. Run again with a better --select, such as NAME@HOST=CSS; it is free."));
    }
    if let Some(rows) = rows(Outcome::Invalid) {
        lines.push(format!(
            "{rows} invalid: nothing was sent for them. --dry-run lists their lines; fix those and run again."
        ));
    }
    let stale = if refreshing { report.not_refreshed } else { 0 };
    if stale > 0 {
        lines.push(format!(
            "{} could not be refreshed; the older copies are kept.",
            count(stale, "page")
        ));
    }
    console::say(lines.join("\n"));

    match &ended.halt {
        Some(halt) => {
            console::announce(stopped(halt, outcomes.of(Outcome::Pending)));
            Exit::of_kind(halt.kind)
        }
        None if stale > 0 => Exit::NotAllOk,
        None => Exit::of_outcomes(&outcomes),
    }
}

fn stopped(
    Halt {
        kind,
        code,
        message,
    }: &Halt,
    pending: u64,
) -> String {
    let next = match (kind, code.as_str()) {
        (ErrorKind::Account, _) => "Fix the key, the balance or the ban, then run the same command",
        (_, "SPEND_CAP") => "Raise --max-spend, which counts earlier runs too, and run again",
        (_, "PRICE_UNKNOWN") => "Add --price and run again",
        _ => "Run the same command",
    };
    format!(
        "Stopped: {} [{code}]. {next} to resume; {pending} pending.",
        message.trim_end_matches('.')
    )
}

fn age(moment: Timestamp) -> String {
    HumanDuration(
        Timestamp::now()
            .duration_since(moment)
            .try_into()
            .unwrap_or(Duration::ZERO),
    )
    .to_string()
}

/// As one word for a shell.
fn quoted(text: &str) -> String {
    let is_plain = text
        .chars()
        .all(|c| c.is_alphanumeric() || "./_-".contains(c));
    if is_plain {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
