//! Reads the list's rows in order, each with what it shows.

use std::collections::HashMap;

use surefetch::{ErrorKind, code};

use super::entry::{BodyRef, Entry};
use crate::error::{Error, Result};
use crate::model::Millis;
use crate::model::goal::{Activity, Setback, Shown, Standard};
use crate::model::page::{PageState, Phase, Verdict, Version};
use crate::model::record::{Fetch, Outcome, Problem};
use crate::model::when::{When, whole_seconds};
use crate::store::{Attempt, Details, ListInfo, ListedPage, Source, Store, StoredRow, View};

const ROWS_AT_ONCE: u64 = 1024;
/// Whole histories are in memory together, so a job with many runs is read in smaller steps.
const ATTEMPTS_AT_ONCE: u64 = 16_384;

/// Which versions of its page a row gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Versions {
    /// The one that it shows now.
    #[default]
    Current,
    /// The one that it showed at this moment.
    AsOf(When),
    /// Every one that is kept, oldest first. A row that has none gives its current record.
    History,
}

/// How many rows to read at once, with all their attempts.
pub(crate) fn rows_with_histories(view: &View) -> u64 {
    (ATTEMPTS_AT_ONCE / view.runs().max(1)).clamp(1, ROWS_AT_ONCE)
}

pub(crate) struct Reader {
    view: View,
    versions: Versions,
    source: Source,
    last_row: u64,
    /// The versions that a history has left out so far, since they are no longer kept.
    pub pruned: u64,
}

/// What a row shows, before the attempts that it names are read.
struct Sketch {
    row: StoredRow,
    page: Option<ListedPage>,
    shown: Shown,
}

impl Reader {
    /// It begins after the row `after`.
    pub fn new(
        store: &mut Store,
        list: &ListInfo,
        versions: Versions,
        after: u64,
    ) -> Result<Reader> {
        let mut view = store.view(list.options.tier())?;
        if let Versions::AsOf(when) = versions {
            let run = store.run_at(when.0)?.ok_or(Error::BeforeFirstRun(when))?;
            view.standard.fresh_since = run.row.fresh_since;
        }
        Ok(Reader {
            view,
            versions,
            source: list.source,
            last_row: after,
            pruned: 0,
        })
    }

    /// The entries of up to `most` more rows. There are none only at the list's end.
    pub fn next(&mut self, store: &mut Store, most: u64) -> Result<Vec<Entry>> {
        let at_once = if self.versions == Versions::Current {
            ROWS_AT_ONCE
        } else {
            rows_with_histories(&self.view)
        };
        let mut sketches = Vec::new();
        for (row, page) in store.rows(self.last_row, most.min(at_once))? {
            self.last_row = row.number;
            let shown = match page {
                Some(page) => self.view.show(&page.work),
                None => Shown {
                    outcome: Outcome::Invalid,
                    version: None,
                    setback: None,
                },
            };
            sketches.push(Sketch { row, page, shown });
        }
        match self.versions {
            Versions::Current => {}
            Versions::AsOf(when) => self.turn_back(store, &mut sketches, when.0)?,
            Versions::History => sketches = self.with_history(store, sketches)?,
        }
        let attempts = Attempts::of(store, &sketches, self.source)?;
        sketches
            .into_iter()
            .map(|sketch| attempts.entry(sketch))
            .collect()
    }

    fn turn_back(&self, store: &mut Store, sketches: &mut [Sketch], moment: Millis) -> Result<()> {
        let histories = store.histories(page_ids(sketches), 0)?;
        let in_flight = store.attempts(
            sketches
                .iter()
                .filter_map(|sketch| sketch.page?.work.in_flight),
        )?;
        for sketch in sketches {
            let Some(page) = sketch.page else { continue };
            let has_left = page
                .work
                .in_flight
                .and_then(|id| in_flight.get(&id))
                .is_some_and(|attempt| attempt.at() <= moment);
            if has_left {
                // Nothing has happened to the page since.
                continue;
            }
            let conclusions = histories
                .get(&page.id)
                .into_iter()
                .flatten()
                .filter_map(Attempt::conclusion);
            let state = PageState::after(conclusions.filter(|conclusion| conclusion.at <= moment));
            // The list may have asked for another tier then.
            let standard = Standard {
                tier: state.tier.unwrap_or_default(),
                ..self.view.standard.for_page(page.work.demand)
            };
            sketch.shown = standard.show(&state, Activity::Resting);
        }
        Ok(())
    }

    fn with_history(&mut self, store: &mut Store, current: Vec<Sketch>) -> Result<Vec<Sketch>> {
        let mut histories = store.histories(page_ids(&current), 0)?;
        for history in histories.values_mut() {
            history.retain(|attempt| attempt.end.verdict == Some(Verdict::Good));
        }
        let kept = store.kept_bodies(
            histories
                .values()
                .flatten()
                .filter_map(|attempt| attempt.end.body),
        )?;
        let mut sketches = Vec::new();
        for sketch in current {
            let count_before = sketches.len();
            for attempt in sketch
                .page
                .and_then(|page| histories.get(&page.id))
                .into_iter()
                .flatten()
            {
                if attempt.end.body.is_some_and(|body| !kept.contains(&body)) {
                    self.pruned += 1;
                    continue;
                }
                let version = Some(Version {
                    attempt: attempt.id,
                    at: attempt.at(),
                });
                let shown = Shown {
                    outcome: Outcome::Ok,
                    version,
                    setback: None,
                };
                sketches.push(Sketch {
                    row: sketch.row.clone(),
                    page: sketch.page,
                    shown,
                });
            }
            if sketches.len() == count_before {
                sketches.push(sketch);
            }
        }
        Ok(sketches)
    }
}

fn page_ids(sketches: &[Sketch]) -> impl Iterator<Item = i64> {
    sketches.iter().filter_map(|sketch| Some(sketch.page?.id))
}

/// The attempts that some rows show, with their details.
struct Attempts {
    by_id: HashMap<i64, Attempt>,
    details: HashMap<i64, Details>,
    source: Source,
}

impl Attempts {
    fn of(store: &mut Store, sketches: &[Sketch], source: Source) -> Result<Attempts> {
        let mut ids = Vec::new();
        for Sketch { shown, .. } in sketches {
            ids.extend(shown.version.map(|version| version.attempt));
            if let Some(Setback::Failure { attempt, .. }) = shown.setback {
                ids.push(attempt);
            }
        }
        let by_id = store.attempts(ids)?;
        let details = store.details(by_id.values().filter_map(|attempt| attempt.end.details))?;
        Ok(Attempts {
            by_id,
            details,
            source,
        })
    }

    fn entry(&self, Sketch { row, page, shown }: Sketch) -> Result<Entry> {
        let (mut fetch, mut body) = match shown.setback {
            Some(Setback::Failure { attempt, .. }) => self.describe(attempt, &row.url)?,
            Some(Setback::Interrupted) => (interrupted(), None),
            Some(Setback::NotReached) | None => (Fetch::unsent(None), None),
        };
        if let Some(version) = shown.version {
            let failure = fetch.error;
            (fetch, body) = self.describe(version.attempt, &row.url)?;
            if shown.outcome == Outcome::Stale {
                fetch.error = Some(failure.unwrap_or_else(not_refreshed));
            }
        }
        if let Some(why) = &row.problem {
            fetch.error = Some(Problem::of_call(
                ErrorKind::Request,
                if row.has_bad_option {
                    code::BAD_OPTION
                } else {
                    code::BAD_URL
                },
                format!("line {}: {why}", row.line),
            ));
        }
        Ok(Entry {
            row,
            page,
            outcome: shown.outcome,
            fetch,
            body,
        })
    }

    /// The call that ended with this attempt, and the page that it brought.
    fn describe(&self, id: i64, url: &str) -> Result<(Fetch, Option<BodyRef>)> {
        let attempt = self
            .by_id
            .get(&id)
            .ok_or_else(|| Error::damaged("an attempt is missing"))?;
        let Attempt { start, end, .. } = attempt;
        let details = end
            .details
            .and_then(|id| self.details.get(&id))
            .cloned()
            .unwrap_or_default();
        let body = BodyRef::of(attempt, &details);
        let error = match (end.kind, &end.code) {
            (Some(kind), Some(code)) => Some(Problem::of_call(
                kind,
                code,
                details.message.unwrap_or_default(),
            )),
            _ => None,
        };
        // A download does not say when its page was fetched.
        let ended_at = (self.source != Source::Import).then(|| whole_seconds(attempt.at()));
        let fetch = match end.phase {
            Phase::Lost => interrupted(),
            Phase::Unsent => Fetch::unsent(error),
            _ => Fetch {
                status: details.status,
                provider: Some(start.provider.to_string()),
                tier: start.tier,
                attempts: end.call_attempts as u32,
                elapsed_ms: end.call_ms,
                fetched_at: details.fetched_at.or(ended_at),
                request_id: end.request_id.clone(),
                final_url: details.final_url.map(|final_url| {
                    if final_url.is_empty() {
                        url.into()
                    } else {
                        final_url
                    }
                }),
                charge: details.call_charge.unwrap_or(end.charge),
                error,
            },
        };
        Ok((fetch, body))
    }
}

fn interrupted() -> Fetch {
    Fetch {
        attempts: 1,
        error: Some(Problem::interrupted()),
        ..Fetch::default()
    }
}

fn not_refreshed() -> Problem {
    Problem::of_job(
        Problem::NOT_REFRESHED,
        "the run did not reach this page, so this is an older copy",
    )
}
