//! What a run did, and what to do next.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use indicatif::HumanDuration;
use jiff::Timestamp;
use surefetch::{ErrorKind, code};
use surefetch_job::{FailedRows, Halt, Outcome, Output, Plan, Problem, Progress, Status};

use super::crawl_summary;
use crate::console::{self, count};
use crate::exit::Exit;
use crate::report::cost::Cost;

const MOST_NAMED: usize = 3;

pub struct Summary<'a> {
    pub status: &'a Status,
    pub plan: &'a Plan,
    pub progress: &'a Progress,
    pub halt: Option<&'a Halt>,
    pub output: Option<&'a Output>,
    pub has_escalated: bool,
}

impl Summary<'_> {
    pub fn tell(&self) -> Exit {
        let outcomes = self.status.outcomes;
        let mut lines = vec![
            match outcomes.rows() {
                0 => "No rows.".into(),
                rows => format!("{}: {outcomes}.", count(rows, "row")),
            },
            self.work(),
            self.charges(),
            self.results(),
        ];
        if self.status.runs > 1 && self.progress.requests > 0 {
            lines.push(format!(
                "To see what has changed: surefetch diff {}",
                self.job()
            ));
        }
        lines.extend(self.stale());
        lines.extend(self.unconfirmed());
        lines.extend(self.failed());
        lines.extend(self.bad_pages());
        if let rows @ 1.. = self.rows(Outcome::ParseFailed) {
            lines.push(format!(
                "{rows} parse_failed: the pages are kept. Run again with a better --select, such as NAME@HOST=CSS; reading them again is free."
            ));
        }
        if let rows @ 1.. = self.rows(Outcome::Invalid) {
            lines.push(format!("{rows} invalid: nothing was sent for them. --dry-run lists their lines; fix those and run again."));
        }
        if let rows @ 1.. = self.status.actions_in_doubt {
            lines.push(format!("{rows} of those may have made the site act, as a POST does, so no option sends them again. Check at the site, and send them in another job."));
        }
        lines.extend(self.hosts_at_fault());
        let crawl = self.status.crawl.as_ref();
        lines.extend(
            crawl
                .into_iter()
                .flat_map(|crawl| crawl_summary::describe(crawl, outcomes.rows())),
        );
        console::say(lines.join("\n"));

        let Some(halt) = self.halt else {
            let lacks_pages = crawl.is_some_and(|crawl| !crawl.is_whole() || outcomes.rows() == 0);
            return if lacks_pages {
                Exit::NotAllOk
            } else {
                Exit::of_outcomes(&outcomes)
            };
        };
        console::announce(self.stopped(halt));
        Exit::of_kind(halt.kind)
    }

    fn rows(&self, outcome: Outcome) -> u64 {
        self.status.outcomes.of(outcome)
    }

    fn job(&self) -> String {
        shell_word(&self.status.job)
    }

    fn work(&self) -> String {
        let Progress {
            fetched, requests, ..
        } = *self.progress;
        if requests > 0 {
            return format!(
                "This run fetched {} in {}.",
                count(fetched, "page"),
                count(requests, "request")
            );
        }
        let (None, Some(oldest), Some(newest)) =
            (self.halt, self.status.oldest_page, self.status.newest_page)
        else {
            return "Nothing was fetched.".into();
        };
        let mut ages = vec![age(newest), age(oldest)];
        ages.dedup();
        let next = match self.plan.period_ends {
            Some(end) if end > Timestamp::now() => format!("the next period begins at {end}"),
            _ => "--every 1d or --refresh-older-than 7d buys them again when they are due".into(),
        };
        format!(
            "Nothing was fetched. The stored pages are {} old; {next}.",
            ages.join(" to ")
        )
    }

    fn charges(&self) -> String {
        let scope = if self.plan.period_ends.is_some() {
            "This period's"
        } else {
            "The job's"
        };
        let mut text = format!(
            "{scope} charges so far: {}",
            Cost::of_spend(&self.status.spend, |spend| spend.charged)
        );
        let for_failures = Cost::of_spend(&self.status.spend, |spend| spend.charged_failures);
        if !for_failures.is_nothing() {
            text += &format!(", of which {for_failures} for failures");
        }
        text + "."
    }

    fn results(&self) -> String {
        match self.output.map(Output::file) {
            Some(Some(file)) => format!("Results: {}", file.display()),
            Some(None) => "Results went to standard output.".into(),
            None => format!(
                "To write the results: surefetch export {} -o pages.jsonl",
                self.job()
            ),
        }
    }

    fn stale(&self) -> Option<String> {
        let rows = self.rows(Outcome::Stale);
        let codes = commonest(&self.status.stale);
        (rows > 0).then(|| format!("{rows} stale ({codes}): they could not be refreshed, so they show an older copy and its fetched_at."))
    }

    fn unconfirmed(&self) -> Option<String> {
        let spend = &self.status.spend;
        let cost = Cost::of_spend(spend, |spend| spend.unconfirmed_possible);
        let rows = self.rows(Outcome::Unconfirmed);
        if rows == 0 {
            let requests: u64 = spend.iter().map(|spend| spend.unconfirmed).sum();
            return (requests > 0)
                .then(|| format!("Other unconfirmed requests: {requests}, which may add {cost}."));
        }
        let cost = if cost.is_nothing() {
            "Their charges are counted above".into()
        } else if cost.is_unknown() {
            "What they may have cost is not known".into()
        } else {
            format!("They may have cost up to {cost} more")
        };
        Some(format!(
            "{rows} unconfirmed: sent, but no whole answer came. {cost}. --resend-unconfirmed buys them again."
        ))
    }

    fn failed(&self) -> Vec<String> {
        let rows = self.rows(Outcome::Failed);
        if rows == 0 {
            return Vec::new();
        }
        let FailedRows {
            codes,
            transient,
            charged,
        } = &self.status.failed;
        let mut lines = vec![format!("{rows} failed ({}).", commonest(codes))];
        for code in by_count(codes) {
            if let Some(words) = self.status.meanings.get(code) {
                lines.push(format!("  {code}: {}.", words.trim_end_matches('.')));
            }
        }
        let paid_again = match self.plan.period_ends {
            Some(_) => "charged: they are bought again in the next period",
            None if self.has_escalated => {
                "charged: only --retry-failed all pays again for the tiers that were bought"
            }
            None => "charged: only --retry-failed all pays again",
        };
        for (rows, next) in [
            (
                *transient,
                "free, and may pass: the same command tries again",
            ),
            (
                rows - transient - charged,
                "free, and would fail again: after a fix, add --retry-failed free",
            ),
            (*charged, paid_again),
        ] {
            if rows > 0 {
                lines.push(format!("  {rows} {next}."));
            }
        }
        lines
    }

    fn hosts_at_fault(&self) -> Option<String> {
        let hosts = &self.status.hosts_at_fault;
        let mut named: Vec<_> = by_count(hosts)
            .into_iter()
            .map(|host| format!("{host} ({})", hosts[host]))
            .collect();
        if let more @ 1.. = hosts.len() - named.len() {
            named.push(format!("and {more} more"));
        }
        (!hosts.is_empty()).then(|| {
            format!(
                "Hosts at fault: {}.\nFor each host's errors: surefetch report {}",
                named.join(", "),
                self.job()
            )
        })
    }

    fn bad_pages(&self) -> Option<String> {
        let codes = self.status.failed.codes.iter().chain(&self.status.stale);
        let rows: u64 = codes
            .filter(|(code, _)| ["BLOCK_PAGE", "EMPTY_PAGE", "REJECTED"].contains(&code.as_str()))
            .map(|(_, rows)| rows)
            .sum();
        let next = if self.has_escalated {
            "If the check is wrong, --no-page-check or another --require or --reject judges them again for free"
        } else {
            "--escalate buys a dearer tier for those alone"
        };
        (rows > 0).then(|| format!("{rows} brought a challenge, an empty shell or a rejected page, which is kept. {next}."))
    }

    fn stopped(&self, halt: &Halt) -> String {
        let next = match (halt.kind, halt.code.as_str()) {
            (_, code::LOSING_MONEY | code::PROVIDER_DOWN) => "Then run the same command",
            (_, code::HOST_PAUSED) if !self.has_escalated => {
                "Check those URLs, or add --escalate or --keep-going, and run again"
            }
            (_, code::HOST_PAUSED) => "Check those URLs, or add --keep-going, and run again",
            (ErrorKind::Account, _) => {
                "Fix the key, the balance or the ban, then run the same command"
            }
            (_, code::SPEND_CAP) if self.plan.period_ends.is_some() => {
                "Raise --max-spend, which counts this whole period, and run again"
            }
            (_, code::SPEND_CAP) => {
                "Raise --max-spend, which counts earlier runs too, and run again"
            }
            (_, code::PRICE_UNKNOWN) => "Add --price and run again",
            _ => "Run the same command",
        };
        let listings = self
            .status
            .crawl
            .as_ref()
            .map_or(0, |crawl| crawl.listings.of(Outcome::Pending));
        let mut left = format!("{} pending", self.rows(Outcome::Pending) + listings);
        if let Some(rows) = self.status.stale.get(Problem::NOT_REFRESHED) {
            left += &format!(" and {rows} not refreshed");
        }
        format!(
            "Stopped: {} [{}]. {next} to resume; {left}.",
            halt.message.trim_end_matches('.'),
            halt.code
        )
    }
}

pub(super) fn commonest(codes: &BTreeMap<String, u64>) -> String {
    by_count(codes).join(", ")
}

/// The few names with the highest counts.
fn by_count(counts: &BTreeMap<String, u64>) -> Vec<&str> {
    let mut names: Vec<_> = counts.keys().map(String::as_str).collect();
    names.sort_by_key(|name| Reverse(counts[*name]));
    names.truncate(MOST_NAMED);
    names
}

fn age(moment: Timestamp) -> String {
    let age = Timestamp::now().duration_since(moment);
    HumanDuration(age.try_into().unwrap_or(Duration::ZERO)).to_string()
}

fn shell_word(text: &str) -> String {
    let is_plain = text
        .chars()
        .all(|c| c.is_alphanumeric() || "./_-".contains(c));
    if is_plain {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
