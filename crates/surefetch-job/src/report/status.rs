//! Counts a job's rows in one pass over its pages.

use surefetch::ErrorKind;

use super::figures::Status;
use super::wording::Examples;
use crate::crawl::CrawlStatus;
use crate::error::Result;
use crate::model::Millis;
use crate::model::demand::Role;
use crate::model::goal::{Setback, Shown};
use crate::model::page::Verdict;
use crate::model::record::{Outcome, Problem};
use crate::model::when::whole_seconds;
use crate::store::{CountedPage, ListInfo, Store, View};

const FAILURES_AT_ONCE: usize = 4096;

/// `visit` sees every page of every list, with the outcome of its rows.
pub(crate) fn status(
    store: &mut Store,
    view: &View,
    list: &ListInfo,
    mut visit: impl FnMut(CountedPage, Outcome),
) -> Result<Status> {
    let mut counter = Counter::default();
    counter.status.outcomes.add(Outcome::Invalid, list.invalid);
    store.scan_pages(|page| {
        let outcome = counter.add_page(&page, view);
        visit(page, outcome);
    })?;
    let mut examples = Examples::default();
    for failures in std::mem::take(&mut counter.failures).chunks(FAILURES_AT_ONCE) {
        let mut attempts = store.attempts(failures.iter().map(|failure| failure.attempt))?;
        for failure in failures {
            let end = attempts
                .remove(&failure.attempt)
                .map(|attempt| attempt.end)
                .unwrap_or_default();
            examples.note(end.code.as_deref(), end.details);
            let code = end.code.unwrap_or_default();
            if failure.rows == 0 {
                *counter.crawl.listing_errors.entry(code).or_default() += 1;
                continue;
            }
            counter.add_code(&code, failure.outcome, failure.rows);
            // A wrong option or an empty balance is no host's fault.
            if !matches!(end.kind, Some(ErrorKind::Request | ErrorKind::Account)) {
                counter.blame(&failure.host, failure.rows);
            }
        }
    }
    if list.follow.is_some() {
        store.count_links(&mut counter.crawl)?;
        counter.status.crawl = Some(counter.crawl);
    }
    Ok(Status {
        runs: view.runs(),
        meanings: examples.messages(store)?,
        oldest_page: counter.oldest.map(whole_seconds),
        newest_page: counter.newest.map(whole_seconds),
        spend: view.books().spend(),
        ..counter.status
    })
}

/// A failed attempt that some rows show. Its code is read once the pages have been.
struct ShownFailure {
    attempt: i64,
    host: String,
    outcome: Outcome,
    /// 0 for a listing.
    rows: u64,
}

#[derive(Default)]
struct Counter {
    status: Status,
    crawl: CrawlStatus,
    failures: Vec<ShownFailure>,
    oldest: Option<Millis>,
    newest: Option<Millis>,
}

impl Counter {
    fn add_page(&mut self, page: &CountedPage, view: &View) -> Outcome {
        let rows = page.rows();
        let shown = view.show(&page.work);
        let outcome = if shown.outcome == Outcome::Ok && page.work.attainment.lacks_field {
            Outcome::ParseFailed
        } else {
            shown.outcome
        };
        if rows == 0 {
            if page.copies > 0 {
                self.add_page_without_rows(page, shown);
            }
            return outcome;
        }
        self.status.outcomes.add(outcome, rows);
        if outcome == Outcome::ParseFailed {
            self.blame(&page.host, rows);
        }
        if let Some(version) = shown.version {
            self.oldest = Some(
                self.oldest
                    .map_or(version.at, |oldest| oldest.min(version.at)),
            );
            self.newest = self.newest.max(Some(version.at));
        }
        if let Some(setback) = shown.setback {
            self.add_setback(page, setback, outcome);
            let may_have_acted = page
                .work
                .state
                .verdict
                .is_some_and(|verdict| !verdict.is_free());
            if page.work.demand.role == Role::Action
                && (may_have_acted || outcome == Outcome::Unconfirmed)
            {
                self.status.actions_in_doubt += rows;
            }
        }
        outcome
    }

    fn add_page_without_rows(&mut self, page: &CountedPage, shown: Shown) {
        if page.work.demand.role == Role::Robots {
            self.crawl.unconfirmed_robots += u64::from(shown.outcome == Outcome::Unconfirmed);
            return;
        }
        self.crawl.listings.add(shown.outcome, 1);
        if let Some(Setback::Failure { attempt, .. }) = shown.setback {
            self.crawl.broken_links += u64::from(page.work.state.is_gone && page.is_found());
            self.failures.push(ShownFailure {
                attempt,
                host: page.host.clone(),
                outcome: shown.outcome,
                rows: 0,
            });
        }
    }

    fn blame(&mut self, host: &str, rows: u64) {
        *self.status.hosts_at_fault.entry(host.into()).or_default() += rows;
    }

    fn add_setback(&mut self, page: &CountedPage, setback: Setback, outcome: Outcome) {
        let rows = page.rows();
        match setback {
            Setback::NotReached => self.add_code(Problem::NOT_REFRESHED, outcome, rows),
            Setback::Interrupted => self.add_code(surefetch::code::INTERRUPTED, outcome, rows),
            Setback::Failure { attempt, verdict } => {
                self.failures.push(ShownFailure {
                    attempt,
                    host: page.host.clone(),
                    outcome,
                    rows,
                });
                match (outcome, verdict) {
                    (Outcome::Failed, Verdict::Transient) => self.status.failed.transient += rows,
                    (Outcome::Failed, Verdict::Charged) => self.status.failed.charged += rows,
                    _ => {}
                }
            }
        }
    }

    fn add_code(&mut self, code: &str, outcome: Outcome, rows: u64) {
        let codes = match outcome {
            Outcome::Failed => &mut self.status.failed.codes,
            Outcome::Stale => &mut self.status.stale,
            _ => return,
        };
        *codes.entry(code.into()).or_default() += rows;
    }
}
