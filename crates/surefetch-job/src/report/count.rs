//! Makes a report in one pass over the pages and one over the attempts.

use indexmap::IndexMap;

use super::figures::{HostFigures, Report};
use super::status::status;
use super::tally::Tally;
use crate::error::Result;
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
    let status = status(store, view, list, |page, outcome| {
        if by_host {
            let host = tallies.entry(page.host);
            host_of_page.push((page.id, host.index()));
            host.or_default().outcomes.add(outcome, page.copies);
        }
    })?;

    let mut total = Tally::default();
    total.outcomes = status.outcomes;
    store.scan_attempts(view, |attempt| {
        total.add(&attempt, view.books());
        if let Ok(at) = host_of_page.binary_search_by_key(&attempt.page, |(page, _)| *page) {
            let (_, host) = host_of_page[at];
            tallies[host].add(&attempt, view.books());
        }
    })?;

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
    })
}
