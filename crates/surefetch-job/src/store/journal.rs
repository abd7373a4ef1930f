//! What a worker tells the store about its attempts and calls, and how each piece of news changes a page.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use surefetch::money::Settlement;
use surefetch::{Charge, Tier};

use super::bodies::{BodyIds, PackedBody, distinct};
use super::control::Control;
use super::db::WithId;
use super::handle::Store;
use super::tables::{Attempt, AttemptEnd, AttemptStart, Details, DetailsRow, PageWork};
use crate::error::Result;
use crate::model::page::{PageState, Phase, Stage, Verdict};
use crate::model::record::{Fetch, Problem};

/// What has happened since the last commit.
#[derive(Default)]
pub(crate) struct Changes {
    pub settled: Vec<Settled>,
    pub released: Vec<Released>,
    /// The hosts that get nothing more in this run.
    pub paused_hosts: Vec<Arc<str>>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.settled.is_empty() && self.released.is_empty()
    }

    /// Whether losing these would lose an answer.
    pub fn has_answers(&self) -> bool {
        self.settled
            .iter()
            .any(|settled| matches!(settled.ending, AttemptEnding::Ended(_)))
    }
}

pub(crate) struct Settled {
    pub attempt: i64,
    pub page: i64,
    pub ending: AttemptEnding,
}

pub(crate) enum AttemptEnding {
    Withdrawn,
    /// Its call was cut off while it was in flight.
    Lost,
    Ended(Box<Ended>),
}

/// An attempt's end, in the form in which it is stored.
pub(crate) struct Ended {
    pub end: AttemptEnd,
    pub(super) details: DetailsRow,
    pub body: Option<PackedBody>,
    /// Its call may go on to a dearer tier, so the page stays claimed though it has a verdict.
    pub keeps_claim: bool,
}

/// What must be known of a body to read it and to judge it.
#[derive(Default)]
pub(crate) struct Labels {
    pub content_type: Option<String>,
    pub headers: Vec<(String, String)>,
}

impl Ended {
    /// `fetch` describes the call up to this attempt of the page at `url`, and `charge` is this attempt's alone.
    pub fn new(fetch: Fetch, charge: Charge, url: &str, labels: Labels) -> Ended {
        let kind = fetch.error.as_ref().and_then(Problem::call_kind);
        let (code, message) = fetch
            .error
            .map(|problem| (problem.code, problem.message))
            .unzip();
        let details = Details {
            status: fetch.status,
            content_type: labels.content_type,
            headers: labels.headers,
            final_url: fetch.final_url.map(|final_url| {
                if final_url == url {
                    String::new()
                } else {
                    final_url
                }
            }),
            message,
            call_charge: (fetch.charge != charge).then_some(fetch.charge),
            fetched_at: fetch.fetched_at,
        };
        let details = details.to_row();
        let end = AttemptEnd {
            phase: Phase::Ended,
            charge,
            kind,
            code,
            request_id: fetch.request_id,
            call_attempts: fetch.attempts.into(),
            call_ms: fetch.elapsed_ms,
            details: Some(details.id),
            ..AttemptEnd::default()
        };
        Ended {
            end,
            details,
            body: None,
            keeps_claim: false,
        }
    }

    /// The end of a call that failed with nothing sent.
    pub fn unsent(problem: Problem, verdict: Verdict) -> Ended {
        let mut ended = Ended::new(
            Fetch::unsent(Some(problem)),
            Charge::ZERO,
            "",
            Labels::default(),
        );
        ended.end.phase = Phase::Unsent;
        ended.end.verdict = Some(verdict);
        ended
    }

    /// The columns to store, given the ids of the bodies.
    pub(super) fn columns(&self, body_ids: &BodyIds) -> AttemptEnd {
        let mut end = self.end.clone();
        if let Some(body) = &self.body {
            // Another worker may have pruned the very same bytes just now. The attempt then reads as pruned.
            end.body = Some(body_ids.get(&body.row.hash).copied().unwrap_or(body.row.id));
            end.body_size = Some(body.size);
        }
        end
    }
}

/// A claim that is given up while no attempt is in flight.
pub(crate) struct Released {
    pub page: i64,
    pub release: Release,
    /// The ceiling under which its call has climbed as far as is worth it.
    pub climbed_to: Option<Tier>,
}

pub(crate) enum Release {
    /// The run stopped first.
    Requeue,
    /// An attempt that may have been charged has given the verdict already.
    Decided,
    /// Its host is paused, so it waits for the next command.
    SetAside,
    /// The call ended with this attempt, which was free.
    FreeFailure { attempt: i64, verdict: Verdict },
    /// The call failed before its next attempt.
    Unsent { tier: Tier, ended: Box<Ended> },
}

/// The pages and attempts that one transaction changes. They are read under the job's lock, and written at its end.
pub(super) struct Journal {
    pub pages: BTreeMap<i64, PageWork>,
    attempts: BTreeMap<i64, Attempt>,
    new_attempts: Vec<Attempt>,
    /// Pages with an attempt that ended late, so that their state must be summed up again.
    reordered: Vec<i64>,
}

impl Journal {
    pub fn load(
        store: &mut Store,
        pages: impl IntoIterator<Item = i64>,
        attempts: impl IntoIterator<Item = i64>,
    ) -> Result<Journal> {
        let pages: Vec<WithId<PageWork>> = store.db.look_up("id", &distinct(pages))?;
        let attempts: Vec<Attempt> = store.db.look_up("id", &distinct(attempts))?;
        Ok(Journal {
            pages: pages.into_iter().map(|page| (page.id, page.row)).collect(),
            attempts: attempts
                .into_iter()
                .map(|attempt| (attempt.id, attempt))
                .collect(),
            new_attempts: Vec::new(),
            reordered: Vec::new(),
        })
    }

    pub fn save(self, store: &mut Store) -> Result<()> {
        let ends: Vec<_> = self
            .attempts
            .into_values()
            .map(|attempt| WithId {
                id: attempt.id,
                row: attempt.end,
            })
            .collect();
        let pages: Vec<_> = self
            .pages
            .into_iter()
            .map(|(id, row)| WithId { id, row })
            .collect();
        store.db.update(&ends)?;
        store.db.insert(&self.new_attempts, "")?;
        store.db.update(&pages)?;
        store.sum_up(self.reordered)
    }

    /// Books an attempt's end. Only a change of phase books anything, so the same news twice is booked once.
    pub fn settle(
        &mut self,
        control: &mut Control,
        worker: i64,
        settled: &Settled,
        body_ids: &BodyIds,
    ) {
        // A commit that failed may have left its ids to other attempts.
        let is_ours = |attempt: &&mut Attempt| {
            attempt.start.worker == worker && attempt.start.page == settled.page
        };
        let Some(attempt) = self.attempts.get_mut(&settled.attempt).filter(is_ours) else {
            return;
        };
        let Some(page) = self.pages.get_mut(&settled.page) else {
            return;
        };
        let AttemptStart {
            provider,
            reserved,
            sent_at,
            ..
        } = &attempt.start;
        let is_late = match (attempt.end.phase, &settled.ending) {
            (Phase::Sending, _) => false,
            (Phase::Lost, AttemptEnding::Withdrawn | AttemptEnding::Ended(_)) => true,
            _ => return,
        };
        if is_late && *sent_at >= control.books_since {
            control.books.revive(provider, *reserved);
        } else if is_late {
            control.books.reserve(provider, *reserved);
        }

        let was_refresh = attempt.end.is_refresh;
        attempt.end = match &settled.ending {
            AttemptEnding::Withdrawn => AttemptEnd {
                phase: Phase::Withdrawn,
                charge: Charge::ZERO,
                ..AttemptEnd::default()
            },
            AttemptEnding::Lost => lost(),
            AttemptEnding::Ended(ended) => AttemptEnd {
                ended_at: Some(control.now),
                ..ended.columns(body_ids)
            },
        };
        match attempt.settlement() {
            Some(settlement) => control.books.settle(provider, settlement),
            None => control.books.release(provider, *reserved),
        }

        // A worker that was taken for dead may bring a body that pruning has already looked for.
        control.kept_through = control.kept_through.min(attempt.id - 1);

        if is_late {
            attempt.end.is_refresh = was_refresh;
            self.reordered.push(settled.page);

            settle_late(page, attempt);
            return;
        }
        page.in_flight = None;
        page.stage = Stage::Claimed;
        conclude(page, attempt);
        if matches!(&settled.ending, AttemptEnding::Ended(ended) if ended.keeps_claim) {
            page.stage = Stage::Claimed;
        }
    }

    /// Gives up a claim, unless it was lost in the meantime.
    pub fn release(&mut self, control: &mut Control, worker: i64, released: &Released) {
        let Some(page) = self.pages.get_mut(&released.page) else {
            return;
        };
        if page.stage != Stage::Claimed || page.worker != Some(worker) {
            return;
        }
        page.stage = Stage::Idle;
        page.attainment.climbed_to = released.climbed_to;
        match &released.release {
            Release::Requeue => requeue(page),
            Release::Decided | Release::SetAside => {}
            Release::FreeFailure { attempt, verdict } => {
                if let Some(attempt) = self.attempts.get_mut(attempt) {
                    attempt.end.verdict = Some(*verdict);
                    conclude(page, attempt);
                }
            }
            Release::Unsent { tier, ended } => {
                let start = AttemptStart {
                    tier: Some(*tier),
                    reserved: Charge::ZERO,
                    ..start(control, worker, released.page)
                };
                self.add_ended(Attempt {
                    id: control.next_attempt(),
                    start,
                    end: ended.end.clone(),
                });
            }
        }
    }

    /// Takes back the pages of a worker that is gone. What it had sent becomes unconfirmed.
    pub fn abandon_all(&mut self, control: &mut Control) {
        for page in self.pages.values_mut() {
            match page
                .in_flight
                .take()
                .and_then(|attempt| self.attempts.get_mut(&attempt))
            {
                Some(attempt) => {
                    attempt.end = lost();
                    control.books.settle(
                        &attempt.start.provider,
                        Settlement::lost(attempt.start.reserved),
                    );
                    conclude(page, attempt);
                }
                None => requeue(page),
            }
        }
    }

    /// Whether this worker may send the page. One that is unconfirmed is sent again only by a call that was told to.
    pub fn is_held_by(&self, page: i64, worker: i64) -> bool {
        let Some(page) = self.pages.get(&page) else {
            return false;
        };
        let is_resend =
            page.stage == Stage::Idle && page.state.verdict == Some(Verdict::Unconfirmed);
        page.worker == Some(worker) && (page.stage == Stage::Claimed || is_resend)
    }

    /// Records an attempt that is about to leave.
    pub fn add_sending(&mut self, id: i64, start: AttemptStart) {
        if let Some(page) = self.pages.get_mut(&start.page) {
            page.stage = Stage::Sending;
            page.in_flight = Some(id);
            page.attainment.climbed_to = None;
        }
        self.new_attempts.push(Attempt {
            id,
            start,
            end: AttemptEnd::default(),
        });
    }

    /// Records an attempt that has a verdict already.
    pub fn add_ended(&mut self, mut attempt: Attempt) {
        if let Some(page) = self.pages.get_mut(&attempt.start.page) {
            conclude(page, &mut attempt);
        }
        self.new_attempts.push(attempt);
    }
}

/// The start of an attempt that is made now, but for what is particular to its request.
pub(super) fn start(control: &Control, worker: i64, page: i64) -> AttemptStart {
    AttemptStart {
        page,
        sent_at: control.now,
        run: control.run,
        wave: control.wave,
        worker,
        ..AttemptStart::default()
    }
}

pub(super) fn lost() -> AttemptEnd {
    let problem = Problem::interrupted();
    AttemptEnd {
        phase: Phase::Lost,
        verdict: Some(Verdict::Unconfirmed),
        kind: problem.call_kind(),
        code: Some(problem.code),
        ..AttemptEnd::default()
    }
}

/// If the attempt has a verdict, the page takes it and is no longer wanted.
fn conclude(page: &mut PageWork, attempt: &mut Attempt) {
    let has_version = page
        .state
        .version_for(attempt.start.tier.unwrap_or_default())
        .is_some();
    // The version that a climb tries to better is no older for its failing.
    attempt.end.is_refresh = has_version && !attempt.start.is_climb;
    // Nor is a page gone that a cheaper tier has just brought.
    if attempt.start.is_climb && page.state.verdict == Some(Verdict::Good) {
        attempt.end.is_gone = false;
    }
    if attempt.end.verdict == Some(Verdict::Good) {
        page.attainment.lacks_field = attempt.end.shortfall.is_some();
    }
    if let Some(conclusion) = attempt.conclusion() {
        page.state.apply(conclusion);
        page.stage = Stage::Idle;
    }
}

fn requeue(page: &mut PageWork) {
    page.stage = Stage::Pending;
    page.worker = None;
}

/// A page that comes late is kept, and spares whoever has claimed it since from buying it. A late attempt that was
/// free leaves the page with its call, unless it has been reopened.
fn settle_late(page: &mut PageWork, attempt: &Attempt) {
    match attempt.end.verdict {
        Some(Verdict::Good) if page.stage != Stage::Sending => page.stage = Stage::Idle,
        None if page.stage == Stage::Idle && page.worker == Some(attempt.start.worker) => {
            page.stage = Stage::Claimed
        }
        _ => {}
    }
}

impl Store {
    /// Each page's attempts that have a verdict, oldest first, from the attempt `first` on.
    pub fn histories(
        &mut self,
        pages: impl IntoIterator<Item = i64>,
        first: i64,
    ) -> Result<HashMap<i64, Vec<Attempt>>> {
        let conditions = format!("AND id >= {first} AND verdict IS NOT NULL");
        let mut attempts: Vec<Attempt> =
            self.db
                .look_up_where("page", &distinct(pages), &conditions)?;
        attempts.sort_by_key(|attempt| attempt.id);
        let mut histories: HashMap<_, Vec<_>> = HashMap::new();
        for attempt in attempts {
            histories
                .entry(attempt.start.page)
                .or_default()
                .push(attempt);
        }
        Ok(histories)
    }

    /// Works the state of these pages out again from their attempts.
    pub(super) fn sum_up(&mut self, pages: Vec<i64>) -> Result<()> {
        let pages = distinct(pages);
        let histories = self.histories(pages.iter().copied(), 0)?;
        let mut states = Vec::new();
        for id in pages {
            let conclusions = histories
                .get(&id)
                .into_iter()
                .flatten()
                .filter_map(Attempt::conclusion);
            states.push(WithId {
                id,
                row: PageState::after(conclusions),
            });
        }
        self.db.update(&states)
    }
}
