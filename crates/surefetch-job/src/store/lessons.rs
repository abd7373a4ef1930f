//! What escalation has learnt, and what it has bought of each page.

use std::collections::HashMap;
use std::sync::Arc;

use surefetch::{Escalation, Lessons, Reopened, Tier, Tried};

use super::claim::Claim;
use super::control::Control;
use super::db::{columns, values};
use super::handle::Store;
use crate::error::Result;
use crate::model::Millis;
use crate::model::page::Verdict;

columns! {
    struct HostRow in "hosts" {
        name: Arc<str>,
        edition: i64,
        lesson: String,
    }
}

impl Store {
    /// An escalation that knows what the job has learnt.
    pub fn escalation(&mut self, ceiling: Tier) -> Result<Escalation> {
        let escalation = Escalation::up_to(ceiling);
        self.lessons_edition = self.peek()?.lessons_edition;
        self.read_lessons(&escalation.lessons, 0)?;
        escalation.lessons.renew_hope();
        Ok(escalation)
    }

    /// Takes over what other workers have learnt since the last time, and stores what this one has. Pages that
    /// went without a climb become pending again where one has since paid.
    pub fn share_lessons(&mut self, lessons: &Lessons) -> Result<()> {
        self.lessons_edition = self.under_lock(|store, control| {
            lessons.share_among(control.workers.len());
            if control.lessons_edition > store.lessons_edition {
                store.read_lessons(lessons, store.lessons_edition)?;
            }
            store.write_lessons(control, lessons.take_changed())?;
            store.queue_again(&lessons.take_reopened())?;
            Ok(control.lessons_edition)
        })?;
        Ok(())
    }

    fn queue_again(&mut self, reopened: &Reopened) -> Result<()> {
        const QUEUE: &str = "UPDATE pages SET stage = 'pending', worker = NULL, climbed_to = NULL
            WHERE stage = 'idle' AND copies > 0 AND climbed_to IS NOT NULL AND is_gone = 0
            AND (verdict = 'charged' OR verdict = 'good' AND lacks_field = 1)";
        if reopened.everywhere {
            return self.db.execute(QUEUE, &[]);
        }
        for host in &reopened.hosts {
            self.db
                .execute(&format!("{QUEUE} AND host = $1"), values![&**host])?;
        }
        Ok(())
    }

    fn read_lessons(&mut self, lessons: &Lessons, after: i64) -> Result<()> {
        self.db
            .scan("WHERE edition > $1", values![after], |host: HostRow| {
                lessons.adopt(&host.name, &host.lesson);
                Ok(())
            })
    }

    fn write_lessons(
        &mut self,
        control: &mut Control,
        lessons: Vec<(Arc<str>, String)>,
    ) -> Result<()> {
        if lessons.is_empty() {
            return Ok(());
        }
        control.lessons_edition += 1;
        let edition = control.lessons_edition;
        let rows: Vec<_> = lessons
            .into_iter()
            .map(|(name, lesson)| HostRow {
                name,
                edition,
                lesson,
            })
            .collect();
        self.db.insert(
            &rows,
            "ON CONFLICT (name) DO UPDATE SET edition = excluded.edition, lesson = excluded.lesson",
        )
    }

    /// Climbs that were in vain may pay with other fields, tiers or providers.
    pub(super) fn reopen_climbs(&mut self, control: &mut Control) -> Result<()> {
        let hosts: Vec<HostRow> = self.db.select("", &[])?;
        self.write_lessons(
            control,
            hosts
                .into_iter()
                .map(|host| (host.name, Lessons::without_futility(&host.lesson)))
                .collect(),
        )?;
        self.db.execute(
            "UPDATE pages SET climbed_to = NULL WHERE climbed_to IS NOT NULL",
            &[],
        )
    }

    /// The tiers that have been bought of each of these pages since it was last due, and are not to be bought again.
    pub fn tried(&mut self, claims: &[Claim]) -> Result<HashMap<i64, Vec<Tried>>> {
        if claims.iter().all(|claim| claim.checked_at.is_none()) {
            return Ok(HashMap::new());
        }
        let run = self.last_run()?.map(|run| run.row).unwrap_or_default();
        let begun = claims
            .iter()
            .filter(|claim| claim.checked_at.is_some_and(|at| at >= run.fresh_since));
        self.tried_since(
            begun.map(|claim| claim.page),
            run.fresh_since,
            run.retried_through,
        )
    }

    /// Charged failures up to the attempt `retried_through` are to be bought again, so they do not count.
    pub(super) fn tried_since(
        &mut self,
        pages: impl IntoIterator<Item = i64>,
        fresh_since: Millis,
        retried_through: i64,
    ) -> Result<HashMap<i64, Vec<Tried>>> {
        let mut tried = HashMap::new();
        for (page, mut attempts) in self.histories(pages, 0)? {
            attempts.retain(|attempt| {
                let stands = match attempt.end.verdict {
                    Some(Verdict::Good) => true,
                    Some(Verdict::Charged) => attempt.id > retried_through,
                    _ => false,
                };
                stands && attempt.at() >= fresh_since
            });
            let tries = attempts.into_iter().map(|attempt| Tried {
                provider: attempt.start.provider,
                tier: attempt.start.tier.unwrap_or_default(),
                charge: attempt.end.charge,
                shortfall: attempt.end.shortfall,
            });
            tried.insert(page, tries.collect());
        }
        Ok(tried)
    }
}
