//! A look at a list before anything is spent. It sends nothing and writes nothing.

use std::collections::{BTreeSet, HashSet};

use surefetch::{Client, Escalation, Estimate, Name, PageKey, PageOptions, Quote, Target, Variant};

use surefetch_page::is_within;

use super::spec::{JobSpec, any_request, quotes};
use crate::error::{Error, Result};
use crate::input::{Layout, List, ListRow};
use crate::store::{Forecast, Plan, Source};

const ROWS_NAMED: usize = 50;

/// What one pass over a list found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Survey {
    /// How the file is read.
    pub layout: Layout,
    /// How many rows it has.
    pub rows: u64,
    /// The rows that cannot be sent.
    pub invalid: Flagged,
    /// The rows that name an earlier row's page.
    pub repeats: Flagged,
    /// The rows that differ from an earlier one only after `#` or in tracking parameters. They are bought all the same.
    pub lookalikes: Flagged,
}

/// Some of a list's rows.
#[derive(Clone, Debug, Default)]
pub struct Flagged {
    /// How many.
    pub count: u64,
    /// The first 50.
    pub first: Vec<FlaggedRow>,
}

/// A row to tell the user about.
#[derive(Clone, Debug)]
pub struct FlaggedRow {
    /// Its line in the file.
    pub line: u64,
    /// What it has for a URL.
    pub url: String,
    /// What is wrong with it.
    pub problem: Option<String>,
}

impl Flagged {
    fn add(&mut self, row: &ListRow, problem: Option<String>) {
        self.count += 1;
        if self.first.len() < ROWS_NAMED {
            self.first.push(FlaggedRow {
                line: row.line,
                url: row.url.clone(),
                problem,
            });
        }
    }
}

impl Survey {
    /// `visit` sees the first row of each page, and may find fault with it.
    pub fn of(
        list: &List,
        options: &PageOptions,
        mut visit: impl FnMut(&ListRow, PageKey) -> Result<(), String>,
    ) -> Result<Survey> {
        let variant = Variant::of(options);
        let mut survey = Survey::default();
        let mut seen = HashSet::new();
        let mut seen_bare = HashSet::new();
        survey.layout = list.read(|row| {
            survey.rows += 1;
            let checked = match row.target.as_ref().map(|target| variant.key(target)) {
                Err(problem) => Err(problem.clone()),
                Ok(key) if seen.insert(key) => {
                    let bare = row
                        .target
                        .as_ref()
                        .ok()
                        .and_then(without_tracking)
                        .map_or(key, |bare| variant.key(&bare));
                    if !seen_bare.insert(bare) {
                        survey.lookalikes.add(&row, None);
                    }
                    visit(&row, key)
                }
                Ok(_) => {
                    survey.repeats.add(&row, None);
                    Ok(())
                }
            };
            if let Err(problem) = checked {
                survey.invalid.add(&row, Some(problem));
            }
            Ok::<_, Error>(())
        })?;
        Ok(survey)
    }

    /// How many different pages the list names.
    pub fn pages(&self) -> u64 {
        self.rows - self.invalid.count - self.repeats.count
    }
}

/// What running a job would do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Preview {
    /// What its list holds.
    pub survey: Survey,
    /// What it would buy.
    pub plan: Plan,
    /// What one page may cost at each provider.
    pub quotes: Vec<(Name, Quote)>,
    /// Under escalation, the pages to buy, grouped by what each is expected to cost.
    pub estimates: Vec<(Estimate, u64)>,
}

impl JobSpec {
    /// Works out what running this job would buy. It needs the list.
    pub fn preview(&mut self, client: &Client) -> Result<Preview> {
        self.convert_here(client)?;
        self.check(client)?;
        let list = self.list.as_ref().ok_or(Error::EmptyList)?;
        let mut escalation = self.terms.escalate.map(Escalation::up_to);
        let mut forecast = Forecast::default();
        if let Some(mut store) = self.stored()? {
            escalation = self
                .terms
                .escalate
                .map(|ceiling| store.escalation(ceiling))
                .transpose()?;
            forecast = store.forecast(&self.options, Source::of(client), &self.terms)?;
        }
        let mut plan = Plan::default();
        let estimator = escalation
            .map(|escalation| client.estimator(&any_request(&self.options), &escalation))
            .transpose()?;
        let mut estimates = Vec::new();
        let mut unlisted: BTreeSet<_> = self.selectors.hosts().collect();
        let count = |row: &ListRow, key: PageKey| {
            if let Ok(target) = &row.target {
                unlisted.retain(|domain| !is_within(target.host(), domain));
            }
            let before = plan.to_fetch;
            forecast.count(key, &mut plan);
            if plan.to_fetch > before
                && let (Some(estimator), Ok(target)) = (&estimator, &row.target)
            {
                add_estimate(&mut estimates, estimator.of(target));
            }
            Ok(())
        };
        let survey = Survey::of(list, &self.options, count)?;
        plan.unlisted_hosts = unlisted.into_iter().map(Into::into).collect();
        Ok(Preview {
            survey,
            plan,
            estimates,
            quotes: quotes(client, &self.options)?,
        })
    }
}

fn add_estimate(groups: &mut Vec<(Estimate, u64)>, added: Estimate) {
    match groups
        .iter_mut()
        .find(|(group, _)| group.provider == added.provider && group.tier == added.tier)
    {
        Some((_, pages)) => *pages += 1,
        None => groups.push((added, 1)),
    }
}

/// The URL without its fragment and its tracking parameters, if it has any.
fn without_tracking(target: &Target) -> Option<Target> {
    const TRACKERS: [&str; 7] = [
        "gclid", "fbclid", "msclkid", "yclid", "mc_cid", "mc_eid", "srsltid",
    ];
    let url = target.url();
    let is_tracker = |pair: &&str| {
        pair.starts_with("utm_") || TRACKERS.contains(&pair.split('=').next().unwrap_or_default())
    };
    let (trackers, rest): (Vec<_>, Vec<_>) = url
        .query()
        .into_iter()
        .flat_map(|query| query.split('&'))
        .partition(is_tracker);
    // A fragment with a slash is a route, which does name another page.
    let has_anchor = url
        .fragment()
        .is_some_and(|fragment| !fragment.contains('/'));
    if trackers.is_empty() && !has_anchor {
        return None;
    }
    let mut bare = url.clone();
    bare.set_query((!rest.is_empty()).then(|| rest.join("&")).as_deref());
    bare.set_fragment(url.fragment().filter(|_| !has_anchor));
    Target::parse(bare.as_str()).ok()
}
