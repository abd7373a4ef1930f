//! Stores a source's listing of results, and downloads the pages that the job lacks.

use std::collections::HashMap;
use std::path::Path;

use futures_util::{StreamExt, stream};
use serde_json::Value;
use surefetch::{Body, ErrorKind, Name, PageKey, Target};
use surefetch_page::Selectors;

use crate::error::Result;
use crate::input::List;
use crate::job::Job;
use crate::model::goal::Setback;
use crate::model::page::Verdict;
use crate::model::record::{Fetch, Outcome, Problem};
use crate::store::{
    Access, Address, Ended, Imported, KeyedRow, Labels, ListInfo, Source, Store, imported_key,
};

const DOWNLOADS_AT_ONCE: usize = 8;
const STORED_TOGETHER: usize = 64;

/// A job file that takes the results of a Batch job or a crawl.
pub struct Import {
    store: Store,
    address: Address,
    selectors: Selectors,
    /// The list that was submitted, to get a record for each of its rows. Without it, each result is a row.
    pub list: Option<List>,
    /// Whether to download the pages too. It starts as true.
    pub with_pages: bool,
}

/// The results that a source has now.
pub(super) struct Listing<T> {
    pub provider: Name,
    /// Pages stored under another edition, such as a schedule's earlier run, are out of date.
    pub edition: String,
    /// The names of each result's ids.
    pub id_columns: &'static [&'static str],
    pub results: Vec<Listed<T>>,
}

pub(super) struct Listed<T> {
    pub url: String,
    /// They become the record's `input`.
    pub ids: Vec<Value>,
    /// `None` while it is pending.
    pub fetch: Option<Fetch>,
    pub is_gone: bool,
    /// What is needed to download its page, if it has one.
    pub link: Option<T>,
}

/// A result that the job does not have yet.
struct Missing<T> {
    page: i64,
    result: Listed<T>,
}

impl Import {
    /// Opens the job at this path, creating it if need be.
    pub fn open(path: &Path, selectors: Selectors) -> Result<Import> {
        let address = Address::File(path.into());
        Ok(Import {
            store: Store::open(&address, Access::Create, None)?,
            address,
            selectors,
            list: None,
            with_pages: true,
        })
    }

    /// The job, unless it has never had a result.
    pub fn into_job(mut self) -> Result<Option<Job>> {
        let list = self.store.list()?;
        Ok(list.map(|list| Job::of_writer(self.store, self.address, list)))
    }

    /// Returns the errors of the downloads that failed.
    pub(super) async fn store<T>(
        &mut self,
        listing: Listing<T>,
        download: impl AsyncFn(&T) -> Result<Body, surefetch::Error>,
    ) -> Result<Vec<surefetch::Error>> {
        if listing.results.is_empty() {
            return Ok(Vec::new());
        }
        self.load(&listing)?;
        self.store.begin_edition(&listing.edition)?;
        let missing = self.missing(listing.results)?;

        let with_pages = self.with_pages;
        let with_body = async |missing: Missing<T>| {
            let body = match &missing.result.link {
                Some(link) if with_pages => download(link).await.map(Some),
                _ => Ok(None),
            };
            (missing, body)
        };
        let downloads = stream::iter(missing)
            .map(&with_body)
            .buffer_unordered(DOWNLOADS_AT_ONCE);
        let mut groups = std::pin::pin!(downloads.ready_chunks(STORED_TOGETHER));
        let mut errors = Vec::new();
        while let Some(group) = groups.next().await {
            let mut imported = Vec::new();
            let mut account_failure = None;
            for (Missing { page, result }, body) in group {
                let (ended, body) = match body {
                    Ok(body) => (result.ended(body.as_ref()), body),
                    Err(error) => {
                        // The purchase is booked when its page comes, so that it is booked once.
                        let ended = Ended::unsent(Problem::from(&error), Verdict::Transient);
                        if error.kind() == ErrorKind::Account {
                            account_failure = Some(error);
                        } else {
                            errors.push(error);
                        }
                        (ended, None)
                    }
                };
                imported.push(Imported {
                    page,
                    provider: listing.provider.clone(),
                    ended,
                    body,
                });
            }
            self.store.import(imported)?;
            if let Some(error) = account_failure {
                return Err(error.into());
            }
        }
        Ok(errors)
    }

    fn load<T>(&mut self, listing: &Listing<T>) -> Result<ListInfo> {
        let info = ListInfo {
            source: Source::Import,
            selectors: self.selectors.written().into(),
            ..ListInfo::default()
        };
        if let Some(list) = &self.list {
            return self.store.load(list, info, |row| {
                KeyedRow::new(row, |target| imported_key(target, 0))
            });
        }
        let rows = listing
            .results
            .iter()
            .map(|result| (result.url.clone(), result.ids.clone()));
        let mut keys = Keys::default();
        self.store
            .load(&List::of_table(listing.id_columns, rows), info, |row| {
                KeyedRow::new(row, |target| keys.next(target))
            })
    }

    /// Leaves out the results that are pending, that no row names, and that are stored as they are now.
    fn missing<T>(&mut self, results: Vec<Listed<T>>) -> Result<Vec<Missing<T>>> {
        let mut keys = Keys::default();
        let mut keyed = Vec::new();
        for result in results {
            if let Ok(target) = Target::parse(&result.url) {
                keyed.push((keys.next(&target), result));
            }
        }
        let view = self.store.view(Default::default())?;
        let pages = self.store.pages(keyed.iter().map(|(key, _)| *key))?;
        let failures = pages
            .values()
            .filter(|page| page.work.state.verdict != Some(Verdict::Good));
        let failures = self
            .store
            .attempts(failures.filter_map(|page| page.work.state.last_attempt))?;

        let mut missing = Vec::new();
        for (key, result) in keyed {
            let (Some(page), Some(fetch)) = (pages.get(&key), &result.fetch) else {
                continue;
            };
            let shown = view.show(&page.work);
            let is_stored = match (shown.setback, &fetch.error) {
                (Some(Setback::Failure { attempt, .. }), Some(problem)) => failures
                    .get(&attempt)
                    .is_some_and(|stored| stored.end.code.as_ref() == Some(&problem.code)),
                _ => shown.outcome == Outcome::Ok,
            };
            if !is_stored {
                missing.push(Missing {
                    page: page.id,
                    result,
                });
            }
        }
        Ok(missing)
    }
}

impl<T> Listed<T> {
    fn ended(self, body: Option<&Body>) -> Ended {
        let fetch = self.fetch.unwrap_or_default();
        let charge = fetch.charge;
        let verdict = match fetch.error {
            None => Verdict::Good,
            Some(_) if charge.may_cost() => Verdict::Charged,
            Some(_) => Verdict::Refused,
        };
        let mut ended = Ended::new(
            fetch,
            charge,
            &self.url,
            Labels {
                content_type: body.and_then(|body| body.content_type.clone()),
                headers: Vec::new(),
            },
        );
        ended.end.verdict = Some(verdict);
        ended.end.is_gone = self.is_gone;
        ended
    }
}

/// Two results for one URL may differ in body or options, and each was paid for, so each gets a key of its own.
#[derive(Default)]
struct Keys(HashMap<PageKey, u64>);

impl Keys {
    fn next(&mut self, target: &Target) -> PageKey {
        let count = self.0.entry(imported_key(target, 0)).or_default();
        *count += 1;
        imported_key(target, *count - 1)
    }
}
