//! A look at a list before anything is spent. It sends nothing and writes nothing.

use std::collections::HashSet;

use surefetch::{Client, Escalation, Estimate, Name, PageKey, PageOptions, Quote, Variant};

use super::spec::{JobSpec, any_request, quotes};
use crate::error::{Error, Result};
use crate::input::{Layout, List, ListRow};
use crate::store::{Access, Forecast, Plan, Source, Store};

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
        survey.layout = list.read(|row| {
            survey.rows += 1;
            let checked = match row.target.as_ref().map(|target| variant.key(target)) {
                Err(problem) => Err(problem.clone()),
                Ok(key) if seen.insert(key) => visit(&row, key),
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
    pub fn preview(&self, client: &Client) -> Result<Preview> {
        self.check(client)?;
        let list = self.list.as_ref().ok_or(Error::EmptyList)?;
        let mut escalation = self.terms.escalate.map(Escalation::up_to);
        let forecast = match Store::open(&self.address, Access::Read, None) {
            Ok(mut store) => {
                escalation = self
                    .terms
                    .escalate
                    .map(|ceiling| store.escalation(ceiling))
                    .transpose()?;
                store.forecast(&self.options, Source::of(client), &self.terms)?
            }
            Err(Error::NoJobFile(_) | Error::NoJobInDatabase(_)) => Forecast::default(),
            Err(error) => return Err(error),
        };

        let mut plan = Plan::default();
        let estimator = escalation
            .map(|escalation| client.estimator(&any_request(&self.options), &escalation))
            .transpose()?;
        let mut estimates = Vec::new();
        let count = |row: &ListRow, key: PageKey| {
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
