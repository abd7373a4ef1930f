//! Reading a job: its records, its changes and its report. None of this needs a key or costs anything.

use std::collections::BTreeSet;
use std::io::Write;

use rayon::prelude::*;
use surefetch::{Format, PageOptions};
use surefetch_page::{Conversion, Markup, PageCheck, Selectors};

use crate::diff::{Diff, Differences};
use crate::error::{Error, Result};
use crate::export::{self, Export, Exported, Output};
use crate::model::check::{CheckRules, Grounds};
use crate::model::record::{Lens, Outcome, Record};
use crate::model::when::When;
use crate::records::{Entry, Reader, Versions};
use crate::report::{self, Report, Status};
use crate::store::{Access, Address, ListInfo, Store};

/// An open job. Every method blocks.
pub struct Job {
    pub(crate) store: Store,
    pub(crate) list: ListInfo,
    address: Address,
    is_writable: bool,
    /// The check to read it with, in place of its last run's.
    own_check: Option<CheckRules>,
    /// How its pages are written. It starts as its last run left it.
    pub shape: Shape,
}

/// How pages are written.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Shape {
    /// As Markdown or plain text, which is made from the stored HTML.
    pub conversion: Option<Conversion>,
    /// JSON Lines get no `body`.
    pub omits_bodies: bool,
}

impl Shape {
    fn of(list: &ListInfo) -> Shape {
        Shape {
            conversion: list.conversion,
            omits_bodies: false,
        }
    }

    /// A record as a line of JSON.
    pub fn json_line(&self, record: &Record) -> Vec<u8> {
        if self.omits_bodies {
            record.json_line_without_body()
        } else {
            record.json_line()
        }
    }

    /// Has a single call buy HTML where its format is made here, and says what to make of that.
    pub fn convert_here(options: &mut PageOptions, main_content: bool) -> Option<Conversion> {
        let conversion =
            Shape::conversion_to(options.format, main_content).filter(|_| !options.extract)?;
        options.format = Format::Html;
        Some(conversion)
    }

    /// What to make here for this format. The main content of a page with no format is given as Markdown.
    pub fn conversion_to(format: Format, main_content: bool) -> Option<Conversion> {
        let markup = match format {
            Format::Markdown => Markup::Markdown,
            Format::Html if main_content => Markup::Markdown,
            Format::Text => Markup::Text,
            _ => return None,
        };
        Some(Conversion {
            markup,
            main_content,
        })
    }
}

impl Job {
    /// Opens an existing job to read it, even while it runs.
    pub fn open(address: &Address) -> Result<Job> {
        let mut store = Store::open(address, Access::Read, None)?;
        let list = store
            .list()?
            .ok_or_else(|| Error::NoList(address.to_string()))?;
        Ok(Job {
            shape: Shape::of(&list),
            store,
            list,
            address: address.clone(),
            is_writable: false,
            own_check: None,
        })
    }

    pub(crate) fn of_writer(store: Store, address: Address, list: ListInfo) -> Job {
        Job {
            shape: Shape::of(&list),
            store,
            list,
            address,
            is_writable: true,
            own_check: None,
        }
    }

    /// The `given` selectors, or if there are none, those that the list was last run with.
    pub fn selectors_or_last(&self, given: Selectors) -> Result<Selectors> {
        if given.is_empty() {
            return Ok(Selectors::parse(&self.list.selectors)?.for_each(self.list.each.as_deref())?);
        }
        check_selectable(
            &PageCheck::default().with_fields(given.clone()),
            &self.list.options,
        )?;
        Ok(given)
    }

    /// Reads the job with this check from now on, in place of its last run's. The job itself stays as it is.
    pub fn read_with(&mut self, check: &PageCheck) {
        self.own_check = Some(CheckRules::of(check));
    }

    fn lens_with(&mut self, selectors: &Selectors) -> Result<Lens> {
        let (grounds, ceiling) = self.store.grounds_and_ceiling()?;
        let check = self
            .own_check
            .as_ref()
            .unwrap_or(&grounds.rules)
            .with_fields(selectors)?;
        Ok(Lens {
            judges_again: Grounds::of(&check) != grounds,
            has_escalated: ceiling.is_some(),
            conversion: self.shape.conversion,
            check,
        })
    }

    /// The hosts that have a selector or options of their own, and no row in the list.
    pub fn unlisted_hosts(&mut self, selectors: &Selectors) -> Result<Vec<String>> {
        let mut unlisted = Vec::new();
        let hosts: BTreeSet<_> = selectors
            .hosts()
            .chain(self.list.hosts.keys().map(String::as_str))
            .collect();
        // A crawl may yet find them.
        for host in hosts.into_iter().filter(|_| self.list.follow.is_none()) {
            if !self.store.has_host(host)? {
                unlisted.push(host.to_owned());
            }
        }
        Ok(unlisted)
    }

    /// Refuses an output that cannot be written, or that would replace the input or the job.
    pub fn check_output(&self, output: &Output) -> Result<()> {
        let mut protected = Vec::from_iter(self.list.path.as_deref());
        if let Address::File(path) = &self.address {
            protected.push(path);
        }
        output.check(protected)
    }

    /// Writes the records from the stored pages, on all cores. Without an output it only counts them.
    ///
    /// A job that has just run also notes which pages lack a field, for its report.
    pub fn export(
        &mut self,
        output: Option<&Output>,
        selectors: &Selectors,
        versions: Versions,
    ) -> Result<Exported> {
        if let Some(output) = output {
            self.check_output(output)?;
        }
        if let Some(stored) = Shape::conversion_to(self.list.options.format, false)
            && self.shape.conversion.is_some_and(|wanted| wanted != stored)
        {
            return Err(Error::ConversionNeedsHtml);
        }
        let lens = &self.lens_with(selectors)?;
        let exported = Export {
            list: &self.list,
            output,
            lens,
            omits_bodies: self.shape.omits_bodies,
            versions,
        }
        .write(&mut self.store)?;
        if self.is_writable && versions == Versions::Current {
            self.store.mark_missing_fields(&exported.new_marks)?;
        }
        Ok(exported)
    }

    /// Writes what the newest run has changed, or else all that has changed `since` a moment.
    pub fn diff(
        &mut self,
        output: &Output,
        selectors: &Selectors,
        since: Option<When>,
    ) -> Result<Differences> {
        self.check_output(output)?;
        Diff::new(&mut self.store, &self.list, selectors, since)?.write(&mut self.store, output)
    }

    /// Up to `most` records after the row `after`, with their pages. There are none only at the list's end.
    pub fn records(&mut self, after: u64, most: u64, selectors: &Selectors) -> Result<Vec<Record>> {
        let entries = self.entries(after, most)?;
        self.unpack(&entries, selectors)
    }

    /// The next few records after the row `after` that have one of these outcomes. There are none only at the list's end.
    pub fn records_with(
        &mut self,
        outcomes: &[Outcome],
        mut after: u64,
        selectors: &Selectors,
    ) -> Result<Vec<Record>> {
        const RECORDS_AT_ONCE: usize = 20;
        // Only the page can tell whether it lacks a field.
        let may_have = |entry: &Entry| {
            outcomes.contains(&entry.outcome)
                || (entry.outcome == Outcome::Ok && outcomes.contains(&Outcome::ParseFailed))
        };
        loop {
            let mut entries = self.entries(after, u64::MAX)?;
            let Some(last) = entries.last() else {
                return Ok(Vec::new());
            };
            after = last.row.number;
            entries.retain(may_have);
            for some in entries.chunks(RECORDS_AT_ONCE) {
                let mut records = self.unpack(some, selectors)?;
                records.retain(|record| outcomes.contains(&record.outcome));
                if !records.is_empty() {
                    return Ok(records);
                }
            }
        }
    }

    /// The URL in its first row.
    pub fn first_url(&mut self) -> Result<Option<String>> {
        Ok(self.store.rows(0, 1)?.pop().map(|(row, _)| row.url))
    }

    pub(crate) fn entries(&mut self, after: u64, most: u64) -> Result<Vec<Entry>> {
        Reader::new(&mut self.store, &self.list, Versions::Current, after)?
            .next(&mut self.store, most)
    }

    pub(crate) fn unpack(
        &mut self,
        entries: &[Entry],
        selectors: &Selectors,
    ) -> Result<Vec<Record>> {
        let lens = self.lens_with(selectors)?;
        let bodies = self
            .store
            .bodies(entries.iter().filter_map(Entry::body_id))?;
        entries
            .par_iter()
            .map(|entry| entry.record(&self.list.layout, &lens, Some(&bodies)))
            .collect()
    }

    /// How the rows stand, and what counts against the cap.
    pub fn status(&mut self) -> Result<Status> {
        let view = self.store.view(self.list.options.tier())?;
        let mut status = report::status(&mut self.store, &view, &self.list, |_, _| {})?;
        status.job = self.address.to_string();
        Ok(status)
    }

    /// Outcomes, errors, latency and spend, in total and, with `by_host`, for each host.
    pub fn report(&mut self, by_host: bool) -> Result<Report> {
        let view = self.store.view(self.list.options.tier())?;
        let mut report = report::report(&mut self.store, &view, &self.list, by_host)?;
        report.status.job = self.address.to_string();
        Ok(report)
    }

    /// Writes every request of every run as CSV, to reconcile with a provider's bill.
    pub fn write_requests(&mut self, out: impl Write) -> Result<()> {
        export::write_requests(&mut self.store, out)
    }
}

/// Refuses a format in which there are no elements to select.
pub fn check_selectable(check: &PageCheck, options: &PageOptions) -> Result<()> {
    let is_html = options.format == Format::Html && !options.extract;
    let has_selectors =
        !check.fields().is_empty() || check.required().chain(check.rejected()).next().is_some();
    if is_html || !has_selectors {
        return Ok(());
    }
    Err(Error::SelectorsNeedHtml)
}
