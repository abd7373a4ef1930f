//! Makes a report in one pass over the pages and one over the attempts.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;

use super::figures::{FailedRows, HostFigures, Report};
use super::tally::Tally;
use crate::error::Result;
use crate::model::Millis;
use crate::model::goal::Setback;
use crate::model::page::Verdict;
use crate::model::record::{Outcome, Problem};
use crate::model::when::whole_seconds;
use crate::store::{CountedAttempt, CountedPage, ListInfo, Store, View};

pub(crate) fn count(
    store: &mut Store,
    job: String,
    list: &ListInfo,
    by_host: bool,
) -> Result<Report> {
    let view = store.view(list.options.tier())?;
    let mut counter = Counter {
        by_host,
        ..Counter::default()
    };
    counter.total.outcomes.add(Outcome::Invalid, list.invalid);
    store.scan_pages(|page| counter.add_page(page, &view))?;
    store.scan_attempts(&view, |attempt| counter.add_attempt(&attempt, &view))?;

    let mut hosts = Vec::new();
    for (host, tally) in counter.hosts {
        if !tally.is_empty() {
            hosts.push(HostFigures {
                host,
                figures: tally.figures(),
            });
        }
    }
    hosts.sort_by(|one, other| one.host.cmp(&other.host));
    Ok(Report {
        job,
        total: counter.total.figures(),
        oldest_page: counter.oldest.map(whole_seconds),
        newest_page: counter.newest.map(whole_seconds),
        failed: counter.failed,
        stale: counter.stale,
        runs: view.runs(),
        hosts,
    })
}

#[derive(Default)]
struct Counter {
    by_host: bool,
    total: Tally,
    hosts: IndexMap<String, Tally>,
    /// Each page's id and its host's place in `hosts`, in order of id.
    host_of_page: Vec<(i64, usize)>,
    /// The attempts whose codes are yet to be counted, each with the outcome and the number of the rows that show it.
    shown_failures: HashMap<i64, (Outcome, u64)>,
    oldest: Option<Millis>,
    newest: Option<Millis>,
    failed: FailedRows,
    stale: BTreeMap<String, u64>,
}

impl Counter {
    fn add_page(&mut self, page: CountedPage, view: &View) {
        let rows = page.copies;
        let shown = view.show(&page.work);
        let outcome = if shown.outcome == Outcome::Ok && page.lacks_field {
            Outcome::ParseFailed
        } else {
            shown.outcome
        };
        self.total.outcomes.add(outcome, rows);
        if self.by_host {
            let host = self.hosts.entry(page.host);
            self.host_of_page.push((page.id, host.index()));
            host.or_default().outcomes.add(outcome, rows);
        }
        // A page of an earlier list counts only through its attempts.
        if rows == 0 {
            return;
        }
        if let Some(version) = shown.version {
            self.oldest = Some(
                self.oldest
                    .map_or(version.at, |oldest| oldest.min(version.at)),
            );
            self.newest = self.newest.max(Some(version.at));
        }
        if let Some(setback) = shown.setback {
            self.add_setback(setback, outcome, rows);
        }
    }

    fn add_setback(&mut self, setback: Setback, outcome: Outcome, rows: u64) {
        match setback {
            Setback::NotReached => self.add_code(Problem::NOT_REFRESHED, outcome, rows),
            Setback::Interrupted => self.add_code(surefetch::code::INTERRUPTED, outcome, rows),
            Setback::Failure { attempt, verdict } => {
                self.shown_failures.insert(attempt, (outcome, rows));
                match (outcome, verdict) {
                    (Outcome::Failed, Verdict::Transient) => self.failed.transient += rows,
                    (Outcome::Failed, Verdict::Charged) => self.failed.charged += rows,
                    _ => {}
                }
            }
        }
    }

    fn add_code(&mut self, code: &str, outcome: Outcome, rows: u64) {
        let codes = match outcome {
            Outcome::Failed => &mut self.failed.codes,
            Outcome::Stale => &mut self.stale,
            _ => return,
        };
        *codes.entry(code.into()).or_default() += rows;
    }

    fn add_attempt(&mut self, attempt: &CountedAttempt, view: &View) {
        if let Some(code) = &attempt.code
            && let Some((outcome, rows)) = self.shown_failures.remove(&attempt.id)
        {
            self.add_code(code, outcome, rows);
        }
        self.total.add(attempt, view.books());
        if let Ok(at) = self
            .host_of_page
            .binary_search_by_key(&attempt.page, |(page, _)| *page)
        {
            let (_, host) = self.host_of_page[at];
            self.hosts[host].add(attempt, view.books());
        }
    }
}
