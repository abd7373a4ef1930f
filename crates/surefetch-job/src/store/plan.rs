//! What a command is going to buy, and what the user should know before it does.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use surefetch::{PageKey, PageOptions, Phrase, Setting, Tier, Variant, phrase};

use super::adopt::Format1Keys;
use super::claim::PENDING;
use super::commit::HELD;
use super::control::Control;
use super::db::{columns, values};
use super::elsewhere::{HeldElsewhere, HeldPage};
use super::handle::Store;
use super::journal::lost;
use super::list::{ListInfo, Source};
use super::tables::Attempt;
use crate::error::{Error, Result};
use crate::model::Millis;
use crate::model::demand::{Demand, Role};
use crate::model::goal::Need;
use crate::model::page::{Attainment, PageState};
use crate::model::requests::{Requests, Sought};
use crate::model::run::{Arrival, Pages};
use crate::model::terms::Terms;

/// What a command is going to buy.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Plan {
    /// Pages that it will send.
    pub to_fetch: u64,
    /// Those of them that are due for a refresh.
    pub refreshes: u64,
    /// Those that fell short, and may now get a dearer tier.
    pub climbs: u64,
    /// Those that the job holds, but not rendered.
    pub not_rendered: u64,
    /// Those that the job holds under other options, by what differs. That is empty where it is not known.
    pub under_other_options: BTreeMap<Vec<Setting>, u64>,
    /// Pages that a refresh by age skips, though they are within a tenth of that age.
    pub nearly_due: u64,
    /// The command asked to buy pages again, but joined a run whose workers have decided that already.
    pub joined_too_late: bool,
    /// The hosts that have a selector or options of their own, and no row.
    pub unlisted_hosts: Vec<String>,
    /// The list's columns that are named like an option, and are taken for data.
    pub option_like_columns: Vec<&'static str>,
    /// When the run's period ends, if it has one. The spend cap then covers that period alone.
    pub period_ends: Option<Timestamp>,
}

impl Plan {
    /// What the user should be told before anything is sent, a sentence each.
    pub fn notices(&self) -> Vec<Phrase> {
        let mut notices = Vec::new();
        let again = |count| format!("Buying {} again", pages(count));
        if self.not_rendered > 0 {
            let why = phrase![
                ", since the stored copies were not rendered and ",
                Setting("render"),
                " asks for that."
            ];
            notices.push(phrase![again(self.not_rendered), why]);
        }
        if self.climbs > 0 {
            notices.push(phrase![
                format!(
                    "Trying dearer tiers for up to {} that fell short, as ",
                    pages(self.climbs)
                ),
                Setting("escalate"),
                " asks."
            ]);
        }
        for (differences, &count) in &self.under_other_options {
            let mut notice = phrase![
                again(count),
                ", since the stored copies were fetched with other options"
            ];
            for (at, setting) in differences.iter().enumerate() {
                notice = phrase![
                    notice,
                    if at == 0 { ": another " } else { " and " },
                    *setting
                ];
            }
            notices.push(notice.then("."));
        }
        if self.nearly_due > 0 {
            notices.push(phrase![
                format!("Skipping {} just under the age of ", pages(self.nearly_due)),
                Setting("refresh_older_than"),
                ". On a schedule that skips every other time, so use ",
                Setting("every"),
                " there."
            ]);
        }
        for host in &self.unlisted_hosts {
            notices.push(Plan::about_unlisted(host).into());
        }
        for option in &self.option_like_columns {
            notices.push(phrase![
                format!("The column `{option}` is only data. "),
                Setting("row_option"),
                format!(" {option} sends each row with its own, and "),
                Setting("row_option"),
                " none leaves this note out."
            ]);
        }
        if self.joined_too_late {
            notices.push("Other workers are running this job and have decided what it buys again, so this one reopens nothing.".into());
        }
        notices
    }

    /// The warning for a host in [`Plan::unlisted_hosts`].
    pub fn about_unlisted(host: &str) -> String {
        format!(
            "A selector or an option is for {host}, but no row is on that host, so check its spelling."
        )
    }

    pub(super) fn count(&mut self, need: Need) {
        match need {
            Need::Refresh => self.refreshes += 1,
            Need::Rendering => self.not_rendered += 1,
            Need::Climb => self.climbs += 1,
            Need::First | Need::Retry => {}
        }
    }
}

fn pages(count: u64) -> String {
    format!("{count} page{}", if count == 1 { "" } else { "s" })
}

columns! {
    struct TriedPage in "pages" {
        key: PageKey,
        url: String,
        variant: Option<i64>,
        state: PageState,
    }
}

/// What a command would do with each page, worked out without changing the job.
#[derive(Default)]
pub(crate) struct Forecast {
    tried: HashMap<PageKey, Prospect>,
    elsewhere: HeldElsewhere,
}

/// The new list has not been read yet, so this covers all that it may ask of the page.
#[derive(Clone, Copy)]
struct Prospect {
    at_each_tier: [Option<Need>; Tier::ALL.len()],
    as_action: Option<Need>,
    is_nearly_due: bool,
}

impl Prospect {
    fn need(&self, demand: Demand, usual: Tier) -> Option<Need> {
        if demand.role == Role::Action {
            return self.as_action;
        }
        let tier = demand.own_tier.unwrap_or(usual);
        self.at_each_tier[Tier::ALL.iter().position(|known| *known == tier)?]
    }
}

impl Forecast {
    /// Adds one of the list's pages to the plan.
    pub fn count(&self, url: &str, page: &Sought, requests: &Requests, plan: &mut Plan) {
        let Some(prospect) = self.tried.get(&page.key) else {
            plan.to_fetch += 1;
            return self.elsewhere.count(url, page.own.as_ref(), requests, plan);
        };
        match prospect.need(page.demand, requests.tier()) {
            Some(need) => {
                plan.to_fetch += 1;
                plan.count(need);
            }
            None => plan.nearly_due += u64::from(prospect.is_nearly_due),
        }
    }
}

impl Pages for Store {
    type Error = Error;

    fn any_aged(&mut self, within: Range<Millis>, tier: Tier) -> Result<bool> {
        let version_at = if tier.renders() {
            "rendered_at"
        } else {
            "newest_at"
        };
        let times = ["checked_at", "tried_at", version_at]
            .map(|time| format!("{time} >= $1 AND {time} < $2"));
        self.db.exists(
            &format!(
                "pages WHERE copies > 0 AND role <> 'action' AND is_dormant = 0 AND ({})",
                times.join(" OR ")
            ),
            values![within.start, within.end],
        )
    }

    fn any_retry_pending(&mut self, through: i64) -> Result<bool> {
        let waiting = "pages WHERE copies > 0 AND stage <> 'idle' AND verdict = 'charged' AND last_attempt <= $1";
        self.db.exists(waiting, values![through])
    }
}

pub(super) fn arrival<'a>(
    terms: &'a Terms,
    options: &PageOptions,
    control: &Control,
) -> Arrival<'a> {
    Arrival {
        terms,
        tier: options.tier(),
        now: control.now,
        zone: if terms.every.is_some() {
            TimeZone::system()
        } else {
            TimeZone::UTC
        },
        last_attempt: control.last_attempt,
        is_alone: control.workers.is_empty(),
    }
}

impl Store {
    /// What a command with these options and terms would find, if it were the only worker.
    pub fn forecast(&mut self, list: &ListInfo, terms: &Terms) -> Result<Forecast> {
        let (options, source) = (&list.options, list.source);
        let stored_source = self.list()?.map_or(source, |list| list.source);
        if (stored_source == Source::Sandbox) != (source == Source::Sandbox) {
            return Ok(Forecast::default());
        }
        let control = self.peek()?;
        let arrival = Arrival {
            is_alone: true,
            ..arrival(terms, options, &control)
        };
        let last = self.last_run()?.map(|run| run.row);
        let mut goal = arrival.decide(last, self)?.goal.unwrap_or_default();
        // The new list may have pages that are due, though the stored one has none.
        goal.standard.fresh_since = goal.standard.fresh_since.max(goal.due_before.unwrap_or(0));
        goal.ceiling = terms.ceiling();
        let nearly_due = arrival.nearly_due().unwrap_or_default();

        let variant = Variant::of(options);
        let old_keys = Format1Keys::new(options, source);
        let flying: Vec<i64> = self.db.all(
            &format!("SELECT in_flight FROM pages WHERE {HELD} AND in_flight IS NOT NULL"),
            &[],
        )?;
        let flying = self.attempts(flying)?;
        let failures = self.all_paid_failures()?;
        let mut tried: HashMap<PageKey, Prospect> = HashMap::new();
        self.db.scan(
            "WHERE last_attempt IS NOT NULL OR stage = 'sending'",
            &[],
            |WithFlight {
                 id,
                 in_flight,
                 attainment,
                 page,
             }| {
                let TriedPage {
                    mut key,
                    url,
                    variant: page_variant,
                    mut state,
                } = page;
                if page_variant.is_none() {
                    let Some((target, tier)) = old_keys.recognise(key, &url) else {
                        return Ok(());
                    };
                    key = variant.key(&target);
                    state = state.known_at(tier);
                }
                // A request that is in flight, or was at a crash, will count as unconfirmed from when it left.
                if let Some(attempt) = in_flight.and_then(|attempt| flying.get(&attempt))
                    && let Some(conclusion) = (Attempt {
                        end: lost(),
                        ..attempt.clone()
                    })
                    .conclusion()
                {
                    state.apply(conclusion);
                }
                let need_of = |role, own_tier| {
                    goal.need_or_climb(
                        &state,
                        attainment,
                        Demand {
                            role,
                            own_tier,
                            is_dormant: false,
                        },
                        failures.of(id),
                    )
                };
                let is_nearly_due = state.checked_at.is_some_and(|at| nearly_due.contains(&at));
                // Pages that format 1 kept apart become one, which is not bought if any of them would not be.
                if tried
                    .get(&key)
                    .is_none_or(|other| other.need(Demand::default(), options.tier()).is_some())
                {
                    tried.insert(
                        key,
                        Prospect {
                            at_each_tier: Tier::ALL.map(|tier| need_of(Role::Record, Some(tier))),
                            as_action: need_of(Role::Action, None),
                            is_nearly_due,
                        },
                    );
                }
                Ok(())
            },
        )?;
        Ok(Forecast {
            tried,
            elsewhere: self.held_elsewhere(list)?,
        })
    }

    /// Completes the plan of a run whose pages have been queued.
    pub(super) fn count_queued(&mut self, arrival: &Arrival<'_>, plan: &mut Plan) -> Result<()> {
        plan.to_fetch = self
            .db
            .one(&format!("SELECT count(*) FROM pages WHERE {PENDING}"), &[])?;
        if let Some(time) = arrival.nearly_due() {
            let sql = "SELECT count(*) FROM pages WHERE copies > 0 AND stage = 'idle' AND checked_at >= $1 AND checked_at < $2";
            plan.nearly_due = self.db.one(sql, values![time.start, time.end])?;
        }
        let untried = format!("WHERE {PENDING} AND last_attempt IS NULL AND role <> 'action'");
        let Some(list) = self.list()?.filter(|_| plan.to_fetch > 0) else {
            return Ok(());
        };
        let elsewhere = self.held_elsewhere(&list)?;
        if elsewhere.is_empty() {
            return Ok(());
        }
        let requests = list.requests();
        self.db.scan(&untried, &[], |page: HeldPage| {
            elsewhere.count(&page.url, page.own.as_ref(), &requests, plan);
            Ok(())
        })
    }
}

columns! {
    struct WithFlight in "pages" {
        id: i64,
        in_flight: Option<i64>,
        attainment: Attainment,
        page: TriedPage,
    }
}
