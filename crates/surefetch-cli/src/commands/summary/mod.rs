//! What a run did, and what to do next.

mod crawl;
mod next_step;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use indicatif::HumanDuration;
use jiff::Timestamp;
use surefetch_job::{FailedRows, Halt, Outcome, Output, Plan, Progress, Status};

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
        let crawl = self.status.crawl.as_ref();
        let mut lines = vec![
            match outcomes.rows() {
                0 => "No rows.".into(),
                rows => format!("{}: {outcomes}.", count(rows, "row")),
            },
            self.work(),
            self.charges(),
        ];
        lines.extend(self.results());
        lines.extend(self.stale());
        lines.extend(self.unconfirmed());
        lines.extend(self.failed());
        if let rows @ 1.. = self.rows_with_bad_pages() {
            lines.push(format!(
                "{rows} brought a challenge, an empty shell or a rejected page, which is kept."
            ));
        }
        if let rows @ 1.. = self.rows(Outcome::ParseFailed) {
            lines.push(format!(
                "{rows} parse_failed: a selector found nothing. The pages are kept."
            ));
        }
        if let rows @ 1.. = self.rows(Outcome::Invalid) {
            lines.push(format!("{rows} invalid: nothing was sent for them."));
        }
        if let rows @ 1.. = self.status.actions_in_doubt {
            lines.push(format!(
                "{rows} may have made the site act, as a POST does, so no option sends them again."
            ));
        }
        lines.extend(self.hosts_at_fault());
        lines.extend(
            crawl
                .into_iter()
                .flat_map(|crawl| crawl::describe(crawl, outcomes.rows())),
        );
        if self.halt.is_none() {
            lines.extend(self.next_step());
        }
        console::say(lines.join("\n"));

        let Some(halt) = self.halt else {
            let lacks_pages = crawl.is_some_and(|crawl| !crawl.is_whole() || outcomes.rows() == 0);
            return if lacks_pages {
                Exit::NotAllOk
            } else {
                Exit::of_outcomes(&outcomes)
            };
        };
        console::announce(self.how_to_resume(halt));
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

    fn results(&self) -> Option<String> {
        Some(match self.output?.file() {
            Some(file) => format!("Results: {}", file.display()),
            None => "Results went to standard output.".into(),
        })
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
            "{rows} unconfirmed: sent, but no whole answer came. {cost}."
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
        let paid = match self.plan.period_ends {
            Some(_) => "charged, and bought again in the next period",
            None => "charged, and not bought again without --retry-failed all",
        };
        for (rows, how) in [
            (*transient, "free, and may pass"),
            (
                self.rows_that_would_fail_again(),
                "free, and would fail again",
            ),
            (*charged, paid),
        ] {
            if rows > 0 {
                lines.push(format!("  {rows} {how}."));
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
        (!hosts.is_empty()).then(|| format!("Hosts at fault: {}.", named.join(", ")))
    }

    fn rows_with_bad_pages(&self) -> u64 {
        let codes = self.status.failed.codes.iter().chain(&self.status.stale);
        codes
            .filter(|(code, _)| ["BLOCK_PAGE", "EMPTY_PAGE", "REJECTED"].contains(&code.as_str()))
            .map(|(_, rows)| rows)
            .sum()
    }

    fn rows_that_would_fail_again(&self) -> u64 {
        let failed = &self.status.failed;
        self.rows(Outcome::Failed) - failed.transient - failed.charged
    }
}

fn commonest(codes: &BTreeMap<String, u64>) -> String {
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
