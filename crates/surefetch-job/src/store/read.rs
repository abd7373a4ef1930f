//! Reading a job back. It is safe while the job runs.

use std::collections::HashSet;

use surefetch::money::Books;
use surefetch::{Body, Charge};

use super::db::{Row, values};
use super::work::REOPENED;
use super::{Reopen, Shared, Store, charge};
use crate::{Error, Fetch, Outcome, Problem, Result, from_json};

const ROWS_AT_ONCE: u64 = 1024;

/// A row of the list with what is stored for it. Parsing and decompressing are left to the reader's threads.
pub(crate) struct StoredRow {
    pub number: u64,
    pub line: u64,
    pub url: String,
    pub cells: Option<String>,
    pub page: Option<i64>,
    pub key: Vec<u8>,
    pub is_first: bool,
    pub was_missed: bool,
    pub outcome: Outcome,
    /// The page's size once it is decompressed.
    pub size: usize,
    problem: Option<String>,
    failure: Option<String>,
    summary: Option<String>,
    content_type: Option<String>,
    compressed: Option<Vec<u8>>,
}

impl StoredRow {
    pub fn fetch(&self) -> Result<Fetch> {
        let failure: Option<Fetch> = self.failure.as_deref().map(from_json).transpose()?;
        let mut fetch = match (self.outcome, &self.summary, failure) {
            // A page that could not be refreshed is still there, and says why it is old.
            (Outcome::Ok, Some(summary), failure) => Fetch {
                error: failure.and_then(|f| f.error),
                ..from_json(summary)?
            },
            (Outcome::Invalid, ..) => {
                let why = format!(
                    "line {}: {}",
                    self.line,
                    self.problem.as_deref().unwrap_or_default()
                );
                Fetch::unsent(Some(Problem::new("request", "BAD_URL", why)))
            }
            (Outcome::Pending, ..) => Fetch::unsent(None),
            (_, _, Some(failure)) => failure,
            (_, _, None) => {
                let why =
                    "the run ended while the request was in flight, so it may have been charged";
                Fetch {
                    attempts: 1,
                    error: Some(Problem::new("unconfirmed", "INTERRUPTED", why)),
                    ..Fetch::default()
                }
            }
        };
        if !self.is_first {
            fetch.charge = Charge::ZERO;
        }
        Ok(fetch)
    }

    pub fn body(&self) -> Result<Option<Body>> {
        thread_local! {
            static DECOMPRESSOR: std::cell::RefCell<zstd::bulk::Decompressor<'static>> = Default::default();
        }
        let Some(compressed) = &self.compressed else {
            return Ok(None);
        };
        let bytes = DECOMPRESSOR
            .with_borrow_mut(|decompressor| decompressor.decompress(compressed, self.size));
        let bytes = bytes.map_err(Error::damaged)?;
        Ok(Some(Body {
            bytes: bytes.into(),
            content_type: self.content_type.clone(),
        }))
    }
}

/// A page of the current list.
pub(crate) struct PageSummary<'a> {
    pub host: &'a str,
    pub outcome: Outcome,
    pub rows: u64,
    pub stored_at: Option<i64>,
    /// Why its last call failed, though an older copy may be stored.
    pub failure: Option<&'a str>,
    pub state: &'a str,
}

/// A request that left.
pub(crate) struct TryRow<'a> {
    pub host: &'a str,
    pub provider: &'a str,
    pub is_retry: bool,
    pub reserved: Charge,
    pub charge: Charge,
    pub kind: Option<&'a str>,
    pub code: Option<&'a str>,
    pub timed_out: bool,
    pub took_ms: Option<u64>,
}

impl Shared {
    /// A page's outcome, from the columns `state`, `worker` and `stored_at` at `at`.
    fn outcome(&self, row: &dyn Row, at: usize) -> Outcome {
        match row.str(at) {
            _ if row.int(at + 2).is_some() => Outcome::Ok,
            "sending" if self.workers.contains_key(&row.count(at + 1)) => Outcome::Pending,
            "sending" | "unconfirmed" => Outcome::Unconfirmed,
            "pending" | "claimed" => Outcome::Pending,
            "" => Outcome::Invalid,
            _ => Outcome::Failed,
        }
    }
}

impl Store {
    fn peek(&mut self) -> Result<Shared> {
        let mut shared = self.shared(self.db.dialect().peek)?;
        self.drop_the_dead(&mut shared);
        Ok(shared)
    }

    pub fn books(&mut self) -> Result<Books> {
        Ok(self.peek()?.books)
    }

    /// Visits up to `most` rows after the row `after`, in order.
    pub fn rows(
        &mut self,
        (after, most): (u64, u64),
        bodies: bool,
        visit: &mut dyn FnMut(StoredRow) -> Result<()>,
    ) -> Result<()> {
        let shared = self.peek()?;
        let sql = format!(
            "SELECT number, line, list_rows.url, cells, problem, id, first_row, missed, state, worker, stored_at, failure,
                 summary, content_type, size, list_rows.key, {}
             FROM list_rows LEFT JOIN pages ON pages.key = list_rows.key LEFT JOIN bodies ON bodies.page = id
             WHERE number > $1 AND number <= $2 ORDER BY number",
            if bodies { "body" } else { "NULL" },
        );
        let end = after
            .saturating_add(most)
            .min(self.list()?.map_or(0, |list| list.rows));
        self.db.expect_lookups(end.saturating_sub(after))?;
        for start in (after..end).step_by(ROWS_AT_ONCE as usize) {
            self.db.query(
                &sql,
                &values![start, end.min(start + ROWS_AT_ONCE)],
                &mut |row| {
                    let text = |column| row.text(column).map(String::from);
                    let compressed = row.blob(16).map(<[u8]>::to_vec);
                    visit(StoredRow {
                        number: row.count(0),
                        line: row.count(1),
                        url: row.str(2).into(),
                        cells: text(3),
                        problem: text(4),
                        page: row.int(5),
                        is_first: row.int(6) == row.int(0),
                        was_missed: row.count(7) == 1,
                        outcome: shared.outcome(row, 8),
                        failure: text(11),
                        summary: text(12),
                        content_type: text(13),
                        size: compressed.as_ref().map_or(0, |_| row.count(14) as usize),
                        key: row.blob(15).unwrap_or_default().into(),
                        compressed,
                    })
                },
            )?;
        }
        Ok(())
    }

    /// Notes which pages lack a required field.
    pub fn set_missed(&mut self, pages: &[(i64, bool)]) -> Result<()> {
        pages.chunks(10_000).try_for_each(|pages| {
            let rows: Vec<_> = pages
                .iter()
                .map(|&(page, missed)| values![page, missed])
                .collect();
            self.transaction(|store| {
                // Workers that end together must not update the same rows in different orders.
                store.lock_patiently()?;
                store.db.execute_batch(
                    "UPDATE pages SET missed = $2 /*batch*/ WHERE id = $1",
                    &rows,
                )
            })
        })
    }

    pub fn pages(&mut self, visit: &mut dyn FnMut(PageSummary<'_>) -> Result<()>) -> Result<()> {
        let shared = self.peek()?;
        let sql = "SELECT host, copies, missed, state, worker, stored_at, failure FROM pages WHERE copies > 0 /*whole list*/";
        self.db.query(sql, &[], &mut |row| {
            let outcome = match shared.outcome(row, 3) {
                Outcome::Ok if row.count(2) == 1 => Outcome::ParseFailed,
                outcome => outcome,
            };
            let (state, failure) = (row.str(3), row.text(6));
            visit(PageSummary {
                host: row.str(0),
                outcome,
                rows: row.count(1),
                stored_at: row.int(5),
                failure,
                state,
            })
        })
    }

    /// Visits every request of every run, but for those now in flight.
    pub fn tries(&mut self, visit: &mut dyn FnMut(TryRow<'_>)) -> Result<()> {
        let shared = self.peek()?;
        let sql =
            "SELECT id, phase, host, provider, is_retry, reserved_usd, reserved_credits, usd, credits, kind, code,
                       timed_out, took_ms FROM tries /*whole list*/";
        self.db.query(sql, &[], &mut |row| {
            let (kind, code) = match row.str(1) {
                "withdrawn" | "late_withdrawn" => return Ok(()),
                "sending"
                    if shared
                        .workers
                        .contains_key(&(row.count(0) >> crate::run::TRY_BITS)) =>
                {
                    return Ok(());
                }
                "sending" | "lost" => (Some("unconfirmed"), Some("INTERRUPTED")),
                _ => (row.text(9), row.text(10)),
            };
            visit(TryRow {
                host: row.str(2),
                provider: row.str(3),
                is_retry: row.count(4) == 1,
                reserved: charge(row, 5),
                charge: charge(row, 7),
                kind,
                code,
                timed_out: row.count(11) == 1,
                took_ms: row.int(12).map(|took| took as u64),
            });
            Ok(())
        })
    }

    /// Visits every request as: when it left, provider, request id, URL, result, dollars, credits.
    pub fn requests(&mut self, visit: &mut dyn FnMut([&str; 7]) -> Result<()>) -> Result<()> {
        let sql = "SELECT sent_at, provider, request_id, url, code, usd, credits, phase FROM tries JOIN pages ON pages.id = page
                   WHERE phase NOT LIKE '%withdrawn' ORDER BY tries.id /*whole list*/";
        self.db.query(sql, &[], &mut |row| {
            let sent_at = jiff::Timestamp::from_millisecond(row.int(0).unwrap_or(0))
                .unwrap_or_default()
                .to_string();
            let result = if row.str(7).ends_with("answered") {
                row.text(4).unwrap_or("ok")
            } else {
                "unconfirmed"
            };
            visit([
                &sent_at,
                row.str(1),
                row.str(2),
                row.str(3),
                result,
                row.str(5),
                row.str(6),
            ])
        })
    }

    /// The keys of the pages that a run would not send.
    pub fn settled_keys(&mut self, reopen: Reopen) -> Result<HashSet<[u8; 16]>> {
        let sql = format!(
            "SELECT key FROM pages /*whole list*/
             WHERE NOT ({REOPENED} OR state IN ('pending', 'claimed') AND coalesce(stored_at, -1) < $1)"
        );
        let params = reopen.params(self.peek()?.now, true);
        let keys = self.collect(&sql, &params, |row| {
            Ok(row.blob(0).and_then(|key| key.try_into().ok()))
        })?;
        Ok(keys.into_iter().flatten().collect())
    }
}
