//! Reading a job back. It is safe while the job runs.

use std::collections::HashMap;

use surefetch::money::{Books, Settlement};
use surefetch::{Charge, ErrorKind, Name, PageKey, Shortfall, Tier};

use super::bodies::distinct;
use super::control::Control;
use super::db::{WithId, columns, values};
use super::handle::Store;
use super::journal;
use super::tables::{Attempt, ListedPage, PageWork, StoredRow, settlement};
use crate::error::Result;
use crate::model::Millis;
use crate::model::check::Grounds;
use crate::model::goal::{Activity, Shown, Standard};
use crate::model::page::{Phase, Stage};

const MARKS_AT_ONCE: usize = 10_000;

/// How the job stood when a reader began.
pub(crate) struct View {
    pub standard: Standard,
    control: Control,
}

impl View {
    pub fn books(&self) -> &Books {
        &self.control.books
    }

    /// How many runs the job has had.
    pub fn runs(&self) -> u64 {
        self.control.run as u64
    }

    pub fn show(&self, page: &PageWork) -> Shown {
        let activity = match page.stage {
            Stage::Idle => Activity::Resting,
            Stage::Sending if !page.worker.is_some_and(|worker| self.is_live(worker)) => {
                Activity::Interrupted
            }
            Stage::Pending | Stage::Claimed | Stage::Sending => Activity::Awaited,
        };
        self.standard
            .for_page(page.demand)
            .show(&page.state, activity)
    }

    /// A worker that has joined since the reader began is live too.
    fn is_live(&self, worker: i64) -> bool {
        self.control.workers.contains_key(&worker) || worker > self.control.last_worker
    }
}

columns! {
    /// A page of any list, for a report.
    pub(crate) struct CountedPage in "pages" {
        id: i64,
        host: String,
        copies: u64,
        depth: Option<u64>,
        work: PageWork,
    }
}

columns! {
    /// An attempt, for a report.
    #[derive(Clone)]
    pub(crate) struct CountedAttempt in "attempts" {
        page: i64, run: i64, sent_at: Millis, worker: i64,
        is_retry: bool,
        is_climb: bool,
        shortfall: Option<Shortfall>,
        provider: Name,
        reserved: Charge,
        phase: Phase,
        charge: Charge,
        kind: Option<ErrorKind>,
        code: Option<String>,
        timed_out: bool, took_ms: Option<u64>, details: Option<i64>, }
}

impl CountedPage {
    /// Whether a crawl has found it, as against its being given.
    pub fn is_found(&self) -> bool {
        self.depth > Some(0)
    }

    pub fn rows(&self) -> u64 {
        if self.work.demand.role.has_rows() {
            self.copies
        } else {
            0
        }
    }
}

impl CountedAttempt {
    pub fn settlement(&self) -> Option<Settlement> {
        settlement(self.phase, self.kind, self.reserved, self.charge)
    }
}

columns! {
    struct PageUrl in "pages" {
        url: String,
    }
}

columns! {
    struct Mark in "pages" {
        id: i64,
        lacks_field: bool,
    }
}

impl Store {
    /// The view of a reader whose list asks for this tier.
    pub fn view(&mut self, tier: Tier) -> Result<View> {
        let fresh_since = self.last_run()?.map_or(0, |run| run.row.fresh_since);
        Ok(View {
            standard: Standard { tier, fresh_since },
            control: self.peek()?,
        })
    }

    /// The highest id that a page has, or 0.
    pub fn last_page(&mut self) -> Result<i64> {
        let id: Option<i64> = self.db.one("SELECT max(id) FROM pages", &[])?;
        Ok(id.unwrap_or(0))
    }

    /// The number of the list's last row. A crawl adds rows, and may leave gaps.
    pub fn last_row(&mut self) -> Result<u64> {
        Ok(self
            .db
            .one::<Option<u64>>("SELECT max(number) FROM list_rows", &[])?
            .unwrap_or(0))
    }

    /// Prepares for reading every row.
    pub fn expect_rows(&mut self) -> Result<()> {
        let count = self.last_row()?;
        self.db.expect_lookups(count)
    }

    /// Up to `most` rows after the row `after`, each with its page unless it is invalid.
    pub fn rows(&mut self, after: u64, most: u64) -> Result<Vec<(StoredRow, Option<ListedPage>)>> {
        let [after, most] = [after, most].map(|count| i64::try_from(count).unwrap_or(i64::MAX));
        let rows: Vec<StoredRow> = self.db.select(
            "WHERE number > $1 ORDER BY number LIMIT $2",
            values![after, most],
        )?;
        let pages = self.pages_in_order(Vec::from_iter(rows.iter().filter_map(|row| row.key)))?;
        let with_page = |row: StoredRow| {
            let page = row.key.and_then(|key| pages.get(&key)).copied();
            (row, page)
        };
        Ok(rows.into_iter().map(with_page).collect())
    }

    /// Keys are hashes, so in a long list each lookup reads another part of their index. But pages are numbered as they
    /// were first listed, so those of neighbouring rows mostly follow the first one.
    fn pages_in_order(&mut self, mut keys: Vec<PageKey>) -> Result<HashMap<PageKey, ListedPage>> {
        let mut pages = self.pages(keys.first().copied())?;
        if let Some(first) = pages.values().next() {
            let following: Vec<ListedPage> = self.db.select(
                "WHERE id > $1 ORDER BY id LIMIT $2",
                values![first.id, keys.len() as i64 - 1],
            )?;
            pages.extend(following.into_iter().map(|page| (page.key, page)));
        }
        keys.retain(|key| !pages.contains_key(key));
        pages.extend(self.pages(keys)?);
        Ok(pages)
    }

    pub fn pages(
        &mut self,
        keys: impl IntoIterator<Item = PageKey>,
    ) -> Result<HashMap<PageKey, ListedPage>> {
        let pages: Vec<ListedPage> = self.db.look_up("key", &distinct(keys))?;
        Ok(pages.into_iter().map(|page| (page.key, page)).collect())
    }

    pub fn attempts(
        &mut self,
        ids: impl IntoIterator<Item = i64>,
    ) -> Result<HashMap<i64, Attempt>> {
        let attempts: Vec<Attempt> = self.db.look_up("id", &distinct(ids))?;
        Ok(attempts
            .into_iter()
            .map(|attempt| (attempt.id, attempt))
            .collect())
    }

    /// Notes for each of these pages whether it lacks a required field.
    pub fn mark_missing_fields(&mut self, pages: &[(i64, bool)]) -> Result<()> {
        for chunk in pages.chunks(MARKS_AT_ONCE) {
            // The lock keeps workers that end together from updating the same rows in different orders.
            self.under_lock(|store, _| store.write_marks(chunk.iter().copied()))?;
        }
        Ok(())
    }

    pub(super) fn write_marks(&mut self, pages: impl Iterator<Item = (i64, bool)>) -> Result<()> {
        let marks: Vec<_> = pages
            .map(|(id, lacks_field)| Mark { id, lacks_field })
            .collect();
        self.db.update(&marks)
    }

    /// What the stored pages were judged by, and how far the last run could climb.
    pub fn grounds_and_ceiling(&mut self) -> Result<(Grounds, Option<Tier>)> {
        let control = self.peek()?;
        Ok((control.grounds, control.ceiling))
    }

    /// Visits every page of every list, by id.
    pub fn scan_pages(&mut self, mut visit: impl FnMut(CountedPage)) -> Result<()> {
        self.db.scan("ORDER BY id", &[], |page| {
            visit(page);
            Ok(())
        })
    }

    /// Visits every attempt of every run. One whose worker has died in flight is given as lost.
    pub fn scan_attempts(
        &mut self,
        view: &View,
        mut visit: impl FnMut(CountedAttempt),
    ) -> Result<()> {
        let lost = journal::lost();
        self.db
            .scan("ORDER BY id", &[], |mut attempt: CountedAttempt| {
                if attempt.phase == Phase::Sending && !view.is_live(attempt.worker) {
                    attempt.phase = lost.phase;
                    attempt.kind = lost.kind;
                    attempt.code = lost.code.clone();
                }
                visit(attempt);
                Ok(())
            })
    }

    /// Up to `most` attempts that left, after the attempt `after`, each with its page's URL.
    pub fn requests(&mut self, after: i64, most: i64) -> Result<Vec<(Attempt, String)>> {
        let sent = "WHERE id > $1 AND phase NOT IN ('withdrawn', 'unsent') ORDER BY id LIMIT $2";
        let attempts: Vec<Attempt> = self.db.select(sent, values![after, most])?;
        let pages: Vec<WithId<PageUrl>> = self.db.look_up(
            "id",
            &distinct(attempts.iter().map(|attempt| attempt.start.page)),
        )?;
        let urls: HashMap<_, _> = pages
            .into_iter()
            .map(|page| (page.id, page.row.url))
            .collect();
        let with_url = |attempt: Attempt| {
            let url = urls.get(&attempt.start.page).cloned().unwrap_or_default();
            (attempt, url)
        };
        Ok(attempts.into_iter().map(with_url).collect())
    }
}
