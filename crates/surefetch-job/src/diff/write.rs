//! Reads what each comparison asks for, and writes the differences in the list's order.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;

use indexmap::IndexMap;
use rayon::prelude::*;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use surefetch_page::{Reading, Selection, Selectors};

use super::compare::{
    Change, Difference, Evidence, Extraction, Finding, Sighting, Values, Wanting,
};
use crate::error::{Error, Result};
use crate::export::table::{self, Table};
use crate::export::{Cell, Output, write_to};
use crate::input::parse_cells;
use crate::json::to_json;
use crate::model::Millis;
use crate::model::page::Verdict;
use crate::model::when::When;
use crate::records::{Bodies, BodyRef, input_of, rows_with_histories};
use crate::store::{Attempt, ListInfo, ListedPage, Store, StoredRow, in_batches};

const COLUMNS: [&str; 4] = ["change", "field", "old", "new"];

/// What a diff found, counted in rows of the list.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Differences {
    /// The rows that differ, by how.
    pub changes: BTreeMap<Change, u64>,
    /// The rows that do not.
    pub same: u64,
    /// The rows with no newer page to compare.
    pub not_fetched: u64,
    /// The rows whose newer page lacks a required field.
    pub lacking_field: u64,
    /// The rows with a page that was pruned or is damaged, so that a change may have been missed.
    pub unreadable: u64,
}

#[derive(Serialize)]
struct Line<'a> {
    url: &'a str,
    change: Change,
    field: &'a Option<String>,
    old: &'a Value,
    new: &'a Value,
    input: &'a IndexMap<String, Box<RawValue>>,
}

/// What parts the older attempts from the newer.
#[derive(Clone, Copy)]
enum Boundary {
    FirstAttempt(i64),
    Moment(Millis),
}

impl Boundary {
    fn precedes(self, attempt: &Attempt) -> bool {
        match self {
            Boundary::FirstAttempt(first) => attempt.id >= first,
            Boundary::Moment(moment) => attempt.at() > moment,
        }
    }
}

/// A page that is being compared.
#[derive(Default)]
struct Case {
    url: String,
    /// An attempt that brought each of its bodies.
    brought_by: HashMap<i64, Attempt>,
    evidence: Evidence,
}

impl Case {
    fn set_history(&mut self, history: Vec<Attempt>, boundary: Boundary) {
        self.evidence.before.clear();
        self.evidence.after.clear();
        for attempt in history {
            let side = if boundary.precedes(&attempt) {
                &mut self.evidence.after
            } else {
                &mut self.evidence.before
            };
            match (attempt.end.verdict, attempt.end.body) {
                (Some(Verdict::Good), Some(body)) => {
                    side.push(Sighting::Page { body });
                    self.brought_by.insert(body, attempt);
                }
                _ if attempt.end.is_gone => side.push(Sighting::Gone),
                _ => {}
            }
        }
    }
}

pub(crate) struct Diff<'a> {
    list: &'a ListInfo,
    selectors: &'a Selectors,
    boundary: Boundary,
    /// The first attempt of the last run before the boundary. Most pages need no earlier one.
    first_recent: i64,
}

impl<'a> Diff<'a> {
    /// Without `since`, it holds the newest run against what was known before it.
    pub fn new(
        store: &mut Store,
        list: &'a ListInfo,
        selectors: &'a Selectors,
        since: Option<When>,
    ) -> Result<Diff<'a>> {
        let (boundary, run_before) = match (since, store.last_run()?) {
            (Some(When(moment)), _) => (Boundary::Moment(moment), store.run_at(moment)?),
            (None, Some(newest)) => (
                Boundary::FirstAttempt(newest.row.first_attempt),
                store.run_before(newest.id)?,
            ),
            (None, None) => (Boundary::FirstAttempt(0), None),
        };
        Ok(Diff {
            list,
            selectors,
            boundary,
            first_recent: run_before.map_or(0, |run| run.row.first_attempt),
        })
    }

    pub fn write(&self, store: &mut Store, output: &Output) -> Result<Differences> {
        if let Output::Folder(_) = output {
            return Err(Error::DiffToFolder);
        }
        store.expect_rows()?;
        let at_once = rows_with_histories(&store.view(self.list.options.tier())?);
        write_to(Some(output), |out| {
            let mut table = Table::of(Some(output), &self.list.layout, COLUMNS)?;
            let mut counts = Differences::default();
            let mut after = 0;
            loop {
                let rows = store.rows(after, at_once)?;
                let Some((last, _)) = rows.last() else { break };
                after = last.number;
                let findings = self.compare(store, &rows)?;
                for (row, page) in &rows {
                    let Some(page) = page else { continue };
                    let finding = &findings[&page.id];
                    counts.add(finding);
                    match (finding, &mut table) {
                        (Finding::Differs(differences), Some(table)) => {
                            self.write_rows(table, row, differences)?
                        }
                        (Finding::Differs(differences), None) => {
                            self.write_json(out, row, differences)?
                        }
                        _ => {}
                    }
                }
            }
            if let Some(table) = table {
                table.finish(out)?;
            }
            Ok(counts)
        })
    }

    /// Compares these rows' pages in rounds, each of which reads what the last one found wanting.
    fn compare(
        &self,
        store: &mut Store,
        rows: &[(StoredRow, Option<ListedPage>)],
    ) -> Result<HashMap<i64, Finding>> {
        let mut cases = HashMap::new();
        for (row, page) in rows {
            if let Some(page) = page {
                cases.insert(
                    page.id,
                    Case {
                        url: row.url.clone(),
                        ..Case::default()
                    },
                );
            }
        }
        let pages = cases.keys().copied().collect();
        self.read_histories(store, &mut cases, pages, self.first_recent)?;
        let mut findings = HashMap::new();
        while !cases.is_empty() {
            let mut wanted_bodies = Vec::new();
            let mut wanted_histories = Vec::new();
            for (&page, case) in &cases {
                match case.evidence.compare() {
                    Ok(finding) => drop(findings.insert(page, finding)),
                    Err(Wanting::Body(body)) => wanted_bodies.push(case.brought_by[&body].clone()),
                    Err(Wanting::WholeHistory) => wanted_histories.push(page),
                }
            }
            cases.retain(|page, _| !findings.contains_key(page));
            self.read_histories(store, &mut cases, wanted_histories, 0)?;
            self.read_bodies(store, &mut cases, &wanted_bodies)?;
        }
        Ok(findings)
    }

    fn read_histories(
        &self,
        store: &mut Store,
        cases: &mut HashMap<i64, Case>,
        pages: Vec<i64>,
        first: i64,
    ) -> Result<()> {
        let mut histories = store.histories(pages.iter().copied(), first)?;
        for page in pages {
            let case = cases.entry(page).or_default();
            case.set_history(histories.remove(&page).unwrap_or_default(), self.boundary);
            case.evidence.is_whole = first <= 1;
        }
        Ok(())
    }

    fn read_bodies(
        &self,
        store: &mut Store,
        cases: &mut HashMap<i64, Case>,
        attempts: &[Attempt],
    ) -> Result<()> {
        let details = store.details(attempts.iter().filter_map(|attempt| attempt.end.details))?;
        let mut wanted = Vec::new();
        for attempt in attempts {
            let own = attempt
                .end
                .details
                .and_then(|id| details.get(&id))
                .cloned()
                .unwrap_or_default();
            wanted.extend(BodyRef::of(attempt, &own).map(|body| (attempt.start.page, body)));
        }
        for batch in in_batches(wanted, |(_, body)| body.size) {
            let bodies = store.bodies(batch.iter().map(|(_, body)| body.id))?;
            let extractions: Vec<_> = batch
                .par_iter()
                .map(|(page, body)| self.read(&cases[page].url, body, &bodies))
                .collect();
            for ((page, body), reading) in batch.iter().zip(extractions) {
                cases
                    .entry(*page)
                    .or_default()
                    .evidence
                    .extractions
                    .insert(body.id, reading);
            }
        }
        Ok(())
    }

    fn read(&self, url: &str, stored: &BodyRef, bodies: &Bodies) -> Extraction {
        if self.selectors.is_empty()
            && let Some(body) = bodies.get(&stored.id)
        {
            return Extraction::Complete(Values {
                checksum: body.checksum(),
                ..Values::default()
            });
        }
        let Ok(body) = stored.unpack(bodies) else {
            return Extraction::Unreadable;
        };
        let page = Reading::new(url, &body).found_at(stored.final_url.as_deref());
        match self.selectors.apply(&page) {
            Ok(selections) if self.selectors.missing(&selections).is_empty() => {
                Extraction::Complete(self.in_one(selections))
            }
            _ => Extraction::LacksField,
        }
    }

    /// An item's fields are named as in `price[Kettle]`.
    fn in_one(&self, selections: Vec<Selection>) -> Values {
        let mut all = Values::default();
        if self.selectors.each().is_none() {
            all.fields = selections
                .into_iter()
                .flat_map(|page| page.fields)
                .collect();
            return all;
        }
        let mut by_label: IndexMap<String, Vec<Selection>> = IndexMap::new();
        for (place, item) in (1..).zip(selections) {
            // Items come, go and move, so each is known by its first field where it has others to compare.
            let label = match item.fields.first() {
                Some((_, first)) if item.fields.len() > 1 => {
                    Cell::of_field(first).text().to_owned()
                }
                _ => place.to_string(),
            };
            by_label.entry(label).or_default().push(item);
        }
        for (label, mut namesakes) in by_label {
            // Namesakes that only swap places are no change.
            namesakes.sort_by_cached_key(|item| to_json(&item.fields));
            for (count, item) in (1..).zip(namesakes) {
                let named = |field: &String| match count {
                    1 => format!("{field}[{label}]"),
                    _ => format!("{field}[{label} #{count}]"),
                };
                all.unknown.extend(item.missing.iter().map(named));
                for (field, value) in item.fields {
                    all.fields.insert(named(&field), value);
                }
            }
        }
        all
    }

    fn write_json(
        &self,
        out: &mut dyn Write,
        row: &StoredRow,
        differences: &[Difference],
    ) -> Result<()> {
        let input = &input_of(row, &self.list.layout)?;
        for Difference {
            change,
            field,
            old,
            new,
        } in differences
        {
            writeln!(
                out,
                "{}",
                to_json(&Line {
                    url: &row.url,
                    change: *change,
                    field,
                    old,
                    new,
                    input
                })
            )?;
        }
        Ok(())
    }

    fn write_rows(
        &self,
        table: &mut Table,
        row: &StoredRow,
        differences: &[Difference],
    ) -> Result<()> {
        let cells = parse_cells(row.cells.as_deref(), &row.url)?;
        for Difference {
            change,
            field,
            old,
            new,
        } in differences
        {
            let added = [
                Cell::Text(change.as_str().into()),
                Cell::Text(field.clone().unwrap_or_default()),
                Cell::of_field(old),
                Cell::of_field(new),
            ];
            table.add(&table::row(&self.list.layout, &cells, added))?;
        }
        Ok(())
    }
}

impl Differences {
    fn add(&mut self, finding: &Finding) {
        let count = match finding {
            Finding::Differs(differences) => self.changes.entry(differences[0].change).or_default(),
            Finding::Same => &mut self.same,
            Finding::NotFetched => &mut self.not_fetched,
            Finding::LacksField => &mut self.lacking_field,
            Finding::Unreadable => &mut self.unreadable,
        };
        *count += 1;
    }
}
