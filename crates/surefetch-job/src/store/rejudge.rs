//! Works the stored pages' verdicts out again, so that another check or a better selector costs nothing.

use std::collections::HashMap;

use rayon::prelude::*;
use surefetch::{Body, ErrorKind, Shortfall};
use surefetch_page::{Flaw, FlawKind, PageCheck, Reading};

use super::bodies::{in_batches, unpack};
use super::control::Control;
use super::db::{WithId, columns, values};
use super::handle::Store;
use super::tables::{Attempt, BodyRow, Details};
use crate::error::Result;
use crate::model::check::Grounds;
use crate::model::demand::Role;
use crate::model::page::{PageState, Verdict};

const PAGES_AT_ONCE: i64 = 256;

columns! {
    struct TriedUrl in "pages" {
        id: i64,
        url: String,
        role: Role,
    }
}

struct Judge<'a> {
    check: &'a PageCheck,
    escalates: bool,
    listing_check: PageCheck,
    pages: HashMap<i64, TriedUrl>,
    details: HashMap<i64, Details>,
}

impl Store {
    /// Brings the verdicts up to date with this check, if they are not. No other worker may be there.
    pub(super) fn judge_by(&mut self, control: &mut Control, check: &PageCheck) -> Result<()> {
        let grounds = Grounds::of(check);
        let escalates = control.ceiling.is_some();
        if grounds == control.grounds && (control.knows_missing_fields || !escalates) {
            return Ok(());
        }
        if grounds.wanted != control.grounds.wanted {
            self.reopen_climbs(control)?;
        }
        let mut after = 0;
        loop {
            let pages: Vec<TriedUrl> = self.db.select(
                "WHERE id > $1 AND last_attempt IS NOT NULL AND role <> 'action' ORDER BY id LIMIT $2",
                values![after, PAGES_AT_ONCE],
            )?;
            let Some(last) = pages.last() else { break };
            after = last.id;
            self.judge_pages(pages, check, escalates)?;
        }
        control.grounds = grounds;
        control.knows_missing_fields = escalates;
        self.recount_books(control)
    }

    fn judge_pages(
        &mut self,
        pages: Vec<TriedUrl>,
        check: &PageCheck,
        escalates: bool,
    ) -> Result<()> {
        let ids: Vec<_> = pages.iter().map(|page| page.id).collect();
        let attempts: Vec<_> = self
            .histories(ids.clone(), 0)?
            .into_values()
            .flatten()
            .filter(brought_a_page)
            .collect();
        let judge = Judge {
            check,
            escalates,
            listing_check: check.for_listings(),
            pages: pages.into_iter().map(|page| (page.id, page)).collect(),
            details: self.details(attempts.iter().filter_map(|attempt| attempt.end.details))?,
        };
        let mut changed = Vec::new();
        let mut incomplete = Vec::new();
        for batch in in_batches(attempts, |attempt| attempt.end.body_size.unwrap_or(0)) {
            let bodies = self.bodies(batch.iter().filter_map(|attempt| attempt.end.body))?;
            let findings: Vec<_> = batch
                .par_iter()
                .map(|attempt| judge.examine(attempt, &bodies))
                .collect();
            for (attempt, finding) in batch.into_iter().zip(findings) {
                let Some((flaw, shortfall)) = finding else {
                    continue;
                };
                if shortfall == Some(Shortfall::Incomplete) {
                    incomplete.push(attempt.id);
                }
                if attempt.end.code.as_deref() != flaw.as_ref().map(|flaw| flaw.kind.code())
                    || attempt.end.shortfall != shortfall
                {
                    changed.push(attempt.start.page);
                    self.change_verdict(&judge, attempt, flaw, shortfall)?;
                }
            }
        }
        self.read_links_again(&changed)?;
        self.sum_up(changed)?;
        if !escalates {
            return Ok(());
        }
        let states: Vec<WithId<PageState>> = self.db.look_up("id", &ids)?;
        let marks = states.iter().map(|page| {
            (
                page.id,
                page.row
                    .newest
                    .is_some_and(|newest| incomplete.contains(&newest)),
            )
        });
        self.write_marks(marks)
    }

    fn change_verdict(
        &mut self,
        judge: &Judge<'_>,
        attempt: Attempt,
        flaw: Option<Flaw>,
        shortfall: Option<Shortfall>,
    ) -> Result<()> {
        let error = flaw.map(|flaw| surefetch::Error::of_flaw(flaw, judge.escalates));
        let details = Details {
            message: error.as_ref().map(|error| error.explanation().to_string()),
            ..judge.details_of(&attempt)
        }
        .to_row();
        self.store_details([&details])?;
        let mut end = attempt.end;
        end.verdict = Some(match error {
            None => Verdict::Good,
            Some(_) if end.charge.may_cost() => Verdict::Charged,
            Some(_) => Verdict::Transient,
        });
        end.kind = error.as_ref().map(|_| ErrorKind::Target);
        end.code = error.map(|error| error.code().into());
        end.shortfall = shortfall;
        end.details = Some(details.id);
        self.db.update([&WithId {
            id: attempt.id,
            row: end,
        }])
    }
}

fn brought_a_page(attempt: &Attempt) -> bool {
    attempt.end.body.is_some() && attempt.end.code.as_deref().is_none_or(FlawKind::is_code)
}

impl Judge<'_> {
    fn details_of(&self, attempt: &Attempt) -> Details {
        attempt
            .end
            .details
            .and_then(|id| self.details.get(&id))
            .cloned()
            .unwrap_or_default()
    }

    /// `None` for a page that was pruned or is damaged, whose verdict stays.
    fn examine(
        &self,
        attempt: &Attempt,
        bodies: &HashMap<i64, BodyRow>,
    ) -> Option<(Option<Flaw>, Option<Shortfall>)> {
        let bytes = unpack(bodies.get(&attempt.end.body?)?, attempt.end.body_size?)?;
        let details = self.details_of(attempt);
        let body = Body {
            bytes,
            content_type: details.content_type,
        };
        let final_url = details.final_url.as_deref().filter(|url| !url.is_empty());
        let TriedUrl { url, role, .. } = self.pages.get(&attempt.start.page)?;
        let check = if role.has_rows() {
            self.check
        } else {
            &self.listing_check
        };
        let page = Reading::new(url, &body)
            .found_at(final_url)
            .with_headers(&details.headers)
            .with_status(details.status);
        Some(Shortfall::find(check, &page, self.escalates))
    }
}
