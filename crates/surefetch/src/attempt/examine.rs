//! Puts a page that has arrived through the page check, and says what a dearer tier could mend. Pure.

use surefetch_page::{Flaw, FlawKind, PageCheck, Reading};

use crate::climb::Shortfall;
use crate::error::{Error, ErrorKind, Retry};
use crate::page::Page;
use crate::phrase;
use crate::phrase::{Phrase, Setting};

const ESCALATE: Setting = Setting("escalate");
const NO_PAGE_CHECK: Setting = Setting("no_page_check");

/// What an attempt's page is held to.
#[derive(Clone, Copy)]
pub(crate) struct Examiner<'a> {
    pub check: &'a PageCheck,
    pub url: &'a str,
    /// Only a call that may climb needs to know whether a field is missing, which takes a parse.
    pub escalates: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Findings {
    pub shortfall: Option<Shortfall>,
    /// For a page that is sound but incomplete, a hash of its text.
    pub likeness: Option<u64>,
}

impl Examiner<'_> {
    /// A page with a flaw becomes a failure that holds it.
    pub fn examine(self, result: Result<Page, Error>) -> (Result<Page, Error>, Findings) {
        let page = match result {
            Ok(page) => page,
            Err(error) => {
                let shortfall = is_turned_away(&error).then_some(Shortfall::Blocked);
                return (
                    Err(error),
                    Findings {
                        shortfall,
                        likeness: None,
                    },
                );
            }
        };
        let headers = page.telling_headers();
        let reading = Reading::new(self.url, &page.body)
            .found_at(page.final_url.as_deref())
            .with_headers(&headers)
            .with_status(Some(page.status));
        let (flaw, shortfall) = Shortfall::find(self.check, &reading, self.escalates);
        let mut findings = Findings {
            shortfall,
            likeness: None,
        };
        if self.escalates && shortfall == Some(Shortfall::Incomplete) {
            findings.likeness = reading.likeness();
        }
        match flaw {
            Some(flaw) => (
                Err(Error::of_flaw(flaw, self.escalates).holding(page)),
                findings,
            ),
            None => (Ok(page), findings),
        }
    }
}

/// Whether the provider could not get past the site, or the site refused. A page that is gone is gone at every tier.
fn is_turned_away(error: &Error) -> bool {
    let target_status = error.answer().and_then(|answer| answer.target_status);
    match target_status {
        Some(status) => matches!(status, 403 | 405 | 406 | 429 | 451 | 503 | 999),
        None => {
            error.is_free()
                && error.extract_failure().is_none()
                && (error.kind() == ErrorKind::Target || error.0.diagnosis.is_blocked)
        }
    }
}

impl Shortfall {
    /// A page's flaw, and what a dearer tier might mend. A missing field counts only for a call that `escalates`.
    pub fn find(
        check: &PageCheck,
        page: &Reading<'_>,
        escalates: bool,
    ) -> (Option<Flaw>, Option<Shortfall>) {
        let flaw = check.flaw(page);
        let shortfall = match &flaw {
            Some(flaw) => Shortfall::of(flaw.kind),
            None => (escalates && check.lacks_field(page)).then_some(Shortfall::Incomplete),
        };
        (flaw, shortfall)
    }

    /// No tier mends a redirect or a missing page.
    fn of(flaw: FlawKind) -> Option<Shortfall> {
        match flaw {
            FlawKind::Block | FlawKind::Forbidden => Some(Shortfall::Blocked),
            FlawKind::Empty => Some(Shortfall::Empty),
            FlawKind::Unmet => Some(Shortfall::Incomplete),
            FlawKind::RedirectedAway | FlawKind::NotFound => None,
        }
    }
}

impl Error {
    /// A flaw as a failure, with the next step. `has_escalated` says that dearer tiers were allowed.
    pub fn of_flaw(flaw: Flaw, has_escalated: bool) -> Error {
        let hint: Phrase = match flaw.kind {
            FlawKind::RedirectedAway => {
                "the page may be gone or need a login, so check its URL".into()
            }
            FlawKind::NotFound => "the page may be gone, so check its URL".into(),
            FlawKind::Block | FlawKind::Empty if has_escalated => phrase![
                "try another provider, or if the page is good after all, use ",
                NO_PAGE_CHECK
            ],
            FlawKind::Forbidden | FlawKind::Unmet if has_escalated => {
                "check the selector against the kept page".into()
            }
            FlawKind::Block => phrase!["use ", ESCALATE, " or ", Setting("premium")],
            FlawKind::Empty => phrase!["use ", ESCALATE, " or ", Setting("render")],
            FlawKind::Forbidden | FlawKind::Unmet => phrase![
                "check the selector against the kept page, or use ",
                ESCALATE
            ],
        };
        // Where it was free, another provider or a later try may do better.
        Error::unsent(ErrorKind::Target, flaw.kind.code(), flaw.evidence)
            .with_hint(hint)
            .with_retry(Retry::Later)
            .blocked()
    }

    fn holding(mut self, page: Page) -> Error {
        self.0.diagnosis.billing = page.receipt.billing;
        self.0.diagnosis.may_have_reached_target = true;
        self.0.status = Some(page.status);
        self.0.receipt = page.receipt.clone();
        self.0.answer = Some(page);
        self.with_target_page()
    }
}
