//! ZenRows' Batch and Crawl as sources of results. Neither reports a charge for a page.

use serde_json::Value;
use surefetch::zenrows::Api;
use surefetch::zenrows::batch::Row;
use surefetch::zenrows::crawl::Found;
use surefetch::{Charge, ErrorKind, code};

use super::listing::{Import, Listed, Listing};
use crate::error::Result;
use crate::model::record::{Fetch, Problem};

const PROVIDER: &str = "zenrows";

impl Import {
    /// Takes in a Batch job's results as they stand. Returns how many of them ZenRows no longer keeps.
    pub async fn batch(&mut self, api: &Api, id: &str) -> Result<u64> {
        let batch = api.batch();
        let download = async |row: &Row| Ok(batch.content(id, row).await?.body);
        let mut dead_links_before = usize::MAX;
        loop {
            let rows = batch.results(id).await?;
            let expired = rows.iter().filter(|row| row.status == "expired").count() as u64;
            let errors = self.store(batch_listing(id, rows), download).await?;
            // A new listing brings new links, so it goes round while that helps.
            let dead_links = errors
                .iter()
                .filter(|error| error.code() == code::LINK_EXPIRED)
                .count();
            if dead_links == 0 || dead_links >= dead_links_before {
                return Ok(expired);
            }
            dead_links_before = dead_links;
        }
    }

    /// Takes in a crawl's results as they stand.
    pub async fn crawl(&mut self, api: &Api, id: &str) -> Result<()> {
        let crawls = api.crawl();
        let results = crawls
            .results(id)
            .await?
            .into_iter()
            .map(crawl_result)
            .collect();
        let listing = Listing {
            provider: PROVIDER.into(),
            edition: id.into(),
            id_columns: &[],
            results,
        };
        let download =
            async |found: &Found| Ok(crawls.content(found).await?.unwrap_or_default().body);
        self.store(listing, download).await?;
        Ok(())
    }
}

fn batch_listing(id: &str, mut rows: Vec<Row>) -> Listing<Row> {
    // A list that we submitted has its row numbers there.
    rows.sort_by_key(|row| {
        row.external_id
            .as_ref()
            .and_then(|number| number.parse::<u64>().ok())
    });
    // Run ids sort by time, so this stays the same over partial reruns, and changes when all is fetched anew.
    let edition = rows
        .iter()
        .filter_map(Row::fetched_in)
        .min()
        .unwrap_or(id)
        .to_owned();
    Listing {
        provider: PROVIDER.into(),
        edition,
        id_columns: &["external_id", "task_id"],
        results: rows.into_iter().map(batch_result).collect(),
    }
}

fn batch_result(row: Row) -> Listed<Row> {
    let fetch = batch_fetch(&row);
    let has_page = fetch.as_ref().is_some_and(|fetch| fetch.error.is_none());
    Listed {
        url: row.url.clone(),
        ids: vec![row.external_id.clone().into(), row.task_id.clone().into()],
        fetch,
        is_gone: row.is_charged_failure(),
        link: has_page.then_some(row),
    }
}

fn batch_fetch(row: &Row) -> Option<Fetch> {
    let mut fetch = one_request();
    fetch.fetched_at = row
        .updated_at
        .as_ref()
        .and_then(|moment| moment.parse().ok());
    match row.status.as_str() {
        "successful" => fetch.status = Some(200),
        "failed" => {
            let problem = row.error.clone().map(Value::Object).unwrap_or_default();
            let text = |member: &str| problem[member].as_str().unwrap_or("unknown");
            fetch.error = Some(Problem::of_call(
                ErrorKind::Target,
                text("code"),
                text("title"),
            ));
            fetch.status = problem["status"]
                .as_u64()
                .and_then(|status| status.try_into().ok());
            if !row.is_charged_failure() {
                fetch.charge = Charge::ZERO;
            }
        }
        "expired" => {
            let why = "the page was fetched, but ZenRows no longer keeps it";
            fetch.error = Some(Problem::of_call(ErrorKind::Service, "result_expired", why));
        }
        _ => return None,
    }
    Some(fetch)
}

fn crawl_result(found: Found) -> Listed<Found> {
    let fetch = match found.content_status.as_deref() {
        None | Some("fetched") => Some(one_request()),
        Some("failed") => {
            let problem = Problem::of_call(
                ErrorKind::Target,
                "content_failed",
                "the crawl could not fetch this page",
            );
            Some(Fetch {
                error: Some(problem),
                ..one_request()
            })
        }
        Some(_) => None,
    };
    let has_page = found.content_status.as_deref() == Some("fetched");
    Listed {
        url: found.url.clone(),
        ids: Vec::new(),
        fetch,
        is_gone: false,
        link: has_page.then_some(found),
    }
}

fn one_request() -> Fetch {
    Fetch {
        provider: Some(PROVIDER.into()),
        attempts: 1,
        charge: Charge::UNKNOWN,
        ..Fetch::default()
    }
}
