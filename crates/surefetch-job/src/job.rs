//! A job: its list, its pages and its books.

use std::io::Write;
use std::time::Duration;

use sha2::{Digest, Sha256};
use surefetch::{Body, PageOptions};

use crate::store::{Access, Kept, ListInfo, State, Store};
use crate::{
    Address, Ended, Error, Fetch, List, ListRow, Outcome, Output, Record, Report, Result, Run,
    Selectors, export, to_json,
};

const DEFAULT_LEASE: Duration = Duration::from_secs(30);

/// An open job.
pub struct Job {
    store: Store,
    address: Address,
    list: Option<ListInfo>,
    is_writable: bool,
}

impl Job {
    /// Opens a job to load and run it, creating it if need be. A file that another run is using is refused.
    ///
    /// `lease` is how long a fleet waits for a silent worker; the default is 30 s.
    pub fn create(address: &Address, lease: Option<Duration>) -> Result<Job> {
        Job::with(address, Access::Create, lease)
    }

    /// Opens an existing job to run it.
    pub fn join(address: &Address, lease: Option<Duration>) -> Result<Job> {
        Job::with(address, Access::Write, lease)
    }

    /// Opens an existing job to read it, even while it runs.
    pub fn open(address: &Address) -> Result<Job> {
        Job::with(address, Access::Read, None)
    }

    fn with(address: &Address, access: Access, lease: Option<Duration>) -> Result<Job> {
        let lease = lease.unwrap_or(DEFAULT_LEASE);
        if !(Duration::from_secs(1)..=Duration::from_secs(24 * 60 * 60)).contains(&lease) {
            return Err(Error::BadLease);
        }
        let mut store = Store::open(address, access, lease)?;
        Ok(Job {
            list: store.list()?,
            store,
            address: address.clone(),
            is_writable: access != Access::Read,
        })
    }

    /// Makes this the job's list. Pages are keyed on URL and options, so those already stored are not bought again.
    ///
    /// `made_up` keeps the sandbox's pages apart from real ones.
    pub fn load(
        &mut self,
        list: &List,
        options: &PageOptions,
        selectors: &Selectors,
        made_up: bool,
    ) -> Result<()> {
        crate::check_selectable(selectors, options)?;
        let variant = variant(options, made_up);
        let info = ListInfo {
            fingerprint: hex::encode(digest(&format!("{}\n{variant}", list.fingerprint))),
            path: list.path.clone(),
            options: options.clone(),
            made_up,
            selectors: selectors.written().into(),
            ..ListInfo::default()
        };
        let keyed = |row: ListRow| {
            let key = row.target.as_ref().ok().map(|url| page_key(&variant, url));
            (row, key)
        };
        self.list = Some(
            self.store
                .add(info, |visit| list.read(|row| visit(keyed(row))))?,
        );
        Ok(())
    }

    /// The page options of the current list, and whether its pages come from the sandbox.
    pub fn options(&self) -> Result<(&PageOptions, bool)> {
        self.info().map(|info| (&info.options, info.made_up))
    }

    /// The selectors that the list was last loaded with.
    pub fn selectors(&self) -> Result<Selectors> {
        Ok(Selectors::parse(&self.info()?.selectors)?)
    }

    /// Fetches what is missing, on `runtime`, and returns when all of it has an outcome or the run is stopped.
    pub fn run(&mut self, run: &Run, runtime: &tokio::runtime::Handle) -> Result<Ended> {
        let options = self.info()?.options.clone();
        crate::run::run(&mut self.store, options, run, runtime)
    }

    /// Tells which rows `run` would not send under these options. Without `run`, it goes by a plain one.
    pub fn settled_urls(
        &mut self,
        options: &PageOptions,
        made_up: bool,
        run: Option<&Run>,
    ) -> Result<impl Fn(&surefetch::Target) -> bool + use<>> {
        let (variant, settled) = (
            variant(options, made_up),
            self.store
                .settled_keys(run.map(Run::reopen).unwrap_or_default())?,
        );
        Ok(move |url: &surefetch::Target| settled.contains(&page_key(&variant, url)))
    }

    /// Stores results that were bought elsewhere, each under a URL of the current list.
    pub fn put(&mut self, results: Vec<(String, Outcome, Fetch, Option<Body>)>) -> Result<()> {
        let info = self.info()?;
        let (variant, mut rows) = (variant(&info.options, info.made_up), Vec::new());
        for (url, outcome, fetch, body) in results {
            let state = match outcome {
                Outcome::Ok => State::Ok,
                Outcome::Pending => State::Pending,
                _ => State::Passing,
            };
            if let Ok(url) = &surefetch::Target::parse(&url) {
                rows.push((
                    page_key(&variant, url),
                    state,
                    fetch,
                    body.map(Kept::new).transpose()?,
                ));
            }
        }
        self.store.put(rows)
    }

    /// Refuses an output that cannot be written, or that would replace the input or the job.
    pub fn check_output(&self, output: &Output) -> Result<()> {
        let job = if let Address::File(path) = &self.address {
            Some(path.as_path())
        } else {
            None
        };
        output.check(
            job.into_iter()
                .chain(self.list.as_ref().and_then(|info| info.path.as_deref())),
        )
    }

    /// Writes a record for each row from the stored pages, on all cores, and counts their outcomes.
    ///
    /// A job that is open to run also notes which pages lack a field, for its report.
    pub fn export(
        &mut self,
        output: Option<&Output>,
        selectors: &Selectors,
    ) -> Result<crate::Outcomes> {
        output.map_or(Ok(()), |output| self.check_output(output))?;
        let info = self.info()?.clone();
        crate::check_selectable(selectors, &info.options)?;
        let (outcomes, missed) = export::export(&mut self.store, &info.layout, output, selectors)?;
        if self.is_writable {
            self.store.set_missed(&missed)?;
        }
        Ok(outcomes)
    }

    /// Up to `most` records after the row `after`, with their pages.
    pub fn records(&mut self, after: u64, most: u64, selectors: &Selectors) -> Result<Vec<Record>> {
        let (layout, mut records) = (self.info()?.layout.clone(), Vec::new());
        self.store.rows((after, most), true, &mut |row| {
            export::record(&row, &layout, selectors).map(|(record, _)| records.push(record))
        })?;
        Ok(records)
    }

    /// Outcomes, errors, latency and spend, in total and, with `by_host`, for each host.
    pub fn report(&mut self, by_host: bool) -> Result<Report> {
        let invalid = self.info()?.invalid;
        Report::of(&mut self.store, self.address.to_string(), invalid, by_host)
    }

    /// Writes every request of every run as CSV, to reconcile with a provider's bill.
    pub fn write_requests(&mut self, out: impl Write) -> Result<()> {
        let mut csv = export::csv_writer(b',', out);
        export::write_row(
            &mut csv,
            [
                "sent_at",
                "provider",
                "request_id",
                "url",
                "result",
                "usd",
                "credits",
            ],
        )?;
        self.store
            .requests(&mut |request| export::write_row(&mut csv, request))?;
        Ok(csv.flush()?)
    }

    fn info(&self) -> Result<&ListInfo> {
        let why = || Error::NoList(self.address.to_string());
        self.list.as_ref().ok_or_else(why)
    }
}

/// The fetch options as part of a page's key. This text must never change, or stored pages would be bought again.
fn variant(options: &PageOptions, made_up: bool) -> String {
    let PageOptions {
        auto,
        render,
        premium,
        country,
        wait_for,
        format,
        extract,
        headers,
        params,
        ..
    } = options;
    let mut headers: Vec<_> = headers
        .iter()
        .map(|(name, value)| (name.to_ascii_lowercase(), value))
        .collect();
    headers.sort();
    let country = country.as_ref().map(|country| country.to_ascii_lowercase());
    to_json(&(
        made_up, auto, render, premium, country, wait_for, format, extract, headers, params,
    ))
}

fn page_key(variant: &str, url: &surefetch::Target) -> [u8; 16] {
    digest(&[variant, url.url().as_str()].concat())
}

pub(crate) fn digest(text: &str) -> [u8; 16] {
    Sha256::digest(text)[..16]
        .try_into()
        .expect("SHA-256 has 32 bytes")
}
