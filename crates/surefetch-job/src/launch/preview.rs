//! A look at a list before anything is spent. It sends nothing and writes nothing.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use surefetch::{
    Client, Escalation, Estimate, Estimator, Name, PageKey, PageOptions, Quote, Request, Target,
    Tier,
};
use surefetch_page::is_within;

use super::spec::JobSpec;
use crate::crawl::without_tracking;
use crate::error::{Error, Result};
use crate::input::{Layout, List, OptionColumns, check_repeats};
use crate::model::demand::Role;
use crate::model::requests::{Requests, Sought};
use crate::store::{Forecast, KeyedRow, Plan, StoredRow};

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
    fn add(&mut self, row: &StoredRow, problem: Option<String>) {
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
    /// `visit` gets the number and the URL of each page's first row, and may find fault with it.
    pub fn of(
        list: &List,
        options: &PageOptions,
        mut visit: impl FnMut(u64, &str) -> Result<(), String>,
    ) -> Result<Survey> {
        let requests = Requests::new(options, &BTreeMap::new());
        Survey::of_pages(list, &OptionColumns::default(), &requests, |row, _| {
            visit(row.number, &row.url)
        })
    }

    fn of_pages(
        list: &List,
        columns: &OptionColumns,
        requests: &Requests,
        mut visit: impl FnMut(&StoredRow, &Sought) -> Result<(), String>,
    ) -> Result<Survey> {
        let mut survey = Survey::default();
        let mut seen = HashSet::new();
        let mut seen_bare = HashSet::new();
        survey.layout = list.read(|row| {
            survey.rows += 1;
            let bare = row.target.as_ref().ok().and_then(without_tracking);
            let KeyedRow { row, page } = KeyedRow::with_options(row, columns, requests);
            let Some(page) = page else {
                survey.invalid.add(&row, row.problem.clone());
                return Ok(());
            };
            if !seen.insert(page.key) {
                survey.repeats.add(&row, None);
                return Ok(());
            }
            let bare =
                bare.and_then(|bare| requests.seek(&bare, page.own.clone(), Role::Record).ok());
            if !seen_bare.insert(bare.map_or(page.key, |bare| bare.key)) {
                survey.lookalikes.add(&row, None);
            }
            if let Err(problem) = visit(&row, &page) {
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
    /// Where hosts or rows have options of their own, the pages that do not climb, grouped by their price.
    pub prices: Vec<(Name, Quote, u64)>,
}

impl JobSpec {
    /// Works out what running this job would buy. It needs the list. Of a crawl, it covers the seeds.
    pub fn preview(&mut self, client: &Client) -> Result<Preview> {
        let conversion = self.convert_here(client)?;
        self.check(client)?;
        let list = self.list.as_ref().ok_or(Error::EmptyList)?;
        let info = self.list_info(list, conversion, client);
        let mut escalation = self.terms.escalate.map(Escalation::up_to);
        let mut forecast = Forecast::default();
        if let Some(mut store) = self.stored()? {
            escalation = self
                .terms
                .escalate
                .map(|ceiling| store.escalation(ceiling))
                .transpose()?;
            forecast = store.forecast(&info, &self.terms)?;
        }

        let requests = info.requests();
        let mut plan = Plan::default();
        let mut pricing = Pricing {
            client,
            escalation,
            estimators: Vec::new(),
            estimates: Vec::new(),
            prices: Vec::new(),
        };
        let needs_pricing =
            pricing.escalation.is_some() || !self.hosts.is_empty() || !self.row_options.is_empty();
        let mut unlisted: BTreeSet<_> = self
            .selectors
            .hosts()
            .chain(self.hosts.keys().map(String::as_str))
            .collect();
        let columns = self.row_options.columns_in(list)?;
        let mut tiers = HashMap::new();
        if !self.row_options.is_empty() {
            tiers = tiers_of_pages(list, &columns, &requests)?;
        }
        let count = |row: &StoredRow, page: &Sought| {
            let mut page = page.clone();
            page.demand.own_tier = tiers.get(&page.key).copied().or(page.demand.own_tier);
            let page = &page;
            unlisted.retain(|domain| !is_within(&page.host, domain));
            let before = plan.to_fetch;
            forecast.count(&row.url, page, &requests, &mut plan);
            if plan.to_fetch > before
                && needs_pricing
                && let Err(refusal) = pricing.add(
                    &requests
                        .of(&row.url, &page.host, page.own.as_ref(), Role::Record)
                        .at_tier(page.demand.own_tier.unwrap_or(requests.tier())),
                )
            {
                plan.to_fetch = before;
                return Err(refusal.explanation().to_string());
            }
            Ok(())
        };
        let survey = Survey::of_pages(list, &columns, &requests, count)?;
        check_repeats(list, &survey.layout, &self.row_options)?;
        plan.unlisted_hosts = unlisted.into_iter().map(Into::into).collect();
        plan.option_like_columns = self.row_options.undecided_in(&survey.layout);
        Ok(Preview {
            survey,
            plan,
            estimates: pricing.estimates,
            prices: pricing.prices,
            quotes: client.quotes_for(&self.options)?,
        })
    }
}

/// A page's tier must serve every row that names it.
fn tiers_of_pages(
    list: &List,
    columns: &OptionColumns,
    requests: &Requests,
) -> Result<HashMap<PageKey, Tier>> {
    let mut tiers = HashMap::new();
    list.read(|row| {
        if let Some(page) = KeyedRow::with_options(row, columns, requests).page {
            let tier = page.demand.own_tier.unwrap_or(requests.tier());
            tiers
                .entry(page.key)
                .and_modify(|earlier: &mut Tier| *earlier = earlier.with(tier))
                .or_insert(tier);
        }
        Ok::<_, Error>(())
    })?;
    Ok(tiers)
}

/// Groups pages by what they are expected to cost.
struct Pricing<'a> {
    client: &'a Client,
    escalation: Option<Escalation>,
    /// For the options that were met last.
    estimators: Vec<(PageOptions, Estimator)>,
    estimates: Vec<(Estimate, u64)>,
    prices: Vec<(Name, Quote, u64)>,
}

impl Pricing<'_> {
    const ESTIMATORS_KEPT: usize = 64;

    fn add(&mut self, request: &Request) -> Result<(), surefetch::Error> {
        let Some(escalation) = self.escalation.as_ref().filter(|_| request.is_get()) else {
            let (provider, quote) = self.client.quotes(request)?.swap_remove(0);
            match self
                .prices
                .iter_mut()
                .find(|group| (&group.0, group.1) == (&provider, quote))
            {
                Some((.., pages)) => *pages += 1,
                None => self.prices.push((provider, quote, 1)),
            }
            return Ok(());
        };
        let known = self
            .estimators
            .iter()
            .position(|(options, _)| *options == request.options);
        if known.is_none() {
            self.estimators.truncate(Pricing::ESTIMATORS_KEPT);
            self.estimators.insert(
                0,
                (
                    request.options.clone(),
                    self.client.estimator(request, escalation)?,
                ),
            );
        }
        let added = self.estimators[known.unwrap_or(0)]
            .1
            .of(&Target::parse(&request.url)?);
        let is_alike = |group: &Estimate| {
            (&group.provider, group.tier, group.quote) == (&added.provider, added.tier, added.quote)
        };
        match self.estimates.iter_mut().find(|(group, _)| is_alike(group)) {
            Some((_, pages)) => *pages += 1,
            None => self.estimates.push((added, 1)),
        }
        Ok(())
    }
}
