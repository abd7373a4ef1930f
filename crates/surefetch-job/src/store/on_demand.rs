//! A job with no list, whose rows are the pages that callers have asked for.

use std::time::Duration;

use surefetch::{
    Billing, Body, Charge, ErrorKind, HeaderName, Page, PageKey, PageOptions, Receipt, Shortfall,
    Spend, Tier, Tried,
};

use super::bodies::unpack;
use super::control::Control;
use super::db::{WithId, columns, values};
use super::handle::Store;
use super::list::{ListInfo, Source};
use super::plan::arrival;
use super::tables::{Attempt, BodyRow, Details, ListedPage, PageWork, StoredRow};
use crate::error::{Error, Result};
use crate::input::Layout;
use crate::model::Millis;
use crate::model::demand::{Demand, Role};
use crate::model::goal::{Goal, Need, Standard};
use crate::model::page::{Attainment, Stage, Verdict};
use crate::model::record::Problem;
use crate::model::terms::Terms;

const REUSED_FOR: Millis = 10 * 60 * 1000;

/// A caller's request, as far as the job knows it.
#[derive(Clone)]
pub(crate) struct Want {
    pub key: PageKey,
    pub host: String,
    pub url: String,
    pub role: Role,
    pub tier: Tier,
    pub ceiling: Option<Tier>,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Reuse,
    /// What the job holds has fallen short for this caller.
    Climb,
    Refresh,
}

pub(crate) struct Disposals {
    /// In the order of the wants.
    pub each: Vec<Disposal>,
    /// The job's newest run. Each period has its own.
    pub run: i64,
}

pub(crate) enum Disposal {
    Stored(Box<StoredResult>),
    Claimed {
        page: i64,
        tried: Vec<Tried>,
    },
    /// Another call has the page.
    Busy,
}

pub(crate) struct StoredResult {
    pub age: Duration,
    url: String,
    attempt: Attempt,
    details: Details,
    body: Option<BodyRow>,
}

impl StoredResult {
    /// `None` for a good page that is damaged.
    pub fn restore(self) -> Option<Result<Page, surefetch::Error>> {
        let StoredResult {
            url,
            attempt: Attempt { start, end, .. },
            details,
            body,
            ..
        } = self;
        let mut receipt = Receipt::default();
        receipt.provider = start.provider;
        receipt.tier = start.tier.unwrap_or_default();
        receipt.attempts = end.call_attempts.max(1) as u32;
        receipt.request_id = end.request_id;
        receipt.billing = if end.verdict == Some(Verdict::Unconfirmed) {
            Billing::Unknown
        } else {
            Billing::Charged
        };
        receipt.charge = Charge::ZERO;

        let page = body
            .and_then(|body| unpack(&body, end.body_size?))
            .map(|bytes| {
                let mut page = Page::default();
                page.status = details.status.unwrap_or(200);
                page.target_status = details.status;
                page.body = Body {
                    bytes,
                    content_type: details.content_type,
                };
                page.final_url = details
                    .final_url
                    .map(|final_url| if final_url.is_empty() { url } else { final_url });
                page.target_headers
                    .extend(details.headers.iter().filter_map(|(name, value)| {
                        Some((name.parse::<HeaderName>().ok()?, value.parse().ok()?))
                    }));
                page.receipt = receipt.clone();
                page
            });
        if end.verdict == Some(Verdict::Good) {
            return page.map(Ok);
        }
        let message = details.message.unwrap_or(Problem::interrupted().message);
        let kind = end.kind.unwrap_or(ErrorKind::Unconfirmed);
        Some(Err(surefetch::Error::restored(
            kind,
            &end.code.unwrap_or_default(),
            &message,
            details.status,
            page,
            receipt,
        )))
    }
}

columns! {
    struct AskedPage in "pages" {
        id: i64,
        key: PageKey,
        host: String,
        url: String,
        variant: i64,
        first_row: u64,
        copies: u64,
        work: PageWork,
    }
}

impl Store {
    /// Becomes a worker of such a job, which is made if it is new. Returns what counts against the cap.
    pub fn attend(&mut self, source: Source, terms: &Terms) -> Result<Vec<Spend>> {
        self.under_lock(|store, control| {
            store.release_dead_workers(control)?;
            let stored = store.list()?;
            if stored.as_ref().is_some_and(|stored| !stored.is_on_demand) {
                return Err(Error::HasList);
            }
            if stored.is_none() {
                store.replace_rows(|_| Ok(()))?;
            }
            store.keep_practice_apart(control, stored.map(|stored| stored.source), source)?;
            let list = ListInfo {
                layout: Layout::of_urls(),
                source,
                is_on_demand: true,
                ..ListInfo::default()
            };
            store.variant_for(&list)?;
            store.save_list(&list)?;

            if control.workers.is_empty() {
                control.cap = None;
                control.concurrency = None;
                store.judge_by(control, &terms.check)?;
            }
            control.take_terms(terms);
            store.enter_run(control, &arrival(terms, &PageOptions::default(), control))?;
            if terms.every.is_none() && control.workers.is_empty() {
                store.count_books_since(control, 0)?;
            }
            store.sign_on(control)?;
            Ok(control.books.spend())
        })
    }

    /// Says for each what the job holds for it, or else claims its page. `is_open` tells the pages that have a call here.
    pub fn dispose_of(
        &mut self,
        wants: &[&Want],
        terms: &Terms,
        is_open: impl Fn(i64) -> bool,
    ) -> Result<Disposals> {
        self.by_the_next_sync(|store| {
            let mut control = store.lock()?;
            let fresh_since = store.fresh_since(&mut control, terms)?;
            let mut pages = store.pages(wants.iter().map(|want| want.key))?;
            let mut disposals = Vec::new();
            for want in wants {
                let goal = Goal {
                    standard: Standard {
                        tier: want.tier,
                        fresh_since,
                    },
                    retries_refused: true,
                    resends_unconfirmed: terms.resend_unconfirmed,
                    ..Goal::default()
                };
                let page = match pages.get_mut(&want.key) {
                    Some(page) => page,
                    None => pages.entry(want.key).or_insert(store.add_page(want)?),
                };
                let is_busy =
                    is_open(page.id) || matches!(page.work.stage, Stage::Claimed | Stage::Sending);
                disposals.push(if is_busy {
                    Disposal::Busy
                } else {
                    store.dispose(want, page, goal, control.now)?
                });
            }
            store.save(&control)?;
            Ok(Disposals {
                each: disposals,
                run: control.run,
            })
        })
    }

    /// A server outlives its period, so the next one begins with its first call.
    fn fresh_since(&mut self, control: &mut Control, terms: &Terms) -> Result<Millis> {
        if terms.every.is_none() {
            return Ok(control.now - REUSED_FOR);
        }
        let mut run = self.last_run()?.map(|run| run.row).unwrap_or_default();
        if run.period_end.is_none_or(|end| end <= control.now) {
            run = self
                .enter_run(control, &arrival(terms, &PageOptions::default(), control))?
                .run;
        }
        Ok(run.fresh_since)
    }

    fn add_page(&mut self, want: &Want) -> Result<ListedPage> {
        let id = self.last_page()? + 1;
        let number = self.last_row()? + 1;
        let work = PageWork {
            demand: Demand {
                role: want.role,
                ..Demand::default()
            },
            ..PageWork::default()
        };
        let Want { key, host, url, .. } = want.clone();
        self.db.insert(
            [&StoredRow {
                number,
                key: Some(key),
                url: url.clone(),
                ..StoredRow::default()
            }],
            "",
        )?;
        self.db.insert(
            [&AskedPage {
                id,
                key,
                host,
                url,
                variant: 1,
                first_row: number,
                copies: 1,
                work,
            }],
            "",
        )?;
        Ok(ListedPage {
            id,
            key,
            first_row: Some(number),
            work,
        })
    }

    fn dispose(
        &mut self,
        want: &Want,
        page: &mut ListedPage,
        goal: Goal,
        now: Millis,
    ) -> Result<Disposal> {
        let PageWork {
            mut state,
            attainment,
            ..
        } = page.work;
        // A refresh that failed for free has shown nothing against the page, and was one caller's own wish.
        if !state.is_gone && state.verdict.is_some_and(|verdict| verdict.is_free()) {
            state.refresh_failed = false;
        }
        let climber = Goal {
            ceiling: want.ceiling,
            ..goal
        };
        // The caller has found that what the job holds falls short.
        let lacking = Attainment {
            lacks_field: true,
            ..attainment
        };
        let need = match want.purpose {
            Purpose::Refresh => Some(Need::Refresh),
            Purpose::Climb if climber.may_climb(&state, lacking) => Some(Need::Climb),
            _ => goal.need(&state),
        };
        let shown = match need {
            None if goal.standard.is_met(&state) => {
                state.version_for(want.tier).map(|version| version.attempt)
            }
            None => state.last_attempt,
            Some(need) if need.may_have_failed_before() => {
                let failures = self.paid_failures([page.id])?;
                climber.standing_failure(need, failures.of(page.id))
            }
            Some(_) => None,
        };
        if let Some(attempt) = shown {
            return Ok(Disposal::Stored(Box::new(
                self.stored_result(attempt, &want.url, now)?,
            )));
        }
        page.work.stage = Stage::Claimed;
        page.work.worker = Some(self.worker);
        self.db.update([&WithId {
            id: page.id,
            row: page.work,
        }])?;
        let mut tried = Vec::new();
        if want.ceiling.is_some()
            && matches!(need, Some(Need::Climb | Need::Retry | Need::Rendering))
        {
            tried = self
                .tried_since([page.id], goal.standard.fresh_since, 0)?
                .into_values()
                .next()
                .unwrap_or_default();
            // It was good for the caller that bought it, and is not for this one.
            if need == Some(Need::Climb) {
                for earlier in &mut tried {
                    earlier.shortfall.get_or_insert(Shortfall::Incomplete);
                }
            }
        }
        Ok(Disposal::Claimed {
            page: page.id,
            tried,
        })
    }

    fn stored_result(&mut self, attempt: i64, url: &str, now: Millis) -> Result<StoredResult> {
        let attempt: Attempt = self
            .db
            .select("WHERE id = $1", values![attempt])?
            .pop()
            .ok_or_else(|| Error::damaged("an attempt is missing"))?;
        Ok(StoredResult {
            age: Duration::from_millis(u64::try_from(now - attempt.at()).unwrap_or(0)),
            url: url.into(),
            details: self
                .details(attempt.end.details)?
                .into_values()
                .next()
                .unwrap_or_default(),
            body: self.bodies(attempt.end.body)?.into_values().next(),
            attempt,
        })
    }
}
