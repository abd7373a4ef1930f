//! The failures that have been paid for, which no run buys again unless it is told to.

use std::collections::HashMap;

use super::bodies::distinct;
use super::db::WithId;
use super::handle::Store;
use super::tables::{Attempt, PageWork};
use crate::error::Result;
use crate::model::goal::{Goal, Need, PaidFailure};

const CHARGED: &str = "verdict = 'charged'";

#[derive(Default)]
pub(super) struct PaidFailures(HashMap<i64, Vec<PaidFailure>>);

impl PaidFailures {
    pub fn of(&self, page: i64) -> &[PaidFailure] {
        self.0.get(&page).map_or(&[], Vec::as_slice)
    }

    fn add(&mut self, attempt: &Attempt) {
        if let Some(tier) = attempt.start.tier {
            self.0
                .entry(attempt.start.page)
                .or_default()
                .push(PaidFailure {
                    attempt: attempt.id,
                    at: attempt.at(),
                    tier,
                });
        }
    }
}

impl Store {
    pub(super) fn paid_failures(
        &mut self,
        pages: impl IntoIterator<Item = i64>,
    ) -> Result<PaidFailures> {
        let charged: Vec<Attempt> =
            self.db
                .look_up_where("page", &distinct(pages), &format!("AND {CHARGED}"))?;
        let mut failures = PaidFailures::default();
        for attempt in &charged {
            failures.add(attempt);
        }
        Ok(failures)
    }

    pub(super) fn all_paid_failures(&mut self) -> Result<PaidFailures> {
        let mut failures = PaidFailures::default();
        self.db.scan(&format!("WHERE {CHARGED}"), &[], |attempt| {
            failures.add(&attempt);
            Ok(())
        })?;
        Ok(failures)
    }

    /// What the goal needs of each of these pages, in their order.
    pub(super) fn needs(
        &mut self,
        pages: &[WithId<PageWork>],
        goal: &Goal,
    ) -> Result<Vec<Option<Need>>> {
        let need = |page: &PageWork, failures: &[PaidFailure]| {
            goal.need_or_climb(&page.state, page.attainment, page.demand, failures)
        };
        let in_doubt = pages
            .iter()
            .filter(|page| need(&page.row, &[]).is_some_and(Need::may_have_failed_before));
        let failures = self.paid_failures(in_doubt.map(|page| page.id))?;
        Ok(pages
            .iter()
            .map(|page| need(&page.row, failures.of(page.id)))
            .collect())
    }
}
