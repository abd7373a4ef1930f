//! Makes a report in one pass over the pages and one over the attempts.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::figures::{HostFigures, Report, RunFigures};
use super::learning::Learning;
use super::status::status;
use super::tally::Tally;
use super::wording::Examples;
use crate::error::Result;
use crate::model::Millis;
use crate::model::record::Outcome;
use crate::model::when::whole_seconds;
use crate::store::{ListInfo, Store, View};

pub(crate) fn report(
    store: &mut Store,
    view: &View,
    list: &ListInfo,
    by_host: bool,
) -> Result<Report> {
    let mut tallies: IndexMap<String, Tally> = IndexMap::new();
    // Each page's id and its host's place among the tallies, in order of id.
    let mut host_of_page = Vec::new();
    let mut total = Tally::default();
    let mut status = status(store, view, list, |page, outcome| {
        let is_shown = page.copies > 0 && matches!(outcome, Outcome::Ok | Outcome::ParseFailed);
        let rows = page.rows();
        let state = page.work.state;
        let tier = state
            .tier
            .filter(|_| is_shown && state.newest == state.last_attempt);
        total.add_page(tier);
        if by_host {
            let host = tallies.entry(page.host);
            host_of_page.push((page.id, host.index()));
            let tally = host.or_default();
            tally.outcomes.add(outcome, rows);
            tally.add_page(tier);
        }
    })?;

    total.outcomes = status.outcomes;
    let mut learning = Learning::default();
    let mut examples = Examples::default();
    let mut runs: BTreeMap<i64, (Millis, Tally)> = BTreeMap::new();
    store.scan_attempts(view, |attempt| {
        examples.note(attempt.code.as_deref(), attempt.details);
        let (_, run) = runs
            .entry(attempt.run)
            .or_insert_with(|| (attempt.sent_at, Tally::default()));
        run.add_spend(&attempt, view.books());
        let in_vain = learning.in_vain(&attempt);
        let at = host_of_page.binary_search_by_key(&attempt.page, |(page, _)| *page);
        let host = at.ok().map(|at| &mut tallies[host_of_page[at].1]);
        for tally in host.into_iter().chain([&mut total]) {
            tally.add(&attempt, view.books());
            if let Some(in_vain) = &in_vain {
                tally.add_learning(in_vain);
            }
        }
    })?;

    // Where rows show a code, its words are theirs.
    let shown = std::mem::replace(&mut status.meanings, examples.messages(store)?);
    status.meanings.extend(shown);

    let mut hosts = Vec::new();
    for (host, tally) in tallies {
        if !tally.is_empty() {
            hosts.push(HostFigures {
                host,
                figures: tally.figures(),
            });
        }
    }
    hosts.sort_by(|one, other| one.host.cmp(&other.host));
    Ok(Report {
        status,
        total: total.figures(),
        hosts,
        history: runs
            .into_values()
            .filter(|(_, run)| !run.is_empty())
            .map(run_figures)
            .collect(),
    })
}

fn run_figures((began, run): (Millis, Tally)) -> RunFigures {
    let figures = run.figures();
    RunFigures {
        began: whole_seconds(began),
        requests: figures.requests,
        pages: figures
            .providers
            .iter()
            .map(|provider| provider.pages)
            .sum(),
        spent: figures.spent,
    }
}
