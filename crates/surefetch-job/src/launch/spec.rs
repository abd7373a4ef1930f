//! From a description of a job to a worker that has joined it.

use std::collections::BTreeMap;

use surefetch::{CancellationToken, Client, Format, PageOptions, Request};
use surefetch_page::{Conversion, Selectors};
use tokio::runtime::Handle;
use tokio_util::sync::DropGuard;

use super::handle::JobHandle;
use crate::crawl::{Follow, Rules};
use crate::error::{Error, Result};
use crate::export::Output;
use crate::input::{List, RowOptions};
use crate::job::{Job, Shape, check_selectable};
use crate::model::demand::Role;
use crate::model::requests::{Overrides, Requests};
use crate::model::terms::{Halt, Terms};
use crate::records::Versions;
use crate::runner::{self, Assignment, Progress, Switches};
use crate::store::{Access, Address, KeyedRow, ListInfo, Plan, Source, Store};

/// A job as its user describes it.
#[non_exhaustive]
pub struct JobSpec {
    /// Where it is kept.
    pub address: Address,
    /// Its rows. Without them it resumes or joins the stored job, and takes from that what is not given here.
    pub list: Option<List>,
    /// Which page to get for each URL, and at which tier.
    pub options: PageOptions,
    /// Other options for some hosts, each with its subdomains.
    pub hosts: BTreeMap<String, Overrides>,
    /// The options that each row gives for itself.
    pub row_options: RowOptions,
    /// The links to follow. That needs [`Follow::max_pages`] or a spend cap.
    pub follow: Option<Follow>,
    /// The fields to take from each page.
    pub selectors: Selectors,
    /// What it may spend, and what it buys again.
    pub terms: Terms,
    /// Where its records go when it ends.
    pub output: Option<Output>,
    /// Markdown or text leaves out the navigation and the like.
    pub main_content: bool,
    /// JSON Lines get no `body`.
    pub omits_bodies: bool,
    pub(crate) switches: Switches,
}

/// A worker that has joined its job, and has sent nothing yet.
pub struct Prepared {
    job: Job,
    plan: Plan,
    assignment: Assignment,
    output: Option<Output>,
    handle: JobHandle,
    ends_the_records: DropGuard,
}

/// A worker that has left its job.
#[non_exhaustive]
pub struct Finished {
    /// Why it stopped early, if it did.
    pub halt: Option<Halt>,
    /// What it did.
    pub progress: Progress,
    /// The job, which no other run can use while this is open.
    pub job: Job,
    selectors: Selectors,
    output: Option<Output>,
}

impl JobSpec {
    /// The job at this address, with default options and no cap.
    pub fn new(address: Address, list: Option<List>) -> JobSpec {
        JobSpec {
            address,
            list,
            options: PageOptions::default(),
            hosts: BTreeMap::new(),
            row_options: RowOptions::default(),
            follow: None,
            selectors: Selectors::default(),
            terms: Terms::default(),
            output: None,
            main_content: false,
            omits_bodies: false,
            switches: Switches::default(),
        }
    }

    /// Loads the list, and starts or resumes a run. It blocks, and refuses what it can before the job is touched.
    ///
    /// The job keeps the spend cap, since that covers earlier runs and other workers too.
    pub fn prepare(mut self, client: &Client) -> Result<Prepared> {
        let conversion = self.convert_here(client)?;
        self.check(client)?;
        let mut job = match &self.list {
            Some(list) => self.load(list, conversion, client)?,
            None => self.resume(client)?,
        };
        job.shape.conversion = conversion.or(job.shape.conversion);
        job.shape.omits_bodies = self.omits_bodies;
        if let Some(output) = &self.output {
            job.check_output(output)?;
        }
        let selectors = job.selectors_or_last(self.selectors)?;
        let options = job.list.options.clone();
        client.quotes_for(&options)?;
        self.terms.check = self.terms.check.with_fields(selectors.clone());
        self.terms.providers = client
            .accounts()
            .map(|account| account.name().clone())
            .collect();
        let inherits_terms = self.list.is_none();
        let mut plan = job
            .store
            .join(&options, &self.terms, inherits_terms, |cap| {
                Ok(client.check_cap(cap)?)
            })?;

        plan.unlisted_hosts = job.unlisted_hosts(&selectors)?;
        if !inherits_terms {
            plan.option_like_columns = job.list.row_options.undecided_in(&job.list.layout);
        }
        let requests = job.list.requests();
        let (grounds, ceiling) = job.store.grounds_and_ceiling()?;
        let check = grounds.rules.with_fields(&selectors)?;
        let escalation = ceiling
            .map(|ceiling| job.store.escalation(ceiling))
            .transpose()?;
        let switches = self.switches;
        switches.progress.lock().total = plan.to_fetch;
        let is_over = CancellationToken::new();
        Ok(Prepared {
            job,
            plan,
            handle: JobHandle::new(&switches, self.address, selectors, is_over.clone()),
            assignment: Assignment {
                client: client.clone(),
                requests,
                check,
                escalation,
                deadline: self.terms.deadline,
                switches,
            },
            output: self.output,
            ends_the_records: is_over.drop_guard(),
        })
    }

    /// Markdown and text are made here from HTML, so they are no part of what is bought. Only a job that already holds
    /// the provider's own goes on with those, since it would otherwise buy every page again.
    pub(super) fn convert_here(&mut self, client: &Client) -> Result<Option<Conversion>> {
        let Some(conversion) = Shape::conversion_to(self.options.format, self.main_content) else {
            return Ok(None);
        };
        if self.options.format != Format::Html
            && let Some(mut store) = self.stored()?
            && store.knows_options(&self.options, Source::of(client))?
        {
            if self.main_content {
                return Err(Error::ConversionNeedsHtml);
            }
            return Ok(None);
        }
        self.options.format = Format::Html;
        Ok(Some(conversion))
    }

    pub(super) fn stored(&self) -> Result<Option<Store>> {
        match Store::open(&self.address, Access::Read, None) {
            Ok(store) => Ok(Some(store)),
            Err(Error::NoJobFile(_) | Error::NoJobInDatabase(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Refuses options that do not go together, or that no provider can serve.
    pub(super) fn check(&self, client: &Client) -> Result<()> {
        check_selectable(
            &self.terms.check.clone().with_fields(self.selectors.clone()),
            &self.options,
        )?;
        client.quotes_for(&self.options)?;
        let requests = Requests::new(&self.options, &self.hosts);
        for host in self.hosts.keys() {
            let quoted =
                client.quotes(&requests.of(&format!("https://{host}/"), host, None, Role::Record));
            quoted.map_err(|source| Error::HostOptions {
                host: host.clone(),
                source,
            })?;
        }
        if let Some(follow) = &self.follow {
            self.check_crawl(follow)?;
        }
        if let Some(cap) = self.terms.max_spend {
            client.check_cap(cap)?;
        }
        Ok(())
    }

    fn check_crawl(&self, follow: &Follow) -> Result<()> {
        Rules::of(follow)?;
        if self.options.format != Format::Html
            || self.options.extract
            || !any_request(&self.options).is_get()
        {
            return Err(Error::FollowNeedsHtml);
        }
        if self.list.is_some() && follow.max_pages.is_none() && self.terms.max_spend.is_none() {
            return Err(Error::EndlessCrawl);
        }
        Ok(())
    }

    /// What the job would know of its list before reading it.
    pub(super) fn list_info(
        &self,
        list: &List,
        conversion: Option<Conversion>,
        client: &Client,
    ) -> ListInfo {
        ListInfo {
            fingerprint: list.fingerprint.clone(),
            options: self.options.clone(),
            source: Source::of(client),
            selectors: self.selectors.written().into(),
            each: self.selectors.each().map(Into::into),
            conversion,
            hosts: self.hosts.clone(),
            row_options: self.row_options.clone(),
            follow: self.follow.clone(),
            ..ListInfo::default()
        }
    }

    fn load(&self, list: &List, conversion: Option<Conversion>, client: &Client) -> Result<Job> {
        if let Some(output) = &self.output {
            output.check(list.path.as_deref())?;
        }
        let wanted = self.list_info(list, conversion, client);
        let columns = self.row_options.columns_in(list)?;
        let requests = wanted.requests();
        let mut store = Store::open(&self.address, Access::Create, self.terms.lease)?;
        let list = store.load(list, wanted, |row| {
            KeyedRow::with_options(row, &columns, &requests)
        })?;
        Ok(Job::of_writer(store, self.address.clone(), list))
    }

    fn resume(&self, client: &Client) -> Result<Job> {
        let mut store = Store::open(&self.address, Access::Write, self.terms.lease)?;
        let list = store
            .list()?
            .ok_or_else(|| Error::NoList(self.address.to_string()))?;
        if list.is_on_demand {
            return Err(Error::OnDemand);
        }
        if list.source == Source::Import {
            return Err(Error::Imported);
        }
        let gives_other_options =
            self.options != list.options && self.options != PageOptions::default();
        let gives_other_rules = (self.follow.is_some() && self.follow != list.follow)
            || (!self.hosts.is_empty() && self.hosts != list.hosts)
            || (!self.row_options.is_empty() && self.row_options != list.row_options);
        if gives_other_options || gives_other_rules || list.source != Source::of(client) {
            return Err(Error::OtherOptions);
        }
        Ok(Job::of_writer(store, self.address.clone(), list))
    }
}

impl Prepared {
    /// What it is going to buy. Show [`Plan::notices`] before it runs.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// A handle to follow and to stop it from other threads.
    pub fn handle(&self) -> JobHandle {
        self.handle.clone()
    }

    /// Fetches on `runtime`, and blocks until every page has an outcome or the run is stopped.
    pub fn run(mut self, runtime: &Handle) -> Result<Finished> {
        let halt = runner::run(&mut self.job.store, &self.assignment, runtime)?;
        drop(self.ends_the_records);
        Ok(Finished {
            halt,
            progress: self.handle.progress(),
            job: self.job,
            selectors: self.assignment.check.fields().clone(),
            output: self.output,
        })
    }
}

impl Finished {
    /// Writes the output, and notes for the report which pages lack a field.
    pub fn write_results(&mut self) -> Result<()> {
        if self.output.is_some() || !self.selectors.is_empty() {
            self.job
                .export(self.output.as_ref(), &self.selectors, Versions::Current)?;
        }
        Ok(())
    }
}

fn any_request(options: &PageOptions) -> Request {
    Request::get("https://example.com/").options(options.clone())
}
