//! What a worker does to a job: join, claim, commit, leave.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use surefetch::money::{Delivered, Settlement};
use surefetch::{Charge, ErrorKind};

use super::db::{Value, values};
use super::{
    Begin, Claim, Ending, Finished, Presence, Settled, Shared, State, Store, amount, charge,
};
use crate::{Result, to_json};

/// The pages that a run tries again, given the parameters of [`Reopen::params`].
pub(super) const REOPENED: &str = "coalesce(stored_at, -1) < $1 AND (state = 'ok' OR state = 'passing' AND $2 = 1
    OR state = 'unconfirmed' AND $3 = 1 OR state = 'refused' AND $4 = 1 OR state = 'charged' AND $5 = 1)";
const HELD: &str = "state IN ('claimed', 'sending')";

/// Which pages a new run tries again, besides free failures that may pass.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reopen {
    pub unconfirmed: bool,
    pub refused: bool,
    pub charged: bool,
    /// Stored pages older than this, in milliseconds.
    pub older_than: Option<i64>,
}

impl Reopen {
    /// Pages stored before this moment are bought again.
    fn stale(&self, now: i64) -> i64 {
        self.older_than.map_or(0, |age| (now - age).max(0))
    }

    pub(super) fn params(&self, now: i64, passing: bool) -> Vec<Value<'static>> {
        values![
            self.stale(now),
            passing,
            self.unconfirmed,
            self.refused,
            self.charged
        ]
    }
}

impl Store {
    /// Starts working on the job, and returns how many pages are still to fetch.
    ///
    /// `set_terms` may change the shared state, and is told whether no other worker is there.
    pub fn join(
        &mut self,
        reopen: Reopen,
        set_terms: impl FnOnce(&mut Shared, bool) -> Result<()>,
    ) -> Result<u64> {
        self.transaction(|store| {
            let mut shared = store.lock_patiently()?;
            store.worker = 0;
            store.reap(&mut shared)?;
            let alone = shared.workers.is_empty();
            shared.halt = None;
            set_terms(&mut shared, alone)?;
            let sql = format!(
                "UPDATE pages SET state = 'pending', worker = NULL WHERE copies > 0 AND {REOPENED} /*whole list*/"
            );
            store.db.execute(&sql, &reopen.params(shared.now, alone))?;
            if alone {
                // A refresh that was cut short goes on only if it is asked for again.
                let sql = "UPDATE pages SET state = 'ok' WHERE state = 'pending' AND stored_at >= $1 /*whole list*/";
                store.db.execute(sql, &values![reopen.stale(shared.now)])?;

            }
            let sql = "SELECT count(*) FROM pages WHERE state = 'pending' AND copies > 0 /*whole list*/";
            let pending = store.collect(sql, &[], |row| Ok(row.count(0)))?.iter().sum();
            shared.last_worker += 1;
            store.worker = shared.last_worker;
            shared.now = store.shared(store.db.dialect().peek)?.now;
            store.renew(&mut shared);
            store.save(&shared).map(|()| pending)
        })
    }

    /// The first hosts after `after` that have pending pages. It skips through the index, host by host.
    pub fn hosts(&mut self, after: &str, most: usize) -> Result<Vec<Arc<str>>> {
        let sql = "WITH RECURSIVE found (name) AS (
                SELECT min(host) FROM pages WHERE state = 'pending' AND copies > 0 AND host > $1
                UNION ALL
                SELECT (SELECT min(host) FROM pages WHERE state = 'pending' AND copies > 0 AND host > name)
                FROM found WHERE name IS NOT NULL
            ) SELECT name FROM found WHERE name IS NOT NULL LIMIT $2";
        self.collect(sql, &values![after, most as u64], |row| {
            Ok(row.str(0).into())
        })
    }

    /// Claims up to so many of each host's pending pages.
    pub fn claim(&mut self, wanted: &[(Arc<str>, usize)]) -> Result<Vec<Claim>> {
        let wanted: Vec<_> = wanted
            .iter()
            .map(|(host, count)| values![&**host, *count as u64, self.worker])
            .collect();
        let mut claims = Vec::new();
        self.transaction(|store| {
            store
                .db
                .batch(store.db.dialect().claim, &wanted, &mut |row| {
                    claims.push(Claim {
                        page: row.count(0) as i64,
                        host: row.str(1).into(),
                        url: row.str(2).into(),
                    });
                    Ok(())
                })
        })?;
        claims.sort_by_key(|claim| claim.page);
        Ok(claims)
    }

    /// The pages that this worker has claimed and is not sending.
    pub fn claimed(&mut self) -> Result<Vec<i64>> {
        let sql =
            format!("SELECT id FROM pages WHERE {HELD} AND state = 'claimed' AND worker = $1");
        self.collect(&sql, &values![self.worker], |row| Ok(row.count(0) as i64))
    }

    /// Whether any worker holds a page, or any is pending.
    pub fn has_work(&mut self) -> Result<bool> {
        let sql = format!(
            "SELECT 1 WHERE EXISTS (SELECT 1 FROM pages WHERE {HELD})
                OR EXISTS (SELECT 1 FROM pages WHERE state = 'pending' AND copies > 0)"
        );
        Ok(!self.collect(&sql, &[], |_| Ok(()))?.is_empty())
    }

    /// One durable step: stores what has ended, renews the lease, and records the tries that `admit` lets leave.
    ///
    /// Returns the tries that may leave; the others' claims were lost. After a failure it is safe to call again.
    pub fn commit(
        &mut self,
        (settled, finished): (&[Settled], &[Finished]),
        reap: bool,
        admit: impl FnOnce(&mut Shared) -> Vec<Begin>,
    ) -> Result<HashSet<i64>> {
        self.transaction(|store| {
            // The large writes come before the lock, so that workers do them side by side.
            store.keep_bodies(settled)?;
            let mut shared = store.shared(store.db.dialect().lock)?;
            store.renew(&mut shared);
            store.settle(&mut shared, settled)?;
            store.finish(finished)?;
            if reap {
                store.reap(&mut shared)?;
            }
            let begins = admit(&mut shared);
            let begun = store.begin(&mut shared, &begins)?;
            store.save(&shared).map(|()| begun)
        })
    }

    /// Stops working on the job. What this worker was still sending becomes unconfirmed.
    pub fn leave(&mut self) -> Result<()> {
        self.transaction(|store| {
            let mut shared = store.shared(store.db.dialect().lock)?;
            shared.workers.remove(&store.worker);
            store.release_orphans(&mut shared)?;
            store.save(&shared)
        })
    }

    fn renew(&self, shared: &mut Shared) {
        let presence: &mut Presence = shared.workers.entry(self.worker).or_default();
        presence.lease_ends = shared.now + self.lease.as_millis() as i64;
    }

    pub(super) fn keep_bodies(&mut self, settled: &[Settled]) -> Result<()> {
        let rows = settled.iter().filter_map(|Settled { page, ending, .. }| {
            let Ending {
                state,
                fetch,
                kept: Some(kept),
                ..
            } = ending.as_ref()?
            else {
                return None;
            };
            Some(values![
                *page,
                *state == State::Ok,
                to_json(fetch),
                kept.content_type.as_deref(),
                kept.size,
                &kept.compressed[..]
            ])
        });
        // An error page never replaces a good one.
        self.db.execute_batch(
            "INSERT INTO bodies SELECT $1, $2, $3, $4, $5, $6 /*batch*/ WHERE true
             ON CONFLICT (page) DO UPDATE SET ok = excluded.ok, summary = excluded.summary, size = excluded.size,
                 content_type = excluded.content_type, body = excluded.body WHERE excluded.ok >= bodies.ok",
            &rows.collect::<Vec<_>>(),
        )
    }

    fn settle(&mut self, shared: &mut Shared, settled: &[Settled]) -> Result<()> {
        let tries: Vec<_> = settled
            .iter()
            .map(|Settled { id, ending, .. }| {
                let (ending, phase) = (
                    ending.as_ref(),
                    if ending.is_some() {
                        "answered"
                    } else {
                        "withdrawn"
                    },
                );
                let (paid, error) = (
                    ending.map_or(Charge::ZERO, |e| e.charge),
                    ending.and_then(|e| e.fetch.error.as_ref()),
                );
                let (kind, code) = error
                    .map(|error| (error.kind.as_str(), error.code.as_str()))
                    .unzip();
                let (timed_out, took_ms) = ending
                    .map(|ending| (ending.timed_out, ending.took_ms))
                    .unzip();
                let request_id = ending.and_then(|ending| ending.fetch.request_id.as_deref());
                values![
                    *id,
                    phase,
                    amount(paid.usd),
                    amount(paid.credits),
                    kind,
                    code,
                    timed_out,
                    took_ms,
                    request_id
                ]
            })
            .collect();
        let endings: HashMap<_, _> = settled
            .iter()
            .map(|settled| (settled.id, settled.ending.as_ref()))
            .collect();
        // A try is booked when its phase changes, so writing it twice books it once. `late_` marks one that was lost.
        self.db.batch(
            "UPDATE tries SET phase = CASE phase WHEN 'lost' THEN 'late_' ELSE '' END || $2,
                 usd = $3, credits = $4, kind = $5, code = $6, timed_out = $7, took_ms = $8, request_id = $9
             /*batch*/ WHERE id = $1 AND phase IN ('sending', 'lost')
             RETURNING id, provider, phase, reserved_usd, reserved_credits",
            &tries,
            &mut |row| {
                let (provider, reserved) = (&row.str(1).into(), charge(row, 3));
                if row.str(2).starts_with("late_") {
                    shared.books.revive(provider, reserved);
                }
                match endings[&(row.count(0) as i64)] {
                    Some(ending) => shared.books.settle(provider, Settlement { reserved, charge: ending.charge, delivered: match ending.failure { None => Delivered::Page, Some(ErrorKind::Unconfirmed) => Delivered::Unconfirmed, Some(_) => Delivered::Failure } }),
                    None => shared.books.release(provider, reserved),
                }
                Ok(())
            },
        )?;
        let pages = settled.iter().map(|Settled { id, page, ending }| {
            let state = ending
                .as_ref()
                .map_or(State::Claimed, |ending| ending.state);
            let failure = ending
                .as_ref()
                .filter(|_| !matches!(state, State::Ok | State::Claimed))
                .map(|e| to_json(&e.fetch));
            values![
                *page,
                *id,
                state.as_str(),
                (state == State::Ok).then_some(shared.now),
                failure,
                self.worker
            ]
        });
        // A page that comes back late is kept, whoever holds it by now.
        self.db.execute_batch(
            "UPDATE pages SET state = $3, stored_at = coalesce($4, stored_at), failure = $5 /*batch*/
             WHERE id = $1 AND ($3 = 'ok' OR last_try = $2 AND worker = $6 AND state IN ('sending', 'unconfirmed'))",
            &pages.collect::<Vec<_>>(),
        )
    }

    fn finish(&mut self, finished: &[Finished]) -> Result<()> {
        let row = |done: &Finished| {
            values![
                done.page,
                done.state.as_str(),
                done.failure.as_ref().map(to_json),
                self.worker
            ]
        };
        let rows: Vec<_> = finished.iter().map(row).collect();
        let sql = "UPDATE pages SET state = $2, failure = $3 /*batch*/ WHERE id = $1 AND worker = $4 AND state = 'claimed'";
        self.db.execute_batch(sql, &rows)
    }

    fn begin(&mut self, shared: &mut Shared, begins: &[Begin]) -> Result<HashSet<i64>> {
        let mut begun = HashSet::new();
        // Only the call that left a page unconfirmed still holds it, and it asks again only if told to resend.
        self.db.batch(
            "UPDATE pages SET state = 'sending', last_try = $2, failure = NULL /*batch*/
             WHERE id = $1 AND worker = $3 AND state IN ('claimed', 'unconfirmed') RETURNING last_try",
            &begins.iter().map(|begin| values![begin.page, begin.id, self.worker]).collect::<Vec<_>>(),
            &mut |row| {
                begun.insert(row.count(0) as i64);
                Ok(())
            },
        )?;
        let (held, lost): (Vec<_>, Vec<_>) =
            begins.iter().partition(|begin| begun.contains(&begin.id));
        lost.iter()
            .for_each(|begin| shared.books.release(&begin.provider, begin.reserved));
        let tries = held.iter().map(
            |Begin {
                 id,
                 page,
                 host,
                 provider,
                 is_retry,
                 reserved,
             }| {
                values![
                    *id,
                    *page,
                    &**host,
                    &**provider,
                    *is_retry,
                    shared.now,
                    amount(reserved.usd),
                    amount(reserved.credits)
                ]
            },
        );
        self.db.execute_batch(
            "INSERT INTO tries (id, page, host, provider, is_retry, sent_at, reserved_usd, reserved_credits, phase)
             SELECT $1, $2, $3, $4, $5, $6, $7, $8, 'sending' /*batch*/",
            &tries.collect::<Vec<_>>(),
        )?;
        Ok(begun)
    }

    fn reap(&mut self, shared: &mut Shared) -> Result<()> {
        self.drop_the_dead(shared);
        self.release_orphans(shared)
    }

    /// Returns the unsent claims of workers that are gone to the queue. What they had sent becomes unconfirmed.
    fn release_orphans(&mut self, shared: &mut Shared) -> Result<()> {
        let sql = format!("SELECT DISTINCT worker FROM pages WHERE {HELD}");
        let holders = self.collect(&sql, &[], |row| Ok(row.count(0)))?;
        for gone in holders
            .into_iter()
            .filter(|worker| !shared.workers.contains_key(worker))
        {
            let sql = format!(
                "UPDATE tries SET phase = 'lost' WHERE phase = 'sending'
                     AND id IN (SELECT last_try FROM pages WHERE {HELD} AND worker = $1)
                 RETURNING provider, reserved_usd, reserved_credits"
            );
            self.db.query(&sql, &values![gone], &mut |row| {
                shared
                    .books
                    .settle(&row.str(0).into(), Settlement::lost(charge(row, 1)));
                Ok(())
            })?;
            let sql = format!(
                "UPDATE pages SET state = CASE state WHEN 'sending' THEN 'unconfirmed' ELSE 'pending' END, failure = NULL
                 WHERE {HELD} AND worker = $1"
            );
            self.db.execute(&sql, &values![gone])?;
        }
        Ok(())
    }
}
