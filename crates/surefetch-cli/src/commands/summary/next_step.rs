//! The one thing to do after a run. What is free or mends the most comes first, and the next run names the step after it.

use surefetch::{ErrorKind, code};
use surefetch_job::{CrawlStatus, Halt, Outcome, Problem, Reason};

use super::Summary;

impl Summary<'_> {
    /// Why the run stopped early, and how it goes on.
    pub(super) fn how_to_resume(&self, halt: &Halt) -> String {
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

    /// For a run that has come to its end.
    pub(super) fn next_step(&self) -> Option<String> {
        let for_links = self
            .status
            .crawl
            .as_ref()
            .and_then(|crawl| self.step_for_links(crawl));
        if let Some(step) = for_links.or_else(|| self.step_for_rows()) {
            return Some(format!("Next: {step}."));
        }
        let job = self.job();
        if self.status.runs > 1 && self.progress.requests > 0 {
            Some(format!("Next, see what has changed: surefetch diff {job}"))
        } else if self.output.is_none() {
            Some(format!(
                "Next, write the results: surefetch export {job} -o pages.jsonl"
            ))
        } else if !self.status.hosts_at_fault.is_empty() {
            Some(format!(
                "Next, see each host's errors: surefetch report {job}"
            ))
        } else {
            None
        }
    }

    /// Whole parts of a site may lie behind links that are missing.
    fn step_for_links(&self, crawl: &CrawlStatus) -> Option<&'static str> {
        let awaits_robots = crawl
            .left_out
            .iter()
            .any(|links| links.reason == Reason::AwaitsRobots);
        let step = if super::crawl::has_unconfirmed_listings(crawl) {
            "add --resend-unconfirmed to buy the unconfirmed pages again, with their links"
        } else if awaits_robots {
            "run again to read robots.txt, or add --escalate or --ignore-robots"
        } else if super::crawl::has_failed_listings(crawl) {
            "run again for the missing links, with --escalate if their pages were blocked or empty"
        } else if self.status.outcomes.rows() == 0 && crawl.is_whole() {
            "check --follow and --match. Other ones work from the stored pages"
        } else {
            return None;
        };
        Some(step)
    }

    fn step_for_rows(&self) -> Option<&'static str> {
        let has = |outcome| self.rows(outcome) > 0;
        let has_bad_pages = self.rows_with_bad_pages() > 0;
        let step = if has_bad_pages && !self.has_escalated {
            "add --escalate, which buys a higher tier only for the pages that need it"
        } else if has(Outcome::ParseFailed) {
            "run again with a better --select, such as NAME@HOST=CSS. That is free"
        } else if self.status.actions_in_doubt > 0 {
            "check at the site which of them acted, and send the others in another job"
        } else if has(Outcome::Unconfirmed) {
            "add --resend-unconfirmed to buy the unconfirmed pages again"
        } else if self.status.failed.transient > 0 {
            "run the same command to try the free failures again"
        } else if has(Outcome::Invalid) {
            "fix the invalid rows and run again. --dry-run lists their lines"
        } else if has_bad_pages {
            "if the page check is wrong, add --no-page-check or change --require or --reject. That is free"
        } else if self.rows_that_would_fail_again() > 0 {
            "fix the cause of the free failures, and add --retry-failed free"
        } else {
            return None;
        };
        Some(step)
    }
}
